"""How the `by` factors enter the model.

A few of them split the book into segments, which can have trends and features of their own.
Any other that matters multiplies the rate by a relativity for each level.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.binning.grid import Cuts
from analysis.binning.poisson import deviance

# Up to the first number, segments need no evidence. Each adds to the time of a fit.
FREE_SEGMENTS, MOST_SEGMENTS = 4, 12
# A factor with more levels than this has only its most distinctive levels made segments.
MOST_CLASSES = 6
# The chance below which a factor's level, or its shape, is taken to differ.
DIFFERS = 0.005
# Claims and exposure, given cuts, each spell's group, the number of groups and each spell's weight.
Counter = Callable[[Cuts, np.ndarray, int, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class ByFactor:
    levels: list[str]
    # For each level: its class among the segments, its relativity, and the variance of that one's log.
    classes: list[int]
    relativities: list[float]
    variances: list[float]

    @property
    def size(self) -> int:
        return max(self.classes) + 1

    def members(self, number: int) -> list[str]:
        return [level for level, own in zip(self.levels, self.classes) if own == number]


@dataclass(frozen=True)
class _Comparison:
    """Each level against the whole book's rates, cell by cell."""

    claims: np.ndarray
    expected: np.ndarray
    # For each level, the chance of so large a difference in shape.
    shape_chances: np.ndarray

    @property
    def level_chance(self) -> float:
        return float(chdtrc(max(len(self.claims) - 1, 1), deviance(self.claims, self.expected).sum()))

    @property
    def shape_chance(self) -> float:
        return float(min(self.shape_chances.min() * len(self.claims), 1))

    def relativities(self) -> tuple[np.ndarray, np.ndarray]:
        """By Bühlmann credibility, so that a thin level stays near 1; and their logs' variances."""
        expected = np.maximum(self.expected, 1e-9)
        excess = ((self.claims - expected) ** 2 / (expected + 1)).sum() - (len(expected) - 1)
        prior = max(expected.sum() - (expected**2).sum() / expected.sum(), 1e-9) / max(excess, 1e-3)
        prior = max(prior, 0.5)
        return (self.claims + prior) / (expected + prior), 1 / (self.claims + prior)


def _compare(claims: np.ndarray, exposure: np.ndarray) -> _Comparison:
    """Both are by level, then band of each factor."""
    size, claims = len(claims), claims * (exposure.sum(axis=0) > 0)
    expected = exposure * claims.sum(axis=0) / np.maximum(exposure.sum(axis=0), 1e-300)
    totals = [values.reshape(size, -1).sum(axis=1) for values in (claims, expected)]
    chances = []
    for kept in range(1, claims.ndim):
        others = tuple(axis for axis in range(1, claims.ndim) if axis != kept)
        actual = claims.sum(axis=others)
        wanted = expected.sum(axis=others) * (totals[0] / np.maximum(totals[1], 1e-9))[:, None]
        # One band that stands out, as a shock does, or all the bands up to some point, as a slope does.
        for part, whole in ((actual, wanted), (actual.cumsum(axis=1), wanted.cumsum(axis=1))):
            rest = [np.maximum(totals[0][:, None] - values, 0) for values in (part, whole)]
            saved = deviance(part, whole) + deviance(*rest)
            chances.append(chdtrc(1, saved.max(axis=1).clip(0)) * saved.shape[1])
    return _Comparison(totals[0], totals[1], np.min(chances, axis=0) * len(chances))


def screen(count: Counter, groups: pd.DataFrame, cuts: Cuts) -> tuple[dict[str, ByFactor], dict[str, float]]:
    """The `by` factors that the model uses; and for each, the chance of its differences if it had none."""
    sizes = {str(name): len(groups[name].cat.categories) for name in groups}
    sizes = {name: size for name, size in sizes.items() if size > 1}
    codes = {name: groups[name].cat.codes.to_numpy() for name in sizes}
    found: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def compare(name: str) -> _Comparison:
        weight = np.ones(len(groups))
        for other in (other for other in found if other != name):
            weight *= found[other][0][codes[other]]
        return _compare(*count(cuts, codes[name].astype(np.int64), sizes[name], weight))

    # Strongest first, each net of those before it, so that a factor that only echoes another stays out.
    compared = {name: compare(name) for name in sizes}
    for name in sorted(
        sizes, key=lambda name: -deviance(compared[name].claims, compared[name].expected).sum()
    ):
        compared[name] = compare(name) if found else compared[name]
        if compared[name].level_chance < DIFFERS:
            found[name] = compared[name].relativities()
    for name in list(found) if len(found) > 1 else []:
        found[name] = compare(name).relativities()

    chosen, segments = {}, 1
    for name in sorted(sizes, key=lambda name: (compared[name].shape_chance, compared[name].level_chance)):
        size, differs = sizes[name], compared[name].shape_chance < DIFFERS
        room = min((MOST_SEGMENTS if differs else FREE_SEGMENTS) // segments, MOST_CLASSES)
        classes = np.arange(size)
        if size <= room:
            found.pop(name, None)
        else:
            chances = compared[name].shape_chances * size
            apart = [level for level in np.argsort(chances, kind="stable") if chances[level] < DIFFERS]
            apart = apart[: max(room - 1, 0)]
            classes = np.zeros(size, int)
            classes[apart] = np.arange(1, len(apart) + 1)
        segments *= classes.max() + 1
        if classes.any() or name in found:
            relativities, variances = found.get(name, (np.ones(size), np.zeros(size)))
            levels = [str(level) for level in groups[name].cat.categories]
            chosen[name] = ByFactor(levels, classes.tolist(), relativities.tolist(), variances.tolist())
    chances = {name: min(2 * each.level_chance, 2 * each.shape_chance, 1) for name, each in compared.items()}
    return {name: chosen[name] for name in sizes if name in chosen}, chances
