"""Tables as people save them: CSV and its relatives, and Excel workbooks."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from itertools import count, islice, zip_longest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from analysis.errors import StudyError
from analysis.inputs.files.formats import (
    BATCH_ROWS,
    BLOCK_BYTES,
    ROW,
    SEARCHED_ROWS,
    TOO_LONG,
    UNCALCULATED,
    NoRows,
    TableFile,
    best_row,
    cell_text,
    make_batch,
)
from analysis.inputs.files.paths import find_encoding
from schemas.source import Source

MAX_RAGGED_ROWS = 10_000
MAX_UNPACKED, MAX_CELLS = 1 << 30, 50_000_000
_LONGEST_CELL = 10_000
# A formula with no value after it, or with 0. One of type str may rightly give empty text.
_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)'
_NO_VALUE, _ZERO = rb"(?:<v ?/>|<v></v>)?</c>", rb"(?:<v ?/>|<v>0?</v>)?</c>"


def _unquoted(values: pa.Array) -> pa.Array:
    """Arrow leaves the quotes on a value when a space comes before them."""
    spaced = b' "' in values.buffers()[2].to_pybytes()
    return pc.replace_substring_regex(values, r'^ +"(.*)" *$', r"\1") if spaced else values


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _header(rows: list[list[str]], at: int) -> tuple[int, list[str]]:
    """Its last row, and its names. A caption merged over several columns has their names in the next row."""
    pairs = list(zip_longest(rows[at], rows[at + 1] if rows[at + 1 :] else [], fillvalue=""))
    names_below = [lower for upper, lower in pairs if lower and not upper]
    both = [upper for upper, lower in pairs if upper and lower]
    first_is_blank_below = not next((lower for upper, lower in pairs if upper), "")
    if len(names_below) > 1 and len(both) == 1 and first_is_blank_below:
        return at + 1, [lower or upper for upper, lower in pairs]
    return at, rows[at]


class TextFile(TableFile):
    def __init__(self, opener: Callable[[], Any], name: str, source: Source, wanted: Collection[str]) -> None:
        self.open, self.name = opener, name
        self.encoding = codecs.lookup(source.encoding or find_encoding(self._telling_bytes(), name)).name
        with self.open() as stream:
            head = stream.read(2 * BLOCK_BYTES).decode(self.encoding, "ignore").removeprefix("\ufeff")
        if not head.strip():
            raise NoRows(f"{name} is empty.")
        if "\0" in head[:200].rstrip("\0").partition("\n")[0]:
            raise StudyError(f"{name} is not text, or is UTF-16 without its mark. Save it as CSV in UTF-8.")
        # Arrow enforces our limit on a row; Python's own is far lower.
        csv.field_size_limit(max(csv.field_size_limit(), 4 * BLOCK_BYTES))
        split = {mark: list(islice(_records(head, mark), SEARCHED_ROWS)) for mark in ",;\t|"}
        found = {mark: best_row(rows, wanted) for mark, rows in split.items()}
        self.delimiter = max(found, key=lambda mark: (found[mark][1], len(split[mark][found[mark][0]])))
        rows = split[self.delimiter]
        self.header_at, self.header = _header(rows, found[self.delimiter][0])
        below = rows[self.header_at + 1 :]
        if not any(below) and len(rows) < SEARCHED_ROWS and found[self.delimiter][1][0]:
            raise NoRows(f"{name} has a header but no rows.")
        self.named = len(self.header)
        self.too_long = f"has more than the header's {self.named} fields"
        # Some exports end every row, but not the header, with a separator.
        if sum(row[self.named :] == [""] for row in below) > len(below) / 2:
            self.header = [*self.header, ""]

    def _telling_bytes(self) -> bytes:
        """The first stretch that is not plain ASCII, since only that tells the encodings apart."""
        with self.open() as stream:
            while block := stream.read(BLOCK_BYTES):
                if len(block) == BLOCK_BYTES and b"\n" not in block and b"\r" not in block:
                    raise StudyError(f"{self.name} {TOO_LONG}")
                if not block.isascii():
                    # Read to the end of the line, so that the sample does not end inside a character.
                    block += stream.read(BLOCK_BYTES).partition(b"\n")[0]
                    return bytes(block + b" " * (len(block) % 2))
        return b""

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        ragged: list[Any] = []
        parts: list[pa.Table] = []
        next_row, placed = self.header_at + 2, 0
        for block in filter(len, self._blocks(ragged)):
            # Arrow numbers only the rows that it set aside; the others fill the gaps between them.
            aside = np.array([row.number for row in ragged[placed:]], dtype=np.int64)
            span = np.arange(next_row, next_row + len(block) + len(aside))
            rows = np.setdiff1d(span, aside, assume_unique=True)[: len(block)]
            passed = int((aside < rows[-1]).sum())
            parts += [self._mend(row, columns) for row in ragged[placed : placed + passed]]
            next_row, placed = rows[-1] + 1, placed + passed
            self._check_quotes(block, rows)
            cells = {at: _unquoted(block.column(at)) for at in columns}
            parts.append(make_batch(cells, rows, self._overflow(block)))
            if sum(map(len, parts)) >= BATCH_ROWS:
                yield pa.concat_tables(parts).sort_by(ROW) if placed else pa.concat_tables(parts)
                parts = []
        if parts := parts + [self._mend(row, columns) for row in ragged[placed:]]:
            yield pa.concat_tables(parts).sort_by(ROW)

    def _blocks(self, ragged: list[Any]) -> Iterator[pa.RecordBatch]:
        """The rows that have as many fields as the header. The others are added to `ragged`."""

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip" if len(ragged) <= MAX_RAGGED_ROWS else "error"

        names = [str(at) for at in range(len(self.header))]
        read = pyarrow.csv.ReadOptions(column_names=names, encoding=self.encoding, use_threads=False)
        read.skip_rows_after_names, read.block_size = self.header_at + 1, BLOCK_BYTES
        parse = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
        parse.delimiter, parse.invalid_row_handler = self.delimiter, set_aside
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            with self.open() as stream:
                yield from pyarrow.csv.open_csv(stream, read, parse, as_text)
        except pa.ArrowInvalid as error:
            if len(ragged) > MAX_RAGGED_ROWS:
                raise StudyError(
                    f"{self.name}: more than {MAX_RAGGED_ROWS:,} rows do not have the header's "
                    f"{self.named} fields. Save it with quotes round values that hold the separator."
                ) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _overflow(self, block: pa.RecordBatch) -> pa.Array | None:
        if len(self.header) == self.named:
            return None
        return pc.if_else(pc.equal(block.column(self.named), ""), pa.scalar(None, pa.string()), self.too_long)

    def _mend(self, row: Any, columns: Collection[int]) -> pa.Table:
        self._check_quotes(pa.record_batch({"text": [row.text]}), [row.number])
        cells = next(_records(row.text, self.delimiter), [])
        # A short row may be a cut-off file, and a long one a shifted row: neither is guessed at.
        fault = self.too_long if "".join(cells[self.named :]).strip() else None
        if len(cells) < self.named:
            fault, cells = f"has fewer than the header's {self.named} fields", cells + [""] * self.named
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


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))


def _has_flag(path: Path, flag: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return False
        with archive.open("xl/workbook.xml") as settings:
            return bool(re.search(f'{flag}="(1|true)"'.encode(), settings.read(16 * BLOCK_BYTES)))


def _scan(path: Path, name: str) -> dict[str, set[tuple[int, int]]]:
    """Each sheet's formulas that have no saved value, which the reader would take for blanks.

    The reader also makes room for every cell up to the last, so one stray far-off cell could exhaust memory.
    """
    unsaved: dict[str, set[tuple[int, int]]] = {}
    # A script that asks Excel to calculate on opening has saved 0 for the time being.
    formula = re.compile(_FORMULA + (_ZERO if _has_flag(path, "fullCalcOnLoad") else _NO_VALUE))
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise StudyError(f"{name} unpacks to more than 1 GiB, which is the limit. Save it as CSV.")
        for part in (part for part in archive.namelist() if "sheets/" in part):
            rows, columns, tail = 0, 26, b""
            with archive.open(part) as sheet:
                while block := sheet.read(BLOCK_BYTES):
                    block, tail = tail + block, block[-_LONGEST_CELL:]
                    rows = max([rows, *map(int, re.findall(rb'row r="(\d+)"', block))])
                    far = set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', block))
                    columns = max([columns, *map(_column_number, far)])
                    for letters, row in formula.findall(block) if b"<f" in block else ():
                        unsaved.setdefault(Path(part).name, set()).add((int(row), _column_number(letters)))
            if rows * columns > MAX_CELLS:
                raise StudyError(
                    f"{name} has a sheet that spans more than {MAX_CELLS:,} cells, which is the limit. "
                    "Clear stray cells, or save it as CSV."
                )
        return {title: unsaved.get(part, set()) for title, part in _sheet_parts(archive)} if unsaved else {}


def _sheet_parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): Path(link.get("Target", "")).name for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        yield sheet.get("name", ""), next(targets[v] for k, v in sheet.items() if k.endswith("}id"))


def open_sheets(path: Path, name: str, source: Source, wanted: Collection[str]) -> dict[str, TableFile]:
    """The sheet that the study names, or else every visible sheet that has cells."""
    unsaved, days = _scan(path, name), "excel-1904" if _has_flag(path, "date1904") else "excel"
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if source.sheet and source.sheet not in book.sheet_names:
        raise StudyError(f"{name} has no sheet '{source.sheet}'. It has: {', '.join(book.sheet_names)}.")
    grids = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    hidden = [sheet.name for sheet in grids if sheet.visible != SheetVisibleEnum.Visible]
    titles = [source.sheet] if source.sheet else [sheet.name for sheet in grids if sheet.name not in hidden]
    sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    remark = f" To read the hidden sheet {' or '.join(hidden)}, set sheet." if hidden else ""
    if not any(sheet.height for sheet in sheets.values()):
        raise NoRows(f"{name} is empty.{remark}")
    return {
        f"{name}, sheet {title}" if len(grids) > 1 else name: Sheet(
            sheet, wanted, remark, unsaved.get(title, set()), days
        )
        for title, sheet in sheets.items()
        if sheet.height
    }


class Sheet(TableFile):
    def __init__(
        self, sheet: CalamineSheet, wanted: Collection[str], remark: str, unsaved: set, days: str
    ) -> None:
        self.unsaved, self.day_numbers = unsaved, days
        self.sheet, self.title, self.remark = sheet, sheet.name, remark
        head = [[_text(cell) for cell in row] for row in islice(self._rows(), SEARCHED_ROWS)]
        self.header_at, self.header = _header(head, best_row(head, wanted)[0])

    def _rows(self) -> Iterator[list[Any]]:
        # By default an error such as #VALUE! would come as a blank.
        rows = self.sheet.iter_rows(preserve_errors=True)
        return map(self._marked, rows, count(1)) if self.unsaved else rows

    def _marked(self, cells: list[Any], row: int) -> list[Any]:
        numbered = enumerate(cells, (self.sheet.start or (0, 0))[1] + 1)
        return [UNCALCULATED if (row, column) in self.unsaved else cell for column, cell in numbered]

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        done = self.header_at + 1
        rows = islice(self._rows(), done, None)
        while chunk := list(islice(rows, 50_000)):
            cells = {at: pa.array([_text(row[at], kind) for row in chunk]) for at, kind in columns.items()}
            yield make_batch(cells, np.arange(done + 1, done + 1 + len(chunk)))
            done += len(chunk)


def _text(cell: Any, kind: str = "label") -> str:
    return cell.value if isinstance(cell, CellError) else cell_text(cell, kind)
