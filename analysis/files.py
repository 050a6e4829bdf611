"""The files that we store: JSON that is marked with its format, and hashes that go by content."""

import hashlib
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from analysis.errors import StudyError

FORMAT, MANIFEST = 3, "manifest.json"
# Opens the name of whatever we are still writing.
SCRATCH = ".riskreport-"
# That, and what Finder, Explorer and office programs leave in a folder.
_LITTER = (SCRATCH, ".DS_Store", "._", "Thumbs.db", "desktop.ini", "~$", ".~lock.")


def plain(value: Any, keep_nan: bool = False) -> Any:
    """NumPy's values as Python's, tuples as lists, and what is not a finite number as None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: plain(item, keep_nan) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, keep_nan) for item in value]
    return value if keep_nan or not isinstance(value, float) or math.isfinite(value) else None


def flatten(value: Any, prefix: str = "", whole_lists: bool = True) -> dict[str, Any]:
    """Nested values by dotted name. With `whole_lists`, a list of single values counts as one."""
    if isinstance(value, list) and (not whole_lists or any(isinstance(item, dict) for item in value)):
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict):
        return {prefix: value}
    flat: dict[str, Any] = {}
    for key, item in value.items():
        flat |= flatten(item, f"{prefix}.{key}".lstrip("."), whole_lists)
    return flat


def write_json(path: Path, value: dict[str, Any]) -> None:
    """The file is written whole, or not at all."""
    text = json.dumps(plain({"format": FORMAT} | value), indent=1, ensure_ascii=False)
    unfinished = path.with_name(f"{SCRATCH}{path.stem}")
    unfinished.write_text(text + "\n", "utf-8", newline="\n")
    unfinished.replace(path)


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


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def hash_source(paths: Iterable[Path]) -> str:
    """Of code or documents, whatever line ends the checkout gave them."""
    contents = (path.read_bytes().replace(b"\r\n", b"\n") for path in paths)
    return hash_value([hashlib.sha256(content).hexdigest() for content in contents])


def files_in(folder: Path) -> dict[str, Path]:
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    litter = {name for name in found if any(part.startswith(_LITTER) for part in name.split("/"))}
    return {name: found[name] for name in sorted(found.keys() - litter)}


def hash_folder(folder: Path) -> dict[str, str]:
    return {name: hash_file(path) for name, path in files_in(folder).items()}


def altered(folder: Path, hashes: dict[str, str]) -> list[str]:
    """Says which of the recorded files are no longer the same."""
    now = {name: hash_file(folder / name) for name in hashes if (folder / name).is_file()}
    return [f"{name} was edited or removed" for name in hashes if now.get(name, "") != hashes[name]]
