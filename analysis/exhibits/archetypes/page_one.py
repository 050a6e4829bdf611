"""Page one: the price and the table, what we found, and how sure we are."""

from typing import Any

from analysis.exhibits.archetypes import checks, groups
from analysis.exhibits.archetypes.shared import Shown, money, spending, times, years
from analysis.exhibits.common_sections import data_alerts
from analysis.exhibits.rating import next_year, price, table
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import MONTHS, Text, as_bullets, listing
from analysis.inputs.encounters.period import Period
from analysis.rating.study import ArchetypeResults

section = Section()


def _months(period: Period, positions: list[int]) -> str:
    names = [MONTHS[period.month_starts[position - 1].month - 1] for position in positions]
    in_a_run = positions[-1] - positions[0] + 1 == len(names) > 2
    return f"{names[0]} to {names[-1]}" if in_a_run else listing(names)


@section.text("alerts")
def alerts(results: ArchetypeResults, view: Shown) -> list[Text]:
    found, this = price.alerts(view), Period.of(results.membership.year)
    for period, year, missing in zip([this, this.next], years(view), results.membership.missing_months):
        if 0 < len(missing) < period.months:
            body = f"Encounters are missing for {_months(period, missing)}. That does not count as cover."
            found.append(Text(f"{year} is only partly there.", body))
    if results.reading.may_be_overstated:
        repeats = "The study sums claim lines, and many repeat one figure on every line of a claim."
        found.append(Text("Cost may be overstated.", repeats))
    if not results.structure.structure_found:
        found.append(checks.reality(view))
    return [Text(text.lead, text.body, "alert") for text in found] + data_alerts(view)


@section.text("advice")
def advice(results: ArchetypeResults, view: Shown) -> list[Text]:
    return as_bullets([price.verdict(view), table.verdict(view), next_year.target(view)])


@section.text("found")
def found(results: ArchetypeResults, view: Shown) -> list[Text]:
    return as_bullets(
        [groups.concentration(view), next_year.outlook(view), next_year.prediction_verdict(view)]
    )


@section.text("in-brief")
def in_brief(results: ArchetypeResults, view: Shown) -> list[Text]:
    return alerts(results, view) + as_bullets([groups.concentration(view)]) + advice(results, view)


@section.text("certainty")
def certainty(results: ArchetypeResults, view: Shown) -> list[Text]:
    # That there are no real groups is an alert already.
    structure = checks.reality(view) if results.structure.structure_found else None
    return as_bullets([structure, *next_year.held(results, view), checks.verdict(view)])


@section.table("archetypes")
def archetypes(results: ArchetypeResults, view: Shown) -> Table:
    rows = spending(view)
    columns = [
        Column("Archetype", rows.index),
        Column("Members", rows["members"], "whole"),
        Column("Share of cost", rows["cost_share"], "percent"),
    ]
    sound = [(at, 0) for at, name in enumerate(rows.index) if name in results.structure.sound_archetypes]
    return Table("Archetypes", columns, marked=sound, withheld=True)


def headlines(view: Shown) -> dict[str, Any]:
    results = view.results
    figures = {
        "Price on": results.advice.table or "nothing yet",
        "Real groups found": "yes" if results.structure.structure_found else "no",
        "Real and stable archetypes": listing(results.structure.sound_archetypes) or "none",
        "Care-management list": (results.advice.care_list or "none").lower(),
        "Archetypes": results.selection.k,
        "Members": results.membership.members,
    }
    if results.contest:
        figures["Archetypes add to the forecast"] = "yes" if results.contest.adds_prediction else "no"
    if results.price:
        figures["Projected cost a member month"] = money(view, results.price.projected_monthly)
        figures["Trend"] = f"{results.price.trend:.1%}"
        figures |= {f"Relativity of {row.tier}": times(row.relativity) for row in results.rating.itertuples()}
    return figures
