"""Caps the few largest people's amounts, so that nothing that is published or adopted depends on them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.statistics import divide

# In each year, so many people's largest claims are capped, and then so many people's totals.
PEOPLE_CAPPED = 5
# The tail is fitted to this many of the costliest members.
TAIL_MEMBERS = 60
# The shape of a health book's generalised Pareto tail, before its own members are seen: mean and spread.
USUAL_SHAPE, SHAPE_SPREAD = 0.2, 0.1


@dataclass(frozen=True)
class Caps:
    """The most that counts of one claim, and of one member's year."""

    claim: float
    member: float


@dataclass(frozen=True)
class Capped:
    book: Book
    as_read: Book
    caps: dict[Period, Caps]
    # For a price: what multiplies each member's capped cost, to allow for what the tail puts above the caps.
    tail_loads: dict[Period, np.ndarray]


def cap_book(book: Book) -> Capped:
    years, caps, loads, payments = [], {}, {}, book.payments
    for year in (*book.earlier, book.this_year, book.next_year):
        capped, caps[year.period] = cap_year(year)
        years.append(capped)
        loads[year.period] = _tail_loads(capped.cost, capped.cost < year.cost)
        if payments is not None:
            payments = _less_excess(payments, year, caps[year.period].claim, book.categories)
    shown = replace(book, earlier=years[:-2], this_year=years[-2], next_year=years[-1], payments=payments)
    return Capped(shown, book, caps, loads)


def cap_year(year: Year, caps: Caps | None = None) -> tuple[Year, Caps]:
    """By default, each cap is the amount of the next person after the largest few.

    Claims go first: the largest claim need not belong to one of the costliest members.
    """
    claim_cap = caps.claim if caps else _next_largest(year.largest.groupby("member")["amount"].max())
    claims = _excess(year, claim_cap)
    member, service, month = (claims[name].to_numpy() for name in ("member", "service", "month"))
    by_service, by_month = year.service_cost.copy(), year.monthly_cost.copy("K")
    table, cost = year.monthly_service_cost.copy(), year.cost.copy()
    places = (service, member), (member, month), (service, month), member
    for amounts, cells in zip((by_service, by_month, table, cost), places):
        np.subtract.at(amounts, cells, claims["amount"].to_numpy())
        # Or the last bits would still depend on the claim.
        amounts[cells] = amounts[cells].round(6)

    member_cap = caps.member if caps else _next_largest(cost)
    over = np.flatnonzero(cost > member_cap)
    kept = member_cap / cost[over]
    table -= (by_service[:, over] * (1 - kept) / cost[over]) @ by_month[over]
    by_service[:, over] *= kept
    by_month[over] *= kept[:, None]
    cost[over] = member_cap
    uncovered, changed = year.uncovered_cost.copy(), np.union1d(member, over)
    uncovered[changed] = (by_month[changed] * ~year.covered[changed]).sum(axis=1)
    year = replace(year, cost=cost, uncovered_cost=uncovered, service_cost=by_service, monthly_cost=by_month)
    return replace(year, monthly_service_cost=table), Caps(claim_cap, member_cap)


def _next_largest(amounts: np.ndarray | pd.Series) -> float:
    largest = np.sort(amounts[amounts > 0])[-PEOPLE_CAPPED - 1 :]
    return float(largest[0]) if len(largest) else 0.0


def _excess(year: Year, cap: float) -> pd.DataFrame:
    """The claims over the cap, with the part that is over it. What was refunded is not taken off twice."""
    net = np.minimum(year.largest["amount"], year.cost[year.largest["member"]])
    return year.largest.assign(amount=net - cap)[net > cap]


def _less_excess(payments: pd.DataFrame, year: Year, cap: float, services: list[str]) -> pd.DataFrame:
    claims = _excess(year, cap)
    excess = {
        "category": np.array(services)[claims["service"]],
        "service_month": year.period.month_starts[claims["month"]],
        "paid_date": claims["paid_date"].to_numpy(),
        "allowed": -claims["amount"].to_numpy(),
    }
    return pd.concat([payments, pd.DataFrame(excess)], ignore_index=True)


def _tail_loads(cost: np.ndarray, capped: np.ndarray) -> np.ndarray:
    """A generalised Pareto tail is fitted to the costliest members, with the capped ones as censored.

    Each of those is then expected to have cost their capped amount plus the tail's mean excess there.
    """
    loads, claimed = np.ones(len(cost)), np.sort(cost[cost > 0])
    if not capped.any():
        return loads
    threshold = claimed[-min(TAIL_MEMBERS, (len(claimed) + 1) // 2)]
    in_tail = cost > threshold
    excess, seen = cost[in_tail] - threshold, ~capped[in_tail]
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
