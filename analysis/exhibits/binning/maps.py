"""Maps of the claims and the bins. The first two factors are the axes, and one alone is a strip."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib.colors import to_hex, to_rgb

from analysis.bins.choice import ARTICLE, EXPERT, NEAREST, TUNED, UNIT
from analysis.bins.maps import Pictures
from analysis.exhibits.binning.bins import method_names
from analysis.exhibits.binning.earlier import Section
from analysis.exhibits.binning.words import AXIS_LABELS, FACTOR_NAMES, BinningView
from analysis.exhibits.style import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    WITHHELD_GREY,
    footnote,
    look,
    plain_numbers,
    plain_years,
    wrapped,
)
from analysis.exhibits.text import Text, opening, when

section = Section("pictures")
TINTS = np.array([to_hex(0.7 + 0.3 * np.array(to_rgb(colour))) for colour in PALETTE[:11]])


def placed(table: pd.DataFrame, factors: list[str], prefix: str = "") -> pd.DataFrame:
    x, *rest = factors
    return table.assign(x=table[prefix + x], y=table[prefix + rest[0]] if rest else 0.5)


def plane(table: pd.DataFrame, factors: list[str], height: float, **theme: object) -> p9.ggplot:
    x, *rest = factors
    theme |= {} if rest else {"axis_text_y": p9.element_blank()}
    return (
        p9.ggplot(placed(table, factors), p9.aes("x", "y"))
        + p9.scale_x_continuous(labels=plain_years, expand=(0, 0))
        + p9.scale_y_continuous(labels=plain_years, expand=(0, 0))
        + p9.labs(x=AXIS_LABELS[x], y=AXIS_LABELS[rest[0]] if rest else "")
        + look(
            height, panel_grid_major=p9.element_blank(), panel_spacing=0.03, plot_margin_right=0.025, **theme
        )
    )


def pixels(factors: list[str], fill: str) -> p9.geom_raster | p9.geom_tile:
    if len(factors) > 1:
        return p9.geom_raster(p9.aes(fill=fill), interpolation="none")
    return p9.geom_tile(p9.aes(fill=fill), height=1, raster=True)


def colour_bar(name: str, **scale: Any) -> list[Any]:
    """Darker is always more."""
    return [
        p9.scale_fill_cmap("viridis_r", name=name, na_value=WITHHELD_GREY, labels=plain_numbers, **scale),
        p9.guides(fill=p9.guide_colorbar(display="rectangles", nbin=80)),
    ]


def _veiled(cells: pd.DataFrame, view: BinningView) -> pd.DataFrame:
    """A map that told no claims from a few would place single deaths."""
    none = (cells["claims"] == 0) & (view.min_cell > 1)
    return cells.assign(**{name: cells[name].mask(none) for name in ("claims", "rate") if name in cells})


@section.text("construction")
def finding(pictures: Pictures, view: BinningView) -> list[Text]:
    return [Text(f"The claims sit at {view.count(view.results.comparison.places, 'distinct point')}.")]


@section.figure("claims")
def claims(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    factors, points = pictures.factors[:2], pictures.claim_points
    ranges, height = [pictures.ranges[factor] for factor in factors], 2.7 if len(factors) > 1 else 1.5
    limits: dict[str, Any] = dict(zip(("xlim", "ylim"), map(tuple, ranges)))
    if points.empty:
        if (cells := _veiled(pictures.claim_density, view).dropna(subset="spells"))["claims"].isna().all():
            return None
        plot = plane(
            cells, factors, height, legend_position="right", legend_key_height=33 * height, legend_key_width=9
        )
        plot += p9.geom_tile(p9.aes(fill="claims"), color="white", size=0.2)
        note = when(cells["claims"].isna().any(), f"Grey has fewer than {view.min_cell} claims, or none.")
        return plot + colour_bar("Claims") + p9.coord_cartesian(**limits) + footnote(note)
    lines = [np.arange(np.ceil(low), high + 0.01) for low, high in ranges]
    scatter = p9.position_jitter(width=0, height=0.45 * (len(factors) == 1), random_state=1)
    plot = (
        plane(points, factors, height)
        + p9.geom_vline(xintercept=lines[0], color=GREY, size=0.3)
        + (p9.geom_hline(yintercept=lines[1], color="#c5ccd3", size=0.2) if len(factors) > 1 else None)
        + p9.geom_point(position=scatter, color=BLUE, size=1.3, stroke=0, alpha=0.75, raster=True)
        + p9.coord_cartesian(**limits)
    )
    note = when(len(points) < view.results.totals.claims - 2, f"A sample of {len(points):,} is drawn.")
    return plot + footnote(note)


@section.figure("cells")
def cells(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    if (table := pictures.cell_map).empty:
        return None
    panels, factors = (
        {"Each claim’s nearest-claim cell": "site", "Cells merged into clusters": "bin"},
        pictures.factors,
    )
    table = pd.concat(
        table.assign(panel=panel, tint=TINTS[pd.factorize(table[column])[0] % len(TINTS)])
        for panel, column in panels.items()
    ).astype({"panel": pd.CategoricalDtype(list(panels))})
    window, points = (
        placed(table, factors),
        placed(table.drop_duplicates(["panel", "site"]), factors, "claim_"),
    )
    for axis in "xy":
        points = points[points[axis].between(window[axis].min(), window[axis].max())]
    return (
        plane(table, factors, 2.9 if len(factors) > 1 else 1.3)
        + pixels(factors, "tint")
        + p9.geom_point(data=points, color=INK, size=1.2, stroke=0)
        + p9.scale_fill_identity()
        + p9.facet_wrap("panel")
    )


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
        m: np.append(_veiled(t, view)["rate"], np.nan)[pictures.rate_map[f"{m}_row"]]
        for m, t in tables.items()
        if len(t)
    }
    return rates | ({NEAREST: pictures.nearest_map["rate"].to_numpy()} if len(pictures.nearest_map) else {})


@section.figure("rate-maps")
def rate_maps(pictures: Pictures, view: BinningView) -> p9.ggplot | None:
    factors, overall, rates = view.results.pictures.factors, view.results.totals.rate, _mapped_rates(view)
    places, known = view.results.rate_map[factors], np.concatenate([rates[m] for m in rates if m != NEAREST])
    if places[factors[:2]].nunique().min() < 2 or not (known > 0).any():
        return None
    names = {method: name for method, name in method_names(view).items() if method in rates}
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
    return plot + footnote(
        when(table["rate"].isna().any(), f"Grey has fewer than {view.min_cell} claims, or none.")
    )
