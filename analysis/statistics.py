"""Statistics that both studies use, and their random streams."""

from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

# Claims for full credibility: within 5% of the true rate, 90% of the time.
FULL_CREDIBILITY = 1082


def divide(top: ArrayLike, bottom: ArrayLike, otherwise: float = np.nan) -> np.ndarray:
    """A claim with no exposure has no rate, never an infinite one."""
    above, below = np.broadcast_arrays(np.asarray(top, float), np.asarray(bottom, float))
    return np.asarray(np.divide(above, below, out=np.full(above.shape, otherwise, float), where=below > 1e-9))


def elbow(counts: ArrayLike, heights: ArrayLike) -> int:
    """The count at which a falling curve lies furthest below the straight line between its ends."""
    x, y = np.asarray(counts), np.asarray(heights, float)
    below = np.interp(x, x[[0, -1]], y[[0, -1]]) - y
    below[0] = -np.inf
    return int(x[below.argmax()])


def poisson_interval(claims: ArrayLike, exposure: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The exact 95% interval of claims over exposure."""
    from scipy.special import gammaincinv  # Slow to import, and `check` has no need of it.

    claims = np.asarray(claims, float)
    lower, upper = np.where(claims == 0, 0, gammaincinv(claims, 0.025)), gammaincinv(claims + 1, 0.975)
    return divide(lower, exposure), divide(upper, exposure)


def credibility(volume: ArrayLike, full: float = FULL_CREDIBILITY) -> np.ndarray:
    """The square-root rule. `volume` is claims, unless `full` is in another unit."""
    return np.asarray(np.minimum(np.sqrt(np.divide(volume, full)), 1))


def significant(values: ArrayLike, figures: int = 3) -> np.ndarray:
    """Rounded through text, so that each value is the very number that a page or a file prints."""
    distinct, places = np.unique(np.asarray(values, float), return_inverse=True)
    return np.array([float(f"{value:.{figures}g}") for value in distinct])[places].reshape(np.shape(values))


def stream(seed: int, purpose: str, run: int = 0) -> np.random.Generator:
    """One a purpose. A bare seed could repeat the very shuffle that put a file in order."""
    return np.random.default_rng([seed, crc32(purpose.encode()), run])
