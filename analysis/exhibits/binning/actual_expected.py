"""Actual against expected in every view: one chart and one table."""

import re
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.binning.actual_expected import BY, EXPERT, FACTOR, JUDGED, SIZE, WHOLE
from analysis.binning.basis import BasisFit
from analysis.binning.periods import left_out
from analysis.exhibits.binning.words import BOUNDS, BinningView, band, band_keys, ratio_axis, ratio_columns
from analysis.exhibits.section import Section
from analysis.exhibits.style import BLUE, GREY, INK, ORANGE, Figure, look
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import listing, opening, sentences, when

section = Section("basis")
MOST_PANELS, MOST_LEVELS = 6, 10
_NAMES = {"calendar": "calendar year", SIZE: "size of policy", "issue_age": "age at issue"}


def view_name(name: str) -> str:
    return _NAMES.get(name, name.replace("_", " "))


def labelled(fit: BasisFit, view: BinningView) -> pd.DataFrame:
    """The rows of each view, with its `title` and their `level` in words."""
    rows = fit.actual_expected[fit.actual_expected["kind"] != WHOLE]
    levels = [
        row["label"] if row["kind"] == BY else band(row["from"], row["to"], row["view"], view.study.currency)
        for _, row in rows.iterrows()
    ]
    titles = rows["view"].map(view_name).map(opening) + np.where(
        rows["kind"] == EXPERT, ", expert’s bands", ""
    )
    return rows.assign(title=titles, level=levels)


def _short(level: str) -> str:
    level = re.sub(r",000\b", "k", re.sub(r",000,000\b(?!,)", "m", level))
    return opening(level if len(level) < 19 else f"{level[:17]}…")


def _drawn(fit: BasisFit, view: BinningView) -> pd.DataFrame:
    """The views that miss come first. Of a factor with many levels, the largest and those that miss."""
    rows = labelled(fit, view).query(f"kind != '{EXPERT}' and ratio >= 0")
    rank = rows.sort_values(["misfit", "expected"], ascending=False).groupby("title").cumcount()
    rows = rows[(rows["kind"] != BY) | (rank.sort_index() < MOST_LEVELS)]
    rows = rows[rows.groupby("title")["level"].transform("size") > 1]
    first = rows["view"].map(lambda name: [*fit.missed_in, name].index(name))
    titles = rows["title"][first.sort_values(kind="stable").index].unique()[:MOST_PANELS]
    rows = rows[rows["title"].isin(titles)]
    return rows.assign(title=pd.Categorical(rows["title"], titles), row=[f"{at:06}" for at in rows.index])


@section.figure("actual-expected")
def chart(fit: BasisFit, view: BinningView) -> Figure | None:
    if (rows := _drawn(fit, view)).empty:
        return None
    by_amount = rows.assign(**{name: rows[f"amount_{name}"] for name in ("ratio", "lower", "upper")})
    points = pd.concat([rows.assign(by="By count"), by_amount.assign(by="By amount")]).dropna(subset="ratio")
    points["by"] = pd.Categorical(points["by"], ["By amount", "By count"]).remove_unused_categories()
    names = {row: _short(level) for row, level in zip(rows["row"], rows["level"])}
    points["row"] = pd.Categorical(points["row"], list(names)[::-1])
    panels, level = rows["title"].nunique(), fit.whole(JUDGED)["ratio"]
    across = 2 if panels == 4 else min(panels, 3)
    height = 0.8 + np.ceil(panels / across) * (0.45 + 0.15 * rows.groupby("title").size().max())
    plot = (
        p9.ggplot(points, p9.aes("row", "ratio", ymin="lower", ymax="upper", color="by"))
        + p9.geom_hline(yintercept=1, color=GREY, size=0.4)
        + p9.geom_hline(yintercept=level, color=INK, size=0.4, linetype="dashed")
        + p9.geom_pointrange(position=p9.position_dodge(0.6), size=0.5, fatten=2)
        + p9.scale_color_manual(
            values={"By count": BLUE, "By amount": ORANGE}, breaks=lambda by: by[::-1], name=" "
        )
        + p9.scale_x_discrete(labels=lambda shown: [names[row] for row in shown])
        + p9.scale_y_continuous(**ratio_axis(points, 3))
        + p9.facet_wrap("title", ncol=across, scales="free_y")
        + p9.coord_flip()
        + p9.labs(x="", y="Actual over expected, with 95% interval")
        + look(height, legend_position="top", panel_spacing=0.025)
    )
    note = sentences(
        "The dashed line is the overall level.",
        left_out(view.results.periods) and "Only the calendar years count the periods left out.",
    )
    return Figure(plot, f"Actual over expected by {listing(rows['title'].cat.categories).lower()}.", note)


@section.table("views")
def by_view(fit: BasisFit, view: BinningView) -> Table | None:
    rows = labelled(fit, view).query(f"kind != '{EXPERT}' and ratio >= 0")
    ratios = rows[rows.duplicated("title", keep=False)].groupby("title", sort=False)["ratio"]
    if not len(ratios):
        return None
    lowest, highest = rows.loc[ratios.idxmin()], rows.loc[ratios.idxmax()]
    misses = lowest["view"].isin(fit.missed_in).to_numpy()
    dated = (lowest["view"] == "calendar").to_numpy()
    columns = [
        Column("View", lowest["title"]),
        Column("Lowest ratio", [_with_interval(row) for row in lowest.itertuples()], only="page"),
        Column("Highest ratio", [_with_interval(row) for row in highest.itertuples()], only="page"),
        Column("Lowest at", lowest["level"], only="workbook"),
        Column("Lowest", lowest["ratio"], "whole percent", only="workbook"),
        Column("Highest at", highest["level"], only="workbook"),
        Column("Highest", highest["ratio"], "whole percent", only="workbook"),
        Column("Shape", np.select([dated & misses, dated, misses], ["Drifts", "No drift", "Misses"], "Fits")),
    ]
    note = "By count, with 95% intervals. A view misses if it departs beyond chance, by enough to matter."
    first = "the views that miss, then the rest", np.lexsort([~misses]).argsort()
    return Table(
        "Actual against expected, in brief",
        columns,
        note,
        [(int(row), len(columns) - 1) for row in np.flatnonzero(misses)],
        8,
        first,
    )


def _with_interval(row: Any) -> str:
    return f"{opening(row.level)}: {row.ratio:.0%} ({row.lower:.0%}\N{EN DASH}{row.upper:.0%})"


@section.table("actual-expected")
def table(fit: BasisFit, view: BinningView) -> Table:
    rows = labelled(fit, view)
    # The expert's bands need no rows of their own where they are the usual ones.
    rows = rows[(rows["kind"] != EXPERT) | ~_same_as_usual(rows)].reset_index(drop=True)
    columns = [
        Column("View", rows["title"].mask(rows["title"].duplicated(), ""), only="page"),
        Column("View", rows["title"], only="workbook"),
        Column("Level", rows["level"].map(opening)),
        *band_keys(rows, "band"),
        *ratio_columns(rows),
        Column("By amount", rows["amount_ratio"], "whole percent"),
        Column("Low by amount", rows["amount_lower"], "whole percent"),
        Column("High by amount", rows["amount_upper"], "whole percent"),
    ]
    note = BOUNDS + when(rows["misfit"].eq(True).any(), " A shaded row departs from the overall level.")
    marked = [
        (int(row), at) for row in np.flatnonzero(rows["misfit"].eq(True)) for at in range(2, len(columns))
    ]
    missed = rows["view"].isin(fit.missed_in)
    first = "the views that miss, then the rest", np.lexsort([rows.index, ~missed]).argsort()
    return Table("Actual against expected", columns, note, marked, 60, first, rows["withheld"])


def _same_as_usual(rows: pd.DataFrame) -> pd.Series:
    levels = rows.groupby(["kind", "view"])["claims"].agg(list)
    return rows["view"].map(lambda name: levels.get((EXPERT, name)) == levels.get((FACTOR, name)))
