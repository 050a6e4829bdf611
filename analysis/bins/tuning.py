"""Chooses factor weights and the bin count by held-out deviance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import convolve1d

from analysis.bins.clusters import ClaimClusterer
from analysis.bins.nearest import find_sites
from analysis.bins.spells import Spells
from analysis.parallel import fit_each
from analysis.statistics import stream

FOLDS = 5
SAMPLED_CLAIMS, SAMPLED_OTHERS = 15_000, 25_000
MOST_BINS, FEWEST_CLAIMS_A_BIN = 512, 12
# A second factor is tried at these weights, with both measured in standard deviations.
_STRENGTHS = (1 / 16, 1 / 4, 1)
Weights = dict[str, float]


def sample(spells: Spells, seed: int) -> Spells:
    """Claims are sampled apart, so that rare ones are all kept, and weighted back."""
    random = stream(seed, "tuning sample")
    claims = len(spells.claims)
    chance = np.where(spells.claim, SAMPLED_CLAIMS / claims, SAMPLED_OTHERS / max(len(spells) - claims, 1))
    chance = np.minimum(chance, 1)
    rows = np.flatnonzero(random.random(len(spells)) < chance)
    return replace(spells.take(rows), weight=chance[spells.claim][0] / chance[rows])


def _deviance_saved(claims: np.ndarray, exposure: np.ndarray) -> float:
    """How much better than one flat rate the bins predict held-out experience.

    Both arrays are (training, held out) by bin. Every bin borrows one claim's worth of the flat rate,
    so that an empty bin is not infinitely wrong.
    """
    flat = max(claims[0].sum(), 1e-9) / max(exposure[0].sum(), 1e-9)
    rate = (claims[0] + 1) / (exposure[0] + 1 / flat)
    return float(2 * (claims[1] * np.log(rate / flat) - (rate - flat) * exposure[1]).sum())


def cluster_scores(spells: Spells, fold: np.ndarray, weights: Weights, counts: list[int]) -> np.ndarray:
    """By count and fold, the deviance saved there by cluster bins that were built from the other folds."""

    def scores(number: int) -> list[float]:
        sides = np.array([fold != number, fold == number])
        training, testing = (spells.take(np.flatnonzero(spells.claim & side)) for side in sides)
        # With very few claims, a fold can leave none to train on.
        if not len(training):
            return [0.0] * len(counts)
        sites, site = find_sites(training, weights)
        nearest = sites.nearest(testing.ends(sites.factors).round(9))
        claims = [np.bincount(each, minlength=len(sites.places)) for each in (site, nearest)]
        by_site = [*claims, *sites.exposure(spells, (spells.weight * sides).T).T]
        binnings = map(ClaimClusterer(sites.scaled, claims[0]).bins, counts)
        by_bin = (np.array([np.bincount(bins, each) for each in by_site]) for bins in binnings)
        return [_deviance_saved(each[:2], each[2:]) for each in by_bin]

    return np.transpose(fit_each(scores, range(FOLDS)))


def fold_scores(claims: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The deviance saved in each fold by rates from the others. Both arrays are by fold, then bin."""
    splits = (np.stack([values.sum(axis=0) - values, values], axis=1) for values in (claims, exposure))
    return np.array([_deviance_saved(c, e) if c[0].any() else 0.0 for c, e in zip(*splits)])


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
    # The held-out deviance saved with these weights, by the number of bins.
    saved: dict[int, float]


def choose(
    spells: Spells, factors: list[str], weights: Weights | None, count: int | None, seed: int
) -> Choice:
    """Starts from the best single factor, and adds another only where it clearly helps."""
    fold = spells.folds(FOLDS, seed)

    def ranked(candidates: list[Weights]) -> list[tuple[Weights, np.ndarray]]:
        """Each with the folds' scores at its best count."""
        counts = [count] if count else count_ladder(spells, 2)
        best = [(each, max(cluster_scores(spells, fold, each, counts), key=np.sum)) for each in candidates]
        return sorted(best, key=lambda pair: -pair[1].sum().round(6))

    if weights is None and len(factors) > 1:
        (weights, score), *others = ranked([{name: float(name == f) for name in factors} for f in factors])
        lead = max(factors, key=weights.__getitem__)
        for extra in (max(factors, key=single.__getitem__) for single, _ in others):
            even = np.divide(*spells.claims.ends([lead, extra]).std(axis=0).clip(1e-3))
            rival, rival_score = ranked([weights | {extra: float(f"{s * even:.2g}")} for s in _STRENGTHS])[0]
            if not _about_as_good(score, rival_score, errors=1.5):
                weights, score = rival, rival_score
    weights = weights or {factors[0]: 1.0}
    counts = sorted({*count_ladder(spells, 2 ** (1 / 3)), count or 1})
    saved = cluster_scores(spells, fold, weights, counts)
    # Neighbouring counts are averaged, so that one lucky placing of the edges does not decide.
    scores = convolve1d(saved, [0.25, 0.5, 0.25], axis=0, mode="nearest")
    scores[0] = 0
    best = max(scores, key=np.sum)
    # One bin is good enough within a standard error. Any other count must come closer.
    count = count or next(n for n, each in zip(counts, scores) if _about_as_good(each, best, errors=n == 1))
    return Choice(weights, count, dict(zip(counts, saved.sum(axis=1))))
