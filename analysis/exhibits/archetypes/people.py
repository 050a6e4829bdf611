"""Who is in each archetype?"""

import pandas as pd

from analysis.archetypes.demography import Demography
from analysis.exhibits.archetypes.shared import Shown, grid, grid_columns
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text

section = Section("demography")
# Mean ages closer than this many years are alike.
ALIKE = 3


@section.text("age-and-sex")
def finding(answer: Demography, view: Shown) -> list[Text]:
    ages = answer.mean_ages.head(view.results.selection.k).set_index("archetype")["mean_age"].dropna()
    if len(ages) < 2:
        return []
    if ages.max() - ages.min() < ALIKE:
        return [Text(f"The groups are alike in age, with means within {ALIKE} years of each other.")]
    ends = f"{ages.min():.0f} in {ages.idxmin()} to {ages.max():.0f} in {ages.idxmax()}"
    return [Text(f"Mean age runs from {ends}.", "Age and sex play no part in the clustering.")]


@section.table("age-and-sex")
def mix(answer: Demography, view: Shown) -> Table | None:
    rows = answer.mean_ages.dropna(subset="members").set_index("archetype")
    ages, sexes = grid(answer.age_mix, "archetype", "age"), grid(answer.sex_mix, "archetype", "sex")
    counts = pd.concat([ages, sexes.rename(columns="Sex: {}".format)], axis=1).reindex(rows.index)
    # A column with nobody in it, or mostly withheld, says nothing.
    shares = counts.loc[:, (counts > 0).any() & (counts.isna().mean() < 0.5)].div(rows["members"], axis=0)
    if shares.empty and rows["mean_age"].isna().all():
        return None
    names, *parts = grid_columns("Archetype", shares, "whole percent")
    note = "Age is at the start of the profile year. Bands with too few members to show are left out."
    return Table(
        "Age and sex", [names, Column("Mean age", rows["mean_age"], "whole"), *parts], note, withheld=True
    )
