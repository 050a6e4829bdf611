"""The archetype report's page one, and the list of its sections."""

from typing import Any

from analysis.exhibits import common_sections
from analysis.exhibits.archetypes import checks, groups
from analysis.exhibits.archetypes.shared import Shown, times, years
from analysis.exhibits.rating import next_year, price
from analysis.exhibits.section import Layout, Section
from analysis.exhibits.text import MONTHS, Said, Text, as_bullets, listing
from analysis.inputs.encounters.period import Period
from analysis.rating.study import ArchetypeResults

section = Section()


def _months(period: Period, positions: list[int]) -> str:
    names = [MONTHS[period.month_starts[position - 1].month - 1] for position in positions]
    in_a_run = positions[-1] - positions[0] + 1 == len(names) > 2
    return f"{names[0]} to {names[-1]}" if in_a_run else listing(names)


@section.text("alerts")
def alerts(results: ArchetypeResults, view: Shown) -> Said:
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
    return [Text(text.lead, text.body, "alert") for text in found] + common_sections.data_alerts(view)


@section.text("advice")
def advice(results: ArchetypeResults, view: Shown) -> Said:
    return as_bullets([price.projection(view), price.rating(view), next_year.target(view)])


@section.text("found")
def found(results: ArchetypeResults, view: Shown) -> Said:
    return as_bullets([groups.concentration(view), next_year.outlook(view), next_year.whether_they_add(view)])


@section.text("in-brief")
def in_brief(results: ArchetypeResults, view: Shown) -> Said:
    return [*alerts(view), *as_bullets([groups.concentration(view)]), *advice(view)]


@section.text("certainty")
def certainty(results: ArchetypeResults, view: Shown) -> Said:
    # That there are no real groups is an alert already.
    structure = checks.reality(view) if results.structure.structure_found else None
    return as_bullets([structure, next_year.held(view), checks.whether_choices_matter(view)])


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
        figures["Projected cost a member month"] = view.money(results.price.projected_monthly)
        figures["Trend"] = f"{results.price.trend:.1%}"
        figures |= {f"Relativity of {row.tier}": times(row.relativity) for row in results.rating.itertuples()}
    return figures


LAYOUT = Layout(
    sections=[section, *(each.section for each in (price, next_year, groups, checks, common_sections))],
    page_one=["alerts", "advice", "tbl-prices", "tbl-archetypes", "found", "certainty"],
    headlines=headlines,
    private_pictures=["components"],
    replaced=common_sections.REPLACED
    | dict.fromkeys(["method", "samples", "forecast-method"], "Appendix: method")
    | dict.fromkeys(["formula", "tbl-predictive-ratios"], "What should we price on?")
    | {"limits": "What are the limits?", "next-month": "Can an underwriter apply it?"}
    | dict.fromkeys(["fig-shares", "age-and-sex"], "What are the archetypes?")
    | {"fig-transitions": "What happened next year?", "answer-key": "Are the archetypes real?"}
    | {"who-is-counted": "Appendix: who is counted?", "distances": "Appendix: further checks"},
)
