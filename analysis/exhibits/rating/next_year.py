"""A year later: what the archetypes cost, where members moved, the contest, care lists and renewals."""

import pandas as pd
import plotnine as p9

from analysis.archetypes.grouping import SHORT_HISTORY
from analysis.exhibits.archetypes.shared import Shown, by_archetype, costliest, grid, times, years
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, footnote, plain_numbers
from analysis.exhibits.table import Table
from analysis.exhibits.text import Said, Text, is_missing, listing, opening, percent, shown, spelled, when
from analysis.rating import uses
from analysis.rating.next_year import BY_COVER, NextYear
from analysis.rating.score import OWN_SCORE, Contest
from analysis.rating.table import BackTests

section = Section()
PICKED_BY = {
    uses.BY_ARCHETYPE: "in the costliest archetypes",
    uses.BY_COST: "who cost most",
    uses.BY_SCORE: "with the highest scores",
}
# Past this ratio of the dearest to the cheapest, the picture of drift is on a log scale.
WIDE = 30


@section.text("next-year", of="next_year")
def outlook(answer: NextYear, view: Shown) -> Said:
    (year, following, _), top = years(view), answer.pricing.set_index("archetype").loc[costliest(view)]
    if is_missing(top.relativity):
        return Text(f"The costliest archetype’s {following} cost rests on too few members to show.")
    basis = when(answer.basis == BY_COVER, " a covered year")
    body = f"The 95% interval is {times(top.lower)} to {times(top.upper)}."
    if view.results.horizon.whole_years and shown(top.this_relativity):
        body += f" In {year} it was {times(top.this_relativity)} times."
    return Text(f"In {following}, {top.name} cost {times(top.relativity)} times the average{basis}.", body)


@section.figure("drift", of="next_year")
def drift(answer: NextYear, view: Shown) -> p9.ggplot | None:
    both = answer.pricing.dropna(subset=["this_relativity", "relativity"])
    # Part of a year would not compare with a whole one.
    if (both := both[both["archetype"] != SHORT_HISTORY]).empty or not view.results.horizon.whole_years:
        return None
    columns = ["this_relativity", "relativity"]
    points = both.melt(["archetype"], columns)
    is_wide = len(both) > 4 and 0 < WIDE * points["value"].min() < points["value"].max()
    logged = is_wide and both["lower"].min() > 0
    return (
        p9.ggplot(points, p9.aes("variable", "value", color="archetype", group="archetype"))
        + p9.geom_hline(yintercept=1, color=GREY, linetype="dashed")
        + p9.geom_line(size=1)
        + p9.geom_linerange(p9.aes(x=2, y="lower", ymin="lower", ymax="upper"), both, show_legend=False)
        + p9.geom_point(size=2.2)
        + p9.scale_x_discrete(limits=columns, labels=years(view)[:2], expand=(0, 0.2))
        + (p9.scale_y_log10(labels=plain_numbers) if logged else p9.expand_limits(y=0))
        + p9.labs(x="", y=f"Cost over the book’s{when(logged, ' (log scale)')}")
        + by_archetype(view, 2.7)
        + footnote(len(both) < view.results.selection.k and "An archetype with too few members is left out.")
    )


@section.table("relativities", "Relativities", of="pricing")
def relativities(table: Table, view: Shown) -> None:
    (year, following, _), rows = years(view), table.rows
    table.add("Archetype", "archetype")
    table.add(year, rows["this_relativity"].mask(rows["archetype"] == SHORT_HISTORY), "figure")
    table.add_interval(following, "relativity", shaded=True)
    table.add("Excess that persists", rows["persists"].where(rows["persists"] >= 0), "whole percent")


@section.table("next-year", "Next year’s cost", of="clusters")
def cost(table: Table, view: Shown) -> None:
    if view.results.next_year:
        year, following, _ = years(view)
        table.add("Archetype", "archetype")
        table.add(view.in_money(f"Capped mean, {year}"), "capped_mean", "figure")
        table.add(view.in_money(f"Uncapped mean, {year}"), "mean_allowed", "figure")
        table.add(view.in_money(f"Uncapped mean, {following}"), "next_mean", "figure")
        table.add(view.in_money(f"Median, {following}"), "next_median", "figure")
        table.add(view.in_money(f"A covered year, {following}"), "next_cost_per_year", "figure")


@section.text("moves", of="transitions")
def moves(transitions: pd.DataFrame, view: Shown) -> Said:
    rows = transitions.query("archetype == next_archetype").dropna(subset="share")
    if len(shares := rows[rows["archetype"] != SHORT_HISTORY].set_index("archetype")["share"]) < 2:
        return None
    ends = [f"{percent(shares[name])} for {name}" for name in (shares.idxmin(), shares.idxmax())]
    stayed = f"is {ends[0]}" if shares.nunique() == 1 else f"runs from {ends[0]} to {ends[1]}"
    return Text(f"The share who were in the same archetype a year later {stayed}.")


@section.table("transitions", "Where members move", of="transitions")
def counts(table: Table, view: Shown) -> None:
    table.rows = members = grid(table.rows, "archetype", "next_archetype")
    table.add(f"In {years(view)[0]}", members.index)
    for name in members:
        table.add(str(name), members[name], "whole", shaded=members.index == name)


def whether_they_add(view: Shown) -> Text | None:
    if not (answer := view.results.contest):
        return None
    scores = answer.prediction.set_index("model")
    own, best = scores["r2"].iloc[0], scores.loc[answer.best_existing]
    verb = "add" if answer.adds_prediction else "add nothing"
    return Text(
        f"The archetypes {verb} to the best forecast without them.",
        f"Held-out R² is {own:z.3f} from archetypes, {best.r2:z.3f} from their best rival "
        f"({answer.best_existing.lower()}), and {best.r2_with_archetypes:z.3f} from both.",
    )


@section.text("better-than-now", of="contest")
def better_than_now(answer: Contest, view: Shown) -> Said:
    rating, in_use = view.results.table_choice, answer.prediction.set_index("model")["r2"].get(OWN_SCORE)
    if not rating or in_use is None:
        return whether_they_add(view)
    lead = f"The table’s held-out R² is {rating.rating_r2:.3f}, and the risk score’s {in_use:z.3f}."
    return [Text(lead), whether_they_add(view)]


@section.table("prediction", "Prediction", of="prediction")
def prediction(table: Table, view: Shown) -> None:
    best = table.rows["model"] == view.results.summary["best_existing"]
    table.add("Predictor", "model")
    table.add("R²", "r2", "fine")
    table.add("With archetypes added", "r2_with_archetypes", "fine")
    table.add("R², up to the 99th percentile", "capped_r2", "fine", shaded=best)


@section.text("back-tests", of="history_check")
def held(answer: BackTests, view: Shown) -> Said:
    rows = answer.back_tests
    if answer.held_every_year:
        return Text(f"The verdicts held on the earlier profiles of {listing(rows['year'])}.")
    missed = rows["year"][~rows["held"]]
    lead = f"The verdicts did not hold in {spelled(len(missed))} of {spelled(len(rows), 'back-test')}."
    return Text(lead, f"The profiles of {listing(missed)} would have given other advice.")


@section.table("back-tests", "Back-tests", of="back_tests")
def back_tests(table: Table, view: Shown) -> None:
    table.add("Profiles from", "year")
    table.add("Best rival", "rival")
    table.add("Its R²", "rival_r2", "fine")
    table.add("Archetypes’ R²", "archetypes_r2", "fine")
    table.add("They add", "adds_prediction")
    table.add("Price on", table.rows["price_on"].map(opening))
    table.add("That table’s R²", "rating_r2", "fine")
    table.add("Held", "held")


@section.text("care-management", of="care_lists")
def target(answer: uses.CareLists, view: Shown) -> Said:
    following = years(view)[1]
    if answer.best_list is None:
        body = f"No list cost more than average in {following}, beyond chance."
        return Text("No care-management list stands out.", body)
    members = view.count(answer.care_capacity, "covered member")
    cost = answer.lists.set_index("list")["relativity"][answer.best_list]
    return Text(
        f"Point care management at the {members} {PICKED_BY[answer.best_list]}.",
        f"A list picked that way cost {times(cost)} times the average in {following}." if shown(cost) else "",
    )


@section.table("care-lists", "Care-management lists", of="lists")
def lists(table: Table, view: Shown) -> None:
    if table.rows["exposed"].notna().any():
        best = table.rows["list"] == view.results.summary["best_list"]
        table.add("List", "list")
        table.add("Members", "exposed", "whole")
        table.add_interval(f"Cost in {years(view)[1]}", "relativity")
        table.add("Up to the pooling level", "capped_relativity", "figure", shaded=best)


@section.text("segments", of="large_segments")
def renewals(rows: pd.DataFrame, view: Shown) -> Said:
    if "renewal" not in rows:
        return None
    found = []
    for by, part in rows.dropna(subset=["renewal", "level"]).groupby("by", sort=False):
        low, high = (part.loc[at] for at in (part["renewal"].idxmin(), part["renewal"].idxmax()))
        ends = f"run from {low.renewal:.2f} ({low.level}) to {high.renewal:.2f} ({high.level})"
        ends = ends if round(low.renewal, 2) < round(high.renewal, 2) else f"are all {low.renewal:.2f}"
        credibility = percent(part["credibility"][part["members"].idxmax()])
        weight = f"The largest one’s own cost has a credibility of {credibility}."
        found.append(Text(f"By {str(by).replace('_', ' ')}, the renewal factors shown {ends}.", weight))
    return found


def _name_segments(table: Table) -> None:
    table.rows = rows = table.rows.sort_values(["by", "members"], ascending=[True, False], kind="stable")
    table.add("Split by", rows["by"].str.replace("_", " ").map(opening), "group")
    table.add("Segment", "level")
    table.add("Members", "members", "whole")
    table.priority = "the largest of each kind", rows.groupby("by").cumcount()


@section.table("segments", "Segments", of="large_segments", page_rows=16)
def segments(table: Table, view: Shown) -> None:
    if view.results.table_choice:
        _name_segments(table)
        table.add("The table", "capped_predicted", "ratio")
        table.add_interval("Own cost", "capped_relativity", "capped_")
        table.add("Credibility", "credibility", "whole percent")
        table.add("Renewal", "renewal", "ratio")


@section.table("segment-mix", "Segments by archetype", of="large_segments", page_rows=16)
def segment_mix(table: Table, view: Shown) -> None:
    _name_segments(table)
    for name in view.results.clusters["archetype"]:
        table.add(name, table.rows[uses.IN_ARCHETYPE + name] / table.rows["members"], "whole percent")
