"""A file as batches of uninterpreted cells, with the row numbers that Excel shows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.errors import StudyError
from analysis.inputs.files.paths import failure
from analysis.inputs.files.stored_types import UnusableColumn, flat, plain

BATCH_ROWS = 250_000
# Parquet is read in larger batches, of the rows that Arrow writes to a row group. Smaller groups are joined.
PARQUET_ROWS, _PIECE_ROWS = 2**20, 500_000
# Validation costs nearly as much for a few rows as for this many.
SMALL_BATCH = 100_000
BLOCK_BYTES = 1 << 20
# Columns that every batch carries beside the cells.
ROW, FAULT = "_row", "_fault"
TOO_LONG = f"has a row of more than {BLOCK_BYTES:,} bytes, which is the limit, or a quote that is not closed."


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
    # How many pieces can be read side by side.
    pieces = 1
    # Which sheet of a workbook, or which file of a zip, this is.
    title = ""
    # Advice for when the wanted columns are not found.
    remark = ""

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        """`columns` gives each wanted position's kind: one of the schema's, or "filter"."""
        raise NotImplementedError

    def piece(self, number: int) -> "TableFile":
        return self

    def never_negative(self, at: int) -> bool:
        """Whether it is known, without a pass over the file, that no number here is below zero."""
        return False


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


def runs(sizes: list[int]) -> list[list[int]]:
    """Neighbouring positions, grouped until their sizes add up to a piece."""
    groups: list[list[int]] = []
    size = _PIECE_ROWS
    for at, more in enumerate(sizes):
        if size >= _PIECE_ROWS:
            groups.append([])
            size = 0
        groups[-1].append(at)
        size += more
    return groups


def cell_text(cell: Any, kind: str = "label") -> str:
    """A Python value as text that reads back as that value."""
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        # With an exponent, a true number cannot be mistaken for text such as 1.234.
        return f"{cell:.17e}" if kind in ("money", "number") else str(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell)


class ParquetFile(TableFile):
    typed_by_hand = False
    schema: pa.Schema

    def __init__(self, path: Path) -> None:
        self.path = path
        with pq.ParquetFile(path) as file:
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
            self.sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
            self.int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
        self.header, self.runs = self.schema.names, runs(self.sizes)
        self.groups, self.pieces = list(range(len(self.sizes))), len(self.runs)

    def piece(self, number: int) -> "ParquetFile":
        piece = copy(self)
        piece.groups = self.runs[number]
        piece.rows = sum(self.sizes[at] for at in piece.groups)
        return piece

    def never_negative(self, at: int) -> bool:
        metadata = pq.read_metadata(self.path)
        columns = [
            group.column(number)
            for group in map(metadata.row_group, self.groups)
            for number in range(group.num_columns)
        ]
        stated = [column.statistics for column in columns if column.path_in_schema == self.header[at]]
        least = [each.min if each else None for each in stated]
        return bool(least) and all(isinstance(value, int | float | Decimal) and value >= 0 for value in least)

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        return coalesced(self._read(columns))

    def _read(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        names = {at: self.header[at] for at in columns}
        labels = [names[at] for at, kind in columns.items() if kind in ("label", "filter")]
        done = sum(self.sizes[: min(self.groups, default=0)])
        # In nanoseconds, the INT96 date 9999-12-31 would overflow into 1816.
        with pq.ParquetFile(
            self.path,
            read_dictionary=[name for name in labels if not pa.types.is_nested(self.schema.field(name).type)],
            buffer_size=BLOCK_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="ms",
        ) as file:
            for batch in file.iter_batches(PARQUET_ROWS, self.groups, [*names.values()], use_threads=False):
                cells = {at: self._column(batch, name) for at, name in names.items()}
                yield typed_batch(cells, columns, done)
                done += len(batch)

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        """INT96 holds an instant in UTC, though it does not say so."""
        return batch[name].cast(pa.timestamp("ms", "UTC")) if name in self.int96 else batch[name]
