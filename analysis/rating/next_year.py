"""The archetypes a year later: their cost over the book's, what persisted, and where members moved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from analysis.archetypes.grouping import SHORT_HISTORY, Grouping
from analysis.archetypes.groups import high_percentile
from analysis.inputs.encounters.year import Year
from analysis.rating.breaks import Settled
from analysis.rating.services import scaled
from analysis.results import Answer
from analysis.statistics import divide, significant
from schemas.roles import Count, Estimate, Money, Public, Role, Table, ratio

# The bases: every listed member counts alike, or cost under cover is set against the cover.
A_HEAD, BY_COVER = "member", "covered"
ENDS = {"relativity": "Cost over the book's", "lower": "Its 95% low", "upper": "Its 95% high"}
# With less than a quarter of the next year, there is nothing to test against.
FEWEST_MONTHS = 3
# A share of a smaller excess than this would be noise.
LEAST_EXCESS = 0.15
RELATIVITIES: dict[str, Role] = {
    "exposed": Count("Members with any exposure in the next year"),
    "cost": Money("Their cost in it", of="exposed"),
    **{name: Estimate(meaning, of="exposed") for name, meaning in ENDS.items()},
    **{f"capped_{name}": Estimate(f"{ENDS[name]}, up to the pooling level", of="exposed") for name in ENDS},
}


@dataclass(frozen=True)
class Outcome:
    """Each member's cost in a year, and their exposure."""

    cost: np.ndarray
    years: np.ndarray

    @property
    def rate(self) -> float:
        """Cost a year."""
        return float(divide(self.cost.sum(), self.years.sum()))

    def rates(self, labels: np.ndarray, groups: int) -> np.ndarray:
        return divide(np.bincount(labels, self.cost, groups), np.bincount(labels, self.years, groups))

    def mean_of(self, values: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
        """In each group, weighted by exposure."""
        return Outcome(values * self.years, self.years).rates(labels, groups)

    def at(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.cost[rows], self.years[rows])

    def capped(self, cap: float) -> "Outcome":
        return Outcome(np.minimum(self.cost, cap), self.years)

    def usual_cap(self, min_cell: int) -> float:
        """A high percentile of the exposed members' cost, to two figures."""
        cost = self.cost[self.years > 0]
        high = np.percentile(cost, high_percentile(len(cost), min_cell))
        return float(significant(high if high > 0 else cost.mean(), 2))


def margins(cost: np.ndarray, variance: np.ndarray, missed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far a total's 95% gamma interval reaches below and above, on logs. The top adds a missed claim."""

    def quantile(mean: np.ndarray, variance: np.ndarray, share: float) -> np.ndarray:
        shape = mean**2 / np.maximum(variance, 1e-12 * mean**2)
        return np.asarray(mean * gammaincinv(shape, share) / shape)

    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = quantile(cost, variance, 0.025), quantile(cost + missed, variance + missed**2, 0.975)
        return np.log(cost / low), np.log(high / cost)


def relativities(outcome: Outcome, labels: np.ndarray, groups: int, cap: float = np.inf) -> pd.DataFrame:
    """With a 95% interval, from those of the group's cost and of the rest of the book's.

    A small group usually lacks the rare claim that its true mean includes, so its own spread is too narrow.
    Each upper end therefore allows for one more claim, sized from the whole book's tail and its own.
    """
    outcome, labels = outcome.capped(cap), labels.astype(np.intp, copy=False)
    exposed, largest = np.bincount(labels[outcome.years > 0], minlength=groups), np.zeros(groups)
    np.maximum.at(largest, labels, np.abs(outcome.cost))
    total, years = np.bincount(labels, outcome.cost, groups), np.bincount(labels, outcome.years, groups)
    rates, claims = divide(total, years), outcome.cost[outcome.cost > 0]
    variance = np.bincount(labels, (outcome.cost - np.nan_to_num(rates)[labels] * outcome.years) ** 2, groups)
    # The largest of so many members is, as a rule, the mean of the book's top one in so many.
    multiples = np.sort((outcome.cost * divide(1, rates, 0)[labels])[outcome.years > 0])[::-1]
    top = len(multiples) // np.maximum(exposed, 1)
    missed = np.minimum(rates * multiples.cumsum()[top - 1] / top + largest, min(cap, 2 * largest.max()))
    # A group with no cost is given next to none, so that it has a log, and could miss an average claimant.
    missed = np.where(total > 0, missed, divide(claims.sum(), len(claims))) * (exposed > 0)
    cost = np.maximum(total, 1e-9 * claims.sum())
    below, above = margins(cost, variance, missed)
    # The rest of the book could have missed the largest of the other groups' claims.
    second, first = np.sort(np.append(missed, 0))[-2:].tolist()
    others = np.where(missed == first, second, first)
    rest_below, rest_above = margins(cost.sum() - cost, variance.sum() - variance, others)
    share, cost_share = divide(years, years.sum()), cost / (cost.sum() or 1)
    table = pd.DataFrame({"exposed": exposed, "cost": total, "relativity": divide(rates, outcome.rate)})
    for end, margin in {"lower": -np.hypot(below, rest_above), "upper": np.hypot(above, rest_below)}.items():
        # The relativity if the group's cost moved against the rest's by this much.
        scale = np.exp(np.where(share < 1 - 1e-9, margin, 0).clip(-50, 50))
        table[end] = divide(cost_share * scale / (1 + cost_share * (scale - 1)), share)
    return table


def with_capped(outcome: Outcome, labels: np.ndarray, groups: int, cap: float) -> pd.DataFrame:
    capped = relativities(outcome, labels, groups, cap)[list(ENDS)]
    return relativities(outcome, labels, groups).join(capped.add_prefix("capped_"))


@dataclass(frozen=True)
class Horizon(Answer):
    has_next_year: Annotated[bool, Public("There is enough of the next year to test against")]
    next_year_begun: Annotated[bool, Public("The data has some of it")]
    whole_years: Annotated[bool, Public("Neither year lacks a month, but for run-out")]
    next_months: Annotated[int, Public("The months of the next year whose cost is used")]


class FollowUp:
    """The grouped members, followed into the next year. `later` is their cost in it, as it is priced."""

    def __init__(self, grouping: Grouping, settled: Settled) -> None:
        self.grouping, self.settled, book = grouping, settled, grouping.book
        # Where cover is known it leads, so that a leaver is never a year at no cost.
        self.basis = A_HEAD if book.members.cover_from == "assumed" else BY_COVER
        self.later = self.outcome(following := settled.years[1])
        # What turns each member's capped cost in that year back into the true amount.
        self.true_loads = divide(settled.capped.as_read.next_year.cost, book.next_year.cost, 1)

        months, shortfall = int(following.covered.any(axis=0).sum()), settled.shortfall
        claimed = following.cost.sum() > 0 and np.count_nonzero(following.cost) >= grouping.min_cell
        enough = bool(claimed and months >= FEWEST_MONTHS)
        # Slow payment can leave the very last month all but empty.
        gaps = set(book.next_year.missing_months) - ({12} if shortfall.incomplete.any() else set())
        unpaid = 0 if shortfall.completed else shortfall.incomplete.sum()
        whole = not gaps and not book.this_year.missing_months and months + unpaid >= 11
        self.horizon = Horizon(enough, months > 0, enough and whole, months * enough)

    def outcome(self, year: Year, loads: np.ndarray | int | None = None) -> Outcome:
        """`year` is capped. By default, the loads put back what the tail expects above the caps."""
        loads = self.settled.capped.tail_loads[year.period] if loads is None else loads
        if self.basis == BY_COVER:
            return Outcome(year.covered_cost * (year.months_covered > 0) * loads, year.months_covered / 12)
        return Outcome(year.cost * loads, np.full(len(year.cost), year.months_covered.max() / 12))

    @cached_property
    def cap(self) -> float:
        """The pooling level."""
        return self.grouping.settings.large_claim_cap or self.later.usual_cap(self.grouping.min_cell)


PRICING = {
    "basis": Public("member (a head) or covered (a covered year)"),
    "archetype": Public("The archetype"),
    **RELATIVITIES,
    "this_exposed": Count("Members with any exposure in the profile year"),
    "this_relativity": Estimate("The relativity in it", of="this_exposed"),
    "persists": Estimate("The share of its excess that was still there a year later"),
}


@dataclass(frozen=True)
class NextYear(Answer):
    basis: Annotated[str, Public("Covered where cover is known, and else member")]
    cap: Annotated[float, Public("The pooling level: a member's yearly cost above it is spread over all")]
    pricing: Annotated[pd.DataFrame, Table("Each archetype's relativities", PRICING)]


def check_next_year(follow: FollowUp) -> NextYear:
    """Each year has its own base, which removes trend."""
    this = follow.outcome(follow.settled.years[0])
    labels, names = follow.grouping.labels, follow.grouping.names
    table = with_capped(follow.later, labels, len(names), follow.cap)
    table["this_exposed"] = np.bincount(labels[this.years > 0], minlength=len(names))
    table["this_relativity"] = divide(this.rates(labels, len(names)), this.rate)
    excess = table["this_relativity"] - 1
    # Part of a year against a whole one is no measure of what persists.
    measured = (excess.abs() >= LEAST_EXCESS) & (table.index < follow.grouping.k) & follow.horizon.whole_years
    table["persists"] = ((table["relativity"] - 1) / excess).where(measured)
    return NextYear(follow.basis, follow.cap, table.assign(archetype=names, basis=follow.basis))


def next_columns(follow: FollowUp) -> pd.DataFrame:
    """Those of the table of archetypes."""
    grouping, year, horizon = follow.grouping, follow.settled.years[1], follow.horizon
    total, priced = grouping.total(year.cost * follow.true_loads), follow.later
    # Part of a year must never be read as a year.
    whole = horizon.next_months == year.period.months
    columns = {
        "covered_members": grouping.total(year.months_covered > 0).astype(int),
        "member_months": grouping.total(year.months_covered),
        "total_allowed": total,
        "mean": total / grouping.total() if whole else np.nan,
        "mean_so_far": total / grouping.total() if horizon.has_next_year and not whole else np.nan,
        "median": pd.Series(year.cost).groupby(grouping.labels).median() if whole else np.nan,
        "cost_per_year": priced.rates(grouping.labels, len(total)) if horizon.has_next_year else np.nan,
    }
    return pd.DataFrame(columns).add_prefix("next_")


TRANSITIONS = {
    "archetype": Public("In the profile year"),
    "next_archetype": Public("In the next, by the same model"),
    "started": Count("Members of the archetype in the profile year"),
    "members": Count("Those who made this move", out_of="started"),
    "share": ratio("Their share", "members", "started"),
}


@dataclass(frozen=True)
class Moves(Answer):
    transitions: Annotated[pd.DataFrame, Table("Members by their archetype in each year", TRANSITIONS)]


def follow_members(follow: FollowUp) -> Moves:
    """The next year is made whole, and put at the profile year's prices."""
    grouping, (in_cost, in_use) = follow.grouping, follow.settled.table.growth()
    year = scaled(follow.settled.whole(grouping.book.next_year), 1, in_use / in_cost)
    labels = grouping.model.assign(year, grouping.book.categories)
    labels[year.months_covered == 0] = grouping.k + 1
    later = pd.Categorical.from_codes(labels, [*grouping.model.archetypes, SHORT_HISTORY, "No cover"])
    table = grouping.count_by("next_archetype", later)
    table = table[table["next_archetype"].isin([*grouping.names, *later.unique()])]
    table["started"] = table.groupby("archetype")["members"].transform("sum")
    return Moves(table.assign(share=table["members"] / table["started"]))
