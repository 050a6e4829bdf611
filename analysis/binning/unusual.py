"""Finds what is unusual in a run of monthly claims: late reporting, one-off periods, and lasting drift.

Each is a pattern laid over a steady trend. The pattern that explains most is taken out, and the search
is repeated. Gains in deviance are divided by the scatter that is left, so that seasons raise the bar.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import xlogy

LATE, ONE_OFF, LASTING, UNEXPOSED = "late", "one-off", "lasting", "unexposed"
# The deviance that each must save. Chance alone passes each in about one book in two hundred.
PRICE = {LATE: 10, ONE_OFF: 20, LASTING: 14}
# The same for a steady drift, and for a drift with a step in it, against one level.
SLOPE_PRICE, STEP_PRICE = 10, 20
# A month is incomplete while less than this share of its claims is known.
COMPLETE = 0.95
# A one-off differs by this much from the year on each side, lasts no longer than this, and is seen to end.
NOTABLE, LONGEST, SEEN_TO_END = 1.15, 24, 3
ERA = 36
# In standard errors. Two are enough, since a fall counts only where drift has been shown already.
CLEAR_FALL = 2
FEWEST_MONTHS, MOST_PATTERNS, STEEPEST = 6, 10, 0.4
# The last months are unexposed if they expect this many times fewer claims than before, and have that
# many times more than they expect.
COLLAPSE, FEWEST_UNEXPOSED = 5, 10
# Delays in reporting: the share of claims that is delayed, the typical delay in months, and its sharpness.
_DELAYS = np.array(list(product((1, 0.6, 0.35), np.geomspace(0.3, 6, 18), (1, 2, 6))))


@dataclass(frozen=True)
class Pattern:
    kind: str
    # Months, as a slice would have them.
    first: int
    last: int
    # Each month's claims, as a multiple of what they would be without it.
    effect: np.ndarray


@dataclass(frozen=True)
class Series:
    """A month that is left out has no claims and expects none."""

    claims: np.ndarray
    expected: np.ndarray

    def without(self, months: slice | np.ndarray) -> "Series":
        kept = np.ones(len(self.claims))
        kept[months] = 0
        return Series(self.claims * kept, self.expected * kept)

    def trends(self) -> np.ndarray:
        """A row for each steady trend that is tried."""
        years = (np.arange(len(self.claims)) - len(self.claims) / 2) / 12
        steepest = min(STEEPEST, 1.5 / np.ptp(years))
        return np.exp(np.outer(np.linspace(-steepest, steepest, 61), years))

    def support(self, shapes: np.ndarray) -> np.ndarray:
        """Twice the log likelihood of each row of `shapes`, at its best level."""
        return 2 * (np.log(shapes) @ self.claims - self.claims.sum() * np.log(shapes @ self.expected))

    def fitted(self, effect: np.ndarray | float = 1) -> np.ndarray:
        """Actual over expected in each month, under `effect` and the best trend."""
        shapes = self.trends() * effect
        best = shapes[self.support(shapes).argmax()]
        return best * self.claims.sum() / (best @ self.expected)

    def gain(self, ratios: np.ndarray, simpler: np.ndarray) -> float:
        """The deviance that `ratios` save, over the scatter round them."""
        fitted = ratios * self.expected
        used = fitted >= 1
        scatter = ((self.claims - fitted)[used] ** 2 / fitted[used]).sum() / max(used.sum() - 3, 1)
        return float((self.support(ratios) - self.support(simpler)) / max(scatter, 1))


def find_patterns(series: Series) -> list[Pattern]:
    """The unexposed and the late months, and the one-off periods."""
    months, end = len(series.claims), _end_of_exposure(series)
    found = [Pattern(UNEXPOSED, end, months, np.ones(months))] if end < months else []
    series = Series(series.claims[:end], series.expected[:end])
    lasting = np.ones(len(series.claims))
    for _ in range(MOST_PATTERNS):
        net = Series(series.claims, series.expected * lasting)
        if np.count_nonzero(net.expected) < FEWEST_MONTHS or not net.claims.any():
            break
        rivals = [_best_stretch(net)] + ([] if LATE in (each.kind for each in found) else [_best_delay(net)])
        margins = [net.gain(net.fitted(each.effect), net.fitted()) - _price(each) for each in rivals]
        if max(margins) < 0:
            break
        best = rivals[int(np.argmax(margins))]
        if best.kind == LASTING or (best.kind == ONE_OFF and not _stands_alone(series, best)):
            lasting *= best.effect
        else:
            # What looked like a lasting change may have been this pattern's doing, so it must show again.
            series, lasting = series.without(slice(best.first, best.last)), np.ones(len(lasting))
            found.append(best)
    return _without_eras(sorted(found, key=lambda pattern: pattern.first))


def _without_eras(patterns: list[Pattern]) -> list[Pattern]:
    """One-offs that follow each other for years are an earlier level, which is a matter of drift."""
    runs: list[list[Pattern]] = []
    for pattern in patterns:
        previous = runs[-1][-1] if runs else None
        if (
            previous
            and previous.kind == pattern.kind == ONE_OFF
            and pattern.first - previous.last <= SEEN_TO_END
        ):
            runs[-1].append(pattern)
        else:
            runs.append([pattern])
    return [pattern for run in runs if run[-1].last - run[0].first <= ERA for pattern in run]


def _end_of_exposure(series: Series) -> int:
    """Claims can be recorded for months after the policies in force were last seen."""
    claims, expected = series.claims, series.expected
    for end in range(max(len(claims) - LONGEST, FEWEST_MONTHS), len(claims)):
        before = slice(max(end - 12, 0), end)
        level = claims[before].sum() / max(expected[before].sum(), 1e-9)
        collapsed = COLLAPSE * expected[end:].max() < expected[before].mean()
        if collapsed and claims[end:].sum() >= max(COLLAPSE * level * expected[end:].sum(), FEWEST_UNEXPOSED):
            return end
    return len(claims)


def _stands_alone(series: Series, pattern: Pattern) -> bool:
    """Whether it is above both its neighbours or below both, and so is no part of a slope or a step."""
    first, last = pattern.first, pattern.last
    runs = slice(first, last), slice(max(first - 12, 0), first), slice(last, last + 12)
    inside, *sides = (
        (series.claims[run].sum() + 0.5) / series.expected[run].sum()
        for run in runs
        if series.expected[run].any()
    )
    return bool(inside > NOTABLE * max(sides, default=0) or NOTABLE * inside < min(sides))


def _price(pattern: Pattern) -> float:
    notable = np.abs(np.log(pattern.effect)).max() > np.log(NOTABLE)
    return PRICE[pattern.kind] if notable and pattern.first < pattern.last else np.inf


def _best_delay(series: Series) -> Pattern:
    months = len(series.claims)
    share, delay, sharpness = _DELAYS.T[..., None]
    known = 1 - share * np.exp(-(((months - 0.5 - np.arange(months)) / delay) ** sharpness).clip(1e-3, 50))
    # Half the study at least must be complete, or there is nothing to compare with.
    known = known[known[:, months // 2] >= COMPLETE]
    best = known[np.argmax([series.support(series.trends() * each).max() for each in known])]
    return Pattern(LATE, int((best >= COMPLETE).sum()), months, best)


def _best_stretch(series: Series) -> Pattern:
    """The run of months that differs most from the rest. It is lasting if it has not been seen to end."""
    months, counted = len(series.claims), np.flatnonzero(series.expected)
    end, longest = counted[-1] + 1, min(LONGEST, int(0.4 * len(counted)))
    first, last = np.triu_indices(end + 1, 1)
    tried = ((last == end) & (first > counted[0])) | ((last - first <= longest) & (last <= end - SEEN_TO_END))
    first, last, trends = first[tried], last[tried], series.trends()

    def inside_and_out(values: np.ndarray) -> np.ndarray:
        sums = np.insert(values.cumsum(axis=1), 0, 0, axis=1)
        inside = sums[:, last] - sums[:, first]
        return np.array([inside, sums[:, -1:] - inside])

    claims, expected = inside_and_out(series.claims[None]), inside_and_out(trends * series.expected)
    ratios = (claims + 1e-3) / (expected + 1e-3)
    support = 2 * (xlogy(claims, ratios).sum(axis=0) + (np.log(trends) @ series.claims)[:, None])
    prices = np.where(last == end, PRICE[LASTING], PRICE[ONE_OFF])
    trend, at = np.unravel_index((support - prices).argmax(), support.shape)
    effect = np.ones(months)
    effect[first[at] : last[at]] = ratios[0, trend, at] / ratios[1, trend, at]
    # A short fall at the very end is more likely to be claims not yet known than a change in the risk.
    late = last[at] == months and months - first[at] <= FEWEST_MONTHS and effect[-1] < 1
    return Pattern(LATE if late else LASTING if last[at] == end else ONE_OFF, first[at], last[at], effect)


def drift(series: Series) -> float:
    """The level of the last twelve months over that of all, or 1 where chance could explain the gap."""
    if np.count_nonzero(series.expected) < 2 * 12 or not series.claims.any():
        return 1.0
    flat = np.full(len(series.claims), series.claims.sum() / series.expected.sum())
    step = _best_stretch(series)
    rivals = [series.fitted()] + [series.fitted(step.effect)] * (step.kind == LASTING)
    margins = [series.gain(ratios, flat) - price for ratios, price in zip(rivals, (SLOPE_PRICE, STEP_PRICE))]
    if max(margins) < 0:
        return 1.0
    recent = np.flatnonzero(series.expected)[-12:]
    return float(
        np.average(rivals[int(np.argmax(margins))][recent], weights=series.expected[recent]) / flat[0]
    )


def latest_fall(series: Series) -> float:
    """The share by which the last twelve months are below the twelve before, or 0 if that is slight."""
    counted = np.flatnonzero(series.expected)
    if len(counted) < 2 * 12:
        return 0.0
    years = counted[-2 * 12 :].reshape(2, 12)
    claims = series.claims[years].sum(axis=1) + 0.5
    before, last = claims / series.expected[years].sum(axis=1)
    clear = np.log(before / last) > max(np.log(NOTABLE), CLEAR_FALL * np.sqrt((1 / claims).sum()))
    return float(1 - last / before) if clear else 0.0
