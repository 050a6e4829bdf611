"""The archetypes a year later: what they cost, where members moved, the contest, and the care lists."""

import pandas as pd
import plotnine as p9

from analysis.archetypes.grouping import SHORT_HISTORY
from analysis.exhibits.archetypes.shared import (
    Shown,
    amounts,
    colours,
    costliest,
    figures,
    grid,
    grid_columns,
    interval_columns,
    legend_height,
    stacked_shares,
    times,
    years,
)
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, footnote, look, plain_numbers
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import (
    Text,
    counted,
    is_missing,
    listing,
    opening,
    percent,
    sentences,
    shown,
    spelled,
    when,
)
from analysis.rating.next_year import A_HEAD, BY_COVER, on_basis
from analysis.rating.score import OWN_SCORE
from analysis.rating.study import ArchetypeResults
from analysis.rating.table import ON_ARCHETYPES, ON_TIERS, ONE_RATE
from analysis.rating.uses import BY_ARCHETYPE, BY_COST, BY_SCORE

section = Section()
PICKED_BY = {
    BY_ARCHETYPE: "in the costliest archetypes",
    BY_COST: "who cost most",
    BY_SCORE: "with the highest scores",
}
ADVICE = {ON_ARCHETYPES: "price on archetypes", ON_TIERS: "price on tiers", ONE_RATE: "charge one rate"}
_YES_NO = {True: "Yes", False: "No"}
# Past this ratio of the dearest to the cheapest, the picture of drift is on a log scale.
WIDE = 30


def outlook(view: Shown) -> Text | None:
    (year, following, _), answer = years(view), view.results.next_year
    if answer is None:
        return None
    top = answer.leading.set_index("archetype").loc[costliest(view)]
    if is_missing(top.relativity):
        return Text(f"The costliest archetype’s {following} cost rests on too few members to show.")
    before = view.results.horizon.whole_years and shown(top.this_relativity)
    return Text(
        f"In {following}, {top.name} cost {times(top.relativity)} times the average"
        f"{when(answer.basis == BY_COVER, ' a covered year')}.",
        sentences(
            f"The 95% interval is {times(top.lower)} to {times(top.upper)}.",
            before and f"In {year} it was {times(top.this_relativity)} times.",
        ),
    )


def _in_both_years(results: ArchetypeResults) -> pd.DataFrame:
    if not results.next_year or not results.horizon.whole_years:
        return pd.DataFrame()
    rows = results.next_year.leading.dropna(subset=["this_relativity", "relativity"])
    return rows[rows["archetype"] != SHORT_HISTORY]


@section.text("next-year")
def next_year(results: ArchetypeResults, view: Shown) -> list[Text]:
    """Worked from the points that the picture draws, so that the two agree."""
    found = [text] if (text := outlook(view)) else []
    if len(both := _in_both_years(results)) < 2:
        return found
    (year, following, _), before, after = years(view), both["this_relativity"], both["relativity"]
    ends = [before.idxmin(), before.idxmax()]
    stayed = both["archetype"][ends][((after - 1).abs() >= (before - 1).abs())[ends]]
    lead = f"{listing(stayed)} did not drift" if len(stayed) else "The cheapest and the costliest both drift"
    ranges = (
        f"Relativities ran from {times(before.min())} to {times(before.max())} in {year}, "
        f"and from {times(after.min())} to {times(after.max())} in {following}."
    )
    return [*found, Text(f"{lead} toward the middle.", ranges)]


@section.figure("drift")
def drift(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    if (both := _in_both_years(results)).empty:
        return None
    points = both.melt(["archetype"], ["this_relativity", "relativity"])
    logged = (
        len(both) > 4 and 0 < WIDE * points["value"].min() < points["value"].max() and both["lower"].min() > 0
    )
    return (
        p9.ggplot(points, p9.aes("variable", "value", color="archetype", group="archetype"))
        + p9.geom_hline(yintercept=1, color=GREY, linetype="dashed")
        + p9.geom_line(size=1)
        + p9.geom_linerange(p9.aes(x=2, y="lower", ymin="lower", ymax="upper"), both, show_legend=False)
        + p9.geom_point(size=2.2)
        + colours(view)
        + p9.scale_x_discrete(
            limits=["this_relativity", "relativity"], labels=years(view)[:2], expand=(0, 0.2)
        )
        + (p9.scale_y_log10(labels=plain_numbers) if logged else p9.expand_limits(y=0))
        + p9.labs(x="", y=f"Cost over the book’s{when(logged, ' (log scale)')}")
        + look(2.7 + legend_height(view))
        + footnote(when(len(both) < results.selection.k, "An archetype with too few members is left out."))
    )


@section.table("relativities")
def relativities(results: ArchetypeResults, view: Shown) -> Table | None:
    if not (answer := results.next_year):
        return None
    (year, following, _), rows = years(view), answer.leading
    columns = [
        Column("Archetype", rows["archetype"]),
        figures(year, rows["this_relativity"].mask(rows["archetype"] == SHORT_HISTORY)),
        *interval_columns(rows, following, "relativity"),
        Column("Excess that persists", rows["persists"].where(rows["persists"] >= 0), "whole percent"),
    ]
    if answer.basis == BY_COVER:
        columns.append(figures(f"{following}, a head", on_basis(answer.pricing, A_HEAD)["relativity"]))
    return Table("Relativities", columns, marked=[(at, 2) for at in rows.index], withheld=rows["withheld"])


@section.table("next-year")
def cost(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.next_year:
        return None
    (year, following, _), rows = years(view), results.clusters
    costs = {
        f"Capped mean, {year}": rows["capped_mean"],
        f"Uncapped mean, {year}": rows["mean_allowed"],
        f"Uncapped mean, {following}": rows["next_mean"],
        f"Median, {following}": rows["next_median"],
        f"A covered year, {following}": rows["next_cost_per_year"],
    }
    columns = [amounts(view, label, values) for label, values in costs.items()]
    return Table("Next year’s cost", [Column("Archetype", rows["archetype"]), *columns], withheld=True)


@section.text("moves")
def moves(results: ArchetypeResults, view: Shown) -> list[Text]:
    rows = results.transitions.query("archetype == next_archetype").dropna(subset="share")
    if len(shares := rows[rows["archetype"] != SHORT_HISTORY].set_index("archetype")["share"]) < 2:
        return []
    stayed = [f"{percent(shares[name])} for {name}" for name in (shares.idxmin(), shares.idxmax())]
    ends = " to ".join(dict.fromkeys(stayed))
    verb = "is" if shares.nunique() == 1 else "runs from"
    return [Text(f"The share who were in the same archetype a year later {verb} {ends}.")]


@section.figure("transitions")
def bars(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    (year, following, _), shares = (
        years(view),
        grid(results.transitions, "archetype", "next_archetype", "share"),
    )
    if (shares := shares[shares.sum(axis=1) > 0]).empty:
        return None
    labels = p9.labs(x=f"In {year}", y=f"Share in each archetype in {following}")
    return stacked_shares(view, shares, 1.0 + 0.3 * len(shares)) + labels


@section.table("transitions")
def counts(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.moves:
        return None
    members = grid(results.transitions, "archetype", "next_archetype")
    stayed = [(at, at + 1) for at in range(len(members))]
    return Table(
        "Where members move", grid_columns(f"In {years(view)[0]}", members), marked=stayed, withheld=True
    )


def prediction_verdict(view: Shown) -> Text | None:
    if not (answer := view.results.contest):
        return None
    scores = answer.prediction.set_index("model")
    own, best = scores["r2"].iloc[0], scores.loc[answer.best_existing]
    lead = "The archetypes add to the best forecast without them."
    if not answer.adds_prediction:
        lead = "The archetypes add nothing to the best forecast without them."
    return Text(
        lead,
        f"Held-out R² is {own:z.3f} from archetypes, {best.r2:z.3f} from their best rival "
        f"({answer.best_existing.lower()}), and {best.r2_with_archetypes:z.3f} from both.",
    )


@section.text("better-than-now")
def better_than_now(results: ArchetypeResults, view: Shown) -> list[Text]:
    if not (found := prediction_verdict(view)) or not (rating := results.table_choice):
        return []
    if (in_use := results.prediction.set_index("model")["r2"].get(OWN_SCORE)) is None:
        return [found]
    lead = f"The table’s held-out R² is {rating.rating_r2:.3f}, and the risk score’s {in_use:z.3f}."
    return [Text(lead), found]


@section.table("prediction")
def prediction(results: ArchetypeResults, view: Shown) -> Table | None:
    if not (answer := results.contest):
        return None
    rows = answer.prediction
    labels = {
        "r2": "R²",
        "r2_with_archetypes": "With archetypes added",
        "capped_r2": "R², up to the 99th percentile",
    }
    columns = [
        Column("Predictor", rows["model"]),
        *(Column(label, rows[name], "fine") for name, label in labels.items()),
    ]
    return Table("Prediction", columns, marked=[(list(rows["model"]).index(answer.best_existing), 3)])


@section.text("back-tests")
def held(results: ArchetypeResults, view: Shown) -> list[Text]:
    if not (answer := results.history_check):
        return []
    rows = answer.back_tests
    if answer.held_every_year:
        return [Text(f"The verdicts held on the earlier profiles of {listing(rows['year'])}.")]
    misses = [
        f"On {row.year} profiles, the advice would be to {ADVICE[row.price_on]}, and the archetypes "
        f"{'added' if row.adds_prediction else 'added nothing'} to the best forecast."
        for row in rows[~rows["held"]].itertuples()
    ]
    return [
        Text(
            f"The verdicts did not hold in {spelled(len(misses))} of {spelled(len(rows), 'back-test')}.",
            sentences(*misses),
        )
    ]


@section.table("back-tests")
def back_tests(results: ArchetypeResults, view: Shown) -> Table | None:
    if (rows := results.back_tests).empty:
        return None
    columns = [
        Column("Profiles from", rows["year"]),
        Column("Best rival", rows["rival"]),
        Column("Its R²", rows["rival_r2"], "fine"),
        Column("Archetypes’ R²", rows["archetypes_r2"], "fine"),
        Column("They add", rows["adds_prediction"].map(_YES_NO)),
        Column("Price on", rows["price_on"].map(opening)),
        Column("That table’s R²", rows["rating_r2"], "fine"),
        Column("Held", rows["held"].map(_YES_NO)),
    ]
    return Table("Back-tests", columns)


def target(view: Shown) -> Text | None:
    answer, following = view.results.care_lists, years(view)[1]
    if answer is None:
        return None
    if answer.best_list is None:
        return Text(
            "No care-management list stands out.",
            f"No list cost more than average in {following}, beyond chance.",
        )
    members = counted(answer.care_capacity, "covered member")
    cost = answer.lists.set_index("list")["relativity"][answer.best_list]
    return Text(
        f"Point care management at the {members} {PICKED_BY[answer.best_list]}.",
        f"A list picked that way cost {times(cost)} times the average in {following}." if shown(cost) else "",
    )


@section.text("care-management")
def care_management(results: ArchetypeResults, view: Shown) -> list[Text]:
    if not (answer := results.care_lists) or not (found := target(view)):
        return []
    mix = answer.list_mix[answer.list_mix["list"] == answer.best_list].dropna(subset="share")
    parts = [
        f"{percent(row.share)} {row.archetype}"
        for row in mix[mix["share"] > 0].nlargest(4, "share").itertuples()
    ]
    return [found, *[Text(f"That list was {listing(parts)}.")] * bool(parts)]


@section.table("care-lists")
def lists(results: ArchetypeResults, view: Shown) -> Table | None:
    if not (answer := results.care_lists) or (rows := answer.lists)["exposed"].isna().all():
        return None
    columns = [
        Column("List", rows["list"]),
        Column("Members", rows["exposed"], "whole"),
        *interval_columns(rows, f"Cost in {years(view)[1]}", "relativity"),
        figures("Up to the pooling level", rows["capped_relativity"]),
    ]
    marked = [(row, 5) for row, name in enumerate(rows["list"]) if name == answer.best_list]
    return Table("Care-management lists", columns, marked=marked, withheld=True)
