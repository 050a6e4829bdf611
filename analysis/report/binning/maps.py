"""The binning report's pictures of claims, cells and rates over its factors."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.report.binning.view import AXIS_LABELS, FACTOR_NAMES, ReportView
from analysis.report.style import (
    BLUE,
    GREY,
    INK,
    WITHHELD_GREY,
    Figure,
    look,
    plain_numbers,
    plain_years,
)
from analysis.report.text import listing, opening, sentences, when

_TINTS = [
    "#cfe3f2",
    "#f9e3b4",
    "#bfe6d9",
    "#f0d3e3",
    "#dcd8f0",
    "#e6e6c3",
    "#f6d0bb",
    "#e2e5e8",
    "#a9cde6",
    "#f2cf87",
    "#98d4c0",
]


def _plane(view: ReportView, table: pd.DataFrame, height: float, **theme: object) -> p9.ggplot:
    """The first two factors as axes. A study in one factor is drawn as a strip."""
    x, *rest = view.factors
    blank = {} if rest else {"axis_text_y": p9.element_blank()}
    return (
        p9.ggplot(_placed(view, table), p9.aes("x", "y"))
        + p9.scale_x_continuous(labels=plain_years, expand=(0, 0))
        + p9.scale_y_continuous(labels=plain_years, expand=(0, 0))
        + p9.labs(x=AXIS_LABELS[x], y=AXIS_LABELS[rest[0]] if rest else "")
        + look(
            height,
            panel_grid_major=p9.element_blank(),
            panel_spacing=0.02,
            plot_margin_right=0.025,
            **blank,
            **theme,
        )
    )


def _placed(view: ReportView, table: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    x, *rest = view.factors
    return table.assign(x=table[prefix + x], y=table[prefix + rest[0]] if rest else 0.5)


def _pixels(view: ReportView, fill: str) -> p9.geom_raster | p9.geom_tile:
    return (
        p9.geom_raster(p9.aes(fill=fill), interpolation="none")
        if len(view.factors) > 1
        else p9.geom_tile(p9.aes(fill=fill), height=1, raster=True)
    )


def claims(view: ReportView) -> Figure | None:
    factors, ranges = view.factors[:2], view.summary["ranges"]
    limits: dict[str, Any] = {f"{axis}lim": tuple(ranges[factor]) for axis, factor in zip("xy", factors)}
    height = 3.3 if len(factors) > 1 else 1.7
    if view.individuals:
        points = view.results.claim_points
        lines = [np.arange(np.ceil(ranges[factor][0]), ranges[factor][1] + 0.01) for factor in factors]
        plot = _plane(view, points, height) + p9.geom_vline(xintercept=lines[0], color=GREY, size=0.3)
        if len(factors) > 1:
            plot += p9.geom_hline(yintercept=lines[1], color="#c5ccd3", size=0.2)
        scatter = p9.position_jitter(width=0, height=0.45 * (len(factors) == 1), random_state=0)
        plot += p9.geom_point(position=scatter, color=BLUE, size=1.3, stroke=0, alpha=0.75, raster=True)
        return Figure(
            plot + p9.coord_cartesian(**limits),
            "Each claim as a point, over the grid of whole years.",
            when(len(points) < view.summary["claims"], f"A sample of {len(points):,} is drawn."),
        )
    # Years are merged along the factor with most of them, until a typical cell has enough claims to show.
    cells = view.results.unit_bins
    longest = max(factors, key=lambda factor: cells[factor].nunique())
    typical = cells.groupby(factors)["claims"].sum().median()
    band = next(
        (years for years in (1, 2, 5) if typical * years >= 1.5 * view.min_cell),
        10 if cells[longest].nunique() > 30 else 1,
    )
    sizes = {factor: band if factor == longest else 1 for factor in factors}
    cells = cells.assign(**{factor: (cells[factor] // size + 0.5) * size for factor, size in sizes.items()})
    cells = cells.groupby(factors, as_index=False).agg(claims=("claims", "sum"), spells=("spells", "max"))
    cells = cells.assign(claims=cells["claims"].mask(view.small(cells["claims"])))[
        cells["spells"] >= view.min_cell
    ]
    if cells["claims"].isna().all():
        return None
    key = {
        "legend_position": "right",
        "legend_key_height": 110 if len(factors) > 1 else 55,
        "legend_key_width": 9,
    }
    plot = (
        _plane(view, cells, height, **key)
        + p9.geom_tile(
            p9.aes(fill="claims"), width=sizes[factors[0]], height=sizes[factors[-1]], color="white", size=0.2
        )
        + p9.scale_fill_cmap("viridis_r", name="Claims", na_value=WITHHELD_GREY, labels=plain_numbers)
        + p9.guides(fill=p9.guide_colorbar(display="rectangles", nbin=80))
        + p9.coord_cartesian(**limits)
    )
    note = sentences(
        band > 1 and f"{opening(FACTOR_NAMES[longest])} is in bands of {band} years here.",
        cells["claims"].isna().any() and "Grey cells are withheld.",
    )
    return Figure(plot, "The number of claims in each cell of the grid of years.", note)


def cells(view: ReportView) -> Figure | None:
    if not view.individuals:
        return None
    table = view.results.cell_map
    panels = {"Each claim’s nearest-claim cell": "site", "Cells merged into clusters": "bin"}
    tinted = [
        table.assign(panel=panel, tint=np.array(_TINTS)[pd.factorize(table[column])[0] % len(_TINTS)])
        for panel, column in panels.items()
    ]
    table = pd.concat(tinted).astype({"panel": pd.CategoricalDtype(list(panels))})
    window = _placed(view, table)
    points = _placed(view, table.drop_duplicates(["panel", "site"]), "claim_")
    points = points[
        points["x"].between(window["x"].min(), window["x"].max())
        & points["y"].between(window["y"].min(), window["y"].max())
    ]
    plot = (
        _plane(view, table, 3.3 if len(view.factors) > 1 else 1.3)
        + _pixels(view, "tint")
        + p9.geom_point(data=points, color=INK, size=1.2, stroke=0)
        + p9.scale_fill_identity()
        + p9.facet_wrap("panel")
    )
    return Figure(
        plot,
        "A close-up in which each claim owns the area nearest to it, "
        "beside the same areas merged into clusters.",
    )


def rate_maps(view: ReportView) -> Figure | None:
    results, places = view.results, view.results.rate_map
    tables = {
        "expert": results.expert_bins,
        "unit": results.unit_bins,
        "article": results.article_bins,
        "tuned": results.bins,
    }
    if not view.individuals:
        # The outline of thin experience would trace single policies.
        places = places[(results.unit_bins["spells"] >= view.min_cell).to_numpy()[places["unit_row"]]]
    rates = {
        m: np.append(t["rate"].mask(view.undrawable(t)), np.nan)[places[f"{m}_row"]]
        for m, t in tables.items()
        if len(t)
    }
    known = np.concatenate([values[~np.isnan(values)] for values in rates.values()])
    if places[view.factors[:2]].nunique().min() < 2 or not known.any():
        return None
    rates |= {"nearest": places["nearest_rate"].to_numpy()} if view.individuals else {}
    order = [method for method in view.methods if method in rates]
    top = float(f"{max(np.quantile(known, 0.99), 1.5 * view.summary['rate']):.2g}")
    # Few distinct values keep the colouring fast.
    table = pd.concat(
        [
            places[view.factors].assign(
                method=m, rate=np.round(np.minimum(rates[m] / top, 1) ** 0.5, 2) ** 2 * top
            )
            for m in order
        ]
    )
    table["method"] = pd.Categorical(table["method"], order).rename_categories(
        lambda m: (
            view.methods[m].replace(" c", "\nc").replace(" b", "\nb")
            if len(view.factors) > 1
            else view.methods[m]
        )
    )
    facets: Any
    facets, height = p9.facet_wrap("method", nrow=1), 3.5
    if len(view.factors) == 1:
        facets, height = p9.facet_wrap("method", ncol=1), 1.1 + 0.5 * len(order)
    elif len(view.factors) == 3:
        third = view.factors[2]
        table["slice"] = pd.Categorical(table[third]).rename_categories(
            lambda value: f"{opening(FACTOR_NAMES[third])} {value:g}"
        )
        facets, height = p9.facet_grid("slice", "method"), 1.4 + 1.5 * table[third].nunique()
    plot = (
        _plane(view, table, height, legend_key_width=200, legend_key_height=9)
        + _pixels(view, "rate")
        + p9.scale_fill_cmap(
            "viridis",
            name="Claims a year",
            limits=(0, top),
            trans="sqrt" if top > 5 * view.summary["rate"] else "identity",
            na_value=WITHHELD_GREY,
            labels=plain_numbers,
        )
        + p9.guides(fill=p9.guide_colorbar(display="rectangles", nbin=80))
        + facets
    )
    return Figure(
        plot,
        "Maps of the claim rate on one colour scale, for "
        f"{listing(view.methods[method].lower() for method in order)}.",
        when(table["rate"].isna().any(), "Grey is withheld."),
    )
