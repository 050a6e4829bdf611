"""The rating table as plain numbers, and its use on any members."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from analysis.inputs.encounters.book import Book
from analysis.rating.formula import AGE, RISK_SCORE, SEX, Formula, Scales, Term
from analysis.rating.run_out import settle
from analysis.rating.tiers import place
from schemas.archetypes import ArchetypeSettings

_CHUNK = 100_000


def score_members(formula: Formula, scales: Scales, book: Book) -> np.ndarray:
    everyone = np.arange(len(book.this_year.cost))
    chunks = np.split(everyone, everyone[_CHUNK::_CHUNK])
    return np.concatenate([formula.score(scales.terms(book, book.this_year, rows)) for rows in chunks])


def tiers_of(labels: np.ndarray, k: int, scores: np.ndarray, edges: list[float] | None) -> np.ndarray:
    """Each member's row of the table. Members with a short history have the row after the others."""
    return labels if edges is None else np.where(labels < k, place(scores, np.array(edges)), len(edges) + 1)


@dataclass(frozen=True)
class RatingModel:
    # The table's rows, and last the class for short histories.
    tiers: list[str]
    relativities: list[float]
    # The scores at which each tier after the first begins. None when the rows are the archetypes.
    edges: list[float] | None
    k: int
    formula: Formula
    scales: Scales

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        formula = Formula(
            stored["formula"]["constant"], [Term(**term) for term in stored["formula"]["terms"]]
        )
        parts: dict[str, Any] = {"formula": formula, "scales": Scales(**stored["scales"])}
        return cls(**stored | parts)

    def rate(
        self, book: Book, settings: ArchetypeSettings, labels: np.ndarray
    ) -> tuple[pd.DataFrame, list[str]]:
        """Each member's tier, relativity and score, and what the analyst should know of them."""
        settled, notes = settle(book, settings), []
        if settled.scaled_up.this_year is not book.this_year:
            notes.append(
                "The last months' claims are not all in, so use and cost were scaled up for the score."
            )
        scores = np.where(
            labels < self.k, score_members(self.formula, self.scales, settled.scaled_up), np.nan
        )
        rows = tiers_of(labels, self.k, scores, self.edges)
        table = pd.DataFrame(
            {
                "tier": np.array(self.tiers)[rows],
                "relativity": np.array(self.relativities)[rows],
                "score": scores,
            }
        )
        needed = {term.kind for term in self.formula.terms} & {AGE, SEX, RISK_SCORE}
        if lacking := sorted(needed - set(book.members.table.dropna(axis=1, how="all"))):
            blank = list(table) if self.edges else ["score"]
            table.loc[:, blank] = np.nan
            notes.append(
                f"The members have no {' or '.join(lacking)}, so these are blank: {', '.join(blank)}."
            )
        return table, notes
