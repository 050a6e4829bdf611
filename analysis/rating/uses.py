"""What else the score and the table are used for: a care-management list, and each segment's renewal."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import crosstab
from analysis.archetypes.groups import sex_name
from analysis.rating.next_year import RELATIVITIES, FollowUp, with_capped
from analysis.rating.price import Rated, still_covered
from analysis.rating.score import Trial
from analysis.rating.scoring import StoredRating
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Label, Private, Public, Table

BY_ARCHETYPE, BY_COST, BY_SCORE = "Costliest archetypes", "Highest prior cost", "Highest score"
# The share of the members that a programme reaches, unless the study says otherwise.
USUAL_CAPACITY = 0.02
# Begins the name of the column that counts a segment's members in an archetype.
IN_ARCHETYPE = "in "
# The site leaves out smaller segments: their own intervals are not to be trusted.
SMALLEST_SEGMENT = 60
LISTS = {"list": Public("How the list was picked"), **RELATIVITIES}
TO_CALL = {"member_id": Private("The member")}


@dataclass(frozen=True)
class CareLists(Answer):
    care_capacity: Annotated[int, Public("The length of a list")]
    best_list: Annotated[str | None, Public("The list that cost most a year later; null if none stood out")]
    lists: Annotated[pd.DataFrame, Table("Lists of one size, and their cost a year later", LISTS)]
    care_list: Annotated[pd.DataFrame, Table("The list itself, in order", TO_CALL, shown="never")]


def _ranks(labels: np.ndarray, cost: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """A column for each way to pick a list. Archetypes run by cost, and so do their members."""
    return pd.DataFrame({BY_ARCHETYPE: labels * 2 * abs(cost).max() + cost, BY_COST: cost, BY_SCORE: scores})


def compare_lists(
    follow: FollowUp, trial: Trial, rated: Rated, sound: list[int], stored: StoredRating
) -> CareLists:
    """Each way is tried on the clustered members who stayed. The best then picks from the latest year."""
    grouping, later, book = follow.grouping, follow.later, follow.grouping.book
    labels, usual = grouping.labels, round(USUAL_CAPACITY * len(grouping.labels))
    capacity = grouping.settings.care_capacity or max(usual, grouping.min_cell, 1)
    # A member's own next year must play no part in their score.
    scores = rated.scores.copy()
    scores[trial.rows] = trial.held_out_scores(trial.fullest)
    rows, stayed = [], grouping.clustered & (later.years > 0)
    for name, ranks in _ranks(labels, book.this_year.cost, scores)[stayed].items():
        members = ranks.nlargest(capacity).index
        allowed = name != BY_ARCHETYPE or set(labels[members]) <= set(sound)
        on_list = np.bincount(members, minlength=len(labels))
        rows.append(with_capped(later, on_list, 2, follow.cap)[1:].assign(list=name, allowed=allowed))
    table, best, to_call = pd.concat(rows, ignore_index=True), None, []
    if (stands_out := table.pop("allowed") & (table["capped_lower"] > 1)).any():
        best = table["list"][table["capped_relativity"][stands_out].idxmax()]
        latest = follow.settled.whole(book.next_year if follow.horizon.whole_years else book.this_year)
        now, scores = stored.place(book, latest, grouping.model)
        ranks = _ranks(now, latest.cost, scores)[best]
        to_call = ranks[(now < grouping.k) & still_covered(latest)].nlargest(capacity).index
    ids = book.members.table[["member_id"]].iloc[to_call]
    return CareLists(capacity, best, table, ids)


SEGMENTS = Table(
    f"Each level of each `by` column that has {SMALLEST_SEGMENT} members or more",
    {
        "by": Public("The column"),
        "level": Label("Its value"),
        "members": Count("Members"),
        "predicted": Estimate("Their mean relativity in the rating table", of="exposed"),
        "capped_predicted": Estimate("The same, up to the pooling level", of="exposed"),
        "credibility": Estimate("The weight on their own cost", of="exposed", step=0.01),
        "renewal": Estimate("What multiplies the table's prices for them", of="exposed", step=0.01),
        **RELATIVITIES,
    },
    of="members",
    within="by",
    others=Count("Members in this archetype", out_of="members"),
)


@dataclass(frozen=True)
class Segments(Answer):
    segments: Annotated[pd.DataFrame, replace(SEGMENTS, meaning="The same, for each level", shown="never")]
    large_segments: Annotated[pd.DataFrame, SEGMENTS]


def renewals(levels: np.ndarray, count: int, actual: np.ndarray, expected: np.ndarray) -> pd.DataFrame:
    """Bühlmann-Straub credibility on the members' actual and expected cost. The factors keep the total.

    The spread between segments is the mean of what their results allow, which a few segments cannot make nil.
    """
    volume = np.bincount(levels, expected, count)
    ratio, seen = divide(np.bincount(levels, actual, count), volume, 1), volume > 0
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


def describe_segments(follow: FollowUp, rated: Rated | None) -> Segments | None:
    """Without a rating table, there is only the mix of archetypes."""
    grouping, later, tables = follow.grouping, follow.later, []
    for by, values in grouping.book.members.segments.items():
        levels, count = values.cat.codes.to_numpy(int), len(values.cat.categories)
        mix = crosstab(levels, grouping.labels, count, len(grouping.names))
        table = pd.DataFrame({"by": by, "level": values.cat.categories.astype(str)})
        table["members"], table[[IN_ARCHETYPE + name for name in grouping.names]] = mix.sum(axis=1), mix
        if rated:
            capped = later.capped(follow.cap)
            expected = rated.capped_relativities * later.years * capped.rate
            table["predicted"] = later.mean_of(rated.relativities, levels, count)
            table["capped_predicted"] = later.mean_of(rated.capped_relativities, levels, count)
            table = table.join(with_capped(later, levels, count, follow.cap))
            table = table.join(renewals(levels, count, capped.cost, expected))
        tables.append(table)
    if not tables:
        return None
    every = pd.concat(tables, ignore_index=True).query("members > 0")
    words = [sex_name(code, grouping.settings) for code in every["level"]]
    shown = every.assign(level=every["level"].mask(every["by"] == "sex", words))
    return Segments(every, shown[shown["members"] >= SMALLEST_SEGMENT])
