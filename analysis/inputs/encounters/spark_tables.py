"""The Spark session, its catalogue's tables, and its errors."""

import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.files.formats import BATCH_ROWS, ROW, TableFile, typed_batch

_SAMPLED_VALUES = 200_000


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
            for name in (str(at) for at, kind in columns.items() if kind in ("date", "money", "number")):
                values = self.frame.select(name, *labels)
                is_text = dict(self.frame.dtypes)[name] == "string"
                samples.append(
                    (values.distinct().limit(_SAMPLED_VALUES) if is_text else values.limit(1)).toArrow()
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
