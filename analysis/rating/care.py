"""Whom should care management target?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.inputs.encounters.year import Year
from analysis.rating.contest import Trial
from analysis.rating.price import Rated, still_covered
from analysis.rating.relativities import RELATIVITIES, Outcome, with_capped
from analysis.rating.stored import StoredRating
from analysis.results import Answer
from schemas.roles import Count, Private, Public, Table, ratio

BY_ARCHETYPE, BY_COST, BY_SCORE = "Costliest archetypes", "Highest prior cost", "Highest score"
_LIST = {"list": Public("How the list was picked")}
# The share of the members that a programme reaches, unless the study says otherwise.
USUAL_CAPACITY = 0.02
LISTS = Table(
    "Lists of one size, and their cost a year later",
    _LIST | RELATIVITIES,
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


TO_CALL = Table("The list itself, in order", {"member_id": Private("The member")}, shown="never")


@dataclass(frozen=True)
class CareLists(Answer):
    care_capacity: Annotated[int, Public("The length of a list")]
    best_list: Annotated[str | None, Public("The list that cost most a year later; null if none stood out")]
    lists: Annotated[pd.DataFrame, LISTS]
    list_mix: Annotated[pd.DataFrame, MIX]
    care_list: Annotated[pd.DataFrame, TO_CALL]


def _pick(
    name: str, labels: np.ndarray, cost: np.ndarray, scores: np.ndarray, open_to: np.ndarray
) -> np.ndarray:
    """The members that it is `open_to`, first to last. Archetypes run by cost, and so do their members."""
    keys = {BY_ARCHETYPE: [cost, labels], BY_COST: [cost], BY_SCORE: [scores]}[name]
    members = np.flatnonzero(open_to)
    return members[np.lexsort([-key[members] for key in keys])]


def compare_lists(
    grouping: Grouping,
    trial: Trial,
    rated: Rated,
    later: Outcome,
    cap: float,
    sound: list[int],
    stored: StoredRating,
    latest: Year,
) -> CareLists:
    """Each way is tried on the clustered members who stayed. The best then picks from the `latest` year."""
    book, labels, names = grouping.book, grouping.labels, grouping.names[: grouping.k]
    stayed = grouping.clustered & (later.years > 0)
    capacity = grouping.settings.care_capacity or max(
        round(USUAL_CAPACITY * len(labels)), grouping.min_cell, 1
    )
    # A member's own next year must play no part in their score.
    scores = rated.scores.copy()
    scores[trial.rows] = trial.held_out_scores(trial.fullest)
    rows, mixes = [], []
    for name in (BY_ARCHETYPE, BY_COST, BY_SCORE):
        members = _pick(name, labels, book.this_year.cost, scores, stayed)[:capacity]
        on_list, mix = (
            np.bincount(members, minlength=len(labels)),
            np.bincount(labels[members], minlength=len(names)),
        )
        allowed = name != BY_ARCHETYPE or set(labels[members]) <= set(sound)
        rows.append(with_capped(later, on_list, 2, cap)[1:].assign(list=name, allowed=allowed))
        mixes.append(pd.DataFrame({"list": name, "archetype": names, "listed": len(members), "members": mix}))
    table = pd.concat(rows, ignore_index=True)
    cost = table["capped_relativity"].where((table["capped_lower"] > 1) & table.pop("allowed"))
    best = table["list"][cost.idxmax()] if cost.notna().any() else None

    to_call = np.empty(0, int)
    if best:
        now, scores = stored.place(book, latest, grouping.model)
        to_call = _pick(best, now, latest.cost, scores, (now < grouping.k) & still_covered(latest))[:capacity]
    ids = book.members.table[["member_id"]].iloc[to_call]
    return CareLists(capacity, best, table, MIX.worked(pd.concat(mixes, ignore_index=True)), ids)
