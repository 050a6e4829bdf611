"""Regions that stand out from their surroundings, and the tests that they must pass to be listed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from analysis.binning.axes import CONFIRM, SEARCH, Axis, fit_axes
from analysis.binning.clusters import ClaimClusterer
from analysis.binning.grid import divide, tabulate
from analysis.binning.poisson import deviance, interval
from analysis.binning.scan import Fit, Run, flexibilities
from analysis.binning.spells import Spells
from analysis.parallel import fit_each

# The chance, over all candidates together, of confirming one that is not there.
FALSE_ALARM = 0.01
# A feature differs from what lies on each side of it by this ratio.
CONTRAST = 1.25
# With fewer claims than this, half the policies can miss a feature, so each half takes a turn at searching.
PLENTY = 50_000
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


def _candidates(axis: Axis, fit: Fit) -> list[Candidate]:
    found = []
    for sign in (1, -1):
        groups: list[list[Run]] = []
        for run in sorted(r for r, effect in zip(fit.runs, fit.effects) if effect * sign > 0 and fit.profile.is_narrow(*r)):
            if groups and run[0] <= max(last for _, last in groups[-1]):
                groups[-1].append(run)
            else:
                groups.append([run])
        for runs in groups:
            expected = fit.rate_without(runs) * fit.profile.exposure
            strength = [deviance(fit.profile.claims[a:b].sum(), expected[a:b].sum()) for a, b in runs]
            found.append(Candidate(axis, fit, runs, runs[int(np.argmax(strength))], sign))
    return found


def _held_out_chance(axis: Axis, fit: Fit, dropped: list[Run], run: Run, sign: float) -> float:
    """One-sided. The trend is allowed to bend more than the search found, so that a bend is not a feature."""
    profile = axis.profile(CONFIRM)
    flexibility = next((n for n in flexibilities(profile) if n > fit.flexibility), fit.flexibility)
    others = [other for other in fit.runs if other not in dropped]
    without, with_it = profile.fit(flexibility, others), profile.fit(flexibility, [*others, run])
    return float(ndtr(-np.sign(with_it.effects[-1] * sign) * np.sqrt(max(without.deviance - with_it.deviance, 0))))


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

    return bool(sides) and all(differs(side, trend, CONTRAST) and differs(side, exposure, 1.1) for side in sides)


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


def _across(spells: Spells, half: np.ndarray, candidate: Candidate, rate: np.ndarray, factor: str, bands: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidate's actual and expected claims by half and by band of another factor, and the bands' cuts."""
    cuts = np.unique(np.quantile(spells.claims.ends([factor]), np.arange(1, bands) / bands))
    counts = tabulate(spells, {candidate.axis.factor: candidate.axis.cuts, factor: cuts}, half, 2)
    expected = counts.exposure * rate[:, None]
    actual, wanted = (values[:, candidate.cells].sum(axis=1) for values in (counts.claims, expected))
    # Each band is measured against its own level outside the candidate.
    level = ((counts.claims.sum(axis=1) - actual).sum(axis=0) + 1) / ((expected.sum(axis=1) - wanted).sum(axis=0) + 1)
    return actual, wanted * level, cuts


def _confined_to(candidate: Candidate, actual: np.ndarray, expected: np.ndarray) -> Run | None:
    """The run of bands that holds all of the effect, if the confirming policies agree that there is one."""

    def saved(run: Run, half: int) -> float:
        a, e = (np.array([v[half, slice(*run)].sum(), v[half].sum() - v[half, slice(*run)].sum()]) for v in (actual, expected))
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


def _examine(spells: Spells, half: np.ndarray, ranges: Ranges, candidate: Candidate, threshold: float) -> dict[str, Any]:
    axis, fit = candidate.axis, candidate.fit
    whole = axis.profile().fit(fit.flexibility, fit.runs)
    usual = whole.rate_without(candidate.runs)
    expected = usual * whole.profile.exposure
    chance = _held_out_chance(axis, fit, candidate.runs, candidate.run, candidate.sign)
    box, wanted, periods = {axis.factor: candidate.limits}, expected[candidate.cells].sum(), 0
    if chance > threshold:
        verdict = "Not confirmed on other policies"
    elif not _stands_out(candidate, whole):
        verdict = "Too close to its surroundings"
    elif not _survives_other_counts(candidate, whole.profile.claims, expected):
        verdict = "Depends on the bin count"
    else:
        verdict = HOLDS
        for factor in (name for name in ranges if name != axis.factor):
            actual, by_band, cuts = _across(spells, half, candidate, usual, factor, 12)
            if len(box) == 1 and (run := _confined_to(candidate, actual, by_band)):
                edges = np.clip([ranges[factor][0], *cuts, ranges[factor][1]], *ranges[factor])
                box[factor], wanted = (edges[run[0]], edges[run[1]]), by_band[:, slice(*run)].sum()
        if "calendar" in spells.origin and "calendar" not in box:
            actual, by_band, _ = _across(spells, half, candidate, usual, "calendar", 3)
            periods = int((by_band.sum(axis=0) >= 1).sum())
            if not _in_every_period(candidate, actual.sum(axis=0), by_band.sum(axis=0)):
                verdict = "Absent in one calendar period"
    row = {"direction": "high" if candidate.sign > 0 else "low", "factor": axis.factor}
    for factor, (low, high) in (ranges | box).items():
        row |= {f"{factor}_from": low, f"{factor}_to": high}
    return row | _measure(spells, ranges, box, wanted) | {"chance": chance, "periods": periods, "verdict": verdict}


def _measure(spells: Spells, ranges: Ranges, box: Ranges, expected: float) -> dict[str, float]:
    def totals(limits: Ranges) -> tuple[np.ndarray, np.ndarray]:
        # A range that reaches the limit of the bulk takes in the few policies beyond it.
        cuts = {f: np.array([a if a > ranges[f][0] else -1e9, b if b < ranges[f][1] else 1e9]) for f, (a, b) in limits.items()}
        counts, middle = tabulate(spells, cuts), (slice(None), *[1] * len(cuts))
        return counts.claims[middle], counts.exposure[middle]

    claims, exposure = totals(box)
    yearly = totals({factor: (np.floor(low + 1e-6), np.ceil(high - 1e-6)) for factor, (low, high) in box.items()})
    lower, upper = interval(claims, exposure)
    return {
        "claims": int(claims[0]),
        "exposure": exposure[0],
        "rate": divide(claims, exposure)[0],
        "lower": lower[0],
        "upper": upper[0],
        "surrounding_rate": divide(np.array([expected]), exposure)[0],
        "excess_claims": claims[0] - expected,
        "unit_rate": divide(*yearly)[0],
        "unit_claims": int(yearly[0][0]),
    }


def _trend(axis: Axis, fit: Fit, threshold: float) -> dict[str, Any]:
    """What is left along a factor once its features are set aside."""
    confirmed = [run for run, effect in zip(fit.runs, fit.effects) if _held_out_chance(axis, fit, [run], run, effect) <= threshold]
    profile = axis.profile()
    whole = min((profile.fit(n, confirmed) for n in flexibilities(profile)), key=lambda each: each.cost)
    share = (profile.claims.cumsum() - profile.claims / 2) / profile.claims.sum()
    bulk = np.flatnonzero((share > 0.02) & (share < 0.98))
    rate = whole.rate_without([run for run in confirmed if profile.is_narrow(*run)])[bulk]
    up, down = (rate / np.minimum.accumulate(rate)).max() > 1.15, (np.maximum.accumulate(rate) / rate).max() > 1.15
    steps = any(not profile.is_narrow(*run) and abs(effect) > np.log(CONTRAST) for run, effect in zip(confirmed, whole.effects))
    return {
        "factor": axis.factor,
        "shape": "varies" if up and down else "rises" if up else "falls" if down else "level",
        "smooth": not steps,
        "from": profile.middle[bulk[0]],
        "to": profile.middle[bulk[-1]],
        "rate_from": rate[0],
        "rate_to": rate[-1],
        "lowest": rate.min(),
        "highest": rate.max(),
    }


def find_features(spells: Spells, ranges: Ranges, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every candidate with its verdict, strongest first; and each factor's trend."""
    halves = [spells.folds(2, seed)]
    halves += [1 - halves[0]] if len(spells.claims) < PLENTY else []
    searches = fit_each(lambda half: fit_axes(spells, half, ranges), halves)
    candidates = [(half, c) for half, axes in zip(halves, searches) for axis, fit in axes.values() for c in _candidates(axis, fit)]
    threshold = FALSE_ALARM / max(len(candidates), 1)
    limits = [f"{factor}_{end}" for factor in ranges for end in ("from", "to")]
    columns = ["direction", "factor", *limits, "claims", "exposure", "rate", "lower", "upper", "surrounding_rate"]
    columns += ["excess_claims", "unit_rate", "unit_claims", "chance", "periods", "verdict"]
    table = pd.DataFrame([_examine(spells, half, ranges, each, threshold) for half, each in candidates], columns=columns)
    strength = deviance(table["claims"].to_numpy(float), (table["claims"] - table["excess_claims"]).to_numpy(float))
    table = table.iloc[np.lexsort([-strength, table["verdict"] != HOLDS])].reset_index(drop=True)
    trends = pd.DataFrame([_trend(axis, fit, threshold / 2) for axis, fit in searches[0].values()])
    return table[~_found_twice(table, list(ranges))].reset_index(drop=True), trends


def _found_twice(table: pd.DataFrame, factors: list[str]) -> np.ndarray:
    """Both halves can find one feature, and a patch shows along two factors. The first sighting stays."""
    low, high = (table[[f"{factor}_{end}" for factor in factors]].to_numpy(float) for end in ("from", "to"))
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0) / np.maximum(high - low, 1e-9)[:, None]
    same = table["direction"].to_numpy()[:, None] == table["direction"].to_numpy()
    within = (shared > 0.5).all(axis=2) & same
    return np.asarray(np.tril(within | within.T, -1).any(axis=1))
