"""A file as a header and batches of uninterpreted cells, and the formats that store their own types."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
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
from analysis.inputs.files.paths import extra, find_encoding, open_delta
from analysis.inputs.values import flat

# Validation costs nearly as much for a few rows as for a batch. Parquet is quick to read, so has more.
BATCH_ROWS, PARQUET_ROWS, BLOCK_BYTES = 250_000, 2**19, 1 << 20
# Columns that every batch carries beside the cells.
ROW, FAULT = "_row", "_fault"
_WRAPPED_TYPES = ("arrow.uuid", "arrow.json", "arrow.bool8", "arrow.r.vctrs")
# What pandas calls a column of Python objects that are all of one kind.
_UNIFORM = {"string", "bytes", "date", "integer", "floating", "decimal", "boolean", "empty"}
# The kind of each wanted column, by its position in the header.
Kinds = dict[int, str]


class UnusableColumn(Exception):
    """Its arguments are the column's position, and the reason."""


class NoRows(StudyError):
    """Warehouses write empty parts, so in a folder this is no fault."""


class TableFile:
    """A file's header, and its cells by column position."""

    header: list[str]
    # The cells that its folders give it, by position.
    partitions: dict[int, str | None] = {}
    typed_by_hand, delimiter = False, ""
    # The types and the number of rows, where the file states them.
    schema: pa.Schema | None = None
    rows: int | None = None
    # Its rows are numbered on from those of the files before it in its export.
    rows_before = 0
    # How its own program counts days, for dates that are saved as plain numbers.
    day_numbers = "excel"
    # Which sheet of a workbook, or which file of a zip, this is; and advice if its columns are not found.
    title, remark = "", ""

    def stored(self, kinds: Kinds) -> Iterator[pa.Table]:
        """The wanted columns, in their order and their own types."""
        raise NotImplementedError

    def batches(self, kinds: Kinds) -> Iterator[pa.Table]:
        done = self.rows_before
        for table in self.stored(kinds):
            yield typed_batch(table, kinds, np.arange(done + 1, done + 1 + len(table)))
            done += len(table)

    def split(self) -> list["TableFile"]:
        """Pieces that Spark's executors can read side by side."""
        return [self]


def make_batch(cells: dict[int, Any], rows: Any, faults: Any = None) -> pa.Table:
    faults = pa.nulls(len(rows), pa.string()) if faults is None else pa.array(faults, pa.string())
    return pa.table({str(at): values for at, values in cells.items()} | {ROW: rows, FAULT: faults})


def typed_batch(table: pa.Table, kinds: Kinds, rows: np.ndarray) -> pa.Table:
    return make_batch(
        {at: _plain(flat(cells), kinds[at], at) for at, cells in zip(kinds, table.columns)}, rows
    )


def coalesced(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, with small batches put together."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += len(batch)
        if size >= BATCH_ROWS:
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


def _plain(values: pa.Array, kind: str, at: int) -> pa.Array:
    """Text, numbers, truth values or dates. Only labels stay dictionary-coded."""
    stored = values.type
    if types.is_dictionary(stored):
        coded = pa.DictionaryArray.from_arrays(
            values.indices, _plain(values.dictionary, kind, at), safe=False
        )
        return coded if kind == "label" else coded.dictionary_decode()
    if getattr(stored, "extension_name", "") in _WRAPPED_TYPES:
        return _plain(values.storage, kind, at)
    if stored == pa.binary(16):
        coded = values.dictionary_encode()
        uuids = [str(UUID(bytes=value)) for value in coded.dictionary.to_pylist()]
        return pa.array(uuids, pa.string()).take(coded.indices)
    if types.is_floating(stored):
        doubles, exact_below = values.cast(pa.float64()), 2 ** {16: 11, 32: 24, 64: 53}[stored.bit_width]
        if kind == "id" and (pc.max(pc.abs(doubles)).as_py() or 0) > exact_below:
            raise UnusableColumn(
                at, "as decimals, ids this long have lost their last digits. Save them as text."
            )
        # Through its shortest text, the single-precision 1234.56 does not become 1234.56006.
        return values.cast(pa.string()).cast(pa.float64()) if types.is_float32(stored) else doubles
    if types.is_decimal(stored) and kind not in ("money", "number"):
        # 123.00 is the id 123, and Arrow writes a zero of many places as 0E-10.
        return pc.replace_substring_regex(values.cast(pa.string()), r"^(-?\d+)(\.0+|E-\d+)$", r"\1")
    if str(stored).startswith(("int", "uint", "decimal", "bool", "date", "timestamp", "large_string")):
        return values
    if not types.is_temporal(stored) and not isinstance(stored, pa.BaseExtensionType):
        with suppress(pa.ArrowException):
            return values.cast(pa.string())
    raise UnusableColumn(at, f"it holds {stored!s:.80}. Save it as plain text, numbers or dates.")


class ParquetFile(TableFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with pq.ParquetFile(path) as file:
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
            self.header = file.schema_arrow.names
            self.groups = {at: file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)}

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

    def stored(self, kinds: Kinds) -> Iterator[pa.Table]:
        assert self.schema
        names = [self.header[at] for at in kinds]
        labels = [at for at in kinds if kinds[at] == "label" and not types.is_nested(self.schema.types[at])]
        with pq.ParquetFile(
            self.path,
            read_dictionary=[self.header[at] for at in labels],
            buffer_size=BLOCK_BYTES,
            pre_buffer=False,
            # In nanoseconds, the INT96 date 9999-12-31 would overflow into 1816.
            coerce_int96_timestamp_unit="ms",
        ) as file:
            # INT96 holds an instant in UTC, though it does not say so.
            instants = {c.path: pa.timestamp("ms", "UTC") for c in file.schema if c.physical_type == "INT96"}
            # The other cores are busy with earlier batches, so Arrow's own threads would only add work.
            for batch in file.iter_batches(PARQUET_ROWS, list(self.groups), names, use_threads=False):
                yield pa.table({n: batch[n].cast(instants[n]) if n in instants else batch[n] for n in names})


class DeltaTable(TableFile):
    """The live rows of the latest version."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = [field.name for field in open_delta(folder).schema().fields]

    def stored(self, kinds: Kinds) -> Iterator[pa.Table]:
        # On one thread the rows come in one order, and so keep their numbers.
        one_thread = {"datafusion.execution.target_partitions": "1"}
        names = [self.header[at] for at in kinds]
        scan = open_delta(self.folder).scan(names, session_config=one_thread)
        return coalesced(pa.table(batch).select(names) for batch in pa.RecordBatchReader.from_stream(scan))


class Frame(TableFile):
    """A pandas frame, or any table that Arrow takes. A named index counts as a column."""

    def __init__(self, frame: Any) -> None:
        if isinstance(frame, pd.DataFrame):
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            self.frame = frame.reset_index(named) if named else frame
            self.header = [str(name) for name in self.frame.columns]
        else:
            self.frame = pa.table(frame)
            self.header = self.frame.column_names
        self.held: dict[int, pa.Array] = {}

    def fetch(self, kinds: Kinds) -> dict[int, pa.Array]:
        """Whole columns, which are then kept."""
        if isinstance(self.frame, pa.Table):
            return {at: self.frame[at] for at in kinds}
        return {at: _to_arrow(self.frame.iloc[:, at], kind) for at, kind in kinds.items()}

    def stored(self, kinds: Kinds) -> Iterator[pa.Table]:
        if lacking := {at: kind for at, kind in kinds.items() if at not in self.held}:
            self.held |= self.fetch(lacking)
        table = pa.table({str(at): self.held[at] for at in kinds})
        for done in range(0, len(table), BATCH_ROWS):
            # Copied, since a slice keeps the text of the whole column, and each batch would search it all.
            copies = [pa.concat_arrays(cells.chunks) for cells in table.slice(done, BATCH_ROWS).columns]
            yield pa.table(copies, table.column_names)


def _to_arrow(values: pd.Series | pd.Index, kind: str) -> pa.Array:
    """Values of one type keep it. A mixture is read as text, as the cells of a workbook are."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, categories = values.array.codes, flat(_to_arrow(values.array.categories, kind))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)
    found = pd.api.types.infer_dtype(values)
    if found in _UNIFORM or (values.dtype != object and found not in ("period", "interval")):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(values, pa.date32() if found == "date" else None, from_pandas=True)
    cells = zip(values, values.isna())
    return pa.array(["" if blank else cell_text(cell, kind) for cell, blank in cells], pa.string())


class SasFile(Frame):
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
        super().__init__(self.read(metadataonly=True)[0])

    def fetch(self, kinds: Kinds) -> dict[int, pa.Array]:
        table, _ = self.read(usecols=[self.header[at] for at in kinds])
        for name in table:
            if self.as_bytes and pd.api.types.infer_dtype(table[name]) == "string":
                raw = table[name].str.encode("latin-1")
                encoding = self.encoding or find_encoding(b" ".join(raw.dropna().unique()), self.name)
                table[name] = raw.str.decode(encoding)
        return {at: _to_arrow(table[self.header[at]], kind) for at, kind in kinds.items()}
