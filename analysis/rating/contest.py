"""Do archetypes predict next year's cost better than what a pricing team could use without them?"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.rating.next_year import KEYS, on_basis
from analysis.rating.relativities import TOTALS, totals
from analysis.rating.trial import ARCHETYPES, Trial, line_within
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import BOOK, Estimate, Public, Table

# The gain in R² that is worth a new rating factor, and the standard errors that put it beyond chance.
WORTHWHILE, BEYOND_CHANCE = 0.005, 1.645
_MODEL = {"basis": KEYS["basis"], "model": Public("The predictor")}
_SCORES = {
    "r2": Estimate("R² for next year's cost, on held-out members"),
    "capped_r2": Estimate("R² for next year's capped cost, which ranks the predictors"),
    "predicts": Public("That is above zero, beyond chance"),
    "r2_with_archetypes": Estimate("R² with archetypes added"),
    "gain": Estimate("What they add"),
    "gain_error": Estimate("Its standard error"),
}
_RATIOS = KEYS | _MODEL | TOTALS | {"ratio": Estimate("Predicted over actual cost")}


@dataclass(frozen=True)
class Contest(Answer):
    best_existing: Annotated[str, Public("The best of the archetypes' rivals")]
    adds_prediction: Annotated[bool, Public("Archetypes improve on every rival, beyond chance")]
    prediction: Annotated[pd.DataFrame, Table("How well each predictor does", _MODEL | _SCORES, of=BOOK)]
    predictive_ratios: Annotated[pd.DataFrame, Table("Each predictor by archetype", _RATIOS, within="basis")]


def _standard_error(parts: np.ndarray) -> float:
    """Of a sum over members."""
    return float(parts.std() * len(parts) ** 0.5)


def compare(trial: Trial, names: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each predictor's scores, and its predictive ratio for each archetype."""
    with_archetypes, actual = line_within(trial.labels), totals(trial.outcome, trial.labels, len(names))
    scores, ratios = [], []
    for model in (ARCHETYPES, *trial.rivals):
        alone = line_within(trial.bands(model))
        predicted = trial.held_out(model, alone)
        plain, capped = trial.explained(predicted), trial.explained(trial.held_out(model, alone, True), True)
        row = {"model": model, "r2": plain.sum(), "capped_r2": capped.sum()}
        row["predicts"] = capped.sum() > BEYOND_CHANCE * _standard_error(capped)
        if model != ARCHETYPES:
            both = trial.explained(trial.held_out(model, with_archetypes))
            row |= {"r2_with_archetypes": both.sum(), "gain": (both - plain).sum()}
            row["gain_error"] = _standard_error(both - plain)
        scores.append(row)
        ratio = divide(np.bincount(trial.labels, predicted, len(names)), actual["cost"])
        ratios.append(actual.assign(model=model, archetype=names, ratio=ratio))
    return pd.DataFrame(scores), pd.concat(ratios)


def best_rival(scores: pd.DataFrame) -> pd.Series:
    """By capped cost, so that one claim cannot pick the winner."""
    return scores.loc[scores["capped_r2"][scores["model"] != ARCHETYPES].idxmax()]


def archetypes_add(scores: pd.DataFrame) -> bool:
    rivals = scores[scores["model"] != ARCHETYPES]
    gains = rivals["gain"] > np.maximum(WORTHWHILE, BEYOND_CHANCE * rivals["gain_error"])
    return bool((gains & (rivals["r2_with_archetypes"] > WORTHWHILE)).all())


def hold_contest(trials: dict[str, Trial], names: list[str]) -> Contest:
    """`trials` has one for each basis."""
    tables = [[table.assign(basis=each) for table in compare(trial, names)] for each, trial in trials.items()]
    scores, ratios = map(pd.concat, zip(*tables))
    leading = on_basis(scores)
    return Contest(best_rival(leading)["model"], archetypes_add(leading), scores, ratios)
