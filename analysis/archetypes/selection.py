"""Fits every k, and picks one."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes import clustering
from analysis.archetypes.clustering import Fit, sample_rows
from analysis.errors import StudyError
from analysis.parallel import fit_each
from schemas.archetypes import ArchetypeSettings

# Starts on a sample are cheap, and with ten the luck of the draw can cost nearly 1% of inertia at high k.
SAMPLED_STARTS = 24


def choose_k(
    points: np.ndarray, settings: ArchetypeSettings
) -> tuple[np.ndarray, pd.DataFrame, dict[str, Any]]:
    seed = settings.seed
    sample = points[sample_rows(len(points), clustering.SAMPLE, seed)]
    distinct = len(np.unique(sample, axis=0))
    if distinct < max(settings.k or 0, 3):
        raise StudyError(
            f"The members have only {distinct} distinct profiles in {settings.year}, "
            f"too few for {settings.k or 'any'} archetypes."
        )
    ks = sorted({*(k for k in clustering.K_RANGE if k < distinct), *([settings.k] if settings.k else [])})
    sampled = len(sample) < len(points)

    def fit(k: int) -> Fit:
        found = clustering.search(sample, k, seed, SAMPLED_STARTS if sampled else None)
        return clustering.polish(points, found.centres, steps=2) if sampled else found

    fits = dict(zip(ks[::-1], fit_each(fit, ks[::-1])))
    curve = pd.Series(
        {1: float(np.einsum("ij,ij->", points, points))} | {k: fits[k].inertia for k in ks if k <= 10}
    )
    elbow = clustering.elbow(curve)
    k = settings.k or elbow
    fits[k] = clustering.settle(points, fits[k].centres, seed) if sampled else fits[k]
    rows = sample_rows(len(points), clustering.SILHOUETTE_SAMPLE, seed)
    scores = clustering.silhouettes(points[rows], [fits[each].labels[rows] for each in ks])
    table = pd.DataFrame({"k": ks, "inertia": [fits[each].inertia for each in ks], "silhouette": scores})
    picks = {
        "k_is_set": settings.k is not None,
        "elbow_k": elbow,
        "silhouette_k": ks[np.argmax(scores)],
        "total_inertia": curve[1],
    }
    return fits[k].centres, table, picks
