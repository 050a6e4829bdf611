"""One year's predictors, tried on the next year's cost of members who had no part in fitting them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import sample_rows
from analysis.archetypes.grouping import Grouping
from analysis.inputs.encounters.year import Year
from analysis.rating.formula import AGE, COST, RISK_SCORE, SEX, USE, Regression, Scales, usable
from analysis.rating.outcome import Outcome
from analysis.rating.relativities import usual_cap
from analysis.seeds import stream

FOLDS, SAMPLE, FEWEST = 10, 50_000, 30
ARCHETYPES, THIRDS, FINER = "Archetypes", "Three prior-cost bands", "Finer prior-cost bands"
# Where bands of prior cost are the best predictor, tiers are cut from a curve in prior cost alone.
PRIOR_COST = "Prior cost"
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
    # For learning and ranking. The study's pooling level could be too low for that, or too high.
    cap: float
    fold: np.ndarray
    _scores: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, grouping: Grouping, labels: np.ndarray, scales: Scales, year: Year, later: Outcome
    ) -> Self | None:
        rows = np.flatnonzero((labels < grouping.k) & (later.years > 0))
        rows = rows[sample_rows(len(rows), SAMPLE, grouping.seed)]
        if len(rows) < FEWEST or not later.cost[rows].sum() > 0:
            return None
        terms = usable(scales.terms(grouping.book, year, rows), grouping.min_cell)
        fold = stream(grouping.seed, "prediction folds").permutation(len(rows)) % FOLDS
        cap = usual_cap(later.at(rows), grouping.min_cell)[0]
        return cls(rows, labels[rows], terms, later.at(rows), cap, fold)

    @property
    def regressions(self) -> dict[str, list[str]]:
        """The rivals that are regressions, with their kinds of term."""
        people = {kind: word for kind, word in ((AGE, "age"), (SEX, "sex")) if kind in self.terms}
        rivals = {" and ".join(people.values()).capitalize(): [*people]} if people else {}
        rivals[REGRESSION] = [COST, USE, *people]
        if RISK_SCORE in self.terms:
            rivals |= {OWN_SCORE: [RISK_SCORE], COMBINED: [*rivals[REGRESSION], RISK_SCORE]}
        return rivals

    @property
    def rivals(self) -> list[str]:
        return [THIRDS, FINER, *self.regressions]

    def regression(self, rival: str) -> Regression:
        """It learns from capped cost, which one claim cannot sway."""
        chosen = self.terms.columns.get_level_values(0).isin((self.regressions | {PRIOR_COST: [COST]})[rival])
        return Regression(self.terms.loc[:, chosen], self.outcome.capped(self.cap))

    def bands(self, predictor: str) -> np.ndarray:
        """The groups that a predictor puts members in. A regression has one."""
        if predictor == ARCHETYPES:
            return self.labels
        if predictor not in (THIRDS, FINER):
            return np.zeros(len(self.rows), int)
        cost = self.terms[COST].to_numpy()[:, 0] if COST in self.terms else np.zeros(len(self.rows))
        finer = [share for share in FINER_SHARES if (1 - share) * len(cost) >= FEWEST_IN_BAND] or [0.5]
        edges = np.quantile(cost, finer if predictor == FINER else [1 / 3, 2 / 3])
        return np.searchsorted(np.unique(edges), cost)

    def scores(self, predictor: str) -> np.ndarray:
        """A row a fold: every member's score from a fit to the other folds."""
        if predictor not in self._scores:
            learners = [self.fold != out for out in range(FOLDS)]
            if predictor in (ARCHETYPES, THIRDS, FINER):
                groups = self.bands(predictor)
                scores = [group_rates(groups, self.outcome.capped(self.cap), rows) for rows in learners]
            else:
                scores = list(map(self.regression(predictor).scores, learners))
            self._scores[predictor] = np.array(scores)
        return self._scores[predictor]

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
