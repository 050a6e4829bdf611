"""The rating table's rows, whether they are fair, and whether they would have held in earlier years."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from sklearn.tree import DecisionTreeRegressor

from analysis.archetypes.grouping import SHORT_HISTORY, Grouping
from analysis.archetypes.groups import age_bands, ages_on
from analysis.rating.next_year import FollowUp, Outcome, relativities
from analysis.rating.score import ARCHETYPES, USE, Contest, Trial, explained, hold_contest, standard_error
from analysis.results import Answer
from analysis.statistics import credibility, divide, significant
from schemas.roles import BOOK, Count, Estimate, Public, Table

ON_ARCHETYPES, ON_TIERS, ONE_RATE, STANDARD = "archetypes", "tiers", "one rate", "Standard"
MOST_TIERS, SMALLEST = 12, 11
# Tiers are cut on this power of the score. At 1 they would all be at the top, and children pay as adults.
CUT_POWER = 0.7
# A row's own cost is fully credible when it is within 15% of its true cost, 90% of the time.
FULL_PRECISION = (1.645 / 0.15) ** 2
# The archetypes are the whole table if they have this share of the score's R², since they are simpler.
ABOUT_AS_GOOD = 0.95
# Otherwise each is a row unless the score finds that its members differ by this share of their mean.
# Two tiers that differ by less are one.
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
        return [*(archetypes[at] for at in self.archetypes), *tiers, SHORT_HISTORY]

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
    expected = outcome.rate * np.nan_to_num(divide(scored.rates(groups, count), scored.rate), nan=1)
    variance = np.bincount(groups, (outcome.cost - expected[groups] * outcome.years) ** 2, count)
    precision = divide((expected * np.bincount(groups, outcome.years, count)) ** 2, variance, 0)
    weight = credibility(precision, FULL_PRECISION)
    return np.asarray(expected + weight * np.nan_to_num(outcome.rates(groups, count).clip(0) - expected))


def _join_alike(edges: np.ndarray, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Joins the closest tiers, until each step up is both worth a row and more than its standard error."""
    while len(edges):
        tiers, count = np.searchsorted(edges, scores, "right"), len(edges) + 1
        rates = blend(tiers, count, scores, outcome)
        # As in the score's fit, variance rises with cost. A small tier's own variance would be mostly luck.
        size = rates + outcome.rate
        errors = outcome.cost - rates[tiers] * outcome.years
        dispersion = divide(errors**2, outcome.years * size[tiers], 0).mean()
        variance = dispersion * size / np.bincount(tiers, outcome.years, count)
        needed = np.maximum(ALIKE * rates[:-1], np.sqrt(variance[:-1] + variance[1:]))
        steps = divide(np.diff(rates), needed, 0)
        if steps.min() >= 1:
            break
        edges = np.delete(edges, steps.argmin())
    return edges


def cut_rows(own: list[int], labels: np.ndarray, scores: np.ndarray, outcome: Outcome, min_cell: int) -> Rows:
    """The cuts lose as little as they can of the scores of the members who have no row of their `own`."""
    tiered = ~np.isin(labels, own)
    others, smallest = scores[tiered], max(min_cell, SMALLEST)
    if len(others) < 2 * smallest or not others.max() > 0:
        return Rows(own, [])
    ranked = np.sort(others)[:: -(-len(others) // _RANKS)]
    share = smallest / len(others)
    tree = DecisionTreeRegressor(max_leaf_nodes=MOST_TIERS - 1, min_samples_leaf=share, random_state=0)
    nodes = tree.fit(ranked[:, None] / ranked[-1], (ranked / ranked[-1]) ** CUT_POWER).tree_
    edges = np.unique(significant(nodes.threshold[nodes.feature == 0] * ranked[-1]))
    # Rounding can leave a tier empty.
    edges = edges[np.unique(np.searchsorted(edges, others, "right"))[1:] - 1]
    edges = _join_alike(edges, others, outcome.at(tiered))
    # A handful of members on dialysis must not pay what the next dearest do, so a mixed top tier is split.
    top = others[others >= edges.max(initial=0)]
    above = top >= (middle := significant(top.mean(), 2))
    if len(edges) and 0 < above.mean() < 1 and (ratio := top[above].mean() / top[~above].mean()) > MIXED:
        return Rows(own, [*edges.tolist(), float(middle)], round(ratio))
    return Rows(own, edges.tolist())


@dataclass(frozen=True)
class Choice:
    """The table's shape, and how it did when it was made afresh without each fold. One rate has no R²."""

    own: list[int]
    tiered: bool
    held_out: np.ndarray
    r2: float


def _as_good_as_the_score(trial: Trial, archetype: int) -> bool:
    members = trial.labels == archetype
    actual = trial.outcome.at(members)
    by_mean, by_score = (
        (actual.cost - trial.held_out_scores(each)[members] * actual.years) ** 2 / actual.years
        for each in (ARCHETYPES, trial.fullest)
    )
    # The loss is taken at a standard error above its mean, so that luck does not hide a mixed archetype.
    loss = by_mean - by_score
    return bool(loss.sum() + standard_error(loss) <= (ALIKE * actual.rate) ** 2 * actual.years.sum())


def choose(trial: Trial, contest: Contest, sound: list[int], min_cell: int) -> Choice:
    """Only a `sound` archetype can be a row. A table that does no better than one rate gives way to it."""
    predicts, r2s = (contest.prediction.set_index("model")[name] for name in ("predicts", "capped_r2"))
    sizes = np.bincount(trial.labels, minlength=max(sound, default=0) + 1)
    own = [at for at in sound if predicts[ARCHETYPES] and sizes[at] >= max(min_cell, SMALLEST)]
    if len(own) <= trial.labels.max() or r2s[ARCHETYPES] < ABOUT_AS_GOOD * r2s[trial.fullest]:
        own = [at for at in own if _as_good_as_the_score(trial, at)]
    tiered = bool(predicts[trial.fullest])

    def fit(scores: np.ndarray, outcome: Outcome, learners: np.ndarray) -> np.ndarray:
        seen = trial.labels[learners], scores[learners], outcome.at(learners)
        rows = cut_rows(own, *seen, min_cell) if tiered else Rows(own, [])
        return np.asarray(rows.rates(*seen)[rows.place(trial.labels, scores)])

    held_out = trial.held_out(trial.fullest, fit)
    if (r2 := float(explained(trial.outcome, held_out).sum())) > 0 and (own or tiered):
        return Choice(own, tiered, held_out, r2)
    return Choice([], False, trial.outcome.rate * trial.outcome.years, 0.0)


FAIRNESS = {
    "by": Public("Row, Age, Archetype or Service used"),
    "group": Public("The members in question"),
    "exposed": Count("Those with any exposure in the next year"),
    "ratio": Estimate("Actual over predicted", of="exposed"),
    "lower": Estimate("Its 95% low", of="exposed"),
    "upper": Estimate("Its 95% high", of="exposed"),
    "mispriced": Public("It is out by a tenth, beyond chance", of="exposed"),
}
BACK_TESTS = {
    "year": Public("The year of the profiles; cost is the next year's"),
    "archetypes_r2": Estimate("The archetypes' held-out R²"),
    "rival": Public("Their best rival"),
    "rival_r2": Estimate("Its R²"),
    "rating_r2": Estimate("The R² of the table that would have been recommended"),
    "adds_prediction": Public("Archetypes improved on every rival"),
    "price_on": Public("archetypes, tiers, or one rate"),
    "held": Public("It agrees on whether they add, and on whether any table beats one rate"),
}


@dataclass(frozen=True)
class Fairness(Answer):
    fairness: Annotated[pd.DataFrame, Table("Held-out members' cost over their price", FAIRNESS, within="by")]


@dataclass(frozen=True)
class BackTests(Answer):
    held_every_year: Annotated[bool, Public("The verdicts held in every back-test")]
    back_tests: Annotated[pd.DataFrame, Table("The contest on earlier pairs of years", BACK_TESTS, of=BOOK)]


def check_fairness(grouping: Grouping, trial: Trial, choice: Choice, table: Rows) -> Fairness:
    # With predicted cost for exposure, a relativity is actual over predicted.
    outcome = Outcome(trial.outcome.cost, choice.held_out / trial.outcome.rate)
    people = grouping.book.members.table.iloc[trial.rows]
    ages = age_bands(ages_on(people, grouping.book.this_year.period.end))
    splits: list[tuple[str, np.ndarray, list]] = [
        ("Row", table.place(trial.labels, trial.held_out_scores(trial.fullest)), table.names(grouping.names)),
        ("Age", ages.codes + 1, [None, *ages.categories]),
        ("Archetype", trial.labels, grouping.model.archetypes),
    ]
    for service, use in trial.terms.get(USE, {}).items():
        splits.append(("Service used", use.to_numpy() > 0, [None, service]))
    parts = [relativities(outcome, at, len(names)).assign(by=by, group=names) for by, at, names in splits]
    rows = pd.concat(parts).rename(columns={"relativity": "ratio"})
    rows["mispriced"] = ((rows["lower"] > 1) | (rows["upper"] < 1)) & ((rows["ratio"] - 1).abs() > UNFAIR)
    return Fairness(rows[list(FAIRNESS)][rows["group"].notna() & (rows["exposed"] > 0)])


def back_test(follow: FollowUp, sound: list[int], contest: Contest, choice: Choice) -> BackTests | None:
    """Members get their archetypes from the study's model. The rivals are fitted afresh."""
    grouping, book, rows = follow.grouping, follow.grouping.book, []
    for year, following in pairwise([*book.earlier, book.this_year]):
        labels = grouping.model.assign(year, book.categories)
        if trial := Trial.of(grouping, labels, year, follow.outcome(following)):
            then = hold_contest(trial, follow.basis)
            table = choose(trial, then, sound, grouping.min_cell)
            r2 = then.prediction.set_index("model")["r2"]
            best, adds = then.best_existing, then.adds_prediction
            kind = ON_ARCHETYPES if len(table.own) == grouping.k else ON_TIERS if table.r2 else ONE_RATE
            held = adds == contest.adds_prediction and (table.r2 > 0) == (choice.r2 > 0)
            rows.append((year.period.label, r2[ARCHETYPES], best, r2[best], table.r2, adds, kind, held))
    tests = pd.DataFrame(rows, columns=list(BACK_TESTS))
    return BackTests(tests["held"].all(), tests) if rows else None
