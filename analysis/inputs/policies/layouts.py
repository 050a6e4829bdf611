"""Reads a published table of rates, long, as a grid or as XTbML, into one long form.

The table is put in order as text, and then validated like any other input. One reader of band labels serves
its side and its top, and every heading of a grid and every row is understood, or the run stops.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.files.formats import FAULT, ROW, Kinds, TableFile, cell_text, make_batch
from analysis.inputs.files.part import Part, match_columns, with_formats
from analysis.inputs.files.paths import display_name, find_files
from analysis.inputs.files.reader import open_parts
from analysis.inputs.policies.rate_table import regrid, rises_with_age
from analysis.inputs.policies.xtbml import read_xtbml
from analysis.inputs.rows import Rows
from analysis.inputs.values import BLANK_WORDS, as_text, key
from schemas.basis import TableSource
from schemas.fields import fold
from schemas.policy_tables import TABLE_KEYS
from schemas.tables import column

_FILLERS = (
    "policy pol py year years yr yrs y duration durations dur d t q qx x rate lapse select sel "
    "age ages aged issue issued entry at and or than to of completed between all"
)
# Every way of writing a comparison becomes one sign.
_SIGNS = {
    "+": "plus up upwards onward onwards from since ge ≥ >=",
    ">": "over above more after beyond older later greater higher thereafter subsequent renewal",
    "<": "under below less before younger earlier pre lt upto ≤ <=",
    "-": "– — − ‐ .. through thru",
}
_WORDS = {word: sign for sign, words in _SIGNS.items() for word in words.split()}
for _numbers in ("one two three four five six", "first second third fourth fifth sixth"):
    _WORDS |= {word: str(at) for at, word in enumerate(_numbers.split(), 1)}
_TOKEN = re.compile(r"(\d+(?:\.\d+)?)(k\b|m\b|st|nd|rd|th)?|([<>]=?|\.\.|[^\W\d_]+|[^\s._:&$£€()'])")
# Notations, as the words that they stand for.
_NOTATIONS = {
    r"^\[([\d.]+), ?inf\)$": r"\1+",
    r"^\[([\d.]+), ?([\d.]+)[)\]]$": r"\1-\2",
    r"^([\d.]+) ?(?:<=|≤) ?[a-z]+ ?(?:<=?|≤) ?([\d.]+)$": r"\1-\2",
    r"^q_?\[x\]$": "0",
    r"^q_?\[x(?:-\d+)?\] ?\+ ?(\d+)$": r"\1",
    r"^q_?\(?x ?\+ ?(\d+)\)?$": r"ultimate \1+",
    r"^[a-z ]*(\d+)\W*ult\w*\W*$": r"ultimate \1+",
    r"(?<=\d)[, ](?=\d{3}(?!\d))": "",
    r"up to": "upto",
}
MEASURES, XTBML = ("q", "rate"), (".xml", ".xtbml")
_YEARS = ("policy_year", "duration")
_NUMBER = r"[-+]?[\d.,' ]+([eE][-+]?\d+)?"
_HEADINGS = "A grid has yearly rates, under years (not months) written like 3, Year 3, 6-10, 11+ or Ultimate."
_A_COLUMN_A_LEVEL = (
    "With a column for each sex or other level, list the file once for each, as in "
    "columns: {q: Male} with constants: {sex: M}."
)
_MORE_RATES = re.compile(r"qx?|rate|(qx?|rate)?((fe)?males?|(wo)?men)(qx?|rate)?|(qx?|rate)[mf]")
# Years by which a table's ages run ahead of the age last birthday.
_AGE_AHEAD = {"last": 0.0, "nearest": 0.5, "next": 1.0}


class Band(NamedTuple):
    """NaN stands for an edge that the label leaves to the neighbouring bands."""

    low: float
    high: float
    # "Over 80" and "under 20" leave their own figure out.
    is_strict: bool = False
    is_ultimate: bool = False


def read_band(label: str) -> Band | None:
    """None unless every word of the label is understood."""
    label = re.sub(r"(?<=\d)_(?=\d)", "-", label)
    with suppress(ValueError):
        return Band(float(label), float(label)) if np.isfinite(float(label)) else None
    text = fold(label)
    for notation, meaning in _NOTATIONS.items():
        text = re.sub(notation, meaning, text)
    if re.match(r"(q[ _]?)?ult", text):
        start = re.search(r"(\d+) ?\+", text)
        return Band(float(start[1]) if start else np.nan, np.inf, is_ultimate=True)
    shape, numbers = "", []
    for digits, unit, word in _TOKEN.findall(text):
        if (word := digits or _WORDS.get(word, word))[0].isdecimal():
            numbers.append(float(word) * {"k": 1e3, "m": 1e6}.get(unit, 1))
        shape += "N" if word[0].isdecimal() else "" if word in _FILLERS.split() else word
    if shape == "N" or (re.fullmatch(r"\+?N-?<?N", shape) and numbers[0] <= numbers[1]):
        # "1 and 2" is a range too, but "1 and 5" is none.
        is_list = " and " in text and "between" not in text and numbers[-1] > numbers[0] + 1
        return None if is_list else Band(numbers[0], numbers[-1])
    if shape in ("N+", "N>", "N-", ">N") or (shape == "+N" and "+" not in text):
        return Band(numbers[0], np.inf, is_strict=shape == ">N")
    if shape in ("<N", "<-N", "N<"):
        return Band(np.nan, numbers[0], is_strict=shape != "N<" and not re.search("≤|<=|upto", text))
    return Band(np.nan, np.inf) if shape == ">" else None


def lower_edges(bands: dict[str, Band], lowest: float, place: str) -> dict[str, float]:
    """A band that is open below starts at `lowest`. Each range must end where another band starts."""
    closed = [band for band in bands.values() if band.high < np.inf]
    starts = {band.low for band in closed}
    # In 20-25, 25-30 a band stops short of its upper figure. In 20-24, 25-29 it includes it.
    ends = {band.high for band in closed if band.low != band.high and not band.is_strict}
    step = 0 if ends & starts and not {end + 1 for end in ends - starts} & starts else 1
    edges = {label: band.low for label, band in bands.items()}
    for label, band in bands.items():
        if np.isnan(band.low) and band.high < np.inf:
            edges[label] = lowest
        elif np.isnan(band.low):
            edges[label] = max((other.high for other in closed), default=lowest - 1) + step
        elif band.is_strict and any(other.high == band.low for other in closed):
            edges[label] += step
        elif band.high == np.inf and Band(band.low, band.low) in closed:
            # After a 5 of its own, 5+ is what follows.
            edges[label] += 1
    for label, band in bands.items():
        is_range = band.low != band.high < np.inf
        gaps = [edge - band.high for edge in edges.values() if edge > edges[label]] if is_range else []
        if gaps and not any(0 <= gap <= 1 for gap in gaps):
            raise StudyError(f"{place}: no band starts where '{label}' ends. Mend the gap or the overlap.")
    return edges


class _Text(TableFile):
    """Cells in memory that keep the row numbers of their file."""

    def __init__(self, text: pd.DataFrame, delimiter: str) -> None:
        self.text, self.header, self.delimiter = text, list(text.columns.drop([ROW, FAULT])), delimiter

    def batches(self, kinds: Kinds) -> Iterator[pa.Table]:
        cells = {at: pa.array(self.text[self.header[at]].astype(object), pa.string()) for at in kinds}
        yield make_batch(cells, self.text[ROW].to_numpy(), self.text[FAULT].astype(object))


def measure_of(cells: pd.DataFrame) -> str:
    return next(name for name in MEASURES if name in cells)


def read_rates(folder: Path, source: TableSource, schema: DataFrameSchema, entry: int) -> list[Rows]:
    """Each file's keys and its one measure, with `_ahead` for its definition of age."""
    also = {ours: each.metadata["also"] for ours, each in schema.columns.items()}
    # The keys are first read as labels, since they may be bands.
    labels = {ours: column("label", required=False, also=pattern) for ours, pattern in also.items()}
    # Here `ignore` may also name the table's own headings.
    ignore = [each for each in source.ignore if each in schema.columns]

    def read(source: TableSource, name: str = "") -> list[Rows]:
        ours = [source.model_copy(update={"ignore": ignore})]
        parts = open_parts(folder, ours, DataFrameSchema(labels, name=schema.name), first_entry=entry)
        return [_read_table(replace(part, name=name or part.name), source, schema) for part in parts]

    paths, found = find_files(folder, source), []
    if not paths or any(path.suffix.lower() not in XTBML for path in paths):
        return read(source)
    for path in paths:
        name = display_name(folder, path)
        frame, birthday = read_xtbml(path, name, source.sheet, is_scale="q" not in schema.columns)
        settings = {"path": None, "frame": frame, "sheet": None, "birthday": source.birthday or birthday}
        found += read(source.model_copy(update=settings), name)
    return found


def _read_table(part: Part, source: TableSource, schema: DataFrameSchema) -> Rows:
    name, (columns, headings) = part.name, _sort_header(part, source)
    text, seen = _as_text(part, columns, headings)
    rates = [each for each in text if each in headings.values() or each.split(" ")[0] in MEASURES]
    text[rates] = _plain_rates(name, text[rates], source)
    bands: dict[str, dict[str, Band]] = {}
    if headings:
        text, bands = _from_grid(name, text, list(headings.values()), source, schema)
    for ours in (ours for ours in TABLE_KEYS if ours in text and ours in schema.columns):
        labels = text[ours].dropna().unique()
        if ours not in bands and not all(re.fullmatch(_NUMBER, label) for label in labels):
            # A label that is no band stays, and is refused with its row.
            bands[ours] = {label: band for label in labels if (band := read_band(label))}
    edges = {ours: _edges(name, ours, bands[ours], source) for ours in bands}
    for ours in edges:
        written = {label: cell_text(float(edge), "number") for label, edge in edges[ours].items()}
        text[ours] = text[ours].map(written).fillna(text[ours])
    file = _Text(text, part.files[0].delimiter)
    sums = {ours: [f"{ours} {at}" for at in spots] for ours, spots in columns.items() if len(spots) > 1}
    plain = source.model_copy(update={"columns": sums, "where": {}, "where_not": {}, "ignore": []})
    rows = Rows([with_formats(match_columns(file, name, plain, schema, part.entry))])
    rows.ledger.seen[name, part.entry] = seen
    for year in (year for year in _YEARS if bands.get(year) and "issue_age" in rows.frame):
        last = max(edges[year], key=edges[year].__getitem__)
        first_year = 1 if year == "policy_year" else source.durations_from or 0
        rows.frame = _with_ultimate(rows.frame, year, bands[year][last], edges[year][last], first_year)
    rows.frame["_ahead"] = _AGE_AHEAD[source.birthday or "last"]
    return rows


def _sort_header(part: Part, source: TableSource) -> tuple[dict[str, list[int]], dict[int, str]]:
    """The positions of our columns and, if the table is a grid, its other headings."""
    mapped = {at for ours in source.columns for at in part.positions.get(ours, [])}
    says_which = set(MEASURES) & set(source.columns)
    columns = {
        ours: spots
        for ours, spots in part.positions.items()
        # A column that is mapped to one of ours is not also taken under its own name.
        if spots[0] >= 0
        and (ours in source.columns or not (spots[0] in mapped or (says_which and ours in MEASURES)))
        and (ours in source.columns or "[x]" not in part.header[spots[0]] or ours not in MEASURES)
    }
    taken = {at for spots in columns.values() for at in spots} | {rule.at for rule in part.filters}
    free = {at: name.strip() for at, name in enumerate(part.header) if at not in taken}
    free = {at: name for at, name in free.items() if key(name) not in map(key, source.ignore)}
    bands = [band for name in free.values() if (band := read_band(name))]
    measures = [ours for ours in MEASURES if ours in (*columns, *source.constants)]
    if len(measures) > 1 or not (measures or any(band.low >= 0 for band in bands)):
        rates = "either q or rate" if "q" in part.schema.columns else "rate"
        raise StudyError(
            f"{part.name} needs {rates}, by age, duration or calendar; or it may be a grid. {_HEADINGS} "
            f"Its header is: {', '.join(part.header)!s:.600}. Map any other names under "
            f"columns. {_A_COLUMN_A_LEVEL}"
        )
    rivals = [name for name in free.values() if read_band(name) or _MORE_RATES.fullmatch(key(name))]
    if measures and not says_which and rivals:
        raise StudyError(
            f"{part.name} has the column {rivals[0]} beside {measures[0]}, which would be passed over. Give "
            f"ultimate rates, or a table's second half, as further rows. {_A_COLUMN_A_LEVEL} If it is not "
            f"wanted, set ignore: [{rivals[0]}]."
        )
    if len(names := [name for name in free.values() if name]) > len(set(names)) and not measures:
        raise StudyError(f"{part.name} has a heading twice. Give each level's grid its own file or sheet.")
    headings = {at: name or f"column {at + 1}, with no name" for at, name in free.items()}
    return columns, {} if measures else headings


def _as_text(part: Part, columns: dict[str, list[int]], headings: dict[int, str]) -> tuple[pd.DataFrame, int]:
    """The rows that the study selects, without the notes below them; and how many rows the file has."""
    names, kinds = dict(headings), part.columns_read() | dict.fromkeys(headings, "number")
    for ours, spots in columns.items():
        names |= {at: f"{ours} {at}" if len(spots) > 1 else ours for at in spots}
        kinds |= dict.fromkeys(spots, "number") if ours in (*MEASURES, *TABLE_KEYS) else {}
    every = pa.concat_tables(part.batches(kinds))
    cells = part.selected(every)
    text = pd.DataFrame({names[at]: as_text(cells[str(at)]).to_pandas() for at in sorted(names)})
    notes = 0
    while notes < len(text) and _is_note(text.iloc[-1 - notes].dropna().tolist()):
        notes += 1
    if notes == len(text):
        raise StudyError(f"{part.name} has no rows of rates. Check where, if it is set.")
    text[ROW], text[FAULT] = cells[ROW].to_numpy(), cells[FAULT].to_pandas()
    return text[: len(text) - notes], len(every) - notes


def _is_note(cells: list[str]) -> bool:
    """It has no rate and no band, not even one that we do not understand, such as "85 und mehr"."""
    if cells and re.match(r"(?i)(source|note)s?\b", cells[0]):
        return True
    figure = rf"{_NUMBER}[%‰]?|[1-9]\d\d?( \w+){{1,3}}"
    is_sentence = re.compile(r"(?i)ult\w*( \S+){2}").match
    return not any(re.fullmatch(figure, each) or read_band(each) and not is_sentence(each) for each in cells)


def _plain_rates(name: str, rates: pd.DataFrame, source: TableSource) -> pd.DataFrame:
    """A dash is no rate, 0,5 has a decimal comma, and 0.5% is divided by 100 only once."""
    rates = rates.mask(rates.isin(BLANK_WORDS)).replace(r"(?i)^([-–—−.…*]+|n[./]?a\.?)$", np.nan, regex=True)
    every = rates.stack().astype("str")
    if every.str.startswith("0,").any() and not source.decimal:
        rates = rates.replace(",", ".", regex=True)
    for sign, per, as_number in (("%", 100, "%"), ("‰", 1000, "e-3")):
        if every.str.contains(sign).any():
            if source.per not in (1, per):
                raise StudyError(f"{name}: rates with a {sign} sign are not per {source.per:,g}. Remove per.")
            rates = rates.replace(rf"\s*{sign}", "" if source.per == per else as_number, regex=True)
    return rates


def _from_grid(
    name: str, text: pd.DataFrame, headings: list[str], source: TableSource, schema: DataFrameSchema
) -> tuple[pd.DataFrame, dict[str, dict[str, Band]]]:
    """A row for each cell, and the bands across the top."""
    top = {}
    for heading in headings:
        values = text[heading].dropna()
        is_whole = len(values) > 0 and values.str.isdecimal().all()
        is_age = is_whole and values.map(int).max() < 130 and re.search(r"(?i)age\b|^x ?\+", heading)
        if is_age and "issue_age" in text and "age" not in text:
            text = text.rename(columns={heading: "age"})
        elif band := read_band(heading):
            top[heading] = band
        # Words are no rates, and nor are row numbers.
        elif values.str.match(r"\W*\d").any() and not (is_whole and set(np.diff(values.map(int))) == {1}):
            raise StudyError(
                f"{name}: the heading '{heading}' is not understood. {_HEADINGS} Map any other column under "
                f"columns or, if it holds no rates, set ignore: [{heading}]."
            )
    side = [ours for ours in text if ours in schema.columns]
    # A table on its side has the key's name in the corner, and the name of its one row of rates below.
    on_its_side = len(text) == len(side) == 1 and side[0] in TABLE_KEYS
    if on_its_side and not read_band(str(text[side[0]].iloc[0])):
        across = side.pop()
        text = text.drop(columns=across)
    else:
        across = _across(name, top, set(side), source)
    filled = text[list(top)].notna()
    inside = filled.cummax(axis=1) & filled.iloc[:, ::-1].cummax(axis=1)
    if len(set(side) - {"age"}) < 2:
        inside |= filled.cummax() & filled[::-1].cummax()
    holes = (inside & ~filled).any(axis=1) & text[FAULT].isna()
    if holes.any() or not filled.any().all():
        place = f"row {text[ROW][holes].iloc[0]}" if holes.any() else f"column {filled.any().idxmin()}"
        raise StudyError(
            f"{name}, {place}: a rate is missing inside the grid. If it is nil, write 0. "
            "If another table starts there, give it a file or sheet of its own."
        )
    measure = "q" if "q" in schema.columns else "rate"
    cells = text.melt([*side, ROW, FAULT], list(top), across, measure)
    # A row that is cut short is refused once, and not for each of its cells.
    is_kept = np.where(cells[FAULT].isna(), cells[measure].notna(), ~cells[ROW].duplicated())
    return cells[is_kept], {across: top}


def _across(name: str, top: dict[str, Band], side: set[str], source: TableSource) -> str:
    """The key that runs across the top of a grid."""
    lows = sorted(band.low for band in top.values() if not np.isnan(band.low)) or [0]
    is_age = re.search(r"(?i)age|issue|entry|born|birth|cohort", next(iter(top)))
    if source.across and source.across not in side:
        return source.across
    if lows[0] >= 1800 and not is_age and "calendar" not in side:
        return "calendar"
    if is_age or side & set(_YEARS) or lows[0] >= 1800:
        raise StudyError(
            f"{name} is a grid with {', '.join(top):.60} across the top. Say which key that is, as in "
            "across: issue_age. It may also be age, calendar, issue_year or amount."
        )
    if "age" in side and "issue_age" not in side and "age" not in source.columns:
        raise StudyError(
            f"{name} is a grid by age and duration, which is printed in two ways. If the age is at issue, "
            "set columns: {issue_age: age}. If it is the attained age, set columns: {age: age}."
        )
    if lows[0] > 1 and source.durations_from is None:
        raise StudyError(
            f"{name} is a grid whose columns start at {next(iter(top))}. Set durations_from: 1 if they are "
            "policy years, or 0 if they are completed years. If they are ages, set across: issue_age or age."
        )
    under_one = any(np.isnan(band.low) and band.high <= 1 for band in top.values())
    return "policy_year" if lows[0] == 1 and not under_one and source.durations_from is None else "duration"


def _edges(name: str, ours: str, bands: dict[str, Band], source: TableSource) -> dict[str, float]:
    lowest = {"policy_year": 1, "duration": source.durations_from or 0}.get(ours, 0)
    is_time = ours in (*_YEARS, "calendar")
    known = {label: band for label, band in bands.items() if is_time or not band.is_ultimate}
    return lower_edges(known, lowest, f"{name}, {ours}")


def _with_ultimate(cells: pd.DataFrame, year: str, band: Band, edge: float, first_year: int) -> pd.DataFrame:
    """The last years of a select table go by attained age, if they are ultimate or look like mortality."""
    measure, is_last = measure_of(cells), cells[year] == edge
    last, select = cells[is_last], cells[~is_last & cells["issue_age"].notna()]
    by_age = band.is_ultimate or "age" in cells or rises_with_age(last["issue_age"], last[measure])
    if not by_age or select.empty:
        return cells
    if band.high < np.inf:
        # Mortality stops with the table's last year, which a band such as 6-10 must reach.
        return regrid(cells, year, np.array([band.high]))
    ages = last["age"] if "age" in cells else last["issue_age"] + edge - first_year
    # A last select band such as 6-10 runs up to the ultimate rates.
    select = regrid(select.drop(columns="age", errors="ignore"), year, np.array([edge - 1]))
    others = cells[~is_last & cells["issue_age"].isna()]
    return pd.concat([select, others, last.assign(age=ages, issue_age=np.nan)], ignore_index=True)
