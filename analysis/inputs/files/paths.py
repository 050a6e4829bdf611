"""Which files a path, a folder or a glob stands for, and what to say when one cannot be read."""

import codecs
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from analysis.errors import StudyError, failure
from schemas.source import Source

BACKSLASH_ADVICE = "In double quotes a backslash is an escape code. Write a Windows path as C:/data/a.csv."
DELTA_LOG = "_delta_log"
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Folders with these marks also hold files that are no longer part of the table.
_VERSIONED = {DELTA_LOG: "a Delta", "metadata/*.metadata.json": "an Iceberg", ".hoodie": "a Hudi"}
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turns a library's complaint about a file into one of ours."""
    try:
        yield
    except (StudyError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except OSError as error:
        raise StudyError(f"{name} cannot be read: {failure(error)}") from None
    except BaseException as error:  # A panic in a library written in Rust is no Exception.
        problem = f"cannot be read: {str(error).rstrip('.'):.200}. Is it complete?"
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            problem = "is not in one encoding throughout, or not in the one set. Save it as UTF-8."
        raise StudyError(f"{name} {problem}") from None


def find_encoding(sample: bytes, name: str) -> str:
    """What a byte order mark says; else UTF-8 if that is valid; else Windows-1252."""
    for encoding in ["utf-16"] if sample.startswith(UTF16_MARKS) else ["utf-8", "windows-1252"]:
        with suppress(UnicodeError):
            sample.decode(encoding)
            return encoding
    raise StudyError(f"{name} is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or set encoding.")


def extra(module: str, name: str, subject: str) -> Any:
    """A library that is installed only on request."""
    try:
        return import_module(module)
    except ImportError:
        raise StudyError(f'{subject}, which needs the {name} extra. Run: pip install ".[{name}]"') from None


def find_tables(folder: Path, source: Source) -> list[Path]:
    """The files to read, in name order and each once. A Delta table is its folder."""
    if source.path is None:
        return []
    with readable(source.path):
        found = matches(folder, source.path)
        tables = [table for path in found for table in (_tables_in(path) if path.is_dir() else [path])]
    if not tables:
        problem = "the folder holds no data" if found else "no such file"
        advice = "Paths are relative to the folder of study.yml."
        raise StudyError(
            f"{source.path}: {problem}. {advice if source.path.isprintable() else BACKSLASH_ADVICE}"
        )
    if lost := [path for path in tables if not (path.is_file() or path.is_dir())]:
        raise StudyError(f"{display_name(folder, lost[0])} is not a file, or is a link to one that has gone.")
    by_target = {path.resolve(): path for path in sorted(tables, reverse=True)}
    return sorted(by_target.values())


def find_files(folder: Path, source: Source) -> list[Path]:
    """Every file on which a source's rows depend."""
    tables = find_tables(folder, source)
    return [file for path in tables for file in (_delta_files(path) if path.is_dir() else [path])]


def display_name(folder: Path, path: Path) -> str:
    """A file's name within the study, which never reveals where the study is kept."""
    if path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts:
        return path.relative_to(folder).as_posix()
    return "/".join([*(part for part in path.parent.parts if "=" in part), path.name])


def partitions(name: str) -> dict[str, str | None]:
    """The columns that a file's folders give it, as in `year=2024/part-0.parquet`."""
    pairs = (part.split("=", 1) for part in name.split("/")[:-1] if "=" in part)
    return {unquote(key): None if value in _NULL_PARTITIONS else unquote(value) for key, value in pairs}


def matches(folder: Path, written: str) -> list[Path]:
    """A name that exists is never treated as a pattern, so a folder may be called `Pricing [2024]`."""
    base, rest = folder, list(Path(os.path.expanduser(written.replace("\\", "/"))).parts)  # noqa: PTH111
    while rest and os.path.lexists(base / rest[0]):
        base /= rest.pop(0)
    if not rest:
        return [base]
    pattern = "/".join(rest).replace("\0", " ")
    for reading in (pattern.replace("[", "[[]"), pattern):
        names = map(Path, glob.glob(reading, root_dir=base, recursive=True))  # noqa: PTH207
        if found := [base / name for name in names if not _is_scaffolding(name, rest)]:
            break
    # Beside files, a folder counts only if it is itself a table: `data/*` leaves `data/archive` alone.
    if any(path.is_file() for path in found):
        found = [path for path in found if not path.is_dir() or path.suffix == ".parquet"]
    _refuse_dead_files(*{parent for path in found for parent in path.parents})
    return found


def _is_scaffolding(name: Path, pattern: list[str]) -> bool:
    """Whether a wildcard has strayed onto what a writer leaves beside its data."""
    parts = name.parts[:-1] if name.suffix and not name.name.startswith("~$") else name.parts
    return any(is_hidden(part) and part not in pattern for part in parts)


def is_hidden(name: str) -> bool:
    """Spark's rule, which covers _SUCCESS and _temporary. Excel leaves ~$ files beside an open workbook."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _refuse_dead_files(*folders: Path) -> None:
    for folder in folders:
        if kinds := [kind for mark, kind in _VERSIONED.items() if any(folder.glob(mark))]:
            raise StudyError(
                f"{folder.name} is {kinds[0]} table, which keeps deleted rows in its files. For Delta, give "
                "the table's own folder. Export any other as Parquet, or read it with engine: spark."
            )


def _tables_in(folder: Path) -> list[Path]:
    """Where there is Parquet, the notes and manifests beside it are not data."""
    _refuse_dead_files(*folder.parents)
    found = list(_walk(folder, set()))
    return [path for path in found if not path.is_file() or is_parquet(path)] or found


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (folder / DELTA_LOG).is_dir():
        yield folder
    elif folder.resolve() not in seen:
        seen.add(folder.resolve())
        _refuse_dead_files(folder)
        for path in sorted(path for path in folder.iterdir() if not is_hidden(path.name)):
            yield from _walk(path, seen) if path.is_dir() else [path]


def is_parquet(path: Path) -> bool:
    """Hive and Athena write their parts with no extension."""
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" or path.suffix.lower() == ".parquet"


def open_delta(folder: Path) -> Any:
    with readable(f"{folder.name}: its Delta log"):
        return extra("deltalake", "delta", f"{folder.name} is a Delta table").DeltaTable(folder)


def _delta_files(folder: Path) -> list[Path]:
    """The log, the live files, and the marks of rows deleted from them."""
    live = [folder / unquote(name) for name in open_delta(folder).get_add_actions()["path"].to_pylist()]
    if lost := [path.name for path in live if not path.is_file()]:
        raise StudyError(f"{folder.name}: the Delta table lacks its file {lost[0]}. Copy the whole folder.")
    log = [path for path in (folder / DELTA_LOG).rglob("*") if path.suffix in (".json", ".parquet")]
    return sorted([*live, *log, *folder.rglob("deletion_vector_*.bin")])
