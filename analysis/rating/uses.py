"""What else the score and the table are used for: a care-management list, and each segment's renewal."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.clustering import crosstab
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import sex_name
from analysis.inputs.encounters.year import Year
from analysis.rating.next_year import RELATIVITIES, Outcome, with_capped
from analysis.rating.price import Rated, still_covered
from analysis.rating.score import Trial
from analysis.rating.scoring import StoredRating
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Label, Private, Public, Table, ratio

BY_ARCHETYPE, BY_COST, BY_SCORE = "Costliest archetypes", "Highest prior cost", "Highest score"
_LIST = {"list": Public("How the list was picked")}
# The share of the members that a programme reaches, unless the study says otherwise.
USUAL_CAPACITY = 0.02
# Begins the name of the column that counts a segment's members in an archetype.
IN_ARCHETYPE = "in "
# Smaller segments are set against the rating table only together: their own intervals are not to be trusted.
SMALLEST_SEGMENT, SMALLER = 60, "Smaller ones"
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
    name: str, labels: np.ndarray, cost: np.ndarray, scores: np.ndarray, open_to: np.ndarray, length: int
) -> np.ndarray:
    """Of the members that it is `open_to`. Archetypes run by cost, and so do their members."""
    rank = {BY_ARCHETYPE: labels * 2 * abs(cost).max() + cost, BY_COST: cost, BY_SCORE: scores}[name]
    return pd.Series(rank)[open_to].nlargest(length).index.to_numpy()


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
        members = _pick(name, labels, book.this_year.cost, scores, stayed, capacity)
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
        to_call = _pick(best, now, latest.cost, scores, (now < grouping.k) & still_covered(latest), capacity)
    ids = book.members.table[["member_id"]].iloc[to_call]
    return CareLists(capacity, best, table, MIX.worked(pd.concat(mixes, ignore_index=True)), ids)


SEGMENTS = Table(
    f"Each level of each `by` column, with those of under {SMALLEST_SEGMENT} members as one",
    {
        "by": Public("The column"),
        "level": Label("Its value"),
        "members": Count("Members"),
        "predicted": Estimate("Their mean relativity in the rating table", of="exposed"),
        "capped_predicted": Estimate("The same, up to the pooling level", of="exposed"),
        "differs": Public("That lies outside the interval of their capped cost", of="exposed"),
        "credibility": Estimate("The weight on their own cost", of="exposed", step=0.01),
        "renewal": Estimate("What multiplies the table's prices for them", of="exposed", step=0.01),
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


@dataclass(frozen=True)
class Priced:
    rated: Rated
    later: Outcome
    cap: float


def renewals(levels: np.ndarray, count: int, actual: np.ndarray, expected: np.ndarray) -> pd.DataFrame:
    """Bühlmann-Straub credibility on the members' actual and expected cost. The factors keep the total.

    The spread between segments is the mean of what their results allow, which a few segments cannot make nil.
    """
    volume = np.bincount(levels, expected, count)
    ratio, seen = np.nan_to_num(divide(np.bincount(levels, actual, count), volume), nan=1), volume > 0
    error = divide(np.sum((actual - expected) ** 2) / expected.sum(), volume)[seen] + 1e-12
    spreads = np.linspace(0.005, 0.5, 100)
    variance = spreads[:, None] ** 2 + error
    means = (ratio[seen] / variance).sum(axis=1) / (1 / variance).sum(axis=1)
    likelihood = -(np.log(variance) + (ratio[seen] - means[:, None]) ** 2 / variance).sum(axis=1) / 2
    between = np.average(spreads, weights=np.exp(likelihood - likelihood.max())) ** 2
    credibility = np.zeros(count)
    credibility[seen] = between / (between + error)
    # With this complement, the blended factors charge what the table does in all.
    usual = np.average(ratio, weights=credibility)
    return pd.DataFrame({"credibility": credibility, "renewal": usual + credibility * (ratio - usual)})


def _costs(levels: np.ndarray, count: int, priced: Priced) -> pd.DataFrame:
    rated, later, capped = priced.rated, priced.later, priced.later.capped(priced.cap)
    table = with_capped(later, levels, count, priced.cap)
    for name, charged in (("predicted", rated.relativities), ("capped_predicted", rated.capped_relativities)):
        table[name] = Outcome(charged * later.years, later.years).rates(levels, count)
    inside = table["capped_predicted"].between(table["capped_lower"] - 1e-9, table["capped_upper"] + 1e-9)
    expected = rated.capped_relativities * later.years * capped.rate
    return table.assign(differs=~inside & (table["exposed"] > 0)).join(
        renewals(levels, count, capped.cost, expected)
    )


def _describe(grouping: Grouping, values: pd.Series, priced: Priced | None) -> pd.DataFrame:
    levels, names = values.cat.codes.to_numpy(int), values.cat.categories.astype(str)
    mix = crosstab(levels, grouping.labels, (len(names), len(grouping.names)))
    table = pd.DataFrame({"by": values.name, "level": names, "members": mix.sum(axis=1)})
    table[[IN_ARCHETYPE + name for name in grouping.names]] = mix
    return (table.join(_costs(levels, len(names), priced)) if priced else table).query("members > 0")


def describe_segments(grouping: Grouping, priced: Priced | None) -> Segments | None:
    """Without a rating table, there is only the mix."""
    every, large = [], []
    for by, values in grouping.book.members.segments.items():
        every.append(table := _describe(grouping, values, priced))
        if len(small := table["level"][table["members"] < SMALLEST_SEGMENT]) > 1:
            levels = values.cat.rename_categories(str)
            levels = levels.cat.set_categories(levels.cat.categories.union([SMALLER], sort=False))
            together = _describe(grouping, levels.mask(levels.isin(small), SMALLER), priced).query(
                "level == @SMALLER"
            )
            # Each of them has its own renewal.
            together = together.drop(columns=["credibility", "renewal"], errors="ignore")
            table = pd.concat([table[~table["level"].isin(small)], together])
        if by == "sex":
            table = table.assign(level=[sex_name(code, grouping.settings) for code in table["level"]])
        large.append(table)
    return Segments(pd.concat(every), pd.concat(large)) if every else None
