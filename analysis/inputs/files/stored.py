"""Tables that store their types: Parquet, Delta, SAS, and data frames in memory."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.errors import StudyError
from analysis.inputs.files.encoding import find_encoding
from analysis.inputs.files.formats import (
    BATCH_ROWS,
    BLOCK_BYTES,
    TableFile,
    cell_text,
    coalesced,
    flat,
    typed_batch,
)
from analysis.inputs.files.paths import extra, open_delta

# What pandas calls a column of Python objects that are all of one kind.
_UNIFORM = {"string", "bytes", "date", "integer", "floating", "decimal", "boolean", "empty"}
# Parquet is quick to read, so its batches are larger.
PARQUET_ROWS = 2**19


class ParquetFile(TableFile):
    """Its rows are numbered on from `rows_before`."""

    typed_by_hand = False
    schema: pa.Schema
    rows: int

    def __init__(self, path: Path) -> None:
        self.path, self.rows_before = path, 0
        with pq.ParquetFile(path) as file:
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
            self.groups = {at: file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)}
            self.int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
        self.header = self.schema.names

    def split(self) -> list[TableFile]:
        pieces: dict[int, ParquetFile] = {}
        done = 0
        for group, size in self.groups.items():
            if (number := done // PARQUET_ROWS) not in pieces:
                pieces[number] = copy(self)
                pieces[number].groups, pieces[number].rows_before = {}, self.rows_before + done
            pieces[number].groups[group] = size
            done += size
        return list(pieces.values())

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        names, done = {at: self.header[at] for at in columns}, self.rows_before
        labels = [names[at] for at, kind in columns.items() if kind in ("label", "filter")]
        # In nanoseconds, the INT96 date 9999-12-31 would overflow into 1816.
        with pq.ParquetFile(
            self.path,
            read_dictionary=[name for name in labels if not pa.types.is_nested(self.schema.field(name).type)],
            buffer_size=BLOCK_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="ms",
        ) as file:
            batches = file.iter_batches(PARQUET_ROWS, list(self.groups), [*names.values()])
            for batch in coalesced(map(pa.table, batches)):
                yield typed_batch(
                    {at: self._column(batch, name) for at, name in names.items()}, columns, done
                )
                done += len(batch)

    def _column(self, batch: pa.Table, name: str) -> pa.ChunkedArray:
        """INT96 holds an instant in UTC, though it does not say so."""
        return batch[name].cast(pa.timestamp("ms", "UTC")) if name in self.int96 else batch[name]


class InMemory(TableFile):
    """A table whose columns are fetched whole, once each."""

    typed_by_hand = False

    def __init__(self, header: list[str]) -> None:
        self.header = header
        self.held: dict[int, pa.Array] = {}

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        raise NotImplementedError

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        if lacking := {at: kind for at, kind in columns.items() if at not in self.held}:
            self.held |= self.fetch(lacking)
        for done in range(0, len(self.held[min(columns)]), BATCH_ROWS):
            # Copied, since a slice keeps the text of the whole column, and each batch would search it all.
            cells = {at: pa.concat_arrays([flat(self.held[at].slice(done, BATCH_ROWS))]) for at in columns}
            yield typed_batch(cells, columns, done)


class Frame(InMemory):
    def __init__(self, frame: Any) -> None:
        if isinstance(frame, pd.DataFrame):
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            self.frame = frame.reset_index(named) if named else frame
            super().__init__([str(name) for name in self.frame.columns])
        else:
            self.frame = pa.table(frame)
            super().__init__(self.frame.column_names)

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        if isinstance(self.frame, pa.Table):
            return {at: self.frame[at] for at in columns}
        return {at: to_arrow(self.frame.iloc[:, at], kind) for at, kind in columns.items()}


def to_arrow(values: pd.Series | pd.Index, kind: str) -> pa.Array:
    """Values of one type keep it. A mixture is read as text, as the cells of a workbook are."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, categories = values.array.codes, flat(to_arrow(values.array.categories, kind))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)
    found = pd.api.types.infer_dtype(values)
    if found in _UNIFORM or (values.dtype != object and found not in ("period", "interval")):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(values, pa.date32() if found == "date" else None, from_pandas=True)
    cells = zip(values, values.isna())
    return pa.array(["" if blank else cell_text(cell, kind) for cell, blank in cells], pa.string())


class DeltaTable(TableFile):
    """The live rows of the latest version."""

    typed_by_hand = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = [field.name for field in open_delta(folder).schema().fields]

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        # On one thread the rows come in one order, and so keep their numbers.
        one_thread = {"datafusion.execution.target_partitions": "1"}
        scan = open_delta(self.folder).scan([self.header[at] for at in columns], session_config=one_thread)
        done = 0
        for batch in coalesced(pa.table(batch) for batch in pa.RecordBatchReader.from_stream(scan)):
            yield typed_batch({at: batch[self.header[at]] for at in columns}, columns, done)
            done += len(batch)


class SasFile(InMemory):
    """A data set or a transport file."""

    def __init__(self, path: Path, name: str, encoding: str | None, is_transport: bool) -> None:
        # A transport file states no number of rows, but is made of 80-byte cards.
        if is_transport and path.stat().st_size % 80:
            raise StudyError(f"{name} is cut off. Copy it again.")
        library = extra("pyreadstat", "sas", f"{name} is a SAS file")
        reader = library.read_xport if is_transport else library.read_sas7bdat
        # The library knows encodings by other names than Python, and a transport file states none. So text
        # comes as Latin-1, which keeps every byte, and is decoded here.
        self.name, self.encoding, self.as_bytes = name, encoding, bool(encoding or is_transport)
        self.read = partial(reader, path, encoding="ISO-8859-1" if self.as_bytes else None)
        super().__init__(self.read(metadataonly=True)[1].column_names)

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        table, _ = self.read(usecols=[self.header[at] for at in columns])
        for name in table:
            if self.as_bytes and pd.api.types.infer_dtype(table[name]) == "string":
                raw = table[name].str.encode("latin-1")
                encoding = self.encoding or find_encoding(b" ".join(raw.dropna().unique()), self.name)
                table[name] = raw.str.decode(encoding)
        return {at: to_arrow(table[self.header[at]], kind) for at, kind in columns.items()}
