"""The rate along each factor, in cluster bins and in whole years."""

import pandas as pd
import plotnine as p9

from analysis.binning.maps import Pictures
from analysis.report.binning.words import AXIS_LABELS, FACTOR_NAMES, BinningView, factor_list, region
from analysis.report.section import Section
from analysis.report.style import BLUE, ORANGE, Figure, look, plain_numbers, plain_years
from analysis.report.text import listing, when

section = Section("pictures")
# A spike this many times the usual rate would flatten everything else, so the scale turns logarithmic.
TOWERING = 12


def _steps(pictures: Pictures, factors: list[str], kinds: dict[str, str]) -> pd.DataFrame:
    table = pictures.profiles
    table = table[table["factor"].isin(factors) & table["kind"].isin(kinds) & (table["to"] > table["from"])]
    starts = (table[["factor", "kind"]] != table[["factor", "kind"]].shift()).any(axis=1)
    table = table.assign(
        kind=pd.Categorical(table["kind"].map(kinds), list(dict.fromkeys(kinds.values()))),
        factor=pd.Categorical(table["factor"].map(AXIS_LABELS), [AXIS_LABELS[factor] for factor in factors]),
        # A line breaks where a bin has no rate.
        run=(starts | table["rate"].isna()).cumsum(),
    ).dropna(subset="rate")
    return pd.concat([table.assign(x=table["from"]), table.assign(x=table["to"])]).sort_index(kind="stable")


def _axes(table: pd.DataFrame, label: str) -> p9.ggplot:
    plot = p9.ggplot(table, p9.aes("x", "rate", group="run")) + p9.scale_x_continuous(labels=plain_years)
    if table["rate"].min() > 0 and table["rate"].max() > TOWERING * table["rate"].median():
        return plot + p9.scale_y_log10(labels=plain_numbers) + p9.labs(x=label, y="Claims a year (log scale)")
    return (
        plot
        + p9.scale_y_continuous(labels=plain_numbers, limits=lambda ends: (0, ends[1]))
        + p9.labs(x=label, y="Claims a year")
    )


def _profile(pictures: Pictures, factors: list[str], height: float, alt: str = "") -> Figure | None:
    table = _steps(pictures, factors, {"chosen": "Cluster bins, with 95% interval", "unit": "Unit bins"})
    if (clusters := table.dropna(subset="lower")).empty:
        return None
    if clusters["rate"].max() > TOWERING * clusters["rate"].median():
        table = table[table["rate"] > 0]
    interval = p9.aes(xmin="from", xmax="to", ymin="lower", ymax="upper")
    plot = (
        _axes(table, when(len(factors) == 1, AXIS_LABELS[factors[0]]))
        + p9.geom_rect(interval, clusters[::2], fill=BLUE, alpha=0.16)
        + p9.geom_path(p9.aes(color="kind"), size=0.7)
        + p9.scale_color_manual(values=[BLUE, ORANGE], name=" ")
        + (p9.facet_wrap("factor", scales="free_x") if len(factors) > 1 else None)
        + look(height, legend_position="top")
    )
    return Figure(plot, f"The claim rate by {factor_list(factors)}, in cluster bins and unit bins.{alt}")


@section.figure("profile")
def profile(pictures: Pictures, view: BinningView) -> Figure | None:
    features = view.results.features
    alt = listing(f"{row.direction} at {region(view, row)}" for row in features[:3].itertuples())
    return _profile(
        pictures, pictures.factors[:1], 2.6 - 0.15 * min(len(features), 4), when(alt, f" It is {alt}.")
    )


@section.figure("other-profiles")
def other_profiles(pictures: Pictures, view: BinningView) -> Figure | None:
    return _profile(pictures, pictures.factors[1:], 2.4)


@section.figure("sensitivity")
def sensitivity(pictures: Pictures, view: BinningView) -> Figure | None:
    factor = pictures.factors[0]
    counts = pictures.profiles[pictures.profiles["factor"] == factor].groupby("kind").size()
    names = {kind: view.count(counts[kind], "bin") for kind in ("half", "chosen", "double")}
    if (table := _steps(pictures, [factor], names)).empty:
        return None
    plot = (
        _axes(table, AXIS_LABELS[factor]) + p9.geom_path(color=BLUE, size=0.5) + p9.facet_wrap("kind", nrow=1)
    )
    return Figure(
        plot + look(2.0, panel_spacing=0.025),
        f"The claim rate by {FACTOR_NAMES[factor]} at three bin counts.",
    )
