"""Finds each encounter's member, category and day, and sets aside those that the study does not use."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from analysis.inputs.encounters.lines import Encounters
from analysis.inputs.encounters.lookup import IdLookup
from analysis.inputs.encounters.members import FILTERED_OUT, UNKNOWN_MEMBER, Members
from analysis.inputs.encounters.period import Period
from analysis.inputs.ledger import OUTSIDE, Ledger
from analysis.inputs.rows import reject_rows
from analysis.inputs.values.plan import Plan
from analysis.inputs.values.text import matcher

# In an earlier year, a code that matches no category still adds to cost, under this label.
UNMAPPED = ""
_UNMAPPED_CODE = 'matches none of the categories. Add it, or end them with Other: "*".'
# The days after the next year in which encounters are still counted, to see where the data ends.
LATER_DAYS = 366
PAYMENT_KEYS = ["category", "service_month", "paid_date"]


@dataclass(frozen=True)
class Placed:
    """What one batch adds to the tally."""

    # member (a position), day (since the first year began), category and units.
    encounters: pd.DataFrame
    # PAYMENT_KEYS and units.
    payments: pd.DataFrame | None
    later_daily: np.ndarray
    ledger: Ledger


class Placer:
    """`years` run from the earliest to the one after the profile year. Threads and Spark tasks share one."""

    def __init__(
        self, members: Members, years: list[Period], plans: list[Plan], categories: dict[str, list[str]]
    ) -> None:
        self.listed, self.plans = len(members.table), plans
        self.ids = IdLookup(pd.concat([members.table["member_id"], members.filtered_out]))
        self.mappings = [
            {} if "service_category" in plan.source.constants else plan.source.categories or categories
            for plan in plans
        ]
        self.names: dict[tuple[int, str], str] = {}
        self.start = years[0].start
        self.profile_start, self.end = (years[-2].start - self.start).days, (years[-1].end - self.start).days
        whole = Period(self.start, 12 * len(years))
        self.month_starts, self.month_of_day = whole.month_starts, whole.month_of_day

    def _name(self, part: int, code: str) -> str:
        if (part, code) not in self.names:
            fits = (name for name, codes in self.mappings[part].items() if matcher([name, *codes])(code))
            self.names[part, code] = next(fits, UNMAPPED) if self.mappings[part] else code
        return self.names[part, code]

    def _categories(self, table: pd.DataFrame) -> pd.Categorical:
        codes = table["service_category"].array
        if not any(self.mappings):
            return codes
        which, pairs = pd.factorize(codes.codes.astype(int) * len(self.plans) + table["part"].to_numpy())
        code, part = np.divmod(pairs, len(self.plans))
        return pd.Categorical(list(map(self._name, part.tolist(), codes.categories[code]))).take(which)

    def place(self, encounters: Encounters, ledger: Ledger) -> Placed:
        table = encounters.table
        seconds = table["service_date"].to_numpy("datetime64[s]").view(np.int64)
        day = (seconds // 86_400).astype(np.int32) - (self.start - date(1970, 1, 1)).days
        member, category = self.ids.find(table["member_id"]), self._categories(table)
        units, unmapped = table["units"].to_numpy(), np.asarray(category == UNMAPPED)
        studied = (day >= self.profile_start) & (day < self.end)
        kept = (member >= 0) & (member < self.listed) & (day >= 0) & (day < self.end) & ~(unmapped & studied)
        placed = pd.DataFrame(
            {"member": member, "day": day, "category": category, "units": units}, copy=False
        )
        payments = None if encounters.payments is None else self._paid(encounters.payments, placed, kept)
        if not kept.all():
            ledger.count(OUTSIDE, units[~kept & ~studied])
            ledger.count(FILTERED_OUT, units[studied & (member >= self.listed)])
            reject_rows(ledger, self.plans, table[studied & (member < 0)], "member_id", UNKNOWN_MEMBER)
            strays = table[studied & unmapped & (member >= 0) & (member < self.listed)]
            reject_rows(ledger, self.plans, strays, "service_category", _UNMAPPED_CODE)
            placed = placed[kept]
        later = day[day >= self.end] - self.end
        return Placed(placed, payments, np.bincount(later[later < LATER_DAYS], minlength=LATER_DAYS), ledger)

    def _paid(self, payments: pd.DataFrame, placed: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
        payments = payments[kept[payments["encounter"]]]
        encounter = placed.take(payments["encounter"].to_numpy()).set_axis(payments.index)
        month = self.month_starts[self.month_of_day[encounter["day"]]]
        return total_payments(payments.assign(category=encounter["category"], service_month=month))


def total_payments(payments: pd.DataFrame) -> pd.DataFrame:
    return payments.groupby(PAYMENT_KEYS, dropna=False, sort=False, as_index=False)["units"].sum()
