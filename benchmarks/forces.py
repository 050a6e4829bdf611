"""Simulated books of policies whose true force is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.bins.heaps import find_heaps
from analysis.bins.spells import Spells
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.graduate import Graduation
from analysis.simulate.policies import Force, spike_and_dip
from schemas.binning import FALSE_ALARM

FACTORS = ("age", "duration", "calendar")


@dataclass(frozen=True)
class Shape:
    force: Force
    # At least the highest force.
    ceiling: float = 0.31
    policies: int = 5000
    issue_ages: tuple[float, float] = (18, 65)
    durations: tuple[float, float] = (4, 7)
    issue_years: tuple[float, float] = (2012, 2018)
    factors: tuple[str, ...] = ("age", "duration")
    # The features to find: direction, factor and position.
    features: tuple[tuple[str, str, float], ...] = ()

    def simulate(self, seed: int) -> Spells:
        """By thinning: events are proposed at the ceiling rate, and kept in proportion to the force."""
        random, size, (start, end) = np.random.default_rng(seed), self.policies, self.durations
        age, issued = random.uniform(*self.issue_ages, size), random.uniform(*self.issue_years, size)
        clock, claim = np.full(size, float(start)), np.zeros(size, bool)
        while len(live := np.flatnonzero(~claim & (clock < end))):
            clock[live] = now = clock[live] + random.exponential(1 / self.ceiling, len(live))
            force = np.where(now < end, self.force(age[live] + now, now, issued[live] + now), 0)
            if force.max() > self.ceiling:
                raise ValueError(f"The force reaches {force.max():.3f}, above its ceiling.")
            claim[live] = random.random(len(live)) * self.ceiling < force
        spells = {"start": float(start), "stop": np.minimum(clock, end), "life": np.arange(size)}
        return Spells.from_frame(pd.DataFrame({"age": age, "calendar": issued, "claim": claim} | spells))

    def moments(self, spells: Spells, count: int = 50_000) -> tuple[pd.DataFrame, np.ndarray]:
        """Points spread evenly through the exposure, and the true force at each."""
        random, years = np.random.default_rng(0), spells.stop - spells.start
        rows = random.choice(len(spells), count, p=years / years.sum())
        duration = spells.start[rows] + random.random(count) * years[rows]
        points = pd.DataFrame({factor: spells.origin[factor][rows] + duration for factor in FACTORS})
        return points, self.force(*points.to_numpy().T) * np.ones(count)


def joined(books: dict[str, Spells], by: str) -> tuple[Spells, pd.DataFrame]:
    """Several books as one, each a level of a `by` factor."""
    tables = [
        pd.DataFrame(book.origin | {"start": book.start, "stop": book.stop, "claim": book.claim, by: level})
        for level, book in books.items()
    ]
    table = pd.concat(tables, ignore_index=True)
    return Spells.from_frame(table.assign(life=table.index)), table[[by]].astype("category")


def graduated(
    spells: Spells, factors: tuple[str, ...] = ("age", "duration"), groups: pd.DataFrame | None = None
) -> Graduation:
    groups = pd.DataFrame(index=range(len(spells))) if groups is None else groups
    ranges = {factor: spells.bulk(factor, 11) for factor in factors}
    book = Book(spells, find_heaps(spells), groups, ranges, np.ones(len(spells)), seed=0, min_cell=11)
    return Graduation(book, FALSE_ALARM)


def typical_error(true: np.ndarray, fitted: np.ndarray) -> float:
    """In per cent, weighted by claims: the root of the Poisson deviance for each expected claim."""
    return float(100 * np.sqrt(2 * (true * np.log(true / fitted) + fitted - true).sum() / true.sum()))


def bell(x: np.ndarray, centre: float, width: float) -> np.ndarray:
    return np.exp(-(((x - centre) / width) ** 2))


def between(x: np.ndarray, low: float, high: float) -> np.ndarray:
    return (low < x) & (x <= high)


def _select(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    return (4e-4 + 2e-5 * np.exp(age / 10)) * (1 - 0.55 * np.exp(-duration / 3))


def _shock(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    shock = np.select([between(duration, 10, 10.25), between(duration, 10.25, 11)], [25, 2.5], 1)
    return 0.04 * (1 + 2 * np.exp(-duration / 2)) * np.exp(0.015 * (45 - age)) * shock


def _retirement(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    by_age = np.select([between(age, 60, 60.5), between(age, 65, 65.5), age > 55], [7.5, 10.5, 2.5], 1)
    return 0.05 * np.exp(-duration / 20) * by_age


def _epidemic(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    usual = 3e-5 * np.exp(0.095 * age - 0.015 * (calendar - 2018))
    return usual * np.where(age > 72, 1 + 1.5 * bell(calendar, 2020.3, 0.15), 1)


def _hump(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    return 0.002 * np.exp(0.06 * (age - 20)) + 0.006 * bell(np.log(age), np.log(24), 0.17)


def _wearing_off(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    since = np.abs(duration - 3.37)
    return 0.06 * np.exp(0.01 * (45 - age)) * (1 + 5 * (duration > 3.37) * (1 + since / 0.6) ** -3)


def _interaction(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    young = 1 / (1 + np.exp((age - 45) / 4))
    return young * (0.03 + 0.25 * np.exp(-duration / 2)) + (1 - young) * (0.02 + 0.008 * duration)


def _undulating(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    return 0.07 * np.exp(0.35 * np.sin(1.9 * duration) + 0.3 * np.cos(age / 5))


def _ramp(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    by_duration = np.interp(duration, [0, 4.6, 5.1, 6.3, 10], [0.02, 0.05, 0.22, 0.09, 0.07])
    return by_duration * np.where(age > 58.3, 1.4, 1)


_YEARS, _PAIR = (2014, 2017), (("high", "duration", 5.3), ("low", "duration", 5.7))
ARTICLE = Shape(spike_and_dip(), features=_PAIR)
# The books on which the rate is measured. The last five have shapes that no term of the model has.
RATES = {
    "Spike and dip (the article)": Shape(spike_and_dip(), issue_years=_YEARS),
    "Select mortality": Shape(_select, 0.13, 40_000, (30, 75), (0, 12), _YEARS),
    "Shock lapse": Shape(_shock, 1.3, 20_000, (25, 60), (0, 14), _YEARS),
    "Retirement ages": Shape(_retirement, 0.5, 15_000, (35, 62), (0, 10), _YEARS),
    "Epidemic among the old": Shape(_epidemic, 0.45, 40_000, (55, 85), (0, 8), _YEARS, ("age", "calendar")),
    "Accident hump": Shape(_hump, 0.03, 60_000, (15, 50), (0, 10), _YEARS),
    "Spike that wears off": Shape(_wearing_off, 0.46, 15_000, (25, 60), (0, 8), _YEARS),
    "Strong interaction": Shape(_interaction, 0.29, 15_000, (20, 65), (0, 10), _YEARS),
    "Undulating": Shape(_undulating, 0.14, 15_000, (25, 60), (0, 10), _YEARS),
    "Ramp and step": Shape(_ramp, 0.31, 12_000, (35, 65), (0, 10), _YEARS),
}


def _lapse_curve(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    by_year = np.array([0.1, 0.08, 0.06, *[0.05] * 6, 0.9, 0.35, 0.1])
    return by_year[np.minimum(duration, 11).astype(int)]


# The books on which the list of features is checked.
FEATURES = {
    "Spike at 5.3, dip at 5.7 (the article)": ARTICLE,
    "Spike at 4.4, dip at 6.3": Shape(
        spike_and_dip(4.4, 6.3), features=(("high", "duration", 4.4), ("low", "duration", 6.3))
    ),
    "Dip at 5.9, spike at 6.3": Shape(
        spike_and_dip(6.3, 5.9), features=(("high", "duration", 6.3), ("low", "duration", 5.9))
    ),
    "Spike at age 45": Shape(
        lambda a, d, c: 0.15 * (1 + bell(a, 45, 8**0.5)), features=(("high", "age", 45),)
    ),
    "Spike in mid-2020": Shape(
        lambda a, d, c: 0.15 * (1 + bell(c, 2020.4, 0.05**0.5)),
        factors=FACTORS,
        features=(("high", "calendar", 2020.4),),
    ),
    "Flat rate": Shape(lambda a, d, c: 0.15 + 0 * a),
    "Rising 9% a year of age": Shape(lambda a, d, c: 0.05 * np.exp(0.09 * (a - 45)), 0.6),
    "Makeham mortality, 100,000 lives": Shape(
        lambda a, d, c: 0.0007 + 0.002 * np.exp(0.1 * (a - 45)), 0.035, 100_000
    ),
    "Falling smoothly with duration": Shape(lambda a, d, c: 0.08 + 0.22 * np.exp(-(d - 4) / 0.7)),
    "A step at duration 5.5": Shape(lambda a, d, c: np.where(d > 5.5, 0.22, 0.11)),
    "A two-year select period, 20,000 lives": Shape(
        lambda a, d, c: 2e-4 * np.exp(0.08 * a) * np.select([d < 1, d < 2], [0.4, 0.7], 1),
        0.13,
        20_000,
        (40, 70),
        (0, 10),
    ),
    "Lapses that level off before a shock, 20,000 policies": Shape(
        _lapse_curve, 0.9, 20_000, (25, 60), (0, 16), features=(("high", "duration", 9.5),)
    ),
}


def features_listed(name: str, seed: int) -> dict[str, float]:
    """To be found, a feature must be in the right place, and at most a year wide (ten years of age)."""
    shape = FEATURES[name]
    listed, found = graduated(shape.simulate(seed), shape.factors).features, 0
    for direction, factor, at in shape.features:
        low, high = listed[f"{factor}_from"], listed[f"{factor}_to"]
        narrow = high - low < (10 if factor == "age" else 1.01)
        found += ((listed["direction"] == direction) & (low < at) & (at < high) & narrow).any()
    return {
        "exactly right": found == len(shape.features) == len(listed),
        "something false": len(listed) > found,
    }
