"""Can an underwriter apply it?"""

from analysis.archetypes.rules import USABLE, PlainRules
from analysis.exhibits.archetypes.shared import Shown
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, sentences, spelled, when

section = Section("plain_rules")
# Rules that failed their test get no more of the page than this.
UNUSABLE_ROWS = 6


@section.text("rules")
def verdict(answer: PlainRules, view: Shown) -> list[Text]:
    agreement = f"They give the same group for {answer.rule_agreement:.0%} of held-out members"
    if answer.rules_usable:
        count = spelled(len(answer.rules), "plain rule")
        if view.results.advice.by_hand:
            return [Text(f"An underwriter can apply {count} by hand.", f"{agreement}.")]
        caution = "But the groups are not both real and stable, so the rules only describe the book."
        return [Text(f"{opening(count)} restate the groups.", f"{agreement}. {caution}")]
    failed = answer.rule_fit[~answer.rule_fit["passes"].eq(True)].set_index("archetype")
    ruled = failed.index.isin(answer.rules["archetype"])
    wrong = failed[["rule_agreement", "rule_precision"]].min(axis=1).round(2) < USABLE
    missing, weak, untried = (failed.index[rows] for rows in (~ruled, ruled & wrong, ruled & ~wrong))
    body = sentences(
        len(missing) > 0 and f"No rule finds {listing(missing, 'or')}.",
        len(weak) > 0 and f"For {listing(weak)} they are under {USABLE:.0%} right.",
        len(untried) > 0 and f"Too few members could be held out to confirm them for {listing(untried)}.",
        "Score members with the stored model instead.",
    )
    return [Text("Plain rules are not reliable enough to use.", body)]


@section.table("rules")
def rules(answer: PlainRules, view: Shown) -> Table:
    rows, book = answer.rules.dropna(), view.results.membership
    columns = [Column("Archetype", rows["archetype"]), Column("When all of these hold", rows["rule"])]
    short = when(
        book.short_histories != 0, f"They apply to members with {book.months_needed:g} months of cover."
    )
    note = f"Services are counted in encounters, over the year. {short}"
    return Table("Rules", columns, note, page_rows=len(rows) if answer.rules_usable else UNUSABLE_ROWS)


@section.text("next-month")
def next_month(answer: PlainRules, view: Shown) -> list[Text]:
    gives = "an archetype, a tier and a relativity" if view.results.table_choice else "an archetype"
    body = (
        f"It gives each member {gives}, for any twelve months of data. It reports any category that it "
        "has not seen, and any drift from the members that it was fitted to."
    )
    command = "riskreport assign members --encounters new.csv --year YEAR --out labels.csv"
    return [
        Text("The stored model scores new data without being refitted.", body),
        Text(body=command, style="command"),
    ]
