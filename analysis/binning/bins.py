"""Cluster bins on all the experience: nearest-claim cells, merged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from analysis.binning.clusters import ClaimClusterer
from analysis.binning.columns import AMOUNTS, RANGES, RATE, blurred, bounds
from analysis.binning.nearest import find_sites
from analysis.binning.poisson import credibility
from analysis.binning.scope import Ranges
from analysis.binning.spells import TOLERANCE, Spells
from analysis.statistics import divide
from schemas.roles import Private, Public, Table, Worked

_COLUMNS = {
    "bin": Public("Its number"),
    **RATE,
    **bounds("exposure"),
    "credibility": Worked("The weight that its rate deserves", lambda rows: credibility(rows["claims"])),
    "probability": Worked("The chance of a claim in a year there", lambda rows: -np.expm1(-rows["rate"])),
}
_EXACT = {name: Private(role.meaning) for name, role in RANGES.items()}
_BLURRED = {
    f"{n}_rounded": Public(f"{r.meaning}, too coarsely to date a claim", of="claims")
    for n, r in RANGES.items()
}
BINS = Table("Cluster bins, with their crude rates", _COLUMNS | _EXACT | AMOUNTS | _BLURRED)


class Cells:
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
            # An outer bin that lies beyond the bulk of the book is open.
            first, last = low if (breaks > low).all() else -np.inf, high if (breaks < high).all() else np.inf
            return np.array([np.append(first, breaks), np.append(breaks, last)])
        if factor not in cells.sites.factors:
            return np.full((len(self.claims), 2), [low, high]).T
        at = pd.Series(cells.spells.claims.ends([factor])[:, 0]).groupby(self.of_site[cells.site_of_claim])
        return np.asarray(at.quantile([0.05, 0.95]).to_numpy().reshape(-1, 2).T)

    def table(self, ranges: Ranges, min_cell: int = 0) -> pd.DataFrame:
        cells = self.cells
        table = pd.DataFrame(
            {"bin": np.arange(len(self.claims)) + 1, "claims": self.claims, "exposure": self.exposure}
        )
        for factor, limits in ranges.items():
            ends, claims = self.ends(factor, *limits), cells.spells.claims.ends([factor])[:, 0]
            rounded = np.where(np.isin(ends, limits), ends, blurred(ends, claims, min_cell))
            table[[f"{factor}_from", f"{factor}_to"]] = ends.T
            table[[f"{factor}_from_rounded", f"{factor}_to_rounded"]] = rounded.T
        if cells.amount_exposure is not None:
            amounts = pd.Series(cells.claim_amounts).groupby(self.of_site[cells.site_of_claim])
            table["claim_amount"], table["largest_claim"] = amounts.sum(), amounts.max()
            table["amount_exposure"] = self.total(cells.amount_exposure)
            table["amount_rate"] = divide(table["claim_amount"], table["amount_exposure"])
        return BINS.worked(table).filter(BINS.columns)
