"""Dates as durations: completed anniversaries plus the fraction of the current year."""

import numpy as np
import pandas as pd

_FIRST_MONTH = np.datetime64("1590-01")
# Looking days up in a table is several times faster than NumPy's own conversions.
_MONTH_STARTS = np.arange(_FIRST_MONTH, np.datetime64("2310-01")).astype("datetime64[D]").astype(np.int64)
_MONTH_OF_DAY = np.repeat(np.arange(len(_MONTH_STARTS) - 1, dtype=np.int32), np.diff(_MONTH_STARTS))
LAST_DAY = int(np.datetime64("2200-01-01").astype(int))


def as_days(dates: pd.Series) -> np.ndarray:
    """Days since 1970. Blanks, and stand-ins such as 9999-12-31, become LAST_DAY."""
    seconds = dates.to_numpy("datetime64[s]").view(np.int64)
    return np.where(dates.isna(), LAST_DAY, np.minimum(seconds // 86_400, LAST_DAY))


def years_between(origin: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Both as days since 1970. The anniversary of 29 February falls on the 28th."""
    month = _MONTH_OF_DAY[origin - _MONTH_STARTS[0]]
    into_month = origin - _MONTH_STARTS[month]

    def anniversary(years: np.ndarray) -> np.ndarray:
        later = month + 12 * years
        return np.minimum(_MONTH_STARTS[later] + into_month, _MONTH_STARTS[later + 1] - 1)

    years = (_MONTH_OF_DAY[day - _MONTH_STARTS[0]] - month) // 12
    years -= anniversary(years) > day
    latest = anniversary(years)
    return np.asarray(years + (day - latest) / (anniversary(years + 1) - latest))


def calendar_time(day: np.ndarray) -> np.ndarray:
    return 1600 + years_between(np.full_like(day, np.datetime64("1600-01-01").astype(int)), day)
