"""Who is in each archetype? Its age and sex mix."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import count_pairs
from analysis.archetypes.grouping import ARCHETYPE, Grouping, by_archetype
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Label, Public, Table

# Each band's first age.
AGE_BANDS = {"Under 20": 0, "20 to 44": 20, "45 to 64": 45, "65 to 79": 65, "80 and over": 80}
# A column with more values than this does not hold a sex.
MOST_SEXES = 10
MEAN_AGES = by_archetype(
    "Each archetype's mean age",
    with_age=Count("Those with a date of birth", of="members"),
    mean_age=Estimate("In whole years, on the profile year's first day", of="with_age", step=1),
)
AGES = {"archetype": ARCHETYPE, "age": Public("The band"), "members": Count("Members")}
SEXES = {"archetype": ARCHETYPE, "sex": Label("As the member list gives it"), "members": Count("Members")}


@dataclass(frozen=True)
class Demography(Answer):
    mean_ages: Annotated[pd.DataFrame, MEAN_AGES]
    age_mix: Annotated[pd.DataFrame, Table("Members by archetype and age", AGES)]
    sex_mix: Annotated[pd.DataFrame, Table("Members by archetype and sex", SEXES, keys="archetype")]


def _ages(grouping: Grouping) -> np.ndarray:
    """A member who is born during the year counts as 0."""
    people, day = grouping.book.members.table, grouping.book.this_year.period.start
    if "birth_date" not in people:
        return np.full(len(people), np.nan)
    born = people["birth_date"].dt
    still_to_come = born.month * 100 + born.day > day.month * 100 + day.day
    return np.asarray((day.year - born.year - still_to_come).clip(lower=0), float)


def describe_people(grouping: Grouping) -> Demography | None:
    people, labels, ages = grouping.book.members.table, grouping.labels, _ages(grouping)
    sexes = pd.Categorical(people["sex"] if "sex" in people else [None] * len(people))
    sexes = sexes.remove_unused_categories()
    has_age, has_sex = np.isfinite(ages), (sexes.codes >= 0) & (len(sexes.categories) <= MOST_SEXES)
    if not (has_age | has_sex).any():
        return None
    aged = grouping.total(has_age).astype(int)
    mean_ages = grouping.table(with_age=aged, mean_age=divide(grouping.total(np.nan_to_num(ages)), aged))
    bands = np.searchsorted(list(AGE_BANDS.values()), ages[has_age], "right") - 1
    by_age = count_pairs(archetype=(labels[has_age], grouping.names), age=(bands, list(AGE_BANDS)))
    stated = sexes.codes[has_sex], list(sexes.categories) if has_sex.any() else []
    return Demography(mean_ages, by_age, count_pairs(archetype=(labels[has_sex], grouping.names), sex=stated))
