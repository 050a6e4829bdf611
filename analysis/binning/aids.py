"""How many bins? The held-out choice, beside the article's aids."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.arithmetic import elbow
from analysis.binning.bins import Bins, Cells
from analysis.binning.clustering import Clustering
from analysis.binning.scope import Scope
from analysis.binning.tuning import count_ladder
from analysis.parallel import fit_each
from analysis.results import Answer
from schemas.roles import BOOK, Estimate, Private, Public, Table

TRIALS = {"bins": Public("The number of bins"), "deviance_saved": Estimate("Held-out deviance saved")}
AIDS = TRIALS | {
    "spread": Estimate("The standard deviation of the log rate within bins"),
    "distance": Estimate("The mean distance from a claim to its bin’s centre"),
    "lowest_rate": Private("The lowest rate of any bin"),
    "highest_rate": Private("The highest"),
}


@dataclass(frozen=True)
class BinCount(Answer):
    bins: Annotated[int, Public("The number of bins")]
    distance_elbow: Annotated[int, Public("The number at the elbow of the mean distance")]
    sampled: Annotated[bool, Public("Whether the search used a sample of the policies")]
    aids: Annotated[pd.DataFrame, Table("The aids to choosing the number", AIDS, of=BOOK)]
    trials: Annotated[pd.DataFrame, Table("Every binning tried, with its weights", TRIALS, shown="never")]


def weigh_counts(scope: Scope, clustering: Clustering) -> BinCount:
    sample, choice = clustering.sample, clustering.choice
    sampled = len(sample) < len(scope.spells)
    cells = Cells(sample, choice.weights) if sampled else clustering.tuned.cells
    counts = sorted({*count_ladder(sample, 2**0.5), choice.count})
    aids = pd.DataFrame(fit_each(lambda count: {"bins": count} | _aids(cells.merge(count)), counts))
    as_chosen = (choice.trials[list(choice.weights)] == list(choice.weights.values())).all(axis=1)
    return BinCount(
        bins=len(clustering.tuned.claims),
        distance_elbow=elbow(aids["bins"], aids["distance"]),
        sampled=sampled,
        aids=aids.merge(choice.trials.loc[as_chosen, list(TRIALS)], how="outer"),
        trials=choice.trials,
    )


def _aids(bins: Bins) -> dict[str, float]:
    cells, points = bins.cells, bins.cells.sites.scaled
    weight, log_rate = cells.claims * (cells.exposure > 0), np.log(cells.claims / cells.exposure.clip(1e-12))
    usual = bins.total(weight * log_rate) / np.maximum(bins.total(weight), 1)
    centres = np.column_stack([bins.total(cells.claims * x) / bins.claims for x in points.T])
    return {
        "spread": np.sqrt(np.average((log_rate - usual[bins.of_site]) ** 2, weights=weight)),
        "distance": np.average(np.linalg.norm(points - centres[bins.of_site], axis=1), weights=cells.claims),
        "lowest_rate": bins.rate.min(),
        "highest_rate": bins.rate.max(),
    }
