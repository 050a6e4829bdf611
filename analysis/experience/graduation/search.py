"""Chooses the sharp terms. A term stays only if it raises the evidence by more than its penalty.

A scan finds where one more term would help most. It is then placed exactly, with the rest held still.
"""

from collections import Counter
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from analysis.bins.columns import deviance
from analysis.experience.graduation.axes import WIDEST, Axis
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.fitting import (
    FLAT,
    TERM_VARIANCE,
    Fit,
    NarrowCells,
    regress,
    smoothed,
)
from analysis.experience.graduation.rate_model import (
    BELL,
    BOX,
    COMB,
    DECAY,
    Extent,
    Shape,
    SharpTerm,
    outline,
)

# Minus the log of the prior chance that there is one more term, and that it is of each kind.
ENTRY, KIND_PENALTY = 2.0, {BOX: 1.2, BELL: 1.4, DECAY: 2.0, COMB: 2.3}
# Along one factor. Half as many enter while the trend is held stiff.
MOST_TERMS = 10
# The other factors' bands and the segments make about this many rows.
SEARCH_ROWS, FINAL_ROWS = 200, 700
# A supple trend would swallow a spike before the search saw it. So can a bend, with the help of a step. And
# a decay can stand in for a flight of steps. So the search starts twice, each time without some kinds.
_SUPPLE = ("ripple", "interaction")
STARTS = [(*_SUPPLE, "bend", "step"), (*_SUPPLE, BELL, DECAY)]
# A term is the average of this many draws from the shapes that fit. None lowers the rate past this ratio.
_RIVALS, _LEAST_RATIO = 24, 0.025
Barred = tuple[str, ...]


class Options(NamedTuple):
    """Shapes of one kind, without their ratios, and minus the log of the prior chance of each."""

    kind: str
    low: np.ndarray
    high: np.ndarray
    penalty: np.ndarray

    def outlines(self, axis: Axis) -> np.ndarray:
        return outline(self.kind, self.low[:, None], self.high[:, None], axis.middle)


def _options(kind: str, low: np.ndarray, high: np.ndarray, penalty: np.ndarray) -> Options:
    """Every pairing that has any chance."""
    paired = np.array(np.broadcast_arrays(low, high, penalty + KIND_PENALTY[kind]))
    return Options(kind, *paired[:, penalty < 100])


def scope_penalty(book: Book, scope: Extent) -> float:
    """Minus the log of the prior chance that a term is confined in just this way."""
    penalty = 0.0
    for name, limits in scope.items():
        if axis := book.axes.get(name):
            penalty += 1.5 + axis.box_penalty[*map(axis.nearest_edge, limits)]
        else:
            penalty += 0.5 + np.log(sum(len(book.by[each].levels) for each in book.classes))
    return penalty


def _gain(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The log likelihood gained by giving these claims a rate of their own."""
    return deviance(actual.clip(0) + 0.25, expected.clip(0) + 0.25) / 2


def _combs(axis: Axis) -> Options:
    """Stretches of up to half a year, with the same edges in every year."""
    # The year with the fewest cells has only edges that every year has.
    starts = np.ceil(axis.edges[0]) + np.arange(2)
    phases = min((axis.edges[(axis.edges > at) & (axis.edges <= at + 1)] - at for at in starts), key=len)
    if axis.factor == "age" or axis.span < 3 or len(phases) < 4:
        return Options(COMB, *np.empty((3, 0)))
    # Counted back from the year's end, so that the ends of the months are among them.
    phases = np.union1d(phases[:: -int(np.ceil(len(phases) / 24))], phases[[0, -2]])
    low, high = np.meshgrid(phases - 1, phases - 1)
    high += high <= low
    # Most such patterns begin or end at the turn of the year.
    penalty = np.log(len(phases)) * np.where((np.abs(low) < 0.02) | (np.abs(high) < 0.02), 1, 2)
    return _options(COMB, low, high, np.where(high - low < 0.51, penalty, np.inf))


def _neighbours(axis: Axis, shape: Shape) -> list[Options]:
    """Boxes, bells and decays that cover about the same stretch as `shape`."""
    gap = (shape.high - shape.low) / 14
    moves = gap * np.arange(-5, 6)

    def edges_near(at: float) -> np.ndarray:
        """A jump is tried at the closest few edges and at whole years, as well as after each move."""
        closest = (axis.nearest_edge(at) + np.arange(-4, 5)).clip(0, len(axis))
        whole = np.flatnonzero(axis.multiples(1) & (np.abs(axis.edges - at) < 3 * gap))
        return np.unique([*closest, *whole, *map(axis.nearest_edge, at + moves)])

    def by_width(low: np.ndarray, high: np.ndarray, widest: float) -> np.ndarray:
        """Widths are all as likely on a log scale, over the 3.5 powers of e from two cells to the widest."""
        cell = np.interp((low + high) / 2, axis.middle, np.diff(axis.edges))
        allowed = (high - low > 1.5 * cell) & (high - low < widest * axis.span)
        return np.where(allowed, np.log(3.5 * np.maximum(high - low, gap) / gap), np.inf)

    first, last = edges_near(shape.low)[:, None], edges_near(shape.high)
    low, high = shape.low + moves[:, None], shape.high + moves
    # What wears off mostly starts at the very beginning, as selection does.
    start = np.log(2) + axis.box_penalty[first, -1] * (first > 0)
    return [
        _options(BOX, axis.edges[first], axis.edges[last], axis.box_penalty[first, last]),
        _options(BELL, low, high, np.log(axis.span / gap) + by_width(low, high, WIDEST)),
        _options(DECAY, axis.edges[first], high, start + by_width(axis.edges[first], high, WIDEST / 2)),
    ]


def _best_ratios(outlines: np.ndarray, claims: np.ndarray, expected: np.ndarray) -> list[np.ndarray]:
    """Each outline's best ratio, and the log likelihood that it gains."""
    wanted, used = outlines @ expected, (claims > 0) & (outlines.max(axis=0) > 1e-4)
    outlines, claims = outlines[:, used], claims[used]
    # Half a claim, both seen and expected at the peak, keeps the ratio off zero and infinity.
    ratio = np.maximum((outlines @ claims + 0.5) / (wanted + 0.5), _LEAST_RATIO)
    for _ in range(3):
        share = outlines / (1 + (ratio[:, None] - 1) * outlines)
        seen, bend = share @ claims + 0.5 / ratio, share**2 @ claims + 0.5 / ratio**2
        # Newton's method on 1 / seen, which is nearly a straight line in the ratio.
        ratio = np.maximum(ratio + seen / bend * (seen / (wanted + 0.5) - 1), ratio / 5).clip(_LEAST_RATIO)
    return [ratio, np.log1p((ratio[:, None] - 1) * outlines) @ claims - (ratio - 1) * wanted]


def place(cells: NarrowCells, expected: np.ndarray, scope: Extent, shape: Shape, barred: Barred) -> SharpTerm:
    """The term near `shape`, given the claims that are expected without it."""
    axis, rows = cells.axis, cells.rows_in(scope)
    kinds = [_combs(axis)] if shape.kind == COMB else _neighbours(axis, shape)
    kinds = [each for each in kinds if each.kind not in barred]
    outlines = np.vstack([each.outlines(axis) for each in kinds])
    ratio, gain = _best_ratios(outlines, rows @ cells.claims, rows @ expected)
    low, high, penalty = np.hstack([each[1:] for each in kinds])
    kind = np.repeat(range(len(kinds)), [len(each.low) for each in kinds])
    # A spike stays a spike.
    support = np.where((ratio - 1) * (shape.ratio - 1) > 0, gain, -1e3) - penalty
    total = logsumexp(support)
    chance = np.exp(support - total)

    def numbered(n: int) -> Shape:
        height = float(ratio[n]) if abs(ratio[n] - 1) > 1e-3 else 1.001
        return Shape(kinds[kind[n]].kind, float(low[n]), float(high[n]), height)

    best = int(np.where(kind == np.bincount(kind, chance).argmax(), support, -np.inf).argmax())
    drawn = np.searchsorted(chance.cumsum(), (np.arange(_RIVALS) + 0.5) / _RIVALS)
    rivals = [(times / _RIVALS, numbered(n)) for n, times in Counter(drawn).items()]
    return SharpTerm(axis.factor, scope, numbered(best), rivals, float(max(gain[best] - total, 0)))


def confine(book: Book, cells: NarrowCells, expected: np.ndarray, term: SharpTerm) -> SharpTerm:
    """Another factor's term, confined to the likeliest stretch of this one. `expected` is without it."""
    axis, rows = cells.axis, cells.design([term]).by_row[:, 0]
    running = (np.append(0, (rows @ values).cumsum()) for values in (cells.claims, expected))
    actual, wanted = (values - values[:, None] for values in running)
    support = np.where((actual - wanted) * term.height > 0, _gain(actual, wanted), 0) - axis.box_penalty
    # A patch belongs to the factor in which it is narrower.
    own_share = (term.shape.high - term.shape.low) / book.axes[term.factor].span
    support[axis.edges - axis.edges[:, None] < min(own_share, 1 / 4) * axis.span] = -np.inf
    low, high = axis.edges[list(np.unravel_index(support.argmax(), support.shape))].tolist()
    return replace(term, scope=term.scope | {axis.factor: (low, high)})


class Scanner:
    """Tries boxes, steps and combs all along a factor, in the whole book and in each segment."""

    def __init__(self, book: Book, cells: NarrowCells) -> None:
        self.cells, axis = cells, cells.axis
        classes = [{name: (n - 0.5, n + 0.5)} for name in book.classes for n in book.places[name].tolist()]
        self.scopes = [{}, *classes, *(a | b for a, b in combinations(classes, 2) if a.keys() != b.keys())]
        self.rows = np.array([cells.rows_in(scope) for scope in self.scopes])
        self.scope_penalties = np.array([scope_penalty(book, scope) for scope in self.scopes])

        first, last = np.triu_indices(len(axis.edges), 1)
        # Long boxes come in strides, for `place` to adjust. Steps and whole years are all tried.
        stride, whole = 2 ** np.log2(np.maximum((last - first) / 4, 1)).astype(int), axis.multiples(1)
        strided = (first % stride == 0) & (last % stride == 0) | whole[first] & whole[last]
        is_step = (first == 0) ^ (last == len(axis))
        kept = (is_step | strided) & (axis.edges[last] - axis.edges[first] <= axis.span / 2)
        self.first, self.last, combs = first[kept], last[kept], _combs(axis)
        self.is_step, self.teeth = np.pad(is_step[kept], (0, len(combs.low))), combs.outlines(axis)
        penalty = axis.box_penalty[self.first, self.last] + KIND_PENALTY[BOX]
        boxes = axis.edges[self.first], axis.edges[self.last], penalty
        self.low, self.high, self.penalties = np.hstack([boxes, combs[1:]])

    def _sums(self, by_cell: np.ndarray) -> np.ndarray:
        """Over each box, then each comb. `by_cell` has a row a cell."""
        running = np.vstack([0 * by_cell[0], by_cell.cumsum(axis=0)])
        return np.vstack([running[self.last] - running[self.first], self.teeth @ by_cell])

    def proposals(self, fit: Fit, barred: Barred, least_gain: float) -> list[SharpTerm]:
        """The best box and the best step, in the whole book and in the most promising segment."""
        actual, wanted = (self._sums((self.rows @ v).T).clip(0) for v in (self.cells.claims, fit.expected))
        if not len(actual):
            return []
        rough = _gain(actual, wanted)
        promise = (rough - self.penalties[:, None]).max(axis=0) - self.scope_penalties
        found = []
        for part in sorted({0, int(promise.argmax())}):
            seen, expected = actual[:, part], wanted[:, part]
            # Refitting would give back whatever the model can already mimic of the new column.
            mimicked = self._sums(fit.whitened(fit.design.loads(fit.expected * self.rows[part][:, None])))
            free = (expected - (mimicked**2).sum(axis=1)).clip(0)
            penalty = np.log1p(TERM_VARIANCE * free) / 2 + self.penalties + self.scope_penalties[part]
            gain = rough[:, part] * (expected + 0.5) / (free + 1 / TERM_VARIANCE) - penalty
            # That guess goes astray beside a huge spike, so the box that fits worst now is also tried.
            tried = [np.where(self.is_step, -np.inf, each) for each in (gain, rough[:, part] - penalty)]
            if "step" not in barred:
                tried.append(np.where(self.is_step, gain, -np.inf))
            for best in sorted({int(each.argmax()) for each in tried}):
                if gain[best] > least_gain:
                    kind = BOX if best < len(self.first) else COMB
                    shape = Shape(kind, self.low[best], self.high[best], seen[best] / (expected[best] + 1e-9))
                    found.append(place(self.cells, fit.expected, self.scopes[part], shape, barred))
        return found

    def best_segment(self, scope: Extent, shape: Shape, expected: np.ndarray) -> Extent:
        """The likeliest scope for a shape, with its stretches of the other factors as they are."""
        band = {name: ends for name, ends in scope.items() if all(name not in s for s in self.scopes)}
        rows, under = self.rows * self.cells.rows_in(band), shape.outline(self.cells.axis.middle)
        actual, wanted = (rows @ (values @ under) for values in (self.cells.claims, expected))
        support = np.where((actual - wanted) * (shape.ratio - 1) > 0, _gain(actual, wanted), 0)
        return band | self.scopes[int((support - self.scope_penalties).argmax())]


class Search:
    """Along one factor. Terms along the others stay in the model, and are refitted with it."""

    def __init__(self, book: Book, cells: NarrowCells, entry: float = ENTRY, barred: Barred = ()) -> None:
        self.book, self.cells, self.entry, self.barred = book, cells, entry, barred
        self.factor, self.scanner = cells.axis.factor, Scanner(book, cells)
        self.held = [
            block for block in book.penalties if block.kind in barred and self.factor in block.functions
        ]
        # Nor may another factor take up a supple block meanwhile, to echo this one.
        fixed = self.held + [block for block in book.penalties if barred and block.kind in _SUPPLE]
        self.free = {block: penalty for block, penalty in book.penalties.items() if block not in fixed}

    def penalised_evidence(self, fit: Fit) -> float:
        terms = sum(self.entry + term.penalty + scope_penalty(self.book, term.scope) for term in fit.terms)
        return fit.net_evidence(self.book.penalties) - terms

    def _best(self, *fits: Fit) -> Fit:
        return max(fits, key=self.penalised_evidence)

    def run(self, start: Fit) -> Fit:
        """Afresh, from a fit with no terms along this factor."""
        fits = [smoothed(start, self.free)]
        for barred in STARTS:
            stiff = Search(self.book, self.cells, self.entry, barred)
            kept = {block: variance for block, variance in start.variances.items() if block not in stiff.held}
            fit = stiff._grown(smoothed(regress(self.cells, kept, start.terms, {}), stiff.free))
            if fit.own_terms:
                fits.append(self._pruned(smoothed(fit, self.free)))
        return self._grown(self._best(*fits))

    def revisit(self, start: Fit) -> Fit:
        return self._grown(self._pruned(smoothed(self._all_placed(self.confined(start)), self.free)))

    def _grown(self, fit: Fit) -> Fit:
        """Terms enter one at a time: a trend fitted through a spike bends, and makes false dips."""
        most = MOST_TERMS // 2 if self.barred else MOST_TERMS
        while len(fit.own_terms) < most and (larger := self._one_more(fit)) is not fit:
            fit = larger
        return self._all_placed(fit)

    def _pruned(self, fit: Fit) -> Fit:
        """Each term, the latest first, must beat a model without it, and the best that could replace it."""
        for term in fit.own_terms[::-1]:
            without = smoothed(fit.with_terms([t for t in fit.terms if t is not term]), self.free)
            is_needed = self._best(fit, without) is fit
            fit = self._best(fit, self._one_more(without)) if is_needed else without
        return fit

    def _one_more(self, fit: Fit) -> Fit:
        """With a further term, if any is worth its penalty."""
        # A box is only a rough guess at a bell, so one that falls a little short is still tried.
        hopeful = self.scanner.proposals(fit, self.barred, self.entry - 4)
        tried = [smoothed(fit.with_terms([*fit.terms, term]), self.free) for term in hopeful]
        return self._best(fit, *(self._placed(each, each.terms[-1]) for each in tried))

    def _all_placed(self, fit: Fit) -> Fit:
        for term in fit.own_terms[::-1]:
            fit = self._placed(fit, term)
        return fit

    def _placed(self, fit: Fit, term: SharpTerm) -> Fit:
        """With one term placed again, and moved to another segment if that is better."""
        expected = fit.expected * np.exp(-fit.effect([term]))
        shape = term.shape._replace(ratio=np.exp(fit.coefficients[term][0]))
        moved = self.scanner.best_segment(term.scope, shape, expected)
        scopes = [term.scope] if moved == term.scope else [term.scope, moved]
        placed = (place(self.cells, expected, scope, shape, self.barred) for scope in scopes)
        return self._best(*(_swapped(fit, term, each) for each in placed))

    def confined(self, fit: Fit) -> Fit:
        """With each term of the other factors confined to a stretch of this one, where that is better."""
        for term in [term for term in fit.terms if term.factor != self.factor]:
            narrow = confine(self.book, self.cells, fit.expected * np.exp(-fit.effect([term])), term)
            wide = replace(term, scope={name: at for name, at in term.scope.items() if name != self.factor})
            fit = self._best(_swapped(fit, term, wide), _swapped(fit, term, narrow))
        return fit


def _swapped(fit: Fit, old: SharpTerm, new: SharpTerm) -> Fit:
    return fit.with_terms([new if term is old else term for term in fit.terms])


def search(book: Book) -> tuple[Fit, dict[str, NarrowCells]]:
    """The final fit, and the search's cells along each factor.

    Each factor is searched in turn, and again if there are terms along the others.
    """
    variances, terms, coefficients = FLAT, list[SharpTerm](), dict[object, np.ndarray]()
    cells: dict[str, NarrowCells] = {}
    for factor in [*book.axes] * 2:
        again = factor in cells
        if again and all(term.factor == factor and not term.scope for term in terms):
            continue
        cells[factor] = book.cells(factor, terms, SEARCH_ROWS, book.half)
        along, start = Search(book, cells[factor]), regress(cells[factor], variances, terms, coefficients)
        fit = along.revisit(start) if again else along.confined(along.run(start))
        variances, terms, coefficients = fit.variances, fit.terms, fit.coefficients
    finest = book.cells(next(iter(book.axes)), terms, FINAL_ROWS, 0 * book.half)
    fit = regress(finest, variances, terms, coefficients)
    return smoothed(fit, book.penalties), cells
