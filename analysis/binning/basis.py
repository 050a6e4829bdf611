"""Does the current basis still fit? Actual against expected, by its own cells and by cluster bins."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.binning.bins import Bins
from analysis.binning.columns import EDGES, YEARLY, bounds
from analysis.binning.grid import Cuts, cell_of, rate_year, rest_of_year, shape_of, tabulate
from analysis.binning.poisson import deviance
from analysis.binning.scope import Scope
from analysis.binning.spells import TOLERANCE, Spells
from analysis.errors import StudyError
from analysis.results import Answer
from schemas.binning import FACTORS
from schemas.fields import fold
from schemas.roles import Amount, Count, Exposure, Label, Public, Table, ratio

# A band misfits when it is this far from the basis's overall level, by more than chance.
MATERIAL, FALSE_ALARM = 1.1, 0.02
FIT = {
    "claims": Count("Claims"),
    "expected": Amount("The claims that the basis expects", of="claims"),
    "ratio": ratio("Actual over expected", "claims", "expected"),
    **bounds("expected"),
    "misfit": Public("Whether it departs from the overall level"),
}
_TOPS = {f"{factor}_to": Public(f"The upper edge in {factor}", of="spells") for factor in FACTORS}
_BAND = {"factor": Public("Factor"), "level": Label("Level"), "from": Public("From"), "to": Public("To")}
_CELL = EDGES | _TOPS | {"spells": YEARLY["spells"]}
CELLS = Table("By the basis’s own cells", _CELL | FIT, others=Public("A key"))


@dataclass(frozen=True)
class BasisFit(Answer):
    stored_under = "basis"
    measure: Annotated[str, Public("Whether the basis gives q or a rate")]
    claims: Annotated[float, FIT["claims"]]
    expected: Annotated[float, FIT["expected"]]
    ratio: Annotated[float, FIT["ratio"]]
    lower: Annotated[float, FIT["lower"]]
    upper: Annotated[float, FIT["upper"]]
    shape_fits: Annotated[bool, Public("Whether nothing departs from the overall level")]
    claims_outside: Annotated[int, Count("Claims that the basis does not cover")]
    exposure_outside: Annotated[float, Exposure("Exposure that it does not cover", of="claims")]
    basis_cells: Annotated[pd.DataFrame, CELLS]
    basis_bins: Annotated[pd.DataFrame, Table("By cluster bin", {"bin": Public("The bin")} | FIT)]
    basis_bands: Annotated[pd.DataFrame, Table("By each factor’s bands", _BAND | FIT, within="factor")]


def _pieces(spells: Spells, cuts: Cuts) -> tuple[Spells, np.ndarray]:
    """Spells cut at every break point, and the row that each piece came from."""
    source = np.arange(len(spells))
    for factor, edges in cuts.items():
        origin, padded = spells.origin[factor], np.concatenate([[-np.inf], edges, [np.inf]])
        first = np.searchsorted(edges, origin + spells.start + TOLERANCE)
        count = np.maximum(np.searchsorted(edges, origin + spells.stop - TOLERANCE) - first, 0) + 1
        rows = np.repeat(np.arange(len(spells)), count)
        band = first[rows] + np.arange(len(rows)) - (count.cumsum() - count)[rows]
        spells, source = spells.take(rows), source[rows]
        spells = replace(
            spells,
            start=np.maximum(spells.start, padded[band] - origin[rows]),
            stop=np.minimum(spells.stop, padded[band + 1] - origin[rows]),
        )
    return spells, source


def _groups(basis: pd.DataFrame, groups: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, int]:
    """The basis's rows and the spells, coded alike by the stationary factors that the basis varies by."""
    of_basis, of_spells, size = np.zeros(len(basis), int), np.zeros(len(groups), int), 1
    for name in (name for name in groups if name in basis):
        known = pd.Index(basis[name].cat.categories.map(fold))
        found = known.get_indexer(groups[name].cat.categories.map(fold))
        if (found < 0).any():
            raise StudyError(
                f"basis: there is no row for {name} = {', '.join(groups[name].cat.categories[found < 0])}."
            )
        of_basis = of_basis * len(known) + basis[name].cat.codes.to_numpy()
        of_spells = of_spells * len(known) + found[groups[name].cat.codes]
        size *= len(known)
    return of_basis, of_spells, size


def _judge(table: pd.DataFrame) -> pd.DataFrame:
    """Adds the ratio, its interval, and whether it departs from the overall level."""
    claims, expected = table["claims"].to_numpy(float), table["expected"].to_numpy()
    levelled = expected * claims.sum() / max(expected.sum(), 1e-12)
    material = (claims > MATERIAL * levelled) | (MATERIAL * claims < levelled)
    misfit = (
        material
        & (chdtrc(1, deviance(claims, levelled)) < FALSE_ALARM / 4 / len(table))
        & (np.maximum(claims, levelled) >= 5)
    )
    return CELLS.worked(table).assign(misfit=misfit)


def check_basis(scope: Scope, bins: Bins) -> BasisFit | None:
    if scope.experience.basis is None:
        return None
    spells, groups, basis = scope.spells, scope.experience.groups, scope.experience.basis.cells
    factors: list[str] = [factor for factor in FACTORS if factor in basis]
    # Band 0 lies below the basis. The top band is open.
    cuts: Cuts = {factor: np.unique(basis[factor]) for factor in factors}
    of_basis, group, size = _groups(basis, groups)
    cells_a_group = int(np.prod(shape_of(cuts)))
    cell = of_basis * cells_a_group + cell_of(basis[factors].to_numpy() + 1e-6, cuts)
    # A claim at the very first edge has no band below it to fall in.
    places = spells.claims.ends(factors)
    places += 1e-6 * (np.abs(places - [edges[0] for edges in cuts.values()]) < TOLERANCE)
    claim_cell = group[spells.claim] * cells_a_group + cell_of(places, cuts)

    def by_cell(per_claim: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(claim_cell, per_claim, size * cells_a_group)[cell]

    counts = tabulate(spells, cuts, group, size)
    exposure = counts.exposure
    cells = basis.assign(
        claims=by_cell(), exposure=exposure.ravel()[cell], spells=counts.spells.ravel()[cell].astype(int)
    )
    for factor, edges in cuts.items():
        cells[f"{factor}_to"] = np.append(edges, np.inf)[np.searchsorted(edges, cells[factor]) + 1]
    cells["initial_exposure"] = cells["exposure"] + by_cell(rest_of_year(spells, rate_year(factors)))
    cells["expected"] = (
        cells["q"] * cells["initial_exposure"] if "q" in basis else cells["rate"] * cells["exposure"]
    )
    if not cells["expected"].sum() > 0:
        raise StudyError(
            "basis: it expects no claims anywhere in the experience. "
            "Its factors must be bands' lower edges, in years."
        )

    # A narrow bin has no year to run to, so there q is turned into its constant force.
    force = np.zeros(size * cells_a_group)
    force[cell] = -np.log1p(-np.minimum(basis["q"], 0.999999)) if "q" in basis else basis["rate"]
    expected = np.zeros(len(bins.of_site))
    for at in range(0, len(spells), 100_000):
        rows = np.arange(at, min(at + 100_000, len(spells)))
        pieces, source = _pieces(spells.take(rows), cuts)
        middles = pieces.ends(factors) - ((pieces.stop - pieces.start) / 2)[:, None]
        weight = force[group[rows][source] * cells_a_group + cell_of(middles, cuts)]
        expected += bins.cells.sites.exposure(pieces, weight[:, None])[:, 0]
    covered = np.isin(claim_cell, cell)
    actual = np.bincount(bins.of_site[bins.cells.site_of_claim[covered]], minlength=len(bins.claims))
    by_bin = _judge(
        pd.DataFrame({"bin": np.arange(len(actual)) + 1, "claims": actual, "expected": bins.total(expected)})
    )

    cells = _judge(cells[(cells["claims"] > 0) | (cells["exposure"] > 0)].reset_index(drop=True))
    bands = []
    for name in basis.columns.drop(["q", "rate"], errors="ignore"):
        keys = {name: "from", f"{name}_to": "to"} if name in cuts else {name: "level"}
        band = cells.groupby(list(keys), as_index=False)[["claims", "expected"]].sum()
        bands.append(_judge(band).rename(columns=keys).assign(factor=name))
    by_band = pd.concat(bands, ignore_index=True)
    overall = _judge(cells[["claims", "expected"]].sum().to_frame().T).iloc[0]
    return BasisFit(
        measure="q" if "q" in basis else "rate",
        **overall.drop("misfit"),
        shape_fits=not any(table["misfit"].any() for table in (cells, by_bin, by_band)),
        claims_outside=(~covered).sum(),
        exposure_outside=max(exposure.sum() - cells["exposure"].sum(), 0),
        basis_cells=cells,
        basis_bins=by_bin,
        basis_bands=by_band,
    )
