"""Finds the ids whose lines do not all stand together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.inputs.encounters.claims import changes
from analysis.inputs.encounters.lookup import as_arrow, fingerprints
from analysis.inputs.encounters.spill import Spill
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import clean, no_quantity
from analysis.inputs.values.plan import Plan
from analysis.parallel import ordered_map

# Scattered ids are flagged in a table, by the last bits of their key. A false alarm costs only time.
FLAG_BITS = 2**24 - 1
# With this many scattered ids in its first batch, a file is in no useful order, and every line waits.
_HOPELESS = 100
# The opening rows that say whether the ids are likely to rise.
_GLANCE = 50_000
_KEYS = pa.schema({"key": pa.int64()})


def ids_rise(ids: pd.Series) -> bool:
    """Whether none comes before the one above it. The shorter id comes first, as 9 does before 10."""
    text = as_arrow(ids)
    longer = np.diff(pc.binary_length(text))
    later = pc.less_equal(text[:-1], text[1:]).to_numpy(zero_copy_only=False)
    return bool(longer.min(initial=0) >= 0 and (longer[~later] > 0).all())


def _repeated(sorted_keys: np.ndarray) -> np.ndarray:
    return sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]


def flag_repeats(batches: Iterable[np.ndarray]) -> np.ndarray | None:
    """The table of flags, or None if no key repeats. A batch is sorted, with a key for each run of lines."""
    flags = np.zeros(FLAG_BITS + 1, bool)
    with Spill(_KEYS) as seen:
        for number, keys in enumerate(batches):
            if number == 0 and len(_repeated(keys)) > _HOPELESS:
                return ~flags
            seen.add(pa.record_batch([keys], _KEYS))
        for keys in ordered_map(lambda table: _repeated(np.sort(table["key"])), seen.tables()):
            flags[keys & FLAG_BITS] = True
    return flags if flags.any() else None


def _id_cells(parts: list[Part]) -> Iterator[tuple[Plan, pa.Table]]:
    narrow = [replace(part, plan=part.plan.only("encounter_id")) for part in parts]
    return ((part.plan, cells) for part in narrow for cells in part.cells())


def _ids(job: tuple[Plan, pa.Table]) -> pd.Series:
    """Invalid rows are left for the full pass to report."""
    return clean(*job, Ledger(), no_quantity)["encounter_id"]


def opening_ids_rise(parts: list[Part]) -> bool:
    plan, cells = next(_id_cells(parts))
    return ids_rise(_ids((plan, cells[:_GLANCE])))


def look_through_ids(parts: list[Part]) -> np.ndarray | None:
    """As `flag_repeats`, reading only the ids and the filters."""

    def runs(job: tuple[Plan, pa.Table]) -> np.ndarray:
        keys = fingerprints(_ids(job))
        return keys[changes(pd.Series(keys, copy=False))]

    def joined() -> Iterator[np.ndarray]:
        """A run that goes on into the next batch is still one run."""
        last = None
        for keys in filter(len, ordered_map(runs, _id_cells(parts))):
            yield keys[1:] if keys[0] == last else keys
            last = keys[-1]

    return flag_repeats(ordered_map(np.sort, joined()))
