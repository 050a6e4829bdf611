"""From cells to ids, labels, numbers and dates. A column has one format, which is found and never guessed."""

import calendar
import fnmatch
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.errors import StudyError
from schemas.fields import fold

BLANK_WORDS = ["NA", "N/A", "n/a", "NULL", "null", "NaT", "NaN", "nan", "None", ".", r"\N"]
# Stands in a cell whose formula has no result yet.
UNCALCULATED = "#UNCALCULATED!"
# #N/A, #VALUE!, #DIV/0! and the like, also as other languages' Excel saves them in CSV.
_ERROR = r"^#(N/[ABD]|NV|GETTING_DATA|[¡¿]?[A-Z][A-Z/0]+[!?])$"
_PADDING = " \t\r\n\0\xa0\u200b\u3000\ufeff"
# Ids of up to this many bytes are hashed eight bytes at a time.
_LONGEST_ID = 128

_CURRENCY = r"^([-+(]?)\s*(?:US\$|[$£€¥₹]|USD|EUR|GBP|CHF)\s*|\s*(?:[$£€¥₹]|USD|EUR|GBP|CHF)(\)?)$"
_EXPONENT = r"\d+(\.\d+)?[eE][-+]?\d+"
_OTHER_MARK = {".": ",", ",": "."}

YEAR_FIRST, DAY_FIRST, MONTH_FIRST, EXCEL = "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "excel"
_MONTHS = [name.lower() for name in calendar.month_name[1:]]
_TIME = r"(?i),?[T :]+\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([AP]M)?\s*(Z|UTC|[+-]\d\d(:?\d\d)?)?$"
# The formats that are recognised unasked.
_SHAPES = {
    YEAR_FIRST: r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    "%Y%m%d": r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)(\.0+)?",
    DAY_FIRST: r"(?P<d>\d\d?)[-/.](?P<m>\d\d?)[-/.](?P<y>\d{4}|\d\d)",
    MONTH_FIRST: r"(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.](?P<y>\d{4}|\d\d)",
    "%y/%m/%d": r"(?P<y>\d\d)[-/.](?P<m>\d\d)[-/.](?P<d>\d\d)",
    "%d%b%Y": r"(?P<d>\d\d?)[- /]?(?P<m>[A-Za-z]{3,9})\.?[- /]?(?P<y>\d{4}|\d\d)",
    "%b %d, %Y": r"(?P<m>[A-Za-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
    EXCEL: r"(\d{3,5}|2958465)([.,]\d+)?",
}
# Day numbers count from these days.
_EPOCHS = {EXCEL: "1899-12-30", "excel-1904": "1904-01-01", "sas": "1960-01-01", "unix": "1970-01-01"}
_ALIASES = dict.fromkeys(["day-first", "dd/mm/yyyy"], DAY_FIRST)
_ALIASES |= dict.fromkeys(["month-first", "mm/dd/yyyy"], MONTH_FIRST)
# In Excel this is 1982. As a SAS or Unix day number, it is still in the future.
SURELY_EXCEL = 30_000


def key(name: str) -> str:
    """`Member ID`, `member_id` and `MemberId` are one name."""
    return re.sub(r"[\W_]+", "", fold(name)).replace("enrollment", "enrolment")


def quoted(text: str) -> str:
    """As it must be written in study.yml."""
    is_plain = re.fullmatch(r"[\w./][\w./* =-]*[\w*]|\w", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def flat(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def is_typed(values: pa.Array | pa.ChunkedArray | pa.Field, kind: str) -> bool:
    """Whether the file itself says what these values are, so that there is no text to interpret."""
    types = ("date", "timestamp") if kind == "date" else ("int", "uint", "double", "float", "half", "decimal")
    return str(values.type).startswith(types)


def _lowest_byte(text: pa.Array) -> int:
    """A quick way to rule characters out. What is not ASCII counts as below zero."""
    return int(np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127))


def as_text(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, with null for a blank. A whole number is the same text however it was stored."""
    values = flat(values)
    if pa.types.is_dictionary(values.type):
        return as_text(values.dictionary).take(values.indices)
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
        whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
        integers = values.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, integers, values.cast(pa.string()))
    # pandas holds text as large strings, so those are spared a round trip.
    text = values if pa.types.is_large_string(values.type) else values.cast(pa.string())
    if _lowest_byte(text) <= ord(" "):
        text = pc.utf8_trim(text, _PADDING)
    lengths = pc.binary_length(text)
    return pc.if_else(pc.equal(lengths, 0), None, text) if pc.min(lengths).as_py() == 0 else text


def as_labels(values: pa.Array | pa.ChunkedArray) -> pd.Categorical:
    """Each distinct value is tidied once."""
    coded = flat(values).dictionary_encode()
    used = pc.unique(coded.indices).drop_null()
    names = as_text(coded.dictionary.take(used)).dictionary_encode()
    codes = np.full(len(coded.dictionary), -1, np.min_scalar_type(-len(used) - 1))
    codes[used] = names.indices.fill_null(-1)
    by_row = pa.array(codes).take(coded.indices).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(by_row, names.dictionary.to_pandas(), validate=False)


def as_ids(values: pa.Array) -> pa.Array:
    if _lowest_byte(text := as_text(values)) > ord("."):
        return text
    letters = text.buffers()[2].to_pybytes()
    if not letters.isascii():
        text = pc.utf8_normalize(text, "NFC")
    # An integer id that passed through a float column.
    return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1") if b"." in letters else text


def hash_ids(ids: pd.Series) -> np.ndarray:
    """A 64-bit number for each id, the same in any batch and on any machine. Numbers are quicker to match.

    Arrow has no such function, and that of pandas takes ten times as long.
    """
    text = flat(pa.array(ids, pa.large_string())).fill_null("")
    if not (longest := pc.max(pc.binary_length(text)).as_py()):
        return np.zeros(len(text), np.int64)
    if longest > _LONGEST_ID:
        is_long = np.asarray(pc.binary_length(text)) > _LONGEST_ID
        return hash_ids(ids.mask(is_long, pd.util.hash_array(np.asarray(ids)).astype(str)))
    width = -(-longest // 8)
    padded = np.frombuffer(pc.ascii_rpad(text, 8 * width, "\0").buffers()[2], np.uint64, len(text) * width)
    hashes = np.zeros(len(text), np.uint64)
    # Last bytes first, so that the padding of a short id leaves its hash at zero.
    for eight_bytes in padded.reshape(-1, width).T[::-1]:
        hashes ^= eight_bytes
        for _ in range(2):
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> 32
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
                "one code, list both. If not, name it under another category, or under where or where_not."
            )


def _fits(text: pa.Array, decimal: str) -> pa.Array:
    """Which values are numbers, if this is the decimal mark."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[decimal]}' ]\d{{3}})+)"
    number = rf"{whole}([{decimal}]\d*)?|[{decimal}]\d+|{_EXPONENT}|\d+[{decimal}]\d+[eE][-+]?\d+"
    return pc.match_substring_regex(text, f"^[-+]?({number})$")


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
        coded, other = text.dictionary_encode(), _OTHER_MARK[self.decimal]
        values = _bare(coded.dictionary)
        scale = pc.if_else(pc.ends_with(values, "%"), 100.0, 1.0)
        values = pc.utf8_rtrim(values, "% ") if self.percent else values
        valid = _fits(values, self.decimal)
        if not self.is_set and (rivals := coded.dictionary.filter(pc.and_not(_fits(values, other), valid))):
            raise StudyError(
                f"{self.place} mixes decimal points and decimal commas, such as '{rivals[0]}'. "
                "Save it one way, or set decimal if that value is a slip."
            )
        plain = pc.replace_substring(pc.replace_substring_regex(values, f"[{other}' ]", ""), ",", ".")
        plain = pc.if_else(pc.match_substring_regex(values, f"^[-+]?{_EXPONENT}$"), values, plain)
        return pc.divide(pc.if_else(valid, plain, None).cast(pa.float64()), scale).take(coded.indices)


def find_decimal(place: str, batches: Iterable[pa.Array], is_small: bool, harmless: str) -> str:
    """Reads on until a value fits one decimal mark only. `1.234` and `1,234` fit both.

    In a column that `is_small` they are fractions. The `harmless` mark, if any, has its English meaning.
    """
    doubtful: dict[str, str] = {}
    for batch in batches:
        values = pc.unique(batch.drop_null())
        values = pc.utf8_rtrim(_bare(values.filter(pc.match_substring_regex(values, "[.,]"))), "% ")
        point, comma = _fits(values, "."), _fits(values, ",")
        for_point, for_comma = pc.and_not(point, comma).true_count, pc.and_not(comma, point).true_count
        if for_point or for_comma:
            return "." if for_point >= for_comma else ","
        both = values.filter(pc.and_not(point, pc.match_substring(values, "e", ignore_case=True)))
        doubtful |= {"." if "." in value else ",": value for value in both.to_pylist()}
    if is_small and len(doubtful) == 1:
        return next(iter(doubtful))
    if unsettled := sorted(set(doubtful) - {harmless}):
        raise StudyError(
            f"{place}: '{doubtful[unsettled[0]]}' could be thousands or a decimal, "
            'and no other value settles it. Set decimal: "." or decimal: ",".'
        )
    return "."


@lru_cache(maxsize=1 << 18)
def _read_date(text: str, form: str, first_year: int) -> date | None:
    """`first_year` is the earliest that two digits can mean."""

    def in_century(year: int) -> int:
        return first_year + (year - first_year) % 100

    with suppress(ValueError, OverflowError, re.error):
        if form in _EPOCHS:
            match = re.fullmatch(_SHAPES[EXCEL] if EXCEL in form else r"(-?\d{1,7})(\.0+)?", text)
            return date.fromisoformat(_EPOCHS[form]) + timedelta(int(match[1])) if match else None
        if form not in _SHAPES:
            found = datetime.strptime(text, re.split("[ T:]*%[HI]", form)[0]).date()
            return found.replace(year=in_century(found.year)) if "%y" in form else found
        if match := re.fullmatch(_SHAPES[form], text):
            year, month = int(match["y"]), match["m"].lower()
            if month.isalpha():
                month = [name.startswith(month) for name in _MONTHS].index(True) + 1
            return date(year if len(match["y"]) == 4 else in_century(year), int(month), int(match["d"]))
    return None


def _without_time(text: pa.Array) -> pa.Array:
    """The date as written counts, whatever the time and offset."""
    return pc.replace_substring_regex(text, _TIME, "") if b":" in text.buffers()[2].to_pybytes() else text


def days_in_period(form: str) -> int:
    """Roughly, the time that a date in this format stands for: a day, a month or a year."""
    if "%" not in form or re.search("%[djwuxcG]", form):
        return 1
    return 31 if re.search("%[mbB]", form) else 365


@dataclass(frozen=True)
class DateFormat:
    place: str
    form: str
    is_set: bool = False
    first_year: int = 1950
    # Whether a year or a month stands for its last day.
    ends: bool = False
    zone: str | None = None

    def parse(self, text: pa.Array) -> pa.Array:
        """Each distinct text is read once. What is not a date becomes null."""
        if self.form == YEAR_FIRST:
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.date32())
        if self.zone:
            coded = text.dictionary_encode()
            text = pa.array(map(self._in_zone, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
        coded = _without_time(text).dictionary_encode()
        return pa.array(map(self._read, coded.dictionary.to_pylist()), pa.date32()).take(coded.indices)

    def _in_zone(self, value: str) -> str:
        """An ISO time that states its offset, as a day in the study's time zone."""
        with suppress(ValueError, OverflowError):
            if self.zone and (instant := datetime.fromisoformat(re.sub(" ?UTC$", "Z", value))).tzinfo:
                return instant.astimezone(ZoneInfo(self.zone)).date().isoformat()
        return value

    def _read(self, value: str) -> date | None:
        day = _read_date(value, self.form, self.first_year)
        if day and self.ends and (days := days_in_period(self.form)) > 1:
            month = day.month if days == 31 else 12
            return date(day.year, month, calendar.monthrange(day.year, month)[1])
        if day or self.is_set:
            return day or _read_date(value, YEAR_FIRST, self.first_year)
        rival = {DAY_FIRST: MONTH_FIRST, MONTH_FIRST: DAY_FIRST}.get(self.form)
        if rival and _read_date(value, rival, self.first_year):
            # Excluding such rows would not do: dates that fit both orders would be misread.
            raise StudyError(
                f"{self.place} mixes day-first and month-first dates, such as '{value}'. "
                "Save it in one format, or set date_format if that value is a slip."
            )
        return None


def find_date_form(
    place: str,
    batches: Iterable[pa.Array],
    given: str | None,
    needs_century: bool = False,
    least_serial: int = SURELY_EXCEL,
) -> str:
    """Reads on until one format fits more of the column than any other.

    Numbers are taken for Excel's days only if one reaches `least_serial`.
    """
    forms = list(_SHAPES)
    if given:
        forms = [_ALIASES.get(given.lower(), given.lower() if given.lower() in _EPOCHS else given)]
    seen: dict[str, None] = {}
    leaders: list[str] = []
    for batch in batches:
        seen |= dict.fromkeys(pc.unique(_without_time(batch).drop_null()).to_pylist())
        # The first few rule most formats out cheaply.
        opening = list(seen)[:200]
        leaders = [form for form in forms if any(_read_date(value, form, 1950) for value in opening)]
        if len(leaders) > 1:
            fits = {form: sum(bool(_read_date(value, form, 1950)) for value in seen) for form in leaders}
            leaders = [form for form in fits if fits[form] == max(fits.values())]
        if len(leaders) == 1:
            break
    form = (leaders or forms)[0]
    for value in seen if len(leaders) > 1 or (needs_century and form != YEAR_FIRST) else ():
        readings = {each: day for each in leaders if (day := _read_date(value, each, 1950))}
        if len(set(readings.values())) > 1:
            ways = " or ".join(f"{day.day} {day:%B %Y}" for day in readings.values())
            remedy = "Set date_format: " + " or ".join(f'"{each}"' for each in readings)
            raise StudyError(f"{place}: '{value}' could be {ways}, and no other value settles it. {remedy}.")
        if needs_century and readings.get(form) != _read_date(value, form, 2050):
            raise StudyError(
                f"{place}: '{value}' does not say which century. Save four-digit years, "
                "or set two_digit_years_from to the earliest year in the file, such as 1925."
            )
    if form == EXCEL and not given:
        # Years, and the day numbers of SAS and R, would pass for old dates in Excel.
        serials = [int(match[1]) for value in seen if (match := re.fullmatch(_SHAPES[EXCEL], value))]
        if max(serials) < least_serial:
            raise StudyError(
                f"{place} holds numbers such as '{serials[0]}', not full dates. Set date_format: "
                '"%Y" for years, or excel, sas or unix for days since 1900, 1960 or 1970.'
            )
    return form


def instants_as_days(values: pa.Array, zone: str | None, place: str) -> pa.Array:
    """The day of each stored date or time: in `zone` if that is set, else in the column's own."""
    if not (stored_zone := getattr(values.type, "tz", None)):
        return values.cast(pa.date32(), safe=False)
    if zone:
        values = values.cast(pa.timestamp(values.type.unit, zone))
    elif stored_zone in ("UTC", "Etc/UTC", "+00:00", "Z", "GMT"):
        _refuse_local_midnights(values, place)
    days = pc.local_timestamp(values).cast(pa.date32(), safe=False)
    # East of Greenwich, the last second of 9999 falls in the year 10000.
    return pc.min_element_wise(days, date.max, skip_nulls=False)


def _refuse_local_midnights(instants: pa.Array, place: str) -> None:
    """Spark stores a date in Paris as 23:00 UTC on the day before, and does not store the zone."""
    seconds = instants.drop_null().cast(pa.timestamp("s", "UTC"), safe=False).cast(pa.int64()).to_numpy()
    minute = seconds[seconds < datetime(2200, 1, 1, tzinfo=UTC).timestamp()] % 86_400 / 60
    minute = minute[minute > 0]
    # Midnight in the zones from 1 to 14 hours ahead, some of which are off the whole hour.
    eastern = (minute >= 10 * 60) & (minute % np.where(minute <= 20.5 * 60, 15, 60) == 0)
    if eastern.sum() > len(minute) / 2:
        raise StudyError(
            f"{place}: its times in UTC may be the next day's midnight where the data was written. "
            "Set time_zone to that place, such as Europe/Paris, or to UTC."
        )
