"""What members cost in a year, set against the time for which they could have claimed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from analysis.inputs.encounters.year import Year

# The bases: every listed member counts as a year, or cost under cover is set against the cover.
A_HEAD, BY_COVER = "member", "covered"


@dataclass(frozen=True)
class Outcome:
    cost: np.ndarray
    years: np.ndarray

    @classmethod
    def of(cls, year: Year, basis: str) -> Self:
        if basis == BY_COVER:
            return cls(year.covered_cost, year.months_covered / 12)
        return cls(year.cost, np.ones(len(year.cost)))

    def at(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.cost[rows], self.years[rows])

    def capped(self, cap: float) -> "Outcome":
        return Outcome(np.minimum(self.cost, cap), self.years)
