"""Profiles, their scaling, the model that gives each its archetype, and the members so grouped."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin

from analysis.archetypes.eligibility import sample_rows
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.roles import Count, Public, Role, Table

COST, MONTHS = -2, -1
SHORT_HISTORY = "Short history"
# The log of one plus a cost depends on its unit, so cost is counted in steps of the book's own.
STEPS_IN_MEDIAN = 2000


def profiles(counts: np.ndarray, cost: np.ndarray, months: np.ndarray) -> np.ndarray:
    """A row a member: a count per category, then cost, then active months. A net refund counts as no cost."""
    table = np.empty((len(cost), len(counts) + 2))
    table[:, :COST], table[:, COST], table[:, MONTHS] = counts.T, np.maximum(cost, 0), months
    return table


def feature_names(categories: list[str]) -> list[str]:
    fixed = ["Total allowed", "Active months"]
    shown = [name[0].upper() + name[1:] if name.islower() else name for name in categories]
    return [f"{name} (visits)" if name in fixed else name for name in shown] + fixed


def cost_step(table: np.ndarray) -> float:
    """A fixed fraction of the median claimant's cost."""
    cost = table[:, COST]
    return float(np.median(cost[cost > 0])) / STEPS_IN_MEDIAN


def in_steps(table: np.ndarray, step: float) -> np.ndarray:
    """A copy that is the same in any currency."""
    return np.asarray(table / np.append(np.ones(table.shape[1] - 2), [step, 1]))


def logged(table: np.ndarray, step: float) -> np.ndarray:
    values = in_steps(table, step)
    return np.log1p(values, out=values)


def standardise(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In place, to spare a copy of a large book. Also returns the means and standard deviations."""
    mean = values.mean(axis=0)
    values -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    spread[spread < 1e-9] = 1
    values /= spread
    return values, mean, spread


def log_standardised(table: np.ndarray) -> np.ndarray:
    return standardise(np.log1p(table))[0]


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray(pairwise_distances_argmin(points, centres), np.int8)


@dataclass(frozen=True)
class MemberModel:
    """All that scoring needs, in plain numbers. Features are the categories, cost and active months."""

    year: int | str
    categories: list[str]
    archetypes: list[str]
    mean: list[float]
    spread: list[float]
    centres: list[list[float]]
    shares: list[float]
    cost_unit: float
    min_months: float

    def profiles(self, year: Year, categories: list[str]) -> np.ndarray:
        """Any book's year, in the model's columns. A category that the model lacks has no column."""
        counts = dict(zip(map(fold, categories), year.counts))
        known = [counts.get(fold(name), np.zeros(len(year.cost), np.int32)) for name in self.categories]
        return profiles(np.array(known), year.cost, year.active_months)

    def scale(self, table: np.ndarray) -> np.ndarray:
        scaled = logged(table, self.cost_unit)
        scaled -= self.mean
        scaled /= self.spread
        return scaled

    def assign(self, table: np.ndarray, months_covered: np.ndarray) -> np.ndarray:
        """Each member's place in `archetypes`, or one past the last for a short history."""
        labels = nearest(self.scale(table), np.array(self.centres))
        labels[months_covered < self.min_months] = len(self.archetypes)
        return labels

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(**{each.name: stored[each.name] for each in fields(cls)})


ARCHETYPE = Public("The archetype")


def by_archetype(meaning: str, **columns: Role) -> Table:
    """Declares a table with a row for each archetype."""
    return Table(meaning, {"archetype": ARCHETYPE, "members": Count("Its members"), **columns}, of="members")


@dataclass(frozen=True)
class Grouping:
    """`profiles` and `labels` have a row for every listed member. A label is a place in `names`.

    The first `k` names are the archetypes. If any member has too little cover, a last one is their class.
    """

    book: Book
    settings: ArchetypeSettings
    min_cell: int
    model: MemberModel
    profiles: np.ndarray
    labels: np.ndarray

    @property
    def k(self) -> int:
        return len(self.model.archetypes)

    @cached_property
    def clustered(self) -> np.ndarray:
        return self.labels < self.k

    @property
    def names(self) -> list[str]:
        return self.model.archetypes if self.clustered.all() else [*self.model.archetypes, SHORT_HISTORY]

    @property
    def features(self) -> list[str]:
        return feature_names(self.model.categories)

    @cached_property
    def rare(self) -> np.ndarray:
        """For each feature, whether it is a service with too few users to be named."""
        users = [np.count_nonzero(counts[self.clustered]) for counts in self.profiles.T[:COST]]
        return np.append(np.less(users, self.min_cell), [False, False])

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.names))

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of the members' values for each of `names`."""
        return np.bincount(self.labels, values, len(self.names))

    def table(self, **columns: Any) -> pd.DataFrame:
        return pd.DataFrame({"archetype": self.names, "members": self.sizes, **columns})

    def archetype_table(self, **columns: Any) -> pd.DataFrame:
        """`table`, without the short histories."""
        return self.table().head(self.k).assign(**columns)

    def sample(self, limit: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The profiles and labels of the clustered members, or of at most `limit` of them."""
        rows = np.flatnonzero(self.clustered)
        rows = rows[sample_rows(len(rows), limit or len(rows), self.seed)]
        everyone = len(rows) == len(self.labels)
        return (self.profiles, self.labels) if everyone else (self.profiles[rows], self.labels[rows])

    def profiles_in(self, year: Year) -> np.ndarray:
        return self.model.profiles(year, self.book.categories)

    def labels_in(self, year: Year) -> np.ndarray:
        return self.model.assign(self.profiles_in(year), year.months_covered)
