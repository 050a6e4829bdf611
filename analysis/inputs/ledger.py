"""What became of every row: the problems found, the rows excluded and the reconciliation."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.values import hash_ids

# Money is summed in whole millionths, so that no total depends on row order or threads.
UNITS = 1_000_000
READ, USED, OUTSIDE = "Read", "Used", "Outside the period"
UNSELECTED = "Not selected by the study, and not valued"
INVALID_COLUMNS = ["file", "row", "column", "reason", "value"]
# The first of these that a row has says whose it is.
PERSON_COLUMNS = ["member_id", "life_id", "policy_id"]
_SHOWN, _HELD_BATCHES = 3, 16


def to_units(amounts: pd.Series) -> np.ndarray:
    values = amounts.to_numpy(float)
    units = np.where((values > -1e12) & (values < 1e12), values, 0)
    units *= UNITS
    return np.rint(units, out=units).astype(np.int64)


def exact_sum(units: np.ndarray) -> int:
    """In two halves, since a large book's total can pass 64 bits."""
    return (int((units >> 32).sum()) << 32) + int((units & 0xFFFFFFFF).sum())


def people_of(rows: pd.DataFrame) -> np.ndarray:
    """A number for each row's person. Where no column names people, each row is one."""
    ids = [rows[name] for name in PERSON_COLUMNS if name in rows]
    return hash_ids(reduce(pd.Series.fillna, ids)) if ids else rows["row"].to_numpy(np.int64)


@dataclass
class Ledger:
    """Counts rows, and one quantity such as money or claims, by what became of them."""

    rows: Counter[str] = field(default_factory=Counter)
    quantity: Counter[str] = field(default_factory=Counter)
    # Whose rows they are, as batches of `people_of`.
    people: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    # Rows seen, by file and by the source entry that read it.
    seen: Counter[tuple[str, int]] = field(default_factory=Counter)
    problems: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    examples: list[pd.DataFrame] = field(default_factory=list)
    # Units added by summing an amount that every line of its claim repeats.
    summed_repeats: int = 0
    # By month: the claims whose lines differ in amount, and those of them that have every line twice.
    itemised: Counter[str] = field(default_factory=Counter)
    doubled: Counter[str] = field(default_factory=Counter)
    excluded: list[pd.DataFrame] = field(default_factory=list)

    def add(self, line: str, rows: int, units: int, *people: np.ndarray) -> None:
        self.rows[line] += rows
        self.quantity[line] += units
        self.people[line] += people
        if len(self.people[line]) > _HELD_BATCHES:
            self.people[line] = [self.people_on(line)]

    def people_on(self, *lines: str) -> np.ndarray:
        """Each once. Sorting is many times quicker than NumPy's `unique`."""
        batches = [batch for line in lines for batch in self.people[line]]
        people = np.sort(np.concatenate([np.empty(0, np.int64), *batches]))
        return people[np.diff(people, prepend=people[:1] - 1) != 0]

    def count(self, line: str, rows: pd.DataFrame) -> None:
        self.add(line, len(rows), exact_sum(rows["units"].to_numpy()), people_of(rows))

    def reject(self, invalid: pd.DataFrame) -> None:
        """Invalid rows have INVALID_COLUMNS, `exclude`, `units` and their ids. The index tells rows apart."""
        for key, group in invalid[~invalid["exclude"]].groupby(["file", "column", "reason"], sort=False):
            self.problems[key] += len(group)
            self.examples.append(group.nsmallest(_SHOWN, "row"))
        left_out = invalid[invalid["exclude"]]
        if len(left_out):
            self.excluded.append(left_out[INVALID_COLUMNS])
            once = left_out[~left_out.index.duplicated()]
            for (column, reason), group in once.groupby(["column", "reason"]):
                subject = column.replace("_", " ") or "row"
                self.count(f"Excluded: {subject} {reason.split('. ')[0]}", group)

    def merge(self, other: "Ledger") -> None:
        for line, rows in other.rows.items():
            self.add(line, rows, other.quantity[line], *other.people[line])
        for name in ("seen", "problems", "itemised", "doubled"):
            getattr(self, name).update(getattr(other, name))
        self.summed_repeats += other.summed_repeats
        self.examples += other.examples
        self.excluded += other.excluded

    def messages(self) -> list[str]:
        lines = []
        shown = pd.concat([pd.DataFrame(columns=INVALID_COLUMNS), *self.examples])
        for (file, column, reason), found in shown.groupby(["file", "column", "reason"]):
            count, (reason, _, remedy) = self.problems[file, column, reason], reason.partition(". ")
            examples = ", ".join(
                " ".join([f"row {row}"] * bool(row) + [f"({value!r:.60})"] * bool(value))
                for row, value in sorted(zip(found["row"], found["value"]))[:_SHOWN]
            )
            what = f"column {column}: the value {reason} in" if column else f"the row {reason}, in"
            rows = "1 row" if count == 1 else f"{count:,} rows"
            lines.append(f"{file}, {what} {rows}{': ' if examples else ''}{examples}. {remedy}".strip())
        return lines

    def stop_on_problems(self) -> None:
        if self.problems:
            raise StudyError(*self.messages())

    def file_rows(self) -> dict[str, int]:
        return {file: count for (file, _), count in sorted(self.seen.items())}

    def excluded_rows(self) -> pd.DataFrame:
        rows = pd.concat(self.excluded or [pd.DataFrame(columns=INVALID_COLUMNS)])
        return rows.astype({"file": "str", "reason": "str"}).sort_values(INVALID_COLUMNS, ignore_index=True)

    def reconciliation(self, per_unit: int) -> pd.DataFrame:
        """Read first, used last, and the run stops unless the lines between account for the difference."""
        rows = +self.rows
        lines = [READ, *sorted(set(rows) - {READ, USED, OUTSIDE}), OUTSIDE, USED]
        for counter in (rows, self.quantity):
            if counter[READ] != sum(counter[line] for line in lines[1:]):
                raise RuntimeError(f"the reconciliation does not balance: {dict(counter)}")
        table = pd.DataFrame({"line": lines, "rows": [rows[line] for line in lines]})
        table["quantity"] = [self.quantity[line] / per_unit for line in lines]
        people = [self.people_on(*lines), *map(self.people_on, lines[1:])]
        table["people"] = table["fewest_people"] = list(map(len, people))
        # The first line less the others would give back the many rows of a few people.
        with_several_rows = table["people"][table["rows"] > table["people"]]
        table.loc[0, "fewest_people"] = min(with_several_rows, default=rows[READ])
        return table
