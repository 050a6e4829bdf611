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
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.tally import LABEL, Steps, Tally, as_batch, as_frame
from analysis.inputs.files.formats import BATCH_ROWS, Kinds, TableFile, coalesced, typed_batch
from analysis.inputs.files.part import Part
from analysis.inputs.files.paths import extra
from analysis.inputs.values import is_typed

_SAMPLED_VALUES = 200_000
# So many neighbours on the member list are added up together.
_STRETCH = 4096
# Takes a partition's tables, and yields the rows for the next step. What it finds goes in the tally.
Work = Callable[[Iterator[pa.Table], Tally], Iterable[pd.DataFrame]]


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
    sessions = extra("pyspark.sql", "spark", "The engine is spark").SparkSession
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if active := sessions.getActiveSession():
        return active
    builder = sessions.builder.appName("riskreport").config("spark.sql.session.timeZone", "UTC")
    builder = builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", BATCH_ROWS)
    with spark_errors("start (it needs Java 17 or later)"):
        return builder.config("spark.log.level", "OFF").getOrCreate()


def _table_cells(table: pa.Table, kinds: Kinds) -> pa.Table:
    """Spark's times are instants, whatever zone its session shows them in. Its rows have no numbers."""
    cells = [table[str(at)] for at in kinds]
    cells = [c.cast(pa.timestamp(c.type.unit, "UTC")) if getattr(c.type, "tz", None) else c for c in cells]
    return typed_batch(pa.table(cells, list(map(str, kinds))), kinds, np.zeros(len(table), int))


class SparkTable(TableFile):
    def __init__(self, name: str) -> None:
        self.name, spark = name, session()
        with spark_errors(f"open the table {name}"):
            if not spark.catalog.tableExists(name):
                raise StudyError(f"Spark has no table {name}.")
            self.header = spark.table(name).columns
            # Columns are renamed to their positions, so that no user's text reaches a query.
            self.frame = spark.table(name).toDF(*map(str, range(len(self.header))))

    def batches(self, kinds: Kinds) -> Iterator[pa.Table]:
        """Only to settle formats: each column's distinct values, with no id beside them."""
        labels = [str(at) for at, kind in kinds.items() if kind == "label"]
        with spark_errors(f"read the table {self.name}"):
            samples = [self.frame.select(*map(str, kinds)).limit(0).toArrow()]
            for at in (at for at, kind in kinds.items() if kind in ("date", "money", "number")):
                values = self.frame.select(str(at), *labels)
                # Numbers too can be dates in need of a format, such as 20240102.
                is_settled = is_typed(samples[0][str(at)], kinds[at])
                sample = values.limit(1) if is_settled else values.distinct().limit(_SAMPLED_VALUES)
                samples.append(sample.toArrow())
        yield _table_cells(pa.concat_tables(samples, promote_options="default"), kinds)


def table_fingerprint(name: str) -> str:
    """Stands in for a file's hash, and does not depend on row order."""
    table = SparkTable(name)
    # Spark refuses to hash a map, but not its text.
    cells = [f"string(`{at}`)" if "map<" in kind else f"`{at}`" for at, kind in table.frame.dtypes]
    hashed = f"xxhash64({', '.join(f'{cell}, isnull({cell})' for cell in cells)})"
    with spark_errors(f"read the table {name}"):
        rows, total = table.frame.selectExpr("count(*)", f"sum(cast({hashed} as decimal(38, 0)))").first()
    return f"{rows}:{total}:{zlib.crc32(repr(table.header).encode())}"


def _step(frame: Any, work: Work, schema: pa.Schema) -> Any:
    """Runs `work` on each partition. Its tally, or its error, travels onward as a row with a `note`."""
    plain = {pa.large_string(): pa.string(), LABEL: pa.string(), pa.timestamp("s"): pa.int64()}
    shipped = pa.schema(
        {each.name: plain.get(each.type, each.type) for each in schema} | {"note": pa.binary()}
    )

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        notes: list[bytes] = []

        def without_notes(table: pa.Table) -> pa.Table:
            if "note" not in table.column_names:
                return table
            notes.extend(table["note"].drop_null().to_pylist())
            return table.filter(table["note"].is_null()).drop_columns("note")

        try:
            for rows in work(coalesced(without_notes(pa.table(each)) for each in batches), tally := Tally()):
                yield as_batch(rows, schema).append_column("note", pa.nulls(len(rows))).cast(shipped)
            notes.append(zlib.compress(pickle.dumps(tally), 1))
        except StudyError as error:
            notes.append(zlib.compress(pickle.dumps(error)))
        yield pa.RecordBatch.from_pylist([{"note": note} for note in notes], shipped)

    return frame.mapInArrow(run, session().createDataFrame(shipped.empty_table()).schema)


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


def tally_on_spark(parts: list[Part], steps: Steps) -> Tally:
    # Spark's own readers differ from ours on time zones and ids, so it only shares out the pieces of files.
    pieces = [
        (at, replace(part, files=[piece]))
        for at, part in enumerate(parts)
        if not part.source.table
        for file in part.files
        for piece in file.split()
    ]

    def read_pieces(jobs: Iterator[pa.Table], tally: Tally) -> Iterator[pd.DataFrame]:
        for at, piece in (pieces[job] for table in jobs for job in table["id"].to_pylist()):
            yield from (steps.read(at, cells, tally) for cells in piece.batches())

    def read_table(at: int, tables: Iterator[pa.Table], tally: Tally) -> Iterator[pd.DataFrame]:
        return (steps.read(at, _table_cells(each, steps.parts[at].columns_read()), tally) for each in tables)

    def roll_up(tables: Iterator[pa.Table], tally: Tally) -> Iterator[pd.DataFrame]:
        return (steps.roll_up(lines, tally) for lines in whole_groups(tables, "key", steps.lines))

    def add_up(tables: Iterator[pa.Table], tally: Tally) -> list[pd.DataFrame]:
        for encounters in whole_groups(tables, "member", steps.encounters):
            for _, stretch in encounters.groupby(encounters["member"] // _STRETCH):
                steps.add_up(stretch, tally)
        return []

    book = steps.new_book()
    with spark_errors("add up the encounters"):
        lines = _step(session().range(len(pieces)), read_pieces, steps.lines)
        for at, part in enumerate(parts):
            if isinstance(table := part.files[0], SparkTable):
                cells = table.frame.select(*map(str, part.columns_read()))
                lines = lines.union(_step(cells, partial(read_table, at), steps.lines))
        encounters = _step(lines.repartition("key").sortWithinPartitions("key"), roll_up, steps.encounters)
        encounters = encounters.repartition((encounters["member"] / _STRETCH).cast("int"))
        notes = _step(encounters.sortWithinPartitions("member"), add_up, pa.schema([]))
        for row in notes.toLocalIterator(prefetchPartitions=True):
            if isinstance(note := pickle.loads(zlib.decompress(row.note)), StudyError):
                raise note
            book.merge(note)
    return book
