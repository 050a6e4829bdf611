"""Dates: one format a column, found from the values and never guessed."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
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
# Day numbers count from these days. Only Excel's are recognised unasked.
_EPOCHS = {EXCEL: date(1899, 12, 30), "sas": date(1960, 1, 1), "unix": date(1970, 1, 1)}
_EPOCHS["excel-1904"] = date(1904, 1, 1)
_PATTERNS = dict.fromkeys(_EPOCHS, re.compile(r"(?P<serial>-?\d{1,7})(\.0+)?"))
_PATTERNS |= {name: re.compile(shape) for name, shape in (_SHAPES | {"excel-1904": _SHAPES[EXCEL]}).items()}
# In Excel this is 1982. As a SAS or Unix day number, it is still in the future.
_SURELY_EXCEL = 30_000
_ALIASES = dict.fromkeys(["day-first", "dd/mm/yyyy"], DAY_FIRST)
_ALIASES |= dict.fromkeys(["month-first", "mm/dd/yyyy"], MONTH_FIRST)
_ALIASES |= {name: name for name in _EPOCHS}
_DEFAULT_FIRST_YEAR = 1950
_UTC = ("UTC", "Etc/UTC", "+00:00", "Z", "GMT")
_STAND_INS_FROM = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_FIRST_OF_10000 = (date.max - _EPOCHS["unix"]).days + 1


@lru_cache(maxsize=1 << 18)
def _read(text: str, form: str, first_year: int) -> date | None:
    try:
        if form not in _PATTERNS:
            found = datetime.strptime(text, re.split("[ T:]*%[HI]", form)[0]).date()
            return found.replace(year=_century(found.year, first_year)) if "%y" in form else found
        if not (match := _PATTERNS[form].fullmatch(text)):
            return None
        if form in _EPOCHS:
            return _EPOCHS[form] + timedelta(int(match["serial"]))
        month = match["m"].lower()
        number = month if month.isdigit() else [name.startswith(month) for name in _MONTHS].index(True) + 1
        year = int(match["y"]) if len(match["y"]) == 4 else _century(int(match["y"]), first_year)
        return date(year, int(number), int(match["d"]))
    except (ValueError, OverflowError, re.error):
        return None


def _without_time(text: pa.Array) -> pa.Array:
    """The date as written counts, whatever the time and offset."""
    timed = b":" in text.buffers()[2].to_pybytes()
    return pc.replace_substring_regex(text, _TIME, "") if timed else text


def _century(year: int, first_year: int) -> int:
    return first_year + (year - first_year) % 100


def _period_end(day: date, form: str) -> date:
    """The last day of the year or month, for a format that names no day."""
    if form in _EPOCHS or re.search("%[djwuxcG]", form):
        return day
    month = day.month if re.search("%[mbB]", form) else 12
    return date(day.year, month, calendar.monthrange(day.year, month)[1])


def instants_as_days(values: pa.Array, zone: str | None, place: str) -> pa.Array:
    """The day of each stored date or time: in `zone` if that is set, else in the column's own."""
    stored_zone = getattr(values.type, "tz", None)
    if not stored_zone:
        return values.cast(pa.date32(), safe=False)
    if zone:
        values = values.cast(pa.timestamp(values.type.unit, zone))
    elif stored_zone in _UTC:
        _refuse_local_midnights(values, place)
    days = pc.local_timestamp(values).cast(pa.date32(), safe=False)
    # East of Greenwich, the last second of 9999 falls in the year 10000.
    return pc.if_else(pc.equal(days.cast(pa.int32()), _FIRST_OF_10000), pa.scalar(date.max), days)


def _refuse_local_midnights(instants: pa.Array, place: str) -> None:
    """Spark stores a date in Paris as 23:00 UTC on the day before, and does not store the zone."""
    seconds = instants.drop_null().cast(pa.timestamp("s", "UTC"), safe=False).cast(pa.int64()).to_numpy()
    minute = seconds[seconds < _STAND_INS_FROM] % 86_400 / 60
    minute = minute[minute > 0]
    # Midnight in the zones from 1 to 14 hours ahead, some of which are off the whole hour.
    eastern = (minute >= 10 * 60) & (minute % np.where(minute <= 20.5 * 60, 15, 60) == 0)
    if eastern.sum() > len(minute) / 2:
        hour, past = divmod(int(minute[eastern][0]), 60)
        raise StudyError(
            f"{place}: times such as {hour}:{past:02} UTC may be the next day's midnight where the data was "
            "written. Set time_zone to that place, such as Europe/Paris, or to UTC."
        )


@dataclass(frozen=True)
class DateFormat:
    place: str
    form: str
    first_year: int
    is_set: bool
    # Whether a year or a month stands for its last day.
    ends: bool = False
    zone: str | None = None

    def parse(self, text: pa.Array) -> pa.Array:
        """Each distinct text is read once. What is not a date becomes null."""
        if self.form == YEAR_FIRST:
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.date32())
        coded = _without_time(self._in_zone(text) if self.zone else text).dictionary_encode()
        days = [self._read_one(value) for value in coded.dictionary.to_pylist()]
        return pa.array(days, pa.date32()).take(coded.indices)

    def _in_zone(self, text: pa.Array) -> pa.Array:
        """ISO times that state their offset, as days in the study's time zone."""
        zone, coded = ZoneInfo(self.zone or "UTC"), text.dictionary_encode()
        values = coded.dictionary.to_pylist()
        for at, value in enumerate(values):
            with suppress(ValueError, OverflowError):
                if (instant := datetime.fromisoformat(re.sub(" ?UTC$", "Z", value))).tzinfo:
                    values[at] = instant.astimezone(zone).date().isoformat()
        return pa.array(values, pa.string()).take(coded.indices)

    def _read_one(self, value: str) -> date | None:
        day = _read(value, self.form, self.first_year)
        return _period_end(day, self.form) if day and self.ends else day or self._read_stray(value)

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
    place: str,
    batches: Iterable[pa.Array],
    given: str | None,
    first_year: int | None,
    is_birth: bool,
    in_excel: bool = False,
) -> DateFormat:
    """Reads on until one format fits more of the column than any other.

    `in_excel` says that another column of the file is known to hold Excel's day numbers.
    """
    start = first_year or _DEFAULT_FIRST_YEAR
    forms = [_ALIASES.get(given.lower(), given)] if given else list(_SHAPES)
    seen: dict[str, None] = {}
    for batch in batches:
        seen |= dict.fromkeys(pc.unique(_without_time(batch).drop_null()).to_pylist())
        # The first few rule most formats out cheaply.
        opening = list(seen)[:200]
        likely = [form for form in forms if any(_read(value, form, start) for value in opening)]
        counted = seen if len(likely) > 1 else opening
        fits = {form: sum(_read(value, form, start) is not None for value in counted) for form in likely}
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
    if forms[0] == EXCEL and not given:
        _refuse_other_numbers(place, list(seen), 10_000 if is_birth and in_excel else _SURELY_EXCEL)
    short = (v for v in seen if _read(v, forms[0], start) != _read(v, forms[0], start + 100))
    if is_birth and first_year is None and forms[0] != YEAR_FIRST and (example := next(short, None)):
        raise StudyError(
            f"{place}: '{example}' does not say which century. Save four-digit years, "
            "or set two_digit_years_from to the earliest year in the file, such as 1925."
        )
    return DateFormat(place, forms[0], start, is_set=bool(given))


def _refuse_other_numbers(place: str, values: list[str], least: int) -> None:
    """Years, and the day numbers of SAS and R, would pass for old dates in Excel."""
    serials = [int(match["serial"]) for value in values if (match := _PATTERNS[EXCEL].fullmatch(value))]
    if max(serials, default=_SURELY_EXCEL) < least:
        raise StudyError(
            f"{place} holds numbers such as '{serials[0]}', not full dates. Set date_format: "
            '"%Y" for years, or excel, sas or unix for days since 1900, 1960 or 1970.'
        )
