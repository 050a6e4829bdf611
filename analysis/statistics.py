"""Statistics that both studies use."""

import numpy as np
from numpy.typing import ArrayLike


def divide(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """A claim with no exposure has no rate, never an infinite one."""
    above, below = np.broadcast_arrays(np.asarray(top, float), np.asarray(bottom, float))
    return np.asarray(np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 1e-9))


def elbow(counts: ArrayLike, heights: ArrayLike) -> int:
    """The count at which a falling curve lies furthest below the straight line between its ends."""
    x, y = np.asarray(counts), np.asarray(heights, float)
    below = np.interp(x, x[[0, -1]], y[[0, -1]]) - y
    below[0] = -np.inf
    return int(x[below.argmax()])
