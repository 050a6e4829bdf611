"""What an edition is made from, in a form that is fit to publish, and the id that follows from it."""

import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from analysis.exhibits.sources import SHIPPED, Front, document_files, own_documents
from analysis.exhibits.text import counted
from analysis.files import hash_source, hash_value
from analysis.kinds import KINDS
from analysis.parallel import collect_garbage_rarely
from analysis.simulate.example import simulated_hashes
from analysis.store.earlier import FINGERPRINTED
from analysis.store.refresh import versions
from schemas.settings import Study

Record = dict[str, Any]
HEADLINES, VERDICTS, WITHHELD = "Headlines", "Verdicts", "(withheld)"
# The keys of a manifest that decide its id.
IDENTITY = ("release", "fingerprints", "settings", "presentation", "documents", "code")
# These settings quote the data, so they can name a person or a rare condition.
QUOTING = ("where", "where_not", "negate", "constants", "categories", "sheet")
_VARIABLE = "RISKREPORT_JOB"


def is_sources(setting: Any) -> bool:
    return isinstance(setting, list) and any(isinstance(item, dict) and "path" in item for item in setting)


def _each_source(settings: Record, change: Callable[[Record], Record]) -> Record:
    return {name: list(map(change, v)) if is_sources(v) else v for name, v in settings.items()}


def without_folders(settings: Record) -> Record:
    def named(source: Record) -> Record:
        return source | {"path": source["path"] and PureWindowsPath(source["path"]).name}

    return _each_source(settings, named)


def public_settings(settings: Record) -> Record:
    """No file's name, and nothing quoted. They still show that there is a filter, and on which column."""

    def unquoted(part: Record) -> Record:
        filters = {
            name: dict.fromkeys(part[name], WITHHELD) for name in ("where", "where_not") if name in part
        }
        return part | {name: WITHHELD for name in (*QUOTING, "path", "table") if part.get(name)} | filters

    return _each_source(unquoted(settings), unquoted)


def fingerprint(record: Record, quoting: tuple[str, ...] = QUOTING) -> str:
    """One hash of all a report's files and filters, which only someone who holds them all can test.

    The hash of a single small file could be matched by guessing what is in it.
    """
    settings = record["settings"]
    parts = [settings, *(source for value in settings.values() if is_sources(value) for source in value)]
    quoted = [[part.get(name) for name in quoting] for part in parts]
    files = [(item["input"], short_name(item["file"]), item["sha256"]) for item in record["inputs"]]
    return hash_value([files, quoted])


def has_same_data(manifest: Record, report: str, record: Record) -> bool:
    """Whether a published edition of any format was made from these files and filters."""
    if "fingerprints" not in manifest:
        was, now = (
            {item["sha256"] for item in each} for each in (manifest["inputs"][report], record["inputs"])
        )
        return was == now
    quoting = FINGERPRINTED.get(manifest["format"], QUOTING)
    return bool(manifest["fingerprints"][report] == fingerprint(record, quoting))


def short_name(file: str) -> str:
    """An auditor's copy may be kept anywhere, but a folder such as `year=2024` is part of the data."""
    *folders, name = file.split("/")
    return "/".join([*(folder for folder in folders if "=" in folder), name])


def public_inputs(record: Record, exact: bool = False) -> list[Record]:
    """How many files each input has. Only an exact report has their names, hashes and rows."""
    files = {(item["input"], item["file"]): item for item in record["inputs"]}.values()
    if exact or record["settings"]["min_cell"] <= 1:
        return list(files)
    counts = Counter(item["input"] for item in files)
    return [{"input": name, "file": counted(n, "file")} for name, n in counts.items()]


@cache
def pages_code() -> str:
    return hash_source(document_files(SHIPPED).values())


def identity(folder: Path, study: Study, records: dict[str, Record]) -> Record:
    documents = own_documents(folder) | Front(folder, study).files
    return {
        "release": versions()["riskreport"],
        "fingerprints": {name: fingerprint(record) for name, record in records.items()},
        "settings": {name: public_settings(record["settings"]) for name, record in records.items()},
        "presentation": study.model_dump(mode="json", exclude={*KINDS, "min_cell", "logo"}),
        "documents": {name: hash_source([path]) for name, path in documents.items()},
        "code": {name: record["code"] for name, record in records.items()} | {"pages": pages_code()},
    }


def edition_id(manifest: Record) -> str:
    """The same on any machine that has the same inputs, settings, code and documents."""
    return hash_value([manifest[key] for key in IDENTITY])[:12]


def simulated_inputs(folder: Path, record: Record) -> list[bool]:
    """For each file that describes people, whether it is the example's."""
    known = simulated_hashes(folder)
    return [item["sha256"] in known for item in record["inputs"] if item["input"] != "basis"]


@dataclass(frozen=True)
class Job:
    """What `riskreport render` tells the documents, which run outside the study."""

    folder: str
    results: str
    edition: str
    # Nothing is rounded or withheld.
    exact: bool
    # The software to name. It is the recorded software when an edition is being verified.
    versions: dict[str, str]
    # The front page's Markdown, so that its kernel need not load both reports again.
    overview: str = ""

    def as_environment(self, path: Path) -> dict[str, str]:
        path.write_text(json.dumps(asdict(self)), "utf-8")
        return {_VARIABLE: str(path)}


def current_job() -> Job | None:
    """None unless this is a kernel that `render` started."""
    if _VARIABLE not in os.environ:
        return None
    collect_garbage_rarely()
    return Job(**json.loads(Path(os.environ[_VARIABLE]).read_text("utf-8")))
