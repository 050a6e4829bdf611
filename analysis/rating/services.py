"""Use and cost by service and month: the one table behind run-out, breaks, the exhibit and the trend."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import pandas as pd

from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import THIN, Year
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import BOOK, Count, Estimate, Public, Table

THIS, NEXT = slice(12), slice(12, 24)
ALL, OTHER = "All services", "Other services"
_RATES = {
    "service": Public("The service. Those with few users are pooled."),
    "users": Count("Members who used it in that year"),
    "use_per_1000": Estimate("Encounters a year for each 1,000 members", of="users"),
    "unit_cost": Estimate("The capped cost of one", of="users"),
    "cost_per_member_month": Estimate("Capped cost a member month", of="users"),
}
SERVICES = Table("Use and cost by service and year", {"year": Public("The year")} | _RATES, within="year")
BY_MONTH = Table(
    "Capped cost a member month, by service and month, allowing for run-out",
    {
        "service": _RATES["service"],
        "month": Public("Its first day"),
        "users": Count("Members who used it in that month, at the least"),
        "cost_per_member_month": Estimate("Capped cost a member month", of="users"),
    },
    of=BOOK,
)


@dataclass(frozen=True)
class ServiceUse(Answer):
    services: Annotated[pd.DataFrame, SERVICES]
    service_months: Annotated[pd.DataFrame, BY_MONTH]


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
        use, cost = (
            np.hstack([year.monthly_counts for year in years]).astype(float),
            np.hstack([year.monthly_service_cost for year in years]),
        )
        exposure = np.concatenate([share_of_month(year) @ year.covered for year in years])
        months = years[0].period.month_starts.append(years[1].period.month_starts)
        if has_months(book):
            exposure[
                _last_whole_month(book, months, np.nan_to_num(divide(use.sum(axis=0), exposure))) + 1 :
            ] = 0
        else:
            for year in (THIS, NEXT):
                shares = np.nan_to_num(divide(exposure[year], exposure[year].sum()))
                use[:, year], cost[:, year] = (
                    np.outer(each[:, year].sum(axis=1), shares) for each in (use, cost)
                )
        return cls(book.categories, months, use, cost, exposure)

    @property
    def member_days(self) -> np.ndarray:
        return np.asarray(self.exposure * self.months.days_in_month)

    def unit_costs(self, months: slice = THIS) -> np.ndarray:
        return np.nan_to_num(divide(self.cost[:, months].sum(axis=1), self.use[:, months].sum(axis=1)))

    def growth(self) -> tuple[float, float]:
        """In cost a member month, and in use at the profile year's prices, over months that both have."""
        both = np.tile((self.exposure[THIS] > 0) & (self.exposure[NEXT] > 0), 2)
        kept = both if both.any() else self.exposure > 0
        before, after = (
            np.array([self.cost.sum(axis=0), self.unit_costs() @ self.use])[:, year]
            @ kept[year]
            / (self.exposure[year] @ kept[year])
            for year in (THIS, NEXT)
        )
        in_cost, in_use = np.nan_to_num(divide(after, before), nan=1)
        return float(in_cost), float(in_use) or 1.0


@dataclass(frozen=True)
class Scales:
    """What multiplies each service's encounters and cost, for every member alike."""

    use: np.ndarray
    cost: np.ndarray

    def apply(self, year: Year) -> Year:
        """For profiles and scores: the members' months are left as they were."""
        if (self.use == 1).all() and (self.cost == 1).all():
            return year
        counts = year.counts * self.use[:, None].astype(np.float32)
        by_service = year.service_cost * self.cost[:, None]
        return replace(year, counts=counts, service_cost=by_service, cost=by_service.sum(axis=0))


def share_of_month(year: Year) -> np.ndarray:
    """1 for each member, unless cover is given only as a number of months, which is spread over the year."""
    return np.nan_to_num(divide(year.months_covered, year.covered.sum(axis=1)))


def has_months(book: Book) -> bool:
    """Dates that give only the year or the quarter show no monthly pattern."""
    return bool(np.count_nonzero(book.this_year.daily) > 4 or book.this_year.missing_months)


def _last_whole_month(book: Book, months: pd.DatetimeIndex, use: np.ndarray) -> int:
    """Not a month with next to no use, nor one that the extract was cut inside, by date of service."""
    if not use[THIS].any():
        return len(months) - 1
    last = int(np.flatnonzero(use >= THIN * np.median(use[THIS][use[THIS] > 0]))[-1])
    days = np.flatnonzero(pd.concat([book.this_year.daily, book.next_year.daily]))
    silence = (months[last] + pd.DateOffset(months=1) - pd.Timestamp(book.last_day)).days
    unpaid = book.paid_through and (book.paid_through - book.last_day).days < 31
    return last - bool(use[:last].any() and not unpaid and silence > 2 + 2 * np.diff(days).max(initial=0))


def describe_services(book: Book, table: UseAndCost, min_cell: int) -> ServiceUse:
    """`table` allows for run-out and for accepted breaks already."""
    years = {THIS.start or 0: book.this_year, NEXT.start: book.next_year}
    used = {first: year.counts > 0 for first, year in years.items()}
    named = np.logical_or(*used.values()).sum(axis=1) >= min_cell
    groups = {name: np.arange(len(named)) == at for at, name in enumerate(table.services) if named[at]}
    groups |= ({} if named.all() else {OTHER: ~named}) | {ALL: np.ones_like(named)}
    yearly = []
    monthly: list[tuple] = []
    for first, year in years.items():
        months = first + np.flatnonzero(table.exposure[first : first + 12])
        exposure = table.exposure[months]
        for name, services in groups.items() if len(months) else ():
            use, cost = (each[services][:, months].sum(axis=0) for each in (table.use, table.cost))
            users = int(used[first][services].any(axis=0).sum())
            rates = divide(
                [12_000 * use.sum(), cost.sum(), cost.sum()], [exposure.sum(), use.sum(), exposure.sum()]
            )
            yearly.append((year.period.label, name, users, *rates))
            # Members are not counted by service and month, so this is the month's share of the year's.
            fewest = np.ceil(users * np.nan_to_num(divide(use, use.sum()))).astype(int)
            monthly += zip([name] * len(months), table.months[months].astype(str), fewest, cost / exposure)
    return ServiceUse(
        pd.DataFrame(yearly, columns=list(SERVICES.columns)),
        pd.DataFrame(monthly, columns=list(BY_MONTH.columns)),
    )
