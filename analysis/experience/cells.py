"""The table of cells that lies behind the review: a row for each combination of bands and levels."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from analysis.bins.grid import Cuts, unit_edges
from analysis.bins.scope import ROUND_AMOUNTS, Scope
from analysis.experience.walk import ALL_ONES, Walk
from analysis.inputs.policies.rate_table import RateTable
from schemas.binning import FACTORS

SIZE, ISSUE_YEAR = "size", "issue_year"
# A short stretch of age or duration is cut into parts of a year, up to this many bands.
MOST_FINE_BANDS = 40
# The outermost band along a direction is pooled until it has this share of the claims, and this many.
OUTER_SHARE, OUTER_CLAIMS = 0.01, 20


@dataclass(frozen=True, eq=False)
class Direction:
    """A way of dividing the book. It has either lower `edges`, with both outer bands open, or `labels`."""

    name: str
    # The column of a basis that goes by it.
    key: str
    edges: np.ndarray = field(default_factory=lambda: np.empty(0))
    labels: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels or self.edges)

    @property
    def centres(self) -> np.ndarray:
        """Of each band, on the scale along which an effect is smooth: years, or the log of the amount."""
        edges = self.edges
        if self.key == "amount" and len(edges) > 1:
            edges = np.log(np.append(edges[1] / 2, edges[1:]))
        widths = np.diff(edges)
        return np.asarray(edges + np.append(widths, widths[-1] if len(widths) else 1) / 2)

    def band_of(self, values: np.ndarray | pd.Series) -> np.ndarray:
        return np.searchsorted(self.edges[1:], np.asarray(values, float) + 1e-6)


@dataclass(frozen=True, eq=False)
class Cells:
    directions: dict[str, Direction]
    # Each cell's band or level, by direction.
    bands: dict[str, np.ndarray]
    # Whether the basis has a rate for it.
    covered: np.ndarray
    sums: pd.DataFrame

    def where(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        bands = {name: band[kept] for name, band in self.bands.items()}
        return type(self)(self.directions, bands, self.covered[kept], self.sums[kept].reset_index(drop=True))

    def along(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        """The sums in each band of one direction."""
        band, size = self.bands[name], len(self.directions[name])
        return pd.DataFrame({each: np.bincount(band, self.sums[each], size) for each in columns or self.sums})

    def lower_edges(self, name: str) -> np.ndarray:
        return np.asarray(self.directions[name].edges[self.bands[name]])

    def frame(self) -> pd.DataFrame:
        """Each cell's lower edges and labels, then its sums."""
        keys = {
            # A `by` factor could have the name of a sum.
            f"by_{name}" if name in (*self.sums, "covered", "judged") else name: (
                pd.Categorical.from_codes(self.bands[name], each.labels)
                if each.labels
                else self.lower_edges(name)
            )
            for name, each in self.directions.items()
        }
        return pd.DataFrame(keys | {"covered": self.covered} | dict(self.sums.drop(columns="spells").items()))


def combinations(codes: list[np.ndarray], sizes: list[int], length: int) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's combination of codes, and a row that has each combination."""
    number, count = np.zeros(length, np.int64), 1
    for code, size in zip(codes, sizes):
        if count * size > 2**60:
            number, count = pd.factorize(number)[0], length
        number, count = number * size + code, count * size
    number, distinct = pd.factorize(number, sort=True)
    example = np.empty(len(distinct), np.int64)
    example[number] = np.arange(length)
    return number, example


def tabulate_cells(
    walk: Walk, basis: RateTable, edges: Cuts, fixed: bool = True, season: RateTable = ALL_ONES
) -> Cells:
    """By the lower `edges` of some factors and, if `fixed`, by all that stays fixed for a policy."""
    directions = {factor: Direction(factor, factor, lower) for factor, lower in edges.items()}
    codes = _fixed_directions(walk.scope) if fixed else {}
    segment, example = combinations(list(codes.values()), list(map(len, codes)), len(walk.scope.spells))
    cuts = {factor: lower[1:] for factor, lower in edges.items()}
    walked = walk.through(basis, cuts, segment, season=season)
    bands = walked.bands | {each.name: code[example][walked.segment] for each, code in codes.items()}
    directions |= {each.name: each for each in codes}
    return Cells(
        directions, {n: band.astype(np.int16) for n, band in bands.items()}, walked.covered, walked.sums
    )


def _fixed_directions(scope: Scope) -> dict[Direction, np.ndarray]:
    """With each spell's band or level."""
    groups, numbers, found = scope.experience.groups, scope.experience.numbers, {}
    if ISSUE_YEAR in numbers and ISSUE_YEAR not in groups:
        issue = Direction(ISSUE_YEAR, ISSUE_YEAR, np.unique(numbers[ISSUE_YEAR]))
        found[issue] = issue.band_of(numbers[ISSUE_YEAR])
    if scope.amount is not None:
        size = Direction("policy size" if SIZE in groups else SIZE, "amount", _size_edges(scope))
        found[size] = size.band_of(numbers["amount"])
    for name, column in groups.items():
        levels = Direction(str(name), str(name), labels=list(column.cat.categories))
        found[levels] = column.cat.codes.to_numpy()
    return found


def _size_edges(scope: Scope) -> np.ndarray:
    """Round amounts. The top band holds the largest claimants, so their own amounts change nothing."""
    claims = scope.spells.claims
    amount = pd.Series(scope.experience.numbers["amount"].to_numpy()[scope.spells.claim])
    ordered = np.sort(amount.groupby(claims.life).max())
    outer = max(OUTER_CLAIMS, scope.min_cell, int(OUTER_SHARE * len(ordered)))
    if len(ordered) < 2 * outer:
        return np.zeros(1)
    rounds = ROUND_AMOUNTS[(ordered[outer - 1] < ROUND_AMOUNTS) & (ordered[-outer] >= ROUND_AMOUNTS)]
    # Every other one will do where sizes range very widely.
    return np.append(0, rounds[:: 1 + len(rounds) // 20])


def time_edges(walk: Walk, basis: RateTable, extra: Cuts, sharp: Cuts) -> Cuts:
    """Lower edges along age, duration and calendar time: whole years, and `extra`.

    An annual q, or a lapse on a due date, says nothing of part of a year. Where neither applies, a short
    factor is cut more finely, and at the `sharp` edges of features.
    """
    scope, found = walk.scope, {}
    in_years = scope.is_heaped or basis.year
    for factor in (factor for factor in FACTORS if factor in scope.spells.origin):
        edges, (low, high) = unit_edges(scope.spells, factor), scope.spells.extents[factor]
        more = extra.get(factor, np.empty(0))
        if factor == basis.year:
            years = walk.year_edges(basis)
            edges = np.append(max(years[years <= low + 1e-6], default=edges[0]), years)
            more = more if factor == "calendar" else np.empty(0)
        elif factor != "calendar" and not in_years:
            parts = next((n for n in (10, 4, 2) if n * len(edges) <= MOST_FINE_BANDS), 1)
            edges = (edges[0] + np.arange(parts * len(edges)) / parts).round(2)
            ends = sharp.get(factor, np.empty(0))
            # A part of a year gives way to a feature's edge, so as to leave no sliver.
            apart = np.abs(edges[:, None] - ends).min(axis=1, initial=1) > 0.4 / parts
            edges, more = edges[apart | (edges % 1 == 0)], np.append(more, ends)
        inner = np.unique(np.append(edges[1:], more).round(9))
        found[factor] = np.append(edges[0], inner[(inner > low + 1e-6) & (inner < high - 1e-6)])
    return found
