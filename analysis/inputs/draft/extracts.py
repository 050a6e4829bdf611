"""A first look at one extract: which input it is, and which of its columns are surely ours."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.files.formats import TableFile, UnusableColumn
from analysis.inputs.files.part import named_like
from analysis.inputs.files.paths import display_name, find_tables, readable
from analysis.inputs.files.reader import open_tables
from analysis.inputs.policies.experience import IN_FORCE
from analysis.inputs.policies.layouts import XTBML, read_band
from analysis.inputs.values import BLANK_WORDS, DAY_FIRST, EXCEL, DateFormat, as_text, find_date_form, key
from schemas.aliases import ALIASES, listed, words
from schemas.fields import fold
from schemas.member_tables import ENCOUNTERS, MEMBERS, TRUTH
from schemas.policy_tables import BASIS, POLICIES
from schemas.source import Source

SCHEMAS = {str(one.name): one for one in (ENCOUNTERS, MEMBERS, TRUTH, POLICIES, BASIS)}
SAMPLE_ROWS = 20_000
# The share of the rows that must bear a name out.
MOST = 0.95
# Such names fit several of an extract's columns, so they count only if no other of their kind is left over.
_VAGUE = {"member", "policy", "start", "end", "effective", "termination", "cover", "date", "category"}
# No values tell the time in force from the term, or a death from a discharge. These need our own words.
_NEVER_BY_ALIAS = {"exit_duration", "count", "snapshot_date", "death_date", "months_covered", "year"}
# An id settles these facts.
_SETTLES = {"encounter_id": "member_id", "member_id": "birth_date", "policy_id": "issue_date"}
# These are never the same on so many rows.
_VARIED, _ENOUGH = {"allowed", "birth_date", "service_date", "issue_age"}, 50
_NUMBER = r"\W{0,4}\d[\d.,' ]*([eE][-+]?\d+)?\W{0,3}"
_CODE = re.compile(r"(?i)(\b|_)(id|no|num|nbr|number|code|cd|npi)(\b|_)")


@dataclass(frozen=True)
class Extract:
    """`sample` has the opening rows of the first file, as text. An XTbML file has none."""

    path: str
    sheet: str | None
    sample: pd.DataFrame

    @cached_property
    def dates(self) -> dict[str, pd.Series]:
        """The columns that hold dates. One from 2200 on is a blank."""
        found = {str(name): _as_dates(str(name), text) for name, text in self.sample.items()}
        return {name: days.where(days.dt.year < 2200) for name, days in found.items() if days is not None}

    @cached_property
    def numbers(self) -> dict[str, pd.Series]:
        return {
            str(name): pd.to_numeric(text.str.replace(r"[^\d.eE-]", "", regex=True), "coerce")
            for name, text in self.sample.items()
            if name not in self.dates and text.dropna()[:500].str.fullmatch(_NUMBER).mean() > MOST
        }

    def of_kind(self, kind: str) -> list[str]:
        if kind in ("date", "money", "number"):
            return list(self.dates if kind == "date" else self.numbers)
        most = SAMPLE_ROWS if kind == "id" else max(50, len(self.sample) // 20)
        others = self.sample.drop(columns=list(self.dates))
        return [name for name, text in others.items() if text.nunique() <= most]

    def unused(self, kind: str, taken: Collection[str | None]) -> list[str]:
        names = [name for name in self.of_kind(kind) if name not in taken and self.sample[name].count()]
        if kind == "money":
            # Codes and flags are numbers too.
            return [name for name in names if self.numbers[name].max() > 12 and not _CODE.search(name)]
        return names

    def named(self, ours: str) -> list[str]:
        """The columns whose names say that they are ours. Our very own name has no rival."""
        alike = named_like(ours, list(self.sample))
        alike = [name for name in alike if self.sample[name].count()] or alike
        return [ours] if ours in alike else alike

    def role(self, with_encounters: bool) -> str | None:
        """A list of people with a status is a list of members beside claims, and else a census."""

        def has(*columns: str) -> int:
            return sum(bool(self.named(ours)) for ours in columns)

        is_grid = has("age", "issue_age") and sum(bool(read_band(name)) for name in self.sample) > 1
        is_rates = has("q", "rate") and has("age", "duration", "issue_age", "policy_year", "calendar")
        is_table = (is_rates or is_grid) and not has("status", "policy_id", "member_id")
        if is_table or self.sample.columns.empty:
            return "basis"
        of_claims = has("encounter_id", "service_date", "service_category", "allowed")
        if has("member_id") and of_claims > has("birth_date", "sex", "enrolment_start") + has("status") / 2:
            return "encounters"
        census = has("policy_id", "status", "issue_date", "entry_date", "exit_date", "exit_duration")
        if has("member_id") and (with_encounters or census < 2 or not has("status")):
            return "truth" if has("archetype") else "members"
        return "policies" if census >= 2 else None

    def columns(self, role: str) -> dict[str, str | None]:
        """Each of our columns that some name points to: theirs if the values bear it out, and else None."""
        named = {ours: names for ours in SCHEMAS[role].columns if (names := self.named(ours))}
        alone = {ours: names[0] for ours, names in named.items() if len(names) == 1}
        sure = [ours for ours in alone if role == "basis" or self._bears_out(role, ours, alone)]
        return {ours: alone[ours] if ours in sure else None for ours in named}

    def _bears_out(self, role: str, ours: str, theirs: dict[str, str]) -> bool:
        """Against a column that would pass `check`, and give a wrong figure."""
        column, name = SCHEMAS[role].columns[ours], theirs[ours]
        text, kind = self.sample[name], column.metadata["kind"]
        spare = self.unused(kind, theirs.values())
        if not text.count():
            return bool(column.nullable and ours not in ("status", "exit_date"))
        if name not in self.of_kind(kind) or not (column.nullable or text.notna().mean() >= MOST):
            return False
        is_alias = words(name) - {"member"} != words(ours)
        is_stand_in = ours in _VARIED and text.count() >= _ENOUGH and text.nunique() == 1
        if (spare and words(name) <= _VAGUE) or (is_alias and ours in _NEVER_BY_ALIAS) or is_stand_in:
            return False
        if fact := theirs.get(_SETTLES.get(ours, "")):
            return bool((self.sample.groupby(name)[fact].transform("nunique") > 1).mean() < 1 - MOST)
        if kind == "money":
            # Only a bill exceeds the whole cost. A bare "Amount" beside a larger one may be the premium.
            others = [self.numbers[other].abs() for other in spare if not re.search("(?i)bill|charge", other)]
            return not any((other > self.numbers[name].abs() + 1).mean() > 0.25 for other in others)
        if ours == "service_category":
            return not text.str.match("(?i)orig|adjust|revers|void").any()
        return ours != "exit_date" or ("status" in theirs and self._are_exits(name, theirs["status"]))

    def _are_exits(self, name: str, status: str) -> bool:
        """Just the policies in force have no date. An expiry is there for every policy."""
        blank = self.dates[name].isna().groupby(self.sample[status].fillna("open")).mean()
        undated = set(blank.index[blank > MOST])
        if in_force := {label for label in blank.index if IN_FORCE.fullmatch(fold(label))}:
            return undated == in_force
        return len(undated) == 1 or (not undated and words(name) == words("exit_date"))


def _as_dates(name: str, text: pd.Series) -> pd.Series | None:
    """Roughly: an order of day and month that the values leave open is asked about later."""
    values = pa.array(text.astype(object), pa.string(), from_pandas=True)
    for given in (None, DAY_FIRST):
        with suppress(StudyError):
            form = DateFormat(name, find_date_form(name, [values.drop_null()[:500]], given), bool(given))
            days = form.parse(values).cast(pa.timestamp("s")).to_pandas()
            is_named = form.form != EXCEL or "date" in words(name)
            return days if is_named and days.count() > MOST * text.count() else None
    return None


def look_at(folder: Path, path: str) -> list[Extract]:
    """An extract for each sheet of a workbook or file of a zip; else just one."""
    source = Source(path=path)
    columns = {ours for schema in SCHEMAS.values() for ours in schema.columns}
    known = "|".join(key(name) for ours in columns for name in (ours, *listed(ALIASES, ours)))
    for file in find_tables(folder, source):
        with readable(name := display_name(folder, file)):
            if file.suffix.lower() in XTBML and b"<XTbML" in pa.input_stream(file).read(2000):
                return [Extract(path, None, pd.DataFrame())]
            if tables := list(open_tables(file, name, source, known).values()):
                return [Extract(path, one.title if tables[1:] else None, _sample(one)) for one in tables]
    raise StudyError(f"{path} has no rows.")


def _sample(table: TableFile) -> pd.DataFrame:
    names = {at: " ".join(name.split()) for at, name in enumerate(table.header) if name.strip()}
    kinds = {at: "label" for at in names if at not in table.partitions}
    while True:
        try:
            cells = next(table.batches(kinds), None)
            break
        except UnusableColumn as error:
            del kinds[error.args[0]]
    cells = cells[:SAMPLE_ROWS] if cells else dict.fromkeys(map(str, kinds), pa.nulls(0))
    sample = pa.table({names[at]: as_text(cells[str(at)]) for at in kinds}).to_pandas()
    sample = sample.mask(sample.isin(BLANK_WORDS)).dropna(how="all").reset_index(drop=True)
    return sample.assign(**{names[at]: value for at, value in table.partitions.items()})
