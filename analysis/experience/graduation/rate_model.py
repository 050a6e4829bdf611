"""The graduated rate as plain numbers, and its value at any point.

The log rate is a sum of columns, each times its coefficient. The smooth columns come in blocks, which enter
or leave together. Each sharp term is one more column, and multiplies the rate over a short stretch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from analysis.bins.spells import TOLERANCE

WAVES = 24
# Where `Curves.at` puts each function. The waves follow, from the slowest.
LEVEL, SLOPE, EARLY, FIRST_WAVE = range(4)
BOX, BELL, DECAY, COMB = "box", "bell", "decay", "comb"
# A term may be confined to (low, high] of other factors. A `by` factor's class c is (c - 0.5, c + 0.5].
Extent = dict[str, tuple[float, float]]
_POINTS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Curves:
    """A line plus sine waves, which is what a smoothing spline is made of."""

    low: float
    high: float
    # Rates move fastest soon after issue, so duration's waves run on a square-root scale.
    root: bool
    # Each function's mean over the claims. Taking it off keeps interactions apart from main effects.
    means: list[float]

    def at(self, places: np.ndarray) -> np.ndarray:
        along = pace = (places - self.low) / (self.high - self.low)
        if self.root:
            first, last, here = (np.sqrt(np.maximum(v, 0) + 1 / 12) for v in (self.low, self.high, places))
            pace = (here - first) / (last - first)
        waves = np.sin(np.pi * pace[:, None] * np.arange(1, WAVES + 1))
        return np.asarray(np.column_stack([np.ones(len(places)), along, pace - along, waves]) - self.means)


@dataclass(frozen=True)
class Classes:
    """A `by` factor that makes segments. Its places are the numbers of its classes."""

    means: list[float]

    def at(self, places: np.ndarray) -> np.ndarray:
        member = places[:, None] == np.arange(len(self.means) - 1)
        return np.asarray(np.column_stack([np.ones(len(places)), member]) - self.means)


@dataclass(frozen=True)
class Levels:
    """For each level of a factor: its class among the segments, its relativity, and that log's variance."""

    levels: list[str]
    classes: list[int]
    relativities: list[float]
    variances: list[float]

    def at(self, labels: np.ndarray | pd.Series) -> np.ndarray:
        """The same three for each label. One that is no level is average."""
        average = np.var(np.log(self.relativities))
        known = np.array([[*self.classes, 0], [*self.relativities, 1], [*self.variances, average]])
        return known[:, pd.Index(self.levels).get_indexer(pd.Index(labels).astype(str))]


def month_of(issued: np.ndarray) -> np.ndarray:
    """Months differ in length, and many policies start on the 1st, so each starts three days early."""
    return np.floor(issued * 12 + 0.1).astype(int)


@dataclass(frozen=True, eq=False)
class Block:
    """Each column is a product of one function of each factor named. They share one variance."""

    kind: str
    # For each factor, the function that each column takes.
    functions: dict[str, list[int]]
    # How large each column's coefficient is expected to be, against the others.
    sizes: list[float]


def within(places: np.ndarray, low: Any = -np.inf, high: Any = np.inf) -> np.ndarray:
    return np.asarray((places > low + TOLERANCE) & (places <= high + TOLERANCE), float)


def outline(kind: str, low: Any, high: Any, at: np.ndarray) -> np.ndarray:
    """From 0, where a term does nothing, to 1 at its peak. It is above a half from `low` to `high`.

    A box that reaches an end of the data is a step. A comb is a box that comes round every year.
    """
    if kind == BOX:
        return within(at, low, high)
    if kind == COMB:
        return np.asarray((at - low - TOLERANCE) % 1 < high - low, float)
    along = (at - low) / (high - low)
    if kind == BELL:
        return np.asarray(np.exp2(-np.minimum((2 * along - 1) ** 2, 80)))
    return np.asarray((at > low + TOLERANCE) * np.exp2(-along.clip(0, 80)))


class Shape(NamedTuple):
    kind: str
    low: float
    high: float
    # What it multiplies the rate by at its peak.
    ratio: float

    @property
    def jumps(self) -> list[float]:
        return {BOX: [self.low, self.high], DECAY: [self.low]}.get(self.kind, [])

    def outline(self, at: np.ndarray) -> np.ndarray:
        return outline(self.kind, self.low, self.high, at)

    def multiplier(self, at: np.ndarray) -> np.ndarray:
        return np.asarray(1 + (self.ratio - 1) * self.outline(at))


@dataclass(frozen=True, eq=False)
class SharpTerm:
    factor: str
    scope: Extent
    # The likeliest shape; and those that fit about as well, with their probabilities, which are averaged.
    shape: Shape
    rivals: list[tuple[float, Shape]]
    # The log likelihood that it must gain to pay for having been picked from so many shapes.
    penalty: float

    @property
    def height(self) -> float:
        """The first guess at its coefficient."""
        return float(np.log(self.shape.ratio))

    def along(self, factor: str, at: np.ndarray) -> np.ndarray:
        if factor != self.factor:
            return within(at, *self.scope.get(factor, ()))
        return np.asarray(np.log(self._moment(at, 1)) / self.height)

    def doubt(self, at: np.ndarray) -> np.ndarray:
        """The variance of the log rate that comes from not knowing its exact place and shape."""
        return np.asarray(np.log(self._moment(at, 2) / self._moment(at, 1) ** 2).clip(0))

    def _moment(self, at: np.ndarray, power: int) -> np.ndarray:
        return np.asarray(sum(chance * shape.multiplier(at) ** power for chance, shape in self.rivals))


def columns(parts: Sequence[Any], factor: str, at: np.ndarray, functions: np.ndarray) -> np.ndarray:
    """What blocks and terms take from one factor, given its functions there. Factors multiply."""
    found = []
    for part in parts:
        if isinstance(part, Block):
            found.append(functions[:, part.functions.get(factor, [LEVEL] * len(part.sizes))])
        else:
            found.append(part.along(factor, at))
    return np.column_stack(found)


@dataclass(frozen=True)
class Mix:
    """How the exposure divides between dates and segments, at each of some values of the first factor."""

    at: list[float]
    # The date and classes of each part, and its share at each value.
    places: dict[str, list[float]]
    shares: list[list[float]]


@dataclass(frozen=True)
class RateModel:
    functions: dict[str, Curves | Classes]
    by: dict[str, Levels]
    blocks: list[Block]
    terms: list[SharpTerm]
    coefficients: list[float]
    covariance: list[list[float]]
    mix: Mix
    # By month of issue, if they differ.
    vintages: Levels | None = None

    def predict(self, points: pd.DataFrame) -> pd.DataFrame:
        """With a 95% interval. A date or a level that a point lacks is averaged over the book."""
        known = {
            name: points[name].isin(by.levels).to_numpy() for name, by in self.by.items() if name in points
        }
        rate, variance = np.empty((2, len(points)))
        for rows in points.groupby(
            [np.arange(len(points)) // _POINTS_AT_ONCE, *known.values()]
        ).indices.values():
            unknown = [name for name in known if not known[name][rows[0]]]
            rate[rows], variance[rows] = self._rate_and_variance(points.iloc[rows].drop(columns=unknown))
        margin = np.exp(1.96 * np.sqrt(variance))
        found = {"graduated": rate, "graduated_lower": rate / margin, "graduated_upper": rate * margin}
        return pd.DataFrame(found, points.index)

    def _rate_and_variance(self, points: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        # Beyond the data, the rate stays at its last value.
        places = {
            name: points[name].to_numpy(float).clip(curves.low + 10 * TOLERANCE, curves.high)
            for name, curves in self.functions.items()
            if name in points and isinstance(curves, Curves)
        }
        by = {name: each.at(points[name]) for name, each in self.by.items() if name in points}
        places |= {name: classes for name, (classes, _, _) in by.items() if name in self.functions}
        levels = list(by.values())
        if self.vintages and "calendar" in points and "duration" in points:
            levels.append(self.vintages.at(month_of((points["calendar"] - points["duration"]).to_numpy())))

        lacking = {name: np.array(at) for name, at in self.mix.places.items() if name not in places}
        shares, lead = np.ones((len(points), 1)), next(iter(places.values()))
        if lacking:
            shares = np.column_stack([np.interp(lead, self.mix.at, each) for each in self.mix.shares])
        own, others = self._columns(places), self._columns(lacking)
        parts = shares * np.exp((own * self.coefficients) @ others.T)
        rate = parts.sum(axis=1)

        slopes = own * (parts / rate[:, None] @ others)
        variance = (slopes @ self.covariance * slopes).sum(axis=1).clip(0)
        for term in (term for term in self.terms if term.factor in places):
            inside = [term.along(name, places[name]) for name in term.scope if name in places]
            variance += np.prod([term.doubt(places[term.factor]), *inside], axis=0)
        for _, relativity, doubt in levels:
            rate, variance = rate * relativity, variance + doubt
        return rate, variance

    def _columns(self, places: dict[str, np.ndarray]) -> np.ndarray:
        product = np.ones((1, len(self.coefficients)))
        for name, at in places.items():
            product = product * columns([*self.blocks, *self.terms], name, at, self.functions[name].at(at))
        return product

    def to_json(self) -> dict[str, Any]:
        return dict(TypeAdapter(RateModel).dump_python(self, mode="json"))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return TypeAdapter(cls).validate_python(stored)
