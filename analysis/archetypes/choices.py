"""Do the choices matter? The same members, clustered after other preparations."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from analysis.archetypes.clustering import search, share_moved
from analysis.archetypes.eligibility import SAMPLE, sample_rows
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import COST, in_steps, log_standardised, nearest, standardise
from analysis.parallel import fit_each
from analysis.results import Answer
from schemas.roles import BOOK, Count, Estimate, Public, Table, ratio

RAW, STANDARDISED, CHOSEN, KEY = "Raw values", "Standardised", "Logged and standardised", "Answer key"
SCALINGS = [RAW, STANDARDISED, CHOSEN]
COMPARED = 100_000
# The share of members who must move for a choice to matter.
MATERIAL = 0.1
CHOICES = {
    "choice": Public("What was clustered instead"),
    "members": Count("The members clustered"),
    "moved": Count("Those who change group"),
    "share_moved": ratio("Their share", "moved", "members"),
}
SIZES = {"preparation": Public("The scaling"), "rank": Public("By size"), "members": Count("Members")}
AGREEMENT = {
    "first": Public("One grouping"),
    "second": Public("Another"),
    "ari": Estimate("Their adjusted Rand index", step=0.01),
}


@dataclass(frozen=True)
class Sensitivity(Answer):
    choices_matter: Annotated[bool, Public("A reasonable change of method moves many members")]
    worst_choice: Annotated[str, Public("The one that moves most")]
    choices: Annotated[pd.DataFrame, Table("The members that each choice moves", CHOICES)]
    scalings: Annotated[pd.DataFrame, Table("The sizes of the groups under each scaling", SIZES)]
    agreement: Annotated[pd.DataFrame, Table("How far the scalings agree", AGREEMENT, of=BOOK)]


def _components(table: np.ndarray) -> np.ndarray:
    pca = PCA(svd_solver="covariance_eigh")
    points = pca.fit_transform(log_standardised(table))
    return np.asarray(points[:, : max(2, np.searchsorted(pca.explained_variance_ratio_.cumsum(), 0.8) + 1)])


_PREPARATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    RAW: lambda table: table,
    STANDARDISED: lambda table: standardise(table)[0],
    "Principal components (80% of variance)": _components,
    "Without the cost feature": lambda table: log_standardised(np.delete(table, COST, axis=1)),
    "Cost in steps ten times as large": lambda table: log_standardised(in_steps(table, 10)),
}


def compare_preparations(grouping: Grouping) -> Sensitivity:
    (table, chosen), k, seed = grouping.sample(), grouping.k, grouping.seed
    rows = sample_rows(len(table), COMPARED, seed)
    fitted = sample_rows(len(rows), SAMPLE, seed)

    def regroup(name: str) -> np.ndarray:
        # The scalings' sizes are published as counts, so those two label every member.
        points = _PREPARATIONS[name](
            in_steps(table if name in SCALINGS else table[rows], grouping.model.cost_unit)
        )
        return nearest(points, search(points[rows[fitted] if name in SCALINGS else fitted], k, seed).centres)

    labels = dict(zip(_PREPARATIONS, fit_each(regroup, _PREPARATIONS))) | {CHOSEN: chosen}
    sampled = {name: groups[rows] if name in SCALINGS else groups for name, groups in labels.items()}
    moved = pd.Series({name: share_moved(sampled[CHOSEN], sampled[name], k) for name in _PREPARATIONS})
    choices = pd.DataFrame({"choice": moved.index, "members": len(table), "share_moved": moved})
    choices["moved"] = np.rint(moved * len(table)).astype(int)
    sizes = [
        (name, rank, size)
        for name in SCALINGS
        for rank, size in enumerate(np.sort(np.bincount(labels[name], minlength=k))[::-1], 1)
    ]
    pairs = [(a, b, adjusted_rand_score(sampled[a], sampled[b])) for a, b in combinations(SCALINGS, 2)]
    if grouping.book.truth is not None:
        truth = grouping.book.truth.codes[grouping.clustered]
        if (known := truth >= 0).any():
            pairs += [(a, KEY, adjusted_rand_score(truth[known], labels[a][known])) for a in SCALINGS]
    worst = moved.drop(RAW).idxmax()
    tables = pd.DataFrame(sizes, columns=list(SIZES)), pd.DataFrame(pairs, columns=list(AGREEMENT))
    return Sensitivity(moved[worst] >= MATERIAL, worst, choices, *tables)
