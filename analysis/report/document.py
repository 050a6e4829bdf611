"""What a document or a notebook calls."""

import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.inputs.study import load_study
from analysis.kinds import KINDS
from analysis.parallel import collect_garbage_rarely
from analysis.report.edition import STAGED_RESULTS, STUDY_FOLDER, edition_id, page_sources
from analysis.report.parts import Report, split_label
from analysis.report.sources import FIGURES
from analysis.report.text import Text, escape
from analysis.report.view import View, public_view
from analysis.results import Results
from analysis.simulate.example import simulated_hashes
from analysis.store.compute import RECORD
from analysis.store.hashing import hash_value, read_json
from analysis.store.refresh import analyse
from analysis.store.tables import load_results
from analysis.store.workspace import RESULTS
from schemas.settings import Study


@dataclass(frozen=True)
class Markdown:
    text: str

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return ""


class StudyReport(Report):
    """A report on the results that a study has stored."""

    def __init__(self, name: str, folder: Path, study: Study, results_folder: Path) -> None:
        self.name, self.folder, self.study, self._stored = name, folder, study, results_folder / name

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_json(self._stored / RECORD)

    @cached_property
    def results(self) -> Results:  # type: ignore[override]
        return load_results(self.name, self._stored)

    @cached_property
    def edition(self) -> str:
        return edition_id(page_sources(self.folder, self.study, self.name, {self.name: self.record}))

    def _view(self, individuals: bool) -> View[Any]:
        known = simulated_hashes(self.folder)
        simulated = [item["sha256"] in known for item in self.record["inputs"] if item["input"] != "basis"]
        individuals = individuals or all(simulated)
        return public_view(
            self.name, self.results, self.study, self.record, self.edition, any(simulated), individuals
        )

    def save_private_pictures(self, folder: Path) -> None:
        from analysis.report.style import save_plot

        folder.mkdir(parents=True)
        for name, plot in self.private_plots().items():
            save_plot(plot, folder / f"{name}.png")

    @cached_property
    def _parts(self) -> Path:
        """Quarto runs a document once a format. Parts are kept here, so that each is made only once."""
        parts, key = Path(FIGURES, self.name), hash_value([self.edition, self.record])[:16]
        if not (parts / f".{key}").exists():
            shutil.rmtree(parts, ignore_errors=True)
            parts.mkdir(parents=True)
            (parts / f".{key}").touch()
        return parts

    def links(self) -> Markdown:
        """The bar at the top of the web page."""
        overview = "../index.html" if STAGED_RESULTS in os.environ else "index.html"
        return Markdown(
            _link_bar({"Overview": overview} | _pages(self.study, "") | {"PDF": f"{self.name}.pdf"})
        )

    def show(self, label: str, caption: str = "", own: Any = None, alt: str = "") -> Markdown:
        """A part as Markdown: `fig-NAME`, `tbl-NAME` or a finding's name. `own` is your ggplot or GT."""
        kept = self._parts / f".{hash_value([label, caption])[:16]}"
        if own is not None:
            return Markdown(self._markdown(label, caption, own, alt or caption))
        if not kept.exists():
            kept.write_text(self._markdown(label, caption, None, alt), "utf-8")
        return Markdown(kept.read_text("utf-8"))

    def _markdown(self, label: str, caption: str, own: Any, alt: str) -> str:
        kind, name = split_label(label)
        if kind == "fig":
            from analysis.report.style import Figure, save_plot

            if not (figure := self.make(kind, name) if own is None else Figure(own, alt)):
                return ""
            path = self._parts / f"{name}.svg"
            save_plot(figure.plot, path)
            # Quarto copies alt text into Typst source unescaped, so it keeps only harmless characters.
            described = re.sub(r"[^\w ,.;:%’-]+", " ", alt or figure.alt)
            return (
                f"\n![{caption} "
                f'{escape(figure.note)}]({path.as_posix()}){{#{label} fig-alt="{described}" width=100%}}\n\n'
            )
        if kind == "tbl":
            if (table := self.table(name) if own is None else own) is None:
                return ""
            # The theme styles the table. A raw block keeps the page from loading jQuery.
            markup = re.search(r"<table.*</table>", table.as_raw_html(), re.DOTALL)[0]  # type: ignore[index]
            return f"\n::: {{#{label}}}\n```{{=html}}\n{markup}\n```\n\n{caption}\n:::\n\n"
        return "".join(text.markdown() for text in self.make("text", label))


def _pages(study: Study, folder: str) -> dict[str, str]:
    return {KINDS[name].title: f"{folder}{name}.html" for name in study.reports}


def _link_bar(links: dict[str, str]) -> str:
    anchors = " ".join(f'<a href="{address}">{text}</a>' for text, address in links.items())
    return f'\n```{{=html}}\n<nav class="report-links"><p>{anchors}</p></nav>\n```\n\n'


def _open(folder: str | Path | None) -> tuple[Path, Study, Path]:
    if folder is None and STAGED_RESULTS in os.environ:
        collect_garbage_rarely()
        folder = Path(os.environ[STUDY_FOLDER])
        return folder, load_study(folder), Path(os.environ[STAGED_RESULTS])
    # A document runs in its own folder, below the study's.
    nearby = (path for path in [Path.cwd(), *Path.cwd().parents] if (path / "study.yml").is_file())
    folder = Path(folder or next(nearby, ".")).resolve()
    analyse(folder)
    return folder, load_study(folder), folder / RESULTS


def _report(name: str, folder: str | Path | None) -> StudyReport:
    folder, study, results = _open(folder)
    if name not in study.reports:
        raise StudyError(f"study.yml has no {name} section.")
    return StudyReport(name, folder, study, results)


def archetype_report(folder: str | Path | None = None) -> StudyReport:
    """The archetype results: computed if stale, else loaded."""
    return _report("archetypes", folder)


def binning_report(folder: str | Path | None = None) -> StudyReport:
    """The cluster-binning results: computed if stale, else loaded."""
    return _report("binning", folder)


def overview(folder: str | Path | None = None) -> Markdown:
    """The front page: each report's main findings, and its links."""
    folder, study, results = _open(folder)
    # riskreport render puts this page at the top of the site; plain Quarto leaves it beside the reports.
    below = "reports/" if STAGED_RESULTS in os.environ else ""
    parts = [_link_bar({"Overview": "index.html"} | _pages(study, below))]
    parts += [Text(body=study.title, style="title").markdown(), Text(body=study.purpose or "").markdown()]
    for name in study.reports:
        report = StudyReport(name, folder, study, results)
        parts += [
            f"## {KINDS[name].title}\n\n",
            *(text.markdown() for text in report.make("text", "in-brief")),
        ]
        parts.append(
            f"\n[Read the report]({below}{name}.html) · [PDF]({below}{name}.pdf) · Edition "
            f"{report.edition}\n\n"
        )
    if below:
        parts.append("## Downloads\n\n- [Every table, as a workbook](tables.xlsx)\n")
        parts.append("- [The manifest, for an auditor](manifest.json)\n")
    return Markdown("".join(parts))
