"""The columns that several of the binning study's tables have."""

import numpy as np
import pandas as pd

from analysis.binning.poisson import interval
from analysis.statistics import divide
from schemas.binning import FACTORS
from schemas.roles import Amount, Count, Estimate, Exposure, Money, Private, Public, Role, Worked, ratio

# In years, from a third of a day.
_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


def blurred(places: np.ndarray, claims: np.ndarray, min_cell: int) -> np.ndarray:
    """Each place, rounded to the finest step that holds `min_cell` claims, so that it dates none of them."""
    claims, shown = np.sort(claims), np.round(places)
    for step in reversed(_STEPS):
        rounded = np.round(places / step) * step
        held = np.searchsorted(claims, rounded + step / 2, "right") - np.searchsorted(
            claims, rounded - step / 2
        )
        shown = np.where(held >= min_cell, rounded, shown)
    return np.asarray(shown.round(3))


def dispersion(rows: pd.DataFrame) -> np.ndarray:
    """The variance of claims over their mean. A life can claim only once, so for a high q it is under 1."""
    if "variance" not in rows:
        return np.ones(len(rows))
    return np.asarray(np.nan_to_num(divide(rows["variance"], rows["expected"]), nan=1).clip(0.05, 1))


def bounds(expected: str) -> dict[str, Role]:
    def ends(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return interval(rows["claims"] / dispersion(rows), rows[expected] / dispersion(rows))

    return {
        "lower": Worked("Its 95% interval’s start", lambda rows: ends(rows)[0]),
        "upper": Worked("Its 95% interval’s end", lambda rows: ends(rows)[1]),
    }


RATE: dict[str, Role] = {
    "claims": Count("Claims"),
    "exposure": Exposure("Central exposure, in years"),
    "rate": ratio("Claims over central exposure", "claims", "exposure"),
}
CLAIM_AMOUNT: dict[str, Role] = {
    "claim_amount": Money("The claims’ amounts", largest="largest_claim"),
    "largest_claim": Private("The largest of them"),
}
AMOUNTS: dict[str, Role] = {
    **CLAIM_AMOUNT,
    "amount_exposure": Private("Exposure weighted by amount"),
    "amount_rate": Estimate("The rate by amount"),
}
YEARLY: dict[str, Role] = {
    "spells": Count("Policy rows with experience here", overlaps=True),
    **RATE,
    "claims": Count("Claims", out_of="initial_exposure"),
    "initial_exposure": Exposure("Exposure with each claim run on to the end of its year"),
    "q": ratio("Claims over initial exposure", "claims", "initial_exposure"),
    **AMOUNTS,
}
ACTUAL_TO_EXPECTED: dict[str, Role] = {
    "claims": RATE["claims"],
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
