"""The names and table columns that the binning report's sections share."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from analysis.binning.results import BinningResults
from analysis.report.table import Column
from analysis.report.text import listing, opening, span
from analysis.report.view import View

BinningView: TypeAlias = View[BinningResults]
FACTOR_NAMES = {"age": "age", "duration": "duration", "calendar": "calendar time"}
AXIS_LABELS = {"age": "Age (years)", "duration": "Duration (years)", "calendar": "Calendar time"}
BOUNDS = "Low and high bound a 95% interval."
_COLUMNS = {
    "claims": ("Claims", "whole"),
    "exposure": ("Exposure (years)", "whole"),
    "rate": ("Rate", "rate"),
    "lower": ("Low", "rate"),
    "upper": ("High", "rate"),
    "initial_exposure": ("Initial exposure", "whole"),
    "q": ("Annual probability", "rate"),
    "amount_rate": ("Rate by amount", "rate"),
    "credibility": ("Credibility", "whole percent"),
}


def factor_list(factors: Iterable[str], word: str = "and") -> str:
    return listing((FACTOR_NAMES[factor] for factor in factors), word)


def region(view: BinningView, row: Any) -> str:
    """A bin or a feature in words, by the factors in which it is narrower than the book."""
    narrower = []
    for factor in view.results.pictures.factors:
        ends = getattr(row, f"{factor}_from"), getattr(row, f"{factor}_to")
        if not np.allclose(ends, view.results.pictures.ranges[factor], rtol=0, atol=1e-6):
            narrower.append(f"{FACTOR_NAMES[factor]} {span(*ends, factor)}")
    return listing(narrower) or "the whole book"


def where_column(view: BinningView, table: pd.DataFrame) -> Column:
    places = (region(view, row) for row in table.itertuples())
    return Column("Where", [opening(p.replace(" to ", "\N{EN DASH}").replace(" and ", ", ")) for p in places])


def year_column(table: pd.DataFrame, factor: str) -> Column:
    return Column(opening(FACTOR_NAMES[factor]), [f"{year:.0f} to {year + 1:.0f}" for year in table[factor]])


def figures(table: pd.DataFrame, *names: str) -> list[Column]:
    # Late entrants can make claims outnumber initial exposure, and that is no probability.
    table = table.assign(q=table["q"].where(table["q"] <= 1)) if "q" in table else table
    thin = table["exposure"].median() < 100
    return [
        Column(_COLUMNS[name][0], table[name], "tenth" if thin and "exposure" in name else _COLUMNS[name][1])
        for name in names
        if name in table
    ]
