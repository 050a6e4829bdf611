"""Chooses the sharp terms. A term stays only if it raises the evidence by more than its price."""

from dataclasses import replace

import numpy as np

from analysis.binning.graduation.book import Book
from analysis.binning.graduation.cells import Cells
from analysis.binning.graduation.fitting import (
    LEVEL_VARIANCE,
    Fit,
    Prices,
    net_evidence,
    regress,
    smoothed,
    widened,
)
from analysis.binning.graduation.placing import place, place_band, stretch
from analysis.binning.graduation.scan import Scanner, scope_price
from analysis.binning.graduation.smooth import Block
from analysis.binning.graduation.terms import COMB, Term

# Minus the log chance, before seeing the claims, that there is one more term of any kind.
ENTRY = 2.0
# The same for each kind of smooth block. Ripples are dear in the search, where they could hide a spike.
PRICES = {"line": 4.0, "slope": 1.0, "classes": 1.0, "bend": 2.0, "ripple": 6.0, "interaction": 4.0}
FINAL_PRICES = PRICES | {"ripple": 3.0}
_UNASKED = 2.0
# Along one factor. Half as many enter while the trend is held stiff.
MOST_TERMS = 10
# While searching along one factor, the others and the segments make about this many rows.
SEARCH_ROWS, FINAL_ROWS = 200, 700
_TRIMMING_VARIANCES = (0.001, 0.01, 0.1)
_ROUNDS = 2
# A trend this far from a straight line, in the log rate, may be winding round a spike.
_WINDING = 0.08
_SUPPLE = ("ripple", "interaction")


def prices(book: Book, by_kind: dict[str, float]) -> Prices:
    """Calendar time often runs with duration. Unless it was asked for, a trend that either could explain is not its."""
    unasked = book.axes.keys() - book.asked
    return {b: by_kind[b.kind] + _UNASKED * bool(unasked & b.functions.keys()) for b in book.blocks[1:]}


def with_doubt(book: Book, fit: Fit) -> Fit:
    return widened(fit, prices(book, FINAL_PRICES))


class Search:
    """Along one factor. Terms along the others stay in the model, and are refitted with it."""

    def __init__(self, book: Book, cells: Cells, keenness: float = 0) -> None:
        """`keenness` makes terms cheaper, and curves that could stand in for them dearer."""
        self.book, self.cells, self.entry = book, cells, ENTRY - keenness
        self.factor, self.scanner = cells.axis.factor, Scanner(book, cells)
        self.prices = prices(
            book, PRICES | {kind: PRICES[kind] + 2 * keenness for kind in ("bend", "ripple")}
        )

    def worth(self, fit: Fit) -> float:
        terms = sum(self.entry + term.price + scope_price(self.book, term.scope) for term in fit.terms)
        return net_evidence(fit, self.prices) - terms

    def _own(self, fit: Fit) -> list[Term]:
        return [term for term in fit.terms if term.factor == self.factor]

    def _smoothed(self, fit: Fit, barred: tuple[str, ...] = ()) -> Fit:
        """While some blocks are barred, no other factor may take up a supple one: it would echo this factor."""
        free = [b for b in self.prices if not (self._is_barred(b, barred) or (barred and b.kind in _SUPPLE))]
        return smoothed(fit, {block: self.prices[block] for block in free})

    def _is_barred(self, block: Block, barred: tuple[str, ...]) -> bool:
        return block.kind in barred and self.factor in block.functions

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
        if scope == term.scope:
            return swap(placed)
        return max(swap(placed), swap(self._placed(replace(placed, scope=scope), expected)), key=self.worth)

    def _all_adjusted(self, fit: Fit) -> Fit:
        for term in fit.terms[::-1]:
            if self.factor in (term.factor, *term.scope):
                fit = self._adjusted(fit, term)
        return fit

    def _one_more(self, fit: Fit, steps: bool = True) -> Fit | None:
        # A box is only a rough guess at a bell, so one that falls a little short is still tried.
        hopeful = [term for gain, term in self.scanner.proposals(fit, steps) if gain > self.entry - 4]
        if not hopeful:
            return None
        tried = (fit.with_terms([*fit.terms, self._placed(term, fit.expected)]) for term in hopeful)
        best = max(tried, key=self.worth)
        return self._adjusted(best, best.terms[-1])

    def _grown(self, fit: Fit, barred: tuple[str, ...] = (), steps: bool = True) -> Fit:
        """Terms enter one at a time: a trend fitted through a spike bends, and makes false dips."""
        most = MOST_TERMS // 2 if barred else MOST_TERMS
        while len(self._own(fit)) < most and (larger := self._one_more(fit, steps)):
            larger = self._smoothed(larger, barred)
            if self.worth(larger) <= self.worth(fit):
                break
            fit = larger
        return self._all_adjusted(fit)

    def _pruned(self, fit: Fit) -> Fit:
        """Each term, the latest first, must beat a model without it, and the best that could replace it."""
        for position in reversed(range(len(fit.terms))):
            if fit.terms[position].factor == self.factor:
                without = self._smoothed(fit.with_terms(fit.terms[:position] + fit.terms[position + 1 :]))
                options = [fit, without]
                if self.worth(without) < self.worth(fit) and (other := self._one_more(without)):
                    options.append(other)
                fit = max(options, key=self.worth)
        return fit

    def _belongs_here(self, term: Term) -> bool:
        """A patch that was found along another factor, but is better looked for along this one."""
        if self.factor not in term.scope or term.shape.kind == COMB:
            return False
        return (
            self._share(term.factor, stretch(term.shape))
            > self._share(self.factor, term.scope[self.factor]) / 2
        )

    def _share(self, factor: str, limits: tuple[float, float]) -> float:
        axis = self.book.axes[factor]
        return 1.0 if np.isinf(limits).any() else (limits[1] - limits[0]) / axis.span

    def _from_stiff(self, start: Fit, barred: tuple[str, ...], steps: bool) -> Fit:
        """A supple trend would swallow a spike before the search saw it, so some blocks are barred at first."""
        kept = {block: v for block, v in start.variances.items() if not self._is_barred(block, barred)}
        terms = [term for term in start.terms if not self._belongs_here(term)]
        stiff = self._smoothed(regress(self.cells, kept, terms, start.coefficients), barred)
        return self._pruned(self._smoothed(self._grown(stiff, barred, steps)))

    def _winds(self, fit: Fit) -> bool:
        """Whether the trend along this factor departs from a straight line by enough to hide a spike."""
        own = [block for block in fit.variances if [*block.functions] == [self.factor]]
        trend, at = fit.effect(own)[0], self.cells.axis.middle
        weights = fit.expected.sum(axis=0) + 1e-9
        if len(at) < 5:
            return False
        left = trend - np.polyval(np.polyfit(at - at[0], trend, 1, w=np.sqrt(weights)), at - at[0])
        return bool(np.average(left**2, weights=weights) > _WINDING**2)

    def run(self, earlier: Fit | None, terms: list[Term], afresh: bool = True) -> Fit:
        """From `terms`, and the smooth part of an earlier fit if there is one."""
        variances = earlier.variances if earlier else {self.book.blocks[0]: LEVEL_VARIANCE}
        start = regress(self.cells, variances, terms, earlier.coefficients if earlier else {})
        best = self._smoothed(self._all_adjusted(start))
        if not afresh:
            return self._grown(self._pruned(best))
        best = max(self._from_stiff(start, _SUPPLE, steps=True), best, key=self.worth)
        # Waves and steps can stand in for a spike, which a straight line would show up.
        if len(self._own(best)) > 2 or self._winds(best):
            best = max(
                best, self._from_stiff(start, (*_SUPPLE, "bend", "slope"), steps=False), key=self.worth
            )
        return (
            self._grown(best)
            if self._own(best) or any(self._is_barred(b, _SUPPLE) for b in best.variances)
            else best
        )


def finish(book: Book, found: Fit) -> Fit:
    """The final model: each term averaged over its rivals, and trimmed as far as the evidence allows."""
    terms = [replace(term, averaged=True) for term in found.terms]
    start = found.coefficients | {new: found.coefficients[old] for old, new in zip(found.terms, terms)}
    fit = regress(book.cells(next(iter(book.axes)), terms, FINAL_ROWS), found.variances, terms, start)
    for term in (term for term in terms if term.trimmings(1)):
        options = [
            fit.with_terms([*fit.terms, *term.trimmings(variance)]) for variance in _TRIMMING_VARIANCES
        ]
        fit = max(options, key=lambda each: each.evidence)
    return smoothed(fit, prices(book, FINAL_PRICES))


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
            fit = Search(book, cells[factor]).run(fit, terms, afresh=factor not in seen)
            terms, seen[factor] = fit.terms, state
    assert fit
    return fit, cells
