"""Do the choices matter?"""

import pandas as pd

from analysis.archetypes.choices import RAW, Sensitivity
from analysis.exhibits.archetypes.shared import Shown, grid, grid_columns
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, percent

section = Section("sensitivity")


def _movers(answer: Sensitivity, choice: str, view: Shown) -> str:
    row = answer.choices.set_index("choice").loc[choice]
    if row.moved > 0:
        return f"{percent(row.share_moved)} of the members"
    return "nobody" if row.moved == 0 else view.count(row.moved, "member")


def verdict(view: Shown) -> Text:
    answer = view.results.sensitivity
    change = f"({answer.worst_choice.lower()}) moves {_movers(answer, answer.worst_choice, view)}."
    if answer.choices_matter:
        return Text("The choices matter.", f"One reasonable change of method {change}")
    return Text("The choices matter little.", f"The most telling reasonable change of method {change}")


@section.text("choices")
def choices(answer: Sensitivity, view: Shown) -> list[Text]:
    raw = f"Raw values, which let cost drown out the counts, would move {_movers(answer, RAW, view)}."
    return [verdict(view), Text(body=raw)]


@section.table("choices")
def moved(answer: Sensitivity, view: Shown) -> Table:
    columns = [
        Column("Clustered instead on", answer.choices["choice"]),
        Column("Members who move", answer.choices["moved"], "whole"),
        Column("Share", answer.choices["share_moved"], "percent"),
    ]
    return Table("Other choices", columns, withheld=True)


@section.table("scalings")
def scalings(answer: Sensitivity, view: Shown) -> Table:
    sizes = grid(answer.scalings, "rank", "preparation").rename("Group {} by size".format)
    both_ways = [answer.agreement, answer.agreement.rename(columns={"first": "second", "second": "first"})]
    pairs = grid(pd.concat(both_ways), "first", "second", "ari")[sizes.columns].fillna(1)
    rows = pd.concat([sizes, pairs.rename(lambda name: f"Agreement with {name.lower()}")])
    columns = grid_columns("", rows, ["whole"] * len(sizes) + ["ratio"] * len(pairs))
    note = "Agreement is the adjusted Rand index: 1 is identical and 0 is chance. The last scaling is used."
    return Table("Three scalings", columns, note, withheld=True)
