"""Formats that need an optional library: Delta tables and SAS data sets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.files.formats import TableFile, coalesced, typed_batch
from analysis.inputs.files.frames import InMemory, to_arrow
from analysis.inputs.files.paths import extra, open_delta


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
        self.read = partial(reader, path, encoding=encoding)
        super().__init__(self.read(metadataonly=True)[1].column_names)

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        table, _ = self.read(usecols=[self.header[at] for at in columns])
        return {at: to_arrow(table[self.header[at]], kind) for at, kind in columns.items()}
