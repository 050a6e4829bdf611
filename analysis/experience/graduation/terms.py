"""The parts of the log rate.

The smooth part is curves along each factor, in blocks that enter or leave together. The sharp part is a
few terms, each of which multiplies the rate over a short stretch.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.bins.spells import TOLERANCE

WAVES = 24
# Where `Curves.at` puts each function. The waves follow, from the slowest.
LEVEL, SLOPE, EARLY, FIRST_WAVE = range(4)
# An interaction uses only the slope and the slowest waves. The faster, the smaller it is expected to be.
_BROAD = {SLOPE: 1.0, FIRST_WAVE: 0.6, FIRST_WAVE + 1: 0.2, FIRST_WAVE + 2: 0.1, FIRST_WAVE + 3: 0.05}


@dataclass(frozen=True)
class Curves:
    """A line plus sine waves, damped as they get faster, which is what a smoothing spline is made of."""

    low: float
    high: float
    # Rates move fastest soon after issue, so duration's waves run on a square-root scale.
    root: bool
    # Each function's mean over the claims. Taking it off keeps interactions apart from main effects.
    means: list[float]

    def at(self, places: np.ndarray) -> np.ndarray:
        """A column a function. Beyond the data, each stays at its last value."""
        places = np.clip(places, self.low, self.high)
        along = pace = (places - self.low) / (self.high - self.low)
        if self.root:
            first, last, here = (np.sqrt(np.maximum(v, 0) + 1 / 12) for v in (self.low, self.high, places))
            pace = (here - first) / (last - first)
        waves = np.sin(np.pi * pace[:, None] * np.arange(1, WAVES + 1))
        return np.asarray(np.column_stack([np.ones(len(places)), along, pace - along, waves]) - self.means)


@dataclass(frozen=True)
class Classes:
    """A `by` factor, whose places are the numbers of its classes."""

    means: list[float]

    def at(self, places: np.ndarray) -> np.ndarray:
        member = places[:, None] == np.arange(len(self.means) - 1)
        return np.asarray(np.column_stack([np.ones(len(places)), member]) - self.means)


@dataclass(frozen=True)
class ByFactor:
    levels: list[str]
    # For each level: its class among the segments, its relativity, and the variance of that one's log.
    classes: list[int]
    relativities: list[float]
    variances: list[float]

    @property
    def size(self) -> int:
        return max(self.classes) + 1

    def members(self, number: int) -> list[str]:
        return [level for level, own in zip(self.levels, self.classes) if own == number]


@dataclass(frozen=True)
class Vintages:
    # For each month of issue: its number, its relativity, and the variance of that one's log.
    months: list[int]
    relativities: list[float]
    variances: list[float]

    @staticmethod
    def month_of(issued: np.ndarray) -> np.ndarray:
        """Months differ in length, and many policies start on the 1st, so each starts three days early."""
        return np.asarray(np.floor(issued * 12 + 0.1), int)

    def at(self, issued: np.ndarray) -> np.ndarray:
        """The relativities and their variances. A month with no policies is average."""
        month = pd.Index(self.months).get_indexer(self.month_of(issued))
        return np.array([[*self.relativities, 1], [*self.variances, np.var(np.log(self.relativities))]])[
            :, month
        ]


Functions = dict[str, Curves | Classes]


@dataclass(frozen=True, eq=False)
class Block:
    """Each column is a product of one function of each factor named. They share one variance."""

    kind: str
    # For each factor, the function that each column takes.
    functions: dict[str, list[int]]
    # How large each column's coefficient is expected to be, against the others.
    sizes: np.ndarray


def make_blocks(functions: Functions) -> list[Block]:
    """The overall level comes first."""
    blocks, broad = [Block("level", {}, np.ones(1))], {}
    for name, each in functions.items():
        if isinstance(each, Classes):
            broad[name] = dict.fromkeys(range(1, len(each.means)), 1.0)
            blocks.append(Block("classes", {name: list(broad[name])}, np.ones(len(broad[name]))))
            continue
        broad[name] = _BROAD
        slow, fast = np.arange(1, 6), np.arange(2, WAVES + 1)
        bends = {EARLY: 3.0} if each.root else {}
        bends |= dict(zip((FIRST_WAVE + slow - 1).tolist(), slow**-3.0))
        blocks += [
            Block("line", {name: [SLOPE]}, np.ones(1)),
            # No steep trend is quite straight, so a little bend comes with the slope.
            Block("slope", {name: [SLOPE, FIRST_WAVE, FIRST_WAVE + 1]}, np.array([1, 0.06, 0.015])),
            Block("bend", {name: list(bends)}, np.array(list(bends.values()))),
            Block("ripple", {name: (FIRST_WAVE + fast - 1).tolist()}, fast**-2.0),
        ]
    for first, second in combinations(broad, 2):
        pairs = [(i, j) for i in broad[first] for j in broad[second]]
        sizes = np.array([broad[first][i] * broad[second][j] for i, j in pairs])
        chosen = {first: [i for i, _ in pairs], second: [j for _, j in pairs]}
        blocks.append(Block("interaction", chosen, sizes))
    return blocks


BOX, BELL, DECAY, COMB = "box", "bell", "decay", "comb"
# The variance of the log of a term's ratio, before seeing the claims.
TERM_VARIANCE = 2.0
# A term may be confined to (low, high] of other factors. A `by` factor's class c is (c - 0.5, c + 0.5].
Extent = dict[str, tuple[float, float]]


def within(places: np.ndarray, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
    return np.asarray((places > low + TOLERANCE) & (places <= high + TOLERANCE))


def outline(kind: str, first: float | np.ndarray, second: float | np.ndarray, at: np.ndarray) -> np.ndarray:
    """From 0, where a term does nothing, to 1 at its peak.

    A box runs from `first` to `second`, and is a step if either is infinite. A bell has a centre and a
    width. A decay has a start and a time to wear off. A comb is a box that comes round every year.
    """
    if kind == BOX:
        return within(at, first, second).astype(float)
    if kind == BELL:
        return np.asarray(np.exp(-np.minimum(((at - first) / second) ** 2, 50)))
    if kind == DECAY:
        return np.asarray((at > first + TOLERANCE) * np.exp(-np.clip((at - first) / second, 0, 50)))
    return np.asarray((at - first - TOLERANCE) % 1 < second - first, float)


class Shape(NamedTuple):
    kind: str
    first: float
    second: float
    # What it multiplies the rate by at its peak.
    ratio: float

    @property
    def jumps(self) -> list[float]:
        return {BOX: [self.first, self.second], DECAY: [self.first]}.get(self.kind, [])

    def outline(self, at: np.ndarray) -> np.ndarray:
        return outline(self.kind, self.first, self.second, at)

    def multiplier(self, at: np.ndarray) -> np.ndarray:
        return np.asarray(1 + (self.ratio - 1) * self.outline(at))


@dataclass(frozen=True, eq=False)
class SharpTerm:
    factor: str
    shape: Shape
    scope: Extent
    # The log likelihood that its shape must gain to pay for having been picked from so many.
    penalty: float = 0.0
    # Shapes that fit about as well, each with its probability. The final rate is their average.
    rivals: tuple[tuple[float, Shape], ...] = ()
    averaged: bool = False
    variance: float = TERM_VARIANCE

    @property
    def height(self) -> float:
        """The first guess at its coefficient: the log of its ratio."""
        return float(np.log(self.shape.ratio))

    def along(self, factor: str, at: np.ndarray) -> np.ndarray:
        """Its column is the product of these over all factors."""
        if factor != self.factor:
            return within(at, *self.scope.get(factor, (-np.inf, np.inf))).astype(float)
        if self.averaged:
            return np.asarray(np.log(self._mean_power(at, 1)) / self.height)
        return np.asarray(np.log(self.shape.multiplier(at)) / self.height)

    def doubt(self, at: np.ndarray) -> np.ndarray:
        """The variance of the log rate that comes from not knowing its exact place and shape."""
        return np.asarray(np.log(self._mean_power(at, 2) / self._mean_power(at, 1) ** 2).clip(0))

    def _mean_power(self, at: np.ndarray, power: int) -> np.ndarray:
        rivals = self.rivals or ((1.0, self.shape),)
        return np.asarray(sum(chance * shape.multiplier(at) ** power for chance, shape in rivals))


def overlap(first: Extent, second: Extent) -> bool:
    return all(
        max(first[name][0], second[name][0]) < min(first[name][1], second[name][1])
        for name in first.keys() & second.keys()
    )
