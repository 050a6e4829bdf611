"""Who is counted, and what this data cannot tell."""

from typing import Any

from analysis.exhibits.archetypes.shared import (
    Shown,
    amounts,
    figures,
    grid,
    grid_columns,
    in_money,
    rare_services,
    years,
)
from analysis.exhibits.common_sections import reconciliation_table
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, shown, some, when
from analysis.rating.study import ArchetypeResults

section = Section()
# Below this many members, one or two claimants can move a group's cost.
SMALL_BOOK = 2000
# The share of members or of cost that is worth a mention.
MANY = 0.1


def short_histories(view: Shown) -> Text | None:
    counts = view.results.membership
    if not some(counts.short_histories):
        return None
    many = opening(view.count(counts.short_histories, "member"))
    lead = f"{many} had under {counts.months_needed:g} months of cover in {years(view)[0]}."
    return Text(lead, "They would look healthier than they are, so they are a class of their own.")


@section.text("who-is-counted")
def who_is_counted(results: ArchetypeResults, view: Shown) -> list[Text]:
    book = results.membership
    encounters = f"{view.count(book.encounters, 'encounter')} in {years(view)[0]}"
    return [Text(f"All {book.members:,} listed members are counted, with {encounters}.")]


@section.facts("book")
def book_facts(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    """A count or a share is blank where there is none to speak of."""
    book = results.membership
    moved = results.movement.dropna(subset="movement").set_index("movement")["members"]
    uncovered = results.clusters["uncovered_cost"].sum() / results.groups.capped_total
    services = results.features.dropna(subset=["feature", "once_only"])

    def members(count: float) -> str:
        return when(some(count), view.count(count, "member"))

    def if_many(share: float) -> str:
        return when(shown(share) and share >= MANY, percent(share))

    return {
        "year": years(view)[0],
        "next_year": years(view)[1],
        "has_next_year": results.horizon.has_next_year,
        "tested": bool(results.table_choice),
        "back_tested": bool(results.history_check),
        "is_small": book.members < SMALL_BOOK,
        "followed": bool(results.next_year),
        "is_real": results.structure.structure_found,
        "has_age_or_sex": bool(results.demography),
        "cover_from": book.cover_from,
        "next_cover_assumed": book.next_cover_assumed and results.horizon.has_next_year,
        "months_needed": book.months_needed,
        "short_histories": short_histories(view),
        "without_encounters": members(book.members_without_encounters),
        "refunded": members(book.members_with_negative_total),
        "uncovered_share": when(shown(uncovered), percent(uncovered)),
        "many_uncovered": if_many(uncovered),
        "many_short": if_many(book.short_histories / book.members),
        "many_gone": if_many(
            moved.filter(["Left", "Died"]).sum() / book.members * results.horizon.has_next_year
        ),
        "never_twice": listing(services["feature"][services["once_only"].astype(bool)], "or"),
    }


@section.table("history")
def history(results: ArchetypeResults, view: Shown) -> Table | None:
    if results.membership.cover_from == "assumed":
        return None
    monthly, bare = results.clusters["cost_per_member_month"], results.clusters["uncovered_cost"]
    columns = [
        *grid_columns("Archetype", grid(results.history, "archetype", "history")),
        Column("Member months", results.clusters["member_months"], "whole"),
        amounts(view, "Cost a member month", monthly),
        amounts(view, "Cost with no cover", bare),
    ]
    if bare.eq(0).all():
        return Table("Cover", columns[:-1], withheld=True)
    return Table("Cover", columns, "Cost a member month includes the cost that had no cover.", withheld=True)


@section.table("movement")
def movement(results: ArchetypeResults, view: Shown) -> Table | None:
    if results.membership.cover_from == "assumed":
        return None
    rows, (year, following, _) = results.movement.query("members != 0"), years(view)
    columns = [
        Column("", rows["movement"]),
        Column("Members", rows["members"], "whole"),
        Column(f"Member months, {year}", rows["member_months"], "whole"),
    ]
    if results.horizon.has_next_year:
        columns.append(Column(f"Member months, {following}", rows["next_member_months"], "whole"))
    note = when("Other" in set(rows["movement"]), "Other pools the kinds that are rare.")
    return Table("Joiners, leavers and deaths", columns, note, withheld=True)


@section.table("features")
def features(results: ArchetypeResults, view: Shown) -> Table:
    rows = results.features.dropna(subset="feature")
    labels = {"mean": "Mean", "median": "Median", "high": f"Percentile {results.groups.high_percentile}"}
    columns = [Column("Per member", rows["feature"]), *(figures(labels[name], rows[name]) for name in labels)]
    return Table("Features", columns, rare_services(view), page_rows=62, withheld=True)


@section.table("reconciliation")
def reconciliation(results: ArchetypeResults, view: Shown) -> Table:
    return reconciliation_table(results, in_money(view, "Allowed amount"), "money")
