"""A published table. The page, the workbook and the manifest all show these same cells."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from analysis.exhibits.text import FIGURE_SPACE, YEARS, escape, in_words, opening, rate, sentences
from analysis.statistics import significant

WITHHELD, NOT_APPLICABLE = "*", "\N{EN DASH}"
EVERY_ROW = 10**9
# Python's format, then Excel's.
FORMATS = {
    "whole": (",.0f", "#,##0"),
    "year": (".0f", "0"),
    "tenth": (",.1f", "#,##0.0"),
    "ratio": (",.2f", "#,##0.00"),
    "fine": (",.3f", "0.000"),
    "percent": (".1%", "0.0%"),
    "whole percent": (".0%", "0%"),
    "signed": ("+,.0f", "+#,##0;-#,##0;0"),
    "rate": ("", "0.0#####"),
    "as read": (",.15g", "General"),
    "text": ("", "@"),
    # Text that the page prints only where it differs from the row above.
    "group": ("", "@"),
}


@dataclass(frozen=True)
class Column:
    label: str
    # Each row's number, text, WITHHELD or None, with its format.
    cells: list[tuple[Any, str]]
    # Which of them to emphasise.
    shaded: Any = False
    # The workbook has every column, so that a label that packs several keys can have them beside it.
    on_page: bool = True

    @property
    def is_text(self) -> bool:
        """A column of yes and no is set like the figures beside it."""
        is_flag = {value for value, _ in self.cells} <= {"Yes", "No", WITHHELD, None}
        return not is_flag and all(form in ("text", "group") for _, form in self.cells)

    def shown(self) -> list[str]:
        return [_written(value, form) for value, form in self.cells]


def _written(value: Any, form: str) -> str:
    if value is None or isinstance(value, str):
        return NOT_APPLICABLE if value is None else value
    number = rate(value) if form == "rate" else format(value, FORMATS[form][0])
    return re.sub(r"^[-+](?=[0.%]+$)", "", number).replace("-", "\N{MINUS SIGN}")


def _on_the_point(numbers: pd.Series) -> pd.Series:
    """Blanks as wide as digits follow the shorter ones, so that their decimal points line up."""
    places = numbers.str.partition(".")[2].str.len()
    return numbers + [FIGURE_SPACE * (places.max() - own) for own in places]


def _published(value: Any, is_withheld: bool) -> Any:
    value = value.item() if hasattr(value, "item") else value
    if pd.isna(value) or value in (math.inf, -math.inf):
        return WITHHELD if is_withheld else None
    return opening(in_words(value)) if isinstance(value, bool) else value


@dataclass
class Table:
    title: str
    # The disclosed rows. Their column `withheld` says where a blank is withheld. Without it, every blank is.
    rows: pd.DataFrame
    # The page shows this many rows, and the workbook all of them.
    page_rows: int = EVERY_ROW
    # Which rows matter most, when the page cannot have them all: the words for them, and a rank a row.
    priority: tuple[str, Any] | None = None
    # Which rows to emphasise.
    shaded: Any = False
    note: str = ""
    columns: list[Column] = field(default_factory=list)

    def add(
        self, label: str, values: Any, form: Any = "text", shaded: Any = False, on_page: bool = True
    ) -> None:
        """`values` may name a column of `rows`. `form` is one of FORMATS, one for each row, or "figure".

        That is three figures and at most two decimals, so that both copies of a report adopt the same.
        """
        values = self.rows[values] if isinstance(values, str) else values
        if isinstance(form, str) and form == "figure":
            values = significant(values)
            form = np.select([abs(values) >= 100, abs(values) >= 10], ["whole", "tenth"], "ratio")
        withheld = np.broadcast_to(self.rows.get("withheld", True), len(values))
        published = list(map(_published, values, withheld))
        # A column with nothing in it is left out.
        if not self.columns or any(value not in (None, WITHHELD) for value in published):
            forms = np.broadcast_to(form, len(values)).tolist()
            self.columns.append(Column(label, list(zip(published, forms)), shaded, on_page))

    def add_interval(self, label: str, name: str, prefix: str = "", shaded: Any = False) -> None:
        self.add(label, name, "figure", shaded)
        self.add("Low", f"{prefix}lower", "figure")
        self.add("High", f"{prefix}upper", "figure")

    def add_each(self, form: Any, names: str | None = None) -> None:
        """Each column of `rows`, under its own name. `names` is a heading for their index, to go first."""
        if names is not None:
            self.add(names, self.rows.index)
        for name, values in self.rows.drop(columns="withheld", errors="ignore").items():
            self.add(str(name), values, form)

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def headings(self) -> list[str]:
        """The page's, as Markdown."""
        return [escape(" ".join(column.label.split())) for column in self.columns if column.on_page]

    def full_note(self) -> str:
        withheld = any(value == WITHHELD for column in self.columns for value, _ in column.cells)
        return sentences(self.note, withheld and "* Withheld: it rests on too few people.")

    def figures(self) -> dict[str, Any]:
        """Every cell, under a name that a reader can find."""
        found: dict[str, Any] = {}
        names = self.columns[0].shown()
        for column in self.columns[1:]:
            for row, (name, (value, _)) in enumerate(zip(names, column.cells), 1):
                place = f"{name}, {column.label}"
                found[f"{place} (row {row})" if place in found else place] = value
        return found

    def gt(self) -> Any:
        from great_tables import GT, html, loc, style

        which, rank = self.priority or ("the first", range(len(self)))
        rows = np.sort(np.argsort(np.asarray(rank), kind="stable")[: self.page_rows])
        columns = {f"column_{at}": column for at, column in enumerate(self.columns) if column.on_page}
        body = pd.DataFrame({name: column.shown() for name, column in columns.items()}).iloc[rows]
        for name, column in columns.items():
            if column.cells and column.cells[0][1] == "group":
                body[name] = body[name].mask(body[name] == body[name].shift(), "")
            if column.cells and column.cells[0][1] == "rate":
                body[name] = _on_the_point(body[name])
        table = (
            GT(body.reset_index(drop=True), id=re.sub(r"\W+", "-", self.title.lower()))
            .fmt(escape)
            .cols_label({name: html(escape(column.label)) for name, column in columns.items()})
            .cols_align("left")
            .cols_align("right", [name for name, column in columns.items() if not column.is_text])
        )
        for name, column in columns.items():
            shaded = np.broadcast_to(np.asarray(self.shaded) | np.asarray(column.shaded), len(self))
            table = table.tab_style(style.fill("#e3eef7"), loc.body(name, shaded[rows].nonzero()[0].tolist()))
        cut = f"This shows {len(rows)} of {len(self):,} rows: {which}. The workbook has them all."
        note = sentences(len(rows) < len(self) and cut, self.full_note())
        return table.tab_source_note(html(escape(note))) if note else table


def table_of(values: pd.DataFrame | pd.Series) -> Table:
    """A frame of the author's own. Each column of numbers has the decimals that it needs."""
    frame = pd.DataFrame(values)
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    table = Table("Table", pd.DataFrame({"withheld": frame.get("withheld", False)}, frame.index))
    for name, column in frame.drop(columns="withheld", errors="ignore").items():
        label = opening(" ".join(map(str, name)) if isinstance(name, tuple) else str(name)).replace("_", " ")
        known = column.dropna()
        if column.dtype.kind not in "iuf":
            table.add(label, [None if pd.isna(value) else in_words(value) for value in column])
        elif (known % 1 != 0).any() and known.abs().median() < 100:
            table.add(label, column, "rate")
        else:
            table.add(label, column, "year" if known.isin(YEARS).all() else "whole")
    return table
