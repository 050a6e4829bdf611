"""Do the choices matter? The same members, clustered after other preparations."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from analysis.archetypes.clustering import SAMPLE, sample_rows, search, share_moved
from analysis.archetypes.components import principal_axes
from analysis.archetypes.model import COST, log_standardised, nearest, standardise
from analysis.parallel import fit_each

RAW, STANDARDISED, CHOSEN = "Raw values", "Standardised", "Logged and standardised"
SCALINGS = [RAW, STANDARDISED, CHOSEN]
COMPARED = 100_000


def _components(table: np.ndarray) -> np.ndarray:
    points = log_standardised(table)
    axes, shares = principal_axes(points)
    return np.asarray(points @ axes[:, : max(2, np.searchsorted(shares.cumsum(), 0.8) + 1)])


def _cost_times(scale: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda table: log_standardised(table * np.append(np.ones(table.shape[1] - 2), [scale, 1]))


_PREPARATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    RAW: lambda table: table,
    STANDARDISED: lambda table: standardise(table.copy())[0],
    "Principal components (80% of variance)": _components,
    "Without the cost feature": lambda table: log_standardised(np.delete(table, COST, axis=1)),
    "Cost in thousands": _cost_times(0.001),
    "Cost in hundredths": _cost_times(100),
}


def compare_preparations(
    table: np.ndarray, labels: np.ndarray, truth: np.ndarray | None, k: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """How many members each choice moves; the three scalings' sizes; and their agreement."""
    rows = sample_rows(len(table), COMPARED, seed)
    compared, fitted = table[rows], sample_rows(len(rows), SAMPLE, seed)

    def regroup(name: str) -> np.ndarray:
        # The scalings' sizes are published as counts, so those two label every member.
        points = _PREPARATIONS[name](table if name in SCALINGS else compared)
        own = points[rows] if name in SCALINGS else points
        return nearest(points, search(own[fitted], k, seed).centres).astype(np.int8)

    groupings = dict(zip(_PREPARATIONS, fit_each(regroup, _PREPARATIONS))) | {CHOSEN: labels}
    sampled = {name: groups[rows] if name in SCALINGS else groups for name, groups in groupings.items()}
    choices = pd.DataFrame({"choice": list(_PREPARATIONS)})
    choices["share_moved"] = [share_moved(sampled[CHOSEN], sampled[name], k) for name in _PREPARATIONS]
    choices["moved"] = np.rint(choices["share_moved"] * len(table)).astype(int)
    sizes = [
        (name, rank, size)
        for name in SCALINGS
        for rank, size in enumerate(np.sort(np.bincount(groupings[name], minlength=k))[::-1], 1)
    ]
    agreement = [(a, b, adjusted_rand_score(sampled[a], sampled[b])) for a, b in combinations(SCALINGS, 2)]
    if truth is not None:
        known = truth >= 0
        agreement += [
            (name, "Answer key", adjusted_rand_score(truth[known], groupings[name][known]))
            for name in SCALINGS
        ]
    return (
        choices,
        pd.DataFrame(sizes, columns=["preparation", "rank", "members"]),
        pd.DataFrame(agreement, columns=["first", "second", "ari"]),
    )
