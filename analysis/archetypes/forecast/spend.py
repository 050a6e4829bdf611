"""What each archetype cost in a year: the columns of clusters.csv."""

import numpy as np
import pandas as pd

from analysis.archetypes.forecast.next_year import check_horizon
from analysis.archetypes.forecast.relativities import A_HEAD, Outcome, totals
from analysis.archetypes.grouping import Grouping
from analysis.arithmetic import divide
from schemas.roles import Estimate, Money, Private, Role, ratio

NEXT_COLUMNS: dict[str, Role] = {
    "next_largest": Private("The costliest member's cost in the next year"),
    "next_total_allowed": Money("Cost in the next year", of="members", largest="next_largest"),
    "next_mean": ratio("That cost a head, if the year is whole", "next_total_allowed", "members"),
    "next_mean_so_far": ratio("That cost a head, if it is not", "next_total_allowed", "members"),
    "next_median": Estimate("The median member's", of="members"),
    "next_cost_per_member_month": Estimate(
        "That cost a month of cover", of=("members", "next_total_allowed")
    ),
    "next_member_months": Private("Months of cover in the next year"),
}


def next_columns(grouping: Grouping) -> pd.DataFrame:
    year, groups = grouping.book.next_year, len(grouping.names)
    spent = totals(Outcome.of(year, A_HEAD), grouping.labels, groups)
    months = grouping.total(year.months_covered)
    table = pd.DataFrame(
        {"total_allowed": spent["cost"], "largest": spent["largest"], "member_months": months}
    )
    mean = spent["cost"] / grouping.sizes
    if year.missing_months:
        # Part of a year must never be read as a year.
        table["mean_so_far"] = mean if check_horizon(grouping).has_next_year else np.nan
        table[["mean", "median", "cost_per_member_month"]] = np.nan
    else:
        table["mean"], table["cost_per_member_month"] = mean, divide(spent["cost"], months)
        table["median"] = pd.Series(year.cost).groupby(grouping.labels).median()
    return table.add_prefix("next_")
