"""An additive score of next year's cost: so much for each encounter, so much of this year's cost, and age."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from analysis.archetypes.groups import ages_on
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from analysis.rating.relativities import Outcome
from analysis.rating.services import OTHER
from analysis.statistics import divide, significant
from schemas.fields import fold

# The kinds of term, by what they are worked from. A service's two kinds never have a weight below zero.
AGE, SEX, YOUNG_ADULT, RISK_SCORE, USE, COST = (
    "birth_date",
    "sex",
    "sex at 20 to 44",
    "risk_score",
    "use",
    "cost",
)
PERSONAL, SERVICE = [AGE, SEX, YOUNG_ADULT], [USE, COST]
AGE_STEPS, YOUNG_ADULTS = (2, 20, 35, 45, 55, 65, 80), (20, 44)
# The penalty: before the book is seen, about this share of any amount is expected to come again.
PRIOR_WEIGHT = 0.4
# No score is under this share of the mean.
FLOOR = 0.1
_CHUNK = 100_000


def personal_terms(ages: np.ndarray, sexes: pd.Series | None) -> pd.DataFrame:
    """A column a term, labelled by its kind and what it is of. A blank is NaN."""
    known = np.where(np.isnan(ages), np.nan, 1)
    terms = {(AGE, str(step)): (ages >= step) * known for step in AGE_STEPS}
    young = (ages >= YOUNG_ADULTS[0]) & (ages <= YOUNG_ADULTS[1])
    for sex in [] if sexes is None else sorted(sexes.dropna().unique()):
        assert sexes is not None
        terms[SEX, sex] = np.where(sexes.isna(), np.nan, sexes == sex)
        terms[YOUNG_ADULT, sex] = terms[SEX, sex] * young * known
    return pd.DataFrame(terms)


def member_terms(book: Book, year: Year, services: list[str], rows: np.ndarray) -> pd.DataFrame:
    """Use and cost are for twelve months of cover. Any service but the `services` counts only by its cost."""
    people, to_a_year = book.members.table.iloc[rows], 12 / np.maximum(year.months_covered[rows], 1)
    terms = dict(personal_terms(ages_on(people, year.period.end).clip(min=0), people.get(SEX)))
    if RISK_SCORE in people:
        terms[RISK_SCORE, ""] = people[RISK_SCORE].to_numpy(float)
    named, other = set(map(fold, services)), np.zeros(len(rows))
    for service, counts, cost in zip(book.categories, year.counts, year.service_cost):
        if fold(service) in named:
            terms[USE, service], terms[COST, service] = (
                counts[rows] * to_a_year,
                cost[rows].clip(0) * to_a_year,
            )
        else:
            other += cost[rows].clip(0) * to_a_year
    return pd.DataFrame(terms | {(COST, OTHER): other})


def usable(terms: pd.DataFrame, fewest: int) -> pd.DataFrame:
    """Without the terms that few members differ in, and with the commonest sex as the base."""
    base = terms[SEX].sum().idxmax() if SEX in terms else None
    differing = terms.notna().sum() - np.maximum(terms.eq(terms.min()).sum(), terms.eq(terms.max()).sum())
    kinds, names = terms.columns.get_level_values(0), terms.columns.get_level_values(1)
    # The services were chosen for their users already. Two steps with nobody aged between them are one.
    wanted = (
        (differing >= fewest)
        & ~(kinds.isin([SEX, YOUNG_ADULT]) & (names == base))
        & ~(terms.sum().duplicated() & (kinds == AGE))
    )
    return terms.loc[:, np.where(kinds.isin(SERVICE), differing > 0, wanted)]


@dataclass(frozen=True)
class Term:
    kind: str
    of: str
    weight: float
    # The book's mean, which stands in for a blank.
    usual: float


@dataclass(frozen=True)
class Score:
    """Money a year: the constant, plus each term times its weight, and at least the floor."""

    constant: float
    floor: float
    terms: list[Term]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["constant"], stored["floor"], [Term(**term) for term in stored["terms"]])

    def of(self, values: pd.DataFrame) -> np.ndarray:
        """A service or a sex that `values` has no column for is one that nobody has."""
        columns = {(kind, fold(of)): values[kind, of].to_numpy() for kind, of in values}
        total = np.full(len(values), self.constant)
        for term in self.terms:
            total += term.weight * np.nan_to_num(columns.get((term.kind, fold(term.of)), 0), nan=term.usual)
        return np.maximum(total, self.floor)

    def of_members(self, book: Book, year: Year, rows: np.ndarray) -> np.ndarray:
        services = [term.of for term in self.terms if term.kind == USE]
        chunks = np.split(rows, range(_CHUNK, len(rows), _CHUNK))
        return np.concatenate([self.of(member_terms(book, year, services, chunk)) for chunk in chunks])


class Regression:
    """Penalised least squares, fitted to one part of the members after another.

    It is fitted twice, the second time with less weight on costly members, whose cost varies more.
    """

    def __init__(self, terms: pd.DataFrame, outcome: Outcome) -> None:
        self.terms = terms[sorted(terms, key=lambda term: term[0] in SERVICE)]
        self.usual, self.outcome = self.terms.mean(), outcome
        self.values = np.column_stack([np.ones(len(terms)), self.terms.fillna(self.usual)])
        self.free = 1 + sum(kind not in SERVICE for kind, _ in terms)

    def _sizes(self, mean: float) -> np.ndarray:
        """The weight at which each term would stand for all of the money that it measures."""
        # The services' amounts are at the earlier year's prices.
        before = self.usual[COST].sum() if COST in self.usual else mean

        def size(kind: str, of: str) -> float:
            if kind == USE:
                unit_cost = divide(self.usual.get((COST, of), 0), self.usual[USE, of])
                return float(np.fmax(unit_cost / before, 0.01)) * mean
            if kind == RISK_SCORE:
                return float(mean / self.terms[kind, of].std())
            return mean / before if kind == COST else mean

        return np.array([100 * mean, *(size(*term) for term in self.terms)])

    def _weights(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        seen, free = self.outcome.at(rows), self.free
        if not (mean := seen.rate) > 0:
            return np.zeros(self.values.shape[1]), 0
        sizes = self._sizes(mean) * PRIOR_WEIGHT
        values, actual = self.values[rows] * (sizes / mean), seen.cost / seen.years / mean
        fitted = np.ones(len(values))
        for _ in range(2):
            precision = seen.years / (fitted + 1)
            penalty = np.mean(precision * (actual - fitted) ** 2) + 1e-9
            root = cholesky((values.T * precision) @ values + penalty * np.eye(len(sizes)))
            target = solve_triangular(root, values.T @ (precision * actual), trans="T")
            # The root is triangular, so the services can be solved alone, and the free terms after them.
            services = nnls(root[free:, free:], target[free:])[0] if len(sizes) > free else target[free:]
            others = solve_triangular(root[:free, :free], target[:free] - root[:free, free:] @ services)
            weights = np.concatenate([others, services])
            fitted = np.maximum(values @ weights, FLOOR)
        return weights * sizes, FLOOR * mean

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Every member's score, from a fit to `rows` alone."""
        weights, floor = self._weights(rows)
        return np.asarray(np.maximum(self.values @ weights, floor))

    def score(self) -> Score:
        """Fitted to all the members, and rounded, so that the score as printed is the one applied."""
        weights, floor = self._weights(np.ones(len(self.values), bool))
        constant, *rounded = significant(weights).tolist()
        terms = zip(self.terms, rounded, significant(self.usual).tolist())
        return Score(constant, float(significant(floor)), [Term(*term, *values) for term, *values in terms])
