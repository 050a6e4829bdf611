"""What a check found, and how a stored file is compared with one that was made again."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from analysis.json_files import read_json
from analysis.store.hashing import hash_file
from analysis.store.stamp import flatten

RELATIVE, ABSOLUTE = 1e-7, 1e-9
_MOST_NAMED, _WORDS_QUOTED = 12, 8


@dataclass
class Verdict:
    differences: list[str] = field(default_factory=list)
    # What could not be made again, with the remedy.
    unchecked: list[str] = field(default_factory=list)
    # Other versions, rounding, and files that are no part of the edition. They do not fail the check.
    notes: list[str] = field(default_factory=list)
    edition: str | None = None

    @property
    def passed(self) -> bool:
        return not (self.differences or self.unchecked)

    @property
    def exit_status(self) -> int:
        return 1 if self.differences else 3 if self.unchecked else 0

    def __str__(self) -> str:
        subject = f"edition {self.edition}" if self.edition else "_results"
        endings = {
            0: f"Verified: {subject} was made again from its inputs, and matches.",
            1: f"Not verified: {subject} differs.",
            3: f"Not verified: no difference was found, but {subject} could not be made again in full.",
        }
        found = {"Note": self.notes, "Differs": self.differences, "Not checked": self.unchecked}
        lines = [f"{heading}: {line}." for heading, each in found.items() for line in each]
        return "\n".join([*lines, endings[self.exit_status]])

    def differ(self, *lines: str) -> None:
        self.differences = list(dict.fromkeys([*self.differences, *lines]))

    def leave_unchecked(self, line: str) -> None:
        self.unchecked = list(dict.fromkeys([*self.unchecked, line]))

    def note(self, *lines: str) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *lines]))

    def compare(self, place: str, recorded: dict[str, Any], fresh: dict[str, Any]) -> None:
        wrong, rounded = [], 0
        for name in recorded | fresh:
            was, now = recorded.get(name, "absent"), fresh.get(name, "absent")
            if was == now:
                continue
            kinds = {type(was), type(now)}
            if not kinds <= {int, float}:
                wrong.append(f"{place}, {name}: recorded {was}, recomputed {now}")
            elif float in kinds and math.isclose(was, now, rel_tol=RELATIVE, abs_tol=ABSOLUTE):
                rounded += 1
            else:
                wrong.append(
                    f"{place}, {name}: recorded {was:.10g}, recomputed {now:.10g} ({now - was:+.4g})"
                )
        self.differ(*wrong[:_MOST_NAMED])
        if len(wrong) > _MOST_NAMED:
            self.differ(f"{place}: {len(wrong) - _MOST_NAMED:,} more values differ")
        if rounded:
            self.note(
                f"{place}: {rounded:,} values differ only by rounding, within {RELATIVE:g} of their size"
            )

    def compare_files(self, name: str, stored: Path, fresh: Path, same_software: bool) -> None:
        """Bytes first. Where they differ: the values of a result, or the words of a page."""
        if not stored.is_file() or hash_file(stored) == hash_file(fresh):
            return
        try:
            values, words = _values(stored, fresh), [_words(stored), _words(fresh)]
        # Each library has errors of its own for a damaged file.
        except Exception:
            self.differ(f"{name} cannot be read")
            return
        if values[0] != values[1]:
            self.compare(name, *values)
        elif words[0] != words[1]:
            parting = next(at for at, (was, now) in enumerate(zip_longest(*words)) if was != now)
            said, expected = (" ".join(each[max(parting - 2, 0) :][:_WORDS_QUOTED]) for each in words)
            self.differ(f'{name} says "{said}", where the inputs give "{expected}"')
        elif same_software:
            self.differ(f"{name} is not the file that the inputs give")
        # A Parquet file names the version that wrote it, and has nothing but its values to check.
        elif stored.suffix != ".parquet":
            self.leave_unchecked(
                f"the look of {name}. Its words and figures match, but other software draws it otherwise. "
                "Install the recorded versions"
            )


def leaves(value: Any) -> dict[str, Any]:
    """Each single value in nested dictionaries and lists, by dotted name."""

    def numbered(item: Any) -> Any:
        if isinstance(item, list):
            item = {str(at + 1): each for at, each in enumerate(item)}
        return {key: numbered(each) for key, each in item.items()} if isinstance(item, dict) else item

    return flatten(numbered(value))


def _values(*paths: Path) -> list[dict[str, Any]]:
    """Of two results: every value of JSON files, or the cells in which tables differ."""
    import numpy as np
    import pandas as pd

    suffix = paths[0].suffix
    if suffix == ".json":
        return [leaves(read_json(path)) for path in paths]
    if suffix not in (".csv", ".parquet"):
        return [{}, {}]
    was, now = (
        pd.read_csv(p, dtype=str, na_filter=False) if suffix == ".csv" else pd.read_parquet(p) for p in paths
    )
    shapes = [{"rows": len(table), "columns": list(table)} for table in (was, now)]
    if shapes[0] != shapes[1]:
        return shapes
    cells = [table.astype(object).fillna("").to_numpy() for table in (was, now)]
    rows, columns = np.nonzero(cells[0] != cells[1])
    names = [f"{was.columns[column]} in row {row + 2}" for row, column in zip(rows, columns)]
    return [dict(zip(names, map(_as_number, each[rows, columns]))) for each in cells]


def _as_number(cell: Any) -> Any:
    with suppress(ValueError, TypeError):
        return int(cell) if str(cell).isdigit() else float(cell)
    return cell


def _words(path: Path) -> list[str]:
    """What a reader would read. A picture has none."""
    from bs4 import BeautifulSoup
    from pypdf import PdfReader
    from python_calamine import CalamineWorkbook

    if path.suffix == ".html":
        return BeautifulSoup(path.read_text("utf-8"), "html.parser").get_text(" ").split()
    if path.suffix == ".pdf":
        return " ".join(page.extract_text() for page in PdfReader(path).pages).split()
    if path.suffix == ".xlsx":
        book = CalamineWorkbook.from_path(path, load_merged_cells=False)  # type: ignore[call-arg]
        rows = [row for sheet in book.sheet_names for row in book.get_sheet_by_name(sheet).to_python()]
        return [f"{cell:.7g}" if isinstance(cell, float) else str(cell) for row in rows for cell in row]
    return []
