"""A factor cut into narrow cells, none finer than the grain of the dates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter

from analysis.bins.heaps import DAY, grain, yearly_excess
from analysis.bins.spells import TOLERANCE

MOST_CELLS = 300
_CELLS_A_YEAR = (96, 48, 24, 12, 4, 2, 1)
# Contracts change at round ages and durations. The chance that an edge is at a multiple of each.
_ROUND_EDGES = {1: 0.45, 1 / 2: 0.1, 1 / 4: 0.1, 1 / 12: 0.1}


@dataclass(frozen=True, eq=False)
class Axis:
    factor: str
    # The outer two are the limits of the bulk of the data. The outer cells take in what lies beyond.
    edges: np.ndarray
    # NarrowCells are counted this much later than their edges say, so that no heap of claims is cut in two.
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

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.edges)

    @cached_property
    def open_edges(self) -> np.ndarray:
        return np.concatenate([[-np.inf], self.edges[1:-1], [np.inf]])

    def cell(self, at: float) -> int:
        return int(np.searchsorted(self.edges[1:-1], at))

    def nearest_edge(self, at: float) -> int:
        return int(np.abs(self.edges - np.clip(at, self.edges[0], self.edges[-1])).argmin())

    def penalty_of(self, low: float, high: float) -> float:
        return float(self.box_penalty[self.nearest_edge(low), self.nearest_edge(high)])

    def multiples(self, unit: float) -> np.ndarray:
        """Which edges are at a multiple of `unit`, to within a few days."""
        marks = np.arange(np.ceil(self.edges[0] / unit), self.edges[-1] / unit + TOLERANCE) * unit
        nearest = np.abs(self.edges[:, None] - marks).argmin(axis=0)
        return np.isin(np.arange(len(self.edges)), nearest[np.abs(self.edges[nearest] - marks) < 6 * DAY])

    @cached_property
    def edge_chance(self) -> np.ndarray:
        """The chance, before seeing any claims, that a jump in the rate is at each edge."""
        chance = 0.25 * np.gradient(self.edges) / self.span
        for unit, share in _ROUND_EDGES.items():
            at = self.multiples(unit)
            chance += share * at / max(at.sum(), 1)
        return np.asarray(chance / chance.sum())

    @cached_property
    def box_penalty(self) -> np.ndarray:
        """Minus the log chance of a box between each pair of edges. One that reaches an end is a step."""
        length = self.edges - self.edges[:, None]
        ends = np.where(length > 0, self.edge_chance / (np.abs(length) + self.span / 50), 0)
        chance = self.edge_chance[:, None] * ends / np.maximum(ends.sum(axis=1, keepdims=True), 1e-300)
        chance[0, :] = chance[:, -1] = self.edge_chance
        chance[0, 0] = chance[0, -1] = chance[-1, -1] = 0
        return np.asarray(-np.log(np.maximum(chance, 1e-300)))


def make_axis(factor: str, places: np.ndarray, limits: tuple[float, float], daily: bool) -> Axis:
    """`places` are the claims. `daily` says that they are dated, and so lie a whole number of days apart."""
    low, high = limits
    most = np.clip(len(places) / 3, 12, MOST_CELLS)
    width = 1 / next((n for n in _CELLS_A_YEAR if n * (high - low) <= most), 1)
    if not (heaps := grain(places)):
        edges = _within(np.arange(np.floor(low), high, width), limits, width / 4)
        return Axis(factor, _split(edges, places, np.ones(len(edges) - 1, bool), daily))
    step, anchor = heaps
    offset = (anchor + step / 2) % step - step / 2
    several = next(n for n in (1, 2, 3, 6, 12, 24, np.ceil(width / step)) if n * step >= width * 0.99)
    axis = _on_lattice(factor, places, limits, step * several, offset)
    if step > 0.1:
        return replace(axis, due_every=step * (several == 1))
    if step != 1 / 12 or ((offset - places) % step < step / 5).mean() > 0.5:
        return axis
    # Most claims are off the heaps, so a month that towers over its neighbours can be looked into.
    claims = np.histogram(places - axis.shift, axis.edges)[0]
    towering = claims > 3 * median_filter(claims, 7, mode="mirror")
    return Axis(factor, _split(axis.edges, places - axis.shift, towering, daily), axis.shift)


def _split(edges: np.ndarray, places: np.ndarray, allowed: np.ndarray, daily: bool) -> np.ndarray:
    """Busy cells are halved, down to three days. Yearly heaps keep the same cells in every year."""
    allowed = allowed & (np.histogram(places[yearly_excess(places) > 0], edges + TOLERANCE)[0] == 0)
    for _ in range(4):
        busy = np.histogram(places, edges + TOLERANCE)[0] > max(40, len(places) / 100)
        busy &= allowed & (np.diff(edges) > 5 * DAY)
        edges, allowed = (
            np.union1d(edges, (edges[:-1] + np.diff(edges) / 2)[busy]),
            np.repeat(allowed, busy + 1),
        )
    return _within(np.unique(np.round(edges / DAY)) * DAY, (edges[0], edges[-1]), DAY) if daily else edges


def _within(cuts: np.ndarray, limits: tuple[float, float], margin: float) -> np.ndarray:
    low, high = limits
    return np.array([low, *cuts[(cuts > low + margin) & (cuts < high - margin)].round(10), high])


def _on_lattice(
    factor: str, places: np.ndarray, limits: tuple[float, float], step: float, offset: float
) -> Axis:
    cuts = np.arange(np.floor(limits[0] / step), limits[1] / step + 1) * step
    # Claims that heap on the anniversary itself end a year. Those on the day after are left in the next.
    into_year = (places + 0.5) % 1 - 0.5
    after = ((into_year > 1e-6) & (into_year <= offset)).sum()
    if 0 <= offset < 7 * DAY and after <= ((into_year <= 1e-6) & (into_year > -offset - 1e-6)).sum():
        return Axis(factor, _within(cuts, limits, step / 4), offset)
    return Axis(factor, _within(cuts + offset, limits, step / 4))
