"""The members in their archetypes: what every question of the report starts from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import sample_rows
from analysis.archetypes.model import MemberModel, feature_names
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from schemas.archetypes import ArchetypeSettings
from schemas.roles import Count, Public, Role, Table

ARCHETYPE = Public("The archetype")


def by_archetype(meaning: str, **columns: Role) -> Table:
    """Declares a table that `Grouping.table` makes."""
    return Table(meaning, {"archetype": ARCHETYPE, "members": Count("Its members"), **columns}, of="members")


@dataclass(frozen=True)
class Grouping:
    """`profiles` and `labels` have a row for every listed member. A label is a place in `names`."""

    book: Book
    settings: ArchetypeSettings
    min_cell: int
    model: MemberModel
    profiles: np.ndarray
    labels: np.ndarray

    @property
    def k(self) -> int:
        return len(self.model.archetypes)

    @property
    def names(self) -> list[str]:
        return self.model.archetypes

    @property
    def features(self) -> list[str]:
        return feature_names(self.model.categories)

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

    def sample(self, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """The profiles and labels of at most `limit` members."""
        rows = sample_rows(len(self.labels), limit, self.seed)
        return self.profiles[rows], self.labels[rows]

    def profiles_in(self, year: Year) -> np.ndarray:
        return self.model.profiles(year, self.book.categories)

    def labels_in(self, year: Year) -> np.ndarray:
        return self.model.assign(self.profiles_in(year))
