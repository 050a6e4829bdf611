"""The names and table columns that the binning report's sections share."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from mizani.bounds import squish
from mizani.breaks import breaks_extended
from mizani.labels import label_percent

from analysis.exhibits.binning.earlier import Column
from analysis.exhibits.section import View
from analysis.exhibits.text import MONTHS, listing, opening, span, when
from analysis.experience.cells import ISSUE_YEAR
from analysis.experience.study import BinningResults

BinningView: TypeAlias = View[BinningResults]
FACTOR_NAMES = {"age": "age", "duration": "duration", "calendar": "calendar time"}
AXIS_LABELS = {"age": "Age (years)", "duration": "Duration (years)", "calendar": "Calendar time"}
_NAMES = {
    "calendar": "calendar year",
    ISSUE_YEAR: "year of issue",
    "issue_age": "age at issue",
}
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


def name_of(direction: str) -> str:
    return _NAMES.get(direction, direction.replace("_", " "))


def plain(label: Any) -> str:
    """A level as a committee would say it."""
    return re.sub(
        r"(?i)\b(true|false)$", lambda found: "yes" if found[0].lower() == "true" else "no", str(label)
    )


def money(amount: Any, view: BinningView) -> str:
    size, word = (1e9, " billion") if amount >= 1e9 else (1e6, " million") if amount >= 1e6 else (1, "")
    number = f"{amount / size:.3g}" if word or amount < 10 else f"{amount:,.0f}"
    currency = view.study.currency or ""
    return f"{currency}{when(currency.isalpha(), ' ')}{number}{word}"


def band(low: float, high: float, factor: str, view: BinningView | None = None) -> str:
    """A band of any direction. Either end may be open. Sizes need the `view`, for its currency."""
    if view and factor not in (*FACTOR_NAMES, ISSUE_YEAR):
        first, last = (money(max(end, 0), view) for end in (low, high))
        words = f"under {last}" if low <= 0 else f"{first} to {last}"
        return words if high < np.inf else f"{first} and over" if low > 0 else "all"
    factor = "calendar" if factor == ISSUE_YEAR else factor
    if np.isinf([low, high]).any():
        at, calendar = low if high == np.inf else high, factor == "calendar"
        edge = months(at, at) if calendar and np.isfinite(at) and at % 1 else f"{at:g}"
        later, earlier = ("and after", "before") if calendar else ("and over", "under")
        return (
            "all"
            if np.isinf([low, high]).all()
            else f"{edge} {later}"
            if high == np.inf
            else f"{earlier} {edge}"
        )
    if factor == "calendar" and not (low % 1 or high % 1):
        return f"{low:.0f}" if high - low == 1 else f"{low:.0f} to {high - 1:.0f}"
    return span(low, high, factor) if factor == "calendar" else f"{round(low, 3):g} to {round(high, 3):g}"


def months(low: float, high: float) -> str:
    first, last = round(low * 12), max(round(high * 12) - 1, round(low * 12))
    if first % 12 == 0 and last % 12 == 11:
        return band(first // 12, last // 12 + 1, "calendar")
    return " to ".join(f"{MONTHS[month % 12]} {month // 12}" for month in sorted({first, last}))


def region(view: BinningView, row: pd.Series) -> str:
    """A bin in words, by the factors in which it is narrower than the book."""
    if pd.isna(row["claims"]):
        return f"bin {row['bin']}"
    narrower = []
    for factor in view.results.pictures.factors:
        low, high = row[f"{factor}_from_rounded"], row[f"{factor}_to_rounded"]
        first, last = view.results.pictures.ranges[factor]
        if low > first or high < last:
            narrower.append(f"{FACTOR_NAMES[factor]} {band(low, high, factor)}")
    return ", ".join(narrower) or "the whole book"


def band_keys(table: pd.DataFrame, name: str, start: str = "from", end: str = "to") -> list[Column]:
    """A band's edges as numbers, so that the workbook pivots."""
    ends = {"from": start, "to": end}
    return [
        Column(opening(f"{name} {word}"), table[column], "fine", only="workbook")
        for word, column in ends.items()
    ]


def bin_keys(view: BinningView) -> list[Column]:
    return [
        column
        for f in view.results.pictures.factors
        for column in band_keys(view.results.bins, FACTOR_NAMES[f], f"{f}_from_rounded", f"{f}_to_rounded")
    ]


def year_columns(table: pd.DataFrame, factor: str) -> list[Column]:
    bands = [opening(band(low, high, factor)) for low, high in zip(table["from"], table["to"])]
    return [Column(opening(FACTOR_NAMES[factor]), bands), *band_keys(table, FACTOR_NAMES[factor])]


def ratio_columns(table: pd.DataFrame) -> list[Column]:
    return [
        Column("Actual", table["claims"], "whole"),
        Column("Expected", table["expected"], "tenth" if table["expected"].median() < 100 else "whole"),
        Column("Ratio", table["ratio"], "whole percent"),
        Column("Low", table["lower"], "whole percent"),
        Column("High", table["upper"], "whole percent"),
    ]


def ratio_axis(points: pd.DataFrame, marks: int) -> dict[str, Any]:
    """For a scale of ratios. One wide interval is cut short, so that it does not squeeze the rest."""
    top = max(
        min(points["upper"].max(), 1.6 * points["ratio"].quantile(0.9)), 1.05 * points["ratio"].max(), 1.05
    )
    limits = min(points["lower"].min(), points["ratio"].min(), 0.95), top
    return {"limits": limits, "oob": squish, "breaks": breaks_extended(marks), "labels": label_percent()}


def figures(table: pd.DataFrame, *names: str) -> list[Column]:
    # Late entrants can make claims outnumber initial exposure, and that is no probability.
    table = table.assign(q=table["q"].where(table["q"] <= 1)) if "q" in table else table
    thin = table["exposure"].median() < 100
    return [
        Column(_COLUMNS[name][0], table[name], "tenth" if thin and "exposure" in name else _COLUMNS[name][1])
        for name in names
        if name in table
    ]
