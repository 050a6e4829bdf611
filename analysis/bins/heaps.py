"""Claims heap on due dates and anniversaries. Nothing is fitted more finely than the dates are known."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from analysis.bins.spells import TOLERANCE, Spells
from analysis.statistics import stream

DAY = 1 / 365
WEEK = 7 * DAY
# The last hour or so of a policy year is its anniversary. It has a heap if it has this many claims,
# and this share of them all.
ANNIVERSARY, FEWEST_CLAIMS, LEAST_SHARE = 1e-4, 30, 0.02


class Grain(NamedTuple):
    """The years from one heap to the next, and how long after a multiple of that each heap has ended."""

    step: float
    offset: float


@dataclass(frozen=True)
class Heaps:
    """Found once for a book. The bins, the graduation and the review all go by it."""

    # For each factor that has one.
    grains: dict[str, Grain]
    # For each factor, the share of a typical year's claims in each of its weeks.
    by_week: dict[str, np.ndarray]
    # Many claims share a duration, as dated ones do.
    is_daily: bool
    on_anniversaries: bool

    def crowding(self, factor: str, places: np.ndarray, step: float = 0) -> np.ndarray:
        """For a claim in a week that is crowded in most years, the share of that week which is crowding.

        For any other claim it is 0. `step` is the grain of the dates, which fills some weeks by itself.
        """
        share, usual = self.by_week[factor], max(step, 1 / 52)
        excess = (share - usual) / max(1 - usual, 1e-9)
        return np.asarray(np.where(excess > 0.06, excess / np.maximum(share, 1e-9), 0)[_week(places) % 52])


def find_heaps(spells: Spells) -> Heaps:
    claims = spells.first_claims
    places = {factor: origin + claims.stop for factor, origin in claims.origin.items()}
    on_the_day = np.sum((np.ceil(claims.stop - TOLERANCE) - claims.stop < ANNIVERSARY) & (claims.stop > 0.5))
    return Heaps(
        grains={factor: grain for factor in places if (grain := _grain(places[factor]))},
        by_week={factor: _by_week(places[factor]) for factor in places},
        is_daily=len(np.unique(claims.stop.round(7))) < 0.8 * len(claims),
        on_anniversaries=bool(on_the_day >= max(FEWEST_CLAIMS, LEAST_SHARE * len(claims))),
    )


def _grain(places: np.ndarray) -> Grain | None:
    """If claims fall only on a lattice coarser than days, or heap at one point of every month."""
    values, counts = np.unique(places.round(6), return_counts=True)
    if 3 <= len(values) <= len(places) / 2:
        step = float(np.median(np.repeat(np.diff(values), np.minimum(counts[1:], 30))))
        step = 1 / round(1 / step) if step < 1.5 and abs(round(1 / step) * step - 1) < 0.002 else step
        anchor = values[counts.argmax()]
        on_lattice = np.abs(((places - anchor) / step + 0.5) % 1 - 0.5) < 0.05
        if step > 2.5 * DAY and on_lattice.mean() > 0.95:
            return Grain(step, (anchor + min(0.05 * step, 3 * DAY) + step / 2) % step - step / 2)
    months, month, claims = np.unique(np.floor(places * 12), return_inverse=True, return_counts=True)
    # A busy month counts for no more than an ordinary one, so that a single spike is not a heap.
    by_day = np.bincount(
        (places * 12 % 1 * 30 + 1e-6).astype(int) % 30, np.minimum(1, 30 / claims)[month], 30
    )
    five_days, usual = np.sum([np.roll(by_day, shift) for shift in range(5)], axis=0), by_day.sum() / 6
    if len(months) >= 6 and five_days.max() > usual + max(0.3 * usual, 5 * np.sqrt(usual)):
        return Grain(1 / 12, ((five_days.argmax() + 16) % 30 - 15) / 360)
    return None


def _week(places: np.ndarray) -> np.ndarray:
    """At 52 to a year, with each year's start in the middle of one."""
    return np.floor((places + 3.5 * DAY) * 52).astype(int)


def _by_week(places: np.ndarray) -> np.ndarray:
    """Even, unless three years have enough claims to tell."""
    year, week = np.divmod(_week(places - places.min() // 1), 52)
    counts = np.bincount(year * 52 + week, minlength=(year.max() + 1) * 52).reshape(-1, 52)
    counts = counts[counts.sum(axis=1) >= FEWEST_CLAIMS]
    if len(counts) < 3:
        return np.full(52, 1 / 52)
    return np.asarray(np.median(counts / counts.sum(axis=1, keepdims=True), axis=0))


def unheaped(spells: Spells, heaps: Heaps, factors: list[str], seed: int) -> Spells:
    """Each claim, moved at random within the grain of its date. Bins that fitted the heaps would score well.

    A claim on a due date or an anniversary stands for the month or the year that ends there.
    """
    claims, (chance, lot) = spells.claims, stream(seed, "unheaping").random((2, len(spells.claims)))
    length, stop = claims.stop - claims.start, spells.stop.astype(float)
    step = max((grain.step for factor, grain in heaps.grains.items() if factor in factors), default=0)
    period = np.where(lot < heaps.crowding("duration", claims.stop, step), 1.0, step)
    # Dates favour some days of the week.
    within_week = np.abs(length + (chance - 0.5) * WEEK * heaps.is_daily)
    within_period = length - chance * np.minimum(period, length)
    stop[spells.claim] = claims.start + np.where(period, within_period, within_week)
    return replace(spells, stop=stop)
