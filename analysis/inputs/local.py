"""The default engine: streams encounters on this machine, with DuckDB to hash ids and sort on disk."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.inputs.cells import clean, money
from analysis.inputs.ledger import Ledger
from analysis.inputs.lines import LINE_COLUMNS, roll_up, whole_encounters
from analysis.inputs.reader import Part
from analysis.inputs.tally import Placed, Placer, Tally, fingerprints, text_array
from analysis.parallel import WORKERS, ordered_map
from analysis.progress import advance

_RANGES = np.arange(64, dtype=np.uint64) << np.uint64(58)


class _Repeats:
    """Finds the hashes that occur twice. Sorted runs wait on disk, and are compared a range at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.size = file, 0
        self.cuts: list[np.ndarray] = []

    def add(self, run: np.ndarray) -> None:
        self.file.write(run.tobytes())
        self.cuts.append(self.size + np.append(np.searchsorted(run, _RANGES), len(run)))
        self.size += len(run)

    def _read(self, start: int, stop: int) -> np.ndarray:
        self.file.seek(start * 8)
        return np.frombuffer(self.file.read((stop - start) * 8), np.uint64)

    def found(self) -> np.ndarray:
        repeated = []
        for at in range(len(_RANGES)):
            hashes = np.sort(np.concatenate([self._read(cut[at], cut[at + 1]) for cut in self.cuts]))
            repeated.append(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]))
        return np.concatenate(repeated)


def _stream(
    parts: list[Part], placer: Placer, tally: Tally, repeated: np.ndarray
) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
    """Tallies the rows whose id is not repeated. Yields each batch's sorted hashes and its other rows."""

    def prepare(job: tuple[int, pa.Table]) -> tuple[Placed, Ledger, np.ndarray, pd.DataFrame]:
        ledger = Ledger()
        frame = clean(parts[job[0]].plan, job[1], ledger, money).assign(part=np.int32(job[0]))[LINE_COLUMNS]
        hashes, lines = fingerprints(text_array(frame["encounter_id"])), frame[:0]
        if len(repeated):
            order = np.argsort(hashes)
            shared = np.empty(len(frame), bool)
            shared[order] = (
                repeated.take(np.searchsorted(repeated, hashes[order]), mode="clip") == hashes[order]
            )
            frame, lines = frame[~shared], frame[shared]
        return placer.place(frame, ledger), ledger, np.sort(hashes), lines

    jobs = ((at, cells) for at, part in enumerate(parts) for cells in part.cells())
    for placed, ledger, hashes, lines in ordered_map(prepare, jobs):
        tally.add(placed)
        tally.ledger.merge(ledger)
        advance(f"{tally.ledger.seen.total():,} rows")
        yield hashes, lines


def tally_locally(parts: list[Part], placer: Placer, new_tally: Callable[[], Tally]) -> Tally:
    """One pass when no id repeats. Otherwise a second, in which only the repeated ids are sorted."""
    tally = new_tally()
    with tempfile.TemporaryFile() as file:
        repeats = _Repeats(file)
        for hashes, _ in _stream(parts, placer, tally, np.empty(0, np.uint64)):
            repeats.add(hashes)
        repeated = repeats.found()
    if not len(repeated):
        return tally

    def prepare(lines: pd.DataFrame) -> tuple[Placed, Ledger]:
        ledger = Ledger()
        return placer.place(roll_up(lines, placer.plans, ledger), ledger), ledger

    tally = new_tally()
    with tempfile.TemporaryDirectory() as scratch:
        config = {
            "threads": WORKERS,
            "memory_limit": f"{200 * WORKERS}MB",
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(Path(scratch) / "lines.db", config=config) as database:  # type: ignore[arg-type]
            database.execute("SET enable_progress_bar = false")
            for number, (_, lines) in enumerate(_stream(parts, placer, tally, repeated)):
                batch = database.from_arrow(
                    pa.Table.from_pandas(lines.astype({"service_category": "str"}), preserve_index=False)
                )
                (batch.insert_into if number else batch.create)("lines")
            reader = database.table("lines").order("encounter_id").to_arrow_reader(250_000)
            for placed, ledger in ordered_map(
                prepare, whole_encounters(batch.to_pandas() for batch in reader)
            ):
                tally.add(placed)
                tally.ledger.merge(ledger)
    return tally
