"""Finds run-out without paid dates: use that tails off in the last months of the data."""

import numpy as np

from analysis.statistics import divide

# The last month must fall this far short of the usual, and by this many standard deviations.
SHORTFALL, DEVIATIONS = 0.15, 3
# The months before it are short too while they fall this far below the usual.
STILL_SHORT = 0.03
# Run-out is steep in this many months, so the trend is taken from those before them.
STEEP = 3
LONGEST, FEWEST_USUAL = 6, 3


def _usual_months(months: int) -> slice:
    """The six months before any that run-out could reach, or as many as there are."""
    stop = max(months - LONGEST, FEWEST_USUAL)
    return slice(max(stop - 6, 0), stop)


def over_usual(use: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Each month's use over the usual for its exposure. The last axis is the month."""
    usual = _usual_months(len(exposure))
    return divide(use / exposure, use[..., usual].sum(axis=-1, keepdims=True) / exposure[usual].sum())


def _expected_last(level: np.ndarray) -> float:
    """But for run-out. A steady fall is a change in the members, and last year's dip is a season."""
    before = np.arange(len(level))[-12:-STEEP]
    trend = np.polyval(np.polyfit(before, level[before], 1), len(level) - 1) if len(before) >= 6 else 1
    season = divide(level[-13], level[-24:-18].mean()) if len(level) >= 24 else 1
    return float(min(trend, 1) * np.nan_to_num(season, nan=1).clip(0.5, 1))


def _short_months(counts: np.ndarray, weights: np.ndarray, exposure: np.ndarray) -> int:
    use, usual = weights @ counts, _usual_months(len(exposure))
    if not use[usual].sum() > 0:
        return 0
    level = over_usual(use, exposure)
    by_chance = np.sqrt(weights**2 @ counts[:, usual].mean(axis=1)) / use[usual].mean()
    noise = max(by_chance, np.diff(level[usual]).std() / 2**0.5)
    if _expected_last(level) - level[-1] < max(SHORTFALL, DEVIATIONS * noise):
        return 0
    return int(np.cumprod(level[::-1] < 1 - STILL_SHORT).sum())


def months_tailing_off(counts: np.ndarray, prices: np.ndarray, exposure: np.ndarray) -> int:
    """`counts` is service by month, to the last month with data, and `exposure` the member days in each.

    Costly services are paid slowest, but are noisiest. So encounters are judged by number, at their usual
    price, and half way between.
    """
    if len(exposure) <= FEWEST_USUAL:
        return 0
    short = max(_short_months(counts, prices**power, exposure) for power in (0, 0.5, 1))
    # The month before is taken as short too: chance hides a small shortfall.
    return short and min(short + 1, LONGEST, len(exposure) - FEWEST_USUAL)
