"""The Society of Actuaries' XTbML files, as rows of a table."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from analysis.errors import StudyError

MAX_BYTES = 50_000_000
_AXES = {"age": "age", "duration": "duration", "duation": "duration", "year": "calendar"}
_NEAREST = re.compile(r"\bANB\b|(?i:age nearest)")
# Tables of these kinds are not rates of a decrement.
_NOT_RATES = ("Projection Scale", "Selection Factors", "Claim Cost (in Disability)")


def read_xtbml(path: Path, name: str, sheet: str | None, is_scale: bool) -> tuple[pd.DataFrame, bool]:
    """The rates in long form, and whether ages are at the nearest birthday."""
    if path.stat().st_size > MAX_BYTES:
        raise StudyError(f"{name} is larger than {MAX_BYTES:,} bytes, which is the limit for XTbML.")
    try:
        root = ElementTree.parse(path).getroot()
        tables = [
            (each.findtext("MetaData/TableDescription", ""), _rows(each, name)) for each in root.iter("Table")
        ]
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise StudyError(f"{name} cannot be read as XTbML: {error!s:.200}.") from None
    if not tables:
        raise StudyError(f"{name} is XML, but holds no XTbML table.")
    content = root.findtext("ContentClassification/ContentType", "").strip()
    if not is_scale and content in _NOT_RATES:
        raise StudyError(f"{name} is a table of the kind '{content}', which cannot be a basis.")
    rows = _join(_choose(tables, name, sheet))
    words = " ".join(
        root.findtext(f"ContentClassification/{tag}", "") for tag in ("TableName", "TableDescription")
    )
    return rows.rename(columns={"value": "rate" if is_scale else "q"}), bool(_NEAREST.search(words))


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
        outer, inner = (
            inner,
            np.full(len(inner), float(table.findall("MetaData/AxisDef/MinScaleValue")[1].text or "")),
        )
    power = 10 ** float(table.findtext("MetaData/ScalingFactor") or 0)
    rows = pd.DataFrame(dict(zip(keys[::-1], (inner, outer))) | {"value": values / power})
    return rows.assign(attained="q[x-t]+t" in table.findtext("MetaData/TableDescription", ""))


def _choose(tables: list[tuple[str, pd.DataFrame]], name: str, sheet: str | None) -> list[pd.DataFrame]:
    """Several tables are parts of one, unless they give two rates for one cell."""
    if sheet:
        chosen = [rows for at, (title, rows) in enumerate(tables, 1) if sheet in (str(at), title)]
    else:
        chosen = [rows for _, rows in tables]
    if chosen and not pd.concat(chosen).drop(columns=["value", "attained"]).duplicated().any():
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
                rows = rows.assign(issue_age=_lower_edges(issue_age)).drop(columns="age")
                rows = rows[rows["issue_age"] >= 0]
        parts.append(rows.drop(columns="attained"))
    return pd.concat(parts, ignore_index=True)


def _lower_edges(ages: pd.Series) -> pd.Series:
    """Tables in five-year groups of issue age name each by its middle: 12 stands for 10 to 14."""
    grouped = ages.nunique() > 2 and (ages % 5 == 2).all()
    return (ages - 2).where(ages > 2, ages) if grouped else ages
