"""Stationary factors, such as smoker or sum assured, as labels."""

import numpy as np
import pandas as pd

from analysis.errors import StudyError

MAX_LEVELS, MOST_UNBANDED = 200, 12
BLANK = "(blank)"


def banded_numbers(name: str, values: pd.Series, edges: list[float] | None) -> pd.Series | None:
    """The numbers behind a factor, if its levels are bands."""
    numbers = values if edges or values.dtype.kind == "f" else _as_numbers(values)
    return numbers if numbers is not None and (edges or numbers.nunique() > MOST_UNBANDED) else None


def lower_edge(label: str) -> float:
    """Of a band that `as_levels` named. The lowest band has none."""
    return -np.inf if label.startswith("Under ") else float(label.split()[0].replace(",", ""))


def as_levels(name: str, values: pd.Series, edges: list[float] | None) -> pd.Series:
    """Numbers are banded: at the given edges, or else in fifths."""
    if (numbers := banded_numbers(name, values, edges)) is not None:
        edges = edges or sorted({float(f"{edge:.2g}") for edge in numbers.quantile([0.2, 0.4, 0.6, 0.8])})
        marks = [f"{edge:,.10g}" for edge in edges]
        between = map(" to under ".join, zip(marks, marks[1:]))
        labels = [f"Under {marks[0]}", *between, f"{marks[-1]} and over"]
        values = pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=labels, ordered=False)
    values = values.astype("category").cat.rename_categories(str)
    values = values.cat.set_categories([*values.cat.categories.drop(BLANK, errors="ignore"), BLANK])
    values = values.fillna(BLANK).cat.remove_unused_categories()
    if (count := len(values.cat.categories)) > MAX_LEVELS:
        raise StudyError(
            f"study.yml, binning.by: {name} has {count:,} values; the limit is {MAX_LEVELS}. "
            f"Group them, or for numbers give break points: by: {{{name}: [0, 1000, 5000]}}"
        )
    return values


def _as_numbers(labels: pd.Series) -> pd.Series | None:
    names = labels.cat.categories
    # A leading zero marks a code, not a quantity.
    if not len(names) or not names.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all():
        return None
    return pd.Series(np.append(names.astype(float), np.nan)[labels.cat.codes], labels.index)
