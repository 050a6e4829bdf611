"""Does the current basis still fit? Its level, and its shape as a whole and cell by cell."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.binning import actual_expected
from analysis.binning.actual_expected import (
    ACTUAL_EXPECTED,
    EXPERT,
    MISFIT,
    SIZE,
    WHOLE,
    mark_misfits,
    surprise,
)
from analysis.binning.advice import WORTH_CHANGING
from analysis.binning.bins import Bins
from analysis.binning.columns import ACTUAL_TO_EXPECTED, BAND, EDGES, YEARLY
from analysis.binning.expected import Expected
from analysis.binning.graduation import Graduation
from analysis.binning.grid import Cuts
from analysis.binning.scope import Scope
from analysis.results import Answer
from schemas.binning import FACTORS
from schemas.roles import BOOK, Count, Estimate, Private, Public, Table

# The chance of finding a shape that is not there: in the graduated ratio, and in a slope by size.
WHOLE_SHAPE_CHANCE, SIZE_CHANCE = 0.01, 0.005
MOST_FEATURES = 3
CELLS, BINS = "cells", "bins"
_FIT = ACTUAL_TO_EXPECTED | MISFIT
_KEYS = EDGES | {f"{factor}_to": Public(f"The upper edge in {factor}", of="spells") for factor in FACTORS}
_KEYS |= {name: Public(f"The lower edge in {name}", of="spells") for name in ("issue_age", "amount")}
_EXPOSED = {"spells": YEARLY["spells"]} | {
    n: Private(YEARLY[n].meaning) for n in ("exposure", "initial_exposure")
}
_RATES = {"q": Private("The basis’s probability"), "rate": Private("The basis’s rate")}
_BAND = {"factor": Public("A key of the basis"), "level": Private("Its label"), **BAND}
BASIS_CELLS = Table(
    "Actual against expected, by the basis’s own cells",
    _KEYS | _RATES | _EXPOSED | _FIT,
    others=Public("A label that the basis varies by", of="spells"),
)
BASIS_BINS = Table("Actual against expected, by cluster bin", {"bin": Public("The bin")} | _FIT)
BASIS_BANDS = Table("Actual against expected, by each key of the basis", _BAND | _FIT, shown="never")


@dataclass(frozen=True)
class BasisFit(Answer):
    """The page takes its figures from the rows of `actual_expected` for the whole book."""

    stored_under = "basis"
    measure: Annotated[str, Public("Whether the basis gives q or a rate")]
    claims: Annotated[float, Private("The claims that the basis covers, in all periods")]
    expected: Annotated[float, Private("Those that it expects")]
    ratio: Annotated[float, Private("Actual over expected, in all periods")]
    lower: Annotated[float, Private("Its 95% interval’s start")]
    upper: Annotated[float, Private("Its 95% interval’s end")]
    amount_ratio: Annotated[float | None, Private("The same by amount")]
    judged_ratio: Annotated[float, Private("Actual over expected, without the periods left out")]
    judged_amount_ratio: Annotated[float | None, Private("The same by amount")]
    shape_fits: Annotated[bool, Public("Whether one level serves the whole book")]
    shape_chance: Annotated[
        float, Private("The chance of so much shape in the graduated ratio if it were level")
    ]
    departure: Annotated[
        float, Estimate("How far that ratio typically is from its level", of=BOOK, step=0.01)
    ]
    missed_in: Annotated[list[str], Public("The views in which the shape misses, the clearest first")]
    driven_by: Annotated[list[str], Public("Those of them that are no mere echo of another")]
    claims_outside: Annotated[int, Count("Claims that the basis does not cover")]
    exposure_outside: Annotated[float, Private("Years of exposure that it does not cover")]
    share_outside: Annotated[float, Estimate("Their share of the exposure", of=BOOK, step=0.001)]
    actual_expected: Annotated[pd.DataFrame, ACTUAL_EXPECTED]
    basis_cells: Annotated[pd.DataFrame, BASIS_CELLS]
    basis_bins: Annotated[pd.DataFrame, BASIS_BINS]
    basis_bands: Annotated[pd.DataFrame, BASIS_BANDS]

    def whole(self, view: str) -> pd.Series:
        """The row for the whole book: ALL of its experience, or what is JUDGED."""
        rows = self.actual_expected
        return rows[(rows["kind"] == WHOLE) & (rows["view"] == view)].iloc[0]


def check_basis(
    scope: Scope,
    book: Expected,
    kept: Expected,
    relative: Graduation | None,
    bins: Bins | None,
    drifted: bool,
) -> BasisFit:
    """`kept` is `book` without the periods left out, and `relative` is its graduated ratio to the basis."""
    views, cells = actual_expected.views(scope, book, kept, _breaks(relative)), mark_misfits(kept.by_cell())
    by_band, by_bin = _by_band(cells, kept.basis.keys), _by_bin(scope, kept, bins)
    missed_in = _missed_views(views, by_band, relative)
    if not missed_in:
        missed_in = [name for name, table in ((BINS, by_bin), (CELLS, cells)) if table["misfit"].any()]
    missed_in += ["calendar"] * (drifted and "calendar" not in missed_in)
    every, judged, outside = views.iloc[0], views.iloc[1], book.coverage()
    has_amounts = every["expected_amount"] > 0
    return BasisFit(
        measure=book.basis.measure,
        **every[["claims", "expected", "ratio", "lower", "upper"]],
        amount_ratio=every["amount_ratio"] if has_amounts else None,
        judged_ratio=judged["ratio"],
        judged_amount_ratio=judged["amount_ratio"] if has_amounts else None,
        shape_fits=not missed_in,
        shape_chance=relative.shape_chance if relative else 1.0,
        departure=relative.departure if relative else 0.0,
        missed_in=missed_in,
        driven_by=_drivers(missed_in, relative),
        claims_outside=outside.claims_outside,
        exposure_outside=outside.exposure_outside,
        share_outside=outside.exposure_outside / (outside.exposure_outside + every["exposure"]),
        actual_expected=views,
        basis_cells=BASIS_CELLS.worked(cells).filter(dict.fromkeys([*kept.basis.keys, *BASIS_CELLS.columns])),
        basis_bins=BASIS_BINS.worked(by_bin),
        basis_bands=BASIS_BANDS.worked(by_band),
    )


def _breaks(relative: Graduation | None) -> Cuts:
    """The ends of the clearest spikes and dips in the ratio."""
    features = (
        relative.features.query("not recurs")[:MOST_FEATURES]
        if relative
        else pd.DataFrame(columns=["factor"])
    )
    return {
        str(factor): np.unique(rows[[f"{factor}_from", f"{factor}_to"]].to_numpy(float).round(2))
        for factor, rows in features.groupby("factor")
    }


def _by_band(cells: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    bands = []
    for key in keys:
        names = {key: "from" if cells[key].dtype.kind == "f" else "level", f"{key}_to": "to"}
        sums = cells.groupby([name for name in names if name in cells])[
            ["claims", "expected", "variance"]
        ].sum()
        bands.append(mark_misfits(sums.reset_index()).rename(columns=names).assign(factor=key))
    return pd.concat(bands, ignore_index=True)


def _by_bin(scope: Scope, kept: Expected, bins: Bins | None) -> pd.DataFrame:
    claims, expected = map(bins.total, kept.by_site(bins.cells)) if bins else np.empty((2, 0))
    table = mark_misfits(
        pd.DataFrame({"bin": np.arange(len(claims)) + 1, "claims": claims, "expected": expected})
    )
    # A bin can be narrower than the year of a q, or than the time between due dates.
    return table.assign(misfit=table["misfit"] & (not kept.year and not scope.experience.due_date_share))


def _missed_views(views: pd.DataFrame, by_band: pd.DataFrame, relative: Graduation | None) -> list[str]:
    """A view misses if one of its bands does, or if the ratio as a whole has a shape along it."""
    tables = {str(name): rows for name, rows in views[~views["kind"].isin([WHOLE, EXPERT])].groupby("view")}
    missed = {*views["view"][views["misfit"]], *by_band["factor"][by_band["misfit"]]} - {"calendar"}
    if relative and relative.shape_chance < WHOLE_SHAPE_CHANCE and relative.departure > WORTH_CHANGING:
        parts = relative.shape[relative.shape["part"] != "calendar"]
        missed |= {*parts["part"][parts["chance"] * len(parts) < WHOLE_SHAPE_CHANCE]}
    if (sizes := views[views["kind"] == SIZE])["claims"].any() and _slopes_by_size(sizes):
        missed.add(SIZE)
    return sorted(missed, key=lambda name: (-_evidence(tables[name]) if name in tables else 0, name))


def _drivers(missed_in: list[str], relative: Graduation | None) -> list[str]:
    """Old people hold old policies, so a miss by age shows by duration too. The joint fit tells which."""
    spread = relative.shape.set_index("part")["spread"].drop("calendar", errors="ignore") if relative else {}
    return [name for name in missed_in if spread.get(name, 1) > WORTH_CHANGING / 2] or missed_in


def _evidence(rows: pd.DataFrame) -> float:
    """The deviance that a view's bands save, beyond what so many bands would save by chance."""
    return float(surprise(rows).sum() - 2 * len(rows))


def _slopes_by_size(bands: pd.DataFrame) -> bool:
    """Whether large and small policies differ enough to pull the ratio by amount away from that by count.

    Each claim counts at its band's mean size, so that one great claim decides nothing.
    """
    bands = bands[bands["expected"] > 0]
    size, level = (
        bands["expected_amount"] / bands["expected"],
        bands["claims"].sum() / bands["expected"].sum(),
    )
    excess = size @ (bands["claims"] - level * bands["expected"])
    variance = level * (size - np.average(size, weights=bands["expected"])) ** 2 @ bands["variance"]
    matters = abs(excess) > WORTH_CHANGING * level * bands["expected_amount"].sum()
    return bool(matters and variance > 0 and chdtrc(1, excess**2 / variance) < SIZE_CHANCE)
