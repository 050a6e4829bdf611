"""Excel workbooks."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from analysis.errors import StudyError
from analysis.inputs.files.formats import (
    BLOCK_BYTES,
    SEARCHED_ROWS,
    UNCALCULATED,
    NoRows,
    TableFile,
    best_row,
    cell_text,
    make_batch,
)
from schemas.source import Source

MAX_UNPACKED, MAX_CELLS = 1 << 30, 50_000_000
_LONGEST_CELL = 10_000
# A formula with no value after it, or with 0. One of type str may rightly give empty text.
_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)'
_NO_VALUE, _ZERO = rb"(?:<v ?/>|<v></v>)?</c>", rb"(?:<v ?/>|<v>0?</v>)?</c>"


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
        self.header_at = best_row(head, wanted)[0]
        self.header = head[self.header_at]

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
