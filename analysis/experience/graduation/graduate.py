"""One model gives the graduated rate with its interval, the trends and the features."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve
from scipy.special import xlogy

from analysis.bins.columns import deviance
from analysis.bins.grid import tabulate
from analysis.bins.scope import Scope
from analysis.bins.spells import Spells, Stretches
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.fitting import Fit, regress, widened
from analysis.experience.graduation.rate_model import RateModel
from analysis.experience.graduation.reading import (
    NOTABLE,
    PATTERN,
    REST,
    STEP,
    Finding,
    confirm,
    distinct,
    read,
)
from analysis.experience.graduation.search import SEARCH_ROWS, search
from analysis.statistics import divide

HOLDS = "Holds"
_WHERE = ["segment", "in_segment", "recurs", "recurs_from", "recurs_to"]
_MEASURES = ["claims", "exposure", "surrounding_rate", "excess_claims", "unit_claims", "unit_rate", "chance"]


def _trend_shape(rate: np.ndarray) -> str:
    up, down = (np.log(each / np.minimum.accumulate(each)).max() for each in (rate, rate[::-1]))
    if max(up, down) < np.log(NOTABLE):
        return "level"
    if min(up, down) > max(np.log(NOTABLE), max(up, down) / 4):
        return "varies"
    return "rises" if up > down else "falls"


class Along:
    """What the model says along one factor. `fit` is the final model, on narrow cells of that factor."""

    def __init__(self, book: Book, fit: Fit, false_alarm: float) -> None:
        self.book, self.fit, self.axis, self.factor = book, fit, fit.cells.axis, fit.cells.axis.factor
        # What its terms add up to; the pieces worth naming; and the p-values of those that a half found too.
        self.pieces = read(fit)
        self.findings = distinct(fit, self.pieces)
        self.p_values = confirm(book, fit, self.findings, false_alarm)
        self.confirmed = [f for f in self.findings if self.p_values.get(f, 1.0) <= false_alarm]

    def _effect(self, pieces: list[Finding]) -> np.ndarray:
        """What the log rate would gain if only these pieces stood for this factor's terms."""
        kept = sum(np.outer(self.fit.cells.rows_in(piece.scope), piece.curve) for piece in pieces)
        return np.asarray(kept - self.fit.effect(self.fit.own_terms))

    def _where(self, finding: Finding) -> dict[str, Any]:
        """Its limits in every factor, and its segment, such as "product: T10"."""
        row: dict[str, Any] = {"factor": self.factor, "chance": self.p_values.get(finding, np.nan)}
        for name, axis in self.book.axes.items():
            limits = finding.limits if name == self.factor else finding.scope.get(name, axis.edges[[0, -1]])
            row[f"{name}_from"], row[f"{name}_to"] = limits
        names = []
        for name, by in self.book.by.items():
            if name in finding.scope:
                levels, inside = np.array(by.levels), finding.along(name, np.array(by.classes)) > 0
                words = levels[inside][0] if inside.sum() == 1 else f"not {' or '.join(levels[~inside])}"
                names.append(f"{name}: {words}")
        return row | {"segment": "; ".join(names), "in_segment": bool(names)}

    def _totals(
        self, finding: Finding, own: np.ndarray, weight: np.ndarray | None = None, whole_years: bool = False
    ) -> tuple[float, float]:
        """Claims and exposure in some cells of this factor, within the finding's scope."""
        book, member = self.book, np.ones(len(self.book.spells))
        for name in book.classes.keys() & finding.scope.keys():
            member *= finding.along(name, book.classes[name])
        cuts, inside = {}, []
        for name in (name for name in book.axes if name == self.factor or name in finding.scope):
            cells = own if name == self.factor else finding.along(name, book.places[name]) > 0
            years = np.floor(book.places[name])
            cells = np.isin(years, years[cells]) if whole_years else cells
            cuts[name] = book.axes[name].cuts(cells)
            inside.append(cells[np.append(True, np.diff(cells))])
        counts = tabulate(book.spells, cuts, member, 2, weight)
        return counts.claims[1][np.ix_(*inside)].sum(), counts.exposure[1][np.ix_(*inside)].sum()

    def feature(self, finding: Finding) -> dict[str, Any]:
        core = finding.core
        claims, exposure = self._totals(finding, core)
        yearly = self._totals(finding, core, whole_years=True)
        others = [p for p in self.pieces if p.kind != finding.kind or not (p.core & core).any()]
        usual = (
            self.fit.cells.rows_in(finding.scope) @ (self.fit.expected * np.exp(self._effect(others))) @ core
        )
        surrounding = float(divide(usual, self._totals(finding, core, self.book.share)[1]))
        start = end = np.nan
        if finding.kind == PATTERN:
            change = np.diff(core.astype(int))
            start, end = self.axis.edges[1:-1][[change.argmax(), change.argmin()]]
        doubt = (
            "Not confirmed on other lives" if finding in self.p_values else "Not found in either half alone"
        )
        return self._where(finding) | {
            "direction": "high" if finding.height > 0 else "low",
            "recurs": finding.kind == PATTERN,
            # As fractions of the year. A start on the anniversary is 0, and an end there is 1.
            "recurs_from": round(start, 6) % 1,
            "recurs_to": 1 - round(-end, 6) % 1,
            "claims": int(claims),
            "exposure": exposure,
            "surrounding_rate": surrounding,
            "excess_claims": claims - surrounding * exposure,
            "unit_claims": int(yearly[0]),
            "unit_rate": float(divide(*yearly)),
            "verdict": HOLDS if finding in self.confirmed else doubt,
        }

    def step(self, finding: Finding) -> dict[str, Any]:
        claims = round(self._totals(finding, np.ones(len(self.axis), bool))[0])
        return self._where(finding) | {
            "at": finding.limits[0],
            "ratio": np.exp(finding.height),
            "claims": claims,
        }

    @cached_property
    def curve(self) -> pd.DataFrame:
        """A row a cell. `graduated` is for the policies that are there, and `underlying` is the same with
        features set aside. `net` also holds their mix still.
        """
        fit = widened(self.fit, self.book.penalties)
        axis, exposure = self.axis, self.book.exposure[self.factor]
        fitted = fit.expected.sum(axis=0) + 1e-300
        variance = (fit.whitened(fit.design.loads(fit.expected) / fitted[:, None]) ** 2).sum(axis=1)
        for term in fit.own_terms:
            variance += term.doubt(axis.middle) * (fit.cells.rows_in(term.scope) @ fit.expected / fitted) ** 2
        margin = np.exp(1.96 * np.sqrt(variance))

        # Spikes and dips come out, and a pattern is spread over the year.
        change = self._effect([piece for piece in self.pieces if piece.kind in (STEP, REST)])
        for piece in (piece for piece in self.pieces if piece.kind == PATTERN):
            mean = np.average(np.exp(piece.curve), weights=np.diff(axis.edges))
            change += fit.cells.rows_in(piece.scope)[:, None] * np.log(mean)
        underlying = (fit.expected * np.exp(change)).sum(axis=0)
        log_rate = fit.effect([*fit.variances, *fit.terms]) + change
        net = np.exp(np.average(log_rate, axis=0, weights=fit.expected.sum(axis=1) + 1e-300))

        # Chance changes in the mix of policies, from one cell to the next, are ironed out.
        near = np.exp(-(((axis.middle - axis.middle[:, None]) / (axis.span / 25)) ** 2))
        evened = net * (near @ underlying) / (near @ (net * exposure) + 1e-300)
        rate = np.where(exposure > 1e-9, evened * fitted / (underlying + 1e-300), np.nan)
        cells = {"factor": self.factor, "from": axis.edges[:-1], "to": axis.edges[1:], "at": axis.middle}
        rates = {"graduated": rate, "lower": rate / margin, "upper": rate * margin, "underlying": evened}
        return pd.DataFrame(cells | rates | {"net": net * underlying.sum() / (net @ exposure + 1e-300)})

    def trend(self) -> dict[str, Any]:
        """Over the middle 96% of the claims, with spikes and dips set aside."""
        fitted = self.curve["underlying"].to_numpy() * self.book.exposure[self.factor] + 1e-12
        first, last = np.searchsorted(fitted.cumsum() / fitted.sum(), [0.02, 0.98])
        bulk = self.curve[first : last + 1]
        net = bulk["net"].to_numpy()
        return {
            "factor": self.factor,
            "shape": _trend_shape(net),
            "smooth": all(finding.kind != STEP for finding in self.confirmed),
            "from": bulk["at"].iloc[0],
            "to": bulk["at"].iloc[-1],
            "rate_from": net[0],
            "rate_to": net[-1],
            "lowest": net.min(),
            "highest": net.max(),
        }


class Graduation:
    """Each table is worked out when it is first asked for."""

    def __init__(self, book: Book, false_alarm: float) -> None:
        self.book, self.false_alarm = book, false_alarm
        self.fit, self._cells = search(book)
        self._limits = [f"{factor}_{end}" for factor in book.axes for end in ("from", "to")]

    @cached_property
    def model(self) -> RateModel:
        fit, book = widened(self.fit, self.book.penalties), self.book
        return RateModel(
            functions=book.functions,
            by=book.by,
            blocks=list(fit.variances),
            terms=fit.terms,
            coefficients=np.concatenate(list(fit.coefficients.values())).tolist(),
            covariance=cho_solve((fit.root, True), np.eye(len(fit.root))).tolist(),
            mix=book.mix(fit.terms),
            vintages=book.vintages,
        )

    @cached_property
    def along(self) -> list[Along]:
        fit = self.fit
        fits = [regress(cells, fit.variances, fit.terms, fit.coefficients) for cells in self._cells.values()]
        return [Along(self.book, each, self.false_alarm) for each in fits]

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Every spike, dip and pattern in the model, with its verdict. Those that hold come first."""
        found = [each.feature(f) for each in self.along for f in each.findings if f.kind != STEP]

        def rank(row: dict) -> tuple[bool, bool, bool, float]:
            strength = float(deviance(row["claims"], row["claims"] - row["excess_claims"]))
            return row["verdict"] != HOLDS, row["recurs"], row["factor"] not in self.book.asked, -strength

        columns = ["direction", "factor", *self._limits, *_WHERE, *_MEASURES, "verdict"]
        return pd.DataFrame(sorted(found, key=rank), columns=columns).astype({"recurs": bool})

    @cached_property
    def features(self) -> pd.DataFrame:
        return self.candidates[self.candidates["verdict"] == HOLDS].drop(columns="verdict")

    @cached_property
    def steps(self) -> pd.DataFrame:
        rows = [each.step(f) for each in self.along for f in each.confirmed if f.kind == STEP]
        columns = ["factor", "at", "ratio", "segment", *self._limits, "claims", "chance"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def trends(self) -> pd.DataFrame:
        return pd.DataFrame([each.trend() for each in self.along])

    @cached_property
    def curves(self) -> pd.DataFrame:
        return pd.concat([each.curve for each in self.along], ignore_index=True)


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
    book = Book(spells, scope.heaps, groups, scope.ranges, share, settings.seed, scope.min_cell)
    return Graduation(book, settings.false_alarm)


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
