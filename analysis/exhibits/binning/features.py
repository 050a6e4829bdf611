"""What stands out?"""

from typing import Any

import numpy as np
import pandas as pd

from analysis.binning.features import Standouts
from analysis.binning.graduation.confirm import FALSE_ALARM
from analysis.binning.graduation.describe import HOLDS, PERIODS
from analysis.binning.graduation.reading import CONTRAST, NOTABLE
from analysis.exhibits.binning.trends import trends
from analysis.exhibits.binning.words import BOUNDS, FACTOR_NAMES, BinningView, factor_list, figures
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import (
    MONTHS,
    Text,
    listing,
    opening,
    percent,
    rate,
    sentences,
    span,
    spelled,
    when,
)

section = Section("standouts")
KINDS = {"high": "spike", "low": "dip"}
MOST_NAMED = 5
NONE_FOUND = Text(
    "No spike or dip holds up.",
    "Nothing stands out from its surroundings by more than chance and the trend explain.",
)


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
    return listing(parts) + when(row.in_segment, f" ({segment})")


def short_names(rows: pd.DataFrame, view: BinningView) -> list[str]:
    return [f"{KINDS[row.direction]} at {place(view, row)}" for row in rows.itertuples()]


def _named(view: BinningView, row: Any) -> str:
    return f"a {when(row.recurs, 'recurring ')}{KINDS[row.direction]} at {place(view, row)}"


def _feature(view: BinningView, row: Any) -> Text:
    lead = f"{opening(_named(view, row))}."
    if pd.isna(row.claims):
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
    hidden = pd.notna(row.unit_rate) and row.unit_claims != row.claims
    return Text(
        lead,
        f"The rate is {rate(row.rate)} where its surroundings imply {rate(row.surrounding_rate)}: {excess}."
        + when(hidden, f" Whole years show {rate(row.unit_rate)} there."),
    )


def verdicts(found: Standouts, view: BinningView) -> list[Text]:
    """For page one: three points at most."""
    rows = list(found.features.itertuples())
    points = [_feature(view, row) for row in rows[: 2 if len(rows) == 2 else 1]] or [NONE_FOUND]
    if len(rows) > 2:
        more = [f"{spelled(len(rows) - MOST_NAMED)} more"] * (len(rows) > MOST_NAMED)
        points.append(
            Text("Also:", f"{listing([*(_named(view, row) for row in rows[1:MOST_NAMED]), *more])}.")
        )
    return [*points, trends(found, view, brief=True)]


def testing(found: Standouts) -> Text:
    table, failed = found.features, len(found.candidates) - len(found.features)
    if table.empty:
        lead = f"The search turned up {spelled(failed, 'candidate')}{when(failed, ', and none held up')}."
        return Text(lead, "A small feature can still hide in thin data.")
    lasting, one = int((table["periods"] == PERIODS).sum()), len(table) == 1
    once = int(((table["factor"] == "calendar") & ~table["recurs"].astype(bool)).sum())

    def some(count: int, single: str, plural: str) -> str:
        subject = "It" if one else "Each" if count == len(table) else opening(spelled(count))
        return when(count, f"{subject} {plural if 1 < count < len(table) else single}.")

    return Text(
        f"{'The' if one else 'Each'} feature was confirmed on policies that had no part in finding it.",
        sentences(
            some(
                lasting,
                "shows in early, middle and late dates alike",
                "show in early, middle and late dates alike",
            ),
            some(once, "happened once, and may not happen again", "happened once, and may not happen again"),
            when(failed, f"{opening(spelled(failed, 'other candidate'))} did not hold up."),
        ),
    )


@section.text("features")
def finding(found: Standouts, view: BinningView) -> list[Text]:
    held, heaped = len(found.features), factor_list(found.heaped)
    lead = (
        Text(f"{opening(spelled(held, 'feature'))} stand{when(held == 1, 's')} out.") if held else NONE_FOUND
    )
    note = when(
        heaped,
        f"Claims heap at regular points of {heaped}, as they do on due dates. That is one pattern in the "
        "dates, so the rate is spread evenly between the heaps.",
    )
    return [Text(lead.lead, sentences(lead.body, str(testing(found)), note)), trends(found, view)]


@section.text("features-method")
def method(found: Standouts, view: BinningView) -> list[Text]:
    model = (
        "It is one Poisson regression: smooth trends along each factor, times a few sharp terms, each of "
        "which may be confined to a segment or to part of another factor. A trend bends, and a term enters, "
        "only as far as the evidence pays for it. Its interval allows for doubt about each term’s place "
        "and shape."
    )
    tests = (
        f"A spike or dip differs by at least {percent(CONTRAST - 1)} from both sides of it, and a step is a "
        f"jump of at least {percent(NOTABLE - 1)}. Either is named only if half the policies find it by "
        f"themselves and the other half confirm it, at the {FALSE_ALARM:.0%} level allowing for the number "
        "tested. Its range and size are then taken from all the policies."
    )
    return [Text("The graduated rate.", model), Text("Features.", tests)]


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
    note = f"{BOUNDS} Around it is the graduated rate there without the feature."
    if view.results.periods and view.results.periods.incomplete_months:
        note += " The incomplete months are left out."
    return Table("Features", columns, note, withheld=table["withheld"])


@section.table("candidates")
def candidates(found: Standouts, view: BinningView) -> Table | None:
    if (table := found.candidates[found.candidates["verdict"] != HOLDS]).empty:
        return None
    columns = [_where(view, table), _kind(table), Column("Why it is not listed", table["verdict"])]
    note = "They still shape the graduated rate, since all the policies together support them."
    return Table("Candidates set aside", columns, note, page_rows=15)
