"""CSV, xlsx and Parquet files as batches of uninterpreted cells, with the row numbers that Excel shows."""

import codecs
import csv
import io
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from analysis.errors import StudyError
from analysis.inputs.encoding import find_encoding
from analysis.inputs.header import MAX_COLUMNS, SEARCHED_ROWS, best_row
from schemas.settings import Source

BATCH_ROWS = 250_000
BLOCK_BYTES = 1 << 20
MAX_UNPACKED_WORKBOOK = 1 << 30
MAX_RAGGED_ROWS = 10_000
# Columns that every batch carries beside the cells.
ROW, FAULT = "_row", "_fault"


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turns a library's complaint about a damaged file into one of ours."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, CalamineError, zipfile.BadZipFile, csv.Error) as error:
        if "straddl" in str(error) or "field limit" in str(error):
            raise StudyError(
                f"{name} has a row that is too long (the limit is {BLOCK_BYTES:,} bytes), "
                "or a quote that is never closed."
            ) from None
        raise StudyError(
            f"{name} cannot be read: {error!s:.200}. Is it complete, and in the set encoding?"
        ) from None


class TableFile:
    """A file's header, and its cells by column position."""

    header: list[str]
    delimiter = ""
    typed_by_hand = True

    def batches(self, columns: list[int], numeric: Collection[int]) -> Iterator[pa.Table]:
        raise NotImplementedError


def make_batch(cells: dict[int, Any], rows: Any, faults: Any = None) -> pa.Table:
    faults = pa.nulls(len(rows), pa.string()) if faults is None else faults
    return pa.table({str(at): values for at, values in cells.items()} | {ROW: rows, FAULT: faults})


class ParquetFile(TableFile):
    typed_by_hand = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.schema = pq.read_schema(path)
        self.header = self.schema.names

    def batches(self, columns: list[int], numeric: Collection[int]) -> Iterator[pa.Table]:
        names, done = [self.header[at] for at in columns], 0
        with pq.ParquetFile(self.path, buffer_size=BLOCK_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
                rows = np.arange(done + 1, done + 1 + len(batch))
                done += len(batch)
                yield make_batch({at: batch[self.header[at]] for at in columns}, rows)


class Workbook(TableFile):
    def __init__(self, path: Path, name: str, source: Source, wanted: Collection[str]) -> None:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_WORKBOOK:
                raise StudyError(f"{name} unpacks to more than 1 GiB, which is the limit. Save it as CSV.")
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if source.sheet and source.sheet not in book.sheet_names:
            raise StudyError(f"{name} has no sheet '{source.sheet}'. It has: {', '.join(book.sheet_names)}.")
        sheets = {
            title: book.get_sheet_by_name(title)
            for title in ([source.sheet] if source.sheet else book.sheet_names)
        }
        heads = {
            title: [[_cell_text(cell) for cell in row] for row in islice(sheet.iter_rows(), SEARCHED_ROWS)]
            for title, sheet in sheets.items()
            if sheet.height
        }
        found = {title: best_row(rows, wanted) for title, rows in heads.items()}
        best = [title for title in found if found[title][1] == max(score for _, score in found.values())]
        if not best:
            raise StudyError(f"{name} is empty.")
        if len(best) > 1:
            raise StudyError(f"{name}: the table could be on sheet {' or '.join(best)}. Set sheet.")
        self.sheet, self.header_at = sheets[best[0]], found[best[0]][0]
        self.header = heads[best[0]][self.header_at]

    def batches(self, columns: list[int], numeric: Collection[int]) -> Iterator[pa.Table]:
        done = self.header_at + 1
        rows = islice(self.sheet.iter_rows(), done, None)
        while chunk := list(islice(rows, 50_000)):
            cells = {at: pa.array([_cell_text(row[at], at in numeric) for row in chunk]) for at in columns}
            yield make_batch(cells, np.arange(done + 1, done + 1 + len(chunk)))
            done += len(chunk)


def _cell_text(cell: Any, numeric: bool = False) -> str:
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        # With an exponent, a true number cannot be mistaken for text such as 1.234.
        return f"{cell:.17e}" if numeric else repr(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def _unquoted(values: pa.Array) -> pa.Array:
    """Arrow leaves the quotes on a value when a space comes before them."""
    spaced = b' "' in values.buffers()[2].to_pybytes()
    return pc.replace_substring_regex(values, r'^ +"(.*)" *$', r"\1") if spaced else values


class TextFile(TableFile):
    def __init__(self, path: Path, name: str, source: Source, wanted: Collection[str], zipped: bool) -> None:
        self.path, self.name, self.compression = path, name, "gzip" if zipped else None
        self.encoding = codecs.lookup(source.encoding or find_encoding(self._telling_bytes(), name)).name
        with self._open() as stream:
            head = stream.read(2 * BLOCK_BYTES).decode(self.encoding, "ignore").removeprefix("\ufeff")
        lines = list(islice(io.StringIO(head, newline=None), SEARCHED_ROWS))
        if not head.strip():
            raise StudyError(f"{name} is empty.")
        if max(map(len, lines)) > BLOCK_BYTES:
            raise StudyError(f"{name} has a line of more than {BLOCK_BYTES:,} bytes, which is the limit.")
        split = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"}
        found = {mark: best_row(rows, wanted) for mark, rows in split.items()}
        self.delimiter = max(found, key=lambda mark: (found[mark][1], len(split[mark][found[mark][0]])))
        rows, self.header_at = split[self.delimiter], found[self.delimiter][0]
        self.header = rows[self.header_at]
        self.named = len(self.header)
        # Some exports end every row, but not the header, with a separator.
        below = rows[self.header_at + 1 :]
        if sum(row[self.named :] == [""] for row in below) > len(below) / 2:
            self.header = [*self.header, ""]

    def _open(self) -> Any:
        return pa.input_stream(self.path, compression=self.compression)

    def _telling_bytes(self) -> bytes:
        """The first stretch that is not plain ASCII, since only that tells the encodings apart."""
        with self._open() as stream:
            while block := stream.read(BLOCK_BYTES):
                if not block.isascii():
                    rest = stream.read(4096)
                    return bytes(
                        block + rest[: rest.find(b"\n") // 2 * 2] if len(rest) == 4096 else block + rest
                    )
        return b""

    def batches(self, columns: list[int], numeric: Collection[int]) -> Iterator[pa.Table]:
        ragged: list[Any] = []

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip" if len(ragged) <= MAX_RAGGED_ROWS else "error"

        names = [str(at) for at in range(len(self.header))]
        next_row, placed = self.header_at + 2, 0
        parts: list[pa.Table] = []
        with self._open() as stream:
            for block in self._blocks(stream, names, set_aside):
                # Arrow numbers only the rows that it set aside; the others fill the gaps between them.
                aside = np.array([row.number for row in ragged[placed:]], dtype=np.int64)
                span = np.arange(next_row, next_row + len(block) + len(aside))
                rows = np.setdiff1d(span, aside, assume_unique=True)[: len(block)]
                if len(rows):
                    passed = int((aside < rows[-1]).sum())
                    parts += [self._mend(row, columns) for row in ragged[placed : placed + passed]]
                    next_row, placed = rows[-1] + 1, placed + passed
                    self._check_quotes(block, rows)
                    parts.append(
                        make_batch(
                            {at: _unquoted(block.column(at)) for at in columns}, rows, self._overflow(block)
                        )
                    )
                if sum(map(len, parts)) >= BATCH_ROWS:
                    yield pa.concat_tables(parts).sort_by(ROW) if placed else pa.concat_tables(parts)
                    parts = []
        if parts := parts + [self._mend(row, columns) for row in ragged[placed:]]:
            yield pa.concat_tables(parts).sort_by(ROW)

    def _blocks(self, stream: Any, names: list[str], set_aside: Any) -> Iterator[pa.RecordBatch]:
        try:
            yield from pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=self.header_at + 1,
                    encoding=self.encoding,
                    block_size=BLOCK_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            if "Expected" in str(error):
                raise StudyError(
                    f"{self.name}: more than {MAX_RAGGED_ROWS:,} rows do not have the header's "
                    f"{self.named} fields. Save it with quotes round values that hold the separator."
                ) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _overflow(self, block: pa.RecordBatch) -> pa.Array | None:
        if len(self.header) == self.named:
            return None
        spare = pc.not_equal(block.column(self.named), "")
        return pc.if_else(
            spare, f"has more than the header's {self.named} fields", pa.scalar(None, pa.string())
        )

    def _mend(self, row: Any, columns: list[int]) -> pa.Table:
        self._check_quotes(pa.record_batch({"text": [row.text]}), [row.number])
        cells = next(csv.reader([row.text], delimiter=self.delimiter, skipinitialspace=True), [])
        # A short row may be a cut-off file, and a long one a shifted row: neither is guessed at.
        sound = len(cells) >= self.named and not "".join(cells[self.named :]).strip()
        fault = (
            None
            if sound
            else f"has {'fewer' if len(cells) < self.named else 'more'} than the header's {self.named} fields"
        )
        cells += [""] * self.named
        return make_batch({at: [cells[at]] for at in columns}, [row.number], pa.array([fault], pa.string()))

    def _check_quotes(self, block: pa.RecordBatch, rows: Any) -> None:
        """A stray quote makes one value of the rows after it, and they would be lost unseen."""
        whole_row = rf"[\r\n]([^\r\n]*[{self.delimiter}]){{{min(max(self.named - 1, 1), 900)}}}"
        for values in block.columns:
            data = values.buffers()[2].to_pybytes()
            if b"\n" in data or b"\r" in data:
                at = pc.index(pc.match_substring_regex(values, whole_row), True).as_py()
                if at >= 0:
                    raise StudyError(
                        f"{self.name}, row {rows[at]}: a quote is opened and not closed, "
                        "which would swallow the rows below. Remove or double it."
                    )


def open_table(path: Path, name: str, source: Source, wanted: Collection[str]) -> TableFile:
    """Goes by a file's first bytes, since extensions are often wrong."""
    with readable(name):
        with path.open("rb") as file:
            magic = file.read(4)
        table: TableFile
        if magic == b"PAR1":
            table = ParquetFile(path)
        elif magic == b"PK\x03\x04":
            table = Workbook(path, name, source, wanted)
        elif magic == b"\xd0\xcf\x11\xe0":
            raise StudyError(f"{name} is an old or password-protected workbook. Save it as a plain .xlsx.")
        else:
            table = TextFile(path, name, source, wanted, zipped=magic[:2] == b"\x1f\x8b")
    if len(table.header) > MAX_COLUMNS:
        raise StudyError(f"{name} has {len(table.header):,} columns; the limit is {MAX_COLUMNS:,}.")
    return table
