"""The default engine: streams encounters on this machine, with DuckDB to hash ids and sort on disk."""

import glob
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.inputs.encounters.lines import LINE_SCHEMA, as_lines, roll_up, whole_encounters
from analysis.inputs.encounters.tally import Placer, Tally
from analysis.inputs.files.formats import BATCH_ROWS
from analysis.inputs.files.reader import Part
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import clean, money
from analysis.parallel import WORKERS, ordered_map
from analysis.progress import advance

_RANGES = np.arange(-32, 32) << 58
_SORTING: dict = {"threads": WORKERS, "memory_limit": f"{200 * WORKERS}MB"}
# Keys that may be shared are flagged in a table of this size. A false alarm costs only time.
_FLAGS = 1 << 25


def _flag_repeats(runs: Iterator[np.ndarray], flags: np.ndarray) -> None:
    """Finds the keys that occur twice. Sorted runs wait on disk, and are compared a range at a time."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in _RANGES]
        for run in runs:
            for file, keys in zip(files, np.split(run, np.searchsorted(run, _RANGES[1:]))):
                file.write(keys.tobytes())
        for file in files:
            file.seek(0)
            keys = np.sort(np.frombuffer(file.read(), np.int64))
            flags[keys[1:][keys[1:] == keys[:-1]] % _FLAGS] = True


def _stream(parts: list[Part], placer: Placer, tally: Tally, flags: np.ndarray | None) -> Iterator[Any]:
    """Tallies the rows whose key is not flagged, and yields the rest. With no flags, yields sorted keys."""

    def prepare(job: tuple[int, pa.Table]) -> tuple[pd.DataFrame, Ledger, Any]:
        ledger = Ledger()
        frame = as_lines(clean(parts[job[0]].plan, job[1], ledger, money), job[0])
        if flags is None:
            return placer.place(frame, ledger), ledger, np.sort(frame["key"])
        shared = flags[frame["key"] % _FLAGS]
        return placer.place(frame[~shared], ledger), ledger, frame[shared]

    jobs = ((at, cells) for at, part in enumerate(parts) for cells in part.cells())
    for placed, ledger, rest in ordered_map(prepare, jobs):
        tally.add(placed, ledger)
        advance(f"{tally.ledger.seen.total():,} rows")
        yield rest


def tally_locally(parts: list[Part], placer: Placer, new_tally: Callable[[], Tally]) -> Tally:
    """One pass when no id repeats. Otherwise rows that may share one are sorted on disk and rolled up."""
    flags = np.zeros(_FLAGS, bool)
    if any(part.plan.source.line_amounts for part in parts):
        flags[:] = True
    else:
        _flag_repeats(_stream(parts, placer, tally := new_tally(), None), flags)
        if not flags.any():
            return tally

    def prepare(lines: pd.DataFrame) -> tuple[pd.DataFrame, Ledger]:
        ledger = Ledger()
        return placer.place(roll_up(lines, placer.plans, ledger), ledger), ledger

    tally = new_tally()
    with tempfile.TemporaryDirectory() as scratch:
        path = f"{scratch}/lines.parquet"
        with pq.ParquetWriter(path, LINE_SCHEMA, use_dictionary=["service_category", "part"]) as file:
            for lines in _stream(parts, placer, tally, flags):
                file.write_table(pa.Table.from_pandas(lines, preserve_index=False).cast(LINE_SCHEMA))
        settings = _SORTING | {"temp_directory": scratch, "autoinstall_known_extensions": False}
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            ordered = database.read_parquet(glob.escape(path)).order("key, part, row")
            frames = (batch.to_pandas(date_as_object=False) for batch in ordered.to_arrow_reader(BATCH_ROWS))
            for placed, ledger in ordered_map(prepare, whole_encounters(frames)):
                tally.add(placed, ledger)
                advance(f"{tally.daily.sum():,} encounters rolled up")
    return tally
