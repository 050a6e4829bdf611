"""JSON files, each marked with the format that it was stored in."""

import json
import math
from pathlib import Path
from typing import Any

from analysis.errors import StudyError

FORMAT = 3


def plain(value: Any, keep_nan: bool = False) -> Any:
    """NumPy's values as Python's, tuples as lists, and what is not a finite number as None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: plain(item, keep_nan) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, keep_nan) for item in value]
    return value if keep_nan or not isinstance(value, float) or math.isfinite(value) else None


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
