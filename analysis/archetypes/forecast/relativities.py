"""A group's cost over the book's, with its interval."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from analysis.arithmetic import divide
from analysis.inputs.encounters.year import Year
from schemas.roles import Count, Estimate, Money, Private, Role

Z95 = 1.959964
TOTALS: dict[str, Role] = {
    "members": Count("Members with any exposure in the next year"),
    "cost": Money("Their cost in it", of="members", largest="largest", capped="capped_relativity"),
    "largest": Private("The costliest member's cost"),
}
_ENDS = {"relativity": "Cost over the book's", "lower": "Its 95% low", "upper": "Its 95% high"}
RELATIVITIES = (
    TOTALS
    | {name: Estimate(meaning, of=("members", "cost")) for name, meaning in _ENDS.items()}
    | {f"capped_{name}": Estimate(f"{meaning}, capped", of="members") for name, meaning in _ENDS.items()}
)
# The bases: every listed member counts as a year, or cost under cover is set against the cover.
A_HEAD, BY_COVER = "member", "covered"


@dataclass(frozen=True)
class Outcome:
    cost: np.ndarray
    years: np.ndarray

    @classmethod
    def of(cls, year: Year, basis: str) -> Self:
        if basis == BY_COVER:
            return cls(year.covered_cost, year.months_covered / 12)
        return cls(year.cost, np.ones(len(year.cost)))

    def at(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.cost[rows], self.years[rows])

    def capped(self, cap: float) -> "Outcome":
        return Outcome(np.minimum(self.cost, cap), self.years)


def high_quantile(values: np.ndarray, min_cell: int) -> tuple[int, np.ndarray]:
    """The 99th percentile of each column, or a lower one where too few members lie above that."""
    percentile = int(np.clip(100 * (1 - (min_cell + 1) / len(values)), 50, 99))
    columns = values.reshape(len(values), -1).T
    return percentile, np.array([np.percentile(column, percentile) for column in columns])


def totals(outcome: Outcome, labels: np.ndarray, groups: int) -> pd.DataFrame:
    largest = np.zeros(groups)
    np.maximum.at(largest, labels, np.abs(outcome.cost))
    members = np.bincount(labels[outcome.years > 0], minlength=groups)
    return pd.DataFrame(
        {"members": members, "cost": np.bincount(labels, outcome.cost, groups), "largest": largest}
    )


def relativities(outcome: Outcome, labels: np.ndarray, groups: int) -> pd.DataFrame:
    """With a 95% interval (delta method, on logs)."""
    by_group, cost, years = partial(np.bincount, labels, minlength=groups), outcome.cost, outcome.years
    costs, exposures = by_group(cost), by_group(years)
    relativity = divide(divide(costs, exposures), divide(costs.sum(), exposures.sum()))
    # Each member's pull on the log of the book's rate, and on that of their own group.
    on_book = cost / (costs.sum() or 1) - years / (exposures.sum() or 1)
    on_group = divide(cost, costs[labels]) - divide(years, exposures[labels])
    variance = by_group((on_group - on_book) ** 2) + (on_book**2).sum() - by_group(on_book**2)
    margin = np.exp(Z95 * np.sqrt(np.maximum(variance, 0)))
    return totals(outcome, labels, groups).assign(
        relativity=relativity, lower=relativity / margin, upper=relativity * margin
    )


def with_capped(outcome: Outcome, labels: np.ndarray, groups: int, cap: float) -> pd.DataFrame:
    capped = relativities(outcome.capped(cap), labels, groups)[list(_ENDS)]
    return relativities(outcome, labels, groups).join(capped.add_prefix("capped_"))
