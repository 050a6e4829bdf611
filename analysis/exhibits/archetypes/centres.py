"""The archetypes' centres, as a heatmap and as a radar chart."""

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.archetypes.groups import Groups
from analysis.exhibits.archetypes.shared import Shown, colours, grid, legend_height
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, INK, WITHHELD_GREY, footnote, look, wrapped
from analysis.exhibits.text import sentences, when

section = Section("groups")
RADAR_SPOKES = 14
# The heatmap's colours stop at this many standard deviations.
DEEPEST = 2.5


def _centres(answer: Groups) -> pd.DataFrame:
    """Features by archetypes, without those of either that have nothing to show."""
    return grid(answer.profiles, "feature", "archetype", "z").dropna(how="all").dropna(axis=1, how="all")


def _long(centres: pd.DataFrame) -> pd.DataFrame:
    return centres.melt(value_name="z", ignore_index=False).reset_index()


@section.figure("heatmap")
def heatmap(answer: Groups, view: Shown) -> p9.ggplot | None:
    if (centres := _centres(answer)).empty:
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
def radar(answer: Groups, view: Shown) -> p9.ggplot | None:
    if len(every := _centres(answer)) < 3:
        return None
    reach = every.max(axis=1) - every.min(axis=1)
    centres = every[reach.rank(ascending=False, method="first") <= RADAR_SPOKES]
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
        points["z"].hasnans and f"A shape has a gap where it has under {view.min_cell} users.",
    )
    return plot + footnote(note)
