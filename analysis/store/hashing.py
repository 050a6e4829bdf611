"""Hashes of files and folders, by their content."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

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
