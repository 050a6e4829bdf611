"""The additive score of next year's cost, and its contest with other predictors on held-out members."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from analysis.archetypes.eligibility import sample_rows
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import ages_on
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from analysis.rating.next_year import Outcome, usual_cap
from analysis.rating.services import OTHER
from analysis.results import Answer
from analysis.statistics import divide, significant, stream
from schemas.fields import fold
from schemas.roles import BOOK, Estimate, Public, Table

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
FOLDS, SAMPLE, FEWEST = 10, 50_000, 30
ARCHETYPES, THIRDS, FINER = "Archetypes", "Three prior-cost bands", "Finer prior-cost bands"
REGRESSION, OWN_SCORE, COMBINED = "Regression", "Risk score", "Regression with risk score"
FINER_SHARES, FEWEST_IN_BAND = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99), 40
# The gain in R² that is worth a new rating factor, and the standard errors that put it beyond chance.
WORTHWHILE, BEYOND_CHANCE = 0.005, 1.645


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
        """Every member's score, from a fit to `rows` alone. As in a table, none lies above all of theirs."""
        weights, floor = self._weights(rows)
        scores = np.maximum(self.values @ weights, floor)
        return np.asarray(scores.clip(max=scores[rows].max()))

    def score(self) -> Score:
        """Fitted to all the members, and rounded, so that the score as printed is the one applied."""
        weights, floor = self._weights(np.ones(len(self.values), bool))
        constant, *rounded = significant(weights).tolist()
        terms = zip(self.terms, rounded, significant(self.usual).tolist())
        return Score(constant, float(significant(floor)), [Term(*term, *values) for term, *values in terms])


# Makes every member's yearly cost from their scores, the outcomes, and which members it may learn from.
Fit = Callable[[np.ndarray, Outcome, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Trial:
    """The clustered members who had exposure in the later year, or a sample of them."""

    rows: np.ndarray
    labels: np.ndarray
    terms: pd.DataFrame
    outcome: Outcome
    # For ranking. The study's pooling level could be too low for that, or too high.
    cap: float
    fold: np.ndarray
    _scores: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, grouping: Grouping, labels: np.ndarray, year: Year, later: Outcome) -> Self | None:
        rows = np.flatnonzero((labels < grouping.k) & (later.years > 0))
        rows = rows[sample_rows(len(rows), SAMPLE, grouping.seed)]
        if len(rows) < FEWEST or not later.cost[rows].sum() > 0:
            return None
        book, users = grouping.book, np.count_nonzero(year.counts[:, rows], axis=1)
        services = [name for name, count in zip(book.categories, users) if count >= max(grouping.min_cell, 1)]
        terms = usable(member_terms(book, year, services, rows), max(grouping.min_cell, FEWEST))
        fold = stream(grouping.seed, "prediction folds").permutation(len(rows)) % FOLDS
        cap = usual_cap(later.at(rows), grouping.min_cell)[0]
        return cls(rows, labels[rows], terms, later.at(rows), cap, fold)

    @property
    def regressions(self) -> dict[str, list[str]]:
        """The rivals that are regressions, with their kinds of term."""
        words = [word for kind, word in ((AGE, "age"), (SEX, "sex")) if kind in self.terms]
        rivals = {" and ".join(words).capitalize(): PERSONAL} if words else {}
        rivals[REGRESSION] = [*SERVICE, *PERSONAL]
        if RISK_SCORE in self.terms:
            rivals |= {OWN_SCORE: [RISK_SCORE], COMBINED: [*rivals[REGRESSION], RISK_SCORE]}
        return rivals

    @property
    def rivals(self) -> list[str]:
        return [THIRDS, FINER, *self.regressions]

    @property
    def fullest(self) -> str:
        """The regression that has every term. Its score is the one that is priced on."""
        return list(self.regressions)[-1]

    def regression(self, rival: str) -> Regression:
        return Regression(
            self.terms.loc[:, [kind in self.regressions[rival] for kind, _ in self.terms]], self.outcome
        )

    def bands(self, predictor: str) -> np.ndarray:
        """The groups that a predictor puts members in. A regression has one."""
        if predictor == ARCHETYPES:
            return self.labels
        if predictor not in (THIRDS, FINER):
            return np.zeros(len(self.rows), int)
        cost = self.terms[COST].to_numpy().sum(axis=1) if COST in self.terms else np.zeros(len(self.rows))
        finer = [share for share in FINER_SHARES if (1 - share) * len(cost) >= FEWEST_IN_BAND] or [0.5]
        edges = np.quantile(cost, finer if predictor == FINER else [1 / 3, 2 / 3])
        return np.searchsorted(np.unique(edges), cost)

    def scores(self, predictor: str) -> np.ndarray:
        """A row a fold: every member's score from a fit to the other folds."""
        if predictor not in self._scores:
            learners = [self.fold != out for out in range(FOLDS)]
            if predictor in (ARCHETYPES, THIRDS, FINER):
                groups = self.bands(predictor)
                scores = [group_rates(groups, self.outcome, rows) for rows in learners]
            else:
                scores = list(map(self.regression(predictor).scores, learners))
            self._scores[predictor] = np.array(scores)
        return self._scores[predictor]

    def held_out_scores(self, predictor: str) -> np.ndarray:
        return np.asarray(self.scores(predictor)[self.fold, np.arange(len(self.rows))])

    def held_out(self, predictor: str, fit: Fit, capped: bool = False) -> np.ndarray:
        """Each member's cost, as predicted from the other folds."""
        outcome, rates = self.measured(capped), np.zeros(len(self.rows))
        for out, scores in enumerate(self.scores(predictor)):
            held = self.fold == out
            rates[held] = fit(scores, outcome, ~held)[held]
        # Cost that is capped cannot be predicted to lie above the cap.
        return np.asarray(np.minimum(rates * outcome.years, self.cap if capped else np.inf))

    def measured(self, capped: bool) -> Outcome:
        return self.outcome.capped(self.cap) if capped else self.outcome

    def explained(self, predicted: np.ndarray, capped: bool = False) -> np.ndarray:
        """Each member's part of R²: the squared error saved against one rate for all, a year of exposure."""
        actual = self.measured(capped)
        flat = (actual.cost - actual.rate * actual.years) ** 2 / actual.years
        return np.asarray((flat - (actual.cost - predicted) ** 2 / actual.years) / (flat.sum() or np.inf))


def group_rates(groups: np.ndarray, outcome: Outcome, learners: np.ndarray) -> np.ndarray:
    """For every member, the yearly cost of the learners in the same group, or failing that of them all."""
    seen = outcome.at(learners)
    return np.nan_to_num(seen.rates(groups[learners], int(groups.max()) + 1), nan=seen.rate)[groups]


def line_within(groups: np.ndarray) -> Fit:
    """Least squares, with a level for each group and one slope on the score."""

    def fit(scores: np.ndarray, outcome: Outcome, learners: np.ndarray) -> np.ndarray:
        level, weight = group_rates(groups, outcome, learners), outcome.years * learners
        apart = scores - group_rates(groups, Outcome(scores * outcome.years, outcome.years), learners)
        # A score that is the same throughout each group leaves only rounding error here.
        spread = weight @ apart**2 * (np.abs(apart).max() > 1e-9 * scores.max())
        slope = (apart * learners) @ outcome.cost / spread if spread else 0
        return np.maximum(level + slope * apart, 0)

    return fit


SCORES = {
    "basis": Public("member (a head) or covered (a covered year)"),
    "model": Public("The predictor"),
    "r2": Estimate("R² for next year's cost as it is priced, on held-out members"),
    "capped_r2": Estimate("R² for that cost up to its 99th percentile, which ranks the predictors"),
    "predicts": Public("That is above zero, beyond chance"),
    "r2_with_archetypes": Estimate("R² with archetypes added"),
    "gain": Estimate("What they add"),
    "gain_error": Estimate("Its standard error"),
}


@dataclass(frozen=True)
class Contest(Answer):
    best_existing: Annotated[str, Public("The best of the archetypes' rivals")]
    adds_prediction: Annotated[bool, Public("Archetypes improve on every rival, beyond chance")]
    prediction: Annotated[pd.DataFrame, Table("How well each predictor does", SCORES, of=BOOK)]


def _standard_error(parts: np.ndarray) -> float:
    """Of a sum over members."""
    return float(parts.std() * len(parts) ** 0.5)


def compare(trial: Trial) -> pd.DataFrame:
    """A row for each predictor. The archetypes come first."""
    scores = []
    for model in (ARCHETYPES, *trial.rivals):
        alone = line_within(trial.bands(model))
        plain = trial.explained(trial.held_out(model, alone))
        capped = trial.explained(trial.held_out(model, alone, capped=True), capped=True)
        row = {"model": model, "r2": plain.sum(), "capped_r2": capped.sum()}
        row["predicts"] = capped.sum() > BEYOND_CHANCE * _standard_error(capped)
        if model != ARCHETYPES:
            both = trial.explained(trial.held_out(model, line_within(trial.labels)))
            row |= {"r2_with_archetypes": both.sum(), "gain": (both - plain).sum()}
            row["gain_error"] = _standard_error(both - plain)
        scores.append(row)
    return pd.DataFrame(scores)


def best_rival(scores: pd.DataFrame) -> pd.Series:
    """By capped cost, so that one claim cannot pick the winner."""
    return scores.loc[scores["capped_r2"][scores["model"] != ARCHETYPES].idxmax()]


def archetypes_add(scores: pd.DataFrame) -> bool:
    rivals = scores[scores["model"] != ARCHETYPES]
    gains = rivals["gain"] > np.maximum(WORTHWHILE, BEYOND_CHANCE * rivals["gain_error"])
    return bool((gains & (rivals["r2_with_archetypes"] > WORTHWHILE)).all())


def hold_contest(trial: Trial, basis: str) -> Contest:
    scores = compare(trial)
    scores.insert(0, "basis", basis)
    return Contest(best_rival(scores)["model"], archetypes_add(scores), scores)
