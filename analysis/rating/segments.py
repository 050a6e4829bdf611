"""For each employer, product or region: its mix, what the rating table predicts, and what it cost."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab
from analysis.archetypes.grouping import Grouping
from analysis.rating.outcome import Outcome
from analysis.rating.rating import Rated
from analysis.rating.relativities import RELATIVITIES, with_capped
from analysis.results import Answer
from schemas.roles import Count, Estimate, Label, Public, Table

# Begins the name of the column that counts a segment's members in an archetype.
IN_ARCHETYPE = "in "
# Smaller segments are set against the rating table only together: their own intervals are not to be trusted.
SMALLEST_SEGMENT, SMALLER = 60, "Smaller ones"
SEGMENTS = Table(
    f"Each level of each `by` column, with those of under {SMALLEST_SEGMENT} members as one",
    {
        "by": Public("The column"),
        "level": Label("Its value"),
        "members": Count("Members"),
        "predicted": Estimate("Their mean relativity in the rating table", of="exposed"),
        "capped_predicted": Estimate("The same, capped", of="exposed"),
        "differs": Public("That lies outside the interval of their capped cost", of="exposed"),
    }
    | RELATIVITIES,
    of="members",
    within="by",
    others=Count("Members in this archetype", out_of="members"),
)


@dataclass(frozen=True)
class Segments(Answer):
    segments: Annotated[
        pd.DataFrame, replace(SEGMENTS, meaning="Each level of each `by` column", shown="never")
    ]
    large_segments: Annotated[pd.DataFrame, SEGMENTS]


def _costs(levels: np.ndarray, count: int, rated: Rated, later: Outcome) -> pd.DataFrame:
    table, rating = with_capped(later, levels, count, rated.cap), rated.answer.rating.set_index("tier")
    for prefix in ("", "capped_"):
        charged = rating[f"{prefix}relativity"].reindex(rated.model.tiers).to_numpy()[rated.tiers]
        table[f"{prefix}predicted"] = Outcome(charged * later.years, later.years).rates(levels, count)
    predicted = table["capped_predicted"]
    return table.assign(
        differs=(predicted < table["capped_lower"] - 1e-9) | (predicted > table["capped_upper"] + 1e-9)
    )


def _describe(grouping: Grouping, values: pd.Series, priced: tuple[Rated, Outcome] | None) -> pd.DataFrame:
    levels, names = values.cat.codes.to_numpy(int), values.cat.categories
    mix = crosstab(levels, grouping.labels, (len(names), len(grouping.names)))
    table = pd.DataFrame({"by": values.name, "level": names.astype(str), "members": mix.sum(axis=1)})
    table[[IN_ARCHETYPE + name for name in grouping.names]] = mix
    return (table.join(_costs(levels, len(names), *priced)) if priced else table).query("members > 0")


def describe_segments(grouping: Grouping, priced: tuple[Rated, Outcome] | None) -> Segments | None:
    """Without a rating table, there is only the mix."""
    every, large = [], []
    for _, values in grouping.book.members.segments.items():
        every.append(table := _describe(grouping, values, priced))
        if len(small := table["level"][table["members"] < SMALLEST_SEGMENT]) > 1:
            levels = values.cat.rename_categories(str)
            levels = levels.cat.set_categories(levels.cat.categories.union([SMALLER], sort=False))
            table = _describe(grouping, levels.mask(levels.isin(small), SMALLER), priced)
        large.append(table)
    return Segments(pd.concat(every), pd.concat(large)) if every else None
