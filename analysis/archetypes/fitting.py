"""The lesson's recipe: profile each member, log, standardise, cluster, and name the groups."""

from dataclasses import dataclass, replace

import numpy as np

from analysis.archetypes.clustering import SAMPLE, sample_rows
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import (
    COST,
    MONTHS,
    MemberModel,
    cost_step,
    logged,
    nearest,
    profiles,
    standardise,
)
from analysis.archetypes.naming import RARE, apply_overrides, name_groups
from analysis.archetypes.selection import Selection, choose_k
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from schemas.archetypes import ArchetypeSettings


@dataclass(frozen=True)
class Fitted:
    grouping: Grouping
    selection: Selection
    # The names that the profiles earned, before the study's own replaced them.
    earned: list[str]


def months_needed(book: Book, settings: ArchetypeSettings) -> float:
    """`min_months`, in proportion if the year itself lacks some."""
    return settings.min_months * book.this_year.months_of_data / 12


def refuse_too_few(book: Book, settings: ArchetypeSettings) -> None:
    year, needed = book.this_year, months_needed(book, settings)
    rows = np.flatnonzero(year.months_covered >= needed)
    everyone, rows = len(rows) == len(year.cost), rows[sample_rows(len(rows), SAMPLE, settings.seed)]
    table = profiles(year.counts[:, rows], year.cost[rows], year.active_months[rows])
    distinct = len(np.unique(table, axis=0)) if table[:, COST].any() else min(len(rows), 1)
    if distinct < max(settings.k or 0, 3):
        who = "The members" if everyone else f"The members with at least {needed:g} months of cover"
        raise StudyError(
            f"{who} have only {distinct} distinct profiles in {year.period.label}, too few for "
            f"{settings.k or 'any'} archetypes.{'' if everyone else ' Check year, or lower min_months.'}"
        )


def group_members(book: Book, settings: ArchetypeSettings, min_cell: int) -> Fitted:
    """The groups run from cheapest to costliest."""
    year, needed = book.this_year, months_needed(book, settings)
    clustered = year.months_covered >= needed
    used = [at for at, counts in enumerate(year.counts) if counts[clustered].any()]
    table = profiles(year.counts[used], year.cost, year.active_months)
    own = table if clustered.all() else table[clustered]
    step = cost_step(own)
    points, mean, spread = standardise(logged(own, step))
    selection, centres = choose_k(points, settings)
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
    return Fitted(replace(unnamed, model=model), selection, earned)
