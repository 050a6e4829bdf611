"""What are the bins, and how many? They are built as the article has them, and again with tuned weights."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.binning import tuning
from analysis.binning.bins import BINS, Bins, Cells
from analysis.binning.scope import Scope
from analysis.binning.spells import Spells
from analysis.parallel import fit_each
from analysis.progress import step
from analysis.results import Answer
from analysis.statistics import elbow
from schemas.binning import FACTORS
from schemas.roles import BOOK, Estimate, Private, Public, Table

SITES = {factor: Private(f"Its {factor}") for factor in FACTORS} | {
    "bin": Private("Its bin"),
    "claims": Private("Its claims"),
    "exposure": Private("The years nearest it"),
}


@dataclass(frozen=True)
class Clustering:
    """The working state that later questions share."""

    sample: Spells
    choice: tuning.Choice
    tuned: Bins
    article: Bins
    article_count: int


@dataclass(frozen=True)
class Binned(Answer):
    weights: Annotated[dict[str, float], Public("The distance that a year of each factor counts for")]
    bins: Annotated[pd.DataFrame, BINS]
    article_bins: Annotated[pd.DataFrame, BINS]
    sites: Annotated[pd.DataFrame, Table("Each place at which a claim sits", SITES, shown="never")]


def cluster(scope: Scope, unit_cells: int) -> Clustering:
    settings, spells, equal = scope.settings, scope.spells, dict.fromkeys(scope.factors, 1.0)
    step("Choosing the bins")
    sample = tuning.sample(spells, settings.seed)
    given = {str(f): settings.weights[f] for f in settings.factors} if settings.weights else None
    choice = tuning.choose(sample, scope.factors, given, settings.bins, settings.seed)
    step("Binning")
    cells = Cells(spells, choice.weights, scope.amount)
    article_cells = cells if choice.weights == equal else Cells(spells, equal)
    # Like for like: the article's method gets as many bins as the unit grid has cells, where claims allow.
    count = settings.bins or min(unit_cells, tuning.most_bins(spells))
    return Clustering(sample, choice, cells.merge(choice.count), article_cells.merge(count), count)


def describe_bins(scope: Scope, clustering: Clustering) -> Binned:
    tuned, cells = clustering.tuned, clustering.tuned.cells
    sites = pd.DataFrame(cells.sites.places, columns=cells.sites.factors)
    return Binned(
        weights=clustering.choice.weights,
        bins=tuned.table(scope.ranges, scope.min_cell),
        article_bins=clustering.article.table(scope.ranges, scope.min_cell),
        sites=sites.assign(bin=tuned.of_site + 1, claims=cells.claims, exposure=cells.exposure),
    )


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
    trials: Annotated[
        pd.DataFrame,
        Table(
            "Every binning tried, with its weights",
            TRIALS,
            shown="never",
            others=Private("A factor’s weight"),
        ),
    ]


def weigh_counts(scope: Scope, clustering: Clustering) -> BinCount:
    sample, choice = clustering.sample, clustering.choice
    sampled = len(sample) < len(scope.spells)
    cells = Cells(sample, choice.weights) if sampled else clustering.tuned.cells
    counts = sorted({*tuning.count_ladder(sample, 2**0.5), choice.count})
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
