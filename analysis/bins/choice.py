"""What are the bins, how many, and which binning is best?

They are built as the article has them, and again with tuned weights. Each is scored on held-out lives.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.bins import tuning
from analysis.bins.clusters import BINS, Bins, ClaimCells
from analysis.bins.grid import inner, tabulate
from analysis.bins.heaps import unheaped
from analysis.bins.scope import Scope
from analysis.bins.spells import Spells
from analysis.bins.totals import Totals
from analysis.bins.tuning import FOLDS, cluster_scores, fold_scores, standard_error
from analysis.parallel import fit_each
from analysis.progress import step
from analysis.results import Answer
from analysis.statistics import elbow
from schemas.binning import FACTORS
from schemas.roles import BOOK, Count, Estimate, Private, Public, Table

SITES = {factor: Private(f"Its {factor}") for factor in FACTORS} | {
    "bin": Private("Its bin"),
    "claims": Private("Its claims"),
    "exposure": Private("The years nearest it"),
}


@dataclass(frozen=True)
class Clustering:
    """The working state that later questions share."""

    totals: Totals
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


def cluster(scope: Scope, totals: Totals) -> Clustering:
    settings, spells, equal = scope.settings, scope.spells, dict.fromkeys(scope.factors, 1.0)
    step("Choosing the bins")
    sample = tuning.sample(spells, settings.seed)
    given = {str(f): settings.weights[f] for f in settings.factors} if settings.weights else None
    spread = unheaped(sample, scope.heaps, scope.factors, settings.seed)
    choice = tuning.choose(spread, scope.factors, given, settings.bins, settings.seed)
    step("Binning")
    cells = ClaimCells(spells, choice.weights, scope.amount)
    article_cells = cells if choice.weights == equal else ClaimCells(spells, equal)
    # Like for like: the article's method gets as many bins as the unit grid has cells, where claims allow.
    count = settings.bins or min(len(totals.unit_bins), tuning.most_bins(spells))
    return Clustering(totals, sample, choice, cells.merge(choice.count), article_cells.merge(count), count)


def describe_bins(scope: Scope, clustering: Clustering) -> Binned:
    tuned, cells = clustering.tuned, clustering.tuned.cells
    sites = pd.DataFrame(cells.sites.places, columns=cells.sites.factors)
    return Binned(
        weights=clustering.choice.weights,
        bins=tuned.table(scope.ranges, scope.min_cell, scope.variance_ratio),
        article_bins=clustering.article.table(scope.ranges, scope.min_cell, scope.variance_ratio),
        sites=sites.assign(bin=tuned.of_site + 1, claims=cells.claims, exposure=cells.exposure),
    )


AIDS = {
    "bins": Public("The number of bins"),
    "deviance_saved": Estimate("Held-out deviance saved"),
    "spread": Estimate("The standard deviation of the log rate within bins"),
    "distance": Estimate("The mean distance from a claim to its bin’s centre"),
}


@dataclass(frozen=True)
class BinCount(Answer):
    bins: Annotated[int, Public("The number of bins")]
    distance_elbow: Annotated[int, Public("The number at the elbow of the mean distance")]
    sampled: Annotated[bool, Public("Whether the search used a sample of the policies")]
    aids: Annotated[pd.DataFrame, Table("The aids to choosing the number", AIDS, of=BOOK)]


def weigh_counts(scope: Scope, clustering: Clustering) -> BinCount:
    sample, choice = clustering.sample, clustering.choice
    sampled = len(sample) < len(scope.spells)
    cells = ClaimCells(sample, choice.weights) if sampled else clustering.tuned.cells
    counts = sorted({*tuning.count_ladder(sample, 2**0.5), choice.count})
    aids = pd.DataFrame(fit_each(lambda count: {"bins": count} | _aids(cells.merge(count)), counts))
    saved = pd.DataFrame(choice.saved.items(), columns=["bins", "deviance_saved"])
    bend = elbow(aids["bins"], aids["distance"])
    return BinCount(len(clustering.tuned.claims), bend, sampled, aids.merge(saved, how="outer"))


def _aids(bins: Bins) -> dict[str, float]:
    cells, points = bins.cells, bins.cells.sites.scaled
    weight, log_rate = cells.claims * (cells.exposure > 0), np.log(cells.claims / cells.exposure.clip(1e-12))
    usual = bins.total(weight * log_rate) / np.maximum(bins.total(weight), 1)
    centres = np.column_stack([bins.total(cells.claims * x) / bins.claims for x in points.T])
    return {
        "spread": np.sqrt(np.average((log_rate - usual[bins.of_site]) ** 2, weights=weight)),
        "distance": np.average(np.linalg.norm(points - centres[bins.of_site], axis=1), weights=cells.claims),
    }


FLAT, EXPERT, UNIT, NEAREST, ARTICLE, TUNED = "flat", "expert", "unit", "nearest", "article", "tuned"
GRADUATED = "graduated"
THIN_BIN = 30
LEAGUE = {
    "method": Public("The binning"),
    "deviance_saved": Estimate("Held-out deviance saved against one flat rate"),
    "gap_error": Estimate("The standard error of its gap to the tuned bins"),
    "size": Public("Its number of bins"),
}
EVENNESS = {
    "method": Public("The binning"),
    "bins": Private("Its number of bins, which for nearest-claim cells counts the claims"),
    "claims": Private("The claims in all of them"),
    "exposure": Private("The exposure in all of them"),
    "claims_variation": Estimate("The standard deviation of their claims over the mean", step=0.01),
    "exposure_variation": Estimate("The same for exposure", step=0.01),
    "share_thin": Estimate(f"The share of bins with under {THIN_BIN} claims", step=0.01),
}


@dataclass(frozen=True)
class Comparison(Answer):
    winner: Annotated[str, Public("The best binning, or a plainer one that is as good to within chance")]
    graduation_wins: Annotated[bool, Public("Whether the graduated rate beats every binning, beyond chance")]
    places: Annotated[int, Count("The distinct places at which claims sit")]
    league: Annotated[pd.DataFrame, Table("How well each method predicts", LEAGUE, of=BOOK)]
    evenness: Annotated[pd.DataFrame, Table("How evenly each spreads the data", EVENNESS, of=BOOK)]


def compare_methods(
    scope: Scope, clustering: Clustering, held_out: Callable[[Spells, np.ndarray, int], np.ndarray]
) -> Comparison:
    """`held_out` scores the graduated rate, given the spells, their folds and the number of folds."""
    sample, article, choice = clustering.sample, clustering.article, clustering.choice
    totals = clustering.totals
    # Other folds than the tuning used.
    fold, scores = sample.folds(FOLDS, scope.settings.seed + 1), {FLAT: np.zeros(FOLDS)}
    for method, edges in {EXPERT: scope.expert_edges, UNIT: scope.unit_edges}.items():
        if edges:
            scores[method] = fold_scores(*tabulate(sample, inner(edges), fold, FOLDS)[:2])
    (scores[ARTICLE],) = cluster_scores(sample, fold, article.cells.sites.weights, [clustering.article_count])
    (scores[TUNED],) = cluster_scores(sample, fold, choice.weights, [choice.count])
    scores[GRADUATED] = held_out(sample, fold, FOLDS)
    binnings: dict[str, pd.DataFrame | ClaimCells | Bins] = {
        EXPERT: totals.expert_bins,
        UNIT: totals.unit_bins,
        NEAREST: article.cells,
        ARTICLE: article,
        TUNED: clustering.tuned,
    }
    evenness = [
        _evenness(method, np.asarray(bins.claims), np.asarray(bins.exposure), totals)
        for method, bins in binnings.items()
        if len(bins.claims)
    ]
    sizes = {FLAT: 1} | {method: len(bins.claims) for method, bins in binnings.items()}
    rows = [(m, each.sum(), standard_error(each - scores[TUNED]), sizes.get(m)) for m, each in scores.items()]
    league = pd.DataFrame(rows, columns=list(LEAGUE))
    best = winner(league[league["method"] != GRADUATED])
    lead = scores[GRADUATED] - scores[best]
    wins = lead.sum() > standard_error(lead)
    return Comparison(best, wins, sizes[NEAREST], league, pd.DataFrame(evenness, columns=list(EVENNESS)))


def winner(league: pd.DataFrame) -> str:
    saved, error = (league.set_index("method")[column] for column in ("deviance_saved", "gap_error"))
    as_good = saved[TUNED] - saved <= error.clip(lower=1e-9)
    plainer = [method for method in (FLAT, EXPERT, UNIT) if as_good.get(method)]
    return plainer[0] if plainer and saved.idxmax() == TUNED else str(saved.idxmax())


def _evenness(method: str, claims: np.ndarray, years: np.ndarray, totals: Totals) -> tuple:
    if claims.sum() != totals.claims or not np.isclose(years.sum(), totals.exposure, rtol=1e-8, atol=0):
        raise RuntimeError(f"The {method} bins have lost claims or exposure")
    variation = (values.std() / values.mean() for values in (claims, years))
    return method, len(claims), claims.sum(), years.sum(), *variation, (claims < THIN_BIN).mean()
