"""Rows that wait on disk, filed by key, so that all the rows of a key come back together."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from analysis.inputs.files.formats import BATCH_ROWS

_FILE_BITS = 6
_FIRST_KEYS = np.arange(-(2 ** (_FILE_BITS - 1)), 2 ** (_FILE_BITS - 1)) << 64 - _FILE_BITS


def file_of(keys: np.ndarray) -> np.ndarray:
    """Rises with the key, so sorted keys are already in order of file."""
    return ((keys >> 64 - _FILE_BITS) + 2 ** (_FILE_BITS - 1)).astype(np.uint8)


class Spill(ExitStack):
    """The files have no names, so none is left behind however the run ends."""

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__()
        self.files = [self.enter_context(tempfile.TemporaryFile()) for _ in range(2**_FILE_BITS)]  # noqa: SIM115
        self.schema = schema

    def add(self, rows: pa.RecordBatch) -> None:
        """The rows must be in order of `file_of`, which is all that the search needs."""
        edges = [0, *np.searchsorted(rows["key"].to_numpy(), _FIRST_KEYS[1:]).tolist(), len(rows)]
        for file, start, end in zip(self.files, edges, edges[1:]):
            if end > start:
                file.write(rows.slice(start, end - start).serialize())

    def tables(self) -> Iterator[pa.Table]:
        """A file at a time, or several if they are small. Each frees its disk space once it is read."""
        batches: list[pa.RecordBatch] = []
        for file in self.files:
            with file:
                content = pa.allocate_buffer(file.tell())
                file.seek(0)
                file.readinto(content)
            batches += [
                pa.ipc.read_record_batch(m, self.schema) for m in pa.ipc.MessageReader.open_stream(content)
            ]
            if batches and (sum(map(len, batches)) >= BATCH_ROWS or file is self.files[-1]):
                yield pa.Table.from_batches(batches)
                batches = []
