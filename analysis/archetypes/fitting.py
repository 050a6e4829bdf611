"""The lesson's recipe: profile each member, log, standardise, cluster, and name the groups."""

from dataclasses import dataclass, replace

import numpy as np

from analysis.archetypes.eligibility import months_needed
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import (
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
from analysis.inputs.encounters.book import Book
from schemas.archetypes import ArchetypeSettings


@dataclass(frozen=True)
class Fitted:
    grouping: Grouping
    selection: Selection
    # The names that the profiles earned, before the study's own replaced them.
    earned: list[str]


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
