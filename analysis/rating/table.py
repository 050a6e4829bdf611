"""The rating table's rows, whether they are fair, and whether they would have held in earlier years."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from sklearn.tree import DecisionTreeRegressor

from analysis.archetypes.capping import Capped
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import AGE_BANDS, ages_on
from analysis.rating.next_year import Outcome, relativities
from analysis.rating.score import (
    ARCHETYPES,
    RISK_SCORE,
    USE,
    Contest,
    Trial,
    archetypes_add,
    best_rival,
    compare,
)
from analysis.results import Answer
from analysis.statistics import credibility, divide, significant
from schemas.roles import BOOK, Count, Estimate, Public, Table

ON_ARCHETYPES, ON_TIERS, ONE_RATE, STANDARD = "archetypes", "tiers", "one rate", "Standard"
MOST_TIERS, SMALLEST = 12, 11
# A tier costs at least this much more than the one below, or is joined to it.
LEAST_STEP = 1.05
# Tiers are cut on this power of the score. At 1 they would all be at the top, and children pay as adults.
CUT_POWER = 0.7
# A row's own cost is fully credible when it is within 15% of its true cost, 90% of the time.
FULL_PRECISION = (1.645 / 0.15) ** 2
# The archetypes are the whole table if they have this share of the score's R², since they are simpler.
ABOUT_AS_GOOD = 0.95
# Otherwise each is a row unless the score finds that its members differ by this share of their mean.
ALIKE = 0.2
# The top tier is mixed if the scores above its mean are so many times those below.
MIXED = 1.7
# The tiers are cut on this many evenly ranked scores.
_RANKS = 4000
# A group is mispriced if it is out by this share, beyond chance.
UNFAIR = 0.1


@dataclass(frozen=True)
class Rows:
    """First a row for each of the `archetypes`, then the tiers, which begin at zero and at each edge."""

    archetypes: list[int]
    edges: list[float]
    # Above 1, the last two tiers share one cost in this ratio, since they may have few members each.
    top_multiple: int = 1

    def __len__(self) -> int:
        return len(self.archetypes) + len(self.edges) + 1

    def place(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """A score on an edge is in the tier above it."""
        rows = len(self.archetypes) + np.searchsorted(self.edges, scores, "right")
        for row, archetype in enumerate(self.archetypes):
            rows[labels == archetype] = row
        return np.asarray(rows)

    def names(self, archetypes: list[str]) -> list[str]:
        tiers = [f"Tier {number}" for number in range(1, len(self.edges) + 2)] if self.edges else [STANDARD]
        return [archetypes[at] for at in self.archetypes] + tiers

    def rates(self, labels: np.ndarray, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        """Each row's yearly cost. The tiers' rates never fall."""
        rows = self.place(labels, scores)
        if self.top_multiple > 1:
            *others, shared = Rows(self.archetypes, self.edges[:-1]).rates(labels, scores, outcome)
            years, steps = np.bincount(rows, outcome.years, len(self))[-2:], np.array([1, self.top_multiple])
            return np.append(others, steps * shared * years.sum() / (steps @ years))
        rates, tiers = blend(rows, len(self), scores, outcome), slice(len(self.archetypes), None)
        years = np.bincount(rows, outcome.years, len(self))
        rates[tiers] = isotonic_regression(rates[tiers], weights=years[tiers] + 1e-9).x
        return np.asarray(rates * outcome.cost.sum() / (rates @ years or 1))


def blend(groups: np.ndarray, count: int, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Each group's own yearly cost, blended by credibility with what its members' scores expect."""
    scored = Outcome(scores * outcome.years, outcome.years)
    expected = np.nan_to_num(
        scored.rates(groups, count) * divide(outcome.rate, scored.rate), nan=outcome.rate
    )
    variance = np.bincount(groups, (outcome.cost - expected[groups] * outcome.years) ** 2, count)
    precision = divide((expected * np.bincount(groups, outcome.years, count)) ** 2, variance)
    weight = credibility(np.nan_to_num(precision), FULL_PRECISION)
    return np.asarray(expected + weight * np.nan_to_num(outcome.rates(groups, count).clip(0) - expected))


def cut_rows(own: list[int], labels: np.ndarray, scores: np.ndarray, outcome: Outcome, min_cell: int) -> Rows:
    """The cuts lose as little as they can of the scores of the members who have no row of their `own`."""
    others, smallest = scores[~np.isin(labels, own)], max(min_cell, SMALLEST)
    if len(others) < 2 * smallest or not others.max() > 0:
        return Rows(own, [])
    ranked = np.sort(others)[:: -(-len(others) // _RANKS)]
    share = smallest / len(others)
    tree = DecisionTreeRegressor(max_leaf_nodes=MOST_TIERS - 1, min_samples_leaf=share, random_state=0)
    nodes = tree.fit(ranked[:, None] / ranked[-1], (ranked / ranked[-1]) ** CUT_POWER).tree_
    edges = np.unique(significant(nodes.threshold[nodes.feature == 0] * ranked[-1]))
    # Rounding can leave a tier empty.
    edges = edges[np.unique(np.searchsorted(edges, others, "right"))[1:] - 1]
    rates = Rows(own, edges.tolist()).rates(labels, scores, outcome)[len(own) :]
    edges = edges[rates[1:] > LEAST_STEP * rates[:-1]]
    # A handful of members on dialysis must not pay what the next dearest do, so a mixed top tier is split.
    top = others[others >= edges.max(initial=0)]
    above = top >= (middle := significant(top.mean(), 2))
    if len(edges) and 0 < above.mean() < 1 and (ratio := top[above].mean() / top[~above].mean()) > MIXED:
        return Rows(own, [*edges.tolist(), float(middle)], round(ratio))
    return Rows(own, edges.tolist())


@dataclass(frozen=True)
class Choice:
    """The shape of the table, and how it did when it was made afresh without each fold."""

    own: list[int]
    tiered: bool
    held_out: np.ndarray
    r2: float

    def kind(self, k: int) -> str:
        return ON_ARCHETYPES if len(self.own) == k else ON_TIERS if self.own or self.tiered else ONE_RATE

    def rows(self, labels: np.ndarray, scores: np.ndarray, outcome: Outcome, min_cell: int) -> Rows:
        return cut_rows(self.own, labels, scores, outcome, min_cell) if self.tiered else Rows(self.own, [])


def _as_good_as_the_score(trial: Trial, archetype: int, min_cell: int) -> bool:
    members = trial.labels == archetype
    if members.sum() < max(min_cell, SMALLEST):
        return False
    actual = trial.outcome.at(members)
    by_mean, by_score = (
        (actual.cost - trial.held_out_scores(each)[members] * actual.years) ** 2 / actual.years
        for each in (ARCHETYPES, trial.fullest)
    )
    # The loss is taken at a standard error above its mean, so that luck does not hide a mixed archetype.
    loss = by_mean - by_score
    return bool(loss.sum() + loss.std() * len(loss) ** 0.5 <= (ALIKE * actual.rate) ** 2 * actual.years.sum())


def choose(trial: Trial, contest: pd.DataFrame, sound: list[int], min_cell: int) -> Choice:
    """Only a `sound` archetype can be a row. A table that does no better than one rate gives way to it."""
    predicts, r2s = (contest.set_index("model")[name] for name in ("predicts", "capped_r2"))
    all_sound = len(sound) > trial.labels.max() and np.bincount(trial.labels).min() >= max(min_cell, SMALLEST)
    if not predicts[ARCHETYPES]:
        own = []
    elif all_sound and r2s[ARCHETYPES] >= ABOUT_AS_GOOD * r2s[trial.fullest]:
        own = sound
    else:
        own = [at for at in sound if _as_good_as_the_score(trial, at, min_cell)]
    shape = Choice(own, bool(predicts[trial.fullest]), np.empty(0), 0)

    def fit(scores: np.ndarray, outcome: Outcome, learners: np.ndarray) -> np.ndarray:
        seen = trial.labels[learners], scores[learners], outcome.at(learners)
        rows = shape.rows(*seen, min_cell)
        return np.asarray(rows.rates(*seen)[rows.place(trial.labels, scores)])

    held_out = trial.held_out(trial.fullest, fit)
    if (r2 := float(trial.explained(held_out).sum())) > 0 and (shape.own or shape.tiered):
        return Choice(shape.own, shape.tiered, held_out, r2)
    return Choice([], False, trial.outcome.rate * trial.outcome.years, 0.0)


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


def check_fairness(grouping: Grouping, trial: Trial, choice: Choice, table: Rows) -> Fairness:
    # With predicted cost for exposure, a relativity is actual over predicted.
    outcome = Outcome(trial.outcome.cost, choice.held_out / trial.outcome.rate)
    ages = ages_on(grouping.book.members.table.iloc[trial.rows], grouping.book.this_year.period.end)
    bands = np.where(np.isnan(ages), len(AGE_BANDS), np.digitize(ages, list(AGE_BANDS.values())[1:]))
    splits: list[tuple[str, np.ndarray, list[str | None]]] = [
        (
            "Row",
            table.place(trial.labels, trial.held_out_scores(trial.fullest)),
            [*table.names(grouping.names)],
        ),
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
