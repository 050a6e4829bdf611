"""Whom should care management target?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.rating.outcome import Outcome
from analysis.rating.rating import Rated
from analysis.rating.relativities import RELATIVITIES, with_capped
from analysis.rating.trial import PRIOR_COST, Trial
from analysis.results import Answer
from schemas.roles import Count, Public, Table, ratio

BY_ARCHETYPE, BY_COST, BY_SCORE = "Costliest archetype", "Highest prior cost", "Highest score"
_LIST = {"list": Public("How the list was picked")}
# A list within this share of the best does much the same. No programme reaches this share of a book.
NEARLY, LONG = 0.05, 0.15
LISTS = Table(
    "Lists of one size, and their cost a year later",
    _LIST | RELATIVITIES | {"close": Public("It does much the same as the one recommended")},
)
MIX = Table(
    "Each list's members by archetype",
    _LIST
    | {
        "archetype": Public("The archetype"),
        "listed": Count("Members on the list"),
        "members": Count("Those in the archetype", out_of="listed"),
        "share": ratio("Their share", "members", "listed"),
    },
)


@dataclass(frozen=True)
class Care(Answer):
    costliest: Annotated[str, Public("The archetype whose typical member cost most")]


@dataclass(frozen=True)
class CareLists(Answer):
    best_list: Annotated[str | None, Public("The list that cost most a year later; null if none stood out")]
    list_is_long: Annotated[bool, Public("It is too much of the book for a programme")]
    lists: Annotated[pd.DataFrame, LISTS]
    list_mix: Annotated[pd.DataFrame, MIX]


def choose_target(grouping: Grouping) -> Care:
    """By the median, so that one huge claim does not pick the group."""
    medians = pd.Series(grouping.book.this_year.cost).groupby(grouping.labels).median()[: grouping.k]
    return Care(grouping.names[medians[::-1].idxmax()])


def _highest(values: np.ndarray, candidates: np.ndarray, size: int) -> np.ndarray:
    """Ties go to the earlier member."""
    own = values[candidates]
    least = np.partition(own, -size)[-size]
    return np.concatenate([candidates[own > least], candidates[own == least]])[:size]


def compare_lists(
    grouping: Grouping, care: Care, trial: Trial, rated: Rated, later: Outcome
) -> CareLists | None:
    """Among the clustered members who stayed. Each list has as many as the costliest archetype."""
    labels, names, answer = grouping.labels, grouping.names[: grouping.k], rated.answer
    stayed = np.flatnonzero((labels < grouping.k) & (later.years > 0))
    picks = {BY_ARCHETYPE: stayed[labels[stayed] == names.index(care.costliest)]}
    if not (size := len(picks[BY_ARCHETYPE])):
        return None
    picks[BY_COST] = _highest(grouping.book.this_year.cost, stayed, size)
    if answer.scored_by not in (None, PRIOR_COST):
        # A member's own next year must play no part in their score.
        scores = rated.scores.copy()
        scores[trial.rows] = trial.scores(answer.scored_by)[trial.fold, np.arange(len(trial.rows))]
        picks[BY_SCORE] = _highest(scores, stayed, size)

    rows, mixes = [], []
    for name, members in picks.items():
        on_list = np.bincount(members, minlength=len(labels))
        rows.append(with_capped(later, on_list, 2, rated.cap)[1:].assign(list=name))
        mix = np.bincount(labels[members], minlength=len(names))
        mixes.append(pd.DataFrame({"list": name, "archetype": names, "listed": size, "members": mix}))
    table = pd.concat(rows, ignore_index=True)
    eligible = (table["capped_lower"] > 1) & (answer.archetypes_sound | (table["list"] != BY_ARCHETYPE))
    cost = table["capped_relativity"].where(eligible)
    best = table["list"][cost.idxmax()] if eligible.any() else None
    table["close"] = (table["capped_relativity"] / cost.max() - 1).abs() <= NEARLY
    is_long = best is not None and size > LONG * len(stayed)
    return CareLists(best, is_long, table, MIX.worked(pd.concat(mixes, ignore_index=True)))
