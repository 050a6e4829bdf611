"""What did each archetype cost a year later, and how much of its excess persisted?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.forecast.relativities import (
    A_HEAD,
    BY_COVER,
    RELATIVITIES,
    Outcome,
    high_quantile,
    relativities,
    with_capped,
)
from analysis.archetypes.grouping import Grouping
from analysis.results import Answer
from schemas.roles import Count, Estimate, Money, Private, Public, Table

# With less than a quarter of the next year, there is nothing to test against.
MOST_MISSING_MONTHS = 9
# A share of a smaller excess than this would be noise.
LEAST_EXCESS = 0.15
KEYS = {"basis": Public("member (a head) or covered (a covered year)"), "archetype": Public("The archetype")}
PRICING = Table(
    "Each archetype's relativities",
    KEYS
    | RELATIVITIES
    | {
        "this_members": Count("Members with any exposure in the profile year"),
        "this_cost": Money("Their cost in it", of="this_members", largest="this_largest"),
        "this_largest": Private("The costliest member's cost in it"),
        "this_relativity": Estimate("The relativity in it", of=("this_members", "this_cost")),
        "persists": Estimate("The share of its excess that was still there a year later"),
    },
    within="basis",
)


@dataclass(frozen=True)
class Horizon(Answer):
    has_next_year: Annotated[bool, Public("There is enough of the next year to test against")]
    whole_years: Annotated[bool, Public("Neither year lacks a month")]


@dataclass(frozen=True)
class NextYear(Answer):
    basis: Annotated[str, Public("The basis that the findings use")]
    cap: Annotated[float, Public("The cap on a member's yearly cost")]
    cap_percentile: Annotated[int | None, Public("The percentile that gave the cap, if the study set none")]
    pricing: Annotated[pd.DataFrame, PRICING]

    @property
    def leading(self) -> pd.DataFrame:
        return on_basis(self.pricing)


def on_basis(table: pd.DataFrame, basis: str | None = None) -> pd.DataFrame:
    """By default, the rows that the findings use."""
    basis = basis or (BY_COVER if BY_COVER in set(table["basis"]) else A_HEAD)
    return table[table["basis"] == basis].reset_index(drop=True)


def check_horizon(grouping: Grouping) -> Horizon:
    this, following = grouping.book.this_year, grouping.book.next_year
    claimed = following.cost.sum() > 0 and np.count_nonzero(following.active_months) >= grouping.min_cell
    enough = claimed and len(following.missing_months) <= MOST_MISSING_MONTHS
    return Horizon(enough, enough and not this.missing_months + following.missing_months)


def pricing_table(this: Outcome, later: Outcome, labels: np.ndarray, groups: int, cap: float) -> pd.DataFrame:
    """Each year has its own base, which removes trend."""
    now = relativities(this, labels, groups).drop(columns=["lower", "upper"]).add_prefix("this_")
    table, excess = with_capped(later, labels, groups, cap).join(now), now["this_relativity"] - 1
    return table.assign(persists=((table["relativity"] - 1) / excess).where(excess.abs() >= LEAST_EXCESS))


def check_next_year(grouping: Grouping, horizon: Horizon) -> NextYear:
    book, names, stated = grouping.book, grouping.names, grouping.settings.large_claim_cap
    has_cover = book.members.cover_from != "assumed" and np.count_nonzero(book.next_year.months_covered) >= 2
    bases = [A_HEAD, BY_COVER] if has_cover and horizon.whole_years else [A_HEAD]
    percentile, (high,) = high_quantile(book.next_year.cost, grouping.min_cell)
    cap = stated or float(f"{high:.2g}") or float(f"{book.next_year.cost.mean():.2g}")
    tables = []
    for basis in bases:
        this, later = Outcome.of(book.this_year, basis), Outcome.of(book.next_year, basis)
        table = pricing_table(this, later, grouping.labels, len(names), cap)
        tables.append(table.assign(archetype=names, basis=basis))
    pricing = pd.concat(tables)
    if not horizon.whole_years:
        # Part of a year against a whole one is no measure of what persists.
        pricing["persists"] = np.nan
    return NextYear(bases[-1], cap, None if stated else percentile, pricing)
