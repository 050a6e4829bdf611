"""With no basis: the graduated rate as a table in whole years, with a band for each feature."""

import math

import numpy as np
import pandas as pd

from analysis.binning.graduation import Graduation
from analysis.binning.graduation.smooth import Curves
from analysis.binning.grid import Cuts, tabulate
from analysis.binning.proposal.bands import as_key, feature_edges, fine_edges
from analysis.binning.spells import Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.rate_table import RateTable, rate_year

# A factor is a key of the table if it moves the log rate by this much (a standard deviation, over claims).
MATTERS = 0.03
# Above this force, a short band's annual q is too near 1 to write down, so the table gives forces.
HIGHEST_FORCE = 3
_MOST_CELLS = 50_000


def graduated_table(
    experience: Experience, spells: Spells, source: np.ndarray, graduation: Graduation
) -> RateTable:
    """Each rate is the claims that the model gives a cell, over the exposure that such a rate meets."""
    model, spread = graduation.model, graduation.shape.set_index("part")["spread"]
    ranges = {name: (f.low, f.high) for name, f in model.functions.items() if isinstance(f, Curves)}
    factors = [factor for factor in ranges if factor != "calendar"] or ["calendar"]
    keys = [factor for factor in factors if spread[factor] >= MATTERS] or [rate_year(factors)]
    year, heaped = rate_year(keys), experience.due_date_share is not None
    edges, fine = {}, {}
    for factor in factors:
        years = np.arange(
            np.floor(spells.extent(factor)[0] + 1e-9), max(ranges[factor][1] - 1e-6, ranges[factor][0] + 1e-6)
        )
        # Lapses on due dates make any part of a year a matter of which dates it holds.
        extra = np.empty(0) if heaped else feature_edges(graduation, factor)
        edges[factor] = np.union1d(years, extra[(extra > years[0]) & (extra < years[-1] + 1)])
        steps = (
            years[0] + np.arange(12 * len(years) + 1) / 12
            if factor == year
            else np.append(years, years[-1] + 1)
        )
        inside = np.concatenate(
            [steps, edges[factor], fine_edges(graduation, factor, years), model.breaks(factor)]
        )
        fine[factor] = np.unique(inside[(inside >= years[0]) & (inside <= years[-1] + 1)].round(9))

    by = sorted((name for name in model.by if spread[name] >= MATTERS), key=lambda name: -spread[name])
    while by and math.prod([*map(len, edges.values()), *(len(model.by[n].levels) for n in by)]) > _MOST_CELLS:
        by.pop()
    claims, exposure = _fitted(experience.groups.iloc[source][by], spells, graduation, fine)
    band = np.searchsorted(edges[year], fine[year][:-1] + 1e-9) - 1
    tops = np.append(edges[year][1:], fine[year][-1])
    rest = tops[band] - (fine[year][1:] if heaped else (fine[year][1:] + fine[year][:-1]) / 2)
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
