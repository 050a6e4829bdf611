"""The test of the archetypes against the following year."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab, sample_rows
from analysis.archetypes.model import MemberModel, profiles
from analysis.archetypes.prediction import compare_predictors
from analysis.archetypes.pricing import high_quantile, pricing_table
from analysis.inputs.encounters.book import Book
from schemas.archetypes import ArchetypeSettings

GONE = "No cover"
PREDICTION_SAMPLE = 200_000
NO_TABLES = {
    "pricing": pd.DataFrame(columns=["basis", "archetype", "relativity"]),
    "transitions": pd.DataFrame(columns=["archetype", "next_archetype", "members"]),
    "prediction": pd.DataFrame(columns=["basis", "model", "r2"]),
    "predictive_ratios": pd.DataFrame(columns=["basis", "model", "archetype", "ratio"]),
}


def check_next_year(
    book: Book,
    kept: np.ndarray,
    labels: np.ndarray,
    model: MemberModel,
    settings: ArchetypeSettings,
    min_cell: int,
    both_whole: bool,
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Figures a listed member and, where cover is known, a covered year. The last basis gives the verdict."""
    names, months = model.archetypes, book.members.months
    bases = {"member": (book.cost, np.ones_like(book.cost))}
    if book.members.cover_from != "assumed" and both_whole and (months[:, 1] > 0).sum() >= 2:
        bases["covered"] = (book.cost - book.uncovered_cost, months / 12)
    percentile, (high,) = high_quantile(book.cost[:, 1], min_cell)
    cap = settings.large_claim_cap or float(f"{high:.2g}") or float(f"{book.cost[:, 1].mean():.2g}")
    rows = sample_rows(len(labels), PREDICTION_SAMPLE, settings.seed)
    parts: dict[str, list[pd.DataFrame]] = {"pricing": [], "prediction": [], "predictive_ratios": []}
    for basis, (cost, exposure) in bases.items():
        # Bands rank what a member cost in all; the outcome is on the basis in hand.
        outcome = np.column_stack([book.cost[rows, 0], cost[rows, 1]])
        scores, ratios, verdict = compare_predictors(
            outcome,
            exposure[rows],
            labels[rows],
            book.members.table.iloc[rows],
            names,
            settings.year,
            settings.seed,
        )
        for name, table in zip(parts, [pricing_table(cost, exposure, labels, names, cap), scores, ratios]):
            parts[name].append(table.assign(basis=basis))
    tables = NO_TABLES | {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    if both_whole:
        later = model.assign(profiles(book.counts[kept, :, 1], book.cost[:, 1], book.active_months[:, 1]))
        moves = crosstab(labels, np.where(months[:, 1] > 0, later, len(names)), (len(names), len(names) + 1))
        targets = [*names, GONE][: len(names) + bool(moves[:, -1].any())]
        index = pd.MultiIndex.from_product([names, targets], names=["archetype", "next_archetype"])
        tables["transitions"] = pd.DataFrame(
            {"members": moves[:, : len(targets)].ravel()}, index
        ).reset_index()
    else:
        # Part of a year against a whole one is no measure of what persists.
        tables["pricing"] = tables["pricing"].assign(persists=np.nan)
    return tables, verdict | {
        "basis": basis,
        "cap": cap,
        "cap_percentile": None if settings.large_claim_cap else percentile,
    }
