"""The exact place and shape of one term, with the rest of the model held as it is."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, xlogy

from analysis.experience.graduation.axes import Axis
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.design import NarrowCells
from analysis.experience.graduation.fitting import Fit
from analysis.experience.graduation.terms import (
    BELL,
    BOX,
    COMB,
    DECAY,
    TERM_VARIANCE,
    Extent,
    Shape,
    SharpTerm,
    outline,
)

# Minus the log chance of each kind of term, before seeing the claims.
KIND_PENALTY = {BOX: 1.2, BELL: 1.4, DECAY: 2.0, COMB: 2.3}
RIVALS = 24
# Widths are tried on a ladder of this ratio, and all are as likely across this many powers of e.
_RUNG, _WIDTHS = 1.14, 3.5
_LEAST_RATIO = 0.025


class Options(NamedTuple):
    """Shapes of one kind, without their ratios."""

    kind: str
    first: np.ndarray
    second: np.ndarray
    penalty: np.ndarray


def _options(
    kind: str, first: np.ndarray, second: np.ndarray, penalty: np.ndarray, kept: np.ndarray
) -> Options:
    first, second, penalty, kept = np.broadcast_arrays(first, second, penalty + KIND_PENALTY[kind], kept)
    return Options(kind, first[kept], second[kept], penalty[kept])


def combs(axis: Axis) -> Options:
    """Stretches of up to half a year, with the same edges in every year."""
    start = np.ceil(axis.edges[0])
    # The year with the fewest cells has only edges that every year has.
    years = [axis.edges[(axis.edges > at) & (axis.edges <= at + 1)] - at for at in start + np.arange(2)]
    phases = min(years, key=len) if axis.factor != "age" and axis.span >= 3 else np.empty(0)
    phases = np.union1d(phases[:: len(phases) // 24 + 1], phases[[0, -2, -1]] if len(phases) > 3 else [])
    first, second = phases[:, None] - 1, phases[:, None] - 1 + (phases - phases[:, None]) % 1
    # Most such patterns begin or end at the turn of the year.
    turn = (np.abs(first) < 0.02) | (np.abs(second) < 0.02)
    penalty = np.log(max(len(phases), 1)) * np.where(turn, 1, 2)
    return _options(
        COMB, first, second, penalty, (second > first) & (second - first < 0.51) & (len(phases) > 3)
    )


def _near(axis: Axis, at: float, reach: float) -> np.ndarray:
    """The numbers of the edges round `at`: the closest few, then a sample of those within reach."""
    edge = axis.nearest_edge(at)
    further = np.flatnonzero(np.abs(axis.edges - axis.edges[edge]) <= reach)
    closest = np.arange(edge - 5, edge + 6).clip(0, len(axis))
    sample = further[:: len(further) // 12 + 1]
    return np.unique(np.concatenate([closest, sample, further[axis.multiples(1)[further]]]))


def _neighbours(axis: Axis, shape: Shape) -> list[Options]:
    """Boxes, bells and decays that cover about the same stretch as `shape`."""
    if shape.kind == COMB:
        return [combs(axis)]
    low, high = np.clip(stretch(shape), axis.edges[0], axis.edges[-1])
    length = max(high - low, axis.widths[axis.cell(low)] / 2)
    first, last = (_near(axis, at, min(length / 2, axis.span / 8)) for at in (low, high))
    penalty = axis.box_penalty[first[:, None], last]
    found = [_options(BOX, axis.open_edges[first, None], axis.open_edges[last], penalty, penalty < 100)]

    ladder, rung_penalty = _RUNG ** np.arange(-6, 7), np.log(_WIDTHS / np.log(_RUNG))
    cell = axis.widths[axis.cell((low + high) / 2)]
    widths = length / 1.665 * ladder
    gap = length / 20
    centres = (low + high) / 2 + gap * np.arange(-7, 8)[:, None]
    inside = (
        (centres > axis.edges[0]) & (centres < axis.edges[-1]) & (widths > cell) & (widths < axis.span / 4)
    )
    found.append(_options(BELL, centres, widths, np.log(axis.span / gap) + rung_penalty, inside))

    times, starts = length / 0.693 * _RUNG**-2 * ladder, first[first < len(axis), None]
    # What wears off mostly starts at the very beginning, as selection does.
    penalty = rung_penalty - np.log(np.where(starts == 0, 0.5, axis.edge_chance[starts] / 2))
    found.append(
        _options(DECAY, axis.edges[starts], times, penalty, (times > cell) & (times < axis.span / 3))
    )
    return found


def stretch(shape: Shape) -> tuple[float, float]:
    """Where it is above half its height."""
    if shape.kind == BELL:
        return shape.first - 0.8326 * shape.second, shape.first + 0.8326 * shape.second
    return shape.first, shape.first + 0.693 * shape.second if shape.kind == DECAY else shape.second


def _fitted(options: Options, axis: Axis, claims: np.ndarray, expected: np.ndarray) -> list[np.ndarray]:
    """Each option's best ratio, and the log likelihood that it gains."""
    if options.kind == BOX:
        first, last = (np.searchsorted(axis.middle, at) for at in (options.first, options.second))
        actual, wanted = (np.append(0, values.cumsum()) for values in (claims, expected))
        actual, wanted = actual[last] - actual[first], wanted[last] - wanted[first]
        ratio = np.maximum((actual + 0.5) / (wanted + 0.5), _LEAST_RATIO)
        return [ratio, xlogy(actual, ratio) - (ratio - 1) * wanted]
    outlines = outline(options.kind, options.first[:, None], options.second[:, None], axis.middle)
    wanted = outlines @ expected
    used = (claims > 0) & (outlines.max(axis=0, initial=0) > 1e-5)
    outlines, claims = outlines[:, used], claims[used]
    # Half a claim, both seen and expected at the peak, keeps the ratio off zero and infinity.
    ratio = np.maximum((outlines @ claims + 0.5) / (wanted + 0.5), _LEAST_RATIO)
    for _ in range(0 if options.kind == COMB else 4):
        share = outlines / (1 + (ratio[:, None] - 1) * outlines)
        seen, bend = share @ claims + 0.5 / ratio, share**2 @ claims + 0.5 / ratio**2
        # Newton's method on 1 / seen, which is nearly a straight line in the ratio.
        ratio = np.maximum(
            ratio + seen / bend * (seen / (wanted + 0.5) - 1), np.maximum(ratio / 5, _LEAST_RATIO)
        )
    return [ratio, np.log1p((ratio[:, None] - 1) * outlines) @ claims - (ratio - 1) * wanted]


class Placed(NamedTuple):
    shape: Shape
    penalty: float
    rivals: tuple[tuple[float, Shape], ...]


def place(
    axis: Axis, shape: Shape, claims: np.ndarray, expected: np.ndarray, only_boxes: bool = False
) -> Placed:
    """The likeliest shape near `shape`, given claims by cell and those expected without the term."""
    kinds = [each for each in _neighbours(axis, shape)[: 1 if only_boxes else None] if len(each.penalty)]
    ratio, gain = (np.concatenate(each) for each in zip(*(_fitted(k, axis, claims, expected) for k in kinds)))
    first, second, penalty = (np.concatenate(each) for each in list(zip(*kinds))[1:])
    kind = np.repeat(np.arange(len(kinds)), [len(each.penalty) for each in kinds])
    # A spike stays a spike.
    support = np.where((ratio - 1) * (shape.ratio - 1) > 0, gain, -1e3) - penalty
    total = logsumexp(support)
    chance = np.exp(support - total)

    def numbered(n: int) -> Shape:
        height = float(ratio[n]) if abs(ratio[n] - 1) > 1e-3 else 1.001
        return Shape(kinds[kind[n]].kind, float(first[n]), float(second[n]), height)

    best = int(np.where(kind == np.bincount(kind, chance).argmax(), support, -np.inf).argmax())
    drawn = np.searchsorted(chance.cumsum(), (np.arange(RIVALS) + 0.5) / RIVALS)
    rivals = tuple(
        (float(times / RIVALS), numbered(n)) for n, times in zip(*np.unique(drawn, return_counts=True))
    )
    return Placed(numbered(best), float(max(gain[best] - total, 0)), rivals)


def place_band(axis: Axis, claims: np.ndarray, expected: np.ndarray, ratio: float) -> tuple[float, float]:
    """The likeliest stretch of `axis` to confine a term to, given the claims under the term, by cell."""
    actual, wanted = (np.append(0, values.cumsum()) for values in (claims, expected))
    actual, wanted = ((values - values[:, None]).clip(0) + 0.5 for values in (actual, wanted))
    gain = actual * np.log(actual / wanted) - actual + wanted
    support = np.where((actual - wanted) * (ratio - 1) > 0, gain, 0) - axis.box_penalty
    first, last = np.unravel_index(support.argmax(), support.shape)
    return float(axis.open_edges[first]), float(axis.open_edges[last])


# Beside the whole book, this many parts of it get a close look at each turn.
_CLOSE_LOOKS = 3


def gained(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The log likelihood gained by giving these claims a rate of their own."""
    actual, expected = actual.clip(0) + 0.25, expected.clip(0) + 0.25
    return np.asarray(xlogy(actual, actual / expected) - actual + expected)


def scope_penalty(book: Book, scope: Extent) -> float:
    """Minus the log chance that a term is confined in just this way."""
    penalty = 0.0
    for name, limits in scope.items():
        if name in book.axes:
            penalty += 1.5 + book.axes[name].penalty_of(*limits)
        else:
            penalty += 0.5 + np.log(sum(len(book.by[each].levels) for each in book.classes))
    return float(penalty)


class Scanner:
    def __init__(self, book: Book, cells: NarrowCells) -> None:
        self.book, self.cells, axis = book, cells, cells.axis
        classes = [{name: (n - 0.5, n + 0.5)} for name in book.classes for n in range(book.by[name].size)]
        self.segments = [*classes, *(a | b for a, b in combinations(classes, 2) if a.keys() != b.keys())]
        self.bands: list[Extent] = []
        for name, marks in cells.marks.items():
            at = [-np.inf, *marks[:: len(marks) // 12 + 1].tolist(), np.inf]
            pairs = [(i, j) for i, j in combinations(range(len(at)), 2) if j - i < len(at) - 1]
            self.bands += [
                {name: (at[i], at[j])} for i, j in pairs if not i or j in (len(at) - 1, i + 2, i + 4)
            ]
        self.scopes = [{}, *self.segments, *self.bands]
        self.rows = np.array([cells.rows_in(scope) for scope in self.scopes])
        self.scope_penalties = np.array([scope_penalty(book, scope) for scope in self.scopes])

        first, last = np.triu_indices(len(axis.edges), 1)
        # Long boxes come in strides, for `place` to adjust. Steps and whole years are all tried.
        stride, whole = 2 ** np.log2(np.maximum((last - first) / 4, 1)).astype(int), axis.multiples(1)
        strided = (first % stride == 0) & (last % stride == 0) | whole[first] & whole[last]
        short = axis.edges[last] - axis.edges[first] < axis.span / 2
        kept = strided & short | (first == 0) ^ (last == len(axis))
        self.first, self.last, self.combs = first[kept], last[kept], combs(axis)
        self.is_step = np.append((self.first == 0) | (self.last == len(axis)), self.combs.penalty < 0)
        self.teeth = outline(COMB, self.combs.first[:, None], self.combs.second[:, None], axis.middle)
        self.penalties = np.append(
            axis.box_penalty[self.first, self.last] + KIND_PENALTY[BOX], self.combs.penalty
        )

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

    def proposals(self, fit: Fit, steps: bool) -> list[tuple[float, SharpTerm]]:
        """The best box and the best step, in the whole book and in a part, each with a guess at its gain."""
        by_cell = [(self.rows @ values).T for values in (self.cells.claims, fit.expected)]
        actual, wanted = (self._sums(values).clip(0) for values in by_cell)
        if not len(actual):
            return []
        rough = 2 * (np.sqrt(actual + 0.5) - np.sqrt(wanted + 0.5)) ** 2 - self.penalties[:, None]
        ranked = np.argsort(self.scope_penalties[1:] - rough.max(axis=0)[1:], kind="stable") + 1
        found: dict[tuple[bool, bool], tuple[float, SharpTerm]] = {}
        for scope in [0, *ranked[:_CLOSE_LOOKS]]:
            seen, expected = actual[:, scope], wanted[:, scope]
            # Refitting would give back whatever the model can already mimic of the new column.
            mimicked = self._sums(fit.whitened(fit.design.loads(fit.expected * self.rows[scope][:, None])))
            free = (expected - np.einsum("ij,ij->i", mimicked, mimicked)).clip(0)
            gain = gained(seen, expected) * (expected + 0.5) / (free + 1 / TERM_VARIANCE)
            gain -= np.log1p(TERM_VARIANCE * free) / 2 + self.penalties + self.scope_penalties[scope]
            for is_step in {False, steps}:
                best = int(np.where(self.is_step == is_step, gain, -np.inf).argmax())
                sort = bool(scope), is_step
                if sort not in found or gain[best] > found[sort][0]:
                    ratio = float((seen[best] + 0.5) / (expected[best] + 0.5))
                    shape = self._shape(best, ratio if ratio != 1 else 1.001)
                    found[sort] = (
                        float(gain[best]),
                        SharpTerm(self.cells.axis.factor, shape, self.scopes[scope]),
                    )
        # A part of the book is worth a fit only if it promises more than the whole does.
        return [
            each for (part, is_step), each in found.items() if not part or each[0] > found[False, is_step][0]
        ]

    def best_scope(self, term: SharpTerm, claims: np.ndarray, expected: np.ndarray) -> Extent:
        """Given the claims under the term in each row, and those expected without it."""
        band = {name: limits for name, limits in term.scope.items() if name in self.book.axes}
        segment = {name: limits for name, limits in term.scope.items() if name not in band}
        further = [term.scope, band, segment]
        further += [band | each for each in self.segments if band] + [
            segment | each for each in self.bands if segment
        ]
        rows = np.vstack([self.rows, *map(self.cells.rows_in, further)])
        penalties = np.append(self.scope_penalties, [scope_penalty(self.book, scope) for scope in further])
        actual, wanted = rows @ claims, rows @ expected
        support = np.where((actual - wanted) * term.height > 0, gained(actual, wanted), 0) - penalties
        return [*self.scopes, *further][int(support.argmax())]
