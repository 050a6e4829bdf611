"""What the model says along one factor, as rows of the result tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.bins.grid import tabulate
from analysis.bins.scope import Ranges
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.fitting import Fit, widened
from analysis.experience.graduation.reading import DIP, NOTABLE, PATTERN, SPIKE, STEP, Finding
from analysis.experience.graduation.search import FINAL_PENALTIES
from analysis.experience.graduation.terms import Extent
from analysis.statistics import divide

HOLDS = "Holds"


def segment_levels(book: Book, scope: Extent) -> dict[str, list[str]]:
    return {
        name: book.by[name].members(round(scope[name][0] + 0.5)) for name in book.classes if name in scope
    }


def segment_name(book: Book, scope: Extent) -> str:
    """Such as "product: T10". It is blank for the whole book."""
    names = []
    for name, levels in segment_levels(book, scope).items():
        others = [level for level in book.by[name].levels if level not in levels]
        names.append(f"{name}: {levels[0]}" if len(levels) == 1 else f"{name}: not {' or '.join(others)}")
    return "; ".join(names)


def totals(
    book: Book,
    stretches: dict[str, np.ndarray],
    levels: dict[str, list[str]],
    weight: np.ndarray | None = None,
) -> tuple[float, float]:
    """Claims and exposure in some cells of some factors, and some levels of the `by` factors."""
    member = np.ones(len(book.spells), bool)
    for name, chosen in levels.items():
        member &= book.groups[name].cat.categories.astype(str).isin(chosen)[book.groups[name].cat.codes]
    cuts = {name: book.cuts(name, 1 * cells) for name, cells in stretches.items()}
    counted = tabulate(book.spells, cuts, 1 * member, 2, weight)
    inside = np.ix_(*(cells[np.append(True, np.diff(cells))] for cells in stretches.values()))
    return float(counted.claims[1][inside].sum()), float(counted.exposure[1][inside].sum())


def _shape_of(rate: np.ndarray) -> str:
    up, down = (np.log(each / np.minimum.accumulate(each)).max() for each in (rate, rate[::-1]))
    if max(up, down) < np.log(NOTABLE):
        return "level"
    return (
        "varies"
        if min(up, down) > max(np.log(NOTABLE), max(up, down) / 4)
        else "rises"
        if up > down
        else "falls"
    )


@dataclass(frozen=True)
class Along:
    book: Book
    # The final model, on narrow cells of this factor.
    fit: Fit
    # What its terms add up to; the pieces worth naming; and the chances of those that a half found too.
    pieces: list[Finding]
    findings: list[Finding]
    chances: dict[Finding, float]

    @property
    def factor(self) -> str:
        return self.fit.cells.axis.factor

    def confirmed(self, *kinds: str) -> list[Finding]:
        return [
            f for f in self.findings if f.kind in kinds and self.chances.get(f, 1.0) <= self.book.false_alarm
        ]

    def _effect(self, finding: Finding) -> np.ndarray:
        return np.outer(self.fit.cells.rows_in(finding.scope), finding.curve)

    def box(self, finding: Finding) -> Ranges:
        """Its limits in every factor. A pattern's run from its first tooth to its last."""
        box = {}
        for name, axis in self.book.axes.items():
            low, high = np.clip(finding.scope.get(name, (-np.inf, np.inf)), axis.edges[0], axis.edges[-1])
            box[name] = finding.limits(axis) if name == self.factor else (float(low), float(high))
        return box

    def _confined_to(self, finding: Finding) -> dict[str, np.ndarray]:
        return {n: finding.along(n, a.middle) > 0 for n, a in self.book.axes.items() if n in finding.scope}

    def feature(self, finding: Finding) -> dict[str, Any]:
        book, box = self.book, self.box(finding)
        stretches = self._confined_to(finding) | {self.factor: finding.core}
        years = {name: np.floor(book.axes[name].middle) for name in stretches}
        whole_years = {name: np.isin(years[name], years[name][cells]) for name, cells in stretches.items()}
        levels = segment_levels(book, finding.scope)
        (claims, exposure), yearly = totals(book, stretches, levels), totals(book, whole_years, levels)
        same = [f for f in self.pieces if f.kind == finding.kind and (f.core & finding.core).any()]
        without = self.fit.expected / np.exp(sum(map(self._effect, same)))
        usual = self.fit.cells.rows_in(finding.scope) @ without @ finding.core
        surrounding = float(divide(usual, totals(book, stretches, levels, book.share)[1]))
        chance = self.chances.get(finding, np.nan)
        verdict = HOLDS if chance <= self.book.false_alarm else "Not confirmed on other lives"
        return {
            "direction": "high" if finding.height > 0 else "low",
            "factor": self.factor,
            **{f"{name}_{end}": at for name, pair in box.items() for end, at in zip(("from", "to"), pair)},
            "segment": segment_name(book, finding.scope),
            "in_segment": bool(segment_levels(book, finding.scope)),
            "recurs": finding.kind == PATTERN,
            **self._part_of_year(finding),
            "claims": int(claims),
            "exposure": exposure,
            "surrounding_rate": surrounding,
            "excess_claims": claims - surrounding * exposure,
            "unit_claims": int(yearly[0]),
            "unit_rate": float(divide(*yearly)),
            "chance": chance,
            "verdict": verdict if finding in self.chances else "Not found in either half alone",
        }

    def _part_of_year(self, finding: Finding) -> dict[str, float]:
        """Where in each year a pattern starts and ends, as fractions."""
        if finding.kind != PATTERN:
            return {"recurs_from": np.nan, "recurs_to": np.nan}
        change, edges = np.diff(1 * finding.core), self.fit.cells.axis.edges[1:-1]
        start, end = edges[change.argmax()], edges[change.argmin()]
        return {"recurs_from": (start + 1e-6) % 1 - 1e-6, "recurs_to": 1 - (1e-6 - end) % 1 + 1e-6}

    def step(self, finding: Finding) -> dict[str, Any]:
        both_sides = self._confined_to(finding) | {self.factor: np.ones(len(finding.core), bool)}
        ends = {
            f"{n}_{end}": at for n, pair in self.box(finding).items() for end, at in zip(("from", "to"), pair)
        }
        return {
            "factor": self.factor,
            "at": finding.limits(self.fit.cells.axis)[0],
            "ratio": float(np.exp(finding.height)),
            "segment": segment_name(self.book, finding.scope),
            **ends,
            "claims": round(totals(self.book, both_sides, segment_levels(self.book, finding.scope))[0]),
            "chance": self.chances[finding],
        }

    @cached_property
    def _underlying(self) -> np.ndarray:
        """What to add to the log rate to take spikes and dips out, and to spread a pattern over the year."""
        change = np.zeros(self.fit.expected.shape)
        for piece in (piece for piece in self.pieces if piece.kind in (SPIKE, DIP, PATTERN)):
            change -= self._effect(piece)
            if piece.kind == PATTERN:
                mean = np.average(np.exp(piece.curve), weights=self.fit.cells.axis.widths)
                change += self.fit.cells.rows_in(piece.scope)[:, None] * np.log(mean)
        return change

    def _evened(self, fit: Fit) -> np.ndarray:
        """A factor for each cell that irons out chance changes in the mix of policies."""
        axis, exposure = fit.cells.axis, self.book.exposure[self.factor]
        own = [term for term in fit.terms if term.factor == self.factor]
        fitted = (fit.expected * np.exp(-fit.effect(own))).sum(axis=0)
        trend = fit.effect([block for block in fit.variances if [*block.functions] == [self.factor]])[0]
        at_one_mix = exposure * np.exp(trend)
        near = np.exp(-(((axis.middle - axis.middle[:, None]) / (axis.span / 25)) ** 2))
        return np.asarray(at_one_mix * (near @ fitted) / np.maximum(fitted * (near @ at_one_mix), 1e-300))

    @cached_property
    def curve(self) -> pd.DataFrame:
        """A row a cell. `graduated` is for the policies that are there. `net` holds their mix still."""
        fit, axis = widened(self.fit, self.book.penalties(FINAL_PENALTIES)), self.fit.cells.axis
        exposure, evened = self.book.exposure[self.factor], self._evened(fit)
        fitted = fit.expected.sum(axis=0)
        slopes = fit.design.loads(fit.expected) / np.maximum(fitted, 1e-300)[:, None]
        variance = (fit.whitened(slopes) ** 2).sum(axis=1)
        for term in (term for term in fit.terms if term.factor == self.factor):
            share = fit.cells.rows_in(term.scope) @ fit.expected / np.maximum(fitted, 1e-300)
            variance += term.doubt(axis.middle) * share**2
        rate, margin = divide(fitted * evened, exposure), np.exp(1.96 * np.sqrt(variance))
        underlying = (fit.expected * np.exp(self._underlying)).sum(axis=0)
        log_rate = fit.effect([*fit.variances, *fit.terms]) + self._underlying
        net = np.exp(np.average(log_rate, axis=0, weights=fit.expected.sum(axis=1) + 1e-300))
        return pd.DataFrame(
            {
                "factor": self.factor,
                "from": axis.edges[:-1],
                "to": axis.edges[1:],
                "at": axis.middle,
                "graduated": rate,
                "lower": rate / margin,
                "upper": rate * margin,
                "underlying": divide(underlying * evened, exposure),
                "net": net * underlying.sum() / max(net @ exposure, 1e-300),
            }
        )

    def trend(self) -> dict[str, Any]:
        """Over the middle 96% of the claims, with spikes and dips set aside."""
        fitted = (self.curve["underlying"].fillna(0) * self.book.exposure[self.factor]).to_numpy()
        reached = fitted.cumsum() / max(fitted.sum(), 1e-300)
        bulk = self.curve[(reached >= 0.02) & (np.append(0, reached[:-1]) <= 0.98) & (fitted > 0)]
        bulk = bulk if len(bulk) else self.curve
        net, seen = bulk["net"].to_numpy(), bulk["underlying"].fillna(bulk["net"]).to_numpy()
        return {
            "factor": self.factor,
            "shape": _shape_of(net),
            "smooth": not self.confirmed(STEP),
            "from": bulk["at"].iloc[0],
            "to": bulk["at"].iloc[-1],
            "rate_from": net[0],
            "rate_to": net[-1],
            "lowest": net.min(),
            "highest": net.max(),
            "crude_shape": _shape_of(seen),
        }
