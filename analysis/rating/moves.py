"""Which archetype was each member in a year later?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import SHORT_HISTORY
from analysis.results import Answer
from schemas.roles import Count, Public, Table, ratio

GONE = "No cover"
TRANSITIONS = Table(
    "Members by their archetype in each year",
    {
        "archetype": Public("In the profile year"),
        "next_archetype": Public("In the next, by the same model"),
        "started": Count("Members of the archetype in the profile year"),
        "members": Count("Those who made this move", out_of="started"),
        "share": ratio("Their share", "members", "started"),
    },
)


@dataclass(frozen=True)
class Moves(Answer):
    transitions: Annotated[pd.DataFrame, TRANSITIONS]


def follow_members(grouping: Grouping) -> Moves:
    names, following = grouping.names, grouping.book.next_year
    targets = [*grouping.model.archetypes, SHORT_HISTORY, GONE]
    later = np.where(following.months_covered > 0, grouping.labels_in(following), targets.index(GONE))
    counts = crosstab(grouping.labels, later, (len(names), len(targets)))
    index = pd.MultiIndex.from_product([names, targets], names=["archetype", "next_archetype"])
    table = pd.DataFrame({"members": counts.ravel(), "started": grouping.sizes.repeat(len(targets))}, index)
    reached = counts.any(axis=0) | np.isin(targets, names)
    return Moves(TRANSITIONS.worked(table[np.tile(reached, len(names))].reset_index()))
