"""Hashes ids, and finds them in a list batch after batch. Arrow would rebuild its table for each batch."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.inputs.files.stored_types import flat

# Ids up to this many bytes are handled as whole numbers. Longer ones take a slower road.
_LONGEST = 128
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)


def as_arrow(ids: pd.Series) -> pa.Array:
    return flat(pa.array(ids, pa.large_string()))


def _as_words(text: pa.Array) -> tuple[list[np.ndarray], np.ndarray]:
    """Each id as numbers of eight bytes, padded with zeros; and each id's length."""
    edges = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, text.offset * 8)
    lengths, size = np.diff(edges), edges[-1] - edges[0]
    letters = np.zeros(size + _LONGEST + 8, np.uint8)
    letters[:size] = np.frombuffer(text.buffers()[2], np.uint8, size, edges[0])
    word_at = np.ndarray(size + _LONGEST, "<u8", letters, strides=1)
    shortest, longest = lengths.min(), lengths.max()
    words = []
    for at in range(0, min(longest, _LONGEST), 8):
        if shortest == longest:
            words.append(word_at[at:][:size:longest] & _FIRST_BYTES[min(longest - at, 8)])
        else:
            word = word_at[at:][edges[:-1] - edges[0]]
            words.append(word & _FIRST_BYTES.take(lengths - at, mode="clip"))
    return words, lengths


def _hash(words: list[np.ndarray]) -> np.ndarray:
    """Last word first, so that words of padding leave the hash at zero and change nothing."""
    hashes, top_half = np.zeros_like(words[0]), np.empty_like(words[0])
    for word in reversed(words):
        hashes ^= word
        hashes *= _ODD_NUMBER
        hashes ^= np.right_shift(hashes, 32, out=top_half)
        hashes *= _ODD_NUMBER
    return hashes


def fingerprints(ids: pd.Series) -> np.ndarray:
    """Equal ids have equal fingerprints, in any batch and on any machine. Others rarely do."""
    if ids.empty:
        return np.empty(0, np.int64)
    words, lengths = _as_words(as_arrow(ids))
    hashes = _hash(words)
    if (long := lengths > _LONGEST).any():
        hashes[long] = pd.util.hash_array(ids[long].to_numpy())
    return hashes.view(np.int64)


class IdLookup:
    """A hash table: each id takes the first free slot from its own onward. Ids are distinct and trimmed."""

    def __init__(self, ids: pd.Series) -> None:
        self.text = as_arrow(ids)
        self.words, lengths = _as_words(self.text)
        self.bits = (4 * len(ids)).bit_length()
        # The extra slots take what spills past the end, and the last is always free.
        self.slots = np.full(2**self.bits + len(ids), -1, np.int32)
        waiting = np.flatnonzero(lengths <= _LONGEST)
        slot = self._own_slot(self.words)[waiting]
        while len(waiting):
            free = self.slots[slot] < 0
            self.slots[slot[free]] = waiting[free]
            unplaced = self.slots[slot] != waiting
            waiting, slot = waiting[unplaced], slot[unplaced] + 1

    def _own_slot(self, words: list[np.ndarray]) -> np.ndarray:
        return (_hash(words) >> 64 - self.bits).view(np.int64)

    def _search(self, words: list[np.ndarray], slot: np.ndarray) -> np.ndarray:
        found = self.slots.take(slot)
        unsettled = self._wrong(found, words)
        while len(unsettled):
            slot[unsettled] += 1
            found[unsettled] = proposed = self.slots.take(slot[unsettled])
            unsettled = unsettled[self._wrong(proposed, [word[unsettled] for word in words])]
        return found

    def _wrong(self, proposed: np.ndarray, words: list[np.ndarray]) -> np.ndarray:
        """Where the slot holds another id."""
        differs = [ours.take(proposed) != theirs for ours, theirs in zip(self.words, words)]
        return np.flatnonzero(np.any(differs, axis=0) & (proposed >= 0))

    def find(self, ids: pd.Series) -> np.ndarray:
        """Each id's position in the list, or -1."""
        if ids.empty:
            return np.empty(0, np.int32)
        text, width = as_arrow(ids), len(self.words)
        words, lengths = _as_words(text)
        words = (words + [np.zeros(len(ids), np.uint64)] * width)[:width]
        found = self._search(words, self._own_slot(words))
        found[lengths > 8 * width] = -1
        if width * 8 == _LONGEST and (long := lengths > _LONGEST).any():
            found[long] = pc.index_in(text.filter(long), self.text).fill_null(-1)
        return found
