"""The columns that several tables share, and the Poisson arithmetic behind them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import xlogy

from analysis.statistics import divide, poisson_interval
from schemas.binning import FACTORS
from schemas.roles import Amount, Count, Estimate, Exposure, Money, Private, Public, Role, Worked, ratio

# In years, from a third of a day.
_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


def blurred(places: np.ndarray, claims: np.ndarray, min_cell: int) -> np.ndarray:
    """Each place, rounded to the finest step that holds `min_cell` claims, so that it dates none of them."""
    claims, shown = np.sort(claims), np.round(places)
    for step in reversed(_STEPS):
        rounded = np.round(places / step) * step
        first = np.searchsorted(claims, rounded - step / 2)
        last = np.searchsorted(claims, rounded + step / 2, "right")
        shown = np.where(last - first >= min_cell, rounded, shown)
    return np.asarray(shown.round(3))


def binomial_share(variance: ArrayLike, expected: ArrayLike) -> np.ndarray:
    """The share of Poisson's variance that is left. A life can claim only once, so a high q lowers it."""
    return np.asarray(np.nan_to_num(divide(variance, expected), nan=1).clip(0.05, 1))


def dispersion(rows: pd.DataFrame) -> np.ndarray:
    """The variance of claims over their mean. It is over 1 where lives hold several policies."""
    binomial = binomial_share(rows["variance"], rows["expected"]) if "variance" in rows else 1
    return np.asarray(rows["variance_ratio"] * binomial, float)


def bounds(expected: str) -> dict[str, Role]:
    def ends(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return poisson_interval(rows["claims"] / dispersion(rows), rows[expected] / dispersion(rows))

    return {
        "variance_ratio": Public(
            "How many times the variance of claims is raised by lives with several policies"
        ),
        "lower": Worked("Its 95% interval’s start", lambda rows: ends(rows)[0]),
        "upper": Worked("Its 95% interval’s end", lambda rows: ends(rows)[1]),
    }


# One life with many policies is still one person, so claims are withheld with their claimants.
CLAIMS: dict[str, Role] = {
    "claimants": Count("The lives that made the claims"),
    "claims": Count("Claims", of="claimants"),
}
RATE: dict[str, Role] = {
    **CLAIMS,
    "exposure": Exposure("Central exposure, in years"),
    "rate": ratio("Claims over central exposure", "claims", "exposure"),
}
AMOUNTS: dict[str, Role] = {
    "claim_amount": Money("The claims’ amounts, with each life’s capped"),
    "amount_exposure": Private("Exposure weighted by amount"),
    "amount_rate": Estimate("The rate by amount"),
}
YEARLY: dict[str, Role] = {
    "spells": Count("Policy rows with experience here", overlaps=True),
    **RATE,
    "claims": Count("Claims", out_of="initial_exposure", of="claimants"),
    "initial_exposure": Exposure("Exposure with each claim run on to the end of its year"),
    "q": ratio("Claims over initial exposure", "claims", "initial_exposure"),
    **AMOUNTS,
}
ACTUAL_TO_EXPECTED: dict[str, Role] = {
    **CLAIMS,
    "expected": Amount("The claims expected"),
    "variance": Amount("Their variance, if the basis is true"),
    "ratio": ratio("Actual over expected", "claims", "expected"),
    **bounds("expected"),
}
BAND: dict[str, Role] = {"from": Public("Where it starts"), "to": Public("Where it ends")}
EDGES: dict[str, Role] = {factor: Public(f"The lower edge in {factor}", of="spells") for factor in FACTORS}
RANGES: dict[str, Role] = {
    f"{factor}_{end}": Public(f"Where it {verb} in {factor}")
    for factor in FACTORS
    for end, verb in (("from", "starts"), ("to", "ends"))
}


def deviance(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    expected = np.maximum(expected, 1e-12)
    return np.asarray(2 * (xlogy(actual, actual / expected) - actual + expected))
