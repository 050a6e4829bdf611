"""Renders one document in a project of its own, so that documents can run side by side.

That project holds no data, so a stray link cannot copy an input into the site.
"""

import shutil
from pathlib import Path
from typing import Any

import yaml

from analysis.errors import StudyError
from analysis.report.document import STAGED_RESULTS, STUDY_FOLDER
from analysis.report.sources import CONFIG, document_files
from analysis.site.quarto import Quarto
from analysis.store.workspace import SITE
from schemas.settings import Study

_REPORTS = ("archetypes", "binning")
_INDEX = "reports/index.qmd"


def page_names(folder: Path, study: Study) -> list[str]:
    """The documents to render: the study's reports, then the others."""
    files = [Path(name) for name in document_files(folder)]
    found = [
        path.stem for path in files if path.suffix == ".qmd" and len(path.parts) == 2 and path.stem[0] != "_"
    ]
    return [*study.reports, *(name for name in found if name not in _REPORTS)]


def _adapt(node: Any, absent: list[str]) -> Any:
    """The site's settings without links to absent reports, and with the index at the top of the site."""
    if isinstance(node, list):
        return [
            _adapt(item, absent)
            for item in node
            if (item.get("href") if isinstance(item, dict) else item) not in absent
        ]
    if isinstance(node, dict):
        return {key: _adapt(value, absent) for key, value in node.items()}
    return "index.qmd" if node == _INDEX else node


def render_page(quarto: Quarto, folder: Path, study: Study, name: str, results: Path, project: Path) -> Path:
    """Returns the folder that holds this document's part of the site."""
    absent = [f"reports/{report}.qmd" for report in _REPORTS if report not in study.reports]
    for file, source in document_files(folder).items():
        if file not in absent:
            target = project / _adapt(file, absent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    try:
        config = _adapt(yaml.safe_load((project / CONFIG).read_bytes()) or {}, absent)
    except yaml.YAMLError as error:
        raise StudyError(f"{CONFIG} is not valid YAML: {error}") from None
    config["project"] = config.get("project", {}) | {
        "output-dir": SITE,
        "render": ["index.qmd", "reports/*.qmd"],
    }
    (project / CONFIG).write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
    quarto.render(
        project,
        _adapt(f"reports/{name}.qmd", absent),
        {STUDY_FOLDER: str(folder), STAGED_RESULTS: str(results)},
    )
    if not config.get("website", {}).get("search"):
        (project / SITE / "search.json").unlink(missing_ok=True)
    if name != "index":
        # Quarto adds a redirect in place of the index that it was not asked for.
        (project / SITE / "index.html").unlink(missing_ok=True)
    return project / SITE
