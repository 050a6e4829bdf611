"""Whether the verdicts held in earlier years."""

from analysis.exhibits.rating.years import ForecastView
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, sentences, spelled
from analysis.rating.back_tests import ONE_RATE, BackTests
from analysis.rating.rating import ON_ARCHETYPES, ON_TIERS

section = Section("history_check")
_ADVICE = {ON_ARCHETYPES: "price on archetypes", ON_TIERS: "price on tiers", ONE_RATE: "charge one rate"}


def verdict(view: ForecastView) -> Text | None:
    if not (answer := view.results.history_check):
        return None
    rows = answer.back_tests
    if answer.held_every_year:
        lead = "the back-test" if len(rows) == 1 else f"each of {spelled(len(rows), 'back-test')}"
        return Text(
            f"The verdicts held in {lead}.", f"Profiles from {listing(rows['year'])} gave the same answers."
        )
    held = rows["year"][rows["held"]]
    misses = [
        f"On {row.year} profiles, the advice would be to {_ADVICE[row.price_on]}, and the archetypes "
        f"{'added' if row.adds_prediction else 'added nothing'} to the best forecast."
        for row in rows[~rows["held"]].itertuples()
    ]
    which = (
        f"{spelled(len(misses))} of {spelled(len(rows), 'back-test')}" if len(rows) > 1 else "the back-test"
    )
    others = len(held) > 0 and f"They held on {listing(held)} profiles."
    return Text(f"The verdicts did not hold in {which}.", sentences(*misses, others))


@section.text("back-tests")
def back_tests(answer: BackTests, view: ForecastView) -> list[Text]:
    return [found] if (found := verdict(view)) else []


@section.table("back-tests")
def table(answer: BackTests, view: ForecastView) -> Table:
    rows, words = answer.back_tests, {True: "Yes", False: "No"}
    columns = [
        Column("Profiles from", rows["year"]),
        Column("Best rival", rows["rival"]),
        Column("Its R²", rows["rival_r2"], "fine"),
        Column("Archetypes’ R²", rows["archetypes_r2"], "fine"),
        Column("They add", rows["adds_prediction"].map(words)),
        Column("Price on", rows["price_on"].map(opening)),
        Column("That table’s R²", rows["rating_r2"], "fine"),
        Column("Held", rows["held"].map(words)),
    ]
    note = (
        "Archetypes come from this study’s model, and the rivals are fitted afresh, without any risk score."
    )
    return Table("Back-tests", columns, note)
