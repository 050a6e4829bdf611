"""Chooses the sharp terms. A term stays only if it raises the evidence by more than its price."""

from dataclasses import replace

import numpy as np

from analysis.binning.graduation.book import Book
from analysis.binning.graduation.cells import Cells
from analysis.binning.graduation.fitting import LEVEL_VARIANCE, Fit, regress, smoothed
from analysis.binning.graduation.placing import place, place_band
from analysis.binning.graduation.scan import Scanner, scope_price
from analysis.binning.graduation.terms import Term

# Minus the log chance, before seeing the claims, that there is one more term of any kind.
ENTRY = 2.0
MOST_TERMS = 10
# While searching along one factor, the others and the segments make about this many rows.
SEARCH_ROWS = 200
_ROUNDS = 2


class Search:
    """Along one factor. Terms along the others stay in the model, and are refitted with it."""

    def __init__(self, book: Book, cells: Cells, entry: float = ENTRY) -> None:
        self.book, self.cells, self.entry = book, cells, entry
        self.factor, self.scanner = cells.axis.factor, Scanner(book, cells)
        self.blocks = book.blocks[1:]

    def worth(self, fit: Fit) -> float:
        return fit.evidence - sum(self.entry + t.price + scope_price(self.book, t.scope) for t in fit.terms)

    def _own(self, fit: Fit) -> list[Term]:
        return [term for term in fit.terms if term.factor == self.factor]

    def _smoothed(self, fit: Fit, stiff: bool = False) -> Fit:
        free = [block for block in self.blocks if block.stiff or not stiff]
        return smoothed(fit, self.book.blocks, free)

    def _placed(self, term: Term, expected: np.ndarray) -> Term:
        """`expected` is without the term."""
        rows = self.cells.rows_in(term.scope)
        placed = place(self.cells.axis, term.shape, rows @ self.cells.claims, rows @ expected)
        return replace(term, **placed._asdict())

    def _adjusted(self, fit: Fit, term: Term) -> Fit:
        """With one term placed again, and confined to another part of the book if that is better."""
        expected, claims = fit.expected / np.exp(fit.effect([term])), self.cells.claims

        def swap(new: Term) -> Fit:
            return fit.with_terms([new if each is term else each for each in fit.terms])

        if term.factor != self.factor:
            rows = self.cells.design([term]).by_row[:, 0]
            band = place_band(self.cells.axis, rows @ claims, rows @ expected, term.shape.ratio)
            return max(fit, swap(replace(term, scope=term.scope | {self.factor: band})), key=self.worth)
        placed = self._placed(term, expected)
        under = placed.shape.outline(self.cells.axis.middle)
        scope = self.scanner.best_scope(placed, claims @ under, expected @ under)
        options = [placed] + [self._placed(replace(placed, scope=scope), expected)] * (scope != term.scope)
        return max(map(swap, options), key=self.worth) if scope != term.scope else swap(placed)

    def _all_adjusted(self, fit: Fit) -> Fit:
        for term in fit.terms[::-1]:
            if self.factor in (term.factor, *term.scope):
                fit = self._adjusted(fit, term)
        return fit

    def _one_more(self, fit: Fit) -> Fit | None:
        # A box is only a rough guess at a bell, so one that falls a little short is still tried.
        hopeful = [term for gain, term in self.scanner.proposals(fit)[:2] if gain > self.entry - 4]
        tried = [fit.with_terms([*fit.terms, self._placed(term, fit.expected)]) for term in hopeful]
        if not tried:
            return None
        best = max(tried, key=self.worth)
        return self._adjusted(best, best.terms[-1])

    def _grown(self, fit: Fit, stiff: bool) -> Fit:
        """Terms enter one at a time: a trend fitted through a spike bends, and makes false dips."""
        while len(self._own(fit)) < MOST_TERMS and (larger := self._one_more(fit)):
            larger = self._smoothed(larger, stiff)
            if self.worth(larger) <= self.worth(fit):
                break
            fit = self._all_adjusted(larger) if len(larger.terms) > 1 else larger
        return fit

    def _pruned(self, fit: Fit) -> Fit:
        """Each term, the latest first, must beat both a model without it and the best that could replace it."""
        for position in reversed(range(len(fit.terms))):
            if fit.terms[position].factor == self.factor:
                without = self._smoothed(fit.with_terms(fit.terms[:position] + fit.terms[position + 1 :]))
                options = [fit, without]
                if other := self._one_more(without):
                    options.append(self._smoothed(other))
                fit = max(options, key=self.worth)
        return fit

    def run(self, fit: Fit | None, terms: list[Term]) -> Fit:
        """From `terms`, and the smooth part of an earlier fit if there is one."""
        variances = fit.variances if fit else {self.book.blocks[0]: LEVEL_VARIANCE}
        start = regress(self.cells, variances, terms, fit.coefficients if fit else {})
        # A supple trend would swallow a spike before the search saw it, so the search starts from a stiff one.
        kept = {b: v for b, v in variances.items() if b.stiff or self.factor not in b.functions}
        stiff = self._smoothed(regress(self.cells, kept, terms, start.coefficients), stiff=True)
        grown = self._grown(self._all_adjusted(stiff), stiff=True)
        best = self._pruned(self._smoothed(grown))
        if len(best.terms) > len(terms):
            best = max(best, self._smoothed(start), key=self.worth)
        if best.terms or not all(block.stiff for block in best.variances):
            best = self._all_adjusted(self._grown(best, stiff=False))
        return best


def search(book: Book) -> tuple[Fit, dict[str, Cells]]:
    """Each factor in turn, and again if the terms along the others have changed since."""
    fit, terms, cells, seen = None, [], {}, {}
    for factor in [*book.axes] * _ROUNDS:
        others = [term for term in terms if term.factor != factor]
        state = [(t.factor, t.shape.kind, sorted(t.scope)) for t in others]
        state += [
            limits for t in terms for limits in t.scope.items() if limits[0] in book.axes.keys() - {factor}
        ]
        if seen.get(factor) != state:
            cells[factor] = book.cells(factor, terms, SEARCH_ROWS)
            fit = Search(book, cells[factor]).run(fit, terms)
            terms, seen[factor] = fit.terms, state
    assert fit
    return fit, cells
