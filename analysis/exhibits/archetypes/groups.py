"""What are the archetypes? Their figures, their heatmap and their radar chart."""

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.archetypes.grouping import COST, MONTHS
from analysis.exhibits.archetypes.shared import (
    Shown,
    amounts,
    colours,
    costliest,
    figures,
    grid,
    grid_columns,
    in_money,
    legend_height,
    money,
    rare_services,
    spending,
    stacked_shares,
    years,
)
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, INK, WITHHELD_GREY, footnote, look, wrapped
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, sentences, shown, some, spelled, when
from analysis.rating.study import ArchetypeResults

section = Section()
MOST_DRAWN = 10
# In standard deviations.
WELL_ABOVE = 0.4
# Mean ages closer than this many years are alike.
ALIKE = 3
RADAR_SPOKES, RADAR_RIM = 14, 4
# The heatmap's colours stop at this many standard deviations.
DEEPEST = 2.5


def profiled(view: Shown) -> str:
    """The profile year, or as much of it as has data."""
    missing, _ = view.results.membership.missing_months
    return when(missing, f"{spelled(12 - len(missing), 'month')} of ") + years(view)[0]


def concentration(view: Shown) -> Text:
    results, book = view.results, view.results.membership
    others = when(some(book.short_histories), " and a class for short histories")
    lead = (
        f"{opening(spelled(results.selection.k, 'archetype'))}{others} describe the {book.members:,} members."
    )
    top = spending(view).loc[costliest(view)]
    if not shown(top.cost_share):
        return Text(lead, "The costliest rests on too few members to report on.")
    cost = f"{percent(top.cost_share)} of the cost in {profiled(view)}"
    return Text(lead, f"{top.name} has {percent(top.member_share)} of the members and {cost}.")


def _use(z: pd.Series, min_cell: int) -> str:
    """Says only what the heatmap shows."""
    every = "service shown" if z.hasnans else "service"
    if len(high := z[z > WELL_ABOVE].nlargest(3)):
        return f"Use is well above average for {listing(high.index)}."
    if z.isna().mean() >= 0.5:
        return f"Most services were used by fewer than {min_cell} of them."
    return f"No {every} is used more than average." if z.max() <= 0 else f"No {every} is far above average."


@section.text("groups")
def groups(results: ArchetypeResults, view: Shown) -> list[Text]:
    z, means = (grid(results.profiles, "archetype", "feature", values) for values in ("z", "mean"))
    texts = [concentration(view)]
    for name, row in spending(view).loc[z.index].iterrows():
        months = means.loc[name].iloc[MONTHS]
        facts = [
            opening(view.count(row.members, "member")),
            pd.notna(row.mean_cost) and f"at {money(view, row.mean_cost)} a head",
            pd.notna(months) and f"active in {round(months, 1):g} of the 12 months",
        ]
        use = when(shown(row.members), _use(z.loc[name].iloc[:COST].astype(float), view.min_cell))
        body = f"{', '.join(filter(None, facts))}. {use}"
        texts.append(Text(f"{name}:", body, "bullet"))
    return texts


@section.figure("shares")
def shares(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    labels = {"member_share": "Members", "cost_share": f"Cost in {profiled(view)}"}
    table = spending(view)[list(labels)].rename(columns=labels).T.dropna(how="all")
    if table.empty or len(table.columns) > MOST_DRAWN:
        return None
    return stacked_shares(view, table, 1.25) + p9.theme(axis_title=p9.element_blank())


@section.table("cost-share")
def cost_share(results: ArchetypeResults, view: Shown) -> Table:
    rows = spending(view)
    columns = [
        Column("Archetype", rows.index),
        Column("Members", rows["members"], "whole"),
        Column("Share of members", rows["member_share"], "percent"),
        Column("Share of cost", rows["cost_share"], "percent"),
        amounts(view, f"Mean cost, {profiled(view)}", rows["mean_cost"]),
    ]
    if results.next_year:
        # A mean would count a member who left as a year at no cost.
        later = results.clusters["next_cost_per_year"]
        columns.append(amounts(view, f"A covered year, {years(view)[1]}", later))
    return Table("Members and cost", columns, withheld=True)


@section.table("profiles")
def profiles(results: ArchetypeResults, view: Shown) -> Table | None:
    means = grid(results.profiles, "feature", "archetype", "mean")
    if (means := means.dropna(axis=1, how="all")).empty:
        return None
    # The same figure as in the table of costs, which is rounded another way.
    means.iloc[COST] = spending(view)["mean_cost"][means.columns]
    names = means.rename({means.index[COST]: in_money(view, f"{means.index[COST]}, capped")}).index
    columns = [Column("Mean per member", names), *(figures(name, means[name]) for name in means)]
    return Table("Profiles", columns, rare_services(view), page_rows=62, withheld=True)


@section.text("age-and-sex")
def ages(results: ArchetypeResults, view: Shown) -> list[Text]:
    if not (answer := results.demography):
        return []
    ages = answer.mean_ages.head(view.results.selection.k).set_index("archetype")["mean_age"].dropna()
    if len(ages) < 2:
        return []
    if ages.max() - ages.min() < ALIKE:
        return [Text(f"The archetypes are alike in age, with means within {ALIKE} years of each other.")]
    ends = f"{ages.min():.0f} in {ages.idxmin()} to {ages.max():.0f} in {ages.idxmax()}"
    return [Text(f"Mean age runs from {ends}.")]


@section.table("age-and-sex")
def mix(results: ArchetypeResults, view: Shown) -> Table | None:
    if not (answer := results.demography):
        return None
    rows = answer.mean_ages.dropna(subset="members").set_index("archetype")
    ages, sexes = grid(answer.age_mix, "archetype", "age"), grid(answer.sex_mix, "archetype", "sex")
    counts = pd.concat([ages, sexes], axis=1).reindex(rows.index)
    # A column with nobody in it, or mostly withheld, says nothing.
    shares = counts.loc[:, (counts > 0).any() & (counts.isna().mean() < 0.5)].div(rows["members"], axis=0)
    if shares.empty and rows["mean_age"].isna().all():
        return None
    names, *parts = grid_columns("Archetype", shares, "whole percent")
    columns = [names, Column("Mean age", rows["mean_age"], "whole"), *parts]
    return Table("Age and sex", columns, withheld=True)


def _centres(results: ArchetypeResults) -> pd.DataFrame:
    """Features by archetypes, without those of either that have nothing to show."""
    return grid(results.profiles, "feature", "archetype", "z").dropna(how="all").dropna(axis=1, how="all")


def _long(centres: pd.DataFrame) -> pd.DataFrame:
    return centres.melt(value_name="z", ignore_index=False).reset_index()


@section.figure("heatmap")
def heatmap(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    if (centres := _centres(results)).empty:
        return None
    table, features, names = _long(centres), list(centres.index[::-1]), list(centres.columns)
    signed = table["z"].map("{:+z.1f}".format).replace({"+0.0": "0.0", "+nan": "*"})
    table["label"] = signed.str.replace("-", "\N{MINUS SIGN}")
    table["ink"] = np.where(table["z"].abs() > 0.58 * DEEPEST, "white", INK)
    table["depth"] = table["z"].clip(-DEEPEST, DEEPEST).fillna(0)
    crowded = len(names) > 6
    plot = (
        p9.ggplot(table, p9.aes("archetype", "feature"))
        + p9.geom_tile(p9.aes(fill="depth"), color="white", size=1)
        + p9.geom_text(p9.aes(label="label", color="ink"), size=8 if len(names) < 12 else 6)
        + p9.scale_color_identity()
        + p9.scale_fill_gradient2("#2166ac", "#f7f7f7", "#b2182b", limits=(-DEEPEST, DEEPEST), guide=None)
        + p9.scale_x_discrete(limits=names, labels=wrapped(names, 18 if crowded else 80 // len(names)))
        + p9.scale_y_discrete(
            limits=features, labels=[name if len(name) <= 40 else f"{name:.39}…" for name in features]
        )
        + p9.labs(x="", y="")
        + look(min(0.6 + 0.9 * crowded + 0.21 * len(features), 8.5), panel_grid_major=p9.element_blank())
        + p9.theme(axis_text_x=p9.element_text(rotation=90 * crowded))
    )
    return plot + footnote(when(table["z"].hasnans, f"A star marks under {view.min_cell} users."))


@section.figure("radar")
def radar(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    if len(every := _centres(results)) < 3:
        return None
    reach = every.max(axis=1) - every.min(axis=1)
    centres = every[reach.rank(ascending=False, method="first") <= RADAR_SPOKES].clip(upper=RADAR_RIM)
    features = list(centres.index)
    angles = pd.Series(np.pi / 2 - 2 * np.pi * np.arange(len(features)) / len(features), features)
    low, high = np.floor(min(centres.min().min(), 0) - 0.4), np.ceil(max(centres.max().max(), 1))

    def project(frame: pd.DataFrame) -> pd.DataFrame:
        radius, angle = (frame["z"] - low) / (high - low), angles[frame["feature"]].to_numpy()
        return frame.assign(x=radius * np.cos(angle), y=radius * np.sin(angle))

    points, following = (
        project(_long(each)) for each in (centres, centres.iloc[[*range(1, len(features)), 0]])
    )
    sides = points.assign(xend=following["x"], yend=following["y"]).dropna()
    levels = [z for z in np.arange(low + 1, high + 1) if z == high or z % np.ceil((high - low) / 5) == 0]
    rings = project(pd.DataFrame([(z, name) for z in levels for name in features], columns=["z", "feature"]))
    tips = rings[rings["z"] == high].assign(label=wrapped(features, 20))
    tips["side"] = np.select([tips["x"] > 0.1, tips["x"] < -0.1], ["left", "right"], "center")
    ticks, blank = rings[(rings["feature"] == features[0]) & (rings["z"] != 0)], p9.element_blank()
    plot = (
        p9.ggplot(points.dropna(), p9.aes("x", "y"))
        + p9.geom_polygon(p9.aes(group="z"), rings, fill=None, color=WITHHELD_GREY, size=0.3)
        + p9.geom_segment(p9.aes(xend=0, yend=0), tips, color=WITHHELD_GREY, size=0.3)
        + p9.geom_polygon(data=rings[rings["z"] == 0], fill=None, color=GREY, linetype="dashed", size=0.5)
        + p9.geom_segment(p9.aes(xend="xend", yend="yend", color="archetype"), sides, size=0.8)
        + p9.geom_point(p9.aes(color="archetype"), size=1)
        + p9.geom_text(p9.aes("1.06 * x", "1.11 * y", label="label", ha="side"), tips, size=7.5, color=INK)
        + p9.geom_text(p9.aes(0.09, "y", label="z"), ticks, format_string="{:+.0f}", size=6, color=GREY)
        + colours(view)
        + p9.coord_fixed(xlim=(-2.2, 2.2), ylim=(-1.15, 1.15))
        + look(3.3 + legend_height(view), axis_text=blank, axis_title=blank, panel_grid_major=blank)
    )
    note = sentences(
        len(centres) < len(every) and f"These are the {RADAR_SPOKES} features that differ most.",
        every.max(axis=None) > RADAR_RIM and f"A centre beyond +{RADAR_RIM} is drawn at the rim.",
        points["z"].hasnans and f"A shape has a gap where it has under {view.min_cell} users.",
    )
    return plot + footnote(note)
