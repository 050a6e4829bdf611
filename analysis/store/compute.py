"""Reads a report's inputs and writes its results. Heavy libraries load here, and only when needed."""

from pathlib import Path
from typing import Any

from analysis.progress import step
from analysis.store.hashing import hash_folder, write_json
from analysis.store.stamp import Stamp, confirm_unchanged
from schemas.settings import Study

RECORD = "record.json"


def read_inputs(folder: Path, study: Study, report: str) -> Any:
    if report == "archetypes":
        from analysis.inputs.encounters.book import read_book

        step("Reading members and encounters")
        return read_book(folder, study.archetypes)  # type: ignore[arg-type]
    from analysis.inputs.policies.experience import read_experience

    step("Reading policies")
    return read_experience(folder, study.binning)  # type: ignore[arg-type]


def read_stamped(folder: Path, study: Study, report: str, stamp: Stamp) -> Any:
    try:
        return read_inputs(folder, study, report)
    finally:
        # A half-copied file also fails validation, and this is the truer message.
        confirm_unchanged(stamp, folder, study, report)


def write_results(study: Study, report: str, inputs: Any, stamp: Stamp, target: Path) -> None:
    from analysis.store.tables import save

    analyse: Any
    if report == "archetypes":
        from analysis.archetypes.study import find_archetypes as analyse
    else:
        from analysis.binning.study import bin_experience as analyse

    save(analyse(inputs, getattr(study, report), study.min_cell), target)
    rows = {file: count for ledger in inputs.ledgers.values() for file, count in ledger.file_rows().items()}
    write_json(target / RECORD, stamp.record() | {"rows": rows, "results": hash_folder(target)})


def load_results(report: str, folder: Path) -> Any:
    from analysis.archetypes.results import ArchetypeResults
    from analysis.binning.results import BinningResults
    from analysis.store.tables import load

    return load(ArchetypeResults if report == "archetypes" else BinningResults, folder)
