"""The additive score of next year's cost, and its contest with other predictors on held-out members."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import ages_on
from analysis.archetypes.preparation import sample_rows
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from analysis.rating.next_year import Outcome
from analysis.rating.services import OTHER
from analysis.results import Answer
from analysis.statistics import significant, stream
from schemas.fields import fold
from schemas.roles import BOOK, Estimate, Public, Table

# The kinds of term, by what they are worked from. A service's two kinds never have a weight below zero.
PERSONAL = AGE, SEX, YOUNG_ADULT = "birth_date", "sex", "sex at 20 to 44"
SERVICE = USE, COST = "use", "cost"
RISK_SCORE = "risk_score"
AGE_STEPS, YOUNG_ADULTS = (2, 20, 35, 45, 55, 65, 80), (20, 44)
# The penalty: before the book is seen, about this share of any amount is expected to come again.
PRIOR_WEIGHT = 0.4
# No score is under this share of the mean.
FLOOR = 0.1
# The members on whom predictors are tried: at most and at least. A term or a band needs that least too.
SAMPLE, FEWEST, FOLDS = 50_000, 30, 10
ARCHETYPES, THIRDS, FINER = "Archetypes", "Three prior-cost bands", "Finer prior-cost bands"
REGRESSION, OWN_SCORE, COMBINED = "Regression", "Risk score", "Regression with risk score"
FINER_SHARES = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99)
# The gain in R² that is worth a new rating factor, and the standard errors that put it beyond chance.
WORTHWHILE, BEYOND_CHANCE = 0.005, 1.645


def personal_terms(ages: np.ndarray, sexes: pd.Series | None) -> pd.DataFrame:
    """A column a term, labelled by its kind and what it is of. A blank is NaN."""
    known = np.where(np.isnan(ages), np.nan, 1)
    terms = {(AGE, str(step)): (ages >= step) * known for step in AGE_STEPS}
    if sexes is not None:
        for sex in sorted(sexes.dropna().unique()):
            terms[SEX, sex] = np.where(sexes.isna(), np.nan, sexes == sex)
            terms[YOUNG_ADULT, sex] = terms[SEX, sex] * (ages.clip(*YOUNG_ADULTS) == ages) * known
    return pd.DataFrame(terms, copy=False)


def member_terms(book: Book, year: Year, services: list[str], rows: np.ndarray) -> pd.DataFrame:
    """Use and cost are for twelve months of cover. Any service but the `services` counts only by its cost."""
    people, to_a_year = book.members.table.iloc[rows], 12 / np.maximum(year.months_covered[rows], 1)
    terms = dict(personal_terms(ages_on(people, year.period.end), people.get(SEX)))
    if RISK_SCORE in people:
        terms[RISK_SCORE, ""] = people[RISK_SCORE].to_numpy(float)
    counts, cost = year.counts.take(rows, 1) * to_a_year, year.service_cost.take(rows, 1).clip(0) * to_a_year
    named = np.array([fold(name) in map(fold, services) for name in book.categories], bool)
    for at in np.flatnonzero(named):
        terms[USE, book.categories[at]], terms[COST, book.categories[at]] = counts[at], cost[at]
    return pd.DataFrame(terms | {(COST, OTHER): cost[~named].sum(axis=0)}, copy=False)


def of_kinds(terms: pd.DataFrame, kinds: tuple[str, ...]) -> pd.DataFrame:
    return terms.loc[:, [kind in kinds for kind, _ in terms]]


def usable(terms: pd.DataFrame, fewest: int) -> pd.DataFrame:
    """Without the terms that few members differ in, and with the commonest sex as the base."""
    base = terms[SEX].sum().idxmax() if SEX in terms else None
    differing = terms.notna().sum() - np.maximum(terms.eq(terms.min()).sum(), terms.eq(terms.max()).sum())
    kinds, names = terms.columns.get_level_values(0), terms.columns.get_level_values(1)
    is_base = kinds.isin([SEX, YOUNG_ADULT]) & (names == base)
    # Two steps with nobody aged between them are one. The services were chosen for their users already.
    repeats = terms.sum().duplicated() & (kinds == AGE)
    return terms.loc[:, (differing >= np.where(kinds.isin(SERVICE), 1, fewest)) & ~is_base & ~repeats]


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

    def of(self, values: pd.DataFrame) -> np.ndarray:
        """A service or a sex that `values` has no column for is one that nobody has."""
        columns = {(kind, fold(of)): values[kind, of].to_numpy() for kind, of in values}
        total = np.full(len(values), self.constant)
        for term in self.terms:
            total += term.weight * np.nan_to_num(columns.get((term.kind, fold(term.of)), 0), nan=term.usual)
        return np.maximum(total, self.floor)

    def of_members(self, book: Book, year: Year, rows: np.ndarray) -> np.ndarray:
        services = [term.of for term in self.terms if term.kind == USE]
        chunks = np.array_split(rows, 1 + len(rows) // 100_000)
        return np.concatenate([self.of(member_terms(book, year, services, chunk)) for chunk in chunks])


class Regression:
    """Penalised least squares, fitted to one part of the members after another.

    It is fitted twice, the second time with less weight on costly members, whose cost varies more.
    """

    def __init__(self, terms: pd.DataFrame, outcome: Outcome) -> None:
        self.usual, self.outcome = terms.mean(), outcome
        self.values = np.column_stack([np.ones(len(terms)), terms.fillna(self.usual)])
        self.lowest = [-np.inf, *(0 if kind in SERVICE else -np.inf for kind, _ in terms)]
        # The weight, over the mean, at which each term would stand for all of the money that it measures.
        sizes, before = [100.0], self.usual[COST].sum() if COST in self.usual else 1
        for kind, of in terms:
            if kind == USE:
                sizes.append(max(self.usual.get((COST, of), 0) / self.usual[USE, of] / before, 0.01))
            else:
                sizes.append(1 / {COST: before, RISK_SCORE: terms[kind, of].std()}.get(kind, 1))
        self.sizes = PRIOR_WEIGHT * np.array(sizes)

    def _weights(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        seen = self.outcome.at(rows)
        if not (mean := seen.rate) > 0:
            return np.zeros(len(self.sizes)), 0
        values, actual = self.values[rows] * self.sizes, seen.cost / seen.years / mean
        fitted = np.ones(len(values))
        for _ in range(2):
            precision = seen.years / (fitted + 1)
            penalty = np.mean(precision * (actual - fitted) ** 2) + 1e-9
            root = cholesky((values.T * precision) @ values + penalty * np.eye(len(self.sizes)))
            target = solve_triangular(root, values.T @ (precision * actual), trans="T")
            weights = lsq_linear(root, target, (self.lowest, np.inf), method="bvls").x.round(12)
            fitted = np.maximum(values @ weights, FLOOR)
        return weights * self.sizes * mean, FLOOR * mean

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Every member's score, from a fit to `rows` alone. As in a table, none lies above all of theirs."""
        weights, floor = self._weights(rows)
        scores = np.maximum(self.values @ weights, floor)
        return np.asarray(scores.clip(max=scores[rows].max()))

    def score(self) -> Score:
        """Fitted to all the members, and rounded, so that the score as printed is the one applied."""
        weights, floor = self._weights(np.ones(len(self.values), bool))
        floor, constant, *rounded = significant([floor, *weights]).tolist()
        terms = zip(self.usual.index, rounded, significant(self.usual).tolist())
        return Score(constant, floor, [Term(*term, *values) for term, *values in terms])


# Makes every member's yearly cost from their scores, the outcomes, and which members it may learn from.
Fit = Callable[[np.ndarray, Outcome, np.ndarray], np.ndarray]


@dataclass
class Trial:
    """The clustered members who had exposure in the later year, or a sample of them."""

    rows: np.ndarray
    labels: np.ndarray
    terms: pd.DataFrame
    outcome: Outcome
    # For ranking. The study's pooling level could be too low for that, or too high.
    cap: float
    fold: np.ndarray
    # For each predictor, a row a fold: every member's score from a fit to the other folds.
    scores: dict[str, np.ndarray] = field(init=False)

    @classmethod
    def of(cls, grouping: Grouping, labels: np.ndarray, year: Year, later: Outcome) -> Self | None:
        book, seed, min_cell = grouping.book, grouping.settings.seed, grouping.min_cell
        rows = np.flatnonzero((labels < grouping.k) & (later.years > 0))
        rows = rows[sample_rows(len(rows), SAMPLE, seed)]
        if len(rows) < FEWEST or not later.cost[rows].sum() > 0:
            return None
        users = np.count_nonzero(year.counts[:, rows], axis=1)
        services = [name for name, count in zip(book.categories, users) if count >= max(min_cell, 1)]
        terms = usable(member_terms(book, year, services, rows), max(min_cell, FEWEST))
        if year.period != book.this_year.period:
            # Today's risk score has seen the years that it would be predicting.
            terms = of_kinds(terms, PERSONAL + SERVICE)
        fold = stream(seed, "prediction folds").permutation(len(rows)) % FOLDS
        return cls(rows, labels[rows], terms, later.at(rows), later.at(rows).usual_cap(min_cell), fold)

    def __post_init__(self) -> None:
        cost = of_kinds(self.terms, (COST,)).to_numpy().sum(axis=1)
        finer = [share for share in FINER_SHARES if (1 - share) * len(cost) >= FEWEST] or [0.5]
        self.bands = {ARCHETYPES: self.labels}
        for name, shares in {THIRDS: [1 / 3, 2 / 3], FINER: finer}.items():
            self.bands[name] = np.searchsorted(np.unique(np.quantile(cost, shares)), cost)
        words = [word for kind, word in ((AGE, "age"), (SEX, "sex")) if kind in self.terms]
        kinds: dict[str, tuple] = {" and ".join(words).capitalize(): PERSONAL} if words else {}
        kinds[REGRESSION] = PERSONAL + SERVICE
        if RISK_SCORE in self.terms:
            kinds |= {OWN_SCORE: (RISK_SCORE,), COMBINED: (*PERSONAL, *SERVICE, RISK_SCORE)}
        # The regression that has every term. Its score is the one that is priced on.
        self.fullest, self.scores = list(kinds)[-1], {}
        learners = [self.fold != out for out in range(FOLDS)]
        for name, groups in self.bands.items():
            self.scores[name] = np.array([group_rates(groups, self.outcome, rows) for rows in learners])
        for name in kinds:
            regression = Regression(of_kinds(self.terms, kinds[name]), self.outcome)
            self.scores[name] = np.array([regression.scores(rows) for rows in learners])

    def held_out_scores(self, predictor: str) -> np.ndarray:
        return np.asarray(self.scores[predictor][self.fold, np.arange(len(self.rows))])

    def held_out(self, predictor: str, fit: Fit, cap: float = np.inf) -> np.ndarray:
        """Each member's cost up to the `cap`, as predicted from the other folds."""
        outcome, rates = self.outcome.capped(cap), np.zeros(len(self.rows))
        for out, scores in enumerate(self.scores[predictor]):
            held = self.fold == out
            rates[held] = fit(scores, outcome, ~held)[held]
        return np.asarray(np.minimum(rates * outcome.years, cap))


def explained(actual: Outcome, predicted: np.ndarray) -> np.ndarray:
    """Each member's part of R²: the squared error saved against one rate for all, a year of exposure."""
    flat = (actual.cost - actual.rate * actual.years) ** 2 / actual.years
    return np.asarray((flat - (actual.cost - predicted) ** 2 / actual.years) / (flat.sum() or np.inf))


def standard_error(parts: np.ndarray) -> float:
    """Of a sum over members."""
    return float(parts.std() * len(parts) ** 0.5)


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


def hold_contest(trial: Trial, basis: str) -> Contest:
    """The table has a row for each predictor. The archetypes come first."""
    rows = []
    for model in trial.scores:
        alone = line_within(trial.bands.get(model, np.zeros_like(trial.labels)))
        plain = explained(trial.outcome, trial.held_out(model, alone))
        capped = explained(trial.outcome.capped(trial.cap), trial.held_out(model, alone, trial.cap))
        row = [basis, model, plain.sum(), capped.sum(), capped.sum() > BEYOND_CHANCE * standard_error(capped)]
        if model != ARCHETYPES:
            both = explained(trial.outcome, trial.held_out(model, line_within(trial.labels)))
            row += [both.sum(), (both - plain).sum(), standard_error(both - plain)]
        rows.append(dict(zip(SCORES, row)))
    return judge_contest(pd.DataFrame(rows))


def judge_contest(scores: pd.DataFrame) -> Contest:
    """The best rival goes by capped cost, so that one claim cannot pick the winner."""
    rivals = scores.set_index("model").drop(ARCHETYPES)
    gains = rivals["gain"] > np.maximum(WORTHWHILE, BEYOND_CHANCE * rivals["gain_error"])
    adds = (gains & (rivals["r2_with_archetypes"] > WORTHWHILE)).all()
    return Contest(rivals["capped_r2"].idxmax(), adds, scores)
