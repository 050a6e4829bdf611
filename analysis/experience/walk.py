"""Walks the policies through a basis and any bands at once, adding up actual and expected claims.

A rate meets central exposure. A q meets initial exposure, which runs each claim on to the end of its year.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit

from analysis.bins.grid import Cuts, bands_at, checked_shape, leaves_cell, padded_edges
from analysis.bins.scope import Scope
from analysis.bins.spells import DRIFT, TOLERANCE, Spells
from analysis.experience.part_years import EVEN, Timing, find_timing
from analysis.inputs.policies.rate_table import RateTable, rate_year
from schemas.binning import FACTORS

# What is added up in each cell. `lives` are claims counted by `Scope.life_share`.
SUMS = ["spells", "exposure", "initial_exposure", "claims", "expected", "variance", "lives", "expected_lives"]
SUMS += ["claimants"]
AMOUNT_SUMS = ["claim_amount", "expected_amount", "amount_variance"]
ALL_ONES = RateTable(pd.DataFrame({"duration": [-1.0], "factor": 1.0}), "factor")


class Walked(NamedTuple):
    """A row for each cell that has experience. The part that the basis does not cover has rows of its own."""

    segment: np.ndarray
    bands: dict[str, np.ndarray]
    covered: np.ndarray
    sums: pd.DataFrame


@dataclass(frozen=True)
class Walk:
    scope: Scope
    # Each table is kept beside its segments, so that its id is never used again.
    _segments: dict[int, tuple[RateTable, np.ndarray]] = field(default_factory=dict)

    @cached_property
    def _timing(self) -> tuple[Timing, np.ndarray]:
        return find_timing(self.scope.spells, self.scope.experience.groups, self.scope.heaps)

    def year_edges(self, basis: RateTable) -> np.ndarray:
        """Where the basis's rate years begin and end. A cell that is cut anywhere else says nothing of q."""
        factor = rate_year(basis.factors)
        edges, high = basis.cuts[factor], self.scope.spells.extents[factor][1]
        tops = np.append(edges[1:], max(high, edges[-1]) + 1)
        years = (np.arange(low, max(top - 0.01, low + TOLERANCE)) for low, top in zip(edges, tops))
        return np.concatenate(list(years))

    def basis_cuts(self, basis: RateTable) -> Cuts:
        """A table that starts where the experience does also covers the day that leap years put before it."""
        cuts = {factor: edges.astype(float) for factor, edges in basis.cuts.items()}
        for factor, edges in cuts.items():
            edges[0] -= DRIFT * (self.scope.spells.extents[factor][0] > edges[0] - TOLERANCE)
        return cuts

    def segment_in(self, table: RateTable) -> np.ndarray:
        if id(table) not in self._segments:
            experience = self.scope.experience
            self._segments[id(table)] = table, table.segment_of(experience.groups, experience.numbers)
        return self._segments[id(table)][1]

    def through(
        self,
        basis: RateTable,
        cuts: Cuts,
        segment: np.ndarray | None = None,
        spells: Spells | None = None,
        season: RateTable = ALL_ONES,
    ) -> Walked:
        """A cell is a band of each of `cuts` in one `segment`. `spells` may be the book's at another time.

        The factors of `season` multiply `expected_lives`, which is what the model sets the claims against.
        """
        scope, spells = self.scope, self.scope.spells if spells is None else spells
        none, ones = np.zeros(len(spells), np.int64), np.ones(len(spells))
        segment = none if segment is None else segment.astype(np.int64)
        improvement = scope.experience.improvement or ALL_ONES
        # Claims on anniversaries are at risk only then, whatever the basis goes by.
        is_timed = basis.year == "duration" or scope.experience.due_date_share
        in_years = not (basis.cuts.get("duration", np.zeros(1)) % 1).any()
        timing, timed = self._timing if is_timed and in_years else (EVEN, none)
        tables = basis.rates, improvement.rates, timing.weights
        segments = self.segment_in(basis), self.segment_in(improvement), timed
        edges, steps = _merge_grids(
            [self.basis_cuts(basis), improvement.cuts, timing.cuts, cuts, season.cuts]
        )
        origin = np.column_stack([spells.origin.get(factor, none) for factor in FACTORS]).astype(float)
        if "issue_age" in basis.keys and "age" not in basis.factors:
            # A select table's age is the whole age at issue plus duration, so its factors must go by that.
            origin[:, 0] = np.floor(
                scope.experience.numbers["issue_age"] + basis.cells["issue_age"].max() % 1
            )
        multiple, claimant = scope.experience.spells.get("multiple", ones), np.zeros(len(spells))
        claimant[spells.claim] = spells.claimant_share
        policies = (
            origin,
            spells.start.astype(float),
            spells.stop.astype(float),
            self._rest_of_year(basis, spells, timing, timed),
            np.column_stack([each * table[0].size for each, table in zip(segments, tables)]),
            np.column_stack(
                [multiple, scope.life_share, none if scope.amount is None else scope.amount, claimant]
            ),
        )
        shape = checked_shape(cuts)
        size = int(np.prod(shape))
        # Only the rows that are used take any memory. There are no more than the spells have pieces.
        if (most := 2 * size * (int(segment.max()) + 1)) > 3 * len(spells):
            most = min(most, 3 * len(spells) + sum(_crossings(spells, *each) for each in zip(FACTORS, edges)))
        keys, sums = np.zeros((most, 2), np.int64), np.zeros((most, len(SUMS + AMOUNT_SUMS)))
        lookups = edges, steps, *(table.ravel() for table in (*tables, basis.widths, season.rates))
        # An anniversary's risk belongs to its own date, which is often the first of a month.
        ahead = DRIFT * (timing is not EVEN)
        order, rows = np.argsort(segment, kind="stable"), np.full(2 * size, -1)
        count = _cross(order, segment, policies, lookups, ahead, rows, keys, sums)
        cell, uncovered = np.divmod(keys[:count, 1], 2)
        table = pd.DataFrame(sums[:count], columns=SUMS + AMOUNT_SUMS, copy=False)
        bands = dict(zip(cuts, np.unravel_index(cell, shape)[1:]))
        return Walked(keys[:count, 0], bands, uncovered == 0, table[SUMS] if scope.amount is None else table)

    def _rest_of_year(
        self, basis: RateTable, spells: Spells, timing: Timing, timed: np.ndarray
    ) -> np.ndarray:
        """For each spell that ends in a claim, the part of its rate year that is left. Otherwise -1."""
        rest = np.full(len(spells), -1.0)
        at, ends = spells.claims.ends([rate_year(basis.factors)])[:, 0], self.year_edges(basis)
        # A claim on the first moment of the table has its whole first year to run.
        at = np.where(abs(at - ends[0]) < TOLERANCE, at + 2 * TOLERANCE, at)
        left = (ends[np.searchsorted(ends, at - TOLERANCE).clip(max=len(ends) - 1)] - at).clip(0)
        if timing is not EVEN:
            stops, segment = spells.claims.stop, timed[spells.claim]
            by_duration = rate_year(basis.factors) == "duration"
            left = timing.rest(segment, at) if by_duration else left * timing.weight_after(segment, stops)
        rest[spells.claim] = left
        return rest

    def by_row(self, basis: RateTable) -> pd.DataFrame:
        """The sums for every row of the basis, in its order."""
        walked = self.through(basis, self.basis_cuts(basis), self.segment_in(basis))
        row = basis.rows[(walked.segment, *walked.bands.values())]
        return walked.sums.groupby(row).sum().reindex(range(len(basis.cells)), fill_value=0)

    def year_ahead(self, basis: RateTable) -> np.ndarray:
        """Each policy's chance of a claim in its next year. NaN unless it is in force, and has a rate."""
        now, in_force = self.scope.spells, self.scope.experience.spells["in_force"].to_numpy()
        ahead = replace(now, start=now.stop, stop=now.stop + in_force, claim=np.zeros(len(now), bool))
        walked = self.through(basis, {}, np.arange(len(now)), ahead)
        expected = np.full(len(now), np.nan)
        expected[walked.segment[walked.covered]] = walked.sums["expected"][walked.covered]
        return expected.clip(max=1) if basis.year else -np.expm1(-expected)


def _crossings(spells: Spells, factor: str, edges: np.ndarray) -> int:
    """No fewer than the edges that the spells cross."""
    if factor not in spells.origin:
        return 0
    low, high = spells.origin[factor] + spells.start, spells.origin[factor] + spells.stop + DRIFT
    return int((np.searchsorted(edges, high) - np.searchsorted(edges, low)).sum())


def _merge_grids(grids: list[Cuts]) -> tuple[np.ndarray, np.ndarray]:
    """The break points of them all; and what each band between those adds to a cell's number in each grid."""
    edges = padded_edges([np.unique(np.concatenate([cuts.get(f, []) for cuts in grids])) for f in FACTORS])
    steps = np.zeros((*edges.shape, len(grids)), np.int64)
    for grid, cuts in enumerate(grids):
        stride = 1
        for factor in reversed(cuts):
            axis = FACTORS.index(factor)
            steps[axis, :, grid] = stride * np.searchsorted(cuts[factor], edges[axis], "right")
            stride *= len(cuts[factor]) + 1
    return edges, steps


@njit(cache=True, nogil=True)
def _cross(
    order: np.ndarray, segment: np.ndarray, policies: tuple, lookups: tuple, ahead: float,
    rows: np.ndarray, keys: np.ndarray, sums: np.ndarray,
) -> int:  # fmt: skip
    """Fills `keys` and `sums` with a row for each cell that is reached, and returns their number.

    Spells come a segment at a time. `rows` remembers each cell's row, and is stale from an earlier segment.
    """
    origin, start, stop, rest, first_cells, traits = policies
    edges, steps, rates, improvement, timing, widths, season = lookups
    ages, durations, dates = edges[0, 1:], edges[1, 1:], edges[2, 1:]
    count, first_row, current = 0, 0, -1
    for spell in order:
        if segment[spell] != current:
            current, first_row = segment[spell], count
        now, age, date = start[spell], origin[spell, 0], origin[spell, 2] + ahead
        multiple, share, amount = traits[spell, 0], traits[spell, 1], traits[spell, 2]
        i, j, k = bands_at(ages, durations, dates, (age, 0.0, date), now + TOLERANCE)
        claimed, last_row = False, -1
        while not claimed and (now < stop[spell] or rest[spell] >= 0):
            claimed = now >= stop[spell]
            if claimed:
                i, j, k = bands_at(ages, durations, dates, (age, 0.0, date - ahead), now - TOLERANCE)
            until, crossed = leaves_cell(
                (ages[i] - age, durations[j], dates[k] - date), stop[spell], TOLERANCE
            )
            own = first_cells[spell, 0] + steps[0, i, 0] + steps[1, j, 0] + steps[2, k, 0]
            year = first_cells[spell, 1] + steps[0, i, 1] + steps[1, j, 1] + steps[2, k, 1]
            month = first_cells[spell, 2] + steps[0, i, 2] + steps[1, j, 2] + steps[2, k, 2]
            rate, width = rates[own] * improvement[year] * multiple, widths[own]
            cell = 2 * (steps[0, i, 3] + steps[1, j, 3] + steps[2, k, 3]) + np.isnan(rate)
            if rows[cell] < first_row:
                rows[cell], keys[count, 0], keys[count, 1] = count, current, cell
                count += 1
            row, exposure = rows[cell], 0.0 if claimed else until - now
            years = rest[spell] if claimed else exposure * timing[month]
            # A q is for a band of `width` years. A force has no width, and expects nothing after a claim.
            chance, expected = 0.0, 0.0 if np.isnan(rate) or claimed else years * rate
            if width > 0 and not np.isnan(rate):
                chance = min(rate, 1.0) if width == 1 else 1 - (1 - min(rate, 1.0)) ** width
                expected = years * chance / width
            variance = expected * (1 - chance)
            in_season = expected * season[steps[0, i, 4] + steps[1, j, 4] + steps[2, k, 4]]
            added = (
                1.0 * (row != last_row), exposure, years, 1.0 * claimed, expected, variance,
                claimed * share, in_season * share, claimed * traits[spell, 3],
                claimed * amount, expected * amount, variance * amount**2,
            )  # fmt: skip
            for column in range(len(added)):
                sums[row, column] += added[column]
            now, last_row, i, j, k = until, row, i + crossed[0], j + crossed[1], k + crossed[2]
    return count
