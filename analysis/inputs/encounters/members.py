"""The member list: who is on it, the months that they were covered for, and their segments."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.encounters.period import Period
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import UNSELECTED, USED, Ledger
from analysis.inputs.rows import Rows, as_levels
from analysis.inputs.unread import ask_about_unread, member_doubts
from analysis.inputs.values import hash_ids
from analysis.statistics import divide
from schemas.member_tables import MEMBERS, TRUTH
from schemas.source import Source
from schemas.tables import column

MAX_TRUE_GROUPS = 30
MAX_SEGMENTS = 2000
NOT_STATED = "Not stated"
FILTERED_OUT = "Of members that the study does not select"
UNKNOWN_MEMBER = (
    "is not a listed member. Check that both files write ids the same way, leading zeros included."
)
_COVER_FROM = {"enrolment_start": "spans", "year": "years", "death_date": "deaths"}


@dataclass(frozen=True)
class Cover:
    """`by_month` is member by month. `months` is less than its sum where a file says how many, not which."""

    by_month: np.ndarray
    months: np.ndarray

    @classmethod
    def of_months(cls, by_month: np.ndarray) -> "Cover":
        return cls(by_month, by_month.sum(axis=1, dtype=np.int8).astype(float))

    def without(self, missing_months: list[int]) -> "Cover":
        """Months are numbered from 1."""
        if not missing_months:
            return self
        kept = Cover.of_months(self.by_month & ~np.isin(range(1, 13), missing_months))
        # If nobody has more than six months, the file already stops where the data does.
        possible = np.minimum(self.by_month.sum(axis=1), self.months.max())
        share = np.nan_to_num(divide(self.months, possible))
        return Cover(kept.by_month, np.minimum(self.months, share * kept.months))


@dataclass(frozen=True)
class Enrolment:
    """The member file's rows, the position of each row's member, and each member's date of death."""

    rows: pd.DataFrame
    member: np.ndarray
    deaths: np.ndarray

    def alive(self, period: Period) -> np.ndarray:
        """The month of death counts. Stored a month at a time, which is how it is read."""
        starts = period.month_starts.to_numpy("datetime64[s]")
        alive, dead = np.ones((period.months, len(self.deaths)), bool), ~np.isnat(self.deaths)
        alive[:, dead] = self.deaths[dead] >= starts[:, None]
        return alive.T

    def during(self, period: Period) -> Cover:
        """Cover as the file states it, except that death ends it."""
        alive = self.alive(period)
        if "enrolment_start" in self.rows:
            return Cover.of_months(self._in_spans(period) & alive)
        return self._in_years(period, alive) if "year" in self.rows else Cover.of_months(alive)

    def _in_spans(self, period: Period) -> np.ndarray:
        """A month counts if a span touches it."""
        start = self.rows["enrolment_start"]
        end = self.rows.get("enrolment_end", pd.Series(pd.NaT, start.index))
        touched = np.zeros((period.months, len(self.deaths)), bool)
        for month, (first, after) in enumerate(pairwise([*period.month_starts, pd.Timestamp(period.end)])):
            touched[month, self.member[(start < after) & ~(end < first)]] = True
        return touched.T

    def _in_years(self, period: Period, alive: np.ndarray) -> Cover:
        """A calendar year's months are spread evenly over the part of it that the member lived."""
        months, year_of_month = np.zeros(len(self.deaths)), period.month_starts.year
        for year in year_of_month.unique():
            rows, stated = self.rows["year"] == year, np.zeros(len(months))
            stated[self.member[rows]] = self.rows[rows].get("months_covered", 12)
            lived = self.alive(Period.of(int(year))).sum(axis=1)
            alive[:, year_of_month == year] &= stated[:, None] > 0
            inside = alive[:, year_of_month == year].sum(axis=1)
            months += np.minimum(stated, lived) * inside / np.maximum(lived, 1)
        return Cover(alive, months)


@dataclass(frozen=True)
class Members:
    """`table` and `segments` have one row a member, in id order."""

    table: pd.DataFrame
    segments: pd.DataFrame
    # Hashed ids: of those in `table`, and of those whom `where` removed.
    listed: np.ndarray
    filtered_out: np.ndarray
    enrolment: Enrolment
    this_cover: Cover
    next_cover: Cover
    # "spans", "years", "deaths" or "assumed": what the cover is known from.
    cover_from: str
    next_cover_assumed: bool
    ledger: Ledger


def _needs(present: set[str]) -> tuple[set[str], set[str]]:
    partners = {"enrolment_end": "enrolment_start", "months_covered": "year"}
    return {partner for name, partner in partners.items() if name in present}, present


def member_schema(by: list[str]) -> DataFrameSchema:
    if taken := set(by) & {*MEMBERS.columns, "row", "part", "units"} - {"sex"}:
        raise StudyError(
            f"study.yml, archetypes.by: '{min(taken)}' cannot be a segment. "
            "Map it to another name under columns."
        )
    return MEMBERS.add_columns({name: column("label", blank=True) for name in by}) if by else MEMBERS


def read_members(folder: Path, sources: list[Source], year: Period, by: list[str]) -> Members:
    parts = open_parts(folder, sources, member_schema(by), _needs)
    ask_about_unread(parts, member_doubts(year.start.year))
    rows = Rows(parts)
    dating = [name for name in ("year", "enrolment_start", "enrolment_end") if name in rows.frame]
    rows.sort("member_id", [*dating, *sorted(set(rows.parts[0].positions) - {"member_id", *dating})])
    if "enrolment_start" not in dating:
        again = " for one year" if dating else ". For a row a year or a span, add year or enrolment_start."
        rows.drop(rows.repeats(["member_id", *dating]), "member_id", f"is listed twice{again}")
    rows.stop_if_empty()
    rows.ledger.count(USED, frame := rows.frame)
    member = np.cumsum(~rows.repeats(["member_id"])) - 1
    if "risk_score" in frame:
        frame = frame.assign(risk_score=_real_scores(frame["risk_score"]))
    table, segments = _describe(frame, member, year, by)
    deaths = table.get("death_date", pd.Series(pd.NaT, table.index)).to_numpy("datetime64[s]")
    enrolment = Enrolment(frame[frame.columns.intersection([*dating, "months_covered"])], member, deaths)
    this, following = enrolment.during(year), enrolment.during(year.next)
    if not this.by_month.any():
        raise StudyError(f"members: nobody has cover in {year.label}. Check year, and the enrolment columns.")
    # A list that stops at the profile year says nothing of the next: its members have not all left.
    if next_assumed := not following.by_month.any():
        following = Cover.of_months(enrolment.alive(year.next) & this.by_month[:, -1:])
    listed, removed = hash_ids(table["member_id"]), rows.ledger.people_on(UNSELECTED)
    return Members(
        table=table,
        segments=segments,
        listed=listed,
        filtered_out=removed[~np.isin(removed, listed, assume_unique=True)],
        enrolment=enrolment,
        this_cover=this,
        next_cover=following,
        cover_from=next((source for name, source in _COVER_FROM.items() if name in frame), "assumed"),
        next_cover_assumed=next_assumed,
        ledger=rows.ledger,
    )


def _real_scores(scores: pd.Series) -> pd.Series:
    """Systems write 0, -1 or 999 for "not scored". Unlike the 0 of a count, it stands apart from the rest."""
    values = np.unique(scores.dropna())
    if len(steps := np.diff(values)) < 2:
        return scores
    if values[0] <= 0 <= values[1] and steps[0] > 2 * np.median(steps[1:]):
        return _real_scores(scores.mask(scores == values[0]))
    is_nines = values[-1] in (99, 999, 9999) and values[-1] > 2 * values[-2]
    return scores.mask(scores == values[-1]) if is_nines else scores


def _describe(
    frame: pd.DataFrame, member: np.ndarray, year: Period, by: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A member's latest row that states a fact wins. Score and segments are as at the profile year."""
    table = frame[[name for name in ("member_id", "birth_date", "sex", "death_date") if name in frame]]
    changing = frame[[*by, *frame.columns.intersection(["risk_score"])]]
    if "enrolment_start" in frame or "year" in frame:
        starts = frame.get("enrolment_start")
        known = frame["year"] <= year.start.year if starts is None else starts < pd.Timestamp(year.end)
        table = table.groupby(member).last()
        # A later score would know the outcome, but a joiner's segment may be the first one stated.
        earliest = frame[by].groupby(member).first()
        changing = changing[known].groupby(member[known]).last().reindex(table.index).fillna(earliest)
    if "risk_score" in frame:
        table = table.assign(risk_score=changing["risk_score"])
    segments = {name: as_levels(changing[name], NOT_STATED, MAX_SEGMENTS, "archetypes") for name in by}
    return table, pd.DataFrame(segments, table.index)


def read_truth(
    folder: Path, sources: list[Source], members: Members | None
) -> tuple[pd.Categorical | None, Ledger]:
    """The answer key in member order; blank for a member that it leaves out."""
    rows = Rows(open_parts(folder, sources, TRUTH))
    rows.sort("member_id", ["archetype"])
    rows.drop(rows.repeats(["member_id"]), "member_id", "is listed twice")
    if rows.frame["archetype"].nunique() > MAX_TRUE_GROUPS:
        raise StudyError(f"{rows.name} has more than {MAX_TRUE_GROUPS} archetypes, which is the limit.")
    if members is None:
        return None, rows.ledger
    ids = members.table["member_id"]
    rows.frame = rows.frame[~np.isin(hash_ids(rows.frame["member_id"]), members.filtered_out)]
    rows.drop(pd.Index(ids).get_indexer(rows.frame["member_id"]) < 0, "member_id", UNKNOWN_MEMBER)
    rows.stop_if_empty()
    return rows.frame.set_index("member_id")["archetype"].reindex(ids).array, rows.ledger
