"""The archetypes a year later: their cost over the book's, what persisted, and where members moved."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from analysis.archetypes.capping import Capped
from analysis.archetypes.clustering import crosstab
from analysis.archetypes.grouping import SHORT_HISTORY, Grouping
from analysis.archetypes.groups import high_quantile
from analysis.inputs.encounters.year import Year
from analysis.rating.breaks import Settled
from analysis.results import Answer
from analysis.statistics import divide, significant
from schemas.roles import Count, Estimate, Money, Public, Role, Table, ratio

# The bases: every listed member counts alike, or cost under cover is set against the cover.
A_HEAD, BY_COVER = "member", "covered"
# The chance left beyond each end of an interval.
TAIL = 0.025
ENDS = {"relativity": "Cost over the book's", "lower": "Its 95% low", "upper": "Its 95% high"}
# With less than a quarter of the next year, there is nothing to test against.
FEWEST_MONTHS = 3
# A share of a smaller excess than this would be noise.
LEAST_EXCESS = 0.15
GONE = "No cover"


@dataclass(frozen=True)
class Outcome:
    cost: np.ndarray
    years: np.ndarray

    @classmethod
    def of(cls, year: Year, basis: str, tail_loads: np.ndarray) -> Self:
        """`year` is capped, and the loads put back what the shape of the tail expects above the caps."""
        if basis == BY_COVER:
            cost = np.where(year.months_covered > 0, year.covered_cost, 0)
            return cls(cost * tail_loads, year.months_covered / 12)
        return cls(year.cost * tail_loads, np.full(len(year.cost), year.months_covered.max() / 12))

    @property
    def rate(self) -> float:
        """Cost a year."""
        return float(divide(self.cost.sum(), self.years.sum()))

    def rates(self, labels: np.ndarray, groups: int) -> np.ndarray:
        return divide(np.bincount(labels, self.cost, groups), np.bincount(labels, self.years, groups))

    def at(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.cost[rows], self.years[rows])

    def capped(self, cap: float) -> "Outcome":
        return Outcome(np.minimum(self.cost, cap), self.years)


RELATIVITIES: dict[str, Role] = (
    {
        "exposed": Count("Members with any exposure in the next year"),
        "cost": Money("Their cost in it", of="exposed"),
    }
    | {name: Estimate(meaning, of="exposed") for name, meaning in ENDS.items()}
    | {
        f"capped_{name}": Estimate(f"{meaning}, up to the pooling level", of="exposed")
        for name, meaning in ENDS.items()
    }
)


def usual_cap(outcome: Outcome, min_cell: int) -> tuple[float, int]:
    """A high percentile of the exposed members' cost, to two figures, and which percentile it is."""
    cost = outcome.cost[outcome.years > 0]
    percentile, (high,) = high_quantile(cost, min_cell)
    return float(significant(high if high > 0 else cost.mean(), 2)), percentile


def _margins(cost: np.ndarray, variance: np.ndarray, missed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far below and above a total its gamma interval reaches, on logs. The top adds a missed claim."""

    def quantile(mean: np.ndarray, variance: np.ndarray, share: float) -> np.ndarray:
        shape = mean**2 / np.maximum(variance, 1e-12 * mean**2)
        return np.asarray(mean * gammaincinv(shape, share) / shape)

    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = quantile(cost, variance, TAIL), quantile(cost + missed, variance + missed**2, 1 - TAIL)
        return np.log(cost / low), np.log(high / cost)


def _usual_largest(multiples: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The largest of so many members, as a rule: the mean of the top one in so many."""
    top = np.clip(len(multiples) // np.maximum(members, 1), 1, None)
    highest = np.sort(np.partition(multiples, -top.max())[-top.max() :])[::-1]
    return np.asarray(np.cumsum(highest)[top - 1] / top)


def relativities(outcome: Outcome, labels: np.ndarray, groups: int, cap: float = np.inf) -> pd.DataFrame:
    """With a 95% interval, from those of the group's cost and of the rest of the book's.

    A small group usually lacks the rare claim that its true mean includes, so its own spread is too narrow.
    Each upper end therefore allows for one more claim, sized from the whole book's tail and its own.
    """
    outcome, labels = outcome.capped(cap), labels.astype(np.intp, copy=False)
    exposed, largest = np.bincount(labels[outcome.years > 0], minlength=groups), np.zeros(groups)
    np.maximum.at(largest, labels, np.abs(outcome.cost))
    table = pd.DataFrame({"exposed": exposed, "cost": np.bincount(labels, outcome.cost, groups)})
    # A group with no cost is given next to none, so that it has a log, and could miss an average claimant.
    claims = outcome.cost[outcome.cost > 0]
    cost, claim = np.maximum(table["cost"].to_numpy(), 1e-9 * claims.sum()), divide(claims.sum(), len(claims))
    years = np.bincount(labels, outcome.years, groups)
    rates = divide(table["cost"], years)
    variance = np.bincount(labels, (outcome.cost - np.nan_to_num(rates)[labels] * outcome.years) ** 2, groups)
    multiples = (outcome.cost * np.nan_to_num(divide(1, rates))[labels])[outcome.years > 0]
    missed = np.minimum(rates * _usual_largest(multiples, exposed) + largest, min(cap, 2 * largest.max()))
    missed = np.where(table["cost"] > 0, missed, claim) * (exposed > 0)
    below, above = _margins(cost, variance, missed)
    # The rest of the book could have missed the largest of the other groups' claims.
    second, first = map(float, np.sort(np.append(missed, 0))[-2:])
    others = np.where(missed == first, second, first)
    rest_below, rest_above = _margins(cost.sum() - cost, variance.sum() - variance, others)

    share, relativity = divide(years, years.sum()), divide(rates, outcome.rate)
    cost_share = cost / (cost.sum() or 1)

    def moved(margin: np.ndarray) -> np.ndarray:
        """The relativity if the group's cost moved against the rest's by this much."""
        scale = np.exp(np.where(share < 1 - 1e-9, margin, 0).clip(-50, 50))
        return divide(cost_share * scale / (1 + cost_share * (scale - 1)), share)

    lower, upper = moved(-np.hypot(below, rest_above)), moved(np.hypot(above, rest_below))
    return table.assign(relativity=relativity, lower=lower, upper=upper)


def rate_interval(outcome: Outcome) -> tuple[float, float]:
    """Of the whole book's cost a year."""
    variance = np.sum((outcome.cost - outcome.rate * outcome.years) ** 2)
    below, above = _margins(outcome.cost.sum(), variance, outcome.cost.max())
    return outcome.rate * float(np.exp(-below)), outcome.rate * float(np.exp(above))


def with_capped(outcome: Outcome, labels: np.ndarray, groups: int, cap: float) -> pd.DataFrame:
    capped = relativities(outcome, labels, groups, cap)[list(ENDS)]
    return relativities(outcome, labels, groups).join(capped.add_prefix("capped_"))


KEYS = {"basis": Public("member (a head) or covered (a covered year)"), "archetype": Public("The archetype")}
PRICING = Table(
    "Each archetype's relativities",
    KEYS
    | RELATIVITIES
    | {
        "this_exposed": Count("Members with any exposure in the profile year"),
        "this_relativity": Estimate("The relativity in it", of="this_exposed"),
        "capped_this_relativity": Estimate("The same, up to the pooling level", of="this_exposed"),
        "persists": Estimate("The share of its excess that was still there a year later"),
    },
    within="basis",
)


@dataclass(frozen=True)
class Horizon(Answer):
    has_next_year: Annotated[bool, Public("There is enough of the next year to test against")]
    next_year_begun: Annotated[bool, Public("The data has some of it")]
    whole_years: Annotated[bool, Public("Neither year lacks a month, but for run-out")]
    next_months: Annotated[int, Public("The months of the next year whose cost is used")]


@dataclass(frozen=True)
class NextYear(Answer):
    basis: Annotated[str, Public("The basis that the findings use")]
    cap: Annotated[float, Public("The pooling level: a member's yearly cost above it is spread over all")]
    cap_percentile: Annotated[int | None, Public("The percentile that gave the cap, if the study set none")]
    pricing: Annotated[pd.DataFrame, PRICING]

    @property
    def leading(self) -> pd.DataFrame:
        return on_basis(self.pricing)


def on_basis(table: pd.DataFrame, basis: str | None = None) -> pd.DataFrame:
    """By default, the rows that the findings use."""
    basis = basis or (BY_COVER if BY_COVER in set(table["basis"]) else A_HEAD)
    return table[table["basis"] == basis].reset_index(drop=True)


def check_horizon(grouping: Grouping, settled: Settled) -> Horizon:
    book, following = grouping.book, settled.book.next_year
    months = int(following.covered.any(axis=0).sum())
    claimed = following.cost.sum() > 0 and np.count_nonzero(following.cost) >= grouping.min_cell
    enough = bool(claimed and months >= FEWEST_MONTHS)
    incomplete = int(settled.shortfall.incomplete.sum())
    # Slow payment can leave the very last month all but empty.
    gaps = set(book.next_year.missing_months) - ({12} if incomplete else set())
    unpaid = 0 if settled.shortfall.completed else incomplete
    whole = not gaps and not book.this_year.missing_months and months + unpaid >= 11
    return Horizon(enough, months > 0, enough and whole, months * enough)


def pricing_table(this: Outcome, later: Outcome, labels: np.ndarray, groups: int, cap: float) -> pd.DataFrame:
    """Each year has its own base, which removes trend."""
    table = with_capped(later, labels, groups, cap)
    table["this_exposed"] = np.bincount(labels[this.years > 0], minlength=groups)
    for name, outcome in (("this_relativity", this), ("capped_this_relativity", this.capped(cap))):
        table[name] = divide(outcome.rates(labels, groups), outcome.rate)
    excess = table["this_relativity"] - 1
    return table.assign(persists=((table["relativity"] - 1) / excess).where(excess.abs() >= LEAST_EXCESS))


def check_next_year(grouping: Grouping, settled: Settled, capped: Capped, horizon: Horizon) -> NextYear:
    """Where cover is known it leads, so that a leaver is never a year at no cost."""
    book, names = settled.book, grouping.names
    years = [(year, capped.tail_loads[year.period]) for year in (book.this_year, book.next_year)]
    bases = [A_HEAD] if book.members.cover_from == "assumed" else [A_HEAD, BY_COVER]
    usual, percentile = usual_cap(Outcome.of(book.next_year, bases[-1], years[1][1]), grouping.min_cell)
    cap = grouping.settings.large_claim_cap or usual
    tables = []
    for basis in bases:
        this, later = (Outcome.of(year, basis, loads) for year, loads in years)
        table = pricing_table(this, later, grouping.labels, len(names), cap)
        tables.append(table.assign(archetype=names, basis=basis))
    pricing = pd.concat(tables, ignore_index=True)
    # Part of a year against a whole one is no measure of what persists.
    pricing["persists"] = pricing["persists"].where(
        (pricing["archetype"] != SHORT_HISTORY) & horizon.whole_years
    )
    return NextYear(bases[-1], cap, None if grouping.settings.large_claim_cap else percentile, pricing)


def next_columns(grouping: Grouping, settled: Settled, capped: Capped, horizon: Horizon) -> pd.DataFrame:
    """Those of the table of archetypes."""
    year, true_cost = settled.book.next_year, capped.as_read.next_year.cost
    total = grouping.total(year.cost * np.nan_to_num(divide(true_cost, capped.book.next_year.cost), nan=1))
    priced = Outcome.of(year, BY_COVER, capped.tail_loads[year.period])
    # Part of a year must never be read as a year.
    whole = horizon.next_months == year.period.months
    columns = {
        "covered_members": grouping.total(year.months_covered > 0).astype(int),
        "member_months": grouping.total(year.months_covered),
        "total_allowed": total,
        "mean": total / grouping.sizes if whole else np.nan,
        "mean_so_far": total / grouping.sizes if horizon.has_next_year and not whole else np.nan,
        "median": pd.Series(year.cost).groupby(grouping.labels).median() if whole else np.nan,
        "cost_per_year": priced.rates(grouping.labels, len(total)) if horizon.has_next_year else np.nan,
    }
    return pd.DataFrame(columns).add_prefix("next_")


TRANSITIONS = Table(
    "Members by their archetype in each year",
    {
        "archetype": Public("In the profile year"),
        "next_archetype": Public("In the next, by the same model"),
        "started": Count("Members of the archetype in the profile year"),
        "members": Count("Those who made this move", out_of="started"),
        "share": ratio("Their share", "members", "started"),
    },
)


@dataclass(frozen=True)
class Moves(Answer):
    transitions: Annotated[pd.DataFrame, TRANSITIONS]


def follow_members(grouping: Grouping, following: Year) -> Moves:
    """`following` is the next year, made whole and at the profile year's prices."""
    names = grouping.names
    targets = [*grouping.model.archetypes, SHORT_HISTORY, GONE]
    later = np.where(following.months_covered > 0, grouping.labels_in(following), targets.index(GONE))
    counts = crosstab(grouping.labels, later, (len(names), len(targets)))
    index = pd.MultiIndex.from_product([names, targets], names=["archetype", "next_archetype"])
    table = pd.DataFrame({"members": counts.ravel(), "started": grouping.sizes.repeat(len(targets))}, index)
    reached = counts.any(axis=0) | np.isin(targets, names)
    return Moves(TRANSITIONS.worked(table[np.tile(reached, len(names))].reset_index()))
