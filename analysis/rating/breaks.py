"""The one step that makes the months fit to price on: it allows for run-out, and finds the breaks."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from analysis.archetypes.structure import MATERIAL
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.rating.services import (
    ALL,
    MATURE,
    NEXT,
    STEEP,
    THIS,
    Scales,
    Shortfall,
    UseAndCost,
    complete,
    cut,
    find_shortfall,
    share_of_month,
)
from analysis.results import Answer
from analysis.statistics import divide
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.roles import BOOK, Estimate, Public, Table

USE, UNIT_COST, NO_AMOUNTS = "use", "unit cost", "no amounts"
# The whole book, or one part of it, may move by these factors in the ordinary way.
ORDINARY, ORDINARY_PART = 1.1, 1.25
# With no other year to show the season, it may move by this one.
SEASONAL = 2.0
# A rise in all unit costs from one year to the next, up to this factor, is inflation.
MOST_INFLATION = 1.4
# A break goes further than that by so many standard errors.
STANDARD_ERRORS = 3.5
# The weight on a member's own use in the profile year, in what is expected of them.
OWN_USE = 0.8
# Nothing is judged of a segment, or of a service with no amounts, on fewer members than this.
FEWEST_JUDGED = 25
# Every run of months, but for those that begin the data: each of them is the rest of another.
_RUNS = np.array(
    [np.isin(range(24), range(first, end)) for first in range(1, 24) for end in range(first + 1, 25)]
)


@dataclass(frozen=True)
class Break:
    name: str
    measure: str
    # Which of the 24 months it covers, and their level over the other months'.
    months: np.ndarray
    ratio: float
    # The share of a year's cost that is at stake.
    effect: float
    # It runs to the end of the data without fading further, as run-out would.
    lasts: bool
    # The `by` column, if it is a segment's.
    by: str | None = None


@dataclass(frozen=True)
class _Series:
    """One measure of one service or segment, by month: encounters over cover, or cost over encounters."""

    name: str
    measure: str
    amount: np.ndarray
    base: np.ndarray
    # The amount's variance over its mean, and the share of a year's cost that one unit of it is.
    dispersion: float
    worth: float

    @property
    def rates(self) -> np.ndarray:
        return np.nan_to_num(divide(self.amount, self.base))

    def ratio(self, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(
                (inside @ self.amount)
                / (inside @ self.base)
                / (outside @ self.amount)
                * (outside @ self.base)
            )

    def errors(self, inside: np.ndarray, outside: np.ndarray, ordinary: float) -> np.ndarray:
        """How many standard errors one set of months lies above another, beyond an ordinary change."""
        ratio, within, without = self.ratio(inside, outside), inside @ self.amount, outside @ self.amount
        weight = ratio.clip(1 / ordinary, ordinary) * (inside @ self.base)
        expected = (within + without) * divide(weight, weight + outside @ self.base)
        deviance = 2 * (rel_entr(within, expected) + rel_entr(without, within + without - expected))
        return np.nan_to_num(np.sign(ratio - 1) * np.sqrt(divide(deviance.clip(0), self.dispersion)))

    def find(self, ordinary: float, rest: "_Series | None" = None) -> Break | None:
        """The run of months that differs most from the others, and from the same months of the other year.

        A segment must also differ from the `rest` of the book.
        """
        present = self.base > 0
        inside, outside = _RUNS & present, ~_RUNS & present
        paired = inside & np.roll(outside, 12, axis=1)
        by_season = self.errors(paired, np.roll(paired, 12, axis=1), ordinary)
        tests = [
            self.errors(inside, outside, ordinary),
            np.where(paired.any(axis=1), by_season, self.errors(inside, outside, SEASONAL)),
        ]
        if rest:
            tests.append(replace(self, base=self.base * rest.rates).errors(inside, outside, ordinary))
        levels = [divide(months @ self.amount, months @ self.base) for months in (inside, outside)]
        effect = abs(levels[0] - levels[1]) * np.minimum(inside @ self.base, outside @ self.base) * self.worth
        found = (np.min(tests * np.sign(tests[0]), axis=0) > STANDARD_ERRORS) & (effect >= MATERIAL)
        if not found.any():
            return None
        best = np.argmax(abs(self.errors(inside, outside, 1)) * found)
        last = np.flatnonzero(present)[-2:]
        lasts = inside[best, last[-1]] and self.rates[last].mean() * ORDINARY_PART >= levels[0][best]
        ratio = self.ratio(inside[best], outside[best])
        return Break(self.name, self.measure, inside[best], float(ratio), effect[best], bool(lasts))


def _dispersions(counts: list[np.ndarray], costs: list[np.ndarray]) -> tuple[float, float]:
    """Of use and of cost, from the members' two years, since one member's encounters come together."""
    change, cost = counts[1].astype(float) - counts[0], sum(each.sum() for each in costs)
    encounters = sum(each.sum() for each in counts)
    residuals = [
        paid - used * np.nan_to_num(divide(paid.sum(), used.sum())) for used, paid in zip(counts, costs)
    ]
    of_cost = divide(sum(each @ each for each in residuals), cost)
    # Even a fixed fee changes now and then.
    return np.fmax(divide(change @ change, encounters), 1), np.fmax(of_cost, divide(cost, 20 * encounters))


def _weighted_cover(book: Book) -> list[np.ndarray]:
    """For each month, every member's cover times their use in the profile year, against the average's.

    So it is no break when the heaviest users leave. A joiner counts as average.
    """
    year = book.this_year
    use = year.counts.sum(axis=0) * (year.months_covered > 0)
    weights = np.nan_to_num(
        divide(use, year.months_covered * divide(use.sum(), year.months_covered.sum())), nan=1
    )
    # A member who used nothing in one year is still expected to use something in the next.
    weights = (OWN_USE * weights + 1 - OWN_USE).astype(np.float32)
    shares = [weights * share_of_month(each).astype(np.float32) for each in (year, book.next_year)]
    return [
        each.covered[:, month] * share
        for each, share in zip((year, book.next_year), shares)
        for month in range(12)
    ]


def _by_segment(book: Book, levels: pd.Series, cover: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Use, cost and cover by month, for each segment that is large enough to move the price."""
    codes, names = levels.cat.codes.to_numpy(np.intp), levels.cat.categories
    if not len(large := np.flatnonzero(np.bincount(codes) >= max(FEWEST_JUDGED, MATERIAL * len(codes) / 2))):
        return {}
    years = book.this_year, book.next_year
    use, cost = (
        [*years[0].monthly_use.T, *years[1].monthly_use.T],
        [*years[0].monthly_cost.T, *years[1].monthly_cost.T],
    )
    totals = np.array([[np.bincount(codes, month) for month in months] for months in (use, cost, cover)])
    return {str(names[at]): totals[:, :, at] for at in large}


def _inflation(table: UseAndCost, dispersions: list[tuple[float, float]]) -> float:
    """The services' median rise, by precision, between first quarters: a later jump leaves those alone."""
    rises = divide(table.unit_costs(slice(12, 15)), table.unit_costs(slice(3)))
    precision = divide(table.cost.sum(axis=1), [of_cost for _, of_cost in dispersions])
    if not (known := (rises > 0) & (precision > 0)).any():
        return 1
    middle = np.quantile(rises[known], 0.5, weights=precision[known], method="inverted_cdf")
    return float(np.clip(middle, 1, MOST_INFLATION))


def _price_index(services: list[_Series]) -> _Series:
    """All services' unit costs together, weighted by precision, so that admissions do not drown them."""
    amount, base, worth = np.zeros(24), np.zeros(24), 0.0
    for each in (each for each in services if each.amount.sum() > 0 and each.dispersion > 0):
        amount += each.amount / each.dispersion
        base += each.base * each.amount.sum() / each.base.sum() / each.dispersion
        worth += each.worth * each.amount.sum()
    return _Series(ALL, UNIT_COST, amount, base, 1, float(divide(worth, amount.sum())))


def find_breaks(book: Book, table: UseAndCost, known: np.ndarray) -> list[Break]:
    """`known` is the share of each service's claims that is in, by month. Zero leaves the month unjudged.

    Segments are judged first, then the whole book, then each service, allowing for what has been found.
    """
    years, judged = (book.this_year, book.next_year), known.any(axis=0) * (table.exposure > 0)
    dispersions = [
        _dispersions([year.counts[at] for year in years], [year.service_cost[at] for year in years])
        for at in range(len(table.services))
    ]
    prices, days = np.repeat([1, _inflation(table, dispersions)], 12), table.months.days_in_month.to_numpy()
    yearly_cost = divide(table.cost.sum(axis=0) @ judged, judged.sum() / 12)
    allowed_for = {USE: np.ones(24), UNIT_COST: prices}

    def series(name: str, totals: np.ndarray, dispersions: tuple[float, float]) -> list[_Series]:
        use, cost, members = totals.clip(0) * judged
        worth, unit_cost = float(divide(1, yearly_cost)), float(divide(cost.sum(), use.sum()))
        return [
            _Series(name, USE, use, members * days * allowed_for[USE], dispersions[0], unit_cost * worth),
            _Series(name, UNIT_COST, cost * (use > 0), use * allowed_for[UNIT_COST], dispersions[1], worth),
        ]

    def allow_for(found: Break, part: _Series, whole: _Series) -> None:
        excess = part.amount - part.base * divide(part.amount @ ~found.months, part.base @ ~found.months)
        ratio = np.nan_to_num(divide(whole.amount, whole.amount - excess), nan=1)
        allowed_for[found.measure] = allowed_for[found.measure] * np.where(found.months, ratio, 1)

    cover = _weighted_cover(book)
    exposure = np.array([month.sum(dtype=float) for month in cover])
    share_known = np.nan_to_num(divide(table.use.sum(axis=1) @ known, table.use.sum()))
    everyone = np.array([table.use.sum(axis=0), table.cost.sum(axis=0), exposure])
    is_in = np.array([np.ones(24), np.ones(24), share_known])
    usual = _dispersions([year.counts.sum(axis=0) for year in years], [year.cost for year in years])
    breaks = []
    for by, levels in book.members.segments.items():
        for name, totals in _by_segment(book, levels, cover).items():
            views = (series(name, each * is_in, usual) for each in (totals, everyone - totals, everyone))
            for part, rest, whole in zip(*views):
                if found := part.find(ORDINARY_PART, rest):
                    breaks.append(replace(found, by=str(by)))
                    allow_for(found, part, whole)

    def by_service() -> list[list[_Series]]:
        totals = np.stack([table.use, table.cost, exposure * known], axis=1)
        return [series(*each) for each in zip(table.services, totals, dispersions)]

    for whole, *parts in zip(series(ALL, everyone * is_in, usual), *by_service()):
        index = whole if whole.measure == USE else _price_index(parts)
        if (found := index.find(ORDINARY)) and _is_general(found, parts):
            breaks.append(found)
            allow_for(found, index, index)
    breaks += [found for both in by_service() for each in both if (found := each.find(ORDINARY_PART))]
    users = np.logical_or(*(year.counts for year in years)).sum(axis=1)
    unpriced = np.flatnonzero((users >= FEWEST_JUDGED) & (abs(table.cost).sum(axis=1) < 1e-6))
    return breaks + [Break(table.services[at], NO_AMOUNTS, judged, 0, np.nan, False) for at in unpriced]


def _is_general(found: Break, services: list[_Series]) -> bool:
    """Most services show at least half of it, so it is not one large service's."""
    ratios = np.array([each.ratio(found.months, ~found.months) for each in services])
    moved = (ratios[~np.isnan(ratios)] - 1) / (found.ratio - 1) > 0.5
    return bool(len(moved) > 2 and moved.mean() > 0.5)


def restate(table: UseAndCost, known: np.ndarray, accepted: list[Break]) -> UseAndCost:
    """The table as if each service had always stood as it does now. A segment's break is for its renewal."""
    use, cost = table.use.copy(), table.cost.copy()
    last = np.flatnonzero(known.any(axis=0) * table.exposure)[-1]
    for found in (each for each in accepted if each.by is None and each.measure != NO_AMOUNTS):
        now = found.months == found.months[last]
        rows = [at for at, name in enumerate(table.services) if found.name in (name, ALL)]
        base = (table.member_days * known if found.measure == USE else use)[rows]
        for amounts in (use, cost) if found.measure == USE else (cost,):
            level = divide((amounts[rows] * (base > 0)) @ now, base @ now)[:, None]
            amounts[rows] = np.where(now | (base == 0) | np.isnan(level), amounts[rows], level * base)
    return replace(table, use=use, cost=cost)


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
    book: Book, table: UseAndCost, settings: ArchetypeSettings, season: np.ndarray | float
) -> tuple[Shortfall, list[Break]]:
    """A feed that stops can pass for run-out. But run-out deepens to the last month, and a break is level."""
    shortfall, lasting = find_shortfall(book, table, settings.paid_through), []
    if shortfall.incomplete.any() and not shortfall.completed:
        steps = find_breaks(book, table, season * np.ones_like(table.use))
        lasting = [each for each in steps if each.lasts and each.months.sum() > STEEP]
    if lasting:
        broken = {each.name for each in lasting}
        sound = ~np.isin(table.services, list(broken)) & broken.issubset(table.services)
        shortfall = find_shortfall(book, table, settings.paid_through, sound)
    found = find_breaks(book, table, season * _judged(shortfall)) + lasting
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


def settle(book: Book, settings: ArchetypeSettings, season: np.ndarray | float = 1) -> Settled:
    """`season` is each service's usual level by month, for a book that has no other year to show it."""
    as_read = UseAndCost.of(book)
    shortfall, breaks = _shortfall_and_breaks(book, as_read, settings, season)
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
