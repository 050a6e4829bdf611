"""Can an underwriter apply it? A shallow tree restates the archetypes as rules in natural units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from analysis.archetypes.clustering import crosstab
from analysis.archetypes.grouping import Grouping, by_archetype
from analysis.archetypes.model import COST
from analysis.results import Answer
from analysis.seeds import stream
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Public

SAMPLE = 50_000
HELD_OUT = 0.3
# An archetype's rules must find this share of its held-out members, and be right as often.
USABLE = 0.8
# Fewer held-out members than this could pass by luck.
LEAST_TESTED = 11
RULES = by_archetype("The archetypes as rules", rule=Public("Conditions that must all hold", of="members"))
RULE_FIT = by_archetype(
    "How well the rules find each archetype",
    tested=Count("Those held out", of="members"),
    rule_agreement=Estimate("The share of its held-out members that its rules find", step=0.01, of="tested"),
    rule_precision=Estimate(
        "The share of those whom its rules find who belong to it", step=0.01, of="tested"
    ),
    passes=Public("Both are high enough, on enough members", of="members"),
)
Bounds = dict[int, tuple[float, float]]


@dataclass(frozen=True)
class PlainRules(Answer):
    rules_usable: Annotated[bool, Public("The rules find every archetype well enough to be used")]
    rule_agreement: Annotated[float, Estimate("Their agreement on held-out members", step=0.01)]
    rules: Annotated[pd.DataFrame, RULES]
    rule_fit: Annotated[pd.DataFrame, RULE_FIT]


def _leaves(tree: Any, node: int, bounds: Bounds) -> Iterator[tuple[Bounds, int]]:
    """Two branches that give the same answer are one rule."""
    if tree.children_left[node] < 0:
        yield bounds, int(tree.value[node].argmax())
        return
    feature, cut = int(tree.feature[node]), float(tree.threshold[node])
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


def judge_rules(actual: np.ndarray, ruled: np.ndarray, k: int) -> dict[str, np.ndarray]:
    pairs = crosstab(actual, ruled, (k, k))
    found, right = divide(pairs.diagonal(), pairs.sum(axis=1)), divide(pairs.diagonal(), pairs.sum(axis=0))
    passes = (np.minimum(found, right).round(2) >= USABLE) & (pairs.sum(axis=1) >= LEAST_TESTED)
    return {"tested": pairs.sum(axis=1), "rule_agreement": found, "rule_precision": right, "passes": passes}


def write_rules(grouping: Grouping) -> PlainRules:
    (table, labels), features, k = grouping.sample(SAMPLE), grouping.features, grouping.k
    held = stream(grouping.seed, "rules").permutation(len(table)) < HELD_OUT * len(table)
    model = DecisionTreeClassifier(
        max_depth=4 if k <= 5 else 6,
        max_leaf_nodes=2 * k + 2,
        # So no rule rests on a few members, or names a service that only a few used.
        min_samples_leaf=max(grouping.min_cell, 1),
        random_state=grouping.seed,
    ).fit(table[~held], labels[~held])
    # Agreement is measured after rounding, on the rules as they are printed.
    cost = len(features) + COST
    for node in np.flatnonzero(model.tree_.feature == cost):
        model.tree_.threshold[node] = float(f"{model.tree_.threshold[node]:.2g}")
    ruled = model.predict(table[held])
    fit = grouping.archetype_table(**judge_rules(labels[held], ruled, k))
    leaves = []
    for bounds, answer in _leaves(model.tree_, 0, {}):
        phrases = [_phrase(features[at], low, high, at == cost) for at, (low, high) in bounds.items()]
        leaves.append((model.classes_[answer], "; ".join(phrases) or "Every member"))
    groups, texts = zip(*sorted(leaves))
    rules = grouping.table().iloc[list(groups)].assign(rule=texts)
    return PlainRules(fit["passes"].all(), (ruled == labels[held]).mean(), rules, fit)
