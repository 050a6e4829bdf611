"""Members on their principal components."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab, sample_rows


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes as columns, and each one's share of the variance. The largest loading is positive."""
    variance, axes = np.linalg.eigh(points.T @ points)
    axes = axes[:, ::-1]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(len(axes))]), variance[
        ::-1
    ] / variance.sum()


def component_view(
    points: np.ndarray, labels: np.ndarray, centres: np.ndarray, names: list[str], seed: int
) -> tuple[dict[str, Any], list[float]]:
    """Members on the first two principal components: a sample of points, and counts on a grid."""
    axes, shares = principal_axes(points)
    place = points @ axes[:, :2]
    width = np.maximum(4 * place.std(axis=0), 1e-3) / np.clip(np.sqrt(len(points) / 20), 4, 24)
    corner = np.floor(place / width).astype(int)
    low = corner.min(axis=0)
    shape = corner.max(axis=0) - low + 1
    counts = crosstab(
        np.ravel_multi_index(tuple((corner - low).T), shape), labels, (shape.prod(), len(names))
    )
    filled = np.flatnonzero(counts.any(axis=1))
    middles = (np.column_stack(np.unravel_index(filled, shape)) + low + 0.5) * width
    rows = sample_rows(len(points), 4000, seed)
    label = np.array(names)
    return {
        "centres": centres @ axes[:, :2],
        "components": pd.DataFrame(
            {"first": place[rows, 0], "second": place[rows, 1], "archetype": label[labels[rows]]}
        ),
        "component_density": pd.DataFrame(middles, columns=["first", "second"]).assign(
            width=width[0],
            height=width[1],
            members=counts[filled].sum(axis=1),
            archetype=label[counts[filled].argmax(axis=1)],
        ),
    }, shares[:2].tolist()
