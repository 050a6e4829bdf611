"""The lesson's recipe: profile each member, log, standardise, choose k, cluster, and name the groups."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min, pairwise_distances_chunked
from sklearn.preprocessing import StandardScaler

from analysis.archetypes import grouping
from analysis.archetypes.grouping import COST, MONTHS, Grouping, MemberModel, logged, nearest, search
from analysis.archetypes.preparation import STARTS, Capped, cap_book, months_needed, profiles, sample_rows
from analysis.archetypes.structure import HALLMARK, MATERIAL, Evidence, place_members, smooth_books
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.statistics import divide, elbow
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.roles import BOOK, Estimate, Public, Table

# The elbow is sought up to the lesson's last k. If those have further groups, they are followed up to the
# finest, until so many steps in a row find no more.
LESSONS, FINEST, PATIENCE = 10, 16, 3
# A further group must stand well apart, with at most this share of borderline members. And it must have a
# service of its own, or cost so many times more or less than the elbow's groups say that its members do.
APART, COST_RATIO = 0.1, 2
SILHOUETTE_SAMPLE = 10_000
# Stands in a name for a service that few members used.
RARE = "Rare Service"
RESERVED = (grouping.SHORT_HISTORY, "No cover", "Withheld")
TAKEN = (*RESERVED, "Healthy", "Heavy-Use", "Chronic-Maintenance")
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
class Fitted:
    capped: Capped
    grouping: Grouping
    selection: Selection
    # The names that the profiles earned, before the study's own replaced them.
    earned: list[str]
    # Whether each archetype is real.
    judged: pd.DataFrame


def group_members(book: Book, settings: ArchetypeSettings, min_cell: int) -> Fitted:
    """The groups run from cheapest to costliest."""
    capped, needed = cap_book(book), months_needed(book, settings)
    year = capped.book.this_year
    clustered = year.months_covered >= needed
    users = np.array([np.count_nonzero(counts[clustered]) for counts in year.counts])
    used = np.flatnonzero(users)
    table = profiles(year.counts[used], year.cost, year.active_months)
    own = table if clustered.all() else table[clustered]
    step = float(np.median(own[own[:, COST] > 0, COST])) / grouping.STEPS_IN_MEDIAN
    scaler = StandardScaler(copy=False)
    points = scaler.fit_transform(logged(own, step))

    rows = sample_rows(len(own), 2 * STARTS, settings.seed)
    cost = year.service_cost[np.ix_(used, np.flatnonzero(clustered)[rows])].T
    simulated = smooth_books(own[rows, :COST], cost, year.monthly_counts.sum(axis=0), settings.seed)
    smooth = [[scaler.transform(logged(each, step)) for each in books] for books in simulated]
    evidence = Evidence(points[rows], own[rows, COST], smooth, min_cell)
    selection, centres = choose_k(points, evidence, settings.k, settings.seed)

    found = nearest(points, centres)
    sizes = np.bincount(found)
    order = np.argsort(np.bincount(found, year.cost[clustered]) / sizes, kind="stable")
    labels, categories = np.full(len(table), len(centres), np.int8), np.take(book.categories, used).tolist()
    labels[clustered] = np.argsort(order)[found]
    services = np.where(users[used] < min_cell, RARE, grouping.feature_names(categories)[:COST]).tolist()
    earned = name_groups(centres[order], (np.bincount(found, own[:, MONTHS]) / sizes)[order], services)
    model = MemberModel(
        year=year.period.setting,
        categories=categories,
        archetypes=apply_overrides(earned, settings.names),
        mean=scaler.mean_.tolist(),
        spread=scaler.scale_.tolist(),
        centres=centres[order].tolist(),
        shares=(sizes[order] / len(own)).tolist(),
        cost_unit=step,
        min_months=needed,
    )
    grouped = Grouping(capped.book, settings, min_cell, model, table, labels)
    return Fitted(capped, grouped, selection, earned, evidence.judge(centres[order]))


def choose_k(
    points: np.ndarray, evidence: Evidence, given: int | None, seed: int
) -> tuple[Selection, np.ndarray]:
    """The choice, and its centres. Unless `given`, it is the elbow, or a finer k with further groups."""

    def inertia(centres: np.ndarray) -> float:
        return float(np.sum(pairwise_distances_argmin_min(points, centres)[1] ** 2))

    distinct = len(np.unique(points[sample_rows(len(points), STARTS, seed)], axis=0))
    usual, total = range(2, min(LESSONS + 1, distinct)), inertia(np.zeros_like(points[:1]))
    ks = sorted({*usual, given or 2})
    fits = dict(zip(ks, fit_each(lambda k: search(points, k, seed), ks)))
    inertias = dict(zip(ks, fit_each(inertia, fits.values())))
    finest = bend = elbow([1, *usual], [total, *(inertias[k] for k in usual)])
    further = {k: _further_groups(evidence, fits[k], fits[bend]) if k > bend else 0 for k in ks}
    for k in range(bend + 1, min(FINEST + 1, distinct)) if any(further.values()) and not given else ():
        if k > max(finest, LESSONS - 1) + PATIENCE:
            break
        if k not in fits:
            fits[k] = search(points, k, seed)
            inertias[k], further[k] = inertia(fits[k]), _further_groups(evidence, fits[k], fits[bend])
        # At the first k that has a group, a resample often loses it, so the next is better if it keeps it.
        if further[k] and (further[k], further[k - 1]) > (further[finest], further.get(finest - 1, 0)):
            finest = k
    k = given or finest
    if len(points) > STARTS:
        fits[k] = _refine(points, fits[k], seed)
        inertias[k] = inertia(fits[k])
    sample = points[sample_rows(len(points), SILHOUETTE_SAMPLE, seed)]
    scores = silhouettes(sample, [nearest(sample, centres) for centres in fits.values()])
    table = pd.DataFrame(zip(fits, inertias.values(), scores, further.values()), columns=list(CURVES))
    return Selection(k, given is not None, bend, table["k"][np.argmax(scores)], total, table), fits[k]


def _further_groups(evidence: Evidence, centres: np.ndarray, at_elbow: np.ndarray) -> int:
    by_elbow = pd.Series(evidence.cost).groupby(nearest(evidence.points, at_elbow)).transform("mean")
    placed = place_members(evidence.points, centres).assign(cost=evidence.cost, expected=by_elbow, members=1)
    groups = placed.groupby("label").sum().reindex(range(len(centres)))
    costs = groups[["cost", "expected"]]
    further = (
        ((costs.max(axis=1) >= COST_RATIO * costs.min(axis=1)) | (centres[:, :COST].max(axis=1) >= HALLMARK))
        & (groups["borderline"] <= APART * groups["members"])
        & (groups["cost"] >= MATERIAL * evidence.cost.sum())
        & (groups["members"] >= evidence.min_cell)
    )
    return int((further & evidence.judge(centres)["is_real"]).sum()) if further.any() else 0


def _refine(points: np.ndarray, centres: np.ndarray, seed: int) -> np.ndarray:
    """The chosen k on a large book. One sample can rank two close optima wrongly, so several compete."""
    k, judges = len(centres), points[sample_rows(len(points), 5 * STARTS, seed)]
    starts = [centres, *(search(points, k, seed + run, starts=5) for run in (1, 2, 3))]
    rivals = fit_each(lambda start: KMeans(k, init=start).fit(judges), starts)
    best = min(rivals, key=lambda rival: rival.inertia_)
    return np.asarray(KMeans(k, init=best.cluster_centers_).fit(points).cluster_centers_)


def silhouettes(points: np.ndarray, labelings: list[np.ndarray]) -> list[float]:
    """The mean silhouette of several labelings. scikit-learn would work out the distances again for each."""
    groups, scores = [pd.get_dummies(labels).to_numpy(float) for labels in labelings], []
    every = np.hstack(groups)
    totals = np.vstack([each @ every for each in pairwise_distances_chunked(points, working_memory=16)])
    for inside, sums in zip(groups, np.hsplit(totals, np.cumsum([each.shape[1] for each in groups]))):
        means = divide(sums, inside.sum(axis=0) - inside)
        own, other = means[inside == 1], np.fmin.reduce(np.where(inside, np.nan, means), axis=1)
        scores.append(float(divide(other - own, np.maximum(own, other), 0).mean()))
    return scores


def name_groups(z: np.ndarray, months: np.ndarray, services: list[str]) -> list[str]:
    """`z` are the groups' centres. They are on logs, so one huge claim renames nothing."""
    k, names = len(z), {}
    cheapest, costliest, peak = int(z[:, COST].argmin()), int(z[:, COST].argmax()), z[:, :COST].max(axis=1)
    if z[cheapest].max() < 0.1 and z[cheapest, COST] < -0.3:
        names[cheapest] = "Healthy"
    # One service that far outweighs the rest names the costliest group too.
    is_broad = peak[costliest] < max(HALLMARK, 3 * np.sort([0, *z[costliest, :COST]])[-2])
    if is_broad and peak[costliest] >= 1 and z[costliest, COST] >= 0.6 and z[costliest, MONTHS] > 0.2:
        names[costliest] = "Heavy-Use"
    is_steady = (months >= 8) & (z[:, MONTHS] > 0.2) & (peak < 1.5)
    if steady := [group for group in range(k) if is_steady[group] and group not in names]:
        names[max(steady, key=lambda group: months[group] - 2 * peak[group])] = "Chronic-Maintenance"
    for group in (group for group in range(k) if group not in names):
        names[group] = next(name for name in _descriptions(z[group], services) if name not in names.values())
    return [names[group] for group in range(k)]


def _descriptions(z: np.ndarray, services: list[str]) -> list[str]:
    """From the shortest to the most specific."""
    order = np.argsort(-z[:COST], kind="stable")
    names, levels = [services[at][:40] for at in order], z[order]
    if levels[0] >= 0.5:
        options = [names[0] if levels[0] >= HALLMARK and names[0] not in TAKEN else f"High {names[0]}"]
        if len(order) > 1 and levels[1] >= 0.3 and names[1] != RARE:
            options.append(f"{options[0]} and {names[1]}")
    else:
        options = ["Light Use" if z[MONTHS] < -0.25 else "Moderate Use"]
    if levels[-1] <= -0.3 and names[-1] != RARE:
        options.append(f"{options[0]}, Low {names[-1]}")
    return [*options, f"{options[0]}, Higher Cost", *(f"{options[0]}, Tier {n} Cost" for n in range(3, 22))]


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
