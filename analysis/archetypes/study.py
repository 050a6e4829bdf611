"""Runs the archetype study: groups the members, then asks each question."""

from dataclasses import asdict, replace

import numpy as np

from analysis.archetypes.answer_key import compare_with_key
from analysis.archetypes.choices import compare_preparations
from analysis.archetypes.components import project
from analysis.archetypes.forecast.questions import look_ahead
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import describe_groups
from analysis.archetypes.membership import account_for_rows, count_members
from analysis.archetypes.model import MONTHS, MemberModel, feature_names, nearest, profiles, standardise
from analysis.archetypes.naming import apply_overrides, name_groups
from analysis.archetypes.results import ArchetypeResults
from analysis.archetypes.rules import write_rules
from analysis.archetypes.selection import Selection, choose_k
from analysis.archetypes.stability import check_stability
from analysis.archetypes.structure import check_structure
from analysis.inputs.encounters.book import Book
from analysis.progress import step
from schemas.archetypes import ArchetypeSettings


def group_members(book: Book, settings: ArchetypeSettings, min_cell: int) -> tuple[Grouping, Selection]:
    """The lesson's recipe. The groups run from cheapest to costliest, under the names that they earn."""
    year = book.this_year
    used = np.flatnonzero(year.counts.any(axis=1))
    categories = [book.categories[at] for at in used]
    table = profiles(year.counts[used], year.cost, year.active_months)
    points, mean, spread = standardise(np.log1p(table))
    selection, centres = choose_k(points, settings)
    labels = nearest(points, centres)
    sizes = np.bincount(labels)
    order = np.argsort(np.bincount(labels, year.cost) / sizes, kind="stable")
    centres, sizes, labels = centres[order], sizes[order], np.argsort(order).astype(np.int8)[labels]
    names = name_groups(centres, np.bincount(labels, table[:, MONTHS]) / sizes, feature_names(categories))
    numbers = (array.tolist() for array in (mean, spread, centres, sizes / sizes.sum()))
    model = MemberModel(year.period.setting, categories, names, *numbers)
    return Grouping(book, settings, min_cell, model, table, labels), selection


def find_archetypes(book: Book, settings: ArchetypeSettings, min_cell: int) -> ArchetypeResults:
    step("Clustering members")
    grouping, selection = group_members(book, settings, min_cell)
    earned = grouping.model.archetypes
    model = replace(grouping.model, archetypes=apply_overrides(earned, settings.names))
    grouping = replace(grouping, model=model)
    step("Testing the groups")
    structure, stability = check_structure(grouping), check_stability(grouping)
    step("Checking the next year")
    forecast = look_ahead(grouping)
    return ArchetypeResults(
        **vars(forecast) | {"model": asdict(model) | forecast.model},
        membership=count_members(grouping),
        reading=account_for_rows(book),
        selection=selection,
        groups=describe_groups(grouping, earned, stability),
        structure=structure,
        stability=stability,
        projection=project(grouping),
        sensitivity=compare_preparations(grouping),
        plain_rules=write_rules(grouping),
        answer_key=compare_with_key(grouping),
    )
