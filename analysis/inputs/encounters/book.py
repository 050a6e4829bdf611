"""Everything that the archetype study reads, validated together."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.errors import Problems, StudyError
from analysis.inputs.encounters.lines import LOOKS_LIKE_LINES, refuse_double_loads
from analysis.inputs.encounters.members import Members, read_members, read_truth
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.spark import SparkTable, tally_on_spark
from analysis.inputs.encounters.tally import PAYMENT_KEYS, Steps, Tally, tally_locally, total_payments
from analysis.inputs.encounters.year import (
    MAX_CATEGORIES,
    Year,
    by_month,
    close_year,
    last_regular_day,
    usual_rate,
)
from analysis.inputs.files.part import Part
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import OUTSIDE, READ, UNITS, USED, Ledger
from analysis.inputs.rows import Rows, check_whole_table, usual_spellings
from analysis.inputs.unread import CLAIM_DOUBTS, ask_about_unread
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.member_tables import ENCOUNTERS

MOST_EARLIER_YEARS = 4
# When no more members than this are scored, their claims are taken to be complete.
HANDFUL = 20
NEXT_YEAR, EARLIER_YEARS = "Used for the next year's check", "Used for earlier years' checks"
# Days with no service, or no payment, after which a last few dates are taken for strays.
_SERVICE_SILENCE, _PAYMENT_SILENCE = 14, 62


@dataclass(frozen=True)
class Book:
    """Members, and their encounters added up."""

    members: Members
    categories: list[str]
    this_year: Year
    next_year: Year
    # The unbroken run of whole years before this one, oldest first.
    earlier: list[Year]
    # Those years' `allowed` by category, service_month and paid_date (NaT if not stated), or None.
    payments: pd.DataFrame | None
    # The setting, or else the last day of payment.
    paid_through: date | None
    # The last day of service, looking up to a year past the next.
    last_day: date
    truth: pd.Categorical | None
    ledgers: dict[str, Ledger]
    summed_repeats: float

    def people(self) -> list[pd.DataFrame]:
        """A row a member, to compare editions by: outcomes alone, then with all else that results rest on."""
        outcomes: dict[str, np.ndarray] = {}
        rest: dict[str, np.ndarray] = {}
        for year in (self.this_year, self.next_year):
            name = year.period.label
            outcomes[f"{name} encounters"], outcomes[f"{name} cost"] = year.counts.sum(axis=0), year.cost
        for year in (*self.earlier, self.this_year, self.next_year):
            name = year.period.label
            rest |= {f"{name} count of {category}": n for category, n in zip(self.categories, year.counts)}
            rest[f"{name} covered cost"], rest[f"{name} cover"] = year.covered_cost, year.months_covered
            rest[f"{name} active months"] = year.active_months
        facts = self.members.table.drop(columns="member_id")
        segments = self.members.segments.astype("str").add_prefix("by ")
        return [pd.DataFrame(outcomes), pd.concat([pd.DataFrame(outcomes | rest), facts, segments], axis=1)]


def read_book(folder: Path, settings: ArchetypeSettings, history: bool = True) -> Book:
    """Scoring members needs no `history`, which is the earlier years."""
    problems, ledgers, year = Problems(), {}, Period.of(settings.year)
    periods = [year, year.next]
    for _ in range(MOST_EARLIER_YEARS if history else 0):
        periods.insert(0, periods[0].previous)
    members = truth = None
    with problems:
        members = read_members(folder, settings.members, year, settings.by)
        ledgers["members"] = members.ledger
    # A few members may have no claims for months on end, which says nothing of the extract.
    is_book = history or not members or len(members.table) > HANDFUL
    with problems:
        parts, on_spark = _open_encounters(folder, settings, is_book), settings.engine == "spark"
        if members:
            engine = tally_on_spark if on_spark and parts else tally_locally
            tally = engine(parts, Steps(parts, members, periods, settings))
            ledgers["encounters"] = tally.ledger
        elif not on_spark:
            ledgers["encounters"] = Rows(parts, keep=False).ledger
    with problems:
        if settings.truth:
            truth, ledgers["truth"] = read_truth(folder, settings.truth, members)
    problems.stop(*(message for ledger in ledgers.values() for message in ledger.messages()))
    assert members
    refuse_double_loads(tally.ledger)
    categories, (*earlier, this_year, next_year) = _close_years(tally, members, is_book)
    if is_book:
        _check_enough_is_left(tally.ledger, this_year)
    payments = _payments(tally, categories, [*earlier, this_year][0].period.start)
    paid_through = settings.paid_through
    if payments is not None and not paid_through:
        # Each row counts alike, so that one large misdated payment does not set the date.
        paid_through = last_regular_day(payments["paid_date"].value_counts(), _PAYMENT_SILENCE)
    later = pd.Series(tally.later_daily, pd.date_range(year.next.end, periods=len(tally.later_daily)))
    daily = pd.concat([this_year.daily, next_year.daily, later])
    return Book(
        members=members,
        categories=categories,
        this_year=this_year,
        next_year=next_year,
        earlier=earlier,
        payments=payments,
        paid_through=paid_through,
        last_day=last_regular_day(daily, _SERVICE_SILENCE) if is_book else year.next.last_day,
        truth=truth,
        ledgers=ledgers,
        summed_repeats=tally.ledger.summed_repeats / UNITS,
    )


def _open_encounters(folder: Path, settings: ArchetypeSettings, is_book: bool) -> list[Part]:
    sources = [each for each in settings.encounters if is_book or each.frame is None or len(each.frame)]
    open_table = SparkTable if settings.engine == "spark" else None
    parts = open_parts(folder, sources, ENCOUNTERS, open_table=open_table)
    # The last file of each entry stands for the others.
    ask_about_unread(list({part.entry: part for part in parts}.values()), CLAIM_DOUBTS, most_batches=1)
    for part in (part for part in parts if part.source.line_amounts):
        # A claim's total may stand on one line, and leave the others blank.
        part.schema = deepcopy(part.schema)
        part.schema.columns["allowed"].nullable = True
    check_whole_table(parts)
    return parts


def _close_years(tally: Tally, members: Members, is_book: bool) -> tuple[list[str], list[Year]]:
    """The categories, and the years that are used, oldest first. The ledger is told of every year's rows."""
    *earlier, this, following = tally.years.values()
    categories = sorted(set(usual_spellings(tally.spellings, "service_category").values()), key=fold)
    # A category whose every encounter was reversed is gone.
    categories = [name for name in categories if fold(name) in this.services | following.services]
    rate = usual_rate(this.period, this.daily, members.this_cover.by_month.sum(axis=0)) if is_book else None
    used = [close_year(this, members.this_cover, categories, rate)]
    used.append(close_year(following, members.next_cover, categories, rate))
    fates = {this: USED, following: NEXT_YEAR}
    for each in reversed(earlier):
        if used[0].missing_months or not 0 < len(each.services) <= MAX_CATEGORIES:
            break
        year = close_year(each, members.enrolment.during(each.period), categories, rate)
        # In a small book chance could explain any gap, so each month must also have encounters.
        if not (year.covered.any(axis=0) & (by_month(each.period, each.daily) > 0)).all():
            break
        used.insert(0, year)
        fates[each] = EARLIER_YEARS
    for each in (each for each in tally.years.values() if each.daily.any()):
        claimants = members.listed[each.monthly_use.any(axis=0)]
        tally.ledger.add(fates.get(each, OUTSIDE), int(each.daily.sum()), each.units, claimants)
    return categories, used


def _payments(tally: Tally, categories: list[str], start: date) -> pd.DataFrame | None:
    """Stray claims of still earlier years are left out: they are the slow ones, and would mislead."""
    if not tally.payments:
        return None
    paid = pd.concat(tally.payments).astype({"category": "category"})
    paid = paid[paid["service_month"] >= pd.Timestamp(start)]
    usual = {fold(name): name for name in categories}
    names = {label: usual.get(fold(label), fold(label)) for label in paid["category"].cat.categories}
    paid = total_payments(paid.assign(category=paid["category"].map(names).astype("str")))
    paid = paid.sort_values(PAYMENT_KEYS, ignore_index=True).assign(
        allowed=lambda rows: rows["units"] / UNITS
    )
    return paid.drop(columns="units") if paid["paid_date"].notna().any() else None


def _check_enough_is_left(ledger: Ledger, year: Year) -> None:
    lines = sum(int((rows["reason"] == LOOKS_LIKE_LINES).sum()) for rows in ledger.excluded)
    if lines > max(10, ledger.rows[READ] / 100):
        raise StudyError(
            f"encounters: {lines:,} rows are too many to exclude as duplicates. "
            f"The encounter_id {LOOKS_LIKE_LINES}"
        )
    label = year.period.label
    if not ledger.rows[USED]:
        fates = "; ".join(f"{line.lower()}: {count:,}" for line, count in ledger.rows.items() if count)
        raise StudyError(
            f"encounters: no valid row is dated in {label} ({fates}). Check year and date_format."
        )
    if ledger.quantity[USED] <= 0:
        raise StudyError(
            f"encounters: allowed adds up to zero or less in {label}. Check which column it is mapped to."
        )
    if not year.covered.any():
        raise StudyError(
            f"members: nobody has cover in the months of {label} that have encounters. "
            "Check year, and the enrolment columns."
        )
