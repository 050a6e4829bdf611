"""A published table. The page, the workbook and the manifest all show these same cells."""

import math
import re
from dataclasses import dataclass, field, replace
from statistics import median_high
from typing import Any, Literal

import numpy as np
import pandas as pd

from analysis.exhibits.text import escape, in_words, opening, rate_places, sentences

WITHHELD, NOT_APPLICABLE = "*", "\N{EN DASH}"
# Python's format, then Excel's.
FORMATS = {
    "whole": (",.0f", "#,##0"),
    "year": (".0f", "0"),
    "money": (",.2f", "#,##0.00"),
    "tenth": (",.1f", "#,##0.0"),
    "ratio": (",.2f", "#,##0.00"),
    "fine": (",.3f", "0.000"),
    "percent": (".1%", "0.0%"),
    "whole percent": (".0%", "0%"),
    "signed": ("+,.0f", "+#,##0;-#,##0;0"),
    "rate": ("", "0.00000"),
    "as read": (",.15g", "General"),
    "text": ("", "@"),
}


@dataclass(frozen=True)
class Column:
    label: str
    values: Any
    # One for the column, or one a row.
    format: str | list[str] = "text"
    # A label that packs several keys is for the page. The workbook has a column for each, so that it pivots.
    only: Literal["page", "workbook"] | None = None
    # The rows in which a blank means withheld. Its table fills this in.
    withheld: Any = False

    def cells(self) -> list[tuple[Any, str]]:
        """Each published value with its format: a number, text, WITHHELD or None."""
        values = [value.item() if hasattr(value, "item") else value for value in self.values]
        hidden = np.broadcast_to(np.asarray(self.withheld, bool), len(values))
        formats = self.format if isinstance(self.format, list) else [self.format] * len(values)
        blank = [pd.isna(value) or value in (math.inf, -math.inf) for value in values]
        return [
            (value if not is_blank else WITHHELD if is_hidden else None, kind)
            for value, is_hidden, is_blank, kind in zip(values, hidden, blank, formats, strict=True)
        ]

    def shown(self) -> list[str]:
        cells = self.cells()
        rates = [value for value, kind in cells if kind == "rate" and isinstance(value, float) and value > 0]
        # One number of places for the column, so that its decimal points line up.
        rate_format = f",.{max(rate_places(median_high(rates)), 2) if rates else 3}f"
        return [_written(value, rate_format if kind == "rate" else FORMATS[kind][0]) for value, kind in cells]


def _written(value: Any, form: str) -> str:
    if value is None or isinstance(value, str):
        return NOT_APPLICABLE if value is None else value
    return re.sub(r"^[-+](?=[0.%]+$)", "", format(value, form)).replace("-", "\N{MINUS SIGN}")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    note: str = ""
    # Cells to emphasise, as (row, column).
    marked: list[tuple[int, int]] = field(default_factory=list)
    # The page shows this many rows, and the workbook all of them.
    page_rows: int = 45
    # Which rows matter most, when the page cannot have them all: the words for them, and a rank a row.
    priority: tuple[str, Any] | None = None
    # The disclosed frame's column of that name, or True if every blank is a withheld value.
    withheld: Any = False

    def __post_init__(self) -> None:
        """A column with nothing in it is left out."""
        columns = [replace(column, withheld=self.withheld) for column in self.columns]
        filled = [any(value not in (None, WITHHELD) for value, _ in column.cells()) for column in columns]
        kept = [at for at in range(len(columns)) if at == 0 or filled[at]]
        object.__setattr__(self, "columns", [columns[at] for at in kept])
        object.__setattr__(self, "marked", [(row, kept.index(at)) for row, at in self.marked if at in kept])

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def headings(self) -> list[str]:
        """The page's, as Markdown."""
        return [escape(" ".join(each.label.split())) for each in self.columns if each.only != "workbook"]

    def full_note(self) -> str:
        withheld = any(value == WITHHELD for column in self.columns for value, _ in column.cells())
        return sentences(self.note, withheld and "* Withheld: it rests on too few people.")

    def figures(self) -> dict[str, Any]:
        """Every cell, under a name that a reader can find."""
        found: dict[str, Any] = {}
        names = self.columns[0].shown()
        for column in self.columns[1:]:
            for row, (name, (value, _)) in enumerate(zip(names, column.cells()), 1):
                place = f"{name}, {column.label}"
                found[f"{place} (row {row})" if place in found else place] = value
        return found

    def gt(self) -> Any:
        from great_tables import GT, html, loc, style

        which, rank = self.priority or ("the first", range(len(self)))
        rows = sorted(sorted(range(len(self)), key=rank.__getitem__)[: self.page_rows])
        columns = {f"column_{at}": each for at, each in enumerate(self.columns) if each.only != "workbook"}
        body = pd.DataFrame({name: column.shown() for name, column in columns.items()})
        table = (
            GT(body.iloc[rows].reset_index(drop=True), id=re.sub(r"\W+", "-", self.title.lower()))
            .fmt(escape)
            .cols_label({name: html(escape(column.label)) for name, column in columns.items()})
            .cols_align("left")
            .cols_align("right", [name for name, column in columns.items() if column.format != "text"])
        )
        for row, column in self.marked:
            if row in rows and (name := f"column_{column}") in columns:
                table = table.tab_style(style.fill("#e3eef7"), loc.body(name, [rows.index(row)]))
        cut = f"This shows {len(rows)} of {len(self):,} rows: {which}. The workbook has them all."
        note = sentences(len(rows) < len(self) and cut, self.full_note())
        return table.tab_source_note(html(escape(note))) if note else table


def table_of(values: pd.DataFrame | pd.Series) -> Table:
    """A frame of the author's own. Each column of numbers has the decimals that it needs."""
    frame = pd.DataFrame(values)
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    withheld = frame.get("withheld", False)
    columns = []
    for name, column in frame.drop(columns="withheld", errors="ignore").items():
        label = opening(" ".join(map(str, name)) if isinstance(name, tuple) else str(name)).replace("_", " ")
        known = column.dropna()
        if column.dtype.kind not in "iuf":
            words = [None if pd.isna(value) else in_words(value) for value in column]
            columns.append(Column(label, words))
        elif (known % 1 != 0).any() and known.abs().median() < 100:
            columns.append(Column(label, column, "rate"))
        else:
            columns.append(Column(label, column, "year" if known.between(1800, 2200).all() else "whole"))
    return Table("Table", columns, page_rows=len(frame), withheld=withheld)
