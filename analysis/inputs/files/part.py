"""A table with the plan for reading it: one file, or the numbered files of one export."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from analysis.inputs.files.formats import TableFile, coalesced, readable
from analysis.inputs.files.stored import ParquetFile
from analysis.inputs.values.plan import Plan
from analysis.inputs.values.text import as_text

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# How each writer names the files of an export. `job` is an id that no other export has.
_WRITERS = {
    "Spark, Databricks, Dask": rf"part[-.](?:[mr]-)?\d+(?:-(?P<job>tid-\d+|{_UUID}|[0-9a-f]{{32}}))?",
    "DuckDB, Snowflake": rf"data(?:_(?P<job>{_UUID}))?(?:_\d{{1,3}})+\b",
    "Arrow": r"(?P<job>[0-9a-f]{32})-\d+",
    "Athena, Trino": r"(?P<job>\d{8}_\d{6}_\d{5}_[a-z0-9]{5})_",
    "Redshift": r"(?P<prefix>.*)\d{4}_part_\d+",
    "BigQuery": r"(?P<prefix>.*)0{6}\d{6}\b",
    "Hive, Polars": r"0\d{3,}[_.](?:.*(?P<prefix>copy_\d+))?",
}
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?(:.*|(?P<more> .*))?|sum:?|\(?\d+ rows?\b.*|```")
_EDGE_ROWS = 20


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


def export_of(path: Path) -> tuple | None:
    """What the files of one export share, or None if this one is not numbered as such."""
    for writer, pattern in _WRITERS.items():
        if match := re.match(pattern, path.name):
            # Only a job's id shows that two partitions are not two loads.
            job = match.groupdict().get("job")
            root = next(folder for folder in path.parents if not (job and "=" in folder.name))
            return writer, root, match.groups()
    return None


def is_numbered(path: Path) -> bool:
    return export_of(path) is not None


def join_exports(found: list[tuple[Path | None, Part]]) -> list[Part]:
    """Where a writer cut its table is chance, so its files are one load. A later load stays apart."""
    loads: dict[object, int] = {}
    groups: dict[object, list[Part]] = {}
    rows: Counter[object] = Counter()
    for at, (path, part) in enumerate(found):
        plan, file, export = part.plan, part.file, path and export_of(path)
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
    is_note = len(filled) == 1 and len(filled[0].split()) > 2
    # A status such as "Total disability" is no label, so more words count only on a row with gaps.
    needed = [at for c, ats in plan.positions.items() if not plan.schema.columns[c].nullable for at in ats]
    has_gaps = any(at in cells and not cells[at] for at in needed)
    label = _TOTAL.fullmatch(filled[0])
    return only_sums or is_note or bool(label and (has_gaps or not label["more"]))
