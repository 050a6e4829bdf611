"""What should we price on? The archetypes if they are about as good as the best predictor, else its tiers."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import SHORT_HISTORY
from analysis.rating.contest import best_rival
from analysis.rating.formula import Formula, Scales
from analysis.rating.outcome import Outcome
from analysis.rating.rating_model import RatingModel, score_members, tiers_of
from analysis.rating.relativities import RELATIVITIES, with_capped
from analysis.rating.tiers import SMALLEST, cut_tiers, tier_rates, tiered
from analysis.rating.trial import PRIOR_COST, Trial
from analysis.results import Answer
from schemas.roles import BOOK, Count, Estimate, Money, Private, Public, Table

STANDARD = "Standard"
ON_ARCHETYPES, ON_TIERS = "archetypes", "tiers"
# Archetypes with this share of the best rival's R² are about as good, and they are simpler.
ABOUT_AS_GOOD = 0.9
RATING = Table(
    "The rating table",
    {
        "tier": Public("A tier of the score, an archetype, or the short histories"),
        "members": Count("Members in it"),
        "score_from": Public("The score at which a tier begins"),
        # No tier's cost is published, so these cannot give back its members and need not be coarse.
        "tier_relativity": Estimate("A tier's relativity, as the report prints it", of="cost"),
        "capped_tier_relativity": Estimate("The same, capped", of=BOOK),
        "actual": Estimate("Its own cost over the book's, before credibility", of=("exposed", "cost")),
    }
    | RELATIVITIES,
)
FORMULA = Table(
    "The score is exp of the sum of each term times its coefficient",
    {"term": Public("What is measured of a member"), "coefficient": Estimate("Its coefficient")},
    of=BOOK,
)


@dataclass(frozen=True)
class Choice:
    price_on: str
    # The regression whose score is the best predictor, and whether it predicts beyond chance.
    score: str
    predicts: bool
    r2: float


@dataclass(frozen=True)
class Rating(Answer):
    price_on: Annotated[str, Public("What the rating table's rows are: archetypes or tiers")]
    scored_by: Annotated[str | None, Public("What the score is worked from; null if nothing predicts")]
    archetypes_sound: Annotated[
        bool, Public("The archetypes are real and stable, so they could be the table")
    ]
    rating_r2: Annotated[float, Estimate("The rating table's R² on held-out members", of=BOOK)]
    rated_cost: Annotated[float, Money("The next year's cost", of=BOOK, largest="largest_rated")]
    largest_rated: Annotated[float | None, Private("The costliest member's")]
    base_rate: Annotated[float, Estimate("That cost a year of exposure: a relativity of 1", of="rated_cost")]
    members_over_cap: Annotated[int, Count("Members who cost more than the cap")]
    pooled_cost: Annotated[float, Money("Their cost above it", largest="largest_pooled")]
    largest_pooled: Annotated[float | None, Private("The costliest member's")]
    pooling_charge: Annotated[float, Estimate("Its share of the book's cost")]
    rating: Annotated[pd.DataFrame, RATING]
    formula: Annotated[pd.DataFrame, FORMULA]


@dataclass(frozen=True)
class Rated:
    answer: Rating
    model: RatingModel
    cap: float
    # For every member: the row of the table, and the score.
    tiers: np.ndarray
    scores: np.ndarray


def choose(trial: Trial, scores: pd.DataFrame, sound: bool, min_cell: int) -> Choice:
    """`scores` is the contest's table. Archetypes that are not `sound` are never priced on."""
    own, best = scores.iloc[0], best_rival(scores)
    score = best["model"] if best["model"] in trial.regressions else PRIOR_COST

    def tiers_r2(capped: bool) -> float:
        return float(trial.explained(trial.held_out(score, tiered(min_cell), capped), capped).sum())

    if sound and own["predicts"]:
        about_as_good = own["capped_r2"] >= ABOUT_AS_GOOD * best["capped_r2"]
        if about_as_good or not best["predicts"] or own["capped_r2"] >= tiers_r2(capped=True):
            return Choice(ON_ARCHETYPES, score, best["predicts"], own["r2"])
    return Choice(ON_TIERS, score, best["predicts"], tiers_r2(capped=False) if best["predicts"] else 0.0)


def _formula_table(formula: Formula) -> pd.DataFrame:
    rows = [("Constant", formula.constant), *((term.name, term.coefficient) for term in formula.terms)]
    return pd.DataFrame(rows, columns=list(FORMULA.columns))


def _lean_on_score(
    table: pd.DataFrame,
    scores: np.ndarray,
    outcome: Outcome,
    rows: np.ndarray,
    edges: list[float],
    cap: float,
) -> None:
    """Gives the tiers their credibility-weighted relativities, plain and capped."""
    for prefix, measured in (("", outcome), ("capped_", outcome.capped(cap))):
        rates = tier_rates(scores[rows], measured.at(rows), np.array(edges))
        table.loc[: len(edges), f"{prefix}relativity"] = rates / measured.rate


def _balance(table: pd.DataFrame, years: np.ndarray) -> None:
    """So that the table charges the book's cost in all. An interval always holds its relativity."""
    for prefix in ("", "capped_"):
        relativity = table[f"{prefix}relativity"]
        table[f"{prefix}relativity"] = relativity = relativity * years.sum() / (relativity @ years)
        table[f"{prefix}lower"] = np.minimum(table[f"{prefix}lower"], relativity)
        table[f"{prefix}upper"] = np.maximum(table[f"{prefix}upper"], relativity)


def build_rating(
    grouping: Grouping, trial: Trial, scales: Scales, later: Outcome, cap: float, choice: Choice, sound: bool
) -> Rated:
    formula, k = trial.regression(choice.score).formula(), grouping.k
    scores = score_members(formula, scales, grouping.book)
    rows = np.flatnonzero((grouping.labels < k) & (later.years > 0))
    names, edges = grouping.names[:k], None
    if choice.price_on == ON_TIERS:
        edges = cut_tiers(scores[rows], later.at(rows), grouping.min_cell).tolist() if choice.predicts else []
        names = [f"Tier {number}" for number in range(1, len(edges) + 2)] if edges else [STANDARD]
    if edges == []:
        # The score may predict, and still leave too few members for a second tier.
        choice = replace(choice, predicts=False, r2=0.0)
    tiers, names = tiers_of(grouping.labels, k, scores, edges), [*names, SHORT_HISTORY]

    table = with_capped(later, tiers, len(names), cap)
    table.insert(0, "tier", names)
    table.insert(1, "members", np.bincount(tiers, minlength=len(names)))
    table["actual"] = table["relativity"]
    if edges:
        table["score_from"] = [0, *edges, np.nan]
        _lean_on_score(table, scores, later, rows, edges, cap)
    # A row with too few members or claims to have a cost of its own takes the book's.
    too_few = (table["tier"] == SHORT_HISTORY) & (table["exposed"] < SMALLEST)
    table.loc[too_few | ~(table["relativity"] > 0), ["relativity", "capped_relativity"]] = 1.0
    _balance(table, np.bincount(tiers, later.years, len(names)))
    if edges:
        table[["tier_relativity", "capped_tier_relativity"]] = table[["relativity", "capped_relativity"]][:-1]

    pooled = np.maximum(later.cost - cap, 0)
    answer = Rating(
        price_on=choice.price_on,
        scored_by=choice.score if choice.predicts else None,
        archetypes_sound=sound,
        rating_r2=choice.r2,
        rated_cost=later.cost.sum(),
        largest_rated=later.cost.max(),
        base_rate=later.rate,
        members_over_cap=int(np.count_nonzero(pooled)),
        pooled_cost=pooled.sum(),
        largest_pooled=pooled.max(),
        pooling_charge=pooled.sum() / later.cost.sum(),
        rating=table[table["members"] > 0],
        formula=_formula_table(formula),
    )
    model = RatingModel(names, table["relativity"].tolist(), edges, k, formula, scales)
    return Rated(answer, model, cap, tiers, scores)
