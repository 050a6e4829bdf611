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
from analysis.kinds import KINDS
from analysis.report.edition import STAGED_RESULTS, STUDY_FOLDER
from analysis.report.sources import CONFIG, document_files
from analysis.site.quarto import Quarto
from analysis.store.workspace import SITE
from schemas.settings import Study

_INDEX, _PREVIEW_SCRIPT = "reports/index.qmd", "reports/theme/before_render.py"


def _is_page(file: str) -> bool:
    return bool(re.fullmatch(r"reports/[^_/][^/]*\.qmd", file))


def page_names(folder: Path, study: Study) -> list[str]:
    """The documents to render: the study's reports, then the others."""
    found = [Path(file).stem for file in document_files(folder) if _is_page(file)]
    return [*study.reports, *(name for name in found if name not in KINDS)]


def _placed(file: str) -> str:
    """The index goes at the top of the site."""
    return "index.qmd" if file == _INDEX else file


def _settings(text: str, name: str) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise StudyError(f"{name} has settings that are not valid YAML: {error}") from None
    return settings if isinstance(settings, dict) else {}


def render_page(quarto: Quarto, folder: Path, name: str, results: Path, project: Path) -> Path:
    """Returns the folder that holds this document's part of the site."""
    file = f"reports/{name}.qmd"
    for other, source in document_files(folder).items():
        if other == file or not _is_page(other):
            (project / other).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, project / _placed(other))
    document = project / _placed(file)
    config = _settings((project / CONFIG).read_text("utf-8-sig"), CONFIG)
    if config.get("project", {}).get("pre-render") == _PREVIEW_SCRIPT:
        del config["project"]["pre-render"]
    front = re.match(r"---\n(.*?)\n---", document.read_text("utf-8-sig"), re.DOTALL)
    formats = _settings(front[1] if front else "", file).get("format") or config.get("format") or "html"
    first, *others = [formats] if isinstance(formats, str) else formats

    def render(source: Path, *options: str) -> None:
        target = source.relative_to(project).as_posix()
        config["project"] = config.get("project", {}) | {"output-dir": SITE, "render": [target]}
        (project / CONFIG).write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
        quarto.render(
            project, target, list(options), {STUDY_FOLDER: str(folder), STAGED_RESULTS: str(results)}
        )

    # Quarto would start a kernel for each format. The others reuse the first one's Markdown.
    render(document, "--to", first, "--metadata", "keep-md:true")
    if others:
        executed = next(document.parent.glob(f"{glob.escape(name)}.*.md"), document).rename(
            document.with_suffix(".md")
        )
        document.unlink(missing_ok=True)
        render(executed, "--to", ",".join(others), "--no-clean")
    # Quarto adds a search index of this page alone, and a redirect in place of an index.
    for extra in ["search.json", *["index.html"] * (name != "index")]:
        (project / SITE / extra).unlink(missing_ok=True)
    return project / SITE
