"""Adds encounters up by member. Memory follows the members, however many encounters there are."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.lookup import IdLookup
from analysis.inputs.encounters.members import UNKNOWN_MEMBER, Cover
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.inputs.ledger import OUTSIDE, UNITS, USED, Ledger
from analysis.inputs.rows import reject_rows, usual_spellings
from analysis.inputs.values.cells import Plan, flat, matcher
from schemas.fields import fold

MAX_CATEGORIES = 60
NEXT_YEAR = "Used for the next year's check"
# Amounts are also counted in bands a fifth of a doubling wide, for the book with no groups.
AMOUNT_BANDS, _BANDS_PER_DOUBLING = 200, 5
BAND_AMOUNTS = 2 ** ((np.arange(AMOUNT_BANDS) + 0.5) / _BANDS_PER_DOUBLING) - 1


def text_array(ids: pd.Series) -> pa.Array:
    return flat(pa.array(ids))


class Placer:
    """Finds each encounter's member and category. Threads and Spark tasks share one."""

    def __init__(
        self, ids: pd.Series, year: Period, plans: list[Plan], categories: dict[str, list[str]]
    ) -> None:
        self.members, self.plans = IdLookup(text_array(ids)), plans
        self.mappings = [
            {} if "service_category" in plan.source.constants else plan.source.categories or categories
            for plan in plans
        ]
        self.year_starts = np.array([year.start, year.end, year.next.end], "datetime64[D]").astype(int)

    def _categories(self, frame: pd.DataFrame) -> pd.Categorical:
        codes = frame["service_category"].astype("category").array
        if not any(self.mappings):
            return codes
        which, pairs = pd.factorize(codes.codes.astype(int) * len(self.plans) + frame["part"].to_numpy())
        tests = [{name: matcher([name, *patterns]) for name, patterns in m.items()} for m in self.mappings]
        written = [(codes.categories[code], tests[part]) for code, part in zip(*divmod(pairs, len(tests)))]
        names = [next((n for n in rules if rules[n](w)), None) if rules else w for w, rules in written]
        return pd.Categorical(names).take(which)

    def place(self, frame: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
        """Encounters of the two study years, by member position and day since the profile year began."""
        start, middle, end = self.year_starts
        day = frame["service_date"].to_numpy("datetime64[s]").view(np.int64) // 86_400
        if not (inside := (day >= start) & (day < end)).all():
            ledger.count(OUTSIDE, frame["units"].to_numpy()[~inside])
            frame, day = frame[inside], day[inside]
        member, category = self.members.find(text_array(frame["member_id"])), self._categories(frame)
        units = frame["units"].to_numpy()
        if not (valid := (member >= 0) & (category.codes >= 0)).all():
            reject_rows(ledger, self.plans, frame[member < 0], "member_id", UNKNOWN_MEMBER)
            unmapped = 'matches none of the categories. Add it, or end them with Other: "*".'
            reject_rows(ledger, self.plans, frame[~valid & (member >= 0)], "service_category", unmapped)
            member, day, category, units = member[valid], day[valid], category[valid], units[valid]
        ledger.count(USED, units[day < middle])
        ledger.count(NEXT_YEAR, units[day >= middle])
        return pd.DataFrame({"member": member, "day": day - start, "category": category, "units": units})


class Tally:
    """Whole-number totals by member, so they are the same in any order. The last axis is the year."""

    def __init__(self, cover: list[Cover], year: Period) -> None:
        self.cover, self.periods, members = cover, [year, year.next], len(cover[0].months)
        self.days = pd.date_range(year.start, year.next.last_day)
        self.month_of_day = Period(year.start, 24).month_starts.searchsorted(self.days, "right") - 1
        covered = np.hstack([each.by_month for each in cover])
        self.covered = None if covered.all() else covered
        self.slots: dict[str, int] = {}
        self.spellings: Counter[str] = Counter()
        self.counts = np.zeros((0, members, 2), np.int32)
        self.amount_bands = np.zeros((0, AMOUNT_BANDS), np.int64)
        self.units = np.zeros((members, 2), np.int64)
        self.uncovered_units = np.zeros((members, 2), np.int64)
        self.active = np.zeros((members, 24), bool)
        self.daily = np.zeros(len(self.days), np.int64)
        self.ledger = Ledger()

    def _slots_for(self, labels: list[str]) -> np.ndarray:
        slots = np.array([self.slots.setdefault(fold(label), len(self.slots)) for label in labels], int)
        if len(self.slots) > MAX_CATEGORIES:
            raise StudyError(
                f"encounters: service_category has more than {MAX_CATEGORIES} values, such as "
                f"{', '.join(labels[:4])}. Distances mean little over so many. Group the codes with "
                'categories in study.yml, for example  categories: {Inpatient: ["11*"], Other: "*"}'
            )
        if new := len(self.slots) - len(self.counts):
            self.counts = np.pad(self.counts, [(0, new), (0, 0), (0, 0)])
            self.amount_bands = np.pad(self.amount_bands, [(0, new), (0, 0)])
        return slots

    def add(self, placed: pd.DataFrame, ledger: Ledger) -> None:
        self.ledger.merge(ledger)
        codes, labels = placed["category"].array.codes, placed["category"].cat.categories
        member, day, units = (placed[name].to_numpy(int) for name in ("member", "day", "units"))
        seen = np.bincount(codes, minlength=len(labels))
        slots = np.zeros(len(labels), int)
        slots[seen > 0] = self._slots_for(list(labels[seen > 0]))
        self.spellings.update(dict(zip(labels[seen > 0], seen[seen > 0].tolist())))
        slot, month = slots[codes], self.month_of_day[day]
        later = month >= 12
        cell = member * 2 + later
        np.add.at(self.counts.reshape(-1), slot * self.units.size + cell, np.int32(1))
        np.add.at(self.units.reshape(-1), cell, units)
        self.active.reshape(-1)[member * 24 + month] = True
        self.daily += np.bincount(day, minlength=len(self.daily))
        if self.covered is not None:
            bare = ~self.covered.reshape(-1)[member * 24 + month]
            np.add.at(self.uncovered_units.reshape(-1), cell[bare], units[bare])
        band = (np.log2(np.clip(units[~later] / UNITS, 0, 1e12) + 1) * _BANDS_PER_DOUBLING).astype(int)
        np.add.at(self.amount_bands.reshape(-1), slot[~later] * AMOUNT_BANDS + band, 1)

    def merge(self, other: "Tally") -> None:
        slots = self._slots_for(list(other.slots))
        self.counts[slots] += other.counts
        self.amount_bands[slots] += other.amount_bands
        for name in ("spellings", "units", "uncovered_units", "active", "daily"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.ledger.merge(other.ledger)

    def categories(self) -> dict[str, int]:
        """Each category's usual spelling and its slot, in alphabetical order."""
        names = sorted(set(usual_spellings(self.spellings).values()), key=fold)
        return {name: self.slots[fold(name)] for name in names}

    def years(self) -> list[Year]:
        slots, daily = list(self.categories().values()), pd.Series(self.daily, self.days)
        return [
            Year(
                period=period,
                counts=self.counts[slots, :, at],
                cost=self.units[:, at] / UNITS,
                uncovered_cost=self.uncovered_units[:, at] / UNITS,
                active_months=self.active.reshape(-1, 2, 12)[:, at].sum(axis=1, dtype=np.int8),
                months_covered=cover.months,
                covered=cover.by_month,
                daily=daily[str(period.start) : str(period.last_day)],
            )
            for at, (period, cover) in enumerate(zip(self.periods, self.cover))
        ]
