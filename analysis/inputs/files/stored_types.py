"""The many types that Parquet and Arrow can store, brought to the few that the parsers know."""

from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_LISTED_EXTENSIONS = ("arrow.uuid", "arrow.json", "arrow.bool8", "arrow.r.vctrs")


class UnusableColumn(Exception):
    def __init__(self, at: int, reason: str) -> None:
        super().__init__(reason)
        self.at = at


def flat(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def plain(values: pa.Array, kind: str, at: int) -> pa.Array:
    """Text, numbers, truth values or dates. Only labels stay dictionary-coded."""
    stored = values.type
    if types.is_dictionary(stored):
        coded = pa.DictionaryArray.from_arrays(values.indices, plain(values.dictionary, kind, at), safe=False)
        return coded if kind in ("label", "filter") else coded.dictionary_decode()
    if getattr(stored, "extension_name", "") in _LISTED_EXTENSIONS:
        return plain(values.storage, kind, at)
    if types.is_string_view(stored) or types.is_null(stored):
        return values.cast(pa.string())
    if stored == pa.binary(16):
        coded = values.dictionary_encode()
        uuids = [str(UUID(bytes=value)) for value in coded.dictionary.to_pylist()]
        return pa.array(uuids, pa.string()).take(coded.indices)
    if stored in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(stored):
        return _as_text(values, at)
    if types.is_floating(stored):
        return _as_double(values, kind, at)
    if types.is_decimal(stored) and kind not in ("money", "number"):
        # 123.00 is the id 123, and Arrow writes a zero of many places as 0E-10.
        return pc.replace_substring_regex(values.cast(pa.string()), r"^(-?\d+)(\.0+|E-\d+)$", r"\1")
    if types.is_duration(stored) or types.is_time(stored) or types.is_interval(stored):
        raise UnusableColumn(at, f"it holds times ({stored}). Save it as a plain number, or as a date.")
    if types.is_nested(stored) or isinstance(stored, pa.BaseExtensionType):
        raise UnusableColumn(at, f"it holds {stored!s:.80}, not one plain value a row. Flatten it.")
    return values


def _as_text(values: pa.Array, at: int) -> pa.Array:
    try:
        return values.cast(pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        raise UnusableColumn(at, "it holds raw bytes. Save it as text, in hex if it is a hash.") from None


def _as_double(values: pa.Array, kind: str, at: int) -> pa.Array:
    exact_below = 2 ** {16: 11, 32: 24, 64: 53}[values.type.bit_width]
    doubles = values.cast(pa.float64())
    if kind == "id" and (pc.max(pc.abs(doubles)).as_py() or 0) > exact_below:
        raise UnusableColumn(at, "as decimals, ids this long have lost their last digits. Save them as text.")
    # Through its shortest text, the single-precision 1234.56 does not become 1234.56006.
    return values.cast(pa.string()).cast(pa.float64()) if types.is_float32(values.type) else doubles
