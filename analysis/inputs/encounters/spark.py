"""The Spark engine. Executors run the default engine's own code, and only totals by member return.

Lines are shuffled by id to be rolled up, then encounters by member to meet their reversals and be tallied.
"""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.lines import LineReader, as_frame
from analysis.inputs.encounters.placing import Placed, Placer
from analysis.inputs.encounters.spark_tables import SparkTable, session, spark_errors, table_cells
from analysis.inputs.encounters.tally import Tally
from analysis.inputs.files.formats import coalesced
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import Ledger

# Each tally is as large as the member list, so few are made.
_TALLIES = 8
_ENCOUNTERS = pa.schema(
    {"member": pa.int32(), "day": pa.int32(), "category": pa.string(), "units": pa.int64()}
)
# Takes tables, and yields tables for the next step and notes for the driver.
Work = Callable[[Iterator[pa.Table]], Iterator[object]]


def _step(frame: Any, work: Work, schema: pa.Schema) -> Any:
    """Runs `work` on each partition. A note, or an error, travels onward in a row of its own."""
    plain = {pa.large_string(): pa.string(), pa.timestamp("s"): pa.int64()}
    shipped = pa.schema(
        {field.name: plain.get(field.type, field.type) for field in schema} | {"note": pa.binary()}
    )

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        notes: list[bytes] = []

        def tables() -> Iterator[pa.Table]:
            for table in coalesced(pa.table(batch) for batch in batches):
                if "note" in table.column_names:
                    notes.extend(table["note"].drop_null().to_pylist())
                    table = table.filter(table["note"].is_null()).drop_columns("note")
                if len(table):
                    yield table

        try:
            for result in work(tables()):
                if isinstance(result, pa.RecordBatch):
                    yield result.append_column("note", pa.nulls(len(result))).cast(shipped)
                else:
                    notes.append(zlib.compress(pickle.dumps(result), 1))
        except StudyError as error:
            notes.append(zlib.compress(pickle.dumps(error)))
        yield pa.RecordBatch.from_pylist([{"note": note} for note in notes], shipped)

    return frame.mapInArrow(run, session().createDataFrame(shipped.empty_table()).schema)


def _read(reader: LineReader, batches: Iterable[tuple[int, pa.Table]]) -> Iterator[object]:
    ledger = Ledger()
    for part, cells in batches:
        yield reader.as_batch(reader.read(part, cells, ledger))
    yield ledger


def _read_table(reader: LineReader, part: int, tables: Iterator[pa.Table]) -> Iterator[object]:
    kinds = reader.plans[part].columns_read()
    return _read(reader, ((part, table_cells(table, kinds)) for table in tables))


def _read_files(reader: LineReader, files: dict[int, Part], jobs: Iterator[pa.Table]) -> Iterator[object]:
    """Spark's own readers differ from ours on time zones and ids, so it only shares out the pieces."""
    pieces = [(part, piece) for part, file in files.items() for piece in range(file.pieces)]
    mine = [pieces[job] for table in jobs for job in table["id"].to_pylist()]
    return _read(reader, ((part, cells) for part, piece in mine for cells in files[part].cells(piece)))


def whole_claims(sorted_frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Re-cuts a stream sorted by key so that no claim spans two frames."""
    held = None
    for frame in sorted_frames:
        frame = frame if held is None else pd.concat([held, frame], ignore_index=True)
        cut = frame["key"].searchsorted(frame["key"].iloc[-1])
        held = frame[cut:]
        if cut:
            yield frame[:cut]
    if held is not None:
        yield held


def _roll_up(reader: LineReader, placer: Placer, tables: Iterator[pa.Table]) -> Iterator[object]:
    for lines in whole_claims(as_frame(table.cast(reader.schema)) for table in tables):
        ledger = Ledger()
        placed = placer.place(reader.roll_up(lines.astype({"service_category": "category"}), ledger), ledger)
        yield from (
            pa.Table.from_pandas(placed.encounters, preserve_index=False).cast(_ENCOUNTERS).to_batches()
        )
        yield replace(placed, encounters=placed.encounters[:0])


def _add_up(new_tally: Callable[[], Tally], tables: Iterator[pa.Table]) -> Iterator[object]:
    tally = new_tally()
    for table in tables:
        tally.add_encounters(table.to_pandas(categories=["category"]))
    yield tally.finish()


def _lines(parts: list[Part], reader: LineReader) -> Any:
    frames, files = [], {}
    for at, part in enumerate(parts):
        if isinstance(part.file, SparkTable):
            cells = part.file.frame.select(*map(str, part.plan.columns_read()))
            frames.append(_step(cells, partial(_read_table, reader, at), reader.schema))
        else:
            files[at] = part
    if files:
        jobs = session().range(sum(part.pieces for part in files.values()))
        frames.append(_step(jobs, partial(_read_files, reader, files), reader.schema))
    return reduce(lambda first, second: first.union(second), frames)


def tally_on_spark(
    parts: list[Part], reader: LineReader, placer: Placer, new_tally: Callable[[], Tally]
) -> Tally:
    total = new_tally()
    with spark_errors("add up the encounters"):
        lines = _lines(parts, reader).repartition("key").sortWithinPartitions("key")
        encounters = _step(lines, partial(_roll_up, reader, placer), _ENCOUNTERS)
        notes = _step(encounters.repartition(_TALLIES, "member"), partial(_add_up, new_tally), pa.schema([]))
        for row in notes.toLocalIterator(prefetchPartitions=True):
            match pickle.loads(zlib.decompress(row.note)):
                case StudyError() as error:
                    raise error
                case Ledger() as ledger:
                    total.ledger.merge(ledger)
                case Placed() as placed:
                    total.add(placed)
                case Tally() as tally:
                    total.merge(tally)
    return total
