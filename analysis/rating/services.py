"""Use and cost by service and month: the one table behind the exhibit, the trend, run-out and breaks."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import repeat
from typing import Annotated, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import BOOK, Count, Estimate, Public, Table

THIS, NEXT = slice(0, 12), slice(12, 24)
ALL, OTHER = "All services", "Other services"
# A month with less than this share of its claims in is incomplete.
COMPLETE = 0.98
# The ladder needs paid dates on this share of the cost, and each factor this many months of service.
DATED, FEWEST_MONTHS = 0.9, 4
# Below this share paid, a month's own payments say less about it than the year's average does.
MATURE = 0.5
# A service's year is never scaled up from less than this share.
LEAST_KNOWN = 0.25
# Without paid dates, run-out is taken to be steep for this many months, and to reach back at most this many.
STEEP, LONGEST = 3, 6
# The last month must then fall this far short of the usual, and by this many standard deviations.
SHORTFALL, DEVIATIONS = 0.15, 3
SERVICE = Public("The service. Those with few users are pooled.")
A_MONTH = Estimate("Capped cost a member month", of="users")
SERVICES = {
    "year": Public("The year"),
    "service": SERVICE,
    "users": Count("Members who used it in that year"),
    "use_per_1000": Estimate("Encounters a year for each 1,000 members", of="users"),
    "unit_cost": Estimate("The capped cost of one", of="users"),
    "cost_per_member_month": A_MONTH,
}
BY_MONTH = {
    "service": SERVICE,
    "month": Public("Its first day"),
    "users": Count("Members who used it in that month, at the least"),
    "cost_per_member_month": A_MONTH,
}


@dataclass(frozen=True)
class ServiceUse(Answer):
    services: Annotated[pd.DataFrame, Table("Use and cost by service and year", SERVICES, within="year")]
    service_months: Annotated[pd.DataFrame, Table("Cost by month, allowing for run-out", BY_MONTH, of=BOOK)]


@dataclass(frozen=True)
class UseAndCost:
    """The 24 months of the profile year and the next. `use` and `cost` are service by month."""

    services: list[str]
    months: pd.DatetimeIndex
    use: np.ndarray
    cost: np.ndarray
    # The members covered. It is zero in a month that the data lacks.
    exposure: np.ndarray

    @classmethod
    def of(cls, book: Book) -> Self:
        years = book.this_year, book.next_year
        use = np.hstack([year.monthly_counts for year in years]).astype(float)
        cost = np.hstack([year.monthly_service_cost for year in years])
        exposure = np.concatenate([share_of_month(year) @ year.covered for year in years])
        months = years[0].period.month_starts.append(years[1].period.month_starts)
        if not has_months(book):
            for year in (THIS, NEXT):
                shares = divide(exposure[year], exposure[year].sum(), 0)
                use[:, year] = np.outer(use[:, year].sum(axis=1), shares)
                cost[:, year] = np.outer(cost[:, year].sum(axis=1), shares)
        elif not book.paid_through or (book.paid_through - book.last_day).days >= 31:
            # A later month that ends in a silence far longer than any other was cut short, and is not unpaid.
            gaps = np.diff(np.flatnonzero(pd.concat([year.daily for year in years])))
            silence = (months + pd.DateOffset(months=1) - pd.Timestamp(book.last_day)).days
            exposure[(silence > 2 + 2 * gaps.max(initial=0)) & (exposure.cumsum() > exposure)] = 0
        return cls(book.categories, months, use, cost, exposure)

    @property
    def member_days(self) -> np.ndarray:
        return np.asarray(self.exposure * self.months.days_in_month)

    def unit_costs(self, months: slice = THIS) -> np.ndarray:
        return divide(self.cost[:, months].sum(axis=1), self.use[:, months].sum(axis=1), 0)

    def growth(self) -> tuple[float, float]:
        """In cost a member month, and in use at the profile year's prices, over months that both have."""
        both = np.tile((self.exposure[THIS] > 0) & (self.exposure[NEXT] > 0), 2)
        kept = both if both.any() else self.exposure > 0
        totals = np.array([self.cost.sum(axis=0), self.unit_costs() @ self.use, self.exposure]) * kept
        cost, use, members = divide(totals[:, NEXT].sum(axis=1), totals[:, THIS].sum(axis=1), 1)
        return float(cost / members), float(use / members) or 1.0


def share_of_month(year: Year) -> np.ndarray:
    """1 for each member, unless cover is given only as a number of months, which is spread over the year."""
    return divide(year.months_covered, year.covered.sum(axis=1), 0)


def has_months(book: Book) -> bool:
    """Dates that give only the year or the quarter show no monthly pattern."""
    return bool(np.count_nonzero(book.this_year.daily) > 4 or book.this_year.missing_months)


def scaled(year: Year, use: ArrayLike, cost: ArrayLike) -> Year:
    """Times a factor for each service, or one for all. It is for profiles and scores, so not by month."""
    if np.all(np.equal(use, 1)) and np.all(np.equal(cost, 1)):
        return year
    counts = year.counts * np.reshape(use, (-1, 1)).astype(np.float32)
    by_service = year.service_cost * np.reshape(cost, (-1, 1))
    return replace(year, counts=counts, service_cost=by_service, cost=by_service.sum(axis=0))


def describe_services(book: Book, table: UseAndCost, min_cell: int) -> ServiceUse:
    """`table` allows for run-out and for accepted breaks already."""
    named = np.logical_or(book.this_year.counts, book.next_year.counts).sum(axis=1) >= min_cell
    groups = {name: np.arange(len(named)) == at for at, name in enumerate(table.services) if named[at]}
    groups |= ({} if named.all() else {OTHER: ~named}) | {ALL: np.ones_like(named)}
    yearly: list[tuple] = []
    monthly: list[tuple] = []
    for year, span in ((book.this_year, THIS), (book.next_year, NEXT)):
        months, used = span.start + np.flatnonzero(table.exposure[span]), year.counts > 0
        exposure = table.exposure[months]
        for name, services in groups.items() if len(months) else ():
            use, cost = services @ table.use[:, months], services @ table.cost[:, months]
            users, unit_cost = int(used[services].any(axis=0).sum()), float(divide(cost.sum(), use.sum()))
            per_1000, a_month = 12_000 * use.sum() / exposure.sum(), cost.sum() / exposure.sum()
            yearly.append((year.period.label, name, users, per_1000, unit_cost, a_month))
            # Members are not counted by service and month, so this is the month's share of the year's.
            fewest = np.ceil(users * divide(use, use.sum(), 0)).astype(int)
            monthly += zip(repeat(name), table.months[months].astype(str), fewest, cost / exposure)
    return ServiceUse(pd.DataFrame(yearly, columns=[*SERVICES]), pd.DataFrame(monthly, columns=[*BY_MONTH]))


@dataclass(frozen=True)
class Shortfall:
    """`known` is the share of each service's claims that is in, by month, and `share` that of all cost."""

    known: np.ndarray
    share: np.ndarray
    incomplete: np.ndarray
    # By chain ladder. Otherwise the incomplete months are left out.
    completed: bool

    def scales(self, table: UseAndCost, year: slice) -> np.ndarray:
        """What makes each service's claims up to a whole year's."""
        known, members = self.known[:, year], table.exposure[year]
        if not self.incomplete[year].any():
            return np.ones(len(known))
        return np.asarray(1 / np.maximum(known @ members / members.sum(), LEAST_KNOWN))

    def unpaid(self, table: UseAndCost) -> np.ndarray:
        """The cost still to come. An immature month's comes from the last year's average, as in Cape Cod."""
        recent, known = np.flatnonzero(table.exposure)[-12:], self.known
        usual = divide(table.cost[:, recent].sum(axis=1), known[:, recent] @ table.exposure[recent], 0)
        ultimate = np.where(known >= MATURE, divide(table.cost, known), np.outer(usual, table.exposure))
        return np.asarray(ultimate * (1 - known) * self.completed)


def find_shortfall(book: Book, table: UseAndCost, stated: date | None) -> Shortfall:
    """`stated` is the study's `paid_through`."""
    spend = table.unit_costs() * table.use.sum(axis=1)
    mix, ladder = divide(spend, spend.sum(), 0), _chain_ladder(book, table)
    if ladder is not None and (late := mix @ (1 - ladder) > 1 - COMPLETE).any():
        return Shortfall(ladder, mix @ ladder, late, completed=True)
    at, short = np.flatnonzero(table.exposure), 0
    use, days = table.use[:, at], table.member_days[at]
    matures = table.months[at] + pd.DateOffset(months=1 + STEEP)
    # The six months before any that run-out could reach, or as many as there are.
    usual = np.arange(len(at))[: max(len(at) - LONGEST, STEEP)][-6:]
    if pd.Timestamp(book.last_day) < matures[-1] and len(at) > STEEP:
        # Costly services are paid slowest, but are noisiest. So encounters are judged by number, at their
        # usual price, and half way between.
        weights = [table.unit_costs().clip(0) ** power for power in (0, 0.5, 1)]
        short = max(_months_tailing_off(use, each, days, usual) for each in weights)
    # Paid dates that show nothing outstanding overrule the setting, but not a fall in use.
    if stated and ladder is None:
        short = max(short, int((matures > pd.Timestamp(stated) + pd.Timedelta(days=1)).sum()))
    incomplete = np.isin(range(24), at[max(len(at) - short, 1) :]) & has_months(book)
    expected = np.outer(divide(use[:, usual].sum(axis=1), days[usual].sum()), table.member_days)
    known = np.where(incomplete, divide(table.use, expected, 1).clip(0, 1), 1)
    return Shortfall(known, mix @ known, incomplete, completed=False)


def _months_tailing_off(counts: np.ndarray, weights: np.ndarray, days: np.ndarray, usual: np.ndarray) -> int:
    """`counts` is service by month, to the last month with data, and `days` are the member days in each."""
    use = weights @ counts
    if not use[usual].sum() > 0:
        return 0
    level = use / days / (use[usual].sum() / days[usual].sum())
    by_chance = np.sqrt(weights**2 @ counts[:, usual].mean(axis=1)) / use[usual].mean()
    noise = max(by_chance, np.diff(level[usual]).std() / 2**0.5)
    # A steady fall is a change in the members, and last year's dip is a season.
    before = np.arange(len(level))[-12:-STEEP]
    trend = np.polyval(np.polyfit(before, level[before], 1), len(level) - 1) if len(before) >= 6 else 1
    season = divide(level[11], level[:6].mean(), 1) if len(level) == 24 else 1
    if min(trend, 1) * np.clip(season, 0.5, 1) - level[-1] < max(SHORTFALL, DEVIATIONS * noise):
        return 0
    # The month before those that are short is taken as short too: chance hides a small shortfall.
    return min(int(np.cumprod(level[::-1] < COMPLETE).sum()) + 1, LONGEST, len(level) - STEEP)


def share_paid(triangle: np.ndarray, age: np.ndarray) -> np.ndarray:
    """For each month of service, from payments by month of service and of delay, and each month's age."""
    paid = triangle.cumsum(axis=1)
    seen = age[:, None] > np.arange(paid.shape[1] - 1)
    growth = divide((paid[:, :-1] * seen).sum(axis=0), (paid[:, 1:] * seen).sum(axis=0), 1)
    by_age = np.append(np.cumprod(np.where(seen.sum(axis=0) >= FEWEST_MONTHS, growth, 1)[::-1])[::-1], 1)
    return np.asarray(by_age.clip(0, 1)[age.clip(0, len(by_age) - 1)])


def _chain_ladder(book: Book, table: UseAndCost) -> np.ndarray | None:
    """The share paid, by service and month. None unless paid dates say when nearly all the cost was paid."""
    if book.payments is None or book.paid_through is None or not has_months(book):
        return None
    rows = book.payments[book.payments["service_month"].isin(table.months)].dropna(subset="paid_date")
    # Paid dates that are copies of the service dates say nothing.
    delayed = (rows["paid_date"] >= rows["service_month"] + pd.DateOffset(months=1)).any()
    if not delayed or rows["allowed"].sum() < DATED * table.cost.sum():
        return None
    starts = pd.DatetimeIndex([table.months[0] + pd.DateOffset(months=n) for n in range(72)])
    after = pd.Timestamp(book.paid_through) + pd.Timedelta(days=1)
    latest, present = starts.searchsorted(after) - 1, table.exposure > 0
    # Months of payment are counted back from the valuation, so that the last is as long as the others.
    cuts = pd.DatetimeIndex([after - pd.DateOffset(months=latest - n) for n in range(latest)])
    rows = rows[rows["category"].isin(table.services)]
    service = pd.Index(table.services).get_indexer(rows["category"])
    month = starts.get_indexer(rows["service_month"])
    delay = np.clip(cuts.searchsorted(rows["paid_date"], "right") - month, 0, 23)
    triangles = np.zeros((len(table.services), 24, 24))
    np.add.at(triangles, (service, month, delay), rows["allowed"])
    age = np.where(present, latest - np.arange(24), -1)
    return np.array([np.where(present, share_paid(triangle.round(4), age), 1) for triangle in triangles])
