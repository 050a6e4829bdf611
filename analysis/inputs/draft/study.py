"""The text of a drafted study.yml, in lines with comments, which a YAML library cannot write."""

import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import Problems, StudyError
from analysis.inputs.draft.extracts import SCHEMAS, Extract, look_at
from analysis.inputs.files.paths import DELTA_LOG, find_tables, is_hidden, matches
from analysis.inputs.files.reader import export_of, open_parts
from analysis.inputs.ledger import Ledger
from analysis.inputs.rows import all_batches, clean
from analysis.inputs.values import key, quoted
from schemas.aliases import HINTS, listed, words
from schemas.fields import QUESTION
from schemas.source import Source

_WRITERS_MARKS = (DELTA_LOG, "_SUCCESS")
# A message that names one of these settings becomes a question about it.
_SETTLED_BY = ("two_digit_years_from", "time_zone", "date_format", "decimal")
_COUNTED = {"status", "service_category", "service_date", "exit_date"}
_MEANINGS = {
    "encounter_id": "the encounter's id (a list of columns is joined)",
    "service_category": "the kind of service (with none, name it under constants instead)",
    "allowed": "the whole cost (a list of columns is summed)",
    "enrolment_end": "the day on which cover ended",
    "status": "the reason why a policy ended",
    "issue_date": "the date from which duration runs",
    "exit_date": "the day on which the policy really left",
    "exit_duration": "the time in force, not the policy's term",
}


def comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return [f"# {line}" for line in textwrap.wrap(printable, 104, break_on_hyphens=False)]


def question(setting: str, asked: str) -> list[str]:
    return [*comment(asked), f"{setting}: {QUESTION}"]


def nested(setting: str, lines: list[str]) -> list[str]:
    return [f"{setting}:", *(f"  {line}" for line in lines)] if lines else []


def some(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Entry:
    """`columns` has None for a question. `counts` has the values of the columns that the study asks about."""

    def __init__(self, folder: Path, extract: Extract, role: str) -> None:
        self.extract, self.role, self.schema = extract, role, SCHEMAS[role]
        self.columns = extract.columns(role)
        self.columns |= {ours: None for ours in self._needed() if ours not in self.columns}
        self.counts: dict[str, Counter] = defaultdict(Counter)
        self.settings: list[str] = []
        if role != "basis" and any(self.columns.values()):
            self._survey(folder)

    def _needed(self) -> list[str]:
        """Our columns that are asked for even if no name points to them."""
        needed = [ours for ours, column in self.schema.columns.items() if column.required]
        if self.role == "policies":
            # A duration is wanted only where no date could be the exit.
            dates = set(self._unused("date")) - set(self.extract.named("issue_date"))
            is_dated = dates or "exit_date" in self.columns
            by_duration = self.columns.get("exit_duration") if is_dated else "exit_duration" in self.columns
            self.columns.pop("exit_date" if by_duration else "exit_duration", None)
            needed += [] if by_duration else ["issue_date", "exit_date"]
            needed += ["issue_age"] if "birth_date" not in self.columns and self._likely("issue_age") else []
        if self.role == "members":
            if self._unused("date") or {"enrolment_start", "enrolment_end"} & set(self.columns):
                needed += ["enrolment_start", "enrolment_end"]
            needed += ["months_covered"] if "year" in self.columns and self._likely("months_covered") else []
        return needed

    def _unused(self, kind: str) -> list[str]:
        return self.extract.unused(kind, self.columns.values())

    def _likely(self, ours: str) -> list[str]:
        unused = self._unused(self.schema.columns[ours].metadata["kind"])
        hinted = [name for hint in listed(HINTS, ours) for name in unused if words(hint) <= words(name)]
        return [*self.extract.named(ours), *hinted]

    def _survey(self, folder: Path) -> None:
        """Reads every row of the known columns, as a run would."""
        known = {ours: [theirs] for ours, theirs in self.columns.items() if theirs}
        schema = DataFrameSchema({ours: self.schema.columns[ours] for ours in known}, name=self.role)
        source = Source(path=self.extract.path, sheet=self.extract.sheet, columns=known)
        try:
            parts = open_parts(folder, [source], schema)
            for at, cells in all_batches(parts):
                frame = clean(parts[at], cells, Ledger())
                for name in _COUNTED & set(frame):
                    self.counts[name].update(frame[name].value_counts(dropna=False).to_dict())
        except StudyError as error:
            self.counts.clear()
            asked = {next((s for s in _SETTLED_BY if s in text), ""): text for text in error.problems[::-1]}
            for setting, text in asked.items():
                self.settings += question(setting, text) if setting else comment(text.partition("\n")[0])
        ids = self.columns.get("encounter_id")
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
        others = [] if likely and kind in ("id", "number") else self._unused(kind)
        for name in dict.fromkeys(likely + others):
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


def draft_study(folder: Path, files: list[str | Path]) -> str:
    paths = list(dict.fromkeys(_written_path(folder, path) for file in files for path in _tables(Path(file))))
    problems, extracts = Problems(), []
    for path in paths:
        with problems:
            extracts += look_at(folder, path)
    # A stray document among the extracts is noted, but a name that matches nothing is a slip.
    if not extracts or any(": no such file" in problem for problem in problems.found):
        problems.stop()
    extracts = _as_globs(folder, extracts)
    with_encounters = any(extract.role(True) == "encounters" for extract in extracts)
    roles = [extract.role(with_encounters) for extract in extracts]
    entries = [Entry(folder, extract, role) for extract, role in zip(extracts, roles) if role]
    inputs = {role: [entry for entry in entries if entry.role == role] for role in SCHEMAS}
    lines = [
        *comment(f"Drafted from the extracts. Answer each {QUESTION} below, then run: riskreport check"),
        f"title: {quoted(folder.name[:200] or 'Risk study')}",
    ]
    for problem in problems.found:
        lines += comment(f"Not used: {problem}")
    for extract in (one for one, role in zip(extracts, roles) if role is None):
        name = extract.path + (f", sheet {extract.sheet}" if extract.sheet else "")
        lines += comment(f"Not placed: {name}. Which input is it? Its columns: {some(extract.sample)}.")
    if any(inputs[role] for role in ("encounters", "members", "truth")) or not any(roles):
        lines += ["", *nested("archetypes", _archetypes(inputs))]
    if inputs["policies"] or inputs["basis"] or not any(roles):
        lines += ["", *nested("binning", _binning(inputs))]
    if not any(roles):
        lines += ["", *comment("Delete the section that you do not need.")]
    return "\n".join(lines) + "\n"


def _tables(given: Path) -> Iterator[Path]:
    """A glob, or a folder that no warehouse wrote, may hold several inputs. Windows leaves globs to us."""
    for path in sorted(matches(Path(), str(given))) or [given]:
        inside = sorted(path.iterdir()) if path.is_dir() else []
        is_table = any(one.name in _WRITERS_MARKS or "=" in one.name or export_of(one) for one in inside)
        if is_table or not inside:
            yield path
        else:
            yield from (table for one in inside if not is_hidden(one.name) for table in _tables(one))


def _written_path(folder: Path, path: Path) -> str:
    """Relative to the study if the file is in it or near it, so that both can be moved together."""
    path = path.parent.resolve() / path.name
    near = path.is_relative_to(folder.parent) and folder.parent != folder.parent.parent
    return Path(os.path.relpath(path, folder) if near else path).as_posix()


def _as_globs(folder: Path, extracts: list[Extract]) -> list[Extract]:
    """Files of one layout whose names differ only in their digits, as monthly extracts do, are one entry."""
    groups: dict[tuple, list[Extract]] = {}
    for extract in extracts:
        parent, slash, name = extract.path.rpartition("/")
        pattern = parent + slash + re.sub(r"\d+([-_]\d+)*", "*", name)
        groups.setdefault((pattern, extract.sheet, *extract.sample), []).append(extract)
    merged = []
    for (pattern, *_), group in groups.items():
        try:
            is_exact = len(group) > 1 and len(find_tables(folder, Source(path=pattern))) == len(group)
        except StudyError:
            is_exact = False
        merged += [replace(group[0], path=pattern)] if is_exact else group
    return merged


def _input(role: str, entries: list[Entry]) -> list[str]:
    if not entries:
        return question(role, f"Which file has the {role}? Then check will help to map its columns.")
    blocks = [entry.lines() for entry in entries]
    items = [f"{' ' if at else '-'} {line}" for block in blocks for at, line in enumerate(block)]
    return nested(role, items if len(blocks) > 1 else blocks[0])


def _archetypes(inputs: dict[str, list[Entry]]) -> list[str]:
    encounters = inputs["encounters"]
    lines = [*_year(encounters), *_input("encounters", encounters), *_input("members", inputs["members"])]
    return lines + (_input("truth", inputs["truth"]) if inputs["truth"] else [])


def _year(encounters: list[Entry]) -> list[str]:
    """The latest whole year that another whole year follows, or else the latest whole year."""
    asked = "From which year should the profiles come? The check uses the next."
    if not encounters or not all(entry.counts["service_date"] for entry in encounters):
        return question("year", asked)
    days = pd.Series(sum((entry.counts["service_date"] for entry in encounters), Counter()))
    months = days.groupby(days.index.to_period("M")).sum()
    by_year = months.groupby(months.index.year)
    totals = by_year.sum()
    busy = by_year.agg(lambda counts: (counts > counts.median() / 4).sum())
    whole = list(totals.index[(busy == 12) & (totals > totals.max() / 2)])
    found = "Rows by year: " + some(f"{year} ({count:,})" for year, count in totals[::-1].items()) + "."
    if not whole:
        return question("year", f"{asked} None is whole, but a year may start on any first day. {found}")
    return [*comment(found), f"year: {max([year for year in whole if year + 1 in whole] or whole)}"]


def _binning(inputs: dict[str, list[Entry]]) -> list[str]:
    policies = inputs["policies"]
    found = "; ".join(dict.fromkeys(filter(None, (entry.found("status") for entry in policies))))
    asked = "Which statuses count as a claim?" + (f" Found: {found}." if found else "")
    lines = [*_input("policies", policies), *question("claim", asked)]
    exits = {day for entry in policies for day in entry.counts["exit_date"]}
    dated = [day for day in exits if day.year < 2200]
    if len(dated) < len(exits) or any(entry.columns.get("exit_date", "") is None for entry in policies):
        latest = f" The latest exit is on {max(dated):%Y-%m-%d}." if dated else ""
        lines += question("end", f"What is the last day that the data covers?{latest}")
    aged = all({"birth_date", "issue_age"} & set(entry.columns) for entry in policies)
    lines.append(f"factors: [{'age, ' if aged else ''}duration]")
    if splits := policies[0].splits() if policies else []:
        lines.append(f"# by: [{', '.join(map(quoted, splits[:10]))}]")
    if len(tables := inputs["basis"]) > 1:
        names = some(entry.extract.path for entry in tables)
        return lines + question("basis", f"Which is the basis: {names}? Or list several, with constants.")
    return lines + (_input("basis", tables) if tables else [])
