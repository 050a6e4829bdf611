"""How close the graduated rate comes, against mgcv and LightGBM; and whether its features are real.

Run: python -m benchmarks.accuracy [rates|real|features|bins] [BOOKS [FIRST_SEED]]
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from analysis.bins import tuning
from analysis.bins.clusters import ClaimCells
from analysis.bins.grid import cell_of, inner, tabulate, unit_edges
from analysis.bins.heaps import find_heaps, unheaped
from analysis.bins.spells import Spells
from analysis.inputs.policies.experience import read_experience
from analysis.parallel import single_threaded
from analysis.statistics import divide
from benchmarks.forces import FEATURES, RATES, features_listed, graduated, typical_error
from benchmarks.peers import PEERS, grid_of, lattice, rscript
from schemas.binning import BinningSettings

# For each third-party book, the cells a year of each factor in which the peers are fitted and all are scored.
REAL = {
    "annuity_census": {"age": 1, "duration": 12},
    "us_lapse": {"duration": 52},
    "fr_disability": {"age": 0.5, "duration": 52, "calendar": 1},
}
MOST_SPELLS = 200_000


def rate_errors(name: str, seed: int) -> dict[str, float]:
    shape = RATES[name]
    spells = shape.simulate(seed)
    points, true = shape.moments(spells)
    ours = graduated(spells, shape.factors).model.predict(points)
    spans = {factor: np.ptp(spells.extents[factor]) for factor in shape.factors}
    per_year = {f: next(n for n in (48, 24, 12, 4, 2, 1) if n * span <= 170) for f, span in spans.items()}
    grid = grid_of(spells, lattice(spells, dict(per_year)))
    return {peer: typical_error(true, fit(grid, points)) for peer, fit in PEERS.items()} | {
        "ours": typical_error(true, ours["graduated"].to_numpy()),
        "covered": np.mean((ours["graduated_lower"] <= true) & (true <= ours["graduated_upper"])),
    }


def _third_party(name: str) -> Spells:
    study = yaml.safe_load((Path(__file__).parents[1] / f"docs/examples/{name}.yml").read_text())
    with TemporaryDirectory() as folder:
        Path(folder, "data").symlink_to(Path(os.environ["RISKREPORT_THIRD_PARTY_DATA"], name).resolve())
        experience = read_experience(Path(folder), BinningSettings.model_validate(study["binning"]))
    return Spells.from_frame(experience.spells)


def deviance_saved(name: str, seed: int) -> dict[str, float]:
    """Fitted to half the policies and scored on the other half, against one flat rate."""
    spells = _third_party(name)
    spells = spells.take(np.sort(np.random.default_rng(seed).permutation(len(spells))[:MOST_SPELLS]))
    training, testing = (spells.take(np.flatnonzero(spells.folds(2, seed) == half)) for half in (0, 1))
    edges = lattice(spells, REAL[name])
    seen, held = grid_of(training, edges), grid_of(testing, edges)
    rates = {peer: fit(seen, held.middles) for peer, fit in PEERS.items()}
    # The graduated rate varies within a cell, so it is averaged across it.
    model, offsets = (
        graduated(training, tuple(REAL[name])).model,
        np.arange(-3, 4) / 7 / REAL[name]["duration"],
    )
    across = [held.middles.assign(duration=held.middles["duration"] + offset) for offset in offsets]
    rates["ours"] = np.mean([model.predict(points)["graduated"] for points in across], axis=0)
    flat = seen.claims.sum() / seen.exposure.sum()
    return {
        who: float(2 * (held.claims * np.log(rate / flat) - (rate - flat) * held.exposure).sum())
        for who, rate in rates.items()
    }


def bin_errors(name: str, seed: int) -> dict[str, float]:
    """The root mean squared error of unit bins, of the article's 140 clusters, and of the default bins."""
    shape = FEATURES[name]
    spells, factors = shape.simulate(seed), list(shape.factors)
    points, true = shape.moments(spells)
    cuts = inner({factor: unit_edges(spells, factor) for factor in factors})
    unit = tabulate(spells, cuts)
    rates = {"unit": divide(unit.claims, unit.exposure).ravel()[cell_of(points[factors].to_numpy(), cuts)]}
    sample = unheaped(tuning.sample(spells, 0), find_heaps(spells), factors, 0)
    choice = tuning.choose(sample, factors, None, None, 0)
    methods = {"equal weights": (dict.fromkeys(factors, 1.0), 140), "default": (choice.weights, choice.count)}
    for method, (weights, count) in methods.items():
        bins = ClaimCells(spells, weights).merge(count)
        site = bins.cells.sites.nearest(points[bins.cells.sites.factors].to_numpy())
        rates[method] = bins.rate[bins.of_site[site]]
    return {method: float(np.sqrt(np.mean((rate - true) ** 2))) for method, rate in rates.items()}


Measure = Callable[[str, int], dict[str, float]]
# Each section's measure, its rows, and the books a row.
SECTIONS: dict[str, tuple[Measure, list[str], int]] = {
    "rates": (rate_errors, list(RATES), 20),
    "real": (deviance_saved, list(REAL) if "RISKREPORT_THIRD_PARTY_DATA" in os.environ else [], 10),
    "features": (features_listed, list(FEATURES), 100),
    "bins": (bin_errors, list(FEATURES)[:3], 20),
}


def _on_one_thread(measure: Measure, name: str, seed: int) -> dict[str, float]:
    with single_threaded():
        return measure(name, seed)


def report(section: str, books: int | None = None, first_seed: int = 1000) -> None:
    measure, names, usual = SECTIONS[section]
    if not names:
        return
    seeds = range(first_seed, first_seed + (books or usual))
    if section in ("rates", "real"):
        rscript()
    # Fresh processes: a fork would inherit the installer's threads.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        means = [
            pd.DataFrame(pool.map(partial(_on_one_thread, measure, name), seeds)).mean() for name in names
        ]
    table = pd.DataFrame(means, index=names)
    if "ours" in table:
        peers = table[list(PEERS)]
        table["ours / better peer"] = table["ours"] / (
            peers.min(axis=1) if section == "rates" else peers.max(axis=1)
        )
    print(f"\nAccuracy, {section}: {len(seeds)} books a row, seeds from {first_seed}")
    print(table.round(3).to_string(), flush=True)
    if section == "rates":
        first, last = np.exp(np.log(table["ours / better peer"].to_numpy()).reshape(2, -1).mean(axis=1))
        print(f"Geometric mean of the ratio: {first:.2f} over the first five, {last:.2f} over the last five")


if __name__ == "__main__":
    for chosen in [word for word in sys.argv[1:] if word in SECTIONS] or SECTIONS:
        report(chosen, *(int(word) for word in sys.argv[1:] if word not in SECTIONS))
