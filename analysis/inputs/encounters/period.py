"""A run of whole months, such as the profile year."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Period:
    start: date
    months: int = 12

    @classmethod
    def of(cls, year: int | str | date) -> "Period":
        """The twelve months that the setting `year` names."""
        return cls(date(year, 1, 1) if isinstance(year, int) else pd.Timestamp(year).date())

    def _months_on(self, months: int) -> date:
        years, month = divmod(self.start.month - 1 + months, 12)
        return self.start.replace(year=self.start.year + years, month=month + 1)

    @cached_property
    def end(self) -> date:
        """The first day after the period."""
        return self._months_on(self.months)

    @property
    def last_day(self) -> date:
        return date.fromordinal(self.end.toordinal() - 1)

    @property
    def next(self) -> "Period":
        return Period(self.end, self.months)

    @property
    def previous(self) -> "Period":
        return Period(self._months_on(-self.months), self.months)

    @cached_property
    def month_starts(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex([self._months_on(month) for month in range(self.months)])

    @property
    def days(self) -> pd.DatetimeIndex:
        return pd.date_range(self.start, self.last_day)

    @cached_property
    def month_of_day(self) -> np.ndarray:
        """Each day's month, counted from 0."""
        return self.month_starts.searchsorted(self.days, "right") - 1

    @property
    def setting(self) -> int | str:
        """As study.yml would give it."""
        return self.start.year if (self.start.month, self.start.day) == (1, 1) else str(self.start)

    @property
    def label(self) -> str:
        if isinstance(self.setting, int) and self.months == 12:
            return str(self.start.year)
        days = [f"{day.day} " * (self.start.day != 1) + f"{day:%B %Y}" for day in (self.start, self.last_day)]
        return " to ".join(days)
