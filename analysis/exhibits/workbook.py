"""Every table of every page in one workbook, under the number and caption that the page gives it."""

import io
import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from bs4 import BeautifulSoup, SoupStrainer, Tag

from analysis.exhibits.table import FORMATS, NOT_APPLICABLE, Table
from analysis.exhibits.text import escape, sentences

_HEADER_ROW = 2
# A code such as 007 is text.
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,14})(?:\.\d+)?%?")


@dataclass
class Chapter:
    """One page's tables, by part name."""

    title: str
    # Opens the name of each sheet.
    letter: str
    tables: dict[str, Table]
    # The number and the caption of each that the page shows.
    captions: dict[str, tuple[int, str]] = field(default_factory=dict)
    # Those that the document's author made.
    added: list[str] = field(default_factory=list)


def chapter_of(title: str, letter: str, ours: dict[str, Table], html: str) -> Chapter:
    """A table that is not one of `ours` is read back from the page, however its author made it."""
    chapter = Chapter(title, letter, dict(ours))
    for shown in BeautifulSoup(html, "html.parser", parse_only=SoupStrainer(id=re.compile("^tbl-"))):
        if not (isinstance(shown, Tag) and shown.table and shown.figcaption):
            continue
        if not (caption := re.fullmatch(r"\D*(\d+):? ?(.*)", _words(shown.figcaption))):
            continue
        part = str(shown["id"]).removeprefix("tbl-")
        headings = [_words(cell) for cell in shown.select("thead tr:last-child > *")]
        if part not in ours or list(map(escape, headings)) != ours[part].headings():
            # The table of ours that had this name stays in the workbook, beside the author's.
            part = f"{part}-added" if part in ours else part
            first_sentence = caption[2].split(". ")[0].rstrip(".")
            chapter.tables[part] = _read_table(shown, headings, first_sentence or part)
            chapter.added.append(part)
        chapter.captions[part] = int(caption[1]), caption[2]
    return chapter


def _words(element: Tag) -> str:
    return " ".join(element.get_text().split())


def _read_table(shown: Tag, headings: list[str], title: str) -> Table:
    rows = [list(map(_words, row.select("th, td"))) for row in shown.select("tbody tr")]
    width = max(map(len, [headings, *rows]))
    table = Table(title, pd.DataFrame({"withheld": [False] * len(rows)}))
    # Where headings span rows, the last row of them is short at its start.
    for at, label in enumerate([""] * (width - len(headings)) + headings):
        cells = [_read_cell(row[at] if at < len(row) else "") for row in rows]
        table.add(label, [value for value, _ in cells], [form for _, form in cells])
    return table


def _read_cell(text: str) -> tuple[Any, str]:
    number = text.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(number):
        return None if text in ("", NOT_APPLICABLE) else text, "text"
    digits = number.replace(",", "")
    if digits.endswith("%"):
        return float(f"{digits[:-1]}e-2"), "percent"
    return float(digits), "as read"


def write_workbook(
    path: Path, title: str, edition: str, chapters: list[Chapter], simulated: bool, warning: str = ""
) -> None:
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        # A fixed date keeps the bytes the same from run to run.
        book.set_properties({"title": title, "created": datetime(2000, 1, 1)})
        style = cache(lambda **properties: book.add_format(properties))

        def add_sheet(name: str, heading: str, origin: str) -> Any:
            sheet = book.add_worksheet(name)
            sheet.hide_gridlines(2)
            sheet.set_header(warning and f"&C{warning}")
            sheet.write_string(0, 0, heading, style(bold=True, font_size=13))
            colour = "#a4161a" if warning else "#566270"
            sheet.write_string(1, 0, f"{warning} {origin}".strip(), style(font_color=colour))
            return sheet

        contents, line = add_sheet("Contents", title, f"Edition {edition}"), _HEADER_ROW
        contents.set_column(0, 0, 70)
        for chapter in chapters:
            report = chapter.title + " (simulated data)" * simulated
            contents.write_string(line + 1, 0, report, style(bold=True))
            line += 2
            unshown = [part for part in chapter.tables if part not in chapter.captions]
            for part in [*chapter.captions, *unshown]:
                table, (number, caption) = chapter.tables[part], chapter.captions.get(part, (0, ""))
                place = f"Table {number}" if number else "Not on the page"
                prefix = f"{chapter.letter}{number or f'x{unshown.index(part) + 1}'}"
                name = re.sub(r"[^\w ’-]", "", f"{prefix} {table.title}")[:31].strip()
                sheet = add_sheet(name, table.title, f"{report}. {place}. Edition {edition}.")
                _write_table(sheet, table, caption, style)
                contents.write_url(line, 0, f"internal:'{name}'!A1", string=f"{place}: {table.title}")
                line += 1
    path.write_bytes(data.getvalue())


def _write_table(sheet: Any, table: Table, caption: str, style: Any) -> None:
    """Text goes through write_string, which never makes a formula or a link."""
    last = _HEADER_ROW + len(table)
    sheet.freeze_panes(_HEADER_ROW + 1, 1)
    sheet.autofilter(_HEADER_ROW, 0, last, len(table.columns) - 1)
    heading = style(bold=True, bottom=1, bg_color="#e3eef7", align="left", text_wrap=True)
    for at, column in enumerate(table.columns):
        # A pivot table needs a heading for every column.
        sheet.write_string(_HEADER_ROW, at, column.label or "Item", heading)
        sheet.set_column(at, at, min(max([14, *map(len, column.shown())]) + 2, 80))
        for row, (value, form) in enumerate(column.cells, _HEADER_ROW + 1):
            if value is not None:
                write = sheet.write_string if isinstance(value, str) else sheet.write_number
                side = "left" if FORMATS[form][1] == "@" else "right"
                write(row, at, value, style(num_format=FORMATS[form][1], align=side))
    sheet.write_string(last + 2, 0, sentences(caption, table.full_note()), style(italic=True))
