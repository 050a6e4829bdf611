"""How are the bins built? The first two factors are the axes of each map, and one alone is a strip."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib.colors import to_hex, to_rgb

from analysis.binning.maps import Pictures
from analysis.exhibits.binning.words import AXIS_LABELS, BinningView
from analysis.exhibits.section import Section
from analysis.exhibits.style import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    WITHHELD_GREY,
    footnote,
    look,
    plain_numbers,
    plain_years,
)
from analysis.exhibits.text import Text, when

section = Section("pictures")
TINTS = np.array([to_hex(0.7 + 0.3 * np.array(to_rgb(colour))) for colour in PALETTE[:11]])


def placed(table: pd.DataFrame, factors: list[str], prefix: str = "") -> pd.DataFrame:
    x, *rest = factors
    return table.assign(x=table[prefix + x], y=table[prefix + rest[0]] if rest else 0.5)


def plane(table: pd.DataFrame, factors: list[str], height: float, **theme: object) -> p9.ggplot:
    x, *rest = factors
    theme |= {} if rest else {"axis_text_y": p9.element_blank()}
    return (
        p9.ggplot(placed(table, factors), p9.aes("x", "y"))
        + p9.scale_x_continuous(labels=plain_years, expand=(0, 0))
        + p9.scale_y_continuous(labels=plain_years, expand=(0, 0))
        + p9.labs(x=AXIS_LABELS[x], y=AXIS_LABELS[rest[0]] if rest else "")
        + look(
            height, panel_grid_major=p9.element_blank(), panel_spacing=0.03, plot_margin_right=0.025, **theme
        )
    )


def pixels(factors: list[str], fill: str) -> p9.geom_raster | p9.geom_tile:
    if len(factors) > 1:
        return p9.geom_raster(p9.aes(fill=fill), interpolation="none")
    return p9.geom_tile(p9.aes(fill=fill), height=1, raster=True)


def colour_bar(name: str, **scale: Any) -> list[Any]:
    """Darker is always more."""
    return [
        p9.scale_fill_cmap("viridis_r", name=name, na_value=WITHHELD_GREY, labels=plain_numbers, **scale),
        p9.guides(fill=p9.guide_colorbar(display="rectangles", nbin=80)),
    ]


@section.text("construction")
def finding(pictures: Pictures, view: BinningView) -> list[Text]:
    return [Text(f"The claims sit at {view.count(view.results.comparison.places, 'distinct point')}.")]


@section.figure("claims")
def claims(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    factors, points = pictures.factors[:2], pictures.claim_points
    ranges, height = [pictures.ranges[factor] for factor in factors], 2.7 if len(factors) > 1 else 1.5
    limits: dict[str, Any] = dict(zip(("xlim", "ylim"), map(tuple, ranges)))
    if points.empty:
        if (cells := pictures.claim_density.dropna(subset="spells"))["claims"].isna().all():
            return None
        plot = plane(
            cells, factors, height, legend_position="right", legend_key_height=33 * height, legend_key_width=9
        )
        plot += p9.geom_tile(p9.aes(fill="claims"), color="white", size=0.2)
        note = when(cells["claims"].isna().any(), "Grey is withheld.")
        return plot + colour_bar("Claims") + p9.coord_cartesian(**limits) + footnote(note)
    lines = [np.arange(np.ceil(low), high + 0.01) for low, high in ranges]
    scatter = p9.position_jitter(width=0, height=0.45 * (len(factors) == 1), random_state=1)
    plot = (
        plane(points, factors, height)
        + p9.geom_vline(xintercept=lines[0], color=GREY, size=0.3)
        + (p9.geom_hline(yintercept=lines[1], color="#c5ccd3", size=0.2) if len(factors) > 1 else None)
        + p9.geom_point(position=scatter, color=BLUE, size=1.3, stroke=0, alpha=0.75, raster=True)
        + p9.coord_cartesian(**limits)
    )
    note = when(len(points) < view.results.totals.claims - 2, f"A sample of {len(points):,} is drawn.")
    return plot + footnote(note)


@section.figure("cells")
def cells(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    if (table := pictures.cell_map).empty:
        return None
    panels, factors = (
        {"Each claim’s nearest-claim cell": "site", "Cells merged into clusters": "bin"},
        pictures.factors,
    )
    table = pd.concat(
        table.assign(panel=panel, tint=TINTS[pd.factorize(table[column])[0] % len(TINTS)])
        for panel, column in panels.items()
    ).astype({"panel": pd.CategoricalDtype(list(panels))})
    window, points = (
        placed(table, factors),
        placed(table.drop_duplicates(["panel", "site"]), factors, "claim_"),
    )
    for axis in "xy":
        points = points[points[axis].between(window[axis].min(), window[axis].max())]
    return (
        plane(table, factors, 2.9 if len(factors) > 1 else 1.3)
        + pixels(factors, "tint")
        + p9.geom_point(data=points, color=INK, size=1.2, stroke=0)
        + p9.scale_fill_identity()
        + p9.facet_wrap("panel")
    )
