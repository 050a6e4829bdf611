"""A factor cut into narrow cells, none finer than the grain of the dates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter

from analysis.bins.heaps import DAY, WEEK, Heaps
from analysis.bins.spells import TOLERANCE, Spells

MOST_CELLS = 300
_CELLS_A_YEAR = (96, 48, 24, 12, 4, 2, 1)
# Contracts change at round ages and durations. The prior chance that a jump is at a multiple of each.
_ROUND_EDGES = {1: 0.45, 1 / 2: 0.1, 1 / 4: 0.1, 1 / 12: 0.1}
# A feature spans at most this share of its factor.
WIDEST = 0.4


@dataclass(frozen=True, eq=False)
class Axis:
    factor: str
    # The outer two are the limits of the bulk of the data. The outer cells take in what lies beyond.
    edges: np.ndarray
    # Cells are counted this much later than their edges say, so that no heap of claims is cut in two.
    shift: float = 0.0
    # If claims can happen only on due dates more than a month apart: the years from one to the next.
    due_every: float = 0.0

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def span(self) -> float:
        return float(self.edges[-1] - self.edges[0])

    @cached_property
    def middle(self) -> np.ndarray:
        return np.asarray(self.edges[1:] + self.edges[:-1]) / 2

    def cuts(self, bands: np.ndarray) -> np.ndarray:
        """The break points to count by, given each cell's band."""
        return np.asarray(self.edges[1:-1][np.diff(bands) != 0] + self.shift)

    def nearest_edge(self, at: float) -> int:
        return int(np.abs(self.edges - at).argmin())

    def multiples(self, unit: float) -> np.ndarray:
        """Which edges are at a multiple of `unit`, to within a few days."""
        marks = np.arange(np.ceil(self.edges[0] / unit), self.edges[-1] / unit + TOLERANCE) * unit
        nearest = np.abs(self.edges[:, None] - marks).argmin(axis=0)
        return np.isin(np.arange(len(self.edges)), nearest[np.abs(self.edges[nearest] - marks) < 6 * DAY])

    @cached_property
    def box_penalty(self) -> np.ndarray:
        """Minus the log of the prior chance of a box between two edges. One that reaches an end is a step."""
        jump = (1 - sum(_ROUND_EDGES.values())) * np.gradient(self.edges) / self.span
        for unit, share in _ROUND_EDGES.items():
            jump += share * self.multiples(unit) / max(self.multiples(unit).sum(), 1)
        jump /= jump.sum()
        # Short boxes are likelier than long ones.
        ends = np.triu(jump / (np.abs(self.edges - self.edges[:, None]) + self.span / 50), 1)
        chance = jump[:, None] * ends / (ends.sum(axis=1, keepdims=True) + 1e-300)
        chance[0, 1:-1], chance[1:-1, -1], chance[0, -1] = jump[1:-1], jump[1:-1], 0
        return np.asarray(-np.log(chance + 1e-300))


def make_axis(factor: str, claims: Spells, limits: tuple[float, float], heaps: Heaps) -> Axis:
    places = claims.ends([factor])[:, 0]
    crowded = heaps.crowding(factor, places) > 0
    most = np.clip(len(places) / 3, 12, MOST_CELLS)
    width = 1 / next((n for n in _CELLS_A_YEAR if n * (limits[1] - limits[0]) <= most), 1)
    if factor not in heaps.grains:
        edges = _lattice(limits, width)
        return Axis(factor, _split(edges, places, crowded, np.ones(len(edges) - 1, bool), heaps.is_daily))
    step, offset = heaps.grains[factor]
    several = next(n for n in (1, 2, 3, 6, 12, 24, np.ceil(width / step)) if n * step >= width * 0.99)
    # Claims that heap on the anniversary itself end a year. Those on the day after are left in the next.
    into_year = (places + 0.5) % 1 - 0.5 - 1e-6
    shift = offset if 0 <= offset < WEEK and np.sign(into_year[np.abs(into_year) <= offset]).sum() <= 0 else 0
    axis = Axis(factor, _lattice(limits, step * several, offset - shift), shift)
    if step > 0.1:
        return replace(axis, due_every=step * (several == 1))
    if step != 1 / 12 or ((offset - places) % step < step / 5).mean() > 0.5:
        return axis
    # Most claims are off the heaps, so a month that towers over its neighbours can be looked into.
    by_month = np.histogram(places - shift, axis.edges)[0]
    towering = by_month > 3 * median_filter(by_month, 7, mode="mirror")
    return replace(axis, edges=_split(axis.edges, places - shift, crowded, towering, heaps.is_daily))


def _lattice(limits: tuple[float, float], step: float, offset: float = 0) -> np.ndarray:
    low, high = limits
    cuts = np.arange(np.floor(low / step), high / step + 1) * step + offset
    return np.array([low, *cuts[(cuts > low + step / 4) & (cuts < high - step / 4)].round(10), high])


def _split(
    edges: np.ndarray, places: np.ndarray, crowded: np.ndarray, allowed: np.ndarray, daily: bool
) -> np.ndarray:
    """Busy cells are halved, down to three days. Yearly heaps keep the same cells in every year."""
    allowed = allowed & (np.histogram(places[crowded], edges + TOLERANCE)[0] == 0)
    for _ in range(4):
        busy = np.histogram(places, edges + TOLERANCE)[0] > max(40, len(places) / 100)
        busy &= allowed & (np.diff(edges) > 5 * DAY)
        edges = np.union1d(edges, (edges[:-1] + np.diff(edges) / 2)[busy])
        allowed = np.repeat(allowed, busy + 1)
    if daily:
        # Dated claims lie a whole number of days apart.
        edges[1:-1] = (np.round(edges[1:-1] / DAY) * DAY).round(10)
    return np.unique(edges)
