"""A first look at one extract: which input it is, and which of its columns are surely ours."""

import re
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
# Such names fit several of an extract's dates, so they count only if no other date is left over.
_VAGUE = {"member", "policy", "start", "end", "effective", "termination", "date"}
_NUMBER = r"\W{0,4}\d[\d.,' ]*([eE][-+]?\d+)?\W{0,3}"
# An id settles these facts, and these dates come in this order.
_SETTLES = {"encounter_id": "member_id", "member_id": "birth_date", "policy_id": "issue_date"}
_FOLLOWS = dict.fromkeys(["exit_date", "entry_date", "snapshot_date"], "issue_date")
_FOLLOWS |= {"enrolment_end": "enrolment_start", "paid_date": "service_date"}
# These are never the same on so many rows.
_VARIED, _ENOUGH = {"allowed", "birth_date", "service_date", "issue_age"}, 50
_ENDED = re.compile(r"(?i)laps|surr|matur|expir|cancel|termin|dea[dt]|died|deceas|claim|recover")
CODE = re.compile(r"(?i)(\b|_)(id|no|num|nbr|number|code|cd|npi)(\b|_)")
_RANGES = {"issue_age": (0, 110), "year": (1990, 2100), "months_covered": (0, 12), "amount": (1, 1e11)}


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
        spare = set(self.dates) - set(alone.values())
        plain = [ours for ours, name in alone.items() if not (spare and words(name) <= _VAGUE)]
        sure = alone if role == "basis" else [ours for ours in plain if self._bears_out(role, ours, alone)]
        return {ours: alone[ours] if ours in sure else None for ours in named}

    def _bears_out(self, role: str, ours: str, theirs: dict[str, str]) -> bool:
        column, name = SCHEMAS[role].columns[ours], theirs[ours]
        text = self.sample[name].dropna()
        if text.empty or (not column.nullable and len(text) < MOST * len(self.sample)):
            return bool(column.nullable and ours not in ("status", "exit_date"))
        if name not in self.of_kind(column.metadata["kind"]):
            return False
        if ours in _VARIED and len(text) >= _ENOUGH and text.nunique() == 1:
            return False
        if fact := theirs.get(_SETTLES.get(ours, "")):
            return self._varies(fact, within=name) < 1 - MOST
        earlier = self.dates.get(theirs.get(_FOLLOWS.get(ours, ""), ""))
        if earlier is not None and (self.dates[name] < earlier).sum() > (1 - MOST) * len(text):
            return False
        if ours in _RANGES and self.numbers[name].between(*_RANGES[ours]).mean() <= MOST:
            return False
        return self._behaves_as(ours, name, theirs)

    def _varies(self, name: str, within: str) -> float:
        """The share of the rows whose value of `within` goes with several values of `name`."""
        return float((self.sample.groupby(within)[name].transform("nunique") > 1).mean())

    def _behaves_as(self, ours: str, name: str, theirs: dict[str, str]) -> bool:
        text, member = self.sample[name], self.sample.get(theirs.get("member_id"))
        repeats = 0 if member is None else member.duplicated().sum()
        spare = [other for other in self.sample if other not in theirs.values() and not CODE.search(other)]
        match ours:
            case "allowed" | "amount":
                # Nothing that was paid exceeds the whole cost, and a bare "Amount" may be the premium.
                rival = r"(?i)^(?!.*(bill|charge)).*(paid|pay|total|net)" if ours == "allowed" else "."
                rivals = [other for other in spare if other in self.numbers and re.search(rival, other)]
                sizes = self.numbers[name].abs()
                is_exceeded = any((self.numbers[other].abs() > sizes + 1).mean() > 0.25 for other in rivals)
                is_bare = ours == "allowed" or key(name) == ours
                return bool((sizes > 1).mean() > 0.5) and not (is_exceeded and is_bare)
            case "service_category":
                # It is neither a class of member nor a kind of transaction.
                is_vague = key(name) == "category" and repeats >= _ENOUGH
                is_class = is_vague and not self._varies(name, theirs["member_id"])
                return not is_class and not text.str.match("(?i)orig|adjust|revers|void").any()
            case "year":
                return bool(repeats or text.nunique() == 1)
            case "snapshot_date":
                return bool(text.nunique() <= 1 + (1 - MOST) * len(text))
            case "death_date":
                return bool(text.isna().any())
            case "enrolment_end":
                # A date that only some members have may be when they really left.
                others = [self.dates[other] for other in spare if other in self.dates]
                return not any(0 < dates.count() < len(text) for dates in others)
            case "exit_duration" | "count":
                # No value tells the time in force from the term, or a row's policies from its life's.
                return key(name) == key(ours)
            case "exit_date":
                return self._are_exits(name, theirs)
            case "status" if theirs.get("exit_date") in self.dates:
                # A marital or smoking status says nothing of who has left.
                shares = self.dates[theirs["exit_date"]].isna().groupby(text).mean()
                return not shares.between(1 - MOST, MOST).all()
        return True

    def _are_exits(self, name: str, theirs: dict[str, str]) -> bool:
        """Just the policies in force have no date, or all have one date. Expiries are a term after issue."""
        if "status" not in theirs or theirs.get("issue_date") not in self.dates:
            return False
        exits = self.dates[name]
        years = (exits - self.dates[theirs["issue_date"]]).dt.days / 365.25
        is_open = exits.isna() | ((exits == exits.max()) & exits.duplicated(keep=False))
        shares = is_open.groupby(self.sample[theirs["status"]].fillna("open")).mean()
        stay = set(shares.index[shares > MOST])
        in_force = {status for status in shares.index if IN_FORCE.fullmatch(fold(status))}
        if ((years - years.round()).abs() < 0.01).mean() > MOST:
            return False
        if in_force or stay:
            return stay == in_force or (len(stay) == 1 and not in_force)
        # Every policy has a date, so every status must be an exit.
        return key(name) == "exitdate" or all(map(_ENDED.match, shares.index))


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
