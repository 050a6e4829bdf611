"""What are the archetypes?"""

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.archetypes.groups import Groups
from analysis.archetypes.model import COST, MONTHS
from analysis.report.archetypes.forecast.years import years
from analysis.report.archetypes.shared import Shown, colours, grid, grid_columns
from analysis.report.section import Section
from analysis.report.style import GREY, INK, Figure, look, wrapped
from analysis.report.table import Table
from analysis.report.text import Text, listing, opening, percent, spelled

section = Section("groups")
RADAR_SPOKES = 14
# In standard deviations.
WELL_ABOVE = 0.4


def concentration(view: Shown) -> Text:
    results = view.results
    kind = "archetype" if results.structure.structure_found else "segment"
    lead = f"{opening(spelled(results.selection.k, kind))} describe {results.membership.members:,} members."
    top = results.clusters.set_index("archetype").loc[results.care.costliest]
    if not top.cost_share > 0:
        return Text(lead, "The costliest rests on too few members to report on.")
    shares = f"{percent(top.member_share)} of the members and {percent(top.cost_share)}"
    return Text(lead, f"{top.name} has {shares} of the {years(view)[0]} cost.")


def _use(z: pd.Series) -> str:
    if len(high := z[z > WELL_ABOVE].nlargest(3)):
        return f"Use is well above average for {listing(high.index)}."
    return "Use is below average for every service." if z.max() < 0 else "No service is far above average."


@section.text("groups")
def groups(answer: Groups, view: Shown) -> list[Text]:
    z, means = (grid(answer.profiles, "archetype", "feature", values) for values in ("z", "mean"))
    texts = [concentration(view)]
    for row in answer.clusters.itertuples():
        body = f"{opening(view.count(row.members, 'member'))}."
        if (months := means.loc[row.archetype].iloc[MONTHS]) >= 0:
            body += f" They are active in {months:.1f} months. {_use(z.loc[row.archetype].iloc[:COST])}"
        texts.append(Text(f"{row.archetype}:", body, "bullet"))
    return texts


@section.table("profiles")
def profiles(answer: Groups, view: Shown) -> Table:
    means = grid(answer.profiles, "feature", "archetype", "mean")
    means.iloc[COST] = answer.clusters.set_index("archetype")["mean_allowed"]
    formats = ["ratio"] * (len(means) - 2) + ["whole", "tenth"]
    return Table("Profiles", grid_columns("Mean per member", means, formats), page_rows=62, withheld=True)


@section.figure("heatmap")
def heatmap(answer: Groups, view: Shown) -> Figure | None:
    if (table := answer.profiles.dropna(subset="z")).empty:
        return None
    features, names = list(answer.features["feature"].dropna()), list(table["archetype"].unique())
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
    return Figure(plot, alt)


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
    return Figure(plot, f"Radar chart of {listing(centres.columns)} across {len(features)} features.")
