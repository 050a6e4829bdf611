"""Excel workbooks."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from analysis.errors import StudyError
from analysis.inputs.files.formats import BLOCK_BYTES, NoRows, TableFile, cell_text, make_batch
from analysis.inputs.files.header import SEARCHED_ROWS, best_row
from schemas.source import Source

MAX_UNPACKED, MAX_CELLS = 1 << 30, 50_000_000


def _check_size(path: Path, name: str) -> None:
    """The reader makes room for every cell up to the last, so one stray far-off cell could exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise StudyError(f"{name} unpacks to more than 1 GiB, which is the limit. Save it as CSV.")
        for part in (part for part in archive.namelist() if "sheets/" in part):
            rows, columns = 0, 26
            with archive.open(part) as sheet:
                while block := sheet.read(BLOCK_BYTES):
                    rows = max([rows, *map(int, re.findall(rb'row r="(\d+)"', block))])
                    for letters in set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', block)):
                        columns = max(columns, sum((c - 64) * 26**at for at, c in enumerate(letters[::-1])))
            if rows * columns > MAX_CELLS:
                raise StudyError(
                    f"{name} has a sheet that spans more than {MAX_CELLS:,} cells, which is the limit. "
                    "Clear stray cells, or save it as CSV."
                )


def open_sheets(path: Path, name: str, source: Source, wanted: Collection[str]) -> dict[str, TableFile]:
    """The sheet that the study names, or else every visible sheet that has cells."""
    _check_size(path, name)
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
        f"{name}, sheet {title}" if len(grids) > 1 else name: Sheet(sheet, wanted, remark)
        for title, sheet in sheets.items()
        if sheet.height
    }


class Sheet(TableFile):
    def __init__(self, sheet: CalamineSheet, wanted: Collection[str], remark: str) -> None:
        self.sheet, self.title, self.remark = sheet, sheet.name, remark
        head = [[_text(cell) for cell in row] for row in islice(self._rows(), SEARCHED_ROWS)]
        self.header_at = best_row(head, wanted)[0]
        self.header = head[self.header_at]

    def _rows(self) -> Iterator[list[Any]]:
        # By default an error such as #VALUE! would come as a blank.
        return self.sheet.iter_rows(preserve_errors=True)

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        done = self.header_at + 1
        rows = islice(self._rows(), done, None)
        while chunk := list(islice(rows, 50_000)):
            cells = {at: pa.array([_text(row[at], kind) for row in chunk]) for at, kind in columns.items()}
            yield make_batch(cells, np.arange(done + 1, done + 1 + len(chunk)))
            done += len(chunk)


def _text(cell: Any, kind: str = "label") -> str:
    return cell.value if isinstance(cell, CellError) else cell_text(cell, kind)
