"""The first two factors as the axes of a map. A study in one factor is drawn as a strip."""

from typing import Any

import pandas as pd
import plotnine as p9

from analysis.exhibits.binning.words import AXIS_LABELS
from analysis.exhibits.style import WITHHELD_GREY, look, plain_numbers, plain_years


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
