"""The binnings sampled on rasters and along single factors, ready to draw."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.bins.choice import ARTICLE, EXPERT, TUNED, UNIT, Clustering
from analysis.bins.clusters import Bins, ClaimCells
from analysis.bins.columns import BAND, EDGES, RATE, YEARLY, bounds
from analysis.bins.grid import Cuts, cell_of, grid_table, inner, shape_of, unit_edges
from analysis.bins.scope import Ranges, Scope
from analysis.bins.totals import Totals
from analysis.results import Answer
from analysis.statistics import divide, stream
from schemas.roles import Public, Table

CLAIMS_IN_ZOOM, CLAIMS_DRAWN, MOST_DRAWN = 120, 4000, 20
COUNTS = {name: YEARLY[name] for name in ("spells", "claimants", "claims")}
PROFILES = {
    "factor": Public("The factor"),
    "kind": Public("Unit bins, or cluster bins at the chosen count, half of it or double"),
    "bins": Public("How many cluster bins there are"),
    **BAND,
    "spells": YEARLY["spells"],
    **RATE,
    **bounds("exposure"),
}


def _points(meaning: str) -> Table:
    return Table(meaning, {}, shown="individuals", others=Public("A place, or what it belongs to"))


@dataclass(frozen=True)
class Pictures(Answer):
    factors: Annotated[list[str], Public("The factors, the most telling first")]
    ranges: Annotated[Ranges, Public("Each factor’s extent, without its few outermost policies")]
    profiles: Annotated[pd.DataFrame, Table("The rate along each factor", PROFILES)]
    rate_map: Annotated[pd.DataFrame, Table("Each binning on a raster", {}, others=Public("A place or row"))]
    nearest_map: Annotated[pd.DataFrame, _points("The nearest claim’s own rate at each place of that raster")]
    claim_density: Annotated[pd.DataFrame, Table("Claims in a coarse grid", EDGES | COUNTS)]
    cell_map: Annotated[pd.DataFrame, _points("A close-up of the nearest-claim cells")]
    claim_points: Annotated[pd.DataFrame, _points("A sample of the claims")]


def sample_pictures(scope: Scope, clustering: Clustering, featured: list[str]) -> Pictures:
    totals = clustering.totals
    # The factor that matters most goes along the page.
    pull = {f: clustering.choice.weights[f] * (high - low) for f, (low, high) in scope.ranges.items()}
    binned = max(pull, key=pull.__getitem__) if len(clustering.tuned.claims) > 1 else scope.year
    lead = next(factor for factor in [*featured, binned] if factor in pull)
    ranges = {f: scope.ranges[f] for f in sorted(pull, key=lambda f: (f != lead, -pull[f]))}
    places, cells = _rate_map(scope, ranges, totals, clustering), clustering.article.cells
    nearest = cells.sites.nearest(places[cells.sites.factors].to_numpy())
    drawn = np.sort(stream(scope.settings.seed, "drawn claims").permutation(totals.claims)[:CLAIMS_DRAWN])
    profiles = [_profile(scope, f, clustering.tuned, f == lead) for f in dict.fromkeys([*ranges, *featured])]
    return Pictures(
        factors=list(ranges),
        ranges=ranges,
        profiles=pd.concat(profiles),
        rate_map=places,
        nearest_map=pd.DataFrame({"rate": divide(cells.claims, cells.exposure)[nearest].round(6)}),
        claim_density=_density(totals.unit_bins, list(ranges)[:2], scope.min_cell),
        cell_map=_cell_map(clustering.article, ranges),
        claim_points=pd.DataFrame(scope.spells.claims.ends(scope.factors)[drawn], columns=scope.factors),
    )


def _density(cells: pd.DataFrame, factors: list[str], min_cell: int) -> pd.DataFrame:
    """By each cell's middle. Years are merged along the longest factor, until a typical cell can be shown."""
    longest = max(factors, key=lambda factor: cells[factor].nunique())
    counts = cells.groupby(factors)[["claims", "exposure"]].sum()
    typical = np.quantile(counts["claims"], 1 / 3, weights=counts["exposure"], method="inverted_cdf")
    widest = 10 if cells[longest].nunique() > 30 else 1
    band = next((years for years in (1, 2, 5) if typical * years >= 1.5 * min_cell), widest)
    middles = {f: (cells[f] // band + 0.5) * band if f == longest else cells[f] + 0.5 for f in factors}
    merged = cells.assign(**middles).groupby(factors, as_index=False)
    return merged.agg({"claimants": "sum", "claims": "sum", "spells": "max"})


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


def _rate_map(scope: Scope, ranges: Ranges, totals: Totals, clustering: Clustering) -> pd.DataFrame:
    """Each method's row, in its own table, at every point. A third factor gives three slices."""
    factors, claims = list(ranges), scope.spells.claims
    slices = {
        f: np.unique(np.floor(np.quantile(claims.ends([f]), [1 / 6, 1 / 2, 5 / 6]) - 1e-6) + 0.5)
        for f in factors[2:]
    }
    places = _raster({f: ranges[f] for f in factors[:2]}, slices, {1: 600, 2: 120, 3: 72}[len(factors)])
    if scope.expert_edges:
        places[f"{EXPERT}_row"] = _rows_of(totals.expert_bins, scope.expert_edges, places)
    places[f"{UNIT}_row"] = _rows_of(totals.unit_bins, scope.unit_edges, places)
    for method, bins in ((ARTICLE, clustering.article), (TUNED, clustering.tuned)):
        sites = bins.cells.sites
        places[f"{method}_row"] = bins.of_site[sites.nearest(places[sites.factors].to_numpy())]
    # The outline of thin experience would trace single policies.
    return places[np.append(totals.unit_bins["spells"] >= scope.min_cell, False)[places[f"{UNIT}_row"]]]


def _cell_map(bins: Bins, ranges: Ranges) -> pd.DataFrame:
    """A close-up of the nearest-claim cells round the middle claim."""
    sites, factors = bins.cells.sites, list(ranges)
    middle = dict(zip(sites.factors, np.median(sites.places, axis=0)))
    distance = np.abs(sites.places - list(middle.values())).max(axis=1)
    wanted = CLAIMS_IN_ZOOM * {1: 0.25, 2: 1, 3: 6}[len(factors)]
    reach = max(float(np.quantile(distance, min(wanted / len(distance), 1))), 1e-3)
    window = {
        f: (max(middle[f] - reach, ranges[f][0]), min(middle[f] + reach, ranges[f][1])) for f in factors[:2]
    }
    fixed = {f: np.array([middle[f]]) for f in factors[2:]}
    places = _raster(window, fixed, 600 if len(factors) == 1 else 140)
    site = sites.nearest(places[sites.factors].to_numpy())
    owners = pd.DataFrame(sites.places[site].round(6), columns=sites.factors).add_prefix("claim_")
    return pd.concat([places, owners], axis=1).assign(site=site, bin=bins.of_site[site] + 1)


def _profile(scope: Scope, factor: str, tuned: Bins, leads: bool) -> pd.DataFrame:
    """Along one factor alone: unit bins, and cluster bins at the chosen count, half of it and double."""
    cells, count, tables = tuned.cells, len(tuned.claims), []
    limits = scope.spells.bulk(factor, scope.min_cell)
    if cells.sites.factors != [factor]:
        cells = ClaimCells(scope.spells, {factor: 1})
    if not leads:
        count = int(np.clip(cells.claims.sum() // 100, 1, MOST_DRAWN))
    for kind, number in (("half", max(count // 2, 1)), ("chosen", count), ("double", 2 * count)):
        table = cells.merge(number).table({factor: limits}, scope.min_cell, scope.variance_ratio)
        ends = {end: table[f"{factor}_{end}_rounded"] for end in BAND}
        tables.append(table.assign(**ends, kind=kind, bins=len(table)))
    unit = grid_table(scope.spells, {factor: unit_edges(scope.spells, factor)}, scope.year)
    tables.append(unit.assign(**{"from": unit[factor], "to": unit[factor] + 1}, kind=UNIT))
    table = pd.concat(tables).assign(factor=factor, variance_ratio=scope.variance_ratio)[list(PROFILES)]
    return table.assign(**{end: table[end].clip(*limits) for end in BAND})
