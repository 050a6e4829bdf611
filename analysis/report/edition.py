"""What a page is made from, and the edition id that follows from it."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from analysis.inputs.files.header import key
from analysis.kinds import KINDS
from analysis.report.sources import document_files
from analysis.store.hashing import hash_source, hash_value
from analysis.store.stamp import code_hash
from schemas.settings import Study

HEADLINES = "Headlines"
# `riskreport render` sets these: its documents run outside the study, on results not yet swapped in.
STUDY_FOLDER, STAGED_RESULTS = "RISKREPORT_STUDY", "RISKREPORT_STAGED_RESULTS"


def presentation(study: Study) -> dict[str, Any]:
    return study.model_dump(exclude={*KINDS, "min_cell"})


def _each_source(
    settings: dict[str, Any], change: Callable[[dict[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    return {
        name: [source | change(source) for source in value]
        if isinstance(value, list) and isinstance(value[0], dict)
        else value
        for name, value in settings.items()
    }


def _without_folders(settings: dict[str, Any]) -> dict[str, Any]:
    return _each_source(
        settings, lambda source: {"path": source["path"] and PureWindowsPath(source["path"]).name}
    )


def public_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the folders of the analyst's machine, or the ids that a filter names."""

    def without_ids(source: dict[str, Any]) -> dict[str, Any]:
        ids = {
            key(name)
            for ours in ("member_id", "policy_id", "encounter_id")
            for name in source["columns"].get(ours, [ours])
        }
        return {
            rule: {
                column: ["(withheld)"] if key(column) in ids else values
                for column, values in source[rule].items()
            }
            for rule in ("where", "where_not")
        }

    return _each_source(_without_folders(settings), without_ids)


def page_sources(folder: Path, study: Study, page: str, records: dict[str, dict[str, Any]]) -> dict[str, str]:
    """A report's page rests on its own results and document. Any other page rests on all results."""
    records = {page: records[page]} if page in records else records
    documents = [
        path
        for name, path in document_files(folder).items()
        if path.suffix != ".qmd" or path.stem == page or path.stem.startswith("_")
    ]
    made_from = [
        ([(i["file"], i["sha256"]) for i in r["inputs"]], _without_folders(r["settings"]), r["code"])
        for r in records.values()
    ]
    return {
        "analysis": hash_value(made_from),
        "presentation": hash_value([presentation(study), study.reports]),
        "documents": hash_source(documents),
        "code": code_hash("report", "site"),
    }


def edition_id(sources: dict[str, str]) -> str:
    """The same on any machine that has the same inputs, settings, code and documents."""
    return hash_value([value for name, value in sources.items() if name != "versions"])[:12]
