"""The rate along each factor: in cluster bins, in whole years, and graduated."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.bins.maps import Pictures
from analysis.exhibits.binning import features
from analysis.exhibits.binning.earlier import Section
from analysis.exhibits.binning.words import AXIS_LABELS, BinningView
from analysis.exhibits.style import BLUE, INK, ORANGE, RED, look, plain_numbers, plain_years
from analysis.exhibits.text import opening, when

section = Section("pictures")
# The scale turns logarithmic if the highest rate is this many times the usual one, or the lowest.
TOWERING, WIDE = 12, 60
MOST_MARKED, SMOOTH_POINTS = 4, 25
CLUSTERS, YEARS, GRADUATED = "Cluster bins, with 95% interval", "Unit bins", "Graduated"


def _in_panels(table: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    table = table[table["factor"].isin(factors)]
    return table.assign(panel=pd.Categorical(table["factor"], factors).rename_categories(AXIS_LABELS))


def _steps(pictures: Pictures, factors: list[str], kinds: dict[str, str]) -> pd.DataFrame:
    """Two rows a bin, one for each end."""
    table = _in_panels(pictures.profiles, factors)
    table = table[table["kind"].isin(kinds) & ~(table["to"] <= table["from"])]
    starts = (table[["factor", "kind"]] != table[["factor", "kind"]].shift()).any(axis=1)
    table = table.assign(
        kind=pd.Categorical(table["kind"].map(kinds), list(dict.fromkeys(kinds.values()))),
        # A line breaks where a bin has no rate.
        run=(starts | table["rate"].isna()).cumsum(),
    ).dropna(subset="rate")
    return pd.concat([table.assign(x=table["from"]), table.assign(x=table["to"])]).sort_index(kind="stable")


def _curve(view: BinningView, factor: str) -> pd.DataFrame:
    """With nothing sharp to show, narrow cells are averaged: their mix of policies would pass for shape."""
    found = view.results.standouts
    points = found.curves[(found.curves["factor"] == factor) & (found.curves["graduated"] > 0)]
    points = points[["at", "graduated"]].set_axis(["x", "rate"], axis=1)
    if len(points) > SMOOTH_POINTS and factor not in {*found.candidates["factor"], *found.steps["factor"]}:
        points = points.groupby(pd.cut(points["x"], SMOOTH_POINTS, labels=False)).mean()
    return points.assign(factor=factor)


def _is_towering(rates: pd.Series) -> bool:
    return bool(rates.max() > TOWERING * rates.median() > 0 or rates.max() > WIDE * rates.min() > 0)


def _axes(table: pd.DataFrame, label: str, logarithmic: bool) -> p9.ggplot:
    plot = p9.ggplot(table[table["rate"] > 0] if logarithmic else table, p9.aes("x", "rate"))
    plot += p9.scale_x_continuous(labels=plain_years)
    if logarithmic:
        return plot + p9.scale_y_log10(labels=plain_numbers) + p9.labs(x=label, y="Claims a year (log scale)")
    plot += p9.scale_y_continuous(labels=plain_numbers, limits=lambda ends: (0, ends[1]))
    return plot + p9.labs(x=label, y="Claims a year")


def _marks(view: BinningView, factors: list[str], top: float) -> list[Any]:
    """A pointer over each feature. One that recurs has no single place."""
    rows = _in_panels(view.results.features, factors)
    rows = rows[~rows["recurs"]][:MOST_MARKED]
    middles = [(row[f"{row['factor']}_from"] + row[f"{row['factor']}_to"]) / 2 for _, row in rows.iterrows()]
    marks = rows.assign(x=middles, rate=top, name=rows["direction"].map(features.KINDS).map(opening))
    if (marks := marks.dropna(subset="x")).empty:
        return []
    # A name is left off where it would run into that of a stronger feature.
    spans = marks["factor"].map(lambda factor: np.ptp(view.results.standouts.graduated_ranges[factor]))
    places = (marks["x"] / spans + 10 * pd.factorize(marks["factor"])[0]).to_numpy()
    crowded = np.tril(np.abs(places[:, None] - places) < 0.06 * len(factors), -1).any(axis=1)
    return [
        p9.geom_point(data=marks, shape="v", color=RED, fill=RED, size=1.8),
        p9.geom_text(p9.aes(label="'   ' + name"), marks[~crowded], color=RED, size=7, ha="left"),
    ]


def _profile(pictures: Pictures, view: BinningView, factors: list[str], height: float) -> p9.ggplot | None:
    table = _steps(pictures, factors, {"unit": YEARS, "chosen": CLUSTERS})
    if (clusters := table[table["kind"] == CLUSTERS]).empty:
        return None
    curve = _in_panels(pd.concat(_curve(view, factor) for factor in factors), factors).assign(kind=GRADUATED)
    logarithmic, top = _is_towering(clusters["rate"]), max(clusters["upper"].max(), table["rate"].max())
    top = max(top, curve["rate"].max())
    interval = p9.aes(xmin="from", xmax="to", ymin="lower", ymax="upper")
    return (
        _axes(table, when(len(factors) == 1, AXIS_LABELS[factors[0]]), logarithmic)
        + p9.geom_rect(interval, clusters[clusters["lower"] > 0][::2], fill=BLUE, alpha=0.16)
        + p9.geom_path(p9.aes(color="kind", group="run"), size=0.6)
        + (p9.geom_path(p9.aes(color="kind"), curve, size=0.5) if len(curve) > len(factors) else None)
        + _marks(view, factors, top * (1.5 if logarithmic else 1.06))
        + p9.scale_color_manual(values={CLUSTERS: BLUE, YEARS: ORANGE, GRADUATED: INK}, name=" ")
        + (p9.facet_wrap("panel", scales="free") if len(factors) > 1 else None)
        + look(height, legend_position="top", legend_box_spacing=0.015 * (len(factors) > 1))
    )


@section.figure("profile")
def profile(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    return _profile(pictures, view, pictures.factors[:1], 2.4)


@section.figure("other-profiles")
def other_profiles(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    """With a basis, page one has another picture, so the main factor is here too."""
    return _profile(
        pictures, view, [*pictures.profiles["factor"].unique()[0 if view.results.basis else 1 :]], 2.2
    )


def counts_tried(pictures: Pictures) -> pd.Series:
    """The number of bins in each panel of the picture of sensitivity."""
    rows = pictures.profiles[pictures.profiles["factor"] == pictures.factors[0]]
    return rows.groupby("kind")["bins"].first()[["half", "chosen", "double"]]


@section.figure("sensitivity")
def sensitivity(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    factor, names = pictures.factors[0], counts_tried(pictures).map(lambda count: view.count(count, "bin"))
    if (table := _steps(pictures, [factor], names.to_dict())).empty:
        return None
    return (
        _axes(table, AXIS_LABELS[factor], _is_towering(table["rate"]))
        + p9.geom_path(p9.aes(group="run"), color=BLUE, size=0.5)
        + p9.facet_wrap("kind", nrow=1)
        + look(1.8, panel_spacing=0.025)
    )
