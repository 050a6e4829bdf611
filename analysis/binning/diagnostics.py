"""Evidence on the choice of bins: the league table, the article's aids, and how evenly data is spread."""

import numpy as np
import pandas as pd

from analysis.binning.bins import Cells
from analysis.binning.grid import Cuts, inner
from analysis.binning.spells import Spells
from analysis.binning.tuning import FOLDS, Judge, Weights, standard_error
from analysis.parallel import fit_each

FLAT, EXPERT, UNIT, NEAREST, ARTICLE, TUNED = "flat", "expert", "unit", "nearest", "article", "tuned"


def league_table(
    spells: Spells, grids: dict[str, Cuts], clusters: dict[str, tuple[Weights, int]], seed: int
) -> pd.DataFrame:
    """Held-out deviance saved against one flat rate. `seed` must give other folds than the tuning used."""
    judge = Judge(spells, seed)
    scores = {FLAT: np.zeros(FOLDS)} | {name: judge.grid(inner(edges)) for name, edges in grids.items()}
    scores |= {name: judge.clusters([weights], [count])[0, 0] for name, (weights, count) in clusters.items()}
    return pd.DataFrame(
        {
            "method": list(scores),
            "deviance_saved": [score.sum() for score in scores.values()],
            "gap_error": [standard_error(score - scores[TUNED]) for score in scores.values()],
        }
    )


def count_aids(cells: Cells, counts: list[int]) -> pd.DataFrame:
    """For each count: the spread within bins, the mean distance to a bin's centre, and the extreme rates."""
    points, weight = cells.sites.scaled, cells.claims * (cells.exposure > 0)
    log_rate = np.log(cells.claims / np.maximum(cells.exposure, 1e-12))

    def row(count: int) -> tuple[int, float, float, float, float]:
        bins = cells.merge(count)
        centres = np.column_stack([bins.total(cells.claims * x) / bins.claims for x in points.T])
        distance = np.average(np.linalg.norm(points - centres[bins.of_site], axis=1), weights=cells.claims)
        usual = bins.total(weight * log_rate) / np.maximum(bins.total(weight), 1)
        spread = np.sqrt(np.average((log_rate - usual[bins.of_site]) ** 2, weights=weight))
        return count, spread, distance, bins.rate.min(), bins.rate.max()

    return pd.DataFrame(
        fit_each(row, counts), columns=["bins", "spread", "distance", "lowest_rate", "highest_rate"]
    )


def distance_elbow(aids: pd.DataFrame) -> int:
    """The count at which the mean distance lies furthest below the line between the curve's ends."""
    line = np.interp(aids["bins"], aids["bins"].iloc[[0, -1]], aids["distance"].iloc[[0, -1]])
    return int(aids["bins"].iloc[np.argmax(line - aids["distance"])])


def evenness(methods: dict[str, tuple[np.ndarray, np.ndarray]], claims: int, exposure: float) -> pd.DataFrame:
    """`methods` holds each binning's claims and exposure by bin. The run stops if one has lost any."""
    rows = []
    for method, (counts, years) in methods.items():
        if counts.sum() != claims or not np.isclose(years.sum(), exposure, rtol=1e-8, atol=0):
            raise RuntimeError(
                f"{method} bins hold {counts.sum()} claims and {years.sum()} years, "
                f"not {claims} and {exposure}"
            )
        rows.append(
            (
                method,
                len(counts),
                counts.sum(),
                years.sum(),
                counts.std() / counts.mean(),
                years.std() / years.mean(),
                (counts < 30).mean(),
            )
        )
    return pd.DataFrame(
        rows,
        columns=[
            "method",
            "bins",
            "claims",
            "exposure",
            "claims_variation",
            "exposure_variation",
            "share_thin",
        ],
    )
