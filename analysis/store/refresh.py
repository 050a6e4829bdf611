"""Brings _results up to date, recomputing only the reports that are stale."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from analysis.errors import Problems
from analysis.inputs.study import load_study
from analysis.json_files import read_json, read_json_or_nothing, write_json
from analysis.kinds import KINDS
from analysis.progress import say
from analysis.store.hashing import altered, hash_folder
from analysis.store.stamp import Stamp, changes, confirm_unchanged, take_stamps
from analysis.store.workspace import EXACT, PICTURES, RESULTS, open_workspace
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


MANIFEST = "manifest.json"


class Refresh:
    """What is stale in a study's results, and the means to renew it."""

    def __init__(self, folder: Path, study: Study) -> None:
        self.folder, self.study, self.stamps = folder, study, take_stamps(folder, study)
        reasons = {report: self._why_stale(report, stamp) for report, stamp in self.stamps.items()}
        self.stale = {report: found for report, found in reasons.items() if found}
        recorded = read_json_or_nothing(folder / RESULTS / MANIFEST).get("inputs", {})
        self.is_current = not self.stale and list(recorded) == study.reports
        # What goes from _results, unless it is made again.
        outdated = [name for name in KINDS if name in self.stale or name not in study.reports]
        self.replaced = [*outdated, *(f"{PICTURES}/{name}" for name in outdated)]
        self.replaced += [] if self.is_current else [EXACT]

    def _why_stale(self, report: str, stamp: Stamp) -> list[str]:
        results = self.folder / RESULTS / report
        record = read_json_or_nothing(results / RECORD)
        if not {*stamp.record(), "results"} <= set(record):
            return ["there are no results yet"]
        edited = [f"{name} was edited or removed" for name in altered(results, record["results"])]
        return changes(record, stamp.record()) or edited

    def stage(self, target: Path) -> Iterator[str]:
        """Fills `target`, yielding each report once its results are there. All inputs are validated first."""
        problems, inputs = Problems(), {}
        models = {report: model_of(self.folder, self.study, report) for report in self.stale}
        for report, reasons in self.stale.items():
            say(f"Analysing {report}: {'; '.join(reasons[:5])}{'; and more' * (len(reasons) > 5)}.")
            with problems:
                inputs[report] = read_stamped(models[report], self.stamps[report])
        problems.stop()
        for report in sorted(self.study.reports, key=self.stale.__contains__):
            if report in inputs:
                for line in models[report].cautions(inputs[report]):
                    say(line)
                write_results(models.pop(report), inputs.pop(report), self.stamps[report], target / report)
            else:
                shutil.copytree(self.folder / RESULTS / report, target / report)
            yield report
        write_json(
            target / MANIFEST,
            manifest_of({report: read_json(target / report / RECORD) for report in self.study.reports}),
        )


def manifest_of(records: dict[str, dict[str, Any]]) -> dict[str, Any]:
    def each(key: str) -> dict[str, Any]:
        return {report: record[key] for report, record in records.items()}

    return {
        "inputs": {
            report: [item | {"rows": record["rows"].get(item["file"])} for item in record["inputs"]]
            for report, record in records.items()
        },
        "settings": each("settings"),
        "seeds": {report: settings["seed"] for report, settings in each("settings").items()},
        "code": each("code"),
        "versions": next(iter(each("versions").values())),
        "results": {
            f"{report}/{name}": known
            for report, files in each("results").items()
            for name, known in files.items()
        },
    }


def analyse(folder: str | Path = ".") -> list[str]:
    """Writes `_results/` in the study's `folder`, and returns the reports that were stale. Needs no Quarto.

    >>> stale = analysis.analyse()
    >>> analysis.analyse()
    []
    """
    folder = Path(folder).resolve()
    study = load_study(folder)
    with open_workspace(folder) as workspace:
        refresh = Refresh(folder, study)
        if refresh.is_current:
            say("Nothing has changed: _results is up to date.")
            return []
        for _ in refresh.stage(workspace.stage / RESULTS):
            pass
        workspace.commit({RESULTS: refresh.replaced})
    say(f"Wrote {folder / RESULTS}")
    return list(refresh.stale)
