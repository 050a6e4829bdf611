"""What is new in a book that the stored model scores."""

import numpy as np

from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import COST
from schemas.fields import fold

# A feature's mean, in the study's standard deviations; and the population stability index of the shares.
FEATURE_DRIFT, SHARE_DRIFT = 0.25, 0.1


def drift_notes(grouping: Grouping) -> list[str]:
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
