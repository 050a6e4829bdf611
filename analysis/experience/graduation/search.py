"""Chooses the sharp terms. A term stays only if it raises the evidence by more than its penalty."""

from dataclasses import dataclass, replace

import numpy as np

from analysis.experience.graduation.book import Book
from analysis.experience.graduation.design import NarrowCells
from analysis.experience.graduation.fitting import LEVEL_VARIANCE, Fit, net_evidence, regress, smoothed
from analysis.experience.graduation.placing import (
    KIND_PENALTY,
    Scanner,
    place,
    place_band,
    scope_penalty,
    stretch,
)
from analysis.experience.graduation.terms import BELL, BOX, COMB, DECAY, Block, Shape, SharpTerm

# Minus the log chance, before seeing the claims, that there is one more term of any kind.
ENTRY = 2.0
# The same for each kind of smooth block. Ripples are dear in the search, where they could hide a spike.
PENALTIES = {"line": 4.0, "slope": 1.0, "classes": 1.0, "bend": 2.0, "ripple": 8.0, "interaction": 4.0}
FINAL_PENALTIES = PENALTIES | {"ripple": 3.0}
# Along one factor. Half as many enter while the trend is held stiff.
MOST_TERMS = 10
# One search looks for a further term this many times at most, which bounds its work on any book.
MOST_SCANS = 40
# The other factors' bands and the segments make about this many rows.
SEARCH_ROWS, FINAL_ROWS = 200, 700
_ROUNDS = 2
# A trend this far from a straight line, in the log rate, may be winding round a spike.
_WINDING = 0.08
# A trend that moves the log rate by less than this may be no more than a tilt towards a spike.
_GENTLE = 1.2
_SUPPLE = ("ripple", "interaction")


@dataclass(frozen=True)
class Rules:
    """What a stretch of the search may use. It can go astray, so it starts in several ways."""

    # Kinds of block that this factor may not have.
    barred: tuple[str, ...] = ()
    steps: bool = True
    only_boxes: bool = False


# A supple trend would swallow a spike before the search saw it. So can a bend, with the help of a step.
# And a decay can stand in for a flight of steps.
FREE, STIFF = Rules(), Rules(_SUPPLE)
STRAIGHT, SQUARE = Rules((*_SUPPLE, "bend", "slope"), steps=False), Rules(_SUPPLE, only_boxes=True)
FLAT = Rules((*STRAIGHT.barred, "line"), steps=False)


class Search:
    """Along one factor. Terms along the others stay in the model, and are refitted with it."""

    def __init__(self, book: Book, cells: NarrowCells, discount: float = 0) -> None:
        """`discount` lowers the penalty for adding a term, and raises it for curves that mimic one."""
        self.book, self.cells, self.entry = book, cells, ENTRY - discount
        self.scans_left = MOST_SCANS
        self.factor, self.scanner = cells.axis.factor, Scanner(book, cells)
        dearer = {"slope": discount, "bend": 2 * discount, "ripple": 2 * discount}
        self.penalties = book.penalties(
            {kind: penalty + dearer.get(kind, 0) for kind, penalty in PENALTIES.items()}
        )

    def penalised_evidence(self, fit: Fit) -> float:
        terms = sum(self.entry + term.penalty + scope_penalty(self.book, term.scope) for term in fit.terms)
        return net_evidence(fit, self.penalties) - terms

    def run(self, earlier: Fit | None, terms: list[SharpTerm], afresh: bool = True) -> Fit:
        """From `terms`, and the smooth part of an earlier fit if there is one."""
        variances = earlier.variances if earlier else {self.book.blocks[0]: LEVEL_VARIANCE}
        start = regress(self.cells, variances, terms, earlier.coefficients if earlier else {})
        best = self._smoothed(self._all_adjusted(start))
        if not afresh:
            return self._grown(self._pruned(best))
        best = max(self._started(start, STIFF), best, key=self.penalised_evidence)
        if len(self._own(best)) > 2 or self._winds(best):
            best = max(best, self._started(start, STRAIGHT), key=self.penalised_evidence)
        if self._tilts(best):
            best = max(best, self._started(start, FLAT), key=self.penalised_evidence)
        kinds = [term.shape.kind for term in self._own(best)]
        if DECAY in kinds or (BELL in kinds and len(kinds) > 2):
            best = max(best, self._started(start, SQUARE), key=self.penalised_evidence)
        is_supple = any(self._is_barred(block, STIFF) for block in best.variances)
        return self._grown(best) if kinds or is_supple else best

    def _started(self, start: Fit, rules: Rules) -> Fit:
        kept = {block: v for block, v in start.variances.items() if not self._is_barred(block, rules)}
        # Two steps along another factor, each confined to part of this one, may be one spike along this one.
        terms = [t for t in start.terms if not (self.factor in t.scope and np.isinf(t.shape.jumps).any())]
        stiff = self._smoothed(regress(self.cells, kept, terms, start.coefficients), rules)
        return self._pruned(self._smoothed(self._grown(stiff, rules)), rules.only_boxes)

    def _grown(self, fit: Fit, rules: Rules = FREE) -> Fit:
        """Terms enter one at a time: a trend fitted through a spike bends, and makes false dips."""
        most = MOST_TERMS // 2 if rules.barred else MOST_TERMS
        while len(self._own(fit)) < most and (larger := self._one_more(fit, rules)):
            larger = self._smoothed(larger, rules)
            if self.penalised_evidence(larger) <= self.penalised_evidence(fit):
                break
            fit = larger
        return self._all_adjusted(fit, rules)

    def _pruned(self, fit: Fit, only_boxes: bool = False) -> Fit:
        """Each term, the latest first, must beat a model without it, and the best that could replace it."""
        for position in reversed(range(len(fit.terms))):
            if fit.terms[position].factor == self.factor:
                without = self._smoothed(fit.with_terms(fit.terms[:position] + fit.terms[position + 1 :]))
                needed = self.penalised_evidence(without) < self.penalised_evidence(fit)
                other = self._one_more(without, Rules(only_boxes=only_boxes)) if needed else None
                fit = max(fit, without, other or fit, key=self.penalised_evidence)
        return fit

    def _one_more(self, fit: Fit, rules: Rules) -> Fit | None:
        if not self.scans_left:
            return None
        self.scans_left -= 1
        # A box is only a rough guess at a bell, so one that falls a little short is still tried.
        hopeful = [term for gain, term in self.scanner.proposals(fit, rules.steps) if gain > self.entry - 4]
        if not hopeful:
            return None
        tried = (fit.with_terms([*fit.terms, self._placed(term, fit.expected, rules)]) for term in hopeful)
        best = max(tried, key=self.penalised_evidence)
        return self._adjusted(best, best.terms[-1], rules)

    def _all_adjusted(self, fit: Fit, rules: Rules = FREE) -> Fit:
        for term in fit.terms[::-1]:
            if self.factor in (term.factor, *term.scope):
                fit = self._adjusted(fit, term, rules)
        return fit

    def _adjusted(self, fit: Fit, term: SharpTerm, rules: Rules) -> Fit:
        """With one term placed again, and confined to another part of the book if that is better."""
        expected, claims = fit.expected * np.exp(-fit.effect([term])), self.cells.claims

        def swap(new: SharpTerm) -> Fit:
            return fit.with_terms([new if each is term else each for each in fit.terms])

        if term.factor != self.factor:
            rows = self.cells.design([term]).by_row[:, 0]
            band = place_band(self.cells.axis, rows @ claims, rows @ expected, term.shape.ratio)
            return max(
                fit, swap(replace(term, scope=term.scope | {self.factor: band})), key=self.penalised_evidence
            )
        placed = self._placed(term, expected, rules)
        under = placed.shape.outline(self.cells.axis.middle)
        scope = self.scanner.best_scope(placed, claims @ under, expected @ under)
        if scope == term.scope:
            return swap(placed)
        moved = self._placed(replace(placed, scope=scope), expected, rules)
        return max(swap(placed), swap(moved), key=self.penalised_evidence)

    def _placed(self, term: SharpTerm, expected: np.ndarray, rules: Rules) -> SharpTerm:
        """`expected` is without the term."""
        rows = self.cells.rows_in(term.scope)
        placed = place(
            self.cells.axis, term.shape, rows @ self.cells.claims, rows @ expected, rules.only_boxes
        )
        return replace(term, **placed._asdict())

    def _smoothed(self, fit: Fit, rules: Rules = FREE) -> Fit:
        """While some blocks are barred, no other factor may take up a supple one, to echo this factor."""
        fixed = _SUPPLE if rules.barred else ()
        free = [
            block for block in self.penalties if block.kind not in fixed and not self._is_barred(block, rules)
        ]
        return smoothed(fit, {block: self.penalties[block] for block in free})

    def _is_barred(self, block: Block, rules: Rules) -> bool:
        return block.kind in rules.barred and self.factor in block.functions

    def _own(self, fit: Fit) -> list[SharpTerm]:
        return [term for term in fit.terms if term.factor == self.factor]

    def _trend(self, fit: Fit) -> np.ndarray:
        return fit.effect([block for block in fit.variances if [*block.functions] == [self.factor]])[0]

    def _tilts(self, fit: Fit) -> bool:
        """Whether a gentle trend or a step could be standing in for a spike near one end."""
        has_step = any(np.isinf(term.shape.jumps).any() for term in self._own(fit))
        change = np.ptp(self._trend(fit))
        return bool(change < _GENTLE and (change > 0 or has_step))

    def _winds(self, fit: Fit) -> bool:
        """Whether the trend along this factor departs from a straight line by enough to hide a spike."""
        trend, weights = self._trend(fit), fit.expected.sum(axis=0) + 1e-9
        line = np.vander(self.cells.axis.middle - self.cells.axis.edges[0], 2)
        slopes = np.linalg.lstsq(line * np.sqrt(weights)[:, None], trend * np.sqrt(weights))[0]
        return bool(np.average((trend - line @ slopes) ** 2, weights=weights) > _WINDING**2)


def _turned(book: Book, term: SharpTerm) -> SharpTerm:
    """A patch belongs to the factor in which it is narrower, whichever it was found along."""

    def share(factor: str, limits: tuple[float, float]) -> float:
        return min((limits[1] - limits[0]) / book.axes[factor].span, 1)

    own = stretch(term.shape)
    for factor, band in term.scope.items():
        if factor in book.axes and term.shape.kind != COMB and share(factor, band) < share(term.factor, own):
            scope = {name: limits for name, limits in term.scope.items() if name != factor}
            penalty = KIND_PENALTY[BOX] + book.axes[factor].penalty_of(*band)
            return SharpTerm(factor, Shape(BOX, *band, term.shape.ratio), scope | {term.factor: own}, penalty)
    return term


def search(book: Book) -> tuple[Fit, dict[str, NarrowCells]]:
    """Each factor in turn, and again if the terms along the others have changed since."""
    fit: Fit | None = None
    cells: dict[str, NarrowCells] = {}
    seen: dict[str, list] = {}
    for factor in [*book.axes] * _ROUNDS:
        terms = fit.terms if fit else []
        state = [(t.factor, t.shape.kind, sorted(t.scope)) for t in terms if t.factor != factor]
        state += [
            t.scope[other] for t in terms for other in book.axes if other in t.scope and other != factor
        ]
        if seen.get(factor) != state:
            cells[factor] = book.cells(factor, terms, SEARCH_ROWS)
            fit = Search(book, cells[factor]).run(fit, terms, afresh=factor not in seen)
            turned = [_turned(book, term) for term in fit.terms]
            fit, seen[factor] = fit if turned == fit.terms else fit.with_terms(turned), state
    assert fit
    return fit, cells


def finish(book: Book, found: Fit) -> Fit:
    """The final model: each term averaged over its rivals."""
    terms = [replace(term, averaged=True) for term in found.terms]
    start = found.coefficients | {new: found.coefficients[old] for old, new in zip(found.terms, terms)}
    fit = regress(book.cells(next(iter(book.axes)), terms, FINAL_ROWS), found.variances, terms, start)
    return smoothed(fit, book.penalties(FINAL_PENALTIES))
