"""Validates a study without analysing it."""

from pathlib import Path

from analysis.errors import gather
from analysis.inputs.study import load_study
from analysis.store.compute import read_inputs
from analysis.store.refresh import cautions


def check(folder: str | Path = ".") -> list[str]:
    """Raises a StudyError that lists every problem; otherwise returns what was read, in words."""
    folder = Path(folder).resolve()
    study = load_study(folder)
    lines = []
    for inputs in gather(lambda report: read_inputs(folder, study, report), study.reports):
        lines += [
            f"{file}: {rows:,} rows"
            for ledger in inputs.ledgers.values()
            for file, rows in ledger.file_rows().items()
        ]
        lines += cautions(inputs)
    return lines
