"""One model of actual over expected: a Poisson regression with a term for each thing that is found.

Terms enter one at a time. Each must save more deviance than chance would, allowing for the number tried.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.special import chdtri, logsumexp

from analysis.bins.columns import deviance
from analysis.experience.cells import Cells, combinations

# With one round of second thoughts, this bounds the work: the table is scanned about 50 times at most.
MOST_TERMS = 14
# The standard deviation of a term's log effect before seeing any claims. It only keeps a fit finite.
VAGUE = 2.0
# Of a new term's information, at least this share must be lacking from the terms before it.
LEAST_OWN_SHARE = 0.01
# Of the terms that look best, this many are fitted exactly.
_FITTED = 3


@dataclass(frozen=True, eq=False)
class Term:
    """Its column is the product of its `parts`, each a value from -1 to 1 for every band of a direction."""

    kind: str
    parts: dict[str, np.ndarray]
    # The deviance that it had to save.
    penalty: float = 0.0
    # A random effect has the standard deviation of its log effect here.
    spread: float = 0.0

    def column(self, bands: dict[str, np.ndarray]) -> np.ndarray:
        return np.asarray(np.prod([part[bands[name]] for name, part in self.parts.items()], axis=0))


class Family(NamedTuple):
    """Rival terms: each row of `shapes`, times each row of `partners` if it has them."""

    # The group whose share of the false-alarm rate it has a part of.
    group: str
    kind: str
    direction: str
    shapes: np.ndarray
    partner: str = ""
    partners: np.ndarray = np.ones((1, 1))
    # The deviance that it would have to save if it had no rivals.
    penalty: float = 0.0
    # Its log effect at its peak must be under this.
    highest: float = np.inf


class Collapsed(NamedTuple):
    """The cells added up over the directions that no term has."""

    row_of_cell: np.ndarray
    bands: dict[str, np.ndarray]
    claims: np.ndarray
    expected: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """The first coefficient is the level, and the rest are the terms'. All are logs."""

    terms: list[Term]
    coefficients: np.ndarray
    covariance: np.ndarray
    table: Collapsed
    design: np.ndarray

    @cached_property
    def ratio(self) -> np.ndarray:
        return np.asarray(np.exp(self.design @ self.coefficients))

    @cached_property
    def deviance_saved(self) -> float:
        """Against the basis as it stands."""
        return float(2 * (self.table.claims @ np.log(self.ratio) - self.table.expected @ (self.ratio - 1)))

    @property
    def merit(self) -> float:
        random = [(size / t.spread) ** 2 for t, size in zip(self.terms, self.coefficients[1:]) if t.spread]
        return self.deviance_saved - sum(term.penalty for term in self.terms) - float(sum(random))

    def of_cells(self) -> np.ndarray:
        """The fitted ratio in each cell."""
        return np.asarray(self.ratio[self.table.row_of_cell])

    def without(self, term: Term) -> list[Term]:
        return [each for each in self.terms if each is not term]


def best_fit(fits: Iterable[Fit]) -> Fit:
    """Of equals, the first."""
    return max(fits, key=lambda fit: fit.merit)


# What a search may add to a fit: families of rivals, and single terms that have their penalty already.
Offers = Callable[[Fit], tuple[list[Family], list[Term]]]


class Model:
    """It counts lives, so its tests allow for lives with several policies. `scatter` allows for more."""

    def __init__(self, cells: Cells, fewest_claims: float, scatter: float = 1) -> None:
        self.fewest_claims = fewest_claims / scatter
        self.claims = cells.sums["lives"].to_numpy() / scatter
        self.expected = cells.sums["expected_lives"].to_numpy() / scatter + 1e-12
        self.bands = cells.bands | {"": np.zeros(len(self.claims), np.int16)}
        self.sizes = {name: len(each) for name, each in cells.directions.items()} | {"": 1}
        self._collapsed: dict[tuple[str, ...], Collapsed] = {}

    def collapsed(self, names: set[str]) -> Collapsed:
        key = tuple(sorted(names))
        if key not in self._collapsed:
            codes, sizes = [self.bands[name] for name in key], [self.sizes[name] for name in key]
            row, example = combinations(codes, sizes, len(self.claims))
            bands = {name: self.bands[name][example] for name in key}
            # Each is as long as the cells, so only the latest few are kept.
            self._collapsed = dict(list(self._collapsed.items())[-8:])
            sums = (np.bincount(row, values) for values in (self.claims, self.expected))
            self._collapsed[key] = Collapsed(row, bands, *sums)
        return self._collapsed[key]

    def fit(self, terms: list[Term]) -> Fit:
        """By Newton's method."""
        table = self.collapsed({name for term in terms for name in term.parts})
        design = np.column_stack([np.ones(len(table.claims)), *(term.column(table.bands) for term in terms)])
        precision = np.array([1e-6, *((term.spread or VAGUE) ** -2 for term in terms)])
        coefficients = np.zeros(len(precision))
        coefficients[0] = np.log(max(table.claims.sum(), 0.5) / table.expected.sum())
        for _ in range(60):
            fitted = table.expected * np.exp(design @ coefficients)
            information = design.T * fitted @ design + np.diag(precision)
            score = design.T @ (table.claims - fitted) - precision * coefficients
            change = np.linalg.solve(information, score)
            largest = np.abs(design @ change).max()
            coefficients += change / max(largest, 1)
            if largest < 1e-4:
                break
        return Fit(terms, coefficients, np.linalg.inv(information), table, design)

    def search(self, offers: Offers, given: Sequence[Term] = ()) -> Fit:
        """Adds terms to those `given` while one pays. Then each must beat no term, and its best rival."""
        fit = first = self._grown(self.fit([*given]), offers)
        if len(fit.terms) < len(given) + 2:
            return fit
        for term in first.terms[len(given) :]:
            without = self.fit(fit.without(term))
            rival = self._best_addition(without, offers) if without.merit < fit.merit else without
            fit = rival if rival.merit > fit.merit + 1e-3 else fit
        return self._untangled(fit if fit is first else self._grown(fit, offers))

    def _untangled(self, fit: Fit) -> Fit:
        """An effect on the whole book, which one part of it cancels, is an effect on the rest alone."""
        simpler = []
        for whole, within in permutations(fit.terms, 2):
            for name, part in within.parts.items():
                if {*whole.parts} == {*within.parts} - {name} and np.isin(part, (0, 1)).all():
                    rest = replace(within, parts=within.parts | {name: 1 - part})
                    simpler.append(self.fit([rest if t is within else t for t in fit.without(whole)]))
        best = best_fit([fit, *simpler])
        return fit if best is fit else self._untangled(best)

    def _grown(self, fit: Fit, offers: Offers) -> Fit:
        most = MOST_TERMS + sum(term.spread > 0 for term in fit.terms)
        while len(fit.terms) < most and (larger := self._best_addition(fit, offers)) is not fit:
            fit = larger
        return fit

    def _best_addition(self, fit: Fit, offers: Offers) -> Fit:
        """`fit` with the term that beats its penalty by most, or `fit` itself if none does."""
        families, singles = offers(fit)
        best = self._best_among(fit, [each for each in families if not each.partner], singles)
        # One direction alone is the plainer explanation, so two together are tried only when none will do.
        return self._best_among(fit, [each for each in families if each.partner], []) if best is fit else best

    def _best_among(self, fit: Fit, families: list[Family], singles: list[Term]) -> Fit:
        sums = self._pair_sums(fit, {(family.direction, family.partner) for family in families})
        hopes = [self._best_of(family, fit, sums[family.direction, family.partner]) for family in families]
        tried = [self.fit([*fit.terms, term]) for term in singles]
        # The margin is only an estimate, so a term that falls a little short is still tried.
        for margin, family, term in sorted(hopes, key=lambda hope: -hope[0])[:_FITTED]:
            if margin > -3 and (larger := self.fit([*fit.terms, term])).coefficients[-1] < family.highest:
                tried.append(larger)
        return best_fit([fit, *tried])

    def _best_of(self, family: Family, fit: Fit, sums: np.ndarray) -> tuple[float, Family, Term]:
        """By score tests, net of what the terms of `fit` could mimic. With its margin over its penalty."""

        def weighed(power: int, values: np.ndarray) -> np.ndarray:
            return np.tensordot(family.shapes**power, family.partners**power @ values, 1)

        plain, squared = weighed(1, sums), weighed(2, sums[..., :2])
        score, shared = plain[..., 0] - plain[..., 1], plain[..., 1:]
        own = (squared[..., 1] - (shared @ fit.covariance * shared).sum(axis=-1)).clip(0)
        information = own + VAGUE**-2
        # The score is taken to be a Poisson count of claims of this size, which matches its skewness.
        size = weighed(3, sums[..., 1:2])[..., 0] / (squared[..., 1] + 1e-12)
        size = np.copysign(np.abs(size).clip(0.05), size)
        gain = deviance((information / size**2 + score / size).clip(0), information / size**2)
        enough = squared.max(axis=-1) / size**2 >= self.fewest_claims
        # A term that the others could stand in for would cancel them, at any size.
        enough &= own >= LEAST_OWN_SHARE * squared[..., 1]
        gain = np.where(enough & ((score < 0) | (family.highest > 0)), gain, 0)
        shape, partner = np.unravel_index(gain.round(6).argmax(), gain.shape)
        # The best of many rivals pays for being picked: nothing if they are all alike, and as in Bonferroni's
        # rule if they are independent.
        picking = gain.max() - 2 * (logsumexp(gain / 2) - np.log(gain.size))
        penalty = float(family.penalty + picking)
        parts = {family.direction: family.shapes[shape], family.partner: family.partners[partner]}
        parts.pop("", None)
        return gain.max() - penalty, family, Term(family.kind, parts, penalty)

    def information(self, fit: Fit, families: list[Family]) -> tuple[np.ndarray, np.ndarray]:
        """X'WX and X'y, where X has the columns of `fit`, then those of some one-way families."""
        names = [family.direction for family in families]
        sums = self._pair_sums(fit, {(first, second) for first in names for second in ["", *names]})
        alone = [each.shapes @ sums[each.direction, ""][:, 0] for each in families]
        found = fit.design.T * (fit.table.expected * fit.ratio) @ fit.design
        rows = [[found, *(each[:, 1:].T for each in alone)]]
        for a, own in zip(families, alone):
            rows.append(
                [
                    own[:, 1:],
                    *(a.shapes @ sums[a.direction, b.direction][..., 1] @ b.shapes.T for b in families),
                ]
            )
        return np.block(rows), np.concatenate(
            [fit.table.claims @ fit.design, *(each[:, 0] for each in alone)]
        )

    def _pair_sums(self, fit: Fit, pairs: set[tuple[str, str]]) -> dict[tuple[str, str], np.ndarray]:
        """By the bands of two directions: the claims, then the fitted claims times each column of `fit`."""
        if not pairs:
            return {}
        values = np.column_stack([fit.ratio, fit.design * fit.ratio[:, None]])[fit.table.row_of_cell]
        values *= self.expected[:, None]
        values[:, 0] = self.claims
        ones, each_cell, sums = np.ones(len(values)), np.arange(len(values) + 1, dtype=np.int32), {}
        for first, second in {(max(pair), min(pair)) for pair in pairs}:
            shape = self.sizes[first], self.sizes[second]
            place = self.bands[first].astype(np.int32) * shape[1] + self.bands[second]
            # A sparse matrix with a 1 in each cell's column adds up all the values in one pass.
            adder = csc_array((ones, place, each_cell), (shape[0] * shape[1], len(values)))
            sums[first, second] = (adder @ values).reshape(*shape, -1)
            sums[second, first] = sums[first, second].swapaxes(0, 1)
        return sums


def shared_out(false_alarm: float, shares: dict[str, float], families: list[Family]) -> list[Family]:
    """With their penalties. The families of a group divide its share of the false-alarm rate equally."""
    offered = [each for each in families if each.shapes.size and each.partners.size]
    rates = {group: false_alarm * shares[group] / n for group, n in Counter(f.group for f in offered).items()}
    return [each._replace(penalty=chdtri(1, rates[each.group])) for each in offered]
