"""One model gives the graduated rate with its interval, the trends and the features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from analysis.binning.graduation import relative
from analysis.binning.graduation.book import Against, Book, Ranges
from analysis.binning.graduation.cells import Cells
from analysis.binning.graduation.confirm import FALSE_ALARM, confirm
from analysis.binning.graduation.describe import HOLDS, Along, segment_levels, totals
from analysis.binning.graduation.fitting import Fit, regress, widened
from analysis.binning.graduation.model import Mix, RateModel
from analysis.binning.graduation.reading import PATTERN, STEP, Finding, distinct, read
from analysis.binning.graduation.search import FINAL_PRICES, SEARCH_ROWS, finish, search
from analysis.binning.graduation.terms import Term
from analysis.binning.grid import Cuts
from analysis.binning.poisson import deviance
from analysis.binning.spells import Spells

# A basis misses a feature if the claims there are this far from what it expects, and beyond chance.
MISSED = 1.1
_WHERE = ["segment", "in_segment", "recurs", "recurs_from", "recurs_to"]
_MEASURES = ["claims", "exposure", "rate", "lower", "upper", "surrounding_rate", "excess_claims"]
_MEASURES += ["unit_claims", "unit_rate", "chance", "periods", "verdict"]


@dataclass(frozen=True)
class Graduation:
    """Each table is worked out when it is first asked for."""

    book: Book
    fit: Fit
    # The search's narrow cells along each factor.
    cells: dict[str, Cells]

    @cached_property
    def model(self) -> RateModel:
        fit, book = widened(self.fit, self.book.prices(FINAL_PRICES)), self.book
        coefficients = np.concatenate(list(fit.coefficients.values()))
        parts = list(fit.variances), fit.terms
        return RateModel(book.functions, book.by, *parts, coefficients, fit.covariance, _mix(book, fit.terms))

    @cached_property
    def along(self) -> list[Along]:
        found = []
        for cells in self.cells.values():
            fit = regress(cells, self.fit.variances, self.fit.terms, self.fit.coefficients)
            pieces = read(fit)
            findings = distinct(fit, pieces)
            found.append(Along(self.book, fit, pieces, findings, confirm(self.book, fit, findings)))
        return found

    @property
    def _limits(self) -> list[str]:
        return [f"{factor}_{end}" for factor in self.book.axes for end in ("from", "to")]

    @cached_property
    def _candidates(self) -> list[tuple[Along, Finding, dict]]:
        found = [(each, f, each.feature(f)) for each in self.along for f in each.findings if f.kind != STEP]

        def rank(row: dict) -> tuple[bool, bool, bool, float]:
            strength = float(deviance(row["claims"], row["claims"] - row["excess_claims"]))
            return row["verdict"] != HOLDS, row["recurs"], row["factor"] not in self.book.asked, -strength

        return sorted(found, key=lambda each: rank(each[2]))

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Every spike, dip and pattern in the model, with its verdict. Those that hold come first."""
        columns = ["direction", "factor", *self._limits, *_WHERE, *_MEASURES]
        return pd.DataFrame([row for _, _, row in self._candidates], columns=columns).astype({"recurs": bool})

    @cached_property
    def features(self) -> pd.DataFrame:
        return self.candidates[self.candidates["verdict"] == HOLDS].drop(columns="verdict")

    @cached_property
    def steps(self) -> pd.DataFrame:
        rows = [each.step(finding) for each in self.along for finding in each.confirmed(STEP)]
        return pd.DataFrame(
            rows, columns=["factor", "at", "ratio", "segment", *self._limits, "claims", "chance"]
        )

    @cached_property
    def trends(self) -> pd.DataFrame:
        return pd.DataFrame([each.trend() for each in self.along])

    @cached_property
    def curves(self) -> pd.DataFrame:
        return pd.concat([each.curve for each in self.along], ignore_index=True)

    @cached_property
    def shape(self) -> pd.DataFrame:
        return relative.shape_table(self.book, self.fit, self.along)

    @property
    def shape_chance(self) -> float:
        """The chance of so much shape if the rate were flat, but for changes with the date."""
        chances = self.shape.loc[self.shape["part"] != "calendar", "chance"].to_numpy()
        return float(min(chances.min(initial=1) * max(len(chances), 1), 1))

    @property
    def departure(self) -> float:
        return relative.departure(self.book, self.fit)


def _mix(book: Book, terms: list[Term]) -> Mix:
    lead, *others = book.axes
    bands = {lead: book.bands(lead, 32)}
    if "calendar" in others:
        bands["calendar"] = np.append(0, np.diff(book.bands_for("calendar", 12, terms)) != 0).cumsum()
    places = {name: np.arange(book.by[name].size, dtype=float) for name in book.classes}
    group = np.ravel_multi_index([0 * book.half, *book.classes.values()], [1, *map(len, places.values())])
    cuts = {name: book.cuts(name, each) for name, each in bands.items()}
    exposure = book.count(cuts, group, int(np.prod([1, *map(len, places.values())])), book.relativity)[1]
    for name, each in bands.items():
        weight = book.exposure[name] + 1e-12
        places[name] = np.bincount(each, weight * book.axes[name].middle) / np.bincount(each, weight)
    at = places.pop(lead)
    exposure = np.moveaxis(exposure, 1, -1).reshape(-1, len(at))
    parts, seen = exposure.sum(axis=1) > 0, exposure.sum(axis=0) > 0
    grid = np.meshgrid(*places.values(), indexing="ij")
    shares = exposure[parts][:, seen] / exposure.sum(axis=0)[seen]
    return Mix(
        at[seen].tolist(), {n: v.ravel()[parts].tolist() for n, v in zip(places, grid)}, shares.tolist()
    )


def graduate(
    spells: Spells,
    groups: pd.DataFrame,
    ranges: Ranges,
    seed: int,
    against: Against | None = None,
    years: Cuts | None = None,
    min_cell: int = 11,
) -> Graduation:
    """Along the factors in `ranges`, and calendar time too where there are dates.

    Given `against`, the rate is actual over expected. `years` has the only cuts allowed in some factors.
    """
    book = Book(spells, groups, ranges, seed, against, years, min_cell)
    found, cells = search(book)
    return Graduation(book, finish(book, found), cells)


def held_out(graduation: Graduation, spells: Spells, fold: np.ndarray, folds: int) -> np.ndarray:
    """The deviance saved in each fold against one flat rate, by the same terms refitted to the other folds.

    The `by` factors are left out, since bins do not have them.
    """
    book, fit = graduation.book.without_by(spells), graduation.fit
    variances = {block: v for block, v in fit.variances.items() if block.functions.keys() <= book.axes.keys()}
    cells, saved = book.cells(next(iter(book.axes)), fit.terms, SEARCH_ROWS, fold), np.zeros(folds)
    for number in (number for number in np.unique(fold) if (fold[spells.claim] != number).any()):
        training, testing = cells.of(np.setdiff1d(fold, number).tolist()), cells.of([number])
        refit = regress(training, variances, fit.terms, fit.coefficients)
        rate = np.exp(refit.effect([*variances, *fit.terms]))
        flat = training.claims.sum() / max(training.exposure.sum(), 1e-9)
        saved[number] = 2 * (xlogy(testing.claims, rate / flat) - (rate - flat) * testing.exposure).sum()
    return saved


def in_basis(graduation: Graduation, against_basis: Graduation) -> np.ndarray:
    """For each feature, whether the basis allows for it: the claims there are about what it expects.

    The basis is first rescaled to the rest of the book. A pattern within the year makes no odds to it.
    """
    book, found = against_basis.book, np.zeros((len(graduation.features), 2))
    for number, (along, finding, _) in enumerate(graduation._candidates[: len(found)]):
        stretches = {}
        for name, (low, high) in along.box(finding).items():
            if name in book.axes and name in (finding.factor, *finding.scope):
                edges, margin = book.axes[name].open_edges, (high - low) / 20
                stretches[name] = (edges[1:] > low + margin) & (edges[:-1] < high - margin)
        if finding.kind != PATTERN:
            found[number] = totals(book, stretches, segment_levels(graduation.book, finding.scope))
    lead = next(iter(book.axes))
    # Two features in one year of a basis share its claims, which come off the rest only once.
    inside = np.unique(found, axis=0).sum(axis=0)
    rest = ([book.claims[lead].sum(), book.exposure[lead].sum()] - inside).clip(0) + 1
    claims, expected = found[:, 0], found[:, 1] * rest[0] / rest[1]
    high = graduation.features["direction"].to_numpy() == "high"
    apart = np.where(high, claims > MISSED * expected, MISSED * claims < expected)
    return np.asarray(~(apart & (chdtrc(1, deviance(claims, expected)) < FALSE_ALARM)), bool)
