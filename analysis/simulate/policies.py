"""A book of savings policies like the one in the cluster-binning article."""

from collections.abc import Callable

import numpy as np
import pandas as pd

# The force of lapse at (age, duration, calendar time).
Force = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def spike_and_dip(spike: float = 5.3, dip: float = 5.7) -> Force:
    def force(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
        rise, fall = (np.exp(-((duration - centre) ** 2) / 0.05) for centre in (spike, dip))
        return 0.15 * (1 + rise - fall)

    return force


def simulate_policies(
    size: int = 5000, seed: int = 0, force: Force | None = None, ceiling: float = 0.31
) -> pd.DataFrame:
    """Policies watched from duration 4 to 7. `ceiling` is at least the highest force."""
    force, random = force or spike_and_dip(), np.random.default_rng(seed)
    age = random.uniform(18, 65, size).round(3)
    issued = np.datetime64("2012-01-01") + random.integers(0, 2192, size)
    calendar = 1970 + issued.astype(int) / 365.2425
    clock, lapsed = np.full(size, 4.0), np.zeros(size, bool)
    # Thinning: propose events at the ceiling rate, and keep each in proportion to the true force.
    while len(open_ := np.flatnonzero(~lapsed & (clock < 7))):
        clock[open_] = now = clock[open_] + random.exponential(1 / ceiling, len(open_))
        chance = force(age[open_] + now, now, calendar[open_] + now) / ceiling
        lapsed[open_] = (now < 7) & (random.random(len(open_)) < chance)
    return pd.DataFrame(
        {
            "policy_id": "P" + pd.Series(np.arange(1, size + 1)).astype("str").str.zfill(7),
            "issue_date": issued,
            "issue_age": age,
            "entry_duration": 4,
            "exit_duration": np.minimum(clock, 7).round(6),
            "status": np.where(lapsed, "Lapsed", "In force"),
            "channel": random.choice(["Adviser", "Direct"], size),
            "amount": random.lognormal(10, 0.8, size).round(-2),
        }
    )


def as_extracted(policies: pd.DataFrame, day: str) -> pd.DataFrame:
    """What was known of them at the end of `day`. A policy that has run its seven years has matured."""
    known = ((pd.Timestamp(day) - policies["issue_date"]).dt.days + 1) / 365.25
    running = policies["exit_duration"] > known
    return policies.assign(
        exit_duration=policies["exit_duration"].mask(running, known.round(6)),
        status=policies["status"].replace("In force", "Matured").mask(running, "In force"),
    )
