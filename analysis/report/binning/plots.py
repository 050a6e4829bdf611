"""The binning report's line charts."""

import pandas as pd
import plotnine as p9

from analysis.report.binning.view import AXIS_LABELS, FACTOR_NAMES, ReportView
from analysis.report.style import (
    BLUE,
    INK,
    ORANGE,
    RED,
    Figure,
    look,
    plain_numbers,
    plain_years,
)
from analysis.report.text import listing, when


def _steps(view: ReportView, factors: list[str], kinds: dict[str, str]) -> pd.DataFrame:
    table = view.results.profiles
    table = table[
        table["factor"].isin(factors) & table["kind"].isin(kinds) & (table["to"] > table["from"])
    ].dropna(subset="rate")
    table = table.assign(
        kind=pd.Categorical(table["kind"].map(kinds), list(dict.fromkeys(kinds.values()))),
        factor=pd.Categorical(table["factor"].map(AXIS_LABELS), [AXIS_LABELS[factor] for factor in factors]),
        # A line breaks where a bin is withheld.
        run=(
            view.undrawable(table)
            | (table[["factor", "kind"]] != table[["factor", "kind"]].shift()).any(axis=1)
        ).cumsum(),
    )[~view.undrawable(table)]
    return pd.concat([table.assign(x=table["from"]), table.assign(x=table["to"])]).sort_index(kind="stable")


def _rate_axis(rates: pd.Series) -> list:
    """A log scale when one spike would flatten everything else."""
    if rates.min() > 0 and rates.max() > 12 * rates.median():
        return [p9.scale_y_log10(labels=plain_numbers), p9.labs(y="Claims a year (log scale)")]
    return [p9.scale_y_continuous(labels=plain_numbers), p9.expand_limits(y=0), p9.labs(y="Claims a year")]


def _profile(view: ReportView, factors: list[str], height: float) -> p9.ggplot | None:
    table = _steps(view, factors, {"chosen": "Cluster bins, with 95% interval", "unit": "Unit bins"})
    clusters = table.dropna(subset="lower")
    if clusters.empty:
        return None
    if clusters["rate"].max() > 12 * clusters["rate"].median():
        table = table[table["rate"] > 0]
    return (
        p9.ggplot(table, p9.aes("x", "rate", group="run"))
        + p9.geom_rect(
            p9.aes(xmin="from", xmax="to", ymin="lower", ymax="upper"), clusters[::2], fill=BLUE, alpha=0.16
        )
        + p9.geom_path(p9.aes(color="kind"), size=0.7)
        + p9.scale_color_manual(values=[BLUE, ORANGE], name=" ")
        + p9.scale_x_continuous(labels=plain_years)
        + _rate_axis(table["rate"])
        + look(height, legend_position="top")
    )


def profile(view: ReportView) -> Figure | None:
    factor, features = view.factors[0], view.results.features
    if not (plot := _profile(view, [factor], 2.6 - 0.15 * min(len(features), 4))):
        return None
    alt = listing(f"{row.direction} at {view.region(row)}" for row in features[:3].itertuples())
    return Figure(
        plot + p9.labs(x=AXIS_LABELS[factor]),
        f"The claim rate by {FACTOR_NAMES[factor]}, in cluster bins and unit "
        f"bins.{when(alt, f' It is {alt}.')}",
    )


def other_profiles(view: ReportView) -> Figure | None:
    if len(view.factors) < 2 or not (plot := _profile(view, view.factors[1:], 2.4)):
        return None
    plot += (
        [p9.facet_wrap("factor", scales="free_x"), p9.labs(x="")]
        if len(view.factors) > 2
        else p9.labs(x=AXIS_LABELS[view.factors[1]])
    )
    return Figure(
        plot,
        f"The claim rate by {listing(FACTOR_NAMES[factor] for factor in view.factors[1:])}, "
        "in cluster bins and unit bins.",
    )


def aids(view: ReportView) -> Figure | None:
    panels = {
        "deviance_saved": "Held-out deviance saved",
        "spread": "Spread within bins",
        "distance": "Average distance (years)",
    }
    if len(view.results.aids) < 3:
        return None
    table = view.results.aids.melt("bins", list(panels)).dropna()
    table["variable"] = pd.Categorical(table["variable"], list(panels)).rename_categories(panels)
    plot = (
        p9.ggplot(table, p9.aes("bins", "value"))
        + p9.geom_vline(xintercept=view.summary["bins"], color=RED, linetype="dashed")
        + p9.geom_line(color=INK)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_log10(breaks=[1, 3, 10, 30, 100, 300], labels=plain_numbers)
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="Number of bins (log scale)", y="")
        + look(2.0)
    )
    return Figure(
        plot,
        "Held-out fit, spread within bins and average distance against the number of bins, "
        f"with {view.summary['bins']} marked.",
    )


def sensitivity(view: ReportView) -> Figure | None:
    factor, profiles = view.factors[0], view.results.profiles
    counts = profiles[profiles["factor"] == factor].groupby("kind").size()
    table = _steps(
        view,
        [factor],
        {kind: f"{counts[kind]:,} bin{when(counts[kind] > 1, 's')}" for kind in ("half", "chosen", "double")},
    )
    if table.empty:
        return None
    plot = (
        p9.ggplot(table, p9.aes("x", "rate", group="run"))
        + p9.geom_path(color=BLUE, size=0.5)
        + p9.facet_wrap("kind", nrow=1)
        + p9.scale_x_continuous(labels=plain_years)
        + _rate_axis(table["rate"])
        + p9.labs(x=AXIS_LABELS[factor])
        + look(2.0, panel_spacing=0.025)
    )
    return Figure(plot, f"The claim rate by {FACTOR_NAMES[factor]} at three bin counts.")
