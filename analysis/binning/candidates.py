"""A region that the search turned up, and the tests that it must pass to be a feature."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from analysis.binning.axes import CONFIRM, SEARCH, Axis, as_steps
from analysis.binning.clusters import ClaimClusterer
from analysis.binning.grid import tabulate
from analysis.binning.poisson import deviance
from analysis.binning.scan import Fit, Run, best_run, flexibilities
from analysis.binning.spells import Spells

# A feature differs from what lies on each side of it by this ratio.
CONTRAST = 1.25
# The deviance that it must save over all policies: what the search and the confirmation ask for together.
STRENGTH = 19.0
HOLDS = "Holds"
Ranges = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Candidate:
    """Touching runs that go the same way are one candidate, which takes the range of the strongest."""

    axis: Axis
    fit: Fit
    runs: list[Run]
    run: Run
    sign: int

    @property
    def cells(self) -> slice:
        return slice(*self.run)

    @property
    def limits(self) -> tuple[float, float]:
        return float(self.axis.edges[self.run[0]]), float(self.axis.edges[self.run[1]])

    def departs(self, actual: float, expected: float, by: float) -> bool:
        return actual >= by * expected if self.sign > 0 else by * actual <= expected


def candidates_in(axis: Axis, fit: Fit) -> list[Candidate]:
    found = []
    for sign in (1, -1):
        groups: list[list[Run]] = []
        for run in sorted(
            r for r, effect in zip(fit.runs, fit.effects) if effect * sign > 0 and fit.profile.is_narrow(*r)
        ):
            if groups and run[0] <= max(last for _, last in groups[-1]):
                groups[-1].append(run)
            else:
                groups.append([run])
        for runs in groups:
            expected = fit.rate_without(runs) * fit.profile.exposure
            strength = [deviance(fit.profile.claims[a:b].sum(), expected[a:b].sum()) for a, b in runs]
            found.append(Candidate(axis, fit, runs, runs[int(np.argmax(strength))], sign))
    return found


def held_out_chance(axis: Axis, fit: Fit, dropped: list[Run], run: Run, sign: float) -> float:
    """One-sided. The trend is allowed to bend more than the search found, so that a bend is not a feature."""
    profile = axis.profile(CONFIRM)
    flexibility = next((n for n in flexibilities(profile) if n > fit.flexibility), fit.flexibility)
    others = [other for other in fit.runs if other not in dropped]
    without, with_it = profile.fit(flexibility, others), profile.fit(flexibility, [*others, run])
    return float(
        ndtr(-np.sign(with_it.effects[-1] * sign) * np.sqrt(max(without.deviance - with_it.deviance, 0)))
    )


def _stands_out(candidate: Candidate, whole: Fit) -> bool:
    """Against the stretch on each side, both as it is and net of the trend. A step or a slope fails this."""
    axis, (first, last) = candidate.axis, candidate.run
    claims, exposure = whole.profile.claims, whole.profile.exposure
    trend, width = whole.rate_without(whole.runs) * exposure, np.ptp(candidate.limits)
    sides = []
    for cells in (np.arange(first)[::-1], np.arange(last, len(claims))):
        enough = (np.diff(axis.edges)[cells].cumsum() >= width) & (claims[cells].cumsum() >= 30)
        side = cells[: np.append(enough, True).argmax() + 1]
        if trend[side].sum() >= 5 and (enough.any() or np.diff(axis.edges)[side].sum() >= width / 2):
            sides.append(side)
    inside = candidate.cells

    def differs(side: np.ndarray, base: np.ndarray, by: float) -> bool:
        actual, shares = (np.array([values[inside].sum(), values[side].sum()]) for values in (claims, base))
        beyond_chance = deviance(actual, actual.sum() * shares / shares.sum()).sum() > 4
        return beyond_chance and candidate.departs(actual[0] * shares[1], actual[1] * shares[0], by)

    return bool(sides) and all(
        differs(side, trend, CONTRAST) and differs(side, exposure, 1.1) for side in sides
    )


def _survives_other_counts(candidate: Candidate, claims: np.ndarray, expected: np.ndarray) -> bool:
    """Cluster bins along the factor must show it at three counts, each double the last."""
    axis = candidate.axis
    clusterer = ClaimClusterer(axis.edges[1:, None], claims + 1e-3)
    resolving = int(np.ceil(np.ptp(axis.edges) / np.ptp(candidate.limits)))
    for count in (resolving, 2 * resolving, 4 * resolving):
        bins = clusterer.bins(count)
        actual, wanted = np.bincount(bins, claims), np.bincount(bins, expected)
        overlap = np.bincount(bins[candidate.cells], expected[candidate.cells], len(wanted))
        there = (overlap >= wanted / 2) | (overlap == overlap.max())
        if not candidate.departs(actual[there].sum(), wanted[there].sum(), 1.1):
            return False
    return True


def _across(
    spells: Spells, half: np.ndarray, candidate: Candidate, rate: np.ndarray, factor: str, bands: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Actual and expected claims by half and by band of another factor, and the bands' cuts."""
    cuts = np.unique(np.quantile(spells.claims.ends([factor]), np.arange(1, bands) / bands))
    steps, levels = as_steps(candidate.axis, rate, candidate.limits)
    counts = tabulate(spells, {candidate.axis.factor: steps, factor: cuts}, half, 2)
    expected = counts.exposure * levels[:, None]
    inside = slice(*np.searchsorted([candidate.axis.edges[0], *steps], candidate.limits))
    actual, wanted = (values[:, inside].sum(axis=1) for values in (counts.claims, expected))
    # Each band is measured against its own level outside the candidate.
    level = ((counts.claims.sum(axis=1) - actual).sum(axis=0) + 1) / (
        (expected.sum(axis=1) - wanted).sum(axis=0) + 1
    )
    return actual, wanted * level, cuts


def _confined_to(candidate: Candidate, actual: np.ndarray, expected: np.ndarray) -> Run | None:
    """The run of bands that holds all of the effect, if the confirming policies agree that there is one."""

    def saved(run: Run, half: int) -> float:
        a, e = (
            np.array([v[half, slice(*run)].sum(), v[half].sum() - v[half, slice(*run)].sum()])
            for v in (actual, expected)
        )
        pooled = e * a.sum() / max(e.sum(), 1e-9)
        only_inside = candidate.departs(a[0], pooled[0], 1) and not candidate.departs(a[1], e[1], CONTRAST)
        return float(deviance(a, pooled).sum()) if only_inside else 0

    runs = [(int(first), int(last)) for first, last in zip(*np.triu_indices(actual.shape[1] + 1, 1))]
    best = max(runs, key=lambda run: saved(run, SEARCH))
    return best if saved(best, SEARCH) > 12 and saved(best, CONFIRM) > 6.6 else None


def _in_every_period(candidate: Candidate, actual: np.ndarray, expected: np.ndarray) -> bool:
    """False when a period lacks the effect, and by more than chance."""
    pooled = expected * actual.sum() / max(expected.sum(), 1e-9)
    return not any(
        not candidate.departs(a, e, CONTRAST) and not candidate.departs(a, p, 1) and deviance(a, p) > 6.6
        for a, e, p in zip(actual, expected, pooled)
    )


@dataclass(frozen=True)
class Examined:
    candidate: Candidate
    verdict: str
    chance: float
    # The factors in which it is narrower than the book; if more than one, also the claims expected there.
    box: Ranges
    expected: float | None = None
    periods: int = 0


def examine(
    spells: Spells, half: np.ndarray, ranges: Ranges, candidate: Candidate, threshold: float
) -> Examined:
    axis, fit = candidate.axis, candidate.fit
    chance = held_out_chance(axis, fit, candidate.runs, candidate.run, candidate.sign)
    if chance > threshold:
        return Examined(candidate, "Not confirmed on other policies", chance, {axis.factor: candidate.limits})
    # Once confirmed, its range is drawn again from all the policies.
    without = axis.profile().fit(fit.flexibility, [run for run in fit.runs if run not in candidate.runs])
    redrawn = best_run(without, candidate.run, candidate.sign)
    candidate, whole = (
        replace(candidate, run=redrawn),
        without.profile.fit(fit.flexibility, [*without.runs, redrawn]),
    )
    usual = whole.rate_without([redrawn])
    found = Examined(candidate, HOLDS, chance, {axis.factor: candidate.limits})
    if without.deviance - whole.deviance < STRENGTH:
        return replace(found, verdict="Too weak over all policies")
    if not _stands_out(candidate, whole):
        return replace(found, verdict="Too close to its surroundings")
    if not _survives_other_counts(candidate, whole.profile.claims, usual * whole.profile.exposure):
        return replace(found, verdict="Depends on the bin count")
    for factor in (name for name in ranges if name != axis.factor):
        actual, expected, cuts = _across(spells, half, candidate, usual, factor, 12)
        if run := _confined_to(candidate, actual, expected):
            edges = np.clip([ranges[factor][0], *cuts, ranges[factor][1]], *ranges[factor])
            box = found.box | {factor: (edges[run[0]], edges[run[1]])}
            found = replace(found, box=box, expected=expected[:, slice(*run)].sum())
            break
    if "calendar" in spells.origin and "calendar" not in found.box:
        actual, expected = (
            both.sum(axis=0) for both in _across(spells, half, candidate, usual, "calendar", 3)[:2]
        )
        verdict = HOLDS if _in_every_period(candidate, actual, expected) else "Absent in one calendar period"
        found = replace(found, verdict=verdict, periods=int((expected >= 1).sum()))
    return found
