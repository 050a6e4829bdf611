"""Makes an edition's files from stored results: its pages, its workbook and its manifest."""

import glob
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import yaml

from analysis.errors import StudyError
from analysis.exhibits.document import INDEX, StudyReport, overview_of
from analysis.exhibits.edition import Job
from analysis.exhibits.sources import COMMENTARY_MARK, CONFIG, Front, document_files, pictures_in
from analysis.exhibits.workbook import Chapter, chapter_of, write_workbook
from analysis.files import MANIFEST, files_in, hash_folder, write_json
from analysis.parallel import WORKERS, thread_pool
from analysis.progress import say, step
from analysis.site.quarto import Quarto
from analysis.site.templates import RESTRICTED, TITLES, WORKBOOK, add_frames, page_title, render_template
from analysis.store.refresh import Record
from analysis.store.workspace import SITE
from schemas.settings import Study

_PAGE = re.compile(r"reports/([^_/][^/]*)\.qmd")
_PREVIEW_SCRIPT = "reports/theme/before_render.py"
_CONDITIONS = {"at": "pre-ast", "path": "reports/theme/conditions.lua"}
# The formats in which every page can be marked restricted.
_MARKABLE = ("html", "typst")


class Page:
    """A document in a Quarto project of its own at `root`, so that documents can run side by side.

    That project holds no data, so a stray link cannot copy an input into the site.
    """

    def __init__(self, folder: Path, name: str, root: Path) -> None:
        self.name, self.root, self.site = name, root, root / SITE
        file, documents = f"reports/{name}.qmd", document_files(folder)
        self.is_own = documents[file] == folder / file
        self.text, settings = _read(documents[file]), _settings(_read(documents[CONFIG]), CONFIG)
        # The index goes at the top of the site, and its pictures stay where they are.
        self.place = Path(f"{INDEX}.qmd" if name == INDEX else file)
        if name == INDEX and self.is_own:
            for written, picture in pictures_in(folder, file).items():
                self.text = re.sub(rf"(?<![\w/.-]){re.escape(written)}", f"/{picture}", self.text)
        header = re.match(r"---\n(.*?)\n---", self.text, re.DOTALL)
        formats = _settings(header[1] if header else "", file).get("format") or settings.get("format")
        self.formats = [formats] if isinstance(formats, str) else list(formats or ["html"])
        self.support = [each for each in documents if not _PAGE.fullmatch(each)]
        for each in self.support:
            (root / each).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(documents[each], root / each)
        sources = [self.place.with_suffix(suffix).as_posix() for suffix in (".qmd", ".md")]
        project = settings.get("project", {}) | {"output-dir": SITE, "render": sources}
        if project.get("pre-render") == _PREVIEW_SCRIPT:
            del project["pre-render"]
        # Settings copied from an earlier release lack the filter, and our documents are untrue without it.
        filters = [_CONDITIONS, *(each for each in settings.get("filters", []) if each != _CONDITIONS)]
        settings |= {"project": project, "filters": filters}
        (root / CONFIG).write_text(yaml.safe_dump(settings, sort_keys=False), "utf-8")

    def render(self, job: Job, quarto: Quarto) -> str:
        """In every format. Returns the Markdown that the document's code gave."""
        first, *others = [each for each in self.formats if each in _MARKABLE or not job.exact] or ["html"]
        options = {each: ["--to", each] for each in (first, *others)}
        if job.exact and "typst" in options:
            (mark := self.root / "restricted.typ").write_text(render_template(None, mark.name), "utf-8")
            options["typst"] += ["--include-in-header", str(mark)]
        (document := self.root / self.place).write_text(self.text, "utf-8")
        environment = job.as_environment(self.root / ".job.json")
        quarto.render(self.root, self.place, [*options[first], "--metadata", "keep-md:true"], environment)
        # Quarto would start a kernel for each format, so the others are made from the first one's Markdown.
        executed = next(document.parent.glob(f"{glob.escape(self.name)}.*.md"), document)
        markdown = executed.replace(document.with_suffix(".md")).read_text("utf-8")
        document.unlink(missing_ok=True)
        for each in others:
            quarto.render(self.root, self.place.with_suffix(".md"), [*options[each], "--no-clean"], {})
        # Quarto adds a search index of this page alone, and a redirect in place of an index.
        (self.site / "search.json").unlink(missing_ok=True)
        if self.name != INDEX:
            (self.site / "index.html").unlink(missing_ok=True)
        return markdown

    def html(self) -> str:
        path = self.site / self.place.with_suffix(".html")
        return path.read_text("utf-8") if path.is_file() else ""


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise StudyError(f"{path} is not UTF-8, which Quarto needs. Save it as UTF-8.") from None


def _settings(text: str, name: str) -> Record:
    try:
        settings = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise StudyError(f"{name} has settings that are not valid YAML: {error}") from None
    return settings if isinstance(settings, dict) else {}


def build(
    study: Study, job: Job, quarto: Quarto, identity: Record, site: Path, pictures: Path | None = None
) -> list[str]:
    """Fills `site`, and returns the names of its pages. The pictures of single people go to `pictures`."""
    folder, front = Path(job.folder), Front(Path(job.folder), study)
    reports = {name: StudyReport(name, folder, study, job) for name in study.reports}
    found = [match[1] for match in map(_PAGE.fullmatch, document_files(folder)) if match]
    names = [*reports, *(name for name in found if name not in TITLES)]
    # Not in the study, whose path Quarto would take for a pattern if it held brackets.
    with (
        tempfile.TemporaryDirectory(prefix="riskreport-", ignore_cleanup_errors=True) as scratch,
        thread_pool(max(WORKERS, 3)) as pool,
    ):
        pages = [Page(folder, name, Path(tempfile.mkdtemp(dir=scratch))) for name in names]
        running, web_pages = [], []
        for page in pages:
            # Our own reports do not show the overview, so they need not wait for it.
            if not job.overview and (page.is_own or page.name not in reports):
                job = replace(job, overview=overview_of(list(reports.values()), "reports/"))
            say(f"Rendering {page.name}.")
            front.copy_pictures(page.root)
            running.append(pool.submit(page.render, job, quarto))
        step("Rendering")
        tables = {name: report.tables() for name, report in reports.items()}
        if pictures:
            for name, report in reports.items():
                report.save_private_pictures(pictures / name)
        for page, rendering in zip(pages, running):
            if COMMENTARY_MARK not in rendering.result() and front.commentary.get(page.name):
                raise StudyError(
                    f"reports/{page.name}.qmd has no place for the commentary. "
                    'Add a cell: report.show("commentary")'
                )
            shutil.copytree(page.site, site, dirs_exist_ok=True)
            # Any other HTML file is one of the study's own that the page links to.
            web_pages += [f for f in files_in(page.site) if f.endswith(".html") and f not in page.support]
        chapters = _chapters(pages, tables)
    simulated = any(report.view.simulated for report in reports.values())
    warning = RESTRICTED if job.exact else ""
    write_workbook(site / WORKBOOK, study.title, job.edition, list(chapters.values()), simulated, warning)
    add_frames(site, web_pages, folder, study=study.title, edition=job.edition, exact=job.exact)
    write_json(site / MANIFEST, _manifest(job, identity, reports, chapters) | {"files": hash_folder(site)})
    return names


def _chapters(pages: list[Page], ours: Record) -> dict[str, Chapter]:
    """For each page that has any, its tables as it numbers and captions them."""
    chapters: dict[str, Chapter] = {}
    for page in pages:
        name, html = page.name, page.html()
        # The reports' sheets open with A and B, and those of other pages with C, D and so on.
        letter = name[0].upper() if name in ours else chr(ord("C") + len(chapters.keys() - ours.keys()))
        chapter = chapter_of(TITLES.get(name) or page_title(html), letter, ours.get(name, {}), html)
        if chapter.tables:
            chapters[name] = chapter
    return chapters


def _manifest(
    job: Job, identity: Record, reports: dict[str, StudyReport], chapters: dict[str, Chapter]
) -> Record:
    """It holds only what the pages show, or could."""
    figures = {}
    for name, chapter in chapters.items():
        if name in reports:
            figures[name] = reports[name].figures(chapter.tables)
        else:
            figures[name] = {part: table.figures() for part, table in chapter.tables.items()}
    return {
        "edition": job.edition,
        "editions": dict.fromkeys(reports, job.edition),
        **({"restricted": RESTRICTED} if job.exact else {}),
        **identity,
        "inputs": {name: report.view.record["inputs"] for name, report in reports.items()},
        "seeds": {name: settings["seed"] for name, settings in identity["settings"].items()},
        "versions": job.versions,
        "figures": figures,
        "added": {name: chapter.added for name, chapter in chapters.items() if chapter.added},
    }
