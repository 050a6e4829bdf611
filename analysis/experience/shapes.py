"""The shapes that a term can have along one direction. Each method gives a row for every rival."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.experience.cells import ISSUE_YEAR, OUTER_CLAIMS, OUTER_SHARE, Cells, Direction

TREND, LEVEL, STEP, BEND, SPIKE, CELL = "trend", "level", "step", "bend", "spike", "cell"
# Any two of these fix the third, so only two may have smooth terms. Three could cancel, and be of any size.
LINKED, SMOOTH = {"duration", "calendar", ISSUE_YEAR}, (TREND, BEND)
# The years in which selection, or any other effect of being newly issued, may fall to a third.
WEARING_OFF = (1, 2, 3, 5)
# A trend is held level over this share of the claims at each end.
HELD_SHARE = 0.04


def scaled(shapes: np.ndarray) -> np.ndarray:
    """To a peak of 1. Those that are level everywhere are dropped."""
    shapes = shapes[np.ptp(1.0 * shapes, axis=1) > 1e-9].astype(float)
    return np.asarray(shapes / np.abs(shapes).max(axis=1, keepdims=True))


@dataclass(frozen=True)
class Shapes:
    direction: Direction
    # Each band's claims, seen or expected.
    weight: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, cells: Cells, name: str) -> "Shapes":
        direction, sums = cells.directions[name], cells.along(name, ["lives", "expected_lives"])
        claims, expected = sums["lives"].to_numpy(), sums["expected_lives"].to_numpy()
        weight = (claims + expected * claims.sum() / max(expected.sum(), 1e-12)) / 2 + 1e-12
        return cls(direction, weight, np.empty(0) if direction.labels else direction.centres)

    @cached_property
    def _below(self) -> np.ndarray:
        """The share of the weight below each band."""
        return np.asarray((self.weight.cumsum() - self.weight) / self.weight.sum())

    @cached_property
    def edges(self) -> np.ndarray:
        """The bands at whose lower edge the rate may change: those with enough claims on both sides."""
        outer = max(OUTER_SHARE, OUTER_CLAIMS / self.weight.sum())
        return np.flatnonzero((self._below >= outer) & (self._below <= 1 - outer))

    @cached_property
    def places(self) -> np.ndarray:
        """The centres, held still at each end so that no trend is carried into thin data."""
        inner = self.edges[abs(self._below[self.edges] - 0.5) <= 0.5 - HELD_SHARE]
        if not len(inner):
            return np.zeros(len(self.weight))
        # The newest policies and the latest dates are those that a basis is for, however few they are.
        first = 0 if self.direction.name == "duration" else inner[0] - 1
        last = self.edges[-1] if self.direction.name in ("calendar", ISSUE_YEAR) else inner[-1]
        return self.centres.clip(self.centres[first], self.centres[last])

    def levels(self) -> np.ndarray:
        """Of two levels, the smaller is the one that departs."""
        each = np.eye(len(self.weight))[self.weight > 1e-9]
        return each[[(each @ self.weight).argmin()]] if len(each) == 2 else scaled(each)

    def trends(self) -> np.ndarray:
        """A line. Along duration, also an effect that wears off."""
        line, since = self.places - np.average(self.places, weights=self.weight), self.places - self.places[0]
        times = [
            years for years in WEARING_OFF if 2 * years < since[-1] and self.direction.name == "duration"
        ]
        return scaled(np.array([line, *(np.exp(-since / years) for years in times)]))

    def steps(self, edges: np.ndarray | None = None) -> np.ndarray:
        """The smaller side is the one that departs."""
        edges = self.edges if edges is None else edges
        return scaled((np.arange(len(self.weight)) >= edges[:, None]) == (self._below[edges, None] > 0.5))

    def bends(self, edges: np.ndarray | None = None) -> np.ndarray:
        """A line that starts at an edge, and runs out to the nearer end."""
        edges = self.edges if edges is None else edges
        knots = (self.places[edges - 1] + self.places[edges])[:, None] / 2
        return scaled(((self.places - knots) * np.where(self._below[edges, None] > 0.5, 1, -1)).clip(0))

    def bells(self) -> np.ndarray:
        widths = np.ptp(self.places) * np.array([0.04, 0.08, 0.16])[:, None, None]
        away = (self.places - self.places[self.edges, None]) / widths.clip(1e-9)
        return scaled(np.exp(-(away**2)).reshape(-1, len(self.places)))

    def spikes(self, longest: int, end: int) -> np.ndarray:
        """Every run of up to `longest` bands that is over by band `end`."""
        bands = np.arange(len(self.weight))
        first, after = np.triu_indices(max(end, 0) + 1, 1)
        short = after - first <= longest
        return scaled((bands >= first[short, None]) & (bands < after[short, None]))

    def broad(self) -> np.ndarray:
        """The parts of the book to which another direction's term may be confined."""
        if self.direction.labels:
            return scaled(np.eye(len(self.weight))[self.weight > 1e-9])
        quartiles = np.intersect1d(np.searchsorted(self._below, [0.25, 0.5, 0.75]), self.edges)
        steps = self.steps(quartiles)
        return np.vstack([self.trends()[:1], steps, 1 - steps])
