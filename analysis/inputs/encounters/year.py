"""Adds encounters up into years: each member's use, cost and cover, and the months that the data lacks.

Money is added in whole units, so the totals are the same in any order and on either engine.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.lines import LABEL, REVERSED, LineReader, paired_off
from analysis.inputs.encounters.members import FILTERED_OUT, UNKNOWN_MEMBER, Cover, Members
from analysis.inputs.encounters.period import Period
from analysis.inputs.ledger import OUTSIDE, UNITS, Ledger, exact_sum
from analysis.inputs.rows import reject_rows
from analysis.inputs.values.text import hash_ids, matcher, refuse_lost_zeros
from schemas.fields import fold

MAX_CATEGORIES = 60
# How many of a year's largest encounters are kept one by one, so that they can be capped.
LARGEST = 2000
PAYMENT_KEYS = ["category", "service_month", "paid_date"]
# In an earlier year, a code that matches no category still adds to cost, under this label.
_UNMAPPED = ""
_UNMAPPED_CODE = 'matches none of the categories. Add it, or end them with Other: "*".'
# The days after the next year in which encounters are still counted, to see where the data ends.
_LATER_DAYS = 366
_HELD_BATCHES = 16
# A month is missing if it has under this share of the usual encounters, and chance cannot explain it.
THIN, BY_CHANCE = 0.25, 1e-3
# After a silence, a last few rows up to this share of the whole are taken to be misdated.
STRAYS = 0.01


def shared_index(keys: np.ndarray) -> pd.Index:
    """The distinct keys, for threads to look up. pandas builds its table at the first look, with no lock."""
    index = pd.Index(pd.unique(keys))
    index.get_indexer(keys[:1])
    return index


@dataclass(frozen=True)
class Notes:
    """What one batch tells of the book, apart from its encounters."""

    ledger: Ledger
    # Encounters by category as it is spelt, in the profile year and the next.
    spellings: Counter[str]
    # PAYMENT_KEYS and units.
    payments: pd.DataFrame | None
    later_daily: np.ndarray


class Placer:
    """`years` run from the earliest to the one after the profile year. Threads and Spark tasks share one."""

    def __init__(
        self, members: Members, years: list[Period], reader: LineReader, categories: dict[str, list[str]]
    ) -> None:
        self.years, self.plans, self.listed = years, reader.plans, len(members.table)
        self.ids = shared_index(np.append(members.listed, members.filtered_out))
        if len(self.ids) < self.listed + len(members.filtered_out):
            raise StudyError(
                "members: by a rare chance, two ids have the same hash. Add a prefix to the ids."
            )
        self.mappings = [
            {} if "service_category" in plan.source.constants else plan.source.categories or categories
            for plan in self.plans
        ]
        self.names: dict[tuple[int, str], str] = {}
        self.whole = Period(years[0].start, 12 * len(years))
        # `member` is a position in the list, and `day` counts from the start of the first year.
        fields = {"member": pa.int32(), "day": pa.int16(), "category": LABEL, "units": pa.int64()}
        self.schema = pa.schema([*fields.items(), *(f for f in reader.schema if f.name == "paid_date")])

    def new_tally(self) -> "Tally":
        return Tally(self.years, self.ids[: self.listed].to_numpy())

    def _name(self, part: int, code: str) -> str:
        if (part, code) not in self.names:
            named = [each for name, codes in self.mappings[part].items() for each in (name, *codes)]
            refuse_lost_zeros(f"{self.plans[part].name}, column service_category", [code], named)
            fits = (name for name, codes in self.mappings[part].items() if matcher([name, *codes])(code))
            self.names[part, code] = next(fits, _UNMAPPED) if self.mappings[part] else code
        return self.names[part, code]

    def _categories(self, table: pd.DataFrame) -> pd.Categorical:
        codes = table["service_category"].array
        if not any(self.mappings):
            return codes
        which, pairs = pd.factorize(codes.codes.astype(int) * len(self.plans) + table["part"].to_numpy())
        code, part = np.divmod(pairs, len(self.plans))
        return pd.Categorical(list(map(self._name, part.tolist(), codes.categories[code]))).take(which)

    def place(
        self, table: pd.DataFrame, paid: pd.DataFrame | None, ledger: Ledger
    ) -> tuple[pd.DataFrame, Notes]:
        """The encounters that the study uses. The others go to the ledger."""
        start, days = self.whole.start, len(self.whole.month_of_day)
        seconds = table["service_date"].to_numpy("datetime64[s]").view(np.int64)
        day = (seconds // 86_400).astype(np.int32) - (start - date(1970, 1, 1)).days
        member, category = self.ids.get_indexer(hash_ids(table["member_id"])), self._categories(table)
        listed, unmapped = (member >= 0) & (member < self.listed), np.asarray(category == _UNMAPPED)
        studied = (day >= (self.years[-2].start - start).days) & (day < days)
        kept = listed & (day >= 0) & (day < days) & ~(unmapped & studied)
        columns = {"member": member, "day": day, "category": category}
        placed = pd.DataFrame(columns | dict(table.filter(["units", "paid_date"])), table.index, copy=False)
        payments = None if paid is None else self._paid(paid, placed, kept)
        if not kept.all():
            ledger.count(OUTSIDE, table[~kept & ~studied])
            ledger.count(FILTERED_OUT, table[studied & (member >= self.listed)])
            reject_rows(ledger, self.plans, table[studied & (member < 0)], "member_id", UNKNOWN_MEMBER)
            strays = table[studied & unmapped & listed]
            reject_rows(ledger, self.plans, strays, "service_category", _UNMAPPED_CODE)
            placed = placed[kept]
        times = np.bincount(category.codes[kept & studied]).tolist()
        later = np.bincount(day[(day >= days) & (day < days + _LATER_DAYS)] - days, minlength=_LATER_DAYS)
        return placed, Notes(ledger, +Counter(dict(zip(category.categories, times))), payments, later)

    def _paid(self, payments: pd.DataFrame, placed: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
        payments = payments[kept[payments["encounter"]]]
        encounter = placed.take(payments["encounter"].to_numpy()).set_axis(payments.index)
        month = self.whole.month_starts[self.whole.month_of_day[encounter["day"]]]
        return total_payments(payments.assign(category=encounter["category"], service_month=month))


def total_payments(payments: pd.DataFrame) -> pd.DataFrame:
    return payments.groupby(PAYMENT_KEYS, dropna=False, sort=False, as_index=False)["units"].sum()


class Sums:
    """Two tables: the number of encounters in each cell, and their units."""

    def __init__(
        self, shape: tuple[int, int], row: np.ndarray, column: np.ndarray, units: np.ndarray
    ) -> None:
        cell = row * shape[1] + column
        self.count = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
        self.units = np.zeros(shape, np.int64)
        np.add.at(self.units.reshape(-1), cell, units)


@dataclass(frozen=True)
class Totals:
    """One year of some members."""

    period: Period
    members: np.ndarray
    categories: list[str]
    by_service: Sums  # Category by member.
    by_month: Sums  # Month by member.
    by_day: Sums  # Category by day.
    largest: pd.DataFrame
    units: int
    # The member of each claim that was reversed under another id, and of each such reversal.
    reversed: np.ndarray


def _own_id_reversals(rows: pd.DataFrame) -> pd.DataFrame:
    """A negative encounter cancels one of the same member, day, category and amount."""
    if not (negative := rows["units"].to_numpy() < 0).any():
        return rows[:0]
    # Few rows share a negative's member and amount, and only they need be sorted.
    alike = rows["member"].to_numpy(np.int64) << 40 ^ np.abs(rows["units"].to_numpy())
    near = rows[pd.Series(alike, rows.index).isin(alike[negative])].sort_values(list(rows))
    return near[paired_off(near.assign(size=near["units"].abs()), ["member", "day", "category", "size"])]


def _large(rows: pd.DataFrame) -> pd.DataFrame:
    """The LARGEST rows, and any that tie with them."""
    units = rows["units"].to_numpy()
    return rows[units >= np.partition(units, -LARGEST)[-LARGEST]] if len(rows) > LARGEST else rows


def largest_of(batches: list[pd.DataFrame]) -> pd.DataFrame:
    """Ties are broken by the other columns, so that row order does not matter."""
    rows = _large(pd.concat(batches)).astype({"category": "str"})
    return rows.sort_values(["units", *rows.columns.drop("units")], ascending=False)[:LARGEST]


def _add_up_year(period: Period, rows: pd.DataFrame) -> Totals:
    if len(cancelled := _own_id_reversals(rows)):
        rows = rows.drop(cancelled.index)
    (member, members), (category, names) = (pd.factorize(rows[name]) for name in ("member", "category"))
    # Past the limit a year is not used, so further categories need not be told apart.
    category, categories = category.clip(max=MAX_CATEGORIES), list(names[: MAX_CATEGORIES + 1])
    day, units = rows["day"].to_numpy(), rows["units"].to_numpy()
    return Totals(
        period,
        members.to_numpy(),
        categories,
        by_service=Sums((len(categories), len(members)), category, member, units),
        by_month=Sums((period.months, len(members)), period.month_of_day[day], member, units),
        by_day=Sums((len(categories), len(period.month_of_day)), category, day, units),
        largest=_large(rows),
        units=exact_sum(units),
        reversed=cancelled["member"].to_numpy(),
    )


def add_up(years: list[Period], encounters: pd.DataFrame) -> list[Totals]:
    """`encounters` are as the Placer gives them, and must be all that their members have."""
    labels = encounters["category"].array
    folded = pd.Categorical([fold(label) for label in labels.categories]).take(labels.codes)
    encounters, day, totals = encounters.assign(category=folded), encounters["day"].to_numpy(), []
    for period in years:
        start, end = ((edge - years[0].start).days for edge in (period.start, period.end))
        if len(rows := np.flatnonzero((day >= start) & (day < end))):
            totals.append(_add_up_year(period, encounters.take(rows).assign(day=day[rows] - start)))
    return totals


class YearTally:
    """A year's totals for the whole book. Categories go by their folded names."""

    def __init__(self, period: Period, members: int) -> None:
        self.period, self.units = period, 0
        self.counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(members, np.int32))
        self.service_cost: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(members))
        self.monthly_use, self.monthly_cost = np.zeros((12, members), np.int32), np.zeros((12, members))
        days = len(period.month_of_day)
        self.daily: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(days, np.int64))
        self.daily_units: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(days, np.int64))
        self.largest: list[pd.DataFrame] = []

    @property
    def overflowed(self) -> bool:
        return len(self.daily) > MAX_CATEGORIES

    @property
    def all_daily(self) -> np.ndarray:
        return sum(self.daily.values(), np.zeros(len(self.period.month_of_day), np.int64))

    def add(self, totals: Totals) -> None:
        self.monthly_use[:, totals.members] = totals.by_month.count
        self.monthly_cost[:, totals.members] = totals.by_month.units / UNITS
        self.units += totals.units
        self.largest.append(totals.largest)
        if len(self.largest) > _HELD_BATCHES:
            self.largest = [largest_of(self.largest)]
        for at, name in enumerate(totals.categories):
            self.daily[name] += totals.by_day.count[at]
            self.daily_units[name] += totals.by_day.units[at]
            if not self.overflowed:
                self.counts[name][totals.members] = totals.by_service.count[at]
                self.service_cost[name][totals.members] = totals.by_service.units[at] / UNITS


class Tally:
    """The whole book. `people` are the members' hashed ids. An earlier year is made when first needed."""

    def __init__(self, periods: list[Period], people: np.ndarray) -> None:
        self.periods, self.people, self.ledger = periods, people, Ledger()
        self.years = {period: YearTally(period, len(people)) for period in periods[-2:]}
        self.spellings: Counter[str] = Counter()
        self.payments: list[pd.DataFrame] = []
        self.later_daily = np.zeros(_LATER_DAYS, np.int64)

    def note(self, notes: Notes) -> None:
        self.ledger.merge(notes.ledger)
        self.later_daily += notes.later_daily
        if notes.payments is not None:
            self.payments.append(notes.payments)
        if len(self.payments) > _HELD_BATCHES:
            self.payments = [total_payments(pd.concat(self.payments))]
        self.spellings += notes.spellings
        if len({fold(label) for label in self.spellings}) > MAX_CATEGORIES:
            raise StudyError(
                f"encounters: service_category has more than {MAX_CATEGORIES} values, such as "
                f"{', '.join(sorted(self.spellings)[:4])}. Distances mean little over so many. Group the "
                'codes with categories in study.yml, such as  categories: {Inpatient: ["11*"], Other: "*"}'
            )

    def add(self, years: list[Totals]) -> None:
        for totals in years:
            if totals.period not in self.years:
                self.years[totals.period] = YearTally(totals.period, len(self.people))
            self.years[totals.period].add(totals)
            self.ledger.add(REVERSED, len(totals.reversed), 0, self.people[totals.reversed])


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
