"""Twelve months of a book: each member's encounters, cost and cover."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import pdtr

from analysis.inputs.encounters.period import Period


@dataclass(frozen=True)
class Year:
    """Arrays are in member order. `counts` is category by member, and `covered` is member by month."""

    period: Period
    counts: np.ndarray
    cost: np.ndarray
    uncovered_cost: np.ndarray
    active_months: np.ndarray
    months_covered: np.ndarray
    covered: np.ndarray
    daily: pd.Series

    @property
    def covered_cost(self) -> np.ndarray:
        return self.cost - self.uncovered_cost

    @property
    def missing_months(self) -> list[int]:
        """The months (1 to 12) that the data lacks, wholly or mostly, beyond what chance explains."""
        monthly = self.daily.groupby(self.period.month_starts.searchsorted(self.daily.index, "right")).sum()
        if not monthly.any():
            return list(monthly.index)
        usual = monthly[monthly > 0].median()
        thin = monthly[monthly < usual / 4]
        missing = set(thin.index) if pdtr(thin.sum(), usual * len(thin)) < 1e-3 else set()
        # An extract cut in the middle of a month leaves a silence that is far longer than any before it.
        days = np.flatnonzero(self.daily)
        for month, silence in ((1, days[0]), (12, len(self.daily) - 1 - days[-1])):
            if silence > 7 + 2 * np.diff(days).max(initial=0) and silence * usual / 30 > 20:
                missing.add(month)
        return sorted(map(int, missing))
