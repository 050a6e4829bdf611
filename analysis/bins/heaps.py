"""Claims heap on due dates and anniversaries. Nothing is fitted more finely than the dates are known."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analysis.bins.spells import Spells
from analysis.statistics import stream

DAY = 1 / 365
WEEK = 7 * DAY


class Grain(NamedTuple):
    """The years from one heap to the next, and how long after a multiple of that each heap has ended."""

    step: float
    offset: float


def grain(places: np.ndarray) -> Grain | None:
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


def is_daily(durations: np.ndarray) -> bool:
    """Whether many claims share a duration, as dated ones do."""
    return len(np.unique(durations.round(7))) < 0.8 * len(durations)


def yearly_excess(places: np.ndarray, step: float = 0) -> np.ndarray:
    """For a claim in a week that is crowded in most years, as an anniversary is, the share that is crowding.

    For any other claim it is 0. `step` is the grain of the dates, which fills some weeks by itself.
    """
    year, week = np.divmod(np.floor((places - places.min() // 1 + 3.5 * DAY) * 52).astype(int), 52)
    counts = np.bincount(year * 52 + week, minlength=(year.max() + 1) * 52).reshape(-1, 52)
    counts = counts[counts.sum(axis=1) >= 30]
    if len(counts) < 3:
        return np.zeros(len(places))
    share, usual = np.median(counts / counts.sum(axis=1, keepdims=True), axis=0), max(step, 1 / 52)
    excess = (share - usual) / max(1 - usual, 1e-9)
    return np.asarray(np.where(excess > 0.06, excess / np.maximum(share, 1e-9), 0)[week])


def unheaped(spells: Spells, factors: list[str], seed: int) -> Spells:
    """Each claim, moved at random within the grain of its date. Bins that fitted the heaps would score well.

    A claim on a due date or an anniversary stands for the month or the year that ends there.
    """
    claims, (chance, lot) = spells.claims, stream(seed, "unheaping").random((2, len(spells.claims)))
    length, stop = claims.stop - claims.start, spells.stop.astype(float)
    step = max((heaps.step for factor in factors if (heaps := grain(claims.ends([factor])[:, 0]))), default=0)
    period = np.where(lot < yearly_excess(claims.stop, step), 1.0, step)
    # Dates favour some days of the week.
    within_week = np.abs(length + (chance - 0.5) * WEEK * is_daily(claims.stop))
    stop[spells.claim] = claims.start + np.where(
        period, length - chance * np.minimum(period, length), within_week
    )
    return replace(spells, stop=stop)
