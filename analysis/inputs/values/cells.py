"""How a file's cells become our columns, and one batch of them a frame that pandera has checked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors
from pandera.pandas import Check, DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs.files.formats import FAULT, ROW, UNCALCULATED, flat, readable
from analysis.inputs.ledger import PERSON_COLUMNS, READ, UNSELECTED, Ledger, exact_sum, to_units
from analysis.inputs.values.dates import DateFormat, instants_as_days
from analysis.inputs.values.text import (
    BLANK_WORDS,
    NumberFormat,
    as_ids,
    as_labels,
    as_text,
    error_cells,
    matcher,
    refuse_lost_zeros,
)
from schemas.source import Source
from schemas.tables import ROW_BY_ROW

# Optional columns whose names a file may well use for something else.
_COMMON_NAMES = {"version", "paid_date", "risk_score", "line_number", "count", "multiple"}
_UNREADABLE = {
    "date": "is not a date in the column's format. Mend it, or set date_format.",
    "money": "is not an amount",
    "number": "is not a number",
    "id": "is a spreadsheet error",
    "label": "is a spreadsheet error",
}
_NO_RESULT = "is a formula that was never calculated. Open the workbook in Excel, and save it."
# The column (blank for the row as a whole), the reason, and the positions of the rows.
Failure = tuple[str, str, np.ndarray]
Quantity = Callable[[pd.DataFrame], np.ndarray]


class Rule(NamedTuple):
    """The cell at a position is one of some codes, or (if not `wanted`) is none of them."""

    at: int
    codes: list[str]
    wanted: bool = True


@dataclass(frozen=True)
class Plan:
    """Cells are named by their position in the header."""

    name: str
    entry: int
    source: Source
    schema: DataFrameSchema
    header: list[str]
    positions: dict[str, list[int]]
    filters: list[Rule]
    negate: list[Rule] = field(default_factory=list)
    # Entries that read the same cells of this file before. Their rows are not read again.
    earlier: list["Plan"] = field(default_factory=list)
    # Each entry's filters for this file, if this is the first of them.
    every_filter: list[list[Rule]] = field(default_factory=list)
    # The same for the files of one export.
    load: int = 0
    # The `row`, `column` and `reason` of each failed check, where the whole input was checked at once.
    failures: pd.DataFrame | None = None
    formats: dict[int, DateFormat | NumberFormat] = field(default_factory=dict)

    def kind(self, column: str) -> str:
        return str(self.schema.columns[column].metadata["kind"])

    def spots(self, *kinds: str) -> dict[int, str]:
        """Our column at each position that is of one of these kinds."""
        return {at: ours for ours, ats in self.positions.items() if self.kind(ours) in kinds for at in ats}

    def columns_read(self) -> dict[int, str]:
        """The kind of each position that is needed."""
        rules = chain(self.filters, self.negate, *self.every_filter, *(plan.filters for plan in self.earlier))
        kinds = {rule.at: "filter" for rule in rules}
        # A cell that serves twice is read for the use that asks more of it.
        for kind in ("label", "id", "date", "number", "money"):
            kinds |= {at: kind for at in self.spots(kind) if at >= 0}
        return dict(sorted(kinds.items()))

    def reads_like(self, other: "Plan") -> bool:
        apart = {"path", "where", "where_not"}
        return self.source.model_dump(exclude=apart) == other.source.model_dump(exclude=apart)

    def selected(self, cells: pa.Table) -> pa.Table:
        """The rows that the study wants. One that an error cell leaves undecided stays, with a fault."""
        if not (self.filters or self.negate or self.earlier):
            return cells
        self._refuse_lost_zeros(cells)
        keep = _holds(cells, self.filters)
        for plan in self.earlier:
            taken = keep & _holds(cells, plan.filters)
            if taken.any() and not self.reads_like(plan):
                raise StudyError(
                    f"{self.name}: entries {plan.entry + 1} and {self.entry + 1} of {self.schema.name} in "
                    "study.yml would count the same rows twice. Keep them apart with path or where."
                )
            keep &= ~taken
        cells = cells if keep.all() else cells.filter(keep)
        for rule in (*self.filters, *self.negate):
            if (wrong := error_cells(as_labels(flat(cells[str(rule.at)])))).any():
                fault = f"has a spreadsheet error under {self.header[rule.at].strip()}"
                faults = pc.if_else(wrong, fault, cells[FAULT])
                cells = cells.set_column(cells.column_names.index(FAULT), FAULT, faults)
        return cells

    def _refuse_lost_zeros(self, cells: pa.Table) -> None:
        rules = [*self.negate, *chain(*self.every_filter)]
        for at in {rule.at for rule in rules}:
            named = [code for rule in rules if rule.at == at for code in rule.codes]
            values = as_labels(flat(cells[str(at)])).categories
            refuse_lost_zeros(f"{self.name}, column {self.header[at].strip()}", values, named)

    def unselected(self, cells: pa.Table) -> pa.Table:
        """The rows that no entry of the study wants."""
        if not (self.every_filter and all(self.every_filter)):
            return cells[:0]
        return cells.filter(~np.any([_holds(cells, rules) for rules in self.every_filter], axis=0))

    def signs(self, cells: pa.Table) -> np.ndarray:
        """-1 for the rows that `negate` names, else 1."""
        return np.where(_holds(cells, self.negate), -1.0, 1.0)

    def raw(self, cells: pa.Table, column: str) -> pa.Array:
        """A column's constant, its cells as stored, or the text of its several cells joined."""
        if column in self.source.constants:
            return pa.repeat(self.source.constants[column], len(cells))
        parts = [flat(cells[str(at)]) for at in self.positions[column]]
        return pc.binary_join_element_wise(*map(as_text, parts), " | ") if len(parts) > 1 else parts[0]


def _holds(cells: pa.Table, rules: list[Rule]) -> np.ndarray:
    """The rows that break none of the rules."""
    holds = np.ones(len(cells), bool)
    for at, codes, wanted in rules:
        labels, test = as_labels(flat(cells[str(at)])), matcher(codes)
        # A blank has code -1, so it comes last.
        matches = np.array([test(value) for value in [*labels.categories, ""]])[labels.codes]
        holds &= (matches == wanted) | error_cells(labels)
    return holds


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


def _is_row_by_row(check: Check) -> bool:
    built_in = (
        check.statistics and Check.is_builtin_check(str(check.name)) and check.name != "unique_values_eq"
    )
    return not check.groupby and bool(built_in or check.element_wise or check.description == ROW_BY_ROW)


def needs_whole_table(schema: DataFrameSchema) -> bool:
    """Whether some row's verdict may depend on other rows, so that batches cannot be checked apart."""
    owners = [schema, *schema.columns.values()]
    return any(owner.unique or not all(map(_is_row_by_row, owner.checks)) for owner in owners)


def _reason(check: Check) -> str:
    """An `error` reads on from "the value". pandera's own is a formula, such as less_than(5)."""
    if check.error and not check.error.startswith(f"{check.name}("):
        return check.error
    name = check.error or check.title or check.name
    return "fails a check in the schema" if name in (None, "<lambda>") else f"fails the check {name}"


def _failure(schema: DataFrameSchema, frame: pd.DataFrame, error: SchemaError) -> Failure:
    is_table, check, code = isinstance(error.schema, DataFrameSchema), error.check, error.reason_code
    column = getattr(check, "name", "") if is_table else error.schema.name
    column = column if column in frame else ""
    place = schema.name + f", column {column}" * bool(column)
    if code == SchemaErrorReason.SERIES_CONTAINS_NULLS:
        return column, "is blank", np.flatnonzero(frame[column].isna())
    if code in (SchemaErrorReason.SERIES_CONTAINS_DUPLICATES, SchemaErrorReason.DUPLICATES):
        rows = error.failure_cases.dropna(subset="failure_case")
        together = f"has the same {' and '.join(rows['column'].unique())} as another" if is_table else ""
        return column, together or "is not unique", np.unique(rows["index"]).astype(int)
    if code == SchemaErrorReason.CHECK_ERROR:
        cause = str(error.failure_cases).splitlines()[0]
        raise StudyError(f"{place}: the schema's check {check.name} could not be run: {cause:.300}")
    if code != SchemaErrorReason.DATAFRAME_CHECK:
        raise StudyError(f"{place}: the schema does not fit: {str(error).splitlines()[0]:.300}")
    passed = error.check_output
    if isinstance(passed, pd.DataFrame):
        passed = passed.all(axis=1)
    if not isinstance(passed, pd.Series) or passed.index.name or not passed.index.isin(frame.index).all():
        raise StudyError(f"{place}: taken as a whole, it {_reason(check).removesuffix('.')}.")
    return column, _reason(check), passed.index[~passed.fillna(False).to_numpy(bool)].to_numpy()


def failed_checks(schema: DataFrameSchema, frame: pd.DataFrame) -> list[Failure]:
    """A check that fails on no particular row, or cannot be run, stops the run."""
    # Set here because environment variables could otherwise switch the checks off.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(frame, lazy=True, inplace=True)
        except SchemaErrors as errors:
            return gather(partial(_failure, schema, frame), errors.schema_errors)
    return []


def with_columns(frame: pd.DataFrame, **columns: np.ndarray) -> pd.DataFrame:
    """Like `assign`, which would copy each array."""
    return frame.assign(**{name: pd.Series(new, frame.index, copy=False) for name, new in columns.items()})


def no_quantity(frame: pd.DataFrame) -> np.ndarray:
    return np.zeros(len(frame), np.int64)


def money(frame: pd.DataFrame) -> np.ndarray:
    return to_units(frame["allowed"])


def parse(plan: Plan, cells: pa.Table) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Our columns, and the rows of each that could not be read."""
    with readable(plan.name):
        parsed = {column: _parse_column(plan, cells, column) for column in plan.positions}
    frame = pd.DataFrame({column: values for column, (values, _) in parsed.items()}, copy=False)
    return frame, {column: wrong for column, (_, wrong) in parsed.items() if len(wrong)}


def _faults(plan: Plan, cells: pa.Table, frame: pd.DataFrame, unread: dict[str, np.ndarray]) -> list[Failure]:
    """A cell that cannot be read fails no check, and a row that is misshapen has no other fault."""
    if plan.failures is None:
        checked = failed_checks(plan.schema, frame)
    else:
        groups = plan.failures.groupby(["column", "reason"])["row"]
        checked = [(name, why, np.flatnonzero(np.isin(cells[ROW], rows))) for (name, why), rows in groups]
    failures = [(column, _unreadable(plan, column), rows) for column, rows in unread.items()]
    failures += [(column, why, np.setdiff1d(rows, unread.get(column, []))) for column, why, rows in checked]
    if cells[FAULT].null_count < len(cells):
        faults = cells[FAULT].to_pandas().dropna()
        failures = [(column, reason, np.setdiff1d(rows, faults.index)) for column, reason, rows in failures]
        failures += [("", fault, group.index.to_numpy()) for fault, group in faults.groupby(faults)]
    return failures


def clean(plan: Plan, cells: pa.Table, ledger: Ledger, quantity: Quantity) -> pd.DataFrame:
    """The batch's valid rows, with `row` and `units` (its quantity) added. The rest go to the ledger."""
    ledger.seen[plan.name, plan.entry] += len(cells)
    with readable(plan.name):
        if len(unwanted := plan.unselected(cells)):
            ids = {
                name: _parse_column(plan, unwanted, name)[0]
                for name in plan.positions.keys() & PERSON_COLUMNS
            }
            ledger.count(UNSELECTED, pd.DataFrame(ids | {"row": unwanted[ROW].to_numpy(), "units": 0}))
            ledger.add(READ, len(unwanted), 0)
        cells = plan.selected(cells)
    frame, unread = parse(plan, cells)
    failures = _faults(plan, cells, frame, unread)
    frame = with_columns(frame, row=cells[ROW].to_numpy(), units=quantity(frame))
    ledger.add(READ, len(frame), exact_sum(frame["units"].to_numpy()))
    if not failures:
        return frame
    whose, found = frame.filter(["row", "units", *PERSON_COLUMNS]), []
    for column, reason, rows in failures:
        value = as_text(plan.raw(cells.take(rows), column or frame.columns[0])).fill_null("").to_pylist()
        found.append(whose.loc[rows].assign(column=column, reason=reason, value=value))
    invalid = pd.concat(found).assign(file=plan.name, exclude=plan.source.on_invalid == "exclude")
    ledger.reject(invalid.assign(reason=invalid["reason"].mask(invalid["value"] == UNCALCULATED, _NO_RESULT)))
    return frame.drop(index=invalid.index).reset_index(drop=True)
