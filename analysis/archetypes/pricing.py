"""What each archetype cost, this year and next, and how much of its excess persists."""

import numpy as np
import pandas as pd

Z95 = 1.959964


def _ratio(top: np.ndarray, bottom: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.divide(top, bottom, out=np.full(len(top), np.nan), where=np.asarray(bottom) > 0))


def high_quantile(values: np.ndarray, min_cell: int) -> tuple[int, np.ndarray]:
    """The 99th percentile, or a lower one where too few members lie above that."""
    percentile = int(np.clip(100 * (1 - (min_cell + 1) / len(values)), 50, 99))
    return percentile, np.array(
        [np.percentile(column, percentile) for column in values.reshape(len(values), -1).T]
    )


def relativities(cost: np.ndarray, exposure: np.ndarray, labels: np.ndarray, k: int) -> pd.DataFrame:
    """Each group's cost per unit of exposure over the book's, with a 95% interval (delta method, on logs)."""

    def by_group(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values, k)

    costs, exposures = by_group(cost), by_group(exposure)
    relativity = _ratio(_ratio(costs, exposures), costs.sum() / max(exposures.sum(), 1e-9))
    # Each member's pull on the log of the book's rate, and on that of their own group.
    on_book = cost / (costs.sum() or 1) - exposure / (exposures.sum() or 1)
    on_group = cost * _ratio(np.ones(k), costs)[labels] - exposure * _ratio(np.ones(k), exposures)[labels]
    variance = by_group((on_group - on_book) ** 2) + (on_book**2).sum() - by_group(on_book**2)
    margin = np.exp(Z95 * np.sqrt(np.maximum(variance, 0)))
    return pd.DataFrame(
        {"relativity": relativity, "lower": relativity / margin, "upper": relativity * margin}
    )


def pricing_table(
    cost: np.ndarray, exposure: np.ndarray, labels: np.ndarray, names: list[str], cap: float
) -> pd.DataFrame:
    """`cost` and `exposure` have a column a year. Each year has its own base, which removes trend."""
    k = len(names)
    table = relativities(cost[:, 1], exposure[:, 1], labels, k)
    capped = relativities(np.minimum(cost[:, 1], cap), exposure[:, 1], labels, k).add_prefix("capped_")
    now = relativities(cost[:, 0], exposure[:, 0], labels, k)["relativity"]
    # A share of next to no excess would be noise.
    persists = ((table["relativity"] - 1) / (now - 1)).where((now - 1).abs() >= 0.15)
    return pd.concat([table, capped], axis=1).assign(archetype=names, this_relativity=now, persists=persists)


def cluster_table(
    cost: np.ndarray, uncovered: np.ndarray, months: np.ndarray, labels: np.ndarray, names: list[str]
) -> pd.DataFrame:
    k = len(names)
    size = np.bincount(labels, minlength=k)
    table = pd.DataFrame({"archetype": names, "members": size, "member_share": size / len(labels)})
    for year, prefix in enumerate(["", "next_"]):
        total, bare, exposure = (
            np.bincount(labels, column[:, year], k) for column in (cost, uncovered, months)
        )
        table[f"{prefix}total_allowed"] = total
        table["next_mean" if year else "mean_allowed"] = total / size
        table[f"{prefix}median"] = [np.median(cost[labels == group, year]) for group in range(k)]
        table[f"{prefix}cost_share"] = _ratio(total, total.sum())
        table[f"{prefix}covered_members"] = np.bincount(labels[months[:, year] > 0], minlength=k)
        table[f"{prefix}member_months"] = exposure
        table[f"{prefix}cost_per_member_month"] = _ratio(total, exposure)
        table[f"{prefix}covered_cost_per_member_month"] = _ratio(total - bare, exposure)
        table[f"{prefix}uncovered_cost"] = bare
        table[f"{prefix}uncovered_members"] = np.bincount(labels[uncovered[:, year] != 0], minlength=k)
    return table
