"""What are the archetypes?"""

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.archetypes.groups import Groups
from analysis.archetypes.model import COST, MONTHS
from analysis.report.archetypes.forecast.words import money, money_format
from analysis.report.archetypes.forecast.years import years
from analysis.report.archetypes.shared import (
    Shown,
    colours,
    grid,
    grid_columns,
    in_money,
    is_capped,
    rare_services,
    spending,
)
from analysis.report.section import Section
from analysis.report.style import GREY, INK, Figure, look, wrapped
from analysis.report.table import Table
from analysis.report.text import Text, listing, opening, percent, spelled, when

section = Section("groups")
RADAR_SPOKES = 14
# In standard deviations.
WELL_ABOVE = 0.4


def concentration(view: Shown) -> Text:
    results, book = view.results, view.results.membership
    kind = "archetype" if results.structure.structure_found else "segment"
    others = when(book.short_histories != 0, " and a class for short histories")
    lead = f"{opening(spelled(results.selection.k, kind))}{others} describe the {book.members:,} members."
    top = spending(view).loc[results.care.costliest]
    if not top.cost_share > 0:
        return Text(lead, "The costliest rests on too few members to report on.")
    cost = f"{percent(top.cost_share)} of the {years(view)[0]} {when(is_capped(view), 'capped ')}cost"
    return Text(lead, f"{top.name} has {percent(top.member_share)} of the members and {cost}.")


def _use(z: pd.Series) -> str:
    """Says only what the heatmap shows."""
    every = "service shown" if z.hasnans else "service"
    if len(high := z[z > WELL_ABOVE].nlargest(3)):
        return f"Use is well above average for {listing(high.index)}."
    if z.max() < 0:
        return f"Use is below average for every {every}."
    return when(z.notna().any(), f"No {every} is far above average.")


@section.text("groups")
def groups(answer: Groups, view: Shown) -> list[Text]:
    z, means = (grid(answer.profiles, "archetype", "feature", values) for values in ("z", "mean"))
    texts, capped = [concentration(view)], when(is_capped(view), " after the cap")
    for name, row in spending(view).loc[z.index].iterrows():
        months = means.loc[name].iloc[MONTHS]
        facts = [
            opening(view.count(row.members, "member")),
            row.mean_cost >= 0 and f"at {money(view, row.mean_cost)} a head{capped}",
            months >= 0 and f"active in {months:.1f} months of the year",
        ]
        body = f"{', '.join(filter(None, facts))}. {_use(z.loc[name].iloc[:COST])}"
        texts.append(Text(f"{name}:", body, "bullet"))
    return texts


@section.table("profiles")
def profiles(answer: Groups, view: Shown) -> Table | None:
    means = grid(answer.profiles, "feature", "archetype", "mean")
    if len(means := means.dropna(axis=1, how="all")) < 2 or means.empty:
        return None
    means.iloc[COST] = spending(view)["mean_cost"][means.columns]
    formats = ["ratio"] * (len(means) - 2) + [money_format(means.iloc[COST]), "tenth"]
    cost = in_money(view, means.index[COST] + when(is_capped(view), ", capped"))
    columns = grid_columns("Mean per member", means.rename({means.index[COST]: cost}), formats)
    return Table("Profiles", columns, rare_services(view), page_rows=62, withheld=True)


@section.figure("heatmap")
def heatmap(answer: Groups, view: Shown) -> Figure | None:
    if (table := answer.profiles.dropna(subset="z")).empty:
        return None
    features, names = list(answer.profiles["feature"].dropna().unique()), list(table["archetype"].unique())
    table = table.assign(
        label=[f"{z:+z.1f}".replace("-", "\N{MINUS SIGN}").replace("+0.0", "0.0") for z in table["z"]],
        ink=np.where(table["z"].abs() > 1.65, "white", INK),
    )
    crowded, top = len(names) > 5, table.loc[table["z"].idxmax()]
    plot = (
        p9.ggplot(table, p9.aes("archetype", "feature"))
        + p9.geom_tile(p9.aes(fill="z.clip(-2.5, 2.5)"), color="white", size=1)
        + p9.geom_text(p9.aes(label="label", color="ink"), size=8 if len(names) < 12 else 6)
        + p9.scale_color_identity()
        + p9.scale_fill_gradient2("#2166ac", "#f7f7f7", "#b2182b", limits=(-2.5, 2.5), guide=None)
        + p9.scale_x_discrete(limits=names, labels=wrapped(names, 15 if len(names) == 5 else 22))
        + p9.scale_y_discrete(limits=features[::-1], labels=[f"{name:.32}" for name in features[::-1]])
        + p9.labs(x="", y="")
        + look(min(0.6 + 0.8 * crowded + 0.21 * len(features), 8.5), panel_grid_major=p9.element_blank())
        + p9.theme(axis_text_x=p9.element_text(rotation=90 * crowded))
    )
    alt = f"Heatmap of each archetype’s features. The highest is {top.feature} for {top.archetype}."
    gaps = len(table) < len(features) * len(names)
    return Figure(plot, alt, when(gaps, f"A blank cell rests on under {view.min_cell} members."))


@section.figure("radar")
def radar(answer: Groups, view: Shown) -> Figure | None:
    centres = grid(answer.profiles, "feature", "archetype", "z").dropna(axis=1, how="all").dropna()
    if min(len(centres) - 2, centres.size) < 1:
        return None
    reach = centres.max(axis=1) - centres.min(axis=1)
    centres = centres[reach.rank(ascending=False, method="first") <= RADAR_SPOKES]
    features, table = list(centres.index), centres.melt(value_name="z", ignore_index=False).reset_index()
    angles = pd.Series(np.pi / 2 - 2 * np.pi * np.arange(len(features)) / len(features), features)
    low, high = np.floor(min(table["z"].min(), 0) - 0.4), np.ceil(max(table["z"].max(), 1))

    def project(frame: pd.DataFrame) -> pd.DataFrame:
        radius, angle = (frame["z"] - low) / (high - low), angles[frame["feature"]].to_numpy()
        return frame.assign(x=radius * np.cos(angle), y=radius * np.sin(angle))

    levels = [z for z in np.arange(low + 1, high + 1) if z == high or z % np.ceil((high - low) / 5) == 0]
    rings = project(pd.DataFrame([(z, name) for z in levels for name in features], columns=["z", "feature"]))
    tips = rings[rings["z"] == high].assign(label=wrapped(features, 20))
    tips["side"] = np.select([tips["x"] > 0.1, tips["x"] < -0.1], ["left", "right"], "center")
    ticks, blank = rings[rings["feature"] == features[0]], p9.element_blank()
    plot = (
        p9.ggplot(project(table), p9.aes("x", "y"))
        + p9.geom_polygon(p9.aes(group="z"), rings, fill=None, color="#d5dbe1", size=0.3)
        + p9.geom_segment(p9.aes(xend=0, yend=0), tips, color="#d5dbe1", size=0.3)
        + p9.geom_polygon(data=rings[rings["z"] == 0], fill=None, color=GREY, linetype="dashed", size=0.5)
        + p9.geom_polygon(p9.aes(color="archetype"), fill=None, size=0.9)
        + p9.geom_text(p9.aes("1.06 * x", "1.11 * y", label="label", ha="side"), tips, size=7.5, color=INK)
        + p9.geom_text(p9.aes(0.07, "y - 0.06", label="z"), ticks, format_string="{:+.0f}", size=6)
        + colours(view)
        + p9.coord_fixed(xlim=(-2.2, 2.2), ylim=(-1.15, 1.15))
        + look(3.3, axis_text=blank, axis_title=blank, panel_grid_major=blank)
    )
    note = when(len(features) < answer.profiles["feature"].nunique(), "It leaves out some of the features.")
    return Figure(plot, f"Radar chart of {listing(centres.columns)} across {len(features)} features.", note)
