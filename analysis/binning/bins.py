"""Cluster bins on all the experience: nearest-claim cells, merged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from analysis.arithmetic import divide
from analysis.binning.clusters import ClaimClusterer
from analysis.binning.columns import AMOUNTS, RANGES, RATE, bounds
from analysis.binning.nearest import find_sites
from analysis.binning.poisson import credibility
from analysis.binning.scope import Ranges
from analysis.binning.spells import TOLERANCE, Spells
from schemas.roles import Public, Table, Worked

_COLUMNS = {
    "bin": Public("Its number"),
    **RATE,
    **bounds("exposure"),
    "credibility": Worked("The weight that its rate deserves", lambda rows: credibility(rows["claims"])),
    "probability": Worked("The chance of a claim in a year there", lambda rows: -np.expm1(-rows["rate"])),
}
BINS = Table("Cluster bins, with their crude rates", _COLUMNS | RANGES | AMOUNTS)


class Cells:
    """Each site's claims and exposure. Computed once, they serve every bin count."""

    def __init__(self, spells: Spells, weights: dict[str, float], amount: np.ndarray | None = None) -> None:
        self.spells = spells
        self.sites, self.site_of_claim = find_sites(spells.claims, weights)
        measures = np.column_stack([spells.weight] + ([] if amount is None else [amount]))
        self.exposure, *amount_exposure = self.sites.exposure(spells, measures).T
        self.claims = np.bincount(self.site_of_claim)
        self.amounts = {}
        if amount is not None:
            claimed = np.bincount(self.site_of_claim, amount[spells.claim])
            self.amounts = {"claim_amount": claimed, "amount_exposure": amount_exposure[0]}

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

    def ends(self, factor: str, low: float, high: float) -> np.ndarray:
        """Each bin's two ends: break points in one factor, and the middle 90% of its claims in more."""
        cells = self.cells
        if cells.sites.factors == [factor]:
            places = cells.sites.places[:, 0]
            breaks = ((places[1:] + places[:-1]) / 2)[np.diff(self.of_site) != 0]
            return np.clip([np.append(low, breaks), np.append(breaks, high)], low, high)
        if factor not in cells.sites.factors:
            return np.full((len(self.claims), 2), [low, high]).T
        at = pd.Series(cells.spells.claims.ends([factor])[:, 0]).groupby(self.of_site[cells.site_of_claim])
        return np.clip(at.quantile([0.05, 0.95]).to_numpy().reshape(-1, 2).T, low, high)

    def table(self, ranges: Ranges) -> pd.DataFrame:
        columns = {"bin": np.arange(len(self.claims)) + 1, "claims": self.claims, "exposure": self.exposure}
        for factor, limits in ranges.items():
            columns[f"{factor}_from"], columns[f"{factor}_to"] = self.ends(factor, *limits)
        columns |= {name: self.total(by_site) for name, by_site in self.cells.amounts.items()}
        return BINS.worked(pd.DataFrame(columns)).filter(BINS.columns)
