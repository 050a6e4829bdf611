"""The Spark engine. Executors run the default engine's own code, and only totals by member return.

Lines are shuffled by id to be rolled up, then encounters by member to meet their reversals and be added up.
"""

import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.lines import LABEL, LineReader, as_batch, as_frame
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Notes, Placer, Tally, add_up
from analysis.inputs.files.formats import BATCH_ROWS, ROW, TableFile, coalesced, typed_batch
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import is_typed

_SAMPLED_VALUES = 200_000
# Takes tables, and yields tables for the next step and notes for the driver.
Work = Callable[[Iterator[pa.Table]], Iterator[object]]


@contextmanager
def spark_errors(doing: str) -> Iterator[None]:
    """Of Spark's pages of Java and Python tracebacks, keeps the line that gives the cause."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")) and not isinstance(error, OSError):
            raise
        text = str(error).strip() or type(error).__name__
        python = re.findall(r"^\w*(?:Error|Exception): .+", text, re.MULTILINE)
        java = re.findall(r"^(?:Caused by)?: [\w.$]+: (.+)", text, re.MULTILINE)
        cause = (python or java or text.splitlines()[:1])[-1]
        advice = " Install riskreport on every executor." * ("ModuleNotFoundError" in cause)
        raise StudyError(f"Spark could not {doing}: {cause:.400}{advice}") from None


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
    builder = builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", BATCH_ROWS)
    with spark_errors("start (it needs Java 17 or later)"):
        return builder.config("spark.log.level", "OFF").getOrCreate()


def table_cells(batch: pa.Table, kinds: dict[int, str]) -> pa.Table:
    """Spark's times are instants, whatever zone its session shows them in. Its rows have no numbers."""
    cells = {at: batch[str(at)] for at in kinds}
    for at, values in cells.items():
        if getattr(values.type, "tz", None):
            cells[at] = values.cast(pa.timestamp(values.type.unit, "UTC"))
    table = typed_batch(cells, kinds, 0)
    return table.set_column(table.column_names.index(ROW), ROW, [np.zeros(len(table), int)])


class SparkTable(TableFile):
    typed_by_hand = False

    def __init__(self, name: str) -> None:
        self.name, spark = name, session()
        with spark_errors(f"open the table {name}"):
            if not spark.catalog.tableExists(name):
                raise StudyError(f"Spark has no table {name}.")
            self.header = spark.table(name).columns
            # Columns are renamed to their positions, so that no user's text reaches a query.
            self.frame = spark.table(name).toDF(*map(str, range(len(self.header))))

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        """Only to settle formats: each column's distinct values, with no id beside them."""
        labels = [str(at) for at, kind in columns.items() if kind in ("label", "filter")]
        with spark_errors(f"read the table {self.name}"):
            samples = [self.frame.select(*map(str, columns)).limit(0).toArrow()]
            for at, kind in columns.items():
                if kind in ("date", "money", "number"):
                    values = self.frame.select(str(at), *labels)
                    # Numbers too can be dates in need of a format, such as 20240102.
                    settled = is_typed(samples[0][str(at)], kind)
                    samples.append(
                        (values.limit(1) if settled else values.distinct().limit(_SAMPLED_VALUES)).toArrow()
                    )
        yield table_cells(pa.concat_tables(samples, promote_options="default"), columns)


def table_fingerprint(name: str) -> str:
    """Stands in for a file's hash, and does not depend on row order."""
    table = SparkTable(name)
    # Spark refuses to hash a map, but not its text.
    cells = ", ".join(
        f"{f'string(`{at}`)' if 'map<' in kind else f'`{at}`'}, isnull(`{at}`)"
        for at, kind in table.frame.dtypes
    )
    with spark_errors(f"read the table {name}"):
        rows, total = table.frame.selectExpr(
            "count(*)", f"sum(cast(xxhash64({cells}) as decimal(38, 0)))"
        ).first()
    return f"{rows}:{total}:{zlib.crc32(repr(table.header).encode())}"


def _step(frame: Any, work: Work, schema: pa.Schema) -> Any:
    """Runs `work` on each partition. A note, or an error, travels onward in a row of its own."""
    plain = {pa.large_string(): pa.string(), LABEL: pa.string(), pa.timestamp("s"): pa.int64()}
    shipped = pa.schema(
        {field.name: plain.get(field.type, field.type) for field in schema} | {"note": pa.binary()}
    )

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        notes: list[bytes] = []

        def tables() -> Iterator[pa.Table]:
            for table in coalesced(pa.table(batch) for batch in batches):
                if "note" in table.column_names:
                    notes.extend(table["note"].drop_null().to_pylist())
                    table = table.filter(table["note"].is_null()).drop_columns("note")
                if len(table):
                    yield table

        try:
            for result in work(tables()):
                if isinstance(result, pa.RecordBatch):
                    yield result.append_column("note", pa.nulls(len(result))).cast(shipped)
                else:
                    notes.append(zlib.compress(pickle.dumps(result), 1))
        except StudyError as error:
            notes.append(zlib.compress(pickle.dumps(error)))
        yield pa.RecordBatch.from_pylist([{"note": note} for note in notes], shipped)

    return frame.mapInArrow(run, session().createDataFrame(shipped.empty_table()).schema)


def _read(reader: LineReader, batches: Iterable[tuple[int, pa.Table]]) -> Iterator[object]:
    ledger = Ledger()
    for part, cells in batches:
        yield as_batch(reader.read(part, cells, ledger), reader.schema)
    yield ledger


def _read_table(reader: LineReader, part: int, tables: Iterator[pa.Table]) -> Iterator[object]:
    kinds = reader.plans[part].columns_read()
    return _read(reader, ((part, table_cells(table, kinds)) for table in tables))


def _read_files(
    reader: LineReader, pieces: list[tuple[int, Part]], jobs: Iterator[pa.Table]
) -> Iterator[object]:
    """Spark's own readers differ from ours on time zones and ids, so it only shares out the pieces."""
    mine = [pieces[job] for table in jobs for job in table["id"].to_pylist()]
    return _read(reader, ((at, cells) for at, piece in mine for cells in piece.cells()))


def whole_groups(tables: Iterable[pa.Table], column: str, schema: pa.Schema) -> Iterator[pd.DataFrame]:
    """Re-cuts a stream that is sorted by `column`, so that no value of it spans two frames."""
    held: list[pa.Table] = []
    for table in tables:
        values = table[column].to_numpy()
        if cut := int(np.searchsorted(values, values[-1])):
            yield as_frame(pa.concat_tables([*held, table[:cut]]).cast(schema))
            held = []
        held.append(table[cut:])
    if held:
        yield as_frame(pa.concat_tables(held).cast(schema))


def _roll_up(reader: LineReader, placer: Placer, tables: Iterator[pa.Table]) -> Iterator[object]:
    for lines in whole_groups(tables, "key", reader.schema):
        ledger = Ledger()
        placed, notes = placer.place(*reader.roll_up(lines, ledger), ledger)
        yield from (as_batch(placed, placer.schema), notes)


def _add_up(years: list[Period], schema: pa.Schema, tables: Iterator[pa.Table]) -> Iterator[object]:
    return (add_up(years, encounters) for encounters in whole_groups(tables, "member", schema))


def _lines(parts: list[Part], reader: LineReader) -> Any:
    frames, pieces = [], []
    for at, part in enumerate(parts):
        if isinstance(part.file, SparkTable):
            cells = part.file.frame.select(*map(str, part.plan.columns_read()))
            frames.append(_step(cells, partial(_read_table, reader, at), reader.schema))
        else:
            pieces += [(at, replace(part, file=piece)) for piece in part.file.split()]
    if pieces:
        jobs = session().range(len(pieces))
        frames.append(_step(jobs, partial(_read_files, reader, pieces), reader.schema))
    return reduce(lambda first, second: first.union(second), frames)


def tally_on_spark(parts: list[Part], reader: LineReader, placer: Placer) -> Tally:
    tally = placer.new_tally()
    with spark_errors("add up the encounters"):
        lines = _lines(parts, reader).repartition("key").sortWithinPartitions("key")
        encounters = _step(lines, partial(_roll_up, reader, placer), placer.schema)
        encounters = encounters.repartition("member").sortWithinPartitions("member")
        notes = _step(encounters, partial(_add_up, placer.years, placer.schema), pa.schema([]))
        for row in notes.toLocalIterator(prefetchPartitions=True):
            match pickle.loads(zlib.decompress(row.note)):
                case StudyError() as error:
                    raise error
                case Ledger() as ledger:
                    tally.ledger.merge(ledger)
                case Notes() as noted:
                    tally.note(noted)
                case totals:
                    tally.add(totals)
    return tally
