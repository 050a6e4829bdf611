"""Spells as arrays. Every factor advances with duration, so a spell is a straight line through them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from analysis.seeds import stream

# Closer than this, in years, two values are the same: sums of fractions are not exact.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Spells:
    # Each known factor's value at issue.
    origin: dict[str, np.ndarray]
    start: np.ndarray
    stop: np.ndarray
    claim: np.ndarray
    policy: np.ndarray
    # How many spells each stands for: 1, except in a sample.
    weight: np.ndarray

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        origin = {name: frame[name].to_numpy(float) for name in ("age", "calendar") if name in frame}
        arrays = (frame[name].to_numpy() for name in ("start", "stop", "claim", "policy"))
        return cls(origin | {"duration": np.zeros(len(frame))}, *arrays, np.ones(len(frame)))  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: np.ndarray) -> "Spells":
        origin = {name: values[rows] for name, values in self.origin.items()}
        arrays = self.start, self.stop, self.claim, self.policy, self.weight
        return Spells(origin, *(values[rows] for values in arrays))

    @cached_property
    def claims(self) -> "Spells":
        return self.take(np.flatnonzero(self.claim))

    def ends(self, factors: list[str]) -> np.ndarray:
        """Where each spell stops, which is where its claim sits."""
        return np.column_stack([self.origin[factor] + self.stop for factor in factors])

    def extent(self, factor: str) -> tuple[float, float]:
        return float((self.origin[factor] + self.start).min()), float((self.origin[factor] + self.stop).max())

    def bulk(self, factor: str, min_cell: int) -> tuple[float, float]:
        """The extent without its few outermost policies, rounded outward. It is no one person's value."""
        outer = min(max(min_cell, len(self) // 1000), (len(self) - 1) // 2)
        low = np.partition(self.origin[factor] + self.start, outer)[outer]
        high = -np.partition(-self.origin[factor] - self.stop, outer)[outer]
        step = 1 if high - low > 8 else 0.25
        low = np.floor(low / step + TOLERANCE) * step
        return float(low), float(max(np.ceil(high / step - 0.02) * step, low + step))

    def folds(self, count: int, seed: int) -> np.ndarray:
        """A policy's rows stay together."""
        return (stream(seed, "folds", count).permutation(self.policy.max() + 1) % count)[self.policy]
