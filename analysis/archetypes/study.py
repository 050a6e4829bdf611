"""Runs the archetype study."""

import numpy as np
import pandas as pd

from analysis.archetypes import clustering, structure
from analysis.archetypes.choices import CHOSEN, COMPARED, compare_preparations
from analysis.archetypes.clustering import sample_rows
from analysis.archetypes.components import component_view
from analysis.archetypes.cover import history_table, missing_months, movement_table, standing
from analysis.archetypes.descriptives import book_summary, confusion_table, describe_features, profile_table
from analysis.archetypes.model import MONTHS, MemberModel, feature_names, nearest, profiles, standardise
from analysis.archetypes.naming import apply_overrides, name_groups
from analysis.archetypes.next_year import NO_TABLES, PREDICTION_SAMPLE, check_next_year
from analysis.archetypes.pricing import cluster_table
from analysis.archetypes.results import ArchetypeResults
from analysis.archetypes.rules import surrogate_rules
from analysis.archetypes.selection import choose_k
from analysis.inputs.encounters.book import Book
from analysis.inputs.ledger import UNITS
from analysis.parallel import single_threaded
from analysis.progress import step
from schemas.archetypes import ArchetypeSettings

# With less than a quarter of the next year, there is nothing to test against.
MOST_MISSING_MONTHS = 9
RULES_SAMPLE = 50_000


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
    centres, k_selection, picks = choose_k(points, settings)
    k = len(centres)
    labels = nearest(points, centres)
    size = np.bincount(labels, minlength=k)
    order = np.argsort(np.bincount(labels, book.cost[:, 0], k) / size, kind="stable")
    centres, size, labels = centres[order], size[order], np.argsort(order).astype(np.int8)[labels]
    earned = name_groups(centres, np.bincount(labels, table[:, MONTHS]) / size, features)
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
    verdict = structure.against_no_groups(table, book.amount_bands[kept], book.daily[str(year)], k, seed)
    truth = None if book.truth is None else book.truth.codes
    choices, scalings, agreement = compare_preparations(table, labels, truth, k, seed)
    rows = sample_rows(len(table), RULES_SAMPLE, seed)
    rules, clusters["rule_agreement"], rule_agreement = surrogate_rules(
        table[rows], labels[rows], features, names, min_cell, seed
    )
    percentile, described = describe_features(table, features, min_cell)
    by_archetype = profile_table(table, labels, model)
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
    summary = {
        "year": year,
        **book_summary(book),
        "k": k,
        **picks,
        **verdict,
        **outlook,
        "has_next_year": bool(has_next),
        "missing_months": missing,
        "high_percentile": percentile,
        "variance_explained": explained,
        "rule_agreement": rule_agreement,
        "limits": {"stable": structure.STABLE, "resamples": structure.RESAMPLES},
        "samples": {
            "starts": clustering.SAMPLE,
            "silhouette": clustering.SILHOUETTE_SAMPLE,
            "structure": structure.SAMPLE,
            "choices": COMPARED,
            "rules": RULES_SAMPLE,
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
        profiles=by_archetype,
        scalings=scalings,
        agreement=agreement,
        choices=choices,
        confusion=confusion_table(book.truth, labels, names),
        history=history_table(labels, history, names),
        movement=movement_table(movement, book.cost, book.members.months),
        contrast=contrast,
        rules=rules,
        reconciliation=book.ledgers["encounters"].reconciliation(UNITS),
        excluded=pd.concat([each.excluded_rows() for each in book.ledgers.values()], ignore_index=True),
        **view,
        **tables,
    )
