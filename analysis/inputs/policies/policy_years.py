"""Dates as durations: completed anniversaries plus the fraction of the current year."""

from collections.abc import Callable
from datetime import date

import numpy as np
import pandas as pd

_FIRST_MONTH = np.datetime64("1590-01")
# Looking days up in a table is several times faster than NumPy's own conversions.
_MONTH_STARTS = np.arange(_FIRST_MONTH, np.datetime64("2310-01")).astype("datetime64[D]").astype(np.int64)
_MONTH_OF_DAY = np.repeat(np.arange(len(_MONTH_STARTS) - 1, dtype=np.int32), np.diff(_MONTH_STARTS))
FIRST_DAY, LAST_DAY = (int(np.datetime64(day).astype(int)) for day in ("1600-01-01", "2200-01-01"))


def as_days(dates: pd.Series) -> np.ndarray:
    """Days since 1970. Blanks, and stand-ins such as 9999-12-31, become LAST_DAY."""
    seconds = dates.to_numpy("datetime64[s]")
    return np.where(np.isnat(seconds), LAST_DAY, np.minimum(seconds.view(np.int64) // 86_400, LAST_DAY))


def day_number(day: date) -> int:
    return min(max((day - date(1970, 1, 1)).days, FIRST_DAY), LAST_DAY)


def _month(day: np.ndarray) -> np.ndarray:
    return np.asarray(_MONTH_OF_DAY[day - _MONTH_STARTS[0]])


def _once_a_day(work: Callable[[np.ndarray], np.ndarray], days: np.ndarray) -> np.ndarray:
    """A large book has far fewer days than policies."""
    first, last = (days.min(), days.max()) if days.size else (0, 0)
    return work(np.arange(first, last + 1))[days - first] if last - first < days.size else work(days)


def year_and_day(day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The calendar year, and a number for the date within it that is the same in every year."""
    year = _once_a_day(lambda days: 1590 + _month(days) // 12, day)
    return year, _once_a_day(lambda days: _month(days) % 12 * 31 + days - _MONTH_STARTS[_month(days)], day)


def years_between(origin: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Both as days since 1970. The anniversary of 29 February falls on the 28th."""
    if np.size(day) > 1 and day.min() == day.max():
        return _once_a_day(lambda origins: years_between(origins, day.min()), origin)
    month = _month(origin)
    into_month = origin - _MONTH_STARTS[month]

    def anniversary(years: np.ndarray) -> np.ndarray:
        return _day_in(month + 12 * years, into_month)

    years = (_month(day) - month) // 12
    years -= anniversary(years) > day
    latest = anniversary(years)
    return np.asarray(years + (day - latest) / (anniversary(years + 1) - latest))


def _day_in(month: np.ndarray, into_month: np.ndarray) -> np.ndarray:
    """A month that is too short gives its last day."""
    return np.asarray(np.minimum(_MONTH_STARTS[month] + into_month, _MONTH_STARTS[month + 1] - 1))


def is_due_date(issue: np.ndarray, day: np.ndarray, months: int) -> np.ndarray:
    """Whether a premium that is paid every so many months falls due on `day`."""
    first, month = _month(issue), _month(day)
    return np.asarray(((month - first) % months == 0) & (day == _day_in(month, issue - _MONTH_STARTS[first])))


def calendar_time(day: np.ndarray) -> np.ndarray:
    return _once_a_day(lambda days: 1600 + years_between(np.full_like(days, FIRST_DAY), days), day)
