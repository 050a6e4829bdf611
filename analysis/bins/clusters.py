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

# K-means works on at least this many runs of neighbouring sites, and takes at most this many steps.
RUNS, _STEPS = 1500, 30


class ClaimClusterer:
    """Merges sites into any number of bins, from a start that gives each bin equal claims."""

    def __init__(self, points: np.ndarray, claims: np.ndarray) -> None:
        self.points, self.claims = points, claims
        # A k-d tree lists its points so that neighbours stay close.
        self._order = KDTree(points, leafsize=1).indices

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
        if count >= len(self.points):
            return np.arange(len(self.points))
        # Close neighbours nearly always move together, so k-means works on small runs of them.
        start = self._runs(count)[0]
        points, claims = self._runs(min(max(RUNS, 6 * count), len(self.points)))
        means = KMeans(len(start), init=start, n_init=1, max_iter=_STEPS, tol=0)
        labels = KDTree(means.fit(points, sample_weight=claims).cluster_centers_).query(self.points)[1]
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
        self.spells, self.amount = spells, amount
        self.sites, self.site_of_claim = find_sites(spells.claims, weights)
        measures = np.column_stack([spells.weight] + ([] if amount is None else [amount]))
        self.exposure, *self.amount_exposure = self.sites.exposure(spells, measures).T
        self.claims = np.bincount(self.site_of_claim)
        self._clusterer = ClaimClusterer(self.sites.scaled, self.claims)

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

    def expected(self, spells: Spells) -> float:
        """The claims that these bins' rates give to some spells."""
        years = self.cells.sites.exposure(spells, spells.weight[:, None])[:, 0]
        return float(np.nansum(self.rate * self.total(years)))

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
        cells, of_claim = self.cells, self.of_site[self.cells.site_of_claim]
        table = pd.DataFrame({"claims": self.claims, "exposure": self.exposure})
        table["bin"], table["variance_ratio"] = table.index + 1, variance_ratio
        table["claimants"] = np.bincount(of_claim, cells.spells.claimant_share).round(6)
        for factor, limits in ranges.items():
            ends, claims = self.ends(factor, *limits), cells.spells.first_claims.ends([factor])[:, 0]
            rounded = np.where(np.isin(ends, limits), ends, blurred(ends, claims, min_cell))
            table[[f"{factor}_from", f"{factor}_to"]] = ends.T
            table[[f"{factor}_from_rounded", f"{factor}_to_rounded"]] = rounded.T
        if cells.amount is not None:
            table["claim_amount"] = np.bincount(of_claim, cells.amount[cells.spells.claim])
            table["amount_exposure"] = self.total(*cells.amount_exposure)
            table["amount_rate"] = divide(table["claim_amount"], table["amount_exposure"])
        return BINS.worked(table).filter(BINS.columns)
