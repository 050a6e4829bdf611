"""Can an underwriter apply it?"""

from analysis.archetypes.rules import PlainRules
from analysis.report.archetypes.shared import Shown
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, listing, when

section = Section("plain_rules")


@section.text("rules")
def verdict(answer: PlainRules, view: Shown) -> list[Text]:
    lead = f"Plain rules give the same archetype for {answer.rule_agreement:.0%} of held-out members."
    if answer.rules_usable:
        return [Text(lead, "An underwriter can apply them by hand.")]
    weak = listing(answer.rule_fit["archetype"][answer.rule_fit["passes"].eq(False)])
    return [Text(lead, f"They are not reliable{when(weak, f' for {weak}')}, so use the stored model.")]


@section.table("rules")
def rules(answer: PlainRules, view: Shown) -> Table:
    rows = answer.rules.dropna()
    columns = [Column("Archetype", rows["archetype"]), Column("When all of these hold", rows["rule"])]
    return Table("Rules", columns, "Services are counted in encounters, over the year.")
