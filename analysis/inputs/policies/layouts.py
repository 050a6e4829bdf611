"""Reads a published table of rates, long, as a grid or as XTbML, into one long form."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.files.part import Part
from analysis.inputs.files.paths import display_name, find_files
from analysis.inputs.files.reader import open_parts
from analysis.inputs.policies.xtbml import read_xtbml
from analysis.inputs.rows import Rows
from schemas.basis import TableSource
from schemas.tables import column

MEASURES = ("q", "rate")
# A grid's heading, such as 3, Year 3, Duration 6-10, 26+ or 2031.
_HEADING = re.compile(r"(?i)[a-z _.]*?(?P<number>\d+)(\.0)?( ?(-|–|to) ?\d+)?(?P<open> ?\+| and over)?")
_ULTIMATE = re.compile(r"(?i)(q[ _]?)?ult\w*\.?( .*)?")
_FIRST_CALENDAR_YEAR = 1800


def read_rates(folder: Path, source: TableSource, schema: DataFrameSchema, entry: int) -> list[Rows]:
    """Each has the table's keys and one measure, and `_nearest` where ages are at the nearest birthday."""
    files = find_files(folder, source)
    if files and all(path.suffix.lower() in (".xml", ".xtbml") for path in files):
        return [_from_xtbml(folder, path, source, schema, entry) for path in files]
    schema = schema.add_columns({"ultimate": column("number", required=False, blank=True)})
    parts = open_parts(folder, [source], schema, first_entry=entry)
    is_long = set(MEASURES) & set(parts[0].plan.positions)
    rows = Rows(parts) if is_long else _from_grid(folder, parts[0], source, schema, entry)
    rows.frame = rows.frame.drop(columns="ultimate", errors="ignore").assign(
        _nearest=source.birthday == "nearest"
    )
    return [rows]


def _from_xtbml(folder: Path, path: Path, source: TableSource, schema: DataFrameSchema, entry: int) -> Rows:
    name = display_name(folder, path)
    frame, nearest = read_xtbml(path, name, source.sheet, is_scale="q" not in schema.columns)
    as_frame = source.model_copy(update={"path": None, "frame": frame, "sheet": None})
    parts = open_parts(folder, [as_frame], schema, first_entry=entry)
    rows = Rows([replace(part, plan=replace(part.plan, name=name)) for part in parts])
    rows.frame["_nearest"] = source.birthday == "nearest" if source.birthday else nearest
    return rows


def _from_grid(folder: Path, part: Part, source: TableSource, schema: DataFrameSchema, entry: int) -> Rows:
    """Keys down the side, and policy years, durations or calendar years across the top."""
    plan = part.plan
    taken = {at for spots in plan.positions.values() for at in spots}
    free = [name.strip() for at, name in enumerate(plan.header) if at not in taken]
    headings = {name: found for name in free if (found := _HEADING.fullmatch(" ".join(name.split())))}
    numbers = {name: int(found["number"]) for name, found in headings.items()}
    if not numbers or len(set(numbers.values())) < len(numbers):
        return Rows([part])
    across = _name_of_top(plan.name, min(numbers.values()), set(plan.positions), source)
    ultimate = [name for name in free if _ULTIMATE.fullmatch(name)]
    if ultimate and "ultimate" not in plan.positions:
        source = source.model_copy(update={"columns": source.columns | {"ultimate": ultimate[:1]}})
    rates = {name: column("number", required=False, blank=True) for name in numbers}
    rows = Rows(open_parts(folder, [source], schema.add_columns(rates), first_entry=entry))
    wide, measure = rows.frame, "q" if "q" in schema.columns else "rate"
    last = max(numbers, key=numbers.__getitem__)
    if "issue_age" in wide and "ultimate" not in wide and headings[last]["open"] and _ages(wide, last):
        wide = wide.rename(columns={last: "ultimate"})
        del numbers[last]
    side = [name for name in wide if name not in (*numbers, "ultimate")]
    cells = wide.melt(side, list(numbers), across, measure)
    cells[across] = cells[across].map(numbers).astype(float)
    if "issue_age" in wide:
        cells = cells.drop(columns="age", errors="ignore")
    if "ultimate" in wide:
        select_period = max(numbers.values()) + (across == "duration")
        if "issue_age" in wide:
            age = wide["age"] if "age" in wide else wide["issue_age"] + select_period
            after = wide[side].drop(columns="issue_age").assign(age=age)
        else:
            after = wide[side].assign(**{across: max(numbers.values()) + 1.0})
        cells = pd.concat([cells, after.assign(**{measure: wide["ultimate"]})])
    rows.frame = cells.dropna(subset=measure).reset_index(drop=True)
    return rows


def _name_of_top(name: str, first: int, side: set[str], source: TableSource) -> str:
    if first >= _FIRST_CALENDAR_YEAR:
        return "calendar"
    if "age" in side and "issue_age" not in side and "age" not in source.columns:
        raise StudyError(
            f"{name} is a grid by age and duration, which is printed in two ways. If the age is at issue, "
            "set columns: {issue_age: age}. If it is the attained age, set columns: {age: age}."
        )
    if first > 1 and source.durations_from is None:
        raise StudyError(
            f"{name} is a grid whose columns start at {first}. Set durations_from: 1 if they are policy "
            "years, or 0 if they are completed years."
        )
    return "policy_year" if first == 1 and source.durations_from is None else "duration"


def _ages(wide: pd.DataFrame, rates: str) -> bool:
    return "age" in wide or rises_with_age(wide["issue_age"], wide[rates])


def rises_with_age(ages: pd.Series, rates: pd.Series) -> bool:
    """As mortality does and lapses do not: by over 3% a year, between the youngest and the oldest."""
    by_age = rates.groupby(ages).mean().dropna()
    if len(by_age) < 2:
        return False
    return bool(by_age.iloc[-1] > by_age.iloc[0] * 1.03 ** (by_age.index[-1] - by_age.index[0]))
