"""What an actuary would fit instead: a GAM in R's mgcv, or boosted trees in LightGBM, on Poisson cells."""

import asyncio
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
import rattler
from platformdirs import user_cache_path

from analysis.bins.grid import Cuts, tabulate
from analysis.bins.spells import Spells

FOLDS = 4
_MGCV = """
suppressMessages(library(mgcv))
cells <- read.csv("cells.csv"); points <- read.csv("points.csv"); factors <- names(points)
knots <- pmin(40, sapply(cells[factors], function(values) length(unique(values))))
terms <- sprintf("s(%s, bs = 'cr', k = %d)", factors, knots)
if (length(factors) > 1) terms <- c(terms, combn(factors, 2, function(f) sprintf("ti(%s, %s)", f[1], f[2])))
fit <- bam(reformulate(terms, "claims"), poisson, cells, offset = log(exposure), discrete = TRUE)
writeLines(format(predict(fit, points, type = "response", discrete = FALSE)), "rates.txt")
"""


@dataclass(frozen=True)
class Grid:
    """The cells with exposure. Claims and exposure are by fold of the policies, then cell."""

    middles: pd.DataFrame
    claims: np.ndarray
    exposure: np.ndarray


def lattice(spells: Spells, per_year: dict[str, float]) -> Cuts:
    """Every edge of cells of even width, the outer two included."""
    ends = {factor: np.multiply(spells.extents[factor], count) for factor, count in per_year.items()}
    return {f: np.arange(np.floor(low), np.ceil(high) + 1) / per_year[f] for f, (low, high) in ends.items()}


def grid_of(spells: Spells, edges: Cuts) -> Grid:
    counts = tabulate(spells, {f: at[1:-1] for f, at in edges.items()}, spells.folds(FOLDS, 1), FOLDS)
    filled = np.nonzero(counts.exposure.sum(axis=0) > 1e-9)
    middles = {factor: (at[band] + at[band + 1]) / 2 for (factor, at), band in zip(edges.items(), filled)}
    return Grid(pd.DataFrame(middles), counts.claims[:, *filled], counts.exposure[:, *filled])


def rscript() -> str:
    """The one on the PATH, which must have mgcv. Failing that, conda-forge's is installed, once."""
    prefix = user_cache_path("riskreport", ensure_exists=True) / "mgcv"
    if found := shutil.which("Rscript") or shutil.which("Rscript", path=prefix / "bin"):
        return found

    async def fetch() -> None:
        packages = await rattler.solve(
            ["conda-forge"], ["r-mgcv"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(packages, target_prefix=prefix, show_progress=False)

    asyncio.run(fetch())
    return str(prefix / "bin" / "Rscript")


def mgcv(grid: Grid, points: pd.DataFrame) -> np.ndarray:
    """`bam`, with a 40-knot spline for each factor and a tensor interaction for each pair."""
    with TemporaryDirectory() as name:
        cells = grid.middles.assign(claims=grid.claims.sum(axis=0), exposure=grid.exposure.sum(axis=0))
        cells.to_csv(Path(name, "cells.csv"), index=False)
        points[grid.middles.columns].to_csv(Path(name, "points.csv"), index=False)
        Path(name, "fit.R").write_text(_MGCV)
        subprocess.run(
            [rscript(), "fit.R"], cwd=name, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        )
        return np.loadtxt(Path(name, "rates.txt"))


def boosting(grid: Grid, points: pd.DataFrame) -> np.ndarray:
    """Trees of 3 or of 8 leaves, whichever does better: the mean of a model stopped early on each fold."""
    flat, tried = grid.claims.sum() / grid.exposure.sum(), []

    def data(folds: np.ndarray, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        claims, expected = grid.claims[folds].sum(axis=0), flat * grid.exposure[folds].sum(axis=0)
        seen = expected > 1e-12
        ratio, settings = claims[seen] / expected[seen], {"max_bin": 511, "min_data_in_bin": 1, "verbose": -1}
        return lightgbm.Dataset(grid.middles[seen], ratio, reference, expected[seen], params=settings)

    for leaves in (3, 8):
        settings = {"objective": "poisson", "num_leaves": leaves, "learning_rate": 0.15, "num_threads": 1}
        settings |= {"min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 10, "verbose": -1}
        models = []
        for held in np.eye(FOLDS, dtype=bool):
            training, stop = data(~held), [lightgbm.early_stopping(40, verbose=False)]
            models.append(lightgbm.train(settings, training, 2000, [data(held, training)], callbacks=stop))
        tried.append((sum(model.best_score["valid_0"]["poisson"] for model in models), models))
    models = min(tried, key=lambda pair: pair[0])[1]
    return flat * np.mean(
        [model.predict(points[grid.middles.columns], num_threads=1) for model in models], axis=0
    )


PEERS = {"mgcv": mgcv, "LightGBM": boosting}
