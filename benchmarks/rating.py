"""How well intervals, run-out and the rating table do on simulated books whose truth is known.

Run: python -m benchmarks.rating [FIRST_SEED]
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

from analysis.archetypes.preparation import cap_book
from analysis.rating.next_year import Outcome, relativities
from benchmarks.health_books import paid_by, read, run_out_of, smooth_book

# Each has a mean of 1.
SKEWED: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "gamma": lambda random, size: random.gamma(0.8, 1 / 0.8, size),
    "lognormal 1.5": lambda random, size: random.lognormal(-(1.5**2) / 2, 1.5, size),
    "lognormal 2": lambda random, size: random.lognormal(-2, 2, size),
    "pareto": lambda random, size: 0.8 * random.pareto(1.8, size),
    "half claim nothing": lambda random, size: (
        2 * random.integers(0, 2, size) * random.lognormal(-2, 2, size)
    ),
}


def interval_coverage(costs: str, size: int, books: int, seed: int) -> float:
    """For a cheap and a costly group of this size, and the 15 times as many between: the lowest."""
    random, labels = np.random.default_rng(seed), np.repeat([0, 1, 2], [size, 15 * size, size])
    means = np.array([0.3, 1, 4])
    truth, hits = means / means[labels].mean(), []
    for _ in range(books):
        cost = means[labels] * SKEWED[costs](random, len(labels))
        table = relativities(Outcome(cost, np.ones(len(cost))), labels, 3)
        hits.append((table["lower"] < truth) & (truth < table["upper"]))
    return float(np.mean(hits, axis=0).min())


def run_out_errors(size: int, seed: int) -> dict[str, float]:
    """The error in next year's cost a member month, when claims are paid only to the year's end."""
    encounters, members = smooth_book(size, seed)
    paid = paid_by(encounters, "2025-12-31", seed)
    whole, short = (each["allowed"][each["service_date"] >= "2025"].sum() for each in (encounters, paid))
    extracts = {"completed": paid, "left out": paid.drop(columns="paid_date"), "whole": encounters}
    found = {name: run_out_of(extract, members) for name, extract in extracts.items()}
    false_alarm = found.pop("whole").incomplete_months > 0
    errors = {name: 12 * size * each.next_cost_per_member_month / whole - 1 for name, each in found.items()}
    return {"as it stands": short / whole - 1, **errors, "false alarms": false_alarm}


def tail_errors(size: int, seed: int) -> dict[str, float]:
    """Of the next year's total: capped, and then with the allowance for the tail."""
    capped = cap_book(read(*smooth_book(size, seed))[0])
    year, true = capped.book.next_year, capped.as_read.next_year.cost.sum()
    return {
        "capped": year.cost.sum() / true - 1,
        "priced": year.cost @ capped.tail_loads[year.period] / true - 1,
    }


def main(first_seed: int = 1000) -> None:
    seeds = range(first_seed, first_seed + 20)
    coverage = {
        n: {costs: interval_coverage(costs, n, 1000, first_seed) for costs in SKEWED} for n in (60, 600)
    }
    print("Coverage of 95% intervals, by the size of the group", pd.DataFrame(coverage), sep="\n")
    for size in (1000, 10_000):
        errors = pd.DataFrame(run_out_errors(size, seed) for seed in seeds)
        print(f"\nRun-out, {size:,} members", errors.agg(["mean", "std"]).round(3), sep="\n")
        errors = pd.DataFrame(tail_errors(size, seed) for seed in seeds)
        print(f"\nThe tail, {size:,} members", errors.agg(["mean", "std"]).round(3), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
