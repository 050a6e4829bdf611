"""Who is counted, and for how much of each year is there data?"""

import numpy as np
import pandas as pd
from scipy.special import pdtr

from analysis.archetypes.clustering import crosstab
from analysis.inputs.encounters.members import Members

HISTORIES = ["Full year", "Short history", "No cover"]
MOVEMENTS = ["Stayed", "Joined", "Left", "Died", "Never covered"]
DIED = MOVEMENTS.index("Died")


def standing(members: Members, year: int, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Each member's place in HISTORIES (the profile year) and in MOVEMENTS (the first `horizon` months)."""
    this, following = members.months.T
    history = np.select([this >= 12, this > 0], [0, 1], 2)
    died = np.zeros(len(this), bool)
    if "death_date" in members.table:
        died = (
            members.table["death_date"] < pd.Timestamp(year, 1, 1) + pd.DateOffset(months=horizon)
        ).to_numpy()
    if horizon <= 12:
        following = this
    if members.cover_from == "years":
        # Without dates, fewer months than the year before is the only sign of leaving.
        left, joined = following < this, this < following
    else:
        # A span file often stops at the date of the extract, so "the end" is the last month anyone has.
        last_month = min(int(members.covered.max()).bit_length(), horizon) - 1
        left, joined = (members.covered >> last_month) & 1 == 0, members.covered & 1 == 0
    return history, np.select([died, this + following == 0, left, joined], [DIED, 4, 2, 1], 0)


def history_table(labels: np.ndarray, history: np.ndarray, names: list[str]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([names, HISTORIES], names=["archetype", "history"])
    return pd.DataFrame(
        {"members": crosstab(labels, history, (len(names), len(HISTORIES))).ravel()}, index
    ).reset_index()


def movement_table(movement: np.ndarray, cost: np.ndarray, months: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame({"movement": MOVEMENTS, "members": np.bincount(movement, minlength=len(MOVEMENTS))})
    for year, prefix in enumerate(["", "next_"]):
        table[f"{prefix}member_months"] = np.bincount(movement, months[:, year], len(MOVEMENTS))
        table[f"{prefix}total_allowed"] = np.bincount(movement, cost[:, year], len(MOVEMENTS))
    return table


def missing_months(daily: pd.Series) -> list[int]:
    """The months of one year (1 to 12) that the data lacks, wholly or mostly, beyond what chance explains."""
    monthly = daily.groupby(daily.index.month).sum()
    if not monthly.any():
        return list(monthly.index)
    usual = monthly[monthly > 0].median()
    thin = monthly[monthly < usual / 4]
    missing = set(thin.index) if pdtr(thin.sum(), usual * len(thin)) < 1e-3 else set()
    # An extract cut in mid-December leaves a silence that is far longer than any before it.
    days = np.flatnonzero(daily)
    for month, silence in ((1, days[0]), (12, len(daily) - 1 - days[-1])):
        if silence > 7 + 2 * np.diff(days).max(initial=0) and silence * usual / 30 > 20:
            missing.add(month)
    return sorted(map(int, missing))
