"""Asks the binning report's questions."""

from typing import Any

from analysis.binning.clustering import Clustering, cluster, describe_bins, weigh_counts
from analysis.binning.expected import Expected
from analysis.binning.features import find_standouts, graduation_of
from analysis.binning.graduation import Graduation
from analysis.binning.league import compare_methods
from analysis.binning.maps import sample_pictures
from analysis.binning.periods import has_drifted, left_out, review_periods
from analysis.binning.proposal import propose
from analysis.binning.results import BinningResults
from analysis.binning.review import review_basis
from analysis.binning.scope import Scope
from analysis.binning.stationary import rank_factors
from analysis.binning.totals import add_up, check_data
from analysis.progress import step


def bin_experience(scope: Scope) -> BinningResults:
    experience, totals = scope.experience, add_up(scope)
    clustering = cluster(scope, len(totals.unit_bins))
    book = Expected.of(experience) if experience.basis else None
    periods = review_periods(scope, book)
    ignored, faulty = left_out(periods), left_out(periods, faulty_only=True)
    step("Graduating")
    # Claims that are not yet reported would look like a dip. A one-off stays in, to be named as a feature.
    graduation = graduation_of(scope, without=faulty)
    if book:
        step("Judging the basis")
        review = review_basis(scope, book, periods, clustering.tuned)
        fit, advice, in_basis = review.fit, review.advice, review.allows_for(graduation)
        proposal = propose(experience, ignored, advice.advice, advice.scale, review.relative, fit.missed_in)
    else:
        fit, advice, in_basis = None, None, None
        lasting = graduation_of(scope, ignored) if ignored != faulty else graduation
        proposal = propose(experience, ignored, None, None, lasting, ["calendar"] * has_drifted(periods))
    standouts = find_standouts(scope, graduation, in_basis)
    return BinningResults(
        totals=totals,
        checks=check_data(scope),
        binned=describe_bins(scope, clustering),
        count=weigh_counts(scope, clustering),
        standouts=standouts,
        comparison=compare_methods(scope, totals, clustering, graduation),
        stationary=rank_factors(scope, clustering.tuned),
        periods=periods,
        basis=fit,
        advice=advice,
        proposal=proposal,
        pictures=sample_pictures(scope, totals, clustering, list(standouts.features["factor"])),
        model=_model(scope, clustering, graduation),
    )


def _model(scope: Scope, clustering: Clustering, graduation: Graduation) -> dict[str, Any]:
    """What `predict` needs, beside the sites."""
    return {
        "factors": scope.factors,
        "weights": clustering.tuned.cells.sites.weights,
        "extent": {factor: list(scope.spells.extent(factor)) for factor in scope.factors},
        "rates": clustering.tuned.rate.tolist(),
        "graduation": graduation.model.to_json(),
    }
