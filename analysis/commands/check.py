"""Validates a study without analysing it."""

from pathlib import Path

from analysis.errors import gather
from analysis.inputs.study import load_study
from analysis.store.compute import model_of


def check(folder: str | Path = ".") -> list[str]:
    """Raises a StudyError that lists every problem; otherwise returns what was read, in words."""
    folder = Path(folder).resolve()
    study = load_study(folder)
    lines = []
    models = [model_of(folder, study, report) for report in study.reports]
    for model, inputs in zip(models, gather(lambda model: model.read(), models)):
        lines += [
            f"{file}: {rows:,} rows"
            for ledger in inputs.ledgers.values()
            for file, rows in ledger.file_rows().items()
        ]
        lines += model.cautions(inputs)
    return lines
