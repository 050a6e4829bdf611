"""k-means on books of any size, and ways to compare groupings."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csc_array
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances

from analysis.archetypes.eligibility import SAMPLE, sample_rows
from analysis.archetypes.grouping import nearest
from analysis.parallel import fit_each

# A resample of a tiny book can have fewer distinct profiles than k. Its score then says so.
warnings.filterwarnings("ignore", "Number of distinct clusters", ConvergenceWarning)


@dataclass(frozen=True)
class Fit:
    centres: np.ndarray
    labels: np.ndarray
    inertia: float


def search(points: np.ndarray, k: int, seed: int, starts: int | None = None) -> Fit:
    """The best of several starts. Small books get more: they are cheap, and their optima are less clear."""
    starts = starts or int(np.clip(50_000 // len(points), 10, 100))
    model = KMeans(k, n_init=starts, random_state=seed).fit(points)
    return Fit(model.cluster_centers_, model.labels_.astype(np.int8), float(model.inertia_))


def polish(points: np.ndarray, centres: np.ndarray, steps: int, tolerance: float = 0) -> Fit:
    """Lloyd's steps on every member. KMeans would copy a large book for each fit."""
    k, total = len(centres), float(np.einsum("ij,ij->", points, points))
    inertia = np.inf
    for _ in range(steps):
        labels = nearest(points, centres)
        membership = csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (k, len(labels)))
        size = np.bincount(labels, minlength=k)[:, None]
        centres = np.where(size > 0, membership @ points / np.maximum(size, 1), centres)
        before, inertia = inertia, total - float((size * centres**2).sum())
        if before - inertia <= tolerance * inertia:
            break
    return Fit(centres, labels, inertia)


def settle(points: np.ndarray, centres: np.ndarray, seed: int) -> Fit:
    """The chosen k on a large book. One sample can rank two close optima wrongly, so several compete."""
    judges = points[sample_rows(len(points), 5 * SAMPLE, seed)]

    def rival(run: int) -> Fit:
        sample = points[sample_rows(len(points), SAMPLE, seed + run)]
        start = search(sample, len(centres), seed + run, starts=5).centres if run else centres
        return polish(judges, start, 30, 1e-5)

    best = min(fit_each(rival, range(4)), key=lambda fit: fit.inertia)
    return polish(points, best.centres, 100, 1e-6)


def silhouettes(points: np.ndarray, labelings: list[np.ndarray]) -> list[float]:
    """The mean silhouette of several labelings, from one pass over the distances."""
    codes = [np.unique(labels, return_inverse=True)[1] for labels in labelings]
    membership = np.hstack([np.eye(code.max() + 1, dtype=np.float32)[code] for code in codes])
    norms = (points**2).sum(axis=1)

    def distance_sums(at: int) -> np.ndarray:
        distances = euclidean_distances(points[at : at + 250], points, Y_norm_squared=norms)
        return np.asarray(distances.astype(np.float32) @ membership)

    sums = np.vstack(fit_each(distance_sums, range(0, len(points), 250))).astype(float)
    rows, scores = np.arange(len(points)), []
    for code, totals in zip(codes, np.split(sums, np.cumsum([code.max() + 1 for code in codes]), axis=1)):
        sizes = np.bincount(code)
        own, others = totals[rows, code] / np.maximum(sizes[code] - 1, 1), totals / sizes
        others[rows, code] = np.inf
        other = others.min(axis=1) if len(sizes) > 1 else own
        score = (other - own) / np.maximum(np.maximum(own, other), 1e-12)
        scores.append(float(np.where(sizes[code] > 1, score, 0).mean()))
    return scores


def crosstab(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.bincount(first.astype(int) * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def count_pairs(**columns: tuple[np.ndarray, list[str]]) -> pd.DataFrame:
    """The members with each pair of labels. Each of the two columns gives its labels and their names."""
    (first, rows), (second, others) = columns.values()
    index = pd.MultiIndex.from_product([rows, others], names=list(columns))
    members = crosstab(first, second, (len(rows), len(others)))
    return pd.DataFrame({"members": members.ravel()}, index).reset_index()


def share_moved(first: np.ndarray, second: np.ndarray, k: int) -> float:
    """The share of members in another group, once the groups are paired as well as they can be."""
    table = crosstab(first, second, (k, k))
    return float(1 - table[linear_sum_assignment(-table)].sum() / len(first))
