"""Finds run-out without paid dates: use that tails off in the last months of the data."""

import numpy as np

from analysis.arithmetic import divide

# The last month must fall this far short of the usual, and by this many standard deviations.
SHORTFALL, DEVIATIONS = 0.15, 3
# The months before it are short too while they fall this far below the usual.
STILL_SHORT = 0.03
# Half of the last month's shortfall must open up in this many months.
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


def _short_months(counts: np.ndarray, weights: np.ndarray, exposure: np.ndarray) -> int:
    use, usual = weights @ counts, _usual_months(len(exposure))
    level = over_usual(use, exposure)
    by_chance = divide(np.sqrt(weights**2 @ counts[:, usual].mean(axis=1)), use[usual].mean())
    noise = np.fmax(by_chance, level[usual].std(ddof=1))
    # A dip that the same month had a year before is a season.
    season = np.ones(len(use))
    if len(use) >= 24:
        season[-12:] = np.nan_to_num(over_usual(use[:-12], exposure[:-12])[-12:], nan=1).clip(0.5, 1)
    if not 1 - level[-1] / season[-1] > max(SHORTFALL, DEVIATIONS * noise):
        return 0
    # Run-out steepens toward the end. A steady fall is a change in the members.
    if level[-1 - STEEP] - level[-1] < (1 - level[-1]) / 2:
        return 0
    return int(np.cumprod(level[::-1] < 1 - STILL_SHORT).sum())


def months_tailing_off(counts: np.ndarray, prices: np.ndarray, exposure: np.ndarray) -> int:
    """`counts` is service by month, to the last month with data, and `exposure` the member days in each.

    Costly services are paid slowest, so encounters are judged at their usual price as well as by number.
    Their actual cost would be too noisy.
    """
    if len(exposure) <= FEWEST_USUAL:
        return 0
    short = max(_short_months(counts, weights, exposure) for weights in (prices, np.ones(len(prices))))
    # The month before is taken as short too: chance hides a small shortfall.
    return short and min(short + 1, LONGEST, len(exposure) - FEWEST_USUAL)
