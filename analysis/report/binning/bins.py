"""What are the bins?"""

import numpy as np

from analysis.binning.clustering import Binned
from analysis.binning.poisson import FULL_CREDIBILITY
from analysis.report.binning.words import (
    BOUNDS,
    FACTOR_NAMES,
    BinningView,
    factor_list,
    figures,
    region,
    where_column,
)
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, listing, rate, sentences, when

section = Section("binned")


@section.text("bins")
def finding(binned: Binned, view: BinningView) -> list[Text]:
    if len(binned.bins) == 1:
        reason = "No split of the experience predicts held-out policies clearly better."
        return [Text("One bin is enough.", "The study asks for one." if view.settings.bins == 1 else reason)]
    active = [factor for factor in view.results.pictures.factors if binned.weights[factor]]
    faded = factor_list(factor for factor in binned.weights if factor not in active)
    stated = listing(f"{binned.weights[factor]:g} for {FACTOR_NAMES[factor]}" for factor in active)
    ranked = binned.bins.dropna(subset="rate").sort_values("rate")
    ends = [f"{rate(row.rate)} at {region(view, row)}" for row in ranked.itertuples()]
    body = sentences(
        len(ends) > 1 and f"Their rates run from {ends[0]} to {ends[-1]}.",
        len(active) > 1 and f"Distance is weighted {stated}.",
        (faded and view.settings.weights is None)
        and f"Adding {faded} to the distance did not clearly improve the fit on held-out policies.",
    )
    return [Text(f"The experience falls into {len(binned.bins):,} bins, by {factor_list(active)}.", body)]


@section.table("bins")
def bins(binned: Binned, view: BinningView) -> Table:
    table, several = binned.bins, np.count_nonzero(list(binned.weights.values())) > 1
    columns = [
        Column("Bin", table["bin"], "whole"),
        where_column(view, table),
        *figures(table, "claims", "exposure", "rate", "lower", "upper", "credibility", "amount_rate"),
    ]
    note = f"{BOUNDS} Full credibility takes {FULL_CREDIBILITY:,} claims."
    note += when(several, " Ranges hold the middle 90% of a bin’s claims.")
    place = table["rate"].rank(method="first")
    extremes = (
        "the highest and lowest rates",
        np.minimum(place, place.max() + 1 - place).fillna(np.inf).to_numpy(),
    )
    return Table("Bins", columns, note, page_rows=36, priority=extremes, withheld=table["withheld"])
