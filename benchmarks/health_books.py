"""Simulated health books whose truth is known, and a short cut to their run-out and breaks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.archetypes.preparation import cap_book
from analysis.inputs.encounters.book import Book, read_book
from analysis.rating.breaks import RunOut, Settled, describe_run_out, settle
from analysis.simulate.health import simulate_encounters, with_ids
from schemas.archetypes import ArchetypeSettings

Frames = tuple[pd.DataFrame, pd.DataFrame]
VISITS, PRICES = np.array([4, 9, 1.5, 2, 0.4, 0.25, 0.08]), np.array([180, 80, 300, 90, 800, 1800, 16000])
# The mean days from service to payment.
DELAYS = np.array([30, 3, 35, 25, 45, 50, 80])


def smooth_book(
    size: int = 3000,
    seed: int = 0,
    years: Iterable[int] = (2024, 2025),
    spread: float = 0.8,
    lasting: float = 0.9,
) -> Frames:
    """Log risk is normal, and `lasting` is the share of its variance that lasts from year to year."""
    random = np.random.default_rng(seed)
    own, parts = random.normal(0, spread * lasting**0.5, size), []
    for year in years:
        risk = np.exp(own + random.normal(-(spread**2) / 2, spread * (1 - lasting) ** 0.5, size))
        parts.append(simulate_encounters(risk[:, None] * VISITS, PRICES, year, random))
    encounters, members = with_ids(pd.concat(parts, ignore_index=True), size)
    members["birth_date"] = pd.Timestamp("2005-01-01") - pd.to_timedelta(
        random.integers(0, 20_000, size), "D"
    )
    members["sex"], members["true_risk"] = random.choice(["F", "M"], size), np.exp(own)
    return encounters, members


def with_cover(
    encounters: pd.DataFrame,
    members: pd.DataFrame,
    seed: int = 0,
    part_year: float = 0,
    joiners: float = 0,
    leavers: float = 0,
) -> Frames:
    """These shares join during 2024, join during 2025, and leave at a month's end from December 2024."""
    random, size = np.random.default_rng(seed), len(members)
    months, kind = pd.date_range("2024-01-01", periods=25, freq="MS"), random.random(size)
    first = np.select(
        [kind < part_year, kind < part_year + joiners],
        [random.integers(1, 12, size), random.integers(12, 24, size)],
    )
    after = np.where(kind > 1 - leavers, random.integers(12, 24, size), 24)
    start, end = months[first], months[after] - pd.Timedelta(days=1)
    who = pd.Index(members["member_id"]).get_indexer(encounters["member_id"])
    covered = encounters["service_date"].between(start[who], end[who])
    return encounters[covered], members.assign(enrolment_start=start, enrolment_end=end)


def paid_by(encounters: pd.DataFrame, day: str, seed: int = 0) -> pd.DataFrame:
    """The encounters that had been paid by that day, with their paid dates."""
    delays = np.random.default_rng(seed).gamma(2, DELAYS[encounters["service_category"].cat.codes] / 2)
    paid = encounters["service_date"] + pd.to_timedelta(delays.astype(int), "D")
    return encounters.assign(paid_date=paid)[paid <= day]


def read(encounters: pd.DataFrame, members: pd.DataFrame, **given: Any) -> tuple[Book, ArchetypeSettings]:
    settings = ArchetypeSettings(**{"year": 2024, "k": 3} | given, encounters=encounters, members=members)
    return read_book(Path(), settings), settings


def settled_of(encounters: pd.DataFrame, members: pd.DataFrame, **given: Any) -> Settled:
    book, settings = read(encounters, members, **given)
    return settle(cap_book(book), settings)


def run_out_of(encounters: pd.DataFrame, members: pd.DataFrame, **given: Any) -> RunOut:
    return describe_run_out(settled_of(encounters, members, **given))
