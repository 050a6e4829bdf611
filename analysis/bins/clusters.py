"""Cluster bins: nearest-claim cells, merged by k-means on where the claims are.

Their rates play no part, since that would manufacture features.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

from analysis.bins.columns import AMOUNTS, RANGES, RATE, blurred, bounds
from analysis.bins.nearest import find_sites
from analysis.bins.scope import Ranges
from analysis.bins.spells import TOLERANCE, Spells
from analysis.statistics import credibility, divide
from schemas.roles import Private, Public, Table, Worked

SAMPLE = 30_000
_STEPS = 30


class ClaimClusterer:
    """Merges sites into any number of bins, from a start that gives each bin equal claims."""

    def __init__(self, points: np.ndarray, claims: np.ndarray) -> None:
        self.all_points = points
        # Sites come sorted, so every n-th is an even sample. A heavy site is always kept.
        stride = -(-len(points) // SAMPLE)
        heavy = claims >= stride * claims.mean()
        kept = heavy | (np.arange(len(points)) % stride == 0)
        self.points, self.claims = points[kept], np.where(heavy, claims, claims * stride)[kept]

    @cached_property
    def _order(self) -> np.ndarray:
        """An order in which neighbours stay close: halve by claims along the widest factor, and repeat."""
        order, box = np.arange(len(self.points)), np.zeros(len(self.points), int)
        for _ in range(10 if self.points.shape[1] > 1 else 0):
            points, claims = self.points[order], self.claims[order]
            total = np.bincount(box, claims)
            spread = [
                np.bincount(box, claims * x**2) - np.bincount(box, claims * x) ** 2 / total for x in points.T
            ]
            order = order[np.lexsort([points[np.arange(len(box)), np.argmax(spread, axis=0)[box]], box])]
            claims = self.claims[order]
            upper = claims.cumsum() - claims / 2 > (total.cumsum() - total / 2)[box]
            box = np.cumsum(np.diff(2 * box + upper, prepend=-1) != 0) - 1
        return order

    def _runs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The centres and claims of `count` runs of neighbours, with about equal claims."""
        claims, points = self.claims[self._order], self.points[self._order]
        # A site cannot be shared, so one with more than a bin's claims counts as exactly a bin's.
        largest = np.sort(claims)[::-1][:count]
        share = ((claims.sum() - largest.cumsum() + largest) / (count - np.arange(count))).min()
        capped = np.minimum(claims, share)
        bins = np.minimum(((capped.cumsum() - capped / 2) / share).astype(int), count - 1)
        bins = np.cumsum(np.diff(bins, prepend=-1) > 0) - 1
        totals = np.bincount(bins, claims)
        return np.column_stack([np.bincount(bins, claims * x) / totals for x in points.T]), totals

    def bins(self, count: int) -> np.ndarray:
        """Each site's bin. There are `count` of them, or one a site if there are fewer sites."""
        if count >= len(self.all_points):
            return np.arange(len(self.all_points))
        if count == 1:
            return np.zeros(len(self.all_points), int)
        start = self._runs(min(count, len(self.points)))[0]
        # Close neighbours nearly always move together, so k-means works on small runs of them.
        points, claims = self._runs(min(max(1500, 6 * count), len(self.points)))
        model = KMeans(len(start), init=start, n_init=1, max_iter=_STEPS, tol=0).fit(
            points, sample_weight=claims
        )
        labels = KDTree(model.cluster_centers_).query(self.all_points)[1]
        return np.asarray((np.bincount(labels) > 0).cumsum()[labels] - 1)


_COLUMNS = {
    "bin": Public("Its number"),
    **RATE,
    **bounds("exposure"),
    "credibility": Worked(
        "The weight that its rate deserves", lambda rows: credibility(rows["claims"] / rows["variance_ratio"])
    ),
    "probability": Worked("The chance of a claim in a year there", lambda rows: -np.expm1(-rows["rate"])),
}
_EXACT = {name: Private(role.meaning) for name, role in RANGES.items()}
_BLURRED = {
    f"{n}_rounded": Public(f"{r.meaning}, too coarsely to date a claim", of="claims")
    for n, r in RANGES.items()
}
BINS = Table("Cluster bins, with their crude rates", _COLUMNS | _EXACT | AMOUNTS | _BLURRED)


class ClaimCells:
    """Each site's claims and exposure. Computed once, they serve every bin count."""

    def __init__(self, spells: Spells, weights: dict[str, float], amount: np.ndarray | None = None) -> None:
        self.spells = spells
        self.sites, self.site_of_claim = find_sites(spells.claims, weights)
        measures = np.column_stack([spells.weight] + ([] if amount is None else [amount]))
        self.exposure, *amount_exposure = self.sites.exposure(spells, measures).T
        self.claims = np.bincount(self.site_of_claim)
        self.claim_amounts = None if amount is None else amount[spells.claim]
        self.amount_exposure = amount_exposure[0] if amount_exposure else None

    @cached_property
    def _clusterer(self) -> ClaimClusterer:
        return ClaimClusterer(self.sites.scaled, self.claims)

    def merge(self, count: int) -> "Bins":
        labels, points = self._clusterer.bins(count), self.sites.scaled
        # A claim with no exposure near it joins the nearest bin that has some.
        if (bare := (np.bincount(labels, self.exposure) <= TOLERANCE)[labels]).any():
            labels[bare] = labels[~bare][KDTree(points[~bare]).query(points[bare])[1]]
            labels = np.unique(labels, return_inverse=True)[1]
        lead = np.bincount(labels, points[:, points.std(axis=0).argmax()]) / np.bincount(labels)
        return Bins(self, np.argsort(np.argsort(lead, kind="stable"))[labels])


@dataclass(frozen=True)
class Bins:
    cells: ClaimCells
    of_site: np.ndarray

    def total(self, by_site: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_site, by_site)

    @cached_property
    def claims(self) -> np.ndarray:
        return self.total(self.cells.claims).astype(int)

    @cached_property
    def exposure(self) -> np.ndarray:
        return self.total(self.cells.exposure)

    @property
    def rate(self) -> np.ndarray:
        return divide(self.claims, self.exposure)

    def ends(self, factor: str, low: float, high: float) -> np.ndarray:
        """Each bin's two ends: break points in one factor, and the middle 90% of its claims in more."""
        cells = self.cells
        if cells.sites.factors == [factor]:
            places = cells.sites.places[:, 0]
            breaks = ((places[1:] + places[:-1]) / 2)[np.diff(self.of_site) != 0]
            # An outer bin that lies beyond the bulk of the book is open.
            first, last = low if (breaks > low).all() else -np.inf, high if (breaks < high).all() else np.inf
            return np.array([np.append(first, breaks), np.append(breaks, last)])
        if factor not in cells.sites.factors:
            return np.full((len(self.claims), 2), [low, high]).T
        at = pd.Series(cells.spells.claims.ends([factor])[:, 0]).groupby(self.of_site[cells.site_of_claim])
        return np.asarray(at.quantile([0.05, 0.95]).to_numpy().reshape(-1, 2).T)

    def table(self, ranges: Ranges, min_cell: int, variance_ratio: float) -> pd.DataFrame:
        cells = self.cells
        table = pd.DataFrame(
            {"bin": np.arange(len(self.claims)) + 1, "claims": self.claims, "exposure": self.exposure}
        )
        table["claimants"] = np.bincount(
            self.of_site[cells.site_of_claim], cells.spells.claimant_share
        ).round(6)
        for factor, limits in ranges.items():
            ends, claims = self.ends(factor, *limits), cells.spells.first_claims.ends([factor])[:, 0]
            rounded = np.where(np.isin(ends, limits), ends, blurred(ends, claims, min_cell))
            table[[f"{factor}_from", f"{factor}_to"]] = ends.T
            table[[f"{factor}_from_rounded", f"{factor}_to_rounded"]] = rounded.T
        if cells.amount_exposure is not None:
            table["claim_amount"] = np.bincount(self.of_site[cells.site_of_claim], cells.claim_amounts)
            table["amount_exposure"] = self.total(cells.amount_exposure)
            table["amount_rate"] = divide(table["claim_amount"], table["amount_exposure"])
        return BINS.worked(table.assign(variance_ratio=variance_ratio)).filter(BINS.columns)
