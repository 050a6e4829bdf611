"""The current assumption table and its improvement, and whether they make sense."""

from pathlib import Path

import numpy as np
import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs.ledger import Ledger
from analysis.inputs.policies.layouts import MEASURES, lower_edges, measure_of, read_band, read_rates
from analysis.inputs.policies.rate_table import RateTable, regrid, rises_with_age
from analysis.inputs.rows import Rows, merge_spellings
from schemas.basis import Improvement, TableSource
from schemas.binning import FACTORS, BinningSettings
from schemas.policy_tables import BASIS
from schemas.tables import column

_EDGES = ("issue_age", *FACTORS)
_LIMITS = {("basis", "q"): (0, 1), ("basis", "rate"): (0, 1000), ("improvement_scale", "rate"): (-0.5, 0.5)}
# In published tables the last select rate is within these multiples of the ultimate rate at its age.
JOIN = (0.4, 1.25)
# No yearly probability of death is this high before the age of 85.
HIGHEST_Q = 0.25
# Beside its keys and rate, a cell notes: its file and entry; its constants; how far its ages run ahead of
# the age last birthday; whether it came by policy year; and whether its durations start at 1, unexplained.
_NOTES = ["_file", "_entry", "_level", "_ahead", "_from_one", "_doubtful"]
_RISING = "most of its rates are negative, which here means that mortality rises. Write a fall as positive."
IF_MEANT = "If the table is meant as it stands, set as_given: true beside its path."


def read_published(
    folder: Path, sources: list[TableSource], schema: DataFrameSchema, by: list[str], ledger: Ledger
) -> pd.DataFrame:
    """A table's cells as its files give them, with _NOTES, before it meets the policies."""
    fixed = list(dict.fromkeys([*by, "amount", "issue_year"] if schema is BASIS else by))
    schema = schema.add_columns({name: column("label", required=False) for name in fixed})

    def read(entry: int) -> list[pd.DataFrame]:
        source, frames = sources[entry], []
        for rows in read_rates(folder, source, schema, entry):
            _count_from_zero(rows.frame, source, fixed)
            _drop_faulty(rows, source, fixed)
            ledger.merge(rows.ledger)
            level = repr(sorted(source.constants.items()))
            frames.append(rows.frame.assign(_file=rows.name, _entry=entry, _level=level))
        return frames

    cells = pd.concat([frame for frames in gather(read, range(len(sources))) for frame in frames])
    if cells.empty:
        raise StudyError(*ledger.messages() or [f"{schema.name} has no valid rows."])
    cells = cells.drop(columns=["row", "units", "part"]).reset_index(drop=True)
    labels = [name for name in fixed if name in cells]
    cells = cells.assign(**{name: merge_spellings(cells[name]) for name in labels})
    _refuse_mismatch(cells, labels)
    for _, own in cells.groupby("_level", sort=False) if not ledger.problems else ():
        source, measure = sources[own["_entry"].iloc[0]], measure_of(own)
        if schema.name != "basis":
            fault = _RISING if np.sign(own[measure]).sum() < 0 else None
        else:
            fault = _odd_shape(own, measure, source.theirs(measure)[0].casefold()) or _odd_bands(own, measure)
        if fault and not source.as_given:
            raise StudyError(f"{own['_file'].iloc[0]}: {fault} {IF_MEANT}")
    return cells


def _count_from_zero(frame: pd.DataFrame, source: TableSource, fixed: list[str]) -> None:
    by_year = "policy_year" in frame and "policy_year" not in fixed
    frame["_from_one"] = from_one = by_year or source.durations_from == 1
    if by_year:
        frame["duration"] = frame.pop("policy_year")
    if "duration" in frame and from_one:
        frame["duration"] = (frame["duration"] - 1).round(9)
    elif "duration" not in frame and {"issue_age", "age"} <= set(frame):
        frame["duration"] = frame["age"] - frame["issue_age"]
    unsaid = "duration" in frame and not by_year and source.durations_from is None
    frame["_doubtful"] = unsaid and frame["duration"].min() == 1


def _drop_faulty(rows: Rows, source: TableSource, fixed: list[str]) -> None:
    """Leaves rates for one life, and each cell once."""
    frame, kind, measure = rows.frame, rows.parts[0].schema.name, measure_of(rows.frame)
    if not set(frame) & set(FACTORS):
        raise StudyError(f"{rows.name} needs one of the columns {', '.join(FACTORS)}. Map it under columns.")
    if {"issue_age", "age"} <= set(frame):
        # Select rows often repeat the attained age, and ultimate rows a last policy year.
        frame["age"] = frame["age"].where(frame["issue_age"].isna())
        frame["duration"] = frame["duration"].where(frame["issue_age"].notna())
        rows.frame = frame.drop(columns=[key for key in _EDGES if key in frame and frame[key].isna().all()])
    low, high = (limit * source.per for limit in _LIMITS[kind, measure])
    remedy = "If the rates are per cent or per mille, set per: 100 or per: 1000."
    remedy += " Give a factor of 0.98 as a rate of 0.02." if kind != "basis" else ""
    rows.drop(~frame[measure].between(low, high), measure, f"is not between {low:,g} and {high:,g}. {remedy}")
    rows.frame[measure] /= source.per
    edges = [key for key in _EDGES if key in rows.frame]
    for key in edges:
        blank = rows.frame[key].isna()
        if {"age", "issue_age"} <= set(edges):
            # It may be a row of the table's other part.
            blank &= rows.frame["issue_age" if key == "age" else "age"].isna()
        rows.drop(blank, key, "is blank")
    if "duration" in edges:
        rows.drop(rows.frame["duration"] < 0, "duration", "comes before the first policy year")
    keys = [*edges, *(name for name in fixed if name in frame)]
    rows.frame = rows.frame.sort_values([*keys, measure], ignore_index=True)
    twice = "is listed twice. If the table varies by another column, name it under by."
    rows.drop(rows.frame.duplicated(keys), keys[0], twice)


def _refuse_mismatch(cells: pd.DataFrame, labels: list[str]) -> None:
    """Files must have the same columns, but for select rates in one and ultimate rates in another."""
    names = " and ".join(cells["_file"].unique()[:4])
    measures, edges = ([name for name in names_ if name in cells] for names_ in (MEASURES, _EDGES))
    gaps = [name for name in (*measures, *labels, *edges) if cells[name].isna().any()]
    if edges == ["issue_age", "age", "duration"]:
        select = cells["issue_age"].notna()
        if (cells["duration"].notna() == select).all() and (cells["age"].notna() != select).all():
            gaps = [name for name in gaps if name not in edges]
    if gaps:
        raise StudyError(
            f"Only some of {names} have {', '.join(gaps)}. Map it under columns, or give it under constants."
        )


def _as_rate_table(published: pd.DataFrame, numbers: pd.DataFrame, by: list[str]) -> RateTable:
    """`numbers` has the policies' ages, and those of their fixed values that are banded."""
    cells, measure = published.drop(columns=_NOTES), measure_of(published)
    fixed = [key for key in cells if key not in (*_EDGES, measure)]
    keys = fixed + [key for key in _EDGES if key in cells]
    for key in keys:
        if key in ("issue_age", "age"):
            # An age that the policies give in whole years is taken to be on the table's own terms.
            if published["_ahead"].any() and (numbers["issue_age" if "issue_age" in keys else key] % 1).any():
                cells[key] = (cells[key] - published["_ahead"]).clip(lower=0)
        elif key in numbers:
            bands = {label: band for label in cells[key].unique() if (band := read_band(label))}
            if len(bands) == cells[key].nunique():
                edges = lower_edges(bands, min(numbers[key].min(), 0), f"basis, {key}")
                cells[key] = cells[key].map(edges).astype(float)
            elif key not in by:
                raise StudyError(f"basis: {key} must be each band's lower edge, such as 0, or a range.")
    # Each level's file has bands of its own.
    files = [own for _, own in cells.groupby(published["_level"])]
    for key in cells[keys].select_dtypes(float):
        finest = np.unique(cells[key].dropna())
        files = [regrid(own, key, finest) if own[key].notna().any() else own for own in files]
    cells = pd.concat(files).sort_values(keys, ignore_index=True)
    if cells.duplicated(keys).any():
        names = " and ".join(published["_file"].unique()[:4])
        raise StudyError(
            f"{names}: one cell has two rates. If each file is for one level of a factor, name "
            "the factor under by and give each file its level, as in constants: {sex: F}. "
            "If two bands start at one edge, give each as a range, such as 0-999."
        )
    return RateTable(cells[[*keys, measure]], measure, bool(published["_from_one"].all()))


def meet_policies(
    tables: dict[str, pd.DataFrame],
    spells: pd.DataFrame,
    groups: pd.DataFrame,
    numbers: pd.DataFrame,
    settings: BinningSettings,
) -> tuple[RateTable | None, RateTable | None]:
    """The basis and its improvement, once it is certain that each has rows for these policies."""
    if "basis" not in tables:
        return None, None
    # A table that starts at 1 is taken at its word only if the experience starts there too.
    doubtful = tables["basis"]["_file"][tables["basis"]["_doubtful"]]
    if len(doubtful) and not 1 <= spells["start"].min() < 2:
        raise StudyError(
            f"{doubtful.iloc[0]}: its durations start at 1, but ours are completed years, from 0. "
            "If its 1 is the first policy year, name the column policy_year or set durations_from: 1 "
            "beside its path. If it really leaves out the first year, set durations_from: 0."
        )
    values = numbers.join(spells.filter(["age"]))
    found = {name: _as_rate_table(table, values, list(settings.by)) for name, table in tables.items()}
    for name, table in found.items():
        table.segment_of(groups, numbers, name)
    if not settings.improvement:
        return found["basis"], None
    # The proposal looks a year beyond the experience.
    first = int((spells["calendar"] + spells["start"]).min() - 1)
    last = int((spells["calendar"] + spells["stop"]).max() + 1)
    scale = found.get("improvement_scale")
    return found["basis"], _improvement_factors(settings.improvement, scale, first, last)


def _improvement_factors(
    improvement: Improvement, scale: RateTable | None, first_year: int, last_year: int
) -> RateTable:
    """What multiplies the basis in each calendar year. A scale's rate for a year leads up to that year."""
    base = improvement.base_year
    years = np.arange(min(first_year, base), max(last_year, base) + 1.0)
    cells = pd.DataFrame({"rate": [improvement.rate]}) if scale is None else scale.cells
    if "calendar" not in cells:
        cells = cells.assign(calendar=years[0])
    keys = [key for key in cells if key not in ("calendar", "rate")]
    wide = cells.assign(whole=0).pivot(index=["whole", *keys], columns="calendar", values="rate")
    if wide.isna().any(axis=None):
        raise StudyError("improvement_scale: it needs a rate for each of its ages in each of its years.")
    # The nearest year and the nearest age stand for those outside the scale.
    yearly = 1 - wide.to_numpy()[:, (np.searchsorted(wide.columns, years, "right") - 1).clip(0)]
    factors = yearly.cumprod(axis=1)
    factors = pd.DataFrame(factors / factors[:, years == base], wide.index, pd.Index(years, name="calendar"))
    cells = factors.stack().rename("factor").reset_index().drop(columns="whole")
    if "age" in cells:
        cells["age"] = cells["age"].mask(cells["age"] == cells["age"].min(), -1.0)
    return RateTable(cells, "factor")


def _odd_shape(cells: pd.DataFrame, measure: str, heading: str) -> str | None:
    """Of one basis, or one level's part of it. `heading` is what the file calls its rates."""
    if "age" not in cells or (by_age := cells.groupby("age")[measure].median()).size < 3:
        return None
    is_mortality = rises_with_age(by_age.index.to_series(), by_age)
    if measure == "q" and by_age.iloc[0] > 0.97 and np.mean(np.diff(by_age) < 0) > 0.8:
        return "its values fall with age from nearly 1, as survivors do. Give the chance of a claim."
    # Retirements rise faster than deaths, but their tables end sooner.
    too_high = is_mortality and by_age.index[-1] >= 80 and by_age.iloc[:-1].loc[:80].max() > HIGHEST_Q
    if measure == "q" and np.median(np.diff(by_age.index)) > 3 and (too_high or heading in ("nqx", "5qx")):
        return "each q seems to be for the five years of its band. Give yearly ones: 1 - (1 - q)^(1/5)."
    ratio = _select_over_ultimate(cells, measure) if is_mortality and "issue_age" in cells else 1
    jump = (
        f"its last select rates are {ratio:.0%} of the ultimate rates at the same age. An ultimate rate "
        "may be listed under another age than the one that it is for: give that age in a column, age."
    )
    return None if JOIN[0] < ratio < JOIN[1] else jump


def _odd_bands(cells: pd.DataFrame, measure: str) -> str | None:
    """A key is read as the lower edge of a band, in years. These do not look like such edges."""
    age = "issue_age" if "issue_age" in cells else "age"
    ages, durations = (np.unique(cells[key].dropna() if key in cells else []) for key in (age, "duration"))
    if len(durations) > 2 and not (np.diff(durations) % 12).any():
        return "its durations seem to be months. Give them in years."
    if len(ages) < 4 or not rises_with_age(cells[age], cells[measure]):
        return None
    if np.isin(ages % 5, (2, 2.5)).all():
        return "its ages seem to be the middles of five-year bands. Give ranges, such as 20-24."
    if age == "issue_age" and np.diff(durations).max(initial=0) > 50:
        return "its last policy year seems to stand for the ultimate rates. Write that year as Ultimate."
    steps = np.diff(ages)
    gaps = ages[1:-2][(steps[:-2] == 1) & (steps[1:-1] > 1) & (steps[2:] == 1)]
    if len(gaps) and np.mean(steps == 1) > 0.9:
        return f"it has a row for each age, but rows are missing after {gaps[0]:g}."
    return None


def _select_over_ultimate(cells: pd.DataFrame, measure: str) -> float:
    ultimate = cells.groupby("age")[measure].mean()
    last = cells[cells["duration"] == cells["duration"].max()]
    theirs = np.interp(last["issue_age"] + last["duration"], ultimate.index, ultimate, np.nan, np.nan)
    ratios = (last[measure] / theirs).replace(np.inf, np.nan).dropna()
    return float(ratios.median()) if len(ratios) else 1.0
