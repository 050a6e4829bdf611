"""Penalised Poisson regression on narrow cells, and the choice of how smooth each block should be.

Every column of the model is a function of the row times a function of the cell. So the sums that a
regression needs come from small matrix products, and no design matrix is ever built.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import softmax

from analysis.experience.graduation.axes import Axis
from analysis.experience.graduation.rate_model import (
    EARLY,
    FIRST_WAVE,
    SLOPE,
    WAVES,
    Block,
    Classes,
    Curves,
    Extent,
    columns,
    within,
)

# The variances of one flat rate and of a term's ratio, as logs, before seeing the claims.
FLAT, TERM_VARIANCE = {Block("level", {}, [1.0]): 1e4}, 2.0
# Those that a block may take. Past the limits, it could hide a spike without paying a ripple's penalty.
_VARIANCES, _MOST_VARIANCE = 2.0 ** np.arange(-16, 10), {"slope": 16, "bend": 4}
# An interaction uses only the slope and the slowest waves. The faster, the smaller it is expected to be.
_BROAD = {SLOPE: 1.0, FIRST_WAVE: 0.6, FIRST_WAVE + 1: 0.2, FIRST_WAVE + 2: 0.1, FIRST_WAVE + 3: 0.05}
# For each block in the model, its variance.
Variances = dict[Block, float]
# For each block that may enter or leave, the evidence that it must add.
Penalties = dict[Block, float]


def make_blocks(functions: dict[str, Curves | Classes]) -> list[Block]:
    blocks, broad = [], {}
    for name, each in functions.items():
        if isinstance(each, Classes):
            broad[name] = dict.fromkeys(range(1, len(each.means)), 1.0)
            kinds = {"classes": broad[name]}
        else:
            broad[name] = _BROAD
            kinds = {
                # No steep trend is quite straight, so a little bend comes with the slope.
                "slope": {SLOPE: 1.0, FIRST_WAVE: 0.06, FIRST_WAVE + 1: 0.015},
                "bend": {EARLY: 3.0} | {FIRST_WAVE + n: (n + 1) ** -3.0 for n in range(5)},
                "ripple": {FIRST_WAVE + n: (n + 1) ** -2.0 for n in range(1, WAVES)},
            }
        blocks += [Block(kind, {name: list(sizes)}, list(sizes.values())) for kind, sizes in kinds.items()]
    for first, second in combinations(broad, 2):
        pairs = [(i, j) for i in broad[first] for j in broad[second]]
        chosen = {first: [i for i, _ in pairs], second: [j for _, j in pairs]}
        blocks.append(Block("interaction", chosen, [broad[first][i] * broad[second][j] for i, j in pairs]))
    return blocks


class Design(NamedTuple):
    by_row: np.ndarray
    by_cell: np.ndarray
    # Columns with the same number have the same function of the cell. -1 marks those alike in every row.
    twins: np.ndarray

    def log_rate(self, coefficients: np.ndarray) -> np.ndarray:
        return np.asarray((self.by_row * coefficients) @ self.by_cell.T)

    def loads(self, values: np.ndarray) -> np.ndarray:
        """Each column times `values`, summed over the rows: cells by columns."""
        return np.asarray(values.T @ self.by_row * self.by_cell)

    def information(self, expected: np.ndarray) -> np.ndarray:
        """X'WX."""
        plain, mixed = np.flatnonzero(self.twins < 0), np.flatnonzero(self.twins >= 0)
        result = np.empty((len(self.twins),) * 2)
        result[plain] = self.by_cell[:, plain].T @ self.loads(expected)
        result[:, plain] = result[plain].T
        _, first, twin = np.unique(self.twins[mixed], return_index=True, return_inverse=True)
        distinct, by_row = self.by_cell[:, mixed[first]], self.by_row[:, mixed]
        for number in range(len(first)):
            sums, own = expected @ (distinct * distinct[:, [number]]), twin == number
            result[mixed[own, None], mixed] = by_row[:, own].T @ (sums[:, twin] * by_row)
        return result


@dataclass(frozen=True)
class NarrowCells:
    """Claims and exposure in narrow cells along one factor, with a row for each band of the others."""

    axis: Axis
    # Each factor's places, and its functions there.
    places: dict[str, np.ndarray]
    functions: dict[str, np.ndarray]
    # How each row's exposure is spread over the places of each other factor.
    shares: dict[str, np.ndarray]
    # By row and cell; and the two again for each part of the lives.
    claims: np.ndarray
    exposure: np.ndarray
    by_part: np.ndarray
    _designs: dict[Any, Design] = field(default_factory=dict)
    _twins: dict[bytes, int] = field(default_factory=dict)

    def of(self, parts: Sequence[int]) -> Self:
        claims, exposure = self.by_part[:, parts].sum(axis=1)
        return replace(self, claims=claims, exposure=exposure)

    def rows_in(self, scope: Extent) -> np.ndarray:
        inside = [self.shares[n] @ within(self.places[n], *scope[n]) for n in self.shares if n in scope]
        return np.asarray(np.prod([np.ones(len(self.claims)), *inside], axis=0))

    def design(self, parts: Sequence[Any]) -> Design:
        for part in (part for part in parts if part not in self._designs):
            by_factor = {n: columns([part], n, at, self.functions[n]) for n, at in self.places.items()}
            by_cell = by_factor[self.axis.factor]
            by_row = np.ones((len(self.claims), by_cell.shape[1]))
            for name, share in self.shares.items():
                by_row *= share @ by_factor[name]
            twins = [self._twins.setdefault(column.tobytes(), len(self._twins)) for column in by_cell.T]
            is_plain = np.abs(by_row - 1).max(axis=0) < 1e-9
            self._designs[part] = Design(by_row, by_cell, np.where(is_plain, -1, twins))
        return Design(*(np.concatenate(each, axis=-1) for each in zip(*map(self._designs.get, parts))))


@dataclass(frozen=True, eq=False)
class Fit:
    cells: NarrowCells
    variances: Variances
    # Anything with a `height` and an `along`: sharp terms, or the findings that are read from them.
    terms: list[Any]
    coefficients: dict[Any, np.ndarray]
    design: Design
    expected: np.ndarray
    # The lower Cholesky factor of the coefficients' precision.
    root: np.ndarray
    # The penalised log likelihood; and the log of the marginal likelihood, by Laplace's method.
    likelihood: float
    evidence: float

    @property
    def own_terms(self) -> list[Any]:
        return [term for term in self.terms if term.factor == self.cells.axis.factor]

    def net_evidence(self, penalties: Penalties) -> float:
        return self.evidence - sum(penalties.get(block, 0) for block in self.variances)

    def effect(self, parts: Sequence[Any]) -> np.ndarray:
        """What some blocks or terms add to the log rate, by row and cell."""
        effects = [self.cells.design([part]).log_rate(self.coefficients[part]) for part in parts]
        return np.asarray(sum(effects, np.zeros(self.expected.shape)))

    def whitened(self, loads: np.ndarray) -> np.ndarray:
        """A new column's squared length here is how much of it the model could already mimic."""
        return np.asarray(solve_triangular(self.root, loads.T, lower=True).T)

    def with_terms(self, terms: Sequence[Any]) -> "Fit":
        return regress(self.cells, self.variances, terms, self.coefficients)


def _precision(variances: Variances, terms: Sequence[Any]) -> np.ndarray:
    priors = [variance * np.square(block.sizes) for block, variance in variances.items()]
    return np.asarray(1 / np.concatenate([*priors, [getattr(t, "variance", TERM_VARIANCE) for t in terms]]))


def _guesses(blocks: Sequence[Block], terms: Sequence[Any], known: dict[Any, np.ndarray]) -> list[np.ndarray]:
    guesses = [known.get(block, np.zeros(len(block.sizes))) for block in blocks]
    return guesses + [known.get(term, np.array([term.height])) for term in terms]


def regress(
    cells: NarrowCells, variances: Variances, terms: Sequence[Any], start: dict[Any, np.ndarray]
) -> Fit:
    """By Newton's method, from the coefficients in `start` where it has them."""
    parts, guesses = [*variances, *terms], _guesses(list(variances), terms, start)
    design, precision = cells.design(parts), _precision(variances, terms)
    coefficients, actual = np.concatenate(guesses), design.loads(cells.claims).sum(axis=0)
    exposed, to_gain = cells.exposure > 0, np.inf
    log_rate = design.log_rate(coefficients) * exposed
    for steps_left in reversed(range(100)):
        expected = cells.exposure * np.exp(log_rate)
        # The overall level comes first, and is set to match the claims.
        level = max(actual[0], 0.5) / max(expected.sum(), 1e-300)
        coefficients[0] += np.log(level)
        expected *= level
        if to_gain < 0.5 or not steps_left:
            break
        root = np.linalg.cholesky(design.information(expected) + np.diag(precision))
        slope = actual - design.loads(expected).sum(axis=0) - precision * coefficients
        change = cho_solve((root, True), slope)
        # A step that raises no log rate by more than 1.5 cannot overshoot.
        coefficients += change * 1.5 / max((design.log_rate(change) * exposed).max(), 1.5)
        log_rate, to_gain = design.log_rate(coefficients) * exposed, change @ slope / 2
    likelihood = actual @ coefficients - expected.sum() - precision @ coefficients**2 / 2
    evidence = likelihood - np.log(np.diag(root)).sum() + np.log(precision).sum() / 2
    by_part = dict(zip(parts, np.split(coefficients, np.cumsum([len(guess) for guess in guesses]))))
    return Fit(cells, variances, list(terms), by_part, design, expected, root, likelihood, evidence)


def _variance(block: Block, information: np.ndarray, score: np.ndarray, free: Penalties, mean: bool) -> float:
    """The likeliest for a block, or with `mean` the one that spends the mean degrees of freedom. 0 is out."""
    values, vectors = np.linalg.eigh(information * np.outer(block.sizes, block.sizes))
    spread = _VARIANCES[:, None] * values.clip(0)
    squares = (vectors.T @ (score * block.sizes)) ** 2
    gain = (_VARIANCES[:, None] * squares / (1 + spread) - np.log1p(spread)).sum(axis=1) / 2
    gain -= np.where(_MOST_VARIANCE.get(block.kind, np.inf) < _VARIANCES, np.inf, free[block])
    if not mean:
        return float(_VARIANCES[gain.argmax()]) if gain.max() > 0 else 0.0
    freedom = (spread / (1 + spread)).sum(axis=1)
    wanted = softmax(np.append(np.where(freedom > 0.3, gain, -np.inf), 0))[:-1] @ freedom
    return float(_VARIANCES[np.abs(freedom - wanted).argmin()]) if wanted > 0.1 else 0.0


def _chosen_variances(fit: Fit, free: Penalties, mean: bool) -> Variances:
    """Each free block in turn takes a variance given the others, on the normal approximation at `fit`."""
    variances = dict.fromkeys([*fit.variances, *free], 0.0) | fit.variances
    now = _guesses(list(variances), fit.terms, fit.coefficients)
    design = fit.cells.design([*variances, *fit.terms])
    information = design.information(fit.expected)
    score = design.loads(fit.cells.claims - fit.expected).sum(axis=0) + information @ np.concatenate(now)
    ends = np.cumsum([len(each) for each in now])
    columns_of = dict(zip([*variances, *fit.terms], np.split(np.arange(len(score)), ends)))
    for block in free:
        others = {other: value for other, value in variances.items() if value and other is not block}
        own, rest = columns_of[block], np.concatenate([columns_of[part] for part in [*others, *fit.terms]])
        held = information[rest[:, None], rest] + np.diag(_precision(others, fit.terms))
        shared = information[rest[:, None], own]
        mimic = np.linalg.solve(held, shared).T
        net = information[own[:, None], own] - mimic @ shared
        variances[block] = _variance(block, net, score[own] - mimic @ score[rest], free, mean)
    return {block: value for block, value in variances.items() if value}


def smoothed(fit: Fit, free: Penalties) -> Fit:
    """The same terms, with the likeliest variances of the `free` blocks."""
    gain = np.inf
    while gain > 10 and (variances := _chosen_variances(fit, free, mean=False)) != fit.variances:
        refit = regress(fit.cells, variances, fit.terms, fit.coefficients)
        gain = refit.net_evidence(free) - fit.net_evidence(free)
        fit = refit if gain > 0 else fit
    return fit


def widened(fit: Fit, free: Penalties) -> Fit:
    """The same rate, with a covariance that also allows for blocks which were left out but may be real."""
    doubted = _chosen_variances(fit, free, mean=True)
    variances = doubted | {block: max(value, doubted.get(block, 0)) for block, value in fit.variances.items()}
    wide = regress(fit.cells, variances, fit.terms, fit.coefficients)
    same = {part: fit.coefficients.get(part, 0 * values) for part, values in wide.coefficients.items()}
    return replace(wide, coefficients=same, expected=fit.expected)
