"""Whom should care management target?"""

from dataclasses import dataclass
from typing import Annotated

import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.results import Answer
from schemas.roles import Public


@dataclass(frozen=True)
class Care(Answer):
    costliest: Annotated[str, Public("The archetype whose typical member cost most")]


def choose_target(grouping: Grouping) -> Care:
    """By the median, so that one huge claim does not pick the group."""
    medians = pd.Series(grouping.book.this_year.cost).groupby(grouping.labels).median()
    return Care(grouping.names[medians[::-1].idxmax()])
