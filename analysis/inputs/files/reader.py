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
from schemas.tables import NEVER_THOUSANDS

_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?(:.*|(?P<more> .*))?|sum:?|\(?\d+ rows?\b.*|```")
_EDGE_ROWS = 20
# Which of the optional columns a file must have, and which to read, given those that it has.
Needs = Callable[[set[str]], tuple[set[str], set[str]]]


@dataclass(frozen=True)
class Part:
    """One file of an input."""

    plan: Plan
    file: TableFile

    def cells(self) -> Iterator[pa.Table]:
        with readable(self.plan.name):
            batches = self.file.batches(self.plan.columns_read())
            yield from _without_furniture(self.plan, batches) if self.file.typed_by_hand else batches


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
    dates = [cells.get(at) for at in plan.spots("date")]
    if any(value and value[0].isdigit() and not _TOTAL.fullmatch(value) for value in dates):
        return False
    amounts = plan.spots("money", "number")
    # The label of a totals row may sit in a column that is not read.
    only_sums = len(amounts) < len(cells) and all(at in amounts for at, value in cells.items() if value)
    is_note = len(filled) == 1 and len(filled[0].split()) > 2
    # A status such as "Total disability" is no label, so more words count only on a row with gaps.
    needed = [at for c, ats in plan.positions.items() if not plan.schema.columns[c].nullable for at in ats]
    has_gaps = any(at in cells and not cells[at] for at in needed)
    label = _TOTAL.fullmatch(filled[0])
    return only_sums or is_note or bool(label and (has_gaps or not label["more"]))


def open_table(path: Path, name: str, source: Source, wanted: Collection[str]) -> TableFile:
    """Goes by a file's first bytes, since extensions are often wrong."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return ParquetFile(path)
    if magic == b"PK\x03\x04":
        return Workbook(path, name, source, wanted)
    if magic == b"\xd0\xcf\x11\xe0":
        raise StudyError(f"{name} is an old or password-protected workbook. Save it as a plain .xlsx.")
    return TextFile(path, name, source, wanted, zipped=magic[:2] == b"\x1f\x8b")


def plan_part(
    file: TableFile,
    name: str,
    source: Source,
    schema: DataFrameSchema,
    entry: int,
    needs: Needs | None = None,
) -> Part:
    if len(file.header) > header.MAX_COLUMNS:
        raise StudyError(f"{name} has {len(file.header):,} columns; the limit is {header.MAX_COLUMNS:,}.")
    if strays := source.named_columns - set(schema.columns):
        hint = did_you_mean(min(strays), schema.columns)
        raise StudyError(f"study.yml, {schema.name}: '{min(strays)}' is not one of our column names. {hint}")

    def position(theirs: str) -> int | None:
        spots = [at for at, cell in enumerate(file.header) if header.key(cell) == header.key(theirs)]
        exact = [at for at in spots if file.header[at].strip() == theirs]
        if len(spots) > 1 and len(exact) != 1:
            raise StudyError(f"{name} has {len(spots)} columns named '{theirs}'. Rename or remove one.")
        return next(iter(exact or spots), None)

    found: dict = {ours: [position(theirs) for theirs in source.theirs(ours)] for ours in schema.columns}
    found |= {ours: [-1 - at] for at, ours in enumerate(source.constants)}
    present = {ours for ours, spots in found.items() if None not in spots and ours not in source.ignore}
    required, read = needs(present) if needs else (set(), present)
    required |= {ours for ours, column in schema.columns.items() if column.required} | set(source.columns)
    if missing := [ours for ours in schema.columns if ours in required - present]:
        lacking = [theirs for ours in missing for theirs in source.theirs(ours) if position(theirs) is None]
        pairs = header.suggest_columns(missing, set(schema.columns) - present, file.header, source)
        raise StudyError(
            f"{name} has no column {', '.join(lacking)}. Its header is: {', '.join(file.header)!s:.600}.\n"
            f"  {header.mapping_advice(schema.name, source, pairs)}"
        )
    filters = []
    for keep, rules in ((True, source.where), (False, source.where_not)):
        for theirs, patterns in rules.items():
            if (at := position(theirs)) is None:
                hint = did_you_mean(theirs, file.header)
                raise StudyError(f"{name} has no column '{theirs}', which where names. {hint:.600}")
            filters.append((at, patterns, keep))
    positions = {ours: spots for ours, spots in found.items() if ours in read & present}
    plan = Plan(name, entry, source, schema, file.header, positions, filters)
    return Part(replace(plan, formats=_find_formats(Part(plan, file))), file)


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
            in_days = source.duration_unit == "days" and "_duration" in column
            small = column in NEVER_THOUSANDS and not in_days
            return find_number_format(place, values, source.decimal, kind, small, part.file.delimiter)
        if len(plan.positions[column]) > 1:
            raise StudyError(f"study.yml, {plan.schema.name}: {column} takes one column, not a list.")
        given = source.date_format.get(column) if isinstance(source.date_format, dict) else source.date_format
        return find_date_format(place, values, given, source.two_digit_years_from, column == "birth_date")

    spots = plan.spots("date", "money", "number")
    return dict(zip(spots, gather(lambda at: find(spots[at], at), spots)))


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
            raise StudyError(f"study.yml, {schema.name}: give a path. Only Spark's encounters take a table.")
        wanted = [theirs for ours in schema.columns for theirs in source.theirs(ours)]
        frame_name = f"{schema.name} (data frame{f' {entry + 1}' if len(sources) > 1 else ''})"

        def open_part(path: Path | None) -> Part:
            name = display_name(folder, path) if path else frame_name
            with readable(name):
                file = open_table(path, name, source, wanted) if path else Frame(source.frame)
            return plan_part(file, name, source, schema, first_entry + entry, needs)

        return gather(open_part, find_files(folder, source)) or [open_part(None)]

    return [part for parts in gather(open_entry, range(len(sources))) for part in parts]
