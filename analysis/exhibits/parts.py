"""A report's findings, tables and plots, by name."""

import base64
import io
import re
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from analysis.errors import StudyError
from analysis.exhibits.edition import HEADLINES, VERDICTS
from analysis.exhibits.section import Layout, Section
from analysis.exhibits.table import Table
from analysis.exhibits.text import escape
from analysis.exhibits.view import View, public_view
from analysis.kinds import KINDS
from analysis.results import Results
from analysis.store.hashing import plain
from analysis.store.stamp import flatten
from schemas.fields import did_you_mean
from schemas.settings import Study

# These describe the run, not the book.
_AUDIT_TABLES = ("inputs", "software")


def split_label(label: str) -> tuple[str, str]:
    """`fig-drift` is the figure `drift`. A finding has no prefix."""
    kind, _, name = label.partition("-")
    return (kind, name) if kind in ("fig", "tbl") else ("text", label)


class Report:
    """`results` is exact, for the analyst. Everything else is as it would be published."""

    def __init__(self, name: str, study: Study, results: Results) -> None:
        self.name, self.study, self.results = name, study, results

    def _view(self, individuals: bool) -> View[Any]:
        return public_view(self.name, self.results, self.study, {}, "", False, individuals)

    @cached_property
    def view(self) -> View[Any]:
        counted = KINDS[self.name].counted
        if self.results.summary[counted] < self.study.min_cell:
            raise StudyError(
                f"The study has fewer than {self.study.min_cell} {counted}, so every figure would be "
                "withheld. Use riskreport analyse, or set min_cell: 0 for a report that will not be shared."
            )
        return self._view(individuals=False)

    @property
    def layout(self) -> Layout:
        return resolve_name(KINDS[self.name].layout)

    def _sections(self, kind: str) -> dict[str, Section]:
        return {name: each for each in self.layout.sections for own, name in each.parts if own == kind}

    def make(self, kind: str, name: str, view: View[Any] | None = None) -> Any:
        """A Figure ("fig"), a Table ("tbl") or a list of Text ("text")."""
        sections, label = self._sections(kind), name if kind == "text" else f"{kind}-{name}"
        if name not in sections:
            successor = self.layout.replaced.get(label)
            remedy = f"'{successor}' replaces it." if successor else did_you_mean(name, sections)
            raise StudyError(f"The {self.name} report has no part '{label}'. {remedy}")
        return sections[name].make(kind, name, view or self.view)

    def part_names(self, kind: str) -> list[str]:
        """The names that `plot` ("fig"), `table` ("tbl") or `finding` ("text") takes."""
        return list(self._sections(kind))

    def plot(self, name: str) -> Any:
        """An unrendered ggplot, or None when the study has nothing for it."""
        figure = self.make("fig", name)
        return figure and figure.plot

    def table(self, name: str) -> Any:
        """An unrendered GT, or None when the study has nothing for it."""
        table = self.make("tbl", name)
        return table.gt() if table else None

    def finding(self, name: str) -> str:
        return "\n".join(map(str, self.make("text", name)))

    def tables(self) -> dict[str, Table]:
        return {name: table for name in self.part_names("tbl") if (table := self.make("tbl", name))}

    def figures(self, tables: dict[str, Table] | None = None) -> dict[str, Any]:
        """Every published figure and verdict, under names that outlast a change of wording."""
        verdicts = {
            name: value
            for name, value in flatten(self.view.results.summary).items()
            if isinstance(value, bool) or (isinstance(value, str) and re.fullmatch("[a-z_]+", value))
        }
        tables = self.tables() if tables is None else tables
        cells = {name: table.figures() for name, table in tables.items() if name not in _AUDIT_TABLES}
        return dict(plain({HEADLINES: self.layout.headlines(self.view), VERDICTS: verdicts} | cells))

    def private_plots(self) -> dict[str, Any]:
        """The pictures of single members or claims, which the site replaces with densities."""
        if self.view.individuals:
            return {}
        view = self._view(individuals=True)
        figures = {name: self.make("fig", name, view) for name in self.layout.private_pictures}
        return {name: figure.plot for name, figure in figures.items() if figure}

    def _repr_html_(self) -> str:
        """Page one, for a notebook."""
        from analysis.exhibits.style import save_plot

        pieces = [f"<h2>{KINDS[self.name].title}</h2>"]
        for kind, name in map(split_label, self.layout.page_one):
            part = self.make(kind, name)
            if kind == "text":
                pieces += [text.html() for text in part]
            elif part and kind == "tbl":
                pieces.append(part.gt().as_raw_html())
            elif part:
                save_plot(part.plot, picture := io.BytesIO())
                data = base64.b64encode(picture.getvalue()).decode()
                pieces.append(f'<img src="data:image/svg+xml;base64,{data}" alt="{escape(part.alt)}">')
        return "\n".join(pieces)
