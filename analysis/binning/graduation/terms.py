"""The sharp part of the rate: a few terms, each of which multiplies it over a short stretch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analysis.binning.spells import TOLERANCE

BOX, BELL, DECAY, COMB = "box", "bell", "decay", "comb"
# The variance of the log of a term's ratio, before seeing the claims.
TERM_VARIANCE = 2.0
# A term may be confined to (low, high] of other factors. A `by` factor's class c is (c - 0.5, c + 0.5].
Scope = dict[str, tuple[float, float]]
# How far off each trimming is, and how wide, in the bell's widths.
_BESIDE_A_BELL = ((-2.2, 1.4), (-1, 0.8), (0, 2.5), (1, 0.8), (2.2, 1.4))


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
class Term:
    factor: str
    shape: Shape
    scope: Scope
    # The log likelihood that its shape must gain to pay for having been picked from so many.
    price: float = 0.0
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

    def trimmings(self, variance: float) -> list["Term"]:
        """Small terms round a bell or a decay, which let it be lopsided or have a longer tail."""
        kind, first, second, _ = self.shape
        beside = {
            BELL: [(first + away * second, wide * second) for away, wide in _BESIDE_A_BELL],
            DECAY: [(first, times * second) for times in (0.4, 2.5, 6)],
        }
        shapes = [Shape(kind, *each, 1.001) for each in beside.get(kind, [])]
        return [Term(self.factor, shape, self.scope, variance=variance) for shape in shapes]

    def doubt(self, at: np.ndarray) -> np.ndarray:
        """The variance of the log rate that comes from not knowing its exact place and shape."""
        return np.asarray(np.log(self._mean_power(at, 2) / self._mean_power(at, 1) ** 2).clip(0))

    def _mean_power(self, at: np.ndarray, power: int) -> np.ndarray:
        rivals = self.rivals or ((1.0, self.shape),)
        return np.asarray(sum(chance * shape.multiplier(at) ** power for chance, shape in rivals))


def overlap(first: Scope, second: Scope) -> bool:
    return all(
        max(first[name][0], second[name][0]) < min(first[name][1], second[name][1])
        for name in first.keys() & second.keys()
    )
