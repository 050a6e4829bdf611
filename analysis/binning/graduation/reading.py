"""Reads the sharp terms aloud: as spikes, dips, steps and recurring patterns.

Several terms can make one spike, and a box can be no more than two steps. So it is the curve that the
terms add up to that is read, not each term.
"""

from dataclasses import dataclass

import numpy as np

from analysis.binning.graduation.axes import Axis
from analysis.binning.graduation.fitting import Fit
from analysis.binning.graduation.scan import gained
from analysis.binning.graduation.terms import COMB, TERM_VARIANCE, Scope, Term, overlap, within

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
    scope: Scope
    # What it adds to the log rate in each cell, and the cells in which that is over half its peak.
    curve: np.ndarray
    core: np.ndarray

    variance = TERM_VARIANCE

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


def _peak_at(axis: Axis, curve: np.ndarray, top: int, sign: int) -> tuple[np.ndarray, np.ndarray] | None:
    """What a peak (or with sign -1, a trough) adds to the nearer of the levels on its two sides; and its core."""
    raised, cells = sign * curve, np.arange(len(curve))
    near = _run_round(raised <= raised[top] + 1e-9, top)
    for _ in range(2):
        sides = [raised[near & side].min() for side in (cells <= top, cells >= top)]
        at_end = (
            sign > 0
            and max(sides) > raised[top] - 1e-9
            and _run_round(raised > max(sides) - 1e-9, top)[[0, -1]].any()
        )
        base = min(sides) if at_end else max(sides)
        if raised[top] - base < np.log(CONTRAST):
            return None
        half = sign * np.log((np.exp(curve[top]) + np.exp(sign * base)) / 2)
        core = _run_round(near & (raised >= half), top)
        width = axis.widths[core].sum()
        # The levels are taken again from close by, so that a far-off step is not counted in.
        near = near & (np.abs(axis.middle - axis.middle[core].mean()) <= 5 * width)
    longest = LONGEST_DIP if sign < 0 and axis.factor == "duration" else np.inf
    if width > min(WIDEST * axis.span, LONGEST_AT_AN_END if at_end else longest):
        return None
    return (curve - sign * base) * _run_round(near & (raised > base), top), core


def _read_curve(axis: Axis, scope: Scope, curve: np.ndarray, jumps: set[int]) -> list[Finding]:
    """Peaks come off narrowest first, so that the plain between two spikes is never a dip."""
    found = []
    while True:
        peaks = []
        for sign in (1, -1):
            padded = np.pad(sign * curve, 1, constant_values=-np.inf)
            tops = np.flatnonzero((padded[1:-1] > padded[:-2] + 1e-9) & (padded[1:-1] >= padded[2:] - 1e-9))
            for peak in filter(None, (_peak_at(axis, curve, top, sign) for top in tops)):
                peaks.append(Finding(SPIKE if sign > 0 else DIP, axis.factor, scope, *peak))
        if not peaks:
            break
        found.append(
            min(peaks, key=lambda each: axis.widths[each.core].sum() * (2 if each.kind == DIP else 1))
        )
        curve = curve - found[-1].curve
    for edge in sorted(jumps & set(range(1, len(axis)))):
        if abs(jump := curve[edge] - curve[edge - 1]) >= np.log(NOTABLE):
            after = np.arange(len(axis)) >= edge
            found.append(Finding(STEP, axis.factor, scope, jump * after, after))
            curve = curve - found[-1].curve
    if np.abs(curve).max() > 1e-3:
        found.append(Finding(REST, axis.factor, scope, curve, np.zeros(len(axis), bool)))
    return found


def read(fit: Fit) -> list[Finding]:
    """The terms along the factor of the fit's cells, regrouped into findings that add up to the same."""
    axis, found = fit.cells.axis, []
    by_scope: dict[tuple, list[Term]] = {}
    for term in (term for term in fit.terms if term.factor == axis.factor):
        if term.shape.kind == COMB:
            teeth = term.shape.outline(axis.middle) > 0
            found.append(Finding(PATTERN, axis.factor, term.scope, fit.height(term) * teeth, teeth))
        else:
            by_scope.setdefault(tuple(sorted(term.scope.items())), []).append(term)
    for terms in by_scope.values():
        curve = np.sum([fit.height(term) * term.along(axis.factor, axis.middle) for term in terms], axis=0)
        jumps = {axis.nearest_edge(at) for t in terms for at in t.shape.jumps}
        found += _read_curve(axis, terms[0].scope, curve, jumps)
    return found


def distinct(fit: Fit, findings: list[Finding]) -> list[Finding]:
    """Strongest first. One that only reshapes a stronger feature, in some segment or on its flank, is left out."""

    def strength(finding: Finding) -> float:
        inside = np.outer(fit.cells.rows_in(finding.scope), finding.core)
        expected = (fit.expected * inside).sum()
        return float(gained(expected, (fit.expected * inside / np.exp(finding.curve)).sum()))

    def reshapes(first: Finding, second: Finding) -> bool:
        if STEP in (first.kind, second.kind) or (first.kind == PATTERN) != (second.kind == PATTERN):
            return first.matches(second, fit.cells.axis)
        return first.kind == PATTERN or (
            (first.core & second.core).any() and overlap(first.scope, second.scope)
        )

    kept: list[Finding] = []
    for finding in sorted((each for each in findings if each.kind != REST), key=strength, reverse=True):
        if not any(reshapes(finding, stronger) for stronger in kept):
            kept.append(finding)
    return kept
