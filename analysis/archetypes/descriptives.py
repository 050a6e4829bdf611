"""Plain tables of the features, the profiles and the answer key."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab
from analysis.archetypes.model import MemberModel, feature_names
from analysis.archetypes.pricing import high_quantile
from analysis.inputs.encounters.book import Book
from analysis.inputs.ledger import UNITS, USED


def describe_features(table: np.ndarray, features: list[str], min_cell: int) -> tuple[int, pd.DataFrame]:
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


def confusion_table(truth: pd.Categorical | None, labels: np.ndarray, names: list[str]) -> pd.DataFrame:
    if truth is None:
        return pd.DataFrame(columns=["truth", "archetype", "members"])
    known = truth.codes >= 0
    counts = crosstab(truth.codes[known], labels[known], (len(truth.categories), len(names)))
    # Ordered so that the agreement falls on the diagonal.
    order = np.argsort(counts.argmax(axis=1), kind="stable")
    index = pd.MultiIndex.from_product([truth.categories[order], names], names=["truth", "archetype"])
    return pd.DataFrame({"members": counts[order].ravel()}, index).reset_index()


def profile_table(table: np.ndarray, labels: np.ndarray, model: MemberModel) -> pd.DataFrame:
    """By archetype and feature: the centre, the plain mean, and the members for whom it is not zero."""
    k, size = len(model.archetypes), np.bincount(labels)
    means = np.column_stack([np.bincount(labels, column, k) / size for column in table.T])
    users = np.column_stack([np.bincount(labels[column > 0], minlength=k) for column in table.T])
    index = pd.MultiIndex.from_product(
        [model.archetypes, feature_names(model.categories)], names=["archetype", "feature"]
    )
    return pd.DataFrame(
        {"z": np.ravel(model.centres), "mean": means.ravel(), "users": users.ravel()}, index
    ).reset_index()


def book_summary(book: Book) -> dict[str, Any]:
    ledger = book.ledgers["encounters"]
    return {
        "members": len(book.cost),
        "encounters": ledger.rows[USED],
        "total_allowed": ledger.quantity[USED] / UNITS,
        "next_year_claimants": int((book.active_months[:, 1] > 0).sum()),
        "cover_from": book.members.cover_from,
        "next_cover_assumed": book.members.next_cover_assumed,
        "members_without_encounters": int((book.active_months[:, 0] == 0).sum()),
        "members_with_negative_total": int((book.cost[:, 0] < 0).sum()),
        "summed_repeats": book.summed_repeats,
        "excluded_member_rows": sum(map(len, book.ledgers["members"].excluded)),
    }
