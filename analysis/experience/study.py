"""Asks the binning report's questions, and holds the answers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import pdtr, pdtrc

from analysis.bins.choice import (
    BinCount,
    Binned,
    Clustering,
    Comparison,
    cluster,
    compare_methods,
    describe_bins,
    weigh_counts,
)
from analysis.bins.grid import Cuts, checked_shape, inner
from analysis.bins.maps import Pictures, sample_pictures
from analysis.bins.scope import Scope
from analysis.bins.totals import Checks, Stationary, Totals, add_up, by_level, check_data
from analysis.errors import StudyError
from analysis.experience.adjustments import factor_of_each
from analysis.experience.cells import tabulate_cells, time_edges
from analysis.experience.features import Standouts, find_standouts
from analysis.experience.graduation.graduate import Graduation, graduate, held_out
from analysis.experience.proposal import (
    Proposal,
    adopt,
    base_table,
    feature_edges,
    propose,
    without_false_zeros,
)
from analysis.experience.review import Advice, Review
from analysis.experience.screening import Periods, Screening, Survivors, screen, within
from analysis.experience.views import BasisFit, Compared, Views
from analysis.experience.walk import Walk
from analysis.inputs.policies.basis import IF_MEANT
from analysis.inputs.policies.rate_table import RateTable
from analysis.parallel import side_by_side
from analysis.progress import step
from analysis.results import Results
from schemas.fields import fold

# A basis stops the run if it is this many times out, and surely more than twice.
TIMES_OUT, P_VALUE = 3, 0.001


@dataclass(frozen=True, kw_only=True)
class BinningResults(Results):
    totals: Totals
    checks: Checks
    binned: Binned
    count: BinCount
    standouts: Standouts
    comparison: Comparison
    stationary: Stationary | None
    periods: Periods | None
    survivors: Survivors | None
    basis: BasisFit | None
    advice: Advice | None
    proposal: Proposal
    compared: Compared
    pictures: Pictures


def refuse_early(scope: Scope) -> None:
    """What the analysis would refuse later, so that `check` finds it too."""
    checked_shape(inner(scope.unit_edges))
    if (basis := scope.experience.basis) is None:
        return
    walk = Walk(scope)
    sums = walk.by_row(basis)
    expected = sums["expected"].to_numpy()
    if periods := scope.experience.left_out:
        cuts = np.unique(periods)
        walked = walk.through(basis, {"calendar": cuts})
        left_out = within(np.append(-np.inf, cuts + 1e-6)[walked.bands["calendar"]], periods)
        expected = walked.sums["expected"].to_numpy()[~left_out]
    if not expected.sum() > 0:
        raise StudyError(
            "basis: it expects no claims anywhere in the experience. "
            "Its factors must be bands' lower edges, in years."
        )
    # Each level's file can be on a wrong scale of its own. A rate of nil is on no scale.
    labels = basis.cells.select_dtypes(exclude="number")
    for source in scope.settings.basis or []:
        own = basis.cells[basis.measure] > 0
        for by in source.constants.keys() & set(labels):
            own &= labels[by].map(fold) == fold(source.constants[by])
        fault = _times_out(sums["claims"][own].sum(), sums["expected"][own].sum())
        if fault and not source.as_given:
            raise StudyError(f"{source.path or 'basis'}: {fault} {IF_MEANT}")


def _times_out(actual: float, expected: float) -> str | None:
    found = f"it expects about {expected:,.1f} claims where there are {actual:,.0f}. Its rates may be"
    if expected and actual > TIMES_OUT * expected and pdtrc(actual - 1, 2 * expected) < P_VALUE:
        return f"{found} monthly, or divided twice by per; or claim may name other exits too."
    if actual < expected / TIMES_OUT and pdtr(actual, expected / 2) < P_VALUE:
        return (
            f"{found} per cent or per mille (set per: 100 or per: 1000), probabilities for five years, "
            "or factors or survivors; or claim may leave a status out."
        )
    return None


def bin_experience(scope: Scope) -> BinningResults:
    # The bins and the review need nothing of each other until the end.
    halves = side_by_side(review=lambda: _review(scope), bins=lambda: cluster(scope, add_up(scope)))
    (graduation, views, zeros), clustering = halves.values()
    features = graduation.features
    answers = side_by_side(
        proposal=lambda: propose(views.walk, views.review.cells, views.adopted, graduation, zeros),
        standouts=lambda: find_standouts(scope, graduation, _in_basis(features, views)),
        pictures=lambda: sample_pictures(scope, clustering, list(features["factor"])),
        comparison=lambda: compare_methods(scope, clustering, partial(held_out, graduation)),
        stationary=lambda: by_level(scope, clustering.tuned),
        count=lambda: weigh_counts(scope, clustering),
        model=lambda: _model(scope, clustering, graduation),
        basis=lambda: views.basis_fit() if scope.experience.basis else None,
        binned=lambda: describe_bins(scope, clustering),
        checks=lambda: check_data(scope),
    )
    return BinningResults(
        totals=clustering.totals,
        periods=views.review.screening.periods,
        survivors=views.review.screening.survivors,
        advice=views.adopted.advice,
        compared=views.compared(),
        **answers,
    )


def _review(scope: Scope) -> tuple[Graduation, Views, pd.DataFrame]:
    """Last come the rates of zero that have claims."""
    walk, basis, zeros = Walk(scope), scope.experience.basis, pd.DataFrame()
    if basis:
        basis, zeros = without_false_zeros(walk, basis)
    screening = screen(walk, basis)
    step("Graduating")
    # Claims that are not yet reported would look like a dip. A one-off stays in, to be named as a feature.
    graduation = graduate(scope, without=screening.set_aside(faulty_only=True))
    step("Judging the basis" if basis else "Making a basis")
    sharp = {factor: feature_edges(graduation, factor) for factor in graduation.book.axes}
    views = review_basis(walk, basis or base_table(scope, graduation), screening, sharp, len(zeros) > 0)
    return graduation, views, zeros


def review_basis(
    walk: Walk, basis: RateTable, screening: Screening, sharp: Cuts, has_false_zeros: bool
) -> Views:
    """Tabulates the cells, fits the model to those that are not set aside, and reads off the factors."""
    scope, aside = walk.scope, screening.set_aside()
    extra = {factor: np.ravel(stretches) for factor, stretches in aside.items()}
    for factor, edges in [*scope.expert_edges.items(), ("calendar", np.array(screening.changes))]:
        extra[factor] = np.append(extra.get(factor, []), edges)
    cells = tabulate_cells(walk, basis, time_edges(walk, basis, extra, sharp), season=screening.season)
    judged = cells.covered.copy()
    for factor, stretches in aside.items():
        each = cells.directions[factor]
        # The first band may start before the data does, so each is placed by its top.
        tops = np.append(each.edges[1:], scope.spells.extents[factor][1])
        judged &= ~within(tops - 1e-6, stretches)[cells.bands[factor]]
    if not cells.sums["expected"][judged].sum() > 0:
        judged = cells.covered
    review = Review(scope, basis, cells.where(judged), screening)
    return Views(walk, cells, judged, review, adopt(review, has_false_zeros))


def _in_basis(features: pd.DataFrame, views: Views) -> np.ndarray:
    """The basis allows for a feature unless it is set aside, or the factors change the rate there."""
    scope, cells, allowed = views.walk.scope, views.review.cells, []
    for row in features.to_dict("records"):
        factor = row["factor"]
        low, high = row[f"{factor}_from"], row[f"{factor}_to"]
        edges = cells.directions[factor].edges
        there = ((np.append(edges[1:], np.inf) > low + 1e-6) & (edges < high - 1e-6))[cells.bands[factor]]
        blocks = [block for block in views.adopted.blocks if factor in block.names]
        factors, weight = np.log(factor_of_each(cells, blocks)), views.review.model.expected
        moved = there.any() and np.average(factors[there], weights=weight[there]) - np.average(
            factors, weights=weight
        )
        missed = moved * (1 if row["direction"] == "high" else -1) > scope.settings.materiality
        middle = np.linspace(low, high, 11)
        passing = within(middle, views.review.screening.set_aside().get(factor, [])).any()
        passing |= factor == "calendar" and views.review.screening.swing_variance > 0
        allowed.append(bool(scope.experience.basis) and (row["recurs"] or not (missed or passing)))
    return np.array(allowed, bool)


def _model(scope: Scope, clustering: Clustering, graduation: Graduation) -> dict[str, Any]:
    """What `predict` needs, beside the sites."""
    return {
        "factors": scope.factors,
        "weights": clustering.tuned.cells.sites.weights,
        "extent": {factor: list(scope.spells.extents[factor]) for factor in scope.factors},
        "rates": clustering.tuned.rate.tolist(),
        "graduation": graduation.model.to_json(),
    }
