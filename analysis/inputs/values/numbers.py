"""Numbers as people write them: one decimal mark a column."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from analysis.errors import StudyError

_CURRENCY = r"^([-+(]?)\s*(?:US\$|[$£€¥₹]|USD|EUR|GBP|CHF)\s*|\s*(?:[$£€¥₹]|USD|EUR|GBP|CHF)(\)?)$"
_EXPONENT = r"\d+(\.\d+)?[eE][-+]?\d+"
_OTHER_MARK = {".": ",", ",": "."}
_NOTHING = pa.scalar(None, pa.string())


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
