"""Three checks on the archetypes: other preparations, an underwriter's rules, and the answer key."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from analysis.archetypes.grouping import COST, Grouping, by_archetype, crosstab, logged, nearest, search
from analysis.results import Answer
from analysis.statistics import divide, significant, stream
from schemas.roles import BOOK, Count, Estimate, Label, Public, Table, ratio

RAW, STANDARDISED, CHOSEN = "Raw values", "Standardised", "Logged and standardised"
SCALINGS = [RAW, STANDARDISED, CHOSEN]
# The share of members who must move for a choice to matter.
MANY_MOVED = 0.1
# Rules are written on at most so many members, and tried on this share of them.
RULED, HELD_OUT = 50_000, 0.3
# An archetype's rules must find this share of its held-out members, and be right as often.
USABLE = 0.8
# Fewer held-out members than this could pass by luck.
LEAST_TESTED = 11
CHOICES = {
    "choice": Public("What was clustered instead"),
    "members": Count("The members clustered"),
    "moved": Count("Those who change group"),
    "share_moved": ratio("Their share", "moved", "members"),
}
SIZES = {"preparation": Public("The scaling"), "rank": Public("By size"), "members": Count("Members")}
AGREEMENT = {"preparation": SIZES["preparation"], "ari": Estimate("Its adjusted Rand index", step=0.01)}


@dataclass(frozen=True)
class Sensitivity(Answer):
    choices_matter: Annotated[bool, Public("A reasonable change of method moves many members")]
    worst_choice: Annotated[str, Public("The one that moves most")]
    choices: Annotated[pd.DataFrame, Table("The members that each choice moves", CHOICES)]
    scalings: Annotated[pd.DataFrame, Table("The sizes of the groups under each scaling", SIZES)]
    agreement: Annotated[pd.DataFrame, Table("Each scaling against the answer key", AGREEMENT, of=BOOK)]


def _preparations(grouping: Grouping) -> Iterator[tuple[str, np.ndarray]]:
    """One at a time, since each is as large as the book."""
    table, step = grouping.sample()[0], grouping.model.cost_unit
    yield RAW, table / np.append(np.ones(table.shape[1] + COST), [step, 1])
    yield STANDARDISED, StandardScaler().fit_transform(table)
    pca = PCA(svd_solver="covariance_eigh")
    points = pca.fit_transform(grouping.model.scale(table))
    kept = max(2, np.searchsorted(pca.explained_variance_ratio_.cumsum(), 0.8) + 1)
    yield "Principal components (80% of variance)", points[:, :kept]
    yield "Without the cost feature", np.delete(grouping.model.scale(table), COST, axis=1)
    coarse = logged(table, 10 * step)
    yield "Cost in steps ten times as large", StandardScaler(copy=False).fit_transform(coarse)


def count_movers(first: np.ndarray, second: np.ndarray, k: int) -> int:
    """The members in another group, once the groups are paired as well as they can be."""
    table = crosstab(first, second, k, k)
    return int(len(first) - table[linear_sum_assignment(-table)].sum())


def compare_preparations(grouping: Grouping) -> Sensitivity:
    chosen, k, seed = grouping.labels[grouping.clustered], grouping.k, grouping.settings.seed
    labels = {name: nearest(points, search(points, k, seed)) for name, points in _preparations(grouping)}
    moved = pd.Series({name: count_movers(chosen, other, k) for name, other in labels.items()})
    shares, labels[CHOSEN] = moved / len(chosen), chosen
    choices = pd.DataFrame(zip(moved.index, repeat(len(chosen)), moved, shares), columns=list(CHOICES))
    sizes = {name: np.sort(np.bincount(labels[name], minlength=k))[::-1] for name in SCALINGS}
    ranked = [(name, rank, size) for name in SCALINGS for rank, size in enumerate(sizes[name], 1)]
    key, agreement = grouping.book.truth, []
    if key is not None and (known := (truth := key.codes[grouping.clustered]) >= 0).any():
        agreement = [(name, adjusted_rand_score(truth[known], labels[name][known])) for name in SCALINGS]
    worst = shares.drop(RAW).idxmax()
    tables = pd.DataFrame(ranked, columns=list(SIZES)), pd.DataFrame(agreement, columns=list(AGREEMENT))
    return Sensitivity(shares[worst] >= MANY_MOVED, worst, choices, *tables)


RULES = by_archetype("The archetypes as rules", rule=Public("Conditions that must all hold", of="members"))
RULE_FIT = by_archetype(
    "How well the rules find each archetype",
    tested=Count("Those held out", of="members"),
    rule_agreement=Estimate("The share of its held-out members that its rules find", step=0.01, of="tested"),
    rule_precision=Estimate("The share of those whom they find who belong to it", step=0.01, of="tested"),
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
    pairs = crosstab(actual, ruled, k, k)
    found, right = divide(pairs.diagonal(), pairs.sum(axis=1)), divide(pairs.diagonal(), pairs.sum(axis=0))
    passes = (np.minimum(found, right).round(2) >= USABLE) & (pairs.sum(axis=1) >= LEAST_TESTED)
    return {"tested": pairs.sum(axis=1), "rule_agreement": found, "rule_precision": right, "passes": passes}


def write_rules(grouping: Grouping) -> PlainRules:
    (table, labels), features, k = grouping.sample(RULED), grouping.features, grouping.k
    held = stream(grouping.settings.seed, "rules").permutation(len(table)) < HELD_OUT * len(table)
    model = DecisionTreeClassifier(
        max_depth=4 if k <= 5 else k,
        max_leaf_nodes=2 * k + 2,
        # So no rule rests on a few members, or names a service that only a few used.
        min_samples_leaf=max(grouping.min_cell, 1),
        random_state=grouping.settings.seed,
    ).fit(table[~held], labels[~held])
    # Agreement is measured after rounding, on the rules as they are printed.
    cost = len(features) + COST
    for node in np.flatnonzero(model.tree_.feature == cost):
        model.tree_.threshold[node] = significant(model.tree_.threshold[node], 2)
    ruled = model.predict(table[held])
    fit = grouping.archetype_table(**judge_rules(labels[held], ruled, k))
    leaves = []
    for bounds, answer in _leaves(model.tree_, 0, {}):
        phrases = [_phrase(features[at], low, high, at == cost) for at, (low, high) in bounds.items()]
        leaves.append((model.classes_[answer], "; ".join(phrases) or "Every member"))
    groups, texts = zip(*sorted(leaves))
    rules = grouping.table().iloc[list(groups)].assign(rule=texts)
    return PlainRules(fit["passes"].all(), (ruled == labels[held]).mean(), rules, fit)


CONFUSION = {"truth": Label("The key's group"), "archetype": Public("Found"), "members": Count("Members")}


@dataclass(frozen=True)
class AnswerKey(Answer):
    ari: Annotated[float, Estimate("The adjusted Rand index against the answer key", step=0.01)]
    confusion: Annotated[pd.DataFrame, Table("Members by key and archetype", CONFUSION, keys="archetype")]


def compare_with_key(grouping: Grouping) -> AnswerKey | None:
    key = grouping.book.truth
    if key is None or not (known := (key.codes >= 0) & grouping.clustered).any():
        return None
    table = grouping.count_by("truth", key)[list(CONFUSION)]
    table = table[table["archetype"].isin(grouping.model.archetypes)].sort_values("truth", kind="stable")
    table = table[table.groupby("truth")["members"].transform("any")]
    # Ordered so that the agreement falls on the diagonal.
    commonest = table.groupby("truth")["members"].transform(pd.Series.argmax)
    ari = adjusted_rand_score(key.codes[known], grouping.labels[known])
    return AnswerKey(ari, table.iloc[commonest.argsort(kind="stable")])
