"""Does the basis still fit? Actual against expected in every view, and the data that is set aside."""

import re
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.exhibits.binning.earlier import Column, Section, Table
from analysis.exhibits.binning.words import (
    AXIS_LABELS,
    FACTOR_NAMES,
    BinningView,
    band,
    band_keys,
    months,
    name_of,
    plain,
    ratio_axis,
    ratio_columns,
)
from analysis.exhibits.style import BLUE, GREY, INK, ORANGE, look, plain_years
from analysis.exhibits.text import (
    Text,
    as_bullets,
    listing,
    opening,
    percent,
    sentences,
    shown,
    spelled,
    when,
)
from analysis.experience import adjustments, model, review, screening, shapes
from analysis.experience.graduation import reading
from analysis.experience.screening import BY_THE_STUDY, FALL, LATE, ONE_OFF, UNEXPOSED, Periods
from analysis.experience.study import BinningResults
from analysis.experience.views import ALL, BY, EXPERT, JUDGED, SIZE, WHOLE, BasisFit

section, always = Section("basis"), Section()
MOST_PANELS, MOST_LEVELS = 6, 10
REASONS = {
    LATE: "reported late",
    FALL: "a fall in doubt",
    UNEXPOSED: "almost no exposure",
    ONE_OFF: "one-off",
    BY_THE_STUDY: "left out by the study",
}


def verdict(fit: BasisFit, view: BinningView) -> Text:
    every, judged = fit.whole(ALL), fit.whole(JUDGED)
    lead = (
        "The shape of the basis still fits." if fit.shape_fits else "The shape of the basis no longer fits."
    )
    if fit.driven_by == ["calendar"]:
        lead = "Claims have drifted against the basis."
    if fit.shape_fits and (fit.is_vague or len(view.results.base_rates)):
        lead = "Where it has rates, the claims show no fault in the shape of the basis."
    if not shown(judged["ratio"]):
        return Text(lead, "Too few claims fall within it to quote a ratio.")
    level = f"Claims are {percent(judged['ratio'])} of expected"
    level += f" (95% interval {percent(judged['lower'])} to {percent(judged['upper'])})"
    if shown(judged["amount_ratio"]):
        level += f", and {percent(judged['amount_ratio'])} by amount"
        level += f" ({percent(judged['amount_lower'])} to {percent(judged['amount_upper'])})"
    differs = shown(every["ratio"]) and percent(every["ratio"]) != percent(judged["ratio"])
    return Text(
        lead,
        f"{level}." + when(differs, f" With nothing set aside, they would be {percent(every['ratio'])}."),
    )


@section.text("basis")
def finding(fit: BasisFit, view: BinningView) -> list[Text]:
    return [verdict(fit, view)]


@section.facts("basis")
def basis_facts(fit: BasisFit, view: BinningView) -> dict[str, Any]:
    echoes = [name_of(name) for name in fit.missed_in if name not in (*fit.driven_by, "calendar")]
    return {"is_q": fit.measure == "q", "echoes": listing(echoes), "reshaped": not fit.shape_fits}


def _labelled(fit: BasisFit, view: BinningView) -> pd.DataFrame:
    """The rows of each view, with its `title` and their `level` in words."""
    rows = fit.actual_expected[fit.actual_expected["kind"] != WHOLE]
    levels = [
        plain(row["label"]) if row["kind"] == BY else band(row["from"], row["to"], row["view"], view)
        for row in rows.to_dict("records")
    ]
    titles = rows["view"].map(name_of).map(opening) + np.where(rows["kind"] == EXPERT, ", expert’s bands", "")
    return rows.assign(title=titles, level=levels)


@section.figure("ratio-bins")
def through_the_bins(fit: BasisFit, view: BinningView) -> p9.ggplot | None:
    """Along each driver that has an order, or else along the main factor. Three at most."""
    rows = fit.ratio_bins.dropna(subset=["from", "ratio"])
    names = [name for name in fit.driven_by if name in set(rows["view"])] or view.results.pictures.factors[:1]
    rows, panels = rows[rows["view"].isin(names[:3])], []
    for name, panel in rows.groupby("view"):
        panel = panel.astype({"from": float, "to": float})
        if name in (SIZE, "policy size"):
            panel = panel.assign(
                **{end: np.log10(panel[end].where(panel[end] > 0, np.inf)) for end in ("from", "to")}
            )
        edges = np.unique(panel[["from", "to"]].where(np.isfinite).stack().dropna())
        if len(panel) > 2:
            # An open band is drawn as wide as a usual one.
            low, high = edges[0] - np.median(np.diff(edges)), edges[-1] + np.median(np.diff(edges))
            ends = {"from": panel["from"].where(np.isfinite, low), "to": panel["to"].where(np.isfinite, high)}
            panels.append(panel.assign(**ends))
    if not panels:
        return None
    rows = pd.concat(panels, ignore_index=True)
    titles = {name: AXIS_LABELS.get(name, opening(name_of(name))) for name in names[:3]}
    rows["panel"] = pd.Categorical(rows["view"], titles).rename_categories(titles).remove_unused_categories()
    lines = {"ratio": "Cluster bins, with 95% interval", "proposed_ratio": "Proposed"}
    steps = rows.melt(["panel", "from", "to"], list(lines)[: 1 if view.results.adjustments.empty else 2])
    steps["line"] = steps["variable"].map(lines)
    steps = pd.concat([steps.assign(x=steps["from"]), steps.assign(x=steps["to"])]).sort_index(kind="stable")
    return (
        p9.ggplot(steps)
        + p9.geom_rect(
            p9.aes(xmin="from", xmax="to", ymin="lower", ymax="upper"), rows, fill=BLUE, alpha=0.16
        )
        + p9.geom_hline(yintercept=1, color=GREY, size=0.4)
        + p9.geom_path(p9.aes("x", "value", color="line"), size=0.6)
        + p9.scale_color_manual(values=dict(zip(lines.values(), (BLUE, ORANGE))), name=" ")
        + p9.scale_x_continuous(labels=_years_or_sizes(rows))
        + p9.scale_y_continuous(**ratio_axis(rows, 5))
        + p9.facet_wrap("panel", scales="free_x", nrow=1)
        + p9.labs(x="", y="Actual over expected")
        + look(2.2, legend_position="top", legend_box_spacing=0.015, panel_spacing=0.025)
    )


def _years_or_sizes(rows: pd.DataFrame) -> Any:
    """One scale labels all the panels, so that of sizes is told by its range."""
    sizes = rows[rows["view"].isin([SIZE, "policy size"])]

    def labels(marks: Any) -> list[str]:
        low, high = sizes["from"].min(), sizes["to"].max()
        if not (low - 0.3 <= min(marks) and max(marks) <= high + 0.3):
            return plain_years(marks)
        return [_short(f"{float(f'{10**mark:.1g}'):,.10g}") for mark in marks]

    return labels


def _short(level: str) -> str:
    level = re.sub(r",000\b", "k", re.sub(r",000,000\b(?!,)| million", "m", level))
    return opening(level if len(level) < 19 else f"{level[:17]}…")


@section.figure("actual-expected")
def chart(fit: BasisFit, view: BinningView) -> p9.ggplot | None:
    """The views that miss come first. Of a factor with many levels, the largest and those that miss."""
    rows = _labelled(fit, view).query(f"kind != '{EXPERT}' and ratio >= 0")
    rank = rows.sort_values(["misfit", "expected"], ascending=False).groupby("title").cumcount()
    rows = rows[
        ((rows["kind"] != BY) | (rank.sort_index() < MOST_LEVELS)) & rows.duplicated("title", keep=False)
    ]
    first = rows["view"].map(lambda name: [*fit.missed_in, name].index(name))
    titles = rows["title"][first.sort_values(kind="stable").index].unique()[:MOST_PANELS]
    if (rows := rows[rows["title"].isin(titles)]).empty:
        return None
    rows = rows.assign(title=pd.Categorical(rows["title"], titles), row=[f"{at:06}" for at in rows.index])
    by_amount = rows.assign(**{name: rows[f"amount_{name}"] for name in ("ratio", "lower", "upper")})
    points = pd.concat([rows.assign(by="By count"), by_amount.assign(by="By amount")]).dropna(subset="ratio")
    points["by"] = pd.Categorical(points["by"], ["By amount", "By count"]).remove_unused_categories()
    names = {row: _short(level) for row, level in zip(rows["row"], rows["level"])}
    points["row"] = pd.Categorical(points["row"], list(names)[::-1])
    across = 2 if len(titles) == 4 else min(len(titles), 3)
    height = 0.8 + np.ceil(len(titles) / across) * (0.45 + 0.15 * rows.groupby("title").size().max())
    return (
        p9.ggplot(points, p9.aes("row", "ratio", ymin="lower", ymax="upper", color="by"))
        + p9.geom_hline(yintercept=1, color=GREY, size=0.4)
        + p9.geom_hline(yintercept=fit.whole(JUDGED)["ratio"], color=INK, size=0.4, linetype="dashed")
        + p9.geom_pointrange(position=p9.position_dodge(0.6), size=0.5, fatten=2)
        + p9.scale_color_manual(
            values={"By count": BLUE, "By amount": ORANGE}, breaks=lambda by: by[::-1], name=" "
        )
        + p9.scale_x_discrete(labels=lambda drawn: [names[row] for row in drawn])
        + p9.scale_y_continuous(**ratio_axis(points, 3))
        + p9.facet_wrap("title", ncol=across, scales="free_y")
        + p9.coord_flip()
        + p9.labs(x="", y="Actual over expected, with 95% interval")
        + look(height, legend_position="top", panel_spacing=0.025)
    )


def _misses_first(title: str, rows: pd.DataFrame, columns: list[Column], page_rows: int, order: Any) -> Table:
    misfit = rows["misfit"].eq(True)
    marked = [(int(row), at) for row in np.flatnonzero(misfit) for at in range(len(columns))]
    return Table(title, columns, "", marked, page_rows, order, rows["withheld"])


@section.table("actual-expected")
def table(fit: BasisFit, view: BinningView) -> Table:
    rows = _labelled(fit, view).reset_index(drop=True)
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
    order = np.lexsort([rows.index, ~rows["view"].isin(fit.missed_in)]).argsort()
    return _misses_first(
        "Actual against expected", rows, columns, 70, ("the views that miss, then the rest", order)
    )


def _by_place(title: str, rows: pd.DataFrame, places: Any, keys: list[Column]) -> Table:
    columns = [Column("Where", list(map(opening, places))), *ratio_columns(rows), *keys]
    order = np.lexsort([-rows["expected"], ~rows["misfit"].eq(True)]).argsort()
    return _misses_first(title, rows, columns, 15, ("the misses, then the largest", order))


@section.table("basis-cells")
def basis_cells(fit: BasisFit, view: BinningView) -> Table | None:
    if (cells := fit.basis_cells.query("spells > 0 and ratio >= 0 and claims + expected >= 5")).empty:
        return None
    keys = {}
    for name in cells.filter(
        dict.fromkeys(["issue_age", "issue_year", *FACTOR_NAMES, "amount", *view.settings.by])
    ):
        words = cells[name].map(lambda key: key if isinstance(key, str) else f"from {key:.10g}")
        if f"{name}_to" in cells:
            words = [band(low, high, name) for low, high in zip(cells[name], cells[f"{name}_to"])]
        keys[name_of(name)] = pd.Series(words, cells.index, object).where(cells[name].notna())
    places = [
        ", ".join(f"{n} {key}" for n, key in row.dropna().items()) for _, row in pd.DataFrame(keys).iterrows()
    ]
    columns = [Column(opening(name), words, only="workbook") for name, words in keys.items()]
    return _by_place("Basis, by its own cells", cells, places, columns)


@always.text("stationary")
def stationary(results: BinningResults, view: BinningView) -> list[Text]:
    names, matters = results.by_ranking["by"].map(name_of), results.by_ranking["matters"]
    useful, idle = listing(names[matters]), listing(names[~matters], "or")
    beyond = "the basis" if results.basis else "the base table"
    rest = when(
        idle, f"Beyond {beyond}{when(results.proposal.drivers, ' and its factors')}, nothing goes by {idle}."
    )
    return [Text(f"The proposal adjusts for {useful}.", rest) if useful else Text(rest)] * (len(names) > 0)


@always.table("by-ranking")
def by_ranking(results: BinningResults, view: BinningView) -> Table | None:
    rows = results.by_ranking
    columns = [
        Column("Factor", rows["by"].map(name_of).map(opening)),
        Column("Levels", rows["levels"], "whole"),
        Column("Deviance saved", rows["deviance_saved"], "tenth"),
        Column("Adjusted for", np.where(rows["matters"], "Yes", "No")),
    ]
    return Table("Other factors, ranked", columns) if len(rows) else None


@always.table("terms")
def terms(results: BinningResults, view: BinningView) -> Table | None:
    rows = results.terms
    columns = [
        Column("By", [opening(listing(map(name_of, each.split(" and ")))) for each in rows["driver"]]),
        Column("Shape", rows["kind"].map(opening)),
        Column("Deviance saved", rows["deviance_saved"], "tenth"),
        Column("Had to save", rows["penalty"], "tenth"),
        Column("Credibility", rows["credibility"], "whole percent"),
    ]
    return Table("Terms of the model", columns) if len(rows) else None


def set_aside(results: BinningResults, view: BinningView) -> list[Text]:
    """A point for each reason."""
    points, usual = [], "expected" if results.basis else "the usual level"
    for reason, rows in results.unusual_periods.groupby("reason", sort=False):
        dates = listing(months(*ends) for ends in zip(rows["from"], rows["to"]))
        last = spelled(round(12 * (rows["to"] - rows["from"]).sum()), "month").removeprefix("one ")
        leads = {
            LATE: f"Claims for the last {last} look incomplete.",
            FALL: f"Claims fell in {dates}.",
            UNEXPOSED: f"Claims in {dates} have almost no exposure.",
            ONE_OFF: f"{dates} {'was a one-off' if len(rows) == 1 else 'were one-offs'}.",
            BY_THE_STUDY: f"The study leaves out {dates}.",
        }
        quoted = rows["ratio"].notna().all() and reason != UNEXPOSED
        level = when(quoted, f"were {listing(map(percent, rows['ratio']))} of {usual}, and")
        fate = (
            "are set aside." if rows["left_out"].all() else "are kept in by the study’s own list of periods."
        )
        points.append(Text(leads[str(reason)], sentences("Claims then", level, fate)))
    if results.survivors:
        oldest = results.doubtful_ages.iloc[0]
        ratio, lead = oldest.get("ratio"), "Too few die at the greatest ages to be believed."
        level = (
            f"From age {oldest['from']:g}, claims are {percent(ratio)} of expected." if shown(ratio) else ""
        )
        fate = (
            f"Some deaths may be unreported, so ages from {results.survivors.doubtful_age:g} are set aside."
        )
        points.append(Text(lead, sentences(level, fate)))
    return points


@always.text("periods")
def unusual(results: BinningResults, view: BinningView) -> list[Text]:
    return as_bullets(set_aside(results, view))


@always.facts("review")
def review_facts(results: BinningResults, view: BinningView) -> dict[str, Any]:
    """Every constant that decides a finding."""
    return {
        "sets_aside": bool(len(results.unusual_periods) or results.survivors),
        "has_traits": len(results.by_ranking) > 0,
        "materiality": percent(view.settings.materiality).replace(".0%", "%"),
        "false_alarm": percent(view.settings.false_alarm).replace(".0%", "%"),
        "half_credibility": round(review.TYPICAL_MISS**-2),
        "shares": listing(f"{share:.0%} to {words}" for words, share in zip(_SHARED, review.SHARES.values())),
        "held_share": f"{shapes.HELD_SHARE:.0%}",
        "most_terms": model.MOST_TERMS,
        "most_rows": adjustments.MOST_ROWS,
        "notable": f"{reading.NOTABLE - 1:.0%}",
        "contrast": f"{reading.CONTRAST - 1:.0%}",
        "passing_years": spelled(screening.PASSING_YEARS),
        "most_passing": f"{screening.MOST_PASSING:.0%}",
        "great_age": screening.GREAT_AGE,
        "old_age": screening.OLD_AGE,
    }


_SHARED = (
    "trends and levels",
    "steps",
    "bends",
    "spikes",
    "single rates",
    "effects that vary",
    "other interactions",
)


@always.figure("months")
def through_time(results: BinningResults, view: BinningView) -> p9.ggplot | None:
    found: Periods | None = results.periods
    if not found or (marked := found.unusual_periods).empty:
        return None
    points = found.months.dropna(subset="ratio")
    end = min([np.inf, *marked["from"][marked["reason"] == UNEXPOSED]])
    if len(points := points[np.isfinite(points["to"] - points["from"]) & (points["to"] <= end)]) < 3:
        return None
    marked = marked.assign(
        **{at: marked[at].clip(points["from"].min(), points["to"].max()) for at in ("from", "to")}
    )
    return (
        p9.ggplot(points.assign(middle=(points["from"] + points["to"]) / 2))
        + p9.geom_rect(
            p9.aes(xmin="from", xmax="to", ymin=-np.inf, ymax=np.inf), marked, fill=ORANGE, alpha=0.2
        )
        + p9.geom_hline(yintercept=1, color=GREY, size=0.4)
        + p9.geom_pointrange(
            p9.aes("middle", "ratio", ymin="lower", ymax="upper"), color=BLUE, size=0.35, fatten=2
        )
        + p9.scale_x_continuous(labels=plain_years)
        + p9.scale_y_continuous(**ratio_axis(points, 5))
        + p9.labs(x="Calendar time", y="Actual over expected" if results.basis else "Actual over usual")
        + look(1.9)
    )


@always.table("periods")
def both_ways(results: BinningResults, view: BinningView) -> Table | None:
    if (rows := results.unusual_periods).empty:
        return None
    names = [
        f"{months(row['from'], row['to'])} ({REASONS[row['reason']]})" for row in rows.to_dict("records")
    ]
    rows = rows.assign(
        **{name: rows[name].mask(rows["reason"] == UNEXPOSED) for name in ("ratio", "lower", "upper")}
    )
    if (fit := results.basis) and rows["left_out"].any():
        rows = pd.DataFrame([fit.whole(ALL), *(row for _, row in rows.iterrows()), fit.whole(JUDGED)])
        names = ["The whole study", *names, "What is judged"]
    return Table(
        "Unusual periods",
        [Column("Period", list(map(opening, names))), *ratio_columns(rows)],
        withheld=rows["withheld"],
    )
