"""Every table of every report in one workbook."""

import io
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import xlsxwriter

_HEADER_ROW = 2


@dataclass(frozen=True)
class Chapter:
    """One report's tables."""

    title: str
    # Opens the name of each sheet.
    letter: str
    # By part name, each as `as_sheet` gives it.
    sheets: dict[str, dict[str, Any]]
    # By part name, the number that the page gives each table that it shows.
    numbers: dict[str, int]
    simulated: bool


def as_sheet(table: Any) -> dict[str, Any]:
    """Plain values, so that a sheet can be kept and written again without the results."""
    from analysis.exhibits.table import FORMATS

    columns = [
        {
            # A pivot table needs a heading for every column.
            "label": column.label or "Item",
            "side": "left" if column.format == "text" else "right",
            "width": min(max([14, *map(len, column.shown())]) + 2, 80),
            "cells": [(value, FORMATS[kind][1]) for value, kind in column.cells()],
        }
        for column in table.columns
        if column.only != "page"
    ]
    return {"title": table.title, "note": table.full_note(), "columns": columns}


def write_workbook(path: Path, title: str, edition: str, chapters: list[Chapter], warning: str = "") -> None:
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
            report = chapter.title + " (simulated data)" * chapter.simulated
            contents.write_string(line + 1, 0, report, style(bold=True))
            line += 2
            shown = [part for part in chapter.numbers if part in chapter.sheets]
            for at, part in enumerate(shown + [part for part in chapter.sheets if part not in shown]):
                table, number = chapter.sheets[part], chapter.numbers.get(part)
                place = f"Table {number}" if number else "Not on the page"
                prefix = f"{chapter.letter}{number or f'x{at - len(shown) + 1}'}"
                name = re.sub(r"[^\w ’-]", "", f"{prefix} {table['title']}")[:31].strip()
                sheet = add_sheet(name, table["title"], f"{report}. {place}. Edition {edition}.")
                _write_table(sheet, table, style)
                contents.write_url(line, 0, f"internal:'{name}'!A1", string=f"{place}: {table['title']}")
                line += 1
    path.write_bytes(data.getvalue())


def _write_table(sheet: Any, table: dict[str, Any], style: Any) -> None:
    """Text goes through write_string, which never makes a formula or a link."""
    last = _HEADER_ROW + len(table["columns"][0]["cells"])
    sheet.freeze_panes(_HEADER_ROW + 1, 1)
    sheet.autofilter(_HEADER_ROW, 0, last, len(table["columns"]) - 1)
    for at, column in enumerate(table["columns"]):
        heading = style(bold=True, bottom=1, bg_color="#e3eef7", align="left", text_wrap=True)
        sheet.write_string(_HEADER_ROW, at, column["label"], heading)
        sheet.set_column(at, at, column["width"])
        for row, (value, form) in enumerate(column["cells"], _HEADER_ROW + 1):
            if value is not None:
                write = sheet.write_string if isinstance(value, str) else sheet.write_number
                write(row, at, value, style(num_format=form, align=column["side"]))
    sheet.write_string(last + 2, 0, table["note"], style(italic=True))
