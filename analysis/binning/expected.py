"""Expected claims under a basis, in any cells. A rate meets central exposure, and q initial exposure."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from analysis.binning.bins import Cells
from analysis.binning.grid import (
    Cuts,
    cell_of,
    checked_shape,
    inner,
    label_cells,
    sum_over_chunks,
    tabulate,
)
from analysis.binning.kernels import cross_basis, expect_each
from analysis.binning.part_years import EVEN, Timing, find_timing
from analysis.binning.spells import DRIFT, TOLERANCE, Periods, Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.rate_table import RateTable, rate_year
from schemas.binning import FACTORS

# The most pieces of spells that are held at once.
MOST_PIECES = 250_000
_TIMINGS: WeakKeyDictionary[Experience, tuple[Timing, np.ndarray]] = WeakKeyDictionary()
_NO_IMPROVEMENT = RateTable(pd.DataFrame({"duration": [-1.0], "factor": 1.0}), "factor")


class Totals(NamedTuple):
    """Of the experience that the basis covers. The variances are those of the claims if the basis is true."""

    claims: np.ndarray
    exposure: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    expected_amount: np.ndarray
    amount_variance: np.ndarray
    initial_exposure: np.ndarray
    claim_amount: np.ndarray
    largest_claim: np.ndarray


class Coverage(NamedTuple):
    claims_outside: int
    exposure_outside: float


class _Claims(NamedTuple):
    """For each claim that the basis covers."""

    spell: np.ndarray
    places: dict[str, np.ndarray]
    rate: np.ndarray
    width: np.ndarray
    # The time left in its rate year.
    rest: np.ndarray


@dataclass(frozen=True)
class Expected:
    spells: Spells
    groups: pd.DataFrame
    amount: np.ndarray | None
    basis: RateTable
    improvement: RateTable
    timing: Timing
    # Each spell's segment of each of those three, and its row in the experience.
    segments: np.ndarray
    source: np.ndarray

    @classmethod
    def of(cls, experience: Experience, basis: RateTable | None = None) -> Self:
        basis, improvement = basis or experience.basis, experience.improvement or _NO_IMPROVEMENT
        if basis is None:
            raise ValueError("there is no basis")
        frame = experience.spells
        segments = [table.segment_of(experience.groups, experience.numbers) for table in (basis, improvement)]
        amount = frame["amount"].to_numpy() if "amount" in frame else None
        spells, rows = Spells.from_frame(frame), np.arange(len(frame))
        by_policy_year = basis.year == "duration" and not (basis.cuts["duration"] % 1).any()
        timing, segment = _timing_of(experience) if by_policy_year else (EVEN, 0 * rows)
        stacked = np.column_stack([*segments, segment])
        return cls(spells, experience.groups, amount, basis, improvement, timing, stacked, rows)

    def on(self, spells: Spells, rows: np.ndarray) -> Self:
        """The same basis on other spells, each of which belongs to one of these `rows`."""
        groups, amount = self.groups.iloc[rows].reset_index(drop=True), self.amount
        amount = None if amount is None else amount[rows]
        segments, source = self.segments[rows], self.source[rows]
        return replace(self, spells=spells, groups=groups, amount=amount, segments=segments, source=source)

    def take(self, rows: np.ndarray) -> Self:
        return self.on(self.spells.take(rows), rows)

    def without(self, periods: Periods) -> Self:
        return self.on(*self.spells.without(periods)) if periods else self

    def covered(self) -> Self:
        """Without the claims where the basis has no rate, or a rate of 0. They have no ratio to it."""
        claim = np.zeros(len(self.spells), bool)
        claim[self._claims.spell] = self._claims.rate > 0
        return replace(self, spells=replace(self.spells, claim=claim))

    @property
    def year(self) -> str | None:
        return self.basis.year

    def year_edges(self) -> np.ndarray:
        """Where the basis's rate years begin and end. A cell that is cut anywhere else says nothing of q."""
        factor = rate_year(self.basis.factors)
        edges, high = self.basis.cuts[factor], self.spells.extent(factor)[1]
        tops = np.append(edges[1:], max(high, edges[-1]) + 1)
        return np.concatenate(
            [np.arange(low, max(top - 0.01, low + TOLERANCE)) for low, top in zip(edges, tops)]
        )

    def _cells(self, table: int, rows: np.ndarray, places: dict[str, np.ndarray]) -> np.ndarray:
        """The flat index in the basis (0) or the improvement (1) of points on these spells."""
        rates = (self.basis, self.improvement)[table]
        cell = cell_of(np.column_stack([places[factor] for factor in rates.cuts]), rates.cuts)
        return np.asarray(self.segments[rows, table] * rates.rows[0].size + cell)

    @cached_property
    def _claims(self) -> _Claims:
        rows, claims, basis = np.flatnonzero(self.spells.claim), self.spells.claims, self.basis
        places = {factor: origin + claims.stop for factor, origin in claims.origin.items()}
        for factor, edges in basis.cuts.items():
            # A claim with no exposure, at the very first edge, has no band below it to fall in.
            places[factor] += 1e-6 * (
                (abs(places[factor] - edges[0]) < TOLERANCE) & (claims.start == claims.stop)
            )
        covered = basis.rows.ravel()[self._cells(0, rows, places)] >= 0
        rows, places = rows[covered], {factor: values[covered] for factor, values in places.items()}
        own, ends = self._cells(0, rows, places), self.year_edges()
        at = places[rate_year(basis.factors)]
        rest = (ends[np.searchsorted(ends, at - TOLERANCE).clip(max=len(ends) - 1)] - at).clip(0)
        if self.timing is not EVEN:
            rest = self.timing.rest(self.segments[rows, 2], at)
        rate = basis.rates.ravel()[own] * self.improvement.rates.ravel()[self._cells(1, rows, places)]
        return _Claims(rows, places, rate, basis.widths.ravel()[own], rest)

    def tabulate(
        self, cuts: Cuts, group: np.ndarray | None = None, groups: int = 1, weight: np.ndarray | None = None
    ) -> Totals:
        """Shaped like `grid.tabulate`'s. The rest of a claim's year counts in the cell of the claim."""
        shape = checked_shape(cuts, groups)
        amount = np.zeros(len(self.spells)) if self.amount is None else np.array(self.amount, float)
        size, weight = int(np.prod(shape)), np.array(self.spells.weight if weight is None else weight, float)
        first = np.zeros(len(weight), np.int64) + (
            0 if group is None else group.astype(np.int64) * (size // groups)
        )
        sums, claims, largest = self._walk(cuts, first, size, weight, amount), self._claims, np.zeros(size)
        cell, weight, amount = first[claims.spell], weight[claims.spell], amount[claims.spell]
        if cuts:
            cell = cell + cell_of(np.column_stack([claims.places[factor] for factor in cuts]), cuts)
        # A force expects nothing of the rest of the year.
        rate = claims.rate if self.year else 0 * claims.rate
        expect_each(sums, cell, claims.rest * weight, rate, claims.width, amount)
        np.maximum.at(largest, cell, amount)
        counted, paid = np.bincount(cell, weight, size), np.bincount(cell, weight * amount, size)
        return Totals(*(each.reshape(shape) for each in (counted, *sums.T, paid, largest)))

    def _walk(
        self, cuts: Cuts, first: np.ndarray, size: int, weight: np.ndarray, amount: np.ndarray
    ) -> np.ndarray:
        spells, basis = self.spells, self.basis
        tables = basis.rates, self.improvement.rates, self.timing.weights
        edges, steps = _merge_grids((basis.cuts, self.improvement.cuts, self.timing.cuts, cuts))
        rates, factors, timing = (table.ravel() for table in tables)
        lookups = edges, steps, rates, basis.widths.ravel(), factors, timing

        def cross(rows: slice) -> np.ndarray:
            start, stop = spells.start[rows].astype(float), spells.stop[rows].astype(float)
            origin = np.column_stack(
                [spells.origin[f][rows] if f in spells.origin else np.zeros(len(start)) for f in FACTORS]
            )
            if self.timing is not EVEN:
                # An anniversary's risk belongs to its own date, which is often the first of a month.
                origin[:, FACTORS.index("calendar")] += DRIFT
            first_cells = np.column_stack([self.segments[rows] * [t[0].size for t in tables], first[rows]])
            sums = np.zeros((size, 6))
            cross_basis(
                origin, start, stop, weight[rows], amount[rows], first_cells, *lookups, TOLERANCE, sums
            )
            return sums

        return sum_over_chunks(cross, len(spells), size)

    def table(self, edges: Cuts, group: pd.Categorical | None = None) -> pd.DataFrame:
        """A row for each cell that has covered experience. `edges` are lower edges."""
        levels = () if group is None else (group.codes, len(group.categories))
        totals = self.tabulate(inner(edges), *levels)
        filled = (totals.claims > 0) | (totals.exposure > 0)
        return label_cells(filled, edges, group).assign(**{n: v[filled] for n, v in totals._asdict().items()})

    @cached_property
    def by_spell(self) -> pd.DataFrame:
        return pd.DataFrame(self.tabulate({}, np.arange(len(self.spells)), len(self.spells))._asdict())

    def by_row(self) -> pd.DataFrame:
        """For every row of the basis, in its order."""
        basis, size = self.basis, len(self.basis.cells)
        layout, covered = (basis.cuts, self.segments[:, 0], len(basis.rows)), basis.rows >= 0
        totals = self.tabulate(*layout)._asdict() | {"spells": tabulate(self.spells, *layout).spells}
        cells = pd.DataFrame({name: values[covered] for name, values in totals.items()}).groupby(
            basis.rows[covered]
        )
        table = (
            cells.sum().assign(largest_claim=cells["largest_claim"].max()).reindex(range(size), fill_value=0)
        )
        return table.astype({"claims": int, "spells": int})

    def by_cell(self) -> pd.DataFrame:
        """The basis's own cells that have experience."""
        cells = self.basis.cells.join(self.by_row())
        for factor in (factor for factor in FACTORS if factor in cells):
            edges = np.unique(cells[factor].dropna())
            after = np.append(edges[1:], [np.inf, np.nan])
            cells[f"{factor}_to"] = after[np.searchsorted(edges, cells[factor])]
        return cells[(cells["claims"] > 0) | (cells["exposure"] > 0)].reset_index(drop=True)

    def coverage(self) -> Coverage:
        outside = (self.spells.stop - self.spells.start) * self.spells.weight - self.by_spell["exposure"]
        claims = self.spells.claim.sum() - len(self._claims.spell)
        return Coverage(int(claims), float(outside[outside > DRIFT].sum()))

    def row_of_each(self) -> np.ndarray:
        """The basis's row, or -1, at the middle of each spell."""
        return np.asarray(
            self.basis.rows.ravel()[self._cells(0, np.arange(len(self.spells)), self.spells.middles)]
        )

    def _pieces_of_each(self, cuts: Cuts) -> np.ndarray:
        """How many pieces `cuts` would make of each spell."""
        spells = self.spells
        crossed = [
            np.searchsorted(edges, spells.origin[f] + spells.stop)
            - np.searchsorted(edges, spells.origin[f] + spells.start)
            for f, edges in cuts.items()
        ]
        return np.asarray(1 + np.sum(crossed, axis=0))

    def by_site(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Claims and expected claims. Sites have no year to run to, so a year's are spread evenly over it."""
        expected, cuts = np.zeros(len(cells.claims)), self.basis.cuts
        batch = self._pieces_of_each(cuts).cumsum() // MOST_PIECES
        for rows in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch)) + 1):
            pieces, source = self.spells.take(rows).split(cuts)
            own, year = (self._cells(table, rows[source], pieces.middles) for table in (0, 1))
            rate = np.nan_to_num(self.basis.rates.ravel()[own] * self.improvement.rates.ravel()[year])
            force = -np.log1p(-np.minimum(rate, 0.999999)) if self.year else rate
            expected += cells.sites.exposure(pieces, force[:, None])[:, 0]
        ends = np.column_stack([self._claims.places[factor] for factor in cells.sites.factors])
        return np.bincount(cells.sites.nearest(ends), minlength=len(expected)), expected

    def pieces(self, cuts: Cuts, most: int) -> Self:
        """The spells cut at `cuts`. To keep to `most`, they are sampled evenly by their expected claims."""
        every = int(np.ceil(self._pieces_of_each(cuts).sum() / most))
        in_order = np.argsort(self.by_spell["expected"].to_numpy(), kind="stable")
        rows = np.sort(in_order[every // 2 :: every])
        pieces, source = self.spells.take(rows).split(cuts)
        return self.on(replace(pieces, weight=pieces.weight * every), rows[source])


def _timing_of(experience: Experience) -> tuple[Timing, np.ndarray]:
    """Found once, since a proposal tries many tables on one book."""
    if experience not in _TIMINGS:
        _TIMINGS[experience] = find_timing(Spells.from_frame(experience.spells), experience.groups)
    return _TIMINGS[experience]


def _merge_grids(grids: tuple[Cuts, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The `edges` and `steps` of `cross_basis`."""
    merged = [np.unique(np.concatenate([[-np.inf], *(cuts.get(f, []) for cuts in grids)])) for f in FACTORS]
    edges = np.full((len(FACTORS), max(map(len, merged)) + 1), np.inf)
    steps = np.zeros((*edges.shape, len(grids)), np.int64)
    for axis, lower in enumerate(merged):
        edges[axis, : len(lower)] = lower
    for grid, cuts in enumerate(grids):
        stride = 1
        for factor in reversed(cuts):
            axis = FACTORS.index(factor)
            steps[axis, :, grid] = stride * np.searchsorted(cuts[factor], edges[axis], "right")
            stride *= len(cuts[factor]) + 1
    return edges, steps
