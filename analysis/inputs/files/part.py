"""A table with the plan for reading it: its columns, their formats, and the other files of its export."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import yaml
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs.files.formats import NoRows, ParquetFile, TableFile, coalesced, key, readable
from analysis.inputs.values.cells import Plan, Rule, is_typed
from analysis.inputs.values.dates import EXCEL, DateFormat, find_date_format
from analysis.inputs.values.text import NumberFormat, as_text, find_number_format
from schemas.aliases import ALIASES, HINTS, listed, words
from schemas.basis import TableSource
from schemas.fields import did_you_mean
from schemas.source import Source
from schemas.tables import NEVER_THOUSANDS

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# How each writer names the files of an export. `job` is an id that no other export has.
_WRITERS = {
    "Spark, Databricks": rf"part-(?:[mr]-)?\d+-(?P<job>tid-\d+|{_UUID}|[0-9a-f]{{32}})",
    "Snowflake": rf"data(?:_(?P<job>{_UUID}))?_\d{{1,3}}_\d_\d+\b",
    "Arrow": r"(?P<job>[0-9a-f]{32})-\d+",
    "Athena, Trino": r"(?P<job>\d{8}_\d{6}_\d{5}_[a-z0-9]{5})_",
    "Redshift": r"(.*)\d{4}_part_\d+",
    "BigQuery": r"(.*)0{6}\d{6}\b",
}
# A person might name monthly extracts like these, so they count only for Parquet.
_PARQUET_WRITERS = {
    "Dask, DuckDB": r"part[-.]\d+|data(?:_(?:0|[1-9]\d{0,2}))+\b",
    "Hive, Polars": r"0\d{3,}[_.](?:.*(copy_\d+))?",
}
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?(:.*|(?P<more> .*))?|sum:?|\(?\d+ rows?\b.*|```")
_EDGE_ROWS = 20
MAX_COLUMNS = 2000
# Which of the optional columns a file must have, and which to read, given those that it has.
Needs = Callable[[set[str]], tuple[set[str], set[str]]]


@dataclass(frozen=True)
class Part:
    """`partitions` are the cells that a file's folders give it, by position."""

    plan: Plan
    file: TableFile
    partitions: dict[int, str | None] = field(default_factory=dict)

    def cells(self) -> Iterator[pa.Table]:
        """The cells that the plan needs."""
        return self.batches(self.plan.columns_read())

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        with readable(self.plan.name, self.plan.header):
            batches = self.file.batches(
                {at: kind for at, kind in columns.items() if at not in self.partitions}
            )
            for batch in without_furniture(self.plan, batches) if self.file.typed_by_hand else batches:
                for at in sorted(columns.keys() & self.partitions.keys()):
                    same = pa.repeat(pa.scalar(self.partitions[at], pa.string()), len(batch))
                    batch = batch.add_column(0, str(at), same)
                yield batch


class _Export(TableFile):
    """Parquet files that one job wrote, read as one since they are often many and small."""

    typed_by_hand = False

    def __init__(self, parts: list[Part]) -> None:
        self.parts, self.header = parts, parts[0].plan.header
        self.rows = sum(part.file.rows or 0 for part in parts)

    def split(self) -> list[TableFile]:
        return [_Export([replace(part, file=piece)]) for part in self.parts for piece in part.file.split()]

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        return coalesced(batch for part in self.parts for batch in part.batches(columns))


def _export_of(path: Path, is_parquet: bool) -> tuple | None:
    """What the files of one export share, or None if this one is not numbered as such."""
    for writer, pattern in (_WRITERS | _PARQUET_WRITERS if is_parquet else _WRITERS).items():
        if match := re.match(pattern, path.name):
            # Only a job's id shows that two partitions are not two loads.
            job = match.groupdict().get("job")
            root = next(folder for folder in path.parents if not (job and "=" in folder.name))
            return writer, root, match.groups()
    return None


def is_export_part(path: Path) -> bool:
    return _export_of(path, is_parquet=True) is not None


def join_exports(found: list[tuple[Path | None, Part]]) -> list[Part]:
    """Where a writer cut its table is chance, so its files are one load. A later load stays apart."""
    loads: dict[object, int] = {}
    groups: dict[object, list[Part]] = {}
    rows: Counter[object] = Counter()
    for at, (path, part) in enumerate(found):
        plan, file = part.plan, part.file
        export = path and _export_of(path, isinstance(file, ParquetFile))
        load = loads.setdefault((plan.entry, export) if export else at, at)
        layout: object = at
        if isinstance(file, ParquetFile):
            layout = (*plan.header, *file.schema.types, *(one.entry for one in plan.earlier))
            file.rows_before = rows[load, layout]
            rows[load, layout] += file.rows
        groups.setdefault((load, layout), []).append(replace(part, plan=replace(plan, load=load)))
    return [_joined(group) if len(group) > 1 else group[0] for group in groups.values()]


def _joined(parts: list[Part]) -> Part:
    name = f"{parts[0].plan.name} with {len(parts) - 1:,} more part{'s' * (len(parts) > 2)}"
    return Part(replace(parts[0].plan, name=name), _Export(parts))


def without_furniture(plan: Plan, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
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
    # A table of rates tells its own notes from a band such as "80 and over".
    is_note = len(filled) == 1 and len(filled[0].split()) > 2 and not isinstance(plan.source, TableSource)
    # A status such as "Total disability" is no label, so more words count only on a row with gaps.
    needed = [at for c, ats in plan.positions.items() if not plan.schema.columns[c].nullable for at in ats]
    has_gaps = any(at in cells and not cells[at] for at in needed)
    label = _TOTAL.fullmatch(filled[0])
    return only_sums or is_note or bool(label and (has_gaps or not label["more"]))


def match_columns(
    names: list[str], name: str, source: Source, schema: DataFrameSchema, entry: int, needs: Needs | None
) -> Plan:
    """A plan with no formats yet, or a StudyError that says what the header `names` lacks."""
    if len(names) > MAX_COLUMNS:
        raise StudyError(f"{name} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    if strays := source.named_columns - set(schema.columns):
        hint = did_you_mean(min(strays), schema.columns)
        raise StudyError(f"study.yml, {schema.name}: '{min(strays)}' is not one of our column names. {hint}")
    if bare := [ours for ours, column in schema.columns.items() if "kind" not in (column.metadata or {})]:
        raise StudyError(
            f"schemas, {schema.name}: build {bare[0]} with column(kind), which says how to read it."
        )
    names = [" ".join(cell.split()) if "\n" in cell else cell for cell in names]
    keys = [key(cell) for cell in names]

    def position(theirs: str) -> int | None:
        spots = [at for at, each in enumerate(keys) if each == key(theirs)]
        exact = [at for at in spots if names[at].strip() == theirs]
        if len(spots) > 1 and len(exact) != 1:
            raise StudyError(f"{name} has {len(spots)} columns named '{theirs}'. Rename or remove one.")
        return next(iter(exact or spots), None)

    def rules(setting: str, wanted: bool = True) -> Iterator[Rule]:
        for theirs, codes in getattr(source, setting).items():
            if (at := position(theirs)) is None:
                hint = did_you_mean(theirs, names)
                raise StudyError(f"{name} has no column '{theirs}', which {setting} names. {hint:.600}")
            yield Rule(at, codes, wanted)

    found: dict = {ours: [position(theirs) for theirs in source.theirs(ours)] for ours in schema.columns}
    for ours, column in schema.columns.items():
        also = column.metadata.get("also", "")
        others = [at for at, each in enumerate(keys) if each and re.fullmatch(also, each)]
        if others and found[ours] == [None] and ours not in source.named_columns:
            found[ours] = others[:1]
    found |= {ours: [-1 - at] for at, ours in enumerate(source.constants)}
    present = {ours for ours, spots in found.items() if None not in spots and ours not in source.ignore}
    required, read = needs(present) if needs else (set(), present)
    required |= {ours for ours, column in schema.columns.items() if column.required} | set(source.columns)
    if missing := [ours for ours in schema.columns if ours in required - present]:
        lacking = [theirs for ours in missing for theirs in source.theirs(ours) if position(theirs) is None]
        pairs = _suggest_columns(missing, set(schema.columns) - present, names, source)
        raise StudyError(
            f"{name} has no column {', '.join(lacking or missing)}. Its header is: {', '.join(names):.600}.\n"
            f"  {_mapping_advice(schema.name, source, pairs)}"
        )
    positions = {ours: spots for ours, spots in found.items() if ours in read & present}
    filters = [*rules("where"), *rules("where_not", wanted=False)]
    # A code of 1 is often saved as 1.0, in a column that also has blanks.
    negate = [
        rule._replace(
            codes=[*rule.codes, *(f"{code}.0" for code in rule.codes if code.lstrip("-").isdigit())]
        )
        for rule in rules("negate")
    ]
    plan = Plan(name, entry, source, schema, names, positions, filters, negate)
    if negate and not plan.spots("money"):
        raise StudyError(f"study.yml, {schema.name}: negate is set, but {name} has no amount.")
    return plan


def with_formats(part: Part) -> Part:
    """Reads as much of the file as it takes to know how its dates and numbers are written."""
    plan, file = part.plan, part.file
    if not any(0 <= at < len(file.header) for at in plan.columns_read()):
        raise StudyError(
            f"{plan.name} has none of the columns of {plan.schema.name}. Map them under columns. "
            f"Its header is: {', '.join(plan.header):.600}."
        )
    opening = cache(lambda: next(part.cells(), pa.table({})))
    if not (file.rows or len(opening())):
        raise NoRows(f"{plan.name} has a header but no rows.")

    def texts(column: str, at: int) -> Iterator[pa.Array]:
        if at < 0 or at in part.partitions:
            yield pa.array([plan.source.constants[column] if at < 0 else part.partitions[at]], pa.string())
        elif not is_typed(file.schema.field(at) if file.schema else opening()[str(at)], plan.kind(column)):
            # The opening rows nearly always settle it, and spare a pass over the file.
            yield as_text(plan.selected(opening())[str(at)])
            yield from (as_text(plan.selected(cells)[str(at)]) for cells in part.cells())

    def find(at: int) -> None:
        formats[at] = _find_format(plan, spots[at], at, texts(spots[at], at), file, formats)

    formats: dict[int, DateFormat | NumberFormat] = {}
    spots = plan.spots("date", "money", "number")
    # Birth dates come last, since the other dates can show how their days are counted.
    gather(find, sorted(spots, key=lambda at: spots[at] == "birth_date"))
    return replace(part, plan=replace(plan, formats=formats))


def _find_format(
    plan: Plan, column: str, at: int, values: Iterator[pa.Array], file: TableFile, known: dict
) -> DateFormat | NumberFormat:
    source, kind = plan.source, plan.kind(column)
    place = f"{plan.name}, column {column if at < 0 else plan.header[at].strip()}"
    if kind != "date":
        in_days = source.duration_unit == "days" and "_duration" in column
        small = column in NEVER_THOUSANDS and not in_days
        small &= column not in ("q", "rate") or getattr(source, "per", 1) <= 1000
        return find_number_format(place, values, source.decimal, kind, small, file.delimiter)
    if len(plan.positions[column]) > 1:
        raise StudyError(f"study.yml, {plan.schema.name}: {column} takes one column, not a list.")
    given = source.date_format.get(column) if isinstance(source.date_format, dict) else source.date_format
    in_excel = any(getattr(other, "form", "") == file.day_numbers for other in known.values())
    found = find_date_format(
        place, values, given, source.two_digit_years_from, column == "birth_date", in_excel
    )
    form = file.day_numbers if found.form == EXCEL else found.form
    return replace(found, form=form, ends=plan.schema.columns[column].metadata["ends"], zone=source.time_zone)


def _suggest_columns(missing: list[str], absent: set[str], header: list[str], source: Source) -> dict:
    """A name is offered only if it has no rival. A needed column may also go by a near spelling or a hint."""
    given = {ours: names[0] if len(names) == 1 else names for ours, names in source.columns.items()}
    pairs = {ours: theirs for ours, theirs in given.items() if ours not in missing}
    for is_sure, ours in (*((True, ours) for ours in sorted(absent)), *((False, ours) for ours in missing)):
        names = [ours, *listed(ALIASES, ours), *source.columns.get(ours, [])]
        hints = set(listed(HINTS, ours)) - {"id", "date", "type", "amount"}
        found = [theirs for theirs in header if theirs not in pairs.values()]
        if is_sure:
            found = [theirs for theirs in found if words(theirs) in map(words, names)]
        else:
            near = [
                theirs for theirs in found if get_close_matches(key(theirs), list(map(key, names)), 1, 0.75)
            ]
            found = near or [theirs for theirs in found if hints & words(theirs)]
        if len(found) == 1:
            pairs.setdefault(ours, found[0])
    met = {*pairs, "exit_date"} if "exit_duration" in pairs else set(pairs)
    return pairs | {ours: "YOUR_COLUMN" for ours in missing if ours not in met}


def _mapping_advice(role: str, source: Source, pairs: dict) -> str:
    """The `columns` setting to paste."""
    if source.frame is not None:
        return f"Say which is which by passing, for example: {{'frame': {role}, 'columns': {pairs}}}"
    setting = {"path": source.path or source.table, "columns": pairs}
    block = yaml.safe_dump(setting, sort_keys=False, allow_unicode=True).rstrip()
    return f"Say which is which under {role} in study.yml, for example:\n{textwrap.indent(block, '    ')}"
