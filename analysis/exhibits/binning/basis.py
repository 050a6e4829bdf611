"""Does the basis still fit?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.binning.actual_expected import ALL, AT_STAKE, EXPERT, FALSE_ALARM, JUDGED, MISS, SIZE
from analysis.binning.advice import WORTH_CHANGING
from analysis.binning.basis import SIZE_CHANCE, WHOLE_SHAPE_CHANCE, BasisFit
from analysis.binning.periods import left_out
from analysis.exhibits.binning.actual_expected import labelled, view_name
from analysis.exhibits.binning.words import (
    BOUNDS,
    FACTOR_NAMES,
    BinningView,
    band,
    bin_keys,
    ratio_columns,
    region,
)
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, sentences, shown, some, when

section = Section("basis")
# An interval wider than this either way cannot confirm a basis.
VAGUE = 0.15


def _cells(fit: BasisFit, view: BinningView) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells, each with its `place` in words; and those words by key."""
    cells, keys = fit.basis_cells[fit.basis_cells["spells"] > 0], {}
    for name in (name for name in ("issue_age", *FACTOR_NAMES, "amount", *view.settings.by) if name in cells):
        tops = cells.get(f"{name}_to")
        words = cells[name].map(lambda key: key if isinstance(key, str) else f"from {key:,.10g}")
        bands = words if tops is None else [band(low, high, name) for low, high in zip(cells[name], tops)]
        keys[view_name(name)] = pd.Series(bands, cells.index, object).where(cells[name].notna())
    words = pd.DataFrame(keys)
    places = [
        ", ".join(f"{n} {key}" for n, key in zip(words, row) if pd.notna(key)) for row in words.to_numpy()
    ]
    return cells.assign(place=places), words


def _bins(fit: BasisFit, view: BinningView) -> pd.DataFrame:
    return fit.basis_bins.assign(place=[region(view, row) for _, row in view.results.bins.iterrows()])


def _excess(rows: pd.DataFrame, level: float) -> pd.Series:
    """In standard deviations."""
    return (rows["claims"] - level * rows["expected"]) / np.sqrt(rows["expected"])


def _departures(fit: BasisFit, view: BinningView, most: int) -> list[str]:
    """Where the shape misses, in the bands of the chart if they show it, or else in cells and bins."""
    level, views, found = fit.whole(JUDGED)["ratio"], labelled(fit, view).query("ratio >= 0"), []
    finer = pd.concat([_bins(fit, view), _cells(fit, view)[0]])
    finer = finer[finer["misfit"].eq(True) & finer["ratio"].notna()].reset_index(drop=True)
    barren = labelled(fit, view).query("expected == 0 and claims > 0")
    if places := listing(f"{view_name(row.view)} {row.level}" for row in barren[:2].itertuples()):
        return [f"The basis expects no claims for {places}, yet there are some."]
    for name in fit.driven_by:
        rows = views[(views["view"] == name) & (views["kind"] != EXPERT)]
        clear = rows[(rows["lower"] > level) | (rows["upper"] < level)]
        if name == "calendar":
            ends = rows.iloc[[0, -1]] if len(rows) > 1 else rows[:0]
        elif len(clear) and (
            rows["misfit"].any() or name == SIZE or fit.basis_bins["misfit"].eq(True).sum() == 0
        ):
            # The furthest band on each side that is clearly off the level, or else the clearest.
            excess = _excess(rows, level)
            low = clear["ratio"].idxmin() if clear["ratio"].min() < level else excess.idxmin()
            high = clear["ratio"].idxmax() if clear["ratio"].max() > level else excess.idxmax()
            ends = rows.loc[sorted({low, high})]
        else:
            continue
        if ratios := listing(f"{percent(row.ratio)} for {row.level}" for row in ends.itertuples()):
            found.append(f"By {view_name(name)}, the ratio is {ratios}.")
    if found:
        return found[:most]
    worst = finer.loc[_excess(finer, level).abs().nlargest(most + 1).index].sort_index().itertuples()
    if places := listing(f"{percent(row.ratio)} at {row.place}" for row in worst):
        return [f"The ratio is {places}."]
    return [f"The ratio varies with {listing(map(view_name, fit.driven_by))}, though no one band shows it."]


def _level(fit: BasisFit, view: BinningView) -> str:
    every, judged = fit.whole(ALL), fit.whole(JUDGED)
    both_ways = left_out(view.results.periods)
    amount = f"{percent(judged['amount_lower'])} to {percent(judged['amount_upper'])}"
    return sentences(
        f"Claims are {percent(judged['ratio'])} of expected (95% interval {percent(judged['lower'])} to "
        f"{percent(judged['upper'])})"
        + when(shown(judged["amount_ratio"]), f", and {percent(judged['amount_ratio'])} by amount ({amount})")
        + ".",
        both_ways and f"Counting the periods left out, they would be {percent(every['ratio'])}.",
    )


def is_vague(fit: BasisFit) -> bool:
    judged = fit.whole(JUDGED)
    return not judged["upper"] - judged["lower"] < 2 * VAGUE * max(judged["ratio"], 1)


def verdict(fit: BasisFit, view: BinningView, most: int = 1) -> Text:
    if pd.isna(fit.whole(JUDGED)["ratio"]):
        return Text("Too few claims fall within the basis to show how it fits.")
    if fit.shape_fits:
        lead = (
            "The few claims show no fault in the shape of the basis."
            if is_vague(fit)
            else "The shape of the basis still fits."
        )
        return Text(lead, _level(fit, view))
    return Text(
        "The shape of the basis no longer fits.", sentences(_level(fit, view), *_departures(fit, view, most))
    )


def sureness(fit: BasisFit) -> Text | None:
    judged = fit.whole(JUDGED)
    if not shown(judged["ratio"]):
        return None
    margin = percent((judged["upper"] - judged["lower"]) / 2 / judged["ratio"])
    body = "A misfit confined to a thin part of the book could still hide."
    if not fit.shape_fits:
        body = "The misses in shape are beyond chance, allowing for the number of bands tested."
    return Text(f"The level against the basis is known to within {margin}.", body)


def outside(fit: BasisFit, view: BinningView) -> Text | None:
    if not some(fit.claims_outside) and not fit.share_outside:
        return None
    share = percent(fit.share_outside) if fit.share_outside else "under 0.1%"
    claims = "no claims" if not some(fit.claims_outside) else view.count(fit.claims_outside, "claim")
    return Text(
        f"The basis has no rate for {share} of the exposure.", f"That part, with {claims}, is not judged."
    )


@section.text("basis")
def finding(fit: BasisFit, view: BinningView) -> list[Text]:
    as_a_whole = f"Smoothed, the ratio is typically {percent(fit.departure)} from its overall level."
    body = sentences(
        "Shape is tested as a whole and band by band, after allowing for the overall level.",
        not fit.shape_fits and fit.departure > WORTH_CHANGING and as_a_whole,
        fit.shape_fits
        and "Neither test finds a difference that is beyond chance and large enough to matter.",
        fit.measure == "q" and "The basis gives annual probabilities, so it is judged over whole years.",
        str(outside(fit, view) or ""),
    )
    return [
        Text(body="Does the basis still fit?", style="section"),
        verdict(fit, view, most=3),
        Text(body=body),
    ]


@section.text("basis-method")
def method(fit: BasisFit, view: BinningView) -> list[Text]:
    worth = f"{WORTH_CHANGING:.0%}"
    body = sentences(
        "The graduation is fitted again, to actual over expected. The shape misses if that fit is typically",
        f"{worth} from one level, at a chance under {WHOLE_SHAPE_CHANCE:.0%}.",
        f"It also misses if a band or cell is {MISS - 1:.0%} from the level, with {AT_STAKE:.1%} of the",
        f"claims at stake, at a chance of {FALSE_ALARM:.1%} shared among its table’s rows;",
        f"if a slope with size moves the ratio by amount {worth}, at a chance under {SIZE_CHANCE:.1%};",
        f"or if the last twelve months have drifted {worth} from the average.",
        f"If the shape fits, the advice is to rescale when the level is over {worth} from expected",
        "and its interval excludes 100%.",
    )
    return [Text("The basis.", body)]


def _misses_first(title: str, rows: pd.DataFrame, keys: list[Column]) -> Table:
    misfit = rows["misfit"].eq(True)
    shape = Column("Shape", rows["misfit"].map({True: "Misses", False: "Fits"}))
    columns = [Column("Where", rows["place"].map(opening)), *ratio_columns(rows), shape, *keys]
    marked = [(int(row), at) for row in np.flatnonzero(misfit) for at in (3, 6)]
    first = "the misses, then the largest", np.lexsort([-rows["expected"], ~misfit]).argsort()
    return Table(title, columns, BOUNDS, marked, page_rows=15, priority=first, withheld=rows["withheld"])


@section.table("basis-cells")
def basis_cells(fit: BasisFit, view: BinningView) -> Table | None:
    cells, keys = _cells(fit, view)
    if not (shown := cells["ratio"].notna() & (cells["claims"] + cells["expected"] >= 5)).any():
        return None
    columns = [Column(opening(name), keys[name][shown], only="workbook") for name in keys]
    columns += [
        Column(f"{opening(view_name(f))} from", cells[f][shown], "fine", only="workbook")
        for f in FACTOR_NAMES
        if f in cells
    ]
    table = _misses_first("Basis, by its own cells", cells[shown], columns)
    thin = (
        f" Of the {len(fit.basis_cells):,} cells with experience, {shown.sum():,} have enough claims to show."
    )
    return replace(table, note=table.note + when(shown.sum() < len(fit.basis_cells), thin))


@section.table("basis-bins")
def basis_bins(fit: BasisFit, view: BinningView) -> Table | None:
    # A bin can be narrower than the year that a q speaks of, or than the time between due dates.
    if fit.measure == "q" or view.results.checks.due_date_share:
        return None
    return _misses_first("Basis, by cluster bins", _bins(fit, view), bin_keys(view))
