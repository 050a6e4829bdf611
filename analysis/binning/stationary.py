"""Stationary factors, such as smoker: what each adds once the bins have had their say."""

import numpy as np
import pandas as pd

from analysis.binning.bins import Bins
from analysis.binning.grid import divide, grid_table, unit_edges
from analysis.binning.poisson import deviance_saved, interval
from analysis.binning.spells import Spells
from analysis.binning.tuning import FOLDS, standard_error


def stationary_tables(
    spells: Spells, groups: pd.DataFrame, bins: Bins, year: str, amount: np.ndarray | None, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The factors ranked by held-out deviance; each level against the bins' rates; and each level by year."""
    if groups.columns.empty:
        return (pd.DataFrame(columns=["by"]),) * 3
    expected = bins.cells.sites.expected(spells, bins.rate[bins.of_site])
    fold, ranking, levels, years = spells.folds(FOLDS, seed), [], [], []
    for name, column in groups.items():
        group, size = column.array, len(column.cat.categories)
        cell = fold * size + group.codes
        actual, wanted = (
            np.bincount(cell, v, FOLDS * size).reshape(FOLDS, size) for v in (spells.claim, expected)
        )
        saved = np.array(
            [
                deviance_saved(*(np.array([v.sum(axis=0) - v[n], v[n]]) for v in (actual, wanted)))
                for n in range(FOLDS)
            ]
        )
        error = standard_error(saved)
        ranking.append((name, size, saved.sum(), error, saved.sum() > max(1.5 * error, 6)))
        by_year = grid_table(spells, {year: unit_edges(spells, year)}, year, amount, group)
        summed = [
            c
            for c in ("claims", "exposure", "initial_exposure", "claim_amount", "amount_exposure")
            if c in by_year
        ]
        table = (
            by_year.groupby("level")[summed]
            .sum()
            .reindex(group.categories, fill_value=0)
            .rename_axis("level")
            .reset_index()
        )
        table["spells"] = np.bincount(group.codes, minlength=size)
        table["rate"], table["q"] = (
            divide(table["claims"], table["exposure"]),
            divide(table["claims"], table["initial_exposure"]),
        )
        table["relativity"] = divide(table["claims"], wanted.sum(axis=0))
        table["lower"], table["upper"] = interval(table["claims"].to_numpy(), wanted.sum(axis=0))
        if amount is not None:
            table["amount_rate"] = divide(table["claim_amount"], table["amount_exposure"])
        levels.append(table.assign(by=name))
        years.append(by_year.assign(by=name))
    ranked = pd.DataFrame(ranking, columns=["by", "levels", "deviance_saved", "error", "matters"])
    ranked = ranked.sort_values("deviance_saved", ascending=False, kind="stable", ignore_index=True)
    by_level, by_year = (pd.concat(tables).set_index("by").reset_index() for tables in (levels, years))
    return ranked, by_level, by_year
