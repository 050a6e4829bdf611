"""From a batch of cells to rows that pandera has checked; and a whole input in memory."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors
from pandera.pandas import Check, DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs import values
from analysis.inputs.files.formats import FAULT, ROW
from analysis.inputs.files.part import Part, holds
from analysis.inputs.files.paths import readable
from analysis.inputs.ledger import PERSON_COLUMNS, READ, UNSELECTED, Ledger, exact_sum
from analysis.inputs.values import as_text, flat
from analysis.parallel import ordered_map
from schemas.fields import fold
from schemas.tables import ROW_BY_ROW

# Optional columns whose names a file may well use for something else.
_COMMON_NAMES = {"version", "paid_date", "risk_score", "line_number", "count", "multiple"}
_UNREADABLE = {
    "date": "is not a date in the column's format. Mend it, or set date_format.",
    "money": "is not an amount",
    "number": "is not a number",
}
_NO_RESULT = "is a formula that was never calculated. Open the workbook in Excel, and save it."
# The column (blank for the row as a whole), the reason, and the positions of the rows.
Failure = tuple[str, str, np.ndarray]
# What the reconciliation counts beside rows, such as money or claims, for each row.
Quantity = Callable[[pd.DataFrame], np.ndarray]


def _raw(part: Part, cells: pa.Table, column: str) -> list[pa.Array]:
    """A column's constant, or its cells as stored. It may be several columns of the file."""
    if column in part.source.constants:
        return [pa.repeat(part.source.constants[column], len(cells))]
    return [flat(cells[str(at)]) for at in part.positions[column]]


def _joined(pieces: list[pa.Array]) -> pa.Array:
    if len(pieces) == 1:
        return pieces[0]
    return pc.binary_join_element_wise(*(as_text(piece).cast(pa.string()) for piece in pieces), " | ")


def _parse_column(part: Part, cells: pa.Table, column: str) -> tuple[pd.Series, np.ndarray]:
    """Its values, and which rows held something else."""
    kind, pieces, parsed = part.kind(column), _raw(part, cells, column), []
    if kind in ("id", "label"):
        text = (values.as_ids if kind == "id" else values.as_labels)(_joined(pieces))
        errors = map(values.error_cells, map(as_text, pieces) if len(pieces) > 1 else [text])
        return pd.Series(text, dtype="str" if kind == "id" else None, copy=False), reduce(np.add, errors)
    wrong = np.zeros(len(cells), bool)
    for at, piece in zip(part.positions[column], pieces):
        if not values.is_typed(piece, kind):
            parsed.append(part.formats[at].parse(text := as_text(piece)))
            if parsed[-1].null_count > text.null_count:
                is_blank = pc.is_in(text, pa.array([*values.BLANK_WORDS, None], text.type))
                wrong |= np.asarray(pc.and_not(parsed[-1].is_null(), is_blank))
        elif kind == "date":
            parsed.append(values.instants_as_days(piece, part.source.time_zone, part.place(at)))
        else:
            parsed.append(piece.cast(pa.float64(), safe=False))
    # In a sum of columns a blank adds nothing.
    total = reduce(pc.add, [each.fill_null(0.0) for each in parsed]) if len(parsed) > 1 else parsed[0]
    if kind == "money" and part.negate:
        total = pc.multiply(total, np.where(holds(cells, part.negate), -1.0, 1.0))
    total = total.cast(pa.timestamp("s")) if kind == "date" else total
    return pd.Series(total.to_numpy(zero_copy_only=False), copy=False), wrong


def parse(part: Part, cells: pa.Table) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Our columns, and the rows of each that could not be read."""
    with readable(part.name):
        parsed = {column: _parse_column(part, cells, column) for column in part.positions}
    frame = pd.DataFrame({column: series for column, (series, _) in parsed.items()}, copy=False)
    return frame, {column: np.flatnonzero(wrong) for column, (_, wrong) in parsed.items() if wrong.any()}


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
    if code != SchemaErrorReason.DATAFRAME_CHECK:
        cause = str(error.failure_cases if code == SchemaErrorReason.CHECK_ERROR else error).splitlines()[0]
        raise StudyError(f"{place}: a check in the schema could not be run: {cause:.300}")
    passed = error.check_output
    passed = passed.all(axis=1) if isinstance(passed, pd.DataFrame) else passed
    if not isinstance(passed, pd.Series) or passed.index.name or not passed.index.isin(frame.index).all():
        raise StudyError(f"{place}: taken as a whole, it {_reason(check).removesuffix('.')}.")
    return column, _reason(check), passed.index[~passed.fillna(False).to_numpy(bool)].to_numpy()


def _failed_checks(schema: DataFrameSchema, frame: pd.DataFrame) -> list[Failure]:
    """A check that fails on no particular row, or cannot be run, stops the run."""
    # Set here because environment variables could otherwise switch the checks off.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(frame, lazy=True, inplace=True)
        except SchemaErrors as errors:
            return gather(partial(_failure, schema, frame), errors.schema_errors)
    return []


def _is_row_by_row(check: Check) -> bool:
    built_in = check.statistics and Check.is_builtin_check(str(check.name))
    is_alone = (built_in and check.name != "unique_values_eq") or check.element_wise
    return not check.groupby and bool(is_alone or check.description == ROW_BY_ROW)


def check_whole_table(parts: list[Part]) -> None:
    """Where a check compares rows, as `unique` does, all the parts are first checked as one frame."""
    owners = [parts[0].schema, *parts[0].schema.columns.values()] if parts else []
    if not any(owner.unique or not all(map(_is_row_by_row, owner.checks)) for owner in owners):
        return
    frames = {}
    for at, part in enumerate(parts):
        if part.source.table:
            raise StudyError(
                f"schemas, {part.schema.name}: a check that compares rows cannot run on the Spark table "
                f"{part.name}. Give a path, or use row_check if it judges each row alone."
            )
        batches = map(part.selected, part.batches())
        frames[at] = pd.concat(parse(part, cells)[0].set_axis(cells[ROW].to_numpy()) for cells in batches)
    whole = pd.concat(frames)
    whole = whole.astype({name: "category" for name in whole if parts[0].kind(name) == "label"})
    failures = _failed_checks(parts[0].schema, whole.reset_index(drop=True))
    part_of, row_of = (whole.index.get_level_values(level) for level in (0, 1))
    for at, part in enumerate(parts):
        own = [(name, why, rows) for name, why, rows in failures if name in ("", *part.positions)]
        part.failures = [(name, why, row_of[rows][part_of[rows] == at]) for name, why, rows in own]


def _faults(part: Part, cells: pa.Table, frame: pd.DataFrame, unread: dict[str, np.ndarray]) -> list[Failure]:
    """A cell that cannot be read fails no check, and a row that is misshapen has no other fault."""
    if part.failures is None:
        checked = _failed_checks(part.schema, frame)
    else:
        checked = [
            (name, why, np.flatnonzero(np.isin(cells[ROW], rows))) for name, why, rows in part.failures
        ]
    failures = []
    for column, rows in unread.items():
        reason = _UNREADABLE.get(part.kind(column), "is a spreadsheet error")
        if column in _COMMON_NAMES and column not in part.source.columns:
            reason = (
                f"{reason.removesuffix('.')}. If the column means something else, set ignore: [{column}]."
            )
        failures.append((column, reason, rows))
    failures += [(column, why, np.setdiff1d(rows, unread.get(column, []))) for column, why, rows in checked]
    if cells[FAULT].null_count < len(cells):
        faults = cells[FAULT].to_pandas().dropna()
        failures = [(column, reason, np.setdiff1d(rows, faults.index)) for column, reason, rows in failures]
        failures += [("", fault, group.index.to_numpy()) for fault, group in faults.groupby(faults)]
    return failures


def with_columns(frame: pd.DataFrame, **columns: np.ndarray) -> pd.DataFrame:
    """Like `assign`, which would copy each array."""
    return pd.DataFrame(dict(frame) | columns, frame.index, copy=False)


def clean(part: Part, cells: pa.Table, ledger: Ledger, quantity: Quantity | None = None) -> pd.DataFrame:
    """The batch's valid rows, with `row` and `units` (its quantity) added. The rest go to the ledger."""
    ledger.seen[part.name, part.entry] += len(cells)
    if len(unwanted := part.unselected(cells)):
        ids = {
            name: _parse_column(part, unwanted, name)[0] for name in part.positions.keys() & PERSON_COLUMNS
        }
        ledger.count(UNSELECTED, pd.DataFrame(ids | {"row": unwanted[ROW].to_numpy(), "units": 0}))
        ledger.add(READ, len(unwanted), 0)
    frame, unread = parse(part, cells := part.selected(cells))
    failures = _faults(part, cells, frame, unread)
    units = quantity(frame) if quantity else np.zeros(len(frame), np.int64)
    frame = with_columns(frame, row=cells[ROW].to_numpy(), units=units)
    ledger.add(READ, len(frame), exact_sum(units))
    if not failures:
        return frame
    whose, found = frame.filter(["row", "units", *PERSON_COLUMNS]), []
    for column, reason, rows in failures:
        value = as_text(_joined(_raw(part, cells.take(rows), column or frame.columns[0]))).fill_null("")
        found.append(whose.loc[rows].assign(column=column, reason=reason, value=value.to_pylist()))
    invalid = pd.concat(found).assign(file=part.name, exclude=part.source.on_invalid == "exclude")
    invalid["reason"] = invalid["reason"].mask(invalid["value"] == values.UNCALCULATED, _NO_RESULT)
    ledger.reject(invalid)
    return frame.drop(index=invalid.index).reset_index(drop=True)


def reject_rows(ledger: Ledger, parts: list[Part], rows: pd.DataFrame, column: str, reason: str) -> None:
    """Records rows that fail a check across rows or files."""
    if len(rows):
        # A file loaded twice fails on millions of rows, so the long texts are held once.
        invalid = rows.filter(["row", "units", *PERSON_COLUMNS]).assign(
            file=pd.Categorical([part.name for part in parts])[rows["part"].to_numpy()],
            exclude=np.array([part.source.on_invalid == "exclude" for part in parts])[rows["part"]],
            reason=pd.Categorical([reason]).repeat(len(rows)),
        )
        ledger.reject(invalid.assign(column=column, value=rows[column].astype("str").fillna("")))


class Rows:
    """A whole input in memory. Checks across rows drop some from it."""

    def __init__(self, parts: list[Part], quantity: Quantity | None = None, keep: bool = True) -> None:
        for part in parts[1:]:
            if keep and (odd := set(part.positions) ^ set(parts[0].positions)):
                raise StudyError(
                    f"Only one of {parts[0].name} and {part.name} has {', '.join(sorted(odd))}. "
                    "Map it under columns, or give it under constants."
                )
        check_whole_table(parts)
        self.parts, self.name, self.ledger, frames = parts, parts[0].name, Ledger(), []

        def read(job: tuple[int, pa.Table]) -> tuple[pd.DataFrame, Ledger]:
            ledger = Ledger()
            return clean(parts[job[0]], job[1], ledger, quantity).assign(part=np.int32(job[0])), ledger

        for frame, ledger in ordered_map(read, all_batches(parts)):
            frames.append(frame if keep else frame[:0].copy())
            self.ledger.merge(ledger)
        self.frame = pd.concat(frames, ignore_index=True)
        for column in parts[0].spots("label").values():
            self.frame[column] = merge_spellings(self.frame[column])

    def sort(self, id_column: str, then: list[str]) -> None:
        self.frame = self.frame.sort_values(id_column, ignore_index=True)
        if (again := self.repeats([id_column])).any():
            ranked = self.frame.assign(**{id_column: np.cumsum(~again)}).sort_values([id_column, *then])
            self.frame = self.frame.take(ranked.index).reset_index(drop=True)

    def repeats(self, columns: list[str]) -> np.ndarray:
        """Which rows equal the row above."""
        keys = self.frame[columns]
        return (keys == keys.shift()).all(axis=1).to_numpy()

    def drop(self, invalid: pd.Series | np.ndarray, column: str, reason: str) -> None:
        if np.any(invalid):
            reject_rows(self.ledger, self.parts, self.frame[invalid], column, reason)
            self.frame = self.frame[~invalid].reset_index(drop=True)

    def stop_if_empty(self) -> None:
        if self.frame.empty:
            raise StudyError(*self.ledger.messages() or [f"{self.name} has no valid rows."])


def all_batches(parts: list[Part]) -> Iterator[tuple[int, pa.Table]]:
    """Each with the number of its part."""
    return ((at, cells) for at, part in enumerate(parts) for cells in part.batches())


def usual_spellings(counts: dict[str, int], name: str) -> dict[str, str]:
    """Labels that differ only in case or spacing all take the commonest spelling."""
    usual: dict[str, str] = {}
    numbers: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        usual.setdefault(fold(label), label)
        if (twin := numbers.setdefault(values.unpadded(label), label)) != label:
            raise StudyError(
                f'{name} has both "{twin}" and "{label}", which differ only by a leading zero. A spreadsheet '
                "may have dropped it. Write each code one way, or give different codes different names."
            )
    return {label: unicodedata.normalize("NFC", usual[fold(label)]) for label in counts}


def merge_spellings(labels: pd.Series) -> pd.Series:
    labels = labels.astype("category")
    counts = labels.value_counts()
    usual = usual_spellings(counts[counts > 0].to_dict(), str(labels.name))
    return labels.map(usual).astype("category").cat.set_categories(sorted(set(usual.values())))


def as_levels(labels: pd.Series, blank: str, most: int, section: str, advice: str = "") -> pd.Series:
    """The levels of a `by` column. A blank is one too, and comes last."""
    labels = labels.cat.set_categories([*labels.cat.categories.drop(blank, errors="ignore"), blank])
    labels = labels.fillna(blank).cat.remove_unused_categories()
    if (count := len(labels.cat.categories)) > most:
        raise StudyError(
            f"study.yml, {section}.by: {labels.name} has {count:,} values; the limit is {most:,}. "
            f"Group them in the file{advice}."
        )
    return labels
