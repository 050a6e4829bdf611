"""When in the policy year its risk falls, where that is far from even: on the anniversary, or in some months.

A part year has then run more or less of the year's risk than its length says. A whole year counts as one.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from analysis.bins.columns import deviance
from analysis.bins.grid import Cuts, tabulate
from analysis.bins.heaps import ANNIVERSARY, Heaps
from analysis.bins.spells import TOLERANCE, Spells
from analysis.statistics import divide

# A segment's year borrows this many claims' worth of the whole book's share on anniversaries.
BORROWED_CLAIMS = 10
# A segment's year has months of its own if they differ by this much, and at this chance over all years.
UNEVEN, UNEVEN_CHANCE = 0.25, 0.001
MOST_SEGMENTS = 200
# A year is twelve months, and then its anniversary.
_ENDS = np.append(np.arange(1, 12) / 12, [1 - ANNIVERSARY, 1])
_WIDTHS = np.diff(_ENDS, prepend=0)


class Timing(NamedTuple):
    """By segment and band of `cuts`: what multiplies time, and the year's risk that is left at its end."""

    cuts: Cuts
    weights: np.ndarray
    left: np.ndarray

    def rest(self, segment: np.ndarray, duration: np.ndarray) -> np.ndarray:
        """The part of its year's risk that each claim did not stay to run."""
        ends = self.cuts["duration"]
        band = np.searchsorted(ends, duration - TOLERANCE)
        return np.asarray(
            self.left[segment, band] + self.weights[segment, band] * (ends[band] - duration).clip(0)
        )

    def weight_after(self, segment: np.ndarray, duration: np.ndarray) -> np.ndarray:
        return np.asarray(self.weights[segment, np.searchsorted(self.cuts["duration"], duration + 1e-3)])


EVEN = Timing({}, np.ones((1, 1)), np.zeros((1, 1)))


def find_timing(spells: Spells, groups: pd.DataFrame, heaps: Heaps) -> tuple[Timing, np.ndarray]:
    """The timing, and each spell's segment of it: a combination of `by` levels."""
    segment = np.zeros(len(spells), np.int64)
    for _, labels in groups.items():
        finer, kinds = pd.factorize(segment * len(labels.cat.categories) + labels.cat.codes.to_numpy())
        segment = finer if len(kinds) <= MOST_SEGMENTS else segment
    ends, segments = (np.arange(spells.stop.max() + 1)[:, None] + _ENDS).ravel(), int(segment.max()) + 1
    counts = tabulate(spells, {"duration": ends}, segment, segments)
    claims, exposure = (
        each[:, :-1].reshape(segments, -1, len(_ENDS)) for each in (counts.claims, counts.exposure)
    )
    heaped = heaps.on_anniversaries
    uneven = _is_uneven(claims[..., :-1], exposure[..., :-1]) & _has_many_issue_dates(spells)
    if not heaped and not uneven.any():
        return EVEN, 0 * segment

    # The chance of a claim in what is left of the year falls by each band's share of the year's risk.
    lives = exposure / _WIDTHS
    stays = np.exp(-np.nan_to_num(divide(claims, lives)))
    stays[..., -1] = 1 - np.nan_to_num(divide(claims, np.maximum(lives, claims)))[..., -1]
    to_come = 1 - stays[..., ::-1].cumprod(axis=2)[..., ::-1]
    own = divide(-np.diff(to_come, append=0), to_come[..., :1])
    credibility = claims.sum(axis=2) / (claims.sum(axis=2) + BORROWED_CLAIMS) * (lives[..., -1] > 0)
    on_the_day = (
        credibility * np.nan_to_num(own[..., -1]) + (1 - credibility) * claims[..., -1].sum() / claims.sum()
    )
    on_the_day = on_the_day.clip(max=0.999)[..., None] if heaped else np.full((*uneven.shape, 1), _WIDTHS[-1])
    months = np.where(uneven[..., None], np.nan_to_num(own[..., :-1]) + 1e-3, _WIDTHS[:-1])
    shares = np.concatenate(
        [(1 - on_the_day) * months / months.sum(axis=2, keepdims=True), on_the_day], axis=2
    )
    weights, left = (each.reshape(segments, -1) for each in (shares / _WIDTHS, 1 - shares.cumsum(axis=2)))
    # Only the edges that matter are kept, since every spell is walked through each.
    kept = (uneven.any(axis=0)[:, None] | (_ENDS > 0.99)).ravel()
    weights = np.column_stack([weights[:, kept], np.ones(segments)])
    return Timing({"duration": ends[kept]}, weights, left[:, kept].clip(0)), segment


def _is_uneven(claims: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Only a year that has been seen in every month can tell."""
    total = claims.sum(axis=2)
    even = np.nan_to_num(exposure * divide(total, exposure.sum(axis=2))[..., None])
    chance = UNEVEN_CHANCE / max(int(np.count_nonzero(total)), 1)
    enough = np.maximum(chdtri(claims.shape[2] - 1, chance), UNEVEN**2 * total)
    return np.asarray((deviance(claims, even).sum(axis=2) > enough) & (exposure > 0).all(axis=2))


def _has_many_issue_dates(spells: Spells) -> bool:
    """Otherwise the policy year's months are the calendar's, and a one-off would pass for timing."""
    if "calendar" not in spells.origin:
        return True
    months = np.unique(np.floor(spells.origin["calendar"] * 12 + 0.05) % 12, return_counts=True)[1]
    return bool(months.max() < len(spells) / 3)
