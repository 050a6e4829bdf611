"""The experience to be graduated, and the tables of it that the model is fitted to."""

import math
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.bins.columns import deviance
from analysis.bins.grid import Cuts, cell_of, shape_of, tabulate
from analysis.bins.heaps import DAY, Heaps
from analysis.bins.scope import Ranges
from analysis.bins.spells import Spells
from analysis.experience.graduation.axes import Axis, make_axis
from analysis.experience.graduation.fitting import NarrowCells, make_blocks
from analysis.experience.graduation.rate_model import (
    COMB,
    FIRST_WAVE,
    WAVES,
    Classes,
    Curves,
    Levels,
    Mix,
    SharpTerm,
    month_of,
)

# Duration goes first: most sharp features are there, and they echo along the other two.
_ORDER = ("duration", "age", "calendar")
# A few `by` factors split the book into segments, which can have trends and features of their own. Up to the
# first number they need no evidence. Each adds to the time of a fit.
FREE_SEGMENTS, MOST_SEGMENTS = 4, 12
# The p-value below which a factor's level, or its shape, is taken to differ.
DIFFERS = 0.005
# Minus the log of the prior chance of each kind of smooth block. A ripple could hide a spike.
PENALTIES = {"slope": 1.0, "classes": 1.0, "bend": 2.0, "ripple": 8.0, "interaction": 4.0}
# Calendar time often runs with duration. Unless it is a factor of the study it pays this much more, so that
# a trend which either could explain goes to duration.
UNASKED = 2.0
_MOST_CELLS = 3_000_000


@dataclass(frozen=True)
class _Comparison:
    """The levels of a factor, each against the whole book's rates."""

    claims: np.ndarray
    expected: np.ndarray
    # For each level, that of its shape along the factor in which it differs most.
    shape_p_values: np.ndarray

    @property
    def p_value(self) -> float:
        return float(chdtrc(max(len(self.claims) - 1, 1), deviance(self.claims, self.expected).sum()))

    def relativities(self) -> tuple[np.ndarray, np.ndarray]:
        """By Bühlmann credibility, so that a thin level stays near 1; and their logs' variances."""
        expected = np.maximum(self.expected, 1e-9)
        excess = ((self.claims - expected) ** 2 / (expected + 1)).sum() - (len(expected) - 1)
        prior = max((expected.sum() - expected @ expected / expected.sum()) / max(excess, 1e-3), 0.5)
        return (self.claims + prior) / (expected + prior), 1 / (self.claims + prior)


def _summed(table: np.ndarray, into: np.ndarray, position: int) -> np.ndarray:
    """Along one axis. `into` has a row for each sum, which marks what goes into it."""
    return np.moveaxis(np.tensordot(into.astype(float), table, (1, position)), 0, position)


class Book:
    """`share` is what each spell counts for, so that a life with several policies counts once."""

    def __init__(
        self,
        spells: Spells,
        heaps: Heaps,
        groups: pd.DataFrame,
        ranges: Ranges,
        share: np.ndarray,
        seed: int,
        min_cell: int,
    ) -> None:
        self.asked = set(ranges)
        if "calendar" in spells.origin and "calendar" not in ranges:
            ranges = ranges | {"calendar": spells.bulk("calendar", min_cell)}
        self.spells, self.groups, self.share, self.half = spells, groups, share, spells.folds(2, seed)
        self.relativity = np.ones(len(spells))
        self.axes: dict[str, Axis] = {}
        # In each cell of each axis: the claims and exposure by lives, and the spells that are there.
        self.claims: dict[str, np.ndarray] = {}
        self.exposure: dict[str, np.ndarray] = {}
        self.present: dict[str, np.ndarray] = {}
        self.functions: dict[str, Curves | Classes] = {}
        for name in (name for name in _ORDER if name in ranges):
            self._add_axis(name, *ranges[name], heaps)
        self.places = {name: axis.middle for name, axis in self.axes.items()}
        # The `by` factors that the model uses; and for those that make segments, each spell's class.
        self.by: dict[str, Levels] = {}
        self.classes: dict[str, np.ndarray] = {}
        self._add_by_factors()
        self.vintages = self._vintages() if "calendar" in self.axes and len(self.axes) > 1 else None
        unasked = self.axes.keys() - self.asked
        self.penalties = {
            block: PENALTIES[block.kind] + UNASKED * bool(unasked & block.functions.keys())
            for block in make_blocks(self.functions)
        }

    def _add_axis(self, name: str, low: float, high: float, heaps: Heaps) -> None:
        axis = self.axes[name] = make_axis(name, self.spells.first_claims, (low, high), heaps)
        counts = tabulate(self.spells, {name: axis.cuts(np.arange(len(axis)))}, weight=self.share)
        self.claims[name], self.exposure[name], self.present[name] = (each[0] for each in counts)
        curves = Curves(low, high, name == "duration" and high > 0, [0.0] * (FIRST_WAVE + WAVES))
        means = np.average(curves.at(axis.middle), axis=0, weights=self.claims[name] + 1e-9)
        self.functions[name] = replace(curves, means=[0.0, *means[1:].tolist()])

    def _count(self, cuts: Cuts, group: np.ndarray, groups: int) -> np.ndarray:
        """Claims and exposure, by lives. The relativities scale the exposure alone."""
        spells, weight = self.spells, self.spells.weight * self.share * self.relativity
        exposure = tabulate(spells, cuts, group, groups, weight).exposure
        cell = group[spells.claim] * exposure[0].size + cell_of(spells.claims.ends(list(cuts)), cuts)
        claims = np.bincount(cell, self.share[spells.claim], exposure.size).reshape(exposure.shape)
        return np.array([claims, exposure])

    def _compare(self, codes: np.ndarray, levels: int, factors: list[str]) -> _Comparison:
        cuts = {f: self.axes[f].cuts(self._bands(f, 24 if f == "duration" else 8, [])) for f in factors}
        claims, exposure = self._count(cuts, codes.astype(int), levels)
        claims *= exposure.sum(axis=0) > 0
        expected = exposure * claims.sum(axis=0) / (exposure.sum(axis=0) + 1e-300)
        p_values = []
        for kept in range(1, claims.ndim):
            others = tuple(axis for axis in range(1, claims.ndim) if axis != kept)
            actual, wanted = claims.sum(axis=others), expected.sum(axis=others)
            scaled = wanted * (actual.sum(axis=1) / (wanted.sum(axis=1) + 1e-9))[:, None]
            p_values.append(chdtrc(actual.shape[1], deviance(actual, scaled).sum(axis=1).clip(0)))
        return _Comparison(actual.sum(axis=1), wanted.sum(axis=1), np.min(p_values, axis=0) * levels)

    def _add_by_factors(self) -> None:
        """A factor makes segments if there is room. Otherwise it has relativities, if its levels differ."""
        groups = {str(name): column.array for name, column in self.groups.items() if column.nunique() > 1}

        def compare(name: str) -> _Comparison:
            return self._compare(groups[name].codes, len(groups[name].categories), list(self.axes))

        # Strongest first, each net of those before it, so that a factor that only echoes another stays out.
        compared = {name: compare(name) for name in groups}
        found: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for name in sorted(groups, key=lambda n: -deviance(compared[n].claims, compared[n].expected).sum()):
            compared[name] = compare(name) if found else compared[name]
            if compared[name].p_value < DIFFERS:
                found[name] = compared[name].relativities()
                self.relativity *= found[name][0][groups[name].codes]

        self.relativity[:], segments = 1, 1
        for name in sorted(groups, key=lambda name: compared[name].shape_p_values.min()):
            p_values, codes = compared[name].shape_p_values, groups[name].codes
            size, apart = len(p_values), np.argsort(p_values, kind="stable")[: (p_values < DIFFERS).sum()]
            room = (MOST_SEGMENTS if len(apart) else FREE_SEGMENTS) // segments
            classes, plain = np.arange(size), (np.ones(size), np.zeros(size))
            relativities, variances = plain if size <= room else found.get(name, plain)
            if size > room:
                # Only its most distinctive levels are set apart from the rest.
                apart, classes = apart[: max(room - 1, 0)], np.zeros(size, int)
                classes[apart] = np.arange(len(apart)) + 1
            if classes.any():
                self.classes[name], self.places[name] = classes[codes], np.arange(classes.max() + 1.0)
                claims = np.bincount(classes[codes[self.spells.claim]], minlength=classes.max() + 1)
                self.functions[name] = Classes([0.0, *(claims / claims.sum()).tolist()])
                segments *= len(claims)
            if classes.any() or name in found:
                levels = [str(level) for level in groups[name].categories]
                self.by[name] = Levels(levels, classes.tolist(), relativities.tolist(), variances.tolist())
                self.relativity *= relativities[codes]

    def _vintages(self) -> Levels | None:
        """A relativity for each month of issue, where they differ. Savings policies are sold in tranches.

        They must differ from the year round each, since the trends can follow anything smoother.
        """
        months, codes = np.unique(month_of(self.spells.origin["calendar"]), return_inverse=True)
        compared = self._compare(codes, len(months), [name for name in self.axes if name != "calendar"])
        near = np.abs(months[:, None] - months) <= 6
        usual = (near @ compared.claims) / (near @ compared.expected + 1e-9)
        if not replace(compared, expected=compared.expected * usual).p_value < DIFFERS:
            return None
        relativities, variances = compared.relativities()
        self.relativity *= relativities[codes]
        return Levels(list(map(str, months)), [0] * len(months), relativities.tolist(), variances.tolist())

    def without_by(self, spells: Spells) -> Self:
        """The same cells and curves for other spells, such as a sample, with no `by` factors."""
        plain = copy(self)
        plain.spells, plain.classes = spells, {}
        plain.relativity = plain.share = np.ones(len(spells))
        return plain

    def _bands(self, factor: str, count: int, terms: list[SharpTerm]) -> np.ndarray:
        """Each cell's band, of about `count`: narrower where the claims are, and in whole years if it can.

        They are split wherever a term changes, so that it cannot echo along another factor.
        """
        axis, claims = self.axes[factor], self.claims[factor] + 1e-9
        pace = np.append(0, (claims / claims.sum() + np.diff(axis.edges) / axis.span).cumsum() / 2)
        allowed = np.flatnonzero(axis.multiples(1) | (axis.span <= count / 2) | (pace == 0))
        cuts = allowed[np.abs(pace[allowed, None] - np.arange(1, count) / count).argmin(axis=0)]
        marks = [np.searchsorted(cuts, np.arange(len(axis)), side="right")]
        for term in terms:
            level = np.round(np.sqrt(term.along(factor, axis.middle).clip(0)) * 4.4)
            # A yearly spike has one effect for all years. A smooth spike needs bands on each side.
            marks.append(level if term.shape.kind == COMB else np.append(0, np.diff(level) != 0).cumsum())
        return np.asarray(np.unique(np.column_stack(marks), axis=0, return_inverse=True)[1]).ravel()

    def _segments(self, part: np.ndarray) -> tuple[np.ndarray, int]:
        """Each spell's combination of part and classes, and the number of combinations."""
        sizes = [int(part.max()) + 1, *(len(self.places[name]) for name in self.classes)]
        return np.asarray(np.ravel_multi_index([part, *self.classes.values()], sizes)), math.prod(sizes)

    def _on_due_dates(self, cuts: Cuts, group: np.ndarray, groups: int) -> np.ndarray:
        """Exposure with each period's share counted on its due date, at the age and date of its claims.

        Spread over the period, it would show a year with no claims at the start of a closed block.
        """
        period, stops = self.axes["duration"].due_every, self.spells.claims.stop
        anchor = np.quantile(stops, 0.5, method="lower")
        early = np.quantile((stops - anchor + period / 2) % period, 0.02) - period / 2
        due = np.arange((anchor + early - DAY) % period + DAY, self.spells.stop.max() + DAY, period)
        eves = cuts | {"duration": np.column_stack([due - DAY, due]).ravel()}
        position = 1 + list(cuts).index("duration")
        exposure = self._count(eves, group, groups)[1].take(np.arange(len(due)) * 2 + 1, position)
        into = np.searchsorted(cuts["duration"], due - DAY) == np.arange(len(cuts["duration"]) + 1)[:, None]
        return _summed(exposure * period / DAY, into, position)

    def cells(self, factor: str, terms: list[SharpTerm], rows: int, part: np.ndarray) -> NarrowCells:
        """Narrow cells along `factor`, by about `rows` combinations of segment and the others' bands."""
        (group, groups), parts = self._segments(part), int(part.max()) + 1
        others = [name for name in self.axes if name != factor]
        count = np.clip((rows * parts / groups) ** (1 / max(len(others), 1)), 7, rows**0.6)
        # With many claims, even the small error of a broad band could pass for a term.
        count = round(count * np.clip(np.sqrt(len(self.spells.claims) / 50_000), 1, 1.6))
        for splitting in (terms, [term for term in terms if term.shape.kind != COMB], []):
            bands = {name: self._bands(name, count, splitting) for name in others}
            bands[factor] = np.arange(len(self.axes[factor]))
            cuts = {name: self.axes[name].cuts(each) for name, each in bands.items()}
            if groups * math.prod(shape_of(cuts)) <= _MOST_CELLS:
                break
        table = self._count(cuts, group, groups)
        if "duration" in self.axes and self.axes["duration"].due_every:
            table[1] = self._on_due_dates(cuts, group, groups)
        averages = {name: np.eye(len(self.places[name])) for name in self.classes}
        for position, name in enumerate(others, 2):
            member = bands[name] == np.arange(bands[name].max() + 1)[:, None]
            share = member * (self.exposure[name] + 1e-12)
            averages[name] = share / share.sum(axis=1, keepdims=True)
            # A band may come in several stretches, as the teeth of a comb do.
            table = _summed(table, member[:, np.append(True, np.diff(bands[name]) != 0)], position)
        table = table.reshape(2, parts, -1, len(bands[factor]))
        # A claim with no exposure would draw the rate off to infinity.
        table[1] = np.maximum(table[1], table[0] * table[1].sum() / max(table[0].sum(), 1) / 10_000)
        filled = np.flatnonzero(table[1].sum(axis=(0, 2)) > 0)
        row_bands = np.unravel_index(filled, [len(each) for each in averages.values()] or [1])
        shares = {name: each[band] for (name, each), band in zip(averages.items(), row_bands)}
        functions = {name: self.functions[name].at(at) for name, at in self.places.items()}
        claims, exposure = table[:, :, filled].sum(axis=1)
        return NarrowCells(
            self.axes[factor], self.places, functions, shares, claims, exposure, table[:, :, filled]
        )

    def mix(self, terms: list[SharpTerm]) -> Mix:
        lead, *others = self.axes
        bands = {lead: self._bands(lead, 32, [])}
        places = {name: self.places[name] for name in self.classes}
        if "calendar" in others:
            bands["calendar"] = np.append(0, np.diff(self._bands("calendar", 12, terms)) != 0).cumsum()
        for name, each in bands.items():
            weight = self.exposure[name] + 1e-12
            places[name] = np.bincount(each, weight * self.places[name]) / np.bincount(each, weight)
        at, cuts = places.pop(lead), {name: self.axes[name].cuts(each) for name, each in bands.items()}
        exposure = np.moveaxis(self._count(cuts, *self._segments(0 * self.half))[1], 1, -1).reshape(
            -1, len(at)
        )
        parts, seen = exposure.sum(axis=1) > 0, exposure.sum(axis=0) > 0
        grid = [each.ravel()[parts].tolist() for each in np.meshgrid(*places.values(), indexing="ij")]
        shares = exposure[parts][:, seen] / exposure.sum(axis=0)[seen]
        return Mix(at[seen].tolist(), dict(zip(places, grid)), shares.tolist())
