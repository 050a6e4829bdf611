"""Adds encounters up by member. Memory follows the members, however many encounters there are.

Totals are whole numbers, so they are the same in any order.
"""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from analysis.errors import StudyError
from analysis.inputs.encounters.adjustments import REVERSED
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.placing import LATER_DAYS, Placed, total_payments
from analysis.inputs.encounters.reversals import Counted, Reversals
from analysis.inputs.ledger import UNITS, Ledger, exact_sum
from schemas.fields import fold

MAX_CATEGORIES = 60
# Amounts are also counted in bands a quarter of a doubling wide, for the book with no groups.
_BAND_EDGES = np.outer(2.0 ** np.arange(64), [1, 1.25, 1.5, 1.75]).ravel()
BAND_AMOUNTS = np.append(0, (_BAND_EDGES[1:-1] + _BAND_EDGES[2:]) / 2) / UNITS
_PAYMENT_BATCHES = 16
_MISSTATED = (
    "encounters: a Parquet file has negative amounts, though its own statistics say that it has none. "
    "It is damaged, so export it again."
)


def _band(units: np.ndarray) -> np.ndarray:
    """A float's leading bits are its doublings and quarters, and far quicker to read than a logarithm."""
    bands = np.maximum(units, 1.0).view(np.int64)
    bands >>= 50
    bands -= 4 * 1023
    return bands


def _add_to(table: np.ndarray, row: np.ndarray, column: np.ndarray, values: ArrayLike) -> np.ndarray:
    """NumPy adds by one flat position far quicker than by two. Returns the positions."""
    cells = np.multiply(row, table.shape[1], dtype=np.intp)
    cells += column
    np.add.at(table.reshape(-1), cells, values)
    return cells


class YearTally:
    """Each category takes a slot when it is first seen. The last axis is the member, day or band.

    Only the profile year's amounts are counted in bands.
    """

    def __init__(self, period: Period, members: int, reversible: bool, profile_year: Period) -> None:
        self.reversible, self.banded = reversible, period == profile_year
        self.period, self.month_of_day = period, period.month_of_day.astype(np.int8)
        self.slots: dict[str, int] = {}
        self.spellings: Counter[str] = Counter()
        self.counts = np.zeros((0, members), np.int32)
        self.daily = np.zeros((0, len(self.month_of_day)), np.int64)
        self.amount_bands = np.zeros((0, len(BAND_AMOUNTS)), np.int64)
        self.monthly_units = np.zeros((12, members), np.int64)
        self.monthly_encounters = np.zeros((12, members), np.int16)
        self.rows = self.units = 0
        self._reversals: Reversals | None = None

    @property
    def overflowed(self) -> bool:
        return len(self.slots) > MAX_CATEGORIES

    def _slots_for(self, labels: list[str]) -> np.ndarray:
        slots = [self.slots.setdefault(fold(label), len(self.slots)) for label in labels]
        if new := min(len(self.slots), MAX_CATEGORIES) - len(self.counts):
            for name in ("counts", "daily", "amount_bands"):
                setattr(self, name, np.pad(getattr(self, name), [(0, new), (0, 0)]))
        return np.array(slots, int)

    def add(self, member: np.ndarray, day: np.ndarray, category: pd.Categorical, units: np.ndarray) -> None:
        self.rows, self.units = self.rows + len(units), self.units + exact_sum(units)
        codes, times = (each.to_numpy() for each in pc.value_counts(category.codes).flatten())
        labels, slots = list(category.categories[codes]), np.zeros(len(category.categories), np.int8)
        slots[codes] = self._slots_for(labels).clip(max=MAX_CATEGORIES)
        self.spellings.update(dict(zip(labels, times.tolist())))
        if not self.overflowed:
            rows = Counted(member, day.astype(np.int16), slots.take(category.codes), units)
            self._count(rows, 1)
            if self.reversible:
                self._reversals = self._reversals or Reversals()
                self._reversals.watch(rows)
            elif units.min() < 0:
                raise StudyError(_MISSTATED)

    def _count(self, rows: Counted, sign: int) -> None:
        month = self.month_of_day.take(rows.day)
        # The amounts of a claim and its reversal cancel by themselves.
        cells = _add_to(self.monthly_units, month, rows.member, rows.units)
        np.add.at(self.monthly_encounters.reshape(-1), cells, np.int16(sign))
        _add_to(self.counts, rows.slot, rows.member, np.int32(sign))
        _add_to(self.daily, rows.slot, rows.day, sign)
        if self.banded:
            _add_to(self.amount_bands, rows.slot, _band(rows.units), sign)

    def finish(self, ledger: Ledger) -> None:
        """Takes out the claims that were reversed under another id."""
        if self._reversals and (cancelled := self._reversals.cancelled()):
            self._count(cancelled, -1)
            self.rows -= len(cancelled.units)
            ledger.count(REVERSED, cancelled.units)
        self._reversals = None

    def merge(self, other: "YearTally") -> None:
        slots = self._slots_for(list(other.slots))
        if not self.overflowed:
            for name in ("counts", "daily", "amount_bands"):
                getattr(self, name)[slots] += getattr(other, name)
        for name in ("monthly_units", "monthly_encounters", "spellings", "rows", "units"):
            setattr(self, name, getattr(self, name) + getattr(other, name))


class Tally:
    """`periods` are the Placer's years. An earlier year takes no memory until it has an encounter.

    Unless the amounts are `reversible`, none is negative, and no encounter need wait for its reversal.
    """

    def __init__(self, periods: list[Period], members: int, reversible: bool) -> None:
        self.periods, self.ledger = periods, Ledger()
        self._new_year = partial(YearTally, members=members, reversible=reversible, profile_year=periods[-2])
        self.years = {period: self._new_year(period) for period in periods[-2:]}
        self.payments: list[pd.DataFrame] = []
        self.later_daily = np.zeros(LATER_DAYS, np.int64)

    def _year(self, period: Period) -> YearTally:
        if period not in self.years:
            self.years[period] = self._new_year(period)
        return self.years[period]

    def add(self, placed: Placed) -> None:
        self.ledger.merge(placed.ledger)
        self.later_daily += placed.later_daily
        if placed.payments is not None:
            self.payments.append(placed.payments)
        if len(self.payments) > _PAYMENT_BATCHES:
            self.payments = [total_payments(pd.concat(self.payments))]
        self.add_encounters(placed.encounters)

    def add_encounters(self, encounters: pd.DataFrame) -> None:
        if encounters.empty:
            return
        member, day, units = (encounters[name].to_numpy() for name in ("member", "day", "units"))
        category, first, last = encounters["category"].array, day.min(), day.max()
        for period in self.periods:
            start, end = ((edge - self.periods[0].start).days for edge in (period.start, period.end))
            if start <= first and last < end:
                self._year(period).add(member, day - start, category, units)
            elif first < end and start <= last and len(rows := np.flatnonzero((day >= start) & (day < end))):
                self._year(period).add(member[rows], day[rows] - start, category.take(rows), units[rows])
        self._refuse_too_many_categories()

    def _refuse_too_many_categories(self) -> None:
        if len({fold(label) for label in self.spellings}) > MAX_CATEGORIES:
            raise StudyError(
                f"encounters: service_category has more than {MAX_CATEGORIES} values, such as "
                f"{', '.join(sorted(self.spellings)[:4])}. Distances mean little over so many. Group the "
                'codes with categories in study.yml, such as  categories: {Inpatient: ["11*"], Other: "*"}'
            )

    @property
    def spellings(self) -> Counter[str]:
        """The categories of the profile year and the next."""
        return sum((self.years[period].spellings for period in self.periods[-2:]), Counter())

    def finish(self) -> "Tally":
        for year in self.years.values():
            year.finish(self.ledger)
        return self

    def merge(self, other: "Tally") -> None:
        """Adds a finished tally that was given encounters alone, of other members."""
        for period, year in other.years.items():
            self._year(period).merge(year)
        self.ledger.merge(other.ledger)
        self._refuse_too_many_categories()
