"""The default engine, which streams the files on this machine.

While each claim's lines stand together, they are rolled up as they pass. If a claim comes up twice, reading
starts again, and every line waits on disk until all are in.
"""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.lines import LineReader, as_batch, as_frame, changes
from analysis.inputs.encounters.year import Notes, Placer, Tally, add_up
from analysis.inputs.files.formats import BATCH_ROWS, BLOCK_BYTES
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import Ledger
from analysis.parallel import ordered_map
from analysis.progress import advance

_FILES = 64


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
    """Some claim's lines do not stand together."""


def _require_distinct(keys: np.ndarray | pa.ChunkedArray) -> None:
    keys = np.sort(keys)
    if (keys[1:] == keys[:-1]).any():
        raise _Scattered


def _read(parts: list[Part], reader: LineReader, placer: Placer, in_order: bool) -> Tally:
    """One pass over the files. If the lines are taken to be `in_order` and are not, it raises _Scattered."""

    def roll_up(lines: pd.DataFrame, ledger: Ledger) -> Notes:
        if in_order:
            keys = lines["key"].to_numpy()[changes(lines["key"])]
            _require_distinct(keys)
            seen.add(pd.DataFrame({"key": keys}, copy=False), keys)
        placed, notes = placer.place(*reader.roll_up(lines, ledger), ledger)
        # Neighbours on the member list stay together, which makes their totals quick to store.
        encounters.add(placed, placed["member"].to_numpy() >> 8)
        return notes

    def read(job: tuple[int, pa.Table]) -> Notes:
        ledger = Ledger()
        lines = reader.read(*job, ledger)
        # The first and last claims may go on in other batches, so they always wait.
        starts = np.flatnonzero(changes(lines["key"]))
        first, last = (starts[1], starts[-1]) if in_order and len(starts) > 1 else (0, 0)
        for rest in (lines[:first], lines[last:]):
            waiting.add(rest, rest["key"].to_numpy())
        return roll_up(lines[first:last], ledger)

    def roll_up_waiting(lines: pa.Table) -> Notes:
        return roll_up(as_frame(lines.take(np.argsort(lines["key"]))), Ledger())

    tally, keys = placer.new_tally(), pa.schema([reader.schema.field("key")])
    batches = ((at, cells) for at, part in enumerate(parts) for cells in part.cells())
    with Scratch(reader.schema) as waiting, Scratch(placer.schema) as encounters, Scratch(keys) as seen:
        for notes in chain(ordered_map(read, batches), ordered_map(roll_up_waiting, waiting.tables())):
            tally.note(notes)
            advance(f"{tally.ledger.seen.total():,} rows")
        list(ordered_map(lambda claims: _require_distinct(claims["key"]), seen.tables()))
        for totals in ordered_map(lambda rows: add_up(placer.years, as_frame(rows)), encounters.tables()):
            tally.add(totals)
    return tally


def tally_locally(parts: list[Part], reader: LineReader, placer: Placer) -> Tally:
    try:
        with suppress(_Scattered):
            return _read(parts, reader, placer, in_order=True)
        return _read(parts, reader, placer, in_order=False)
    except OSError as error:
        # The inputs' own failures are StudyErrors by now.
        raise StudyError(
            f"encounters: scratch files could not be written ({error.strerror or error}). "
            "Free some space, or set the environment variable TMPDIR to a folder that has more."
        ) from None
