"""One extract as an entry of study.yml, in lines with comments, which a YAML library cannot write."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.draft.extracts import SCHEMAS, Extract
from analysis.inputs.files.formats import key
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import clean, no_quantity
from schemas.aliases import HINTS, listed, words
from schemas.fields import QUESTION
from schemas.source import Source

# A message that names one of these settings becomes a question about it.
_SETTLED_BY = ("two_digit_years_from", "time_zone", "date_format", "decimal")
_COUNTED = ("status", "service_category", "service_date", "exit_date")
_CODE = re.compile(r"(?i)(\b|_)(id|no|num|nbr|number|code|cd|npi)(\b|_)")
_MEANINGS = {
    "encounter_id": "the encounter's id (a list of columns is joined)",
    "service_category": "the kind of service (or give it under constants)",
    "allowed": "the whole cost (a list of columns is summed)",
    "enrolment_end": "the day on which cover ended",
    "status": "the reason why a policy ended",
    "issue_date": "the date from which duration runs",
    "exit_date": "the day on which the policy really left",
    "exit_duration": "the time in force, not the policy's term",
}


def quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./][\w./* =-]*[\w*]|\w", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return [f"# {line}" for line in textwrap.wrap(printable, 104, break_on_hyphens=False)]


def question(setting: str, asked: str) -> list[str]:
    return [*comment(asked), f"{setting}: {QUESTION}"]


def nested(setting: str, lines: list[str]) -> list[str]:
    return [f"{setting}:", *(f"  {line}" for line in lines)] if lines else []


def item(lines: list[str]) -> list[str]:
    return [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]


def some(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Entry:
    """`columns` has None for a question. `counts` has the values of the columns that the study asks about."""

    def __init__(self, folder: Path, extract: Extract, role: str, is_one_service: bool) -> None:
        self.extract, self.role, self.schema = extract, role, SCHEMAS[role]
        self.columns = extract.columns(role)
        self.columns |= {ours: None for ours in self._needed() if ours not in self.columns}
        self.counts: dict[str, Counter] = {name: Counter() for name in _COUNTED}
        self.settings: list[str] = []
        if is_one_service and role == "encounters" and not self._likely("service_category"):
            name = extract.sheet or Path(extract.path).name
            service = re.sub(r"[\W\d_]+", " ", name.split(".")[0]).strip() or name
            self.settings += nested("constants", [f"service_category: {quoted(service)}"])
            del self.columns["service_category"]
        if role != "basis":
            self._survey(folder)

    def _needed(self) -> list[str]:
        """Our columns that are asked for even if no name points to them."""
        needed = [ours for ours, column in self.schema.columns.items() if column.required]
        if self.role == "policies":
            # A duration is wanted only where no date could be the exit.
            dates = {*self._unused("date"), *self.extract.named("exit_date")} - {
                *self.extract.named("issue_date")
            }
            by_duration = self.columns.get("exit_duration") or ("exit_duration" in self.columns and not dates)
            self.columns.pop("exit_date" if by_duration else "exit_duration", None)
            needed += [] if by_duration else ["issue_date", "exit_date"]
            needed += ["issue_age"] if "birth_date" not in self.columns and self._likely("issue_age") else []
        if self.role == "members":
            if self._unused("date") or {"enrolment_start", "enrolment_end"} & set(self.columns):
                needed += ["enrolment_start", "enrolment_end"]
            needed += ["months_covered"] if "year" in self.columns and self._likely("months_covered") else []
        return needed

    def _unused(self, kind: str) -> list[str]:
        names = [name for name in self.extract.of_kind(kind) if name not in self.columns.values()]
        if kind == "money":
            # Codes and flags are numbers too.
            return [
                name for name in names if self.extract.numbers[name].max() > 12 and not _CODE.search(name)
            ]
        return [name for name in names if self.extract.sample[name].count()]

    def _likely(self, ours: str) -> list[str]:
        unused = self._unused(self.schema.columns[ours].metadata["kind"])
        hinted = [name for hint in listed(HINTS, ours) for name in unused if words(hint) <= words(name)]
        return [*self.extract.named(ours), *hinted]

    def _survey(self, folder: Path) -> None:
        """Reads every row of the known columns, as a run would."""
        known = {ours: theirs for ours, theirs in self.columns.items() if theirs}
        if not known:
            return
        schema = DataFrameSchema({ours: self.schema.columns[ours] for ours in known}, name=self.role)
        source = Source.model_validate(
            {"path": self.extract.path, "sheet": self.extract.sheet, "columns": known}
        )
        try:
            for part in open_parts(folder, [source], schema):
                for cells in part.cells():
                    frame = clean(part.plan, cells, Ledger(), no_quantity)
                    for name in self.counts.keys() & set(frame):
                        self.counts[name].update(frame[name].value_counts(dropna=False).to_dict())
        except StudyError as error:
            self.counts = {name: Counter() for name in _COUNTED}
            asked = {
                next((s for s in _SETTLED_BY if s in text), ""): text for text in reversed(error.problems)
            }
            for setting, text in asked.items():
                self.settings += question(setting, text) if setting else comment(text.partition("\n")[0])
        ids = known.get("encounter_id")
        if ids and "version" not in known and self.extract.sample[ids].dropna().duplicated().any():
            self.settings += question(
                "line_amounts",
                f"{ids} repeats. Has each line its own amount (sum), or does each repeat the total (once)? "
                "If kinds of claim differ, list the file once for each, with where.",
            )
        if "exit_duration" in self.columns:
            self.settings += question("duration_unit", "Are durations in years, quarters, months or days?")

    def found(self, ours: str) -> str:
        """Statuses or categories, with their counts if every row was read."""
        if counts := self.counts[ours]:
            return some(f"{label} ({count:,})" for label, count in counts.most_common() if pd.notna(label))
        return some(self.extract.sample[name].dropna().unique()) if (name := self.columns.get(ours)) else ""

    def splits(self) -> list[str]:
        """Columns of few values to split by. One that merely restates the status is no factor."""
        sample, status = self.extract.sample, self.columns.get("status")
        few = [name for name in self._unused("label") if 1 < sample[name].nunique() <= 12]
        return [name for name in few if status and sample.groupby(status)[name].nunique().max() > 1]

    def _question(self, ours: str) -> list[str]:
        kind, likely, options = self.schema.columns[ours].metadata["kind"], self._likely(ours), []
        for name in dict.fromkeys(
            likely + ([] if likely and kind in ("id", "number") else self._unused(kind))
        ):
            values = self.extract.sample[name]
            if kind == "label" and values.nunique() <= 6:
                name = f"{name} ({some(values.dropna().unique())})"
            elif values.isna().mean() > 0.05:
                name = f"{name} ({values.isna().mean():.0%} blank)"
            options.append(name)
        asked = f"Which column has {_MEANINGS.get(ours, 'the ' + ours.replace('_', ' '))}?"
        asked += f" It may be: {some(options)}." if options else ""
        is_needed = self.schema.columns[ours].required or ours in ("issue_date", "exit_date", "exit_duration")
        return question(ours, asked + ("" if is_needed else " With none, delete this line."))

    def lines(self) -> list[str]:
        mapping = [
            line
            for ours, theirs in self.columns.items()
            if key(ours) != key(theirs or "")
            for line in ([f"{ours}: {quoted(theirs)}"] if theirs else self._question(ours))
        ]
        notes = {
            "Unused dates": some(self._unused("date")),
            "Unused amounts": some(self._unused("money")) if self.role != "basis" else "",
            "Categories found": self.found("service_category"),
        }
        return [
            f"path: {quoted(self.extract.path)}",
            *([f"sheet: {quoted(self.extract.sheet)}"] if self.extract.sheet else []),
            *nested("columns", mapping),
            *self.settings,
            *(line for what, names in notes.items() if names for line in comment(f"{what}: {names}.")),
        ]
