"""The chain ladder: how much of each month's cost has been paid, and what is still to come."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.statistics import divide

# A development factor needs this many months of service behind it.
FEWEST_MONTHS = 4
# Below this share paid, a month's own payments say less about it than the year's average does.
MATURE = 0.5


@dataclass(frozen=True)
class Development:
    """Each array is service by month of service."""

    known: np.ndarray
    unpaid: np.ndarray


def share_paid(triangle: np.ndarray, age: np.ndarray) -> np.ndarray:
    """For each month of service, from payments by month of service and of delay, and each month's age."""
    paid = triangle.cumsum(axis=1)
    seen = age[:, None] > np.arange(paid.shape[1] - 1)
    growth = divide((paid[:, :-1] * seen).sum(axis=0), (paid[:, 1:] * seen).sum(axis=0))
    growth = np.where((seen.sum(axis=0) >= FEWEST_MONTHS) & np.isfinite(growth), growth, 1)
    by_age = np.append(np.cumprod(growth[::-1])[::-1], 1)
    return np.asarray(by_age.clip(0, 1)[age.clip(0, len(by_age) - 1)])


def develop(
    payments: pd.DataFrame, categories: list[str], exposure: pd.Series, valuation: pd.Timestamp
) -> Development:
    """`exposure` is the members covered in each month, by its first day. A month with none is left alone."""
    months, members = len(exposure), exposure.to_numpy()
    starts = pd.DatetimeIndex([exposure.index[0] + pd.DateOffset(months=n) for n in range(3 * months)])
    latest = starts.searchsorted(valuation, "right") - 1
    # Months of payment are counted back from the valuation, so that the last is as long as the others.
    after = valuation + pd.Timedelta(days=1)
    cuts = pd.DatetimeIndex([after - pd.DateOffset(months=latest - n) for n in range(latest)])
    rows = payments[payments["service_month"].isin(exposure.index[members > 0])]
    rows = rows[rows["category"].isin(categories)]
    month = starts.get_indexer(rows["service_month"])
    delay = np.clip(cuts.searchsorted(rows["paid_date"], "right") - month, 0, months - 1)
    triangles = np.zeros((len(categories), months, months))
    np.add.at(triangles, (pd.Index(categories).get_indexer(rows["category"]), month, delay), rows["allowed"])

    age = np.where(members > 0, latest - np.arange(months), -1)
    known = np.array([np.where(members > 0, share_paid(triangle, age), 1) for triangle in triangles])
    paid, recent = triangles.sum(axis=2), np.flatnonzero(members)[-12:]
    usual = divide(paid[:, recent].sum(axis=1), (known * members)[:, recent].sum(axis=1))
    ultimate = np.where(known >= MATURE, divide(paid, known), usual[:, None] * members)
    return Development(known, np.nan_to_num(ultimate * (1 - known)))
