"""What are the bins? They are built twice: as the article has them, and with tuned weights and count."""

from dataclasses import dataclass
from typing import Annotated

import pandas as pd

from analysis.binning import tuning
from analysis.binning.bins import BINS, Bins, Cells
from analysis.binning.scope import Scope
from analysis.binning.spells import Spells
from analysis.progress import step
from analysis.results import Answer
from schemas.roles import Private, Public, Table

SITES = {
    "bin": Private("Its bin"),
    "claims": Private("The claims there"),
    "exposure": Private("The years of exposure nearest to it"),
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
        bins=tuned.table(scope.ranges),
        article_bins=clustering.article.table(scope.ranges),
        sites=sites.assign(bin=tuned.of_site + 1, claims=cells.claims, exposure=cells.exposure),
    )
