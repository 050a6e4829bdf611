"""Content hashes and JSON, written the same way everywhere."""

import hashlib
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from analysis.errors import StudyError

FORMAT = 3
# Opens the name of whatever we are still writing.
SCRATCH = ".riskreport-"
# That, and what Finder, Explorer and office programs leave in a folder.
_LITTER = (SCRATCH, ".DS_Store", "._", "Thumbs.db", "desktop.ini", "~$", ".~lock.")


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def hash_source(paths: Iterable[Path]) -> str:
    """Of code or documents, whatever line ends the checkout gave them."""
    return hash_value(
        [hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for path in paths]
    )


def files_in(folder: Path) -> dict[str, Path]:
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    litter = {name for name in found if any(part.startswith(_LITTER) for part in name.split("/"))}
    return {name: found[name] for name in sorted(found.keys() - litter)}


def hash_folder(folder: Path) -> dict[str, str]:
    return {name: hash_file(path) for name, path in files_in(folder).items()}


def altered(folder: Path, hashes: dict[str, str]) -> list[str]:
    """The recorded files that are missing or no longer the same."""
    return [
        name
        for name, known in hashes.items()
        if not (folder / name).is_file() or hash_file(folder / name) != known
    ]


def plain(value: Any) -> Any:
    """NumPy scalars as Python's, tuples as lists, and what is not a finite number as null."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, value: dict[str, Any]) -> None:
    text = json.dumps(plain({"format": FORMAT} | value), indent=1, ensure_ascii=False)
    path.write_text(text + "\n", "utf-8", newline="\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_text("utf-8"))
        number = int(value["format"])
    except FileNotFoundError:
        raise StudyError(f"{path} is missing.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StudyError(f"{path} is damaged, or was not written by riskreport.") from None
    if number > FORMAT:
        raise StudyError(f"{path} has format {number}, from a newer riskreport. Upgrade to open it.")
    return dict(value)


def read_json_or_nothing(path: Path) -> dict[str, Any]:
    """For a record that only saves work: without it, the work is done again."""
    try:
        return read_json(path)
    except StudyError:
        return {}
