"""Opens an input's files, frames and tables, so that each row is read once."""

import hashlib
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs.files.formats import (
    DeltaTable,
    Frame,
    NoRows,
    ParquetFile,
    SasFile,
    TableFile,
    best_row,
    key,
    readable,
)
from analysis.inputs.files.part import Needs, Part, is_export_part, join_exports, match_columns, with_formats
from analysis.inputs.files.paths import display_name, find_tables, partitions
from analysis.inputs.files.saved import TextFile, open_sheets
from analysis.inputs.values.cells import Plan
from schemas.source import Source

Matcher = Callable[[list[str], str], Plan]
# A file is known by its first bytes, since extensions are often wrong.
_PARQUET, _ZIP = rb"PAR1", rb"PK(\x03\x04|\x05\x06)"
_SAS, _SAS_TRANSPORT = rb"\0{12}\xc2\xea\x81\x60", rb"HEADER RECORD\*{7}LIB"
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_UNPACK, _EXPORT = "Unpack it first.", "Save it as CSV, Parquet or .xlsx."
_OTHER_FORMATS = {
    _PARQUET: f"is a packed Parquet file. {_UNPACK}",
    _ZIP: f"is a packed workbook or zip file. {_UNPACK}",
    _SAS + b"|" + _SAS_TRANSPORT: f"is a packed SAS file. {_UNPACK}",
    b"|".join(_COMPRESSIONS): f"is packed twice. {_UNPACK}",
    rb"7z\xbc\xaf": f"is a 7-Zip archive. {_UNPACK}",
    rb"Rar!\x1a": f"is a RAR archive. {_UNPACK}",
    rb"\xfd7zXZ": f"is an xz archive. {_UNPACK}",
    rb".{257}ustar[\0 ]": f"is a tar archive. {_UNPACK}",
    rb"\xd0\xcf\x11\xe0": "is an old or password-protected workbook. Save it as a plain .xlsx.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run: git lfs pull",
    rb"PARE[\0-\xff]{0,3}\0": f"is an encrypted Parquet file. {_EXPORT}",
    rb"ARROW1|FEA1": f"is an Arrow (Feather) file. {_EXPORT}",
    rb"ORC[^ -~]": f"is an ORC file. {_EXPORT}",
    rb"Obj\x01": f"is an Avro file. {_EXPORT}",
    rb"SQLite format": f"is a SQLite database. {_EXPORT}",
    rb".{8}DUCK.{0,7}\0": f"is a DuckDB database. {_EXPORT}",
    rb"\0\x01\0\0Standard": f"is an Access database. {_EXPORT}",
    rb"RD[XAB]\d\n|X\n\0\0": f"is an R data file. {_EXPORT}",
    rb"<stata_dta>|[\x72\x73][\x01\x02]\x01\0": f"is a Stata file. {_EXPORT}",
    rb"\$FL[23]": f"is an SPSS file. {_EXPORT}",
    rb"\*\*COMPRESSED\*\*": f"is a SAS CPORT file, which only SAS reads. {_EXPORT}",
    rb"\x89HDF": f"is an HDF5 file. {_EXPORT}",
    rb"\x80[\x02-\x05]": f"is a Python pickle. {_EXPORT}",
    rb"%PDF": f"is a PDF. {_EXPORT}",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': f"is JSON. {_EXPORT}",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|!doctype|html|HTML|table)": f"is XML or a web page. {_EXPORT}",
}
MAX_ZIPPED_FILES = 100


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
            wanted = [key(theirs) for ours in schema.columns for theirs in source.theirs(ours)]
            wanted += [(column.metadata or {}).get("also", "") for column in schema.columns.values()]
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
    if is_export_part(path):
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


def open_tables(path: Path, name: str, source: Source, wanted: Collection[str]) -> dict[str, TableFile]:
    """The tables that a file offers, by their names in messages. Only a workbook or a zip has several."""
    if path.is_dir():
        return {name: DeltaTable(path)}
    with path.open("rb") as file:
        start = file.read(32)
    if re.match(_PARQUET, start):
        return {name: ParquetFile(path)}
    if not start and path.suffix.lower() == ".parquet":
        raise StudyError(f"{name} has no bytes, so it was never finished. Export it again.")
    if re.match(_SAS, start) or re.match(_SAS_TRANSPORT, start):
        return {name: SasFile(path, name, source.encoding, is_transport=start.startswith(b"HEADER"))}
    if re.match(_ZIP, start):
        return _open_zip(path, name, source, wanted)
    packing = next((kind for mark, kind in _COMPRESSIONS.items() if re.match(mark, start)), None)
    return {name: _open_text(partial(pa.input_stream, path, packing), name, source, wanted)}


def _open_text(opener: Callable[[], Any], name: str, source: Source, wanted: Collection[str]) -> TextFile:
    with opener() as stream:
        start = stream.read(512)
    for mark, what in _OTHER_FORMATS.items():
        if re.match(mark, start, re.DOTALL):
            raise StudyError(f"{name} {what}")
    return TextFile(opener, name, source, wanted)


def _open_zip(path: Path, name: str, source: Source, wanted: Collection[str]) -> dict[str, TableFile]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    names = [member.filename for member in members if not re.search(r"(^|/)(\.|__MACOSX)", member.filename)]
    if _WORKBOOK_PARTS & set(names):
        return open_sheets(path, name, source, wanted)
    if "[Content_Types].xml" in names:
        raise StudyError(f"{name} is an Office document, but not a workbook. {_EXPORT}")
    if any(member.flag_bits & 1 for member in members):
        raise StudyError(f"{name} is protected by a password. {_UNPACK}")
    if any(member.compress_type == 9 for member in members):
        raise StudyError(f"{name} is packed with Deflate64, as Windows packs large files. {_UNPACK}")
    if not names:
        raise NoRows(f"{name} is empty.")
    if len(names) > MAX_ZIPPED_FILES:
        raise StudyError(f"{name} holds more than {MAX_ZIPPED_FILES} files, which is the limit. {_UNPACK}")
    if source.sheet and source.sheet not in names:
        raise StudyError(f"{name} has no file '{source.sheet}'. It has: {', '.join(names):.600}.")
    tables: dict[str, TableFile] = {}
    for member in [source.sheet] if source.sheet else names:
        label = f"{name}, file {member}" if len(names) > 1 else name
        # A guide to the layout often travels with the data.
        is_guide = len(names) > 1 and member.lower().endswith((".pdf", ".docx", ".json", ".xml", ".html"))
        with suppress(StudyError) if is_guide else nullcontext():
            tables[label] = _open_text(partial(_open_member, path, member), label, source, wanted)
            tables[label].title = member
    if not tables:
        raise StudyError(f"{name} holds no CSV file. It has: {', '.join(names):.600}.")
    return tables


def _open_member(path: Path, member: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)
