"""Every table of every report in one workbook."""

import io
import re
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import xlsxwriter

from analysis.kinds import KINDS
from analysis.report.document import StudyReport
from analysis.report.table import FORMATS, Table
from analysis.report.text import when


def write_workbook(path: Path, reports: list[StudyReport]) -> None:
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        # A fixed date keeps the bytes the same from run to run.
        book.set_properties({"created": datetime(2000, 1, 1)})
        style = cache(lambda **properties: book.add_format(properties))
        contents = book.add_worksheet("Contents")
        contents.hide_gridlines(2)
        contents.set_column(0, 0, 70)
        contents.write_string(0, 0, reports[0].study.title, style(bold=True, font_size=14))
        line = 1
        for report in reports:
            simulated = when(report.view.simulated, " (simulated data)")
            contents.write_string(
                line + 1,
                0,
                f"{KINDS[report.name].title}, edition {report.edition}{simulated}",
                style(bold=True),
            )
            line += 2
            for number, table in enumerate(report.tables().values(), 1):
                name = re.sub(r"[^\w ]", "", f"{report.name[0].upper()}{number} {table.title}")[:31].strip()
                _write_sheet(book.add_worksheet(name), table, style)
                contents.write_url(line, 0, f"internal:'{name}'!A1", string=table.title)
                line += 1
    path.write_bytes(data.getvalue())


def _write_sheet(sheet: Any, table: Table, style: Any) -> None:
    """Text goes through write_string, which never makes a formula or a link."""
    sheet.hide_gridlines(2)
    sheet.write_string(0, 0, table.title, style(bold=True, font_size=13))
    sheet.freeze_panes(3, 1)
    for at, column in enumerate(table.columns):
        side = "left" if column.format == "text" else "right"
        sheet.write_string(
            2, at, column.label, style(bold=True, bottom=1, bg_color="#e3eef7", align=side, text_wrap=True)
        )
        sheet.set_column(at, at, min(max([14, *map(len, column.shown())]) + 2, 80))
        for row, (value, kind) in enumerate(column.cells(), 3):
            if value is not None:
                write = sheet.write_string if isinstance(value, str) else sheet.write_number
                write(row, at, value, style(num_format=FORMATS[kind][1], align=side))
    sheet.write_string(len(table) + 4, 0, table.full_note(), style(italic=True))
