"""What a report's results are made from. They are stale when any of it differs in content."""

import platform
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from analysis.errors import StudyError, gather
from analysis.inputs.files.paths import display_name, find_files
from analysis.kinds import KINDS
from analysis.store.hashing import files_in, hash_file, hash_source
from schemas.settings import Study

_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = "riskreport beautifulsoup4 numba numpy pandas pandera pyarrow python-calamine scikit-learn scipy"
_SHARED_CODE = ["csv_files.py", "json_files.py", "parallel.py", "results.py", "statistics.py"]
_PAGE_LIBRARIES = "great-tables matplotlib mizani pillow plotnine xlsxwriter"


@cache
def code_hash(*parts: str) -> str:
    paths = (path for part in parts for path in files_in(_PACKAGE / part).values() or [_PACKAGE / part])
    return hash_source(path for path in paths if path.suffix == ".py")


@cache
def versions(for_pages: bool = False) -> dict[str, str]:
    names = (_PAGE_LIBRARIES if for_pages else _LIBRARIES).split()
    system = {"system": platform.system()} if for_pages else {}
    return {"python": platform.python_version()} | system | {name: version(name) for name in names}


def _identity(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class Stamp:
    inputs: list[dict[str, str]]
    settings: dict[str, Any]
    code: str
    versions: dict[str, str]
    # Only to notice a file that changes, and changes back, during a run.
    identities: list[tuple[int, ...]]

    def record(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "settings": self.settings,
            "code": self.code,
            "versions": self.versions,
        }


def take_stamp(folder: Path, study: Study, report: str) -> Stamp:
    inputs, identities = [], []
    entries = [(role, source) for role, sources in study.sources(report).items() for source in sources]
    hash_once = cache(hash_file)
    for (role, source), paths in zip(entries, gather(lambda entry: find_files(folder, entry[1]), entries)):
        if source.table and role == "encounters" and getattr(study, report).engine == "spark":
            from analysis.inputs.encounters.spark import table_fingerprint

            inputs.append({"input": role, "file": source.table, "sha256": table_fingerprint(source.table)})
        for path in paths:
            identities.append(_identity(path))
            inputs.append({"input": role, "file": display_name(folder, path), "sha256": hash_once(path)})
    settings = getattr(study, report).model_dump(mode="json") | {"min_cell": study.min_cell}
    return Stamp(
        inputs,
        settings,
        code_hash("../schemas", "inputs", "store", "models", *_SHARED_CODE, *KINDS[report].packages),
        versions(),
        identities,
    )


def take_stamps(folder: Path, study: Study) -> dict[str, Stamp]:
    return dict(zip(study.reports, gather(lambda report: take_stamp(folder, study, report), study.reports)))


def confirm_unchanged(stamp: Stamp, folder: Path, study: Study, report: str) -> None:
    """Called after reading, so that results are never recorded under the hash of other content."""
    now = take_stamp(folder, study, report)
    if now != stamp:
        moved = [a["file"] for a, b in zip(stamp.inputs, now.inputs) if a != b] or ["An input file"]
        raise StudyError(
            f"{', '.join(moved)} changed while it was being read. Run again once it is complete."
        )


def flatten(value: Any, prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted name."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = {str(at + 1): item for at, item in enumerate(value)}
    if not isinstance(value, dict):
        return {prefix: value}
    return {
        name: leaf
        for key, item in value.items()
        for name, leaf in flatten(item, f"{prefix}.{key}".lstrip(".")).items()
    }


def changed_files(old: Iterable[tuple[str, str]], new: Iterable[tuple[str, str]]) -> list[str]:
    """Of files given by name and hash."""
    before, after = set(old), set(new)
    was, now = ({file for file, _ in files} for files in (before, after))
    return [
        f"{file} {'changed' if file in was & now else 'is new' if file in now else 'is gone'}"
        for file in sorted({file for file, _ in before ^ after})
    ]


def changed_values(noun: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    was, now = ({name: v for name, v in flatten(each).items() if v is not None} for each in (old, new))
    return [
        f"{noun} {name} was {was.get(name, 'not set')} and is {now.get(name, 'not set')}"
        for name in was | now
        if was.get(name) != now.get(name)
    ]


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """How two stamps' records differ, in words."""
    settings = changed_values("setting", old["settings"], new["settings"])
    # The first matching category wins, so order can matter too.
    if not settings and list(flatten(old["settings"])) != list(flatten(new["settings"])):
        settings = ["the settings were rearranged"]
    code = ["the code changed"] * (old["code"] != new["code"])
    software = changed_values("version of", old["versions"], new["versions"])
    files = [[(item["file"], item["sha256"]) for item in record["inputs"]] for record in (old, new)]
    return [f"input {line}" for line in changed_files(*files)] + code + settings + software
