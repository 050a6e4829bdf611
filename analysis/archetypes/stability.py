"""Are the groups stable? They are found again in bootstrap resamples of the members."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab, search
from analysis.archetypes.grouping import Grouping, by_archetype
from analysis.archetypes.structure import SAMPLE
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.seeds import stream
from schemas.roles import Estimate, Public

RESAMPLES = 40
STABLE = 0.75
OVERLAP = Estimate("The mean Jaccard overlap with its best match in a resample", of="members", step=0.01)
OVERLAPS = by_archetype(
    "Each archetype's stability", stability=OVERLAP, is_stable=Public("It is stable", of="members")
)


@dataclass(frozen=True)
class Stability(Answer):
    stable: Annotated[bool, Public("Every archetype is stable")]
    overlaps: Annotated[pd.DataFrame, OVERLAPS]


def check_stability(grouping: Grouping) -> Stability:
    (table, labels), k = grouping.sample(), grouping.k

    def overlap(run: int) -> np.ndarray:
        drawn = stream(grouping.seed, "resample", run).integers(0, len(table), min(len(table), SAMPLE))
        again = search(grouping.model.scale(table[drawn]), k, run, starts=10 if len(drawn) < 2000 else 3)
        distinct, first = np.unique(drawn, return_index=True)
        both = crosstab(labels[distinct], again.labels[first], (k, k))
        either = both.sum(axis=1)[:, None] + both.sum(axis=0) - both
        return np.asarray((both / np.maximum(either, 1)).max(axis=1))

    scores = np.mean(fit_each(overlap, range(RESAMPLES)), axis=0)
    # Judged as printed, so that no page calls 0.75 below 0.75.
    passes = scores.round(2) >= STABLE
    return Stability(passes.all(), grouping.archetype_table(stability=scores, is_stable=passes))
