"""The bands and keys that a proposed table may have, and the ways of changing a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.binning.graduation import Graduation
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.levels import BLANK, lower_edge
from analysis.inputs.policies.rate_table import RateTable, regrid
from analysis.statistics import divide
from schemas.fields import fold

# A feature of fewer years than this is one band at most.
SHORT = 0.25


def _features(graduation: Graduation, factor: str) -> list[tuple[float, float]]:
    """A recurring pattern or a one-off period gets no band."""
    found = graduation.features
    found = found[(found["factor"] == factor) & ~found["recurs"] & (factor != "calendar")]
    return [(row[f"{factor}_from"], row[f"{factor}_to"]) for _, row in found.iterrows()]


def feature_edges(graduation: Graduation, factor: str) -> np.ndarray:
    """Each feature's two ends. One that is nearly a whole year, or another's end, leaves no sliver."""
    edges: list[float] = []
    for low, high in sorted(_features(graduation, factor)):
        places = 0 if high - low > 2 else 3 if high - low < 0.03 else 2
        for end in (low, high):
            near = [edge for edge in (round(end), *edges) if abs(edge - end) < (high - low) / 8]
            edges.append(near[0] if near else round(end, places))
    return np.unique(np.array(edges, float))


def fine_edges(graduation: Graduation, factor: str, years: np.ndarray) -> np.ndarray:
    """Whole years; tenths of duration, and around other features; a short feature's ends; and any jumps."""
    edges, ends = [years], feature_edges(graduation, factor)
    if factor == "duration":
        edges.append(years[0] + np.arange(10 * min(len(years), 30)) / 10)
    for low, high in _features(graduation, factor):
        if high - low < SHORT:
            edges.append(ends[abs(ends - (low + high) / 2) < high - low])
        elif high - low < 2:
            edges.append(np.arange(np.floor(10 * low) - 1, 10 * high + 2) / 10)
    if len(jumps := graduation.model.breaks(factor)) < 20:
        edges.append(
            np.round(jumps * 12) / 12
            if factor == "calendar"
            else jumps.round(1 if factor == "duration" else 0)
        )
    found = np.unique(np.concatenate(edges).round(3))
    return found[found >= years[0]]


def as_key(experience: Experience, name: str) -> pd.Series:
    """A `by` factor's levels as a table gives them: labels, or lower edges where they are bands."""
    labels = pd.Series(experience.groups[name].cat.categories, dtype="str")
    if name not in experience.numbers or BLANK in set(labels):
        return labels
    return labels.map(lower_edge).clip(lower=min(experience.numbers[name].min(), 0)).astype(float)


def as_labels(experience: Experience, name: str, values: pd.Series) -> pd.Series:
    """The book's level for each of a table's, or a blank where it has none."""
    labels = experience.groups[name].cat.categories
    if values.dtype.kind != "f":
        return values.astype(str).map(fold).map(dict(zip(labels.map(fold), labels)))
    if name not in experience.numbers or labels.isin([BLANK]).any():
        return pd.Series(labels[0], values.index)
    edges = as_key(experience, name).sort_values()
    return pd.Series(labels[edges.index[(np.searchsorted(edges, values, "right") - 1).clip(0)]], values.index)


def with_key(table: RateTable, key: str, values: pd.Series) -> RateTable:
    """The same rates, with a row for each of these levels or lower edges."""
    if key == "duration" and table.has_ultimate:
        return table.with_select_period(values.max())
    if key in table.keys:
        return replace(table, cells=regrid(table.cells, key, values.to_numpy()))
    return replace(table, cells=values.rename(key).to_frame().merge(table.cells, "cross"))


def scaled(table: RateTable, times: np.ndarray | float) -> RateTable:
    """A q of 1 closes a table, and stays."""
    old = table.cells[table.measure]
    new = old * times if table.measure == "rate" else (old * times).clip(upper=1).mask(old == 1, 1.0)
    return replace(table, cells=table.cells.assign(**{table.measure: new}))


def credible(change: np.ndarray, error: np.ndarray) -> np.ndarray:
    """A change in the log rate counts in full once it is well beyond its standard error."""
    return np.nan_to_num(change * divide(change**2, change**2 + error**2))
