"""The trends and steps in words. The pictures show crude rates, so the words start from those."""

from typing import Any

import pandas as pd

from analysis.binning.features import Standouts
from analysis.binning.graduation.reading import CONTRAST
from analysis.exhibits.binning.words import FACTOR_NAMES, BinningView, factor_list
from analysis.exhibits.text import MONTHS, Text, listing, percent, rate, sentences, spelled, when

MOST_STEPS = 4


def _at(factor: str, place: float) -> str:
    if factor == "calendar":
        return f"{MONTHS[round(place * 12) % 12][:3]} {round(place * 12) // 12}"
    return f"{round(place, 2):g}"


def _change(ratio: float) -> str:
    return f"{ratio:.{0 if ratio > 9.5 else 1}f}-fold" if ratio >= 2 else f"by {percent(abs(ratio - 1))}"


def _as_pictured(row: Any) -> str:
    if row["crude_shape"] == "level":
        return "is level"
    if row["crude_shape"] == "varies":
        return f"moves between {rate(row['crude_lowest'])} and {rate(row['crude_highest'])}"
    ends = [f"{row[end]:.{1 if row['factor'] == 'duration' else 0}f}" for end in ("from", "to")]
    if row["factor"] == "calendar":
        ends = [f"in {_at('calendar', row[end])}" for end in ("from", "to")]
    first, last = (end if row["factor"] == "calendar" else f"at {end}" for end in ends)
    return f"{row['crude_shape']} from {rate(row['crude_from'])} {first} to {rate(row['crude_to'])} {last}"


def _net(row: Any) -> str:
    if row["shape"] == "varies":
        return f"rises and falls, between {rate(row['lowest'])} and {rate(row['highest'])}"
    return f"{row['shape']} {_change(row['rate_to'] / row['rate_from'])}"


def _trend(row: Any, pictured: bool) -> str:
    name = FACTOR_NAMES[row["factor"]]
    if not pictured:
        return f"With {name}, other things being equal, it {_net(row)}."
    gap = (row["highest"] / row["lowest"]) / (row["crude_highest"] / row["crude_lowest"])
    if row["shape"] == row["crude_shape"] and 1 / CONTRAST < gap < CONTRAST:
        return f"With {name} it {_as_pictured(row)}."
    link = "and" if row["shape"] == row["crude_shape"] else "but"
    return f"With {name} the crude rate {_as_pictured(row)}, {link} other things being equal it {_net(row)}."


def _step(row: Any, found: Standouts) -> str:
    confined = [row.segment] if isinstance(row.segment, str) and row.segment else []
    for factor, (first, last) in found.graduated_ranges.items():
        low, high = getattr(row, f"{factor}_from"), getattr(row, f"{factor}_to")
        if factor != row.factor and (low > first + 1e-6 or high < last - 1e-6):
            confined.append(f"{FACTOR_NAMES[factor]} {_at(factor, low)} to {_at(factor, high)}")
    where = (
        f"in {_at(row.factor, row.at)}"
        if row.factor == "calendar"
        else f"at {row.factor} {_at(row.factor, row.at)}"
    )
    spikes = found.features[(found.features["factor"] == row.factor) & ~found.features["recurs"].astype(bool)]
    ends = spikes[[f"{row.factor}_from", f"{row.factor}_to"]].to_numpy(float)
    if ((ends[:, 0] <= row.at + 1e-6) & (row.at <= ends[:, 1] + 1e-6)).any():
        where = f"across the feature {where}"
    change = f"{'up' if row.ratio > 1 else 'down'} {_change(row.ratio)}"
    return f"{change} {where}{when(confined, f' ({listing(confined)})')}"


def _steps(found: Standouts, most: int) -> str:
    rows = found.steps.dropna(subset="ratio")
    shown = rows.sort_values("chance", kind="stable")[:most].sort_values(["factor", "at"])
    more = [f"at {spelled(len(rows) - most, 'more point')}"] * (len(rows) > most)
    return when(
        len(rows),
        f"It steps {listing([*(_step(row, found) for row in shown.itertuples()), *more])}.",
    )


def trends(found: Standouts, view: BinningView, brief: bool = False) -> Text:
    table, pictured = found.trends, view.results.pictures.factors
    is_level = (table["shape"] == "level") | pd.isna(table["rate_from"])
    sloping, level = table[~is_level], table[is_level]
    aside = ["The", "That aside, the", "Those aside, the"][min(len(found.features), 2)]
    # A picture can slope along a factor that has no effect of its own.
    seeming = level[level["factor"].isin(pictured) & (level["crude_shape"] != "level")]["factor"]
    flat = level[~level["factor"].isin(seeming)]["factor"]
    echo = when(
        len(seeming),
        f"The crude rate moves with {factor_list(seeming)} only because the mix of policies does.",
    )
    steps = _steps(found, MOST_STEPS // 2 if brief else MOST_STEPS)
    if sloping.empty:
        return Text(
            f"{aside} rate shows no trend with {factor_list(level['factor'], 'or')}.", sentences(steps, echo)
        )
    # Page one has room for two trends. With more, it tells only the one that it pictures.
    told = sloping[sloping["factor"] == pictured[0]] if brief and len(sloping) > 2 else sloping
    return Text(
        f"{aside} rate changes with {factor_list(sloping['factor'])}.",
        sentences(
            *(_trend(row, row["factor"] in pictured) for row in told.to_dict("records")),
            steps,
            echo,
            when(len(flat) and not brief, f"It shows no trend with {factor_list(flat, 'or')}."),
        ),
    )
