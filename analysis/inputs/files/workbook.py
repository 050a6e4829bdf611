"""Excel workbooks."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook

from analysis.errors import StudyError
from analysis.inputs.files.formats import BLOCK_BYTES, TableFile, cell_text, make_batch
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


class Workbook(TableFile):
    def __init__(self, path: Path, name: str, source: Source, wanted: Collection[str]) -> None:
        _check_size(path, name)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if source.sheet and source.sheet not in book.sheet_names:
            raise StudyError(f"{name} has no sheet '{source.sheet}'. It has: {', '.join(book.sheet_names)}.")
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False)
            for title in ([source.sheet] if source.sheet else book.sheet_names)
        }
        heads = {
            title: [[cell_text(cell) for cell in row] for row in islice(sheet.iter_rows(), SEARCHED_ROWS)]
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

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        done = self.header_at + 1
        rows = islice(self.sheet.iter_rows(), done, None)
        while chunk := list(islice(rows, 50_000)):
            cells = {at: pa.array([cell_text(row[at], columns[at]) for row in chunk]) for at in columns}
            yield make_batch(cells, np.arange(done + 1, done + 1 + len(chunk)))
            done += len(chunk)
