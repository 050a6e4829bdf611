"""Nearest-claim binning: each claim's exact share of the exposure, with no row per day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numba import njit
from scipy.spatial import KDTree

from analysis.bins.spells import Spells

# So few lines are not worth halving.
_LEAF_LINES = 24
# For each piece of a line: its nearest site, where it begins, and that site's squared distance off the line.
Pieces = tuple[np.ndarray, np.ndarray, np.ndarray]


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
        return np.asarray(self._tree.query(self.scale(places))[1])

    def exposure(self, spells: Spells, weights: np.ndarray) -> np.ndarray:
        """Years by site. Each column of `weights` (a row a spell) gives a column of the result."""
        # Rotate so that every spell runs along the first axis, and the other two say which line it is on.
        direction = np.array(list(self.weights.values()))
        speed = float(np.linalg.norm(direction))
        rotation = np.zeros((len(direction), 3))
        rotation[:, : len(direction)] = np.linalg.qr(direction[:, None], mode="complete")[0]
        rotation[:, 0] = direction / speed
        at_issue = self.scale(np.column_stack([spells.origin[name] for name in self.factors]))
        sites, origin = (np.einsum("ij,jk->ik", points, rotation) for points in (self.scaled, at_issue))
        segments = origin[:, :1] + speed * np.column_stack([spells.start, spells.stop])
        rows = np.flatnonzero(segments[:, 1] > segments[:, 0])
        # Spells on one line go together, and are cut by the same pieces.
        rows = rows[np.argsort(origin[rows, 1] + 1e-7 * origin[rows, 2], kind="stable")]
        exposure = np.zeros((len(sites), weights.shape[1]))
        if not len(rows):
            return exposure
        across, segments, weights = origin[rows, 1:], segments[rows], weights[rows].astype(float)
        first = np.flatnonzero(np.append(True, (across[1:] != across[:-1]).any(axis=1)))
        extents = [np.minimum.reduceat(segments[:, 0], first), np.maximum.reduceat(segments[:, 1], first)]
        lines = np.column_stack([*extents, across[first]])
        held = np.column_stack([first, np.append(first[1:], len(rows))])
        # A k-d tree lists the lines so that each half, each quarter and so on lies close together.
        order, by_along = KDTree(across[first], _LEAF_LINES).indices, np.argsort(sites[:, 0], kind="stable")
        exposure[by_along] = _follow(sites[by_along], lines[order], held[order], segments, weights)
        return np.maximum(exposure / speed, 0)


def find_sites(claims: Spells, weights: dict[str, float]) -> tuple[Sites, np.ndarray]:
    """The sites, and each claim's site."""
    active = {factor: float(weight) for factor, weight in weights.items() if weight > 0}
    places = claims.ends(list(active)).round(9)
    # Sorted by place, whatever the order of the policies.
    site = pd.DataFrame(places).groupby(list(range(len(active)))).ngroup().to_numpy()
    return Sites(active, places[np.unique(site, return_index=True)[1]]), site


@njit(cache=True, nogil=True)
def _envelope(sites: np.ndarray, candidates: np.ndarray, line: tuple, found: Pieces) -> int:
    """Cuts one line into pieces by nearest site, and returns their number.

    Sites are (along, u, v), sorted by `along`. Their squared distances from a point on the line are
    parabolas of equal curvature, so each takes over from the one before at a single crossing.
    """
    (low, high, u, v), (owner, begins, offset), pieces = line, found, 0
    for site in candidates:
        along, across = sites[site, 0], (sites[site, 1] - u) ** 2 + (sites[site, 2] - v) ** 2
        crossing = low
        while pieces:
            before = sites[owner[pieces - 1], 0]
            if along > before:
                crossing = 0.5 * (along + before + (across - offset[pieces - 1]) / (along - before))
            else:
                crossing = low if across < offset[pieces - 1] else high
            if crossing > begins[pieces - 1]:
                break
            pieces -= 1
            crossing = low
        if crossing < high:
            owner[pieces], begins[pieces], offset[pieces] = site, crossing, across
            pieces += 1
    begins[pieces] = high
    return pieces


@njit(cache=True, nogil=True)
def _survivors(sites: np.ndarray, candidates: np.ndarray, lines: np.ndarray, found: Pieces) -> np.ndarray:
    """The sites that can be nearest somewhere in the box that holds these lines.

    Moving off the box's centre line changes one site's lead over another by a known amount at most,
    so a site that trails the centre line's winner by more than that, all the way along, is out.
    """
    wide_u, wide_v = np.ptp(lines[:, 2]), np.ptp(lines[:, 3])
    u, v = lines[:, 2].min() + wide_u / 2, lines[:, 3].min() + wide_v / 2
    pieces = _envelope(sites, candidates, (lines[:, 0].min(), lines[:, 1].max(), u, v), found)
    (owner, begins, offset), reach = found, 0.0
    for site in owner[:pieces]:
        reach = max(reach, wide_u * abs(sites[site, 1] - u) + wide_v * abs(sites[site, 2] - v))
    kept, beyond = np.zeros(len(candidates), np.bool_), 0
    for number, site in enumerate(candidates):
        along, off_u, off_v = sites[site, 0], abs(sites[site, 1] - u), abs(sites[site, 2] - v)
        # It trails by least where the first winner that lies beyond it takes over.
        while beyond < pieces and sites[owner[beyond], 0] < along:
            beyond += 1
        at, piece = begins[beyond], min(beyond, pieces - 1)
        trails = (at - along) ** 2 + off_u**2 + off_v**2 - (at - sites[owner[piece], 0]) ** 2 - offset[piece]
        kept[number] = trails <= reach + wide_u * off_u + wide_v * off_v + 1e-12
    return np.asarray(candidates[kept])


@njit(cache=True, nogil=True)
def _follow(
    sites: np.ndarray, lines: np.ndarray, held: np.ndarray, segments: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each site, the length of the segments that is nearest to it, times each column of their weights.

    `lines` has rows (from, to, u, v), and line i holds the segments from held[i, 0] up to held[i, 1].
    The lines are halved again and again, each half keeping only the sites that can matter to it.
    """
    found = np.empty(len(sites), np.int64), np.empty(len(sites) + 1), np.empty(len(sites))
    owner, begins, _ = found
    exposure, change = np.zeros((len(sites), weights.shape[1])), np.zeros((len(sites), weights.shape[1]))
    stack = [(0, len(lines), np.arange(len(sites)))]
    while stack:
        first, last, candidates = stack.pop()
        candidates = _survivors(sites, candidates, lines[first:last], found)
        if last - first > _LEAF_LINES:
            stack.append((first, (first + last) // 2, candidates))
            stack.append(((first + last) // 2, last, candidates))
            continue
        for line in range(first, last):
            low, high, u, v = lines[line, 0], lines[line, 1], lines[line, 2], lines[line, 3]
            pieces = _envelope(sites, candidates, (low, high, u, v), found)
            breaks = begins[1:pieces]
            # A segment counts as everything up to its end, less everything up to its start.
            for segment in range(held[line, 0], held[line, 1]):
                for side in range(2):
                    sign, piece = 2.0 * side - 1, np.searchsorted(breaks, segments[segment, side], "right")
                    part = segments[segment, side] - begins[piece]
                    for channel in range(weights.shape[1]):
                        exposure[owner[piece], channel] += sign * part * weights[segment, channel]
                        change[piece, channel] -= sign * weights[segment, channel]
            for channel in range(weights.shape[1]):
                present = 0.0
                for piece in range(pieces):
                    present += change[piece, channel]
                    change[piece, channel] = 0
                    exposure[owner[piece], channel] += present * (begins[piece + 1] - begins[piece])
    return exposure
