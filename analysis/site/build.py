"""Makes an edition's files from stored results: its pages, its workbook and its manifest."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from analysis.errors import StudyError, gather
from analysis.exhibits.document import StudyReport
from analysis.exhibits.edition import Record
from analysis.exhibits.front import COMMENTARY_MARK, Front
from analysis.exhibits.overview import INDEX, Job, overview_of
from analysis.exhibits.parts import split_label
from analysis.exhibits.sources import own_documents
from analysis.exhibits.table import Table
from analysis.exhibits.workbook import Chapter, chapter_of, write_workbook
from analysis.json_files import plain, write_json
from analysis.parallel import WORKERS
from analysis.progress import say, step
from analysis.site.pages import Page, Project, page_names
from analysis.site.quarto import Quarto
from analysis.site.templates import RESTRICTED, TITLES, WORKBOOK, framed, page_title
from analysis.store.hashing import files_in, hash_folder
from analysis.store.refresh import MANIFEST
from schemas.settings import Study

_SHOWN = re.compile(r"""^report\.show\(\s*["']([\w-]+)["'](?![^`]*\bown=)""", re.MULTILINE)


class Build:
    def __init__(self, study: Study, job: Job, quarto: Quarto) -> None:
        self.study, self.job, self.quarto, self.folder = study, job, quarto, Path(job.folder)
        self.front = Front(self.folder, study)
        self.pages = page_names(self.folder, study)
        self.reports = {name: StudyReport(name, self.folder, study, job) for name in study.reports}
        # By page, its tables as it numbers and captions them.
        self.chapters: dict[str, Chapter] = {}
        self._web_pages: list[str] = []
        self._running: dict[str, tuple[Project, Future[str]]] = {}

    @contextmanager
    def rendering(self, ready: Iterable[str], site: Path) -> Iterator[None]:
        """`ready` yields each report once its results are there. The block runs while Quarto does."""
        own = own_documents(self.folder)
        # Not in the study, whose path Quarto would take for a pattern if it held brackets.
        with (
            tempfile.TemporaryDirectory(prefix="riskreport-", ignore_cleanup_errors=True) as scratch,
            ThreadPoolExecutor(max(WORKERS, 3)) as self._pool,
            self.quarto,
        ):
            for name in ready:
                # A study's own document may draw on either report, so it waits for both.
                if f"reports/{name}.qmd" not in own:
                    self._start(name, self.job, Path(scratch))
            job = replace(self.job, overview=overview_of(list(self.reports.values()), "reports/"))
            gather(self._require_parts, self.reports)
            for name in (name for name in self.pages if name not in self._running):
                self._start(name, job, Path(scratch))
            step("Rendering")
            tables = {name: report.tables() for name, report in self.reports.items()}
            yield
            for name in self.pages:
                self._collect(name, tables.get(name, {}), site)
        simulated = any(report.view.simulated for report in self.reports.values())
        chapters = [chapter for chapter in self.chapters.values() if chapter.tables]
        warning = RESTRICTED * self.job.exact
        write_workbook(site / WORKBOOK, self.study.title, self.job.edition, chapters, simulated, warning)
        self._frame(site)

    def _require_parts(self, name: str) -> None:
        """A document from an earlier release hears of all the parts that have gone, at once."""
        report, text = self.reports[name], Page(self.folder, name, self.job.exact).text
        gone = [label for label in _SHOWN.findall(text) if label in report.layout.replaced]
        gather(lambda label: report.require(*split_label(label)), gone)

    def _start(self, name: str, job: Job, scratch: Path) -> None:
        say(f"Rendering {name}.")
        page = Page(self.folder, name, job.exact)
        project = Project(Path(tempfile.mkdtemp(dir=scratch)), page, self.quarto, self.front)
        self._running[name] = project, self._pool.submit(project.run, job)

    def _collect(self, name: str, tables: dict[str, Table], site: Path) -> None:
        project, running = self._running[name]
        markdown = running.result()
        if self.front.commentary.get(name) and COMMENTARY_MARK not in markdown:
            raise StudyError(
                f'reports/{name}.qmd has no place for the commentary. Add a cell: report.show("commentary")'
            )
        shutil.copytree(project.site, site, dirs_exist_ok=True)
        # Any other HTML file there is one of the study's own that the page links to.
        found = [file for file in files_in(project.site) if file.endswith(".html")]
        self._web_pages += [file for file in found if file not in project.page.support]
        web_page = site / project.page.place.with_suffix(".html")
        html = web_page.read_text("utf-8") if web_page.is_file() else ""
        # The reports' sheets open with A and B, and those of other pages with C, D and so on.
        others = [page for page, chapter in self.chapters.items() if page not in TITLES and chapter.tables]
        letter = name[0].upper() if name in TITLES else chr(ord("C") + len(others))
        self.chapters[name] = chapter_of(TITLES.get(name) or page_title(html), letter, tables, html)

    def _frame(self, site: Path) -> None:
        files = files_in(site)
        in_order = sorted(self._web_pages, key=lambda file: file != f"{INDEX}.html")
        texts = {file: files[file].read_text("utf-8") for file in in_order}
        shared = {"study": self.study.title, "edition": self.job.edition, "exact": self.job.exact}
        pages = {file: page_title(html) for file, html in texts.items()}
        for file, html in texts.items():
            html = framed(html, self.folder, file, pages=pages, files=list(files), **shared)
            files[file].write_text(html, "utf-8", newline="\n")

    def figures(self) -> Record:
        """By page, every figure that is published: its report's, and those of the tables that it adds."""
        found = {
            name: self.reports[name].figures(chapter.tables)
            if name in self.reports
            else plain({part: table.figures() for part, table in chapter.tables.items()})
            for name, chapter in self.chapters.items()
        }
        return {name: figures for name, figures in found.items() if figures}

    def write_manifest(self, site: Path, identity: Record) -> Record:
        """It holds only what the pages show, or could."""
        manifest = {
            "edition": self.job.edition,
            "editions": dict.fromkeys(self.study.reports, self.job.edition),
        }
        manifest |= {"restricted": RESTRICTED} if self.job.exact else {}
        manifest |= identity | {
            "inputs": {name: report.view.record["inputs"] for name, report in self.reports.items()},
            "seeds": {name: settings["seed"] for name, settings in identity["settings"].items()},
            "versions": self.job.versions,
            "figures": self.figures(),
            "added": {name: chapter.added for name, chapter in self.chapters.items() if chapter.added},
            "files": hash_folder(site),
        }
        write_json(site / MANIFEST, manifest)
        return manifest
