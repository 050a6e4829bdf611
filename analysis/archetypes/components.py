"""Members on their first two principal components."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from analysis.archetypes.clustering import crosstab
from analysis.archetypes.eligibility import sample_rows
from analysis.archetypes.grouping import ARCHETYPE, Grouping, by_archetype
from analysis.results import Answer
from schemas.roles import Count, Estimate, Public, Table

DRAWN = 4000
PLACE = {axis: Estimate(f"The {axis} component", step=0.01) for axis in ("first", "second")}
POINTS = Table("A sample of members", PLACE | {"archetype": ARCHETYPE}, shown="individuals")
TILES = Table(
    "Members counted on a grid",
    {name: Public(f"The tile's {name}", of="members") for name in (*PLACE, "width", "height")}
    | {"members": Count("Its members"), "archetype": Public("Their commonest archetype", of="members")},
)


@dataclass(frozen=True)
class Projection(Answer):
    first_share: Annotated[float, Estimate("The first component's share of the variance", step=0.01)]
    second_share: Annotated[float, Estimate("The second's", step=0.01)]
    components: Annotated[pd.DataFrame, POINTS]
    component_density: Annotated[pd.DataFrame, TILES]
    component_centres: Annotated[pd.DataFrame, by_archetype("Each archetype's centre", **PLACE)]


def project(grouping: Grouping) -> Projection:
    (table, labels), names = grouping.sample(), np.array(grouping.names)
    pca = PCA(2, svd_solver="covariance_eigh")
    place = pca.fit_transform(grouping.model.scale(table))
    width = np.maximum(4 * place.std(axis=0), 1e-3) / np.clip(np.sqrt(len(place) / 20), 4, 24)
    corner = np.floor(place / width).astype(int)
    low = corner.min(axis=0)
    shape = corner.max(axis=0) - low + 1
    counts = crosstab(np.ravel_multi_index((corner - low).T, shape), labels, (shape.prod(), grouping.k))
    filled = np.flatnonzero(counts.any(axis=1))
    middles = (np.column_stack(np.unravel_index(filled, shape)) + low + 0.5) * width
    tiles = pd.DataFrame(middles, columns=list(PLACE)).assign(width=width[0], height=width[1])
    tiles["members"], tiles["archetype"] = counts[filled].sum(axis=1), names[counts[filled].argmax(axis=1)]
    rows = sample_rows(len(place), DRAWN, grouping.seed)
    drawn = pd.DataFrame(place[rows], columns=list(PLACE)).assign(archetype=names[labels[rows]])
    first, second = pca.transform(np.array(grouping.model.centres)).T
    centres = grouping.archetype_table(first=first, second=second)
    first_share, second_share = pca.explained_variance_ratio_
    return Projection(first_share, second_share, drawn, tiles, centres)
