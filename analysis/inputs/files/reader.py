"""Opens an input's files, frames and tables, so that each row is read once."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs.files.formats import NoRows, TableFile, readable
from analysis.inputs.files.header import best_row, key
from analysis.inputs.files.opening import open_tables
from analysis.inputs.files.part import Part, is_numbered, join_exports
from analysis.inputs.files.paths import display_name, find_tables, partitions
from analysis.inputs.files.planning import Needs, match_columns, with_formats
from analysis.inputs.files.stored import Frame
from analysis.inputs.values.plan import Plan
from schemas.source import Source

Matcher = Callable[[list[str], str], Plan]


def open_parts(
    folder: Path,
    sources: list[Source],
    schema: DataFrameSchema,
    needs: Needs | None = None,
    first_entry: int = 0,
    open_table: Callable[[str], TableFile] | None = None,
) -> list[Part]:
    """`open_table` opens a table of Spark's catalogue."""

    def open_entry(at: int) -> list[tuple[Path | None, Part]]:
        source = sources[at]
        match = partial(match_columns, source=source, schema=schema, entry=first_entry + at, needs=needs)
        if source.path:
            wanted = [theirs for ours in schema.columns for theirs in source.theirs(ours)]
            return list(_open_files(folder, source, wanted, match))
        if source.table and not open_table:
            raise StudyError(f"study.yml, {schema.name}: give a path. Only Spark's encounters take a table.")
        # Entries that hold one frame give it one name, as they would a file.
        first = next(number for number, other in enumerate(sources, 1) if other.frame is source.frame)
        name = source.table or f"{schema.name} (data frame{f' {first}' if len(sources) > 1 else ''})"
        with readable(name):
            table = open_table(name) if source.table and open_table else Frame(source.frame)
        return [(None, Part(match(table.header, name), table))]

    found = [pair for pairs in gather(open_entry, range(len(sources))) for pair in pairs]
    return gather(with_formats, _with_siblings(join_exports(_each_row_once(_named_apart(found)))))


def _open_files(folder: Path, source: Source, wanted: list[str], match: Matcher) -> list[tuple[Path, Part]]:
    def open_file(path: Path) -> Part | None:
        """None for one of the empty parts that a warehouse writes."""
        name = display_name(folder, path)
        # Spark's empty text parts have no bytes, or a header alone.
        with suppress(NoRows) if path.name.startswith("part-") else nullcontext():
            with readable(name):
                tables = open_tables(path, name, source, wanted)
            label = _table_that_fits(tables, name, wanted, match)
            if tables[label].rows != 0:
                return _with_partitions(tables[label], label, partitions(name), match)
        return None

    paths = find_tables(folder, source)
    if found := [(path, part) for path, part in zip(paths, gather(open_file, paths)) if part]:
        return found
    raise StudyError(f"{source.path} has no rows.")


def _with_partitions(file: TableFile, name: str, given: dict[str, str | None], match: Matcher) -> Part:
    stored = set(map(key, file.header)) if given else set()
    given = {column: value for column, value in given.items() if key(column) not in stored}
    return Part(match([*file.header, *given], name), file, dict(enumerate(given.values(), len(file.header))))


def _table_that_fits(tables: dict[str, TableFile], name: str, wanted: list[str], match: Matcher) -> str:
    """Of a workbook's sheets or a zip's files, the only one with the columns that are needed."""
    if len(tables) == 1 and not next(iter(tables.values())).remark:
        return next(iter(tables))
    scores = {label: best_row([table.header], wanted)[1] for label, table in tables.items()}
    fitting, refusals = [], {}
    for label, table in tables.items():
        try:
            match([*table.header, *partitions(name)], label)
            fitting += [label] if scores[label][0] else []
        except StudyError as error:
            refusals[label] = str(error)
    if len(fitting) > 1:
        options = " or ".join(label.removeprefix(f"{name}, ") for label in fitting)
        raise StudyError(
            f"{name}: the table could be {options}. Set sheet to its name; to read several, list each."
        )
    best = fitting[0] if fitting else max(scores, key=scores.__getitem__)
    if best in refusals:
        raise StudyError(refusals[best].replace("\n", f"{tables[best].remark}\n", 1))
    return best


def _named_apart(found: list[tuple[Path | None, Part]]) -> list[tuple[Path | None, Part]]:
    """Files outside the study go by their last name alone, which two may share."""
    bearers: dict[str, dict[Path | None, int]] = {}
    named = []
    for path, part in found:
        alike = bearers.setdefault(part.plan.name, {})
        number = alike.setdefault(path and path.resolve(), len(alike) + 1)
        name = part.plan.name if number == 1 else f"{part.plan.name} ({number})"
        named.append((path, replace(part, plan=replace(part.plan, name=name))))
    return named


def _each_row_once(found: list[tuple[Path | None, Part]]) -> list[tuple[Path | None, Part]]:
    """Two entries may name one file, frame or table. They take different cells, or else different rows."""
    kept = []
    read: dict[tuple, list[Plan]] = {}
    by_size: dict[tuple, dict[Path, str]] = {}
    for path, part in found:
        plan = part.plan
        cells = repr((plan.positions, plan.source.constants, part.partitions, part.file.title))
        earlier = read.setdefault((path.resolve() if path else plan.name, cells), [])
        if any(plan.reads_like(one) and one.filters in ([], plan.filters) for one in earlier):
            continue
        part = replace(part, plan=replace(plan, earlier=list(earlier)))
        earlier.append(plan)
        if path and _could_hide_a_copy(path, part):
            alike = by_size.setdefault((path.stat().st_size, cells, repr(plan.filters)), {})
            alike[path.resolve()] = plan.name
        kept.append((path, part))
    gather(_refuse_copies, (files for files in by_size.values() if len(files) > 1))
    return kept


def _with_siblings(parts: list[Part]) -> list[Part]:
    """The first entry to read a file accounts for the rows that no entry selects."""
    filters = defaultdict(list)
    for part in parts:
        filters[part.plan.name].append(part.plan.filters)
    return [
        replace(part, plan=replace(part.plan, every_filter=filters.pop(part.plan.name, []))) for part in parts
    ]


def _could_hide_a_copy(path: Path, part: Part) -> bool:
    """Copied rows are found one by one only by their ids, and only between parts."""
    if is_numbered(path):
        # A few rows can be alike by chance.
        return part.file.rows > 10 if part.file.rows else path.stat().st_size > 1000
    return path.is_file() and not part.plan.spots("id")


def _refuse_copies(files: dict[Path, str]) -> None:
    seen: dict[bytes, str] = {}
    for path, name in files.items():
        with readable(name), path.open("rb") as file:
            first = seen.setdefault(hashlib.file_digest(file, "sha256").digest(), name)
        if first != name:
            raise StudyError(f"{name} is a copy of {first}, so its rows would count twice. Remove one.")
