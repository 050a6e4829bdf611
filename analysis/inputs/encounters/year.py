"""Adds encounters up into years: each member's use, cost and cover, and the months that the data lacks.

Money is added in whole units, so the totals are the same in any order and on either engine.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.inputs.encounters.members import Cover
from analysis.inputs.encounters.period import Period
from analysis.inputs.ledger import UNITS, exact_sum
from schemas.fields import fold

MAX_CATEGORIES = 60
# How many of a year's largest encounters are kept one by one, so that they can be capped.
LARGEST = 2000
# A month is missing if it has under this share of the usual encounters, and chance cannot explain it.
THIN, BY_CHANCE = 0.25, 1e-3
# After a silence, a last few rows up to this share of the whole are taken to be misdated.
STRAYS = 0.01
# Two tables: the number of encounters in each cell, and their units.
Sums = tuple[np.ndarray, np.ndarray]


class Totals(NamedTuple):
    """One year of a stretch of the member list. Categories go by their folded names."""

    period: Period
    members: slice
    categories: list[str]
    service_by_member: Sums
    month_by_member: Sums
    service_by_month: Sums
    daily: np.ndarray
    largest: pd.DataFrame
    units: int


def add_up_year(period: Period, rows: pd.DataFrame) -> Totals:
    """`rows` have member, day (from the period's start), category, units and perhaps paid_date."""
    member, labels = rows["member"].to_numpy(), rows["category"].array
    members = slice(int(member.min()), int(member.max()) + 1)
    member, size = member - members.start, members.stop - members.start
    # Past the limit a year is not used, so further categories need not be told apart.
    present = np.flatnonzero(np.bincount(labels.codes))[: MAX_CATEGORIES + 1]
    service = present.searchsorted(np.arange(len(labels.categories))).clip(max=MAX_CATEGORIES)[labels.codes]
    day, units = rows["day"].to_numpy(), rows["units"].to_numpy()
    month = period.month_of_day[day]

    def sums(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> Sums:
        cell, total = row * shape[1] + column, np.zeros(shape[0] * shape[1], np.int64)
        np.add.at(total, cell, units)
        return np.bincount(cell, minlength=len(total)).reshape(shape), total.reshape(shape)

    return Totals(
        period,
        members,
        list(labels.categories[present]),
        service_by_member=sums(service, member, (len(present), size)),
        month_by_member=sums(month, member, (12, size)),
        service_by_month=sums(service, month, (len(present), 12)),
        daily=np.bincount(day, minlength=len(period.month_of_day)),
        largest=_large(rows),
        units=exact_sum(units),
    )


def _large(rows: pd.DataFrame) -> pd.DataFrame:
    """The LARGEST rows, and any that tie with them."""
    units = rows["units"].to_numpy()
    return rows[units >= np.partition(units, -LARGEST)[-LARGEST]] if len(rows) > LARGEST else rows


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


class YearTally:
    """A year's Totals for the whole book."""

    def __init__(self, period: Period, members: int) -> None:
        self.period, self.units, self.daily = period, 0, np.zeros(len(period.month_of_day), np.int64)
        self.counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(members, np.int32))
        self.cost: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(members))
        self.monthly_use, self.monthly_cost = np.zeros((12, members), np.int32), np.zeros((12, members))
        # Encounters and units by month. As Python's integers, since a large book's total can pass 64 bits.
        self.services: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 12), object))
        self.largest: list[pd.DataFrame] = []

    def add(self, totals: Totals) -> None:
        self.monthly_use[:, totals.members] = totals.month_by_member[0]
        self.monthly_cost[:, totals.members] = totals.month_by_member[1] / UNITS
        self.units += totals.units
        self.daily += totals.daily
        self.largest.append(totals.largest)
        for at, name in enumerate(totals.categories):
            self.services[name] += [table[at].tolist() for table in totals.service_by_month]
            if len(self.services) <= MAX_CATEGORIES:
                self.counts[name][totals.members] = totals.service_by_member[0][at]
                self.cost[name][totals.members] = totals.service_by_member[1][at] / UNITS


def close_year(tally: YearTally, enrolled: Cover, categories: list[str], rate: float | None) -> Year:
    """`rate` is the usual encounters a member month. Without it, no month counts as missing."""

    def in_order(by_name: dict[str, np.ndarray]) -> np.ndarray:
        """A row for each category, of zeros if the year lacks it. The tally's own are large, and so go."""
        table = np.array([by_name[fold(name)] for name in categories or [""]])[: len(categories)]
        by_name.clear()
        return table

    period, daily, services = tally.period, tally.daily, in_order(tally.services)
    missing = [] if rate is None else missing_months(period, daily, enrolled.by_month.sum(axis=0), rate)
    covered = enrolled.without(missing)
    return Year(
        period=period,
        counts=in_order(tally.counts),
        service_cost=in_order(tally.cost),
        monthly_counts=services[:, 0].astype(np.int64),
        monthly_service_cost=services[:, 1].astype(float) / UNITS,
        monthly_use=tally.monthly_use.T,
        monthly_cost=tally.monthly_cost.T,
        # Rounded to whole units, which takes out the error of adding in floating point.
        cost=np.rint(tally.monthly_cost.sum(axis=0) * UNITS) / UNITS,
        uncovered_cost=np.rint(tally.monthly_cost.sum(axis=0, where=~covered.by_month.T) * UNITS) / UNITS,
        active_months=(tally.monthly_use != 0).sum(axis=0, dtype=np.int8),
        largest=_largest(tally, categories),
        enrolled=enrolled.by_month,
        months_enrolled=enrolled.months,
        covered=covered.by_month,
        months_covered=covered.months,
        missing_months=missing,
        daily=pd.Series(daily, period.days),
    )


def _largest(tally: YearTally, categories: list[str]) -> pd.DataFrame:
    """Ties are broken by the other columns, so that row order does not matter."""
    rows = _large(pd.concat(tally.largest)) if tally.largest else pd.DataFrame()
    rows = rows.reindex(columns=["units", "member", "day", "category", "paid_date"])
    rows = rows.astype({"category": "str"}).sort_values(list(rows), ascending=False)[:LARGEST]
    largest = {
        "member": rows["member"].astype(int),
        "service": pd.Index(map(fold, categories)).get_indexer(rows["category"]),
        "month": tally.period.month_of_day[rows["day"].astype(int)],
        "amount": rows["units"].astype(float) / UNITS,
        "paid_date": rows["paid_date"].astype("datetime64[s]"),
    }
    return pd.DataFrame(largest).reset_index(drop=True)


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
