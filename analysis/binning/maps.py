"""The binnings sampled on rasters and along single factors, ready to draw."""

import numpy as np
import pandas as pd

from analysis.binning.bins import Bins, Cells
from analysis.binning.diagnostics import NEAREST, UNIT
from analysis.binning.grid import Cuts, cell_of, divide, grid_table, inner, shape_of, unit_edges
from analysis.binning.spells import Spells

Ranges = dict[str, tuple[float, float]]
_CLAIMS_IN_ZOOM = 120


def _raster(ranges: Ranges, fixed: dict[str, np.ndarray], side: int) -> pd.DataFrame:
    def binary(value: float) -> float:
        """Exact in floating point, since plotnine finds a pixel by truncating a division."""
        return round(value * 2**20) / 2**20

    axes = {
        f: binary(low) + (np.arange(side) + 0.5) * binary((high - low) / side)
        for f, (low, high) in ranges.items()
    } | fixed
    return pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)


def _rows_of(table: pd.DataFrame, edges: Cuts, places: pd.DataFrame) -> np.ndarray:
    """Each place's row in a grid table, or -1."""
    cuts = inner(edges)
    row = np.full(int(np.prod(shape_of(cuts))), -1)
    row[cell_of(table[list(edges)].to_numpy() + 1e-6, cuts)] = np.arange(len(table))
    return np.asarray(row[cell_of(places[list(edges)].to_numpy(), cuts)])


def rate_map(
    spells: Spells,
    ranges: Ranges,
    grids: dict[str, tuple[Cuts, pd.DataFrame]],
    clusters: dict[str, Bins],
    cells: Cells,
) -> pd.DataFrame:
    """Each method's row, in its own table, at every point. A third factor gives three slices."""
    factors = list(ranges)
    slices = {
        f: np.unique(np.floor(np.quantile(spells.claims.ends([f]), [1 / 6, 1 / 2, 5 / 6]) - 1e-6) + 0.5)
        for f in factors[2:]
    }
    places = _raster({f: ranges[f] for f in factors[:2]}, slices, {1: 600, 2: 120, 3: 72}[len(factors)])
    for method, (edges, table) in grids.items():
        places[f"{method}_row"] = _rows_of(table, edges, places)
    for method, bins in clusters.items():
        places[f"{method}_row"] = bins.of_site[
            bins.cells.sites.nearest(places[bins.cells.sites.factors].to_numpy())
        ]
    site = cells.sites.nearest(places[cells.sites.factors].to_numpy())
    places[f"{NEAREST}_rate"] = divide(cells.claims, cells.exposure)[site].round(6)
    return places[places[f"{UNIT}_row"] >= 0].reset_index(drop=True)


def cell_map(bins: Bins, ranges: Ranges) -> pd.DataFrame:
    """A close-up of the nearest-claim cells round the middle claim."""
    sites, factors = bins.cells.sites, list(ranges)
    middle = dict(zip(sites.factors, np.median(sites.places, axis=0)))
    distance = np.abs(sites.places - list(middle.values())).max(axis=1)
    wanted = _CLAIMS_IN_ZOOM * {1: 0.25, 2: 1, 3: 6}[len(factors)]
    reach = max(float(np.quantile(distance, min(wanted / len(distance), 1))), 1e-3)
    window = {
        f: (max(middle[f] - reach, ranges[f][0]), min(middle[f] + reach, ranges[f][1])) for f in factors[:2]
    }
    places = _raster(
        window, {f: np.array([middle[f]]) for f in factors[2:]}, 600 if len(factors) == 1 else 140
    )
    site = sites.nearest(places[sites.factors].to_numpy())
    owners = pd.DataFrame(
        sites.places[site].round(6), columns=[f"claim_{factor}" for factor in sites.factors]
    )
    return pd.concat([places, owners], axis=1).assign(site=site, bin=bins.of_site[site] + 1)


def profiles(spells: Spells, ranges: Ranges, tuned: Bins, year: str) -> pd.DataFrame:
    """Along each factor alone: unit bins, and cluster bins at a middling count, half of it and double."""
    tables = []
    for factor, limits in ranges.items():
        alone = tuned.cells.sites.factors == [factor]
        cells = tuned.cells if alone else Cells(spells, {factor: 1})
        count = (
            len(tuned.claims)
            if alone
            else int(np.clip(cells.claims.sum() // 100, 1, 12 + len(tuned.claims) // 8))
        )
        for kind, number in (("half", max(count // 2, 1)), ("chosen", count), ("double", 2 * count)):
            table = cells.merge(number).table({factor: limits})
            table = table.rename(columns={f"{factor}_from": "from", f"{factor}_to": "to"})
            tables.append(
                table[["from", "to", "claims", "rate", "lower", "upper"]].assign(factor=factor, kind=kind)
            )
        unit = grid_table(spells, {factor: unit_edges(spells, factor)}, year)
        ends = {"from": unit[factor].astype(float).clip(*limits), "to": (unit[factor] + 1.0).clip(*limits)}
        tables.append(unit[["claims", "spells", "rate"]].assign(**ends, factor=factor, kind=UNIT))
    return pd.concat(tables, ignore_index=True)
