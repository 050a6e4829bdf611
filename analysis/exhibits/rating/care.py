"""Whom care management should target."""

from analysis.exhibits.rating.words import (
    interval_note,
    relativity_columns,
    score_name,
    shown_prefix,
    why_untested,
)
from analysis.exhibits.rating.years import ForecastView, years
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, percent, sentences, shown, when
from analysis.rating.care import BY_ARCHETYPE, BY_COST, BY_SCORE, CareLists
from analysis.rating.questions import ForecastResults

section = Section()


def _picked_by(view: ForecastView) -> dict[str, str]:
    rating = view.results.table_choice
    return {
        BY_ARCHETYPE: f"in {view.results.care.costliest}",
        BY_COST: f"with the highest {years(view)[0]} cost",
        BY_SCORE: f"ranked highest by {score_name(rating.scored_by if rating else None)}",
    }


def target(view: ForecastView) -> Text:
    answer, following, picked_by = view.results.care_lists, years(view)[1], _picked_by(view)
    if answer is None:
        return Text(
            "Test any care-management list before acting on it.",
            f"{view.results.care.costliest} cost most, but that may not last, and {why_untested(view)}.",
        )
    if answer.best_list is None:
        return Text(
            "No care-management list stands out.",
            f"None cost more than average in {following}, beyond chance.",
        )
    rows = answer.lists.set_index("list")
    best, others = rows.loc[answer.best_list], rows.drop(answer.best_list)
    if not shown(best.exposed):
        return Text(f"Point care management at the few members {picked_by[answer.best_list]}.")
    alike = listing(f"those {picked_by[name]}" for name in others.index[others["close"]])
    against = listing(
        f"{row.capped_relativity:.2f} for those {picked_by[row.Index]}"
        for row in others[~others["close"]].itertuples()
    )
    return Text(
        f"Point care management at the {best.exposed:,.0f} members {picked_by[answer.best_list]}.",
        sentences(
            f"In {following} their capped cost was {best.capped_relativity:.2f} times the average"
            f"{when(against, f', against {against}')}.",
            alike and f"It was much the same for {alike}.",
        ),
    )


def _who_is_on_it(answer: CareLists, view: ForecastView) -> Text | None:
    """What the archetypes tell a care manager of the list."""
    if answer.best_list in (None, BY_ARCHETYPE):
        return None
    mix = answer.list_mix[(answer.list_mix["list"] == answer.best_list) & (answer.list_mix["share"] > 0)]
    parts = [f"{percent(row.share)} {row.archetype}" for row in mix.sort_values("share")[::-1].itertuples()]
    use = (
        "The archetypes’ profiles show which services each part uses, and so what a programme should address."
    )
    return Text(f"The list is {listing(parts)}.", use) if parts else None


@section.text("care-management")
def care_management(results: ForecastResults, view: ForecastView) -> list[Text]:
    answer = results.care_lists
    caution = sentences(
        answer
        and answer.list_is_long
        and "The list is longer than a programme can reach, so start at its top.",
        answer and answer.best_list == BY_SCORE and "The assign command gives each member’s score.",
        "Judge a programme against a control group: the cost of a group picked for a bad year tends to fall "
        "without any help.",
    )
    return [
        text for text in (target(view), answer and _who_is_on_it(answer, view), Text(body=caution)) if text
    ]


@section.table("care-lists")
def lists(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.care_lists) or answer.lists["exposed"].isna().all():
        return None
    rows, costliest = answer.lists, answer.list_mix[answer.list_mix["archetype"] == results.care.costliest]
    columns = [
        Column("List", rows["list"]),
        Column("Members", rows["exposed"], "whole"),
        *relativity_columns(rows, f"Cost in {years(view)[1]}"),
        Column(
            f"In {results.care.costliest}",
            costliest["share"].mask(costliest["list"] == BY_ARCHETYPE, 1),
            "whole percent",
        ),
    ]
    note = f"Cost is over the book’s. The lists leave out members who had left. {interval_note(view, rows)}"
    capped = 2 if shown_prefix(rows) else 5
    marked = [(row, capped) for row, name in enumerate(rows["list"]) if name == answer.best_list]
    return Table("Care-management lists", columns, note, marked, withheld=True)
