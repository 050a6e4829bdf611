"""Opens an input's files, plans how to read each, and streams or gathers its valid rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs import header
from analysis.inputs.cells import Plan, Quantity, as_text, clean, is_typed, no_quantity
from analysis.inputs.dates import find_date_format
from analysis.inputs.formats import TableFile, open_table, readable
from analysis.inputs.ledger import Ledger
from analysis.inputs.numbers import find_number_format
from analysis.inputs.study import display_name, find_files
from analysis.parallel import ordered_map
from schemas.settings import Source, did_you_mean, fold

_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?( .*|:.*)?|sum:?|\(?\d+ rows?\b.*")
_EDGE_ROWS = 20
# Which of the optional columns a file must have, and which to read, given those that it has.
Needs = Callable[[set[str]], tuple[set[str], set[str]]]


@dataclass(frozen=True)
class Part:
    """One file of an input."""

    plan: Plan
    file: TableFile

    def cells(self) -> Iterator[pa.Table]:
        plan = self.plan
        numeric = {
            at for c, spots in plan.positions.items() if plan.kind(c) in ("money", "number") for at in spots
        }
        with readable(plan.name):
            batches = self.file.batches(plan.columns_read(), numeric)
            yield from _without_furniture(plan, batches) if self.file.typed_by_hand else batches


def _without_furniture(plan: Plan, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Drops empty rows, repeated headers, and the totals and notes below a table."""
    held = None
    for batch in batches:
        names = batch.column_names[:-2]
        first = as_text(batch[names[0]])
        suspect = pc.or_kleene(first.is_null(), pc.equal(first, plan.header[int(names[0])].strip()))
        if pc.any(suspect).as_py():
            texts = {name: as_text(batch[name]) for name in names}
            empty = reduce(pc.and_, [text.is_null() for text in texts.values()])
            again = reduce(pc.and_, [pc.equal(t, plan.header[int(n)].strip()) for n, t in texts.items()])
            batch = batch.filter(pc.invert(pc.or_(empty, again.fill_null(False))))
        if held is not None and len(batch) >= _EDGE_ROWS:
            yield held
            held = None
        held = batch if held is None else pa.concat_tables([held, batch])
    if held is not None:
        end = len(held)
        while end > max(len(held) - _EDGE_ROWS, 0) and _is_footer(plan, held.slice(end - 1, 1)):
            end -= 1
        yield held.slice(0, end)


def _is_footer(plan: Plan, row: pa.Table) -> bool:
    cells = {int(name): as_text(row[name])[0].as_py() for name in row.column_names[:-2]}
    filled = [value for value in cells.values() if value]
    dates = [cells.get(at) for c, spots in plan.positions.items() if plan.kind(c) == "date" for at in spots]
    if any(value and value[0].isdigit() and not _TOTAL.fullmatch(value) for value in dates):
        return False
    amounts = {
        at for c, spots in plan.positions.items() if plan.kind(c) in ("money", "number") for at in spots
    }
    # The label of a totals row may sit in a column that is not read.
    only_sums = len(amounts) < len(cells) and all(at in amounts for at, value in cells.items() if value)
    is_note = len(filled) == 1 and len(filled[0].split()) > 2
    return only_sums or is_note or bool(_TOTAL.fullmatch(filled[0]))


def wanted_names(source: Source, schema: DataFrameSchema) -> list[str]:
    return [name for ours in schema.columns for name in source.columns.get(ours, [ours])]


def plan_part(
    file: TableFile,
    name: str,
    source: Source,
    schema: DataFrameSchema,
    entry: int,
    needs: Needs | None = None,
) -> Part:
    for ours in {
        *source.columns,
        *source.constants,
        *(source.date_format if isinstance(source.date_format, dict) else ()),
    }:
        if ours not in schema.columns:
            raise StudyError(
                f"study.yml, {schema.name}: '{ours}' is not one of our column names. {did_you_mean(ours, schema.columns)}"
            )

    def position(theirs: str) -> int | None:
        spots = [at for at, cell in enumerate(file.header) if header.key(cell) == header.key(theirs)]
        exact = [at for at in spots if file.header[at].strip() == theirs]
        if len(spots) > 1 and len(exact) != 1:
            raise StudyError(f"{name} has {len(spots)} columns named '{theirs}'. Rename or remove one.")
        return next(iter(exact or spots), None)

    found = {ours: [position(n) for n in source.columns.get(ours, [ours])] for ours in schema.columns}
    found |= {ours: [-1 - at] for at, ours in enumerate(source.constants)}
    positions = {
        ours: [at for at in spots if at is not None] for ours, spots in found.items() if None not in spots
    }
    required, read = needs(set(positions)) if needs else (set(), set(positions))
    required |= {ours for ours, column in schema.columns.items() if column.required} | set(source.columns)
    if missing := [ours for ours in schema.columns if ours in required and ours not in positions]:
        lacking = [n for ours in missing for n in source.columns.get(ours, [ours]) if position(n) is None]
        raise StudyError(
            f"{name} has no column {', '.join(lacking)}. Its header is: {', '.join(file.header)!s:.600}.\n"
            f"  Say which is which under {schema.name} in study.yml, for example:\n    path: {source.path or source.table}\n"
            + header.suggest_columns(missing, file.header, source.columns)
        )
    filters = []
    for keep, rules in ((True, source.where), (False, source.where_not)):
        for theirs, patterns in rules.items():
            if (at := position(theirs)) is None:
                raise StudyError(
                    f"{name} has no column '{theirs}', which where names. {did_you_mean(theirs, file.header):.600}"
                )
            filters.append((at, patterns, keep))
    positions = {ours: spots for ours, spots in positions.items() if ours in read}
    part = Part(Plan(name, entry, source, schema, file.header, positions, filters), file)
    return replace(part, plan=replace(part.plan, formats=_find_formats(part)))


def _find_formats(part: Part) -> dict:
    plan, source = part.plan, part.plan.source
    opening = next(part.cells(), None)
    if opening is None or not len(opening):
        raise StudyError(f"{plan.name} has a header but no rows.")

    def texts(column: str, at: int, kind: str) -> Iterator[pa.Array]:
        if at < 0:
            yield pa.array([source.constants[column]])
        elif not is_typed(opening[str(at)], kind):
            # The opening rows nearly always settle it, and spare a pass over the file.
            yield as_text(plan.selected(opening)[str(at)])
            yield from (as_text(plan.selected(cells)[str(at)]) for cells in part.cells())

    def find(column: str, at: int) -> object:
        kind, values = plan.kind(column), texts(column, at, plan.kind(column))
        place = f"{plan.name}, column {column if at < 0 else plan.header[at].strip()}"
        if kind != "date":
            return find_number_format(place, values, source.decimal, kind == "money", part.file.delimiter)
        if len(plan.positions[column]) > 1:
            raise StudyError(f"study.yml, {plan.schema.name}: {column} takes one column, not a list.")
        given = source.date_format.get(column) if isinstance(source.date_format, dict) else source.date_format
        return find_date_format(place, values, given, source.two_digit_years_from, column == "birth_date")

    spots = [
        (c, at) for c, ats in plan.positions.items() if plan.kind(c) not in ("id", "label") for at in ats
    ]
    return dict(zip([at for _, at in spots], gather(lambda spot: find(*spot), spots)))


def open_parts(
    folder: Path,
    sources: list[Source],
    schema: DataFrameSchema,
    needs: Needs | None = None,
    first_entry: int = 0,
) -> list[Part]:
    def open_entry(entry: int) -> list[Part]:
        source = sources[entry]
        if source.table:
            raise StudyError(
                f"study.yml, {schema.name}: table is for encounters with engine: spark. Give a path."
            )

        def open_file(path: Path) -> Part:
            name = display_name(folder, path)
            file = open_table(path, name, source, wanted_names(source, schema))
            return plan_part(file, name, source, schema, first_entry + entry, needs)

        return gather(open_file, find_files(folder, source))

    return [part for parts in gather(open_entry, range(len(sources))) for part in parts]


class Rows:
    """A whole input in memory. Whole-table checks drop rows from it."""

    def __init__(self, parts: list[Part], quantity: Quantity = no_quantity, keep: bool = True) -> None:
        self.plans, self.ledger = [part.plan for part in parts], Ledger()

        def read(job: tuple[int, pa.Table]) -> tuple[pd.DataFrame, Ledger]:
            ledger = Ledger()
            return clean(self.plans[job[0]], job[1], ledger, quantity).assign(part=np.int32(job[0])), ledger

        frames = []
        for frame, ledger in ordered_map(read, ((at, c) for at, p in enumerate(parts) for c in p.cells())):
            frames.append(frame if keep else frame[:0].copy())
            self.ledger.merge(ledger)
        for plan in self.plans[1:]:
            if odd := set(plan.positions) ^ set(self.plans[0].positions):
                raise StudyError(
                    f"Only one of {self.plans[0].name} and {plan.name} has {', '.join(sorted(odd))}. "
                    "Map it under columns, or give it under constants."
                )
        self.frame = pd.concat(frames, ignore_index=True)
        for column in self.plans[0].positions:
            if self.plans[0].kind(column) == "label":
                self.frame[column] = merge_spellings(self.frame[column].astype("category"))

    def sort(self, id_column: str, then: list[str]) -> None:
        self.frame = self.frame.sort_values(id_column, ignore_index=True)
        if self.repeats([id_column]).any():
            rank = np.cumsum(~self.repeats([id_column]))
            ranked = self.frame.assign(**{id_column: rank}).sort_values([id_column, *then])
            self.frame = self.frame.take(ranked.index).reset_index(drop=True)

    def repeats(self, columns: list[str]) -> np.ndarray:
        """Which rows equal the row above."""
        keys = self.frame[columns]
        return (keys == keys.shift()).all(axis=1).to_numpy()

    def drop(self, invalid: pd.Series | np.ndarray, column: str, reason: str) -> None:
        if np.any(invalid):
            reject_rows(self.ledger, self.plans, self.frame[invalid], column, reason)
            self.frame = self.frame[~invalid].reset_index(drop=True)


def reject_rows(ledger: Ledger, plans: list[Plan], rows: pd.DataFrame, column: str, reason: str) -> None:
    """Records rows that fail a check across rows or files."""
    if len(rows):
        part = rows["part"].to_numpy()
        ledger.reject(
            rows[["row", "units"]].assign(
                file=np.array([plan.name for plan in plans])[part],
                exclude=np.array([plan.source.on_invalid == "exclude" for plan in plans])[part],
                column=column,
                reason=reason,
                value=rows[column].astype("str").fillna(""),
            )
        )


def usual_spellings(counts: dict[str, int]) -> dict[str, str]:
    """Labels that differ only in case or spacing all take the commonest spelling."""
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        usual.setdefault(fold(label), label)
    return {label: usual[fold(label)] for label in counts}


def merge_spellings(labels: pd.Series) -> pd.Series:
    counts = labels.value_counts()
    usual = usual_spellings(counts[counts > 0].to_dict())
    return labels.map(usual).astype("category").cat.set_categories(sorted(set(usual.values())))
