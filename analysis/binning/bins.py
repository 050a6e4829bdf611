"""Cluster bins on all the experience: nearest-claim cells, merged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from analysis.binning.clusters import ClaimClusterer
from analysis.binning.grid import divide
from analysis.binning.nearest import find_sites
from analysis.binning.poisson import credibility, interval
from analysis.binning.spells import TOLERANCE, Spells


class Cells:
    """Each site's claims and exposure. Computed once, they serve every bin count."""

    def __init__(self, spells: Spells, weights: dict[str, float], amount: np.ndarray | None = None) -> None:
        self.spells = spells
        self.sites, self.site_of_claim = find_sites(spells.claims, weights)
        measures = np.column_stack([spells.weight] + ([] if amount is None else [amount]))
        self.exposure, *amount_exposure = self.sites.exposure(spells, measures).T
        self.claims = np.bincount(self.site_of_claim)
        self.amounts = (
            None
            if amount is None
            else (np.bincount(self.site_of_claim, amount[spells.claim]), *amount_exposure)
        )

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
    cells: Cells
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

    def table(self, ranges: dict[str, tuple[float, float]]) -> pd.DataFrame:
        """Ranges are exact break points in one factor, and hold the middle 90% of the claims in more."""
        cells, lower_upper = self.cells, interval(self.claims, self.exposure)
        table = pd.DataFrame(
            {"bin": np.arange(len(self.claims)) + 1, "claims": self.claims, "exposure": self.exposure}
        )
        table["rate"], (table["lower"], table["upper"]) = self.rate, lower_upper
        table["credibility"], table["probability"] = credibility(self.claims), -np.expm1(-self.rate)
        for factor, (low, high) in ranges.items():
            first, last = low, high
            if cells.sites.factors == [factor]:
                places = cells.sites.places[:, 0]
                breaks = ((places[1:] + places[:-1]) / 2)[np.diff(self.of_site) != 0]
                first, last = np.append(low, breaks), np.append(breaks, high)  # type: ignore[assignment]
            elif factor in cells.sites.factors:
                at = pd.Series(cells.spells.claims.ends([factor])[:, 0]).groupby(
                    self.of_site[cells.site_of_claim]
                )
                first, last = at.quantile([0.05, 0.95]).to_numpy().reshape(-1, 2).T
            table[f"{factor}_from"], table[f"{factor}_to"] = (
                np.clip(first, low, high),
                np.clip(last, low, high),
            )
        if cells.amounts:
            table["claim_amount"], table["amount_exposure"] = map(self.total, cells.amounts)
            table["amount_rate"] = divide(table["claim_amount"], table["amount_exposure"])
        return table
