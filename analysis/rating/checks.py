"""Is the table fair to each kind of member, and would its verdicts have held in earlier years?"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.capping import Capped
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import AGE_BANDS, ages_on
from analysis.rating.contest import Contest, Trial, archetypes_add, best_rival, compare
from analysis.rating.price import RatingTable
from analysis.rating.relativities import Outcome, relativities
from analysis.rating.score import RISK_SCORE, USE
from analysis.rating.table import ONE_RATE, Choice, choose
from analysis.results import Answer
from schemas.roles import BOOK, Count, Estimate, Public, Table

# A group is mispriced if it is out by this share, beyond chance.
UNFAIR = 0.1
FAIRNESS = Table(
    "Held-out members' actual cost over what the table predicted",
    {
        "by": Public("Row, Age, Archetype or Service used"),
        "group": Public("The members in question"),
        "exposed": Count("Those with any exposure in the next year"),
        "ratio": Estimate("Actual over predicted", of="exposed"),
        "lower": Estimate("Its 95% low", of="exposed"),
        "upper": Estimate("Its 95% high", of="exposed"),
        "mispriced": Public("It is out by a tenth, beyond chance", of="exposed"),
    },
    within="by",
)
BACK_TESTS = Table(
    "The contest, run again on each earlier pair of years",
    {
        "year": Public("The year of the profiles; cost is the next year's"),
        "archetypes_r2": Estimate("The archetypes' held-out R²"),
        "rival": Public("Their best rival"),
        "rival_r2": Estimate("Its R²"),
        "rating_r2": Estimate("The R² of the table that would have been recommended"),
        "adds_prediction": Public("Archetypes improved on every rival"),
        "price_on": Public("archetypes, tiers, or one rate"),
        "held": Public("It agrees on whether they add, and on whether any table beats one rate"),
    },
    of=BOOK,
)


@dataclass(frozen=True)
class Fairness(Answer):
    fairness: Annotated[pd.DataFrame, FAIRNESS]


@dataclass(frozen=True)
class BackTests(Answer):
    held_every_year: Annotated[bool, Public("The verdicts held in every back-test")]
    back_tests: Annotated[pd.DataFrame, BACK_TESTS]


def check_fairness(grouping: Grouping, trial: Trial, choice: Choice, table: RatingTable) -> Fairness:
    # With predicted cost for exposure, a relativity is actual over predicted.
    outcome = Outcome(trial.outcome.cost, choice.held_out / trial.outcome.rate)
    ages = ages_on(grouping.book.members.table.iloc[trial.rows], grouping.book.this_year.period.end)
    bands = np.where(np.isnan(ages), len(AGE_BANDS), np.digitize(ages, list(AGE_BANDS.values())[1:]))
    splits: list[tuple[str, np.ndarray, list[str | None]]] = [
        ("Row", table.rows.place(trial.labels, trial.held_out_scores(trial.fullest)), [*table.names]),
        ("Age", bands, [*AGE_BANDS, None]),
        ("Archetype", trial.labels, [*grouping.model.archetypes]),
    ]
    for kind, service in trial.terms:
        if kind == USE:
            splits.append(("Service used", trial.terms[kind, service].to_numpy() > 0, [None, service]))
    rows = pd.concat(
        relativities(outcome, groups, len(names)).assign(by=by, group=names) for by, groups, names in splits
    )
    rows = rows[rows["group"].notna() & (rows["exposed"] > 0)].rename(columns={"relativity": "ratio"})
    rows["mispriced"] = ((rows["lower"] > 1) | (rows["upper"] < 1)) & ((rows["ratio"] - 1).abs() > UNFAIR)
    return Fairness(rows[list(FAIRNESS.columns)])


def back_test(
    grouping: Grouping, capped: Capped, basis: str, sound: list[int], contest: Contest, choice: Choice
) -> BackTests | None:
    """Members get their archetypes from the study's model. The rivals are fitted afresh."""
    book, k, rows = grouping.book, grouping.k, []
    for year, following in pairwise([*book.earlier, book.this_year]):
        later = Outcome.of(following, basis, capped.tail_loads[following.period])
        if not (trial := Trial.of(grouping, grouping.labels_in(year), year, later)):
            continue
        # Today's risk score has seen the years that it would be predicting.
        trial = replace(trial, terms=trial.terms.loc[:, [kind != RISK_SCORE for kind, _ in trial.terms]])
        scores = compare(trial)
        best, then, adds = (
            best_rival(scores),
            choose(trial, scores, sound, grouping.min_cell),
            archetypes_add(scores),
        )
        held = adds == contest.adds_prediction and (then.kind(k) == ONE_RATE) == (choice.kind(k) == ONE_RATE)
        rows.append(
            (year.period.label, scores["r2"][0], best["model"], best["r2"], then.r2, adds, then.kind(k), held)
        )
    table = pd.DataFrame(rows, columns=list(BACK_TESTS.columns))
    return BackTests(table["held"].all(), table) if rows else None
