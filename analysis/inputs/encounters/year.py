"""Twelve months of a book: each member's encounters, cost and cover, and the months that the data lacks."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from analysis.inputs.encounters.members import Cover
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.tally import YearTally, largest_of
from analysis.inputs.ledger import UNITS
from schemas.fields import fold

# A month is missing if it has under this share of the usual encounters, and chance cannot explain it.
THIN, BY_CHANCE = 0.25, 1e-3
# After a silence, a last few rows up to this share of the whole are taken to be misdated.
STRAYS = 0.01


@dataclass(frozen=True)
class Year:
    """Arrays are in member order, unless they say otherwise."""

    period: Period
    # Encounters and their cost: category by member.
    counts: np.ndarray
    service_cost: np.ndarray
    # Category by month of service.
    monthly_counts: np.ndarray
    monthly_service_cost: np.ndarray
    # Member by month of service.
    monthly_use: np.ndarray
    monthly_cost: np.ndarray
    cost: np.ndarray
    uncovered_cost: np.ndarray
    active_months: np.ndarray
    # The largest encounters, largest first: member, service (a position in the book's categories, or -1 for
    # one that only an earlier year has), month (from 0), amount and paid_date (the last, if any).
    largest: pd.DataFrame
    # Cover as the member file gives it: member by month, and its length.
    enrolled: np.ndarray
    months_enrolled: np.ndarray
    # The same, less the months that the data lacks.
    covered: np.ndarray
    months_covered: np.ndarray
    # Numbered from 1, the period's first month.
    missing_months: list[int]
    # The whole book's encounters, by date.
    daily: pd.Series

    @property
    def covered_cost(self) -> np.ndarray:
        return self.cost - self.uncovered_cost

    @property
    def months_of_data(self) -> int:
        return self.period.months - len(self.missing_months)


def in_order(by_name: dict[str, np.ndarray], categories: list[str]) -> np.ndarray:
    """A row for each category. A tally gives zeros for one that it has not seen."""
    return np.array([by_name[fold(name)] for name in categories or [""]])[: len(categories)]


def close_year(tally: YearTally, enrolled: Cover, categories: list[str], rate: float | None) -> Year:
    """`rate` is the usual encounters a member month. Without it, no month counts as missing."""
    period, daily = tally.period, tally.all_daily
    counts, service_cost = in_order(tally.counts, categories), in_order(tally.service_cost, categories)
    # The year has its own copies, and these are large.
    del tally.counts, tally.service_cost
    missing = [] if rate is None else missing_months(period, daily, enrolled.by_month.sum(axis=0), rate)
    covered = enrolled.without(missing)
    first_days = np.searchsorted(period.month_of_day, range(period.months))
    largest = largest_of(tally.largest) if tally.largest else pd.DataFrame()
    largest = largest.reindex(columns=["member", "category", "day", "units", "paid_date"])
    largest = {
        "member": largest["member"].astype(int),
        "service": pd.Index(map(fold, categories)).get_indexer(largest["category"]),
        "month": period.month_of_day[largest["day"].astype(int)],
        "amount": largest["units"].astype(float) / UNITS,
        "paid_date": largest["paid_date"].astype("datetime64[s]"),
    }
    return Year(
        period=period,
        counts=counts,
        service_cost=service_cost,
        monthly_counts=np.add.reduceat(in_order(tally.daily, categories), first_days, axis=1),
        monthly_service_cost=np.add.reduceat(in_order(tally.daily_units, categories), first_days, 1) / UNITS,
        # Rounded to whole units, which takes out the error of adding in floating point.
        cost=np.rint(tally.monthly_cost.sum(axis=0) * UNITS) / UNITS,
        uncovered_cost=np.rint(tally.monthly_cost.sum(axis=0, where=~covered.by_month.T) * UNITS) / UNITS,
        monthly_use=tally.monthly_use.T,
        monthly_cost=tally.monthly_cost.T,
        active_months=(tally.monthly_use != 0).sum(axis=0, dtype=np.int8),
        largest=pd.DataFrame(largest).reset_index(drop=True),
        enrolled=enrolled.by_month,
        months_enrolled=enrolled.months,
        covered=covered.by_month,
        months_covered=covered.months,
        missing_months=missing,
        daily=pd.Series(daily, period.days),
    )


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
