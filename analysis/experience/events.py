"""The model by month, age and duration, whose terms are seasons, swings, one-offs and missing reports."""

from itertools import product

import numpy as np
from scipy.special import chdtri

from analysis.experience.cells import Cells
from analysis.experience.model import Family, Fit, Model, Term, best_fit, shared_out
from analysis.experience.shapes import BEND, STEP, TREND, Shapes, scaled

LATE, ONE_OFF, SEASON, SWING, SURVIVORS = "late", "one-off", "season", "swing", "survivors"
# A passing event, or a delay that looks like a step, lasts this many years at most.
PASSING_YEARS = 2
# One-offs take up at most this share of a study. More than that are its swings.
MOST_PASSING = 0.4
# Unreported deaths are looked for from this age.
GREAT_AGE = 85
# Shares of the false-alarm rate. Seasons, ages and durations become no factors here, so each has all of it.
# Swings only replace events that were found, so their share adds no false alarm.
_SHARES = {
    LATE: 0.35,
    "slow": 0.05,
    ONE_OFF: 0.3,
    "part": 0.1,
    "lasting": 0.2,
    SWING: 0.05,
    SEASON: 1,
    SURVIVORS: 1,
    "age": 1,
    "duration": 1,
}
_HALVED = float(np.log(0.5))
# In months.
_SHORT_DELAYS, _LONG_DELAYS = np.geomspace(0.4, 5, 12), np.geomspace(6, 12 * PASSING_YEARS, 7)
# The sizes of swing that are tried, as standard deviations of the log rate.
_SWING_SIZES = (0.025, 0.05, 0.1, 0.2, 0.4)
_MOST_WAVES = 40


def find_events(cells: Cells, is_mortality: bool, false_alarm: float) -> list[tuple[Term, float]]:
    """Each term, with its log effect."""
    if not cells.sums["claims"].any():
        return []
    shapes, offered, slow, scatter = {name: Shapes.of(cells, name) for name in cells.directions}, [], [], 1.0
    if age := shapes.get("age"):
        offered += [Family("age", TREND, "age", each) for each in (age.bends(), age.steps())]
        if is_mortality:
            offered.append(Family(SURVIVORS, SURVIVORS, "age", _never_reported(cells, age), highest=_HALVED))
    if years := shapes.pop("duration", None):
        shocks = years.steps(), years.spikes(PASSING_YEARS, len(years.weight))
        offered += [Family("duration", TREND, "duration", each) for each in shocks]
    if (months := shapes.get("calendar")) and (used := np.flatnonzero(months.weight > 1e-9)).size >= 6:
        width, scatter = np.ptp(months.centres) / (len(months.centres) - 1), _scatter(cells)
        longest = int(min(PASSING_YEARS / width + 0.5, MOST_PASSING * len(used)))
        # A one-off must be seen to end. A change that comes earlier than it could last is one too.
        one_offs, later = months.spikes(longest, used[-1] - 2), months.edges[months.edges > used[0] + longest]
        offered += [
            Family(SEASON, SEASON, "calendar", _seasons(months.centres, width)),
            Family(LATE, LATE, "calendar", _not_yet_reported(months, _SHORT_DELAYS), highest=_HALVED),
            Family(ONE_OFF, ONE_OFF, "calendar", one_offs),
            Family("lasting", STEP, "calendar", months.steps(later)),
            Family("lasting", BEND, "calendar", months.bends(later)),
        ]
        offered += [Family("part", ONE_OFF, "calendar", one_offs, "age", age.broad()[1:])] if age else []
        slow = [Family("slow", LATE, "calendar", _not_yet_reported(months, _LONG_DELAYS), highest=_HALVED)]
    model, penalty = Model(cells, 3, scatter), chdtri(1, false_alarm)

    def search(offered: list[Family], given: list[Term]) -> Fit:
        families = shared_out(false_alarm, _SHARES, offered)
        return model.search(lambda _: (families, []), given)

    lines = [Term(TREND, {name: line}, penalty) for name in shapes for line in shapes[name].trends()]
    undated = [line for line in lines if "calendar" not in line.parts]
    # A steady fall and a long delay can each pass for the other, so each has a search of its own.
    fit = best_fit([search(offered, lines), search(offered + slow, undated)])
    if months and any(term.kind in (ONE_OFF, STEP, BEND) for term in fit.terms):
        # An event or a drift must stand out from any swings. Lapses often have them, and deaths seldom do.
        doubt = chdtri(1, false_alarm * _SHARES[SWING]) if is_mortality else 0
        swings = _swings(months, scatter, doubt)
        start = best_fit(model.fit([*each, *trends]) for each in swings for trends in (undated, lines))
        events = [term for term in fit.terms if term not in lines]
        beside = [term for term in model.search(lambda _: ([], events), start.terms).terms if not term.spread]
        swinging = best_fit(model.fit([*each, *beside]) for each in swings)
        passing = np.any([term.parts["calendar"] for term in fit.terms if term.kind == ONE_OFF], axis=0)
        fit = swinging if passing.mean() > MOST_PASSING else best_fit([fit, swinging])
    return list(zip(fit.terms, fit.coefficients[1:]))


def _swings(months: Shapes, scatter: float, penalty: float) -> list[list[Term]]:
    """For each size: the main waves of a level that wanders, with a correlation of 1/e after a year.

    They are random effects, and together pay for their freedom as in Laplace's method.
    """
    dates, options = months.centres, []
    variances, waves = np.linalg.eigh(np.exp(-np.abs(dates - dates[:, None])))
    waves = (waves * np.sqrt(variances)).T[-min(round(2 * np.ptp(dates)) + 1, _MOST_WAVES) :]
    information = (waves * months.weight / scatter) @ waves.T
    for size in _SWING_SIZES:
        total = penalty + np.linalg.slogdet(np.eye(len(waves)) + size**2 * information)[1]
        options.append([Term(SWING, {"calendar": wave}, total / len(waves), size) for wave in waves])
    return options


def _scatter(cells: Cells) -> float:
    """How far one month's claims vary from the next's, over what chance explains. Events hardly move it."""
    sums = cells.along("calendar", ["lives", "expected_lives"]).query("expected_lives > 0")
    claims, expected = sums["lives"].to_numpy(), sums["expected_lives"].to_numpy()
    # The roots of Poisson counts have a variance of 1/4, so the median gap between two is 0.477.
    gaps = np.abs(np.diff(np.sqrt(claims) - np.sqrt(expected * claims.sum() / expected.sum())))
    scatter = (np.median(gaps) / 0.477) ** 2
    return float(scatter) if scatter > 1 + 6 / np.sqrt(len(gaps)) else 1.0


def _seasons(centres: np.ndarray, width: float) -> np.ndarray:
    """A wave with its crest in each month, and each month alone."""
    if np.ptp(centres) < PASSING_YEARS or width > 0.1:
        return np.empty((0, len(centres)))
    month, each = np.floor(centres % 1 * 12), np.arange(12)[:, None]
    return scaled(np.vstack([np.cos((month - each[:6]) * np.pi / 6), month == each]))


def _not_yet_reported(months: Shapes, typical: np.ndarray) -> np.ndarray:
    """Minus the log of the share of claims that is known, for some `typical` delays, even or sharp."""
    last = np.flatnonzero(months.weight > 1e-9)[-1]
    ago, delays = (last + 0.5 - np.arange(len(months.weight))).clip(0.5), product(typical, (1, 2, 6))
    known = np.array([-np.expm1(-((ago / delay) ** sharpness)) for delay, sharpness in delays])
    # The first quarter of the study at least must be complete, or there is nothing to compare with.
    return scaled(-np.log(known[known[:, last // 4] > 0.95].clip(0.02)))


def _never_reported(cells: Cells, age: Shapes) -> np.ndarray:
    """Minus the log of the share that is really alive. The dead who stay on file outlast the rest."""
    above = cells.along("age", ["expected_lives"])["expected_lives"][::-1].cumsum()[::-1].to_numpy()
    ages = age.centres.clip(max=age.centres[above >= min(3, above[0])][-1])
    curves = [np.logaddexp(0, (ages - half) / years) for half in range(90, 113, 2) for years in (3, 4.5, 6)]
    return scaled(np.minimum(curves, 3) * (ages[-1] > GREAT_AGE + 5))
