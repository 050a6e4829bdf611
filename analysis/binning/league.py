"""Which binning is best? Each is scored on held-out policies, and on how evenly it spreads the data."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.binning.bins import Bins, Cells
from analysis.binning.clustering import Clustering
from analysis.binning.graduation import Graduation, held_out
from analysis.binning.grid import inner
from analysis.binning.scope import Scope
from analysis.binning.totals import Totals
from analysis.binning.tuning import FOLDS, Judge, standard_error
from analysis.results import Answer
from schemas.roles import BOOK, Count, Estimate, Private, Public, Table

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
    scope: Scope, totals: Totals, clustering: Clustering, graduation: Graduation
) -> Comparison:
    # Other folds than the tuning used.
    judge, scores = Judge(clustering.sample, scope.settings.seed + 1), {FLAT: np.zeros(FOLDS)}
    if scope.expert_edges:
        scores[EXPERT] = judge.grid(inner(scope.expert_edges))
    scores[UNIT] = judge.grid(inner(scope.unit_edges))
    scores[ARTICLE] = judge.clusters([clustering.article.cells.sites.weights], [clustering.article_count])[
        0, 0
    ]
    scores[TUNED] = judge.clusters([clustering.choice.weights], [clustering.choice.count])[0, 0]
    scores[GRADUATED] = held_out(graduation, clustering.sample, judge.fold, FOLDS)
    binnings: dict[str, pd.DataFrame | Cells | Bins] = {
        EXPERT: totals.expert_bins,
        UNIT: totals.unit_bins,
        NEAREST: clustering.article.cells,
        ARTICLE: clustering.article,
        TUNED: clustering.tuned,
    }
    evenness = [
        _evenness(method, np.asarray(bins.claims), np.asarray(bins.exposure), totals)
        for method, bins in binnings.items()
        if len(bins.claims)
    ]
    sizes = {FLAT: 1} | {method: len(bins.claims) for method, bins in binnings.items()}
    rows = [
        (m, score.sum(), standard_error(score - scores[TUNED]), sizes.get(m)) for m, score in scores.items()
    ]
    league = pd.DataFrame(rows, columns=list(LEAGUE))
    best = winner(league[league["method"] != GRADUATED])
    lead = scores[GRADUATED] - scores[best]
    return Comparison(
        best,
        lead.sum() > standard_error(lead),
        sizes[NEAREST],
        league,
        pd.DataFrame(evenness, columns=list(EVENNESS)),
    )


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
