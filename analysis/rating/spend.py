"""What each archetype cost in the next year: those columns of clusters.csv."""

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.rating.next_year import check_horizon
from analysis.rating.outcome import A_HEAD, Outcome
from analysis.rating.relativities import totals
from analysis.rating.run_out import Settled
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Money, Private, Role, ratio

_EXPOSED = ("next_covered_members", "next_total_allowed")
NEXT_COLUMNS: dict[str, Role] = {
    "next_covered_members": Count("Its members with any cover in the next year"),
    "next_member_months": Private("Their months of cover, in the months that are used"),
    "next_largest": Private("Its costliest member's cost in them"),
    "next_total_allowed": Money(
        "Its cost in them",
        of=("members", "next_covered_members"),
        largest="next_largest",
        capped="next_median",
    ),
    "next_mean": ratio("That cost a head, if the year is whole", "next_total_allowed", "members"),
    "next_mean_so_far": ratio("That cost a head, if it is not", "next_total_allowed", "members"),
    "next_median": Estimate("Its median cost, if the year is whole", of=("members", "next_covered_members")),
    "next_cost_per_member_month": Estimate("That cost a month of cover", of=_EXPOSED),
    "next_cost_per_year": Estimate("Its cost under cover, a year of cover", of=_EXPOSED),
}


def next_columns(grouping: Grouping, settled: Settled) -> pd.DataFrame:
    year, horizon = settled.book.next_year, check_horizon(grouping, settled)
    spent = totals(Outcome.of(year, A_HEAD), grouping.labels, len(grouping.names))
    mean, months = spent["cost"] / grouping.sizes, grouping.total(year.months_covered)
    # Part of a year must never be read as a year.
    whole = horizon.next_months == year.period.months
    columns = {
        "covered_members": grouping.total(year.months_covered > 0).astype(int),
        "member_months": months,
        "largest": spent["largest"],
        "total_allowed": spent["cost"],
        "mean": mean if whole else np.nan,
        "mean_so_far": mean if horizon.has_next_year and not whole else np.nan,
        "median": pd.Series(year.cost).groupby(grouping.labels).median() if whole else np.nan,
        "cost_per_member_month": divide(spent["cost"], months) if horizon.has_next_year else np.nan,
    }
    # As in the relativities, which stand beside it.
    covered = divide(12 * grouping.total(year.covered_cost), months)
    columns["cost_per_year"] = covered if horizon.has_next_year else np.nan
    return pd.DataFrame(columns).add_prefix("next_")
