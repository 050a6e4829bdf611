"""The look that every plot shares."""

import textwrap
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import plotnine as p9

from analysis.exhibits.fonts import families

INK, GREY, WITHHELD_GREY = "#1d2733", "#7a8591", "#d9dde1"
BLUE, ORANGE, RED = "#0072b2", "#e69f00", "#d55e00"
# Okabe and Ito's colours, then Paul Tol's: both sets are safe for colour-blind readers.
PALETTE = [
    *(BLUE, ORANGE, RED, "#009e73", "#cc79a7", "#56b4e9", "#332288", "#999933", "#882255", "#44aa99"),
    *("#117733", "#aa4499", "#ddcc77", "#cc6677", "#88ccee", "#661100", "#6699cc", "#555555"),
    *("#bbcc33", "#000000"),
]
WIDTH = 6.9


@dataclass(frozen=True)
class Figure:
    plot: p9.ggplot
    # What the picture shows, for a reader who cannot see it.
    alt: str
    # What the caption must add, given the data.
    note: str = ""


def look(height: float, **more: Any) -> p9.theme:
    theme = p9.theme_minimal(base_size=8.5, base_family=families()) + p9.theme(
        figure_size=(WIDTH, height),
        text=p9.element_text(color=INK),
        axis_text=p9.element_text(color=INK, size=7.5),
        strip_text=p9.element_text(size=8.5, weight="bold"),
        panel_grid_minor=p9.element_blank(),
        panel_grid_major=p9.element_line(color="#e8ebee", size=0.4),
        plot_background=p9.element_rect(fill="white", color="white"),
        legend_position="bottom",
        legend_text=p9.element_text(size=8),
        legend_title=p9.element_text(size=8),
    )
    return theme + p9.theme(**more)


def wrapped(labels: Iterable[Any], width: int = 16) -> list[str]:
    return [textwrap.fill(label, width, max_lines=3, placeholder="…") for label in labels]


def plain_numbers(values: Iterable[Any]) -> list[str]:
    return [f"{value:,.10g}".replace("-", "\N{MINUS SIGN}") for value in values]


def plain_years(values: Iterable[Any]) -> list[str]:
    return [f"{value:g}" for value in values]


def save_plot(plot: p9.ggplot, target: Path | BytesIO) -> None:
    kind = target.suffix[1:] if isinstance(target, Path) else "svg"
    metadata = {"Date": None, "Creator": None, "Type": None, "Format": None} if kind == "svg" else {}
    # Users' labels are text, dollar signs and all. The salt makes an SVG's ids repeatable.
    with (
        matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "riskreport"}),
        warnings.catch_warnings(),
    ):
        # Rows of pixels with no experience are left out on purpose, and are drawn as gaps.
        warnings.filterwarnings("ignore", "Raster pixels are placed at uneven")
        plot.save(target, kind, dpi=170, verbose=False, metadata=metadata)
