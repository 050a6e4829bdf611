"""Cuts a score into tiers, and gives each a cost."""

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.tree import DecisionTreeRegressor

from analysis.rating.formula import as_printed
from analysis.rating.outcome import Outcome
from analysis.rating.trial import Fit

MOST_TIERS = 8
# A tier has at least this many members, and this share of them.
SMALLEST, SMALLEST_SHARE = 25, 0.005
# With this many years of exposure, a tier's own cost is fully credible.
FULL_CREDIBILITY = 1000
# The tiers are cut on this many evenly ranked scores.
_RANKS = 4000


def _edges(scores: np.ndarray, min_cell: int) -> np.ndarray:
    """The cuts that lose least of the score's spread, which makes them finer toward the top."""
    ranked = np.sort(scores)[:: -(-len(scores) // _RANKS)]
    share = min(max(max(SMALLEST, 2 * min_cell) / len(scores), SMALLEST_SHARE), 0.99)
    tree = DecisionTreeRegressor(max_leaf_nodes=MOST_TIERS, min_samples_leaf=share, random_state=0)
    nodes = tree.fit(ranked[:, None], ranked).tree_
    edges = np.unique([as_printed(edge, 2) for edge in nodes.threshold[nodes.feature == 0]])
    # Rounding can leave a tier empty.
    return np.asarray(edges[np.unique(place(scores, edges))[1:] - 1])


def place(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A score on an edge is in the tier above it."""
    return np.searchsorted(edges, scores, "right")


def tier_rates(scores: np.ndarray, outcome: Outcome, edges: np.ndarray) -> np.ndarray:
    """Each tier's own yearly cost, leaning on its score where it is small. They rise, and keep the total."""
    tiers, count = place(scores, edges), len(edges) + 1
    years, expected = np.bincount(tiers, outcome.years, count), Outcome(scores * outcome.years, outcome.years)
    credibility = np.sqrt(np.minimum(years / FULL_CREDIBILITY, 1))
    by_score = expected.rates(tiers, count) * outcome.rate / expected.rate
    blend = credibility * outcome.rates(tiers, count) + (1 - credibility) * by_score
    rates = isotonic_regression(blend, weights=years).x
    return np.asarray(rates * outcome.cost.sum() / (rates @ years or 1))


def cut_tiers(scores: np.ndarray, outcome: Outcome, min_cell: int) -> np.ndarray:
    """The edges. A tier that costs no more than the one below is joined to it."""
    edges = _edges(scores, min_cell)
    return np.asarray(edges[np.diff(tier_rates(scores, outcome, edges)) > 0])


def tiered(min_cell: int) -> Fit:
    """The whole recipe, for trying on held-out members."""

    def fit(scores: np.ndarray, outcome: Outcome, learners: np.ndarray) -> np.ndarray:
        edges = cut_tiers(scores[learners], outcome.at(learners), min_cell)
        return np.asarray(tier_rates(scores[learners], outcome.at(learners), edges)[place(scores, edges)])

    return fit
