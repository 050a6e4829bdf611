"""What members cost in a year, and a group's cost over the book's, with its interval."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from analysis.archetypes.groups import high_quantile
from analysis.inputs.encounters.year import Year
from analysis.statistics import divide, significant
from schemas.roles import Count, Estimate, Money, Role

# The bases: every listed member counts alike, or cost under cover is set against the cover.
A_HEAD, BY_COVER = "member", "covered"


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


# The chance left beyond each end of an interval.
TAIL = 0.025
ENDS = {"relativity": "Cost over the book's", "lower": "Its 95% low", "upper": "Its 95% high"}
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
