"""Which data says nothing of the years ahead? Late reports, one-off periods, and lives who never die.

What the events show to be faulty or passing is set aside.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.bins.columns import ACTUAL_TO_EXPECTED, BAND
from analysis.bins.grid import tabulate, unit_edges
from analysis.bins.spells import DRIFT, Stretches
from analysis.experience.cells import Cells, tabulate_cells
from analysis.experience.events import (
    GREAT_AGE,
    LATE,
    MOST_PASSING,
    ONE_OFF,
    PASSING_YEARS,
    SEASON,
    SURVIVORS,
    SWING,
    find_events,
)
from analysis.experience.graduation.reading import NOTABLE
from analysis.experience.model import Term
from analysis.experience.shapes import BEND, STEP
from analysis.experience.walk import ALL_ONES, Walk
from analysis.inputs.policies.rate_table import RateTable
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import Public, Table

FALL, RISE, UNEXPOSED = "fall", "rise", "unexposed"
BY_THE_STUDY = "leave_out"
# Mortality may not fall with age from this one.
OLD_AGE = 70
_MOST_MONTHS, _MOST_POINTS, _CLAIMS_A_POINT = 240, 100, 40

# Its start and end, and the reason.
Period = tuple[float, float, str]

_WHY = {
    "reason": Public(
        f"{LATE}, {FALL}, {RISE}, {UNEXPOSED}, {ONE_OFF}, or {BY_THE_STUDY} if the study names it"
    ),
    "left_out": Public("Whether it is kept out of the advice"),
}
UNUSUAL = Table("Periods that are unusual, or that the study leaves out", BAND | _WHY | ACTUAL_TO_EXPECTED)
MONTHS = Table("The claims through calendar time", BAND | ACTUAL_TO_EXPECTED, band=("from", "to"))
AGES = Table(
    "The ages at which half the lives seem to be dead",
    {"from": BAND["from"]} | ACTUAL_TO_EXPECTED,
)


@dataclass(frozen=True)
class Periods(Answer):
    """With no basis, the claims expected are those of the book's usual rates."""

    incomplete_months: Annotated[int, Public("The last months, whose claims are not all reported yet")]
    fall_in_doubt: Annotated[bool, Public("Claims have fallen, but a long delay could be why")]
    swing: Annotated[float, Public("The typical share by which claims wander from their average, or 0")]
    unusual_periods: Annotated[pd.DataFrame, UNUSUAL]
    months: Annotated[pd.DataFrame, MONTHS]


@dataclass(frozen=True)
class Survivors(Answer):
    doubtful_age: Annotated[float, Public("From this age too few die to be believed, so it is set aside")]
    doubtful_ages: Annotated[pd.DataFrame, AGES]


@dataclass(frozen=True)
class Screening:
    periods: Periods | None
    survivors: Survivors | None
    # Whether the rate rises steeply with age, as mortality does.
    is_mortality: bool
    # The dates at which the level changed for good.
    changes: list[float]
    # Each month's season and swing, which the review expects.
    season: RateTable = ALL_ONES
    # The variance that swings give to the level of the whole study, however many claims it has.
    swing_variance: float = 0.0

    @property
    def doubts_a_fall(self) -> bool:
        """A study that lists its own periods has settled the doubt."""
        periods = self.periods
        return bool(periods and periods.fall_in_doubt and periods.unusual_periods["left_out"].all())

    def set_aside(self, faulty_only: bool = False) -> dict[str, Stretches]:
        """By factor. A one-off or a rise is not faulty: it did happen."""
        found = {"age": [(self.survivors.doubtful_age, np.inf)]} if self.survivors else {}
        if self.periods:
            rows, end = self.periods.unusual_periods.query("left_out"), self.periods.months["to"].iloc[-1]
            rows = rows[(rows["to"] >= end) & (rows["reason"] != RISE)] if faulty_only else rows
            # The few policies that lie beyond the last month go with it.
            found["calendar"] = list(zip(rows["from"], rows["to"].mask(rows["to"] >= end, np.inf)))
        return found


def within(places: np.ndarray, stretches: Stretches) -> np.ndarray:
    """For bands, given by a place just inside each."""
    return np.any([np.zeros(len(places), bool), *((a < places) & (places < b) for a, b in stretches)], axis=0)


def screen(walk: Walk, basis: RateTable | None) -> Screening:
    scope, stated, edges = walk.scope, walk.scope.experience.left_out, {}
    if (months := scope.month_edges) is not None:
        months = np.append(months[: -1 : -(-len(months) // _MOST_MONTHS)], months[-1])
        edges["calendar"] = months[:-1]
        # Many policies can reach a shock together, which the usual rates would have, and a basis may lack.
        # If all were sold in one month, it cannot be told from an event.
        if basis and np.ptp(scope.spells.origin["calendar"]) > 1 / 12:
            edges["duration"] = unit_edges(scope.spells, "duration")
    if "age" in scope.spells.origin:
        years = unit_edges(scope.spells, "age")
        edges["age"] = years[(years >= GREAT_AGE) | (years % 5 == 0) | (years == years[0])]
    if not edges:
        return Screening(None, None, False, [])
    rates = basis or _usual_rates(walk)
    every = tabulate_cells(walk, rates, edges, fixed=False)
    cells = every = every.where(every.covered)
    found: list[Period] = []
    if months is not None:
        found = [
            (low, high, BY_THE_STUDY) for low, high in stated or [] if low < months[-1] and high > months[0]
        ]
        found += _unexposed(every.along("calendar"), months)
        middles = (months[1:] + months[:-1]) / 2
        cells = every.where(~within(middles, [each[:2] for each in found])[every.bands["calendar"]])
    is_mortality = "age" in edges and _rises_with_age(every.along("age"))
    terms = find_events(cells, is_mortality, scope.settings.false_alarm)
    survivors = _survivors(walk, every, terms)
    if months is None:
        return Screening(None, survivors, is_mortality, [])
    passing, changes = _read_periods(terms, months, cells.along("calendar"), scope.settings.materiality)
    passing = _not_from_the_mix(walk, rates, passing) if passing else []
    # A study that keeps a fall or a rise in takes it to be lasting.
    changes += [low for low, _, reason in passing if reason in (FALL, RISE) and stated is not None]
    periods = _periods(walk, every, months, found + passing, _effect(terms, SWING, "calendar").std())
    waves = [term for term, _ in terms if term.kind == SWING]
    variance = sum((wave.spread * wave.parts["calendar"].mean()) ** 2 for wave in waves)
    return Screening(periods, survivors, is_mortality, changes, _usual_months(terms, months), variance)


def _effect(terms: list[tuple[Term, float]], kind: str, direction: str) -> np.ndarray:
    """Of the terms of one kind, on the log rate in each band. With none, it is a single 0."""
    effects = [size * term.parts[direction] for term, size in terms if term.kind == kind]
    return np.asarray(sum(effects, np.zeros(1)))


def _usual_months(terms: list[tuple[Term, float]], months: np.ndarray) -> RateTable:
    """Each month's season and swing, over their mean. Without it, they would pass for a cohort or a drift."""
    factors = np.exp(_effect(terms, SEASON, "calendar") + _effect(terms, SWING, "calendar"))
    if len(factors) == 1:
        return ALL_ONES
    factors /= factors[: len(factors) // 12 * 12 or None].mean()
    return RateTable(pd.DataFrame({"calendar": [0, *months[1:-1]], "factor": factors}), "factor")


def _survivors(walk: Walk, cells: Cells, terms: list[tuple[Term, float]]) -> Survivors | None:
    scope = walk.scope
    missing = -np.expm1(_effect(terms, SURVIVORS, "age"))
    if not np.any(missing):
        return None
    # Deaths that are never reported lower the level at every age too, so half the materiality is enough.
    ages, plain = cells.directions["age"].edges, missing >= min(0.5, missing.max())
    oldest = max(ages[plain | (missing > scope.settings.materiality / 2)].min(), GREAT_AGE)
    sums = cells.along("age")[plain].sum().to_frame().T
    sums = AGES.worked(sums.assign(**{"from": ages[plain].min()}, variance_ratio=scope.variance_ratio))
    return Survivors(oldest, sums.filter(AGES.columns if scope.experience.basis else ["from"]))


def _usual_rates(walk: Walk) -> RateTable:
    """Crude rates by duration. The days round each percentile are a band, in case claims heap there."""
    spells = walk.scope.spells
    durations = np.quantile(spells.claims.stop, np.arange(1, 100) / 100, method="nearest")
    durations = durations[:: max(1, 1000 // len(spells.claims))]
    cuts = np.unique([durations - 2 * DRIFT, durations + 2 * DRIFT])
    cuts = cuts[cuts > 0]
    counts = tabulate(spells, {"duration": cuts})
    rates = (counts.claims[0] + 1e-6) / (counts.exposure[0] + 1e-6)
    return RateTable(pd.DataFrame({"duration": np.append(0, cuts), "rate": rates}), "rate")


def _rises_with_age(ages: pd.DataFrame) -> bool:
    older = ages["claims"].cumsum() - ages["claims"] / 2 > ages["claims"].sum() / 2
    young, old = ages[~older].sum(), ages[older].sum()
    return bool(old["claims"] * young["exposure"] > 1.5 * young["claims"] * old["exposure"])


def _unexposed(sums: pd.DataFrame, months: np.ndarray) -> list[Period]:
    """Claims can be recorded for months after the policies in force were last seen.

    Those months expect under a fifth of the claims of the year before, and have five times what they expect.
    """
    claims, expected = sums["claims"].to_numpy(), sums["expected"].to_numpy()
    for end in range(max(len(claims) - 12 * PASSING_YEARS, 6), len(claims)):
        before = slice(max(end - 12, 0), end)
        level = claims[before].sum() / max(expected[before].sum(), 1e-9)
        collapsed = 5 * expected[end:].max() < expected[before].mean()
        if collapsed and claims[end:].sum() >= max(5 * level * expected[end:].sum(), 10):
            return [(months[end], months[-1], UNEXPOSED)]
    return []


def _read_periods(
    terms: list[tuple[Term, float]], months: np.ndarray, sums: pd.DataFrame, materiality: float
) -> tuple[list[Period], list[float]]:
    """The periods that are to be set aside, and the dates of lasting steps."""
    changes, reasons, enough = [], np.full(len(months) - 1, "", object), -np.log1p(-materiality)
    for term, effect in sorted(terms, key=lambda each: each[0].kind != ONE_OFF):
        shape = term.parts.get("calendar", np.zeros(len(reasons)))
        # A bend starts gently, so its first quarter may come earlier.
        recent = shape[-1] > 0 and months[np.argmax(shape > 0.25)] >= months[-1] - PASSING_YEARS
        if term.kind == ONE_OFF and abs(effect) > np.log(NOTABLE):
            if _stands_out(sums, np.flatnonzero(shape), effect):
                reasons[shape > 0] = ONE_OFF
        elif term.kind == LATE:
            reasons[(-effect * shape > enough) & (np.arange(len(shape)) >= len(shape) // 4)] = LATE
        elif term.kind in (STEP, BEND) and recent and not -enough <= effect <= np.log(NOTABLE):
            # A fall could be a delay, and a rise could be a one-off that has yet to end.
            reasons[(shape > 0) & (reasons != LATE)] = FALL if effect < 0 else RISE
        elif term.kind == STEP:
            changes.append(float(months[1 + np.diff(shape).nonzero()[0][0]]))
    if np.mean(reasons == ONE_OFF) > MOST_PASSING:
        reasons[reasons == ONE_OFF] = ""
    turns = np.flatnonzero(np.r_[True, reasons[1:] != reasons[:-1], True])
    return [(months[a], months[b], reasons[a]) for a, b in zip(turns, turns[1:]) if reasons[a]], changes


def _stands_out(sums: pd.DataFrame, months: np.ndarray, effect: float) -> bool:
    """A one-off differs the same way from what came before and after. Otherwise it is part of a slope."""
    inside, length = sums.iloc[months].sum(), max(len(months), 12)
    before, after = sums[: months[0]].tail(length).sum(), sums[months[-1] + 1 :].head(length).sum()
    level = inside["claims"] / max(inside["expected"], 1e-9)
    return all(effect * (level * side["expected"] - side["claims"]) >= 0 for side in (before, after))


def _not_from_the_mix(walk: Walk, rates: RateTable, periods: list[Period]) -> list[Period]:
    """A new block of business can move the whole book's level. An event shows among like policies too."""
    stretches = [period[:2] for period in periods]
    cells = tabulate_cells(walk, rates, {"calendar": np.union1d(-np.inf, stretches)})
    cells = cells.where(cells.covered)
    # One direction at a time. In strata of a few policies, each claim would bias the later exposure.
    splits = [bands for name, bands in cells.bands.items() if name != "calendar"]
    dates, sums = cells.lower_edges("calendar") + 1e-6, cells.sums[["lives", "expected_lives"]]

    def ratio(period: Period, strata: np.ndarray, borrowed: float) -> float:
        """Mantel and Haenszel's, against the usual months, with one claim's worth of the `borrowed` ratio."""
        sides = within(dates, [period[:2]]), ~within(dates, stretches)
        then, usual = (sums.mul(side, axis=0).groupby(strata).sum() for side in sides)
        share = divide(then["expected_lives"], (then + usual)["expected_lives"], 0)
        return float((then["lives"] @ (1 - share) + borrowed) / (usual["lives"] @ share + 1))

    def is_mix(period: Period) -> bool:
        overall = ratio(period, np.zeros(len(sums)), 1)
        among_like = np.log([ratio(period, strata, overall) for strata in splits])
        explained = (np.log(overall) - among_like) * np.sign(overall - 1)
        return bool((explained > max(abs(np.log(overall)) / 2, walk.scope.settings.materiality)).any())

    return [period for period in periods if not is_mix(period)]


def _periods(walk: Walk, cells: Cells, months: np.ndarray, found: list[Period], swing: float) -> Periods:
    scope, sums = walk.scope, cells.along("calendar", ["claimants", "claims", "expected"])
    table = pd.DataFrame(sorted(found), columns=[*BAND, "reason"]).astype(dict.fromkeys(BAND, float))
    table["left_out"] = (table["reason"] == BY_THE_STUDY) | (scope.experience.left_out is None)
    middles = (months[1:] + months[:-1]) / 2
    inside = (table[["from"]].to_numpy() < middles) & (middles < table[["to"]].to_numpy())
    if not scope.experience.basis and (kept := sums[~inside[table["left_out"]].any(axis=0)].sum())["claims"]:
        sums["expected"] *= kept["claims"] / kept["expected"]
    table[list(sums)] = inside @ sums.to_numpy()
    late = table[table["reason"] == LATE]
    incomplete = round(12 * (late["to"] - late["from"]).sum())
    # Months are drawn together into quarters, half-years or years until a point has enough claims.
    fewest = max(_CLAIMS_A_POINT / max(sums["expected"].median(), 1e-9), len(sums) / _MOST_POINTS)
    size = next((size for size in (1, 3, 6) if size >= fewest), 12)
    points = sums.assign(**{"from": months[:-1], "to": months[1:]}).groupby(
        np.round(months[:-1] * 12) // size
    )
    drawn = points.agg({"from": "min", "to": "max", **dict.fromkeys(sums, "sum")})
    return Periods(
        incomplete_months=incomplete,
        fall_in_doubt=incomplete > 12 * PASSING_YEARS or FALL in set(table["reason"]),
        swing=round(swing, 2) if swing >= scope.settings.materiality else 0.0,
        unusual_periods=UNUSUAL.worked(table.assign(variance_ratio=scope.variance_ratio)),
        months=MONTHS.worked(drawn.assign(variance_ratio=scope.variance_ratio)),
    )
