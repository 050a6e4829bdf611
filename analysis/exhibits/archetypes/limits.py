"""What this data cannot tell."""

from analysis.archetypes.results import ArchetypeResults
from analysis.exhibits.archetypes.shared import Shown, is_capped
from analysis.exhibits.rating.years import years
from analysis.exhibits.section import Section
from analysis.exhibits.text import Text, bullets, listing, percent

section = Section()
# Below this many members, one or two claimants can move a group's cost.
SMALL_BOOK = 2000
# The share of members or of cost that is worth a mention.
MANY = 0.1


def _of_the_test(results: ArchetypeResults, view: Shown) -> Text:
    year, following = years(view)
    if not results.table_choice:
        return Text("Nothing here is tested against a later year.", f"It describes {year}, and no more.")
    prices = f"Relativities leave out trend, and any change in benefits or contracts after {following}."
    if results.history_check:
        return Text(f"The rating table rests on {year} and {following}.", prices)
    return Text(f"It is tested on one pair of years, {year} and {following}.", prices)


@section.text("limits")
def limits(results: ArchetypeResults, view: Shown) -> list[Text]:
    book, moved = results.membership, results.movement.set_index("movement")["members"]
    short, gone = book.short_histories / book.members, moved.filter(["Left", "Died"]).sum() / book.members
    bare = results.clusters["uncovered_cost"].sum() / book.total_allowed
    once = listing(results.features["feature"][results.features["once_only"].eq(True)], "or")
    small = "A few claimants can move a group’s cost, and real groups can be missed."
    found = [
        _of_the_test(results, view),
        book.members < SMALL_BOOK and Text("The book is small.", small),
        is_capped(view) and Text("One member has over a third of a group’s cost.", "Rely on capped figures."),
        book.cover_from in ("assumed", "deaths")
        and Text("Enrolment is not known.", "A member who joined late or left looks healthy."),
        book.next_cover_assumed
        and results.horizon.has_next_year
        and Text(
            f"Enrolment stops at {years(view)[0]}.", "Those covered at its end are taken to have stayed."
        ),
        short >= MANY
        and Text(
            f"Of the members, {percent(short)} have a short history.", "The archetypes say nothing of them."
        ),
        bare >= MANY
        and Text(f"Of the cost, {percent(bare)} or more had no cover.", "Check the enrolment dates."),
        gone >= MANY
        and results.horizon.has_next_year
        and Text(
            f"Of the members, {percent(gone)} left or died.", "Their cost is known only until they went."
        ),
        once
        and Text(
            f"No member has {once} twice in the year.", "Yearly totals alone can make groups look real."
        ),
        not results.demography
        and Text("Age and sex are not known,", "so they could not be tried as predictors."),
        Text("Profiles measure use, not need.", "A member who goes without care looks healthy."),
    ]
    return bullets("", [text for text in found if isinstance(text, Text)])[1:]
