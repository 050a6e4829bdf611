"""What did each archetype cost a year later, and how much of its excess persisted?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import SHORT_HISTORY
from analysis.rating.outcome import A_HEAD, BY_COVER, Outcome
from analysis.rating.relativities import RELATIVITIES, totals, usual_cap, with_capped
from analysis.rating.run_out import Settled
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Money, Private, Public, Table

# With less than a quarter of the next year, there is nothing to test against.
FEWEST_MONTHS = 3
# A share of a smaller excess than this would be noise.
LEAST_EXCESS = 0.15
KEYS = {"basis": Public("member (a head) or covered (a covered year)"), "archetype": Public("The archetype")}
PRICING = Table(
    "Each archetype's relativities",
    KEYS
    | RELATIVITIES
    | {
        "this_exposed": Count("Members with any exposure in the profile year"),
        "this_cost": Money(
            "Their cost in it", of="this_exposed", largest="this_largest", capped="capped_relativity"
        ),
        "this_largest": Private("The costliest member's cost in it"),
        "this_relativity": Estimate("The relativity in it", of=("this_exposed", "this_cost")),
        "capped_this_relativity": Estimate("The same, capped", of="this_exposed"),
        "persists": Estimate("The share of its excess that was still there a year later"),
    },
    within="basis",
)


@dataclass(frozen=True)
class Horizon(Answer):
    has_next_year: Annotated[bool, Public("There is enough of the next year to test against")]
    next_year_begun: Annotated[bool, Public("The data has some of it")]
    whole_years: Annotated[bool, Public("Neither year lacks a month, but for run-out")]
    next_months: Annotated[int, Public("The months of the next year whose cost is used")]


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


def check_horizon(grouping: Grouping, settled: Settled) -> Horizon:
    book, following = grouping.book, settled.book.next_year
    months = int(following.covered.any(axis=0).sum())
    claimed = following.cost.sum() > 0 and np.count_nonzero(following.cost) >= grouping.min_cell
    enough = bool(claimed and months >= FEWEST_MONTHS)
    # Slow payment can leave the very last month all but empty.
    gaps = set(book.next_year.missing_months) - ({12} if settled.run_out.incomplete_months else set())
    unpaid = 0 if settled.run_out.completed else settled.run_out.incomplete_months
    whole = not gaps and not book.this_year.missing_months and months + unpaid >= 11
    return Horizon(enough, months > 0, enough and whole, months * enough)


def pricing_table(this: Outcome, later: Outcome, labels: np.ndarray, groups: int, cap: float) -> pd.DataFrame:
    """Each year has its own base, which removes trend."""
    now = totals(this, labels, groups).assign(relativity=divide(this.rates(labels, groups), this.rate))
    table, excess = (
        with_capped(later, labels, groups, cap).join(now.add_prefix("this_")),
        now["relativity"] - 1,
    )
    capped = this.capped(cap)
    table["capped_this_relativity"] = divide(capped.rates(labels, groups), capped.rate)
    return table.assign(persists=((table["relativity"] - 1) / excess).where(excess.abs() >= LEAST_EXCESS))


def check_next_year(grouping: Grouping, horizon: Horizon) -> NextYear:
    """Where cover is known it leads, so that a leaver is never a year at no cost."""
    book, names = grouping.book, grouping.names
    bases = [A_HEAD] if book.members.cover_from == "assumed" else [A_HEAD, BY_COVER]
    usual, percentile = usual_cap(Outcome.of(book.next_year, bases[-1]), grouping.min_cell)
    cap = grouping.settings.large_claim_cap or usual
    tables = []
    for basis in bases:
        this, later = Outcome.of(book.this_year, basis), Outcome.of(book.next_year, basis)
        table = pricing_table(this, later, grouping.labels, len(names), cap)
        tables.append(table.assign(archetype=names, basis=basis))
    pricing = pd.concat(tables, ignore_index=True)
    # Part of a year against a whole one is no measure of what persists.
    pricing["persists"] = pricing["persists"].where(
        (pricing["archetype"] != SHORT_HISTORY) & horizon.whole_years
    )
    return NextYear(bases[-1], cap, None if grouping.settings.large_claim_cap else percentile, pricing)
