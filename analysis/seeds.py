"""Random streams."""

from zlib import crc32

import numpy as np


def stream(seed: int, purpose: str, run: int = 0) -> np.random.Generator:
    """One a purpose. A bare seed could repeat the very shuffle that put a file in order."""
    return np.random.default_rng([seed, crc32(purpose.encode()), run])
