"""Twelve months of a book: each member's encounters, cost and cover."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.inputs.encounters.cover import Cover
from analysis.inputs.encounters.gaps import missing_months
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.tally import YearTally
from analysis.inputs.ledger import UNITS
from schemas.fields import fold


@dataclass(frozen=True)
class Year:
    """Arrays are in member order, unless they say otherwise."""

    period: Period
    # Category by member, and category by month.
    counts: np.ndarray
    monthly_counts: np.ndarray
    cost: np.ndarray
    # Member by month of service.
    monthly_cost: np.ndarray
    uncovered_cost: np.ndarray
    active_months: np.ndarray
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


def in_order(tally: YearTally, by_slot: np.ndarray, categories: list[str]) -> np.ndarray:
    """A row for each category, of zeros where the year has none of it."""
    rows = np.zeros((len(categories), by_slot.shape[1]), by_slot.dtype)
    for row, category in zip(rows, map(fold, categories)):
        if category in tally.slots:
            row[:] = by_slot[tally.slots[category]]
    return rows


def close_year(tally: YearTally, enrolled: Cover, categories: list[str], usual_rate: float) -> Year:
    """Uses the tally up: its largest array becomes the year's, to spare a copy."""
    period, daily, units = tally.period, tally.daily.sum(axis=0), tally.monthly_units
    missing = missing_months(period, daily, enrolled.by_month.sum(axis=0), usual_rate)
    covered = enrolled.without(missing)
    cost, uncovered = units.sum(axis=0), units.sum(axis=0, where=~covered.by_month.T)
    monthly_cost = units.view(float)
    for month in range(period.months):
        monthly_cost[month] = units[month] / UNITS
    first_days = np.searchsorted(period.month_of_day, range(period.months))
    return Year(
        period=period,
        counts=in_order(tally, tally.counts, categories),
        monthly_counts=np.add.reduceat(in_order(tally, tally.daily, categories), first_days, axis=1),
        cost=cost / UNITS,
        monthly_cost=monthly_cost.T,
        uncovered_cost=uncovered / UNITS,
        active_months=(tally.monthly_encounters != 0).sum(axis=0, dtype=np.int8),
        enrolled=enrolled.by_month,
        months_enrolled=enrolled.months,
        covered=covered.by_month,
        months_covered=covered.months,
        missing_months=missing,
        daily=pd.Series(daily, period.days),
    )
