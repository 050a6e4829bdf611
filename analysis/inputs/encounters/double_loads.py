"""Finds claims that were loaded twice into one file, where `line_amounts: sum` would add the copies up.

One claim can have each of its lines twice, as a return trip does. A good part of a month's claims cannot.
"""

from collections import Counter

import numpy as np

from analysis.errors import StudyError
from analysis.inputs.ledger import Ledger

# Of a month's claims whose lines differ in amount: the share, and the number, that may be doubled.
MOST_SHARE, MOST_CLAIMS = 0.25, 10


def _by_month(dates: np.ndarray) -> Counter[str]:
    days, counts = np.unique(dates.view(np.int64), return_counts=True)
    found: Counter[str] = Counter()
    for month, count in zip(days.view(dates.dtype).astype("datetime64[M]").astype(str), counts.tolist()):
        found[month] += count
    return found


def count_doubled(ledger: Ledger, dates: np.ndarray, doubled: np.ndarray) -> None:
    """Takes the claims whose lines differ in amount, and whether each has every amount twice."""
    ledger.itemised.update(_by_month(dates))
    ledger.doubled.update(_by_month(dates[doubled]))


def refuse_double_loads(ledger: Ledger) -> None:
    months = [
        month
        for month, count in sorted(ledger.doubled.items())
        if count > max(MOST_CLAIMS, MOST_SHARE * ledger.itemised[month])
    ]
    if months:
        raise StudyError(
            f"encounters: {sum(ledger.doubled[month] for month in months):,} claims dated in "
            f"{' to '.join(sorted({months[0], months[-1]}))} have every line twice, so they look loaded "
            "twice. Remove the second load from the file, or leave it out with where."
        )
