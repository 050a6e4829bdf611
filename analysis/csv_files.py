"""CSV files that load back unchanged, and are safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# A spreadsheet would run such text as a formula, so it gets an apostrophe, which loading takes off.
_FORMULA = r"'*(?:[=+@\t\r]|-.*[^\d.,])"
_TYPES = {"text": pa.string(), "integer": pa.int64(), "number": pa.float64(), "flag": pa.bool_()}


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
