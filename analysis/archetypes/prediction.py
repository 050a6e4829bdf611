"""Do archetypes predict next year's cost better than what an actuary has already?"""

import numpy as np
import pandas as pd

from analysis.seeds import stream

FOLDS = 10
ARCHETYPES, THIRDS, FINER, DEMOGRAPHY = (
    "Archetypes",
    "Three prior-cost bands",
    "Finer prior-cost bands",
    "Age and sex",
)
# The gain in R² that is worth a new rating factor.
WORTHWHILE = 0.005


def _bands(values: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.searchsorted(np.unique(np.quantile(values, shares)), values)


def _demography(people: pd.DataFrame, year: int) -> tuple[str, np.ndarray] | None:
    parts = {}
    if "birth_date" in people and people["birth_date"].notna().any():
        age = (year - people["birth_date"].dt.year).to_numpy(float)
        count = int(np.clip(len(age) // 200, 3, 10))
        edges = np.unique(np.nanquantile(age, np.arange(1, count) / count))
        parts["age"] = np.where(np.isnan(age), count, np.searchsorted(edges, age))
    if "sex" in people and 1 < people["sex"].nunique() <= 10:
        parts["sex"] = people["sex"].cat.codes.to_numpy(int) + 1
    if not parts:
        return None
    return " and ".join(parts).capitalize(), np.unique(
        parts.get("age", 0) * 11 + parts.get("sex", 0), return_inverse=True
    )[1]


def _held_out(
    factors: list[np.ndarray], cost: np.ndarray, exposure: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    """Each member's cost as predicted by an additive model fitted to the other folds."""
    shape = [factor.max() + 1 for factor in factors]
    cell = np.ravel_multi_index(factors, shape)
    levels = np.unravel_index(np.arange(np.prod(shape)), shape)
    design = np.hstack([np.ones((len(levels[0]), 1)), *(np.eye(n)[level] for n, level in zip(shape, levels))])
    costs, exposures = (
        np.bincount(fold * len(design) + cell, v, FOLDS * len(design)).reshape(FOLDS, -1)
        for v in (cost, exposure)
    )
    # The faint ridge settles the redundant columns, and gives an unseen level the average.
    ridge = np.diag([1e-12] + [1e-6] * (design.shape[1] - 1))
    rates = [
        design
        @ np.linalg.solve(
            (design.T * (exposures.sum(axis=0) - e)) @ design + ridge, design.T @ (costs.sum(axis=0) - c)
        )
        for c, e in zip(costs, exposures)
    ]
    return np.asarray(np.array(rates)[fold, cell] * exposure)


def compare_predictors(
    cost: np.ndarray,
    exposure: np.ndarray,
    labels: np.ndarray,
    people: pd.DataFrame,
    names: list[str],
    year: int,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame, dict]:
    """Cross-validated R², predictive ratios by archetype, and the verdict on adding archetypes."""
    finer = [share for share in (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99) if (1 - share) * len(cost) >= 40] or [
        0.5
    ]
    existing = {THIRDS: [_bands(cost[:, 0], [1 / 3, 2 / 3])], FINER: [_bands(cost[:, 0], finer)]}
    if found := _demography(people, year):
        existing[found[0]] = [found[1]]
        existing[f"Finer bands, {found[0].lower()}"] = [*existing[FINER], found[1]]
    kept = exposure[:, 1] > 0
    actual, years, group = cost[kept, 1], exposure[kept, 1], labels[kept]
    fold = stream(seed, "prediction folds").permutation(len(actual)) % FOLDS
    total = max(float(((actual - years * actual.sum() / years.sum()) ** 2 / years).sum()), 1e-9)

    def score(factors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        predicted = _held_out([factor[kept] for factor in factors], actual, years, fold)
        return predicted, (actual - predicted) ** 2 / years / total

    rows, ratios = [], []
    observed = pd.Series(np.bincount(group, actual, len(names)))
    for model, factors in {ARCHETYPES: [labels], **existing}.items():
        predicted, errors = score(factors)
        ratio = np.bincount(group, predicted, len(names)) / observed.where(observed > 0)
        ratios.append(pd.DataFrame({"model": model, "archetype": names, "ratio": ratio}))
        row = {"model": model, "r2": 1 - errors.sum()}
        if model != ARCHETYPES:
            saved = errors - score([*factors, labels])[1]
            row |= {
                "r2_with_archetypes": row["r2"] + saved.sum(),
                "gain": saved.sum(),
                "gain_error": saved.std() * len(saved) ** 0.5,
            }
        rows.append(row)
    table = pd.DataFrame(rows)
    best = table.loc[table["r2"].iloc[1:].idxmax()]
    adds = (
        best["gain"] > max(WORTHWHILE, 1.645 * best["gain_error"]) and best["r2_with_archetypes"] > WORTHWHILE
    )
    return (
        table,
        pd.concat(ratios, ignore_index=True),
        {"best_existing": best["model"], "adds_prediction": bool(adds)},
    )
