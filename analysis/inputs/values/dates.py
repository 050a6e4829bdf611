"""Dates: one format a column, found from the values and never guessed."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from analysis.errors import StudyError

YEAR_FIRST, DAY_FIRST, MONTH_FIRST, EXCEL = "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "excel"
_MONTHS = [name.lower() for name in calendar.month_name[1:]]
_TIME = r"(?i),?[T :]+\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([AP]M)?\s*(Z|UTC|[+-]\d\d(:?\d\d)?)?$"
_SHAPES = {
    YEAR_FIRST: r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    "%Y%m%d": r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)(\.0+)?",
    DAY_FIRST: r"(?P<d>\d\d?)[-/.](?P<m>\d\d?)[-/.](?P<y>\d{4}|\d\d)",
    MONTH_FIRST: r"(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.](?P<y>\d{4}|\d\d)",
    "%y/%m/%d": r"(?P<y>\d\d)[-/.](?P<m>\d\d)[-/.](?P<d>\d\d)",
    "%d%b%Y": r"(?P<d>\d\d?)[- /]?(?P<m>[A-Za-z]{3,9})\.?[- /]?(?P<y>\d{4}|\d\d)",
    "%b %d, %Y": r"(?P<m>[A-Za-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
    EXCEL: r"(?P<serial>\d{3,5}|2958465)([.,]\d+)?",
}
_PATTERNS = {name: re.compile(shape) for name, shape in _SHAPES.items()}
_ALIASES = dict.fromkeys(["day-first", "dd/mm/yyyy"], DAY_FIRST)
_ALIASES |= dict.fromkeys(["month-first", "mm/dd/yyyy"], MONTH_FIRST)
_DEFAULT_FIRST_YEAR = 1950


@lru_cache(maxsize=1 << 18)
def _read(text: str, form: str, first_year: int) -> date | None:
    try:
        if form not in _PATTERNS:
            found = datetime.strptime(text, re.split("[ T:]*%[HI]", form)[0]).date()
            return found.replace(year=_century(found.year, first_year)) if "%y" in form else found
        if not (match := _PATTERNS[form].fullmatch(text)):
            return None
        if form == EXCEL:
            return date(1899, 12, 30) + timedelta(int(match["serial"]))
        month = match["m"].lower()
        number = month if month.isdigit() else [name.startswith(month) for name in _MONTHS].index(True) + 1
        year = int(match["y"]) if len(match["y"]) == 4 else _century(int(match["y"]), first_year)
        return date(year, int(number), int(match["d"]))
    except (ValueError, re.error):
        return None


def _without_time(text: pa.Array) -> pa.Array:
    """The date as written counts, whatever the time and offset."""
    timed = b":" in text.buffers()[2].to_pybytes()
    return pc.replace_substring_regex(text, _TIME, "") if timed else text


def _century(year: int, first_year: int) -> int:
    return first_year + (year - first_year) % 100


@dataclass(frozen=True)
class DateFormat:
    place: str
    form: str
    first_year: int
    is_set: bool

    def parse(self, text: pa.Array) -> pa.Array:
        """Each distinct text is read once. What is not a date becomes null."""
        if self.form == YEAR_FIRST:
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.date32())
        coded = _without_time(text).dictionary_encode()
        values = coded.dictionary.to_pylist()
        days = [_read(value, self.form, self.first_year) or self._read_stray(value) for value in values]
        return pa.array(days, pa.date32()).take(coded.indices)

    def _read_stray(self, value: str) -> date | None:
        if self.is_set:
            return _read(value, YEAR_FIRST, self.first_year)
        rival = {DAY_FIRST: MONTH_FIRST, MONTH_FIRST: DAY_FIRST}.get(self.form)
        if rival and _read(value, rival, self.first_year):
            # Excluding such rows would not do: dates that fit both orders would be misread.
            raise StudyError(
                f"{self.place} mixes day-first and month-first dates, such as '{value}'. "
                "Save it in one format, or set date_format if that value is a slip."
            )
        return None


def find_date_format(
    place: str, batches: Iterable[pa.Array], given: str | None, first_year: int | None, is_birth: bool
) -> DateFormat:
    """Reads on until one format fits more of the column than any other."""
    start = first_year or _DEFAULT_FIRST_YEAR
    forms = [_ALIASES.get(given.lower(), given)] if given else list(_SHAPES)
    seen: dict[str, None] = {}
    for batch in batches:
        seen |= dict.fromkeys(pc.unique(_without_time(batch).drop_null()).to_pylist())
        # The first few rule most formats out cheaply.
        opening = list(seen)[:200]
        likely = [form for form in forms if any(_read(value, form, start) for value in opening)]
        fits = {form: sum(_read(value, form, start) is not None for value in seen) for form in likely}
        leaders = [form for form in fits if fits[form] == max(fits.values())]
        if len(leaders) == 1:
            forms = leaders
            break
    else:
        forms = (leaders if seen else []) or forms[:1]
    for value in seen if len(forms) > 1 else ():
        readings = {form: day for form in forms if (day := _read(value, form, start))}
        if len(set(readings.values())) > 1:
            ways = " or ".join(f"{day.day} {day:%B %Y}" for day in readings.values())
            remedy = "Set date_format: " + " or ".join(f'"{form}"' for form in readings)
            raise StudyError(f"{place}: '{value}' could be {ways}, and no other value settles it. {remedy}.")
    if forms[0] == EXCEL and not given and all(len(value) < 5 for value in seen):
        raise StudyError(
            f"{place} holds numbers such as '{next(iter(seen))}', not full dates. Set date_format: "
            '"%Y" for years, or excel.'
        )
    short = (v for v in seen if _read(v, forms[0], start) != _read(v, forms[0], start + 100))
    if is_birth and first_year is None and (example := next(short, None)):
        raise StudyError(
            f"{place}: '{example}' does not say which century. Save four-digit years, "
            "or set two_digit_years_from to the earliest year in the file, such as 1925."
        )
    return DateFormat(place, forms[0], start, is_set=bool(given))
