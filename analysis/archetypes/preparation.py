"""What comes before clustering: the caps, the profiles, and who has enough history.

The few largest people's amounts are capped, so that nothing that is published or adopted depends on them.
This loads no statistical library, since `check` uses it too.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.statistics import divide, stream
from schemas.archetypes import ArchetypeSettings

# In each year, so many people's largest claims are capped, and then so many people's totals.
PEOPLE_CAPPED = 5
# The tail is fitted to this many of the costliest members.
TAIL_MEMBERS = 60
# The shape of a health book's generalised Pareto tail, before its own members are seen: mean and spread.
USUAL_SHAPE, SHAPE_SPREAD = 0.2, 0.1
# The members on whom k-means tries its starts.
STARTS = 20_000


@dataclass(frozen=True)
class Capped:
    book: Book
    as_read: Book
    # The most that counts of one `claim`, and of one `member`'s cost, in the profile year.
    caps: dict[str, float]
    # For a price: what multiplies each member's capped cost, to allow for what the tail puts above the caps.
    tail_loads: dict[Period, np.ndarray]


def cap_book(book: Book) -> Capped:
    as_read = [*book.earlier, book.this_year, book.next_year]
    years, caps = zip(*map(cap_year, as_read))
    loads = {year.period: tail_loads(year.cost, year.cost < true.cost) for year, true in zip(years, as_read)}
    payments = book.payments
    if payments is not None:
        # The chain ladder must not see the excess either, so it is paid back.
        claims = pd.concat(_excess(year, cap["claim"]) for year, cap in zip(as_read, caps))
        claims["category"], claims["allowed"] = np.take(book.categories, claims["service"]), -claims["amount"]
        payments = pd.concat([payments, claims[list(payments)]], ignore_index=True)
    shown = replace(book, earlier=list(years[:-2]), this_year=years[-2], next_year=years[-1])
    return Capped(replace(shown, payments=payments), book, caps[-2], loads)


def cap_year(year: Year, claim: float | None = None, member: float | None = None) -> tuple[Year, dict]:
    """The year, and its caps. By default, each is the amount of the next person after the largest few.

    Claims go first: the largest claim need not belong to one of the costliest members.
    """
    claim = claim or _next_largest(year.largest.groupby("member")["amount"].max())
    claims = _excess(year, claim)
    who, service, month = claims[["member", "service", "month"]].to_numpy().T
    by_service, by_month = year.service_cost.copy(), year.monthly_cost.copy("K")
    table, cost = year.monthly_service_cost.copy(), year.cost.copy()
    places = (service, who), (who, month), (service, month), who
    for amounts, cells in zip((by_service, by_month, table, cost), places):
        np.subtract.at(amounts, cells, claims["amount"].to_numpy())
        # Or the last bits would still depend on the claim.
        amounts[cells] = amounts[cells].round(6)

    member = member or _next_largest(cost)
    over = np.flatnonzero(cost > member)
    kept = member / cost[over]
    table -= (by_service[:, over] * (1 - kept) / cost[over]) @ by_month[over]
    by_service[:, over] *= kept
    by_month[over] *= kept[:, None]
    cost[over] = member
    uncovered, changed = year.uncovered_cost.copy(), np.union1d(who, over)
    uncovered[changed] = (by_month[changed] * ~year.covered[changed]).sum(axis=1)
    year = replace(year, cost=cost, uncovered_cost=uncovered, service_cost=by_service, monthly_cost=by_month)
    return replace(year, monthly_service_cost=table), {"claim": claim, "member": member}


def _next_largest(amounts: np.ndarray | pd.Series) -> float:
    largest = np.sort(amounts[amounts > 0])[-PEOPLE_CAPPED - 1 :]
    return float(largest[0]) if len(largest) else 0.0


def _excess(year: Year, cap: float) -> pd.DataFrame:
    """The claims over the cap, with the part that is over it. What was refunded is not taken off twice."""
    net = np.minimum(year.largest["amount"], year.cost[year.largest["member"]])
    months = year.period.month_starts[year.largest["month"]]
    return year.largest.assign(amount=net - cap, service_month=months)[net > cap]


def tail_loads(cost: np.ndarray, capped: np.ndarray) -> np.ndarray:
    """A generalised Pareto tail is fitted to the costliest members, with the capped ones as censored.

    Each of those is then expected to have cost their capped amount plus the tail's mean excess there.
    """
    loads, claimed = np.ones(len(cost)), np.sort(cost[cost > 0])
    threshold = claimed[len(claimed) // 2 :][-TAIL_MEMBERS:].min(initial=np.inf)
    excess, seen = cost[cost > threshold] - threshold, ~capped[cost > threshold]
    if not seen.any():
        return loads
    # Axes: shape, scale, member.
    shape = np.linspace(0.01, 0.6, 60)[:, None, None]
    scale = excess.mean() * np.geomspace(0.2, 5, 200)[:, None]
    likelihood = -(np.log1p(shape * excess / scale) * (1 / shape + seen) + seen * np.log(scale)).sum(axis=2)
    posterior = likelihood - ((shape[:, 0] - USUAL_SHAPE) / SHAPE_SPREAD) ** 2 / 2
    weights = np.exp(posterior - posterior.max())[..., None]
    mean_excess = (scale + shape * np.maximum(cost[capped] - threshold, 0)) / (1 - shape)
    loads[capped] += divide((weights * mean_excess).sum(axis=(0, 1)) / weights.sum(), cost[capped])
    return loads


def profiles(counts: np.ndarray, cost: np.ndarray, months: np.ndarray) -> np.ndarray:
    """A row a member: a count per service, then cost, then active months. A net refund counts as no cost."""
    table = np.empty((len(cost), len(counts) + 2))
    table[:, :-2], table[:, -2], table[:, -1] = counts.T, np.maximum(cost, 0), months
    return table


def sample_rows(size: int, limit: int, seed: int) -> np.ndarray:
    if size <= limit:
        return np.arange(size)
    return np.sort(stream(seed, "sample").choice(size, limit, replace=False))


def months_needed(book: Book, settings: ArchetypeSettings) -> float:
    """`min_months`, in proportion if the year itself lacks some."""
    return settings.min_months * book.this_year.months_of_data / 12


def refuse_too_few(book: Book, settings: ArchetypeSettings) -> None:
    year, needed = book.this_year, months_needed(book, settings)
    # The cap can make a few profiles alike.
    year = cap_year(year)[0] if len(year.cost) < STARTS else year
    rows = np.flatnonzero(year.months_covered >= needed)
    everyone, rows = len(rows) == len(year.cost), rows[sample_rows(len(rows), STARTS, settings.seed)]
    table = profiles(year.counts[:, rows], year.cost[rows], year.active_months[rows])
    distinct = len(np.unique(table, axis=0)) if (year.cost[rows] > 0).any() else min(len(rows), 1)
    if distinct < max(settings.k or 0, 3):
        who = "The members" if everyone else f"The members with at least {needed:g} months of cover"
        raise StudyError(
            f"{who} have only {distinct} distinct profiles in {year.period.label}, too few for "
            f"{settings.k or 'any'} archetypes.{'' if everyone else ' Check year, or lower min_months.'}"
        )
