"""Which months of a period each member was covered for."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from analysis.inputs.encounters.period import Period
from analysis.statistics import divide


@dataclass(frozen=True)
class Cover:
    """`by_month` is member by month. `months` is less than its sum where a file says how many, not which."""

    by_month: np.ndarray
    months: np.ndarray

    @classmethod
    def of_months(cls, by_month: np.ndarray) -> "Cover":
        return cls(by_month, by_month.sum(axis=1, dtype=np.int8).astype(float))

    def without(self, missing_months: list[int]) -> "Cover":
        """Months are numbered from 1."""
        if not missing_months:
            return self
        kept = Cover.of_months(self.by_month & ~np.isin(range(1, 13), missing_months))
        # If nobody has more than six months, the file already stops where the data does.
        possible = np.minimum(self.by_month.sum(axis=1), self.months.max())
        share = np.nan_to_num(divide(self.months, possible))
        return Cover(kept.by_month, np.minimum(self.months, share * kept.months))


@dataclass(frozen=True)
class Enrolment:
    """The member file's rows, the position of each row's member, and each member's date of death."""

    rows: pd.DataFrame
    member: np.ndarray
    deaths: np.ndarray

    def alive(self, period: Period) -> np.ndarray:
        """The month of death counts. Stored a month at a time, which is how it is read."""
        starts = period.month_starts.to_numpy("datetime64[s]")
        alive, dead = np.ones((period.months, len(self.deaths)), bool), ~np.isnat(self.deaths)
        alive[:, dead] = self.deaths[dead] >= starts[:, None]
        return alive.T

    def during(self, period: Period) -> Cover:
        """Cover as the file states it, except that death ends it."""
        alive = self.alive(period)
        if "enrolment_start" in self.rows:
            return Cover.of_months(self._in_spans(period) & alive)
        return self._in_years(period, alive) if "year" in self.rows else Cover.of_months(alive)

    def _in_spans(self, period: Period) -> np.ndarray:
        """A month counts if a span touches it."""
        start = self.rows["enrolment_start"]
        end = self.rows.get("enrolment_end", pd.Series(pd.NaT, start.index))
        touched = np.zeros((period.months, len(self.deaths)), bool)
        for month, (first, after) in enumerate(pairwise([*period.month_starts, pd.Timestamp(period.end)])):
            touched[month, self.member[(start < after) & ~(end < first)]] = True
        return touched.T

    def _in_years(self, period: Period, alive: np.ndarray) -> Cover:
        """A calendar year's months are spread evenly over the part of it that the member lived."""
        months, year_of_month = np.zeros(len(self.deaths)), period.month_starts.year
        for year in year_of_month.unique():
            rows, stated = self.rows["year"] == year, np.zeros(len(months))
            stated[self.member[rows]] = (
                self.rows["months_covered"][rows] if "months_covered" in self.rows else 12
            )
            lived = self.alive(Period.of(int(year))).sum(axis=1)
            alive[:, year_of_month == year] &= stated[:, None] > 0
            inside = alive[:, year_of_month == year].sum(axis=1)
            months += np.minimum(stated, lived) * inside / np.maximum(lived, 1)
        return Cover(alive, months)
