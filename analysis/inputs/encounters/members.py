"""The member list, with each member's cover in the profile year and the next."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.encounters.period import Period
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import USED, Ledger
from analysis.inputs.rows import Rows
from schemas.member_tables import MEMBERS, TRUTH
from schemas.source import Source

MAX_TRUE_GROUPS = 30
_COVER_FROM = {"enrolment_start": "spans", "year": "years", "death_date": "deaths"}
UNKNOWN_MEMBER = (
    "is not a listed member. Check that both files write ids the same way, leading zeros included."
)


@dataclass(frozen=True)
class Cover:
    by_month: np.ndarray
    months: np.ndarray


@dataclass(frozen=True)
class Members:
    """One row a member, in id order."""

    table: pd.DataFrame
    # "spans", "years", "deaths" or "assumed": what the cover is known from.
    cover_from: str
    next_cover_assumed: bool
    cover: list[Cover]
    ledger: Ledger


def _needs(present: set[str]) -> tuple[set[str], set[str]]:
    partners = {"enrolment_end": "enrolment_start", "months_covered": "year"}
    return {partner for column, partner in partners.items() if column in present}, present


def read_members(folder: Path, sources: list[Source], year: Period) -> Members:
    rows = Rows(open_parts(folder, sources, MEMBERS, _needs))
    period = [column for column in ("year", "enrolment_start", "enrolment_end") if column in rows.frame]
    facts = [column for column in ("birth_date", "sex", "death_date") if column in rows.frame]
    rest = [*facts, "months_covered"] if "months_covered" in rows.frame else facts
    rows.sort("member_id", [*period, *rest])
    if "enrolment_start" not in period:
        again = (
            "is listed twice for one year"
            if period
            else "is listed twice. For a row a year or a span, add year or enrolment_start."
        )
        rows.drop(rows.repeats(["member_id", *period]), "member_id", again)
    frame = rows.frame
    if frame.empty:
        raise StudyError(*rows.ledger.messages() or [f"{rows.plans[0].name} has no valid rows."])
    rows.ledger.count(USED, frame["units"].to_numpy())
    member = np.cumsum(~rows.repeats(["member_id"])) - 1
    table = frame[["member_id", *facts]]
    if period:
        # A member's latest row that states a fact wins.
        table = table.groupby(member).last()
    deaths = table["death_date"] if "death_date" in table else pd.Series(pd.NaT, table.index)
    this, following = (_stated_cover(frame, member, deaths, each) for each in (year, year.next))
    if not this.by_month.any():
        raise StudyError(f"members: nobody has cover in {year.label}. Check year, and the enrolment columns.")
    # A list that stops at the profile year says nothing of the next: its members have not all left.
    if next_assumed := not following.by_month.any():
        staying = _stated_cover(frame[[]], member, deaths, year.next).by_month & this.by_month[:, -1:]
        following = Cover(staying, staying.sum(axis=1, dtype=float))
    cover_from = next((source for column, source in _COVER_FROM.items() if column in frame), "assumed")
    return Members(table, cover_from, next_assumed, [this, following], rows.ledger)


def _stated_cover(frame: pd.DataFrame, member: np.ndarray, deaths: pd.Series, period: Period) -> Cover:
    """Cover that the file states is taken as stated. A death ends cover that has no stated end."""
    covered = ~(deaths.to_numpy()[:, None] < period.month_starts.to_numpy())
    if "enrolment_start" in frame:
        ends = frame["enrolment_end"] if "enrolment_end" in frame else pd.Series(pd.NaT, frame.index)
        ends = ends.where(ends.dt.year < period.start.year + 100, deaths.to_numpy()[member])
        covered[:] = False
        for month, (first, after) in enumerate(pairwise([*period.month_starts, pd.Timestamp(period.end)])):
            covered[member[(frame["enrolment_start"] < after) & ~(ends < first)], month] = True
    elif "year" in frame:
        rows, stated = frame["year"] == period.start.year, np.zeros(len(deaths))
        stated[member[rows]] = frame["months_covered"][rows] if "months_covered" in frame else 12
        if "months_covered" in frame:
            return Cover(np.repeat(stated[:, None] > 0, 12, axis=1), stated)
        covered &= stated[:, None] > 0
    return Cover(covered, covered.sum(axis=1, dtype=float))


def read_truth(
    folder: Path, sources: list[Source], ids: pd.Series | None
) -> tuple[pd.Categorical | None, Ledger]:
    """The answer key in member order; blank for a member that it leaves out."""
    rows = Rows(open_parts(folder, sources, TRUTH))
    rows.sort("member_id", ["archetype"])
    rows.drop(rows.repeats(["member_id"]), "member_id", "is listed twice")
    if rows.frame["archetype"].nunique() > MAX_TRUE_GROUPS:
        raise StudyError(
            f"{rows.plans[0].name} has more than {MAX_TRUE_GROUPS} archetypes, which is the limit."
        )
    if ids is None:
        return None, rows.ledger
    rows.drop(~rows.frame["member_id"].isin(ids), "member_id", UNKNOWN_MEMBER)
    if rows.frame.empty:
        raise StudyError(*rows.ledger.messages() or [f"{rows.plans[0].name} names none of the members."])
    return rows.frame.set_index("member_id")["archetype"].reindex(ids).array, rows.ledger
