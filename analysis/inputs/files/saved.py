"""Tables as people save them: CSV and its relatives, zip files and Excel workbooks."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from analysis.errors import StudyError
from analysis.inputs.files.formats import BLOCK_BYTES, ROW, Kinds, NoRows, TableFile, cell_text, make_batch
from analysis.inputs.files.paths import UTF16_MARKS, find_encoding
from analysis.inputs.values import UNCALCULATED, key
from schemas.source import Source

# The header is looked for in this many opening rows.
SEARCHED_ROWS = 60
MAX_RAGGED_ROWS, MAX_ZIPPED_FILES, MAX_UNPACKED, MAX_CELLS = 10_000, 100, 1 << 30, 50_000_000
_TOO_LONG = (
    f"has a row of more than {BLOCK_BYTES:,} bytes, which is the limit, or a quote that is not closed."
)
# A formula with no value after it, or with 0. One of type str may rightly give empty text.
_FORMULA = rb'(<c r="[A-Z]+\d+")(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)'
_NO_VALUE, _ZERO = rb"(?:<v ?/>|<v></v>)?</c>", rb"(?:<v ?/>|<v>0?</v>)?</c>"
# A control code in the first line; or the start of JSON, XML, a web page, a PDF or a Git LFS pointer.
_NO_TABLE = r'(?i).{0,200}[\0-\x08]|\s*((\[\s*)?\{\s*"|<(\?xml|!doctype|html|table))|%pdf|version https://git'
_EXPORT = "Unpack it or take off its password, and save it as CSV in UTF-8, Parquet or .xlsx."


def fit(row: list[str], wanted: str) -> tuple[int, int]:
    """How many names of a header match the pattern `wanted`, as `key` gives them; and how many it has."""
    names = [key(cell) for cell in row if cell.strip()]
    return len({name for name in names if name and re.fullmatch(wanted, name)}), len(names)


def _find_header(rows: list[list[str]], wanted: str) -> tuple[int, list[str]]:
    """Its last row, and its names. A caption merged over several columns has their names in the next row."""
    at = max(range(len(rows)), key=lambda at: fit(rows[at], wanted))
    pairs = list(zip_longest(rows[at], rows[at + 1] if rows[at + 1 :] else [], fillvalue=""))
    names_below = [lower for upper, lower in pairs if lower and not upper]
    both = [upper for upper, lower in pairs if upper and lower]
    first_is_blank_below = not next((lower for upper, lower in pairs if upper), "")
    if len(names_below) > 1 and len(both) == 1 and first_is_blank_below:
        return at + 1, [lower or upper for upper, lower in pairs]
    return at, rows[at]


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


class TextFile(TableFile):
    typed_by_hand = True

    def __init__(self, opener: Callable[[], Any], name: str, source: Source, wanted: str) -> None:
        self.open, self.name = opener, name
        with self.open() as stream:
            start = stream.read(2 * BLOCK_BYTES)
        likely = source.encoding or ("utf-16" if start.startswith(UTF16_MARKS) else "utf-8-sig")
        if re.match(_NO_TABLE, start.decode(likely, "ignore")):
            raise StudyError(f"{name} is not a table in a format that can be read. {_EXPORT}")
        self.encoding = codecs.lookup(source.encoding or find_encoding(self._telling_bytes(), name)).name
        head = start.decode(self.encoding, "ignore").removeprefix("\ufeff")
        if not head.strip():
            raise NoRows(f"{name} is empty.")
        # Arrow enforces our limit on a row; Python's own is far lower.
        csv.field_size_limit(max(csv.field_size_limit(), 4 * BLOCK_BYTES))
        split = {mark: list(islice(_records(head, mark), SEARCHED_ROWS)) for mark in ",;\t|"}
        self.delimiter = max(split, key=lambda mark: max((fit(row, wanted), len(row)) for row in split[mark]))
        self.header_at, self.header = _find_header(rows := split[self.delimiter], wanted)
        below, self.named = rows[self.header_at + 1 :], len(self.header)
        if not any(below) and len(rows) < SEARCHED_ROWS and fit(self.header, wanted)[0]:
            raise NoRows(f"{name} has a header but no rows.")
        self.too_long = f"has more than the header's {self.named} fields"
        # Some exports end every row, but not the header, with a separator.
        if sum(row[self.named :] == [""] for row in below) > len(below) / 2:
            self.header = [*self.header, ""]
        self.width = len(self.header)

    def _telling_bytes(self) -> bytes:
        """The first stretch that is not plain ASCII, since only that tells the encodings apart."""
        with self.open() as stream:
            while block := stream.read(BLOCK_BYTES):
                if len(block) == BLOCK_BYTES and b"\n" not in block and b"\r" not in block:
                    raise StudyError(f"{self.name} {_TOO_LONG}")
                if not block.isascii():
                    # Read to the end of the line, so that the sample does not end inside a character.
                    block += stream.read(BLOCK_BYTES).partition(b"\n")[0]
                    return bytes(block + b" " * (len(block) % 2))
        return b""

    def batches(self, kinds: Kinds) -> Iterator[pa.Table]:
        ragged: list[Any] = []
        next_row, placed = self.header_at + 2, 0
        for block in filter(len, self._blocks(ragged)):
            # Arrow numbers only the rows that it set aside; the others fill the gaps between them.
            aside = [row.number for row in ragged[placed:]]
            rows = np.arange(next_row, next_row + len(block) + len(aside))
            rows = rows[~np.isin(rows, aside)][: len(block)]
            self._check_quotes(block, rows)
            faults = None
            if self.width > self.named:
                faults = pc.if_else(pc.equal(block.column(self.named), ""), None, self.too_long)
            batch = make_batch({at: _unquoted(block.column(at)) for at in kinds}, rows, faults)
            among = [self._mend(row, kinds) for row in ragged[placed:] if row.number < rows[-1]]
            yield pa.concat_tables([batch, *among]).sort_by(ROW) if among else batch
            next_row, placed = rows[-1] + 1, placed + len(among)
        yield from (self._mend(row, kinds) for row in ragged[placed:])

    def _blocks(self, ragged: list[Any]) -> Iterator[pa.RecordBatch]:
        """The rows that have as many fields as the header. The others are added to `ragged`."""

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip" if len(ragged) <= MAX_RAGGED_ROWS else "error"

        names = [str(at) for at in range(self.width)]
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
            if "straddl" in str(error):
                raise StudyError(f"{self.name} {_TOO_LONG}") from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _mend(self, row: Any, kinds: Kinds) -> pa.Table:
        self._check_quotes(pa.record_batch({"text": [row.text]}), [row.number])
        cells = next(_records(row.text, self.delimiter), [])
        # A short row may be a cut-off file, and a long one a shifted row: neither is guessed at.
        fault = self.too_long if "".join(cells[self.named :]).strip() else None
        if len(cells) < self.named:
            fault = f"has fewer than the header's {self.named} fields"
        return make_batch({at: cells[at : at + 1] or [""] for at in kinds}, [row.number], [fault])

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


def _unquoted(values: pa.Array) -> pa.Array:
    """Arrow leaves the quotes on a value when a space comes before them."""
    spaced = b' "' in values.buffers()[2].to_pybytes()
    return pc.replace_substring_regex(values, r'^ +"(.*)" *$', r"\1") if spaced else values


def open_zip(path: Path, name: str, source: Source, wanted: str) -> dict[str, TableFile]:
    """A workbook's sheets or an archive's files, by their names in messages."""
    with zipfile.ZipFile(path) as archive:
        names = [each for each in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)|/$", each)]
        if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(names):
            return _open_sheets(path, archive, name, source, wanted)
        if any(each.flag_bits & 1 or each.compress_type == 9 for each in archive.infolist()):
            raise StudyError(f"{name} has a password, or is packed with Windows' Deflate64. {_EXPORT}")
    if len(names) > MAX_ZIPPED_FILES:
        raise StudyError(f"{name} holds more than {MAX_ZIPPED_FILES} files, which is the limit. {_EXPORT}")
    tables: dict[str, TableFile] = {}
    for member in names:
        # A guide to the layout often travels with the data.
        is_guide = member.lower().endswith((".pdf", ".docx", ".json", ".xml", ".html"))
        if member == source.sheet or not (source.sheet or is_guide):
            label = f"{name}, file {member}" if len(names) > 1 else name
            tables[label] = TextFile(partial(_open_member, path, member), label, source, wanted)
            tables[label].title = member
    if not tables:
        raise StudyError(f"{name} has no file {source.sheet or 'in CSV'}. It has: {', '.join(names):.600}.")
    return tables


def _open_member(path: Path, member: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)


def _open_sheets(
    path: Path, archive: zipfile.ZipFile, name: str, source: Source, wanted: str
) -> dict[str, TableFile]:
    """The sheet that the study names, or else every visible sheet that has cells."""
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
        raise StudyError(f"{name} unpacks to more than 1 GiB, which is the limit. Save it as CSV.")
    settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
    marked = _with_uncalculated_marked(archive, name, settings)
    with marked or path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if source.sheet and source.sheet not in book.sheet_names:
        raise StudyError(f"{name} has no sheet '{source.sheet}'. It has: {', '.join(book.sheet_names)}.")
    grids = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    hidden = [sheet.name for sheet in grids if sheet.visible != SheetVisibleEnum.Visible]
    remark = f" To read the hidden sheet {' or '.join(hidden)}, set sheet." if hidden else ""
    tables: dict[str, TableFile] = {}
    for title in [source.sheet] if source.sheet else [each.name for each in grids if each.name not in hidden]:
        if (cells := book.get_sheet_by_name(title, load_merged_cells=False)).height:
            sheet = Sheet(cells, wanted)
            sheet.title, sheet.remark = title, remark
            sheet.day_numbers = "excel-1904" if re.search(rb'date1904="(1|true)"', settings) else "excel"
            tables[f"{name}, sheet {title}" if len(grids) > 1 else name] = sheet
    if not tables:
        raise NoRows(f"{name} is empty.{remark}")
    return tables


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))


def _with_uncalculated_marked(archive: zipfile.ZipFile, name: str, settings: bytes) -> io.BytesIO | None:
    """If some formulas have no saved value, a copy that says so. The reader would take them for blanks.

    The reader also makes room for every cell up to the last, so one stray far-off cell could exhaust memory.
    """
    # A script that asks Excel to calculate on opening has saved 0 for the time being.
    formula = _FORMULA + (_ZERO if re.search(rb'fullCalcOnLoad="(1|true)"', settings) else _NO_VALUE)
    marked = {}
    for part in (part for part in archive.namelist() if "sheets/" in part):
        sheet = archive.read(part)
        rows = max(map(int, re.findall(rb'row r="(\d+)"', sheet)), default=0)
        far = {cell[1] for cell in re.finditer(rb' r="([A-Z]{2,3})\d+"[^>/]*>', sheet)}
        if rows * max(map(_column_number, far), default=26) > MAX_CELLS:
            raise StudyError(f"{name} spans over {MAX_CELLS:,} cells, which is the limit. Clear stray cells.")
        if b"<f" in sheet and re.search(formula, sheet):
            marked[part] = re.sub(formula, rf'\1 t="str"><v>{UNCALCULATED}</v></c>'.encode(), sheet)
    if not marked:
        return None
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as book:
        for part in archive.namelist():
            book.writestr(part, marked.pop(part) if part in marked else archive.read(part))
    copy.seek(0)
    return copy


class Sheet(TableFile):
    typed_by_hand = True

    def __init__(self, sheet: CalamineSheet, wanted: str) -> None:
        # By default an error such as #VALUE! would come as a blank.
        self.all_rows = partial(sheet.iter_rows, preserve_errors=True)
        head = [[_text(cell) for cell in row] for row in islice(self.all_rows(), SEARCHED_ROWS)]
        self.header_at, self.header = _find_header(head, wanted)

    def batches(self, kinds: Kinds) -> Iterator[pa.Table]:
        done = self.header_at + 1
        rows = islice(self.all_rows(), done, None)
        while chunk := list(islice(rows, 50_000)):
            cells = {at: pa.array([_text(row[at], kind) for row in chunk]) for at, kind in kinds.items()}
            yield make_batch(cells, np.arange(done + 1, done + 1 + len(chunk)))
            done += len(chunk)


def _text(cell: Any, kind: str = "label") -> str:
    return cell.value if isinstance(cell, CellError) else cell_text(cell, kind)
