"""Opens an input's files, plans how to read each, and streams its cells."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs.files import header
from analysis.inputs.files.delimited import TextFile
from analysis.inputs.files.formats import ParquetFile, TableFile, readable
from analysis.inputs.files.frames import Frame
from analysis.inputs.files.workbook import Workbook
from analysis.inputs.study import display_name, find_files
from analysis.inputs.values.cells import Plan, as_text, is_typed
from analysis.inputs.values.dates import find_date_format
from analysis.inputs.values.numbers import find_number_format
from schemas.fields import did_you_mean
from schemas.source import Source

_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?(:.*|(?P<more> .*))?|sum:?|\(?\d+ rows?\b.*|```")
_EDGE_ROWS = 20
_NEVER_THOUSANDS = {
    "issue_age",
    "entry_duration",
    "exit_duration",
    "months_covered",
    "age",
    "duration",
    "q",
    "rate",
}
# Which of the optional columns a file must have, and which to read, given those that it has.
Needs = Callable[[set[str]], tuple[set[str], set[str]]]


@dataclass(frozen=True)
class Part:
    """One file of an input."""

    plan: Plan
    file: TableFile

    def cells(self) -> Iterator[pa.Table]:
        plan = self.plan
        with readable(plan.name):
            batches = self.file.batches(plan.columns_read())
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
    # A status such as "Total disability" is no label, so more words count only on a row with gaps.
    needed = (
        at for c, spots in plan.positions.items() if not plan.schema.columns[c].nullable for at in spots
    )
    has_gaps = any(at in cells and not cells[at] for at in needed)
    label = _TOTAL.fullmatch(filled[0])
    return only_sums or is_note or bool(label and (has_gaps or not label["more"]))


def open_table(path: Path, name: str, source: Source, wanted: Collection[str]) -> TableFile:
    """Goes by a file's first bytes, since extensions are often wrong."""
    with readable(name):
        with path.open("rb") as file:
            magic = file.read(4)
        table: TableFile
        if magic == b"PAR1":
            table = ParquetFile(path)
        elif magic == b"PK\x03\x04":
            table = Workbook(path, name, source, wanted)
        elif magic == b"\xd0\xcf\x11\xe0":
            raise StudyError(f"{name} is an old or password-protected workbook. Save it as a plain .xlsx.")
        else:
            table = TextFile(path, name, source, wanted, zipped=magic[:2] == b"\x1f\x8b")
    if len(table.header) > header.MAX_COLUMNS:
        raise StudyError(f"{name} has {len(table.header):,} columns; the limit is {header.MAX_COLUMNS:,}.")
    return table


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
        *source.ignore,
        *(source.date_format if isinstance(source.date_format, dict) else ()),
    }:
        if ours not in schema.columns:
            raise StudyError(
                f"study.yml, {schema.name}: '{ours}' is not one of our column names. "
                f"{did_you_mean(ours, schema.columns)}"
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
    positions = {ours: spots for ours, spots in positions.items() if ours not in source.ignore}
    required, read = needs(set(positions)) if needs else (set(), set(positions))
    required |= {ours for ours, column in schema.columns.items() if column.required} | set(source.columns)
    if missing := [ours for ours in schema.columns if ours in required and ours not in positions]:
        lacking = [n for ours in missing for n in source.columns.get(ours, [ours]) if position(n) is None]
        raise StudyError(
            f"{name} has no column {', '.join(lacking)}. Its header is: {', '.join(file.header)!s:.600}.\n"
            + header.mapping_advice(
                schema.name,
                source,
                header.suggest_columns(
                    missing, set(schema.columns) - set(positions), file.header, source.columns
                ),
            )
        )
    filters = []
    for keep, rules in ((True, source.where), (False, source.where_not)):
        for theirs, patterns in rules.items():
            if (at := position(theirs)) is None:
                raise StudyError(
                    f"{name} has no column '{theirs}', which where names. "
                    f"{did_you_mean(theirs, file.header):.600}"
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
            is_small = column in _NEVER_THOUSANDS and not (
                source.duration_unit == "days" and "_duration" in column
            )
            return find_number_format(
                place, values, source.decimal, kind == "money", is_small, part.file.delimiter
            )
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
        if source.frame is not None:
            name = f"{schema.name} (data frame{f' {entry + 1}' if len(sources) > 1 else ''})"
            with readable(name):
                frame = Frame(source.frame)
            return [plan_part(frame, name, source, schema, first_entry + entry, needs)]

        def open_file(path: Path) -> Part:
            name = display_name(folder, path)
            file = open_table(path, name, source, wanted_names(source, schema))
            return plan_part(file, name, source, schema, first_entry + entry, needs)

        return gather(open_file, find_files(folder, source))

    return [part for parts in gather(open_entry, range(len(sources))) for part in parts]
