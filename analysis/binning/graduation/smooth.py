"""The smooth part of the log rate: curves along each factor, in blocks that enter or leave together."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

WAVES = 24
# Where `Curves.at` puts each function. The waves follow, from the slowest.
LEVEL, SLOPE, EARLY, FIRST_WAVE = range(4)
# An interaction uses only the slope and the slowest waves. The faster, the smaller it is expected to be.
_BROAD = {SLOPE: 1.0, FIRST_WAVE: 0.6, FIRST_WAVE + 1: 0.2, FIRST_WAVE + 2: 0.1, FIRST_WAVE + 3: 0.05}


@dataclass(frozen=True)
class Curves:
    """A line plus sine waves, damped as they get faster, which is what a smoothing spline is made of."""

    low: float
    high: float
    # Rates move fastest soon after issue, so duration's waves run on a square-root scale.
    root: bool
    # Each function's mean over the claims. Taking it off keeps interactions apart from main effects.
    means: list[float]

    def at(self, places: np.ndarray) -> np.ndarray:
        """A column a function. Beyond the data, each stays at its last value."""
        places = np.clip(places, self.low, self.high)
        along = pace = (places - self.low) / (self.high - self.low)
        if self.root:
            first, last, here = (np.sqrt(np.maximum(v, 0) + 1 / 12) for v in (self.low, self.high, places))
            pace = (here - first) / (last - first)
        waves = np.sin(np.pi * pace[:, None] * np.arange(1, WAVES + 1))
        return np.asarray(np.column_stack([np.ones(len(places)), along, pace - along, waves]) - self.means)


@dataclass(frozen=True)
class Classes:
    """A `by` factor, whose places are the numbers of its classes."""

    means: list[float]

    def at(self, places: np.ndarray) -> np.ndarray:
        member = places[:, None] == np.arange(len(self.means) - 1)
        return np.asarray(np.column_stack([np.ones(len(places)), member]) - self.means)


Functions = dict[str, Curves | Classes]


@dataclass(frozen=True, eq=False)
class Block:
    """Each column is a product of one function of each factor named. They share one variance."""

    kind: str
    # For each factor, the function that each column takes.
    functions: dict[str, list[int]]
    # How large each column's coefficient is expected to be, against the others.
    sizes: np.ndarray


def make_blocks(functions: Functions) -> list[Block]:
    """The overall level comes first."""
    blocks, broad = [Block("level", {}, np.ones(1))], {}
    for name, each in functions.items():
        if isinstance(each, Classes):
            broad[name] = dict.fromkeys(range(1, len(each.means)), 1.0)
            blocks.append(Block("classes", {name: list(broad[name])}, np.ones(len(broad[name]))))
            continue
        broad[name] = _BROAD
        slow, fast = np.arange(1, 6), np.arange(2, WAVES + 1)
        bends = {EARLY: 3.0} if each.root else {}
        bends |= dict(zip((FIRST_WAVE + slow - 1).tolist(), slow**-3.0))
        blocks += [
            Block("line", {name: [SLOPE]}, np.ones(1)),
            # No steep trend is quite straight, so a little bend comes with the slope.
            Block("slope", {name: [SLOPE, FIRST_WAVE, FIRST_WAVE + 1]}, np.array([1, 0.06, 0.015])),
            Block("bend", {name: list(bends)}, np.array(list(bends.values()))),
            Block("ripple", {name: (FIRST_WAVE + fast - 1).tolist()}, fast**-2.0),
        ]
    for first, second in combinations(broad, 2):
        pairs = [(i, j) for i in broad[first] for j in broad[second]]
        sizes = np.array([broad[first][i] * broad[second][j] for i, j in pairs])
        chosen = {first: [i for i, _ in pairs], second: [j for _, j in pairs]}
        blocks.append(Block("interaction", chosen, sizes))
    return blocks
