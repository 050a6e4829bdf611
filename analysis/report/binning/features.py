"""What stands out?"""

from typing import Any

import pandas as pd

from analysis.binning.candidates import HOLDS
from analysis.binning.features import Standouts
from analysis.report.binning.words import (
    BOUNDS,
    FACTOR_NAMES,
    BinningView,
    factor_list,
    figures,
    region,
    where_column,
)
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, listing, opening, rate, sentences, spelled, when

section = Section("standouts")
KINDS, LISTED = {"high": "spike", "low": "dip"}, 4
NONE_FOUND = Text(
    "No spike or dip holds up.",
    "Nothing stands out from its surroundings by more than chance and the trend explain.",
)


def verdicts(found: Standouts, view: BinningView) -> list[Text]:
    """For page one."""
    points = [_feature(view, row) for row in found.features[:LISTED].itertuples()] or [NONE_FOUND]
    rest = [
        f"a {KINDS[row.direction]} at {region(view, row)}" for row in found.features[LISTED:].itertuples()
    ]
    if rest:
        more = [f"{spelled(len(rest) - 6)} more"] * (len(rest) > 6)
        points.append(Text("Smaller features:", f"{listing(rest[:6] + more)}."))
    return [*points, _trends(found, view)]


def _feature(view: BinningView, row: Any) -> Text:
    lead = f"A {KINDS[row.direction]} at {region(view, row)}."
    if pd.isna(row.surrounding_rate):
        return Text(lead, f"It holds fewer than {view.min_cell} claims, so its figures are withheld.")
    return Text(
        lead,
        f"The rate is {rate(row.rate)} where its surroundings imply {rate(row.surrounding_rate)}: "
        f"{abs(row.excess_claims):,.0f} {'more' if row.excess_claims > 0 else 'fewer'} claims. "
        f"Unit bins show {rate(row.unit_rate)} there.",
    )


def _trend(factor: str, row: pd.Series) -> str:
    name, places = FACTOR_NAMES[factor], 0 if factor == "age" else 1
    if row["shape"] == "varies":
        return f"It rises and falls with {name}, between {rate(row.lowest)} and {rate(row.highest)}."
    return (
        f"It {row['shape']} {'smoothly' if row.smooth else 'with a step'} from {rate(row.rate_from)} at "
        f"{name} {row['from']:.{places}f} to {rate(row.rate_to)} at {row['to']:.{places}f}."
    )


def _trends(found: Standouts, view: BinningView) -> Text:
    table = found.trends.set_index("factor").loc[view.results.pictures.factors]
    sloping, level = (
        table[table["shape"] != "level"],
        factor_list(table.index[table["shape"] == "level"], "or"),
    )
    aside = ["The", "That aside, the", "Those aside, the"][min(len(found.features), 2)]
    if sloping.empty:
        return Text(f"{aside} rate shows no trend with {level}.")
    net = when(len(sloping) > 1, ", each net of the rest")
    return Text(
        f"{aside} rate has a trend with {factor_list(sloping.index)}{net}.",
        sentences(
            *(_trend(str(f), row) for f, row in sloping.iterrows()), level and f"It shows none with {level}."
        ),
    )


def testing(found: Standouts) -> Text:
    held, tried = len(found.features), len(found.candidates)
    if not held:
        lead = (
            f"The search turned up {spelled(tried, 'candidate')}{when(tried, ', and none passed the tests')}."
        )
        return Text(lead, "A small feature can still hide in thin data.")
    dated = when((found.features["periods"] > 1).any(), " and across calendar periods")
    return Text(
        f"{'The' if held == 1 else 'Each'} feature was confirmed on policies that had no part in finding it.",
        f"It also holds at three bin counts{dated}."
        + when(tried > held, f" {opening(spelled(tried - held, 'other candidate'))} failed these tests."),
    )


@section.text("features")
def finding(found: Standouts, view: BinningView) -> list[Text]:
    held, heaped = len(found.features), factor_list(found.heaped)
    lead = (
        Text(f"{opening(spelled(held, 'region'))} stand{when(held == 1, 's')} out.") if held else NONE_FOUND
    )
    note = (
        heaped
        and f"Claims heap at one point of each month of {heaped}, so the search there used whole months."
    )
    return [Text(lead.lead, sentences(lead.body, str(testing(found)), note)), _trends(found, view)]


@section.table("features")
def features(found: Standouts, view: BinningView) -> Table | None:
    if (table := found.features).empty:
        return None
    columns = [
        where_column(view, table),
        Column("Kind", table["direction"].map(KINDS).str.title()),
        *figures(table, "claims", "rate", "lower", "upper"),
        Column("Around it", table["surrounding_rate"], "rate"),
        Column("Excess claims", table["excess_claims"], "signed"),
        Column("Unit bins show", table["unit_rate"], "rate"),
    ]
    note = f"{BOUNDS} Around it is the rate that the trend implies there."
    return Table("Features", columns, note, withheld=table["withheld"])


@section.table("candidates")
def candidates(found: Standouts, view: BinningView) -> Table | None:
    if (table := found.candidates[found.candidates["verdict"] != HOLDS]).empty:
        return None
    reasons = [
        Column("Looked", table["direction"].str.title()),
        Column("Why it is not listed", table["verdict"]),
    ]
    return Table("Candidates set aside", [where_column(view, table), *reasons], page_rows=15)
