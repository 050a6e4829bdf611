"""A report's findings, tables and plots, by name."""

import base64
import re
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from analysis.errors import StudyError
from analysis.exhibits.edition import HEADLINES, VERDICTS
from analysis.exhibits.section import Facts, Layout, Section, View
from analysis.exhibits.table import Table
from analysis.exhibits.text import Finding, Text
from analysis.files import flatten, plain
from analysis.kinds import KINDS
from analysis.results import Results
from schemas.fields import did_you_mean
from schemas.settings import Study

# These describe the run, not the book.
_AUDIT_TABLES = ("inputs", "software")
# A notebook has no document to give page one its headings.
_HEADINGS = {"advice": "What to do", "found": "What we found", "certainty": "How sure we are"}


def split_label(label: str) -> tuple[str, str]:
    """`fig-drift` is the figure `drift`. A finding has no prefix."""
    kind, _, name = label.partition("-")
    return (kind, name) if kind in ("fig", "tbl") else ("text", label)


class Report:
    """A study's findings, facts, tables and plots, as they would be published. Only `results` is exact."""

    def __init__(self, name: str, study: Study, results: Results) -> None:
        self.name, self.study, self.exact_results = name, study, results

    @property
    def results(self) -> Results:
        return self.exact_results

    def _view(self, individuals: bool) -> View[Any]:
        return View.of(self.name, self.exact_results, self.study, individuals)

    @cached_property
    def view(self) -> View[Any]:
        counted = KINDS[self.name].counted
        if self.exact_results.summary[counted] < self.study.min_cell:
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

    def require(self, kind: str, name: str) -> Section:
        sections, label = self._sections(kind), f"{kind}-{name}" if kind in ("fig", "tbl") else name
        if name in sections:
            return sections[name]
        if heading := self.layout.replaced.get(label):
            raise StudyError(
                f"The part '{label}' has gone. The section “{heading}” of the shipped {self.name}.qmd "
                "replaces it. To get that document, run riskreport init NEW-FOLDER --reports."
            )
        raise StudyError(f"The {self.name} report has no part '{label}'. {did_you_mean(name, sections)}")

    def make(self, kind: str, name: str, view: View[Any] | None = None) -> Any:
        """A ggplot ("fig"), a Table ("tbl"), a list of Text ("text") or a dict ("facts")."""
        return self.require(kind, name).make(kind, name, view or self.view)

    def part_names(self, kind: str) -> list[str]:
        """The names of one `kind` of part: "fig", "tbl", "text" (the findings) or "facts".

        >>> "heatmap" in analysis.archetype_report().part_names("fig")
        True
        """
        return list(self._sections(kind))

    def plot(self, name: str) -> Any:
        """The plot of that `name` as an unrendered ggplot, or None when the study has nothing for it.

        >>> plot = analysis.archetype_report().plot("heatmap")
        """
        return self.make("fig", name)

    def table(self, name: str) -> Any:
        """The table of that `name` as an unrendered GT, or None when the study has nothing for it.

        >>> table = analysis.binning_report().table("years").tab_header("Ours")
        """
        table = self.make("tbl", name)
        return table.gt() if table else None

    def finding(self, name: str) -> Finding:
        """The verdict of that `name`, as text. It is empty when the study has nothing to say.

        >>> analysis.binning_report().finding("experience").startswith("The overall rate is")
        True
        """
        return Finding.of(self.make("text", name))

    def facts(self, name: str) -> Facts:
        """The values of that `name` that a document quotes, each as an attribute.

        >>> analysis.binning_report().facts("edition").min_cell
        11
        """
        return Facts(name, self.make("facts", name))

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
        return {name: plot for name in self.layout.private_pictures if (plot := self.make("fig", name, view))}

    def save_private_pictures(self, folder: Path) -> None:
        from analysis.exhibits.style import save_plot

        folder.mkdir(parents=True)
        for name, plot in self.private_plots().items():
            save_plot(plot, folder / f"{name}.png")

    def _repr_html_(self) -> str:
        """Page one, for a notebook."""
        from analysis.exhibits.style import as_svg

        pieces = [f"<h2>{KINDS[self.name].title}</h2>"]
        for kind, name in map(split_label, self.layout.page_one):
            part = self.make(kind, name)
            if kind == "text":
                heading = [Text(body=_HEADINGS[name], style="heading")] if name in _HEADINGS else []
                pieces += [text.html() for text in heading + part if text]
            elif part and kind == "tbl":
                pieces.append(part.gt().as_raw_html())
            elif part:
                data = base64.b64encode(as_svg(part).encode()).decode()
                pieces.append(f'<img src="data:image/svg+xml;base64,{data}" alt="Page one’s picture">')
        return "\n".join(pieces)
