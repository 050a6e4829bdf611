"""Makes an edition's files from stored results: its pages, its workbook and its manifest."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.errors import StudyError
from analysis.exhibits.edition import Record, parts_key
from analysis.exhibits.front import Front, whole_period
from analysis.exhibits.job import Job
from analysis.exhibits.overview import INDEX
from analysis.exhibits.sources import FIGURES, own_documents
from analysis.exhibits.workbook import Chapter, as_sheet, write_workbook
from analysis.parallel import WORKERS
from analysis.progress import say, step
from analysis.site.cells import run_cells
from analysis.site.drafts import Draft, load_draft
from analysis.site.pages import Page, Project, page_names
from analysis.site.quarto import Quarto
from analysis.site.templates import RESTRICTED, TITLES, WORKBOOK, framed, page_title
from analysis.store.compute import RECORD
from analysis.store.hashing import (
    files_in,
    hash_folder,
    hash_value,
    read_json,
    read_json_or_nothing,
    write_json,
)
from analysis.store.refresh import MANIFEST
from schemas.settings import Study

if TYPE_CHECKING:
    from analysis.exhibits.document import StudyReport


class Build:
    """`kept` holds what the last build kept, and `keep` takes what this one does."""

    def __init__(self, study: Study, job: Job, quarto: Quarto, kept: Path | None, keep: Path) -> None:
        self.study, self.job, self.quarto, self.kept, self.keep = study, job, quarto, kept, keep
        self.folder = Path(job.folder)
        self.front = Front(self.folder, study.model_copy(update={"min_cell": 0}) if job.exact else study)
        self.pages = page_names(self.folder, study)
        # The pages with new content.
        self.renewed: list[str] = []
        self.opened: dict[str, StudyReport] = {}
        self._web_pages: list[str] = []
        self._digests: dict[str, Record] = {}
        self._running: dict[str, tuple[str, dict[Project, Future[str]]]] = {}

    def report(self, name: str) -> "StudyReport":
        """Opened only when needed, since it loads the heavy libraries."""
        from analysis.exhibits.document import StudyReport

        return self.opened.setdefault(name, StudyReport(name, self.folder, self.study, self.job))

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
                self._digests[name] = self._digest(name)
                # A study's own document may draw on either report.
                if f"reports/{name}.qmd" not in own:
                    self._start(name, [name], Path(scratch))
            for name in self.study.reports:
                self._complete(name)
            for name in (name for name in self.pages if name not in self._running):
                self._start(name, self.study.reports, Path(scratch))
            step("Rendering")
            yield
            for name in self.pages:
                self._collect(name, site)
        self.renewed.sort(key=self.pages.index)
        self._write_workbook(site)
        self._frame(site)

    def _digest(self, name: str) -> Record:
        """What the workbook, the manifest and the masthead need of a report."""
        record = read_json(Path(self.job.results, name, RECORD))
        key = hash_value([parts_key(self.folder, self.study, record), self.job.versions])
        digest = read_json_or_nothing(self.kept / f"{name}.json") if self.kept else {}
        if digest.get("key") == key:
            return json.loads(json.dumps(digest).replace(digest["edition"], self.job.edition))
        report = self.report(name)
        digest = {"key": key, "edition": self.job.edition, "period": report.period}
        return digest | {"simulated": report.view.simulated, "inputs": report.view.record["inputs"]}

    def _complete(self, name: str) -> None:
        """The slower half of a digest, which a shipped report does not wait for."""
        if "figures" not in (digest := self._digests[name]):
            tables = self.report(name).tables()
            digest["brief"] = self.report(name).show("in-brief").text
            digest["figures"] = self.report(name).figures(tables)
            digest["sheets"] = {part: as_sheet(table) for part, table in tables.items()}
        self.keep.mkdir(parents=True, exist_ok=True)
        write_json(self.keep / f"{name}.json", digest)

    def _slots(self, reports: list[str]) -> dict[str, str]:
        periods = {name: self._digests[name]["period"] for name in reports}
        periods[INDEX] = whole_period(list(periods.values()))
        found = [self.front.slots(page, period, self.job.edition) for page, period in periods.items()]
        return {name: text for slots in found for name, text in slots.items()}

    def _start(self, name: str, reports: list[str], scratch: Path) -> None:
        page, slots = Page(self.folder, name, self.job.exact), self._slots(reports)
        key = hash_value([page.text, str(page.config), [self._digests[each]["key"] for each in reports]])
        draft = load_draft(self.kept / name) if self.kept else None

        def project(figures: Path | None) -> Project:
            return Project(Path(tempfile.mkdtemp(dir=scratch)), page, self.quarto, self.front, figures)

        first = project(self.kept / name / FIGURES if self.kept and draft else None)
        briefs = {each: self._digests[each].get("brief", "") for each in reports}
        job = replace(
            self.job, slots=slots, briefs=briefs, beside=str(first.document.parent), opened=self.opened
        )
        if draft and draft.key == key and page.is_plain:
            markdown = draft.for_edition(job.edition, slots).markdown
            self.renewed += [name] * (markdown != draft.markdown.replace(draft.edition, job.edition))
        else:
            say(f"Rendering {name}.")
            self.renewed.append(name)
            if not page.is_plain:
                self._running[name] = key, {first: self._pool.submit(first.run, job)}
                return
            markdown = run_cells(page.text, page.file, job)
        projects = [first, *(project(first.figures) for _ in page.formats[1:])]
        work = {
            each: self._pool.submit(each.convert, markdown, to) for each, to in zip(projects, page.formats)
        }
        self._running[name] = key, work

    def _collect(self, name: str, site: Path) -> None:
        key, work = self._running[name]
        for project, future in work.items():
            markdown = future.result()
            shutil.copytree(project.site, site, dirs_exist_ok=True)
            # Any other HTML file there is one of the study's own that the page links to.
            found = [file for file in files_in(project.site) if file.endswith(".html")]
            self._web_pages += [file for file in found if file not in project.page.support]
        if self.front.commentary.get(name) and f"riskreport commentary-{name}" not in markdown:
            raise StudyError(
                f'reports/{name}.qmd has no place for the commentary. Add a cell: report.show("commentary")'
            )
        (self.keep / name).mkdir()
        for report in (report for report in self.study.reports if (project.figures / report).is_dir()):
            shutil.copytree(project.figures / report, self.keep / name / FIGURES / report)
        Draft(key, self.job.edition, markdown).save(self.keep / name)

    def _write_workbook(self, site: Path) -> None:
        chapters = []
        for name in self.study.reports:
            page, digest = site / f"reports/{name}.html", self._digests[name]
            html = page.read_text("utf-8") if page.is_file() else ""
            captions = re.findall(r'<figcaption[^>]* id="tbl-([\w-]+?)-caption-[^>]*>[^<\d]*(\d+)', html)
            numbers = {part: int(number) for part, number in captions}
            chapters.append(
                Chapter(TITLES[name], name[0].upper(), digest["sheets"], numbers, digest["simulated"])
            )
        write_workbook(
            site / WORKBOOK, self.study.title, self.job.edition, chapters, RESTRICTED * self.job.exact
        )

    def _frame(self, site: Path) -> None:
        files = files_in(site)
        in_order = sorted(self._web_pages, key=lambda file: file != f"{INDEX}.html")
        texts = {file: files[file].read_text("utf-8") for file in in_order}
        shared = {"study": self.study.title, "edition": self.job.edition, "exact": self.job.exact}
        pages = {file: page_title(html) for file, html in texts.items()}
        for file, html in texts.items():
            html = framed(html, self.folder, file, pages=pages, files=list(files), **shared)
            files[file].write_text(html, "utf-8", newline="\n")

    def write_manifest(self, site: Path, identity: Record) -> Record:
        """It holds only what the pages show, or could."""
        manifest = {
            "edition": self.job.edition,
            "editions": dict.fromkeys(self.study.reports, self.job.edition),
        }
        manifest |= {"restricted": RESTRICTED} if self.job.exact else {}
        manifest |= identity | {
            "inputs": {name: self._digests[name]["inputs"] for name in self.study.reports},
            "seeds": {name: settings["seed"] for name, settings in identity["settings"].items()},
            "versions": self.job.versions,
            "figures": {name: self._digests[name]["figures"] for name in self.study.reports},
            "files": hash_folder(site),
        }
        write_json(site / MANIFEST, manifest)
        return manifest
