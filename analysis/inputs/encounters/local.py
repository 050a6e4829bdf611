"""The default engine: streams encounters on this machine, with DuckDB to hash ids and sort on disk."""

import glob
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.inputs.encounters.lines import LINE_SCHEMA, as_lines, roll_up, whole_encounters
from analysis.inputs.encounters.tally import Placed, Placer, Tally
from analysis.inputs.files.formats import BATCH_ROWS
from analysis.inputs.files.reader import Part
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import clean, money
from analysis.parallel import WORKERS, ordered_map
from analysis.progress import advance

_RANGES = np.arange(-32, 32) << 58
_SORTING: dict = {
    "threads": WORKERS,
    "memory_limit": f"{200 * WORKERS}MB",
    "autoinstall_known_extensions": False,
}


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
        return np.frombuffer(self.file.read((stop - start) * 8), np.int64)

    def found(self) -> np.ndarray:
        repeated = []
        for at in range(len(_RANGES)):
            hashes = np.sort(np.concatenate([self._read(cut[at], cut[at + 1]) for cut in self.cuts]))
            repeated.append(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]))
        return np.concatenate(repeated)


def _stream(
    parts: list[Part], placer: Placer, tally: Tally, is_shared: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
    """Tallies the rows whose key is not shared. Yields each batch's sorted keys, and its other rows."""

    def prepare(job: tuple[int, pa.Table]) -> tuple[Placed, Ledger, np.ndarray, pd.DataFrame]:
        ledger = Ledger()
        frame = as_lines(clean(parts[job[0]].plan, job[1], ledger, money), job[0])
        keys = frame["key"].to_numpy()
        shared = is_shared(keys)
        return (
            placer.place(frame[~shared] if shared.any() else frame, ledger),
            ledger,
            np.sort(keys),
            frame[shared],
        )

    jobs = ((at, cells) for at, part in enumerate(parts) for cells in part.cells())
    for placed, ledger, keys, lines in ordered_map(prepare, jobs):
        tally.add(placed)
        tally.ledger.merge(ledger)
        advance(f"{tally.ledger.seen.total():,} rows")
        yield keys, lines


def _among(repeated: np.ndarray | None, keys: np.ndarray) -> np.ndarray:
    """Which keys are repeated; all of them, when that is not known."""
    found = np.full(len(keys), repeated is None)
    if repeated is not None and len(repeated):
        order = np.argsort(keys)
        found[order] = repeated.take(np.searchsorted(repeated, keys[order]), mode="clip") == keys[order]
    return found


def tally_locally(parts: list[Part], placer: Placer, new_tally: Callable[[], Tally]) -> Tally:
    """One pass when no id repeats. Otherwise rows that may share one are sorted on disk and rolled up."""
    repeated = None
    if not any(part.plan.source.line_amounts for part in parts):
        tally = new_tally()
        with tempfile.TemporaryFile() as file:
            repeats = _Repeats(file)
            for keys, _ in _stream(parts, placer, tally, partial(_among, np.empty(0))):
                repeats.add(keys)
            repeated = repeats.found()
        if not len(repeated):
            return tally

    def prepare(lines: pd.DataFrame) -> tuple[Placed, Ledger]:
        ledger = Ledger()
        return placer.place(roll_up(lines, placer.plans, ledger), ledger), ledger

    tally = new_tally()
    with tempfile.TemporaryDirectory() as scratch:
        unsorted = Path(scratch, "lines.parquet")
        with pq.ParquetWriter(
            unsorted, LINE_SCHEMA, use_dictionary=["service_category", "part"], write_statistics=False
        ) as file:
            for _, lines in _stream(parts, placer, tally, partial(_among, repeated)):
                file.write_table(pa.Table.from_pandas(lines, preserve_index=False).cast(LINE_SCHEMA))
        with duckdb.connect(config=_SORTING | {"temp_directory": scratch}) as database:
            database.execute("SET enable_progress_bar = false")
            reader = (
                database.read_parquet(glob.escape(str(unsorted)))
                .order("key, part, row")
                .to_arrow_reader(BATCH_ROWS)
            )
            frames = (batch.to_pandas(date_as_object=False) for batch in reader)
            for placed, ledger in ordered_map(prepare, whole_encounters(frames)):
                tally.add(placed)
                tally.ledger.merge(ledger)
                advance(f"{tally.daily.sum():,} encounters rolled up")
    return tally
