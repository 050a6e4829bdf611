"""Whether a table that was read without fault makes sense. Its setting `as_given` says that it is meant."""

import numpy as np
import pandas as pd
from scipy.special import pdtr, pdtrc

from analysis.errors import StudyError
from analysis.inputs.policies.rate_table import RateTable, rises_with_age

# A basis stops the run if it is this many times out, and surely more than twice.
TIMES_OUT, P_VALUE = 3, 0.001
# In published tables the last select rate is within these multiples of the ultimate rate at its age.
JOIN = (0.4, 1.25)
# No yearly probability of death is this high before the age of 85.
HIGHEST_Q = 0.25
_POINTS = 20_000
_MEANT = "If the table is meant as it stands, set as_given: true beside its path."


def check_shape(cells: pd.DataFrame, measure: str, heading: str, name: str) -> None:
    """Of one basis, or one level's part of it. `heading` is what the file calls its rates."""
    if "age" not in cells or (by_age := cells.groupby("age")[measure].median()).size < 3:
        return
    is_mortality = rises_with_age(by_age.index.to_series(), by_age)
    is_banded = np.median(np.diff(by_age.index)) > 3
    if measure == "q" and by_age.iloc[0] > 0.97 and np.mean(np.diff(by_age) < 0) > 0.8:
        fault = "its values fall with age from nearly 1, as survivors do. Give the chance of a claim."
    elif (
        measure == "q"
        and is_banded
        and (heading in ("nqx", "5qx") or is_mortality and by_age.iloc[:-1].loc[:80].max() > HIGHEST_Q)
    ):
        fault = "each q seems to be for the five years of its band. Give yearly ones: 1 - (1 - q)^(1/5)."
    elif (
        is_mortality
        and "issue_age" in cells
        and not JOIN[0] < (ratio := _select_over_ultimate(cells, measure)) < JOIN[1]
    ):
        fault = (
            f"its last select rates are {ratio:.0%} of the ultimate rates at the same age. An ultimate rate "
            "may be listed under another age than the one that it is for: give that age in a column, age."
        )
    else:
        return
    raise StudyError(f"{name}: {fault} {_MEANT}")


def _select_over_ultimate(cells: pd.DataFrame, measure: str) -> float:
    ultimate = cells.groupby("age")[measure].mean()
    last = cells[cells["duration"] == cells["duration"].max()]
    theirs = np.interp(last["issue_age"] + last["duration"], ultimate.index, ultimate, np.nan, np.nan)
    ratios = (last[measure] / theirs).replace(np.inf, np.nan).dropna()
    return float(ratios.median()) if len(ratios) else 1.0


def check_scale(rates: pd.Series, name: str) -> None:
    if (rates < 0).sum() > (rates > 0).sum():
        raise StudyError(
            f"{name}: most of its rates are negative, which here means that mortality rises. "
            f"Write a fall as a positive rate. {_MEANT}"
        )


def check_level(
    tables: list[RateTable],
    spells: pd.DataFrame,
    groups: pd.DataFrame,
    numbers: pd.DataFrame,
    own: np.ndarray,
    name: str,
) -> None:
    """Against the spells that `own` marks. `tables` are the basis and its improvement.

    Expected claims need only be rough here, so they come from points spread evenly over the exposure.
    """

    def rates_at(rows: np.ndarray, durations: np.ndarray) -> np.ndarray:
        places = {f: spells[f].to_numpy()[rows] + durations for f in ("age", "calendar") if f in spells}
        found = [
            table.at(groups.iloc[rows], numbers.iloc[rows], places | {"duration": durations})
            for table in tables
        ]
        multiple = spells["multiple"].to_numpy()[rows] if "multiple" in spells else 1
        return np.asarray(np.nan_to_num(np.prod(found, axis=0)) * multiple)

    stop, claims = spells["stop"].to_numpy(), np.flatnonzero(spells["claim"] & own)
    exposure = np.cumsum((stop - spells["start"].to_numpy()) * own)
    points = (np.arange(_POINTS) + 0.5) / _POINTS * exposure[-1]
    rows = np.searchsorted(exposure, points)
    expected = rates_at(rows, stop[rows] - (exposure[rows] - points)).mean() * exposure[-1]
    at_claims = rates_at(claims, np.maximum(stop[claims] - 1e-7, 0))
    # A q also runs for what is left of each claim's year, which is a year at most.
    actual, most = np.count_nonzero(at_claims), expected + at_claims.sum() * (tables[0].measure == "q")
    if expected and actual > TIMES_OUT * most and pdtrc(actual - 1, 2 * most) < P_VALUE:
        causes = "Its rates may be monthly, or divided twice by per; or claim may name other exits too."
    elif actual < expected / TIMES_OUT and pdtr(actual, expected / 2) < P_VALUE:
        causes = (
            "Its rates may be per cent or per mille (set per: 100 or per: 1000), probabilities for five "
            "years, or factors or survivors; or claim may leave a status out."
        )
    else:
        return
    raise StudyError(
        f"{name}: it expects about {expected:,.1f} claims where there are {actual:,}. {causes} {_MEANT}"
    )
