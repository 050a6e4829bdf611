"""Cells as ids, labels and numbers, and the matching of codes."""

import fnmatch
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.errors import StudyError
from analysis.inputs.files.formats import flat
from schemas.fields import fold

_PADDING = " \t\r\n\0\xa0\u200b\u3000\ufeff"
BLANK_WORDS = pa.array(["NA", "N/A", "n/a", "NULL", "null", "NaT", "NaN", "nan", "None", ".", r"\N"])
_NOTHING = pa.scalar(None, pa.string())
# #N/A, #VALUE!, #DIV/0! and the like, also as other languages' Excel saves them in CSV.
_ERROR = r"^#(N/[ABD]|NV|GETTING_DATA|[¡¿]?[A-Z][A-Z/0]+[!?])$"
# Ids of up to this many bytes are hashed eight bytes at a time.
_LONGEST_ID = 128
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)
_CURRENCY = r"^([-+(]?)\s*(?:US\$|[$£€¥₹]|USD|EUR|GBP|CHF)\s*|\s*(?:[$£€¥₹]|USD|EUR|GBP|CHF)(\)?)$"
_EXPONENT = r"\d+(\.\d+)?[eE][-+]?\d+"
_OTHER_MARK = {".": ",", ",": "."}


def as_text(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, with null for a blank. A whole number is the same text however it was stored."""
    values = flat(values)
    if pa.types.is_dictionary(values.type):
        return as_text(values.dictionary).take(values.indices)
    if pa.types.is_integer(values.type):
        return values.cast(pa.string())
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values.cast(pa.float64()))
        whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
        integers = values.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, integers, values.cast(pa.string()))
    return _trimmed(values.cast(pa.string()))


def _trimmed(text: pa.Array) -> pa.Array:
    if _lowest_byte(text) <= ord(" "):
        text = pc.utf8_trim(text, _PADDING)
    lengths = pc.binary_length(text)
    return pc.if_else(pc.equal(lengths, 0), _NOTHING, text) if pc.min(lengths).as_py() == 0 else text


def as_labels(values: pa.Array) -> pd.Categorical:
    """Each distinct value is tidied once."""
    coded = values.dictionary_encode()
    used = pc.unique(coded.indices).drop_null()
    names = as_text(coded.dictionary.take(used)).dictionary_encode()
    codes = np.full(len(coded.dictionary), -1, np.min_scalar_type(-len(used) - 1))
    codes[used] = names.indices.fill_null(-1)
    by_row = pa.array(codes).take(coded.indices).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(by_row, names.dictionary.to_pandas(), validate=False)


def _lowest_byte(text: pa.Array) -> int:
    """A quick way to rule characters out. What is not ASCII counts as below zero."""
    return int(np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127))


def as_ids(values: pa.Array) -> pa.Array:
    # pandas holds text as large strings, so those are spared a round trip.
    text = _trimmed(values) if pa.types.is_large_string(values.type) else as_text(values)
    if _lowest_byte(text) > ord("."):
        return text
    letters = text.buffers()[2].to_pybytes()
    if not letters.isascii():
        text = pc.utf8_normalize(text, "NFC")
    # An integer id that passed through a float column.
    return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1") if b"." in letters else text


def hash_ids(ids: pd.Series) -> np.ndarray:
    """A 64-bit number for each id, the same in any batch and on any machine. Numbers are quicker to match.

    Arrow has no such function, and that of pandas takes twenty times as long.
    """
    text = flat(pa.array(ids, pa.large_string()))
    if not len(text) or (longest := pc.max(pc.binary_length(text)).as_py()) == 0:
        return np.zeros(len(text), np.int64)
    edges = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, text.offset * 8)
    lengths, size = np.diff(edges), edges[-1] - edges[0]
    letters = np.zeros(size + _LONGEST_ID + 8, np.uint8)
    letters[:size] = np.frombuffer(text.buffers()[2], np.uint8, size, edges[0])
    eight_bytes_from = np.ndarray(size + _LONGEST_ID, "<u8", letters, strides=1)
    same_length = size == longest * len(text)
    starts = slice(0, size, longest) if same_length else edges[:-1] - edges[0]
    hashes = np.zeros(len(text), np.uint64)
    # Last bytes first, so that the padding of a short id leaves its hash at zero.
    for at in reversed(range(0, min(longest, _LONGEST_ID), 8)):
        own_bytes = _FIRST_BYTES.take((longest if same_length else lengths) - at, mode="clip")
        hashes ^= eight_bytes_from[at:][starts] & own_bytes
        for _ in range(2):
            hashes *= _ODD_NUMBER
            hashes ^= hashes >> 32
    if longest > _LONGEST_ID:
        long = lengths > _LONGEST_ID
        hashes[long] = pd.util.hash_array(np.asarray(ids[long]))
    return hashes.view(np.int64)


def error_cells(values: pa.Array | pd.Categorical) -> np.ndarray:
    """Which cells hold a spreadsheet's error in place of a value."""
    if isinstance(values, pd.Categorical):
        wrong = error_cells(flat(pa.array(values.categories, pa.string())))
        return np.append(wrong, False)[values.codes] if wrong.any() else np.zeros(len(values), bool)
    if _lowest_byte(values) > ord("#") or b"#" not in values.buffers()[2].to_pybytes():
        return np.zeros(len(values), bool)
    return pc.match_substring_regex(values, _ERROR).fill_null(False).to_numpy(zero_copy_only=False)


def matcher(patterns: list[str]) -> Callable[[str], bool]:
    """Codes match in any case, and `*` stands for any run of characters."""
    escaped = [re.sub(r"([\[?])", r"[\1]", fold(pattern)) for pattern in patterns if "*" in pattern]
    wild = re.compile("|".join(map(fnmatch.translate, escaped)) or "(?!)")
    exact = {fold(pattern) for pattern in patterns}
    return lambda value: fold(value) in exact or bool(wild.match(fold(value)))


def quoted(text: str) -> str:
    """As it must be written in study.yml."""
    is_plain = re.fullmatch(r"[\w./][\w./* =-]*[\w*]|\w", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def unpadded(code: str) -> str:
    """As a spreadsheet would save it: 0111 is 111."""
    return re.sub(r"^0+(?=\d+\*?$)", "", code)


def refuse_lost_zeros(place: str, values: Iterable[str], named: list[str]) -> None:
    """0111 and 111 are one bill type, but 0031 and 031 are two diagnoses. So the study must say."""
    named = [code for code in named if code != "*"]
    is_named, is_nearly = matcher(named), matcher(list(map(unpadded, named)))
    for value in values:
        if value.isdigit() and is_nearly(unpadded(value)) and not is_named(value):
            near = next(code for code in named if matcher([unpadded(code)])(unpadded(value)))
            raise StudyError(
                f'{place}: "{value}" would match "{near}" in study.yml, but for a leading zero. If they are '
                f'one code, list "{value}" beside it. If not, name it under another category, or on the '
                "other side of where and where_not."
            )


def _shape(decimal: str) -> str:
    group = f"[{_OTHER_MARK[decimal]}' ]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+|{_EXPONENT}|\d+[{decimal}]\d+[eE][-+]?\d+)$"


def _bare(text: pa.Array) -> pa.Array:
    """Without currency signs, and with (12), 12- and the true minus sign all as -12."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, _CURRENCY, r"\1\2")
    return pc.replace_substring_regex(text, r"^\(\s*([^-]*?)\s*\)$|^([^-]+)-$", r"-\1\2")


@dataclass(frozen=True)
class NumberFormat:
    """Numbers as people write them, with one decimal mark a column."""

    place: str
    decimal: str
    is_set: bool
    percent: bool

    def parse(self, text: pa.Array) -> pa.Array:
        """What is not a number becomes null."""
        if self.decimal == ".":
            with suppress(pa.ArrowInvalid):
                numbers = text.cast(pa.float64())
                return pc.if_else(pc.is_nan(numbers), None, numbers)
        coded = text.dictionary_encode()
        values = _bare(coded.dictionary)
        scale = pc.if_else(pc.ends_with(values, "%"), 100.0, 1.0)
        if self.percent:
            values = pc.utf8_rtrim(values, "% ")
        valid = pc.match_substring_regex(values, _shape(self.decimal))
        rival = pc.and_not(pc.match_substring_regex(values, _shape(_OTHER_MARK[self.decimal])), valid)
        if not self.is_set and pc.any(rival).as_py():
            raise StudyError(
                f"{self.place} mixes decimal points and decimal commas, such as "
                f"'{coded.dictionary.filter(rival)[0]}'. Save it one way, "
                "or set decimal if that value is a slip."
            )
        plain = pc.replace_substring_regex(values, f"[{_OTHER_MARK[self.decimal]}' ]", "")
        plain = pc.if_else(pc.match_substring_regex(values, f"^[-+]?{_EXPONENT}$"), values, plain)
        plain = pc.if_else(valid, pc.replace_substring(plain, ",", "."), _NOTHING)
        return pc.divide(plain.cast(pa.float64()), scale).take(coded.indices)


def find_number_format(
    place: str, batches: Iterable[pa.Array], given: str | None, kind: str, is_small: bool, delimiter: str
) -> NumberFormat:
    """Reads on until a value fits one decimal mark only. `1.234` and `1,234` fit both."""
    usual = NumberFormat(place, given or ".", is_set=bool(given), percent=kind != "money")
    if given:
        return usual
    doubtful: dict[str, str] = {}
    for batch in batches:
        values = pc.unique(batch.drop_null())
        values = _bare(values.filter(pc.match_substring_regex(values, "[.,]")))
        values = pc.utf8_rtrim(values, "% ")
        point, comma = (pc.match_substring_regex(values, _shape(mark)) for mark in ".,")
        for_point, for_comma = pc.and_not(point, comma).true_count, pc.and_not(comma, point).true_count
        if for_point or for_comma:
            return replace(usual, decimal="." if for_point >= for_comma else ",")
        both = values.filter(pc.and_not(point, pc.match_substring(values, "e", ignore_case=True)))
        doubtful |= {"." if "." in value else ",": value for value in both.to_pylist()}
    if is_small and len(doubtful) == 1:
        return replace(usual, decimal=next(iter(doubtful)))
    # In a comma-separated file, money is grouped with commas and durations have decimal points.
    settled = {"," if kind == "money" else "."} if delimiter == "," else set()
    if unsettled := sorted(set(doubtful) - settled):
        raise StudyError(
            f"{place}: '{doubtful[unsettled[0]]}' could be thousands or a decimal, "
            'and no other value settles it. Set decimal: "." or decimal: ",".'
        )
    return usual
