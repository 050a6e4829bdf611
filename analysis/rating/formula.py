"""A Poisson regression of next year's cost on what is known of a member, kept as plain numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor

from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from analysis.rating.outcome import Outcome
from schemas.fields import fold

# The kinds of term, by what they are worked from.
COST, USE, AGE, SEX, RISK_SCORE = "cost", "use", "birth_date", "sex", "risk_score"
# Each coefficient is drawn toward zero as if by this many members for whom the term made no difference.
RIDGE = 40
# A term must tell at least this many members from the rest.
FEWEST_MEMBERS = 25
MIDDLE_AGE, OLDEST = 40, 100


def rounded(value: float, figures: int) -> float:
    return float(f"{value:.{figures}g}")


def as_printed(value: float, places: int = 3) -> float:
    return rounded(round(value, places), 3)


@dataclass(frozen=True)
class Scales:
    """What the terms take from the book that the formula was fitted to."""

    # The median claimant's yearly cost, so that the currency makes no difference.
    cost_unit: float
    # Lower risk scores are raised to this before their log is taken. None if some are negative.
    least_score: float | None
    # Those are divided by this instead.
    score_unit: float

    @classmethod
    def of(cls, year: Year, people: pd.DataFrame) -> Self:
        scores, claims = people.get(RISK_SCORE, pd.Series([0.0])).dropna(), year.cost[year.cost > 0]
        logged = (scores >= 0).all() and (scores > 0).any()
        return cls(
            cost_unit=rounded(np.median(claims), 2) if len(claims) else 1.0,
            least_score=rounded(scores[scores > 0].quantile(0.01), 2) if logged else None,
            score_unit=rounded(scores.std(), 1) if scores.nunique() > 1 else 1.0,
        )

    def terms(self, book: Book, year: Year, rows: np.ndarray) -> pd.DataFrame:
        """A column a term, labelled by its kind and its name. Use and cost are for twelve months of cover."""
        people, months = book.members.table.iloc[rows], np.maximum(year.months_covered[rows], 1)
        cost = np.maximum(year.cost[rows], 0) * 12 / months
        terms = {(COST, f"ln(1 + cost / {self.cost_unit:,.12g})"): np.log1p(cost / self.cost_unit)}
        for service, counts in zip(book.categories, year.counts):
            terms[USE, f"ln(1 + {service} encounters)"] = np.log1p(counts[rows] * (12 / months))
        terms[USE, "Share of months with an encounter"] = np.minimum(year.active_months[rows] / months, 1)
        if AGE in people:
            age = ((pd.Timestamp(year.period.end) - people[AGE]).dt.days // 365.25).clip(0, OLDEST)
            terms[AGE, f"Decades of age over {MIDDLE_AGE}"] = decades = (age.to_numpy() - MIDDLE_AGE) / 10
            terms[AGE, f"Decades of age over {MIDDLE_AGE}, squared"] = decades**2
        if SEX in people:
            for sex in people[SEX].dropna().unique():
                terms[SEX, f"Sex is {sex}"] = (people[SEX] == sex).to_numpy(float)
        if RISK_SCORE in people and self.least_score:
            terms[RISK_SCORE, "ln(risk score)"] = np.log(people[RISK_SCORE].clip(self.least_score).to_numpy())
        elif RISK_SCORE in people:
            terms[RISK_SCORE, f"Risk score / {self.score_unit:g}"] = (
                people[RISK_SCORE].to_numpy() / self.score_unit
            )
        return pd.DataFrame(terms)


def usable(terms: pd.DataFrame, min_cell: int) -> pd.DataFrame:
    """Without the terms that few members differ in, and with the commonest sex as the base."""
    known = terms.notna().sum()
    alike = np.maximum(terms.eq(terms.min()).sum(), terms.eq(terms.max()).sum())
    terms = terms.loc[:, known - alike >= max(FEWEST_MEMBERS, min_cell)].sort_index(
        axis=1, level=0, key=_order
    )
    return terms.drop(columns=[(SEX, terms[SEX].sum().idxmax())]) if SEX in terms else terms


def _order(labels: pd.Index) -> pd.Index:
    return labels.map(lambda label: [COST, USE, AGE, SEX, RISK_SCORE].index(label))


@dataclass(frozen=True)
class Term:
    kind: str
    name: str
    coefficient: float
    # The book's mean, which stands in for a blank.
    usual: float


@dataclass(frozen=True)
class Formula:
    """The score is exp(constant + each term times its coefficient). 1 is about the average."""

    constant: float
    terms: list[Term]

    def score(self, values: pd.DataFrame) -> np.ndarray:
        """A service or a sex that `values` has no column for is one that nobody has."""
        columns = {fold(name): values[kind, name].to_numpy() for kind, name in values}
        total = np.full(len(values), self.constant)
        for term in self.terms:
            total += term.coefficient * np.nan_to_num(columns.get(fold(term.name), 0), nan=term.usual)
        return np.exp(total)


class Regression:
    """Fits one set of terms to one part of the members after another."""

    def __init__(self, terms: pd.DataFrame, outcome: Outcome) -> None:
        self.mean, self.spread = terms.mean(), terms.std(ddof=0)
        self.standardised = ((terms - self.mean) / self.spread).fillna(0).to_numpy()
        self.outcome = Outcome(np.maximum(outcome.cost, 0), outcome.years)
        self.solver = PoissonRegressor(solver="newton-cholesky", warm_start=True, tol=1e-6)

    def _fit(self, rows: np.ndarray) -> tuple[float, np.ndarray]:
        seen = self.outcome.at(rows)
        if not self.standardised.size or not seen.rate > 0:
            return 0, np.zeros(len(self.mean))
        self.solver.alpha = RIDGE / seen.years.sum()
        self.solver.fit(self.standardised[rows], seen.cost / seen.years / seen.rate, seen.years)
        return self.solver.intercept_, self.solver.coef_

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Every member's score, from a fit to `rows` alone."""
        constant, coefficients = self._fit(rows)
        return np.asarray(np.exp(constant + self.standardised @ coefficients))

    def formula(self) -> Formula:
        """Fitted to all the members, and rounded, so that the formula as printed is the one applied."""
        constant, coefficients = self._fit(np.ones(len(self.standardised), bool))
        terms = [
            Term(kind, name, as_printed(slope), as_printed(self.mean[kind, name]))
            for (kind, name), slope in (coefficients / self.spread).items()
        ]
        return Formula(
            as_printed(constant - self.mean.to_numpy() @ [term.coefficient for term in terms]), terms
        )
