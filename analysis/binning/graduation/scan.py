"""Where another term would help most: every box and comb, in the whole book and in each part of it."""

from itertools import combinations

import numpy as np
from scipy.special import xlogy

from analysis.binning.graduation.book import Book
from analysis.binning.graduation.cells import Cells
from analysis.binning.graduation.fitting import Fit
from analysis.binning.graduation.placing import KIND_PRICE, combs
from analysis.binning.graduation.terms import BOX, COMB, TERM_VARIANCE, Scope, Shape, Term, outline

# Beside the whole book, this many parts of it get a close look at each turn.
_CLOSE_LOOKS = 3


def gained(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The log likelihood gained by giving these claims a rate of their own."""
    actual, expected = actual.clip(0) + 0.25, expected.clip(0) + 0.25
    return np.asarray(xlogy(actual, actual / expected) - actual + expected)


def scope_price(book: Book, scope: Scope) -> float:
    """Minus the log chance that a term is confined in just this way."""
    price = 0.0
    for name, limits in scope.items():
        if name in book.axes:
            price += 1.5 + book.axes[name].price_of(*limits)
        else:
            price += 0.5 + np.log(sum(len(book.by[each].levels) for each in book.classes))
    return float(price)


class Scanner:
    def __init__(self, book: Book, cells: Cells) -> None:
        self.book, self.cells, axis = book, cells, cells.axis
        classes = [{name: (n - 0.5, n + 0.5)} for name in book.classes for n in range(book.by[name].size)]
        self.segments = [*classes, *(a | b for a, b in combinations(classes, 2) if a.keys() != b.keys())]
        self.bands: list[Scope] = []
        for name, marks in cells.marks.items():
            at = [-np.inf, *marks[:: len(marks) // 12 + 1].tolist(), np.inf]
            pairs = [(i, j) for i, j in combinations(range(len(at)), 2) if j - i < len(at) - 1]
            self.bands += [
                {name: (at[i], at[j])} for i, j in pairs if not i or j in (len(at) - 1, i + 2, i + 4)
            ]
        self.scopes = [{}, *self.segments, *self.bands]
        self.rows = np.array([cells.rows_in(scope) for scope in self.scopes])
        self.scope_prices = np.array([scope_price(book, scope) for scope in self.scopes])

        first, last = np.triu_indices(len(axis.edges), 1)
        # Long boxes come in strides, for `place` to adjust. Steps and whole years are all tried.
        stride, whole = 2 ** np.log2(np.maximum((last - first) / 4, 1)).astype(int), axis.multiples(1)
        strided = (first % stride == 0) & (last % stride == 0) | whole[first] & whole[last]
        short = axis.edges[last] - axis.edges[first] < axis.span / 2
        kept = strided & short | (first == 0) ^ (last == len(axis))
        self.first, self.last, self.combs = first[kept], last[kept], combs(axis)
        self.is_step = np.append((self.first == 0) | (self.last == len(axis)), self.combs.price < 0)
        self.teeth = outline(COMB, self.combs.first[:, None], self.combs.second[:, None], axis.middle)
        self.prices = np.append(axis.box_price[self.first, self.last] + KIND_PRICE[BOX], self.combs.price)

    def _sums(self, by_cell: np.ndarray) -> np.ndarray:
        """Over each box, then each comb. `by_cell` has a row a cell."""
        running = np.concatenate([np.zeros_like(by_cell[:1]), by_cell.cumsum(axis=0)])
        return np.concatenate([running[self.last] - running[self.first], self.teeth @ by_cell])

    def _shape(self, number: int, ratio: float) -> Shape:
        if number < len(self.first):
            edges = self.cells.axis.open_edges
            return Shape(BOX, float(edges[self.first[number]]), float(edges[self.last[number]]), ratio)
        number -= len(self.first)
        return Shape(COMB, float(self.combs.first[number]), float(self.combs.second[number]), ratio)

    def proposals(self, fit: Fit, steps: bool) -> list[tuple[float, Term]]:
        """The best box and the best step, in the whole book and in a part, each with a guess at its gain."""
        by_cell = [(self.rows @ values).T for values in (self.cells.claims, fit.expected)]
        actual, wanted = (self._sums(values).clip(0) for values in by_cell)
        if not len(actual):
            return []
        rough = 2 * (np.sqrt(actual + 0.5) - np.sqrt(wanted + 0.5)) ** 2 - self.prices[:, None]
        ranked = np.argsort(self.scope_prices[1:] - rough.max(axis=0)[1:], kind="stable") + 1
        found: dict[tuple[bool, bool], tuple[float, Term]] = {}
        for scope in [0, *ranked[:_CLOSE_LOOKS]]:
            seen, expected = actual[:, scope], wanted[:, scope]
            # Refitting would give back whatever the model can already mimic of the new column.
            mimicked = self._sums(fit.whitened(fit.design.loads(fit.expected * self.rows[scope][:, None])))
            free = (expected - np.einsum("ij,ij->i", mimicked, mimicked)).clip(0)
            gain = gained(seen, expected) * (expected + 0.5) / (free + 1 / TERM_VARIANCE)
            gain -= np.log1p(TERM_VARIANCE * free) / 2 + self.prices + self.scope_prices[scope]
            for is_step in {False, steps}:
                best = int(np.where(self.is_step == is_step, gain, -np.inf).argmax())
                sort = bool(scope), is_step
                if sort not in found or gain[best] > found[sort][0]:
                    ratio = float((seen[best] + 0.5) / (expected[best] + 0.5))
                    shape = self._shape(best, ratio if ratio != 1 else 1.001)
                    found[sort] = float(gain[best]), Term(self.cells.axis.factor, shape, self.scopes[scope])
        # A part of the book is worth a fit only if it promises more than the whole does.
        return [
            each for (part, is_step), each in found.items() if not part or each[0] > found[False, is_step][0]
        ]

    def best_scope(self, term: Term, claims: np.ndarray, expected: np.ndarray) -> Scope:
        """Given the claims under the term in each row, and those expected without it."""
        band = {name: limits for name, limits in term.scope.items() if name in self.book.axes}
        segment = {name: limits for name, limits in term.scope.items() if name not in band}
        further = [term.scope, band, segment]
        further += [band | each for each in self.segments if band] + [
            segment | each for each in self.bands if segment
        ]
        rows = np.vstack([self.rows, *map(self.cells.rows_in, further)])
        prices = np.append(self.scope_prices, [scope_price(self.book, scope) for scope in further])
        actual, wanted = rows @ claims, rows @ expected
        support = np.where((actual - wanted) * term.height > 0, gained(actual, wanted), 0) - prices
        return [*self.scopes, *further][int(support.argmax())]
