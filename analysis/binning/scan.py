"""Along one factor: a smooth trend, plus the runs of cells that the trend cannot explain."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from analysis.binning.poisson import deviance

# Cells first to last, the last excluded.
Run = tuple[int, int]
FLEXIBILITIES = (0, 1, 2, 4, 6, 9)
# The deviance that a run must save. Chance often passes this; the held-out test then turns it away.
ENTRY = 12.0
MOST_RUNS = 14
# A feature spans at most this much of its factor. A wider run must reach an end, and is a step.
WIDEST = 0.4


@dataclass(frozen=True)
class Profile:
    """Claims and exposure in narrow cells along a factor."""

    edges: np.ndarray
    claims: np.ndarray
    exposure: np.ndarray
    knots_from: np.ndarray
    _trends: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def middle(self) -> np.ndarray:
        return np.asarray(self.edges[1:] + self.edges[:-1]) / 2

    def is_narrow(self, first: Any, last: Any) -> Any:
        return self.edges[last] - self.edges[first] <= WIDEST * np.ptp(self.edges)

    @cached_property
    def possible_runs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """First cells, last cells, and which are narrow. Long runs come in steps of a few cells."""
        first, last = np.triu_indices(len(self.edges), 1)
        narrow, length = self.is_narrow(first, last), last - first
        kept = narrow & (length % (length // 16 + 1) == 0) | (first == 0) | (last == len(self.claims))
        return first[kept], last[kept], narrow[kept]

    def _trend(self, flexibility: int) -> np.ndarray:
        x = (self.middle - self.middle[0]) / max(np.ptp(self.middle), 1e-9)
        smooth = np.vander(x - 0.5, min(flexibility, 2) + 1)
        if flexibility > 2:
            # Knots lie between even spacing and even claims, so both busy and quiet stretches can bend.
            pace = 0.75 * self.knots_from.cumsum() / self.knots_from.sum() + 0.25 * x
            knots = np.unique(np.interp(np.linspace(pace[0], 1, flexibility + 1), pace, x))
            smooth = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x)
        return smooth

    def design(self, flexibility: int, runs: list[Run]) -> np.ndarray:
        if flexibility not in self._trends:
            self._trends[flexibility] = self._trend(flexibility)
        cell = np.arange(len(self.claims))
        return np.column_stack(
            [self._trends[flexibility], *((first <= cell) & (cell < last) for first, last in runs)]
        )

    def fit(self, flexibility: int, runs: list[Run]) -> "Fit":
        """Poisson regression by Newton's method. A GLM library is too slow for thousands of tiny fits."""
        design = self.design(flexibility, runs)
        flat = max(self.claims.sum(), 1e-9) / max(self.exposure.sum(), 1e-9)
        claims, base = np.where(self.exposure > 0, self.claims, 0), flat * self.exposure
        ridge, weighted = 1e-3 * np.eye(design.shape[1]), design.T * (claims + 0.5) * (base > 0)
        slopes = np.linalg.solve(
            weighted @ design + ridge, weighted @ np.log((claims + 0.5) / (base + 1e-12))
        )
        for _ in range(60):
            fitted = base * np.exp(design @ slopes)
            change = np.linalg.solve(
                (design.T * fitted) @ design + ridge, design.T @ (claims - fitted) - ridge @ slopes
            )
            largest = np.abs(design @ change).max()
            slopes += change / max(largest / 2, 1)
            if largest < 1e-2:
                break
        effects = slopes[len(slopes) - len(runs) :]
        return Fit(self, flexibility, runs, design, effects, flat * np.exp(design @ slopes))


@dataclass(frozen=True)
class Fit:
    profile: Profile
    flexibility: int
    runs: list[Run]
    design: np.ndarray
    effects: np.ndarray
    rate: np.ndarray

    @property
    def expected(self) -> np.ndarray:
        return np.asarray(self.rate * self.profile.exposure)

    @cached_property
    def deviance(self) -> float:
        return float(deviance(self.profile.claims, self.expected)[self.profile.exposure > 0].sum())

    @property
    def cost(self) -> float:
        return float(
            self.deviance
            + ENTRY * len(self.runs)
            + self.flexibility * np.log(max(self.profile.claims.sum(), 8))
        )

    def rate_without(self, dropped: list[Run]) -> np.ndarray:
        rate = self.rate.copy()
        for run, effect in zip(self.runs, self.effects):
            if run in dropped:
                rate[run[0] : run[1]] /= np.exp(effect)
        return rate


def best_run(fit: Fit, near: Run | None = None, sign: int = 0) -> Run:
    """The run that would save most, allowing for what the other terms would give back on refitting.

    Given `near`, only narrow runs that overlap it and depart in the direction of `sign` compete.
    """
    expected = fit.expected
    weighted = fit.design * expected[:, None]
    root = np.linalg.cholesky(weighted.T @ fit.design + 1e-3 * np.eye(weighted.shape[1]))
    loads = np.linalg.solve(root, weighted.T).T
    actual, wanted, shared = (
        np.concatenate([0 * v[:1], v.cumsum(axis=0)]) for v in (fit.profile.claims, expected, loads)
    )
    gram = shared @ shared.T
    first, last, narrow = fit.profile.possible_runs
    a, e = actual[last] - actual[first], wanted[last] - wanted[first]
    free = e - (gram[last, last] + gram[first, first] - 2 * gram[first, last])
    allowed = (free > 0.02 * e) & (e > 1e-6)
    if near:
        allowed &= narrow & (first < near[1]) & (last > near[0]) & ((a - e) * sign > 0)
    # Runs may nest, to shape a peak. A dip inside a spike, or across its edge, would describe neither.
    for (start, stop), effect in zip(fit.runs, fit.effects):
        if fit.profile.is_narrow(start, stop):
            nested = ((first - start) * (last - stop) <= 0) & ((a > e) == (effect > 0))
            allowed &= ~narrow | nested | (last <= start) | (first >= stop)
    gain = np.where(allowed, deviance(a, e) * e / np.maximum(free, 1e-12), 0)
    if near and not gain.any():
        return near
    return int(first[gain.argmax()]), int(last[gain.argmax()])


def _grow(profile: Profile, flexibility: int) -> Fit:
    """Runs enter one at a time: a trend fitted through a spike would bend, and make false dips."""
    fit = profile.fit(flexibility, [])
    while len(fit.runs) < MOST_RUNS:
        larger = profile.fit(flexibility, [*fit.runs, best_run(fit)])
        if larger.cost >= fit.cost:
            break
        fit = larger
    # An early run was placed without knowing the later ones, so each gets a second look.
    for run in fit.runs if len(fit.runs) > 1 else []:
        without = profile.fit(flexibility, [other for other in fit.runs if other != run])
        fit = min(
            without, fit, profile.fit(flexibility, [*without.runs, best_run(without)]), key=lambda f: f.cost
        )
    return fit


def flexibilities(profile: Profile) -> list[int]:
    return [n for n in FLEXIBILITIES if n == 0 or 3 * n <= len(profile.middle)]


def scan(profile: Profile) -> Fit:
    return min((_grow(profile, n) for n in flexibilities(profile)), key=lambda fit: fit.cost)
