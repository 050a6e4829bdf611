"""The experience to be graduated, and the tables of it that the model is fitted to."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from analysis.binning.graduation.axes import DAY, Axis, is_daily, make_axis, whole_years
from analysis.binning.graduation.cells import Cells
from analysis.binning.graduation.segments import screen
from analysis.binning.graduation.smooth import (
    FIRST_WAVE,
    WAVES,
    Block,
    Classes,
    Curves,
    Functions,
    make_blocks,
)
from analysis.binning.graduation.terms import COMB, Term
from analysis.binning.grid import Cuts, cell_of, shape_of, tabulate
from analysis.binning.spells import Spells

Ranges = dict[str, tuple[float, float]]
# A basis's expected claims, from the arguments that `tabulate` takes after its spells.
Against = Callable[[Cuts, np.ndarray, int, np.ndarray], np.ndarray]
# Duration goes first: most sharp features are there, and they echo along the other two.
_ORDER = ("duration", "age", "calendar")
# No cell's crude rate is taken to be more than this many times the book's.
_HIGHEST_RATIO = 1e4
_UNASKED, _MOST_CELLS = 2.0, 3_000_000


def _summed(table: np.ndarray, into: np.ndarray, position: int) -> np.ndarray:
    """Along one axis. `into` has a row for each sum, which marks what goes into it."""
    return np.moveaxis(np.tensordot(into.astype(float), table, (1, position)), 0, position)


class Book:
    """Given `against`, a basis's expected claims stand in for exposure, so the rate is A/E."""

    def __init__(
        self,
        spells: Spells,
        groups: pd.DataFrame,
        ranges: Ranges,
        seed: int,
        against: Against | None = None,
        years: Cuts | None = None,
        min_cell: int = 11,
    ) -> None:
        self.asked = set(ranges)
        if "calendar" in spells.origin and "calendar" not in ranges:
            ranges = ranges | {"calendar": spells.bulk("calendar", min_cell)}
        self.spells, self.groups, self.against, self.half = spells, groups, against, spells.folds(2, seed)
        daily = is_daily(spells.claims.stop)
        self.axes = {
            name: whole_years(name, years[name], ranges[name])
            if years and name in years
            else make_axis(name, spells.claims.ends([name])[:, 0], ranges[name], daily)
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
        self.by, self.by_chances = screen(self.count, groups, cuts)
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
        self.blocks = make_blocks(self.functions)

    def without_by(self, spells: Spells) -> Self:
        """The same cells and curves for other spells, such as a sample, with no `by` factors."""
        plain = copy(self)
        plain.spells, plain.classes, plain.relativity = spells, {}, np.ones(len(spells))
        return plain

    def prices(self, by_kind: dict[str, float]) -> dict[Block, float]:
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
        """Claims and exposure. A claim always counts as one: weights scale the exposure alone."""
        spells = self.spells
        given = cuts, group, groups, spells.weight if weight is None else spells.weight * weight
        exposure = self.against(*given) if self.against else tabulate(spells, *given).exposure
        cell = group[spells.claim] * exposure[0].size + cell_of(spells.claims.ends(list(cuts)), cuts)
        return np.bincount(cell, minlength=exposure.size).reshape(exposure.shape).astype(float), exposure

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

    def bands_for(self, factor: str, count: int, terms: list[Term]) -> np.ndarray:
        """Bands split wherever a term changes, so that it cannot echo along another factor."""
        middle = self.axes[factor].middle
        marks = [self.bands(factor, count)]
        for term in terms:
            level = np.round(np.sqrt(term.along(factor, middle).clip(0)) * 4.4)
            # A comb's teeth share bands. A bell's two flanks do not.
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

    def cells(self, factor: str, terms: list[Term], rows: int, part: np.ndarray | None = None) -> Cells:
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
        if "duration" in self.axes and self.axes["duration"].due_every and not self.against:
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
        return Cells(self.axes[factor], self.functions, places, shares, marks, *tables)
