"""Simulated books for an experience review, each with a basis and with the advice that it deserves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

FIRST_YEAR, YEARS = 2017, 8
START, END = np.datetime64(f"{FIRST_YEAR}-01-01"), np.datetime64(f"{FIRST_YEAR + YEARS - 1}-12-31")
PERIOD = {"start": str(START), "end": str(END)}
# The true rate over the basis's, from a table of the lives with their age and the date in years.
Times = Callable[[dict[str, np.ndarray]], Any]


@dataclass(frozen=True)
class Book:
    policies: pd.DataFrame
    basis: pd.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)


def _issued(random: np.random.Generator, size: int) -> np.ndarray:
    """From ten years before the study to its end, on the 1st to the 28th of a month."""
    months = START.astype("datetime64[M]") + random.integers(-120, 12 * YEARS, size)
    return np.asarray(months.astype("datetime64[D]") + random.integers(0, 28, size))


def _months_after(days: np.ndarray, months: np.ndarray) -> np.ndarray:
    month = days.astype("datetime64[M]")
    return np.asarray((month + months).astype("datetime64[D]") + (days - month.astype("datetime64[D]")))


def _census(issued: np.ndarray, exits: np.ndarray, status: Any, **columns: Any) -> pd.DataFrame:
    gone = exits <= END
    dates = {"issue_date": issued, "exit_date": np.where(gone, exits, np.datetime64("NaT"))}
    return pd.DataFrame(dates | {"status": np.where(gone, status, "In force")} | columns)


def force_of_death(age: np.ndarray, male: np.ndarray) -> np.ndarray:
    return np.asarray((0.0006 + 0.000012 * 1.11**age) * np.where(male, 1.25, 0.85))


def lives(seed: int, size: int = 60_000, times: Times = lambda _: 1, delay_days: float = 0) -> Book:
    """Deaths at a table of q by age and sex, `times` something, and reported after a mean delay."""
    random = np.random.default_rng(seed)
    issued, issue_age = _issued(random, size), random.uniform(40, 78, size)
    born = issued - (issue_age * 365.25).astype(int)
    life = {"male": random.random(size) < 0.55, "smoker": random.random(size) < 0.2}
    life["amount"] = random.lognormal(11.5, 1.1, size).round(-2) + 100
    entry, luck = np.maximum(issued, START), random.exponential(size=size)
    died, by_age = np.full(size, END + 1), force_of_death(np.arange(130)[:, None] + 0.5, np.array([0, 1]))
    for month in np.arange(START, END + 1, dtype="datetime64[M]"):
        first, after = np.maximum(entry, month.astype("datetime64[D]")), (month + 1).astype("datetime64[D]")
        days = (after - first).astype(float).clip(0)
        life["age"] = ((first - born).astype(float) + days / 2) / 365.25
        life["date"] = np.full(size, 1970 + (month.astype(int) + 0.5) / 12)
        risk = by_age[life["age"].astype(int), life["male"].astype(int)] * times(life) * days / 365.25
        now = (luck > 0) & (luck <= risk)
        died[now] = first[now] + (days[now] * luck[now] / risk[now]).astype(int)
        luck -= risk
    died[died + random.exponential(delay_days, size).astype(int) > END] = END + 1
    lapsed = entry + random.exponential(20 * 365, size).astype(int)
    policies = _census(
        issued, np.minimum(died, lapsed), np.where(died <= lapsed, "Died", "Lapsed"), birth_date=born
    )
    policies["sex"], policies["smoker"] = (
        np.where(life["male"], "M", "F"),
        np.where(life["smoker"], "Yes", "No"),
    )
    basis = pd.DataFrame([(sex, age) for sex in "FM" for age in range(39, 110)], columns=["sex", "age"])
    basis["q"] = -np.expm1(-force_of_death(basis["age"].to_numpy() + 0.5, basis["sex"].to_numpy() == "M"))
    settings = PERIOD | {"claim": "Died", "by": ["sex", "smoker"]}
    return Book(policies.assign(amount=life["amount"]), basis, settings)


def chance_of_lapse(year: np.ndarray, renewable: np.ndarray) -> np.ndarray:
    """By policy year from 0. The renewable product's premium jumps after five years."""
    return np.asarray(np.where(renewable & (year == 4), 0.5, 0.04 + 0.08 * 0.6**year))


def lapses(seed: int, size: int = 40_000, renewable_share: float = 0.3, basis_has_shock: bool = True) -> Book:
    """Each lapse is dated on a due date: the anniversary, or for monthly payers any month's."""
    random = np.random.default_rng(seed)
    issued, renewable, years = _issued(random, size), random.random(size) < renewable_share, np.arange(20)
    leaves = random.random((size, len(years))) < chance_of_lapse(years, renewable[:, None])
    year = np.where(leaves.any(axis=1), leaves.argmax(axis=1), 50)
    monthly = (random.random(size) < 0.5) & ~(renewable & (year == 4))
    exits = _months_after(issued, 12 * year + np.where(monthly, random.integers(1, 13, size), 12))
    product = np.where(renewable, "Renewable", "Level")
    policies = _census(issued, exits, "Lapsed", issue_age=random.integers(25, 60, size), product=product)
    basis = pd.DataFrame(
        [(p, y) for p in ("Level", "Renewable") for y in years], columns=["product", "duration"]
    )
    shocked = (basis["product"] == "Renewable").to_numpy() & basis_has_shock
    basis["q"] = chance_of_lapse(basis["duration"].to_numpy(), shocked)
    return Book(policies, basis, PERIOD | {"claim": "Lapsed", "by": ["product"]})


def pandemic(life: dict[str, np.ndarray]) -> np.ndarray:
    """April 2020 to March 2021, among the old."""
    return np.asarray(1 + 0.8 * (life["age"] > 70) * (abs(life["date"] - 2020.75) < 0.5))


def large_policies(life: dict[str, np.ndarray]) -> np.ndarray:
    return np.where(life["amount"] > 500_000, 1.8, 0.95)


def steeper(life: dict[str, np.ndarray]) -> np.ndarray:
    return np.asarray(np.interp(life["age"], [55, 90], [0.75, 1.25]))


def _lives(times: Times = lambda _: 1, **more: Any) -> Callable[[int], Book]:
    return lambda seed: lives(seed, times=times, **more)


KINDS: dict[str, tuple[str, Callable[[int], Book]]] = {
    "A true basis": ("keep", _lives()),
    "A true basis, 4,000 lives": ("keep", _lives(size=4000)),
    "102% of the basis": ("keep", _lives(lambda _: 1.02)),
    "A true basis, and one pandemic year": ("keep", _lives(pandemic)),
    "A true basis, and deaths reported 100 days late": ("keep", _lives(delay_days=100)),
    "A true basis, and winters 20% heavy": (
        "keep",
        _lives(lambda life: 1 + 0.2 * np.cos(2 * np.pi * life["date"])),
    ),
    "A true lapse basis, lapses on due dates": ("keep", lapses),
    "120% of the basis": ("rescale", _lives(lambda _: 1.2)),
    "85% of the basis, a pandemic and late reports": (
        "rescale",
        _lives(lambda life: 0.85 * pandemic(life), delay_days=100),
    ),
    "Large policies at 180%": ("reshape", _lives(large_policies)),
    "75% at age 55 and 125% at 90, 30,000 lives": ("reshape", _lives(steeper, size=30_000)),
    "Smokers at 140% and others at 90%": ("reshape", _lives(lambda life: np.where(life["smoker"], 1.4, 0.9))),
    "Improvement of 4% a year that the basis lacks": (
        "reshape",
        _lives(lambda life: 0.96 ** (life["date"] - 2021)),
    ),
    "A shock lapse in 3% of the book that the basis lacks": (
        "reshape",
        lambda seed: lapses(seed, 40_000, 0.03, False),
    ),
}
