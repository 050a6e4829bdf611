"""Would the same verdicts have been reached on each earlier pair of years?"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated

import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.rating.contest import Contest, archetypes_add, best_rival, compare
from analysis.rating.formula import RISK_SCORE, Scales
from analysis.rating.next_year import NextYear
from analysis.rating.outcome import Outcome
from analysis.rating.rating import ON_TIERS, Rating, choose
from analysis.rating.trial import Trial
from analysis.results import Answer
from schemas.roles import BOOK, Estimate, Public, Table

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
        "held": Public("Both verdicts are the study's own"),
    },
    of=BOOK,
)
ONE_RATE = "one rate"


@dataclass(frozen=True)
class BackTests(Answer):
    held_every_year: Annotated[bool, Public("The verdicts held in every back-test")]
    back_tests: Annotated[pd.DataFrame, BACK_TESTS]


def table_kind(price_on: str, predicts: object) -> str:
    return price_on if predicts or price_on != ON_TIERS else ONE_RATE


def back_test(grouping: Grouping, next_year: NextYear, contest: Contest, rating: Rating) -> BackTests | None:
    """Members get their archetypes from the study's model. The rivals are fitted afresh."""
    book, rows = grouping.book, []
    verdicts = (contest.adds_prediction, table_kind(rating.price_on, rating.scored_by))
    for year, following in pairwise([*book.earlier, book.this_year]):
        scales, later = Scales.of(year, book.members.table), Outcome.of(following, next_year.basis)
        if not (trial := Trial.of(grouping, grouping.labels_in(year), scales, year, later)):
            continue
        # Today's risk score has seen the years that it would be predicting.
        trial = replace(
            trial, terms=trial.terms.loc[:, trial.terms.columns.get_level_values(0) != RISK_SCORE]
        )
        scores = compare(trial, grouping.names[: grouping.k])[0]
        best, choice = best_rival(scores), choose(trial, scores, rating.archetypes_sound, grouping.min_cell)
        found = (archetypes_add(scores), table_kind(choice.price_on, choice.predicts))
        figures = (scores["r2"][0], best["model"], best["r2"], choice.r2)
        rows.append((year.period.label, *figures, *found, found == verdicts))
    table = pd.DataFrame(rows, columns=list(BACK_TESTS.columns))
    return BackTests(table["held"].all(), table) if rows else None
