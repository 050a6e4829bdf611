"""Is each archetype real, and is it stable?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import bdtr, ndtr
from sklearn.metrics import euclidean_distances

from analysis.archetypes.clustering import crosstab, polish, search
from analysis.archetypes.grouping import Grouping, by_archetype
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.seeds import stream
from analysis.statistics import divide
from schemas.roles import BOOK, Estimate, Public, Table

# A member is borderline within this share of the way from a boundary back to their own centre.
BORDER = 0.3
# A real archetype has at most this share of the borderline members, or of the scatter, that it has in
# books with no groups, and luck would do that less often than this.
DISTINCT, P_VALUE = 0.7, 0.005
# Any book has a tight knot of fewer members than this, so such a one must have sharper borders too.
FEWEST_TIGHT = 30
# An archetype matters if it has this share of the cost.
MATERIAL = 0.02
RESAMPLES, RESAMPLED, STABLE = 40, 8000, 0.75
OVERLAP = Estimate("The mean Jaccard overlap with its best match in a resample", of="members", step=0.01)
VERDICTS = by_archetype(
    "The tests of each archetype",
    borderline=Estimate("The share of its members who lie near another archetype", step=0.01),
    smooth_borderline=Estimate("The same in books with no groups", step=0.01),
    scatter_ratio=Estimate("Its mean squared distance from its centre, over theirs", step=0.01),
    is_real=Public("It is clearly better parted, or tighter, than in those books", of="members"),
    stability=OVERLAP,
    is_stable=Public("It is found again in resamples", of="members"),
)
CONTRAST = Table(
    "How well distances tell points apart",
    {
        "points": Public("book, or random"),
        "features": Public("The number of features"),
        "contrast": Estimate("The farthest point's distance over the nearest's, less one", of=BOOK),
    },
)


@dataclass(frozen=True)
class Structure(Answer):
    structure_found: Annotated[bool, Public("Some archetype that matters is a real group")]
    stable: Annotated[bool, Public("Every archetype is stable")]
    sound_archetypes: Annotated[list[str], Public("Those that are both real and stable")]
    inertia_ratio: Annotated[float, Estimate("The book's inertia over that of books with no groups")]
    overlaps: Annotated[pd.DataFrame, VERDICTS]
    contrast: Annotated[pd.DataFrame, CONTRAST]


def place_members(points: np.ndarray, centres: np.ndarray) -> pd.DataFrame:
    """Each member's archetype, their squared distance from its centre, and whether they are borderline."""
    distances, rows = euclidean_distances(points, centres, squared=True), np.arange(len(points))
    labels = distances.argmin(axis=1)
    own = distances[rows, labels]
    # Along the line to each other centre: 1 at the member's own, and 0 at the boundary.
    margins = divide(distances - own[:, None], euclidean_distances(centres, squared=True)[labels])
    return pd.DataFrame({"label": labels, "scatter": own, "borderline": (margins < BORDER).any(axis=1)})


def judge_groups(points: np.ndarray, centres: np.ndarray, smooth: list[list[np.ndarray]]) -> pd.DataFrame:
    """A row an archetype. `smooth` has some books of each kind with no groups, and the harder kind counts.

    k-means slices any book, so the same centres are settled on each of those, and the slices compared.
    """
    places = range(len(centres))
    own = place_members(points, centres).groupby("label")
    size, mean = own.size().reindex(places, fill_value=0).to_numpy(), own.mean().reindex(places)
    slices, inertias = [], []
    for books in smooth:
        placed = pd.concat(place_members(book, polish(book, centres, 3).centres) for book in books)
        shares = placed["label"].value_counts(normalize=True)
        # A kind that puts under half as many members in a place does not explain the archetype there.
        rivals = shares.index[shares > size[shares.index] / size.sum() / 2]
        slices.append(placed.groupby("label").mean().loc[rivals])
        inertias.append(placed["scatter"].mean())
    harder = pd.concat(slices).groupby(level=0).min().reindex(places)
    by_luck = bdtr(np.rint(mean["borderline"].fillna(0) * size), size, harder["borderline"])
    sharper = mean["borderline"] <= DISTINCT * harder["borderline"]
    ratio = divide(mean["scatter"], harder["scatter"])
    error = own["scatter"].sem().reindex(places)
    tight = (ratio <= DISTINCT) & (ndtr(divide(mean["scatter"] - harder["scatter"], error)) < P_VALUE)
    tight &= sharper | (size >= FEWEST_TIGHT)
    return pd.DataFrame(
        {
            "borderline": mean["borderline"],
            "smooth_borderline": harder["borderline"],
            "scatter_ratio": ratio,
            "is_real": (sharper & (by_luck < P_VALUE)) | tight | (harder["scatter"].isna() & (size > 0)),
            "inertia_share": divide(mean["scatter"] * size / size.sum(), min(inertias)),
        }
    )


def overlaps(labels: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """Each group's Jaccard overlap with its best match among the other groups."""
    both = crosstab(labels, others, (k, int(others.max()) + 1))
    either = both.sum(axis=1)[:, None] + both.sum(axis=0) - both
    return np.asarray((both / np.maximum(either, 1)).max(axis=1))


def stability(grouping: Grouping) -> np.ndarray:
    """How well each archetype is found again in bootstrap resamples of the members."""
    (table, labels), k = grouping.sample(), grouping.k

    def overlap(run: int) -> np.ndarray:
        drawn = stream(grouping.seed, "resample", run).integers(0, len(table), min(len(table), RESAMPLED))
        again = search(grouping.model.scale(table[drawn]), k, run, starts=10 if len(drawn) < 2000 else 3)
        distinct, first = np.unique(drawn, return_index=True)
        return overlaps(labels[distinct], again.labels[first], k)

    return np.asarray(np.mean(fit_each(overlap, range(RESAMPLES)), axis=0))


def check_structure(grouping: Grouping, judged: pd.DataFrame) -> Structure:
    """`judged` is from `judge_groups`. Members with no use at all may only be missing from the data."""
    cost, scores = grouping.total(grouping.book.this_year.cost)[: grouping.k], stability(grouping)
    table = grouping.archetype_table(**judged.drop(columns="inertia_share"), stability=scores)
    # Judged as printed, so that no page calls 0.75 below 0.75.
    table["is_stable"] = scores.round(2) >= STABLE
    table["is_real"] &= table["members"] >= grouping.min_cell
    found = (table["is_real"] & (cost >= MATERIAL * cost.sum())).any()
    table["is_real"] &= found
    sound = table["archetype"][table["is_real"] & table["is_stable"]].tolist()
    ratio = judged["inertia_share"].sum()
    return Structure(found, table["is_stable"].all(), sound, ratio, table, _distance_contrast(grouping))


def _distance_contrast(grouping: Grouping) -> pd.DataFrame:
    """How much farther the farthest of 500 points is than the nearest: here, and for random points."""
    random, width = stream(grouping.seed, "contrast"), len(grouping.features)
    distinct = np.unique(grouping.model.scale(grouping.sample(2000)[0]), axis=0)
    clouds = {("book", width): random.permutation(distinct)[:500]}
    clouds |= {("random", n): random.random((500, n)) for n in sorted({2, width, 100})}
    rows = []
    for (kind, features), cloud in clouds.items():
        distances = np.sort(cdist(cloud[:100], cloud), axis=1)
        rows.append((kind, features, float(np.median(distances[:, -1] / distances[:, 1] - 1))))
    return pd.DataFrame(rows, columns=list(CONTRAST.columns))
