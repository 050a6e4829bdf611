"""Along one factor: a smooth trend, plus the runs of cells that the trend cannot explain."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from analysis.binning.poisson import deviance

# Cells first to last, the last excluded.
Run = tuple[int, int]
FLEXIBILITIES = (0, 1, 2, 4, 6, 9)
# The deviance that a run must save. Chance often passes this; the held-out test then turns it away.
ENTRY = 12.0
MOST_RUNS = 14


@dataclass(frozen=True)
class Profile:
    """Claims and exposure in narrow cells along a factor."""

    middle: np.ndarray
    claims: np.ndarray
    exposure: np.ndarray
    knots_from: np.ndarray

    def design(self, flexibility: int, runs: list[Run]) -> np.ndarray:
        x = (self.middle - self.middle[0]) / max(np.ptp(self.middle), 1e-9)
        smooth = np.vander(x - 0.5, min(flexibility, 2) + 1)
        if flexibility > 2:
            # Knots lie between even spacing and even claims, so both busy and quiet stretches can bend.
            pace = 0.75 * self.knots_from.cumsum() / self.knots_from.sum() + 0.25 * x
            knots = np.unique(np.interp(np.linspace(pace[0], 1, flexibility + 1), pace, x))
            smooth = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x)
        cell = np.arange(len(x))
        return np.column_stack([smooth, *((first <= cell) & (cell < last) for first, last in runs)])

    def fit(self, flexibility: int, runs: list[Run]) -> "Fit":
        """Poisson regression by Newton's method. There are thousands of tiny fits, too many for a GLM library."""
        design = self.design(flexibility, runs)
        flat = max(self.claims.sum(), 1e-9) / max(self.exposure.sum(), 1e-9)
        claims, base = np.where(self.exposure > 0, self.claims, 0), flat * self.exposure
        ridge, slopes = 1e-3 * np.eye(design.shape[1]), np.zeros(design.shape[1])
        for _ in range(60):
            fitted = base * np.exp(design @ slopes)
            change = np.linalg.solve((design.T * fitted) @ design + ridge, design.T @ (claims - fitted) - ridge @ slopes)
            largest = np.abs(design @ change).max()
            slopes += change / max(largest / 2, 1)
            if largest < 1e-3:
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

    @property
    def deviance(self) -> float:
        return float(deviance(self.profile.claims, self.expected)[self.profile.exposure > 0].sum())

    @property
    def cost(self) -> float:
        return float(self.deviance + ENTRY * len(self.runs) + self.flexibility * np.log(max(self.profile.claims.sum(), 8)))

    def rate_without(self, dropped: list[Run]) -> np.ndarray:
        rate = self.rate.copy()
        for run, effect in zip(self.runs, self.effects):
            if run in dropped:
                rate[run[0] : run[1]] /= np.exp(effect)
        return rate


def _best_run(fit: Fit) -> Run:
    """The run that would save most, allowing for what the other terms would give back on refitting."""
    cells, expected = len(fit.rate), fit.expected
    weighted = fit.design * expected[:, None]
    root = np.linalg.cholesky(weighted.T @ fit.design + 1e-3 * np.eye(weighted.shape[1]))
    loads = np.linalg.solve(root, weighted.T).T
    actual, wanted, shared = (np.concatenate([0 * v[:1], v.cumsum(axis=0)]) for v in (fit.profile.claims, expected, loads))
    gram = shared @ shared.T
    first, last = np.triu_indices(cells + 1, 1)
    a, e = actual[last] - actual[first], wanted[last] - wanted[first]
    free = e - (gram[last, last] + gram[first, first] - 2 * gram[first, last])
    gain = np.where((free > 0.02 * e) & (e > 1e-6), deviance(a, e) * e / np.maximum(free, 1e-12), 0)
    return int(first[gain.argmax()]), int(last[gain.argmax()])


def _grow(profile: Profile, flexibility: int) -> Fit:
    """Runs enter one at a time: a trend fitted through a spike would bend, and its neighbours look like dips."""
    fit = profile.fit(flexibility, [])
    while len(fit.runs) < MOST_RUNS:
        larger = profile.fit(flexibility, [*fit.runs, _best_run(fit)])
        if larger.cost >= fit.cost:
            break
        fit = larger
    # An early run was placed without knowing the later ones, so each gets a second look.
    for run in fit.runs if len(fit.runs) > 1 else []:
        without = profile.fit(flexibility, [other for other in fit.runs if other != run])
        fit = min(without, fit, profile.fit(flexibility, [*without.runs, _best_run(without)]), key=lambda f: f.cost)
    return fit


def flexibilities(profile: Profile) -> list[int]:
    return [n for n in FLEXIBILITIES if n == 0 or 3 * n <= len(profile.middle)]


def scan(profile: Profile) -> Fit:
    return min((_grow(profile, n) for n in flexibilities(profile)), key=lambda fit: fit.cost)
