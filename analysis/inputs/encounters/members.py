"""The member list, with each member's cover in the profile year and the next."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import USED, Ledger
from analysis.inputs.rows import Rows
from schemas.member_tables import MEMBERS, TRUTH
from schemas.source import Source

MAX_TRUE_GROUPS = 30
_NEVER = 1200
UNKNOWN_MEMBER = (
    "is not a listed member. Check that both files write ids the same way, leading zeros included."
)


@dataclass(frozen=True)
class Members:
    """One row a member, in id order."""

    table: pd.DataFrame
    # "spans", "years", "deaths" or "assumed": what the cover is known from.
    cover_from: str
    next_cover_assumed: bool
    months: np.ndarray
    # Bit m is set when month m of the 24 is covered.
    covered: np.ndarray
    ledger: Ledger


def _needs(present: set[str]) -> tuple[set[str], set[str]]:
    partners = {"enrolment_end": "enrolment_start", "months_covered": "year"}
    return {partner for column, partner in partners.items() if column in present}, present


def read_members(folder: Path, sources: list[Source], year: int) -> Members:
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
    return Members(table, *_cover(frame, member, table, year), rows.ledger)


def _month_number(days: pd.Series, year: int) -> np.ndarray:
    """Months since January of the profile year. A blank date is far in the future."""
    return ((days.dt.year - year) * 12 + days.dt.month - 1).fillna(_NEVER).to_numpy(int)


def _bits(first: np.ndarray | int, last: np.ndarray) -> np.ndarray:
    return ((1 << np.clip(last + 1, 0, 24)) - 1) & ~((1 << np.clip(first, 0, 24)) - 1)


def _cover(
    frame: pd.DataFrame, member: np.ndarray, table: pd.DataFrame, year: int
) -> tuple[str, bool, np.ndarray, np.ndarray]:
    """Cover that the file states is taken as stated. A death ends cover that has no stated end."""
    never = np.full(len(table), _NEVER)
    death = _month_number(table["death_date"], year) if "death_date" in table else never
    alive, covered, stated = _bits(0, death), np.zeros(len(table), np.int64), np.zeros((len(table), 2))
    if "enrolment_start" in frame:
        source = "spans"
        last = _month_number(frame["enrolment_end"], year) if "enrolment_end" in frame else never[member]
        first = _month_number(frame["enrolment_start"], year)
        np.bitwise_or.at(covered, member, _bits(first, np.where(last >= _NEVER, death[member], last)))
    elif "year" in frame:
        source = "years"
        which = frame["year"].to_numpy(int) - year
        inside = (which == 0) | (which == 1)
        stated[member[inside], which[inside]] = (
            frame["months_covered"].to_numpy()[inside] if "months_covered" in frame else 12
        )
        covered = ((stated > 0) @ np.array([0xFFF, 0xFFF000])) & (
            0xFFFFFF if "months_covered" in frame else alive
        )
    else:
        source, covered = "deaths" if "death_date" in frame else "assumed", alive
    if not (covered & 0xFFF).any():
        raise StudyError(f"members: nobody has cover in {year}. Check year, and the enrolment columns.")
    # A list that stops at the profile year says nothing of the next: its members have not all left.
    if next_assumed := not (covered >> 12).any():
        covered = covered | np.where(covered & 0x800, 0xFFF000 & alive, 0)
    months = np.column_stack([np.bitwise_count(covered & 0xFFF), np.bitwise_count(covered >> 12)]).astype(
        float
    )
    if "months_covered" in frame and source == "years":
        known = slice(0, 1 if next_assumed else 2)
        months[:, known] = stated[:, known]
    return source, next_assumed, months, covered.astype(np.int32)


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
