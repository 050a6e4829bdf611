"""Reversals under their own id. Each cancels a claim of the same member, day, category and amount."""

import pickle
import tempfile
import weakref
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.inputs.encounters.adjustments import paired_off

# A prime, so that amounts in whole cents spread over all the holes.
_SIEVE = 16_777_213


class Counted(NamedTuple):
    """Encounters as a year's tally counts them."""

    member: np.ndarray
    day: np.ndarray
    slot: np.ndarray
    units: np.ndarray

    def where(self, flags: np.ndarray) -> "Counted":
        return Counted(*(column[flags] for column in self))

    def holes(self) -> np.ndarray:
        """A claim and its reversal share a hole of the sieve, and few others do."""
        return ((self.member.astype(np.int64) * 366 + self.day) * 1_000_003 + np.abs(self.units)) % _SIEVE


class Reversals:
    """Any encounter may yet meet its reversal, so all wait on disk. They are read only if one is negative."""

    def __init__(self) -> None:
        self.file, self.batches = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.negative_holes: list[np.ndarray] = []

    def watch(self, rows: Counted) -> None:
        pickle.dump(rows, self.file, protocol=5)
        self.batches += 1
        if (negative := rows.units < 0).any():
            self.negative_holes.append(rows.where(negative).holes())

    def cancelled(self) -> Counted | None:
        """The claims and reversals that pair off."""
        if not self.negative_holes:
            return None
        sieve = np.zeros(_SIEVE, bool)
        sieve[np.concatenate(self.negative_holes)] = True
        self.file.seek(0)
        batches = (pickle.load(self.file) for _ in range(self.batches))
        rows = Counted(*map(np.concatenate, zip(*(rows.where(sieve[rows.holes()]) for rows in batches))))
        table = pd.DataFrame(rows._asdict()).assign(size=np.abs(rows.units))
        return rows.where(paired_off(table, ["member", "day", "slot", "size"]).to_numpy())
