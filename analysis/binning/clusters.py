"""k-means on where the claims are. Their rates play no part, since that would manufacture features."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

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
