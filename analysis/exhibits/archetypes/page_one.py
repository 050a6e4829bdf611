"""Page one: what we found, how sure we are, and what to do."""

from typing import Any

import plotnine as p9

from analysis.archetypes.advice import SLICES, UNSETTLED
from analysis.archetypes.results import ArchetypeResults
from analysis.exhibits import rating as forecast
from analysis.exhibits.archetypes import checks, counted, groups, real
from analysis.exhibits.archetypes.shared import Shown, in_money, is_capped, spending, stacked_shares
from analysis.exhibits.common_sections import data_alerts
from analysis.exhibits.rating.words import money, money_format
from analysis.exhibits.rating.years import years
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import MONTHS, Text, as_bullets, listing, when
from analysis.inputs.encounters.period import Period
from analysis.rating.back_tests import ONE_RATE
from analysis.rating.rating import ON_ARCHETYPES

section = Section()
# With more classes than the first, page one has no room for the picture; nor for more rows than the second.
MOST_DRAWN, PAGE_ROWS = 6, 12
NOT_KINDS = {
    SLICES: Text("Do not treat the clusters as kinds of member, or price on them."),
    UNSETTLED: Text(
        "Do not price on the archetypes,", "or build a programme round one, until all are stable."
    ),
}


def _months(period: Period, positions: list[int]) -> str:
    names = [MONTHS[period.month_starts[position - 1].month - 1] for position in positions]
    in_a_run = positions[-1] - positions[0] + 1 == len(names) > 2
    return f"{names[0]} to {names[-1]}" if in_a_run else listing(names)


@section.text("alerts")
def alerts(results: ArchetypeResults, view: Shown) -> list[Text]:
    found = [None if results.structure.structure_found else real.structure(view)]
    this = Period.of(results.membership.year)
    for period, year, missing in zip([this, this.next], years(view), results.membership.missing_months):
        if 0 < len(missing) < period.months:
            body = f"Encounters are missing for {_months(period, missing)}. That does not count as cover."
            found.append(Text(f"{year} is only partly there.", body))
    found.append(forecast.run_out_alert(view))
    if results.reading.may_be_overstated:
        repeats = "The study sums claim lines, and many repeat one figure on every line of a claim."
        found.append(Text("Cost may be overstated.", repeats))
    return [Text(text.lead, text.body, "alert") for text in found if text] + data_alerts(view)


@section.text("found")
def found(results: ArchetypeResults, view: Shown) -> list[Text]:
    this_year = [groups.concentration(view), counted.short_histories(view)]
    return as_bullets([*this_year, forecast.outlook(view), forecast.prediction(view)])


@section.text("in-brief")
def in_brief(results: ArchetypeResults, view: Shown) -> list[Text]:
    return alerts(results, view) + as_bullets([groups.concentration(view), *_what_to_do(view)])


@section.figure("shares")
def shares(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    cost = f"{'Capped cost' if is_capped(view) else 'Cost'} in {groups.profiled(view)}"
    labels = {"member_share": "Members", "cost_share": cost}
    table = spending(view)[list(labels)].rename(columns=labels).T.dropna(how="all")
    if table.empty or len(table.columns) > MOST_DRAWN:
        return None
    return stacked_shares(view, table, 1.25) + p9.theme(axis_title=p9.element_blank())


@section.table("cost-share")
def cost_share(results: ArchetypeResults, view: Shown) -> Table:
    rows, capped = spending(view), is_capped(view)
    year, following = groups.profiled(view), years(view)[1]
    form = "percent" if results.membership.members >= 5000 else "whole percent"
    cost = "capped cost" if capped else "cost"
    amounts = money_format(rows["mean_cost"])
    columns = [
        Column("Archetype" if results.structure.structure_found else "Cluster", rows.index),
        Column("Members", rows["members"], "whole"),
        Column("Share of members", rows["member_share"], form),
        Column(f"Share of {cost}", rows["cost_share"], form),
        Column(in_money(view, f"Mean {cost}, {year}"), rows["mean_cost"], amounts),
    ]
    if results.next_year and results.horizon.whole_years:
        # A mean would count a member who left as a year at no cost.
        label, later = f"A covered year, {following}", results.clusters["next_cost_per_year"]
        if results.membership.cover_from == "assumed" and not results.run_out.incomplete_months:
            label, later = f"Mean cost, {following}", results.clusters["next_mean"]
        columns.append(Column(in_money(view, label), later, amounts))
    if results.table_choice and results.advice.table == ON_ARCHETYPES:
        columns.append(Column(f"Relativity, {following}", results.rating["relativity"], "ratio"))
    cap = f"One member’s cost would show, so each is capped at {money(view, results.groups.profile_cap)}."
    largest = "those with most of the cost", list(-rows["cost_share"].fillna(0))
    return Table("Members and cost", columns, when(capped, cap), [], PAGE_ROWS, largest, withheld=True)


def _what_to_do(view: Shown) -> list[Text | None]:
    """The sections' own sentences, unless the advice has overruled them."""
    advice, lists = view.results.advice, view.results.care_lists
    price = forecast.price(view)
    if advice.table is None and view.results.table_choice:
        price = Text("Do not price on this study.", "Its best table rests on groups that failed their tests.")
    if advice.provisional:
        why = (
            "it rests on part of a year" if not view.results.horizon.whole_years else "a back-test disagreed"
        )
        price = Text(price.lead, f"{price.body} Treat that as provisional, since {why}.")
    return [price, None if lists and lists.best_list != advice.care_list else forecast.target(view)]


@section.text("advice")
def advice(results: ArchetypeResults, view: Shown) -> list[Text]:
    return as_bullets(_what_to_do(view))


@section.facts("cautions")
def cautions(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    return {
        "not_kinds": NOT_KINDS.get(results.advice.groups_are),
        "rates_on_history": results.advice.table not in (None, ONE_RATE),
    }


@section.text("certainty")
def certainty(results: ArchetypeResults, view: Shown) -> list[Text]:
    # That there are no real groups is an alert already.
    structure = real.structure(view) if results.structure.structure_found else None
    return as_bullets([structure, real.stability(view), forecast.held(view), checks.verdict(view)])


def headlines(view: Shown) -> dict[str, Any]:
    results = view.results
    figures = {
        "Members": results.membership.members,
        "Total allowed": results.membership.total_allowed,
        "Archetypes": results.selection.k,
        "Real groups found": "yes" if results.structure.structure_found else "no",
        "Price on": results.advice.table or "nothing yet",
    }
    figures |= {
        f"Members in {row.archetype}": row.members
        for row in results.clusters.dropna(subset="members").itertuples()
    }
    if results.next_year:
        priced = results.next_year.leading.dropna(subset="relativity")
        figures |= {f"Next-year relativity of {row.archetype}": row.relativity for row in priced.itertuples()}
    return figures
