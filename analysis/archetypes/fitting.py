"""The lesson's recipe: profile each member, log, standardise, choose k, cluster, and name the groups."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes import clustering
from analysis.archetypes.clustering import Fit
from analysis.archetypes.eligibility import SAMPLE, months_needed, sample_rows
from analysis.archetypes.grouping import (
    COST,
    MONTHS,
    SHORT_HISTORY,
    Grouping,
    MemberModel,
    cost_step,
    logged,
    nearest,
    profiles,
    standardise,
)
from analysis.archetypes.structure import MATERIAL, judge_groups, place_members, smooth_books
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.statistics import elbow
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.roles import BOOK, Estimate, Public, Table

# Stands in a name for a service that few members used.
RARE = "Rare Service"
# A service names an archetype whose centre is this many standard deviations above the mean on it.
HALLMARK = 4
RESERVED = (SHORT_HISTORY, "No cover", "Withheld")
TAKEN = (*RESERVED, "Healthy", "Heavy-Use", "Chronic-Maintenance")
# If it has further groups, they are followed up to this k, until so many steps in a row find no more.
FINEST, PATIENCE = 16, 3
# A further group must stand well apart, with at most this share of borderline members. And it must have a
# service of its own, or cost so many times more or less than the elbow's groups say that its members do.
APART, COST_RATIO = 0.1, 2
SILHOUETTE_SAMPLE = 10_000


def name_groups(z: np.ndarray, months: np.ndarray, features: list[str]) -> list[str]:
    """`z` are the groups' centres. They are on logs, so one huge claim renames nothing."""
    k, names = len(z), {}
    cheapest, costliest, peak = int(z[:, COST].argmin()), int(z[:, COST].argmax()), z[:, :COST].max(axis=1)
    if z[cheapest].max() < 0.1 and z[cheapest, COST] < -0.3:
        names[cheapest] = "Healthy"
    # One service that far outweighs the rest names the costliest group too.
    is_broad = peak[costliest] < max(HALLMARK, 3 * np.sort([0, *z[costliest, :COST]])[-2])
    if is_broad and peak[costliest] >= 1 and z[costliest, COST] >= 0.6 and z[costliest, MONTHS] > 0.2:
        names[costliest] = "Heavy-Use"
    steady = [
        g for g in range(k) if g not in names and months[g] >= 8 and z[g, MONTHS] > 0.2 and peak[g] < 1.5
    ]
    if steady:
        names[max(steady, key=lambda group: months[group] - 2 * peak[group])] = "Chronic-Maintenance"
    for group in (group for group in range(k) if group not in names):
        names[group] = next(name for name in _descriptions(z[group], features) if name not in names.values())
    return [names[group] for group in range(k)]


def _descriptions(z: np.ndarray, features: list[str]) -> list[str]:
    """From the shortest to the most specific."""
    order = np.argsort(-z[:COST], kind="stable")
    top, bottom = (features[at][:40] for at in order[[0, -1]])
    if z[order[0]] >= 0.5:
        options = [top if z[order[0]] >= HALLMARK and top not in TAKEN else f"High {top}"]
        if len(order) > 1 and z[order[1]] >= 0.3 and features[order[1]] != RARE:
            options.append(f"{options[0]} and {features[order[1]][:40]}")
    else:
        options = ["Light Use" if z[MONTHS] < -0.25 else "Moderate Use"]
    if z[order[-1]] <= -0.3 and bottom != RARE:
        options.append(f"{options[0]}, Low {bottom}")
    ranks = [f"{options[0]}, {'Higher ' if n == 1 else f'Tier {n + 1} '}Cost" for n in range(1, 21)]
    return options + ranks


def apply_overrides(names: list[str], overrides: dict[str, str]) -> list[str]:
    wanted = {fold(ours): theirs for ours, theirs in overrides.items()}
    if unknown := [ours for ours in overrides if fold(ours) not in map(fold, names)]:
        raise StudyError(
            f"study.yml, archetypes.names: no archetype is called {' or '.join(unknown)}. "
            f"This data gives: {'; '.join(names)}."
        )
    renamed = [wanted.get(fold(name), name) for name in names]
    if len(set(map(fold, renamed))) < len(renamed):
        raise StudyError("study.yml, archetypes.names: two archetypes would share a name.")
    if taken := [name for name in renamed if fold(name) in map(fold, RESERVED)]:
        raise StudyError(f"study.yml, archetypes.names: the report uses the name {taken[0]}. Choose another.")
    return renamed


# The lesson's range, in which the elbow is sought.
K_RANGE = range(2, 11)
CURVES = {
    "k": Public("The number of groups"),
    "inertia": Estimate("The total squared distance from members to their centres"),
    "silhouette": Estimate("How much closer members are to their own group than to the next", step=0.001),
    "further_groups": Public("Real groups that matter and stand apart, and that the elbow's do not have"),
}


@dataclass(frozen=True)
class Selection(Answer):
    k: Annotated[int, Public("The number of archetypes")]
    k_is_set: Annotated[bool, Public("The study set it")]
    elbow_k: Annotated[int, Public("The number at the elbow")]
    silhouette_k: Annotated[int, Public("The number with the best silhouette")]
    total_inertia: Annotated[float, Estimate("The inertia of one group")]
    k_selection: Annotated[pd.DataFrame, Table("The fit of each number of groups", CURVES, of=BOOK)]


@dataclass(frozen=True)
class Evidence:
    """The members on whom groups are judged, and the books with no groups that they are set against."""

    points: np.ndarray
    cost: np.ndarray
    smooth: list[list[np.ndarray]]
    min_cell: int

    def further_groups(self, centres: np.ndarray, at_elbow: np.ndarray) -> int:
        placed, k = place_members(self.points, centres), len(centres)
        labels = placed["label"].to_numpy()
        sizes, cost = np.bincount(labels, minlength=k), np.bincount(labels, self.cost, k)
        by_elbow = pd.Series(self.cost).groupby(nearest(self.points, at_elbow)).transform("mean")
        expected = np.bincount(labels, by_elbow, k)
        differs = np.maximum(cost, expected) >= COST_RATIO * np.minimum(cost, expected)
        further = (
            (differs | (centres[:, :COST].max(axis=1) >= HALLMARK))
            & (np.bincount(labels, placed["borderline"], k) <= APART * sizes)
            & (cost >= MATERIAL * cost.sum())
            & (sizes >= self.min_cell)
        )
        if further.any():
            further &= judge_groups(self.points, centres, self.smooth)["is_real"].to_numpy()
        return int(further.sum())


def choose_k(
    points: np.ndarray, evidence: Evidence, settings: ArchetypeSettings
) -> tuple[Selection, np.ndarray]:
    """The choice, and its centres. It is the elbow, unless a finer k has further groups."""
    seed = settings.seed
    sample = points[sample_rows(len(points), clustering.SAMPLE, seed)]
    distinct, sampled = len(np.unique(sample, axis=0)), len(sample) < len(points)
    fits: dict[int, Fit] = {}

    def fit(k: int) -> Fit:
        found = clustering.search(sample, k, seed)
        return clustering.polish(points, found.centres, steps=1) if sampled else found

    def fit_all(ks: Iterable[int]) -> list[int]:
        wanted = sorted({k for k in ks if k < distinct or k == settings.k}, reverse=True)
        fits.update(zip(wanted, fit_each(fit, wanted)))
        return wanted[::-1]

    usual = [k for k in fit_all([*K_RANGE, settings.k or 2]) if k in K_RANGE and k < distinct]
    total = float(np.einsum("ij,ij->", points, points))
    bend = elbow([1, *usual], [total, *(fits[k].inertia for k in usual)])
    further, finest = {bend: 0}, bend
    for each in range(bend + 1, FINEST + 1):
        is_wanted = not settings.k and finest > bend and each <= max(finest, K_RANGE[-1] - 1) + PATIENCE
        if each not in fits and not (is_wanted and fit_all([each])):
            continue
        further[each] = evidence.further_groups(fits[each].centres, fits[bend].centres)
        # At the first k that has a group, a resample often loses it, so the next is better if it keeps it.
        is_better = (further[each], further.get(each - 1, 0)) > (further[finest], further.get(finest - 1, 0))
        if further[each] and is_better and (each in K_RANGE or is_wanted):
            finest = each
    k = settings.k or finest
    if sampled:
        fits[k] = clustering.settle(points, fits[k].centres, seed)
    rows, ks = sample_rows(len(points), SILHOUETTE_SAMPLE, seed), sorted(fits)
    scores = clustering.silhouettes(points[rows], [fits[each].labels[rows] for each in ks])
    table = pd.DataFrame({"k": ks, "inertia": [fits[each].inertia for each in ks], "silhouette": scores})
    table["further_groups"] = [further.get(each, 0) for each in ks]
    return Selection(k, settings.k is not None, bend, ks[np.argmax(scores)], total, table), fits[k].centres


@dataclass(frozen=True)
class Fitted:
    grouping: Grouping
    selection: Selection
    # The names that the profiles earned, before the study's own replaced them.
    earned: list[str]
    # Whether each archetype is real, from `judge_groups`.
    judged: pd.DataFrame


def group_members(book: Book, settings: ArchetypeSettings, min_cell: int) -> Fitted:
    """`book` is capped already. The groups run from cheapest to costliest."""
    year, needed = book.this_year, months_needed(book, settings)
    clustered = year.months_covered >= needed
    used = [at for at, counts in enumerate(year.counts) if counts[clustered].any()]
    table = profiles(year.counts[used], year.cost, year.active_months)
    own = table if clustered.all() else table[clustered]
    step = cost_step(own)
    points, mean, spread = standardise(logged(own, step))
    rows = sample_rows(len(own), 2 * SAMPLE, settings.seed)
    cost = year.service_cost[np.ix_(used, np.flatnonzero(clustered)[rows])].T
    simulated = smooth_books(own[rows, :COST], cost, year.monthly_counts.sum(axis=0), settings.seed)
    smooth = [[(logged(each, step) - mean) / spread for each in books] for books in simulated]
    evidence = Evidence(points[rows], own[rows, COST], smooth, min_cell)
    selection, centres = choose_k(points, evidence, settings)
    found = nearest(points, centres)
    sizes = np.bincount(found)
    order = np.argsort(np.bincount(found, year.cost[clustered]) / sizes, kind="stable")
    labels = np.full(len(table), len(centres), np.int8)
    labels[clustered] = np.argsort(order)[found]
    model = MemberModel(
        year=year.period.setting,
        categories=[book.categories[at] for at in used],
        archetypes=[str(place) for place in order],
        mean=mean.tolist(),
        spread=spread.tolist(),
        centres=centres[order].tolist(),
        shares=(sizes[order] / sizes.sum()).tolist(),
        cost_unit=step,
        min_months=needed,
    )
    unnamed = Grouping(book, settings, min_cell, model, table, labels)
    months = (np.bincount(found, own[:, MONTHS]) / sizes)[order]
    earned = name_groups(centres[order], months, np.where(unnamed.rare, RARE, unnamed.features).tolist())
    model = replace(model, archetypes=apply_overrides(earned, settings.names))
    judged = judge_groups(evidence.points, centres[order], smooth)
    return Fitted(replace(unnamed, model=model), selection, earned, judged)
