"""Are the groups real? Stability under resampling, and a comparison with a book that has no groups."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import optimize, special
from scipy.spatial.distance import cdist

from analysis.archetypes.clustering import crosstab, sample_rows, search
from analysis.archetypes.model import COST, log_standardised, profiles
from analysis.inputs.encounters.tally import BAND_AMOUNTS
from analysis.parallel import fit_each
from analysis.seeds import stream

SAMPLE = 8000
RESAMPLES = 40
STABLE = 0.75
NULL_BOOKS = 12
# Real groups must be this much tighter than none. On a large book any gap at all is significant.
TIGHT_ENOUGH = 0.95
_MAX_PRICED = 400
_RATE_STEPS = 70


def stability(points: np.ndarray, labels: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Each group's mean Jaccard overlap with its best match, over clusterings of bootstrap resamples."""

    def overlap(run: int) -> np.ndarray:
        drawn = stream(seed, "resample", run).integers(0, len(points), min(len(points), SAMPLE))
        distinct, first = np.unique(drawn, return_index=True)
        table = crosstab(
            labels[distinct],
            search(points[drawn], k, run, starts=10 if len(drawn) < 2000 else 3).labels[first],
            (k, k),
        )
        union = table.sum(axis=1)[:, None] + table.sum(axis=0) - table
        return np.asarray((table / np.maximum(union, 1)).max(axis=1))

    return np.asarray(np.mean(fit_each(overlap, range(RESAMPLES)), axis=0))


def _correlation(counts: np.ndarray) -> np.ndarray:
    scaled = log_standardised(counts)
    return np.asarray(scaled.T @ scaled / len(scaled))


def _one_humped_rates(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest spread of Poisson rates that has a single hump: log rates, and the share below each.

    A concave log density takes in the gamma, the lognormal and the uniform, and rules out two groups.
    """
    values, members = np.unique(counts, return_counts=True)
    mean = max(counts.mean(), 1e-6)
    grid = np.linspace(np.log(min(mean, 1)) - 5, np.log(values[-1] + 1), _RATE_STEPS)
    grid -= grid[np.abs(grid - np.log(mean)).argmin()] - np.log(mean)
    chance = np.exp(values[:, None] * grid - np.exp(grid) - special.gammaln(values + 1)[:, None]) + 1e-300
    # A slope, then a downward bend at every step, turned away from the mean to keep the fit well scaled.
    away = np.where(grid < np.log(mean), -1, 1)
    shape = np.column_stack([grid, -np.maximum((grid[:, None] - grid) * away, 0)])

    def loss(bends: np.ndarray) -> tuple[float, np.ndarray]:
        share = special.softmax(shape @ bends)
        likelihood = chance @ share
        slope = share * ((members / likelihood) @ chance / len(counts) - 1)
        return -members @ np.log(likelihood) / len(counts), -slope @ shape

    bounds = [(None, None)] + [(0, 200)] * len(grid)
    found = optimize.minimize(
        loss, np.full(len(bounds), 0.05), jac=True, bounds=bounds, options={"ftol": 1e-8}
    )
    return grid, special.softmax(shape @ found.x).cumsum()


def _count_sampler(counts: np.ndarray, seed: int) -> Callable[[int, np.random.Generator], np.ndarray]:
    """Counts with the book's spread and correlations, from one smooth population."""
    margins = [_one_humped_rates(column) for column in counts.T]

    def draw(latent: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        values, vectors = np.linalg.eigh(latent)
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        ranks = special.ndtr(random.standard_normal((size, len(latent))) @ root)
        rates = [grid[np.searchsorted(below[:-1], rank)] for (grid, below), rank in zip(margins, ranks.T)]
        return random.poisson(np.exp(np.column_stack(rates)))

    def simulated(latent: np.ndarray) -> np.ndarray:
        return _correlation(draw(latent, 20_000, stream(seed, "calibration")))

    # Chance weakens a correlation, so that of the rates is set to give the counts theirs.
    target, latent = _correlation(counts), np.eye(counts.shape[1])
    strongest, reached = simulated(np.ones_like(latent)), 0 * latent
    for _ in range(2):
        latent = _valid_correlation(latent + (target - reached) / np.maximum(strongest, 0.05))
        reached = simulated(latent)
    # Making the matrix valid loosens it, and a loose comparison would pass for groups.
    wanted, got, most = (np.linalg.eigvalsh(matrix)[-1] for matrix in (target, reached, strongest))
    latent += (1 - latent) * np.clip((wanted - got) / max(most - got, 1e-9), 0, 1)
    return lambda size, random: draw(latent, size, random)


def _valid_correlation(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(np.where(np.eye(len(matrix)), 1, np.clip(matrix, -1, 1)))
    root = vectors * np.sqrt(np.maximum(values, 0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T)


def _null_profiles(
    counts: np.ndarray, prices: list[np.ndarray], month_shares: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Cost and active months follow from the counts, as they do in a real book."""
    cost = np.zeros(len(counts))
    for column, pool in zip(counts.T, prices):
        priced = np.minimum(column, _MAX_PRICED)
        member = np.repeat(np.arange(len(counts)), priced)
        cost += (
            np.bincount(member, random.choice(pool, len(member)), len(counts))
            * column
            / np.maximum(priced, 1)
        )
    months = (random.multinomial(counts.sum(axis=1), month_shares) > 0).sum(axis=1)
    return profiles(counts.T, cost, months)


def against_no_groups(
    table: np.ndarray, amount_bands: np.ndarray, daily: pd.Series, k: int, seed: int
) -> dict[str, float | bool]:
    """The book's inertia over that of simulated books with the same shape and no groups."""
    table = table[sample_rows(len(table), SAMPLE, seed)]
    quantiles = (np.arange(2000) + 0.5) / 2000
    prices = [
        BAND_AMOUNTS[np.searchsorted(bands.cumsum() / bands.sum(), quantiles)] for bands in amount_bands
    ]
    month_shares = daily.groupby(daily.index.month).sum().to_numpy() / daily.sum()
    draw = _count_sampler(table[:, :COST], seed)

    def unexplained(book: np.ndarray) -> float:
        points = log_standardised(book)
        return search(points, k, seed, starts=4).inertia / max(float((points**2).sum()), 1e-9)

    def null_book(run: int) -> float:
        random = stream(seed, "no groups", run)
        return unexplained(_null_profiles(draw(len(table), random), prices, month_shares, random))

    nulls = np.maximum(fit_each(null_book, range(NULL_BOOKS if len(table) > 2000 else 3 * NULL_BOOKS)), 1e-9)
    ratio, noise = unexplained(table) / nulls.mean(), nulls.std(ddof=1) / nulls.mean()
    needed = min(TIGHT_ENOUGH, 1 - 2.5 * noise)
    return {
        "structure_found": bool(ratio < needed),
        "inertia_ratio": float(ratio),
        "ratio_needed": float(needed),
    }


def distance_contrast(points: np.ndarray, seed: int) -> pd.DataFrame:
    """How much farther the farthest of 500 points is than the nearest: here, and for random points."""
    random = stream(seed, "contrast")
    distinct = np.unique(points[sample_rows(len(points), 2000, seed)], axis=0)
    clouds = {("book", points.shape[1]): random.permutation(distinct)[:500]}
    clouds |= {("random", n): random.random((500, n)) for n in sorted({2, points.shape[1], 100})}
    rows = []
    for (kind, features), cloud in clouds.items():
        distances = np.sort(cdist(cloud[:100], cloud), axis=1)
        rows.append((kind, features, float(np.median(distances[:, -1] / distances[:, 1] - 1))))
    return pd.DataFrame(rows, columns=["points", "features", "contrast"])
