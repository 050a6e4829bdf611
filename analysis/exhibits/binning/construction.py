"""How are the bins built?"""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib.colors import to_hex, to_rgb

from analysis.binning.maps import Pictures
from analysis.exhibits.binning.plane import colour_bar, pixels, placed, plane
from analysis.exhibits.binning.words import BinningView
from analysis.exhibits.section import Section
from analysis.exhibits.style import BLUE, GREY, INK, PALETTE, Figure
from analysis.exhibits.text import Text, sentences, when

section = Section("pictures")
TINTS = np.array([to_hex(0.7 + 0.3 * np.array(to_rgb(colour))) for colour in PALETTE[:11]])


@section.text("construction")
def finding(pictures: Pictures, view: BinningView) -> list[Text]:
    places = view.count(view.results.comparison.places, "distinct point")
    close_up = (
        "The close-up shows each claim’s cell, and the clusters that the cells form when a year of each "
        "factor has equal weight, as in the original method."
    )
    body = sentences(
        "Each moment of exposure goes to the nearest of them, and neighbours are then merged into bins.",
        "So bins are narrow where claims are dense, and wide where they are few.",
        close_up
        if len(pictures.cell_map)
        else "Pictures of single claims and their cells stay with the analyst.",
    )
    return [Text(f"The claims sit at {places}.", body)]


@section.figure("claims")
def claims(pictures: Pictures, view: BinningView) -> Figure | None:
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
        alt, note = (
            "The number of claims in each cell of a grid.",
            when(cells["claims"].isna().any(), "Grey is withheld."),
        )
        return Figure(plot + colour_bar("Claims") + p9.coord_cartesian(**limits), alt, note)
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
    return Figure(plot, "Each claim as a point, over the grid of whole years.", note)


@section.figure("cells")
def cells(pictures: Pictures, view: BinningView) -> Figure | None:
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
    plot = (
        plane(table, factors, 2.9 if len(factors) > 1 else 1.3)
        + pixels(factors, "tint")
        + p9.geom_point(data=points, color=INK, size=1.2, stroke=0)
        + p9.scale_fill_identity()
        + p9.facet_wrap("panel")
    )
    return Figure(
        plot, "A close-up of the area nearest to each claim, beside those areas merged into clusters."
    )
