"""How often binning finds what is there, and lists what is not, on fresh simulated books.

Run: python -m benchmarks.accuracy [BOOKS [FIRST_SEED]]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from analysis.binning import tuning
from analysis.binning.bins import Cells
from analysis.binning.candidates import HOLDS
from analysis.binning.features import find_features
from analysis.binning.grid import cell_of, divide, inner, tabulate, unit_edges
from analysis.binning.spells import Spells
from analysis.parallel import single_threaded
from analysis.simulate.policies import Force, simulate_policies, spike_and_dip


@dataclass(frozen=True)
class Scenario:
    force: Force
    ceiling: float = 0.31
    # The features to find: direction, factor and position.
    truths: list[tuple[str, str, float]] = field(default_factory=list)
    widest: float = 1
    factors: tuple[str, ...] = ("age", "duration")
    size: int = 5000
    scored: bool = False


def _pair(spike: float, dip: float) -> Scenario:
    return Scenario(
        spike_and_dip(spike, dip), truths=[("high", "duration", spike), ("low", "duration", dip)], scored=True
    )


SCENARIOS = {
    "Spike at 5.3, dip at 5.7 (the article)": _pair(5.3, 5.7),
    "Spike at 4.4, dip at 6.3": _pair(4.4, 6.3),
    "Dip at 5.9, spike at 6.3": _pair(6.3, 5.9),
    "Spike at age 45": Scenario(
        lambda a, d, c: 0.15 * (1 + np.exp(-((a - 45) ** 2) / 8)), truths=[("high", "age", 45)], widest=10
    ),
    "Spike in mid-2020": Scenario(
        lambda a, d, c: 0.15 * (1 + np.exp(-((c - 2020.4) ** 2) / 0.05)),
        truths=[("high", "calendar", 2020.4)],
        factors=("age", "duration", "calendar"),
    ),
    "Flat rate": Scenario(lambda a, d, c: 0.15 + 0 * a),
    "Rising 9% a year of age": Scenario(lambda a, d, c: 0.05 * np.exp(0.09 * (a - 45)), 0.6),
    "Makeham mortality, 100,000 lives": Scenario(
        lambda a, d, c: 0.0007 + 0.002 * np.exp(0.1 * (a - 45)), 0.035, size=100_000
    ),
    "Falling smoothly with duration": Scenario(lambda a, d, c: 0.08 + 0.22 * np.exp(-(d - 4) / 0.7)),
    "A step at duration 5.5": Scenario(lambda a, d, c: np.where(d > 5.5, 0.22, 0.11)),
}


def as_spells(policies: pd.DataFrame) -> Spells:
    calendar = 1970 + policies["issue_date"].to_numpy("datetime64[D]").astype(int) / 365.2425
    columns = {
        "age": policies["issue_age"],
        "calendar": calendar,
        "start": 4.0,
        "stop": policies["exit_duration"],
    }
    return Spells.from_frame(
        pd.DataFrame(columns | {"claim": policies["status"] == "Lapsed", "policy": policies.index})
    )


def _errors(spells: Spells, scenario: Scenario) -> dict[str, float]:
    """Root mean squared error against the true force, at points spread evenly through the exposure."""
    factors, random = list(scenario.factors), np.random.default_rng(0)
    length = spells.stop - spells.start
    rows = random.choice(len(spells), 50_000, p=length / length.sum())
    at = spells.start[rows] + random.random(len(rows)) * length[rows]
    places = pd.DataFrame({factor: origin[rows] + at for factor, origin in spells.origin.items()})
    truth = scenario.force(*(places[factor].to_numpy() for factor in ("age", "duration", "calendar")))
    cuts = inner({factor: unit_edges(spells, factor) for factor in factors})
    unit = tabulate(spells, cuts)
    rates = {"unit": divide(unit.claims, unit.exposure).ravel()[cell_of(places[factors].to_numpy(), cuts)]}
    choice = tuning.choose(tuning.sample(spells, 0), factors, None, None, 0)
    for name, weights, count in (
        ("article", dict.fromkeys(factors, 1.0), 140),
        ("tuned", choice.weights, choice.count),
    ):
        bins = Cells(spells, weights).merge(count)
        rates[name] = bins.rate[
            bins.of_site[bins.cells.sites.nearest(places[bins.cells.sites.factors].to_numpy())]
        ]
    return {f"RMSE {name}": float(np.sqrt(np.mean((rate - truth) ** 2))) for name, rate in rates.items()}


def run_book(name: str, seed: int) -> dict[str, float]:
    scenario = SCENARIOS[name]
    spells = as_spells(simulate_policies(scenario.size, seed, scenario.force, scenario.ceiling))
    with single_threaded():
        candidates, _ = find_features(
            spells, {factor: spells.bulk(factor, 11) for factor in scenario.factors}, 0
        )
        errors = _errors(spells, scenario) if scenario.scored else {}
    listed = candidates[candidates["verdict"] == HOLDS]
    found = [
        (
            (listed["direction"] == direction)
            & (listed[f"{f}_from"] < at)
            & (at < listed[f"{f}_to"])
            & (listed[f"{f}_to"] - listed[f"{f}_from"] < scenario.widest)
        ).any()
        for direction, f, at in scenario.truths
    ]
    return {
        "Exactly right": all(found) and len(listed) == len(found),
        "Lists something false": len(listed) > sum(found),
    } | errors


def main(books: int = 100, first_seed: int = 1000) -> None:
    print(f"Binning accuracy: {books} books a row, seeds from {first_seed}")
    with ProcessPoolExecutor() as pool:
        for name in SCENARIOS:
            means = pd.DataFrame(
                pool.map(run_book, [name] * books, range(first_seed, first_seed + books))
            ).mean()
            print(
                f"  {name}: "
                + "; ".join(f"{k} {v:.3f}" if "RMSE" in k else f"{k} {v:.0%}" for k, v in means.items()),
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
