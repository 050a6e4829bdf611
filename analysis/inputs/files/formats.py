"""A file as a header and batches of uninterpreted cells, and the formats that store their own types."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from analysis.errors import StudyError
from analysis.inputs.files.paths import extra, failure, find_encoding, open_delta
from schemas.fields import fold

BATCH_ROWS = 250_000
# Validation costs nearly as much for a few rows as for this many.
SMALL_BATCH = 100_000
BLOCK_BYTES = 1 << 20
# The header is looked for in this many opening rows.
SEARCHED_ROWS = 60
# Columns that every batch carries beside the cells.
ROW, FAULT = "_row", "_fault"
# Stands in a cell whose formula has no result yet.
UNCALCULATED = "#UNCALCULATED!"
TOO_LONG = f"has a row of more than {BLOCK_BYTES:,} bytes, which is the limit, or a quote that is not closed."
_LISTED_EXTENSIONS = ("arrow.uuid", "arrow.json", "arrow.bool8", "arrow.r.vctrs")
# What pandas calls a column of Python objects that are all of one kind.
_UNIFORM = {"string", "bytes", "date", "integer", "floating", "decimal", "boolean", "empty"}
# Parquet is quick to read, so its batches are larger.
PARQUET_ROWS = 2**19


class UnusableColumn(Exception):
    def __init__(self, at: int, reason: str) -> None:
        super().__init__(reason)
        self.at = at


class NoRows(StudyError):
    """Warehouses write empty parts, so in a folder this is no fault."""


@contextmanager
def readable(name: str, header: list[str] | None = None) -> Iterator[None]:
    """Turns a library's complaint about a file into one of ours."""
    try:
        yield
    except (StudyError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except UnusableColumn as error:
        raise StudyError(f"{name}, column {header[error.at] if header else error.at}: {error}") from None
    except OSError as error:
        raise StudyError(f"{name} cannot be read: {failure(error)}") from None
    except BaseException as error:  # A panic in a library written in Rust is no Exception.
        problem = f"cannot be read: {str(error).rstrip('.'):.200}. Is it complete?"
        if "straddl" in str(error):
            problem = TOO_LONG
        elif isinstance(error, UnicodeError) or "UTF8" in str(error):
            problem = "is not in one encoding throughout, or not in the one set. Save it as UTF-8."
        raise StudyError(f"{name} {problem}") from None


class TableFile:
    """A file's header, and its cells by column position."""

    header: list[str]
    delimiter = ""
    typed_by_hand = True
    # The types and the number of rows, where the file states them.
    schema: pa.Schema | None = None
    rows: int | None = None
    # How its own program counts days, for dates that are saved as plain numbers.
    day_numbers = "excel"
    # Which sheet of a workbook, or which file of a zip, this is.
    title = ""
    # Advice for when the wanted columns are not found.
    remark = ""

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        """`columns` gives each wanted position's kind: one of the schema's, or "filter"."""
        raise NotImplementedError

    def split(self) -> list["TableFile"]:
        """Pieces that Spark's executors can read side by side."""
        return [self]


def key(name: str) -> str:
    """`Member ID`, `member_id` and `MemberId` are one name."""
    return re.sub(r"[\W_]+", "", fold(name)).replace("enrollment", "enrolment")


def best_row(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, tuple[int, int]]:
    """The row with most of the wanted names, and of those the widest; and its score.

    `wanted` are patterns of names as `key` gives them.
    """
    is_wanted = re.compile("|".join(filter(None, wanted))).fullmatch
    names = [[key(cell) for cell in row if cell.strip()] for row in rows]
    scores = [(len(set(filter(is_wanted, row))), len(row)) for row in names]
    return scores.index(max(scores)), max(scores)


def make_batch(cells: dict[int, Any], rows: Any, faults: Any = None) -> pa.Table:
    faults = pa.nulls(len(rows), pa.string()) if faults is None else faults
    return pa.table({str(at): values for at, values in cells.items()} | {ROW: rows, FAULT: faults})


def typed_batch(cells: dict[int, Any], kinds: dict[int, str], done: int) -> pa.Table:
    """A batch of a format that stores types. Its rows count from 1, and `done` came before it."""
    cells = {at: plain(flat(values), kinds[at], at) for at, values in cells.items()}
    return make_batch(cells, np.arange(done + 1, done + 1 + max(map(len, cells.values()))))


def coalesced(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, with small batches put together."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += len(batch)
        if size >= SMALL_BATCH:
            yield pa.concat_tables(held)
            held, size = [], 0
    if size:
        yield pa.concat_tables(held)


def cell_text(cell: Any, kind: str = "label") -> str:
    """A Python value as text that reads back as that value."""
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        # With an exponent, a true number cannot be mistaken for text such as 1.234.
        return f"{cell:.17e}" if kind in ("money", "number") else str(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def flat(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def plain(values: pa.Array, kind: str, at: int) -> pa.Array:
    """Text, numbers, truth values or dates. Only labels stay dictionary-coded."""
    stored = values.type
    if types.is_dictionary(stored):
        coded = pa.DictionaryArray.from_arrays(values.indices, plain(values.dictionary, kind, at), safe=False)
        return coded if kind in ("label", "filter") else coded.dictionary_decode()
    if getattr(stored, "extension_name", "") in _LISTED_EXTENSIONS:
        return plain(values.storage, kind, at)
    if types.is_string_view(stored) or types.is_null(stored):
        return values.cast(pa.string())
    if stored == pa.binary(16):
        coded = values.dictionary_encode()
        uuids = [str(UUID(bytes=value)) for value in coded.dictionary.to_pylist()]
        return pa.array(uuids, pa.string()).take(coded.indices)
    if stored in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(stored):
        return _as_text(values, at)
    if types.is_floating(stored):
        return _as_double(values, kind, at)
    if types.is_decimal(stored) and kind not in ("money", "number"):
        # 123.00 is the id 123, and Arrow writes a zero of many places as 0E-10.
        return pc.replace_substring_regex(values.cast(pa.string()), r"^(-?\d+)(\.0+|E-\d+)$", r"\1")
    if types.is_duration(stored) or types.is_time(stored) or types.is_interval(stored):
        raise UnusableColumn(at, f"it holds times ({stored}). Save it as a plain number, or as a date.")
    if types.is_nested(stored) or isinstance(stored, pa.BaseExtensionType):
        raise UnusableColumn(at, f"it holds {stored!s:.80}, not one plain value a row. Flatten it.")
    return values


def _as_text(values: pa.Array, at: int) -> pa.Array:
    try:
        return values.cast(pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        raise UnusableColumn(at, "it holds raw bytes. Save it as text, in hex if it is a hash.") from None


def _as_double(values: pa.Array, kind: str, at: int) -> pa.Array:
    exact_below = 2 ** {16: 11, 32: 24, 64: 53}[values.type.bit_width]
    doubles = values.cast(pa.float64())
    if kind == "id" and (pc.max(pc.abs(doubles)).as_py() or 0) > exact_below:
        raise UnusableColumn(at, "as decimals, ids this long have lost their last digits. Save them as text.")
    # Through its shortest text, the single-precision 1234.56 does not become 1234.56006.
    return values.cast(pa.string()).cast(pa.float64()) if types.is_float32(values.type) else doubles


class ParquetFile(TableFile):
    """Its rows are numbered on from `rows_before`."""

    typed_by_hand = False
    schema: pa.Schema
    rows: int

    def __init__(self, path: Path) -> None:
        self.path, self.rows_before = path, 0
        with pq.ParquetFile(path) as file:
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
            self.groups = {at: file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)}
            self.int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
        self.header = self.schema.names

    def split(self) -> list[TableFile]:
        pieces: dict[int, ParquetFile] = {}
        done = 0
        for group, size in self.groups.items():
            if (number := done // PARQUET_ROWS) not in pieces:
                pieces[number] = copy(self)
                pieces[number].groups, pieces[number].rows_before = {}, self.rows_before + done
            pieces[number].groups[group] = size
            done += size
        return list(pieces.values())

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        names, done = {at: self.header[at] for at in columns}, self.rows_before
        labels = [names[at] for at, kind in columns.items() if kind in ("label", "filter")]
        # In nanoseconds, the INT96 date 9999-12-31 would overflow into 1816.
        with pq.ParquetFile(
            self.path,
            read_dictionary=[name for name in labels if not pa.types.is_nested(self.schema.field(name).type)],
            buffer_size=BLOCK_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="ms",
        ) as file:
            batches = file.iter_batches(PARQUET_ROWS, list(self.groups), [*names.values()])
            for batch in coalesced(map(pa.table, batches)):
                yield typed_batch(
                    {at: self._column(batch, name) for at, name in names.items()}, columns, done
                )
                done += len(batch)

    def _column(self, batch: pa.Table, name: str) -> pa.ChunkedArray:
        """INT96 holds an instant in UTC, though it does not say so."""
        return batch[name].cast(pa.timestamp("ms", "UTC")) if name in self.int96 else batch[name]


class InMemory(TableFile):
    """A table whose columns are fetched whole, once each."""

    typed_by_hand = False

    def __init__(self, header: list[str]) -> None:
        self.header = header
        self.held: dict[int, pa.Array] = {}

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        raise NotImplementedError

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        if lacking := {at: kind for at, kind in columns.items() if at not in self.held}:
            self.held |= self.fetch(lacking)
        for done in range(0, len(self.held[min(columns)]), BATCH_ROWS):
            # Copied, since a slice keeps the text of the whole column, and each batch would search it all.
            cells = {at: pa.concat_arrays([flat(self.held[at].slice(done, BATCH_ROWS))]) for at in columns}
            yield typed_batch(cells, columns, done)


class Frame(InMemory):
    def __init__(self, frame: Any) -> None:
        if isinstance(frame, pd.DataFrame):
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            self.frame = frame.reset_index(named) if named else frame
            super().__init__([str(name) for name in self.frame.columns])
        else:
            self.frame = pa.table(frame)
            super().__init__(self.frame.column_names)

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        if isinstance(self.frame, pa.Table):
            return {at: self.frame[at] for at in columns}
        return {at: to_arrow(self.frame.iloc[:, at], kind) for at, kind in columns.items()}


def to_arrow(values: pd.Series | pd.Index, kind: str) -> pa.Array:
    """Values of one type keep it. A mixture is read as text, as the cells of a workbook are."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, categories = values.array.codes, flat(to_arrow(values.array.categories, kind))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)
    found = pd.api.types.infer_dtype(values)
    if found in _UNIFORM or (values.dtype != object and found not in ("period", "interval")):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(values, pa.date32() if found == "date" else None, from_pandas=True)
    cells = zip(values, values.isna())
    return pa.array(["" if blank else cell_text(cell, kind) for cell, blank in cells], pa.string())


class DeltaTable(TableFile):
    """The live rows of the latest version."""

    typed_by_hand = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = [field.name for field in open_delta(folder).schema().fields]

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        # On one thread the rows come in one order, and so keep their numbers.
        one_thread = {"datafusion.execution.target_partitions": "1"}
        scan = open_delta(self.folder).scan([self.header[at] for at in columns], session_config=one_thread)
        done = 0
        for batch in coalesced(pa.table(batch) for batch in pa.RecordBatchReader.from_stream(scan)):
            yield typed_batch({at: batch[self.header[at]] for at in columns}, columns, done)
            done += len(batch)


class SasFile(InMemory):
    """A data set or a transport file."""

    def __init__(self, path: Path, name: str, encoding: str | None, is_transport: bool) -> None:
        # A transport file states no number of rows, but is made of 80-byte cards.
        if is_transport and path.stat().st_size % 80:
            raise StudyError(f"{name} is cut off. Copy it again.")
        library = extra("pyreadstat", "sas", f"{name} is a SAS file")
        reader = library.read_xport if is_transport else library.read_sas7bdat
        # The library knows encodings by other names than Python, and a transport file states none. So text
        # comes as Latin-1, which keeps every byte, and is decoded here.
        self.name, self.encoding, self.as_bytes = name, encoding, bool(encoding or is_transport)
        self.read = partial(reader, path, encoding="ISO-8859-1" if self.as_bytes else None)
        super().__init__(self.read(metadataonly=True)[1].column_names)

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        table, _ = self.read(usecols=[self.header[at] for at in columns])
        for name in table:
            if self.as_bytes and pd.api.types.infer_dtype(table[name]) == "string":
                raw = table[name].str.encode("latin-1")
                encoding = self.encoding or find_encoding(b" ".join(raw.dropna().unique()), self.name)
                table[name] = raw.str.decode(encoding)
        return {at: to_arrow(table[self.header[at]], kind) for at, kind in columns.items()}
