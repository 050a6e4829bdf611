"""Finds the regions that stand out from their surroundings, and measures them."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from analysis.arithmetic import divide
from analysis.binning.axes import Axis, fit_axes, monthly_heap
from analysis.binning.candidates import HOLDS, Examined, Ranges, candidates_in, examine, held_out_chance
from analysis.binning.columns import RANGES, RATE, bounds
from analysis.binning.grid import tabulate
from analysis.binning.poisson import deviance
from analysis.binning.scan import Fit
from analysis.binning.scope import Scope
from analysis.binning.spells import Spells
from analysis.binning.trends import Trend, fit_trend
from analysis.parallel import fit_each
from analysis.results import Answer
from schemas.roles import BOOK, Count, Estimate, Public, Table

# The chance, over all candidates together, of confirming one that is not there.
FALSE_ALARM = 0.01
# With fewer claims than this, half the policies can miss a feature, so each half takes a turn at searching.
PLENTY = 50_000
FEATURES = {
    "direction": Public("High or low"),
    "factor": Public("The factor along which it was found"),
    **RANGES,
    **RATE,
    **bounds("exposure"),
    "surrounding_rate": Estimate("The rate that the trend implies there"),
    "excess_claims": Estimate("Claims beyond those of that rate", step=5),
    "unit_claims": Count("Claims in the whole years round it"),
    "unit_rate": Estimate("Their rate"),
    "chance": Estimate("The chance of such a difference on held-out policies", of=BOOK),
    "periods": Public("The calendar periods in which it was tested"),
    "verdict": Public("Whether it holds, or why not"),
}
TRENDS = Table("The trend along each factor", {}, others=Public("Its shape, or a fitted place or rate"))


@dataclass(frozen=True)
class Standouts(Answer):
    heaped: Annotated[list[str], Public("The factors in which claims heap at one point of each month")]
    features: Annotated[pd.DataFrame, Table("The regions that stand out and hold up", FEATURES)]
    candidates: Annotated[pd.DataFrame, Table("Every region that was tested", FEATURES)]
    trends: Annotated[pd.DataFrame, TRENDS]


def find_standouts(scope: Scope) -> Standouts:
    candidates, trends = find_features(scope.spells, scope.ranges, scope.settings.seed)
    heaped = [f for f in scope.factors if monthly_heap(scope.spells.claims.ends([f])[:, 0]) is not None]
    features = candidates[candidates["verdict"] == HOLDS].drop(columns="verdict")
    return Standouts(heaped, features, candidates, trends)


def _measure(spells: Spells, ranges: Ranges, box: Ranges, expected: float) -> dict[str, float]:
    def totals(limits: Ranges) -> tuple[np.ndarray, np.ndarray]:
        # A range that reaches the limit of the bulk takes in the few policies beyond it.
        cuts = {
            f: np.array([a if a > ranges[f][0] else -1e9, b if b < ranges[f][1] else 1e9])
            for f, (a, b) in limits.items()
        }
        counts, middle = tabulate(spells, cuts), [3 ** len(cuts) // 2]
        return counts.claims.ravel()[middle], counts.exposure.ravel()[middle]

    claims, exposure = totals(box)
    yearly = totals(
        {factor: (np.floor(low + 1e-6), np.ceil(high - 1e-6)) for factor, (low, high) in box.items()}
    )
    return {
        "claims": int(claims[0]),
        "exposure": exposure[0],
        "surrounding_rate": divide(np.array([expected]), exposure)[0],
        "excess_claims": claims[0] - expected,
        "unit_rate": divide(*yearly)[0],
        "unit_claims": int(yearly[0][0]),
    }


def find_features(spells: Spells, ranges: Ranges, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every candidate with its verdict, strongest first; and each factor's trend."""
    halves = [spells.folds(2, seed)]
    halves += [1 - halves[0]] if len(spells.claims) < PLENTY else []
    searches = fit_each(lambda half: fit_axes(spells, half, ranges), halves)
    candidates = [
        (half, c)
        for half, axes in zip(halves, searches)
        for axis, fit in axes.values()
        for c in candidates_in(axis, fit)
    ]
    threshold = FALSE_ALARM / max(len(candidates), 1)
    examined = [examine(spells, half, ranges, candidate, threshold) for half, candidate in candidates]

    def trend_along(axis: Axis, fit: Fit) -> Trend:
        listed = [
            each.candidate.limits
            for each in examined
            if each.verdict == HOLDS and each.candidate.axis.factor == axis.factor
        ]
        wide = [
            (run, effect) for run, effect in zip(fit.runs, fit.effects) if not fit.profile.is_narrow(*run)
        ]
        steps = [run for run, effect in wide if held_out_chance(axis, fit, [run], run, effect) <= threshold]
        return fit_trend(axis, listed, steps)

    def row(found: Examined) -> dict[str, Any]:
        candidate, expected = found.candidate, found.expected
        if expected is None:
            expected = (trend_along(candidate.axis, candidate.fit).rate * candidate.axis.profile().exposure)[
                candidate.cells
            ].sum()
        ends = {
            f"{factor}_{end}": at
            for factor, pair in (ranges | found.box).items()
            for end, at in zip(("from", "to"), pair)
        }
        place = {"direction": "high" if candidate.sign > 0 else "low", "factor": candidate.axis.factor} | ends
        tests = {"chance": found.chance, "periods": found.periods, "verdict": found.verdict}
        return place | _measure(spells, ranges, found.box, expected) | tests

    columns = [name for name in FEATURES if name not in RANGES or name.split("_")[0] in ranges]
    table = Table("", FEATURES).worked(pd.DataFrame(map(row, examined), columns=columns))
    failed, excess = table["verdict"] != HOLDS, table["excess_claims"].to_numpy(float)
    table["strength"] = deviance(table["claims"].to_numpy(float), table["claims"].to_numpy(float) - excess)
    table = table.assign(failed=failed).iloc[np.lexsort([-np.abs(excess), failed])]
    table = table[~_found_twice(table, list(ranges))].sort_values(
        ["failed", "strength"], ascending=[True, False]
    )
    trends = pd.DataFrame([trend_along(axis, fit).describe() for axis, fit in searches[0].values()])
    return table[columns].reset_index(drop=True), trends


def _found_twice(table: pd.DataFrame, factors: list[str]) -> np.ndarray:
    """Both halves can find one feature, and a patch shows along two factors. The first sighting stays."""
    low, high = (table[[f"{factor}_{end}" for factor in factors]].to_numpy(float) for end in ("from", "to"))
    overlap = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0)
    shared = (overlap / np.maximum(high - low, 1e-9)[:, None]).min(axis=2)
    same_way, same_factor = (
        table[name].to_numpy()[:, None] == table[name].to_numpy() for name in ("direction", "factor")
    )
    within = same_way & (shared > np.where(same_factor, 0, 0.5))
    return np.asarray(np.tril(within | within.T, -1).any(axis=1))
