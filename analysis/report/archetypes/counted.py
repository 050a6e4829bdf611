"""Who is counted?"""

from analysis.archetypes.results import ArchetypeResults
from analysis.report.archetypes.forecast.years import years
from analysis.report.archetypes.shared import Shown, grid, grid_columns
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, percent, sentences

section = Section()
COVER = {
    "assumed": "The member list has no enrolment or death dates, so everyone is assumed to be covered "
    "throughout. A member who joined late or left therefore looks healthy.",
    "deaths": "The member list has no enrolment, so everyone is assumed to be covered until death.",
    "years": "Cover is given by year. Fewer months than the year before is leaving, and more is joining.",
    "spans": "A month counts as covered when an enrolment span touches it.",
}


def cover(view: Shown) -> Text | None:
    counts, months = view.results.membership, view.results.clusters["member_months"].sum()
    if counts.cover_from == "assumed" or not (counts.total_allowed > 0 and months > 0):
        return None
    lead = f"The book cost {counts.total_allowed / months:,.0f} a member month, over {months:,.0f} of them."
    name, cheapest = next(grid(counts.history, "archetype", "history").iterrows())
    if not (partial := cheapest.iloc[1:].sum()) >= cheapest.sum() / 10:
        return Text(lead)
    return Text(lead, f"{partial:,.0f} {name} members lacked a full year, so low use need not be health.")


@section.text("who-is-counted")
def who_is_counted(results: ArchetypeResults, view: Shown) -> list[Text]:
    counts, year = results.membership, years(view)[0]
    idle, refunded = counts.members_without_encounters, counts.members_with_negative_total
    bare = results.clusters["uncovered_cost"].sum() / counts.total_allowed
    lead = f"All {counts.members:,} listed members are counted, with {counts.encounters:,} encounters."
    body = sentences(
        idle != 0 and f"That includes {view.count(idle, 'member')} with none in {year}, kept as zeros.",
        refunded != 0 and f"Refunds exceed costs for {view.count(refunded, 'member')}, profiled at no cost.",
        COVER[counts.cover_from],
        bare > 0 and f"Of the {year} cost, {percent(bare)} fell outside any cover.",
        counts.next_cover_assumed
        and results.horizon.has_next_year
        and f"Enrolment stops at {year}, so those covered at its end are assumed to have stayed.",
    )
    return [text for text in (Text(lead, body), cover(view)) if text]


@section.table("history")
def history(results: ArchetypeResults, view: Shown) -> Table | None:
    if results.membership.cover_from == "assumed":
        return None
    columns = [
        *grid_columns("Archetype", grid(results.history, "archetype", "history")),
        Column("Member months", results.clusters["member_months"], "whole"),
        Column("Cost a member month", results.clusters["cost_per_member_month"], "whole"),
        Column("Cost with no cover", results.clusters["uncovered_cost"], "whole"),
    ]
    return Table("Cover", columns, "A short history is 1 to 11 months of cover.", withheld=True)


@section.table("movement")
def movement(results: ArchetypeResults, view: Shown) -> Table | None:
    if results.membership.cover_from == "assumed":
        return None
    rows, (year, following) = results.movement, years(view)
    columns = [
        Column("", rows["movement"]),
        Column("Members", rows["members"], "whole"),
        Column(f"Member months, {year}", rows["member_months"], "whole"),
    ]
    if results.horizon.has_next_year:
        columns.append(Column(f"Member months, {following}", rows["next_member_months"], "whole"))
    note = "Each member counts once: a death comes before leaving, and leaving before joining."
    return Table("Joiners, leavers and deaths", columns, note, withheld=True)


@section.table("features")
def features(results: ArchetypeResults, view: Shown) -> Table:
    rows = results.features.dropna(subset="feature")
    columns = [
        Column("Per member", rows["feature"]),
        Column("Mean", rows["mean"], ["whole" if mean >= 100 else "ratio" for mean in rows["mean"]]),
        Column("Median", rows["median"], "whole"),
        Column(f"Percentile {results.groups.high_percentile}", rows["high"], "whole"),
    ]
    note = "Services are counted in encounters. A percentile stands in for the maximum, one person’s figure."
    return Table("Features", columns, note, page_rows=62, withheld=True)
