"""Who is counted?"""

from analysis.archetypes.results import ArchetypeResults
from analysis.exhibits.archetypes.shared import (
    Shown,
    fewest_places,
    grid,
    grid_columns,
    in_money,
    rare_services,
)
from analysis.exhibits.rating.words import money, money_format
from analysis.exhibits.rating.years import years
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, opening, percent, sentences, when

section = Section()
COVER = {
    "assumed": "The member list has no enrolment or death dates, so everyone is taken as covered throughout.",
    "deaths": "The member list has no enrolment, so everyone is assumed to be covered until death.",
    "years": "Cover is given by year. Fewer months than the year before is leaving, and more is joining.",
    "spans": "A month counts as covered when an enrolment span touches it.",
}


def short_histories(view: Shown) -> Text | None:
    counts = view.results.membership
    if counts.short_histories == 0:
        return None
    many = opening(view.count(counts.short_histories, "member"))
    lead = f"{many} had under {counts.months_needed:g} months of cover in {years(view)[0]}."
    return Text(lead, "They would look healthier than they are, so they are a class of their own.")


@section.text("who-is-counted")
def who_is_counted(results: ArchetypeResults, view: Shown) -> list[Text]:
    counts, year, monthly = results.membership, years(view)[0], results.run_out.cost_per_member_month
    idle, refunded = counts.members_without_encounters, counts.members_with_negative_total
    bare = results.clusters["uncovered_cost"]
    encounters = view.count(counts.encounters, "encounter")
    lead = f"All {counts.members:,} listed members are counted, with {encounters} in {year}."
    body = sentences(
        idle != 0 and f"That includes {view.count(idle, 'member')} with none, kept as zeros.",
        refunded != 0 and f"Refunds exceed costs for {view.count(refunded, 'member')}, profiled at no cost.",
        COVER[counts.cover_from],
        counts.total_allowed > 0 and monthly > 0 and f"The book cost {money(view, monthly)} a member month.",
        (share := bare.sum() / counts.total_allowed) > 0
        and f"{'At least' if bare.hasnans else 'About'} {percent(share)} of the cost fell outside any cover.",
    )
    return [text for text in (Text(lead, body), short_histories(view)) if text]


@section.table("history")
def history(results: ArchetypeResults, view: Shown) -> Table | None:
    if results.membership.cover_from == "assumed":
        return None
    monthly, bare = results.clusters["cost_per_member_month"], results.clusters["uncovered_cost"]
    columns = [
        *grid_columns("Archetype", grid(results.history, "archetype", "history")),
        Column("Member months", results.clusters["member_months"], "whole"),
        Column(in_money(view, "Cost a member month"), monthly, money_format(monthly)),
        Column(in_money(view, "Cost with no cover"), bare, money_format(bare)),
    ]
    if bare.eq(0).all():
        return Table("Cover", columns[:-1], withheld=True)
    return Table("Cover", columns, "Cost a member month includes the cost that had no cover.", withheld=True)


@section.table("movement")
def movement(results: ArchetypeResults, view: Shown) -> Table | None:
    if results.membership.cover_from == "assumed":
        return None
    rows, (year, following) = results.movement.query("members != 0"), years(view)
    columns = [
        Column("", rows["movement"]),
        Column("Members", rows["members"], "whole"),
        Column(f"Member months, {year}", rows["member_months"], "whole"),
    ]
    if results.horizon.has_next_year:
        columns.append(Column(f"Member months, {following}", rows["next_member_months"], "whole"))
    note = "A death comes before leaving, and leaving before joining."
    note += when("Other" in set(rows["movement"]), " Other pools the kinds that are rare.")
    return Table("Joiners, leavers and deaths", columns, note, withheld=True)


@section.table("features")
def features(results: ArchetypeResults, view: Shown) -> Table:
    rows = results.features.dropna(subset="feature")
    labels = {"mean": "Mean", "median": "Median", "high": f"Percentile {results.groups.high_percentile}"}
    columns = [Column("Per member", rows["feature"])]
    for name, label in labels.items():
        columns.append(Column(label, rows[name], [fewest_places(rows[name][[at]]) for at in rows.index]))
    note = "Services are counted in encounters. A percentile stands in for the maximum, one person’s figure."
    return Table("Features", columns, sentences(note, rare_services(view)), page_rows=62, withheld=True)
