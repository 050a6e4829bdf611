"""One model gives the graduated rate with its interval, the trends and the features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import xlogy

from analysis.bins.columns import deviance
from analysis.bins.scope import Scope
from analysis.bins.spells import Spells, Stretches
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.describe import HOLDS, Along
from analysis.experience.graduation.design import NarrowCells
from analysis.experience.graduation.fitting import Fit, regress, widened
from analysis.experience.graduation.rate_model import Mix, RateModel
from analysis.experience.graduation.reading import STEP, confirm, distinct, read
from analysis.experience.graduation.search import FINAL_PENALTIES, SEARCH_ROWS, finish, search
from analysis.experience.graduation.terms import SharpTerm

_WHERE = ["segment", "in_segment", "recurs", "recurs_from", "recurs_to"]
_MEASURES = ["claims", "exposure", "surrounding_rate", "excess_claims"]
_MEASURES += ["unit_claims", "unit_rate", "chance", "verdict"]


@dataclass(frozen=True)
class Graduation:
    """Each table is worked out when it is first asked for."""

    book: Book
    fit: Fit
    # The search's narrow cells along each factor.
    cells: dict[str, NarrowCells]

    @classmethod
    def of(cls, book: Book) -> "Graduation":
        found, cells = search(book)
        return cls(book, finish(book, found), cells)

    @cached_property
    def model(self) -> RateModel:
        fit, book = widened(self.fit, self.book.penalties(FINAL_PENALTIES)), self.book
        coefficients = np.concatenate(list(fit.coefficients.values()))
        parts = list(fit.variances), fit.terms
        return RateModel(
            book.functions,
            book.by,
            *parts,
            coefficients,
            fit.covariance,
            _mix(book, fit.terms),
            book.vintages,
        )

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
    def candidates(self) -> pd.DataFrame:
        """Every spike, dip and pattern in the model, with its verdict. Those that hold come first."""
        found = [each.feature(f) for each in self.along for f in each.findings if f.kind != STEP]

        def rank(row: dict) -> tuple[bool, bool, bool, float]:
            strength = float(deviance(row["claims"], row["claims"] - row["excess_claims"]))
            return row["verdict"] != HOLDS, row["recurs"], row["factor"] not in self.book.asked, -strength

        columns = ["direction", "factor", *self._limits, *_WHERE, *_MEASURES]
        return pd.DataFrame(sorted(found, key=rank), columns=columns).astype({"recurs": bool})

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


def _mix(book: Book, terms: list[SharpTerm]) -> Mix:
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


def graduate(scope: Scope, without: dict[str, Stretches] | None = None) -> Graduation:
    """Along the study's factors, and calendar time too where there are dates.

    `without` has the stretches of each factor whose data is faulty.
    """
    spells, rows = scope.spells, np.arange(len(scope.spells))
    for factor, stretches in (without or {}).items():
        kept, source = spells.without(factor, stretches)
        if kept.claim.any():
            spells, rows = kept, rows[source]
    groups, share, settings = scope.experience.groups.iloc[rows], scope.life_share[rows], scope.settings
    return Graduation.of(
        Book(spells, groups, scope.ranges, share, settings.seed, scope.min_cell, settings.false_alarm)
    )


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
