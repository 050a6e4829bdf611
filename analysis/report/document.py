"""What a document or a notebook calls. It loads little until a part has to be made."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis.errors import StudyError
from analysis.inputs.study import load_study
from analysis.parallel import collect_garbage_rarely
from analysis.report.edition import HEADLINES, edition_id, page_sources
from analysis.report.sources import FIGURES
from analysis.report.table import Table
from analysis.report.text import Text, escape
from analysis.simulate.example import simulated_hashes
from analysis.store.compute import RECORD, load_results
from analysis.store.hashing import hash_value, plain, read_json
from analysis.store.refresh import analyse
from analysis.store.workspace import RESULTS
from schemas.fields import did_you_mean
from schemas.settings import Study

if TYPE_CHECKING:
    from analysis.report.view import View

TITLES = {"archetypes": "Member archetypes", "binning": "Cluster binning"}
# `riskreport render` sets these: its documents run outside the study, on results not yet swapped in.
STUDY_FOLDER, STAGED_RESULTS = "RISKREPORT_STUDY", "RISKREPORT_STAGED_RESULTS"


@dataclass(frozen=True)
class Markdown:
    text: str

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return ""


@dataclass
class Report:
    """One report's results, and the findings, tables and plots made from them."""

    name: str
    folder: Path
    study: Study
    _results_folder: Path

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_json(self._results_folder / self.name / RECORD)

    @cached_property
    def results(self) -> Any:
        """Unrounded and unsuppressed: for the analyst, not for the page."""
        return load_results(self.name, self._results_folder / self.name)

    @cached_property
    def edition(self) -> str:
        return edition_id(page_sources(self.folder, self.study, self.name, {self.name: self.record}))

    @cached_property
    def view(self) -> "View":
        known = simulated_hashes(self.folder)
        simulated = [item["sha256"] in known for item in self.record["inputs"] if item["input"] != "basis"]
        kind = import_module(f"analysis.report.{self.name}.view").ReportView
        return kind(
            self.results,
            self.study,
            self.record,
            self.edition,
            any(simulated),
            all(simulated) or self.study.min_cell <= 1,
        )

    def require_enough(self) -> None:
        noun = "members" if self.name == "archetypes" else "claims"
        if read_json(self._results_folder / self.name / "summary.json")[noun] < self.study.min_cell:
            raise StudyError(
                f"The study has fewer than {self.study.min_cell} {noun}, so every figure would be withheld. "
                "Use riskreport analyse, or set min_cell: 0 for a report that will not be shared."
            )

    def _makers(self, kind: str) -> dict[str, Callable[..., Any]]:
        package = f"analysis.report.{self.name}"
        modules = [import_module(f".{name}", package) for name in import_module(package).PARTS[kind]]
        own = [
            (module, name, value)
            for module in modules
            for name, value in vars(module).items()
            if name[0] != "_"
        ]
        return {
            name.replace("_", "-"): v
            for module, name, v in own
            if getattr(v, "__module__", "") == module.__name__
        }

    def _make(self, kind: str, name: str) -> Any:
        makers = self._makers(kind)
        if name not in makers:
            raise StudyError(f"The {self.name} report has no part '{name}'. {did_you_mean(name, makers)}")
        return makers[name](self.view)

    def part_names(self, kind: str) -> list[str]:
        """The names that `plot` ("fig"), `table` ("tbl") or `finding` ("text") takes."""
        return list(self._makers(kind))

    def plot(self, name: str) -> Any:
        """An unrendered ggplot, or None when the study has nothing for it."""
        figure = self._make("fig", name)
        return figure and figure.plot

    def table(self, name: str) -> Any:
        """An unrendered GT, or None when the study has nothing for it."""
        table = self._make("tbl", name)
        return table.gt() if table else None

    def finding(self, name: str) -> str:
        return "\n".join(map(str, self._make("text", name)))

    def tables(self) -> dict[str, Table]:
        return {name: table for name, make in self._makers("tbl").items() if (table := make(self.view))}

    def figures(self) -> dict[str, Any]:
        """Every published number, for the manifest."""
        tables = {table.title: table.figures() for name, table in self.tables().items() if name != "software"}
        return dict(plain({HEADLINES: self.view.headlines()} | tables))

    def public_inputs(self) -> list[dict[str, Any]]:
        return self.view.public_inputs()

    def save_private_pictures(self, folder: Path) -> None:
        """The pictures of single members or claims, which the site replaces with densities."""
        folder.mkdir(parents=True)
        if not self.view.individuals:
            from analysis.report.style import save_plot

            for name in self.view.private_pictures:
                if figure := self._makers("fig")[name](replace(self.view, individuals=True)):
                    save_plot(figure.plot, folder / f"{name}.png")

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
        kind, _, name = label.partition("-")
        if kind == "fig":
            from analysis.report.style import Figure, save_plot

            if not (figure := self._make(kind, name) if own is None else Figure(own, alt)):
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
        return "".join(text.markdown() for text in self._make("text", label))


def _pages(study: Study, folder: str) -> dict[str, str]:
    return {TITLES[name]: f"{folder}{name}.html" for name in study.reports}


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


def _report(name: str, folder: str | Path | None) -> Report:
    folder, study, results = _open(folder)
    if name not in study.reports:
        raise StudyError(f"study.yml has no {name} section.")
    return Report(name, folder, study, results)


def archetype_report(folder: str | Path | None = None) -> Report:
    """The archetype results: computed if stale, else loaded."""
    return _report("archetypes", folder)


def binning_report(folder: str | Path | None = None) -> Report:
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
        report = Report(name, folder, study, results)
        parts += [f"## {TITLES[name]}\n\n", *(text.markdown() for text in report._make("text", "in-brief"))]
        parts.append(
            f"\n[Read the report]({below}{name}.html) · [PDF]({below}{name}.pdf) · Edition "
            f"{report.edition}\n\n"
        )
    if below:
        parts.append("## Downloads\n\n- [Every table, as a workbook](tables.xlsx)\n")
        parts.append("- [The manifest, for an auditor](manifest.json)\n")
    return Markdown("".join(parts))
