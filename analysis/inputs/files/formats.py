"""A file as batches of uninterpreted cells, with the row numbers that Excel shows."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes
from python_calamine import CalamineError

from analysis.errors import StudyError

BATCH_ROWS = 250_000
BLOCK_BYTES = 1 << 20
# Columns that every batch carries beside the cells.
ROW, FAULT = "_row", "_fault"
_DAMAGED = (pa.ArrowException, OSError, UnicodeError, CalamineError, BadZipFile, zlib.error, csv.Error)


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turns a library's complaint about a damaged file into one of ours."""
    try:
        yield
    except MemoryError:
        raise
    except _DAMAGED as error:
        problem = f"cannot be read: {error!s:.200}. Is it complete, and in the set encoding?"
        if "straddl" in str(error) or "field limit" in str(error):
            problem = f"has a row of more than {BLOCK_BYTES:,} bytes, which is the limit, or an open quote."
        raise StudyError(f"{name} {problem}") from None


def find_encoding(sample: bytes, name: str) -> str:
    if match := from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best():
        return match.encoding
    raise StudyError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save as UTF-8, or set encoding.")


class TableFile:
    """A file's header, and its cells by column position."""

    header: list[str]
    delimiter = ""
    typed_by_hand = True

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        """`columns` gives each wanted position's kind: one of the schema's, or "filter"."""
        raise NotImplementedError


def make_batch(cells: dict[int, Any], rows: Any, faults: Any = None) -> pa.Table:
    faults = pa.nulls(len(rows), pa.string()) if faults is None else faults
    return pa.table({str(at): values for at, values in cells.items()} | {ROW: rows, FAULT: faults})


def flat(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def typed_batch(cells: dict[int, Any], kinds: dict[int, str], done: int) -> pa.Table:
    """Rows count from 1. Only labels stay dictionary-coded."""
    for at, values in cells.items():
        if pa.types.is_dictionary(values.type) and kinds[at] not in ("label", "filter"):
            cells[at] = flat(values).dictionary_decode()
    return make_batch(cells, np.arange(done + 1, done + 1 + len(values)))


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

    def __init__(self, path: Path) -> None:
        self.path = path
        self.schema = pq.read_schema(path)
        self.header = self.schema.names

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        names, done = [self.header[at] for at in columns], 0
        with pq.ParquetFile(self.path, buffer_size=BLOCK_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
                yield typed_batch({at: batch[self.header[at]] for at in columns}, columns, done)
                done += len(batch)
