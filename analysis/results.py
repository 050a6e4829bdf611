"""The shape of a study's results: one frozen answer for each question that its report asks.

Their tables are saved as CSV files that load back unchanged, and are safe to open in a spreadsheet.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args, get_type_hints

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from analysis.files import plain
from schemas.roles import Count, Private, Public, Role, Table

# A spreadsheet would run such text as a formula, so it gets an apostrophe, which loading takes off.
_FORMULA = r"'*(?:[=+@\t\r]|-.*[^\d.,])"
_TYPES = {"text": pa.string(), "integer": pa.int64(), "number": pa.float64(), "flag": pa.bool_()}


@dataclass(frozen=True)
class Answer:
    """Every field is `Annotated` with a role. A frame is stored as NAME.csv, and the rest in summary.json."""

    # The key of summary.json that holds its figures, if they are not at the top.
    stored_under: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        for name in roles_of(type(self)):
            object.__setattr__(self, name, _as_stored(getattr(self, name)))


def _as_stored(value: Any) -> Any:
    """So that results are the same whether fitted or loaded."""
    if isinstance(value, pd.DataFrame):
        labels = {name: "str" for name, kind in value.dtypes.items() if kind == "category"}
        return (value.astype(labels) if labels else value).reset_index(drop=True)
    return plain(value, keep_nan=True)


def roles_of(answer: type[Answer]) -> dict[str, Role]:
    hints = get_type_hints(answer, include_extras=True)
    roles = {each.name: getattr(hints[each.name], "__metadata__", [None])[0] for each in fields(answer)}
    if bare := [name for name, role in roles.items() if not isinstance(role, Role)]:
        raise TypeError(f"{answer.__name__}.{bare[0]} has no role: write Annotated[its type, its role]")
    return roles


@dataclass(frozen=True, kw_only=True)
class Results:
    """A field for each answer. `results.NAME` is also the table stored as NAME.csv."""

    model: dict[str, Any]

    @classmethod
    def questions(cls) -> dict[str, type[Answer]]:
        # A question that can go unanswered is typed `X | None`.
        kinds = {name: (*get_args(hint), hint)[0] for name, hint in get_type_hints(cls).items()}
        return {name: kind for name, kind in kinds.items() if issubclass(kind, Answer)}

    @property
    def summary(self) -> dict[str, Any]:
        """summary.json. The figures of a question with no answer are None."""
        summary: dict[str, Any] = {}
        for question, kind in self.questions().items():
            answer = getattr(self, question)
            names = [name for name, role in roles_of(kind).items() if not isinstance(role, Table)]
            figures = {name: getattr(answer, name, None) for name in names}
            summary |= {kind.stored_under: answer and figures} if kind.stored_under else figures
        return summary

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables of a question with no answer have no rows."""
        return {
            name: getattr(answer, name) if (answer := getattr(self, question)) else _no_rows(role)
            for question, kind in self.questions().items()
            for name, role in roles_of(kind).items()
            if isinstance(role, Table)
        }

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or hasattr(type(self), name) or name not in (tables := self.tables):
            raise AttributeError(f"{type(self).__name__} has no answer or table '{name}'")
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]


def _no_rows(table: Table) -> pd.DataFrame:
    return pd.DataFrame(columns=list(table.columns))


def reconciliation_of(quantity: Role) -> Table:
    """A line of few people is withheld, however many rows they have, and so is the total of the lines."""
    columns = {
        "line": Public("What became of them"),
        "fewest_people": Count(
            "Its people; for Read, those of the smallest line in which some have several rows"
        ),
        "people": Count("The members or policies whose rows they are", of="fewest_people"),
        "rows": Count("Rows", of="people"),
        "quantity": replace(quantity, of="people"),
    }
    return Table("What became of the rows that were read", columns)


Excluded = Annotated[
    pd.DataFrame,
    Table(
        "Each fault in a row that was excluded",
        {name: Private(f"The {name}") for name in ("file", "row", "column", "reason", "value")},
        shown="never",
    ),
]


def _kind(values: pa.DataType) -> str:
    tests = {"integer": pa.types.is_integer, "number": pa.types.is_floating, "flag": pa.types.is_boolean}
    return next((kind for kind, test in tests.items() if test(values)), "text")


def write_csv(frame: pd.DataFrame, path: Path) -> dict[str, str]:
    """Returns each column's kind, which CSV does not record."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    kinds = {field.name: _kind(field.type) for field in table.schema}

    def as_data(text: Any) -> Any:
        return pc.replace_substring_regex(text.cast(pa.string()), f"(?s)^({_FORMULA})", r"'\1")

    columns = [as_data(table[name]) if kind == "text" else table[name] for name, kind in kinds.items()]
    names = as_data(pa.array(list(kinds), pa.string())).to_pylist()
    with path.open("wb") as file:
        file.write(pd.DataFrame(columns=names).to_csv(index=False, lineterminator="\n").encode())
        pyarrow.csv.write_csv(pa.table(columns, names), file, pyarrow.csv.WriteOptions(include_header=False))
    return kinds


def read_csv(path: Path, kinds: dict[str, str]) -> pd.DataFrame:
    options = pyarrow.csv.ConvertOptions(
        column_types={name: _TYPES[kind] for name, kind in kinds.items()},
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    table = pyarrow.csv.read_csv(path, None, pyarrow.csv.ParseOptions(newlines_in_values=True), options)
    columns = [
        pc.replace_substring_regex(values, f"(?s)^'({_FORMULA})", r"\1")
        if values.type == pa.string()
        else values
        for values in table.columns
    ]
    return pa.table(columns, list(kinds)).to_pandas()
