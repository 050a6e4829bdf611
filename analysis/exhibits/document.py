"""What a document or a notebook calls, and how its values reach the page: formatted, and safe as text."""

import os
import re
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.exhibits import edition
from analysis.exhibits.edition import Job, current_job
from analysis.exhibits.parts import Facts, Report, split_label
from analysis.exhibits.sources import Front, Period
from analysis.exhibits.table import table_of
from analysis.exhibits.text import Finding, Markdown, escape, in_words
from analysis.inputs.study import load_study
from analysis.kinds import KINDS
from analysis.results import Results
from analysis.store.refresh import analyse, read_record, versions
from analysis.store.tables import load_results
from analysis.store.workspace import RESULTS
from schemas.settings import Study

INDEX = "index"
# Given no text at all, Quarto would print the inline code itself. The theme's filter removes this.
BLANK = "[]{}"
_VALUES = (str, int, float, list, tuple, date, np.generic, type(None), type(pd.NA))


def as_markdown(value: Any) -> str:
    """A value that a document quotes inline, or that a cell ends with."""
    value = bool(value) if isinstance(value, Facts) else value
    if isinstance(value, Finding):
        return value.markdown() or BLANK
    if isinstance(value, pd.DataFrame | pd.Series):
        return as_markdown(table_of(value).gt())
    if hasattr(value, "as_raw_html"):
        # The theme styles the table. A raw block keeps the page from loading jQuery.
        markup = re.findall(r"<table.*</table>", value.as_raw_html(), re.DOTALL)[0]
        return f"\n```{{=html}}\n{markup}\n```\n\n"
    return escape(in_words(value)) or BLANK


def _take_over_display() -> None:
    """Has Jupyter show values, frames, tables and plots our way, so that an author need not ask."""
    from great_tables import GT
    from IPython import get_ipython
    from IPython.display import display
    from plotnine import ggplot

    from analysis.exhibits.style import as_svg

    if not (shell := get_ipython()):
        return
    formatters = shell.display_formatter.formatters
    for kind in (*_VALUES, Finding, Facts, pd.DataFrame, pd.Series, GT):
        formatters["text/markdown"].for_type(kind, as_markdown)
        for unwanted in ("text/html", "text/latex"):
            formatters[unwanted].for_type(kind, lambda value: None)
    formatters["text/plain"].for_type(GT, lambda *_: None)
    shell.display_formatter.ipython_display_formatter.for_type(
        ggplot, lambda plot: display({"image/svg+xml": as_svg(plot)}, raw=True)
    )


@dataclass(frozen=True)
class Captioned:
    """A plot or a table that Quarto numbers, as it does a cell with a label and a caption."""

    label: str
    caption: str
    exhibit: Any
    alt: str

    def _ipython_display_(self) -> None:
        from IPython.display import display

        # Quarto copies alt text into Typst source unescaped.
        alt = re.sub(r"[^\w ,.;:%’-]+", " ", self.alt or self.caption)
        opening = Markdown(f'\n\n::: {{#{self.label} fig-alt="{alt}"}}\n\n')
        display(opening, self.exhibit, Markdown(f"\n\n{self.caption}\n:::\n\n"))


class StudyReport(Report):
    """A report on the results that a study has stored."""

    def __init__(self, name: str, folder: Path, study: Study, job: Job | None = None) -> None:
        self.name, self.folder, self.job = name, folder, job
        self.exact = bool(job and job.exact)
        self.study = study.model_copy(update={"min_cell": 0}) if self.exact else study
        self._stored = Path(job.results) if job else folder / RESULTS

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_record(self._stored, self.name)

    @cached_property
    def exact_results(self) -> Results:  # type: ignore[override]
        return load_results(self.name, self._stored / self.name)

    @property
    def in_its_document(self) -> bool:
        """One of the study's own documents is running, under `riskreport render` or plain Quarto."""
        project = os.environ.get("QUARTO_PROJECT_DIR")
        return bool(current_job() or (project and Path(project).resolve() == self.folder))

    @property
    def results(self) -> Results:
        """What a document prints is published, so there they are the disclosed ones."""
        return self.view.for_sentences.results if self.in_its_document else self.exact_results

    @cached_property
    def edition(self) -> str:
        if self.job:
            return self.job.edition
        records = {name: read_record(self._stored, name) for name in self.study.reports}
        return edition.edition_id(edition.identity(self.folder, self.study, records))

    @property
    def period(self) -> Period:
        return self.view.results.summary["first_day"], self.view.results.summary["last_day"]

    @cached_property
    def front(self) -> Front:
        front = Front(self.folder, self.study)
        if not self.job:
            # Under plain Quarto, the study's folder is the project.
            front.copy_pictures(self.folder)
        return front

    def _provenance(self) -> tuple[dict[str, Any], list[bool]]:
        record = {
            "edition": self.edition,
            "inputs": edition.public_inputs(self.record, self.exact),
            "fingerprint": edition.fingerprint(self.record),
            "versions": self.job.versions if self.job else versions(),
        }
        return record, edition.simulated_inputs(self.folder, self.record)

    def links(self) -> Markdown:
        """The links between the pages, for plain Quarto. `riskreport render` gives each page a fuller bar.

        >>> bar = analysis.binning_report().links()
        """
        return Markdown("" if self.job else _link_bar(self.study.reports, {"PDF": f"{self.name}.pdf"}))

    def show(self, label: str, caption: str = "", own: Any = None, alt: str = "") -> Markdown | Captioned:
        """A part for a cell to end with. `label` is masthead, commentary, a finding, fig-NAME or tbl-NAME.

        A plot or a table takes a `caption`, and a plot `alt` text. `own` is a ggplot, GT or frame of yours.

        >>> masthead = analysis.binning_report().show("masthead")
        """
        kind, name = split_label(label)
        if label == "masthead":
            return Markdown(f"\n{self.front.masthead(self.period, self.edition)}\n\n")
        if label == "commentary":
            return Markdown(f"\n{self.front.commentary.get(self.name, '')}\n\n")
        if kind == "text":
            return Markdown(f"\n{self.finding(name).markdown()}\n\n")
        exhibit = own if own is not None else self.plot(name) if kind == "fig" else self.table(name)
        return Markdown("") if exhibit is None else Captioned(label, caption, exhibit, alt)


def _open_study(folder: str | Path | None) -> tuple[Path, Study, Job | None]:
    if folder is None and (job := current_job()):
        return Path(job.folder), load_study(Path(job.folder)), job
    # A document runs in its own folder, below the study's.
    nearby = (path for path in [Path.cwd(), *Path.cwd().parents] if (path / "study.yml").is_file())
    folder = Path(folder or next(nearby, ".")).resolve()
    analyse(folder)
    return folder, load_study(folder), None


def _report(name: str, folder: str | Path | None) -> StudyReport:
    folder, study, job = _open_study(folder)
    if name not in study.reports:
        raise StudyError(f"study.yml has no {name} section.")
    report = StudyReport(name, folder, study, job)
    if report.in_its_document:
        _take_over_display()
    return report


def archetype_report(folder: str | Path | None = None) -> StudyReport:
    """A study's archetype report. Its results are computed if they are stale, and otherwise loaded.

    `folder` is the study's. By default it is the study that is being rendered, or the nearest.

    >>> analysis.archetype_report().results.summary["k"]
    3
    """
    return _report("archetypes", folder)


def binning_report(folder: str | Path | None = None) -> StudyReport:
    """A study's cluster-binning report. Its results are computed if they are stale, and otherwise loaded.

    `folder` is the study's. By default it is the study that is being rendered, or the nearest.

    >>> len(analysis.binning_report().results.bins)
    4
    """
    return _report("binning", folder)


def _link_bar(reports: list[str], more: dict[str, str]) -> str:
    links = {"Overview": "index.html"} | {KINDS[name].title: f"{name}.html" for name in reports} | more
    bar = " ".join(f"[{text}]({address})" for text, address in links.items())
    return f'\n::: {{.content-visible when-format="html"}}\n[{bar}]{{.report-links}}\n:::\n\n'


def overview_of(reports: list[StudyReport], below: str) -> str:
    """`below` leads from the front page's folder to the reports'."""
    days = sorted(day for report in reports for day in report.period if day)
    period = (days[0], days[-1]) if days else (None, None)
    parts = [reports[0].front.masthead(period, reports[0].edition)]
    for report in reports:
        parts += [f"## {KINDS[report.name].title}", report.finding("in-brief").markdown()]
        parts.append(f"[Read the report]({below}{report.name}.html) · [PDF]({below}{report.name}.pdf)")
    return "\n\n".join(parts)


def overview(folder: str | Path | None = None) -> Markdown:
    """Each report's main findings and links, for a document to show.

    `folder` is the study's. By default it is the study that is being rendered, or the nearest.

    >>> "Read the report" in analysis.overview().text
    True
    """
    if folder is None and (job := current_job()):
        return Markdown(job.overview)
    folder, study, _ = _open_study(folder)
    reports = [StudyReport(name, folder, study) for name in study.reports]
    return Markdown(_link_bar(study.reports, {}) + overview_of(reports, ""))
