"""What a check found, and how recorded figures are compared with recomputed ones."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from analysis.csv_files import read_csv
from analysis.errors import StudyError
from analysis.store.compute import RECORD
from analysis.store.hashing import altered, files_in, hash_file, read_json
from analysis.store.stamp import flatten
from analysis.store.workspace import RESULTS

RELATIVE, ABSOLUTE = 1e-7, 1e-9
_MOST_NAMED = 12


@dataclass
class Verdict:
    differences: list[str] = field(default_factory=list)
    # Another release, other versions, and rounding within the tolerance. They do not fail the check.
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.differences

    def differ(self, *lines: str) -> None:
        self.differences += [line for line in lines if line not in self.differences]

    def note(self, *lines: str) -> None:
        self.notes += [line for line in lines if line not in self.notes]

    def compare(self, place: str, recorded: dict[str, Any], fresh: dict[str, Any]) -> None:
        wrong, rounded = [], 0
        for name in recorded | fresh:
            was, now = recorded.get(name, "absent"), fresh.get(name, "absent")
            if was == now:
                continue
            if not (is_number(was) and is_number(now)):
                wrong.append(f"{place}, {name}: recorded {was}, recomputed {now}")
            elif math.isclose(was, now, rel_tol=RELATIVE, abs_tol=ABSOLUTE):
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


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def check_results(
    verdict: Verdict, report: str, hashes: dict[str, str], stored: Path, fresh: Path, same_release: bool
) -> None:
    """Another release may have stored other files and columns. Those that both have are compared."""
    own = {name: known for name, known in hashes.items() if name.startswith(f"{report}/")}
    verdict.differ(
        *(f"{RESULTS}/{name} was edited or removed after it was written" for name in altered(stored, own))
    )
    for name, path in files_in(fresh / report).items():
        kept, place = stored / report / name, f"{report}/{name}"
        if name == RECORD or (name == "columns.json" and not same_release):
            continue
        if same_release and place not in own:
            verdict.differ(f"{RESULTS}/{place} was not recorded")
        if kept.is_file() and hash_file(kept) != hash_file(path):
            try:
                was, now = (_leaves if path.suffix == ".json" else _differing_cells)(kept, path, same_release)
                verdict.compare(place, was, now)
            except (StudyError, ValueError, KeyError):
                verdict.differ(f"{place} has other columns or types than the recomputed one")


def _differing_cells(recorded: Path, fresh: Path, whole: bool) -> list[dict[str, Any]]:
    was, now = (
        read_csv(path, read_json(path.parent / "columns.json")["tables"][path.stem])
        for path in (recorded, fresh)
    )
    if len(was) != len(now):
        return [{"rows": len(was)}, {"rows": len(now)}]
    if not whole:
        was, now = was.align(now, join="inner", axis=1)
    rows, columns = np.nonzero(((was != now) & ~(was.isna() & now.isna())).to_numpy())
    names = [f"{was.columns[column]} in row {row + 2}" for row, column in zip(rows, columns)]
    return [dict(zip(names, table.to_numpy(object)[rows, columns])) for table in (was, now)]


def _leaves(recorded: Path, fresh: Path, whole: bool) -> list[dict[str, Any]]:
    def numbered(item: Any) -> Any:
        if isinstance(item, list):
            item = {str(at + 1): each for at, each in enumerate(item)}
        return {key: numbered(each) for key, each in item.items()} if isinstance(item, dict) else item

    was, now = (flatten(numbered(read_json(path) | {"format": None})) for path in (recorded, fresh))
    return [was, now] if whole else [{key: side[key] for key in was if key in now} for side in (was, now)]
