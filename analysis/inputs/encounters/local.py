"""The default engine, which streams the files on this machine.

A claim whose lines stand together is rolled up as it passes. If some claims turn out to be scattered, the
files are read once more, and the lines of those claims wait on disk until all are in.
"""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.lines import LineReader, as_batch, as_frame, changes
from analysis.inputs.encounters.year import Notes, Placer, Tally, add_up, shared_index
from analysis.inputs.files.formats import BATCH_ROWS, BLOCK_BYTES
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import Ledger
from analysis.parallel import ordered_map
from analysis.progress import advance

_FILES = 64
# With more scattered claims than this, in the first batch or in all, every line waits.
_MOST_AT_FIRST, _MOST_IN_ALL = 100, 2_000_000


class Scratch(ExitStack):
    """Rows that wait in Arrow files. The files have no names, so none is left behind however the run ends."""

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__()
        self.schema, self.lock = schema, threading.Lock()
        self.files = [self.enter_context(tempfile.SpooledTemporaryFile(BLOCK_BYTES)) for _ in range(_FILES)]  # noqa: SIM115
        self.writers = [pa.ipc.new_stream(file, schema) for file in self.files]

    def add(self, rows: pd.DataFrame, group: np.ndarray) -> None:
        """Rows of one `group` come back together."""
        file = (group & _FILES - 1).astype(np.uint8)
        batch = as_batch(rows, self.schema).take(np.argsort(file, kind="stable"))
        sizes = np.bincount(file, minlength=_FILES)
        with self.lock:
            for writer, size, end in zip(self.writers, sizes, sizes.cumsum()):
                if size:
                    writer.write(batch[end - size : end])

    def tables(self) -> Iterator[pa.Table]:
        """A file at a time, or several if they are small. Each frees its disk space once it is read."""
        held: list[pa.RecordBatch] = []
        for writer, file in zip(self.writers, self.files):
            with file:
                writer.close()
                file.seek(0)
                held += pa.ipc.open_stream(file.read())
            if held and (sum(map(len, held)) >= BATCH_ROWS or file is self.files[-1]):
                yield pa.Table.from_batches(held)
                held = []


class _Scattered(Exception):
    """Some claims' lines do not stand together. `keys` are theirs, or None if there are many."""

    def __init__(self, keys: pd.Index | None) -> None:
        self.keys = keys


def _repeated(keys: np.ndarray | pa.ChunkedArray) -> np.ndarray:
    keys = np.sort(keys)
    return keys[1:][keys[1:] == keys[:-1]]


def _run_keys(lines: pd.DataFrame) -> pd.DataFrame:
    """A key for each run of lines."""
    return lines[["key"]][changes(lines["key"])]


def _split(lines: pd.DataFrame, scattered: _Scattered | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lines to roll up now, and lines to wait. The first and last claims may go on in other batches."""
    starts = np.flatnonzero(changes(lines["key"]))
    first, last = (starts[1], starts[-1]) if len(starts) > 1 else (0, 0)
    if scattered is None:
        return lines[first:last], pd.concat([lines[:first], lines[last:]])
    if scattered.keys is None:
        return lines[:0], lines
    waits = scattered.keys.get_indexer(lines["key"]) >= 0
    waits[:first] = waits[last:] = True
    return lines[~waits], lines[waits]


def _read(parts: list[Part], reader: LineReader, placer: Placer, scattered: _Scattered | None) -> Tally:
    """One pass over the files. The first, which knows of no `scattered` claims, raises any that it finds."""

    def roll_up(lines: pd.DataFrame, ledger: Ledger) -> Notes:
        if scattered is None:
            keys = _run_keys(lines)
            seen.add(keys, keys["key"].to_numpy())
        placed, notes = placer.place(*reader.roll_up(lines, ledger), ledger)
        # Neighbours on the member list stay together, which makes their totals quick to store.
        encounters.add(placed, placed["member"].to_numpy() >> 8)
        return notes

    def read(job: tuple[int, tuple[int, pa.Table]]) -> Notes:
        number, ledger = job[0], Ledger()
        lines = reader.read(*job[1], ledger)
        if number == 0 and scattered is None and len(_repeated(_run_keys(lines)["key"])) > _MOST_AT_FIRST:
            raise _Scattered(None)
        ready, rest = _split(lines, scattered)
        waiting.add(rest, rest["key"].to_numpy())
        return roll_up(ready, ledger)

    def roll_up_waiting(lines: pa.Table) -> Notes:
        return roll_up(as_frame(lines.take(np.argsort(lines["key"]))), Ledger())

    tally, batches = (
        placer.new_tally(),
        ((at, cells) for at, part in enumerate(parts) for cells in part.cells()),
    )
    keys = pa.schema([reader.schema.field("key")])
    with Scratch(reader.schema) as waiting, Scratch(placer.schema) as encounters, Scratch(keys) as seen:
        for notes in ordered_map(read, enumerate(batches)):
            tally.note(notes)
            advance(f"{tally.ledger.seen.total():,} rows")
        for notes in ordered_map(roll_up_waiting, waiting.tables()):
            tally.note(notes)
        if twice := list(filter(len, ordered_map(lambda runs: _repeated(runs["key"]), seen.tables()))):
            few = sum(map(len, twice)) <= _MOST_IN_ALL
            raise _Scattered(shared_index(np.concatenate(twice)) if few else None)
        for totals in ordered_map(lambda rows: add_up(placer.years, as_frame(rows)), encounters.tables()):
            tally.add(totals)
    return tally


def tally_locally(parts: list[Part], reader: LineReader, placer: Placer) -> Tally:
    try:
        try:
            return _read(parts, reader, placer, None)
        except _Scattered as found:
            # Its traceback holds the first pass's memory.
            scattered = found.with_traceback(None)
        return _read(parts, reader, placer, scattered)
    except OSError as error:
        # The inputs' own failures are StudyErrors by now.
        raise StudyError(
            f"encounters: scratch files could not be written ({error.strerror or error}). "
            "Free some space, or set the environment variable TMPDIR to a folder that has more."
        ) from None
