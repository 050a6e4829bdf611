"""The rating table's rows: sound archetypes that predict as well as the score, and tiers for the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from sklearn.tree import DecisionTreeRegressor

from analysis.rating.contest import ARCHETYPES, Trial
from analysis.rating.relativities import Outcome
from analysis.statistics import credibility, divide, significant

ON_ARCHETYPES, ON_TIERS, ONE_RATE, STANDARD = "archetypes", "tiers", "one rate", "Standard"
MOST_TIERS, SMALLEST = 12, 11
# A tier costs at least this much more than the one below, or is joined to it.
LEAST_STEP = 1.05
# Tiers are cut on this power of the score. At 1 they would all be at the top, and children pay as adults.
CUT_POWER = 0.7
# A row's own cost is fully credible when it is within 15% of its true cost, 90% of the time.
FULL_PRECISION = (1.645 / 0.15) ** 2
# The archetypes are the whole table if they have this share of the score's R², since they are simpler.
ABOUT_AS_GOOD = 0.95
# Otherwise each is a row unless the score finds that its members differ by this share of their mean.
ALIKE = 0.2
# The tiers are cut on this many evenly ranked scores.
_RANKS = 4000


@dataclass(frozen=True)
class Rows:
    """First a row for each of the `archetypes`, then the tiers, which begin at zero and at each edge."""

    archetypes: list[int]
    edges: list[float]

    def __len__(self) -> int:
        return len(self.archetypes) + len(self.edges) + 1

    def place(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """A score on an edge is in the tier above it."""
        rows = len(self.archetypes) + np.searchsorted(self.edges, scores, "right")
        for row, archetype in enumerate(self.archetypes):
            rows[labels == archetype] = row
        return np.asarray(rows)

    def names(self, archetypes: list[str]) -> list[str]:
        tiers = [f"Tier {number}" for number in range(1, len(self.edges) + 2)] if self.edges else [STANDARD]
        return [archetypes[at] for at in self.archetypes] + tiers

    def rates(self, labels: np.ndarray, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        """Each row's yearly cost. The tiers' rates never fall."""
        rows = self.place(labels, scores)
        rates, tiers = blend(rows, len(self), scores, outcome), slice(len(self.archetypes), None)
        years = np.bincount(rows, outcome.years, len(self))
        rates[tiers] = isotonic_regression(rates[tiers], weights=years[tiers] + 1e-9).x
        return np.asarray(rates * outcome.cost.sum() / (rates @ years or 1))


def blend(groups: np.ndarray, count: int, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Each group's own yearly cost, blended by credibility with what its members' scores expect."""
    scored = Outcome(scores * outcome.years, outcome.years)
    expected = np.nan_to_num(
        scored.rates(groups, count) * divide(outcome.rate, scored.rate), nan=outcome.rate
    )
    variance = np.bincount(groups, (outcome.cost - expected[groups] * outcome.years) ** 2, count)
    precision = divide((expected * np.bincount(groups, outcome.years, count)) ** 2, variance)
    weight = credibility(np.nan_to_num(precision), FULL_PRECISION)
    return np.asarray(expected + weight * np.nan_to_num(outcome.rates(groups, count).clip(0) - expected))


def cut_rows(own: list[int], labels: np.ndarray, scores: np.ndarray, outcome: Outcome, min_cell: int) -> Rows:
    """The cuts lose as little as they can of the scores of the members who have no row of their `own`."""
    others, smallest = scores[~np.isin(labels, own)], max(min_cell, SMALLEST)
    if len(others) < 2 * smallest or not others.max() > 0:
        return Rows(own, [])
    ranked = np.sort(others)[:: -(-len(others) // _RANKS)]
    share = smallest / len(others)
    tree = DecisionTreeRegressor(max_leaf_nodes=MOST_TIERS, min_samples_leaf=share, random_state=0)
    nodes = tree.fit(ranked[:, None] / ranked[-1], (ranked / ranked[-1]) ** CUT_POWER).tree_
    edges = np.unique(significant(nodes.threshold[nodes.feature == 0] * ranked[-1]))
    # Rounding can leave a tier empty.
    edges = edges[np.unique(np.searchsorted(edges, others, "right"))[1:] - 1]
    rates = Rows(own, edges.tolist()).rates(labels, scores, outcome)[len(own) :]
    return Rows(own, edges[rates[1:] > LEAST_STEP * rates[:-1]].tolist())


@dataclass(frozen=True)
class Choice:
    """The shape of the table, and how it did when it was made afresh without each fold."""

    own: list[int]
    tiered: bool
    held_out: np.ndarray
    r2: float

    def kind(self, k: int) -> str:
        return ON_ARCHETYPES if len(self.own) == k else ON_TIERS if self.own or self.tiered else ONE_RATE

    def rows(self, labels: np.ndarray, scores: np.ndarray, outcome: Outcome, min_cell: int) -> Rows:
        return cut_rows(self.own, labels, scores, outcome, min_cell) if self.tiered else Rows(self.own, [])


def _as_good_as_the_score(trial: Trial, archetype: int, min_cell: int) -> bool:
    members = trial.labels == archetype
    if members.sum() < max(min_cell, SMALLEST):
        return False
    actual = trial.outcome.at(members)
    by_mean, by_score = (
        (actual.cost - trial.held_out_scores(each)[members] * actual.years) ** 2 / actual.years
        for each in (ARCHETYPES, trial.fullest)
    )
    # The loss is taken at a standard error above its mean, so that luck does not hide a mixed archetype.
    loss = by_mean - by_score
    return bool(loss.sum() + loss.std() * len(loss) ** 0.5 <= (ALIKE * actual.rate) ** 2 * actual.years.sum())


def choose(trial: Trial, contest: pd.DataFrame, sound: list[int], min_cell: int) -> Choice:
    """Only a `sound` archetype can be a row. A table that does no better than one rate gives way to it."""
    predicts, r2s = (contest.set_index("model")[name] for name in ("predicts", "capped_r2"))
    all_sound = len(sound) > trial.labels.max() and np.bincount(trial.labels).min() >= max(min_cell, SMALLEST)
    if not predicts[ARCHETYPES]:
        own = []
    elif all_sound and r2s[ARCHETYPES] >= ABOUT_AS_GOOD * r2s[trial.fullest]:
        own = sound
    else:
        own = [at for at in sound if _as_good_as_the_score(trial, at, min_cell)]
    shape = Choice(own, bool(predicts[trial.fullest]), np.empty(0), 0)

    def fit(scores: np.ndarray, outcome: Outcome, learners: np.ndarray) -> np.ndarray:
        seen = trial.labels[learners], scores[learners], outcome.at(learners)
        rows = shape.rows(*seen, min_cell)
        return np.asarray(rows.rates(*seen)[rows.place(trial.labels, scores)])

    held_out = trial.held_out(trial.fullest, fit)
    if (r2 := float(trial.explained(held_out).sum())) > 0 and (shape.own or shape.tiered):
        return Choice(shape.own, shape.tiered, held_out, r2)
    return Choice([], False, trial.outcome.rate * trial.outcome.years, 0.0)
