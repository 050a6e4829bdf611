"""Dates as policy years; and when each row is observed, with its age and calendar time."""

import re
from datetime import date

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.ledger import OUTSIDE, USED
from analysis.inputs.rows import Rows
from analysis.inputs.unread import MATERIAL_SHARE
from analysis.inputs.values import days_in_period
from schemas.binning import BinningSettings

_FIRST_MONTH = np.datetime64("1590-01")
# Looking days up in a table is several times faster than NumPy's own conversions.
_MONTH_STARTS = np.arange(_FIRST_MONTH, np.datetime64("2310-01")).astype("datetime64[D]").astype(np.int64)
_MONTH_OF_DAY = np.repeat(np.arange(len(_MONTH_STARTS) - 1, dtype=np.int32), np.diff(_MONTH_STARTS))
FIRST_DAY, LAST_DAY = (int(np.datetime64(day).astype(int)) for day in ("1600-01-01", "2200-01-01"))
AFTER_END = "Claim after the study ends; exposure used"
LONGEST_DURATION = 150
# Claims heap on a day that has this many times its share, by this many standard errors.
HEAP_TIMES, HEAP_ERRORS, FEWEST_IN_HEAP = 2, 5, 5
_PER_YEAR = {"years": 1, "quarters": 4, "months": 12, "days": 365.25}
_DEATH = re.compile(r"(?i)death|dead|died|dth|deceas|d[eé]c[eè]s|mort|^d$")
_LEFT = re.compile(r"(?i)(lapsed?|surrender(ed)?|cancell?ed|terminated|death|dead|deceased)$")
# Half a minute, in years: enough to put a claim on the far side of midnight.
_MOMENT = 1e-6


def as_days(dates: pd.Series) -> np.ndarray:
    """Days since 1970. Blanks, and stand-ins such as 9999-12-31, become LAST_DAY."""
    seconds = dates.to_numpy("datetime64[s]")
    return np.where(np.isnat(seconds), LAST_DAY, np.minimum(seconds.view(np.int64) // 86_400, LAST_DAY))


def day_number(day: date) -> int:
    return min(max((day - date(1970, 1, 1)).days, FIRST_DAY), LAST_DAY)


def study_days(settings: BinningSettings) -> tuple[int, int]:
    """Its first and its last."""
    return day_number(settings.start or date.min), day_number(settings.end or date.max)


def _month(day: np.ndarray) -> np.ndarray:
    return np.asarray(_MONTH_OF_DAY[day - _MONTH_STARTS[0]])


def year_and_day(day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The calendar year, and a number for the date within it that is the same in every year."""
    year, month_of_year = np.divmod(month := _month(day), 12)
    return 1590 + year, month_of_year * 31 + day - _MONTH_STARTS[month]


def years_between(origin: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Both as days since 1970. The anniversary of 29 February falls on the 28th."""
    month = _month(origin)
    into_month = origin - _MONTH_STARTS[month]
    years = (_month(day) - month) // 12
    years -= _day_in(month + 12 * years, into_month) > day
    latest, following = (_day_in(month + 12 * each, into_month) for each in (years, years + 1))
    return np.asarray(years + (day - latest) / (following - latest))


def _day_in(month: np.ndarray, into_month: np.ndarray) -> np.ndarray:
    """A month that is too short gives its last day."""
    return np.asarray(np.minimum(_MONTH_STARTS[month] + into_month, _MONTH_STARTS[month + 1] - 1))


def is_due_date(issue: np.ndarray, day: np.ndarray, months: int) -> np.ndarray:
    """Whether a premium that is paid every so many months falls due on `day`."""
    first, month = _month(issue), _month(day)
    return np.asarray(((month - first) % months == 0) & (day == _day_in(month, issue - _MONTH_STARTS[first])))


def calendar_time(day: np.ndarray) -> np.ndarray:
    return 1600 + years_between(np.array(FIRST_DAY), day)


def choose_exit_day(frame: pd.DataFrame, settings: BinningSettings) -> tuple[bool, float | None]:
    """Whether it is exposed; and if it is not, the share of claims on due dates, where they heap there.

    A lapse dated on the day that a premium fell due belongs to the period that was last paid for.
    """
    if settings.exit_day == "exposed" or "exit_date" not in frame:
        return settings.exit_day != "not-exposed", None
    claims = frame[(frame["units"] > 0) & (frame["exit_date"] > frame["issue_date"])]
    issue, leaves = as_days(claims["issue_date"]), as_days(claims["exit_date"])
    issue, leaves = issue[leaves < LAST_DAY], leaves[leaves < LAST_DAY]
    # Deaths heap because they are dated to the month, and then they follow the date. That cannot explain it
    # if most fall on anniversaries that are spread through the month.
    on_one_day = np.bincount(leaves - _MONTH_STARTS[_month(leaves)], minlength=1).max()
    dated_by_policy = is_due_date(issue, leaves, 12).sum() > len(leaves) / 2 > on_one_day
    if settings.exit_day == "auto" and all(map(_DEATH.search, settings.claim)) and not dated_by_policy:
        return True, None
    for months in (1, 12):
        on, eve = (int(is_due_date(issue, leaves + shift, months).sum()) for shift in (0, 1))
        by_chance = len(leaves) * 12 / months / 365.25
        heap = max(HEAP_TIMES * max(by_chance, eve), by_chance + HEAP_ERRORS * by_chance**0.5)
        if on >= max(heap, FEWEST_IN_HEAP):
            return False, float(is_due_date(issue, leaves, 1).mean())
    return settings.exit_day == "auto", None


def _days_meant(rows: Rows, column: str) -> np.ndarray:
    """For each file, the time that one of these dates stands for: a day, a month or a year."""
    return np.array([days_in_period(part.source.format_of(column) or "%d") for part in rows.parts])


def centre_issue_years(rows: Rows) -> None:
    """Beside full exit dates, a bare year of issue stands for the middle of the days that it could be."""
    frame, bare = rows.frame, (_days_meant(rows, "issue_date") > 31) & (_days_meant(rows, "exit_date") <= 31)
    if bare.any() and "exit_date" in frame:
        latest = as_days(frame.filter(["exit_date", "entry_date"]).min(axis=1))
        days = np.minimum(latest - as_days(frame["issue_date"]), 365) // 2 * bare[frame["part"]]
        frame["issue_date"] += days.astype("timedelta64[D]")


def centre_birth_dates(rows: Rows) -> bool:
    """A birth with no day is put in the middle of its year or month. Returns whether only years are known."""
    if "birth_date" not in rows.frame or rows.frame.empty:
        return False
    # Systems write the first day that they know for a blank. A few such ages would swamp the expected claims.
    is_first = rows.frame["birth_date"].between("1899-12-30", "1900-01-01")
    if (unknown := is_first & (rows.frame["issue_date"] > "1990")).mean() > 0.001:
        rows.drop(unknown, "birth_date", "is a stand-in for a blank")
    frame, days = rows.frame, _days_meant(rows, "birth_date")
    # Years of birth are often stored as 1 January, which no real book's birthdays all are.
    births, issues = (year_and_day(as_days(frame[name]))[1] == 0 for name in ("birth_date", "issue_date"))
    if len(frame) >= 100 and births.mean() > 0.9 and issues.mean() < 0.5:
        settings = [part.source.date_format for part in rows.parts]
        is_stated = [isinstance(each, dict) and "birth_date" in each for each in settings]
        days = np.where((days > 1) | is_stated, days, 365)
    if days.max() > 1:
        shift = days[frame["part"]] // 2 * (births | (days.max() <= 31))
        frame["birth_date"] = np.minimum(frame["birth_date"] + shift.astype("m8[D]"), frame["issue_date"])
    return bool(days.max() > 31)


def add_durations(rows: Rows, settings: BinningSettings, exposed: bool) -> None:
    """Adds `start`, `stop` and `exit` as the file has them, and `opens` and `closes` for the study window."""
    dated = "exit_date" in rows.frame
    if dated:
        in_force = as_days(rows.frame["exit_date"]) == LAST_DAY
        if in_force.any() and not settings.end and "snapshot_date" not in rows.frame:
            raise StudyError(
                f"study.yml, binning.end: this setting is needed, because {in_force.sum():,} policies have "
                "no exit date. Give the last day that the data covers."
            )
        rows.drop(in_force & (rows.frame["units"] > 0), "exit_date", "is blank for a claim")
        status = rows.frame["status"]
        undated = status.isin([*filter(_LEFT.match, status.cat.categories)]) & rows.frame["exit_date"].isna()
        if undated.mean() > MATERIAL_SHARE:
            why = f"is blank for a policy that has left ({status[undated].iloc[0]})"
            rows.drop(undated, "exit_date", f"{why}. It would be exposed to the end. Give the day it left.")
    frame = rows.frame
    per_year = np.array([_PER_YEAR[part.source.duration_unit] for part in rows.parts])[frame["part"]]
    issue = as_days(frame["issue_date"]) if "issue_date" in frame else np.empty(0, int)
    frame["start"], frame["opens"], frame["closes"] = 0.0, -np.inf, np.inf
    if "entry_duration" in frame:
        frame["start"] = frame["entry_duration"].fillna(0) / per_year
    if "entry_date" in frame:
        frame["start"] = years_between(issue, as_days(frame["entry_date"].fillna(frame["issue_date"])))
    if dated:
        leaves = as_days(frame["exit_date"])
        frame["exit"] = years_between(issue, leaves + 1)
        frame["stop"] = frame["exit"] if exposed else years_between(issue, leaves)
    else:
        frame["exit"] = frame["stop"] = frame["exit_duration"] / per_year
    if settings.start:
        frame["opens"] = years_between(issue, np.array(day_number(settings.start)))
    if settings.end or (dated and "snapshot_date" in frame):
        frame["closes"] = years_between(issue, _closing_day(frame, settings))
    last = "exit_date" if dated else "exit_duration"
    rows.drop(frame["stop"] < frame["start"], last, "is before the entry")
    too_long = np.minimum(rows.frame["stop"], rows.frame["closes"]) > LONGEST_DURATION
    remedy = "Set duration_unit if it is not in years."
    rows.drop(too_long, last, f"is more than {LONGEST_DURATION} years after issue. {remedy}")


def _closing_day(frame: pd.DataFrame, settings: BinningSettings) -> np.ndarray:
    """The first day of which nothing is known. A snapshot says nothing of the time after it."""
    last = np.full(len(frame), study_days(settings)[1])
    if {"snapshot_date", "exit_date"} <= set(frame):
        last = np.clip(as_days(frame["snapshot_date"]), FIRST_DAY, last)
    return last + 1


def within_study(rows: Rows) -> pd.DataFrame:
    frame, ledger = rows.frame, rows.ledger
    inside = (frame["exit"] > frame["opens"]) & (frame["start"] < frame["closes"])
    late = inside & (frame["exit"] > frame["closes"]) & (frame["units"] > 0)
    for line, chosen in ((OUTSIDE, ~inside), (AFTER_END, late), (USED, inside & ~late)):
        ledger.count(line, frame[chosen])
    start, stop = np.maximum(frame["start"], frame["opens"]), np.minimum(frame["stop"], frame["closes"])
    frame = frame.assign(claim=(frame["units"] > 0) & ~late, start=start, stop=stop)[inside]
    if not (frame["stop"] > frame["start"]).any():
        raise StudyError("policies: no valid row has exposure in the study period. Check start and end.")
    if not frame["claim"].any():
        dates = "start, end and snapshot_date" if "snapshot_date" in frame else "start and end"
        raise StudyError(f"policies: no claim falls in the study period. Check claim, {dates}.")
    return frame


def origins(frame: pd.DataFrame, settings: BinningSettings, exposed: bool) -> dict[str, np.ndarray]:
    """Age and calendar time at duration 0, and the exact age at issue, as far as the file gives them.

    Leap days fall in different places in a policy year, a calendar year and a year of age. So a dated spell
    is measured back from its end, which puts every claim in the year of its own date.
    """
    found = {}
    issue = as_days(frame["issue_date"]) if "issue_date" in frame else None
    birth = as_days(frame["birth_date"]) if "birth_date" in frame else None
    if "issue_age" in frame:
        found["age"] = found["issue_age"] = frame["issue_age"].to_numpy()
    if issue is None:
        return found
    day, back, midnight = issue, np.zeros(len(frame)), np.zeros(len(frame))
    if "exit_date" in frame:
        day = np.minimum(as_days(frame["exit_date"]) + exposed, _closing_day(frame, settings))
        back, midnight = frame["stop"].to_numpy(), _MOMENT * (frame["claim"].to_numpy() & (not exposed))
    found["calendar"] = calendar_time(day) - back + midnight
    if birth is not None:
        at_issue = years_between(birth, issue)
        found.setdefault("issue_age", at_issue)
        # Where birthdays are anniversaries, the year of age is the policy year.
        found["age"] = np.where(at_issue % 1 == 0, at_issue, years_between(birth, day) - back + midnight)
    return found
