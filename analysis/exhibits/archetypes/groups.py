"""What are the archetypes?"""

import pandas as pd

from analysis.archetypes.groups import Groups
from analysis.archetypes.model import COST, MONTHS
from analysis.exhibits.archetypes.shared import (
    Shown,
    fewest_places,
    grid,
    in_money,
    is_capped,
    rare_services,
    spending,
)
from analysis.exhibits.rating.words import money
from analysis.exhibits.rating.years import years
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, spelled, when

section = Section("groups")
# In standard deviations.
WELL_ABOVE = 0.4


def profiled(view: Shown) -> str:
    """The profile year, or as much of it as has data."""
    missing, _ = view.results.membership.missing_months
    return when(missing, f"{spelled(12 - len(missing), 'month')} of ") + years(view)[0]


def concentration(view: Shown) -> Text:
    results, book = view.results, view.results.membership
    kind = "archetype" if results.structure.structure_found else "cluster"
    others = when(book.short_histories != 0, " and a class for short histories")
    lead = f"{opening(spelled(results.selection.k, kind))}{others} describe the {book.members:,} members."
    top = spending(view).loc[results.care.costliest]
    if not top.cost_share > 0:
        return Text(lead, "The costliest rests on too few members to report on.")
    cost = f"{percent(top.cost_share)} of the {when(is_capped(view), 'capped ')}cost in {profiled(view)}"
    return Text(lead, f"{top.name} has {percent(top.member_share)} of the members and {cost}.")


def _use(z: pd.Series, min_cell: int) -> str:
    """Says only what the heatmap shows."""
    every = "service shown" if z.hasnans else "service"
    if len(high := z[z > WELL_ABOVE].nlargest(3)):
        return f"Use is well above average for {listing(high.index)}."
    if z.isna().mean() >= 0.5:
        return f"Most services were used by fewer than {min_cell} of them."
    return f"Use is below average for every {every}." if z.max() < 0 else f"No {every} is far above average."


@section.text("groups")
def groups(answer: Groups, view: Shown) -> list[Text]:
    z, means = (grid(answer.profiles, "archetype", "feature", values) for values in ("z", "mean"))
    texts, capped = [concentration(view)], when(is_capped(view), " after the cap")
    for name, row in spending(view).loc[z.index].iterrows():
        months = means.loc[name].iloc[MONTHS]
        facts = [
            opening(view.count(row.members, "member")),
            row.mean_cost >= 0 and f"at {money(view, row.mean_cost)} a head{capped}",
            months >= 0 and f"active in {round(months, 1):g} months of the year",
        ]
        use = when(row.members > 0, _use(z.loc[name].iloc[:COST], view.min_cell))
        body = f"{', '.join(filter(None, facts))}. {use}"
        texts.append(Text(f"{name}:", body, "bullet"))
    return texts


@section.table("profiles")
def profiles(answer: Groups, view: Shown) -> Table | None:
    means = grid(answer.profiles, "feature", "archetype", "mean")
    if (means := means.dropna(axis=1, how="all")).empty:
        return None
    means.iloc[COST] = spending(view)["mean_cost"][means.columns]
    cost = in_money(view, means.index[COST] + when(is_capped(view), ", capped"))
    columns = [Column("Mean per member", means.rename({means.index[COST]: cost}).index)]
    for name in means:
        # A cell has the decimals of those in its row that are about its size.
        formats = [fewest_places(row[(row >= 10) == (row[name] >= 10)]) for _, row in means.iterrows()]
        columns.append(Column(name, means[name], formats))
    return Table("Profiles", columns, rare_services(view), page_rows=62, withheld=True)
