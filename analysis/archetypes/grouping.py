"""The members in their archetypes: what every question of the report starts from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes.eligibility import sample_rows
from analysis.archetypes.model import COST, SHORT_HISTORY, MemberModel, feature_names
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from schemas.archetypes import ArchetypeSettings
from schemas.roles import Count, Public, Role, Table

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
