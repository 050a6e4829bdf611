"""Reads the sharp terms aloud: as spikes, dips, steps and recurring patterns.

Several terms can make one spike, and a box can be no more than two steps. So it is the curve that the
terms add up to that is read, not each term.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from analysis.experience.graduation.axes import Axis
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.design import NarrowCells
from analysis.experience.graduation.fitting import Fit, regress, smoothed
from analysis.experience.graduation.placing import gained
from analysis.experience.graduation.search import PENALTIES, Search
from analysis.experience.graduation.terms import COMB, TERM_VARIANCE, Extent, SharpTerm, overlap, within

SPIKE, DIP, STEP, PATTERN, REST = "spike", "dip", "step", "pattern", "rest"
# A feature differs from what lies on both sides of it by the first ratio. A step is at least the second.
CONTRAST, NOTABLE = 1.25, 1.15
# A feature spans at most this share of its factor.
WIDEST = 0.4
# In years. A longer low stretch of duration is a plateau. At an end of the data, a longer high one is a step.
LONGEST_DIP, LONGEST_AT_AN_END = 1.5, 0.3


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    factor: str
    scope: Extent
    # What it adds to the log rate in each cell, and the cells in which that is over half its peak.
    curve: np.ndarray
    core: np.ndarray

    @property
    def variance(self) -> float:
        """What is left over may not grow to stand in for a finding that is under test."""
        return min(self.height**2, TERM_VARIANCE) if self.kind == REST else TERM_VARIANCE

    @property
    def height(self) -> float:
        return float(self.curve[np.abs(self.curve).argmax()])

    def along(self, factor: str, at: np.ndarray) -> np.ndarray:
        if factor == self.factor:
            return np.asarray(self.curve / self.height)
        return within(at, *self.scope.get(factor, (-np.inf, np.inf))).astype(float)

    def limits(self, axis: Axis) -> tuple[float, float]:
        cells = np.flatnonzero(self.core)
        return float(axis.edges[cells[0]]), float(axis.edges[cells[-1] + 1])

    def matches(self, other: "Finding", axis: Axis) -> bool:
        if (self.kind, self.height > 0) != (other.kind, other.height > 0):
            return False
        apart = abs(self.limits(axis)[0] - other.limits(axis)[0])
        close = apart <= axis.span / 20 if self.kind == STEP else (self.core & other.core).any()
        return bool(close) and overlap(self.scope, other.scope)


def _run_round(inside: np.ndarray, cell: int) -> np.ndarray:
    """The unbroken run of `inside` that holds `cell`."""
    return np.asarray(inside & ((~inside).cumsum() == (~inside).cumsum()[cell]))


def _core(curve: np.ndarray, top: int) -> np.ndarray:
    """The cells round `top` in which a multiplier, given as its log, has over half its effect."""
    return _run_round(np.expm1(curve) / np.expm1(curve[top]) >= 0.5, top)


def _peak_at(axis: Axis, scope: Extent, curve: np.ndarray, top: int, sign: int) -> Finding | None:
    """What a peak adds to the higher of the levels on its two sides. With sign -1, the same for a trough."""
    raised, cells = sign * curve, np.arange(len(curve))
    summit = _run_round(raised > raised[top] - 1e-9, top)
    # Of two peaks as high as each other, the first counts as the lower.
    near = _run_round(summit | (raised <= raised[top] + np.where(cells < top, 1e-9, -1e-9)), top)
    at_end = sign > 0 and summit[[0, -1]].any()
    # The second time, the levels are taken from close by, so that a far-off step is not counted in.
    for _ in range(2):
        sides = [raised[near & side].min() for side in (cells <= top, cells >= top)]
        base = min(sides) if at_end else max(sides)
        if not raised[top] - base >= np.log(CONTRAST):
            return None
        peak = (curve - sign * base) * _run_round(near & (raised > base), top)
        core = _core(peak, top)
        width = axis.widths[core].sum()
        near &= core | (np.abs(axis.middle - axis.middle[core].mean()) <= 5 * width)
    longest = LONGEST_DIP if sign < 0 and axis.factor == "duration" else np.inf
    if width > min(WIDEST * axis.span, LONGEST_AT_AN_END if at_end else longest):
        return None
    return Finding(SPIKE if sign > 0 else DIP, axis.factor, scope, peak, core)


def _narrowest_peak(axis: Axis, scope: Extent, curve: np.ndarray) -> Finding | None:
    peaks = []
    for sign in (1, -1):
        before, here, after = sliding_window_view(np.pad(sign * curve, 1, constant_values=-np.inf), 3).T
        tops = np.flatnonzero((here > before + 1e-9) & (here >= after - 1e-9))
        peaks += [peak for top in tops.tolist() if (peak := _peak_at(axis, scope, curve, top, sign))]
    # A peak waits for any lesser one on its flanks, which it would otherwise take off with it.
    peaks = [
        peak
        for peak in peaks
        if not any(
            o.kind == peak.kind and abs(o.height) < abs(peak.height) and peak.curve[o.core].all()
            for o in peaks
        )
    ]
    return min(peaks, key=lambda peak: axis.widths[peak.core].sum() * (1 + (peak.kind == DIP)), default=None)


def _read_curve(axis: Axis, scope: Extent, curve: np.ndarray, jumps: set[int]) -> list[Finding]:
    """Peaks come off narrowest first, so that the plain between two spikes is never a dip."""
    found: list[Finding] = []
    while peak := _narrowest_peak(axis, scope, curve):
        curve = curve - peak.curve
        tips = [tip for tip in found if tip.kind == peak.kind and (tip.core & peak.core).any()]
        # A spike and its shoulder are one feature.
        if len(tips) == 1:
            found.remove(tips[0])
            whole = peak.curve + tips[0].curve
            peak = replace(peak, curve=whole, core=_core(whole, int(np.abs(whole).argmax())))
        found.append(peak)
    for edge in sorted(jumps & set(range(1, len(axis)))):
        if abs(jump := curve[edge] - curve[edge - 1]) >= np.log(NOTABLE):
            after = np.arange(len(axis)) >= edge
            found.append(Finding(STEP, axis.factor, scope, jump * after, after))
            curve = curve - found[-1].curve
    if np.abs(curve).max() > 1e-3:
        found.append(Finding(REST, axis.factor, scope, curve, np.zeros(len(axis), bool)))
    return found


def _recurs(fit: Fit, comb: SharpTerm) -> bool:
    """Whether a comb is large enough to name, and has its claims in more years than one."""
    axis = fit.cells.axis
    claims = fit.cells.rows_in(comb.scope) @ fit.cells.claims * comb.shape.outline(axis.middle)
    by_year = np.bincount((axis.middle - comb.shape.first - np.floor(axis.edges[0]) + 1).astype(int), claims)
    return bool(abs(fit.height(comb)) >= np.log(CONTRAST) and by_year.max() < 0.9 * by_year.sum())


def read(fit: Fit) -> list[Finding]:
    """The terms along the factor of the fit's cells, regrouped into findings that add up to the same."""
    axis, found = fit.cells.axis, []
    by_scope: dict[tuple, list[SharpTerm]] = {}
    for term in (term for term in fit.terms if term.factor == axis.factor):
        if term.shape.kind == COMB:
            teeth = term.shape.outline(axis.middle) > 0
            kind = PATTERN if _recurs(fit, term) else REST
            found.append(Finding(kind, axis.factor, term.scope, fit.height(term) * teeth, teeth))
        else:
            by_scope.setdefault(tuple(sorted(term.scope.items())), []).append(term)
    for terms in by_scope.values():
        curve = np.sum([fit.height(term) * term.along(axis.factor, axis.middle) for term in terms], axis=0)
        jumps = {axis.nearest_edge(at) for t in terms for at in t.shape.jumps}
        found += _read_curve(axis, terms[0].scope, curve, jumps)
    return found


def distinct(fit: Fit, findings: list[Finding]) -> list[Finding]:
    """The findings worth naming. One that only reshapes another, in a corner or on a flank, is left out."""

    def rank(finding: Finding) -> tuple[bool, float]:
        expected = fit.expected * np.outer(fit.cells.rows_in(finding.scope), finding.core)
        without = expected * np.exp(-finding.curve)
        return len(finding.scope) > 1, -float(gained(expected.sum(), without.sum()))

    def reshapes(lesser: Finding, greater: Finding) -> bool:
        if PATTERN in (lesser.kind, greater.kind):
            return lesser.kind == greater.kind
        if STEP in (lesser.kind, greater.kind):
            return lesser.matches(greater, fit.cells.axis)
        # A spike in the whole book that is far higher in one segment is two findings.
        both = lesser.kind == greater.kind and sorted([len(lesser.scope), len(greater.scope)]) == [0, 1]
        return (lesser.core & greater.core).any() and overlap(lesser.scope, greater.scope) and not both

    kept: list[Finding] = []
    for finding in sorted((each for each in findings if each.kind != REST), key=rank):
        if not any(reshapes(finding, greater) for greater in kept):
            kept.append(finding)
    return kept


# Half the lives give half the evidence, so a term enters more easily there. The test is no easier.
_DISCOUNT = 3.0


def _chances(
    book: Book, found: Fit, held_out: NarrowCells, tested: list[Finding], rest: list[Finding]
) -> list[float]:
    """One-sided, by likelihood ratio. `found` fixes each place and shape; `held_out` has the claims."""
    others = [term for term in found.terms if term.factor != found.cells.axis.factor]
    pieces = [*others, *tested, *rest]
    whole = regress(held_out, found.variances, pieces, found.coefficients)
    whole = smoothed(whole, book.penalties(PENALTIES))
    chances = []
    for finding in tested:
        without = whole.with_terms([piece for piece in pieces if piece is not finding])
        root = np.sqrt(2 * max(whole.likelihood - without.likelihood, 0))
        chances.append(float(ndtr(-root * np.sign(whole.height(finding) * finding.height))))
    return chances


def _holm(chances: list[float]) -> np.ndarray:
    """Holm's allowance for several tests: one that has clearly held no longer counts against the rest."""
    order, adjusted = np.argsort(chances), np.empty(len(chances))
    adjusted[order] = np.maximum.accumulate(np.sort(chances) * np.arange(len(chances), 0, -1))
    return adjusted


def confirm(book: Book, fit: Fit, findings: list[Finding]) -> dict[Finding, float]:
    """The p-value of each finding that a half found too, allowing for every test, half and factor."""
    axis = fit.cells.axis
    chances: dict[Finding, float] = {}
    others = [term for term in fit.terms if term.factor != axis.factor]
    for searching in (0, 1):
        if all(chances.get(finding, 1.0) <= book.false_alarm for finding in findings):
            break
        found = Search(book, fit.cells.of([searching]), _DISCOUNT).run(None, others)
        pieces = read(found)
        tested = distinct(found, pieces)
        held_out = fit.cells.of([1 - searching])
        rest = [piece for piece in pieces if piece not in tested]
        adjusted = _holm(_chances(book, found, held_out, tested, rest)) * 2 * len(book.axes)
        for candidate, chance in zip(tested, adjusted.tolist()):
            for finding in (finding for finding in findings if finding.matches(candidate, axis)):
                chances[finding] = min(chances.get(finding, 1.0), chance)
    return chances
