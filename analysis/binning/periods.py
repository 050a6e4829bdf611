"""Is any period unusual? Late reporting and one-off periods say nothing of the years ahead."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.binning import spells, unusual
from analysis.binning.advice import WORTH_CHANGING
from analysis.binning.columns import ACTUAL_TO_EXPECTED, BAND
from analysis.binning.expected import Expected
from analysis.binning.grid import tabulate
from analysis.binning.scope import Scope
from analysis.binning.spells import DRIFT
from analysis.binning.unusual import LATE, Series
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import BOOK, Estimate, Private, Public, Table

BY_THE_STUDY = "leave_out"
# With this many months incomplete, the delay may well reach further back than can be seen.
LONG_DELAY = 12
# Months are drawn together until a typical point expects this many claims.
CLAIMS_A_POINT, MOST_POINTS = 40, 100
_WHY = {
    "reason": Public(
        f"{LATE}, {unusual.UNEXPOSED}, {unusual.ONE_OFF}, or {BY_THE_STUDY} if the study names it"
    ),
    "left_out": Public("Whether it is kept out of the advice"),
}
UNUSUAL = Table("Periods that are unusual, or that the study leaves out", BAND | _WHY | ACTUAL_TO_EXPECTED)
MONTHS = Table("The claims through calendar time", BAND | ACTUAL_TO_EXPECTED, band=("from", "to"))


@dataclass(frozen=True)
class Periods(Answer):
    """With no basis, the claims expected are those of the book's usual rates."""

    incomplete_months: Annotated[int, Public("The last months, whose claims are not all reported yet")]
    drift: Annotated[float, Private("The level of the last twelve months kept, over that of them all")]
    latest_fall: Annotated[
        float,
        Estimate("How far those months are below the twelve before, or 0 if little", of=BOOK, step=0.05),
    ]
    fall_in_doubt: Annotated[
        bool, Public("The level has drifted down, but claims not yet known could be why")
    ]
    unusual_periods: Annotated[pd.DataFrame, UNUSUAL]
    months: Annotated[pd.DataFrame, MONTHS]


def has_drifted(periods: Periods | None) -> bool:
    return periods is not None and abs(periods.drift - 1) > WORTH_CHANGING


def left_out(periods: Periods | None, faulty_only: bool = False) -> spells.Periods:
    """The ranges of calendar time that the advice ignores, or only those whose data is incomplete."""
    if periods is None:
        return []
    rows = periods.unusual_periods[periods.unusual_periods["left_out"]]
    last = periods.months["to"].iloc[-1]
    if faulty_only:
        rows = rows[(rows["reason"] == LATE) | (rows["to"] >= last)]
    # The few policies that lie beyond the last month go with it.
    return [(low, high if high < last else np.inf) for low, high in zip(rows["from"], rows["to"])]


def review_periods(scope: Scope, book: Expected | None) -> Periods | None:
    if (edges := scope.month_edges) is None:
        return None
    series, stated = _monthly(scope, book, edges[1:-1]), scope.experience.left_out
    patterns = unusual.find_patterns(series)
    rows = [(edges[p.first], edges[p.last], p.kind, stated is None) for p in patterns]
    rows += [
        (low, high, BY_THE_STUDY, True) for low, high in stated or [] if low < edges[-1] and high > edges[0]
    ]
    table = pd.DataFrame(rows, columns=[*BAND, *_WHY]).astype({"from": float, "to": float, "left_out": bool})
    middles = (edges[1:] + edges[:-1]) / 2
    inside = (table[["from"]].to_numpy() < middles) & (middles < table[["to"]].to_numpy())
    kept = series.without(inside[table["left_out"]].any(axis=0))
    if stated:
        # What the study has left out already needs no further word.
        table = table[table["left_out"] | (inside @ kept.expected > inside @ series.expected / 4)]
        inside = inside[table.index]
    usual = 1.0 if book or not kept.claims.any() else kept.claims.sum() / kept.expected.sum()
    incomplete = sum(p.last - p.first for p in patterns if p.kind == LATE)
    drift, fall = unusual.drift(kept), unusual.latest_fall(kept)
    return Periods(
        incomplete_months=incomplete,
        drift=drift,
        latest_fall=fall,
        fall_in_doubt=drift < 1 - WORTH_CHANGING and (fall > 0 or incomplete >= LONG_DELAY),
        unusual_periods=UNUSUAL.worked(
            table.assign(claims=inside @ series.claims, expected=usual * inside @ series.expected)
        ),
        months=MONTHS.worked(_points(edges, series.claims, usual * series.expected)),
    )


def _monthly(scope: Scope, book: Expected | None, cuts: np.ndarray) -> Series:
    if book:
        totals = book.tabulate({"calendar": cuts})
        return Series(totals.claims[0], totals.expected[0])
    # Each month is set against the crude rates by duration and age, so that their mix is no pattern.
    claimed = scope.spells.claims
    # The days round each percentile of duration are a band of their own, in case claims heap there.
    durations = np.quantile(claimed.stop, np.arange(1, 100) / 100, method="nearest")
    mix = {"duration": np.unique([durations - 2 * DRIFT, durations + 2 * DRIFT])}
    if "age" in claimed.origin:
        mix["age"] = np.unique(np.quantile(claimed.ends(["age"]), np.arange(1, 8) / 8).round())
    counts = tabulate(scope.spells, mix | {"calendar": cuts})
    claims, exposure = (values.reshape(-1, len(cuts) + 1) for values in (counts.claims, counts.exposure))
    return Series(
        claims.sum(axis=0), np.nan_to_num(divide(claims.sum(axis=1), exposure.sum(axis=1))) @ exposure
    )


def _points(edges: np.ndarray, claims: np.ndarray, expected: np.ndarray) -> pd.DataFrame:
    """By month, quarter, half-year or year."""
    fewest = max(CLAIMS_A_POINT / max(np.median(expected), 1e-9), len(claims) / MOST_POINTS)
    months = next((size for size in (1, 3, 6) if size >= fewest), 12)
    table = pd.DataFrame({"from": edges[:-1], "to": edges[1:], "claims": claims, "expected": expected})
    points = table.groupby(np.round(edges[:-1] * 12) // months)
    return points.agg({"from": "min", "to": "max", "claims": "sum", "expected": "sum"})
