"""Who is counted, and what the archetypes are: their figures, their heatmap and their radar chart."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.archetypes.grouping import COST, MONTHS
from analysis.exhibits.archetypes.shared import Shown, by_archetype, costliest, grid, years
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, INK, WITHHELD_GREY, cut_short, footnote, look, wrapped
from analysis.exhibits.table import Table
from analysis.exhibits.text import Said, Text, listing, opening, percent, shown, some, spelled, when
from analysis.rating.study import ArchetypeResults

section = Section()
# Below this many members, one or two claimants can move a group's cost.
SMALL_BOOK = 2000
# The share of members or of cost that is worth a mention.
MANY = 0.1
# In standard deviations: use that is worth naming, the heatmap's deepest colour, and the radar's rim.
WELL_ABOVE, DEEPEST, RADAR_RIM = 0.4, 2.5, 4
RADAR_SPOKES = 14


@section.facts("book")
def book_facts(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    """A count or a share is blank where there is none to speak of."""
    book, has_next_year = results.membership, results.horizon.has_next_year
    gone = results.movement["members"][results.movement["movement"].isin(["Left", "Died"])].sum()
    uncovered = results.clusters["uncovered_cost"].sum() / results.groups.capped_total
    services = results.features.dropna(subset=["feature", "once_only"])

    def if_many(share: float) -> str:
        return when(shown(share) and share >= MANY, percent(share))

    return {
        "year": years(view)[0],
        "next_year": years(view)[1],
        "members": view.count(book.members, "listed member"),
        "encounters": view.count(book.encounters, "encounter"),
        "back_tested": bool(results.history_check),
        "followed": bool(results.next_year),
        "is_real": results.structure.structure_found,
        "has_ages": some(results.clusters["with_age"].max()),
        "cover_from": book.cover_from,
        "tested": bool(results.table_choice),
        "is_small": book.members < SMALL_BOOK,
        "next_cover_assumed": book.next_cover_assumed and has_next_year,
        "months_needed": f"{book.months_needed:g}",
        "short_histories": view.count_if_any(book.short_histories, "member"),
        "without_encounters": view.count_if_any(book.members_without_encounters, "member"),
        "refunded": view.count_if_any(book.members_with_negative_total, "member"),
        "uncovered_share": when(shown(uncovered), percent(uncovered)),
        "many_uncovered": if_many(uncovered),
        "many_short": if_many(book.short_histories / book.members),
        "many_gone": when(has_next_year, if_many(gone / book.members)),
        "never_twice": listing(services["feature"][services["once_only"].astype(bool)], "or"),
    }


@section.table("history", "Cover", of="history")
def history(table: Table, view: Shown) -> None:
    if view.results.membership.cover_from != "assumed":
        rows, table.rows = view.results.clusters, grid(table.rows, "archetype", "history")
        table.add_each("whole", "Archetype")
        table.add("Member months", rows["member_months"], "whole")
        table.add(view.in_money("Cost a member month"), rows["cost_per_member_month"], "figure")
        if rows["uncovered_cost"].ne(0).any():
            table.add(view.in_money("Cost with no cover"), rows["uncovered_cost"], "figure")


@section.table("movement", "Joiners, leavers and deaths", of="movement")
def movement(table: Table, view: Shown) -> None:
    if view.results.membership.cover_from != "assumed":
        table.rows = table.rows.query("members != 0")
        table.add("", "movement")
        table.add("Members", "members", "whole")
        table.add(f"Member months, {years(view)[0]}", "member_months", "whole")
        if view.results.horizon.has_next_year:
            table.add(f"Member months, {years(view)[1]}", "next_member_months", "whole")


def _rare_services(view: Shown) -> str:
    number = view.results.features["feature"].isna().sum()
    rare = f"{opening(spelled(number, 'service'))} with under {view.min_cell} users"
    return when(number, f"{rare} {'is' if number == 1 else 'are'} not shown.")


@section.table("features", "Features", of="features", page_rows=62)
def features(table: Table, view: Shown) -> None:
    table.rows, table.note = table.rows.dropna(subset="feature"), _rare_services(view)
    table.add("Per member", "feature")
    table.add("Mean", "mean", "figure")
    table.add("Median", "median", "figure")
    table.add(f"Percentile {view.results.groups.high_percentile}", "high", "figure")


def _spending(view: Shown) -> pd.DataFrame:
    """The classes, with their shares of the whole book, of which some may be withheld."""
    rows = view.results.clusters.set_index("archetype")
    return rows.assign(
        member_share=rows["members"] / view.results.membership.members,
        cost_share=rows["capped_allowed"] / view.results.groups.capped_total,
    )


def _profiled(view: Shown) -> str:
    """The profile year, or as much of it as has data."""
    missing, _ = view.results.membership.missing_months
    return when(missing, f"{spelled(12 - len(missing), 'month')} of ") + years(view)[0]


def concentration(view: Shown) -> Text:
    book, archetypes = view.results.membership, opening(spelled(view.results.selection.k, "archetype"))
    others = when(some(book.short_histories), " and a class for short histories")
    lead = f"{archetypes}{others} describe the {book.members:,} members."
    top = _spending(view).loc[costliest(view)]
    if not shown(top.cost_share):
        return Text(lead, "The costliest rests on too few members to report on.")
    cost = f"{percent(top.cost_share)} of the cost in {_profiled(view)}"
    return Text(lead, f"{top.name} has {percent(top.member_share)} of the members and {cost}.")


def _use(z: pd.Series, min_cell: int) -> str:
    """Says only what the heatmap shows."""
    every = "service shown" if z.hasnans else "service"
    if len(high := z[z > WELL_ABOVE].nlargest(3)):
        return f"Use is well above average for {listing(high.index)}."
    if z.isna().mean() >= 0.5:
        return f"Most services were used by fewer than {min_cell} of them."
    return f"No {every} is used more than average." if z.max() <= 0 else f"No {every} is far above average."


@section.text("groups", of="profiles")
def groups(profiles: pd.DataFrame, view: Shown) -> Said:
    z, means = (grid(profiles, "archetype", "feature", values) for values in ("z", "mean"))
    texts = [concentration(view)]
    for name, months in means.iloc[:, MONTHS].dropna().items():
        use = _use(z.loc[name].iloc[:COST].astype(float), view.min_cell)
        body = f"{use} They were active in {months:.1f} months, on average."
        texts.append(Text(f"{name}:", body, "bullet"))
    return texts


@section.table("archetypes", "Archetypes")
def archetypes(table: Table, view: Shown) -> None:
    table.rows = _spending(view)
    is_sound = table.rows.index.isin(view.results.structure.sound_archetypes)
    table.add("Archetype", table.rows.index, shaded=is_sound)
    table.add("Members", "members", "whole")
    table.add("Of cost", "cost_share", "percent")


@section.table("cost-share", "Members and cost")
def cost_share(table: Table, view: Shown) -> None:
    table.rows = _spending(view)
    table.add("Archetype", table.rows.index)
    table.add("Members", "members", "whole")
    table.add("Mean age", "mean_age", "whole")
    table.add("Share of members", "member_share", "percent")
    table.add("Share of cost", "cost_share", "percent")
    table.add(view.in_money(f"Mean cost, {_profiled(view)}"), "capped_mean", "figure")


@section.table("profiles", "Profiles", of="profiles", page_rows=62)
def profiles(table: Table, view: Shown) -> None:
    if (means := grid(table.rows, "feature", "archetype", "mean").dropna(axis=1, how="all")).empty:
        return
    # The same figure as in the table of costs, which is rounded another way.
    means.iloc[COST] = _spending(view)["capped_mean"][means.columns]
    table.rows = means.rename({means.index[COST]: view.in_money(f"{means.index[COST]}, capped")})
    table.add_each("figure", "Mean per member")
    table.note = _rare_services(view)


@section.table("age-and-sex", "Age and sex", of="age_mix")
def mix(table: Table, view: Shown) -> None:
    members = _spending(view)["members"].dropna()
    mixes = grid(table.rows, "archetype", "age"), grid(view.results.sex_mix, "archetype", "sex")
    counts = pd.concat(mixes, axis=1).reindex(members.index)
    # A column with nobody in it, or mostly withheld, says nothing.
    table.rows = counts.loc[:, (counts > 0).any() & (counts.isna().mean() < 0.5)].div(members, axis=0)
    if not table.rows.empty:
        table.add_each("whole percent", "Archetype")


def _centres(profiles: pd.DataFrame) -> pd.DataFrame:
    """Features by archetypes, without those of either that have nothing to show."""
    return grid(profiles, "feature", "archetype", "z").dropna(how="all").dropna(axis=1, how="all")


def _long(centres: pd.DataFrame) -> pd.DataFrame:
    return centres.melt(value_name="z", ignore_index=False).reset_index()


@section.figure("heatmap", of="profiles")
def heatmap(profiles: pd.DataFrame, view: Shown) -> p9.ggplot | None:
    if (centres := _centres(profiles)).empty:
        return None
    table, features, names = _long(centres), list(centres.index[::-1]), list(centres.columns)
    signed = table["z"].map("{:+z.1f}".format).replace({"+0.0": "0.0", "+nan": "*"})
    table["label"] = signed.str.replace("-", "\N{MINUS SIGN}")
    table["ink"] = np.where(table["z"].abs() > 0.58 * DEEPEST, "white", INK)
    table["depth"] = table["z"].clip(-DEEPEST, DEEPEST).fillna(0)
    crowded = len(names) > 6
    return (
        p9.ggplot(table, p9.aes("archetype", "feature"))
        + p9.geom_tile(p9.aes(fill="depth"), color="white", size=1)
        + p9.geom_text(p9.aes(label="label", color="ink"), size=8 if len(names) < 12 else 6)
        + p9.scale_color_identity()
        + p9.scale_fill_gradient2("#2166ac", "#f7f7f7", "#b2182b", limits=(-DEEPEST, DEEPEST), guide=None)
        + p9.scale_x_discrete(limits=names, labels=wrapped(names, 18 if crowded else 80 // len(names)))
        + p9.scale_y_discrete(limits=features, labels=[cut_short(name, 40) for name in features])
        + p9.labs(x="", y="")
        + look(min(0.6 + 0.9 * crowded + 0.21 * len(features), 8.5), panel_grid_major=p9.element_blank())
        + p9.theme(axis_text_x=p9.element_text(rotation=90 * crowded))
        + footnote(table["z"].hasnans and f"A star marks under {view.min_cell} users.")
    )


@section.figure("radar", of="profiles")
def radar(profiles: pd.DataFrame, view: Shown) -> p9.ggplot | None:
    """plotnine has no polar coordinates, so each point is projected here."""
    if len(every := _centres(profiles)) < 3:
        return None
    reach = every.max(axis=1) - every.min(axis=1)
    centres = every[reach.rank(ascending=False, method="first") <= RADAR_SPOKES].clip(upper=RADAR_RIM)
    features = list(centres.index)
    angles = pd.Series(np.pi / 2 - 2 * np.pi * np.arange(len(features)) / len(features), features)
    low, high = np.floor(min(centres.min().min(), 0) - 0.4), np.ceil(max(centres.max().max(), 1))

    def project(frame: pd.DataFrame) -> pd.DataFrame:
        radius, angle = (frame["z"] - low) / (high - low), angles[frame["feature"]].to_numpy()
        return frame.assign(x=radius * np.cos(angle), y=radius * np.sin(angle))

    points, following = project(_long(centres)), project(_long(centres.loc[[*features[1:], features[0]]]))
    sides = points.assign(xend=following["x"], yend=following["y"]).dropna()
    levels = [z for z in np.arange(low + 1, high + 1) if z == high or z % np.ceil((high - low) / 5) == 0]
    rings = project(pd.DataFrame([(z, name) for z in levels for name in features], columns=["z", "feature"]))
    tips = rings[rings["z"] == high].assign(label=wrapped(features, 20))
    tips["side"] = np.select([tips["x"] > 0.1, tips["x"] < -0.1], ["left", "right"], "center")
    ticks, blank = rings[(rings["feature"] == features[0]) & (rings["z"] != 0)], p9.element_blank()
    return (
        p9.ggplot(points.dropna(), p9.aes("x", "y"))
        + p9.geom_polygon(p9.aes(group="z"), rings, fill=None, color=WITHHELD_GREY, size=0.3)
        + p9.geom_segment(p9.aes(xend=0, yend=0), tips, color=WITHHELD_GREY, size=0.3)
        + p9.geom_polygon(data=rings[rings["z"] == 0], fill=None, color=GREY, linetype="dashed", size=0.5)
        + p9.geom_segment(p9.aes(xend="xend", yend="yend", color="archetype"), sides, size=0.8)
        + p9.geom_point(p9.aes(color="archetype"), size=1)
        + p9.geom_text(p9.aes("1.06 * x", "1.11 * y", label="label", ha="side"), tips, size=7.5, color=INK)
        + p9.geom_text(p9.aes(0.09, "y", label="z"), ticks, format_string="{:+.0f}", size=6, color=GREY)
        + p9.coord_fixed(xlim=(-2.2, 2.2), ylim=(-1.15, 1.15))
        + by_archetype(view, 3.3)
        + p9.theme(axis_text=blank, axis_title=blank, panel_grid_major=blank)
        + footnote(
            len(centres) < len(every) and f"These are the {RADAR_SPOKES} features that differ most.",
            every.max(axis=None) > RADAR_RIM and f"A centre beyond +{RADAR_RIM} is drawn at the rim.",
            points["z"].hasnans and f"A shape has a gap where it has under {view.min_cell} users.",
        )
    )
