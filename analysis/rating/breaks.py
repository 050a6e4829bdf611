"""The one step that makes the months fit to price on: it allows for run-out, and finds the breaks."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from analysis.archetypes.preparation import Capped
from analysis.archetypes.structure import MATERIAL
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.rating import services
from analysis.rating.services import ALL, MATURE, NEXT, STEEP, THIS, Shortfall, UseAndCost, share_of_month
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
# What is expected of a member is their own use, with so many months of the average member's.
AVERAGE_MONTHS = 3
# Nothing is judged of a segment, or of a service with no amounts, on fewer members than this.
FEWEST_JUDGED = 25
# Every run of months, but for those that begin the data: each of them is the rest of another.
_RUNS = np.array([np.isin(range(24), range(*ends)) for ends in combinations(range(1, 25), 2)])


@dataclass(frozen=True)
class Break:
    name: str
    # The `by` column, if it is a segment's.
    by: str | None
    measure: str
    # Which of the 24 months it covers, and their level over the other months'.
    months: np.ndarray
    ratio: float
    # The share of a year's cost that is at stake.
    effect: float
    # It runs to the end of the data without fading further, as run-out would.
    lasts: bool
    accepted: bool = False


@dataclass(frozen=True)
class Series:
    """One measure of one service or segment, by month: encounters over cover, or cost over encounters."""

    name: str
    by: str | None
    measure: str
    amount: np.ndarray
    base: np.ndarray
    # The amount's variance over its mean, and the share of a year's cost that one unit of it is.
    dispersion: float
    worth: float

    def over(self, usual: np.ndarray) -> "Series":
        return replace(self, base=self.base * usual)

    def level(self, months: np.ndarray) -> np.ndarray:
        return divide(months @ self.amount, months @ self.base)

    def ratio(self, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.level(inside) / self.level(outside))

    def errors(self, inside: np.ndarray, outside: np.ndarray, ordinary: float) -> np.ndarray:
        """How many standard errors one set of months lies above another, beyond an ordinary change."""
        ratio, within, without = self.ratio(inside, outside), inside @ self.amount, outside @ self.amount
        weight = ratio.clip(1 / ordinary, ordinary) * (inside @ self.base)
        expected = (within + without) * divide(weight, weight + outside @ self.base)
        deviance = 2 * (rel_entr(within, expected) + rel_entr(without, within + without - expected))
        return np.nan_to_num(np.sign(ratio - 1) * np.sqrt(divide(deviance.clip(0), self.dispersion)))

    def find(self, ordinary: float, rest: np.ndarray | None = None) -> Break | None:
        """The run of months that differs most from the others, and from the same months of the other year.

        A segment must also differ from the monthly levels of the `rest` of the book.
        """
        present = self.base > 0
        inside, outside = _RUNS & present, ~_RUNS & present
        paired = inside & np.roll(outside, 12, axis=1)
        by_season = self.errors(paired, np.roll(paired, 12, axis=1), ordinary)
        by_season = np.where(paired.any(axis=1), by_season, self.errors(inside, outside, SEASONAL))
        tests = [self.errors(inside, outside, ordinary), by_season]
        if rest is not None:
            tests.append(self.over(rest).errors(inside, outside, ordinary))
        shorter = np.minimum(inside @ self.base, outside @ self.base)
        effect = abs(self.level(inside) - self.level(outside)) * shorter * self.worth
        found = (np.min(tests * np.sign(tests[0]), axis=0) > STANDARD_ERRORS) & (effect >= MATERIAL)
        if not found.any():
            return None
        best = np.argmax(abs(self.errors(inside, outside, 1)) * found)
        months, last = inside[best], np.flatnonzero(present)[-2:]
        fades = (self.amount[last] / self.base[last]).mean() * ORDINARY_PART < self.level(months)
        lasts = months[last[-1]] and not fades
        ratio = float(self.ratio(months, outside[best]))
        return Break(self.name, self.by, self.measure, months, ratio, effect[best], bool(lasts))

    def moved_by(self, part: "Series", months: np.ndarray) -> np.ndarray:
        """The factor by which a break in a part of this series moves it, by month."""
        excess = part.amount - part.base * part.level(~months)
        return np.where(months, divide(self.amount, self.amount - excess, 1), 1)


def _search(whole: Series, segments: list[Series], parts: list[Series], usual: np.ndarray) -> list[Break]:
    """Segments are judged first, then the whole book, then each service, allowing for what has been found."""
    breaks = []
    for segment in segments:
        rest = divide(whole.amount - segment.amount, (whole.base - segment.base) * usual, 0)
        if found := segment.over(usual).find(ORDINARY_PART, rest):
            breaks.append(found)
            usual = usual * whole.moved_by(segment.over(usual), found.months)
    whole = (whole if whole.measure == USE else _price_index(parts)).over(usual)
    if found := whole.find(ORDINARY):
        # It is the whole book's, and not one large service's, if most services show at least half of it.
        ratios = np.array([each.over(usual).ratio(found.months, ~found.months) for each in parts])
        moved = (ratios[~np.isnan(ratios)] - 1) / (found.ratio - 1) > 0.5
        if len(moved) > 2 and moved.mean() > 0.5:
            breaks.append(found)
            usual = usual * whole.moved_by(whole, found.months)
    return breaks + [found for each in parts if (found := each.over(usual).find(ORDINARY_PART))]


def _price_index(parts: list[Series]) -> Series:
    """All services' unit costs together, weighted by precision, so that admissions do not drown them."""
    amount, base, worth = np.zeros(24), np.zeros(24), 0.0
    for each in (each for each in parts if each.amount.sum() > 0 and each.dispersion > 0):
        amount += each.amount / each.dispersion
        base += each.base * each.amount.sum() / each.base.sum() / each.dispersion
        worth += each.worth * each.amount.sum()
    return Series(ALL, None, UNIT_COST, amount, base, 1, float(divide(worth, amount.sum())))


def _dispersions(book: Book, services: slice) -> tuple[float, float]:
    """Of use and of cost, from the members' two years, since one member's encounters come together."""
    counts = np.array([year.counts[services].sum(axis=0) for year in (book.this_year, book.next_year)])
    costs = np.array([year.service_cost[services].sum(axis=0) for year in (book.this_year, book.next_year)])
    of_use = divide(np.sum(np.diff(counts, axis=0) ** 2.0), counts.sum())
    residuals = costs - counts * divide(costs.sum(axis=1), counts.sum(axis=1), 0)[:, None]
    # Even a fixed fee changes now and then.
    least = divide(costs.sum(), 20 * counts.sum())
    return np.fmax(of_use, 1), np.fmax(divide(np.sum(residuals**2), costs.sum()), least)


def _by_month(book: Book, segments: np.ndarray) -> np.ndarray:
    """Use, cost and cover, by segment and month.

    Cover is weighted by the use to expect of the member, so it is no break when the heaviest users leave.
    """
    months, totals = book.this_year.months_covered, []
    use = book.this_year.counts.sum(axis=0) * (months > 0)
    expected = (divide(use * months.sum(), use.sum(), 0) + AVERAGE_MONTHS) / (months + AVERAGE_MONTHS)
    for year in (book.this_year, book.next_year):
        weights = expected * share_of_month(year)
        for used, cost, covered in zip(year.monthly_use.T, year.monthly_cost.T, year.covered.T):
            totals.append([np.bincount(segments, each) for each in (used, cost, covered * weights)])
    return np.transpose(totals)


def find_breaks(book: Book, table: UseAndCost, known: np.ndarray) -> list[Break]:
    """`known` is the share of each service's claims that is in, by month. Zero leaves the month unjudged."""
    judged, days = known.any(axis=0) * (table.exposure > 0), table.months.days_in_month.to_numpy()
    worth = float(divide(judged.sum() / 12, table.cost.sum(axis=0) @ judged))

    def measures(name: str, by: str | None, totals: np.ndarray, dispersions: tuple) -> list[Series]:
        use, cost, members = totals.clip(0) * judged
        unit_cost = float(divide(cost.sum(), use.sum()))
        return [
            Series(name, by, USE, use, members * days, dispersions[0], unit_cost * worth),
            Series(name, by, UNIT_COST, cost * (use > 0), use, dispersions[1], worth),
        ]

    cover, parts = _by_month(book, np.zeros(len(book.this_year.cost), int))[0, 2], []
    for at, totals in enumerate(np.stack([table.use, table.cost, cover * known], axis=1)):
        parts.append(measures(table.services[at], None, totals, _dispersions(book, slice(at, at + 1))))
    is_in = np.array([np.ones(24), np.ones(24), divide(table.use.sum(axis=1) @ known, table.use.sum(), 0)])
    usual = _dispersions(book, slice(None))
    whole = measures(ALL, None, is_in * [table.use.sum(axis=0), table.cost.sum(axis=0), cover], usual)
    segments = []
    for by, levels in book.members.segments.items():
        codes = levels.cat.codes.to_numpy(int)
        # Only a segment that is large enough to move the price.
        if len(large := np.flatnonzero(np.bincount(codes) >= max(FEWEST_JUDGED, MATERIAL * len(codes) / 2))):
            for name, totals in zip(levels.cat.categories[large], _by_month(book, codes)[large]):
                segments.append(measures(str(name), str(by), totals * is_in, usual))
    breaks = []
    for at, level in enumerate([np.ones(24), _inflation(table, [each[1].dispersion for each in parts])]):
        breaks += _search(whole[at], [each[at] for each in segments], [each[at] for each in parts], level)
    users = np.logical_or(book.this_year.counts, book.next_year.counts).sum(axis=1)
    unpriced = np.flatnonzero((users >= FEWEST_JUDGED) & (abs(table.cost).sum(axis=1) < 1e-6))
    return breaks + [Break(table.services[at], None, NO_AMOUNTS, judged, 0, np.nan, False) for at in unpriced]


def _inflation(table: UseAndCost, dispersions: list[float]) -> np.ndarray:
    """The services' median rise, by precision, between first quarters: a later jump leaves those alone."""
    rises = divide(table.unit_costs(slice(12, 15)), table.unit_costs(slice(3)))
    precision, middle = divide(table.cost.sum(axis=1), dispersions), 1.0
    if (known := (rises > 0) & (precision > 0)).any():
        middle = np.quantile(rises[known], 0.5, weights=precision[known], method="inverted_cdf")
    return np.repeat([1, np.clip(middle, 1, MOST_INFLATION)], 12)


def restate(table: UseAndCost, known: np.ndarray, breaks: list[Break]) -> UseAndCost:
    """As if each service with a break had always stood as it does now. A segment has its renewal."""
    use, cost = table.use.copy(), table.cost.copy()
    last = np.flatnonzero(known.any(axis=0) * table.exposure)[-1]
    for found in (each for each in breaks if not each.by and each.measure != NO_AMOUNTS):
        now = found.months == found.months[last]
        rows = [at for at, name in enumerate(table.services) if found.name in (name, ALL)]
        base = (table.member_days * known if found.measure == USE else use)[rows]
        for amounts in (use, cost) if found.measure == USE else (cost,):
            level = divide((amounts[rows] * (base > 0)) @ now, base @ now)[:, None]
            amounts[rows] = np.where(now | (base == 0) | np.isnan(level), amounts[rows], level * base)
    return replace(table, use=use, cost=cost)


@dataclass(frozen=True)
class Settled:
    capped: Capped
    # The profile year and the next, for measuring cost: incomplete months are completed, or left out.
    years: list[Year]
    table: UseAndCost
    # For profiles and scores, which need whole years: what multiplies each service's use, and its cost.
    scales: dict[Period, np.ndarray]
    shortfall: Shortfall
    breaks: list[Break]

    @property
    def unsettled(self) -> list[Break]:
        """While there is one of these, there is no price."""
        return [each for each in self.breaks if not each.accepted]

    def whole(self, year: Year) -> Year:
        return services.scaled(year, *self.scales[year.period])


def settle(capped: Capped, settings: ArchetypeSettings, season: np.ndarray | float = 1) -> Settled:
    """`season` is each service's usual level by month, for a book that has no other year to show it."""
    book, as_read = capped.book, UseAndCost.of(capped.book)
    shortfall, found = services.find_shortfall(book, as_read, settings.paid_through), []
    if not shortfall.completed:
        all_in = np.ones_like(as_read.use)
        # A break can pass for run-out, or hide it. But run-out deepens to the end, and a break is level.
        found = find_breaks(book, as_read, season * all_in)
        lasting = [each for each in found if each.lasts and each.months.sum() > STEEP]
        shortfall = services.find_shortfall(book, restate(as_read, all_in, lasting), settings.paid_through)
        found = lasting if shortfall.incomplete.any() else found
    # Only the months that say enough to show a break.
    known = shortfall.known * (shortfall.share >= MATURE if shortfall.completed else ~shortfall.incomplete)
    if shortfall.incomplete.any():
        found = find_breaks(book, as_read, season * known) + found
    distinct = {(each.name, each.by, each.measure): each for each in found}.values()
    breaks = [replace(each, accepted=_is_accepted(each, as_read, settings)) for each in distinct]

    table = restate(as_read, known, [each for each in breaks if each.accepted])
    unpaid, years, scales = shortfall.unpaid(table), [], {}
    kept = (table.exposure > 0) & (shortfall.completed | ~shortfall.incomplete)
    for year, span in ((book.this_year, THIS), (book.next_year, NEXT)):
        now, was = (np.sum([each.use[:, span], each.cost[:, span]], axis=2) for each in (table, as_read))
        restated = divide(now, was, 1)
        scales[year.period] = restated * shortfall.scales(table, span)
        years.append(_measured(year, restated, kept[span], shortfall.known[:, span], unpaid[:, span]))
    to_come = divide(unpaid, table.unit_costs(slice(None))[:, None], 0)
    table = replace(table, use=table.use + to_come, cost=table.cost + unpaid, exposure=table.exposure * kept)
    return Settled(capped, years, table, scales, shortfall, breaks)


def _is_accepted(found: Break, table: UseAndCost, settings: ArchetypeSettings) -> bool:
    """Use that builds up in the first months of the data mirrors run-out, and is made up as that is."""
    from_the_start = table.exposure[NEXT].any() and found.months[STEEP] and found.months[STEEP:].sum() > 12
    slow_start = from_the_start and found.measure == USE and found.ratio > 1 and found.lasts
    return bool(slow_start or fold(found.name) in map(fold, settings.accept_breaks))


def _measured(year: Year, factors: np.ndarray, kept: np.ndarray, known: np.ndarray, due: np.ndarray) -> Year:
    """The `kept` months' cost and cover, restated by these `factors`.

    Each service's cost that is `due` goes to those covered in the months concerned, by their use of it.
    """
    moved, covered = divide(services.scaled(year, *factors).cost, year.cost, 1), year.covered & kept
    cost = moved * (year.cost if kept.all() else year.monthly_cost @ kept)
    for counts, seen, to_come in zip(year.counts, known, due):
        if to_come.any():
            weight = divide(counts * (covered @ to_come), covered @ seen, 0) / to_come.sum()
            cost += to_come.sum() * divide(weight, weight.sum(), 0)
    uncovered = moved * year.monthly_cost.sum(axis=1, where=~year.covered & kept)
    months = share_of_month(year) * covered.sum(axis=1)
    return replace(year, cost=cost, uncovered_cost=uncovered, months_covered=months, covered=covered)


MONTHS = {"month": Public("Its first day"), "known": Estimate("The share of its cost that is in the data")}
BREAKS = {
    "service": Public("The service, All services, or a segment"),
    "by": Public("The segment's column"),
    "measure": Public("use, unit cost, or no amounts"),
    "first_month": Public("The first day of its first month"),
    "last_month": Public("And of its last"),
    "ratio": Estimate("The level in those months over that in the others; blank if theirs is nil", step=0.01),
    "effect": Estimate("The share of a year's cost that is at stake", step=0.01),
    "accepted": Public("It is priced as it now stands: accept_breaks names it, or it is a slow start"),
}


@dataclass(frozen=True)
class RunOut(Answer):
    incomplete_months: Annotated[int, Public("Months at the end of the data whose claims are not all in")]
    completed: Annotated[bool, Public("They are completed by chain ladder, and not left out")]
    cost_per_member_month: Annotated[float, Estimate("In the profile year, with run-out and the tail")]
    next_cost_per_member_month: Annotated[float, Estimate("The same in the next year")]
    run_out_effect: Annotated[float, Estimate("How much run-out raises the last year's cost a member month")]
    broken: Annotated[bool, Public("There is a break that is not accepted, so there is no price")]
    incomplete: Annotated[pd.DataFrame, Table("The months whose claims are not all in", MONTHS, of=BOOK)]
    breaks: Annotated[pd.DataFrame, Table("Each start, stop or jump that moves the price", BREAKS, of=BOOK)]


def describe_run_out(settled: Settled) -> RunOut:
    def a_member_month(year: Year) -> float:
        return float(divide(year.cost @ settled.capped.tail_loads[year.period], year.months_covered.sum()))

    (this, following), book, shortfall = settled.years, settled.capped.book, settled.shortfall
    last, before = (following, book.next_year) if following.months_covered.any() else (this, book.this_year)
    months, breaks = settled.table.months.astype(str), []
    for each in settled.breaks:
        ends = months[each.months][[0, -1]]
        breaks.append((each.name, each.by, each.measure, *ends, each.ratio, each.effect, each.accepted))
    return RunOut(
        incomplete_months=int(shortfall.incomplete.sum()),
        completed=shortfall.completed,
        cost_per_member_month=a_member_month(this),
        next_cost_per_member_month=a_member_month(following),
        run_out_effect=float(divide(a_member_month(last), a_member_month(before))) - 1,
        broken=bool(settled.unsettled),
        incomplete=pd.DataFrame({"month": months, "known": shortfall.share})[shortfall.incomplete],
        breaks=pd.DataFrame(breaks, columns=list(BREAKS)).replace(np.inf, np.nan),
    )
