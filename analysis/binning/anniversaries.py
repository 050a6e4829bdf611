"""How much of a policy year's risk falls on its last day, where lapses heap on anniversaries.

A part year that stops short of the anniversary has then run less of the year's risk than its length says,
and one that includes it has run more. A whole year counts as one either way.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.arithmetic import divide
from analysis.binning.grid import Cuts, tabulate
from analysis.binning.spells import Spells

# Anniversaries count for more only if they have this many claims, and this share of them all.
FEWEST_CLAIMS, LEAST_SHARE = 30, 0.02
# A segment's year borrows this many claims' worth of the whole book's share.
BORROWED_CLAIMS = 10
MOST_SEGMENTS = 200
# The anniversary, as the last hour or so of the year.
_MOMENT = 1e-4


class Timing(NamedTuple):
    """`weights` multiply time, by segment and band of `cuts`. `shares` are by segment and policy year."""

    cuts: Cuts
    weights: np.ndarray
    shares: np.ndarray

    def rest(self, segment: np.ndarray, duration: np.ndarray, years_left: np.ndarray) -> np.ndarray:
        """The part of its year's risk that each claim did not stay to run."""
        share = self.shares[segment, np.minimum(duration.astype(int), self.shares.shape[1] - 1)]
        return np.asarray(np.where(years_left > _MOMENT, share + (1 - share) * years_left, years_left))


EVEN = Timing({}, np.ones((1, 1)), np.zeros((1, 1)))


def find_timing(spells: Spells, groups: pd.DataFrame) -> tuple[Timing, np.ndarray]:
    """The timing, and each spell's segment of it: a combination of `by` levels."""
    stops, segment = spells.claims.stop, np.zeros(len(spells), np.int64)
    if np.count_nonzero((stops > 0) & (stops % 1 == 0)) < max(FEWEST_CLAIMS, LEAST_SHARE * len(stops)):
        return EVEN, segment
    for _, labels in groups.items():
        finer, kinds = pd.factorize(segment * len(labels.cat.categories) + labels.cat.codes.to_numpy())
        segment = finer if len(kinds) <= MOST_SEGMENTS else segment
    ends, segments = np.arange(1, spells.stop.max() + 2), int(segment.max()) + 1
    cuts = {"duration": np.column_stack([ends - _MOMENT, ends]).ravel()}
    counts = tabulate(spells, cuts, segment, segments)
    early, late = counts.claims[:, :-1:2], counts.claims[:, 1::2]
    year = np.maximum(np.ceil(stops) - 1, 0).astype(int)
    unexpired = np.bincount(segment[spells.claim] * len(ends) + year, year + 1 - stops, early.size)
    # The chances of a claim before the anniversary, and then on it.
    before = divide(early, counts.exposure[:, :-1:2] + unexpired.reshape(early.shape)).clip(max=1)
    on = divide(late, np.maximum(counts.exposure[:, 1::2] / _MOMENT, late))
    own, usual = divide(on, before + (1 - before) * on), late.sum() / len(stops)
    credibility = (early + late) / (early + late + BORROWED_CLAIMS)
    shares = np.where(np.isnan(own), usual, credibility * own + (1 - credibility) * usual).clip(max=0.999)
    weights = np.stack([1 - shares, 1 - shares + shares / _MOMENT], axis=2).reshape(segments, -1)
    return Timing(cuts, np.column_stack([weights, np.ones(segments)]), shares), segment
