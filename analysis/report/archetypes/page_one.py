"""Page one: what we found, how sure we are, and what to do."""

from typing import Any

import plotnine as p9

from analysis.archetypes.results import ArchetypeResults
from analysis.report.archetypes import choices, counted, forecast, groups, real
from analysis.report.archetypes.forecast.years import years
from analysis.report.archetypes.shared import Shown, stacked_shares
from analysis.report.common_sections import data_alerts
from analysis.report.section import Section
from analysis.report.style import Figure
from analysis.report.table import Column, Table
from analysis.report.text import MONTHS, Text, bullets, listing

section = Section()


def _months(numbers: list[int]) -> str:
    names = [MONTHS[number - 1] for number in numbers]
    return f"{names[0]} to {names[-1]}" if numbers[-1] - numbers[0] + 1 == len(names) > 2 else listing(names)


@section.text("alerts")
def alerts(results: ArchetypeResults, view: Shown) -> list[Text]:
    found = [] if results.structure.structure_found else [real.structure(view)]
    for year, missing in zip(years(view), results.membership.missing_months):
        if 0 < len(missing) < 12:
            found.append(
                Text(f"{year} is only partly there.", f"Encounters are missing for {_months(missing)}.")
            )
    if results.reading.may_be_overstated:
        repeats = "The study sums claim lines, and many repeat one figure on every line of a claim."
        found.append(Text("Cost may be overstated.", repeats))
    return [Text(text.lead, text.body, "alert") for text in found] + data_alerts(view)


@section.text("found")
def found(results: ArchetypeResults, view: Shown) -> list[Text]:
    findings = [groups.concentration, counted.cover, forecast.outlook, forecast.prediction]
    return bullets("What we found", [finding(view) for finding in findings])


@section.text("in-brief")
def in_brief(results: ArchetypeResults, view: Shown) -> list[Text]:
    return alerts(results, view) + found(results, view)[1:]


@section.figure("shares")
def shares(results: ArchetypeResults, view: Shown) -> Figure | None:
    labels = {"member_share": "Members", "cost_share": f"Cost in {years(view)[0]}"}
    table = results.clusters.set_index("archetype")[list(labels)].rename(columns=labels).T.dropna(how="all")
    if table.empty:
        return None
    plot = stacked_shares(view, table, 1.2) + p9.theme(axis_title=p9.element_blank())
    return Figure(plot, "Stacked bars of each archetype’s share of the members, and of the cost.")


@section.table("cost-share")
def cost_share(results: ArchetypeResults, view: Shown) -> Table:
    rows, (year, following) = results.clusters, years(view)
    columns = [
        Column("Archetype", rows["archetype"]),
        Column("Members", rows["members"], "whole"),
        Column("Share of members", rows["member_share"], "percent"),
        Column("Share of cost", rows["cost_share"], "percent"),
        Column(f"Mean cost, {year}", rows["mean_allowed"], "whole"),
    ]
    if results.next_year and results.horizon.whole_years:
        columns.append(Column(f"Mean cost, {following}", rows["next_mean"], "whole"))
        columns.append(Column(f"Relativity, {following}", results.next_year.leading["relativity"], "ratio"))
    return Table("Members and cost", columns, withheld=rows["withheld"])


@section.text("advice")
def advice(results: ArchetypeResults, view: Shown) -> list[Text]:
    (year, following), is_real, contest = years(view), results.structure.structure_found, results.contest
    if not (contest and results.horizon.whole_years):
        pricing = Text("Test the archetypes on two whole years before any pricing use.")
    elif contest.adds_prediction:
        pricing = Text(f"Where rating is allowed, start from the {following} relativities.")
    else:
        pricing = Text(f"Price on {contest.best_existing.lower()},", "and let archetypes describe the book.")
    cautions = [
        None if is_real else Text("Do not treat the segments as distinct kinds of member."),
        Text(f"Do not price on the {year} averages.", "A group picked for an extreme year tends to ease."),
        Text("Do not rate on health without legal advice.", "Some markets forbid it."),
    ]
    evidence = [real.structure(view) if is_real else None, real.stability(view), choices.verdict(view)]
    return [
        *bullets("How sure we are", evidence),
        *bullets("What to do", [forecast.target(view), pricing]),
        *bullets("What not to do", cautions),
    ]


def headlines(view: Shown) -> dict[str, Any]:
    results = view.results
    figures = {
        "Members": results.membership.members,
        "Total allowed": results.membership.total_allowed,
        "Archetypes": results.selection.k,
        "Real groups found": "yes" if results.structure.structure_found else "no",
    }
    figures |= {
        f"Members in {row.archetype}": row.members
        for row in results.clusters.dropna(subset="members").itertuples()
    }
    if results.next_year:
        priced = results.next_year.leading.dropna(subset="relativity")
        figures |= {f"Next-year relativity of {row.archetype}": row.relativity for row in priced.itertuples()}
    return figures
