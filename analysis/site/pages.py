"""Renders one document in a project of its own, so that documents can run side by side.

That project holds no data, so a stray link cannot copy an input into the site.
"""

import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from analysis.errors import StudyError
from analysis.report.document import STAGED_RESULTS, STUDY_FOLDER, TITLES
from analysis.report.sources import CONFIG, document_files
from analysis.site.quarto import Quarto
from analysis.store.workspace import SITE
from schemas.settings import Study

_INDEX = "reports/index.qmd"


def _is_page(file: str) -> bool:
    return bool(re.fullmatch(r"reports/[^_/][^/]*\.qmd", file))


def page_names(folder: Path, study: Study) -> list[str]:
    """The documents to render: the study's reports, then the others."""
    found = [Path(file).stem for file in document_files(folder) if _is_page(file)]
    return [*study.reports, *(name for name in found if name not in TITLES)]


def _placed(file: str) -> str:
    """The index goes at the top of the site."""
    return "index.qmd" if file == _INDEX else file


def render_page(quarto: Quarto, folder: Path, name: str, results: Path, project: Path) -> Path:
    """Returns the folder that holds this document's part of the site."""
    document = f"reports/{name}.qmd"
    for file, source in document_files(folder).items():
        if file == document or not _is_page(file):
            (project / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, project / _placed(file))
    try:
        config = yaml.safe_load((project / CONFIG).read_bytes()) or {}
    except yaml.YAMLError as error:
        raise StudyError(f"{CONFIG} is not valid YAML: {error}") from None
    config["project"] = config.get("project", {}) | {"output-dir": SITE, "render": [_placed(document)]}
    (project / CONFIG).write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
    quarto.render(project, _placed(document), {STUDY_FOLDER: str(folder), STAGED_RESULTS: str(results)})
    # Quarto adds a search index of this page alone, and a redirect in place of an index.
    for extra in ["search.json", *["index.html"] * (name != "index")]:
        (project / SITE / extra).unlink(missing_ok=True)
    return project / SITE
