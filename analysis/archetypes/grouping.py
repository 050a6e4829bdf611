"""k-means on books of any size, the model that gives a profile its archetype, and the members so grouped."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from analysis.archetypes.preparation import STARTS, profiles, sample_rows
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.roles import Count, Public, Role, Table

# The last two columns of a profile.
COST, MONTHS = -2, -1
SHORT_HISTORY = "Short history"
# The log of one plus a cost depends on its unit, so cost is counted in steps of the book's own.
STEPS_IN_MEDIAN = 2000
# Small books get more k-means starts: they are cheap, and their optima are less clear.
FEWEST_STARTS, MOST_STARTS = 10, 100
ARCHETYPE = Public("The archetype")

# A resample of a tiny book, or a book with no groups, can leave a centre with nobody. The tests allow for it.
warnings.filterwarnings("ignore", "Number of distinct clusters|One of the clusters is empty")


def feature_names(categories: list[str]) -> list[str]:
    fixed = ["Total allowed", "Active months"]
    shown = [name[0].upper() + name[1:] if name.islower() else name for name in categories]
    return [f"{name} (visits)" if name in fixed else name for name in shown] + fixed


def logged(table: np.ndarray, step: float) -> np.ndarray:
    """Profiles on the log scale, with cost counted in this `step`."""
    values = table.copy()
    values[:, COST] /= step
    return np.log1p(values, out=values)


def search(points: np.ndarray, k: int, seed: int, starts: int | None = None) -> np.ndarray:
    """The best centres of several starts. On a large book, they are made on a sample."""
    sample = points[sample_rows(len(points), STARTS, seed)]
    starts = starts or int(np.clip(50_000 // len(sample), FEWEST_STARTS, MOST_STARTS))
    return np.asarray(KMeans(k, n_init=starts, random_state=seed).fit(sample).cluster_centers_)


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray(pairwise_distances_argmin(points, centres), np.int8)


def crosstab(first: np.ndarray, second: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return np.bincount(first.astype(int) * columns + second, minlength=rows * columns).reshape(rows, columns)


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

    def assign(self, year: Year, categories: list[str]) -> np.ndarray:
        """Each member's place in `archetypes`, or one past the last for a short history."""
        labels = nearest(self.scale(self.profiles(year, categories)), np.array(self.centres))
        labels[year.months_covered < self.min_months] = len(self.archetypes)
        return labels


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
    def named(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.labels, self.names)

    @property
    def features(self) -> list[str]:
        return feature_names(self.model.categories)

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """For each of `names`, the sum of its members' values. By default, the members are counted."""
        return np.bincount(self.labels, values, len(self.names))

    def table(self, **columns: Any) -> pd.DataFrame:
        return pd.DataFrame({"archetype": self.names, "members": self.total(), **columns})

    def archetype_table(self, **columns: Any) -> pd.DataFrame:
        """`table`, without the short histories."""
        return self.table().head(self.k).assign(**columns)

    def count_by(self, name: str, values: pd.Categorical) -> pd.DataFrame:
        """The members with each archetype and each of the `values`. A blank is not counted."""
        pairs = pd.DataFrame({"archetype": self.named, name: values})
        return pairs.groupby(list(pairs), observed=False).size().reset_index(name="members")

    def sample(self, limit: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The profiles and labels of the clustered members, or of at most `limit` of them."""
        rows = np.flatnonzero(self.clustered)
        rows = rows[sample_rows(len(rows), limit or len(rows), self.settings.seed)]
        everyone = len(rows) == len(self.labels)
        return (self.profiles, self.labels) if everyone else (self.profiles[rows], self.labels[rows])
