"""Simulated books with the shape of a real one, whose members come from one smooth population."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from analysis.archetypes.model import log_standardised, profiles
from analysis.seeds import stream

# Each kind of book is simulated until it has this many members in all, or this many books.
SIMULATED, MOST_BOOKS = 40_000, 20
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


def _cost_of(
    drawn: np.ndarray, counts: np.ndarray, cost: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """One service. Each simulated user pays the unit cost of a real one with about as many encounters."""
    users = np.flatnonzero(counts)
    if not len(users):
        return np.zeros(len(drawn))
    users = users[np.argsort(counts[users], kind="stable")]
    ranked = counts[users]
    alike = ranked[np.searchsorted(ranked, drawn).clip(max=len(users) - 1)]
    picked = users[random.integers(np.searchsorted(ranked, alike), np.searchsorted(ranked, alike, "right"))]
    return np.asarray(drawn * cost[picked] / counts[picked])


def smooth_books(
    counts: np.ndarray, cost: np.ndarray, by_month: np.ndarray, seed: int
) -> list[list[np.ndarray]]:
    """The profiles of some books of each kind, as large as the real one.

    `counts` and `cost` are member by service. Cost and active months follow from the counts.
    """

    def book(draw: Sampler, run: int) -> np.ndarray:
        random = stream(seed, "no groups", run)
        drawn = draw(len(counts), random)
        costs = [_cost_of(*service, random) for service in zip(drawn.T, counts.T, cost.T)]
        months = (random.multinomial(drawn.sum(axis=1), by_month / by_month.sum()) > 0).sum(axis=1)
        return profiles(drawn.T, np.sum(costs, axis=0), months)

    runs = range(min(-(-SIMULATED // len(counts)), MOST_BOOKS))
    kinds = correlated_services(counts, seed), one_range_of_risk(counts, seed)
    return [[book(draw, run) for run in runs] for draw in kinds]
