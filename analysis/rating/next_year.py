"""What did each archetype cost a year later, how much of its excess persisted, and where did members move?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.capping import Capped
from analysis.archetypes.clustering import crosstab
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import SHORT_HISTORY
from analysis.inputs.encounters.year import Year
from analysis.rating.relativities import A_HEAD, BY_COVER, RELATIVITIES, Outcome, usual_cap, with_capped
from analysis.rating.settling import Settled
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Public, Table, ratio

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
        "this_relativity": Estimate("The relativity in it", of="this_exposed"),
        "capped_this_relativity": Estimate("The same, up to the pooling level", of="this_exposed"),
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
    cap: Annotated[float, Public("The pooling level: a member's yearly cost above it is spread over all")]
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
    incomplete = int(settled.shortfall.incomplete.sum())
    # Slow payment can leave the very last month all but empty.
    gaps = set(book.next_year.missing_months) - ({12} if incomplete else set())
    unpaid = 0 if settled.shortfall.completed else incomplete
    whole = not gaps and not book.this_year.missing_months and months + unpaid >= 11
    return Horizon(enough, months > 0, enough and whole, months * enough)


def pricing_table(this: Outcome, later: Outcome, labels: np.ndarray, groups: int, cap: float) -> pd.DataFrame:
    """Each year has its own base, which removes trend."""
    table = with_capped(later, labels, groups, cap)
    table["this_exposed"] = np.bincount(labels[this.years > 0], minlength=groups)
    for name, outcome in (("this_relativity", this), ("capped_this_relativity", this.capped(cap))):
        table[name] = divide(outcome.rates(labels, groups), outcome.rate)
    excess = table["this_relativity"] - 1
    return table.assign(persists=((table["relativity"] - 1) / excess).where(excess.abs() >= LEAST_EXCESS))


def check_next_year(grouping: Grouping, settled: Settled, capped: Capped, horizon: Horizon) -> NextYear:
    """Where cover is known it leads, so that a leaver is never a year at no cost."""
    book, names = settled.book, grouping.names
    years = [(year, capped.tail_loads[year.period]) for year in (book.this_year, book.next_year)]
    bases = [A_HEAD] if book.members.cover_from == "assumed" else [A_HEAD, BY_COVER]
    usual, percentile = usual_cap(Outcome.of(book.next_year, bases[-1], years[1][1]), grouping.min_cell)
    cap = grouping.settings.large_claim_cap or usual
    tables = []
    for basis in bases:
        this, later = (Outcome.of(year, basis, loads) for year, loads in years)
        table = pricing_table(this, later, grouping.labels, len(names), cap)
        tables.append(table.assign(archetype=names, basis=basis))
    pricing = pd.concat(tables, ignore_index=True)
    # Part of a year against a whole one is no measure of what persists.
    pricing["persists"] = pricing["persists"].where(
        (pricing["archetype"] != SHORT_HISTORY) & horizon.whole_years
    )
    return NextYear(bases[-1], cap, None if grouping.settings.large_claim_cap else percentile, pricing)


def next_columns(grouping: Grouping, settled: Settled, capped: Capped, horizon: Horizon) -> pd.DataFrame:
    """Those of the table of archetypes."""
    year, true_cost = settled.book.next_year, capped.as_read.next_year.cost
    total = grouping.total(year.cost * np.nan_to_num(divide(true_cost, capped.book.next_year.cost), nan=1))
    priced = Outcome.of(year, BY_COVER, capped.tail_loads[year.period])
    # Part of a year must never be read as a year.
    whole = horizon.next_months == year.period.months
    columns = {
        "covered_members": grouping.total(year.months_covered > 0).astype(int),
        "member_months": grouping.total(year.months_covered),
        "total_allowed": total,
        "mean": total / grouping.sizes if whole else np.nan,
        "mean_so_far": total / grouping.sizes if horizon.has_next_year and not whole else np.nan,
        "median": pd.Series(year.cost).groupby(grouping.labels).median() if whole else np.nan,
        "cost_per_year": priced.rates(grouping.labels, len(total)) if horizon.has_next_year else np.nan,
    }
    return pd.DataFrame(columns).add_prefix("next_")


GONE = "No cover"
TRANSITIONS = Table(
    "Members by their archetype in each year",
    {
        "archetype": Public("In the profile year"),
        "next_archetype": Public("In the next, by the same model"),
        "started": Count("Members of the archetype in the profile year"),
        "members": Count("Those who made this move", out_of="started"),
        "share": ratio("Their share", "members", "started"),
    },
)


@dataclass(frozen=True)
class Moves(Answer):
    transitions: Annotated[pd.DataFrame, TRANSITIONS]


def follow_members(grouping: Grouping, following: Year) -> Moves:
    """`following` is the next year, made whole and at the profile year's prices."""
    names = grouping.names
    targets = [*grouping.model.archetypes, SHORT_HISTORY, GONE]
    later = np.where(following.months_covered > 0, grouping.labels_in(following), targets.index(GONE))
    counts = crosstab(grouping.labels, later, (len(names), len(targets)))
    index = pd.MultiIndex.from_product([names, targets], names=["archetype", "next_archetype"])
    table = pd.DataFrame({"members": counts.ravel(), "started": grouping.sizes.repeat(len(targets))}, index)
    reached = counts.any(axis=0) | np.isin(targets, names)
    return Moves(TRANSITIONS.worked(table[np.tile(reached, len(names))].reset_index()))
