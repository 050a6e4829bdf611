"""Splits the basis's cells, one edge or factor at a time, where that saves enough deviance."""

import numpy as np
import pandas as pd

from analysis.binning.expected import Expected
from analysis.binning.grid import Cuts
from analysis.binning.poisson import deviance
from analysis.binning.proposal.bands import as_key, credible, scaled, with_key
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.rate_table import RateTable
from analysis.statistics import divide

# A split must part rates that differ by this much, and save this deviance on a book like this one.
WORTH_SPLITTING, SPLIT_SAVES, MOST_SPLITS = 1.07, 4, 30
# A size band must save this deviance, or the second if it is the first and the review found a miss by size.
SIZE_SAVES, SIZE_SAVES_IF_MISSED, MOST_SIZE_SPLITS = 12, 4, 3
_MOST_CELLS = 125_000


def split_by_ratio(
    experience: Experience,
    pieces: Expected,
    points: pd.DataFrame,
    allowed: Cuts,
    ratio: np.ndarray,
) -> RateTable:
    """Adds the edge or the `by` factor of `points` that saves most deviance, while one saves enough."""
    table, cell = pieces.basis, pieces.row_of_each()
    fitted, expected = ratio * pieces.by_spell["expected"].to_numpy(), pieces.by_spell["expected"].to_numpy()
    # In a select table, age is issue age plus duration already.
    fixed = {"age"} if "issue_age" in table.keys else set()
    bands = {f: np.searchsorted(allowed[f], points[f]) for f in allowed if f in set(points) - fixed}
    levels = [name for name in points if name not in (*allowed, *table.keys)]
    for _ in range(MOST_SPLITS):
        cell = np.unique(cell, return_inverse=True)[1]
        options = [
            (_saved_by_level(cell, points[n].cat.codes.to_numpy(), fitted, expected), n, 0) for n in levels
        ]
        for factor, band in bands.items():
            saved = _saved_by_edge(cell, band, len(allowed[factor]) + 1, fitted, expected)
            options.append((saved.max(), factor, int(saved.argmax())))
        best, key, edge = max(options, default=(0.0, "", 0))
        if best < SPLIT_SAVES or len(table.cells) > _MOST_CELLS:
            break
        if key in levels:
            levels.remove(key)
            table, side = with_key(table, key, as_key(experience, key)), points[key].cat.codes.to_numpy()
        else:
            lowest = np.floor(allowed[key][0]) if key == "calendar" else 0
            edges = [allowed[key][edge]] if key in table.keys else [lowest, allowed[key][edge]]
            table, side = with_key(table, key, pd.Series(edges, dtype=float)), bands[key] > edge
        if key == "duration" and table.has_ultimate:
            # Each year of the longer select period has rates of its own.
            side = np.minimum(bands[key], edge + 1)
        cell = cell * (int(side.max()) + 1) + side
    return table


def _saved(fitted: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The first axis is the parts of a split, and the second its cells. Small differences do not count."""
    ratios = divide(fitted, expected)
    pooled = np.nan_to_num(expected * divide(fitted.sum(axis=0), expected.sum(axis=0)))
    apart = np.fmax.reduce(ratios) > WORTH_SPLITTING * np.fmin.reduce(ratios)
    return np.asarray((deviance(fitted, pooled).sum(axis=0) * apart).sum(axis=0))


def _sums(cell: np.ndarray, band: np.ndarray, bands: int, values: np.ndarray) -> np.ndarray:
    return np.bincount(cell * bands + band, values, (cell.max() + 1) * bands).reshape(-1, bands)


def _saved_by_level(cell: np.ndarray, level: np.ndarray, fitted: np.ndarray, expected: np.ndarray) -> float:
    return float(_saved(*(_sums(cell, level, int(level.max()) + 1, each).T for each in (fitted, expected))))


def _saved_by_edge(
    cell: np.ndarray, band: np.ndarray, bands: int, fitted: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    below = [_sums(cell, band, bands, each).cumsum(axis=1) for each in (fitted, expected)]
    return _saved(*(np.array([each[:, :-1], (each[:, -1:] - each[:, :-1]).clip(0)]) for each in below))


def split_by_size(book: Expected, amount: np.ndarray, missed: bool) -> RateTable:
    """At the round amounts that best part the policies that claim more than expected from the rest."""
    rounds = np.outer(10.0 ** np.arange(12), [1, 1.5, 2, 2.5, 3, 5, 7.5]).ravel()
    own = np.unique(book.basis.cells["amount"]) if "amount" in book.basis.keys else np.zeros(1)
    if own.dtype.kind != "f":
        return book.basis
    edges = np.union1d(
        rounds[(rounds > amount.min()) & (rounds <= amount.max()) & (rounds > own[0])], own[1:]
    )
    band = np.searchsorted(edges, amount, "right")
    claims, expected = (
        np.bincount(band, book.by_spell[name], len(edges) + 1) for name in ("claims", "expected")
    )
    every, part = np.arange(len(edges) + 1), np.zeros(len(edges) + 1, int)
    enough = SIZE_SAVES_IF_MISSED if missed else SIZE_SAVES
    for _ in range(MOST_SIZE_SPLITS * bool(len(edges))):
        saved = _saved_by_edge(part, every, len(every), claims, expected)
        if saved.max() < enough:
            break
        part, enough = part + (every > saved.argmax()), SIZE_SAVES
    if not part.any():
        return book.basis
    claims, expected = np.bincount(part, claims), np.bincount(part, expected)
    times = np.exp(credible(np.log((claims + 0.5) / (expected + 0.5)), np.sqrt(1 / (claims + 0.5))))
    lower = np.append(own[0], edges[np.diff(part) > 0])
    table = with_key(book.basis, "amount", pd.Series(lower))
    return scaled(table, times[np.searchsorted(lower, table.cells["amount"], "right") - 1])
