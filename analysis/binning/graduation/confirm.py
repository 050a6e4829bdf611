"""A finding is listed only if half the policies find it by themselves, and it holds on the other half."""

import numpy as np
from scipy.special import ndtr

from analysis.binning.graduation.book import Book
from analysis.binning.graduation.cells import Cells
from analysis.binning.graduation.fitting import Fit, regress, smoothed
from analysis.binning.graduation.reading import Finding, distinct, read
from analysis.binning.graduation.search import PRICES, Search

# The chance, over all that the halves put forward, of confirming one that is not there.
FALSE_ALARM = 0.01
# Half the policies give half the evidence, so a term enters more easily there. The test is no easier.
_KEENNESS = 3.0


def _chances(
    book: Book, found: Fit, held_out: Cells, tested: list[Finding], rest: list[Finding]
) -> list[float]:
    """One-sided, by likelihood ratio. `found` fixes each place and shape; `held_out` has the claims."""
    others = [term for term in found.terms if term.factor != found.cells.axis.factor]
    pieces = [*others, *tested, *rest]
    whole = regress(held_out, found.variances, pieces, found.coefficients)
    whole = smoothed(whole, book.prices(PRICES))
    chances = []
    for finding in tested:
        without = whole.with_terms([piece for piece in pieces if piece is not finding])
        root = np.sqrt(2 * max(whole.likelihood - without.likelihood, 0))
        chances.append(float(ndtr(-root * np.sign(whole.height(finding) * finding.height))))
    return chances


def _holm(chances: list[float]) -> np.ndarray:
    """Holm's allowance for several tests: one that has clearly held no longer counts against the rest."""
    order, adjusted = np.argsort(chances), np.empty(len(chances))
    adjusted[order] = np.maximum.accumulate(np.sort(chances) * np.arange(len(chances), 0, -1))
    return adjusted


def confirm(book: Book, fit: Fit, findings: list[Finding]) -> dict[Finding, float]:
    """The chance of each finding that a half found too, allowing for every test, half and factor."""
    axis = fit.cells.axis
    chances: dict[Finding, float] = {}
    others = [term for term in fit.terms if term.factor != axis.factor]
    for searching in (0, 1):
        if all(chances.get(finding, 1.0) <= FALSE_ALARM for finding in findings):
            break
        found = Search(book, fit.cells.of([searching]), _KEENNESS).run(None, others)
        pieces = read(found)
        tested = distinct(found, pieces)
        held_out = fit.cells.of([1 - searching])
        rest = [piece for piece in pieces if piece not in tested]
        adjusted = _holm(_chances(book, found, held_out, tested, rest)) * 2 * len(book.axes)
        for candidate, chance in zip(tested, adjusted.tolist()):
            for finding in (finding for finding in findings if finding.matches(candidate, axis)):
                chances[finding] = min(chances.get(finding, 1.0), chance)
    return chances
