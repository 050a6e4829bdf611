"""The one step between results and anything that is published. Each figure's role decides its fate.

Rare labels and thin bands are pooled. Then small counts are withheld, as NaN, and the rest are rounded, as in
NHS statistics and OpenSAFELY. Each study caps its largest people's amounts itself, before it sums any.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from analysis.results import Answer, Results, roles_of
from analysis.statistics import significant
from schemas.roles import (
    BOOK,
    Amount,
    Count,
    Estimate,
    Exposure,
    Label,
    Private,
    Role,
    Table,
    Uncapped,
    Worked,
    as_names,
)

OTHER = "Other"
Roles = dict[str, Role]
COUNT_STEP = 5
# Processors differ in a figure's last bits. Raised by this before it is rounded, a half goes up on them all.
_HALF_UP = 1 + 1e-12
SINGLE_FIGURES = "The figures of an answer, as one row"
Disclosed = TypeVar("Disclosed", bound=Results)


def disclose(results: Disclosed, min_cell: int, individuals: bool = False) -> Disclosed:
    """Results of the same type, holding only what may be shown. With `min_cell` 0, figures are exact."""
    answers = {name: getattr(results, name) for name in results.questions()}
    shown = {name: answer and _answer(answer, min_cell, individuals) for name, answer in answers.items()}
    return replace(results, model={}, **shown)


def _answer(answer: Answer, min_cell: int, individuals: bool) -> Answer:
    shown: dict[str, Any] = {}
    figures = {}
    for name, role in roles_of(type(answer)).items():
        value = getattr(answer, name)
        if isinstance(role, Table):
            allowed = role.shown == "always" or (role.shown == "individuals" and individuals)
            limit = min_cell if role.shown == "always" else 0
            shown[name] = disclose_table(value if allowed else value[:0].copy(), role, limit)
        else:
            figures[name] = role
    # Single figures are a table of one row, so that they meet the same rules.
    row = pd.DataFrame({name: [getattr(answer, name)] for name in figures})
    counted = any(isinstance(role, Count) for role in figures.values())
    row = disclose_table(row, Table(SINGLE_FIGURES, figures, of=None if counted else BOOK), min_cell)
    for name, role in figures.items():
        value = None if getattr(answer, name) is None or name not in row else row[name].iloc[0]
        shown[name] = int(value) if isinstance(role, Count) and value is not None and value >= 0 else value
    return replace(answer, **shown)


def disclose_table(exact: pd.DataFrame, table: Table, min_cell: int) -> pd.DataFrame:
    """Adds the column `withheld`, which marks the rows that have lost a value."""
    listed = table.columns | {name: table.others for name in exact if name not in table.columns}
    roles = {name: role for name, role in listed.items() if role and name in exact}
    names = [name for name in exact if name in roles and not isinstance(roles[name], Private)]
    if min_cell <= 1 or exact.empty:
        return exact[names].assign(withheld=False)
    # Blank on the site, and not marked as withheld: a table leaves out a column with nothing in it.
    exact = exact.assign(**{name: np.nan for name in names if isinstance(roles[name], Uncapped)})
    exact = pool(exact[list(roles)], roles, table, min_cell)
    shown = pd.DataFrame(_withhold_and_round(exact, roles, table, min_cell), exact.index)[names]
    return shown.assign(withheld=(shown.isna().to_numpy() & exact[names].notna().to_numpy()).any(axis=1))


def _withhold_and_round(exact: pd.DataFrame, roles: Roles, table: Table, min_cell: int) -> dict[str, Any]:
    """Builds the shown columns a role at a time. What is worked out sees only what is shown already."""
    shown: dict[str, Any] = {}
    counts = [name for name, role in roles.items() if isinstance(role, Count)]
    people = np.fmax.reduce(exact[counts].to_numpy(float), axis=1, initial=np.nan)

    def lacks(names: list[str]) -> np.ndarray:
        """The rows in which any of those columns has been withheld."""
        lost = [pd.isna(shown[name]) & pd.notna(exact[name].to_numpy()) for name in names if name in roles]
        return np.any([np.zeros(len(exact), bool), *lost], axis=0)

    def rests_on(role: Role) -> list[str]:
        stated = table if role.of is None else role
        return counts if stated.of is None else stated.rests_on

    for name, role in roles.items():
        if isinstance(role, Count):
            # That none of three policies claimed is a fact about each of them. Single figures are unrelated.
            hidden = lacks(role.rests_on) | (is_small(people, min_cell) & (table.meaning != SINGLE_FIGURES))
            shown[name] = np.where(hidden, np.nan, _count(exact, name, role, min_cell))
    for name, role in roles.items():
        if isinstance(role, Amount):
            rounded = _amount(exact[name].to_numpy(float), role, np.maximum(people, min_cell))
            shown[name] = np.where(lacks(rests_on(role)), np.nan, rounded)
    for name, role in roles.items():
        if name not in shown and not isinstance(role, Private | Worked | Estimate):
            shown[name] = exact[name].mask(lacks(role.rests_on))
    for name, role in roles.items():
        if isinstance(role, Worked):
            worked = role.formula(pd.DataFrame(shown, exact.index))
            shown[name] = pd.Series(worked, exact.index).where(exact[name].notna())
        elif isinstance(role, Estimate):
            values, grounds = exact[name].to_numpy(float), rests_on(role)
            if role.follows:
                moved = (shown[role.follows] / exact[role.follows].astype(float)).to_numpy()
                values, grounds = values * np.where(np.isfinite(moved), moved, 1), [*grounds, role.follows]
            values = _coarsened(values, role.step, [shown[each] for each in grounds if each in counts])
            shown[name] = np.where(lacks(grounds), np.nan, values)
    worked = [
        name for name, role in roles.items() if isinstance(role, Worked) and shown[name].dtype.kind == "f"
    ]
    return shown | {name: significant(shown[name] * _HALF_UP) for name in worked}


def _count(exact: pd.DataFrame, name: str, role: Count, min_cell: int) -> np.ndarray:
    values = exact[name].to_numpy(float)
    hidden = is_small(values, min_cell)
    if role.out_of in exact:
        remainder = exact[role.out_of].to_numpy(float) - values
        hidden |= (values > 0) & (remainder > -1) & (remainder < min_cell)
    # Rounding never takes a count that may be shown below those that may not.
    return np.where(hidden, np.nan, np.maximum(to_step(values, COUNT_STEP), np.minimum(values, min_cell)))


def _amount(values: np.ndarray, role: Amount, people: np.ndarray) -> np.ndarray:
    if isinstance(role, Exposure):
        # Where most people are exposed all year, exposure is a count of them.
        is_count = values >= role.person * people / 2
        values = np.where(is_count, to_step(values, COUNT_STEP * role.person), values)
    return significant(values * _HALF_UP)


def _coarsened(values: np.ndarray, step: float, counts: list[np.ndarray]) -> np.ndarray:
    """To its own step, or else no finer than the change that a few people more or fewer would make."""
    if step:
        return to_step(values, step)
    fewest = np.fmin.reduce([np.where(each > 0, each, np.nan) for each in counts], initial=np.nan)
    change = np.abs(values) * COUNT_STEP / fewest * _HALF_UP
    # The largest of 1, 2 or 5 times a power of ten that is no more than that.
    power = 10 ** np.floor(np.log10(np.where(change > 0, change, np.nan)))
    stepped = to_step(values, power * np.select([change >= 5 * power, change >= 2 * power], [5, 2], 1))
    return significant(np.where(np.isnan(stepped), values, stepped) * _HALF_UP)


def to_step(values: Any, step: Any) -> Any:
    return np.floor(values / step * _HALF_UP + 0.5) * step


def is_small(counts: Any, min_cell: int) -> Any:
    return (counts > 0) & (counts < min_cell)


def pool(rows: pd.DataFrame, roles: Roles, table: Table, min_cell: int) -> pd.DataFrame:
    """Before anything is withheld, so that tables stay useful."""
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
            # Only whether it is blank matters: a Worked column is worked again, and a Private one dropped.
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
