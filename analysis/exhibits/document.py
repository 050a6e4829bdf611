"""What a document or a notebook calls."""

import re
import shutil
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.exhibits.common_sections import period_of
from analysis.exhibits.edition import (
    edition_id,
    fingerprint,
    identity,
    parts_key,
    public_inputs,
    simulated_inputs,
)
from analysis.exhibits.front import Front, Period
from analysis.exhibits.job import Job, current_job
from analysis.exhibits.overview import Markdown, link_bar
from analysis.exhibits.parts import Report, split_label
from analysis.exhibits.sources import FIGURES
from analysis.exhibits.text import escape
from analysis.exhibits.view import View, public_view
from analysis.inputs.study import load_study
from analysis.results import Results
from analysis.store.compute import RECORD
from analysis.store.hashing import read_json
from analysis.store.refresh import analyse
from analysis.store.stamp import versions
from analysis.store.tables import load_results
from analysis.store.workspace import RESULTS
from schemas.settings import Study


class StudyReport(Report):
    """A report on the results that a study has stored."""

    def __init__(self, name: str, folder: Path, study: Study, job: Job | None = None) -> None:
        self.name, self.folder, self.job = name, folder, job
        self.exact = bool(job and job.exact)
        self.study = study.model_copy(update={"min_cell": 0}) if self.exact else study
        self._stored = Path(job.results) if job else folder / RESULTS

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_json(self._stored / self.name / RECORD)

    @cached_property
    def results(self) -> Results:  # type: ignore[override]
        return load_results(self.name, self._stored / self.name)

    @cached_property
    def edition(self) -> str:
        if self.job:
            return self.job.edition
        records = {name: read_json(self._stored / name / RECORD) for name in self.study.reports}
        return edition_id(identity(self.folder, self.study, records))

    @property
    def period(self) -> Period:
        return period_of(self.view.results)

    def _view(self, individuals: bool) -> View[Any]:
        simulated = simulated_inputs(self.folder, self.record)
        record = {
            "inputs": public_inputs(self.record, self.exact),
            "fingerprint": fingerprint(self.record),
            "versions": self.job.versions if self.job else versions() | versions(for_pages=True),
        }
        individuals = individuals or all(simulated)
        return public_view(
            self.name, self.results, self.study, record, self.edition, any(simulated), individuals
        )

    def save_private_pictures(self, folder: Path) -> None:
        from analysis.exhibits.style import save_plot

        folder.mkdir(parents=True)
        for name, plot in self.private_plots().items():
            save_plot(plot, folder / f"{name}.png")

    def links(self) -> Markdown:
        """For plain Quarto. `riskreport render` gives every page a fuller bar."""
        return Markdown("" if self.job else link_bar(self.study.reports, {"PDF": f"{self.name}.pdf"}))

    def show(self, label: str, caption: str = "", own: Any = None, alt: str = "") -> Markdown:
        """A part as Markdown: `fig-NAME`, `tbl-NAME` or a finding's name. `own` is your ggplot or GT."""
        kind, name = split_label(label)
        if kind == "fig":
            return Markdown(self._figure(name, caption, own, alt))
        if kind == "tbl":
            if (table := self.table(name) if own is None else own) is None:
                return Markdown("")
            # The theme styles the table. A raw block keeps the page from loading jQuery.
            markup = re.search(r"<table.*</table>", table.as_raw_html(), re.DOTALL)[0]  # type: ignore[index]
            return Markdown(f"\n::: {{#{label}}}\n```{{=html}}\n{markup}\n```\n\n{caption}\n:::\n\n")
        if label in ("masthead", "commentary"):
            return Markdown(self.slot(label, self.name, self.period))
        return Markdown("".join(text.markdown() for text in self.make("text", label)))

    def slot(self, kind: str, page: str, period: Period) -> str:
        if self.job:
            slots = self.job.slots
        else:
            front = Front(self.folder, self.study)
            front.copy_pictures(self.folder)
            slots = front.slots(page, period, self.edition)
        return f"\n{slots[f'{kind}-{page}']}\n\n"

    def _figures(self) -> Path:
        """Each figure is drawn once, and kept here until the results or the code change."""
        folder = Path(self.job.beside if self.job else ".", FIGURES, self.name)
        key = parts_key(self.folder, self.study, self.record)
        if not (folder / f".{key}").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            (folder / f".{key}").touch()
        return folder

    def _figure(self, name: str, caption: str, own: Any, alt: str) -> str:
        path = self._figures() / f"{name}.svg"
        words = path.with_name(f".{name}.txt")
        if own is not None or not (words.exists() and path.exists()):
            from analysis.exhibits.style import Figure, save_plot

            words.unlink(missing_ok=True)
            if not (figure := self.make("fig", name) if own is None else Figure(own, caption)):
                return ""
            save_plot(figure.plot, path)
            note, own_alt = escape(figure.note), _harmless(figure.alt)
            if own is None:
                words.write_text(f"{note}\n{own_alt}", "utf-8")
        else:
            note, own_alt = words.read_text("utf-8").split("\n")
        options = f'#fig-{name} fig-alt="{_harmless(alt) or own_alt}" width=100%'
        return f"\n![{caption} {note}]({FIGURES}/{self.name}/{path.name}){{{options}}}\n\n"


def _harmless(alt: str) -> str:
    """Quarto copies alt text into Typst source unescaped."""
    return re.sub(r"[^\w ,.;:%’-]+", " ", alt)


def open_study(folder: str | Path | None) -> tuple[Path, Study, Job | None]:
    if folder is None and (job := current_job()):
        return Path(job.folder), load_study(Path(job.folder)), job
    # A document runs in its own folder, below the study's.
    nearby = (path for path in [Path.cwd(), *Path.cwd().parents] if (path / "study.yml").is_file())
    folder = Path(folder or next(nearby, ".")).resolve()
    analyse(folder)
    return folder, load_study(folder), None


def _report(name: str, folder: str | Path | None) -> StudyReport:
    folder, study, job = open_study(folder)
    if name not in study.reports:
        raise StudyError(f"study.yml has no {name} section.")
    if job and name in job.opened:
        report = copy(job.opened[name])
        report.job = job
        return report
    return StudyReport(name, folder, study, job)


def archetype_report(folder: str | Path | None = None) -> StudyReport:
    """The archetype results: computed if stale, else loaded."""
    return _report("archetypes", folder)


def binning_report(folder: str | Path | None = None) -> StudyReport:
    """The cluster-binning results: computed if stale, else loaded."""
    return _report("binning", folder)
