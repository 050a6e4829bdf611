"""Validates a study without analysing it."""

from pathlib import Path

from analysis.errors import Problems
from analysis.exhibits.front import Front
from analysis.inputs.study import load_study
from analysis.store.refresh import model_of


def check(folder: str | Path = ".") -> list[str]:
    """Validates the study in `folder`, and says what was read. A StudyError lists every problem.

    >>> analysis.check()
    ['members.csv: 400 rows', ...]
    """
    folder = Path(folder).resolve()
    study = load_study(folder)
    lines, problems = [], Problems()
    with problems:
        Front(folder, study)
    for model in (model_of(folder, study, report) for report in study.reports):
        with problems:
            inputs = model.read()
            files = [item for ledger in inputs.ledgers.values() for item in ledger.file_rows().items()]
            lines += [f"{file}: {rows:,} rows" for file, rows in files] + model.cautions(inputs)
    problems.stop()
    return lines
