"""The Spark engine. Executors run the same cleaning, roll-up and tally, and only totals by member return."""

import os
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError, gather
from analysis.inputs.encounters.lines import LINE_SCHEMA, as_lines, roll_up, whole_encounters
from analysis.inputs.encounters.tally import Placer, Tally
from analysis.inputs.files.formats import BATCH_ROWS, ParquetFile, TableFile, make_batch
from analysis.inputs.files.reader import Part, open_parts, plan_part
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import clean, money
from schemas.member_tables import ENCOUNTERS
from schemas.source import Source

# Rows travel between executors in this shape. One with a `note` carries a task's ledger or error instead.
_SHUFFLED = LINE_SCHEMA.append(pa.field("note", pa.binary()))


def session() -> Any:
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise StudyError(
            'engine: spark needs the spark extra. From the checkout: pip install ".[spark]"'
        ) from None
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if active := SparkSession.getActiveSession():
        return active
    builder = SparkSession.builder.appName("riskreport").config("spark.sql.session.timeZone", "UTC")
    try:
        return builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", BATCH_ROWS).getOrCreate()
    except RuntimeError as error:
        raise StudyError(f"Spark did not start: {error} It needs Java 17 or later.") from None


def _by_position(frame: Any) -> Any:
    """Columns renamed to their positions, so that no user's text reaches a query."""
    return frame.toDF(*map(str, range(len(frame.columns))))


class _Table(TableFile):
    typed_by_hand = False

    def __init__(self, name: str) -> None:
        spark = session()
        if not spark.catalog.tableExists(name):
            raise StudyError(f"Spark has no table {name}.")
        self.header = spark.table(name).columns
        self.frame = _by_position(spark.table(name))

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        """Only to settle formats: each column's distinct values, with no id beside them."""
        labels = [str(at) for at, kind in columns.items() if kind in ("label", "filter")]
        parts = [self.frame.select(*map(str, columns)).limit(0).toArrow()]
        for name in (str(at) for at, kind in columns.items() if kind in ("date", "money")):
            values = self.frame.select(name, *labels)
            is_text = dict(self.frame.dtypes)[name] == "string"
            parts.append((values.distinct().limit(200_000) if is_text else values.limit(1)).toArrow())
        cells = pa.concat_tables(parts, promote_options="default")
        yield make_batch({at: cells[str(at)] for at in columns}, np.zeros(len(cells), int))


def table_fingerprint(name: str) -> str:
    """Stands in for a file's hash, and does not depend on row order."""
    table = _Table(name)
    cells = ", ".join(f"`{at}`, isnull(`{at}`)" for at in range(len(table.header)))
    rows, total = table.frame.selectExpr(
        "count(*)", f"sum(cast(xxhash64({cells}) as decimal(38, 0)))"
    ).first()
    return f"{rows}:{total}:{zlib.crc32(repr(table.header).encode())}"


def open_spark_parts(folder: Path, sources: list[Source]) -> list[Part]:
    def open_entry(entry: int) -> list[Part]:
        source = sources[entry]
        if source.table:
            return [plan_part(_Table(source.table), source.table, source, ENCOUNTERS, entry)]
        parts = open_parts(folder, [source], ENCOUNTERS, first_entry=entry)
        if strays := [part.plan.name for part in parts if not isinstance(part.file, ParquetFile)]:
            raise StudyError(
                f"{strays[0]}: engine: spark reads Parquet or a table. Use engine: duckdb for this file."
            )
        return parts

    return [part for parts in gather(open_entry, range(len(sources))) for part in parts]


def _cleaned(part: Part, number: int) -> Any:
    plan, zones = part.plan, {}
    if isinstance(part.file, ParquetFile):
        # Spark would read a name such as a[1].parquet as a pattern.
        literal = "".join(f"\\{c}" if c in "[]{}*?" else c for c in str(part.file.path))
        frame = _by_position(session().read.parquet(literal))
        # Spark drops a column's time zone, and with it the date as written.
        zones = {at: kind for at, kind in enumerate(part.file.schema.types) if getattr(kind, "tz", None)}
    else:
        frame = part.file.frame  # type: ignore[attr-defined]

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        ledger = Ledger()
        note: Ledger | StudyError = ledger
        try:
            for batch in batches:
                cells = {at: batch[str(at)].cast(zones.get(at, batch[str(at)].type)) for at in columns}
                valid = clean(plan, make_batch(cells, np.zeros(len(batch), int)), ledger, money)
                lines = pa.Table.from_pandas(as_lines(valid, number).assign(note=None), preserve_index=False)
                yield from lines.cast(_SHUFFLED).to_batches()
        except StudyError as error:
            note = error
        yield pa.RecordBatch.from_pylist([{"note": pickle.dumps(note)}], _SHUFFLED)

    columns, shape = plan.columns_read(), session().createDataFrame(_SHUFFLED.empty_table()).schema
    return frame.select(*map(str, columns)).mapInArrow(run, shape)


def tally_on_spark(parts: list[Part], placer: Placer, new_tally: Callable[[], Tally]) -> Tally:
    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tally = new_tally()
        outcome: Tally | StudyError = tally

        def frames() -> Iterator[pd.DataFrame]:
            for batch in batches:
                for note in map(pickle.loads, batch["note"].drop_null().to_pylist()):
                    if isinstance(note, StudyError):
                        raise note
                    tally.ledger.merge(note)
                yield (
                    batch.filter(batch["note"].is_null()).drop_columns("note").to_pandas(date_as_object=False)
                )

        try:
            for lines in whole_encounters(frames()):
                tally.add(placer.place(roll_up(lines, placer.plans, tally.ledger), tally.ledger), Ledger())
        except StudyError as error:
            outcome = error
        yield pa.record_batch({"tally": [zlib.compress(pickle.dumps(outcome), 1)]})

    lines = reduce(lambda a, b: a.union(b), [_cleaned(part, number) for number, part in enumerate(parts)])
    grouped = lines.repartition("key").sortWithinPartitions("key")
    total = new_tally()
    for row in grouped.mapInArrow(run, "tally binary").toLocalIterator(prefetchPartitions=True):
        outcome = pickle.loads(zlib.decompress(row.tally))
        if isinstance(outcome, StudyError):
            raise outcome
        total.merge(outcome)
    return total
