"""The Society of Actuaries' XTbML files, as rows of a table."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from analysis.errors import StudyError

MAX_BYTES = 50_000_000
Described = tuple[str, pd.DataFrame]
_AXES = {"age": "age", "duration": "duration", "duation": "duration", "year": "calendar"}
_BIRTHDAYS = {"nearest": r"\bANB\b|(?i:age nearest)", "next": r"(?i)age next"}
# These are not yearly rates of a decrement. The kind of table does not always say so, but its name does.
_NOT_RATES = re.compile(r"Projection Scale|Claim Cost|Factors?\b|Factoring")
_NOT_YEARLY = re.compile(r"Abridged|Monthly (\w+ ){0,2}Rates")


def read_xtbml(path: Path, name: str, sheet: str | None, is_scale: bool) -> tuple[pd.DataFrame, str]:
    """The rates in long form, and the birthday that its ages count from."""
    if path.stat().st_size > MAX_BYTES:
        raise StudyError(f"{name} is larger than {MAX_BYTES:,} bytes, which is the limit for XTbML.")
    try:
        root = ElementTree.parse(path).getroot()
        found = root.iter("Table")
        tables = [(each.findtext("MetaData/TableDescription", ""), _rows(each, name)) for each in found]
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise StudyError(f"{name} cannot be read as XTbML: {error!s:.200}.") from None
    if not tables:
        raise StudyError(f"{name} is XML, but holds no XTbML table.")
    tags = ("ContentType", "TableName", "TableDescription")
    kind, title, about = (root.findtext(f"ContentClassification/{tag}", "").strip() for tag in tags)
    if not is_scale and (said := _NOT_RATES.search(f"{kind} {title}")):
        raise StudyError(f"{name} ({title:.100}) is of the kind '{said[0]}', which cannot be a basis.")
    chosen = _choose(tables, name, sheet)
    words = " ".join([title, about, *(description for description, _ in chosen)])
    if said := _NOT_YEARLY.search(words):
        raise StudyError(f"{name} ({title:.100}) says '{said[0]}': its rates are for five years or a month.")
    rows = _join([rows for _, rows in chosen]).rename(columns={"value": "rate" if is_scale else "q"})
    return rows, next((birthday for birthday, mark in _BIRTHDAYS.items() if re.search(mark, words)), "last")


def _rows(table: ElementTree.Element, name: str) -> pd.DataFrame:
    axes = [axis.findtext("AxisName", "").strip() for axis in table.iterfind("MetaData/AxisDef")]
    if not 0 < len(axes) < 3 or any(axis.lower() not in _AXES for axis in axes) or axes == ["Year", "Age"]:
        raise StudyError(
            f"{name} runs by {' and '.join(axes)}. Only tables by age, duration or calendar year are read."
        )
    found = [
        (float(outer.get("t", "nan")), float(cell.attrib["t"]), float(cell.text))
        for outer in table.iterfind("Values/Axis")
        for cell in outer.iter("Y")
        if cell.text and cell.text.strip()
    ]
    outer, inner, values = np.array(found).reshape(-1, 3).T
    keys = [_AXES[axis.lower()] for axis in axes]
    if np.isnan(outer).all() and len(keys) == 2:
        # A second axis of one value is not repeated among the rates.
        only = float(table.findall("MetaData/AxisDef/MinScaleValue")[1].text or "")
        outer, inner = inner, np.full(len(inner), only)
    power = 10 ** float(table.findtext("MetaData/ScalingFactor") or 0)
    rows = pd.DataFrame(dict(zip(keys[::-1], (inner, outer))) | {"value": values / power})
    return rows.assign(attained="q[x-t]+t" in table.findtext("MetaData/TableDescription", ""))


def _choose(tables: list[Described], name: str, sheet: str | None) -> list[Described]:
    """Several tables are parts of one, unless they give two rates for one cell."""
    chosen = [table for at, table in enumerate(tables, 1) if sheet in (None, str(at), table[0])]
    cells = [rows.drop(columns=["value", "attained"]) for _, rows in chosen]
    if cells and not pd.concat(cells).duplicated().any():
        return chosen
    listed = " ".join(f"{at}: {title:.150}" for at, (title, _) in enumerate(tables[:12], 1))
    raise StudyError(f"{name} holds {len(tables)} tables. Set sheet to the number of one. {listed}")


def _join(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Select rates go by issue age and policy year. Ultimate rates go by age alone."""
    from_zero = any("duration" in rows and rows["duration"].min() == 0 for rows in tables)
    parts = []
    for rows in tables:
        if "duration" in rows:
            rows = rows.assign(policy_year=rows["duration"] + from_zero).drop(columns="duration")
        if {"age", "policy_year"} <= set(rows):
            if rows["policy_year"].nunique() == 1 and rows["policy_year"].iloc[0] > 1:
                rows = rows.drop(columns="policy_year")
            else:
                issue_age = rows["age"] - rows["attained"] * (rows["policy_year"] - 1)
                rows = rows.assign(issue_age=issue_age).drop(columns="age")
                rows = rows[rows["issue_age"] >= 0]
        parts.append(rows.drop(columns="attained"))
    joined = pd.concat(parts, ignore_index=True)
    return joined.assign(**{key: _lower_edges(joined[key]) for key in ("issue_age", "age") if key in joined})


def _lower_edges(ages: pd.Series) -> pd.Series:
    """Tables in five-year groups name each by its middle: 12 stands for 10 to 14, and 3 for 2 to 4."""
    is_middle = ages % 5 == 2
    if ages[is_middle].nunique() < max(3, 0.7 * ages.nunique()):
        return ages
    return (ages - 2 * is_middle).where(ages > 4, ages.clip(upper=2))
