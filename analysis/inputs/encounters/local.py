"""The default engine: streams encounters on this machine.

It hopes that each claim's lines stand together, rolls them up as they pass, and checks afterwards that no id
came up twice. If one did, it reads again, and the lines of such ids wait on disk until all are in.
Where adjustments make that likely, and the ids can be read alone, it looks for such ids first.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.claims import changes
from analysis.inputs.encounters.lines import LineReader, as_frame
from analysis.inputs.encounters.lookup import fingerprints
from analysis.inputs.encounters.placing import Placed, Placer
from analysis.inputs.encounters.spill import Spill, file_of
from analysis.inputs.encounters.tally import Tally
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import clean, no_quantity
from analysis.inputs.values.plan import Plan
from analysis.parallel import ordered_map
from analysis.progress import advance

# Scattered ids are flagged in a table, by the last bits of their key. A false alarm costs only time.
_FLAG_BITS = 2**24 - 1
# With this many scattered ids in its first batch, a file is in no useful order, and every line waits.
_HOPELESS = 100
_KEYS = pa.schema({"key": pa.int64()})


@dataclass(frozen=True)
class _Batch:
    placed: Placed
    # The keys of the claims that were placed, sorted.
    keys: np.ndarray
    waiting: pa.RecordBatch


def _repeated(sorted_keys: np.ndarray) -> np.ndarray:
    return sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]


def _flag_repeats(batches: Iterator[np.ndarray], scattered: np.ndarray) -> None:
    """Each batch is of sorted keys, one for each run of lines."""
    with Spill(_KEYS) as seen:
        for number, keys in enumerate(batches):
            if number == 0 and len(_repeated(keys)) > _HOPELESS:
                scattered[:] = True
                return
            seen.add(pa.record_batch([keys], _KEYS))
        for keys in ordered_map(lambda table: _repeated(np.sort(table["key"])), seen.tables()):
            scattered[keys & _FLAG_BITS] = True


def _keys_alone(parts: list[Part]) -> Iterator[np.ndarray]:
    """Batches for `_flag_repeats`, from the ids and the filters. Invalid rows are left for the full pass."""

    def keys(job: tuple[Plan, pa.Table]) -> np.ndarray:
        found = fingerprints(clean(*job, Ledger(), no_quantity)["encounter_id"])
        return np.sort(found[changes(pd.Series(found, copy=False))])

    narrow = [replace(part, plan=part.plan.only("encounter_id")) for part in parts]
    return ordered_map(keys, ((part.plan, cells) for part in narrow for cells in part.cells()))


def _is_worth_a_look_first(parts: list[Part]) -> bool:
    adjusted = any(part.can_be_negative or "version" in part.plan.positions for part in parts)
    return adjusted and not any(part.file.typed_by_hand for part in parts)


def _split(lines: pd.DataFrame, scattered: np.ndarray | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lines to roll up now, and lines to wait. The first and last claims may go on in other batches."""
    starts = np.flatnonzero(changes(lines["key"]))
    first, last = (starts[1], starts[-1]) if len(starts) > 1 else (0, 0)
    if scattered is None:
        return lines[first:last], pd.concat([lines[:first], lines[last:]])
    waits = scattered[lines["key"].to_numpy() & _FLAG_BITS]
    waits[:first] = waits[last:] = True
    return (lines[:0], lines) if waits.all() else (lines[~waits], lines[waits])


@dataclass(frozen=True)
class _Engine:
    parts: list[Part]
    reader: LineReader
    placer: Placer

    def _place(self, lines: pd.DataFrame, ledger: Ledger) -> Placed:
        return self.placer.place(self.reader.roll_up(lines, ledger), ledger)

    def _stream(self, tally: Tally, waiting: Spill, scattered: np.ndarray | None) -> Iterator[_Batch]:
        def prepare(job: tuple[int, pa.Table]) -> _Batch:
            ledger = Ledger()
            ready, rest = _split(self.reader.read(*job, ledger), scattered)
            keys = ready["key"].to_numpy()[changes(ready["key"])]
            rest = rest.take(np.argsort(file_of(rest["key"].to_numpy()), kind="stable"))
            return _Batch(self._place(ready, ledger), np.sort(keys), self.reader.as_batch(rest))

        jobs = ((at, cells) for at, part in enumerate(self.parts) for cells in part.cells())
        for batch in ordered_map(prepare, jobs):
            tally.add(batch.placed)
            waiting.add(batch.waiting)
            advance(f"{tally.ledger.seen.total():,} rows")
            yield batch

    def _add_waiting(self, tally: Tally, waiting: Spill) -> Tally:
        def prepare(lines: pa.Table) -> Placed:
            frame = as_frame(lines.combine_chunks())
            return self._place(frame.take(np.argsort(frame["key"].to_numpy())), Ledger())

        for placed in ordered_map(prepare, waiting.tables()):
            tally.add(placed)
            advance(f"{sum(year.rows for year in tally.years.values()):,} encounters rolled up")
        return tally.finish()

    def hopeful_pass(self, tally: Tally, scattered: np.ndarray) -> Tally | None:
        """The tally if every claim's lines stood together. If not, flags the keys of those that did not."""

        def keys(waiting: Spill) -> Iterator[np.ndarray]:
            edges = []
            for batch in self._stream(tally, waiting, None):
                yield batch.keys
                edges.append(np.unique(batch.waiting["key"]))
            yield np.unique(np.concatenate(edges))

        with Spill(self.reader.schema) as waiting:
            _flag_repeats(keys(waiting), scattered)
            return None if scattered.any() else self._add_waiting(tally, waiting)

    def sure_pass(self, tally: Tally, scattered: np.ndarray) -> Tally:
        with Spill(self.reader.schema) as waiting:
            for _ in self._stream(tally, waiting, scattered):
                pass
            return self._add_waiting(tally, waiting)


def tally_locally(
    parts: list[Part], reader: LineReader, placer: Placer, new_tally: Callable[[], Tally]
) -> Tally:
    engine, scattered = _Engine(parts, reader, placer), np.zeros(_FLAG_BITS + 1, bool)
    try:
        if _is_worth_a_look_first(parts):
            _flag_repeats(_keys_alone(parts), scattered)
        elif tally := engine.hopeful_pass(new_tally(), scattered):
            return tally
        return engine.sure_pass(new_tally(), scattered)
    except OSError as error:
        # The inputs' own failures are StudyErrors by now.
        raise StudyError(
            f"encounters: scratch files could not be written ({error.strerror or error}). "
            "Free some space, or set the environment variable TMPDIR to a folder that has more."
        ) from None
