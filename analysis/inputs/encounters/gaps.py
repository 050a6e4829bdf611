"""Where the data begins and ends, and which months it lacks."""

from datetime import date

import numpy as np
import pandas as pd

from analysis.inputs.encounters.period import Period

# A month is missing if it has under this share of the usual encounters, and chance cannot explain it.
THIN, BY_CHANCE = 0.25, 1e-3
# After a silence, a last few rows up to this share of the whole are taken to be misdated.
STRAYS = 0.01


def _dated_coarsely(daily: np.ndarray) -> bool:
    """Some files give only the year or the quarter of a service."""
    days = np.flatnonzero(daily)
    by_year = len(days) == 1 and days[0] in (0, len(daily) - 1)
    return by_year or (len(days) == 4 and np.diff(days).min() >= 89)


def by_month(period: Period, daily: np.ndarray) -> np.ndarray:
    if _dated_coarsely(daily):
        return np.full(period.months, daily.sum() / period.months)
    return np.bincount(period.month_of_day, daily)


def _usual(monthly: np.ndarray) -> float:
    """The third highest month, so that neither stray months nor a peak or two set the level."""
    present = np.sort(monthly[monthly > 0])
    return float(max(np.median(present), present[-3:][0])) if len(present) else 0.0


def usual_rate(period: Period, daily: np.ndarray, enrolled: np.ndarray) -> float:
    """Encounters a member month. `enrolled` is the number of members in each month."""
    steady = enrolled >= THIN * enrolled.max()
    return _usual(by_month(period, daily)[steady] / np.maximum(enrolled[steady], 1))


def missing_months(period: Period, daily: np.ndarray, enrolled: np.ndarray, rate: float) -> list[int]:
    """The months (from 1) that the data lacks, wholly or mostly. `rate` is the profile year's usual rate.

    A month that is quiet because few were enrolled is not missing.
    """
    if not daily.any():
        return list(range(1, period.months + 1))
    monthly = by_month(period, daily)
    expected = np.where(enrolled > 0, rate * enrolled, _usual(monthly))
    missing = monthly < THIN * expected
    if missing.any():
        from scipy.special import pdtr  # Slow to import, and a whole year has no need of it.

        missing &= pdtr(monthly[missing].sum(), expected[missing].sum()) < BY_CHANCE
    # An extract cut in the middle of a month leaves a silence that is far longer than any other.
    days = np.flatnonzero(daily * ~missing[period.month_of_day])
    if len(days) and not _dated_coarsely(daily):
        present = np.flatnonzero(~missing[period.month_of_day])
        gaps = np.diff(np.searchsorted(present, days)).max(initial=0)
        for day, edge in ((days[0], present[0]), (days[-1], present[-1])):
            month, silence = period.month_of_day[edge], abs(edge - day)
            if len(days) > 1 and silence > 7 + 2 * gaps and silence * expected[month] / 30 > 20:
                missing[month] = True
    return (np.flatnonzero(missing) + 1).tolist()


def last_regular_day(amounts: pd.Series, silence: int) -> date:
    """The last day of a series by date, but for strays that follow `silence` days with nothing."""
    amounts = amounts[amounts > 0].sort_index()
    stray = amounts[::-1].cumsum()[::-1] <= STRAYS * amounts.sum()
    after_silence = amounts.index.to_series().diff() > pd.Timedelta(days=silence)
    return amounts.index[~(stray & after_silence).cummax()][-1].date()
