"""Spells as arrays. Every factor advances with duration, so a spell is a straight line through them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from analysis.statistics import stream

# Closer than this, in years, two values are the same: sums of fractions are not exact.
TOLERANCE = 1e-9
# Policy years and calendar years differ in length, so a spell's start can be this far from its date.
DRIFT = 1.01 / 365
# Stretches of a factor, each as (low, high].
Stretches = list[tuple[float, float]]


@dataclass(frozen=True)
class Spells:
    # Each known factor's value at issue.
    origin: dict[str, np.ndarray]
    start: np.ndarray
    stop: np.ndarray
    claim: np.ndarray
    life: np.ndarray
    # How many spells each stands for: 1, except in a sample.
    weight: np.ndarray

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        origin = {name: frame[name].to_numpy(float) for name in ("age", "calendar") if name in frame}
        arrays = (frame[name].to_numpy() for name in ("start", "stop", "claim", "life"))
        return cls(origin | {"duration": np.zeros(len(frame))}, *arrays, np.ones(len(frame)))  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: np.ndarray) -> "Spells":
        origin = {name: values[rows] for name, values in self.origin.items()}
        arrays = self.start, self.stop, self.claim, self.life, self.weight
        return Spells(origin, *(values[rows] for values in arrays))

    @cached_property
    def claims(self) -> "Spells":
        return self.take(np.flatnonzero(self.claim))

    @cached_property
    def claimant_share(self) -> np.ndarray:
        """For each claim, one over the number that its life made. They add up to people."""
        return np.asarray(1 / np.bincount(self.claims.life)[self.claims.life])

    @cached_property
    def first_claims(self) -> "Spells":
        """One for each life, since its several claims would pass for a heap."""
        return self.claims.take(np.sort(np.unique(self.claims.life, return_index=True)[1]))

    def ends(self, factors: list[str]) -> np.ndarray:
        """Where each spell stops, which is where its claim sits."""
        return np.column_stack([self.origin[factor] + self.stop for factor in factors])

    def starts(self, factor: str) -> np.ndarray:
        """Where each spell starts. One that drifts to just before a whole year starts at that year."""
        starts = self.origin[factor] + self.start
        whole = np.ceil(starts)
        drifted = (whole - starts < DRIFT) & (self.origin[factor] + self.stop > whole + TOLERANCE)
        return starts if factor == "duration" else np.where(drifted, whole, starts)

    @cached_property
    def extents(self) -> dict[str, tuple[float, float]]:
        return {f: (float(self.starts(f).min()), float(self.ends([f]).max())) for f in self.origin}

    def bulk(self, factor: str, min_cell: int) -> tuple[float, float]:
        """The extent without its few outermost policies, rounded outward. It is no one person's value."""
        outer = min(max(min_cell, len(self) // 1000), (len(self) - 1) // 2)
        low = np.partition(self.starts(factor), outer)[outer]
        high = -np.partition(-self.origin[factor] - self.stop, outer)[outer]
        step = 1 if high - low > 8 else 0.25
        low = np.floor(low / step + TOLERANCE) * step
        return float(low), float(max(np.ceil(high / step - 0.02) * step, low + step))

    def without(self, factor: str, stretches: Stretches) -> tuple["Spells", np.ndarray]:
        """The experience outside these stretches of a factor, and the row that each piece came from."""
        if not stretches:
            return self, np.arange(len(self))
        lows, highs = np.array(sorted(stretches)).T
        # The gaps between the stretches, as durations: a row a spell.
        opens = np.append(-np.inf, np.maximum.accumulate(highs)) - self.origin[factor][:, None]
        closes = np.append(lows, np.inf) - self.origin[factor][:, None]
        start, stop = np.maximum(opens, self.start[:, None]), np.minimum(closes, self.stop[:, None])
        ends_here = (opens + TOLERANCE < self.stop[:, None]) & (self.stop[:, None] <= closes + TOLERANCE)
        kept = ends_here | (stop - start > TOLERANCE)
        rows = np.nonzero(kept)[0]
        claim = self.claim[rows] & ends_here[kept]
        return replace(self.take(rows), start=start[kept], stop=stop[kept], claim=claim), rows

    def folds(self, count: int, seed: int) -> np.ndarray:
        """A life's policies stay together, since they claim together."""
        return (stream(seed, "folds", count).permutation(self.life.max() + 1) % count)[self.life]
