"""Who is counted, and what became of the rows that were read?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import count_pairs
from analysis.archetypes.grouping import ARCHETYPE, Grouping
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.ledger import READ, UNITS, USED
from analysis.results import Answer, Excluded, reconciliation_of
from schemas.roles import Count, Exposure, Label, Private, Public, Table, Uncapped

HISTORIES = ["Full year", "Part year", "No cover"]
MOVEMENTS = ["Stayed", "Joined", "Left", "Died", "Never covered"]
# Above this share of the amount read, lines that repeat one figure may well be claim totals.
SUSPECT_REPEATS = 0.02
HISTORY = {"archetype": ARCHETYPE, "history": Public("Cover in the year"), "members": Count("Members")}
MOVEMENT = {
    "movement": Label("What happened to their cover"),
    "members": Count("Members"),
    "member_months": Exposure("Months of cover in the profile year", person=12),
    "next_member_months": Exposure("And in the next", person=12),
    "total_allowed": Private("Cost in the profile year"),
    "next_total_allowed": Private("And in the next"),
}
RECONCILIATION = reconciliation_of(Uncapped("Allowed amount"))


@dataclass(frozen=True)
class Membership(Answer):
    year: Annotated[int | str, Public("The profile year, or its first day")]
    first_day: Annotated[str, Public("The first day of the first month used, back-tests included")]
    last_day: Annotated[str, Public("The last day of the last")]
    members: Annotated[int, Count("Listed members")]
    months_needed: Annotated[float, Public("The cover that a member needs in order to be clustered")]
    short_histories: Annotated[int, Count("Members with less")]
    encounters: Annotated[int, Count("Their encounters in the profile year")]
    total_allowed: Annotated[float, Uncapped("The cost of those")]
    largest_cost: Annotated[float, Private("The costliest member's")]
    next_year_claimants: Annotated[int, Count("Members with an encounter in the next year")]
    members_without_encounters: Annotated[int, Count("Members with none in the profile year")]
    members_with_negative_total: Annotated[int, Count("Members whose refunds exceed their costs")]
    cover_from: Annotated[str, Public("What cover is known from: spans, years, deaths or assumed")]
    next_cover_assumed: Annotated[bool, Public("Enrolment stops at the profile year")]
    missing_months: Annotated[list[list[int]], Public("The months that each of the two years lacks")]
    history: Annotated[pd.DataFrame, Table("Members by archetype and cover", HISTORY)]
    movement: Annotated[pd.DataFrame, Table("Joiners, leavers and deaths", MOVEMENT)]


@dataclass(frozen=True)
class Reading(Answer):
    summed_repeats: Annotated[float, Private("What was added up from amounts repeated on every line")]
    may_be_overstated: Annotated[bool, Public("That is much of the amount read")]
    reconciliation: Annotated[pd.DataFrame, RECONCILIATION]
    excluded: Excluded


def _movements(book: Book) -> np.ndarray:
    """Each member's place in MOVEMENTS, up to the last month with data."""
    this, following = book.this_year, book.next_year
    horizon = 12 + max(set(range(13)) - set(following.missing_months))
    before = this.months_enrolled
    after = following.months_enrolled if horizon > 12 else before
    deaths = book.members.table.get("death_date", pd.Series(pd.NaT, book.members.table.index))
    died = deaths < pd.Timestamp(this.period.start) + pd.DateOffset(months=horizon)
    if book.members.cover_from == "years":
        # Without dates, fewer months than the year before is the only sign of leaving.
        left, joined = after < before, before < after
    else:
        # A span file often stops at the date of the extract, so "the end" is the last month anyone has.
        covered = np.hstack([this.enrolled, following.enrolled])[:, :horizon]
        left, joined = ~covered[:, np.flatnonzero(covered.any(axis=0))[-1]], ~covered[:, 0]
    fates = {"Died": died, "Never covered": before + after == 0, "Left": left, "Joined": joined}
    return np.select(list(fates.values()), list(map(MOVEMENTS.index, fates)), MOVEMENTS.index("Stayed"))


def count_members(grouping: Grouping, book: Book) -> Membership:
    """`book` is as it was read, so the totals are the true ones."""
    ledger = book.ledgers["encounters"]
    this, following, fates = book.this_year, book.next_year, _movements(book)
    movement = pd.DataFrame({"movement": MOVEMENTS, "members": np.bincount(fates, minlength=len(MOVEMENTS))})
    for prefix, year in {"": this, "next_": following}.items():
        movement[f"{prefix}member_months"] = np.bincount(fates, year.months_covered, len(MOVEMENTS))
        movement[f"{prefix}total_allowed"] = np.bincount(fates, year.cost, len(MOVEMENTS))
    history = (this.months_covered < this.months_of_data).astype(int) + (this.months_covered == 0)
    starts = Period(this.period.start, 24).month_starts
    missing = this.missing_months + [12 + month for month in following.missing_months]
    with_data = [month for month in range(24) if month + 1 not in missing]
    return Membership(
        year=this.period.setting,
        first_day=str(book.earlier[0].period.start if book.earlier else starts[with_data[0]].date()),
        last_day=str((starts[with_data[-1]] + pd.DateOffset(months=1, days=-1)).date()),
        members=len(this.cost),
        months_needed=grouping.model.min_months,
        short_histories=(~grouping.clustered).sum(),
        encounters=ledger.rows[USED],
        total_allowed=ledger.quantity[USED] / UNITS,
        largest_cost=this.cost.max(),
        next_year_claimants=(following.active_months > 0).sum(),
        members_without_encounters=(this.active_months == 0).sum(),
        members_with_negative_total=(this.cost < 0).sum(),
        cover_from=book.members.cover_from,
        next_cover_assumed=book.members.next_cover_assumed,
        missing_months=[this.missing_months, following.missing_months],
        history=count_pairs(archetype=(grouping.labels, grouping.names), history=(history, HISTORIES)),
        movement=movement,
    )


def account_for_rows(book: Book) -> Reading:
    ledger = book.ledgers["encounters"]
    suspect = book.summed_repeats > SUSPECT_REPEATS * ledger.quantity[READ] / UNITS
    excluded = pd.concat([each.excluded_rows() for each in book.ledgers.values()])
    return Reading(book.summed_repeats, suspect, ledger.reconciliation(UNITS), excluded)
