"""Do archetypes predict next year's cost better than what an actuary has already?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import sample_rows
from analysis.archetypes.forecast.next_year import KEYS, NextYear, on_basis
from analysis.archetypes.forecast.relativities import TOTALS, Outcome, totals
from analysis.archetypes.grouping import Grouping
from analysis.arithmetic import divide
from analysis.results import Answer
from analysis.seeds import stream
from schemas.roles import BOOK, Estimate, Public, Table

FOLDS, SAMPLE = 10, 200_000
ARCHETYPES, THIRDS, FINER = "Archetypes", "Three prior-cost bands", "Finer prior-cost bands"
# The gain in R² that is worth a new rating factor, and the standard errors that put it beyond chance.
WORTHWHILE, BEYOND_CHANCE = 0.005, 1.645
_MODEL = {"basis": KEYS["basis"], "model": Public("The predictor")}
_SCORES = {
    "r2": Estimate("R² for next year's cost, on held-out members"),
    "r2_with_archetypes": Estimate("The same, with archetypes added"),
    "gain": Estimate("The difference"),
    "gain_error": Estimate("Its standard error"),
}
_RATIOS = KEYS | _MODEL | TOTALS | {"ratio": Estimate("Predicted over actual cost")}


@dataclass(frozen=True)
class Contest(Answer):
    best_existing: Annotated[str, Public("The best of the archetypes' rivals")]
    adds_prediction: Annotated[bool, Public("Archetypes improve on it beyond chance")]
    prediction: Annotated[pd.DataFrame, Table("How well each predictor does", _MODEL | _SCORES, of=BOOK)]
    predictive_ratios: Annotated[pd.DataFrame, Table("Each predictor by archetype", _RATIOS, within="basis")]


def _bands(values: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.searchsorted(np.unique(np.quantile(values, shares)), values)


def _rivals(prior_cost: np.ndarray, people: pd.DataFrame, year: int) -> dict[str, list[np.ndarray]]:
    finer = [share for share in (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99) if (1 - share) * len(people) >= 40]
    rivals = {THIRDS: [_bands(prior_cost, [1 / 3, 2 / 3])], FINER: [_bands(prior_cost, finer or [0.5])]}
    parts = {}
    if "birth_date" in people and people["birth_date"].notna().any():
        age = (year - people["birth_date"].dt.year).to_numpy(float)
        count = int(np.clip(len(age) // 200, 3, 10))
        edges = np.unique(np.nanquantile(age, np.arange(1, count) / count))
        parts["age"] = np.where(np.isnan(age), count, np.searchsorted(edges, age))
    if "sex" in people and 1 < people["sex"].nunique() <= 10:
        parts["sex"] = people["sex"].cat.codes.to_numpy(int) + 1
    if name := " and ".join(parts):
        cell = np.unique(parts.get("age", 0) * 11 + parts.get("sex", 0), return_inverse=True)[1]
        rivals |= {name.capitalize(): [cell], f"Finer bands, {name}": [*rivals[FINER], cell]}
    return rivals


def held_out(factors: list[np.ndarray], outcome: Outcome, fold: np.ndarray) -> np.ndarray:
    """Each member's cost as predicted by an additive model fitted to the other folds."""
    shape = [factor.max() + 1 for factor in factors]
    cell = np.ravel_multi_index(factors, shape)
    levels = np.unravel_index(np.arange(np.prod(shape)), shape)
    design = np.hstack([np.ones((len(levels[0]), 1)), *(np.eye(n)[level] for n, level in zip(shape, levels))])
    # The faint ridge settles the redundant columns, and gives an unseen level the average.
    ridge, rates = np.diag([1e-12] + [1e-6] * (design.shape[1] - 1)), []
    for out in range(FOLDS):
        cost, years = (np.bincount(cell, v * (fold != out), len(design)) for v in vars(outcome).values())
        rates.append(design @ np.linalg.solve((design.T * years) @ design + ridge, design.T @ cost))
    return np.asarray(np.array(rates)[fold, cell] * outcome.years)


def _compare(grouping: Grouping, basis: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    book, names = grouping.book, grouping.names
    rows = sample_rows(len(grouping.labels), SAMPLE, grouping.seed)
    rivals = _rivals(book.this_year.cost[rows], book.members.table.iloc[rows], grouping.settings.year)
    sampled, labels = Outcome.of(book.next_year, basis).at(rows), grouping.labels[rows]
    kept = sampled.years > 0
    actual, by_archetype = sampled.at(kept), totals(sampled.at(kept), labels[kept], len(names))
    fold = stream(grouping.seed, "prediction folds").permutation(kept.sum()) % FOLDS
    flat = actual.years * actual.cost.sum() / actual.years.sum()
    total = max(((actual.cost - flat) ** 2 / actual.years).sum(), 1e-9)

    def score(factors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        predicted = held_out([factor[kept] for factor in factors], actual, fold)
        return predicted, (actual.cost - predicted) ** 2 / actual.years / total

    scores, ratios = [], []
    for model, factors in {ARCHETYPES: [labels], **rivals}.items():
        predicted, errors = score(factors)
        ratio = divide(np.bincount(labels[kept], predicted, len(names)), by_archetype["cost"])
        ratios.append(by_archetype.assign(model=model, archetype=names, ratio=ratio))
        row = {"model": model, "r2": 1 - errors.sum()}
        if model != ARCHETYPES:
            saved = errors - score([*factors, labels])[1]
            row["r2_with_archetypes"] = row["r2"] + saved.sum()
            row |= {"gain": saved.sum(), "gain_error": saved.std() * len(saved) ** 0.5}
        scores.append(row)
    return pd.DataFrame(scores).assign(basis=basis), pd.concat(ratios).assign(basis=basis)


def hold_contest(grouping: Grouping, next_year: NextYear) -> Contest:
    scores, ratios = map(
        pd.concat, zip(*(_compare(grouping, b) for b in next_year.pricing["basis"].unique()))
    )
    rivals = on_basis(scores, next_year.basis)[1:]
    best = rivals.loc[rivals["r2"].idxmax()]
    gains = best["gain"] > max(WORTHWHILE, BEYOND_CHANCE * best["gain_error"])
    return Contest(best["model"], gains and best["r2_with_archetypes"] > WORTHWHILE, scores, ratios)
