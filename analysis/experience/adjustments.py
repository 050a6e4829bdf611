"""Turns the model's terms into a short table of factors, and multiplies a basis by it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.experience.averaging import Weighed
from analysis.experience.cells import ISSUE_YEAR, Cells, Direction
from analysis.experience.review import Review
from analysis.experience.screening import OLD_AGE
from analysis.experience.shapes import CELL
from analysis.inputs.policies.experience import BLANK, Experience, lower_edge
from analysis.inputs.policies.rate_table import RateTable, regrid
from analysis.statistics import significant
from schemas.fields import fold

# The table of factors has at most so many rows, and the basis that it makes spans at most so many cells.
MOST_ROWS, MOST_RATES = 40, 1_000_000
# A band is split if that takes this share of the materiality off the typical error of the factors.
WORTH_SPLITTING = 1 / 7
# Where an edge is free to choose, one at a multiple of five years is preferred by this much.
_ROUND = 1.25
# Nothing is priced on past years, so an edge between them counts for only this much.
_PAST = 0.2
# The lower edge of a table's first band of dates, which is open.
EARLIEST_YEAR = 1900
_EDGE_DECIMALS = 4
# A pair of bands has experience if it has this share of the claims.
_SEEN = 1e-5


def as_printed(factors: np.ndarray) -> np.ndarray:
    """Two decimals, or two figures for a very small factor."""
    return np.where(factors < 0.1, significant(factors, 2), factors.round(2))


def _preference(direction: Direction, band: int) -> float:
    if direction.name == "calendar":
        return _PAST
    return _ROUND if direction.edges[band] % 5 == 0 and direction.key != "amount" else 1


@dataclass(frozen=True, eq=False)
class Block:
    """The factors that go by one set of directions. With no direction, it is one factor for all policies."""

    directions: tuple[Direction, ...]
    # The model's log effect, and the claims that it acts on, with an axis for each direction's bands.
    effect: np.ndarray
    weight: np.ndarray
    # Along each direction: the first band of each printed band, and the bands that could become one.
    starts: tuple[np.ndarray, ...]
    allowed: tuple[np.ndarray, ...]
    credibility: float
    # False if it mends a single rate of the basis.
    is_smooth: bool = True
    # For each band of age, the most by which a factor may fall at its lower edge.
    steepest: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.directions]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        for axis, starts in enumerate(self.starts):
            values = np.add.reduceat(values, starts, axis)
        return values

    @cached_property
    def factors(self) -> np.ndarray:
        means = self._sums(self.weight * np.exp(self.effect)) / self._sums(self.weight)
        factors = as_printed(np.asarray(means))
        if self.steepest is not None:
            axis = self.names.index("age")
            by_age = np.moveaxis(factors, axis, 0)
            for band, fall in enumerate(self.steepest[self.starts[axis][1:]], 1):
                by_age[band] = np.maximum(by_age[band], np.ceil(100 * by_age[band - 1] / fall - 1e-9) / 100)
        return factors

    @cached_property
    def _printed(self) -> np.ndarray:
        """A factor of 1 has a row only where it would otherwise leave a gap in a trend."""
        return np.asarray(
            (self.factors != 1) | ((self._sums(np.abs(self.effect)) > 0) & bool(self.directions))
        )

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self._printed))

    @cached_property
    def _explained(self) -> float:
        """By how much the printed factors lower the mean square of the effect."""
        logs = np.log(self.factors)
        return float(
            (logs * (2 * self._sums(self.weight * self.effect) - logs * self._sums(self.weight))).sum()
        )

    @cached_property
    def splits(self) -> list[tuple[float, float, "Block"]]:
        """Each further edge that could be added: its gain for each new row, its gain, and the result."""
        found = []
        for axis, direction in enumerate(self.directions):
            for band in np.setdiff1d(self.allowed[axis], self.starts[axis]):
                starts = list(self.starts)
                starts[axis] = np.union1d(starts[axis], [band])
                finer = replace(self, starts=tuple(starts))
                gain = (finer._explained - self._explained) * _preference(direction, band)
                found.append((gain / max(finer.rows - self.rows, 1), gain, finer))
        return found

    def at(self, bands: dict[str, np.ndarray]) -> np.ndarray:
        """The factor for each of some cells. A band of -1 is a level that the book lacks, and has none."""
        printed = [
            np.searchsorted(starts, bands[name], "right") - 1 for name, starts in zip(self.names, self.starts)
        ]
        return np.where(np.any([each < 0 for each in printed], axis=0), 1.0, self.factors[tuple(printed)])

    def table(self) -> list[dict[str, object]]:
        rows = []
        for place in map(tuple, np.argwhere(self._printed)):
            row: dict[str, object] = {}
            for each, starts, at in zip(self.directions, self.starts, place):
                if each.labels:
                    row[f"{each.name}_level"] = each.labels[at]
                else:
                    edges = [-np.inf, *each.edges[starts[1:]].round(_EDGE_DECIMALS), np.inf]
                    row |= {f"{each.key}_from": edges[at], f"{each.key}_to": edges[at + 1]}
            driver = " and ".join(self.names) or "all"
            rows.append(
                {"driver": driver, **row, "factor": self.factors[place], "credibility": self.credibility}
            )
        return rows


def make_blocks(review: Review, terms: list[Weighed], held: dict[str, np.ndarray]) -> list[Block]:
    """A block for each set of directions that has terms, with no edges yet but those of sharp terms.

    No factor goes by a direction in `held`. Its terms are averaged, with these weights for its bands.
    """
    grouped: dict[tuple[str, ...], list[Weighed]] = {}
    for term, effect, *weights in terms:
        names = tuple(name for name in review.cells.directions if name in term.parts and name not in held)
        for name in term.parts.keys() & held.keys():
            effect *= np.average(term.parts[name], weights=held[name])
        kept = replace(term, parts={name: term.parts[name] for name in names})
        grouped.setdefault(names, []).append(Weighed(kept, effect, *weights))
    fitted = review.model.expected * review.found.of_cells()
    return [_block(review, names, terms, fitted) for names, terms in grouped.items()]


def _block(review: Review, names: tuple[str, ...], terms: list[Weighed], fitted: np.ndarray) -> Block:
    cells, starts, allowed, material = review.cells, [], [], review.scope.settings.materiality
    directions = tuple(cells.directions[name] for name in names)
    shape = list(map(len, directions))
    grid = dict(zip(names, np.indices(shape)))
    effect = np.asarray(sum(each.effect * each.term.column(grid) for each in terms))
    cell = np.ravel_multi_index([cells.bands[name] for name in names], shape) if names else 0 * fitted
    weight = np.bincount(cell.astype(int), fitted, effect.size).reshape(shape) / fitted.sum()
    # Some pairs of bands have no experience, such as an old policy's first year. No effect grows there.
    seen = effect[weight >= min(_SEEN, weight.max())]
    effect = effect.clip(seen.min(), seen.max())
    for each in directions:
        parts = [term.parts[each.name] for term, size, *_ in terms if abs(size) > material]
        jumps = [np.flatnonzero(np.diff(part)) + 1 for part in parts if np.isin(part, (0, 1)).all()]
        free = np.empty(0, int) if each.labels else review.shapes[each.name].edges
        if each.name == "calendar":
            # It is printed in whole years, and the latest is the one that is priced on.
            free = free[each.edges[free] % 1 == 0]
            jumps.append(np.searchsorted(each.edges, np.floor(each.edges[[review.latest(each.name)]])))
        starts.append(np.arange(len(each)) if each.labels else np.unique(np.concatenate([[0], *jumps])))
        allowed.append(free)
    credibility = round(min(each.credibility for each in terms), 2)
    is_smooth = all(each.term.kind != CELL for each in terms)
    expected = weight / np.exp(effect) + 1e-15
    return Block(directions, effect, expected, tuple(starts), tuple(allowed), credibility, is_smooth)


def centred(blocks: list[Block]) -> list[Block]:
    """The same rates, with each set of factors that has no 1 made to average 1, by way of the level."""
    means = [np.average(b.effect, weights=b.weight) * (b.effect != 0).all() for b in blocks[1:]]
    return [replace(block, effect=block.effect - mean) for block, mean in zip(blocks, [-sum(means), *means])]


def is_short(blocks: list[Block], basis: RateTable) -> bool:
    """Whether the factors fit on a page, and the basis that they make can be read back."""
    edges: dict[str, set[int]] = {}
    for block in blocks:
        for each, starts in zip(block.directions, block.starts):
            if each.key not in basis.keys and not (each.key == "age" and "issue_age" in basis.keys):
                edges.setdefault(each.key, set()).update(starts)
    rates = basis.rows.size * np.prod([len(each) for each in edges.values()], dtype=float)
    return sum(block.rows for block in blocks) <= MOST_ROWS and rates <= max(MOST_RATES, basis.rows.size)


def banded(blocks: list[Block], basis: RateTable, materiality: float) -> list[Block]:
    """Adds the edge that does most for the rows that it takes, while one is worth it and there is room."""
    while True:
        options = [(*split, at) for at, block in enumerate(blocks) for split in block.splits]
        for _, gain, finer, at in sorted(options, key=lambda option: -option[0]):
            tried = [*blocks[:at], finer, *blocks[at + 1 :]]
            # A term that was found has at least two bands.
            wanted = gain > (WORTH_SPLITTING * materiality) ** 2 or min(map(len, blocks[at].starts)) == 1
            if wanted and is_short(tried, basis):
                blocks = tried
                break
        else:
            return blocks


def never_falling(blocks: list[Block], basis: RateTable) -> list[Block]:
    """In old age, the factors may fall no faster than the basis rises."""
    if "age" not in basis.keys:
        return blocks
    rows = basis.cells.dropna(subset="age").sort_values("age")
    others = [rows[key] for key in basis.keys if key != "age"] or np.zeros(len(rows))
    rises = rows[basis.measure] / rows[basis.measure].groupby(others, dropna=False).shift()
    rises = rises.groupby(rows["age"]).min().clip(lower=1)
    limited = [block for block in blocks if "age" in block.names and block.is_smooth]

    def limit(block: Block) -> Block:
        ages = block.directions[block.names.index("age")].edges
        rise = rises.reindex(ages).fillna(1).to_numpy() ** (1 / len(limited))
        return replace(block, steepest=np.where(ages >= OLD_AGE, rise, np.inf))

    return [limit(block) if block in limited else block for block in blocks]


def factor_of_each(cells: Cells, blocks: list[Block]) -> np.ndarray:
    factors = np.ones(len(cells.sums))
    for block in blocks:
        factors *= block.at(cells.bands)
    return factors


def adjusted(basis: RateTable, blocks: list[Block], experience: Experience) -> RateTable:
    """Each rate times the factor of every row that it falls in. The basis gains the edges it needs."""
    used = {each.name: each for block in blocks if block.rows for each in block.directions}
    for block in (block for block in blocks if block.rows):
        for each, starts in zip(block.directions, block.starts):
            basis = _with_key(basis, each, each.edges[starts[1:]] if each.edges.size else None, experience)
    bands = {name: _bands_of_rows(basis.cells, each, experience) for name, each in used.items()}
    factors = [block.at(bands) * np.ones(len(basis.cells)) for block in blocks if block.rows]
    return scaled(basis, np.prod(factors, axis=0))


def scaled(table: RateTable, times: np.ndarray | float) -> RateTable:
    """A q is at most 1. A q of 1 closes a table, and stays."""
    old = table.cells[table.measure]
    new = old * times if table.measure == "rate" else (old * times).clip(upper=1).mask(old == 1, 1.0)
    return replace(table, cells=table.cells.assign(**{table.measure: new}))


def _with_key(
    table: RateTable, direction: Direction, edges: np.ndarray | None, experience: Experience
) -> RateTable:
    """The same rates, with a row for each of a direction's levels, or for each of these further edges."""
    key, cells = direction.key, table.cells
    values = _level_keys(experience, key) if edges is None else pd.Series(edges.round(_EDGE_DECIMALS))
    if values.empty or (key == "age" and "issue_age" in cells and "age" not in cells):
        return table
    if key == "duration" and table.has_ultimate:
        table = table.with_select_period(values.max())
        cells = table.cells
    if key in cells:
        is_number = cells[key].dtype.kind == values.dtype.kind == "f"
        return replace(table, cells=regrid(cells, key, values.to_numpy())) if is_number else table
    if edges is not None:
        values = pd.Series([EARLIEST_YEAR if key in ("calendar", ISSUE_YEAR) else 0.0, *values], dtype=float)
    return replace(table, cells=values.rename(key).to_frame().merge(cells, "cross"))


def _level_keys(experience: Experience, name: str) -> pd.Series:
    """A `by` factor's levels as a table gives them: labels, or lower edges where they are bands."""
    labels = pd.Series(experience.groups[name].cat.categories, dtype="str")
    if name not in experience.numbers or BLANK in set(labels) or not labels.str.contains("nder |over").all():
        return labels
    return labels.map(lower_edge).clip(lower=min(experience.numbers[name].min(), 0)).astype(float)


def _bands_of_rows(rows: pd.DataFrame, direction: Direction, experience: Experience) -> np.ndarray:
    """The direction's band or level for each row of a table, or -1 for a level that the book lacks."""
    key = direction.key
    values = rows.get(key, pd.Series(np.nan, rows.index))
    if not direction.labels:
        if key == "age" and "issue_age" in rows:
            widths = np.diff(np.unique(rows["issue_age"].dropna()))
            middle = rows["issue_age"] + (np.median(widths) if len(widths) else 1) / 2
            values = values.fillna(middle + rows.get("duration", 0))
        # Ultimate rates have no duration, and are for the longest. An edge may have been rounded down.
        return direction.band_of(values.fillna(np.inf) + 10.0**-_EDGE_DECIMALS)
    if values.dtype.kind != "f":
        return pd.Index(map(fold, direction.labels)).get_indexer(values.astype(str).map(fold))
    edges = _level_keys(experience, key)
    if edges.dtype.kind != "f":
        return np.full(len(rows), -1)
    edges = edges.sort_values()
    return np.asarray(edges.index[(np.searchsorted(edges, values, "right") - 1).clip(0)])
