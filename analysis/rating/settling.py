"""The one step that makes the months fit to price on: it allows for run-out, and finds the breaks."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.rating.breaks import USE, Break, find_breaks, restate
from analysis.rating.run_out import MATURE, STEEP, Shortfall, complete, cut, find_shortfall
from analysis.rating.services import NEXT, THIS, Scales, UseAndCost
from analysis.results import Answer
from analysis.statistics import divide
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.roles import BOOK, Estimate, Public, Table

MONTHS = Table(
    "The months whose claims are not all in",
    {"month": Public("Its first day"), "known": Estimate("The share of its cost that is in the data")},
    of=BOOK,
)
BREAKS = Table(
    "Each start, stop or jump that is beyond chance and season, and large enough to move the price",
    {
        "service": Public("The service, All services, or a segment"),
        "by": Public("The segment's column"),
        "measure": Public("use, unit cost, or no amounts"),
        "first_month": Public("The first day of its first month"),
        "last_month": Public("And of its last"),
        "ratio": Estimate(
            "The level in those months over that in the others; blank if theirs is nil", step=0.01
        ),
        "effect": Estimate("The share of a year's cost that is at stake", step=0.01),
        "accepted": Public("It is priced as it now stands: accept_breaks names it, or it is a slow start"),
    },
    of=BOOK,
)


@dataclass(frozen=True)
class RunOut(Answer):
    incomplete_months: Annotated[int, Public("Months at the end of the data whose claims are not all in")]
    completed: Annotated[bool, Public("They are completed by chain ladder, and not left out")]
    cost_per_member_month: Annotated[
        float, Estimate("In the profile year, allowing for run-out and the tail")
    ]
    next_cost_per_member_month: Annotated[float, Estimate("The same in the next year")]
    run_out_effect: Annotated[float, Estimate("How much run-out raises the last year's cost a member month")]
    broken: Annotated[bool, Public("There is a break that is not accepted, so there is no price")]
    incomplete: Annotated[pd.DataFrame, MONTHS]
    breaks: Annotated[pd.DataFrame, BREAKS]


@dataclass(frozen=True)
class Settled:
    # For measuring cost: incomplete months are completed, or cut from both cost and cover.
    book: Book
    table: UseAndCost
    # For profiles and scores, which need whole years.
    scales: dict[Period, Scales]
    shortfall: Shortfall
    accepted: list[Break]
    # While there is one of these, there is no price.
    unsettled: list[Break]

    def whole(self, year: Year) -> Year:
        return self.scales[year.period].apply(year)


def _judged(shortfall: Shortfall) -> np.ndarray:
    """The shares known, in the months that say enough to show a break."""
    return np.asarray(
        shortfall.known * (shortfall.share >= MATURE if shortfall.completed else ~shortfall.incomplete)
    )


def _shortfall_and_breaks(
    book: Book, table: UseAndCost, settings: ArchetypeSettings
) -> tuple[Shortfall, list[Break]]:
    """A feed that stops can pass for run-out. But run-out deepens to the last month, and a break is level."""
    shortfall, lasting = find_shortfall(book, table, settings.paid_through), []
    if shortfall.incomplete.any() and not shortfall.completed:
        steps = find_breaks(book, table, np.ones_like(table.use))
        lasting = [each for each in steps if each.lasts and each.months.sum() > STEEP]
    if lasting:
        broken = {each.name for each in lasting}
        sound = ~np.isin(table.services, list(broken)) & broken.issubset(table.services)
        shortfall = find_shortfall(book, table, settings.paid_through, sound)
    found = find_breaks(book, table, _judged(shortfall)) + lasting
    return shortfall, list({(each.name, each.by, each.measure): each for each in found}.values())


def _is_slow_start(found: Break, table: UseAndCost) -> bool:
    """Use that builds up in the first months of the data mirrors run-out, and is made up as that is."""
    later = table.exposure[NEXT].any() and found.months[STEEP:].sum() > 12
    return bool(later and found.measure == USE and found.ratio > 1 and found.months[STEEP] and found.lasts)


def _restated(year: Year, scales: Scales) -> Year:
    if (scaled := scales.apply(year)) is year:
        return year
    moved = np.nan_to_num(divide(scaled.cost, year.cost), nan=1)
    return replace(
        scaled, monthly_cost=year.monthly_cost * moved[:, None], uncovered_cost=year.uncovered_cost * moved
    )


def settle(book: Book, settings: ArchetypeSettings) -> Settled:
    as_read = UseAndCost.of(book)
    shortfall, breaks = _shortfall_and_breaks(book, as_read, settings)
    agreed = set(map(fold, settings.accept_breaks))
    accepted: list[Break] = []
    unsettled: list[Break] = []
    for each in breaks:
        is_settled = fold(each.name) in agreed or _is_slow_start(each, as_read)
        (accepted if is_settled else unsettled).append(each)
    table = restate(as_read, _judged(shortfall), accepted)
    unpaid, years, scales = shortfall.unpaid(table), [], {}
    kept = (table.exposure > 0) & (shortfall.completed | ~shortfall.incomplete)
    for year, months in ((book.this_year, THIS), (book.next_year, NEXT)):
        use, cost = (
            np.nan_to_num(divide(now[:, months].sum(axis=1), was[:, months].sum(axis=1)), nan=1)
            for now, was in ((table.use, as_read.use), (table.cost, as_read.cost))
        )
        made_up = shortfall.scales(table.exposure, months)
        scales[year.period] = Scales(use * made_up, cost * made_up)
        measured = cut(_restated(year, Scales(use, cost)), kept[months])
        years.append(complete(measured, shortfall.known[:, months], unpaid[:, months]))
    to_come = np.nan_to_num(divide(unpaid, table.unit_costs(slice(None))[:, None]))
    table = replace(table, use=table.use + to_come, cost=table.cost + unpaid, exposure=table.exposure * kept)
    return Settled(
        replace(book, this_year=years[0], next_year=years[1]), table, scales, shortfall, accepted, unsettled
    )


def describe_run_out(settled: Settled, unsettled: Book, tail_loads: dict[Period, np.ndarray]) -> RunOut:
    def a_member_month(year: Year) -> float:
        return float(divide(year.cost @ tail_loads[year.period], year.months_covered.sum()))

    this, following, shortfall = settled.book.this_year, settled.book.next_year, settled.shortfall
    last, before = (
        (following, unsettled.next_year) if following.months_covered.any() else (this, unsettled.this_year)
    )
    months = settled.table.months.astype(str)
    breaks = [
        (each.name, each.by, each.measure, *months[each.months][[0, -1]], each.ratio, each.effect, agreed)
        for agreed, found in ((False, settled.unsettled), (True, settled.accepted))
        for each in found
    ]
    return RunOut(
        incomplete_months=int(shortfall.incomplete.sum()),
        completed=shortfall.completed,
        cost_per_member_month=a_member_month(this),
        next_cost_per_member_month=a_member_month(following),
        run_out_effect=float(divide(a_member_month(last), a_member_month(before))) - 1,
        broken=bool(settled.unsettled),
        incomplete=pd.DataFrame({"month": months, "known": shortfall.share})[shortfall.incomplete],
        breaks=pd.DataFrame(breaks, columns=list(BREAKS.columns)).replace(np.inf, np.nan),
    )
