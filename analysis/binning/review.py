"""The review of a basis, from the periods to be judged to the advice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.binning.actual_expected import JUDGED
from analysis.binning.advice import Advice, advise
from analysis.binning.basis import BasisFit, check_basis
from analysis.binning.bins import Bins
from analysis.binning.expected import Expected
from analysis.binning.graduation import Graduation, graduate, in_basis
from analysis.binning.grid import unit_edges
from analysis.binning.periods import Periods, has_drifted, left_out
from analysis.binning.scope import Scope


@dataclass(frozen=True)
class Review:
    left_out: list[tuple[float, float]]
    # The graduated ratio of actual to expected in the other periods, if the basis covers any claim in them.
    relative: Graduation | None
    fit: BasisFit
    advice: Advice

    def allows_for(self, graduation: Graduation) -> np.ndarray:
        """For each feature, whether the basis has it. It has none that is confined to a period left out."""
        features = graduation.features
        allowed = in_basis(graduation, self.relative) if self.relative else np.zeros(len(features), bool)
        for low, high in self.left_out:
            first, last = features["calendar_from"], features["calendar_to"]
            allowed &= (np.minimum(last, high) - np.maximum(first, low) < (last - first) / 2).to_numpy()
        return allowed


def review_basis(scope: Scope, book: Expected, periods: Periods | None, bins: Bins | None) -> Review:
    kept = book.without(left_out(periods))
    relative = _graduate_ratio(scope, kept.covered())
    fit = check_basis(scope, book, kept, relative, bins, has_drifted(periods))
    judged = fit.whole(JUDGED)
    return Review(
        left_out(periods), relative, fit, advise(fit.shape_fits, *judged[["ratio", "lower", "upper"]])
    )


def _graduate_ratio(scope: Scope, kept: Expected) -> Graduation | None:
    covered = kept.spells
    if not covered.claim.any():
        return None
    ranges = {factor: covered.bulk(factor, scope.min_cell) for factor in covered.origin}
    years = {}
    # Neither a q nor a basis for claims on due dates says when in the year they fall.
    if kept.year or scope.experience.due_date_share:
        for factor in {"age", "duration"} & set(ranges):
            years[factor] = np.union1d(unit_edges(covered, factor), kept.basis.cuts.get(factor, []))
    if kept.year:
        years[kept.year] = kept.year_edges()

    def expected(*cells: Any) -> np.ndarray:
        return kept.tabulate(*cells).expected

    return graduate(covered, kept.groups, ranges, scope.settings.seed, expected, years, scope.min_cell)
