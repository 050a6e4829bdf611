"""Predictors of next year's cost, tried on members who had no part in fitting them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
import pandas as pd

from analysis.archetypes.eligibility import sample_rows
from analysis.archetypes.grouping import Grouping
from analysis.inputs.encounters.year import Year
from analysis.rating.relativities import Outcome, usual_cap
from analysis.rating.score import (
    AGE,
    COST,
    PERSONAL,
    RISK_SCORE,
    SERVICE,
    SEX,
    Regression,
    member_terms,
    usable,
)
from analysis.results import Answer
from analysis.seeds import stream
from schemas.roles import BOOK, Estimate, Public, Table

FOLDS, SAMPLE, FEWEST = 10, 50_000, 30
ARCHETYPES, THIRDS, FINER = "Archetypes", "Three prior-cost bands", "Finer prior-cost bands"
REGRESSION, OWN_SCORE, COMBINED = "Regression", "Risk score", "Regression with risk score"
FINER_SHARES, FEWEST_IN_BAND = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99), 40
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
        return np.asarray(rates * outcome.years)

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


# The gain in R² that is worth a new rating factor, and the standard errors that put it beyond chance.
WORTHWHILE, BEYOND_CHANCE = 0.005, 1.645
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
