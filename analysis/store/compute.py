"""Reads a report's inputs and writes its results. Heavy libraries load here, and only when needed."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from analysis.kinds import KINDS
from analysis.store.hashing import hash_folder, write_json
from analysis.store.stamp import Stamp, confirm_unchanged
from schemas.settings import Study

if TYPE_CHECKING:
    from analysis.models.model import Model

RECORD = "record.json"


def model_of(folder: Path, study: Study, report: str, results: Any = None) -> Any:
    return resolve_name(KINDS[report].model).of_study(study, folder, results)


def read_stamped(model: "Model[Any]", stamp: Stamp) -> Any:
    try:
        return model.read()
    finally:
        # A half-copied file also fails validation, and this is the truer message.
        confirm_unchanged(stamp, model.folder, model.study, model.kind)


def write_results(model: "Model[Any]", inputs: Any, stamp: Stamp, target: Path) -> None:
    from analysis.store.tables import save

    save(model.learn(inputs).results, target)
    rows = {file: count for ledger in inputs.ledgers.values() for file, count in ledger.file_rows().items()}
    write_json(target / RECORD, stamp.record() | {"rows": rows, "results": hash_folder(target)})
