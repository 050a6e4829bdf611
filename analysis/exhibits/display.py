"""How a document's values reach its page: formatted, safe as text, and loading nothing from the network."""

import re
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from analysis.exhibits.parts import Facts
from analysis.exhibits.table import table_of
from analysis.exhibits.text import Finding, escape, in_words

# Given no text at all, Quarto would print the inline code itself. The theme's filter removes this.
BLANK = "[]{}"
_VALUES = (str, int, float, list, tuple, date, np.generic, type(None), type(pd.NA))


def as_markdown(value: Any) -> str:
    """A value that a document quotes inline, or that a cell ends with."""
    value = bool(value) if isinstance(value, Facts) else value
    if isinstance(value, Finding):
        return value.markdown() or BLANK
    if isinstance(value, pd.DataFrame | pd.Series):
        return as_markdown(table_of(value).gt())
    if hasattr(value, "as_raw_html"):
        # The theme styles the table. A raw block keeps the page from loading jQuery.
        markup = re.findall(r"<table.*</table>", value.as_raw_html(), re.DOTALL)[0]
        return f"\n```{{=html}}\n{markup}\n```\n\n"
    return escape(in_words(value)) or BLANK


def take_over_display() -> None:
    """Has Jupyter show values, frames, tables and plots our way, so that an author need not ask."""
    from great_tables import GT
    from IPython import get_ipython
    from IPython.display import display
    from plotnine import ggplot

    from analysis.exhibits.style import as_svg

    if not (shell := get_ipython()):
        return
    formatters = shell.display_formatter.formatters
    for kind in (*_VALUES, Finding, Facts, pd.DataFrame, pd.Series, GT):
        formatters["text/markdown"].for_type(kind, as_markdown)
        for unwanted in ("text/html", "text/latex"):
            formatters[unwanted].for_type(kind, lambda value: None)
    formatters["text/plain"].for_type(GT, lambda *_: None)
    shell.display_formatter.ipython_display_formatter.for_type(
        ggplot, lambda plot: display({"image/svg+xml": as_svg(plot)}, raw=True)
    )
