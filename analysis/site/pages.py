"""Renders one document in a project of its own, so that documents can run side by side.

That project holds no data, so a stray link cannot copy an input into the site.
"""

import glob
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from analysis.errors import StudyError
from analysis.exhibits.front import Front
from analysis.exhibits.overview import INDEX, Job
from analysis.exhibits.sources import CONFIG, document_files, pictures_in
from analysis.kinds import KINDS
from analysis.site.quarto import Quarto
from analysis.site.templates import render_template
from analysis.store.workspace import SITE
from schemas.settings import Study

_PREVIEW_SCRIPT = "reports/theme/before_render.py"
_CONDITIONS = {"at": "pre-ast", "path": "reports/theme/conditions.lua"}
# The formats in which every page can be marked restricted.
_MARKABLE = ("html", "typst")


def _is_page(file: str) -> bool:
    return bool(re.fullmatch(r"reports/[^_/][^/]*\.qmd", file))


def page_names(folder: Path, study: Study) -> list[str]:
    """The documents to render: the study's reports, then the others."""
    found = [Path(file).stem for file in document_files(folder) if _is_page(file)]
    return [*study.reports, *(name for name in found if name not in KINDS)]


def _settings(text: str, name: str) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise StudyError(f"{name} has settings that are not valid YAML: {error}") from None
    return settings if isinstance(settings, dict) else {}


class Page:
    def __init__(self, folder: Path, name: str, exact: bool) -> None:
        self.name, self.file, self.exact = name, f"reports/{name}.qmd", exact
        documents = document_files(folder)
        self.support = {file: path for file, path in documents.items() if not _is_page(file)}
        self.text = _read(documents[self.file])
        # The index goes at the top of the site, and its pictures stay where they are.
        self.place = Path(f"{INDEX}.qmd" if name == INDEX else self.file)
        if name == INDEX and documents[self.file] == folder / self.file:
            for written, picture in pictures_in(folder, self.file).items():
                self.text = re.sub(rf"(?<![\w/.-]){re.escape(written)}", f"/{picture}", self.text)
        self.config = _settings(_read(documents[CONFIG]), CONFIG)
        front = re.match(r"---\n(.*?)\n---", self.text, re.DOTALL)
        formats = _settings(front[1] if front else "", self.file).get("format") or self.config.get("format")
        self.formats = [formats] if isinstance(formats, str) else list(formats or ["html"])
        if exact:
            self.formats = [name for name in self.formats if name in _MARKABLE] or ["html"]


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise StudyError(f"{path} is not UTF-8, which Quarto needs. Save it as UTF-8.") from None


class Project:
    """A folder in which Quarto renders one page."""

    def __init__(self, root: Path, page: Page, quarto: Quarto, front: Front) -> None:
        self.root, self.page, self.quarto = root, page, quarto
        self.document, self.site = root / page.place, root / SITE
        for file, source in page.support.items():
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, root / file)
        front.copy_pictures(root)

    def run(self, job: Job) -> str:
        """Renders every format, and returns the Markdown that the document's code gave."""
        first, *others = self.page.formats
        self.document.write_text(self.page.text, "utf-8")
        environment = job.as_environment(self.root / ".job.json")
        self._render(self.document, first, ["--metadata", "keep-md:true"], environment)
        executed = next(self.document.parent.glob(f"{glob.escape(self.page.name)}.*.md"), self.document)
        markdown = executed.read_text("utf-8")
        for done in {executed, self.document}:
            done.unlink()
        # Quarto would start a kernel for each format.
        for name in others:
            self.convert(markdown, name)
        return markdown

    def convert(self, markdown: str, to: str) -> None:
        self.document.with_suffix(".md").write_text(markdown, "utf-8")
        self._render(self.document.with_suffix(".md"), to, ["--no-clean"], {})

    def _render(self, source: Path, to: str, options: list[str], environment: dict[str, str]) -> None:
        target = source.relative_to(self.root).as_posix()
        project = self.page.config.get("project", {}) | {"output-dir": SITE, "render": [target]}
        if project.get("pre-render") == _PREVIEW_SCRIPT:
            del project["pre-render"]
        # Settings copied from an earlier release lack the filter, and our documents are untrue without it.
        filters = [each for each in self.page.config.get("filters", []) if each != _CONDITIONS]
        config = self.page.config | {"project": project, "filters": [_CONDITIONS, *filters]}
        (self.root / CONFIG).write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
        if self.page.exact and to == "typst":
            (mark := self.root / "restricted.typ").write_text(render_template(None, mark.name), "utf-8")
            options = [*options, "--include-in-header", str(mark)]
        self.quarto.render(self.root, target, ["--to", to, *options], environment)
        # Quarto adds a search index of this page alone, and a redirect in place of an index.
        for extra in ["search.json", *["index.html"] * (self.page.name != INDEX)]:
            (self.site / extra).unlink(missing_ok=True)
