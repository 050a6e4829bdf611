"""Opens an input's files, frames and tables, so that each row is read once."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs.files.formats import DeltaTable, Frame, NoRows, ParquetFile, SasFile, TableFile
from analysis.inputs.files.part import Needs, Part, match_columns, with_formats
from analysis.inputs.files.paths import display_name, find_tables, partitions, readable
from analysis.inputs.files.saved import TextFile, fit, open_zip
from analysis.inputs.values import key
from schemas.source import Source

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# How each writer names the files of an export. `job` is an id that no other export has.
_WRITERS = {
    "Spark, Databricks": rf"part-(?:[mr]-)?\d+-(?P<job>tid-\d+|{_UUID}|[0-9a-f]{{32}})",
    "Snowflake": rf"data(?:_(?P<job>{_UUID}))?_\d{{1,3}}_\d_\d+\b",
    "Arrow": r"(?P<job>[0-9a-f]{32})-\d+",
    "Athena, Trino": r"(?P<job>\d{8}_\d{6}_\d{5}_[a-z0-9]{5})_",
    "Redshift": r"(.*)\d{4}_part_\d+",
    "BigQuery": r"(.*)0{6}\d{6}\b",
}
# A person might name monthly extracts like these, so they count only for Parquet.
_PARQUET_WRITERS = {
    "Dask, DuckDB": r"part[-.]\d+|data(?:_(?:0|[1-9]\d{0,2}))+\b",
    "Hive, Polars": r"0\d{3,}[_.](?:.*(copy_\d+))?",
}
Matcher = Callable[[TableFile, str], Part]


def open_parts(
    folder: Path,
    sources: Sequence[Source],
    schema: DataFrameSchema,
    needs: Needs | None = None,
    first_entry: int = 0,
    open_table: Callable[[str], TableFile] | None = None,
) -> list[Part]:
    """`open_table` opens a table of Spark's catalogue."""

    def open_entry(at: int) -> list[Part]:
        source = sources[at]
        match = partial(match_columns, source=source, schema=schema, entry=first_entry + at, needs=needs)
        if source.path:
            wanted = [key(theirs) for ours in schema.columns for theirs in source.theirs(ours)]
            wanted += [(column.metadata or {}).get("also", "") for column in schema.columns.values()]
            open_file = partial(_open_file, folder, source, "|".join(wanted), match)
            if parts := list(filter(None, gather(open_file, find_tables(folder, source)))):
                return parts
            raise StudyError(f"{source.path} has no rows.")
        if source.table and not open_table:
            raise StudyError(f"study.yml, {schema.name}: give a path. Only Spark's encounters take a table.")
        # Entries that hold one frame give it one name, as they would a file.
        first = next(number for number, other in enumerate(sources, 1) if other.frame is source.frame)
        name = source.table or f"{schema.name} (data frame{f' {first}' if len(sources) > 1 else ''})"
        with readable(name):
            return [match(open_table(name) if source.table and open_table else Frame(source.frame), name)]

    parts = _each_row_once([part for parts in gather(open_entry, range(len(sources))) for part in parts])
    _refuse_copies(parts)
    parts = _join_exports(parts)
    # The first entry to read a file accounts for the rows that no entry selects.
    first: dict[str, Part] = {}
    for part in parts:
        first.setdefault(part.name, part).every_filter.append(part.filters)
    return gather(with_formats, parts)


def open_tables(path: Path, name: str, source: Source, wanted: str) -> dict[str, TableFile]:
    """A file's tables that have rows, by their names in messages. A workbook or a zip has several."""
    with readable(name):
        tables = _by_first_bytes(path, name, source, wanted)
    for table in tables.values():
        stored = set(map(key, table.header))
        given = {column: value for column, value in partitions(name).items() if key(column) not in stored}
        table.partitions = dict(enumerate(given.values(), len(table.header)))
        table.header = [*table.header, *given]
    return {label: table for label, table in tables.items() if table.rows != 0}


def _by_first_bytes(path: Path, name: str, source: Source, wanted: str) -> dict[str, TableFile]:
    """Extensions are often wrong."""
    if path.is_dir():
        return {name: DeltaTable(path)}
    with path.open("rb") as file:
        start = file.read(32)
    # An export that was never finished may have no bytes.
    if start.startswith(b"PAR1") or (not start and path.suffix.lower() == ".parquet"):
        return {name: ParquetFile(path)}
    if re.match(rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB", start):
        return {name: SasFile(path, name, source.encoding, is_transport=start.startswith(b"HEADER"))}
    if re.match(rb"PK(\x03\x04|\x05\x06)", start):
        return open_zip(path, name, source, wanted)
    packing = next((kind for mark, kind in _COMPRESSIONS.items() if re.match(mark, start)), None)
    return {name: TextFile(partial(pa.input_stream, path, packing), name, source, wanted)}


def _open_file(folder: Path, source: Source, wanted: str, match: Matcher, path: Path) -> Part | None:
    """Of the file's tables, the only one with the needed columns. None for a warehouse's empty part."""
    name, tables, fitting = display_name(folder, path), {}, []
    # Spark's empty text parts have no bytes, or a header alone.
    with suppress(NoRows) if path.name.startswith("part-") else nullcontext():
        tables = open_tables(path, name, source, wanted)
    for label, table in tables.items():
        with suppress(StudyError):
            fitting.append(match(table, label))
    if len(fitting) > 1:
        options = " or ".join(part.name.removeprefix(f"{name}, ") for part in fitting)
        raise StudyError(f"{name}: the table could be {options}. Set sheet to its name, or list each.")
    if not tables:
        return None
    # If none fits, the nearest says what it lacks.
    nearest = max(tables, key=lambda label: fit(tables[label].header, wanted))
    part = fitting[0] if fitting else match(tables[nearest], nearest)
    part.path = path
    return part


def _cells_taken(part: Part) -> str:
    return repr((part.positions, part.source.constants, part.files[0].partitions, part.files[0].title))


def _each_row_once(parts: list[Part]) -> list[Part]:
    """Two entries may name one file, frame or table. They take different cells, or else different rows."""
    kept, apart = [], {"path", "where", "where_not"}
    read: dict[tuple, list[Part]] = defaultdict(list)
    bearers: dict[str, dict[object, int]] = defaultdict(dict)
    for part in parts:
        origin = part.path.resolve() if part.path else part.name
        # Files outside the study go by their last name alone, which two may share.
        if (number := bearers[part.name].setdefault(origin, len(bearers[part.name]) + 1)) > 1:
            part.name += f" ({number})"
        before, settings = read[origin, _cells_taken(part)], part.source.model_dump(exclude=apart)
        part.earlier = [(each.filters, each.source.model_dump(exclude=apart) == settings) for each in before]
        if not any(is_alike and filters in ([], part.filters) for filters, is_alike in part.earlier):
            before.append(part)
            kept.append(part)
    return kept


def _refuse_copies(parts: list[Part]) -> None:
    """Copied rows are found one by one only by their ids, and not within an export. So bytes are compared."""
    alike: dict[tuple, dict[Path, str]] = defaultdict(dict)
    for part in parts:
        if part.path and part.path.is_file():
            size, rows = part.path.stat().st_size, part.files[0].rows
            # A few rows can be alike by chance.
            is_large = rows > 10 if rows else size > 1000
            if is_large if export_of(part.path) else not part.spots("id"):
                alike[size, _cells_taken(part), repr(part.filters)][part.path.resolve()] = part.name
    for files in (files for files in alike.values() if len(files) > 1):
        seen: dict[bytes, str] = {}
        for path, name in files.items():
            with readable(name), path.open("rb") as file:
                first = seen.setdefault(hashlib.file_digest(file, "sha256").digest(), name)
            if first != name:
                raise StudyError(f"{name} is a copy of {first}, so its rows would count twice. Remove one.")


def export_of(path: Path, is_parquet: bool = True) -> tuple | None:
    """What the files of one export share, or None if this one is not numbered as such."""
    for writer, pattern in (_WRITERS | _PARQUET_WRITERS if is_parquet else _WRITERS).items():
        if match := re.match(pattern, path.name):
            # Only a job's id shows that two partitions are not two loads.
            job = match.groupdict().get("job")
            root = next(folder for folder in path.parents if not (job and "=" in folder.name))
            return writer, root, match.groups()
    return None


def _join_exports(parts: list[Part]) -> list[Part]:
    """Where a writer cut its table is chance, so its files are one load. A later load stays apart.

    Parquet files of one load and layout become one part, since they are often many and small.
    """
    loads: dict[object, int] = {}
    joined: dict[object, Part] = {}
    rows: Counter[Part] = Counter()
    for at, part in enumerate(parts):
        file = part.files[0]
        export = part.path and export_of(part.path, is_parquet=bool(file.schema))
        part.load = loads.setdefault((part.entry, export) if export else at, at)
        layout = (part.load, *part.header, *file.schema.types, repr(part.earlier)) if file.schema else at
        if (first := joined.setdefault(layout, part)) is not part:
            first.files.append(file)
        file.rows_before = rows[first]
        rows[first] += file.rows or 0
    for part in joined.values():
        if more := len(part.files) - 1:
            part.name += f" with {more:,} more part{'s' * (more > 1)}"
    return list(joined.values())
