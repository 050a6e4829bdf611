"""One batch of cells to one validated frame. Every input and both engines come through here."""

import fnmatch
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrors
from pandera.pandas import DataFrameSchema

from analysis.inputs.files.formats import FAULT, ROW, flat
from analysis.inputs.ledger import READ, Ledger, to_units
from analysis.inputs.values.dates import DateFormat
from analysis.inputs.values.numbers import NumberFormat
from schemas.fields import fold
from schemas.source import Source

# Pandera imports pandas-on-Spark whenever Spark is installed. Nothing here uses it.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
_PADDING = " \t\r\n\0\xa0\u200b\u3000\ufeff"
_BLANK_WORDS = pa.array(["NA", "N/A", "n/a", "NULL", "null", "NaT", "NaN", "nan", "None", ".", r"\N"])
_NOTHING = pa.scalar(None, pa.string())
_UNREADABLE = {
    "date": "is not a date in the column's format. Mend it, or set date_format.",
    "money": "is not an amount",
    "number": "is not a number",
}


def as_text(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, with null for a blank. A whole number is the same text however it was stored."""
    values = flat(values)
    if pa.types.is_dictionary(values.type):
        return as_text(values.dictionary).take(values.indices)
    if pa.types.is_integer(values.type):
        return values.cast(pa.string())
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values.cast(pa.float64()))
        whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
        integers = values.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, integers, values.cast(pa.string()))
    text = values.cast(pa.string())
    # As signed bytes, everything that could be padding is at most a space.
    if np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" "):
        text = pc.utf8_trim(text, _PADDING)
    blank = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(blank, _NOTHING, text) if pc.any(blank).as_py() else text


def _as_labels(values: pa.Array) -> pd.Categorical:
    """Each distinct value is tidied once."""
    coded = values.dictionary_encode()
    used = coded.indices.dictionary_encode()
    names = as_text(coded.dictionary).take(used.dictionary).dictionary_encode()
    codes = names.indices.take(used.indices).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(codes, names.dictionary.to_pandas())


def is_typed(values: pa.Array | pa.ChunkedArray, kind: str) -> bool:
    """Whether the file itself says what these values are, so that there is no text to interpret."""
    if kind == "date":
        return bool(pa.types.is_date(values.type) or pa.types.is_timestamp(values.type))
    return any(test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def matcher(patterns: list[str]) -> Callable[[str], bool]:
    """Codes match in any case, and `*` stands for any run of characters."""
    escaped = [re.sub(r"([\[?])", r"[\1]", fold(pattern)) for pattern in patterns if "*" in pattern]
    wild = re.compile("|".join(map(fnmatch.translate, escaped)) or "(?!)")
    exact = {fold(pattern) for pattern in patterns}
    return lambda value: fold(value) in exact or bool(wild.match(fold(value)))


def _matches(values: pa.Array, patterns: list[str]) -> np.ndarray:
    labels, test = _as_labels(values), matcher(patterns)
    # A blank has code -1, so it comes last.
    return np.array([test(value) for value in [*labels.categories, ""]])[labels.codes]


@dataclass(frozen=True)
class Plan:
    """How one file's cells become our columns. Cells are named by their position in the header."""

    name: str
    entry: int
    source: Source
    schema: DataFrameSchema
    header: list[str]
    positions: dict[str, list[int]]
    filters: list[tuple[int, list[str], bool]]
    formats: dict[int, DateFormat | NumberFormat] = field(default_factory=dict)

    def kind(self, column: str) -> str:
        return str(self.schema.columns[column].metadata["kind"])

    def spots(self, *kinds: str) -> dict[int, str]:
        """Our column at each position that is of one of these kinds."""
        return {at: ours for ours, ats in self.positions.items() if self.kind(ours) in kinds for at in ats}

    def columns_read(self) -> dict[int, str]:
        """The kind of each position that is needed."""
        kinds = {at: self.kind(column) for column, spots in self.positions.items() for at in spots if at >= 0}
        return dict(sorted(({at: "filter" for at, _, _ in self.filters} | kinds).items()))

    def selected(self, cells: pa.Table) -> pa.Table:
        for at, patterns, keep in self.filters:
            cells = cells.filter(_matches(flat(cells[str(at)]), patterns) == keep)
        return cells

    def raw(self, cells: pa.Table, column: str) -> pa.Array:
        """A column's constant, its cells as stored, or the text of its several cells joined."""
        if column in self.source.constants:
            return pa.repeat(self.source.constants[column], len(cells))
        parts = [flat(cells[str(at)]) for at in self.positions[column]]
        return pc.binary_join_element_wise(*map(as_text, parts), " | ") if len(parts) > 1 else parts[0]


def _parse_cells(plan: Plan, values: pa.Array, at: int, kind: str) -> tuple[pa.Array, pa.Array | None]:
    """Dates or numbers, and which cells held something else."""
    if is_typed(values, kind):
        if kind != "date":
            return values.cast(pa.float64(), safe=False), None
        local = pc.local_timestamp(values) if getattr(values.type, "tz", None) else values
        return local.cast(pa.date32(), safe=False), None
    text = as_text(values)
    parsed = plan.formats[at].parse(text)
    if parsed.null_count == text.null_count:
        return parsed, None
    return parsed, pc.and_not(pc.and_(parsed.is_null(), text.is_valid()), pc.is_in(text, _BLANK_WORDS))


def _parse_column(plan: Plan, cells: pa.Table, column: str) -> tuple[pd.Series, np.ndarray]:
    kind, nothing = plan.kind(column), np.empty(0, int)
    if kind == "id":
        text = as_text(plan.raw(cells, column))
        letters = text.buffers()[2].to_pybytes()
        if not letters.isascii():
            text = pc.utf8_normalize(text, "NFC")
        if b"." in letters:
            # An integer id that passed through a float column.
            text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
        return pd.Series(text, dtype="str"), nothing
    if kind == "label":
        return pd.Series(_as_labels(plan.raw(cells, column))), nothing
    spots = plan.positions[column]
    stored = [plan.raw(cells, column)] if len(spots) == 1 else [flat(cells[str(at)]) for at in spots]
    parts = [_parse_cells(plan, values, at, kind) for values, at in zip(stored, spots)]
    # In a sum of columns a blank adds nothing.
    values = reduce(pc.add, [part.fill_null(0.0) for part, _ in parts]) if len(parts) > 1 else parts[0][0]
    wrong = [np.flatnonzero(mask) for _, mask in parts if mask is not None]
    array = values.cast(pa.timestamp("s")) if kind == "date" else values
    return pd.Series(array.to_numpy(zero_copy_only=False)), np.unique(np.concatenate([nothing, *wrong]))


def _failure(error: Any) -> tuple[str, str, np.ndarray]:
    if error.check == "not_nullable":
        return error.schema.name, "is blank", error.failure_cases["index"].to_numpy()
    column = error.check.name if isinstance(error.schema, DataFrameSchema) else error.schema.name
    return column, error.check.error, error.check_output.index[~error.check_output.to_numpy(bool)].to_numpy()


def _schema_failures(schema: DataFrameSchema, frame: pd.DataFrame) -> list[tuple[str, str, np.ndarray]]:
    # Set here because environment variables could otherwise switch the checks off.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(frame, lazy=True, inplace=True)
        except SchemaErrors as errors:
            return [_failure(error) for error in errors.schema_errors]
    return []


Quantity = Callable[[pd.DataFrame], np.ndarray]


def no_quantity(frame: pd.DataFrame) -> np.ndarray:
    return np.zeros(len(frame), np.int64)


def money(frame: pd.DataFrame) -> np.ndarray:
    return to_units(frame["allowed"])


def clean(plan: Plan, cells: pa.Table, ledger: Ledger, quantity: Quantity) -> pd.DataFrame:
    """The batch's valid rows, with `row` and `units` (its quantity) added. The rest go to the ledger."""
    ledger.seen[plan.name, plan.entry] += len(cells)
    cells = plan.selected(cells)
    ledger.selected[plan.name, plan.entry] += len(cells)
    parsed = {column: _parse_column(plan, cells, column) for column in plan.positions}
    frame = pd.DataFrame({column: values for column, (values, _) in parsed.items()}, copy=False)
    failures = [(c, _UNREADABLE[plan.kind(c)], wrong) for c, (_, wrong) in parsed.items() if len(wrong)]
    failures += [
        (column, reason, np.setdiff1d(rows, parsed[column][1]))
        for column, reason, rows in _schema_failures(plan.schema, frame)
    ]
    if cells[FAULT].null_count < len(cells):
        faults = cells[FAULT].to_pandas().dropna()
        failures = [(column, reason, np.setdiff1d(rows, faults.index)) for column, reason, rows in failures]
        failures += [("", fault, group.index.to_numpy()) for fault, group in faults.groupby(faults)]
    frame["row"], frame["units"] = cells[ROW].to_numpy(), quantity(frame)
    ledger.count(READ, frame["units"].to_numpy())
    if not failures:
        return frame
    invalid = [
        frame.loc[rows, ["row", "units"]].assign(
            column=column,
            reason=reason,
            value=as_text(plan.raw(cells.take(rows), column or [*parsed][0])).fill_null("").to_pylist(),
        )
        for column, reason, rows in failures
    ]
    ledger.reject(pd.concat(invalid).assign(file=plan.name, exclude=plan.source.on_invalid == "exclude"))
    return frame.drop(index=np.concatenate([rows for _, _, rows in failures])).reset_index(drop=True)
