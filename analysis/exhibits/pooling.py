"""Pools rare labels and thin bands before anything is withheld, so that tables stay useful."""

from typing import Any

import numpy as np
import pandas as pd

from schemas.roles import Amount, Count, Estimate, Label, Private, Role, Table, Worked, as_names

OTHER = "Other"
Roles = dict[str, Role]


def is_small(counts: Any, min_cell: int) -> Any:
    return (counts > 0) & (counts < min_cell)


def pool(rows: pd.DataFrame, roles: Roles, table: Table, min_cell: int) -> pd.DataFrame:
    stated = roles if table.of is None else table.rests_on
    counts = [name for name in stated if isinstance(roles.get(name), Count)]
    labels = [name for name, role in roles.items() if isinstance(role, Label)]
    band = [name for name in table.band or () if name in roles]
    if not counts or not (labels or band):
        return rows
    keys = [name for name in (*labels, *as_names(table.keys)) if name in roles]
    parts = []
    for part in _split(rows, table.parts):
        for label in labels:
            part = _pool_labels(part, roles, counts, label, keys + band, min_cell)
        for run in _split(part, keys if band else []):
            banded = len(band) == 2 and run[band[0]].notna().all()
            parts.append(_pool_bands(run, roles, counts, band, min_cell) if banded else run)
    return pd.concat(parts, ignore_index=True)


def _split(rows: pd.DataFrame, keys: list[str]) -> list[pd.DataFrame]:
    return [part for _, part in rows.groupby(keys, sort=False, dropna=False)] if keys else [rows]


def _merge(rows: pd.DataFrame, roles: Roles, groups: Any, along_band: bool) -> pd.DataFrame:
    """One row a group. What cannot be added up is kept only where the group's rows agree."""
    grouped, merged = rows.groupby(groups, sort=False, dropna=False), {}
    for name, role in roles.items():
        column = grouped[name]
        if isinstance(role, Count) and role.overlaps and along_band:
            merged[name] = column.max()
        elif isinstance(role, Count | Amount):
            merged[name] = column.sum(min_count=1)
        elif isinstance(role, Private | Worked) and rows[name].dtype.kind in "if":
            # The largest person's part stays the largest. A Worked column is worked again.
            merged[name] = column.max()
        else:
            agree = column.size() == 1 if isinstance(role, Estimate) else column.nunique() <= 1
            merged[name] = column.first().where(agree)
    return pd.DataFrame(merged).reset_index(drop=True)


def _pool_labels(
    rows: pd.DataFrame, roles: Roles, counts: list[str], label: str, keys: list[str], min_cell: int
) -> pd.DataFrame:
    totals = _merge(rows, {name: roles[name] for name in (label, *counts)}, label, True).dropna(subset=label)
    rare = totals[counts].max(axis=1) < min_cell
    thin = rare | is_small(totals[counts], min_cell).any(axis=1)
    # One thin label has nothing to be pooled with, and many people have it, so it keeps its name.
    pooled = totals[label][thin if thin.sum() > 1 else rare]
    if pooled.empty:
        return rows
    chosen = rows[label].isin([*pooled, OTHER])
    others = _merge(rows[chosen].assign(**{label: OTHER}), roles, keys, False)
    return pd.concat([rows[~chosen], others], ignore_index=True)


def _pool_bands(
    rows: pd.DataFrame, roles: Roles, counts: list[str], band: list[str], min_cell: int
) -> pd.DataFrame:
    low, high = band
    rows = rows.sort_values(low, kind="stable").astype(dict.fromkeys(band, float))
    values = rows[counts].fillna(0).to_numpy(float)
    overlaps = np.array([getattr(roles[name], "overlaps", False) for name in counts])
    run, runs, total = 0, np.zeros(len(rows), int), np.zeros(len(counts))
    for at, row in enumerate(values):
        runs[at], total = run, np.where(overlaps, np.maximum(total, row), total + row)
        if not is_small(total, min_cell).any():
            run, total = run + 1, np.zeros(len(counts))
    # What is left at the top joins the bands below it, until together they are enough.
    while run > 0 and is_small(total, min_cell).any():
        run -= 1
        runs = np.minimum(runs, run)
        total = np.where(overlaps, values[runs == run].max(axis=0), values[runs == run].sum(axis=0))
    merged = _merge(rows, roles, runs, True)
    merged[low], merged[high] = rows[low].groupby(runs).min(), rows[high].groupby(runs).max()
    # An outer edge that few people reach would give the oldest or youngest one's place.
    few = values.max(axis=1) < min_cell
    if few[0] and merged.loc[0, low] != 0:
        merged.loc[0, low] = -np.inf
    if few[-1]:
        merged.loc[len(merged) - 1, high] = np.inf
    return merged
