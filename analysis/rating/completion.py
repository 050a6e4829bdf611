"""Three ways to allow for months whose claims are not all in. Arrays of shares are service by month."""

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.inputs.encounters.year import Year
from analysis.statistics import divide

# A service's year is never scaled up from less than this share.
LEAST_KNOWN = 0.25
# Nor for a shortfall as small as this.
NEGLIGIBLE = 0.005


def _share_of_each_month(year: Year) -> np.ndarray:
    """1, unless cover is given only as a number of months, which is then spread over the year."""
    return np.nan_to_num(divide(year.months_covered, year.covered.sum(axis=1)))


def monthly_exposure(year: Year) -> pd.Series:
    """The members covered in each month."""
    return pd.Series(np.einsum("i,ij->j", _share_of_each_month(year), year.covered), year.period.month_starts)


def cut(year: Year, kept: np.ndarray) -> Year:
    """The year with only the `kept` months' cost and cover."""
    if kept.all():
        return year
    covered = year.covered & kept
    return replace(
        year,
        cost=year.monthly_cost @ kept,
        uncovered_cost=(year.monthly_cost * (~year.covered & kept)).sum(axis=1),
        months_covered=_share_of_each_month(year) * covered.sum(axis=1),
        covered=covered,
    )


def complete(year: Year, known: np.ndarray, unpaid: np.ndarray) -> Year:
    """Each service's unpaid cost goes to those covered in the months concerned, by their use of it."""
    if not unpaid.any():
        return year
    cost, covered = year.cost.copy(), year.covered.astype(np.float32)
    for counts, seen, to_come in zip(year.counts, known, unpaid):
        if to_come.any():
            late, early = (covered @ np.array([to_come / to_come.sum(), seen], np.float32).T).T
            weight = np.nan_to_num(divide(counts * late, early))
            cost += to_come.sum() * np.nan_to_num(divide(weight, weight.sum()))
    return replace(year, cost=cost)


def scale_up(year: Year, known: np.ndarray, exposure: np.ndarray, prices: np.ndarray) -> Year:
    """Every member's counts and cost, raised by the share of the book's that is not yet in."""
    if not exposure @ (1 - known.min(axis=0)) > NEGLIGIBLE * exposure.sum():
        return year
    by_service, spend = (
        np.maximum(known @ exposure / exposure.sum(), LEAST_KNOWN),
        prices * year.counts.sum(axis=1),
    )
    scale = np.nan_to_num(divide((spend / by_service).sum(), spend.sum()), nan=1)
    return replace(year, counts=year.counts / by_service[:, None].astype(np.float32), cost=year.cost * scale)
