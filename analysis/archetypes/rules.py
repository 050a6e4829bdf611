"""A shallow tree that restates the archetypes as rules in natural units."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from analysis.archetypes.model import COST
from analysis.seeds import stream

HELD_OUT = 0.3
Bounds = dict[int, tuple[float, float]]


def _leaves(tree: Any, node: int, bounds: Bounds) -> Iterator[tuple[Bounds, int]]:
    """Two branches that give the same answer are one rule."""
    if tree.children_left[node] < 0:
        yield bounds, int(tree.value[node].argmax())
        return
    feature, cut = tree.feature[node], tree.threshold[node]
    low, high = bounds.get(feature, (-np.inf, np.inf))
    below = [
        *_leaves(tree, tree.children_left[node], bounds | {feature: (low, min(cut, high))}),
        *_leaves(tree, tree.children_right[node], bounds | {feature: (max(cut, low), high)}),
    ]
    yield from below if len({answer for _, answer in below}) > 1 else [(bounds, below[0][1])]


def _phrase(name: str, low: float, high: float, is_cost: bool) -> str:
    if is_cost:
        sides = [f"over {low:,.10g}"] * (low > -np.inf) + [f"up to {high:,.10g}"] * (high < np.inf)
        return f"{name} {' and '.join(sides)}"
    least, most = max(np.floor(low) + 1, 0), np.floor(high)
    if least == most:
        return f"{name} {least:.0f}"
    return f"{name} {least:.0f} or more" if most == np.inf else f"{name} {least:.0f} to {most:.0f}"


def surrogate_rules(
    table: np.ndarray, labels: np.ndarray, features: list[str], names: list[str], min_cell: int, seed: int
) -> tuple[pd.DataFrame, np.ndarray, float]:
    """The rules; their held-out agreement with each archetype; and with all members."""
    held = stream(seed, "rules").permutation(len(table)) < HELD_OUT * len(table)
    model = DecisionTreeClassifier(
        max_depth=4 if len(names) <= 5 else 6,
        max_leaf_nodes=2 * len(names) + 2,
        min_samples_leaf=max(min_cell, 1),
        random_state=seed,
    ).fit(table[~held], labels[~held])
    # Agreement is measured after rounding, on the rules as they are printed.
    cost = len(features) + COST
    for node in np.flatnonzero(model.tree_.feature == cost):
        model.tree_.threshold[node] = float(f"{model.tree_.threshold[node]:.2g}")
    agrees = pd.Series(model.predict(table[held]) == labels[held])
    rules = [
        (
            model.classes_[answer],
            "; ".join(
                _phrase(features[f], float(low), float(high), f == cost) for f, (low, high) in bounds.items()
            ),
        )
        for bounds, answer in _leaves(model.tree_, 0, {})
    ]
    listed = pd.DataFrame(
        [(names[group], rule or "Every member") for group, rule in sorted(rules)],
        columns=["archetype", "rule"],
    )
    return (
        listed,
        agrees.groupby(labels[held]).mean().reindex(range(len(names))).to_numpy(),
        float(agrees.mean()),
    )
