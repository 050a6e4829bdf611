"""For each employer, product or region: its mix, what the rating table predicts, and what it cost."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab
from analysis.archetypes.forecast.outcome import Outcome
from analysis.archetypes.forecast.rating import Rated
from analysis.archetypes.forecast.relativities import RELATIVITIES, with_capped
from analysis.archetypes.grouping import Grouping
from analysis.results import Answer
from schemas.roles import Count, Estimate, Label, Public, Table

# Begins the name of the column that counts a segment's members in an archetype.
IN_ARCHETYPE = "in "
SEGMENTS = Table(
    "Each level of each `by` column",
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
    segments: Annotated[pd.DataFrame, SEGMENTS]


def _costs(levels: np.ndarray, count: int, rated: Rated, later: Outcome, cap: float) -> pd.DataFrame:
    table, rating = with_capped(later, levels, count, cap), rated.answer.rating.set_index("tier")
    for prefix in ("", "capped_"):
        charged = rating[f"{prefix}relativity"].reindex(rated.model.tiers).to_numpy()[rated.tiers]
        table[f"{prefix}predicted"] = Outcome(charged * later.years, later.years).rates(levels, count)
    predicted = table["capped_predicted"]
    return table.assign(
        differs=(predicted < table["capped_lower"] - 1e-9) | (predicted > table["capped_upper"] + 1e-9)
    )


def describe_segments(grouping: Grouping, priced: tuple[Rated, Outcome, float] | None) -> Segments | None:
    """Without a rating table, there is only the mix."""
    tables = []
    for by, values in grouping.book.members.segments.items():
        levels, names = values.cat.codes.to_numpy(int), values.cat.categories
        mix = crosstab(levels, grouping.labels, (len(names), len(grouping.names)))
        table = pd.DataFrame({"by": by, "level": names.astype(str), "members": mix.sum(axis=1)})
        table[[IN_ARCHETYPE + name for name in grouping.names]] = mix
        tables.append(table.join(_costs(levels, len(names), *priced)) if priced else table)
    return Segments(pd.concat(tables).query("members > 0")) if tables else None
