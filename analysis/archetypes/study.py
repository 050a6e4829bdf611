"""Runs the archetype study."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes import clustering, structure
from analysis.archetypes.choices import CHOSEN, COMPARED, compare_preparations
from analysis.archetypes.clustering import Fit, crosstab, sample_rows
from analysis.archetypes.components import component_view
from analysis.archetypes.cover import history_table, missing_months, movement_table, standing
from analysis.archetypes.model import MONTHS, MemberModel, feature_names, nearest, profiles, standardise
from analysis.archetypes.naming import apply_overrides, name_groups
from analysis.archetypes.next_year import NO_TABLES, PREDICTION_SAMPLE, check_next_year
from analysis.archetypes.pricing import cluster_table, high_quantile
from analysis.archetypes.results import ArchetypeResults
from analysis.archetypes.rules import surrogate_rules
from analysis.errors import StudyError
from analysis.inputs.book import Book
from analysis.inputs.ledger import UNITS, USED
from analysis.inputs.tally import BAND_AMOUNTS
from analysis.parallel import fit_each, single_threaded
from analysis.progress import step
from schemas.settings import ArchetypeSettings

# With less than a quarter of the next year, there is nothing to test against.
MOST_MISSING_MONTHS = 9


def find_archetypes(book: Book, settings: ArchetypeSettings, min_cell: int) -> ArchetypeResults:
    with single_threaded():
        return _find_archetypes(book, settings, min_cell)


def _find_archetypes(book: Book, settings: ArchetypeSettings, min_cell: int) -> ArchetypeResults:
    seed, year = settings.seed, settings.year
    kept = np.flatnonzero(book.amount_bands.any(axis=1))
    categories = [book.categories[at] for at in kept]
    features = feature_names(categories)
    table = profiles(book.counts[kept, :, 0], book.cost[:, 0], book.active_months[:, 0])
    points, mean, spread = standardise(np.log1p(table))

    step("Clustering members")
    centres, k_selection, picks = _choose_k(points, settings)
    k = len(centres)
    labels = nearest(points, centres)
    size = np.bincount(labels, minlength=k)
    order = np.argsort(np.bincount(labels, book.cost[:, 0], k) / size, kind="stable")
    centres, size, labels = centres[order], size[order], np.argsort(order).astype(np.int8)[labels]
    totals = np.column_stack([np.bincount(labels, column, k) for column in table.T])
    users = np.column_stack([np.bincount(labels[column > 0], minlength=k) for column in table.T])
    earned = name_groups(centres, totals[:, MONTHS] / size, features)
    names = apply_overrides(earned, settings.names)
    model = MemberModel(
        year,
        categories,
        names,
        mean.tolist(),
        spread.tolist(),
        centres.tolist(),
        (size / size.sum()).tolist(),
    )

    step("Testing the groups")
    clusters = cluster_table(book.cost, book.uncovered_cost, book.members.months, labels, names)
    clusters["profile_name"], clusters["stability"] = earned, structure.stability(points, labels, k, seed)
    view, explained = component_view(points, labels, centres, names, seed)
    clusters[["first_component", "second_component"]] = view.pop("centres")
    contrast = structure.distance_contrast(points, seed)
    del points
    daily = book.daily[str(year)]
    monthly = daily.groupby(daily.index.month).sum().to_numpy()
    quantiles = (np.arange(2000) + 0.5) / 2000
    prices = [
        BAND_AMOUNTS[np.searchsorted(bands.cumsum() / bands.sum(), quantiles)]
        for bands in book.amount_bands[kept]
    ]
    verdict = structure.against_no_groups(table, prices, monthly / monthly.sum(), k, seed)
    truth = None if book.truth is None else book.truth.codes
    choices, scalings, agreement = compare_preparations(table, labels, truth, k, seed)
    rows = sample_rows(len(table), 50_000, seed)
    rules, clusters["rule_agreement"], rule_agreement = surrogate_rules(
        table[rows], labels[rows], features, names, min_cell, seed
    )
    percentile, described = _describe(table, features, min_cell)
    del table

    step("Checking the next year")
    missing = [missing_months(book.daily[str(y)]) for y in (year, year + 1)]
    has_next = book.cost[:, 1].sum() > 0 and len(missing[1]) <= MOST_MISSING_MONTHS
    tables, outlook = NO_TABLES, {"adds_prediction": None}
    if has_next:
        tables, outlook = check_next_year(book, kept, labels, model, settings, min_cell, not any(missing))
    if missing[1]:
        # Part of a year must never be read as a year.
        clusters["next_mean_so_far"] = clusters["next_mean"].where(pd.Series(has_next, clusters.index))
        clusters[
            ["next_mean", "next_median", "next_cost_per_member_month", "next_covered_cost_per_member_month"]
        ] = np.nan

    history, movement = standing(book.members, year, 24 - len(missing[1]))
    ledger = book.ledgers["encounters"]
    by_feature = pd.MultiIndex.from_product([names, features], names=["archetype", "feature"])
    summary = {
        "year": year,
        "members": len(labels),
        "encounters": ledger.rows[USED],
        "total_allowed": ledger.quantity[USED] / UNITS,
        "k": k,
        **picks,
        **verdict,
        **outlook,
        "has_next_year": bool(has_next),
        "next_year_claimants": int((book.active_months[:, 1] > 0).sum()),
        "missing_months": missing,
        "cover_from": book.members.cover_from,
        "next_cover_assumed": book.members.next_cover_assumed,
        "members_without_encounters": int((book.active_months[:, 0] == 0).sum()),
        "members_with_negative_total": int((book.cost[:, 0] < 0).sum()),
        "summed_repeats": book.summed_repeats,
        "excluded_member_rows": sum(map(len, book.ledgers["members"].excluded)),
        "high_percentile": percentile,
        "variance_explained": explained,
        "rule_agreement": rule_agreement,
        "limits": {"stable": structure.STABLE, "resamples": structure.RESAMPLES},
        "samples": {
            "starts": clustering.SAMPLE,
            "silhouette": clustering.SILHOUETTE_SAMPLE,
            "structure": structure.SAMPLE,
            "choices": COMPARED,
            "rules": 50_000,
            "prediction": PREDICTION_SAMPLE,
        },
    }
    if truth is not None:
        summary["ari"] = float(agreement.set_index(["first", "second"])["ari"][CHOSEN, "Answer key"])
    return ArchetypeResults(
        summary=summary,
        model=model.to_dict(),
        clusters=clusters,
        labels=pd.DataFrame(
            {
                "member_id": book.members.table["member_id"],
                "archetype": pd.Categorical.from_codes(labels, names),
            }
        ),
        k_selection=k_selection,
        features=described,
        profiles=pd.DataFrame(
            {"z": centres.ravel(), "mean": (totals / size[:, None]).ravel(), "users": users.ravel()},
            by_feature,
        ).reset_index(),
        scalings=scalings,
        agreement=agreement,
        choices=choices,
        confusion=_confusion(book.truth, labels, names),
        history=history_table(labels, history, names),
        movement=movement_table(movement, book.cost, book.members.months),
        contrast=contrast,
        rules=rules,
        reconciliation=ledger.reconciliation(UNITS),
        excluded=pd.concat([each.excluded_rows() for each in book.ledgers.values()], ignore_index=True),
        **view,
        **tables,
    )


def _choose_k(
    points: np.ndarray, settings: ArchetypeSettings
) -> tuple[np.ndarray, pd.DataFrame, dict[str, Any]]:
    seed = settings.seed
    sample = points[sample_rows(len(points), clustering.SAMPLE, seed)]
    distinct = len(np.unique(sample, axis=0))
    if distinct < max(settings.k or 0, 3):
        raise StudyError(
            f"The members have only {distinct} distinct profiles in {settings.year}, "
            f"too few for {settings.k or 'any'} archetypes."
        )
    ks = sorted({*(k for k in clustering.K_RANGE if k < distinct), *([settings.k] if settings.k else [])})
    sampled = len(sample) < len(points)

    def fit(k: int) -> Fit:
        found = clustering.search(sample, k, seed)
        return clustering.polish(points, found.centres, steps=2) if sampled else found

    fits = dict(zip(ks[::-1], fit_each(fit, ks[::-1])))
    curve = pd.Series(
        {1: float(np.einsum("ij,ij->", points, points))} | {k: fits[k].inertia for k in ks if k <= 10}
    )
    elbow = clustering.elbow(curve)
    k = settings.k or elbow
    fits[k] = clustering.settle(points, fits[k].centres, seed) if sampled else fits[k]
    rows = sample_rows(len(points), clustering.SILHOUETTE_SAMPLE, seed)
    scores = clustering.silhouettes(points[rows], [fits[each].labels[rows] for each in ks])
    table = pd.DataFrame({"k": ks, "inertia": [fits[each].inertia for each in ks], "silhouette": scores})
    picks = {
        "k_is_set": settings.k is not None,
        "elbow_k": elbow,
        "silhouette_k": ks[np.argmax(scores)],
        "total_inertia": curve[1],
    }
    return fits[k].centres, table, picks


def _describe(table: np.ndarray, features: list[str], min_cell: int) -> tuple[int, pd.DataFrame]:
    percentile, high = high_quantile(table, min_cell)
    return percentile, pd.DataFrame(
        {
            "feature": features,
            "mean": table.mean(axis=0),
            "median": [np.median(column) for column in table.T],
            "high": high,
            "maximum": table.max(axis=0),
            "users": np.count_nonzero(table, axis=0),
        }
    )


def _confusion(truth: pd.Categorical | None, labels: np.ndarray, names: list[str]) -> pd.DataFrame:
    if truth is None:
        return pd.DataFrame(columns=["truth", "archetype", "members"])
    known = truth.codes >= 0
    counts = crosstab(truth.codes[known], labels[known], (len(truth.categories), len(names)))
    # Ordered so that the agreement falls on the diagonal.
    order = np.argsort(counts.argmax(axis=1), kind="stable")
    index = pd.MultiIndex.from_product([truth.categories[order], names], names=["truth", "archetype"])
    return pd.DataFrame({"members": counts[order].ravel()}, index).reset_index()
