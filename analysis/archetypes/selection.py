"""How many groups? Fits every k, and picks one."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes import clustering
from analysis.archetypes.clustering import Fit
from analysis.archetypes.eligibility import sample_rows
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.statistics import elbow
from schemas.archetypes import ArchetypeSettings
from schemas.roles import BOOK, Estimate, Public, Table

K_RANGE = range(2, 11)
SILHOUETTE_SAMPLE = 10_000
# Starts on a sample are cheap, and with ten the luck of the draw can cost nearly 1% of inertia at high k.
SAMPLED_STARTS = 24
CURVES = {
    "k": Public("The number of groups"),
    "inertia": Estimate("The total squared distance from members to their centres"),
    "silhouette": Estimate("How much closer members are to their own group than to the next", step=0.001),
}


@dataclass(frozen=True)
class Selection(Answer):
    k: Annotated[int, Public("The number of archetypes")]
    k_is_set: Annotated[bool, Public("The study set it")]
    elbow_k: Annotated[int, Public("The number at the elbow")]
    silhouette_k: Annotated[int, Public("The number with the best silhouette")]
    total_inertia: Annotated[float, Estimate("The inertia of one group")]
    k_selection: Annotated[pd.DataFrame, Table("The fit of each number of groups", CURVES, of=BOOK)]


def choose_k(points: np.ndarray, settings: ArchetypeSettings) -> tuple[Selection, np.ndarray]:
    """The choice, and its centres."""
    seed = settings.seed
    sample = points[sample_rows(len(points), clustering.SAMPLE, seed)]
    distinct = len(np.unique(sample, axis=0))
    usual = [k for k in K_RANGE if k < distinct]
    ks = sorted({*usual, settings.k or usual[0]})
    sampled = len(sample) < len(points)

    def fit(k: int) -> Fit:
        found = clustering.search(sample, k, seed, SAMPLED_STARTS if sampled else None)
        return clustering.polish(points, found.centres, steps=2) if sampled else found

    fits = dict(zip(ks[::-1], fit_each(fit, ks[::-1])))
    total = float(np.einsum("ij,ij->", points, points))
    bend = elbow([1, *usual], [total, *(fits[k].inertia for k in usual)])
    k = settings.k or bend
    if sampled:
        fits[k] = clustering.settle(points, fits[k].centres, seed)
    rows = sample_rows(len(points), SILHOUETTE_SAMPLE, seed)
    scores = clustering.silhouettes(points[rows], [fits[each].labels[rows] for each in ks])
    table = pd.DataFrame({"k": ks, "inertia": [fits[each].inertia for each in ks], "silhouette": scores})
    return Selection(k, settings.k is not None, bend, ks[np.argmax(scores)], total, table), fits[k].centres
