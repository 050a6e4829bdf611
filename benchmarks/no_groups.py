"""How often a book with no groups is said to have them, and how often true groups are found.

Run: python -m benchmarks.no_groups [BOOKS] [FIRST_SEED]
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

import analysis
from analysis.simulate.health import simulate_encounters, simulate_health, with_ids

YEAR, MEMBERS = 2024, 4000
VISITS = np.array([3.3, 12.7, 1.8, 3, 0.6, 0.4, 0.1, 0.2])
PRICES = np.array([190, 150, 320, 100, 750, 2000, 22000, 5200])
RISKS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "lognormal": lambda random, size: random.lognormal(-0.3, 0.8, size),
    "gamma": lambda random, size: random.gamma(1.2, 1 / 1.2, size),
    "uniform": lambda random, size: random.uniform(0.1, 2, size),
    "same rates": lambda random, size: np.ones(size),
}
FLAWS = ["none", "joiners", "short histories", "run-out", "all three"]


def smooth_book(risk: str, size: int, random: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two years of one population, whose members keep their level of risk."""
    rates = RISKS[risk](random, size)[:, None] * VISITS
    years = [simulate_encounters(rates, PRICES, year, random) for year in (YEAR, YEAR + 1)]
    return with_ids(pd.concat(years, ignore_index=True), size)


def with_flaw(
    encounters: pd.DataFrame, members: pd.DataFrame, flaw: str, random: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Joiners start in the second year, and short histories during the first."""
    first, draw = np.zeros(len(members), int), random.random(len(members))
    if flaw in ("joiners", "all three"):
        first = np.where(draw < 0.15, random.integers(12, 24, len(first)), first)
    if flaw in ("short histories", "all three"):
        first = np.where(draw > 0.6, random.integers(1, 12, len(first)), first)
    members = members.assign(enrolment_start=pd.date_range(f"{YEAR}-01-01", periods=24, freq="MS")[first])
    starts = encounters["member_id"].map(members.set_index("member_id")["enrolment_start"])
    kept = encounters["service_date"] >= starts
    if flaw in ("run-out", "all three"):
        paid = encounters["service_date"] + pd.to_timedelta(random.gamma(1.5, 25, len(kept)).round(), "D")
        kept &= paid.dt.year <= YEAR + 1
        # Half of such extracts say when each claim was paid.
        encounters = encounters.assign(paid_date=paid) if random.random() < 0.5 else encounters
    return encounters[kept], members


def verdicts(kind: str, seed: int) -> dict[str, object]:
    random, flaw = np.random.default_rng(seed), FLAWS[seed % len(FLAWS)]
    book = simulate_health(MEMBERS, seed)[:2] if kind == "true groups" else smooth_book(kind, MEMBERS, random)
    k = "auto" if kind == "true groups" else ["auto", 3, 5][seed % 3]
    found = analysis.Archetypes(year=YEAR, k=k).fit(*with_flaw(*book, flaw, random)).results.summary
    figures = {name: found[name] for name in ("k", "structure_found", "adds_prediction")}
    return {"book": kind, "flaw": flaw} | figures


def main(books: int = 40, first_seed: int = 1000) -> None:
    kinds = [list(RISKS)[number % len(RISKS)] for number in range(books)] + ["true groups"] * (books // 4)
    table = pd.DataFrame(verdicts(kind, seed) for seed, kind in enumerate(kinds, first_seed))
    summary = table.groupby("book", sort=False).agg(
        books=("k", "size"),
        real=("structure_found", "sum"),
        adds=("adds_prediction", "sum"),
    )
    print(summary.to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
