"""Each factor's experience in narrow cells, split into policies that search and policies that confirm."""

from dataclasses import dataclass, replace

import numpy as np

from analysis.binning.grid import Counts, Cuts, tabulate
from analysis.binning.scan import Fit, Profile, scan
from analysis.binning.spells import TOLERANCE, Spells

SEARCH, CONFIRM = 0, 1


@dataclass(frozen=True)
class Axis:
    factor: str
    # Cell boundaries, the outer two being the limits of the bulk of the data.
    edges: np.ndarray
    claims: np.ndarray
    # Weighted by the other factors' effects, so that their features do not echo along this one.
    exposure: np.ndarray

    def profile(self, half: int | None = None) -> Profile:
        claims, exposure = (v.sum(axis=0) if half is None else v[half] for v in (self.claims, self.exposure))
        return Profile(self.edges, claims, exposure, self.claims[SEARCH] + 1e-9)

    @property
    def cuts(self) -> np.ndarray:
        return self.edges[1:-1]


def monthly_heap(places: np.ndarray) -> float | None:
    """If claims heap at one point of every month, as they do on premium dates, the phase just after it."""
    months = np.unique(np.floor(places * 12), return_inverse=True, return_counts=True)
    # A busy month counts for no more than an ordinary one, so that a single spike is not a heap.
    weight = np.minimum(1, 30 / months[2])[months[1]]
    by_day = np.bincount((places * 12 % 1 * 30 + 1e-6).astype(int) % 30, weight, 30)
    window, usual = sum(np.roll(by_day, shift) for shift in range(5)), weight.sum() / 6
    heaped = len(months[0]) >= 6 and np.max(window) > usual + max(0.3 * usual, 5 * np.sqrt(usual))
    return float(np.argmax(window) + 1) / 30 if heaped else None


def _edges(claims: np.ndarray, low: float, high: float) -> np.ndarray:
    """Cells end at claims and span whole days, three at least. Otherwise rounded dates would be spikes."""
    places = np.sort(claims[(claims > low + TOLERANCE) & (claims < high - TOLERANCE)])
    if not len(places):
        return np.array([low, high])
    even_claims = np.linspace(0, len(places) - 1, min(len(places) // 3, 180) + 2).astype(int)
    even_width = np.searchsorted(places, np.linspace(low, high, min(len(places) // 3, 70))).clip(
        0, len(places) - 1
    )
    cuts = places[np.append(even_claims, even_width)]
    if (phase := monthly_heap(places)) is None:
        cuts, least = np.ceil(cuts * 365 - 1e-6) / 365, 2.5 / 365
    else:
        cuts, least = (np.ceil(cuts * 12 - phase) + phase) / 12, 0.5 / 12
    edges = [high]
    for cut in np.unique(cuts)[::-1]:
        if low + least < cut < edges[-1] - least:
            edges.append(cut)
    return np.array([low, *edges[::-1]])


def as_steps(axis: Axis, rate: np.ndarray, also_at: tuple[float, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
    """A fitted rate as few steps, each within 2% of it: their cuts and their levels."""
    level = np.round(np.log(np.maximum(rate / rate.max(), 1e-5)) / 0.04)
    changes = np.flatnonzero((np.diff(level) != 0) | np.isin(axis.cuts, also_at))
    return axis.cuts[changes], rate.max() * np.exp(0.04 * level[np.append(changes, -1)])


def fit_axes(
    spells: Spells, half: np.ndarray, ranges: dict[str, tuple[float, float]]
) -> dict[str, tuple[Axis, Fit]]:
    searching = spells.claims.take(np.flatnonzero(half[spells.claim] == SEARCH))
    fitted: dict[str, tuple[Axis, Fit]] = {}

    def count(cuts: Cuts) -> Counts:
        return tabulate(spells, cuts, half, 2)

    for factor, limits in ranges.items():
        edges = _edges(searching.ends([factor])[:, 0], *limits)
        counts = count({factor: edges[1:-1]})
        axis = Axis(factor, edges, counts.claims, counts.exposure)
        fitted[factor] = axis, scan(axis.profile(SEARCH))

    # The strongest factor explains what it can first. It is refitted last, given the others.
    order = sorted(fitted, key=lambda name: fitted[name][1].cost - fitted[name][1].profile.fit(0, []).cost)
    for turn, factor in enumerate([*order[1:], order[0]], 1):
        effects = {
            name: as_steps(fitted[name][0], fitted[name][1].rate) for name in order[:turn] if name != factor
        }
        effects = {name: steps for name, steps in effects.items() if len(steps[0])}
        if effects:
            axis = fitted[factor][0]
            exposure = count(
                {factor: axis.cuts} | {name: cuts for name, (cuts, _) in effects.items()}
            ).exposure
            for _, levels in reversed(effects.values()):
                exposure = exposure @ levels
            axis = replace(axis, exposure=exposure * axis.exposure.sum() / exposure.sum())
            fitted[factor] = axis, scan(axis.profile(SEARCH))
    return fitted
