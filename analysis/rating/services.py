"""Use and cost by service and month: the one table behind run-out, breaks, the exhibit and the trend."""

from dataclasses import dataclass, replace
from datetime import date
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
# A month with less than this share of its cost paid is incomplete, if this share of a year's is unpaid.
COMPLETE, NEGLIGIBLE = 0.98, 0.005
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
# The months before it are short too while they fall this far below the usual.
STILL_SHORT = 0.03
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

    def seasons(self) -> np.ndarray:
        """Each service's use in January to December, over its average. A month with no data is average."""
        use, days = self.use * (self.exposure > 0), self.member_days
        rates = divide(use[:, THIS] + use[:, NEXT], days[THIS] + days[NEXT])
        levels = np.nan_to_num(divide(rates, use.sum(axis=1, keepdims=True) / days.sum()), nan=1)
        return np.roll(levels, self.months[0].month - 1, axis=1)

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


@dataclass(frozen=True)
class Shortfall:
    """`known` is the share of each service's claims that is in, by month, and `share` that of all cost."""

    known: np.ndarray
    share: np.ndarray
    incomplete: np.ndarray
    # By chain ladder. Otherwise the incomplete months are left out.
    completed: bool

    def scales(self, exposure: np.ndarray, months: slice) -> np.ndarray:
        """What makes each service's claims up to a whole year's."""
        known, members = self.known[:, months], exposure[months]
        if not members @ (1 - known.min(axis=0)) > NEGLIGIBLE * members.sum():
            return np.ones(len(known))
        return np.asarray(1 / np.maximum(known @ members / members.sum(), LEAST_KNOWN))

    def unpaid(self, table: UseAndCost) -> np.ndarray:
        """The cost still to come. An immature month's comes from the last year's average, as in Cape Cod."""
        recent = np.flatnonzero(table.exposure)[-12:]
        usual = divide(
            table.cost[:, recent].sum(axis=1), (self.known * table.exposure)[:, recent].sum(axis=1)
        )
        ultimate = np.where(
            self.known >= MATURE, divide(table.cost, self.known), usual[:, None] * table.exposure
        )
        return np.asarray(np.nan_to_num(ultimate * (1 - self.known)) * self.completed)


def find_shortfall(
    book: Book, table: UseAndCost, paid_through: date | None, judged: np.ndarray | None = None
) -> Shortfall:
    """`paid_through` is the study's setting. Only the `judged` services can show use tailing off."""
    spend = table.unit_costs() * table.use.sum(axis=1)
    mix, ladder = np.nan_to_num(divide(spend, spend.sum())), _chain_ladder(book, table)
    if ladder is not None:
        unpaid = mix @ (1 - ladder)
        if unpaid.sum() / 12 >= NEGLIGIBLE and unpaid.max() > 1 - COMPLETE:
            return Shortfall(ladder, 1 - unpaid, unpaid > 1 - COMPLETE, completed=True)
    at = np.flatnonzero(table.exposure)
    use, days, ends = table.use[:, at], table.member_days[at], table.months[at] + pd.DateOffset(months=1)
    short = 0
    if pd.Timestamp(book.last_day) < ends[-1] + pd.DateOffset(months=STEEP):
        short = months_tailing_off(use if judged is None else use * judged[:, None], table.unit_costs(), days)
    # Paid dates that show nothing outstanding overrule the setting, but not a fall in use.
    if paid_through and ladder is None:
        unpaid_from = pd.Timestamp(paid_through) + pd.Timedelta(days=1)
        short = max(short, int((ends + pd.DateOffset(months=STEEP) > unpaid_from).sum()))
    known, incomplete = np.ones_like(table.use), np.zeros(len(table.months), bool)
    if has_months(book) and (short := min(short, len(at) - 1)):
        known[:, at[-short:]] = np.nan_to_num(_over_usual(use, days), nan=1)[:, -short:].clip(0, 1)
        incomplete[at[-short:]] = True
    return Shortfall(known, mix @ known, incomplete, completed=False)


def share_paid(triangle: np.ndarray, age: np.ndarray) -> np.ndarray:
    """For each month of service, from payments by month of service and of delay, and each month's age."""
    paid = triangle.cumsum(axis=1)
    seen = age[:, None] > np.arange(paid.shape[1] - 1)
    growth = divide((paid[:, :-1] * seen).sum(axis=0), (paid[:, 1:] * seen).sum(axis=0))
    growth = np.where((seen.sum(axis=0) >= FEWEST_MONTHS) & np.isfinite(growth), growth, 1)
    by_age = np.append(np.cumprod(growth[::-1])[::-1], 1)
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
    months, present, valuation = len(table.months), table.exposure > 0, pd.Timestamp(book.paid_through)
    starts = pd.DatetimeIndex([table.months[0] + pd.DateOffset(months=n) for n in range(3 * months)])
    latest = starts.searchsorted(valuation, "right") - 1
    # Months of payment are counted back from the valuation, so that the last is as long as the others.
    after = valuation + pd.Timedelta(days=1)
    cuts = pd.DatetimeIndex([after - pd.DateOffset(months=latest - n) for n in range(latest)])
    rows = rows[rows["service_month"].isin(table.months[present]) & rows["category"].isin(table.services)]
    service, month = (
        pd.Index(table.services).get_indexer(rows["category"]),
        starts.get_indexer(rows["service_month"]),
    )
    delay = np.clip(cuts.searchsorted(rows["paid_date"], "right") - month, 0, months - 1)
    triangles = np.zeros((len(table.services), months, months))
    np.add.at(triangles, (service, month, delay), rows["allowed"])
    age = np.where(present, latest - np.arange(months), -1)
    return np.array([np.where(present, share_paid(triangle.round(4), age), 1) for triangle in triangles])


def _usual_months(months: int) -> slice:
    """The six months before any that run-out could reach, or as many as there are."""
    stop = max(months - LONGEST, STEEP)
    return slice(max(stop - 6, 0), stop)


def _over_usual(use: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Each month's use over the usual for its exposure. The last axis is the month."""
    usual = _usual_months(len(exposure))
    return divide(use / exposure, use[..., usual].sum(axis=-1, keepdims=True) / exposure[usual].sum())


def _expected_last(level: np.ndarray) -> float:
    """But for run-out. A steady fall is a change in the members, and last year's dip is a season."""
    before = np.arange(len(level))[-12:-STEEP]
    trend = np.polyval(np.polyfit(before, level[before], 1), len(level) - 1) if len(before) >= 6 else 1
    season = divide(level[-13], level[-24:-18].mean()) if len(level) >= 24 else 1
    return float(min(trend, 1) * np.nan_to_num(season, nan=1).clip(0.5, 1))


def _short_months(counts: np.ndarray, weights: np.ndarray, exposure: np.ndarray) -> int:
    use, usual = weights @ counts, _usual_months(len(exposure))
    if not use[usual].sum() > 0:
        return 0
    level = _over_usual(use, exposure)
    by_chance = np.sqrt(weights**2 @ counts[:, usual].mean(axis=1)) / use[usual].mean()
    noise = max(by_chance, np.diff(level[usual]).std() / 2**0.5)
    if _expected_last(level) - level[-1] < max(SHORTFALL, DEVIATIONS * noise):
        return 0
    return int(np.cumprod(level[::-1] < 1 - STILL_SHORT).sum())


def months_tailing_off(counts: np.ndarray, prices: np.ndarray, exposure: np.ndarray) -> int:
    """`counts` is service by month, to the last month with data, and `exposure` the member days in each.

    Costly services are paid slowest, but are noisiest. So encounters are judged by number, at their usual
    price, and half way between.
    """
    if len(exposure) <= STEEP:
        return 0
    short = max(_short_months(counts, prices**power, exposure) for power in (0, 0.5, 1))
    # The month before is taken as short too: chance hides a small shortfall.
    return short and min(short + 1, LONGEST, len(exposure) - STEEP)


def cut(year: Year, kept: np.ndarray) -> Year:
    """The year with only the `kept` months' cost and cover."""
    if kept.all():
        return year
    covered = year.covered & kept
    return replace(
        year,
        cost=year.monthly_cost @ kept,
        uncovered_cost=(year.monthly_cost * (~year.covered & kept)).sum(axis=1),
        months_covered=share_of_month(year) * covered.sum(axis=1),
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
