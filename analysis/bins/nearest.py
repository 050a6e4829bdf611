"""Nearest-claim binning: each claim's exact share of the exposure, with no row per day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from analysis.bins.kernels import walk
from analysis.bins.spells import Spells
from analysis.parallel import WORKERS, ordered_map

# Fixed, so that sums are added in the same order on any number of cores.
_STRIPS = 8


@dataclass(frozen=True)
class Sites:
    """The distinct places at which claims sit, in the factors that have weight. Tied claims share a site."""

    weights: dict[str, float]
    places: np.ndarray

    @property
    def factors(self) -> list[str]:
        return list(self.weights)

    @cached_property
    def scaled(self) -> np.ndarray:
        return self.scale(self.places)

    def scale(self, places: np.ndarray) -> np.ndarray:
        return np.asarray((places - self.places[0]) * list(self.weights.values()))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.scaled, balanced_tree=False)

    def nearest(self, places: np.ndarray) -> np.ndarray:
        workers = WORKERS if len(places) > 50_000 else 1
        return np.asarray(self._tree.query(self.scale(places), workers=workers)[1])

    def exposure(self, spells: Spells, weights: np.ndarray) -> np.ndarray:
        """Years by site. Each column of `weights` (a row a spell) gives a column of the result."""
        return self._walk(spells, weights, np.empty(0))[0]

    def expected(self, spells: Spells, rates: np.ndarray) -> np.ndarray:
        """Each spell's expected claims, when the rate anywhere is that of the nearest site."""
        return self._walk(spells, np.empty((len(spells), 0)), rates)[1]

    def _walk(self, spells: Spells, weights: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Rotate so that every spell runs along the first axis, and the other two say which line it is on.
        direction = np.array(list(self.weights.values()))
        speed = float(np.linalg.norm(direction))
        rotation = np.zeros((len(direction), 3))
        rotation[:, : len(direction)] = np.linalg.qr(direction[:, None], mode="complete")[0]
        rotation[:, 0] = direction / speed
        at_issue = self.scale(np.column_stack([spells.origin[name] for name in self.factors]))
        sites, origin = (np.einsum("ij,jk->ik", points, rotation) for points in (self.scaled, at_issue))
        by_along = np.argsort(sites[:, 0], kind="stable")
        sites, rates = sites[by_along], rates[by_along] if len(rates) else rates
        segments = origin[:, :1] + speed * np.column_stack([spells.start, spells.stop])
        rows = np.flatnonzero(segments[:, 1] > segments[:, 0])
        if len(direction) > 1:
            rows = rows[np.argsort(origin[rows, 1] + 1e-7 * origin[rows, 2])]
        exposure, expected = np.zeros((len(sites), weights.shape[1])), np.zeros(len(spells))
        if not len(rows):
            return exposure, expected
        across, segments = origin[rows, 1:], segments[rows]
        weights, integrals = np.ascontiguousarray(weights[rows], float), np.zeros(len(rows))
        first = np.flatnonzero(np.append(True, (across[1:] != across[:-1]).any(axis=1)))
        extents = [np.minimum.reduceat(segments[:, 0], first), np.maximum.reduceat(segments[:, 1], first)]
        lines, first = np.column_stack([*extents, across[first]]), np.append(first, len(rows))

        def walk_strip(order: np.ndarray) -> np.ndarray:
            found = np.zeros_like(exposure)
            walk(sites, lines, first, order, segments, weights, rates, found, integrals)
            return found

        strips = np.array_split(np.arange(len(lines)), _STRIPS if len(lines) > 50_000 else 1)
        exposure[by_along] = sum((ordered_map if len(strips) > 1 else map)(walk_strip, strips))
        expected[rows] = integrals
        return np.maximum(exposure / speed, 0), expected / speed


def find_sites(claims: Spells, weights: dict[str, float]) -> tuple[Sites, np.ndarray]:
    """The sites, and each claim's site."""
    active = {factor: float(weight) for factor, weight in weights.items() if weight > 0}
    places = claims.ends(list(active)).round(9)
    order = np.lexsort(places.T[::-1]) if len(active) > 1 else np.argsort(places[:, 0])
    new = np.append(True, (np.diff(places[order], axis=0) != 0).any(axis=1))
    site = np.empty(len(places), np.int64)
    site[order] = np.cumsum(new) - 1
    return Sites(active, places[order[new]]), site
