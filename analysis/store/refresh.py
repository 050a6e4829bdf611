"""What a report's results are made from. They are computed again when any of it differs in content."""

import platform
import shutil
from collections.abc import Collection, Iterable
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from analysis.errors import StudyError, gather
from analysis.files import (
    MANIFEST,
    altered,
    files_in,
    flatten,
    hash_file,
    hash_folder,
    hash_source,
    read_json,
    write_json,
)
from analysis.inputs.files.paths import display_name, find_files
from analysis.inputs.study import load_study
from analysis.kinds import KINDS
from analysis.progress import say
from analysis.store.workspace import EXACT, PICTURES, RESULTS, open_workspace, swap_in
from schemas.settings import Study

Record = dict[str, Any]
_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = "riskreport beautifulsoup4 numba numpy pandas pandera pyarrow python-calamine scikit-learn scipy"
_LIBRARIES += " great-tables matplotlib mizani pillow plotnine xlsxwriter"


@cache
def code_hash() -> str:
    """Of all our code, which a checkout can change while the version number stays."""
    folders = (_PACKAGE, _PACKAGE.with_name("schemas"))
    return hash_source(path for each in folders for path in files_in(each).values() if path.suffix == ".py")


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in _LIBRARIES.split()}
    return {"python": platform.python_version(), "system": platform.system()} | libraries


def model_of(folder: Path, study: Study, report: str, results: Any = None) -> Any:
    return resolve_name(KINDS[report].model).of_study(study, folder, results)


def read_record(results: Path, report: str) -> Record:
    """One report's share of the manifest in the folder `results`."""
    manifest = read_json(results / MANIFEST)
    record = {key: manifest[key][report] for key in ("inputs", "settings", "code")}
    hashes = {name: known for name, known in manifest["results"].items() if name.startswith(f"{report}/")}
    return record | {"versions": manifest["versions"], "results": hashes}


class StudyState:
    """A study as it stands. For each report, `records` has the inputs, settings and code to make it from."""

    def __init__(self, folder: Path, study: Study) -> None:
        self.folder, self.study, self.records = folder, study, {}
        self._files = dict(zip(study.reports, gather(self._look_at_inputs, study.reports)))
        for report, files in self._files.items():
            self.records[report] = {
                "inputs": [{"input": role, "file": file, "sha256": known} for role, file, known, _ in files],
                "settings": getattr(study, report).model_dump(mode="json") | {"min_cell": study.min_cell},
                "code": code_hash(),
            }

    def _look_at_inputs(self, report: str) -> list[tuple[str, str, str, object]]:
        """Each file's role, name and hash, and its times, which show if it changes and changes back."""
        entries = [(role, source) for role, each in self.study.sources(report).items() for source in each]
        found = gather(lambda entry: find_files(self.folder, entry[1]), entries)
        files: list[tuple[str, str, str, object]] = []
        hash_once = cache(hash_file)
        for (role, source), paths in zip(entries, found):
            if source.table and role == "encounters" and getattr(self.study, report).engine == "spark":
                from analysis.inputs.encounters.spark import table_fingerprint

                files.append((role, source.table, table_fingerprint(source.table), None))
            for path in paths:
                times = path.stat().st_mtime_ns, path.stat().st_ctime_ns
                files.append((role, display_name(self.folder, path), hash_once(path), times))
        return files

    def confirm_unchanged(self, report: str) -> None:
        """Called after reading, so that results are never recorded under the hash of other content."""
        if moved := {file for _, file, _, _ in {*self._files[report]} ^ {*self._look_at_inputs(report)}}:
            names = ", ".join(sorted(moved))
            raise StudyError(f"{names} changed while it was being read. Run again once it is complete.")

    def read(self, report: str) -> tuple[Any, Any]:
        """A report's model, and its validated inputs."""
        model = model_of(self.folder, self.study, report)
        try:
            return model, model.read()
        finally:
            # A half-copied file also fails validation, and this is the truer message.
            self.confirm_unchanged(report)

    @cached_property
    def stale(self) -> dict[str, list[str]]:
        """The reports whose stored results are out of date, and why."""
        return {report: reasons for report in self.study.reports if (reasons := self._why_stale(report))}

    def _why_stale(self, report: str) -> list[str]:
        try:
            was, now = read_record(self.folder / RESULTS, report), self.records[report]
        except (StudyError, KeyError):
            return ["there are no results yet"]
        if (release := was["versions"].get("riskreport")) != versions()["riskreport"]:
            return [f"riskreport {release} made the results"]
        files = [[(item["file"], item["sha256"]) for item in each["inputs"]] for each in (was, now)]
        reasons = [f"input {line}" for line in changed_files(*files)]
        if was["code"] != now["code"]:
            reasons.append("the code changed")
        reasons += changed_values("setting", was["settings"], now["settings"])
        reasons += changed_values("version of", was["versions"], versions())
        # The first matching category wins, so order can matter too.
        if not reasons and list(flatten(was["settings"])) != list(flatten(now["settings"])):
            return ["the settings were rearranged"]
        return reasons or altered(self.folder / RESULTS, was["results"])

    @cached_property
    def outdated(self) -> list[str]:
        """What must go from _results, unless it is made again. Nothing, if they are up to date."""
        names = [name for name in KINDS if name in self.stale or name not in self.study.reports]
        if self.stale or list(read_json(self.folder / RESULTS / MANIFEST)["inputs"]) != self.study.reports:
            return [f"{RESULTS}/{name}" for name in (*names, PICTURES, EXACT)]
        return []

    def renew(self, stage: Path) -> Path:
        """Computes what is stale on the `stage`, and returns the folder whose results are up to date."""
        if not self.outdated:
            return self.folder / RESULTS
        for report, reasons in self.stale.items():
            say(f"Analysing {report}: {'; '.join(reasons[:5])}{'; and more' if reasons[5:] else ''}.")
        self.write_results(stage / RESULTS, self.stale)
        return stage / RESULTS

    def write_results(self, target: Path, afresh: Collection[str]) -> None:
        """The reports that are not to be made `afresh` are copied. All inputs are validated first."""
        read, records = dict(zip(afresh, gather(self.read, afresh))), {}
        for report in self.study.reports:
            if report in read:
                records[report] = fit_and_save(*read.pop(report), self.records[report], target / report)
            else:
                records[report] = read_record(self.folder / RESULTS, report)
                shutil.copytree(self.folder / RESULTS / report, target / report)
        manifest = {
            key: {name: records[name][key] for name in records} for key in ("inputs", "settings", "code")
        }
        manifest["seeds"] = {name: record["settings"]["seed"] for name, record in records.items()}
        hashes = {name: known for record in records.values() for name, known in record["results"].items()}
        write_json(target / MANIFEST, manifest | {"versions": versions(), "results": hashes})


def fit_and_save(model: Any, inputs: Any, record: Record, target: Path) -> Record:
    """Returns the `record` with the rows of each input, and the hash of each result."""
    from analysis.store.tables import save

    for line in model.cautions(inputs):
        say(line)
    save(model.learn(inputs).results, target)
    rows = {file: count for ledger in inputs.ledgers.values() for file, count in ledger.file_rows().items()}
    hashes = {f"{target.name}/{name}": known for name, known in hash_folder(target).items()}
    counted = [item | {"rows": rows.get(item["file"])} for item in record["inputs"]]
    return record | {"inputs": counted, "results": hashes}


def changed_files(old: Iterable[tuple[str, str]], new: Iterable[tuple[str, str]]) -> list[str]:
    """Of files given by name and hash."""
    before, after = set(old), set(new)
    was, now = ({file for file, _ in files} for files in (before, after))
    return [
        f"{file} {'changed' if file in was & now else 'is new' if file in now else 'is gone'}"
        for file in sorted({file for file, _ in before ^ after})
    ]


def differing(was: Record, now: Record, absent: Any = None) -> list[tuple[str, Any, Any]]:
    """The name of each value that differs, with what it was and what it is now."""
    pairs = [(name, was.get(name, absent), now.get(name, absent)) for name in now | was]
    return [(name, old, new) for name, old, new in pairs if old != new]


def changed_values(noun: str, old: Record, new: Record) -> list[str]:
    was, now = ({name: v for name, v in flatten(each).items() if v is not None} for each in (old, new))
    return [
        f"{noun} {name} was {before} and is {after}" for name, before, after in differing(was, now, "not set")
    ]


def analyse(folder: str | Path = ".") -> list[str]:
    """Writes `_results/` in the study's `folder`, and returns the reports that were stale. Needs no Quarto.

    >>> stale = analysis.analyse()
    >>> analysis.analyse()
    []
    """
    folder = Path(folder).resolve()
    study = load_study(folder)
    with open_workspace(folder) as stage:
        state = StudyState(folder, study)
        if not state.outdated:
            say(f"Nothing has changed: {RESULTS} is up to date.")
            return []
        state.renew(stage)
        swap_in(stage, folder, state.outdated)
    say(f"Wrote {folder / RESULTS}")
    return list(state.stale)
