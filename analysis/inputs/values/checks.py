"""Runs a pandera schema, and words its failures for the analyst, whatever checks its owner has added."""

from functools import partial

import numpy as np
import pandas as pd
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors
from pandera.pandas import Check, DataFrameSchema

from analysis.errors import StudyError, gather
from schemas.tables import ROW_BY_ROW

# The column (blank for the row as a whole), the reason, and the positions of the rows.
Failure = tuple[str, str, np.ndarray]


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
