"""The text of a drafted study.yml."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis.errors import Problems, StudyError
from analysis.inputs.draft.entry import Entry, comment, item, nested, question, quoted, some
from analysis.inputs.draft.extracts import SCHEMAS, Extract, look_at
from analysis.inputs.files.part import is_numbered
from analysis.inputs.files.paths import DELTA_LOG, find_tables, is_hidden, matches
from schemas.fields import QUESTION
from schemas.source import Source

# Past this many categories, a profile is too thin to read.
MANY_CATEGORIES = 20
_WRITERS_MARKS = (DELTA_LOG, "_SUCCESS")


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
    inputs = {
        role: _entries(folder, [one for one, its in zip(extracts, roles) if its == role], role)
        for role in SCHEMAS
    }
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
        if not inside or any(
            one.name in _WRITERS_MARKS or "=" in one.name or is_numbered(one) for one in inside
        ):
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


def _entries(folder: Path, extracts: list[Extract], role: str) -> list[Entry]:
    # Among several files, one with a layout of its own is a service of its own.
    layouts = Counter(tuple(extract.sample) for extract in extracts)
    return [
        Entry(folder, one, role, len(layouts) > 1 and layouts[tuple(one.sample)] == 1) for one in extracts
    ]


def _input(role: str, entries: list[Entry]) -> list[str]:
    if not entries:
        return question(role, f"Which file has the {role}? Then check will help to map its columns.")
    blocks = [entry.lines() for entry in entries]
    return nested(role, blocks[0] if len(blocks) == 1 else [line for block in blocks for line in item(block)])


def _archetypes(inputs: dict[str, list[Entry]]) -> list[str]:
    encounters = inputs["encounters"]
    lines = [*_year(encounters), *_input("encounters", encounters), *_input("members", inputs["members"])]
    lines += _input("truth", inputs["truth"]) if inputs["truth"] else []
    if (
        found := len({label for entry in encounters for label in entry.counts["service_category"]})
    ) > MANY_CATEGORIES:
        example = '{Inpatient: ["11*"], Other: "*"}'
        lines += question("categories", f"How do the {found:,} codes group into a few services? {example}")
    return lines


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
        return question(
            "year", f"{asked} No calendar year is whole; a year may start on any first day. {found}"
        )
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
