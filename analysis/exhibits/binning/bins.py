"""What are the bins, how many, and which binning is best?"""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.bins.choice import ARTICLE, EXPERT, FLAT, GRADUATED, NEAREST, THIN_BIN, TUNED, UNIT, Comparison
from analysis.bins.clusters import SAMPLE
from analysis.bins.maps import CLAIMS_DRAWN
from analysis.bins.tuning import SAMPLED_CLAIMS, SAMPLED_OTHERS
from analysis.exhibits.binning.earlier import Column, Section, Table
from analysis.exhibits.binning.profiles import counts_tried
from analysis.exhibits.binning.words import FACTOR_NAMES, BinningView, bin_keys, factor_list, figures, region
from analysis.exhibits.style import INK, RED, look, plain_numbers
from analysis.exhibits.text import Text, counted, listing, opening, percent, rate, sentences, spelled, when
from analysis.experience.study import BinningResults
from analysis.statistics import FULL_CREDIBILITY

section = Section()
PANELS = {
    "deviance_saved": "Held-out deviance saved",
    "spread": "Spread within bins",
    "distance": "Average distance (years)",
}


@section.text("bins")
def finding(results: BinningResults, view: BinningView) -> list[Text]:
    if len(results.bins) == 1:
        reason = "No split of the experience predicts held-out lives clearly better."
        return [Text("One bin is enough.", "The study asks for one." if view.settings.bins == 1 else reason)]
    active = [factor for factor in results.pictures.factors if results.binned.weights[factor]]
    faded = factor_list(factor for factor in results.binned.weights if factor not in active)
    stated = listing(f"{results.binned.weights[factor]:g} for {FACTOR_NAMES[factor]}" for factor in active)
    ranked = results.bins.dropna(subset="rate").sort_values("rate")
    ends = [f"{rate(row['rate'])} ({region(view, row)})" for _, row in ranked.iterrows()]
    body = sentences(
        len(ends) > 1 and f"Their rates run from {ends[0]} to {ends[-1]}.",
        len(active) > 1 and f"Distance is weighted {stated}.",
        (faded and view.settings.weights is None)
        and f"Adding {faded} to the distance did not clearly improve the fit on held-out lives.",
    )
    return [Text(f"The experience falls into {len(results.bins):,} bins, by {factor_list(active)}.", body)]


@section.table("bins")
def bins(results: BinningResults, view: BinningView) -> Table:
    table = results.bins
    columns = [
        Column("Bin", table["bin"], "whole"),
        Column(
            "Where",
            [opening(region(view, row)).replace(" to ", "\N{EN DASH}") for _, row in table.iterrows()],
        ),
        *figures(table, "claims", "exposure", "rate", "lower", "upper", "credibility", "amount_rate"),
        *bin_keys(view),
    ]
    place = table["rate"].rank(method="first")
    extremes = (
        "the highest and lowest rates",
        np.minimum(place, place.max() + 1 - place).fillna(np.inf).to_numpy(),
    )
    return Table(
        "Bins",
        columns,
        page_rows=36 if len(table) <= 36 else 24,
        priority=extremes,
        withheld=table["withheld"],
    )


@section.text("bin-count")
def bin_count(results: BinningResults, view: BinningView) -> list[Text]:
    if view.settings.bins:
        return [Text(f"The study sets {spelled(view.settings.bins, 'bin')}.")]
    return [Text(f"Held-out lives choose {spelled(results.count.bins, 'bin')}.")]


@section.facts("bins")
def bin_facts(results: BinningResults, view: BinningView) -> dict[str, Any]:
    experts, spread = len(results.expert_bins), results.aids.set_index("bins")["spread"].dropna()
    *fewer, most = counts_tried(results.pictures).unique()
    return {
        "count_is_set": bool(view.settings.bins),
        "several_factors": np.count_nonzero(list(results.binned.weights.values())) > 1,
        "main_factor": FACTOR_NAMES[results.pictures.factors[0]],
        "has_close_up": len(results.cell_map) > 0,
        "expert_count": when(experts, spelled(experts, "bin")),
        "spread": f"{spread.iloc[abs(spread.index - results.count.bins).argmin()]:.2f}",
        "spread_with_one": f"{spread.iloc[0]:.2f}",
        "distance_elbow": spelled(results.count.distance_elbow, "bin"),
        "counts_tried": listing([*(f"{count:,.0f}" for count in fewer), counted(most, "bin")]),
        "full_credibility": f"{FULL_CREDIBILITY:,}",
        "sampled": results.count.sampled,
        "sampled_claims": f"{SAMPLED_CLAIMS:,}",
        "sampled_others": f"{SAMPLED_OTHERS:,}",
        "sampled_points": f"{SAMPLE:,}",
        "claims_drawn": f"{CLAIMS_DRAWN:,}",
    }


@section.figure("aids")
def aids(results: BinningResults, view: BinningView) -> p9.ggplot | None:
    if len(results.aids) < 3:
        return None
    table = results.aids.melt("bins", list(PANELS)).dropna()
    table["variable"] = pd.Categorical(table["variable"], list(PANELS)).rename_categories(PANELS)
    return (
        p9.ggplot(table, p9.aes("bins", "value"))
        + p9.geom_vline(xintercept=results.count.bins, color=RED, linetype="dashed")
        + p9.geom_line(color=INK)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_log10(breaks=[1, 3, 10, 30, 100, 300], labels=plain_numbers)
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="Number of bins (log scale)", y="")
        + look(2.0)
    )


comparison = Section("comparison")


def method_names(view: BinningView) -> dict[str, str]:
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
    saved, names = found.league.set_index("method")["deviance_saved"], method_names(view)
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
    return Text(lead, sentences("That is on held-out lives.", better, not brief and detail))


@comparison.text("methods")
def methods(found: Comparison, view: BinningView) -> list[Text]:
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
    lead = f"{method_names(view)[TUNED]} spread the claims {evenly} unit bins."
    body = f"Claims per bin vary by {percent(tuned)} of their mean, against {percent(unit)}."
    return [verdict(found, view), Text(lead, body)]


@comparison.table("league")
def league(found: Comparison, view: BinningView) -> Table:
    table, names = (
        found.evenness.merge(found.league, on="method", how="outer").set_index("method"),
        method_names(view),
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
