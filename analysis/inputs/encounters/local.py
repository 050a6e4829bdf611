"""The default engine: streams encounters on this machine.

A claim whose lines stand together is rolled up as it passes. The lines of a scattered one must wait on disk
until all are in, so a pass that finds any too late is done again. `tally_locally` picks how to find them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.claims import changes
from analysis.inputs.encounters.lines import LineReader, as_frame
from analysis.inputs.encounters.placing import Placed, Placer
from analysis.inputs.encounters.scattered import (
    FLAG_BITS,
    flag_repeats,
    ids_rise,
    look_through_ids,
    opening_ids_rise,
)
from analysis.inputs.encounters.spill import Spill, file_of
from analysis.inputs.encounters.tally import Tally
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import Ledger
from analysis.parallel import ordered_map
from analysis.progress import advance

Note = TypeVar("Note")


def _split(lines: pd.DataFrame, scattered: np.ndarray | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lines to roll up now, and lines to wait. The first and last claims may go on in other batches."""
    starts = np.flatnonzero(changes(lines["key"]))
    first, last = (starts[1], starts[-1]) if len(starts) > 1 else (0, 0)
    if scattered is None:
        return lines[first:last], pd.concat([lines[:first], lines[last:]])
    waits = scattered[lines["key"].to_numpy() & FLAG_BITS]
    waits[:first] = waits[last:] = True
    return (lines[:0], lines) if waits.all() else (lines[~waits], lines[waits])


def _keys(lines: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A key for each run of lines: those inside the batch, sorted, and those at its two ends."""
    keys = lines["key"].to_numpy()[changes(lines["key"])]
    return np.sort(keys[1:-1]), np.append(keys[:1], keys[-1:])


def _ends_if_rising(lines: pd.DataFrame) -> list[str] | None:
    ids = lines["encounter_id"]
    return [*ids[:1], *ids[-1:]] if ids_rise(ids) else None


@dataclass(frozen=True)
class _Engine:
    parts: list[Part]
    reader: LineReader
    placer: Placer
    new_tally: Callable[[], Tally]

    def _place(self, lines: pd.DataFrame, ledger: Ledger) -> Placed:
        return self.placer.place(self.reader.roll_up(lines, ledger), ledger)

    def _stream(
        self, tally: Tally, waiting: Spill, scattered: np.ndarray | None, note: Callable[[pd.DataFrame], Note]
    ) -> Iterator[Note]:
        """Yields the `note` that is taken of each batch's lines."""

        def prepare(part: int, cells: pa.Table) -> tuple[Placed, pa.RecordBatch, Note]:
            ledger = Ledger()
            lines = self.reader.read(part, cells, ledger)
            ready, rest = _split(lines, scattered)
            rest = rest.take(np.argsort(file_of(rest["key"].to_numpy()), kind="stable"))
            return self._place(ready, ledger), self.reader.as_batch(rest), note(lines)

        def prepare_each(job: tuple[int, Iterable[pa.Table]]) -> list[tuple[Placed, pa.RecordBatch, Note]]:
            return [prepare(job[0], cells) for cells in job[1]]

        jobs = ((at, share) for at, part in enumerate(self.parts) for share in part.shares())
        for placed, rest, noted in chain.from_iterable(ordered_map(prepare_each, jobs)):
            tally.add(placed)
            waiting.add(rest)
            advance(f"{tally.ledger.seen.total():,} rows")
            yield noted

    def _add_waiting(self, tally: Tally, waiting: Spill) -> Tally:
        def prepare(lines: pa.Table) -> Placed:
            frame = as_frame(lines.combine_chunks())
            return self._place(frame.take(np.argsort(frame["key"].to_numpy())), Ledger())

        for placed in ordered_map(prepare, waiting.tables()):
            tally.add(placed)
            advance(f"{sum(year.rows for year in tally.years.values()):,} encounters rolled up")
        return tally.finish()

    def knowing(self, scattered: np.ndarray | None) -> Tally:
        with Spill(self.reader.schema) as waiting:
            tally = self.new_tally()
            for _ in self._stream(tally, waiting, scattered, len):
                pass
            return self._add_waiting(tally, waiting)

    def hoping_for_no_repeats(self) -> Tally:
        def keys(tally: Tally, waiting: Spill) -> Iterator[np.ndarray]:
            all_ends = []
            for inside, ends in self._stream(tally, waiting, None, _keys):
                yield inside
                all_ends.append(ends)
            yield np.unique(np.concatenate(all_ends))

        with Spill(self.reader.schema) as waiting:
            tally = self.new_tally()
            scattered = flag_repeats(keys(tally, waiting))
            if scattered is None:
                return self._add_waiting(tally, waiting)
        del tally  # Its memory is needed for the next.
        return self.knowing(scattered)

    def hoping_that_ids_rise(self) -> Tally:
        """An id that has been passed cannot come up again, so no key need be kept."""
        with Spill(self.reader.schema) as waiting:
            tally = self.new_tally()
            ends = list(self._stream(tally, waiting, None, _ends_if_rising))
            rose = None not in ends and ids_rise(pd.Series([*chain(*filter(None, ends))], dtype="str"))
            scattered = None if rose else look_through_ids(self.parts)
            if scattered is None:
                return self._add_waiting(tally, waiting)
        del tally
        return self.knowing(scattered)


def tally_locally(
    parts: list[Part], reader: LineReader, placer: Placer, new_tally: Callable[[], Tally]
) -> Tally:
    engine = _Engine(parts, reader, placer, new_tally)
    try:
        # The ids of a text file cost nearly as much to read as all of it.
        if any(part.file.typed_by_hand for part in parts):
            return engine.hoping_for_no_repeats()
        adjusted = any(part.can_be_negative or "version" in part.plan.positions for part in parts)
        if not adjusted and opening_ids_rise(parts):
            return engine.hoping_that_ids_rise()
        return engine.knowing(look_through_ids(parts))
    except OSError as error:
        # The inputs' own failures are StudyErrors by now.
        raise StudyError(
            f"encounters: scratch files could not be written ({error.strerror or error}). "
            "Free some space, or set the environment variable TMPDIR to a folder that has more."
        ) from None
