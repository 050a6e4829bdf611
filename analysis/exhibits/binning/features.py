"""What stands out in the rate itself? Its features, trends and steps."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.exhibits.binning.earlier import Column, Section, Table
from analysis.exhibits.binning.words import FACTOR_NAMES, BinningView, factor_list, figures, months, plain
from analysis.exhibits.text import (
    MONTHS,
    Text,
    as_bullets,
    listing,
    opening,
    percent,
    rate,
    sentences,
    shown,
    span,
    spelled,
    when,
)
from analysis.experience.features import Standouts
from analysis.experience.graduation.describe import HOLDS

section = Section("standouts")
KINDS = {"high": "spike", "low": "dip"}
MOST_STEPS = 4


def _part_of_year(row: Any) -> str:
    start, end = row.recurs_from, row.recurs_to
    length = (end - start) % 1
    first, last = (int(12 * at) % 12 for at in (start + min(length, 0.08) / 2, end - min(length, 0.08) / 2))
    if row.factor == "calendar":
        return f"{MONTHS[first]}{when(first != last, f' to {MONTHS[last]}')} of each year"
    if length < 0.1 and (min(start, 1 - start, end, 1 - end) < 0.02 or start > end):
        return "each policy anniversary"
    months = f"month {first + 1}" if first == last else f"months {first + 1} to {last + 1}"
    return f"{months} of each policy year"


def place(view: BinningView, row: Any) -> str:
    """A feature in words: where it is along its own factor, and what else it is confined to."""
    limits, parts = view.results.standouts.graduated_ranges, []
    for factor in sorted(limits, key=lambda factor: factor != row.factor):
        (low, high), (first, last) = (
            (getattr(row, f"{factor}_{end}") for end in ("from", "to")),
            limits[factor],
        )
        if factor == row.factor and row.recurs:
            parts.append(_part_of_year(row))
        elif factor == row.factor or low > first + 1e-6 or high < last - 1e-6:
            # Dates need no name.
            parts.append(
                f"{when(factor != 'calendar', FACTOR_NAMES[factor])} {span(low, high, factor)}".strip()
            )
    # A segment's name is withheld with its claims.
    segment = row.segment if isinstance(row.segment, str) else "in one segment"
    return listing(parts) + when(row.in_segment, f" ({plain(segment)})")


def short_names(rows: pd.DataFrame, view: BinningView) -> list[str]:
    return [f"{KINDS[row.direction]} at {place(view, row)}" for row in rows.itertuples()]


def _named(view: BinningView, row: Any) -> str:
    return f"a {when(row.recurs, 'recurring ')}{KINDS[row.direction]} at {place(view, row)}"


def described(view: BinningView, row: Any) -> Text:
    lead = f"{opening(_named(view, row))}."
    if pd.isna([row.claims, row.rate, row.surrounding_rate]).any():
        return Text(lead, f"It holds fewer than {view.min_cell} claims, so its figures are withheld.")
    excess = f"{abs(row.excess_claims):,.0f} {'more' if row.direction == 'high' else 'fewer'} claims"
    if row.recurs and row.surrounding_rate < row.rate / 200:
        return Text(
            lead, f"Almost no claims fall at any other time of year, and {row.claims:,.0f} fall then."
        )
    if row.recurs:
        return Text(
            lead,
            f"The rate is {rate(row.rate)} then, and {rate(row.surrounding_rate)} in the rest of the year.",
        )
    hidden = shown(row.unit_rate) and row.unit_claims != row.claims
    return Text(
        lead,
        f"The rate is {rate(row.rate)} where its surroundings imply {rate(row.surrounding_rate)}: {excess}."
        + when(hidden, f" Whole years show {rate(row.unit_rate)} there."),
    )


def _change(ratio: float) -> str:
    return f"{ratio:.{0 if ratio > 9.5 else 1}f}-fold" if ratio >= 2 else f"by {percent(abs(ratio - 1))}"


def _at(factor: str, place: float) -> str:
    return (
        months(place, place)
        if factor == "calendar"
        else f"{factor} {round(place, 2 if factor == 'duration' else 0):g}"
    )


def _trend(row: Any) -> str:
    ends = f"from {_at(row['factor'], row['from'])} to {_at(row['factor'], row['to'])}"
    if row["shape"] == "varies":
        return f"it rises and falls, {_change(row['highest'] / row['lowest'])}, {ends}"
    reversed_by_mix = {row["shape"], row["crude_shape"]} == {"rises", "falls"}
    words = f"it {row['shape']} {_change(row['rate_to'] / row['rate_from'])} {ends}"
    return words + when(reversed_by_mix, f", though the crude rate {row['crude_shape']}")


def _trends(found: Standouts) -> Text:
    sloping = found.trends[found.trends["shape"] != "level"].dropna(subset="rate_from")
    steps = [
        f"{'up' if row.ratio > 1 else 'down'} {_change(row.ratio)} at {_at(str(row.factor), row.at)}"
        + when(isinstance(row.segment, str) and row.segment, f" ({plain(row.segment)})")
        for row in found.steps.dropna(subset="ratio").sort_values("chance")[:MOST_STEPS].itertuples()
    ]
    stepping = when(steps, f"It steps {listing(steps)}.")
    if sloping.empty:
        return Text(f"The rate shows no trend with {factor_list(found.trends['factor'], 'or')}.", stepping)
    trends = "; ".join(_trend(row) for row in sloping.to_dict("records"))
    lead = f"The rate changes with {factor_list(sloping['factor'])}."
    return Text(lead, sentences(f"Other things being equal, and features aside, {trends}.", stepping))


@section.text("features")
def finding(found: Standouts, view: BinningView) -> list[Text]:
    held = len(found.features)
    lead = f"{opening(spelled(held, 'feature'))} stand{when(held == 1, 's')} out."
    named = [described(view, row) for row in found.features[:3].itertuples()]
    # With a basis, its review says what the rate goes by.
    trends = [] if view.results.basis else [_trends(found)]
    return [Text(lead if held else "No spike or dip holds up."), *as_bullets(named), *trends]


@section.facts("features")
def feature_facts(found: Standouts, view: BinningView) -> dict[str, Any]:
    failed = len(found.candidates) - len(found.features)
    return {
        "held": len(found.features),
        "failed": when(failed, spelled(failed)),
        "heaped": factor_list(found.heaped),
    }


def _where(view: BinningView, table: pd.DataFrame) -> Column:
    return Column("Where", [opening(place(view, row)) for row in table.itertuples()])


def _kind(table: pd.DataFrame) -> Column:
    kinds = np.where(table["recurs"].astype(bool), "recurring ", "") + table["direction"].map(KINDS)
    return Column("Kind", [opening(kind) for kind in kinds])


@section.table("features")
def features(found: Standouts, view: BinningView) -> Table | None:
    if (table := found.features).empty:
        return None
    columns = [
        _where(view, table),
        _kind(table),
        *figures(table, "claims", "rate", "lower", "upper"),
        Column("Around it", table["surrounding_rate"], "rate"),
        Column("Excess claims", table["excess_claims"], "signed"),
        Column("Whole years show", table["unit_rate"], "rate"),
    ]
    if view.results.basis:
        columns.append(Column("In the basis", np.where(table["in_basis"], "Yes", "No").tolist()))
    keys = [
        name
        for name in table
        if name in ("factor", "segment") or name[: name.rfind("_")] in found.graduated_ranges
    ]
    columns += [Column(opening(name.replace("_", " ")), table[name], only="workbook") for name in keys]
    return Table("Features", columns, withheld=table["withheld"])


@section.table("candidates")
def candidates(found: Standouts, view: BinningView) -> Table | None:
    if (table := found.candidates[found.candidates["verdict"] != HOLDS]).empty:
        return None
    columns = [_where(view, table), _kind(table), Column("Why it is not listed", table["verdict"])]
    return Table("Candidates set aside", columns, page_rows=15)
