"""Finds ids in a list, batch after batch. Arrow's own lookup would rebuild its table for each batch."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_MAX_PADDED_BYTES = 64
_hasher = duckdb.connect(config={"threads": 1, "enable_external_access": False})


def fingerprints(ids: pa.Array) -> np.ndarray:
    with _hasher.cursor() as cursor:
        hashes = cursor.from_arrow(pa.table({"id": ids})).project("hash(id) h").fetchnumpy()["h"]
    return np.asarray(hashes).view(np.int64)


class IdLookup:
    """A hash proposes each position and the text confirms it. Ids are distinct and trimmed."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids, hashes = ids, fingerprints(ids)
        # Most ids have a bucket to themselves, and a plain array is far quicker than pandas' table.
        self.buckets = np.zeros(4 << len(ids).bit_length(), np.int32)
        bucket = self._bucket(hashes)
        crowded = pd.Index(bucket).duplicated(keep=False)
        self.buckets[bucket] = np.where(crowded, -1, np.arange(len(ids)))
        repeated = pd.Index(hashes).duplicated()
        self.clashing = hashes[repeated]
        self.crowded_positions = np.flatnonzero(crowded & ~repeated)
        self.crowded_hashes = pd.Index(hashes[self.crowded_positions])
        # Builds the index's table now, before threads share it.
        self.crowded_hashes.get_indexer(hashes[:1])
        # Arrow gathers text of one width ten times faster.
        longest = pc.max(pc.binary_length(ids)).as_py() or 0
        self.width = longest if longest <= _MAX_PADDED_BYTES else 0
        self.padded = self._pad(ids).cast(pa.binary(self.width or -1))

    def _bucket(self, hashes: np.ndarray) -> np.ndarray:
        return hashes & (len(self.buckets) - 1)

    def _pad(self, ids: pa.Array) -> pa.Array:
        is_short = pc.any(pc.less(pc.binary_length(ids), self.width)).as_py()
        return (pc.ascii_rpad(ids, self.width) if is_short else ids).cast(pa.binary())

    def find(self, ids: pa.Array) -> np.ndarray:
        """Each id's position in the list, or -1."""
        hashes = fingerprints(ids)
        found = self.buckets.take(self._bucket(hashes))
        crowded = np.flatnonzero(found < 0)
        found[crowded] = self.crowded_positions[self.crowded_hashes.get_indexer(hashes[crowded])]
        same = pc.equal(self.padded.take(found), self._pad(ids)).to_numpy(zero_copy_only=False)
        found[~same] = -1
        if (clash := np.isin(hashes, self.clashing)).any():
            found[clash] = pc.index_in(ids.filter(clash), self.ids).fill_null(-1)
        return found
