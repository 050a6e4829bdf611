"""What members cost in a year, set against the time for which they could have claimed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from analysis.inputs.encounters.year import Year
from analysis.statistics import divide

# The bases: every listed member counts alike, or cost under cover is set against the cover.
A_HEAD, BY_COVER = "member", "covered"


@dataclass(frozen=True)
class Outcome:
    cost: np.ndarray
    years: np.ndarray

    @classmethod
    def of(cls, year: Year, basis: str) -> Self:
        if basis == BY_COVER:
            return cls(np.where(year.months_covered > 0, year.covered_cost, 0), year.months_covered / 12)
        return cls(year.cost, np.full(len(year.cost), year.months_covered.max() / 12))

    @property
    def rate(self) -> float:
        """Cost a year."""
        return float(divide(self.cost.sum(), self.years.sum()))

    def rates(self, labels: np.ndarray, groups: int) -> np.ndarray:
        return divide(np.bincount(labels, self.cost, groups), np.bincount(labels, self.years, groups))

    def at(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.cost[rows], self.years[rows])

    def capped(self, cap: float) -> "Outcome":
        return Outcome(np.minimum(self.cost, cap), self.years)
