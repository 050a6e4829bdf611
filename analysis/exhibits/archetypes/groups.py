"""What are the archetypes?"""

import pandas as pd
import plotnine as p9

from analysis.archetypes.model import COST, MONTHS
from analysis.exhibits.archetypes.shared import (
    Shown,
    amounts,
    costliest,
    figures,
    grid,
    grid_columns,
    in_money,
    money,
    rare_services,
    spending,
    stacked_shares,
    years,
)
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, shown, some, spelled, when
from analysis.rating.study import ArchetypeResults

section = Section()
MOST_DRAWN = 10
# In standard deviations.
WELL_ABOVE = 0.4
# Mean ages closer than this many years are alike.
ALIKE = 3


def profiled(view: Shown) -> str:
    """The profile year, or as much of it as has data."""
    missing, _ = view.results.membership.missing_months
    return when(missing, f"{spelled(12 - len(missing), 'month')} of ") + years(view)[0]


def concentration(view: Shown) -> Text:
    results, book = view.results, view.results.membership
    others = when(some(book.short_histories), " and a class for short histories")
    lead = (
        f"{opening(spelled(results.selection.k, 'archetype'))}{others} describe the {book.members:,} members."
    )
    top = spending(view).loc[costliest(view)]
    if not shown(top.cost_share):
        return Text(lead, "The costliest rests on too few members to report on.")
    cost = f"{percent(top.cost_share)} of the cost in {profiled(view)}"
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
def groups(results: ArchetypeResults, view: Shown) -> list[Text]:
    z, means = (grid(results.profiles, "archetype", "feature", values) for values in ("z", "mean"))
    texts = [concentration(view)]
    for name, row in spending(view).loc[z.index].iterrows():
        months = means.loc[name].iloc[MONTHS]
        facts = [
            opening(view.count(row.members, "member")),
            pd.notna(row.mean_cost) and f"at {money(view, row.mean_cost)} a head",
            pd.notna(months) and f"active in {round(months, 1):g} of the 12 months",
        ]
        use = when(shown(row.members), _use(z.loc[name].iloc[:COST].astype(float), view.min_cell))
        body = f"{', '.join(filter(None, facts))}. {use}"
        texts.append(Text(f"{name}:", body, "bullet"))
    return texts


@section.figure("shares")
def shares(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    labels = {"member_share": "Members", "cost_share": f"Cost in {profiled(view)}"}
    table = spending(view)[list(labels)].rename(columns=labels).T.dropna(how="all")
    if table.empty or len(table.columns) > MOST_DRAWN:
        return None
    return stacked_shares(view, table, 1.25) + p9.theme(axis_title=p9.element_blank())


@section.table("cost-share")
def cost_share(results: ArchetypeResults, view: Shown) -> Table:
    rows = spending(view)
    columns = [
        Column("Archetype", rows.index),
        Column("Members", rows["members"], "whole"),
        Column("Share of members", rows["member_share"], "percent"),
        Column("Share of cost", rows["cost_share"], "percent"),
        amounts(view, f"Mean cost, {profiled(view)}", rows["mean_cost"]),
    ]
    if results.next_year:
        # A mean would count a member who left as a year at no cost.
        later = results.clusters["next_cost_per_year"]
        columns.append(amounts(view, f"A covered year, {years(view)[1]}", later))
    return Table("Members and cost", columns, withheld=True)


@section.table("profiles")
def profiles(results: ArchetypeResults, view: Shown) -> Table | None:
    means = grid(results.profiles, "feature", "archetype", "mean")
    if (means := means.dropna(axis=1, how="all")).empty:
        return None
    names = means.rename({means.index[COST]: in_money(view, f"{means.index[COST]}, capped")}).index
    columns = [Column("Mean per member", names), *(figures(name, means[name]) for name in means)]
    return Table("Profiles", columns, rare_services(view), page_rows=62, withheld=True)


@section.text("age-and-sex")
def ages(results: ArchetypeResults, view: Shown) -> list[Text]:
    if not (answer := results.demography):
        return []
    ages = answer.mean_ages.head(view.results.selection.k).set_index("archetype")["mean_age"].dropna()
    if len(ages) < 2:
        return []
    if ages.max() - ages.min() < ALIKE:
        return [Text(f"The archetypes are alike in age, with means within {ALIKE} years of each other.")]
    ends = f"{ages.min():.0f} in {ages.idxmin()} to {ages.max():.0f} in {ages.idxmax()}"
    return [Text(f"Mean age runs from {ends}.")]


@section.table("age-and-sex")
def mix(results: ArchetypeResults, view: Shown) -> Table | None:
    if not (answer := results.demography):
        return None
    rows = answer.mean_ages.dropna(subset="members").set_index("archetype")
    ages, sexes = grid(answer.age_mix, "archetype", "age"), grid(answer.sex_mix, "archetype", "sex")
    counts = pd.concat([ages, sexes], axis=1).reindex(rows.index)
    # A column with nobody in it, or mostly withheld, says nothing.
    shares = counts.loc[:, (counts > 0).any() & (counts.isna().mean() < 0.5)].div(rows["members"], axis=0)
    if shares.empty and rows["mean_age"].isna().all():
        return None
    names, *parts = grid_columns("Archetype", shares, "whole percent")
    columns = [names, Column("Mean age", rows["mean_age"], "whole"), *parts]
    return Table("Age and sex", columns, withheld=True)
