"""Simulated books with the shape of a real one, whose members come from one smooth population."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from analysis.archetypes.model import log_standardised, profiles
from analysis.seeds import stream

_MAX_PRICED = 400
_RATE_STEPS, _TASTE_STEPS = 70, 12
# How much more than the book's the services of one range of risk may move together.
_LEEWAY = 1.1
# Draws the counts of so many members.
Sampler = Callable[[int, np.random.Generator], np.ndarray]


def _correlation(counts: np.ndarray) -> np.ndarray:
    scaled = log_standardised(counts)
    return np.asarray(scaled.T @ scaled / len(scaled))


def _togetherness(correlation: np.ndarray) -> float:
    """The variance along the first principal component."""
    return float(np.linalg.eigvalsh(correlation)[-1])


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


def share_up_to(totals: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The share of one smooth population, fitted to `totals`, whose count is no more than each limit."""
    grid, below = _one_humped_rates(totals)
    return np.asarray(special.pdtr(limits[:, None], np.exp(grid)) @ np.diff(below, prepend=0))


def one_range_of_risk(counts: np.ndarray, seed: int) -> Sampler:
    """Members differ in one level of risk, and otherwise only by chance and by a taste for each service.

    The total count shows the edges of the range, which no single service does.
    """
    total = counts.sum(axis=1)
    (grid, below), shares = _one_humped_rates(total), counts.sum(axis=0) / total.sum()
    # With no tastes, two of a member's encounters are both of one service with its share squared.
    alike = (counts * (counts - 1)).sum(axis=0) / np.maximum((total @ (total - 1)) * shares**2, 1e-9)
    taste = np.maximum(alike - 1, 1e-4)

    def draw(taste: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        risk = np.exp(grid[np.searchsorted(below[:-1], random.random((size, 1)))])
        return random.poisson(risk * shares * random.gamma(1 / taste, taste, (size, len(shares))))

    # Services that moved together far more than the book's do would hide real groups, so tastes grow to suit.
    wanted = _LEEWAY * _togetherness(_correlation(counts))
    for _ in range(_TASTE_STEPS):
        if _togetherness(_correlation(draw(taste, 10_000, stream(seed, "calibration")))) <= wanted:
            break
        taste = 1.25 * taste
    return lambda size, random: draw(taste, size, random)


def correlated_services(counts: np.ndarray, seed: int) -> Sampler:
    """Each service has the book's own spread, and the services have its correlations."""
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
    wanted, got, most = map(_togetherness, (target, reached, strongest))
    latent += (1 - latent) * np.clip((wanted - got) / max(most - got, 1e-9), 0, 1)
    return lambda size, random: draw(latent, size, random)


def _valid_correlation(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(np.where(np.eye(len(matrix)), 1, np.clip(matrix, -1, 1)))
    root = vectors * np.sqrt(np.maximum(values, 0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T)


def priced_profiles(
    counts: np.ndarray, prices: list[np.ndarray], month_shares: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Cost and active months follow from the counts, as they do in a real book."""
    cost = np.zeros(len(counts))
    for column, pool in zip(counts.T, prices):
        priced = np.minimum(column, _MAX_PRICED)
        member = np.repeat(np.arange(len(counts)), priced)
        drawn = np.bincount(member, random.choice(pool, len(member)), len(counts))
        cost += drawn * column / np.maximum(priced, 1)
    months = (random.multinomial(counts.sum(axis=1), month_shares) > 0).sum(axis=1)
    return profiles(counts.T, cost, months)
