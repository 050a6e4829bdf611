"""Chooses factor weights and the bin count by held-out deviance."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.bins.clusters import ClaimClusterer
from analysis.bins.columns import deviance_saved
from analysis.bins.grid import Cuts, tabulate
from analysis.bins.heaps import unheaped
from analysis.bins.nearest import find_sites
from analysis.bins.spells import Spells
from analysis.parallel import fit_each
from analysis.progress import advance
from analysis.statistics import stream

FOLDS = 5
SAMPLED_CLAIMS, SAMPLED_OTHERS = 15_000, 25_000
MOST_BINS, FEWEST_CLAIMS_A_BIN = 512, 12
# A second factor is tried at these weights, with both measured in standard deviations.
_STRENGTHS = (1 / 16, 1 / 4, 1)
Weights = dict[str, float]


def sample(spells: Spells, seed: int) -> tuple[Spells, np.ndarray]:
    """With their rows. Claims are sampled apart, so that rare ones are all kept, and weighted back."""
    random = stream(seed, "tuning sample")
    claims = int(spells.claim.sum())
    chance = np.where(
        spells.claim, min(SAMPLED_CLAIMS / claims, 1), min(SAMPLED_OTHERS / max(len(spells) - claims, 1), 1)
    )
    rows = np.flatnonzero(random.random(len(spells)) < chance)
    return replace(spells.take(rows), weight=chance[spells.claim][0] / chance[rows]), rows


class Fold:
    """Nearest-claim cells built from the training policies, with both sets' experience in them."""

    def __init__(self, spells: Spells, held: np.ndarray, weights: Weights) -> None:
        training, testing = (spells.take(np.flatnonzero(spells.claim & side)) for side in (~held, held))
        self.sites, site = find_sites(training, weights)
        self.clusterer = ClaimClusterer(self.sites.scaled, np.bincount(site))
        found = self.sites.nearest(testing.ends(self.sites.factors).round(9))
        self.claims = np.array([np.bincount(at, minlength=len(self.sites.places)) for at in (site, found)])
        self.exposure = self.sites.exposure(spells, spells.weight[:, None] * np.column_stack([~held, held])).T

    def score(self, count: int) -> float:
        bins = self.clusterer.bins(count)
        merged = ([np.bincount(bins, side) for side in both] for both in (self.claims, self.exposure))
        return deviance_saved(*map(np.array, merged))


class Judge:
    """Scores binnings on one split of the lives into folds. A score is the deviance saved in each fold."""

    def __init__(self, spells: Spells, seed: int) -> None:
        self.spells, self.fold = spells, spells.folds(FOLDS, seed)

    def clusters(self, candidates: list[Weights], counts: list[int]) -> np.ndarray:
        """Scores by candidate, count and fold."""

        def run(job: tuple[Weights, int]) -> list[float]:
            # With very few claims, a fold can leave none to train on.
            if (self.fold[self.spells.claim] == job[1]).all():
                return [0.0] * len(counts)
            fold = Fold(self.spells, self.fold == job[1], job[0])
            return [fold.score(count) for count in counts]

        scores = fit_each(run, [(weights, n) for weights in candidates for n in range(FOLDS)])
        return np.reshape(scores, (len(candidates), FOLDS, len(counts))).transpose(0, 2, 1)

    def grid(self, cuts: Cuts) -> np.ndarray:
        counts = tabulate(self.spells, cuts, self.fold, FOLDS)
        return fold_scores(counts.claims.reshape(FOLDS, -1), counts.exposure.reshape(FOLDS, -1))


def fold_scores(claims: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The deviance saved in each fold by rates from the others. Both arrays are by fold and bin."""
    splits = (np.stack([values.sum(axis=0) - values, values], axis=1) for values in (claims, exposure))
    return np.array([deviance_saved(c, e) if c[0].any() else 0.0 for c, e in zip(*splits)])


def standard_error(scores: np.ndarray) -> float:
    return float(scores.std(ddof=1) * np.sqrt(FOLDS))


def _about_as_good(score: np.ndarray, best: np.ndarray, errors: float) -> bool:
    return bool((best - score).sum() <= max(errors * standard_error(best - score), 4, best.sum() / 100))


def most_bins(spells: Spells) -> int:
    return int(np.clip(spells.claim.sum() // FEWEST_CLAIMS_A_BIN, 1, MOST_BINS))


def count_ladder(spells: Spells, step: float) -> list[int]:
    return sorted({round(step**power) for power in range(40) if round(step**power) <= most_bins(spells)})


@dataclass(frozen=True)
class Choice:
    weights: Weights
    count: int
    # Every binning tried: a weight a factor, `bins` and `deviance_saved`.
    trials: pd.DataFrame


def choose(
    spells: Spells, factors: list[str], weights: Weights | None, count: int | None, seed: int
) -> Choice:
    """Starts from the best single factor, and adds another only where it clearly helps."""
    judge = Judge(unheaped(spells, factors, seed), seed)
    trials: list[dict[str, float]] = []
    coarse = [count] if count else count_ladder(spells, 2)
    spread = dict(zip(factors, np.maximum(spells.claims.ends(factors).std(axis=0), 1e-3)))

    def attempt(candidates: list[Weights], counts: list[int]) -> np.ndarray:
        scores = judge.clusters(candidates, counts)
        for tried, by_count in zip(candidates, scores):
            trials.extend(
                tried | {"bins": n, "deviance_saved": score.sum()} for n, score in zip(counts, by_count)
            )
        advance(f"{len(trials)} tried")
        return scores

    def ranked(candidates: list[Weights]) -> list[tuple[Weights, np.ndarray]]:
        best = [scores[scores.sum(axis=1).argmax()] for scores in attempt(candidates, coarse)]
        return sorted(zip(candidates, best), key=lambda pair: -pair[1].sum().round(6))

    if weights is None and len(factors) > 1:
        singles = ranked([{name: float(name == factor) for name in factors} for factor in factors])
        (weights, score), *others = singles
        lead = max(factors, key=weights.__getitem__)
        for single, _ in others:
            extra = max(factors, key=single.__getitem__)
            options = [
                weights | {extra: float(f"{s * spread[lead] / spread[extra]:.2g}")} for s in _STRENGTHS
            ]
            rival, rival_score = ranked(options)[0]
            if not _about_as_good(score, rival_score, errors=1.5):
                weights, score = rival, rival_score
    weights = weights or {factors[0]: 1.0}
    counts = sorted({*count_ladder(spells, 2 ** (1 / 3)), count or 1})
    (scores,) = attempt([weights], counts)
    if count is None:
        # Neighbouring counts are averaged, so that one lucky placing of the edges does not decide.
        smooth = (
            np.vstack([scores[:1], scores[:-1]]) + 2 * scores + np.vstack([scores[1:], scores[-1:]])
        ) / 4
        smooth[0] = 0
        best = smooth[smooth.sum(axis=1).argmax()]
        count = (
            1
            if _about_as_good(smooth[0], best, errors=1)
            else next(n for n, score in zip(counts, smooth) if _about_as_good(score, best, errors=0))
        )
    return Choice(weights, count, pd.DataFrame(trials).drop_duplicates([*factors, "bins"], ignore_index=True))
