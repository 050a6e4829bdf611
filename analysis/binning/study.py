"""Asks the binning report's questions."""

from analysis.binning.basis import check_basis
from analysis.binning.clustering import cluster, describe_bins, weigh_counts
from analysis.binning.features import find_standouts
from analysis.binning.league import compare_methods
from analysis.binning.maps import sample_pictures
from analysis.binning.results import BinningResults
from analysis.binning.scope import Scope
from analysis.binning.stationary import rank_factors
from analysis.binning.totals import add_up, check_data
from analysis.progress import step


def bin_experience(scope: Scope) -> BinningResults:
    totals = add_up(scope)
    clustering = cluster(scope, len(totals.unit_bins))
    step("Testing features")
    standouts = find_standouts(scope)
    return BinningResults(
        totals=totals,
        checks=check_data(scope),
        binned=describe_bins(scope, clustering),
        count=weigh_counts(scope, clustering),
        standouts=standouts,
        comparison=compare_methods(scope, totals, clustering),
        stationary=rank_factors(scope, clustering.tuned),
        basis=check_basis(scope, clustering.tuned),
        pictures=sample_pictures(scope, totals, clustering, list(standouts.features["factor"])),
        model={
            "factors": scope.factors,
            "weights": clustering.tuned.cells.sites.weights,
            "extent": {factor: list(scope.spells.extent(factor)) for factor in scope.factors},
            "rates": clustering.tuned.rate.tolist(),
        },
    )
