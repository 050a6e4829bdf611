"""Reads the sharp terms as spikes, dips, steps and recurring patterns, and tests each on other lives.

Several terms can make one spike, and a box can be no more than two steps. So it is the curve that the
terms add up to that is read, not each term.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks
from scipy.special import ndtr

from analysis.bins.columns import deviance
from analysis.experience.graduation.axes import WIDEST, Axis
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.fitting import FLAT, TERM_VARIANCE, Fit, regress, smoothed
from analysis.experience.graduation.rate_model import COMB, Extent, SharpTerm, within
from analysis.experience.graduation.search import ENTRY, Search

SPIKE, DIP, STEP, PATTERN, REST = "spike", "dip", "step", "pattern", "rest"
# A feature differs from what lies on both sides of it by the first ratio. A step is at least the second.
CONTRAST, NOTABLE = 1.25, 1.15
# In years. A longer low stretch of duration is a plateau. At an end of the data, a longer high one is a step.
LONGEST_DIP, LONGEST_AT_AN_END = 1.5, 0.3
# Half the lives give half the evidence, so a term enters more easily there. The test is no easier.
_HALF_ENTRY = ENTRY - 3


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    axis: Axis
    scope: Extent
    # What it adds to the log rate in each cell, and the cells in which that is over half its peak.
    curve: np.ndarray
    core: np.ndarray

    @property
    def height(self) -> float:
        return float(self.curve[np.abs(self.curve).argmax()])

    @property
    def variance(self) -> float:
        """What is left over may not grow to stand in for a finding that is under test."""
        return min(self.height**2, TERM_VARIANCE) if self.kind == REST else TERM_VARIANCE

    @property
    def limits(self) -> tuple[float, float]:
        cells = np.flatnonzero(self.core)
        return float(self.axis.edges[cells[0]]), float(self.axis.edges[cells[-1] + 1])

    def along(self, factor: str, at: np.ndarray) -> np.ndarray:
        if factor == self.axis.factor:
            return np.asarray(self.curve / self.height)
        return within(at, *self.scope.get(factor, ()))

    def touches(self, other: "Finding") -> bool:
        """Whether the two are in the same place."""
        shared = [(self.scope[name], other.scope[name]) for name in self.scope.keys() & other.scope.keys()]
        if any(first[1] <= second[0] or second[1] <= first[0] for first, second in shared):
            return False
        if STEP in (self.kind, other.kind):
            return abs(self.limits[0] - other.limits[0]) <= self.axis.span / 20
        return bool((self.core & other.core).any())

    def matches(self, other: "Finding") -> bool:
        return self.kind == other.kind and self.height * other.height > 0 and self.touches(other)


def _run_round(inside: np.ndarray, cell: int) -> np.ndarray:
    """The unbroken run of `inside` that holds `cell`."""
    return np.asarray(inside & ((~inside).cumsum() == (~inside).cumsum()[cell]))


def _peaks(axis: Axis, scope: Extent, curve: np.ndarray, sign: int) -> list[Finding]:
    """What each peak adds to the higher of the levels on its two sides. With sign -1, each trough."""
    raised, found = sign * curve, []
    # Of two peaks as high as each other, the first counts as the lower. The data can end in a spike.
    padded = np.pad(raised + 1e-8 * np.arange(len(curve)), 1, "minimum" if sign > 0 else "edge")
    tops, sides = find_peaks(padded, prominence=np.log(CONTRAST))
    for top, prominence in zip(tops - 1, sides["prominences"]):
        base = raised[top] - prominence
        # The second time, the levels are taken from close by, so that a far-off step is not counted in.
        for _ in range(2):
            peak = sign * (raised - base) * _run_round(raised > base + 1e-4, top)
            core = _run_round(np.abs(np.expm1(peak)) >= abs(np.expm1(peak[top])) / 2, top)
            width, offset = np.diff(axis.edges)[core].sum(), axis.middle - axis.middle[core].mean()
            flanks = [~core & (side * offset > 0) & (side * offset <= 5 * width) for side in (1, -1)]
            base = max([base, *(raised[flank].min() for flank in flanks if flank.any())])
        longest = LONGEST_DIP if sign < 0 and axis.factor == "duration" else np.inf
        longest = min(WIDEST * axis.span, LONGEST_AT_AN_END if core[[0, -1]].any() else longest)
        if width <= longest and abs(peak[top]) >= np.log(CONTRAST):
            found.append(Finding(SPIKE if sign > 0 else DIP, axis, scope, peak, core))
    # A peak waits for any lesser one on its flanks, which it would otherwise take off with it.
    return [
        p for p in found if not any(abs(o.height) < abs(p.height) and p.curve[o.core].all() for o in found)
    ]


def _read_curve(axis: Axis, scope: Extent, curve: np.ndarray, jumps: set[int]) -> list[Finding]:
    """Peaks come off narrowest first, so that the plain between two spikes is never a dip."""
    found = []
    while peaks := _peaks(axis, scope, curve, 1) + _peaks(axis, scope, curve, -1):
        found.append(min(peaks, key=lambda peak: np.ptp(peak.limits) * (2 if peak.kind == DIP else 1)))
        curve = curve - found[-1].curve
    for edge in sorted(jumps - {0, len(axis)}):
        if abs(jump := curve[edge] - curve[edge - 1]) >= np.log(NOTABLE):
            after = np.arange(len(axis)) >= edge
            found.append(Finding(STEP, axis, scope, jump * after, after))
            curve = curve - found[-1].curve
    if np.abs(curve).max() > 1e-3:
        found.append(Finding(REST, axis, scope, curve, np.zeros(len(axis), bool)))
    return found


def _recurs(fit: Fit, comb: SharpTerm) -> bool:
    """Whether a comb is large enough to name, and has its claims in more years than one."""
    axis = fit.cells.axis
    claims = fit.cells.rows_in(comb.scope) @ fit.cells.claims * comb.shape.outline(axis.middle)
    by_year = np.bincount((axis.middle - comb.shape.low - np.floor(axis.edges[0]) + 1).astype(int), claims)
    return bool(abs(fit.coefficients[comb][0]) >= np.log(CONTRAST) and by_year.max() < 0.9 * by_year.sum())


def read(fit: Fit) -> list[Finding]:
    """The terms along the factor of the fit's cells, at their likeliest, regrouped into findings."""
    axis, found = fit.cells.axis, []

    def curve(term: SharpTerm) -> np.ndarray:
        return np.asarray(fit.coefficients[term] / term.height * np.log(term.shape.multiplier(axis.middle)))

    by_scope: dict[tuple, list[SharpTerm]] = {}
    for term in fit.own_terms:
        if term.shape.kind == COMB:
            kind = PATTERN if _recurs(fit, term) else REST
            found.append(Finding(kind, axis, term.scope, curve(term), curve(term) != 0))
        else:
            by_scope.setdefault(tuple(sorted(term.scope.items())), []).append(term)
    for terms in by_scope.values():
        jumps = {axis.nearest_edge(at) for term in terms for at in term.shape.jumps}
        found += _read_curve(axis, terms[0].scope, np.sum([curve(term) for term in terms], axis=0), jumps)
    return found


def distinct(fit: Fit, findings: list[Finding]) -> list[Finding]:
    """The findings worth naming. One that only reshapes another, in a corner or on a flank, is left out."""

    def rank(finding: Finding) -> tuple[bool, float]:
        expected = fit.cells.rows_in(finding.scope) @ fit.expected * finding.core
        return len(finding.scope) > 1, -float(deviance(expected.sum(), expected @ np.exp(-finding.curve)))

    def reshapes(lesser: Finding, greater: Finding) -> bool:
        if PATTERN in (lesser.kind, greater.kind):
            return lesser.kind == greater.kind
        if STEP in (lesser.kind, greater.kind):
            return lesser.matches(greater)
        # A spike in the whole book that is far higher in one segment is two findings.
        both = lesser.kind == greater.kind and sorted([len(lesser.scope), len(greater.scope)]) == [0, 1]
        return lesser.touches(greater) and not both

    kept: list[Finding] = []
    for finding in sorted((each for each in findings if each.kind != REST), key=rank):
        if not any(reshapes(finding, greater) for greater in kept):
            kept.append(finding)
    return kept


def _holm(p_values: list[float]) -> np.ndarray:
    """Holm's allowance for several tests: one that has clearly held no longer counts against the rest."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return adjusted


def confirm(book: Book, fit: Fit, findings: list[Finding], false_alarm: float) -> dict[Finding, float]:
    """The p-value of each finding that a half found too, allowing for every test, half and factor.

    One half fixes each place and shape. The other tests it, one-sided, by likelihood ratio.
    """
    confirmed: dict[Finding, float] = {}
    others = [term for term in fit.terms if term not in fit.own_terms]
    for half in (0, 1):
        if all(confirmed.get(finding, 1.0) <= false_alarm for finding in findings):
            break
        searched, held_out = fit.cells.of([half]), fit.cells.of([1 - half])
        found = Search(book, searched, _HALF_ENTRY).run(regress(searched, FLAT, others, {}))
        pieces = read(found)
        whole = regress(held_out, found.variances, [*others, *pieces], found.coefficients)
        whole = smoothed(whole, book.penalties)
        tested, p_values = distinct(found, pieces), []
        for piece in tested:
            without = whole.with_terms([term for term in whole.terms if term is not piece])
            z = np.sqrt(2 * max(whole.likelihood - without.likelihood, 0))
            p_values.append(float(ndtr(-z * np.sign(whole.coefficients[piece][0] * piece.height))))
        for piece, p_value in zip(tested, _holm(p_values) * 2 * len(book.axes)):
            for finding in filter(piece.matches, findings):
                confirmed[finding] = min(confirmed.get(finding, 1.0), p_value)
    return confirmed
