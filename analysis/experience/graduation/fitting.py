"""Penalised Poisson regression, and the choice of how smooth each block should be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import softmax

from analysis.experience.graduation.design import Design, NarrowCells, Part
from analysis.experience.graduation.terms import Block

# The variance of the overall level, before seeing the claims.
LEVEL_VARIANCE = 1e4
_VARIANCES = 2.0 ** np.arange(-16, 10)
# Past this, a bend would be as supple as a ripple, without paying its penalty.
_MOST_BEND = 8
# A step that takes the log rate past this has overshot.
_WILDEST = 200
Variances = dict[Block, float]
# The blocks that may enter or leave, and the evidence that each must add.
Penalties = dict[Block, float]


@dataclass(frozen=True, eq=False)
class Fit:
    cells: NarrowCells
    # The blocks that are in the model.
    variances: Variances
    terms: list[Any]
    coefficients: dict[Part, np.ndarray]
    design: Design
    expected: np.ndarray
    # The lower Cholesky factor of the coefficients' precision.
    root: np.ndarray
    # The log likelihood, less the penalties.
    likelihood: float
    # The log of the marginal likelihood by Laplace's method.
    evidence: float

    def height(self, term: Part) -> float:
        return float(self.coefficients[term][0])

    def effect(self, parts: Sequence[Part]) -> np.ndarray:
        """What some parts add to the log rate, by row and cell."""
        if not parts:
            return np.zeros(self.expected.shape)
        return self.cells.design(parts).log_rate(np.concatenate([self.coefficients[each] for each in parts]))

    def whitened(self, loads: np.ndarray) -> np.ndarray:
        """A new column's squared length here is how much of it the model could already mimic."""
        return np.asarray(solve_triangular(self.root, loads.T, lower=True, check_finite=False).T)

    @cached_property
    def covariance(self) -> np.ndarray:
        return np.asarray(cho_solve((self.root, True), np.eye(len(self.root)), check_finite=False))

    def with_terms(self, terms: Sequence[Any]) -> "Fit":
        return regress(self.cells, self.variances, terms, self.coefficients)


def _precision(variances: Variances, terms: Sequence[Any]) -> np.ndarray:
    priors = [variance * block.sizes**2 for block, variance in variances.items()]
    return np.asarray(1 / np.concatenate([*priors, [term.variance for term in terms]]))


def regress(
    cells: NarrowCells, variances: Variances, terms: Sequence[Any], start: dict[Part, np.ndarray]
) -> Fit:
    """By Newton's method, from the coefficients in `start` where it has them."""
    parts = [*variances, *terms]
    design, precision = cells.design(parts), _precision(variances, terms)
    guesses = [start.get(block, np.zeros(len(block.sizes))) for block in variances]
    guesses += [start.get(term, np.array([term.height])) for term in terms]
    coefficients, actual = np.concatenate(guesses), design.loads(cells.claims).sum(axis=0)

    def assess(trial: np.ndarray) -> tuple[np.ndarray, float]:
        """Expected claims and the penalised log likelihood, with the level set to match the claims."""
        log_rate = design.log_rate(trial)
        if np.abs(log_rate).max() > _WILDEST:
            return cells.exposure, -np.inf
        expected = cells.exposure * np.exp(log_rate)
        level = max(actual[0], 0.5) / max(expected.sum(), 1e-300)
        trial[0] += np.log(level)
        expected *= level
        return expected, float(actual @ trial - expected.sum() - precision @ trial**2 / 2)

    expected, likelihood = assess(coefficients)
    # A start that is worse than one flat rate can be too far off to recover from.
    if likelihood < actual[0] * (np.log(max(actual[0], 0.5) / max(cells.exposure.sum(), 1e-300)) - 1) - 1:
        coefficients = np.zeros(len(coefficients))
        expected, likelihood = assess(coefficients)
    for _ in range(50):
        root = cholesky(design.information(expected) + np.diag(precision), lower=True, check_finite=False)
        slope = actual - design.loads(expected).sum(axis=0) - precision * coefficients
        change = cho_solve((root, True), slope, check_finite=False)
        to_gain = change @ slope / 2
        if to_gain < 1e-3:
            break
        for shortening in 0.5 ** np.arange(12):
            trial = coefficients + shortening * change
            if (tried := assess(trial))[1] > likelihood:
                coefficients, (expected, likelihood) = trial, tried
                break
        else:
            break
        if to_gain < 0.5:
            break
    flexibility = np.log(np.diag(root)).sum() - np.log(precision).sum() / 2
    evidence = likelihood - flexibility
    split = np.split(coefficients, np.cumsum([len(guess) for guess in guesses])[:-1])
    by_part = dict(zip(parts, split))
    return Fit(cells, variances, list(terms), by_part, design, expected, root, likelihood, float(evidence))


def _surcharge(block: Block, variance: float | np.ndarray) -> np.ndarray:
    """A strong bend is rarer than a gentle one, and could hide a spike. So each doubling past 1 pays 1."""
    penalty = np.where(variance > _MOST_BEND, np.inf, np.log2(np.maximum(variance, 1)))
    return np.where(block.kind == "bend", penalty, 0)


def _gains(block: Block, information: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each variance, the evidence that the block adds, and the degrees of freedom that it spends."""
    values, vectors = np.linalg.eigh(information * np.outer(block.sizes, block.sizes))
    spread = _VARIANCES[:, None] * values.clip(0)
    squares = (vectors.T @ (score * block.sizes)) ** 2
    gain = (_VARIANCES[:, None] * squares / (1 + spread) - np.log1p(spread)).sum(axis=1) / 2
    return gain - _surcharge(block, _VARIANCES), (spread / (1 + spread)).sum(axis=1)


def _likeliest(gain: np.ndarray, freedom: np.ndarray) -> float:
    return float(_VARIANCES[gain.argmax()]) if gain.max() > 0 else 0.0


def _average(gain: np.ndarray, freedom: np.ndarray) -> float:
    """The variance that spends the mean degrees of freedom, over each variance and over leaving it out."""
    support = np.append(np.where(freedom > 0.3, gain, -np.inf), 0)
    mean = softmax(support)[:-1] @ freedom
    return float(_VARIANCES[np.abs(freedom - mean).argmin()]) if mean > 0.1 else 0.0


def _chosen_variances(
    fit: Fit, free: Penalties, choose: Callable[[np.ndarray, np.ndarray], float]
) -> Variances:
    """Each free block in turn takes a variance, on the normal approximation at `fit`."""
    blocks = [*(block for block in fit.variances if block not in free), *free]
    design = fit.cells.design([*blocks, *fit.terms])
    information = design.information(fit.expected)
    now = [fit.coefficients.get(block, np.zeros(len(block.sizes))) for block in blocks]
    coefficients = np.concatenate([*now, [fit.height(term) for term in fit.terms]])
    score = design.loads(fit.cells.claims - fit.expected).sum(axis=0) + information @ coefficients
    *columns, term_columns = np.split(np.arange(len(score)), np.cumsum([len(each) for each in now]))
    own = dict(zip(blocks, columns))
    variances = {block: fit.variances.get(block, 0.0) for block in blocks}
    unchanged = 0
    for block in [*free] * 3:
        others = {other: value for other, value in variances.items() if value and other is not block}
        rest = np.concatenate([*map(own.__getitem__, others), term_columns])
        held = information[rest[:, None], rest] + np.diag(_precision(others, fit.terms))
        both = np.column_stack([information[rest[:, None], own[block]], score[rest]])
        shared = solve_triangular(cholesky(held, True, check_finite=False), both, 0, True, check_finite=False)
        taken = shared[:, :-1].T @ shared
        net = information[own[block][:, None], own[block]] - taken[:, :-1]
        gain, freedom = _gains(block, net, score[own[block]] - taken[:, -1])
        best = choose(gain - free[block], freedom)
        unchanged = unchanged + 1 if best == variances[block] else 1
        variances[block] = best
        if unchanged >= len(free):
            break
    return {block: value for block, value in variances.items() if value}


def net_evidence(fit: Fit, penalties: Penalties) -> float:
    return fit.evidence - sum(
        penalties.get(block, 0) + float(_surcharge(block, variance))
        for block, variance in fit.variances.items()
    )


def smoothed(fit: Fit, free: Penalties) -> Fit:
    """The same terms, with the variances of the `free` blocks chosen afresh."""
    for _ in range(4):
        variances = _chosen_variances(fit, free, _likeliest)
        if variances == fit.variances:
            break
        refit = regress(fit.cells, variances, fit.terms, fit.coefficients)
        gain = net_evidence(refit, free) - net_evidence(fit, free)
        fit = refit if gain > 0 else fit
        if gain < 10:
            break
    return fit


def widened(fit: Fit, free: Penalties) -> Fit:
    """The same rate, with a covariance that also allows for blocks which were left out but may be real."""
    doubted = _chosen_variances(fit, free, _average)
    variances = {b: max(fit.variances.get(b, 0), doubted.get(b, 0)) for b in fit.variances | doubted}
    coefficients = {block: fit.coefficients.get(block, np.zeros(len(block.sizes))) for block in variances}
    coefficients_and_terms = coefficients | fit.coefficients
    design = fit.cells.design([*variances, *fit.terms])
    root = cholesky(design.information(fit.expected) + np.diag(_precision(variances, fit.terms)), lower=True)
    return replace(fit, variances=variances, coefficients=coefficients_and_terms, design=design, root=root)
