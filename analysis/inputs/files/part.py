"""A table with the plan for reading it: one file, or the numbered files of one export."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa

from analysis.inputs.files.formats import PARQUET_ROWS, ROW, ParquetFile, TableFile, coalesced, readable, runs
from analysis.inputs.files.furniture import without_furniture
from analysis.inputs.values.plan import Plan

# How Spark, DuckDB, Snowflake, Arrow, Polars, Hive and Redshift number their files.
_NUMBERED = re.compile(r"(part[-.]\d+|data(_(0|[1-9]\d{0,2}))+\b|[0-9a-f]{32}-\d+|0\d{3,}[_.])")
_EXPORT_ID = re.compile(r"tid-\d+|[0-9a-f-]{36}(?=[-.]c\d)|[0-9a-f]{32}|copy_\d+")


@dataclass(frozen=True)
class Part:
    """`partitions` are the cells that a file's folders give it, by position."""

    plan: Plan
    file: TableFile
    partitions: dict[int, str | None] = field(default_factory=dict)

    @property
    def pieces(self) -> int:
        return self.file.pieces

    @cached_property
    def can_be_negative(self) -> bool:
        """Whether an amount may come out below zero."""
        with readable(self.plan.name):
            return bool(self.plan.negate) or not all(
                at >= 0 and at not in self.partitions and self.file.never_negative(at)
                for at in self.plan.spots("money")
            )

    def cells(self, piece: int | None = None) -> Iterator[pa.Table]:
        """The cells that the plan needs: all of them, or those of one piece."""
        return self.batches(self.plan.columns_read(), piece)

    def shares(self) -> Iterator[Iterable[pa.Table]]:
        """The cells, to share out among threads. A small piece is left for its thread to read."""
        for piece in range(self.pieces):
            if self.pieces > 1 and (self.file.piece(piece).rows or 0) <= PARQUET_ROWS:
                yield self.cells(piece)
            else:
                yield from ([cells] for cells in self.cells(piece))

    def batches(self, columns: dict[int, str], piece: int | None = None) -> Iterator[pa.Table]:
        file = self.file if piece is None else self.file.piece(piece)
        with readable(self.plan.name, self.plan.header):
            batches = file.batches({at: kind for at, kind in columns.items() if at not in self.partitions})
            for batch in without_furniture(self.plan, batches) if file.typed_by_hand else batches:
                for at in sorted(columns.keys() & self.partitions.keys()):
                    same = pa.repeat(pa.scalar(self.partitions[at], pa.string()), len(batch))
                    batch = batch.add_column(0, str(at), same)
                yield batch


class _Export(TableFile):
    """Parquet files that one job wrote. Rows are counted through them in name order."""

    typed_by_hand = False

    def __init__(self, parts: list[Part], schema: pa.Schema) -> None:
        self.parts, self.header = parts, parts[0].plan.header
        self.schema = pa.schema([*schema, *((self.header[at], pa.string()) for at in parts[0].partitions)])
        self.starts = [0, *accumulate(part.file.rows or 0 for part in parts)]
        self.rows = self.starts[-1]
        self.chosen = [(at, piece) for at, part in enumerate(parts) for piece in range(part.pieces)]
        self.runs = runs([parts[at].file.piece(piece).rows or 0 for at, piece in self.chosen])
        self.pieces = len(self.runs)

    def piece(self, number: int) -> "_Export":
        piece = copy(self)
        piece.chosen = [self.chosen[at] for at in self.runs[number]]
        piece.rows = sum(self.parts[at].file.piece(own).rows or 0 for at, own in piece.chosen)
        return piece

    def never_negative(self, at: int) -> bool:
        return not any(part.can_be_negative for part in self.parts)

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        return coalesced(
            batch.set_column(batch.column_names.index(ROW), ROW, [np.add(batch[ROW], self.starts[at])])
            for at, piece in self.chosen
            for batch in self.parts[at].batches(columns, piece)
        )


def is_numbered(path: Path) -> bool:
    return bool(_NUMBERED.match(path.name))


def join_exports(parts: list[Part]) -> list[Part]:
    """Where a writer cut its table is chance, so its files are one part. A later load stays apart."""
    groups: dict[object, list[Part]] = {}
    for part in parts:
        plan, file, key = part.plan, part.file, object()
        if isinstance(file, ParquetFile) and is_numbered(file.path):
            # Only a job's id shows that two partitions are not two loads.
            job = _EXPORT_ID.findall(file.path.name)
            root = next(folder for folder in file.path.parents if not (job and "=" in folder.name))
            layout = (*plan.header, *file.schema.types, *(one.entry for one in plan.earlier))
            key = (plan.entry, root, *job, layout)
        groups.setdefault(key, []).append(part)
    return [_joined(group) if len(group) > 1 else group[0] for group in groups.values()]


def _joined(parts: list[Part]) -> Part:
    first = parts[0]
    name = f"{first.plan.name} with {len(parts) - 1:,} more part{'s' * (len(parts) > 2)}"
    return Part(replace(first.plan, name=name), _Export(parts, first.file.schema))
