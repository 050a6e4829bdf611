"""Does the basis still fit?"""

import numpy as np
import pandas as pd

from analysis.binning.basis import MATERIAL, BasisFit
from analysis.report.binning.words import BOUNDS, FACTOR_NAMES, BinningView, region
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, listing, opening, percent, sentences, span

section = Section("basis")


def _band(factor: str, low: float, high: float) -> str:
    return f"{FACTOR_NAMES[factor]} {f'{low:g} and over' if high == np.inf else span(low, high, factor)}"


def _bands(fit: BasisFit) -> pd.DataFrame:
    places = [
        _band(*row[["factor", "from", "to"]]) if row.factor in FACTOR_NAMES else f"{row.factor} {row.level}"
        for _, row in fit.basis_bands.iterrows()
    ]
    return fit.basis_bands.assign(place=places)


def _cells(fit: BasisFit, view: BinningView) -> pd.DataFrame:
    def place(row: pd.Series) -> str:
        bands = [_band(factor, row[factor], row[f"{factor}_to"]) for factor in FACTOR_NAMES if factor in row]
        return listing(bands + [f"{name} {row[name]}" for name in view.settings.by if name in row])

    cells = fit.basis_cells[fit.basis_cells["spells"] > 0]
    return cells.assign(place=[place(row) for _, row in cells.iterrows()])


def _bins(fit: BasisFit, view: BinningView) -> pd.DataFrame:
    return fit.basis_bins.assign(place=[region(view, row) for row in view.results.bins.itertuples()])


def verdict(fit: BasisFit, view: BinningView, most: int = 2) -> Text:
    if np.isnan(fit.ratio):
        return Text("Too few claims fall within the basis to test it.")
    bounds = f"95% interval {percent(fit.lower)} to {percent(fit.upper)}"
    level = f"Overall, claims are {percent(fit.ratio)} of expected ({bounds})."
    if fit.shape_fits:
        return Text("The shape of the basis still fits.", level)
    rows = pd.concat([_bands(fit), _bins(fit, view), _cells(fit, view)]).query("misfit and ratio >= 0")
    rows = rows.iloc[np.argsort(-(rows["claims"] - fit.ratio * rows["expected"]).abs().to_numpy())]
    worst = rows.drop_duplicates("place")[:most].itertuples()
    where = listing(f"{row.place} ({percent(row.ratio)} of expected)" for row in worst)
    body = sentences(level, where and f"It is furthest from that level at {where}.")
    return Text("The shape of the basis no longer fits.", body)


def advice(fit: BasisFit) -> Text:
    if not fit.shape_fits:
        return Text("Reshape the basis.", "Rescaling it would leave the misses in place.")
    if fit.lower > 1 or fit.upper < 1:
        return Text(f"Keep the shape of the basis, and rescale it by {fit.ratio:.2f}.")
    return Text("Keep the basis as it is.")


@section.text("basis")
def finding(fit: BasisFit, view: BinningView) -> list[Text]:
    outside = fit.exposure_outside / view.results.totals.exposure
    body = sentences(
        f"Shape is judged after allowing for the overall level. A miss must exceed {MATERIAL - 1:.0%}, "
        "and chance across all the cells tested.",
        (fit.claims_outside != 0 or outside > 1e-6)
        and f"The basis does not reach all the experience: {view.count(fit.claims_outside, 'claim')} and "
        f"{percent(outside)} of the exposure fall outside it.",
    )
    return [
        Text(body="Does the basis still fit?", style="section"),
        verdict(fit, view, most=5),
        Text(body=body),
    ]


def _actual_to_expected(title: str, table: pd.DataFrame) -> Table:
    columns = [
        Column("Where", table["place"].map(opening)),
        Column("Actual", table["claims"], "whole"),
        Column("Expected", table["expected"], "tenth"),
        Column("Ratio", table["ratio"], "whole percent"),
        Column("Low", table["lower"], "whole percent"),
        Column("High", table["upper"], "whole percent"),
        Column("Shape", np.where(table["misfit"], "Misses", "Fits")),
    ]
    marked = [(int(row), at) for row in np.flatnonzero(table["misfit"]) for at in (3, 6)]
    first = "the misses, then the largest", np.lexsort([-table["expected"], ~table["misfit"]]).argsort()
    return Table(title, columns, BOUNDS, marked, page_rows=26, priority=first, withheld=table["withheld"])


@section.table("basis-cells")
def basis_cells(fit: BasisFit, view: BinningView) -> Table:
    return _actual_to_expected("Basis, by its own cells", _cells(fit, view))


@section.table("basis-bins")
def basis_bins(fit: BasisFit, view: BinningView) -> Table:
    return _actual_to_expected("Basis, by cluster bins", _bins(fit, view))
