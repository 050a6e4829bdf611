"""The commands that write nothing to a study: `check` reads with its models, and `assign` scores."""

from pathlib import Path
from typing import Any

from analysis.errors import Problems, StudyError
from analysis.exhibits.sources import Front
from analysis.exhibits.text import counted
from analysis.inputs.study import load_study
from analysis.models.model import Assignment, Data
from analysis.progress import step
from analysis.store.refresh import model_of
from analysis.store.tables import Stored
from analysis.store.workspace import RESULTS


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
            lines += [f"{file}: {counted(rows, 'row')}" for file, rows in files] + model.cautions(inputs)
    problems.stop()
    return lines


def _stored_model(folder: str | Path, report: str) -> Any:
    folder = Path(folder).resolve()
    if not (folder / RESULTS / report / "model.json").is_file():
        raise StudyError(f"There is no stored {report} model in {folder}. Run riskreport analyse first.")
    study = load_study(folder)
    if report not in study.reports:
        raise StudyError(f"study.yml has no {report} section.")
    step("Scoring")
    return model_of(folder, study, report, Stored(report, folder / RESULTS / report))


def assign_members(
    folder: str | Path = ".",
    *,
    encounters: Data | None = None,
    members: Data | None = None,
    year: int | str | None = None,
) -> Assignment:
    """Scores `members` on their `encounters` in a `year`, by the model stored in the study's `folder`.

    What is not given is as in study.yml. The data may be frames, paths or long forms.
    The result's `table` has a row for each member, and its `notes` say what is new in the data.

    >>> analysis.assign_members(year=2025).table.columns[:2].tolist()
    ['member_id', 'archetype']
    """
    return _stored_model(folder, "archetypes").assign(encounters, members, year)


def assign_bins(folder: str | Path = ".", *, points: Data) -> Assignment:
    """Gives `points` their bins and rates, by the model stored in the study's `folder`.

    They are a frame or a path, with a column for each factor. The result has `table` and `notes`.

    >>> points = pd.DataFrame({"age": [40], "duration": [5.2]})
    >>> analysis.assign_bins(points=points).table.columns[:4].tolist()
    ['age', 'duration', 'bin', 'rate']
    """
    return _stored_model(folder, "binning").assign(points)
