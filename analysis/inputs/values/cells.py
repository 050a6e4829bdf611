"""One batch of cells to one validated frame. Every input and both engines come through here."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrors
from pandera.pandas import DataFrameSchema

from analysis.inputs.files.formats import FAULT, ROW, readable
from analysis.inputs.files.stored_types import flat
from analysis.inputs.ledger import PERSON_COLUMNS, READ, Ledger, exact_sum, to_units
from analysis.inputs.values.dates import instants_as_days
from analysis.inputs.values.plan import Plan
from analysis.inputs.values.text import BLANK_WORDS, as_ids, as_labels, as_text, error_cells

# Optional columns whose names a file may well use for something else.
_COMMON_NAMES = {"version", "paid_date", "risk_score"}
_UNREADABLE = {
    "date": "is not a date in the column's format. Mend it, or set date_format.",
    "money": "is not an amount",
    "number": "is not a number",
    "id": "is a spreadsheet error",
    "label": "is a spreadsheet error",
}


def _unreadable(plan: Plan, column: str) -> str:
    reason = _UNREADABLE[plan.kind(column)]
    if column in _COMMON_NAMES and column not in plan.source.columns:
        return f"{reason.removesuffix('.')}. If the column means something else, set ignore: [{column}]."
    return reason


def is_typed(values: pa.Array | pa.ChunkedArray | pa.Field, kind: str) -> bool:
    """Whether the file itself says what these values are, so that there is no text to interpret."""
    if kind == "date":
        return bool(pa.types.is_date(values.type) or pa.types.is_timestamp(values.type))
    return any(test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _parse_cells(plan: Plan, values: pa.Array, at: int, kind: str) -> tuple[pa.Array, pa.Array | None]:
    """Dates or numbers, and which cells held something else."""
    if is_typed(values, kind):
        if kind != "date":
            return values.cast(pa.float64(), safe=False), None
        place = f"{plan.name}, column {plan.header[at]}"
        return instants_as_days(values, plan.source.time_zone, place), None
    text = as_text(values)
    parsed = plan.formats[at].parse(text)
    if parsed.null_count == text.null_count:
        return parsed, None
    return parsed, pc.and_not(pc.and_(parsed.is_null(), text.is_valid()), pc.is_in(text, BLANK_WORDS))


def _parse_column(plan: Plan, cells: pa.Table, column: str) -> tuple[pd.Series, np.ndarray]:
    kind, spots, nothing = plan.kind(column), plan.positions[column], np.empty(0, int)
    if kind in ("id", "label"):
        raw = plan.raw(cells, column)
        text = as_ids(raw) if kind == "id" else as_labels(raw)
        pieces = [as_text(cells[str(at)]) for at in spots] if len(spots) > 1 else [text]
        errors = np.flatnonzero(reduce(np.logical_or, map(error_cells, pieces)))
        return pd.Series(text, dtype="str" if kind == "id" else None, copy=False), errors
    if column in plan.source.constants:
        parts = [_parse_cells(plan, plan.raw(cells, column), spots[0], kind)]
    else:
        parts = [_parse_cells(plan, flat(cells[str(at)]), at, kind) for at in spots]
    values = parts[0][0]
    if len(parts) > 1:
        # In a sum of columns a blank adds nothing.
        values = reduce(pc.add, [part.fill_null(0.0) for part, _ in parts])
    if kind == "money" and plan.negate:
        values = pc.multiply(values, plan.signs(cells))
    wrong = [np.flatnonzero(mask) for _, mask in parts if mask is not None]
    array = values.cast(pa.timestamp("s")) if kind == "date" else values
    column_values = pd.Series(array.to_numpy(zero_copy_only=False), copy=False)
    return column_values, np.unique(np.concatenate([nothing, *wrong]))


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


def with_columns(frame: pd.DataFrame, **columns: np.ndarray) -> pd.DataFrame:
    """Like `assign`, which would copy each array."""
    return frame.assign(**{name: pd.Series(new, frame.index, copy=False) for name, new in columns.items()})


Quantity = Callable[[pd.DataFrame], np.ndarray]


def no_quantity(frame: pd.DataFrame) -> np.ndarray:
    return np.zeros(len(frame), np.int64)


def money(frame: pd.DataFrame) -> np.ndarray:
    return to_units(frame["allowed"])


def clean(plan: Plan, cells: pa.Table, ledger: Ledger, quantity: Quantity) -> pd.DataFrame:
    """The batch's valid rows, with `row` and `units` (its quantity) added. The rest go to the ledger."""
    ledger.seen[plan.name, plan.entry] += len(cells)
    with readable(plan.name):
        cells = plan.selected(cells)
        parsed = {column: _parse_column(plan, cells, column) for column in plan.positions}
    ledger.selected[plan.name, plan.entry] += len(cells)
    frame = pd.DataFrame({column: values for column, (values, _) in parsed.items()}, copy=False)
    failures = [(c, _unreadable(plan, c), wrong) for c, (_, wrong) in parsed.items() if len(wrong)]
    failures += [
        (column, reason, np.setdiff1d(rows, parsed[column][1]))
        for column, reason, rows in _schema_failures(plan.schema, frame)
    ]
    if cells[FAULT].null_count < len(cells):
        faults = cells[FAULT].to_pandas().dropna()
        failures = [(column, reason, np.setdiff1d(rows, faults.index)) for column, reason, rows in failures]
        failures += [("", fault, group.index.to_numpy()) for fault, group in faults.groupby(faults)]
    frame = with_columns(frame, row=cells[ROW].to_numpy(), units=quantity(frame))
    ledger.add(READ, len(frame), exact_sum(frame["units"].to_numpy()))
    if not failures:
        return frame
    invalid = [
        frame.filter(["row", "units", *PERSON_COLUMNS])
        .loc[rows]
        .assign(
            column=column,
            reason=reason,
            value=as_text(plan.raw(cells.take(rows), column or [*parsed][0])).fill_null("").to_pylist(),
        )
        for column, reason, rows in failures
    ]
    ledger.reject(pd.concat(invalid).assign(file=plan.name, exclude=plan.source.on_invalid == "exclude"))
    return frame.drop(index=np.concatenate([rows for _, _, rows in failures])).reset_index(drop=True)
