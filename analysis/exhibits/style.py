"""The look that every plot shares: its colours, fonts and theme."""

import textwrap
import warnings
from collections import UserList
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import plotnine as p9
from matplotlib.font_manager import findSystemFonts, fontManager

from analysis.exhibits.text import sentences

INK, GREY, WITHHELD_GREY = "#1d2733", "#7a8591", "#d9dde1"
BLUE, ORANGE, RED = "#0072b2", "#e69f00", "#d55e00"
# Okabe and Ito's colours, then Paul Tol's: both sets are safe for colour-blind readers.
PALETTE = [
    *(BLUE, ORANGE, RED, "#009e73", "#cc79a7", "#56b4e9", "#332288", "#999933", "#882255", "#44aa99"),
    *("#117733", "#aa4499", "#ddcc77", "#cc6677", "#88ccee", "#661100", "#6699cc", "#555555"),
    *("#bbcc33", "#000000"),
]
WIDTH = 6.9
# This font comes with matplotlib, so plots in the scripts that it covers are the same everywhere.
MAIN_FONT = "DejaVu Sans"
# For each further script, the fonts of Linux, Windows and macOS. The first that is installed is used.
_CJK = ["Noto Sans CJK JP", "Source Han Sans", "WenQuanYi Zen Hei"]
_SCRIPTS = {
    "Japanese": [*_CJK, "Noto Sans JP", "Yu Gothic", "Hiragino Sans"],
    "Chinese": [*_CJK, "Noto Sans SC", "Microsoft YaHei", "Heiti TC", "Droid Sans Fallback"],
    "Korean": [*_CJK, "Noto Sans KR", "NanumGothic", "Malgun Gothic", "Apple SD Gothic Neo"],
    "Thai": ["Noto Sans Thai", "Garuda", "Loma", "Leelawadee UI", "Tahoma", "Thonburi"],
    "Devanagari": ["Noto Sans Devanagari", "Lohit Devanagari", "Nirmala UI", "Kohinoor Devanagari"],
    "Any": ["Arial Unicode MS", "Unifont"],
}


@cache
def families() -> UserList[str]:
    """matplotlib takes each character from the first of these that has it."""
    # Its own list of fonts is made once, and misses any that were installed since.
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):
            fontManager.addfont(path)
    installed = set(fontManager.get_font_names())
    found = [[name for name in names if name in installed][:1] for names in _SCRIPTS.values()]
    # Given a real list as long as its labels, plotnine would deal out one font to each label.
    return UserList([MAIN_FONT, *dict.fromkeys(name for names in found for name in names)])


def look(height: float, **more: Any) -> p9.theme:
    theme = p9.theme_minimal(base_size=8.5, base_family=families()) + p9.theme(
        figure_size=(WIDTH, height),
        text=p9.element_text(color=INK),
        axis_text=p9.element_text(color=INK, size=7.5),
        strip_text=p9.element_text(size=8.5, weight="bold"),
        panel_grid_minor=p9.element_blank(),
        panel_grid_major=p9.element_line(color="#e8ebee", size=0.4),
        plot_background=p9.element_rect(fill="white", color="white"),
        plot_caption=p9.element_text(size=7.5, color=GREY, ha="left"),
        legend_position="bottom",
        legend_text=p9.element_text(size=8),
        legend_title=p9.element_text(size=8),
    )
    return theme + p9.theme(**more)


def footnote(*notes: object) -> p9.labs:
    """What a reader must know of this data's picture, set below it. The caption is the document's."""
    return p9.labs(caption=textwrap.fill(text, 125)) if (text := sentences(*notes)) else p9.labs()


def wrapped(labels: Iterable[Any], width: int) -> list[str]:
    return [textwrap.fill(label, width, max_lines=3, placeholder="…") for label in labels]


def cut_short(label: str, width: int) -> str:
    return label if len(label) <= width else f"{label[: width - 1]}…"


def plain_numbers(values: Iterable[Any]) -> list[str]:
    return [f"{value:,.10g}".replace("-", "\N{MINUS SIGN}") for value in values]


def plain_years(values: Iterable[Any]) -> list[str]:
    return [f"{value:g}" for value in values]


def rate_axis(name: str, logarithmic: bool) -> p9.scale_y_continuous:
    if logarithmic:
        return p9.scale_y_log10(labels=plain_numbers, name=f"{name} (log scale)")
    return p9.scale_y_continuous(labels=plain_numbers, name=name, limits=lambda ends: (0, ends[1]))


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


def as_svg(plot: p9.ggplot) -> str:
    save_plot(plot, picture := BytesIO())
    return picture.getvalue().decode()
