"""How much of each term should be adopted? Its average over the sets of terms that could explain the claims.

This is Bayesian model averaging, on the normal approximation at the fit that the search found.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, softmax

from analysis.experience.model import MOST_TERMS, Family, Fit, Model, Term
from analysis.experience.shapes import LEVEL, LINKED, SMOOTH
from analysis.statistics import divide

# A term's prior odds are exp(-penalty / 2). One fault makes more likely, so each penalty is this much lower.
RELIEF = 6.5
# Prior standard deviations: of a term's effect on the typical log rate, and at most of its peak.
TYPICAL_EFFECT, TYPICAL_PEAK = 0.15, 0.4
# A driver that is less likely than this is left out.
LEAST_PROBABILITY = 0.5
# So many sets of each size are followed. A term that is in under this share of them is not worth carrying.
_SETS, _NEGLIGIBLE = 100, 0.005
# The level, which is as likely to be right as not.
ALL = Term(LEVEL, {}, RELIEF)


class Weighed(NamedTuple):
    term: Term
    # Its log effect, averaged over the sets of terms. A set that lacks it counts as 0.
    effect: float
    # These two are its driver's.
    probability: float
    credibility: float


class Averaging:
    """The candidates are the level, the terms of `fit`, and every rival in some one-way `families`."""

    def __init__(self, model: Model, fit: Fit, families: list[Family], has_basis: bool) -> None:
        self.model, self.fit, self.terms = model, fit, [ALL, *fit.terms]
        for family in families:
            # Rivals share their family's odds.
            penalty = family.penalty + 2 * np.log(len(family.shapes))
            self.terms += [Term(family.kind, {family.direction: shape}, penalty) for shape in family.shapes]
        self.information, seen = model.information(fit, families)
        own, found = np.diag(self.information), len(fit.coefficients)
        self.score = seen - self.information[0] + self.information[:, :found] @ fit.coefficients
        spread = np.sqrt((own / own[0] - (self.information[0] / own[0]) ** 2).clip(1e-9))
        spread = np.append(TYPICAL_EFFECT, np.minimum(TYPICAL_EFFECT / spread[1:], TYPICAL_PEAK))
        # What the search found may be as large as it seems.
        spread[:found] = np.maximum(spread[:found], np.abs(fit.coefficients))
        self.log_odds = (RELIEF - np.array([term.penalty for term in self.terms])) / 2
        if not has_basis:
            # There is no level to be drawn toward.
            spread[0], self.log_odds[0] = 10, 100
        self.variance = spread**2
        self.is_smooth_in = np.array(
            [[t.kind in SMOOTH and n in t.parts for n in LINKED] for t in self.terms]
        )
        # A rival needs claims enough, and may not be a term of `fit` over again.
        is_new = (self.information[:found] ** 2 < 0.9999 * np.outer(own[:found], own)).all(axis=0)
        has_claims = np.maximum(own, np.abs(seen)) >= model.fewest_claims
        self.candidates = np.union1d(range(found), np.flatnonzero(is_new & has_claims))

    def p_value(self) -> float:
        """Of all the terms at once, against one level. Several may be beyond chance though none is alone.

        Each is weighted by its prior, so the statistic is a scaled chi-square, by Satterthwaite's method.
        """
        terms, level = self.candidates[1:], self.information[0]
        net = (self.information - np.outer(level, level) / level[0])[np.ix_(terms, terms)]
        score = (self.score - level * self.score[0] / level[0])[terms]
        covariance = np.linalg.inv(net + np.diag(np.exp(-self.log_odds[terms]) / self.variance[terms]))
        fitted = covariance @ net
        mean, half_variance = np.trace(fitted), (fitted * fitted.T).sum() + 1e-12
        return float(chdtrc(mean**2 / half_variance, score @ covariance @ score * mean / half_variance))

    def weighed(self, materiality: float, most: int) -> list[Weighed]:
        """The level, then the terms of the `most` clearest drivers that are likely and material."""
        allowed, fitted = self.candidates, self.model.expected * self.fit.of_cells()
        # Each driver's is taken against all its rivals, before any is left out.
        probabilities: dict[tuple, float] = {}
        while True:
            chance, member, effects = self._sets(allowed)
            effect, drivers = chance @ effects, defaultdict(list)
            for at in np.flatnonzero(chance @ member[:, 1:] > _NEGLIGIBLE) + 1:
                drivers[driver_of(self.terms[allowed[at]])].append(int(at))
            likely = []
            for driver, own in drivers.items():
                probabilities.setdefault(driver, probability := chance @ member[:, own].any(axis=1))
                if probability >= LEAST_PROBABILITY:
                    moved = self._in_cells(allowed[own], effect[own])
                    moved -= np.average(moved, weights=fitted)
                    if np.abs(moved).max() > np.log1p(materiality):
                        likely.append((fitted @ moved**2, own))
            kept = [[0], *(own for _, own in sorted(likely, reverse=True)[:most])]
            if sum(map(len, kept)) == len(allowed):
                break
            allowed = np.sort(allowed[np.concatenate(kept)])

        # The approximation takes exp(x) for 1 + x. The level makes up for that, so the total is right.
        change = sum(self._in_cells(allowed[own], effect[own]) for own in kept) - np.log(self.fit.of_cells())
        information, found = self.information[np.ix_(allowed, allowed)], []
        forgone = self.score[allowed] - information @ effect
        effect[0] += np.log((fitted @ (1 + change)) / (fitted @ np.exp(change)))
        for own in kept:
            # The share that a driver takes of the effect that the claims alone would give it.
            taken = effect[own] @ information[own][:, own] @ effect[own]
            credibility = float(divide(taken, taken + max(effect[own] @ forgone[own], 0), 0))
            probability = min(probabilities.get(driver_of(self.terms[allowed[own[0]]]), 1.0), 1.0)
            found += [Weighed(self.terms[allowed[at]], effect[at], probability, credibility) for at in own]
        return found

    def _in_cells(self, terms: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The log effect of one driver's terms."""
        table = self.model.collapsed(set(self.terms[terms[0]].parts))
        effect = sum(size * self.terms[at].column(table.bands) for at, size in zip(terms, effects))
        return np.asarray(effect * np.ones(len(table.claims)))[table.row_of_cell]

    def _sets(self, allowed: np.ndarray) -> list[np.ndarray]:
        """The probability of each likely set; and for each term, whether it is in the set, and its effect.

        The likeliest sets of each size grow by one term, until none comes near the best so far.
        """
        score, variance, log_odds = self.score[allowed], self.variance[allowed], self.log_odds[allowed]
        precision = self.information[np.ix_(allowed, allowed)] + np.diag(1 / variance)
        sets, evidence, best, found = np.empty((1, 0), int), np.zeros(1), 0.0, []
        while len(sets) and sets.shape[1] <= MOST_TERMS + 1:
            covariance = np.linalg.inv(precision[sets[:, :, None], sets[:, None]])
            member, effects = np.zeros((2, len(sets), len(allowed)))
            inside = np.arange(len(sets))[:, None], sets
            member[inside], effects[inside] = 1, np.einsum("sij,sj->si", covariance, score[sets])
            found.append((evidence, member, effects))

            # What each further term would add, net of what the set can mimic.
            shared = precision[sets]
            own = (np.diag(precision) - (shared * (covariance @ shared)).sum(axis=1)).clip(1 / variance)
            gain = (score - effects @ precision) ** 2 / own / 2 - np.log(own * variance) / 2 + log_odds
            smooth = self.is_smooth_in[allowed]
            could_cancel = (smooth[sets].any(axis=1)[:, None] | smooth).all(axis=2)
            larger = np.where((member > 0) | could_cancel, -np.inf, evidence[:, None] + gain).ravel()
            best = max(best, larger.max())
            top = np.flatnonzero(larger > best - 2 * RELIEF)
            top = top[np.argsort(-larger[top].round(6), kind="stable")][: _SETS * (sets.shape[1] + 1)]
            # The search's own terms are followed too, since some may count only together.
            if (size := sets.shape[1]) < np.count_nonzero(allowed < len(self.fit.coefficients)):
                top = np.append(size, top)
            grown = np.sort(np.column_stack([sets[top // len(allowed)], top % len(allowed)]), axis=1)
            distinct = np.sort(np.unique(grown, axis=0, return_index=True)[1])[:_SETS]
            sets, evidence = grown[distinct], larger[top[distinct]]
        evidence, *by_term = map(np.concatenate, zip(*found))
        return [softmax(evidence), *by_term]


def driver_of(term: Term) -> tuple:
    """What it goes by. Each level of a factor stands or falls by itself."""
    is_one_level = term.kind == LEVEL and len(term.parts) == 1
    return *sorted(term.parts), *(int(part.argmax()) for part in term.parts.values() if is_one_level)
