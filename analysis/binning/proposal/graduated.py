"""With no basis: the graduated rate as a table in whole years, with a band for each feature."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.binning.expected import Expected
from analysis.binning.graduation import Graduation, graduate
from analysis.binning.grid import Cuts, tabulate
from analysis.binning.proposal.bands import as_key, as_labels, feature_edges, scaled
from analysis.binning.proposal.reshaped import mend_cells
from analysis.binning.proposal.splitting import split_by_size
from analysis.binning.spells import Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.rate_table import RateTable, rate_year
from analysis.seeds import stream

# A factor is a key of the table if it moves the log rate by this much (a standard deviation, over claims).
MATTERS = 0.03
# Above this force, a short band's annual q is too near 1 to write down, so the table gives forces.
HIGHEST_FORCE = 3
_MOST_CELLS = 50_000
# A change of level is worked out at this many moments, drawn evenly from the exposure.
_MOMENTS = 50_000


def new_basis(
    experience: Experience, spells: Spells, source: np.ndarray, graduation: Graduation
) -> RateTable:
    """`spells` are the experience that is not left out, and `source` is their rows in it."""

    def under(table: RateTable) -> Expected:
        return Expected.of(experience, table).on(spells, source)

    table = _graduated_table(experience, spells, source, graduation)
    if experience.due_date_share and table.year == "duration":
        flat = replace(table, cells=table.cells.assign(q=table.cells["q"].median()))
        table = _in_whole_years(experience, under(flat), graduation)
    if (book := under(table)).amount is not None:
        table = split_by_size(book, book.amount, missed=False)
    return mend_cells(under(table))


def at_recent_level(table: RateTable, spells: Spells, graduation: Graduation) -> RateTable:
    """Moves each year of the table from the dates at which it was seen to the last twelve months."""
    random, years = stream(0, "recent level"), spells.stop - spells.start
    rows = random.choice(len(spells), _MOMENTS, p=years / years.sum())
    duration = spells.start[rows] + random.random(_MOMENTS) * years[rows]
    then = pd.DataFrame({factor: at[rows] + duration for factor, at in spells.origin.items()})
    now = then.assign(calendar=graduation.book.axes["calendar"].edges[-1] - random.random(_MOMENTS))
    rates = pd.DataFrame({"then": graduation.model.rate(then), "now": graduation.model.rate(now)})
    year = rate_year(table.factors)
    by_year = rates.groupby(np.floor(then[year])).sum()
    change = np.interp(np.floor(table.cells[year]), by_year.index, by_year["now"] / by_year["then"])
    return scaled(table, change)


def _in_whole_years(experience: Experience, flat: Expected, graduation: Graduation) -> RateTable:
    """Lapses on due dates have no smooth force, so q itself is graduated, as a multiple of a flat one."""
    table, axes = flat.basis, graduation.book.axes
    by = [name for name in flat.groups if name in table.keys]
    ranges = {factor: (axes[factor].edges[0], axes[factor].edges[-1]) for factor in table.factors}

    def expected(*cells: Any) -> np.ndarray:
        return flat.tabulate(*cells).expected

    # With no dates, so that a closed block's shock cannot be taken for a period.
    undated = replace(flat.spells, origin={f: flat.spells.origin[f] for f in table.factors})
    model = graduate(undated, flat.groups[by], ranges, 0, expected, {"duration": flat.year_edges()}).model
    centres = (table.cells[table.factors] + 0.5).assign(
        **{n: as_labels(experience, n, table.cells[n]) for n in by}
    )
    return scaled(table, model.rate(centres))


def _graduated_table(
    experience: Experience, spells: Spells, source: np.ndarray, graduation: Graduation
) -> RateTable:
    """Each rate is the claims that the model gives a cell, over the exposure that such a rate meets."""
    model, spread = graduation.model, graduation.shape.set_index("part")["spread"]
    factors = [factor for factor in graduation.book.axes if factor != "calendar"] or ["calendar"]
    keys = [factor for factor in factors if spread[factor] >= MATTERS] or [rate_year(factors)]
    year, heaped = rate_year(keys), experience.due_date_share is not None
    bands = {factor: _bands(spells, graduation, factor, factor == year, heaped) for factor in factors}
    edges, fine = ({factor: pair[which] for factor, pair in bands.items()} for which in (0, 1))
    by = sorted((name for name in model.by if spread[name] >= MATTERS), key=lambda name: -spread[name])
    while by and math.prod([*map(len, edges.values()), *(len(model.by[n].levels) for n in by)]) > _MOST_CELLS:
        by.pop()
    claims, exposure = _fitted(experience.groups.iloc[source][by], spells, graduation, fine)
    band = np.searchsorted(edges[year], fine[year][:-1] + 1e-9) - 1
    tops = np.append(edges[year][1:], fine[year][-1])
    rest = tops[band] - (fine[year][1:] + fine[year][:-1]) / 2
    along_year = [1, *(-1 if factor == year else 1 for factor in factors)]

    def by_cell(values: np.ndarray) -> np.ndarray:
        for axis, factor in enumerate(factors, 1):
            starts = np.searchsorted(fine[factor], edges[factor] - 1e-9) if factor in keys else [0]
            values = np.add.reduceat(values, starts, axis)
        return values

    force = by_cell(claims) / by_cell(exposure)
    width = (tops - edges[year]).reshape(along_year)
    chance = width * by_cell(claims) / by_cell(exposure + claims * rest.reshape(along_year))
    is_force = ((force > HIGHEST_FORCE) & (width < 1)).any()
    rates = force if is_force else 1 - (1 - chance.clip(max=1)) ** (1 / width)
    sides = {name: as_key(experience, name) for name in by} | {f: edges[f] for f in factors if f in keys}
    cells = pd.MultiIndex.from_product(list(sides.values()), names=list(sides)).to_frame(index=False)
    measure = "rate" if is_force else "q"
    return RateTable(cells.assign(**{measure: rates.ravel()}), measure)


def _bands(
    spells: Spells, graduation: Graduation, factor: str, monthly: bool, heaped: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The table's lower edges, and both edges of the narrow cells that the model is summed over."""
    first = np.floor(spells.extent(factor)[0] + 1e-9)
    top = max(np.ceil(graduation.book.axes[factor].edges[-1] - 1e-6), first + 1)
    years = np.arange(first, top)
    # Lapses on due dates make any part of a year a matter of which dates it holds.
    features = np.empty(0) if heaped else feature_edges(graduation, factor)
    edges = np.union1d(years, features[(features > first) & (features < top)])
    steps = np.linspace(first, top, len(years) * (12 if monthly else 1) + 1)
    narrow = np.concatenate([steps, edges, graduation.model.breaks(factor)])
    return edges, np.unique(narrow[(narrow >= first) & (narrow <= top)].round(9))


def _fitted(
    groups: pd.DataFrame, spells: Spells, graduation: Graduation, fine: Cuts
) -> tuple[np.ndarray, np.ndarray]:
    """Fitted claims and exposure, by segment and then by the narrow cells between the edges of `fine`."""
    levels = {name: column.cat.categories for name, column in groups.items()}
    codes = [np.zeros(len(spells), int), *(column.cat.codes for _, column in groups.items())]
    sizes = [1, *map(len, levels.values())]
    counted = tabulate(
        spells, {f: e[1:] for f, e in fine.items()}, np.ravel_multi_index(codes, sizes), math.prod(sizes)
    )
    # One life more in every cell gives an empty cell a rate.
    widths = math.prod(np.ix_(*(np.diff(edges) for edges in fine.values())))
    exposure = counted.exposure[(slice(None), *[slice(-1)] * len(fine))] + widths
    sides = levels | {factor: (edges[1:] + edges[:-1]) / 2 for factor, edges in fine.items()}
    points = pd.MultiIndex.from_product(list(sides.values()), names=list(sides)).to_frame(index=False)
    rate = graduation.model.rate(points).reshape(exposure.shape)
    level = counted.claims.sum() / (rate * (exposure - widths)).sum()
    return level * rate * exposure, exposure
