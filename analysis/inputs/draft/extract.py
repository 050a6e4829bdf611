"""A first look at one extract: which input it is, and which of its columns are ours."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.files.formats import TableFile, UnusableColumn, readable
from analysis.inputs.files.header import key
from analysis.inputs.files.opening import open_tables
from analysis.inputs.files.paths import display_name, find_tables, partitions
from analysis.inputs.values.text import BLANK_WORDS, as_text
from schemas.aliases import ALIASES, HINTS, listed, words
from schemas.member_tables import ENCOUNTERS, MEMBERS, TRUTH
from schemas.policy_tables import BASIS, POLICIES
from schemas.source import Source

SCHEMAS: dict[str, DataFrameSchema] = {one.name: one for one in (ENCOUNTERS, MEMBERS, TRUTH, POLICIES, BASIS)}
SAMPLE_ROWS = 20_000
_KNOWN_NAMES = [
    name for one in SCHEMAS.values() for ours in one.columns for name in [ours, *listed(ALIASES, ours)]
]
# A name may say whose column it is, as CLM_FROM_DT and BENE_BIRTH_DT do.
_OWNERS = {"member", "claim", "policy", "patient"}
_SHAPES = {
    "date": r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}.*|(19|20)\d{6}|\d\d[A-Za-z]{3}\d+|\w+\.? \d\d?,? \d{4}",
    "money": r"\W{0,4}\d[\d.,' ]*([eE][-+]?\d+)?\W{0,3}",
}


@dataclass(frozen=True)
class Extract:
    """`sample` has the opening rows of the first file, as text."""

    path: str
    sheet: str | None
    sample: pd.DataFrame
    is_xtbml: bool = False

    def filled(self, name: str) -> pd.Series:
        return self.sample[name].dropna()

    def named(self, ours: str) -> str | None:
        """The column that a run would take for ours unasked."""
        return next((name for name in self.sample if key(name) == key(ours)), None)

    def match(self, ours: str, may_be_blank: bool = False) -> str | None:
        """The column whose name leaves no doubt that it is ours."""
        for alias in [ours, *listed(ALIASES, ours)]:
            for name in self.sample:
                same = key(name) == key(alias) or words(alias) in (words(name), words(name) - _OWNERS)
                if same and (may_be_blank or len(self.filled(name))):
                    return str(name)
        return None

    def could_be(self, name: str, kind: str) -> bool:
        values = self.filled(name)
        if kind == "label":
            return 1 < values.nunique() <= max(12, len(values) // 100)
        shape = _SHAPES.get("money" if kind == "number" else kind, ".+")
        return bool(len(values)) and values[:500].str.fullmatch(shape).mean() > 0.9

    def hinted(self, ours: str, kind: str) -> list[str]:
        """The columns whose names and values suggest ours, the likeliest first."""
        named = (name for hint in listed(HINTS, ours) for name in self.sample if words(hint) <= words(name))
        return [name for name in dict.fromkeys(named) if self.could_be(name, kind)]

    def role(self, with_encounters: bool) -> str | None:
        """A list of people with a status is a list of members beside claims, and else a census."""

        def has(*columns: str) -> int:
            return sum(self.match(ours, may_be_blank=True) is not None for ours in columns)

        is_grid = has("age", "issue_age") and sum(bool(re.search(r"\d\+?$", n)) for n in self.sample) > 1
        census = has("policy_id", "status", "issue_date", "entry_date", "exit_date", "exit_duration")
        is_rates = has("q", "rate") and has("age", "duration", "issue_age", "policy_year", "calendar")
        if self.is_xtbml or ((is_rates or is_grid) and not has("status", "policy_id", "member_id")):
            return "basis"
        priced = bool(self.hinted("allowed", "money"))
        if (
            has("member_id")
            and has("encounter_id", "service_category", "allowed")
            and (priced or has("service_date"))
        ):
            return "encounters"
        if has("member_id") and priced and has("service_date") and not has("birth_date", "sex", "status"):
            return "encounters"
        if has("member_id") and (with_encounters or census < 2 or not has("status")):
            return "truth" if has("archetype") else "members"
        return "policies" if census >= 2 else None


def look_at(folder: Path, path: str) -> list[Extract]:
    """An extract for each sheet of a workbook or file of a zip; else just one."""
    source = Source(path=path)
    for file in find_tables(folder, source):
        name = display_name(folder, file)
        with readable(name):
            if file.suffix.lower() in (".xml", ".xtbml") and _mentions_xtbml(file):
                return [Extract(path, None, pd.DataFrame(), is_xtbml=True)]
            tables = [one for one in open_tables(file, name, source, _KNOWN_NAMES).values() if one.rows != 0]
            samples = [_sample(table).assign(**partitions(name)) for table in tables]
        if tables:
            sheets = [table.title if len(tables) > 1 else None for table in tables]
            return [Extract(path, sheet, sample) for sheet, sample in zip(sheets, samples)]
    raise StudyError(f"{path} has no rows.")


def _mentions_xtbml(file: Path) -> bool:
    with file.open("rb") as stream:
        return b"<XTbML" in stream.read(2000)


def _sample(table: TableFile) -> pd.DataFrame:
    columns = {at: "label" for at, name in enumerate(table.header) if name.strip()}
    while True:
        try:
            cells = next(table.batches(columns), None)
            break
        except UnusableColumn as error:
            del columns[error.at]
    texts = {
        " ".join(table.header[at].split()): as_text(cells[str(at)][:SAMPLE_ROWS]) for at in columns if cells
    }
    sample = pa.table(texts).to_pandas()
    return sample.mask(sample.isin(BLANK_WORDS.to_pylist())).dropna(how="all")
