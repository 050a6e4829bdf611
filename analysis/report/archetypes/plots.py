"""The archetype report's plots."""

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.report.archetypes.view import ReportView
from analysis.report.style import GREY, INK, PALETTE, RED, WITHHELD_GREY, Figure, look, plain_numbers, wrapped
from analysis.report.text import listing, when

_RADAR_SPOKES, _FEWEST_TILES = 14, 4


def _colours(view: ReportView, aesthetic: str = "color", size: float = 0) -> list:
    """An archetype keeps its colour in every picture."""
    scale = p9.scale_color_manual if aesthetic == "color" else p9.scale_fill_manual
    colours = dict(zip(view.names, PALETTE)) | {"No cover": GREY, "Withheld": WITHHELD_GREY}
    legend = p9.guide_legend(
        ncol=3 if max(map(len, view.names)) > 20 else 5,
        byrow=True,
        override_aes={"alpha": 1} | ({"size": size} if size else {}),
    )
    return [scale(values=colours, name=" "), p9.guides(**{aesthetic: legend})]


def _shown(view: ReportView, table: pd.DataFrame) -> pd.DataFrame:
    table = table[table["archetype"].isin(view.shown["archetype"])]
    return table.assign(archetype=pd.Categorical(table["archetype"], view.shown["archetype"]))


def _stacked_shares(view: ReportView, shares: pd.DataFrame, hidden: np.ndarray, height: float) -> p9.ggplot:
    """A bar for each row of `shares`, split by its columns."""
    shares = (
        shares.mask(hidden, 0)
        .assign(Withheld=shares.where(hidden, 0).sum(axis=1))
        .rename_axis(index="bar", columns=None)
    )
    table = shares.melt(var_name="part", ignore_index=False).reset_index().query("value > 0")
    table["part"] = pd.Categorical(table["part"], shares.columns).remove_unused_categories()
    return (
        p9.ggplot(table, p9.aes("bar", "value", fill="part"))
        + p9.geom_col(position=p9.position_stack(reverse=True), width=0.75, color="white", size=0.3)
        + p9.scale_x_discrete(limits=list(shares.index)[::-1], labels=lambda names: wrapped(names, 28))
        + p9.scale_y_continuous(labels=lambda values: [f"{share:.0%}" for share in values], expand=(0.02, 0))
        + _colours(view, "fill")
        + p9.coord_flip()
        + look(height + 0.16 * (len(view.names) // 4))
    )


def shares(view: ReportView) -> Figure | None:
    if view.shown.empty:
        return None
    table = view.clusters.set_index("archetype")[["member_share", "cost_share"]].set_axis(
        ["Members", f"Cost in {view.year}"], axis=1
    )
    plot = _stacked_shares(view, table.T, np.tile(view.hidden, (2, 1)), 1.2) + p9.theme(
        axis_title=p9.element_blank()
    )
    return Figure(
        plot, f"Two stacked bars: each archetype’s share of the members, and of the cost in {view.year}."
    )


def elbow(view: ReportView) -> Figure:
    panels = {"inertia": "Inertia (lower is tighter)", "silhouette": "Silhouette (higher is cleaner)"}
    first = pd.DataFrame({"k": [1], "inertia": [view.summary["total_inertia"]]})
    table = pd.concat([first, view.results.k_selection]).rename(columns=panels).melt("k").dropna()
    plot = (
        p9.ggplot(table, p9.aes("k", "value"))
        + p9.geom_line(color=GREY)
        + p9.geom_point(color=INK, size=1.4)
        + p9.geom_point(data=table[table["k"] == view.summary["k"]], color=RED, size=3.5)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_continuous(breaks=sorted(set(table["k"])))
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="Number of groups", y="")
        + look(2.3)
    )
    return Figure(
        plot,
        f"Inertia and silhouette by number of groups. The elbow is at {view.summary['elbow_k']} and the "
        f"silhouette peaks at {view.summary['silhouette_k']}.",
    )


def heatmap(view: ReportView) -> Figure | None:
    table = _shown(view, view.centres)
    if table.empty:
        return None
    features, groups = list(table["feature"].unique()), len(view.shown)
    table = table.assign(
        feature=pd.Categorical(table["feature"], features[::-1]),
        label=[f"{z:+z.1f}".replace("-", "\N{MINUS SIGN}").replace("+0.0", "0.0") for z in table["z"]],
        ink=np.where(table["z"].abs() > 1.65, "white", INK),
    )
    plot = (
        p9.ggplot(table, p9.aes("archetype", "feature"))
        + p9.geom_tile(p9.aes(fill="z.clip(-2.5, 2.5)"), color="white", size=1)
        + p9.geom_text(p9.aes(label="label", color="ink"), size=8 if groups < 12 else 6)
        + p9.scale_color_identity()
        + p9.scale_fill_gradient2(
            low="#2166ac", mid="#f7f7f7", high="#b2182b", limits=(-2.5, 2.5), guide=None
        )
        + p9.scale_x_discrete(labels=lambda names: wrapped(names, 15 if groups == 5 else 22))
        + p9.scale_y_discrete(labels=lambda names: [f"{name:.32}" for name in names])
        + p9.labs(x="", y="")
        + look(
            min(0.6 + 0.8 * (groups > 5) + 0.21 * len(features), 8.5),
            panel_grid_major=p9.element_blank(),
            axis_text_x=p9.element_text(rotation=90 * (groups > 5)),
        )
    )
    top = table.loc[table["z"].idxmax()]
    return Figure(
        plot,
        "Heatmap of each archetype’s features, in standard deviations from the mean. "
        f"The highest is {top.feature} for {top.archetype}.",
    )


def radar(view: ReportView) -> Figure | None:
    table = _shown(view, view.centres)
    if table.empty:
        return None
    reach = table.groupby("feature", sort=False)["z"].agg(np.ptp)
    features = [name for name in reach.index if name in reach.nlargest(_RADAR_SPOKES).index]
    angles = pd.Series(np.pi / 2 - 2 * np.pi * np.arange(len(features)) / len(features), features)
    table = table[table["feature"].isin(features)]
    low, high = np.floor(min(table["z"].min(), 0) - 0.4), np.ceil(max(table["z"].max(), 1))

    def project(frame: pd.DataFrame) -> pd.DataFrame:
        radius, angle = (frame["z"] - low) / (high - low), angles[frame["feature"]].to_numpy()
        return frame.assign(x=radius * np.cos(angle), y=radius * np.sin(angle))

    levels = [z for z in np.arange(low + 1, high + 1) if z == high or z % np.ceil((high - low) / 5) == 0]
    rings = project(pd.DataFrame([(z, name) for z in levels for name in features], columns=["z", "feature"]))
    tips = rings[rings["z"] == high].assign(label=wrapped(features, 20))
    tips["side"] = np.select([tips["x"] > 0.1, tips["x"] < -0.1], ["left", "right"], "center")
    plot = (
        p9.ggplot(project(table), p9.aes("x", "y"))
        + p9.geom_polygon(p9.aes(group="z"), rings, fill=None, color="#d5dbe1", size=0.3)
        + p9.geom_segment(p9.aes(xend=0, yend=0), tips, color="#d5dbe1", size=0.3)
        + p9.geom_polygon(data=rings[rings["z"] == 0], fill=None, color=GREY, linetype="dashed", size=0.5)
        + p9.geom_polygon(p9.aes(color="archetype"), fill=None, size=0.9)
        + p9.geom_text(p9.aes("1.06 * x", "1.11 * y", label="label", ha="side"), tips, size=7.5, color=INK)
        + p9.geom_text(
            p9.aes(label="z"),
            rings[rings["feature"] == features[0]],
            format_string="{:+.0f}",
            size=6,
            color=GREY,
            ha="left",
            va="top",
            nudge_x=0.01,
        )
        + _colours(view)
        + p9.coord_fixed(xlim=(-2.2, 2.2), ylim=(-1.15, 1.15))
        + look(
            3.3,
            axis_text=p9.element_blank(),
            axis_title=p9.element_blank(),
            panel_grid_major=p9.element_blank(),
        )
    )
    return Figure(plot, f"Radar chart of {listing(view.shown['archetype'])} across {len(features)} features.")


def components(view: ReportView) -> Figure | None:
    if view.shown.empty:
        return None
    marks: list
    if view.individuals:
        marks = [
            p9.geom_point(
                p9.aes(fill="archetype"),
                _shown(view, view.results.components),
                size=1.1,
                stroke=0,
                alpha=0.55,
                raster=True,
            )
        ]
    else:
        cells = _shown(view, view.results.component_density)
        cells = cells[~view.small(cells["members"])]
        if len(cells) < _FEWEST_TILES:
            return None
        marks = [
            p9.geom_tile(p9.aes(fill="archetype", alpha="members", width="width", height="height"), cells),
            p9.scale_alpha_continuous(range=(0.25, 1), trans="sqrt"),
            p9.guides(alpha=False),
        ]
    first, second = view.summary["variance_explained"]
    plot = (
        p9.ggplot(view.shown, p9.aes("first", "second"))
        + marks
        + p9.geom_point(
            p9.aes("first_component", "second_component"), shape="x", size=3.5, stroke=1.2, color=INK
        )
        + _colours(view, "fill", 3.5 if view.individuals else 0)
        + p9.labs(x=f"First component ({first:.0%} of variance)", y=f"Second component ({second:.0%})")
        + look(3.1)
    )
    return Figure(
        plot,
        f"{'Members' if view.individuals else 'The density of members'} on the first two principal "
        "components, coloured by archetype.",
        when(
            not view.individuals,
            "A tile takes the colour of its commonest archetype, and is darker with more members. "
            f"Tiles with under {view.min_cell} are left out.",
        ),
    )


def drift(view: ReportView) -> Figure | None:
    if not view.whole_years or view.priced_twice.empty:
        return None
    table = _shown(view, view.priced_twice)
    points = table.melt(["archetype"], ["this_relativity", "relativity"])
    points["year"] = np.where(points["variable"] == "relativity", 1, 0)
    plot = (
        p9.ggplot(points, p9.aes("year", "value", color="archetype"))
        + p9.geom_hline(yintercept=1, color=GREY, linetype="dashed")
        + p9.geom_line(size=1)
        + p9.geom_linerange(
            p9.aes(x=1, ymin="lower", ymax="upper", color="archetype"),
            table,
            inherit_aes=False,
            size=0.6,
            show_legend=False,
        )
        + p9.geom_point(size=2.2)
        + _colours(view)
        + p9.scale_x_continuous(breaks=[0, 1], labels=[str(view.year), str(view.year + 1)], expand=(0.2, 0))
        + p9.expand_limits(y=0)
        + p9.labs(x="", y="Cost over the book’s average")
        + look(2.7)
    )
    top = table.iloc[-1]
    return Figure(
        plot,
        "Each archetype’s cost relative to the book in both years. "
        f"{top.archetype} goes from {top.this_relativity:.1f} to {top.relativity:.1f} times the average.",
    )


def transitions(view: ReportView) -> Figure | None:
    if not view.whole_years or view.shown.empty:
        return None
    counts, hidden = view.counts(view.results.transitions, "next_archetype")
    rows = counts.div(counts.sum(axis=1), axis=0)[~view.hidden]
    plot = _stacked_shares(view, rows, hidden[~view.hidden], 1.0 + 0.34 * len(rows))
    plot += p9.labs(x=f"In {view.year}", y=f"Share in each archetype in {view.year + 1}")
    return Figure(
        plot, f"Stacked bars of the archetype that each group’s members were in during {view.year + 1}."
    )
