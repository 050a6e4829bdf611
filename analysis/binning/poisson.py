"""Poisson arithmetic that the binning steps share."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, xlogy

from analysis.statistics import divide

# Claims for full credibility: within 5% of the true rate, 90% of the time.
FULL_CREDIBILITY = 1082


def interval(claims: ArrayLike, exposure: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The exact 95% interval of claims over exposure."""
    claims = np.asarray(claims, float)
    lower, upper = np.where(claims == 0, 0, gammaincinv(claims, 0.025)), gammaincinv(claims + 1, 0.975)
    return divide(lower, exposure), divide(upper, exposure)


def credibility(claims: ArrayLike) -> np.ndarray:
    return np.asarray(np.minimum(np.sqrt(np.divide(claims, FULL_CREDIBILITY)), 1))


def deviance(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    expected = np.maximum(expected, 1e-12)
    return np.asarray(2 * (xlogy(actual, actual / expected) - actual + expected))


def deviance_saved(claims: np.ndarray, exposure: np.ndarray) -> float:
    """How much better than one flat rate the bins predict held-out experience.

    Both arrays are (training, held out) by bin. Every bin borrows one claim's worth of the flat rate,
    so that an empty bin is not infinitely wrong.
    """
    flat = max(claims[0].sum(), 1e-9) / max(exposure[0].sum(), 1e-9)
    rate = (claims[0] + 1) / (exposure[0] + 1 / flat)
    return float(2 * (claims[1] * np.log(rate / flat) - (rate - flat) * exposure[1]).sum())
