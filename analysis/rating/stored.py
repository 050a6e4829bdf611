"""The rating as it is stored in model.json, and its use on the members of any year."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from analysis.archetypes.model import SHORT_HISTORY, MemberModel
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.rating.price import RatingTable
from analysis.rating.score import Score
from analysis.rating.services import Scales
from analysis.rating.table import Rows


@dataclass(frozen=True)
class StoredRating:
    table: RatingTable
    base_rate: float
    trend: float
    # From the profile year to the next: the growth in unit costs, and in use.
    inflation: float
    use_growth: float
    # For each of the study's years: by service, what made its use and cost whole.
    scales: dict[str, dict[str, list[float]]]
    # The share of the study's members who used each service that carries weight in the price.
    users: dict[str, float]
    members: int

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        table = stored["table"]
        scores = {name: Score.from_dict(table[name]) for name in ("score", "by_age")}
        rebuilt: dict[str, Any] = {"table": RatingTable(**table | scores | {"rows": Rows(**table["rows"])})}
        return cls(**stored | rebuilt)

    def unit_costs(self, model: MemberModel, period: Period) -> float:
        """Over the profile year's: as observed for a year, and at the trend after that."""
        years = years_on(model, period)
        return float(self.inflation ** min(years, 1) * (1 + self.trend) ** max(years - 1, 0))

    def deflated(self, model: MemberModel, year: Year) -> Year:
        ones = np.ones(len(year.counts))
        return Scales(ones, ones / self.unit_costs(model, year.period)).apply(year)

    def place(self, book: Book, year: Year, model: MemberModel) -> tuple[np.ndarray, np.ndarray]:
        """Each member's archetype and score, net of the whole book's growth, which is in the base rate."""
        year = self.deflated(model, year)
        labels = model.assign(model.profiles(year, book.categories), year.months_covered)
        less_growth = np.full(
            len(year.counts), self.use_growth ** -np.clip(years_on(model, year.period), 0, 1)
        )
        everyone = np.arange(len(labels))
        return labels, self.table.score.of_members(
            book, Scales(less_growth, less_growth).apply(year), everyone
        )

    def prices(self, book: Book, model: MemberModel, labels: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """For the twelve months after the book's year, and a whole year of cover."""
        table, year, short = self.table, book.this_year, labels == len(model.archetypes)
        rows = np.where(short, len(table.rows), table.rows.place(labels, scores))
        relativity = np.append(table.relativities, 0)[rows]
        relativity[short] = table.by_age.of_members(book, year, np.flatnonzero(short)) * table.age_scale
        return pd.DataFrame(
            {
                "tier": np.array([*table.names, SHORT_HISTORY])[rows],
                "relativity": relativity,
                "score": np.where(short, np.nan, scores),
                "price": relativity * self.base_rate * (1 + self.trend) ** years_on(model, year.period),
            }
        )


def years_on(model: MemberModel, period: Period) -> float:
    first = Period.of(model.year).start
    return period.start.year - first.year + (period.start.month - first.month) / 12
