"""The names, bands, table columns and pieces of plots that the binning report's sections share."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from analysis.exhibits.section import View
from analysis.exhibits.table import Table
from analysis.exhibits.text import MONTHS, listing, opening, when
from analysis.experience.cells import ISSUE_YEAR
from analysis.experience.study import BinningResults

Shown: TypeAlias = View[BinningResults]
FACTOR_NAMES = {"age": "age", "duration": "duration", "calendar": "calendar time"}
AXIS_LABELS = {"age": "Age (years)", "duration": "Duration (years)", "calendar": "Calendar time"}
_NAMES = {"calendar": "calendar year", ISSUE_YEAR: "year of issue", "issue_age": "age at issue"}
MEASURES = {"q": "Annual probability", "rate": "Claims a year"}
BINS_LINE = "Cluster bins, with 95% interval"
_RATES = {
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


def name_of(direction: str) -> str:
    """Of one direction, or of two that are joined by "and"."""
    return " and ".join(_NAMES.get(each, each.replace("_", " ")) for each in direction.split(" and "))


def title_of(direction: str) -> str:
    return opening(name_of(direction))


def plain(label: Any) -> str:
    """A level as a committee would say it."""
    return re.sub(r"(?i)\btrue$", "yes", re.sub(r"(?i)\bfalse$", "no", str(label)))


def months(low: float, high: float) -> str:
    first, last = round(low * 12), max(round(high * 12) - 1, round(low * 12))
    ends = [f"{MONTHS[month % 12]} {month // 12}" for month in (first, last)]
    if first % 12 == 0 and last % 12 == 11:
        ends = [f"{first // 12}", f"{last // 12}"]
    return " to ".join(dict.fromkeys(ends))


def is_size(direction: str) -> bool:
    return direction not in (*FACTOR_NAMES, *_NAMES)


def band(view: Shown, direction: str, low: float, high: float) -> str:
    """Either end may be open."""
    is_date = direction in ("calendar", ISSUE_YEAR)

    def edge(at: float) -> str:
        if is_size(direction):
            return view.money(at, figures=10)
        return months(at, at) if is_date and at % 1 else f"{round(at, 3):g}"

    if low == -np.inf or (is_size(direction) and low <= 0):
        return "all" if high == np.inf else f"{'before' if is_date else 'under'} {edge(high)}"
    if high == np.inf:
        return f"{edge(low)} and {'after' if is_date else 'over'}"
    return months(low, high) if is_date else " to ".join(dict.fromkeys([edge(low), edge(high)]))


def region(view: Shown, row: pd.Series) -> str:
    """A bin in words, by the factors in which it is narrower than the book."""
    if pd.isna(row["claims"]):
        return f"bin {row['bin']}"
    narrower = []
    for factor in view.results.pictures.factors:
        low, high = row[f"{factor}_from_rounded"], row[f"{factor}_to_rounded"]
        first, last = view.results.pictures.ranges[factor]
        if low > first or high < last:
            # Dates need no name.
            narrower.append(when(factor != "calendar", f"{factor} ") + band(view, factor, low, high))
    return ", ".join(narrower) or "the whole book"


def add_keys(table: Table, rows: pd.DataFrame, on_page: bool = False) -> None:
    """Columns as they stand. In the workbook, a band's edges as numbers let a table pivot."""
    for name, values in rows.drop(columns="withheld", errors="ignore").items():
        form = "as read" if values.dtype.kind == "f" else "text"
        table.add(
            opening(str(name).removesuffix("_rounded").replace("_", " ")), values, form, on_page=on_page
        )


def add_rates(table: Table, *names: str) -> None:
    is_thin = table.rows["exposure"].median() < 100
    for name, values in table.rows.filter(names).items():
        label, form = _RATES[str(name)]
        # Late entrants can make claims outnumber initial exposure, and that is no probability.
        values = values.where(values <= 1) if name == "q" else values
        table.add(label, values, "tenth" if is_thin and "exposure" in str(name) else form)


def in_panels(rows: pd.DataFrame, column: str, names: Iterable[str]) -> pd.DataFrame:
    """The rows for those directions, with a `panel` that has their titles in that order."""
    titles = {name: AXIS_LABELS.get(name) or title_of(name) for name in names}
    rows = rows[rows[column].isin(titles)]
    return rows.assign(panel=pd.Categorical(rows[column].map(titles), titles.values()))


def as_steps(bands: pd.DataFrame) -> pd.DataFrame:
    """Two points a band, one at each end."""
    bands = bands.reset_index(drop=True)
    return pd.concat([bands.assign(x=bands["from"]), bands.assign(x=bands["to"])]).sort_index(kind="stable")
