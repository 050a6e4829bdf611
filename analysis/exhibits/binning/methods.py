"""Which binning is best?"""

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.binning.league import (
    ARTICLE,
    EXPERT,
    FLAT,
    GRADUATED,
    NEAREST,
    THIN_BIN,
    TUNED,
    UNIT,
    Comparison,
)
from analysis.exhibits.binning.construction import colour_bar, pixels, plane
from analysis.exhibits.binning.words import FACTOR_NAMES, BinningView
from analysis.exhibits.section import Section
from analysis.exhibits.style import footnote, wrapped
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, sentences, when

section = Section("comparison")


def _names(view: BinningView) -> dict[str, str]:
    return {
        FLAT: "One flat rate",
        EXPERT: "Expert bins",
        UNIT: "Unit bins",
        NEAREST: "Nearest-claim cells",
        ARTICLE: "Equal-weight clusters",
        TUNED: "Clusters as set" if view.settings.bins and view.settings.weights else "Tuned clusters",
        GRADUATED: "The graduated rate",
    }


def verdict(found: Comparison, view: BinningView, brief: bool = False) -> Text:
    saved, names = found.league.set_index("method")["deviance_saved"], _names(view)
    lead = f"{names[TUNED]} predict better than the other bins."
    if found.winner != TUNED:
        plainer = f"{names[found.winner]} predict{when(found.winner == FLAT, 's')} as well as {names[TUNED]}"
        lead = f"The plainer method wins: {plainer.lower()}."
    better = when(found.graduation_wins, "The graduated rate drawn through them does better still.")
    scores = listing(
        f"{saved[method]:z,.0f} for {names[method].lower()}" for method in (GRADUATED, TUNED, ARTICLE, UNIT)
    )
    detail = f"The deviance saved against one flat rate is {scores}.".replace(" -", " \N{MINUS SIGN}")
    if view.results.periods and "calendar" not in view.settings.factors:
        detail += " Only the graduated rate sees calendar time."
    return Text(lead, sentences("That is on held-out policies.", better, not brief and detail))


@section.text("methods")
def finding(found: Comparison, view: BinningView) -> list[Text]:
    unit, tuned = found.evenness.set_index("method")["claims_variation"][[UNIT, TUNED]]
    if pd.isna([unit, tuned]).any():
        return [verdict(found, view)]
    evenly = (
        "more evenly than"
        if tuned < 0.9 * unit
        else "less evenly than"
        if unit < 0.9 * tuned
        else "as evenly as"
    )
    lead = f"{_names(view)[TUNED]} spread the claims {evenly} unit bins."
    body = f"Claims per bin vary by {percent(tuned)} of their mean, against {percent(unit)}."
    return [verdict(found, view), Text(lead, body)]


@section.table("league")
def league(found: Comparison, view: BinningView) -> Table:
    table, names = (
        found.evenness.merge(found.league, on="method", how="outer").set_index("method"),
        _names(view),
    )
    table = table.filter(names, axis=0)
    columns = [
        Column("Method", table.index.map(names)),
        Column("Bins", table["size"].mask(table.index == NEAREST, found.places), "whole"),
        Column("Deviance saved", table["deviance_saved"], "whole"),
        Column("Variation in claims", table["claims_variation"], "whole percent"),
        Column("Variation in exposure", table["exposure_variation"], "whole percent"),
        Column(f"Bins with under {THIN_BIN} claims", table["share_thin"], "whole percent"),
    ]
    winner = list(table.index).index(found.winner)
    return Table("Methods compared", columns, marked=[(winner, at) for at in range(len(columns))])


def _mapped_rates(view: BinningView) -> dict[str, np.ndarray]:
    """Each method's rate at every place of the raster."""
    results, pictures = view.results, view.results.pictures
    tables = {
        EXPERT: results.expert_bins,
        UNIT: results.unit_bins,
        ARTICLE: results.article_bins,
        TUNED: results.bins,
    }
    rates = {
        m: np.append(t["rate"], np.nan)[pictures.rate_map[f"{m}_row"]] for m, t in tables.items() if len(t)
    }
    return rates | ({NEAREST: pictures.nearest_map["rate"].to_numpy()} if len(pictures.nearest_map) else {})


@section.figure("rate-maps")
def rate_maps(found: Comparison, view: BinningView) -> p9.ggplot | None:
    factors, overall, rates = view.results.pictures.factors, view.results.totals.rate, _mapped_rates(view)
    places, known = view.results.rate_map[factors], np.concatenate([rates[m] for m in rates if m != NEAREST])
    if places[factors[:2]].nunique().min() < 2 or not (known > 0).any():
        return None
    names = {method: name for method, name in _names(view).items() if method in rates}
    top = float(f"{max(np.nanquantile(known, 0.99), 1.5 * overall):.2g}")
    # Few distinct values keep the colouring fast.
    shades = {method: np.round(np.minimum(rates[method] / top, 1) ** 0.5, 2) ** 2 * top for method in names}
    table = pd.concat(places.assign(method=method, rate=shade) for method, shade in shades.items())
    titles = wrapped(names.values(), 13 if len(factors) > 1 else 40)
    table["method"] = pd.Categorical(table["method"], list(names)).rename_categories(titles)
    facets: p9.facet_wrap | p9.facet_grid
    if len(factors) == 1:
        facets, height = p9.facet_wrap("method", ncol=1), 1.1 + 0.5 * len(names)
    elif len(factors) == 2:
        facets, height = p9.facet_wrap("method", nrow=1), 3.2
    else:
        third = opening(FACTOR_NAMES[factors[2]])
        table["slice"] = pd.Categorical(table[factors[2]]).rename_categories(
            lambda at: f"Mid-{at // 1:.0f}" if factors[2] == "calendar" else f"{third} {at:g}"
        )
        facets, height = p9.facet_grid("slice", "method"), 1.2 + 1.1 * table["slice"].nunique()
    plot = (
        plane(table, factors, height, legend_key_width=200, legend_key_height=9)
        + pixels(factors, "rate")
        + facets
    )
    plot += colour_bar("Claims a year", limits=(0, top), trans="sqrt" if top > 5 * overall else "identity")
    return plot + footnote(when(table["rate"].isna().any(), "Grey is withheld."))
