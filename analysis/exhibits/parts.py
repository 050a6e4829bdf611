"""A report's findings, facts, tables and plots, by name."""

import base64
import re
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from analysis.errors import StudyError
from analysis.exhibits.disclosure import disclose
from analysis.exhibits.edition import HEADLINES, VERDICTS
from analysis.exhibits.section import Layout, Part, View
from analysis.exhibits.table import Table
from analysis.exhibits.text import Finding, Text
from analysis.files import flatten, plain
from analysis.kinds import KINDS
from analysis.results import Results
from schemas.fields import did_you_mean
from schemas.settings import Study
from schemas.source import Source

# These describe the run, not the book.
_AUDIT_TABLES = ("inputs", "software")
# A notebook has no document to give page one its headings.
_HEADINGS = {"advice": "What to do", "found": "What we found", "certainty": "How sure we are"}


def split_label(label: str) -> tuple[str, str]:
    """`fig-drift` is the figure `drift`. A finding has no prefix."""
    kind, _, name = label.partition("-")
    return (kind, name) if kind in ("fig", "tbl") else ("text", label)


class Facts:
    """Named values for a document to quote. It is false, and each is blank, if the study has no answer."""

    def __init__(self, name: str, values: dict[str, Any] | None) -> None:
        self._name, self._values = name, values or {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._values and name not in self._values:
            raise StudyError(f"The facts '{self._name}' have no '{name}'. {did_you_mean(name, self._values)}")
        value = self._values.get(name)
        return Finding.of(value) if isinstance(value, Text) else value

    def __bool__(self) -> bool:
        return bool(self._values)

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self._values.items())


class Report:
    """A study's findings, facts, tables and plots, as they would be published. Only `results` is exact."""

    def __init__(self, name: str, study: Study, results: Results) -> None:
        self.name, self.study, self.exact_results = name, study, results

    @property
    def results(self) -> Results:
        return self.exact_results

    def _provenance(self) -> tuple[dict[str, Any], list[bool]]:
        """The view's record, and whether each input is simulated. A model outside a study knows neither."""
        return {}, [False]

    def _view(self, individuals: bool) -> View[Any]:
        record, simulated = self._provenance()
        individuals = individuals or all(simulated) or self.study.min_cell <= 1
        results = disclose(self.exact_results, self.study.min_cell, individuals)
        # A filter or a file's name can name a person, and a source can hold the data itself.
        sections = {}
        for report in self.study.reports:
            sources = self.study.sources(report).items()
            unnamed = {name: [Source(path="withheld")] * len(each) for name, each in sources}
            sections[report] = getattr(self.study, report).model_copy(update=unnamed | {"commentary": None})
        return View(
            self.name, results, self.study.model_copy(update=sections), individuals, record, any(simulated)
        )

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

    def _parts(self, kind: str) -> dict[str, Part]:
        sections = self.layout.sections
        return {name: part for each in sections for (own, name), part in each.parts.items() if own == kind}

    def require(self, kind: str, name: str) -> Part:
        parts, label = self._parts(kind), f"{kind}-{name}" if kind in ("fig", "tbl") else name
        if name in parts:
            return parts[name]
        if heading := self.layout.replaced.get(label):
            raise StudyError(
                f"The part '{label}' has gone. The section “{heading}” of the shipped {self.name}.qmd "
                "replaces it. If your document is from an earlier release, move it aside, and ours is used. "
                "To make your edits again, get ours with riskreport init NEW-FOLDER --reports."
            )
        raise StudyError(f"The {self.name} report has no part '{label}'. {did_you_mean(name, parts)}")

    def make(self, kind: str, name: str) -> Any:
        """A ggplot ("fig"), a Table ("tbl"), Text ("text") or a dict ("facts"), or None."""
        return self.require(kind, name)(self.view if kind in ("fig", "tbl") else self.view.for_sentences)

    def part_names(self, kind: str) -> list[str]:
        """The names of one `kind` of part: "fig", "tbl", "text" (the findings) or "facts".

        >>> "heatmap" in analysis.archetype_report().part_names("fig")
        True
        """
        return list(self._parts(kind))

    def plot(self, name: str) -> Any:
        """The plot of that `name` as an unrendered ggplot, or None when the study has nothing for it.

        >>> plot = analysis.archetype_report().plot("heatmap")
        """
        return self.make("fig", name)

    def table(self, name: str, in_part: bool = True) -> Any:
        """The table of that `name` as an unrendered GT, or None when the study has nothing for it.

        A table that is too long for the page is cut short. If not `in_part`, it is None too.

        >>> table = analysis.binning_report().table("years").tab_header("Ours")
        """
        table = self.make("tbl", name)
        return table.gt() if table and (in_part or len(table) <= table.page_rows) else None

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

    def save_private_pictures(self, folder: Path) -> None:
        """The pictures of single members or claims, where the site has densities in their place."""
        from analysis.exhibits.style import save_plot

        folder.mkdir(parents=True)
        if not self.view.individuals:
            view = self._view(individuals=True)
            for name in self.layout.private_pictures:
                if plot := self.require("fig", name)(view):
                    save_plot(plot, folder / f"{name}.png")

    def _repr_html_(self) -> str:
        """Page one, for a notebook."""
        from analysis.exhibits.style import as_svg

        pieces = [f"<h2>{KINDS[self.name].title}</h2>"]
        for kind, name in map(split_label, self.layout.page_one):
            pieces += [f"<h3>{_HEADINGS[name]}</h3>"] if name in _HEADINGS else []
            if kind == "text":
                pieces += [text.html() for text in self.finding(name).texts]
            elif kind == "tbl" and (table := self.table(name)):
                pieces.append(table.as_raw_html())
            elif kind == "fig" and (plot := self.plot(name)):
                data = base64.b64encode(as_svg(plot).encode()).decode()
                pieces.append(f'<img src="data:image/svg+xml;base64,{data}" alt="Page one’s picture">')
        return "\n".join([*pieces, "<p>Before you act on this, read the full report’s cautions.</p>"])
