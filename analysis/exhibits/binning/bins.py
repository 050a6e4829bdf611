"""The article's exhibits: the bins, their maps and profiles, how many, and which binning is best."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib.colors import to_hex, to_rgb

from analysis import statistics
from analysis.bins import choice, clusters, maps, tuning
from analysis.bins.choice import ARTICLE, EXPERT, FLAT, GRADUATED, NEAREST, TUNED, UNIT, Comparison
from analysis.bins.maps import Pictures
from analysis.exhibits import style
from analysis.exhibits.binning import shared
from analysis.exhibits.binning.rates import KINDS
from analysis.exhibits.binning.shared import AXIS_LABELS, FACTOR_NAMES, Shown, factor_list, in_panels, region
from analysis.exhibits.section import Section, constants_of
from analysis.exhibits.style import BLUE, GREY, INK, ORANGE, RED, footnote, look, plain_numbers, plain_years
from analysis.exhibits.table import Table
from analysis.exhibits.text import MONTHS, Said, Text, listing, opening, rate, sentences, spelled, when
from analysis.experience.study import BinningResults

section = Section()
# A scale turns logarithmic if the highest rate is this many times the usual one, or the lowest.
TOWERING, WIDE = 12, 60
MOST_MARKED, SMOOTH_POINTS = 4, 25
_TINTS = np.array([to_hex(0.7 + 0.3 * np.array(to_rgb(colour))) for colour in style.PALETTE[:11]])
_LINES = {"chosen": shared.BINS_LINE, "unit": "Unit bins"}
_AIDS = {"deviance_saved": "Held-out deviance saved", "spread": "Spread within bins"}
_AIDS |= {"distance": "Average distance (years)"}


@section.text("bins", of="bins")
def finding(bins: pd.DataFrame, view: Shown) -> Said:
    if len(bins) == 1:
        reason = "No split of the experience predicts held-out lives clearly better."
        return Text("One bin is enough.", "The study asks for one." if view.settings.bins == 1 else reason)
    weights = view.results.binned.weights
    active = [factor for factor in view.results.pictures.factors if weights[factor]]
    faded = factor_list(factor for factor in weights if factor not in active)
    stated = listing(f"{weights[factor]:g} for {FACTOR_NAMES[factor]}" for factor in active)
    ranked = bins.dropna(subset="rate").sort_values("rate")
    ends = [f"{rate(row['rate'])} ({region(view, row)})" for _, row in ranked.iterrows()]
    body = sentences(
        len(ends) > 1 and f"Their rates run from {ends[0]} to {ends[-1]}.",
        len(active) > 1 and f"Distance is weighted {stated}.",
        (faded and view.settings.weights is None)
        and f"Adding {faded} to the distance did not clearly improve the fit on held-out lives.",
    )
    return Text(f"The experience falls into {len(bins):,} bins, by {factor_list(active)}.", body)


@section.table("bins", "Bins", of="bins", page_rows=30)
def bins(table: Table, view: Shown) -> None:
    rows, place = table.rows, table.rows["rate"].rank(method="first")
    table.add("Bin", "bin", "whole")
    # Short, since three factors make a long name.
    places = pd.Series([region(view, row) for _, row in rows.iterrows()]).str.replace(" to ", "\N{EN DASH}")
    table.add("Where", places.replace({month: month[:3] for month in MONTHS}, regex=True).map(opening))
    shared.add_rates(table, "claims", "exposure", "rate", "lower", "upper", "credibility", "amount_rate")
    shared.add_keys(table, rows.filter(like="_rounded"))
    table.priority = "the highest and lowest rates", np.minimum(place, place.max() + 1 - place)


def _counts_tried(pictures: Pictures) -> pd.Series:
    """The number of bins in each panel of the picture of sensitivity."""
    rows = pictures.profiles[pictures.profiles["factor"] == pictures.factors[0]]
    return rows.groupby("kind")["bins"].first()[["half", "chosen", "double"]]


@section.facts("bins")
def bin_facts(results: BinningResults, view: Shown) -> dict[str, Any]:
    experts, spread = len(results.expert_bins), results.aids.set_index("bins")["spread"].dropna()
    *fewer, most = _counts_tried(results.pictures).unique()
    return constants_of(clusters, maps, tuning, statistics) | {
        "places": view.count(results.comparison.places, "distinct point"),
        "count": spelled(view.settings.bins or results.count.bins, "bin"),
        "count_is_set": bool(view.settings.bins),
        "several_factors": np.count_nonzero(list(results.binned.weights.values())) > 1,
        "main_factor": FACTOR_NAMES[results.pictures.factors[0]],
        "expert_count": when(experts, spelled(experts, "bin")),
        "spread": f"{spread.iloc[abs(spread.index - results.count.bins).argmin()]:.2f}",
        "spread_with_one": f"{spread.iloc[0]:.2f}",
        "distance_elbow": spelled(results.count.distance_elbow, "bin"),
        "counts_tried": [*fewer, view.count(most, "bin")],
    }


@section.figure("aids", of="aids")
def aids(rows: pd.DataFrame, view: Shown) -> p9.ggplot | None:
    if len(rows) < 3:
        return None
    points = rows.melt("bins", list(_AIDS)).dropna()
    points["variable"] = pd.Categorical(points["variable"].map(_AIDS), _AIDS.values())
    return (
        p9.ggplot(points, p9.aes("bins", "value"))
        + p9.geom_vline(xintercept=view.results.count.bins, color=RED, linetype="dashed")
        + p9.geom_line(color=INK)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_log10(
            breaks=[1, 3, 10, 30, 100, 300], labels=plain_numbers, name="Number of bins (log scale)"
        )
        + p9.scale_y_continuous(labels=plain_numbers, name="")
        + look(2.0)
    )


def _method_names(view: Shown) -> dict[str, str]:
    return {
        FLAT: "One flat rate",
        EXPERT: "Expert bins",
        UNIT: "Unit bins",
        NEAREST: "Nearest-claim cells",
        ARTICLE: "Equal-weight clusters",
        TUNED: "Clusters as set" if view.settings.bins and view.settings.weights else "Tuned clusters",
        GRADUATED: "The graduated rate",
    }


@section.text("methods", of="comparison")
def winner(found: Comparison, view: Shown) -> Said:
    names = _method_names(view)
    lead = f"{names[TUNED]} predict better than the other bins."
    if found.winner != TUNED:
        plainer = f"{names[found.winner]} predict{when(found.winner == FLAT, 's')} as well as {names[TUNED]}"
        lead = f"The plainer method wins: {plainer.lower()}."
    better = when(found.graduation_wins, " The graduated rate drawn through them does better still.")
    return Text(lead, f"That is on held-out lives.{better}")


@section.table("league", "Methods compared", of="league")
def league(table: Table, view: Shown) -> None:
    found, names = view.results.comparison, _method_names(view)
    rows = (
        found.evenness.merge(found.league, on="method", how="outer").set_index("method").filter(names, axis=0)
    )
    table.rows, table.shaded = rows.assign(withheld=False), rows.index == found.winner
    table.add("Method", rows.index.map(names))
    table.add("Bins", rows["size"].mask(rows.index == NEAREST, found.places), "whole")
    table.add("Deviance saved", "deviance_saved", "whole")
    table.add("Variation in claims", "claims_variation", "whole percent")
    table.add("Variation in exposure", "exposure_variation", "whole percent")
    table.add(f"Bins with under {choice.THIN_BIN} claims", "share_thin", "whole percent")
    if view.results.periods and "calendar" not in view.settings.factors:
        table.note = "Only the graduated rate sees calendar time."


def _steps(pictures: Pictures, factors: list[str], kinds: dict[str, str]) -> pd.DataFrame:
    rows = in_panels(pictures.profiles, "factor", factors)
    rows = rows[rows["kind"].isin(kinds) & ~(rows["to"] <= rows["from"])]
    # A line breaks where a bin has no rate.
    starts = (rows[["factor", "kind"]] != rows[["factor", "kind"]].shift()).any(axis=1) | rows["rate"].isna()
    kind = pd.Categorical(rows["kind"].map(kinds), list(dict.fromkeys(kinds.values())))
    return shared.as_steps(rows.assign(kind=kind, run=starts.cumsum()).dropna(subset="rate"))


def _is_towering(rates: pd.Series) -> bool:
    return bool(rates.max() > TOWERING * rates.median() > 0 or rates.max() > WIDE * rates.min() > 0)


def _axes(steps: pd.DataFrame, label: str, logarithmic: bool) -> p9.ggplot:
    plot = p9.ggplot(steps[steps["rate"] > 0] if logarithmic else steps, p9.aes("x", "rate"))
    return (
        plot
        + p9.scale_x_continuous(labels=plain_years, name=label)
        + style.rate_axis("Claims a year", logarithmic)
    )


def _curve(view: Shown, factor: str) -> pd.DataFrame:
    """With nothing sharp to show, narrow cells are averaged: their mix of policies would pass for shape."""
    found = view.results.standouts
    points = found.curves[(found.curves["factor"] == factor) & (found.curves["graduated"] > 0)]
    points = points[["at", "graduated"]].set_axis(["x", "rate"], axis=1)
    if len(points) > SMOOTH_POINTS and factor not in {*found.candidates["factor"], *found.steps["factor"]}:
        points = points.groupby(pd.cut(points["x"], SMOOTH_POINTS, labels=False)).mean()
    return points.assign(factor=factor, kind="Graduated")


def _marks(view: Shown, factors: list[str], top: float) -> p9.geom_point | None:
    """A pointer over each feature, up for a spike and down for a dip. One that recurs has no single place."""
    rows = in_panels(view.results.features, "factor", factors)
    rows = rows[~rows["recurs"].astype(bool)][:MOST_MARKED]
    middles = [(row[f"{row['factor']}_from"] + row[f"{row['factor']}_to"]) / 2 for _, row in rows.iterrows()]
    marks = rows.assign(x=middles, rate=top, name=rows["direction"].map(KINDS).map(opening)).dropna(
        subset="x"
    )
    return p9.geom_point(p9.aes(shape="name"), marks, color=RED, fill=RED, size=2) if len(marks) else None


def _profile(pictures: Pictures, view: Shown, factors: list[str], height: float) -> p9.ggplot | None:
    steps = _steps(pictures, factors, _LINES)
    if (chosen := steps[steps["kind"] == _LINES["chosen"]]).empty:
        return None
    curve = in_panels(pd.concat(_curve(view, factor) for factor in factors), "factor", factors)
    top = pd.concat([chosen["upper"], steps["rate"], curve["rate"]]).max()
    logarithmic, interval = (
        _is_towering(chosen["rate"]),
        p9.aes(xmin="from", xmax="to", ymin="lower", ymax="upper"),
    )
    return (
        _axes(steps, when(len(factors) == 1, AXIS_LABELS[factors[0]]), logarithmic)
        + p9.geom_rect(interval, chosen[chosen["lower"] > 0][::2], fill=BLUE, alpha=0.16)
        + p9.geom_path(p9.aes(color="kind", group="run"), size=0.6)
        + (p9.geom_path(p9.aes(color="kind"), curve, size=0.5) if len(curve) > len(factors) else None)
        + _marks(view, factors, top * (1.5 if logarithmic else 1.06))
        + p9.scale_color_manual(dict(zip([*_LINES.values(), "Graduated"], [BLUE, ORANGE, INK])), name=" ")
        + p9.scale_shape_manual({"Spike": "^", "Dip": "v"}, name="  ")
        + (p9.facet_wrap("panel", scales="free") if len(factors) > 1 else None)
        + look(height, legend_position="top", legend_box="horizontal", legend_box_spacing=0.015)
    )


@section.figure("profile", of="pictures")
def profile(pictures: Pictures, view: Shown) -> p9.ggplot | None:
    return _profile(pictures, view, pictures.factors[:1], 2.4)


@section.figure("other-profiles", of="pictures")
def other_profiles(pictures: Pictures, view: Shown) -> p9.ggplot | None:
    """With a basis, page one has another picture, so the main factor is here too."""
    factors = list(pictures.profiles["factor"].unique())
    return _profile(pictures, view, factors if view.results.basis else factors[1:], 2.2)


@section.figure("sensitivity", of="pictures")
def sensitivity(pictures: Pictures, view: Shown) -> p9.ggplot | None:
    factor, names = pictures.factors[0], _counts_tried(pictures).map(lambda count: view.count(count, "bin"))
    if (steps := _steps(pictures, [factor], names.to_dict())).empty:
        return None
    return (
        _axes(steps, AXIS_LABELS[factor], _is_towering(steps["rate"]))
        + p9.geom_path(p9.aes(group="run"), color=BLUE, size=0.5)
        + p9.facet_wrap("kind", nrow=1)
        + look(1.8, panel_spacing=0.025)
    )


def _placed(rows: pd.DataFrame, factors: list[str], prefix: str = "") -> pd.DataFrame:
    """The first two factors are a map's axes, and one alone is a strip."""
    return rows.assign(x=rows[prefix + factors[0]], y=rows[prefix + factors[1]] if factors[1:] else 0.5)


def _map(rows: pd.DataFrame, factors: list[str], height: float, **theme: Any) -> p9.ggplot:
    theme |= {"panel_grid_major": p9.element_blank(), "panel_spacing": 0.03, "plot_margin_right": 0.025}
    return (
        p9.ggplot(_placed(rows, factors), p9.aes("x", "y"))
        + p9.scale_x_continuous(labels=plain_years, expand=(0, 0), name=AXIS_LABELS[factors[0]])
        + p9.scale_y_continuous(labels=plain_years, expand=(0, 0), breaks=True if factors[1:] else [])
        + p9.ylab(AXIS_LABELS[factors[1]] if factors[1:] else "")
        + look(height, **theme)
    )


def _pixels(factors: list[str], fill: str) -> p9.geom_raster | p9.geom_tile:
    if len(factors) > 1:
        return p9.geom_raster(p9.aes(fill=fill), interpolation="none")
    return p9.geom_tile(p9.aes(fill=fill), height=1, raster=True)


def _colour_bar(name: str, values: pd.Series, view: Shown, **scale: Any) -> list[Any]:
    """Darker is always more."""
    return [
        p9.scale_fill_cmap(
            "viridis_r", name=name, na_value=style.WITHHELD_GREY, labels=plain_numbers, **scale
        ),
        p9.guides(fill=p9.guide_colorbar(display="rectangles", nbin=80)),
        footnote(values.hasnans and f"Grey has fewer than {view.min_cell} claims, or none."),
    ]


def _veiled(cells: pd.DataFrame, name: str, view: Shown) -> pd.Series:
    """A map that told no claims from a few would place single deaths."""
    return cells[name].mask((cells["claims"] == 0) & (view.min_cell > 1))


@section.figure("claims", of="pictures")
def claims(pictures: Pictures, view: Shown) -> p9.ggplot | None:
    factors, points = pictures.factors[:2], pictures.claim_points
    ranges: list[Any] = [tuple(pictures.ranges[factor]) for factor in factors]
    height = 2.7 if factors[1:] else 1.5
    if points.empty:
        cells = pictures.claim_density.dropna(subset="spells")
        if (counts := _veiled(cells, "claims", view)).isna().all():
            return None
        legend = {"legend_position": "right", "legend_key_height": 33 * height, "legend_key_width": 9}
        plot = _map(cells.assign(claims=counts), factors, height, **legend) + p9.coord_cartesian(*ranges)
        return (
            plot
            + p9.geom_tile(p9.aes(fill="claims"), color="white", size=0.2)
            + _colour_bar("Claims", counts, view)
        )
    lines = [np.arange(np.ceil(low), high + 0.01) for low, high in ranges]
    scatter = p9.position_jitter(width=0, height=0.45 * (len(factors) == 1), random_state=1)
    return (
        _map(points, factors, height)
        + p9.geom_vline(xintercept=lines[0], color=GREY, size=0.3)
        + (p9.geom_hline(yintercept=lines[1], color="#c5ccd3", size=0.2) if factors[1:] else None)
        + p9.geom_point(position=scatter, color=BLUE, size=1.3, stroke=0, alpha=0.75, raster=True)
        + p9.coord_cartesian(*ranges)
        + footnote(len(points) < view.results.totals.claims - 2 and f"A sample of {len(points):,} is drawn.")
    )


@section.figure("cells", of="cell_map")
def cells(rows: pd.DataFrame, view: Shown) -> p9.ggplot:
    factors = view.results.pictures.factors
    panels = {"Each claim’s nearest-claim cell": "site", "Cells merged into clusters": "bin"}
    rows = pd.concat(
        rows.assign(panel=panel, tint=_TINTS[pd.factorize(rows[column])[0] % len(_TINTS)])
        for panel, column in panels.items()
    ).astype({"panel": pd.CategoricalDtype(list(panels))})
    window, points = (
        _placed(rows, factors),
        _placed(rows.drop_duplicates(["panel", "site"]), factors, "claim_"),
    )
    for axis in "xy":
        points = points[points[axis].between(window[axis].min(), window[axis].max())]
    return (
        _map(rows, factors, 2.9 if factors[1:] else 1.3)
        + _pixels(factors, "tint")
        + p9.geom_point(data=points, color=INK, size=1.2, stroke=0)
        + p9.scale_fill_identity()
        + p9.facet_wrap("panel")
    )


def _mapped_rates(results: BinningResults, view: Shown) -> dict[str, np.ndarray]:
    """Each method's rate at every place of the raster."""
    tables = {EXPERT: results.expert_bins, UNIT: results.unit_bins, ARTICLE: results.article_bins}
    return {
        method: np.append(_veiled(bins, "rate", view), np.nan)[results.rate_map[f"{method}_row"]]
        for method, bins in (tables | {TUNED: results.bins}).items()
        if len(bins)
    }


@section.figure("rate-maps")
def rate_maps(results: BinningResults, view: Shown) -> p9.ggplot | None:
    factors, overall, rates = results.pictures.factors, results.totals.rate, _mapped_rates(results, view)
    places, known = results.rate_map[factors], np.concatenate(list(rates.values()))
    if places[factors[:2]].nunique().min() < 2 or not (known > 0).any():
        return None
    if len(results.nearest_map):
        rates[NEAREST] = results.nearest_map["rate"].to_numpy()
    names = {method: name for method, name in _method_names(view).items() if method in rates}
    top = float(f"{max(np.nanquantile(known, 0.99), 1.5 * overall):.2g}")
    rows = pd.concat(places.assign(method=method, rate=rates[method]) for method in names)
    # Few distinct values keep the colouring fast.
    rows["rate"] = np.round(np.minimum(rows["rate"] / top, 1) ** 0.5, 2) ** 2 * top
    titles = style.wrapped(names.values(), 13 if factors[1:] else 40)
    rows["method"] = pd.Categorical(rows["method"], list(names)).rename_categories(titles)
    facets: Any = p9.facet_wrap("method", ncol=len(names) if factors[1:] else 1)
    height = 3.2 if factors[1:] else 1.1 + 0.5 * len(names)
    if len(factors) == 3:
        rows["slice"] = pd.Categorical(rows[factors[2]]).rename_categories(
            lambda at: f"Mid-{at // 1:.0f}" if factors[2] == "calendar" else f"{opening(factors[2])} {at:g}"
        )
        facets, height = p9.facet_grid("slice", "method"), 1.2 + 1.1 * rows["slice"].nunique()
    scale = {"limits": (0, top), "trans": "sqrt" if top > 5 * overall else "identity"}
    plot = _map(rows, factors, height, legend_key_width=200, legend_key_height=9) + _pixels(factors, "rate")
    return plot + facets + _colour_bar("Claims a year", rows["rate"], view, **scale)
