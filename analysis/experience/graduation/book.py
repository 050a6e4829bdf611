"""The experience to be graduated, and the tables of it that the model is fitted to."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.bins.columns import deviance
from analysis.bins.grid import Cuts, cell_of, shape_of, tabulate
from analysis.bins.heaps import DAY, is_daily
from analysis.bins.scope import Ranges
from analysis.bins.spells import Spells
from analysis.experience.graduation.axes import Axis, make_axis
from analysis.experience.graduation.design import NarrowCells
from analysis.experience.graduation.terms import (
    COMB,
    FIRST_WAVE,
    WAVES,
    Block,
    ByFactor,
    Classes,
    Curves,
    Functions,
    SharpTerm,
    Vintages,
    make_blocks,
)
from schemas.binning import FALSE_ALARM

# Duration goes first: most sharp features are there, and they echo along the other two.
_ORDER = ("duration", "age", "calendar")
# No cell's crude rate is taken to be more than this many times the book's.
_HIGHEST_RATIO = 1e4
_UNASKED, _MOST_CELLS = 2.0, 3_000_000


def _summed(table: np.ndarray, into: np.ndarray, position: int) -> np.ndarray:
    """Along one axis. `into` has a row for each sum, which marks what goes into it."""
    return np.moveaxis(np.tensordot(into.astype(float), table, (1, position)), 0, position)


class Book:
    """`share` is what each spell counts for, so that a life with several policies counts once."""

    def __init__(
        self, spells: Spells, groups: pd.DataFrame, ranges: Ranges, share: np.ndarray,
        seed: int = 0, min_cell: int = 11, false_alarm: float = FALSE_ALARM,
    ) -> None:  # fmt: skip
        self.false_alarm = false_alarm
        self.asked = set(ranges)
        if "calendar" in spells.origin and "calendar" not in ranges:
            ranges = ranges | {"calendar": spells.bulk("calendar", min_cell)}
        self.spells, self.groups, self.share, self.half = spells, groups, share, spells.folds(2, seed)
        lives = spells.first_claims
        self.axes = {
            name: make_axis(name, lives.ends([name])[:, 0], ranges[name], is_daily(lives.stop))
            for name in _ORDER
            if name in ranges
        }
        self.claims, self.exposure = {}, {}
        for name, axis in self.axes.items():
            claims, exposure = self.count(
                {name: axis.edges[1:-1] + axis.shift}, np.zeros(len(spells), int), 1
            )
            self.claims[name], self.exposure[name] = claims[0], exposure[0]

        bands = {name: self.bands(name, 24 if name == "duration" else 8) for name in self.axes}
        cuts = {name: self.cuts(name, each) for name, each in bands.items()}
        self.by = screen(self.count, groups, cuts)
        self.relativity = np.ones(len(spells))
        self.functions: Functions = {name: self._curves(axis) for name, axis in self.axes.items()}
        # Each spell's class of each `by` factor that makes segments.
        self.classes: dict[str, np.ndarray] = {}
        for name, factor in self.by.items():
            codes = groups[name].cat.codes.to_numpy()
            self.relativity *= np.array(factor.relativities)[codes]
            if factor.size > 1:
                self.classes[name] = np.array(factor.classes, np.int8)[codes]
                claims = np.bincount(self.classes[name][spells.claim], minlength=factor.size)
                self.functions[name] = Classes([0.0, *(claims / claims.sum()).tolist()])
        self.vintages = self._vintages(cuts) if "calendar" in spells.origin else None
        self.blocks = make_blocks(self.functions)

    def _vintages(self, cuts: Cuts) -> Vintages | None:
        """A relativity for each month of issue, where they differ. Savings policies are sold in tranches.

        They must differ from the year round each, since the trends can follow anything smoother.
        """
        month = Vintages.month_of(self.spells.origin["calendar"])
        months, code = np.unique(month, return_inverse=True)
        undated = {name: edges for name, edges in cuts.items() if name != "calendar"}
        if not undated:
            return None
        compared = _compare(*self.count(undated, code, len(months), self.relativity))
        near = np.abs(months[:, None] - months) <= 6
        usual = (near @ compared.claims) / (near @ compared.expected + 1e-9)
        if not replace(compared, expected=compared.expected * usual).level_chance < DIFFERS:
            return None
        relativities, variances = compared.relativities()
        self.relativity *= relativities[code]
        return Vintages(months.tolist(), relativities.tolist(), variances.tolist())

    def without_by(self, spells: Spells) -> Self:
        """The same cells and curves for other spells, such as a sample, with no `by` factors."""
        plain = copy(self)
        plain.spells, plain.classes = spells, {}
        plain.relativity = plain.share = np.ones(len(spells))
        return plain

    def penalties(self, by_kind: dict[str, float]) -> dict[Block, float]:
        """The evidence that each block must add.

        Calendar time often runs with duration. If it was not asked for it pays more, so that a trend
        which either could explain goes to duration.
        """
        unasked = self.axes.keys() - self.asked
        return {b: by_kind[b.kind] + _UNASKED * bool(unasked & b.functions.keys()) for b in self.blocks[1:]}

    def _curves(self, axis: Axis) -> Curves:
        low, high = axis.edges[[0, -1]].tolist()
        curves = Curves(low, high, axis.factor == "duration" and high > 0, [0.0] * (FIRST_WAVE + WAVES))
        means = np.average(curves.at(axis.middle), axis=0, weights=self.claims[axis.factor] + 1e-9)
        return replace(curves, means=[0.0, *means[1:].tolist()])

    def count(
        self, cuts: Cuts, group: np.ndarray, groups: int, weight: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Claims and exposure, by lives. `weight` scales the exposure alone."""
        spells = self.spells
        weight = spells.weight * self.share * (1 if weight is None else weight)
        exposure = tabulate(spells, cuts, group, groups, weight).exposure
        cell = group[spells.claim] * exposure[0].size + cell_of(spells.claims.ends(list(cuts)), cuts)
        return np.bincount(cell, self.share[spells.claim], exposure.size).reshape(exposure.shape), exposure

    def bands(self, factor: str, count: int) -> np.ndarray:
        """Each cell's band, of about `count`: narrower where the claims are, and in whole years if it can."""
        axis, claims = self.axes[factor], self.claims[factor] + 1e-9
        pace = np.append(0, (claims / claims.sum() + axis.widths / axis.span).cumsum() / 2)
        allowed = np.flatnonzero(axis.multiples(1) if axis.span > count / 2 else np.ones(len(pace)))
        allowed = allowed if len(allowed) else np.arange(len(pace))
        cuts = allowed[np.abs(pace[allowed, None] - np.arange(1, count) / count).argmin(axis=0)]
        return np.searchsorted(np.unique(cuts[cuts > 0]), np.arange(len(axis)), side="right")

    def cuts(self, factor: str, bands: np.ndarray) -> np.ndarray:
        axis = self.axes[factor]
        return np.asarray(axis.edges[1:-1][np.diff(bands) != 0] + axis.shift)

    def bands_for(self, factor: str, count: int, terms: list[SharpTerm]) -> np.ndarray:
        """Bands split wherever a term changes, so that it cannot echo along another factor."""
        middle = self.axes[factor].middle
        marks = [self.bands(factor, count)]
        for term in terms:
            level = np.round(np.sqrt(term.along(factor, middle).clip(0)) * 4.4)
            # A yearly spike has one effect for all years. A smooth spike needs bands on each side.
            marks.append(level if term.shape.kind == COMB else np.append(0, np.diff(level) != 0).cumsum())
        return np.asarray(np.unique(np.column_stack(marks), axis=0, return_inverse=True)[1]).ravel()

    def _on_due_dates(self, cuts: Cuts, group: np.ndarray, groups: int) -> np.ndarray:
        """Exposure with each period's share counted on its due date, at the age and date of its claims.

        Spread over the period, it would show a year with no claims at the start of a closed block.
        """
        axis, stops = self.axes["duration"], self.spells.claims.stop
        period, anchor = axis.due_every, np.quantile(stops, 0.5, method="lower")
        early = np.quantile((stops - anchor + period / 2) % period, 0.02) - period / 2
        due = np.arange((anchor + early - DAY) % period + DAY, self.spells.stop.max() + DAY, period)
        eves = cuts | {"duration": np.column_stack([due - DAY, due]).ravel()}
        exposure = self.count(eves, group, groups, self.relativity * period / DAY)[1]
        position = 1 + list(cuts).index("duration")
        into = np.searchsorted(cuts["duration"], due - DAY) == np.arange(len(cuts["duration"]) + 1)[:, None]
        return _summed(exposure.take(np.arange(len(due)) * 2 + 1, position), into, position)

    def cells(
        self, factor: str, terms: list[SharpTerm], rows: int, part: np.ndarray | None = None
    ) -> NarrowCells:
        """Narrow cells along `factor`, by about `rows` combinations of segment and the others' bands.

        Policies are counted apart by `part`, which is their half unless given.
        """
        part = self.half if part is None else part
        sizes = [int(part.max()) + 1, *(self.by[name].size for name in self.classes)]
        others = [name for name in self.axes if name != factor]
        count = int(np.clip((rows / np.prod(sizes[1:])) ** (1 / max(len(others), 1)), 7, rows**0.6))
        # With many claims, even the small error of a broad band could pass for a term.
        count = round(count * np.clip(np.sqrt(len(self.spells.claims) / 50_000), 1, 1.6))
        for splitting in (terms, [term for term in terms if term.shape.kind != COMB], []):
            bands = {name: self.bands_for(name, count, splitting) for name in others}
            bands[factor] = np.arange(len(self.axes[factor]))
            cuts = {name: self.cuts(name, each) for name, each in bands.items()}
            if np.prod([*sizes, *shape_of(cuts)]) <= _MOST_CELLS:
                break
        group = np.ravel_multi_index([part, *self.classes.values()], sizes)
        tables = list(self.count(cuts, group, int(np.prod(sizes)), self.relativity))
        if "duration" in self.axes and self.axes["duration"].due_every:
            tables[1] = self._on_due_dates(cuts, group, int(np.prod(sizes)))
        averages = {name: np.eye(self.by[name].size) for name in self.classes}
        for position, name in enumerate(others, 1):
            member = bands[name] == np.arange(bands[name].max() + 1)[:, None]
            share = member * (self.exposure[name] + 1e-12)
            averages[name] = share / share.sum(axis=1, keepdims=True)
            # A band may come in several stretches, as the teeth of a comb do.
            stretches = member[:, np.append(True, np.diff(bands[name]) != 0)]
            tables = [_summed(table, stretches, position) for table in tables]
        claims, exposure = (table.reshape(sizes[0], -1, len(bands[factor])) for table in tables)
        # A claim with no exposure would draw the rate off to infinity.
        exposure = np.maximum(exposure, claims * exposure.sum() / max(claims.sum(), 1) / _HIGHEST_RATIO)
        filled = np.flatnonzero(exposure.sum(axis=(0, 2)) > 0)
        row_bands = np.unravel_index(filled, [len(each) for each in averages.values()] or [1])
        shares = {name: each[band] for (name, each), band in zip(averages.items(), row_bands)}
        places = {name: axis.middle for name, axis in self.axes.items()}
        places |= {name: np.arange(self.by[name].size, dtype=float) for name in self.classes}
        marks = {name: self.cuts(name, self.bands(name, count)) - self.axes[name].shift for name in others}
        tables = [claims[:, filled], exposure[:, filled]]
        return NarrowCells(self.axes[factor], self.functions, places, shares, marks, *tables)


# A few `by` factors split the book into segments, which can have trends and features of their own. Any
# other that matters multiplies the rate by a relativity for each level.
# Up to the first number, segments need no evidence. Each adds to the time of a fit.
FREE_SEGMENTS, MOST_SEGMENTS = 4, 12
# A factor with more levels than this has only its most distinctive levels made segments.
MOST_CLASSES = 6
# The chance below which a factor's level, or its shape, is taken to differ.
DIFFERS = 0.005
# Claims and exposure, given cuts, each spell's group, the number of groups and each spell's weight.
Counter = Callable[[Cuts, np.ndarray, int, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class _Comparison:
    """Each level against the whole book's rates, cell by cell."""

    claims: np.ndarray
    expected: np.ndarray
    # For each level, the chance of so large a difference in shape.
    shape_chances: np.ndarray

    @property
    def level_chance(self) -> float:
        return float(chdtrc(max(len(self.claims) - 1, 1), deviance(self.claims, self.expected).sum()))

    @property
    def shape_chance(self) -> float:
        return float(min(self.shape_chances.min() * len(self.claims), 1))

    def relativities(self) -> tuple[np.ndarray, np.ndarray]:
        """By Bühlmann credibility, so that a thin level stays near 1; and their logs' variances."""
        expected = np.maximum(self.expected, 1e-9)
        excess = ((self.claims - expected) ** 2 / (expected + 1)).sum() - (len(expected) - 1)
        prior = max(expected.sum() - (expected**2).sum() / expected.sum(), 1e-9) / max(excess, 1e-3)
        prior = max(prior, 0.5)
        return (self.claims + prior) / (expected + prior), 1 / (self.claims + prior)


def _compare(claims: np.ndarray, exposure: np.ndarray) -> _Comparison:
    """Both are by level, then band of each factor."""
    size, claims = len(claims), claims * (exposure.sum(axis=0) > 0)
    expected = exposure * claims.sum(axis=0) / np.maximum(exposure.sum(axis=0), 1e-300)
    totals = [values.reshape(size, -1).sum(axis=1) for values in (claims, expected)]
    chances = []
    for kept in range(1, claims.ndim):
        others = tuple(axis for axis in range(1, claims.ndim) if axis != kept)
        actual = claims.sum(axis=others)
        wanted = expected.sum(axis=others) * (totals[0] / np.maximum(totals[1], 1e-9))[:, None]
        # One band that stands out, as a shock does, or all the bands up to some point, as a slope does.
        for part, whole in ((actual, wanted), (actual.cumsum(axis=1), wanted.cumsum(axis=1))):
            rest = [np.maximum(totals[0][:, None] - values, 0) for values in (part, whole)]
            saved = deviance(part, whole) + deviance(*rest)
            chances.append(chdtrc(1, saved.max(axis=1).clip(0)) * saved.shape[1])
    return _Comparison(totals[0], totals[1], np.min(chances, axis=0) * len(chances))


def screen(count: Counter, groups: pd.DataFrame, cuts: Cuts) -> dict[str, ByFactor]:
    """The `by` factors that the model uses."""
    sizes = {str(name): len(groups[name].cat.categories) for name in groups}
    sizes = {name: size for name, size in sizes.items() if size > 1}
    codes = {name: groups[name].cat.codes.to_numpy() for name in sizes}
    found: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def compare(name: str) -> _Comparison:
        weight = np.ones(len(groups))
        for other in (other for other in found if other != name):
            weight *= found[other][0][codes[other]]
        return _compare(*count(cuts, codes[name].astype(np.int64), sizes[name], weight))

    # Strongest first, each net of those before it, so that a factor that only echoes another stays out.
    compared = {name: compare(name) for name in sizes}
    for name in sorted(
        sizes, key=lambda name: -deviance(compared[name].claims, compared[name].expected).sum()
    ):
        compared[name] = compare(name) if found else compared[name]
        if compared[name].level_chance < DIFFERS:
            found[name] = compared[name].relativities()
    for name in list(found) if len(found) > 1 else []:
        found[name] = compare(name).relativities()

    chosen, segments = {}, 1
    for name in sorted(sizes, key=lambda name: (compared[name].shape_chance, compared[name].level_chance)):
        size, differs = sizes[name], compared[name].shape_chance < DIFFERS
        room = min((MOST_SEGMENTS if differs else FREE_SEGMENTS) // segments, MOST_CLASSES)
        classes = np.arange(size)
        if size <= room:
            found.pop(name, None)
        else:
            chances = compared[name].shape_chances * size
            apart = [level for level in np.argsort(chances, kind="stable") if chances[level] < DIFFERS]
            apart = apart[: max(room - 1, 0)]
            classes = np.zeros(size, int)
            classes[apart] = np.arange(1, len(apart) + 1)
        segments *= classes.max() + 1
        if classes.any() or name in found:
            relativities, variances = found.get(name, (np.ones(size), np.zeros(size)))
            levels = [str(level) for level in groups[name].cat.categories]
            chosen[name] = ByFactor(levels, classes.tolist(), relativities.tolist(), variances.tolist())
    return {name: chosen[name] for name in sizes if name in chosen}
