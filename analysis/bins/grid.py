"""Top-down bins: exact claims and exposure on any grid of break points. Bands are (a, b]."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit

from analysis.bins.spells import TOLERANCE, Spells
from analysis.errors import StudyError
from analysis.statistics import divide

# Each factor's inner break points. The first and last bands are open.
Cuts = dict[str, np.ndarray]
MAX_CELLS = 20_000_000


class Counts(NamedTuple):
    """Arrays with an axis for the group, then one a factor."""

    claims: np.ndarray
    exposure: np.ndarray
    spells: np.ndarray


def shape_of(cuts: Cuts) -> tuple[int, ...]:
    return tuple(len(edges) + 1 for edges in cuts.values())


def checked_shape(cuts: Cuts, groups: int = 1) -> tuple[int, ...]:
    shape = (groups, *shape_of(cuts))
    if (size := math.prod(shape)) > MAX_CELLS:
        raise StudyError(
            f"The factors span {size:,} cells; the limit is {MAX_CELLS:,}. Look for impossible dates or ages."
        )
    return shape


def cell_of(places: np.ndarray, cuts: Cuts) -> np.ndarray:
    bands = [np.searchsorted(edges, values - TOLERANCE) for edges, values in zip(cuts.values(), places.T)]
    return np.asarray(np.ravel_multi_index(bands, shape_of(cuts)))


def padded_edges(cuts: list[np.ndarray]) -> np.ndarray:
    """As the kernels take them: a row a factor, from -inf and padded with inf."""
    edges = np.full((len(cuts), max(map(len, cuts)) + 2), np.inf)
    edges[:, 0] = -np.inf
    for row, values in zip(edges, cuts):
        row[1 : len(values) + 1] = values
    return edges


@njit(cache=True, nogil=True, inline="always")
def bands_at(first: np.ndarray, second: np.ndarray, third: np.ndarray, origin: tuple, at: float) -> tuple:
    """The band of each of three factors that a spell is in at a duration."""
    return (
        np.searchsorted(first, origin[0] + at, "right"),
        np.searchsorted(second, origin[1] + at, "right"),
        np.searchsorted(third, origin[2] + at, "right"),
    )


@njit(cache=True, nogil=True, inline="always")
def leaves_cell(ends: tuple, stop: float, tolerance: float) -> tuple:
    """Given when a spell's three bands end: when it leaves its cell, and which of them it leaves."""
    until = min(ends[0], ends[1], ends[2])
    if until > stop - tolerance:
        until = stop
    return until, (ends[0] <= until + tolerance, ends[1] <= until + tolerance, ends[2] <= until + tolerance)


@njit(cache=True, nogil=True)
def _cross(
    origin: np.ndarray, start: np.ndarray, stop: np.ndarray, weight: np.ndarray, group: np.ndarray,
    edges: np.ndarray, table: np.ndarray,
) -> None:  # fmt: skip
    """Adds exposure, and a count of spells, to each cell of `table` that a spell crosses."""
    first, second, third = edges[0, 1:], edges[1, 1:], edges[2, 1:]
    for spell in range(len(start)):
        now, a, b, c = start[spell], origin[0, spell], origin[1, spell], origin[2, spell]
        i, j, k = bands_at(first, second, third, (a, b, c), now + TOLERANCE)
        own, size = group[spell], weight[spell]
        while now < stop[spell]:
            until, crossed = leaves_cell((first[i] - a, second[j] - b, np.inf), stop[spell], TOLERANCE)
            # The third factor usually has the most bands, so it has a quick loop of its own.
            while third[k] - c < until - TOLERANCE:
                table[own, i, j, k, 0] += size * (third[k] - c - now)
                table[own, i, j, k, 1] += 1
                now, k = third[k] - c, k + 1
            table[own, i, j, k, 0] += size * max(until - now, 0)
            table[own, i, j, k, 1] += 1
            now, i, j, k = until, i + crossed[0], j + crossed[1], k + (third[k] - c <= until + TOLERANCE)


def tabulate(
    spells: Spells,
    cuts: Cuts,
    group: np.ndarray | None = None,
    groups: int = 1,
    weight: np.ndarray | None = None,
) -> Counts:
    group = np.zeros(len(spells), np.int64) if group is None else group.astype(np.int64)
    weight = np.array(spells.weight if weight is None else weight, float)
    shape = checked_shape(cuts, groups)
    # The kernel takes three factors, so a spare one has a single band.
    spare = 3 - len(cuts)
    edges = padded_edges([*[np.empty(0)] * spare, *cuts.values()])
    origin = np.array([*np.zeros((spare, len(spells))), *(spells.origin[factor] for factor in cuts)])
    table = np.zeros((groups, *[1] * spare, *shape[1:], 2))
    _cross(origin, spells.start.astype(float), spells.stop.astype(float), weight, group, edges, table)
    exposure, present = table[..., 0].reshape(shape), table[..., 1].reshape(shape)
    cell = group[spells.claim] * exposure[0].size + cell_of(spells.claims.ends(list(cuts)), cuts)
    return Counts(np.bincount(cell, weight[spells.claim], exposure.size).reshape(shape), exposure, present)


def unit_edges(spells: Spells, factor: str) -> np.ndarray:
    """The lower edge of each whole year that the spells touch."""
    low, high = spells.extents[factor]
    first = np.floor(low + TOLERANCE)
    return np.arange(first, max(np.ceil(high - TOLERANCE), first + 1))


def expert_edges(spells: Spells, factor: str, breaks: list[float]) -> np.ndarray:
    """Experience beyond the expert's break points gets a band of its own, so none is lost."""
    low, high = spells.extents[factor]
    below = [edge for edge in breaks if edge <= low + TOLERANCE]
    inner = [edge for edge in breaks if low + TOLERANCE < edge < high - TOLERANCE]
    return np.array([below[-1] if below else np.floor(low + TOLERANCE), *inner])


def inner(edges: Cuts) -> Cuts:
    return {factor: lower[1:] for factor, lower in edges.items()}


def rest_of_year(spells: Spells, factor: str) -> np.ndarray:
    """For each claim, the time left in its rate year. Initial exposure is central exposure plus this."""
    at = spells.claims.ends([factor])[:, 0]
    return np.asarray(np.maximum(np.ceil(at - TOLERANCE), unit_edges(spells, factor)[0] + 1) - at).clip(0)


def grid_table(
    spells: Spells,
    edges: Cuts,
    year: str,
    amount: np.ndarray | None = None,
    group: pd.Categorical | None = None,
) -> pd.DataFrame:
    """A row for each cell that has experience. `edges` are lower edges."""
    cuts = inner(edges)
    codes = np.zeros(len(spells), int) if group is None else group.codes.astype(int)
    levels = 1 if group is None else len(group.categories)
    counts = tabulate(spells, cuts, codes, levels)
    filled = (counts.claims > 0) | (counts.exposure > 0)
    cell = codes[spells.claim] * filled[0].size + cell_of(spells.claims.ends(list(cuts)), cuts)
    rest = np.bincount(cell, rest_of_year(spells, year), filled.size).reshape(filled.shape)
    level, *bands = np.nonzero(filled)
    table = pd.DataFrame({} if group is None else {"level": np.array(group.categories)[level]})
    for (factor, lower), band in zip(edges.items(), bands):
        table[factor] = lower[band].astype(int if (lower % 1 == 0).all() else float)
    table["claims"], table["exposure"] = counts.claims[filled].astype(int), counts.exposure[filled]
    table["claimants"] = np.bincount(cell, spells.claimant_share, filled.size)[filled.ravel()].round(6)
    table["rate"] = divide(table["claims"], table["exposure"])
    table["initial_exposure"] = table["exposure"] + rest[filled]
    table["q"] = divide(table["claims"], table["initial_exposure"])
    table["spells"] = counts.spells[filled].astype(int)
    if amount is not None:
        money = tabulate(spells, cuts, codes, levels, amount)
        table["claim_amount"], table["amount_exposure"] = money.claims[filled], money.exposure[filled]
        table["amount_rate"] = divide(table["claim_amount"], table["amount_exposure"])
    return table
