"""Scores any book by a stored model, and says what is new in it."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import COST, MemberModel
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from analysis.rating.rating_model import RatingModel
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold

# A feature's mean, in the study's standard deviations; and the population stability index of the shares.
FEATURE_DRIFT, SHARE_DRIFT = 0.25, 0.1


def score(stored: dict[str, Any], book: Book, settings: ArchetypeSettings) -> tuple[pd.DataFrame, list[str]]:
    """A row for each member, and notes for the analyst."""
    model, year = MemberModel.from_dict(stored), book.this_year
    profiles = model.profiles(year, book.categories)
    grouping = Grouping(book, settings, 0, model, profiles, model.assign(profiles, year.months_covered))
    if not grouping.clustered.any():
        raise StudyError(
            f"No member has {model.min_months:g} months of cover with data in {year.period.label}. "
            "Give year as the first day of the latest twelve months with data, such as 2024-07-01."
        )
    ids, notes = book.members.table["member_id"].array, _drift_notes(grouping)
    table = pd.DataFrame({"member_id": ids, "archetype": np.array(grouping.names)[grouping.labels]})
    if book.members.cover_from != "assumed":
        table["months_covered"] = year.months_covered
    if "rating" not in stored:
        return table, [*notes, "The model has no rating table, so there are no tiers."]
    rated, rating_notes = RatingModel.from_dict(stored["rating"]).rate(book, settings, grouping.labels)
    return table.join(rated), notes + rating_notes


def _drift_notes(grouping: Grouping) -> list[str]:
    model, year = grouping.model, grouping.book.this_year
    notes = [
        f"Unknown category {name}: its {counts.sum():,} encounters add to cost and active months only."
        for name, counts in zip(grouping.book.categories, year.counts)
        if counts.any() and fold(name) not in map(fold, model.categories)
    ]
    notes += [
        f"The category {name} has no encounters in {year.period.label}."
        for name, counts in zip(model.categories, grouping.profiles.T[:COST])
        if not counts.any()
    ]
    if missing := len(year.missing_months):
        notes.append(f"{missing} months of {year.period.label} are missing, so members look too healthy.")
    if short := int((~grouping.clustered).sum()):
        notes.append(f"{short:,} members have under {model.min_months:g} months of cover, so no archetype.")
    notes += [
        f"Drift: {name} is {shift:+.2f} standard deviations from {model.year}."
        for name, shift in zip(grouping.features, model.scale(grouping.sample()[0]).mean(axis=0))
        if abs(shift) > FEATURE_DRIFT
    ]
    shares = np.maximum(grouping.sizes[: grouping.k] / grouping.clustered.sum(), 1e-4)
    index = float(((shares - model.shares) * np.log(shares / model.shares)).sum())
    moves = [f"{name} {was:.0%} to {now:.0%}" for name, was, now in zip(grouping.names, model.shares, shares)]
    verdict = "Drift in the shares" if index > SHARE_DRIFT else "Steady shares"
    return [*notes, f"{verdict} (stability index {index:.2f}): {'; '.join(moves)}."]
