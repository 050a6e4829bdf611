"""Does the basis still fit? Actual against expected in every view, and the data that is set aside."""

import re
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9
from mizani.bounds import squish
from mizani.breaks import breaks_extended
from mizani.labels import label_percent

from analysis.bins.totals import Stationary
from analysis.exhibits.binning import shared
from analysis.exhibits.binning.shared import Shown, add_keys, band, months, name_of, title_of
from analysis.exhibits.section import Section, constants_of
from analysis.exhibits.style import BLUE, GREY, INK, ORANGE, cut_short, look, plain_years, rate_axis
from analysis.exhibits.table import Table
from analysis.exhibits.text import Said, Text, listing, opening, percent, sentences, shown, spelled, when
from analysis.experience import adjustments, averaging, events, model, review, screening, shapes
from analysis.experience.events import LATE, ONE_OFF
from analysis.experience.graduation import reading
from analysis.experience.proposal import Proposal
from analysis.experience.review import KEEP
from analysis.experience.screening import BY_THE_STUDY, FALL, RISE, UNEXPOSED, Periods
from analysis.experience.study import BinningResults
from analysis.experience.views import ALL, BY, EXPERT, JUDGED, WHOLE, BasisFit

section = Section()
MOST_PANELS, MOST_LEVELS = 6, 10
# One scale labels every panel. So sizes are drawn at this plus their logarithm, beyond any age or year.
SIZES_FROM = 10_000
# Rates that span this multiple are drawn on a log scale.
WIDE = 15


@section.text("basis", of="basis")
def verdict(fit: BasisFit, view: Shown) -> Said:
    every, judged = fit.whole(ALL), fit.whole(JUDGED)
    lead = f"The shape of the basis {'still' if fit.shape_fits else 'no longer'} fits."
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
    if shown(every["ratio"]) and percent(every["ratio"]) != percent(judged["ratio"]):
        level += f". With nothing set aside, they would be {percent(every['ratio'])}"
    return Text(lead, f"{level}.")


@section.facts("basis", of="basis")
def basis_facts(fit: BasisFit, view: Shown) -> dict[str, Any]:
    echoes = [name_of(name) for name in fit.missed_in if name not in (*fit.driven_by, "calendar")]
    return {"is_q": fit.measure == "q", "echoes": listing(echoes)}


@section.text("outside", of="basis")
def outside(fit: BasisFit, view: Shown) -> Said:
    share = percent(fit.share_outside) if fit.share_outside else "under 0.1%"
    body = f"That part, with {view.count_if_any(fit.claims_outside, 'claim') or 'no claims'}, is not judged."
    lacks = "no rate, or a false zero," if len(view.results.base_rates) else "no rate"
    return Text(f"The basis has {lacks} for {share} of the exposure.", body) if fit.has_gaps else None


@section.facts("review")
def review_facts(results: BinningResults, view: Shown) -> dict[str, Any]:
    """With every constant that decides a finding."""
    return constants_of(adjustments, averaging, events, model, reading, review, screening, shapes) | {
        "sets_aside": bool(set_aside(view)),
        "materiality": f"{100 * view.settings.materiality:g}%",
        "false_alarm": f"{100 * view.settings.false_alarm:g}%",
        "half_credibility": round(review.TYPICAL_MISS**-2),
        "shares": [f"{share:.0%}" for share in review.SHARES.values()],
    }


def _ratio_axis(points: pd.DataFrame, name: str, marks: int = 5) -> list[Any]:
    """With a line at 100%. One wide interval is cut short, so that it does not squeeze the rest."""
    ratios = points["ratio"]
    top = max(min(points["upper"].max(), 1.6 * ratios.quantile(0.9)), 1.05 * ratios.max(), 1.05)
    scale: dict[str, Any] = {"oob": squish, "breaks": breaks_extended(marks), "labels": label_percent()}
    return [
        p9.scale_y_continuous(
            name=name, limits=(min(points["lower"].min(), ratios.min(), 0.95), top), **scale
        ),
        p9.geom_hline(yintercept=1, color=GREY, size=0.4),
    ]


def _short(level: str) -> str:
    return cut_short(re.sub(r",000\b", "k", re.sub(r",000,000\b(?!,)| million", "m", level)), 18)


def _mark(at: Any) -> str:
    return f"{at:g}" if at < SIZES_FROM / 2 else _short(f"{float(f'{10 ** (at - SIZES_FROM):.1g}'):,.10g}")


def _to_scale(panel: pd.DataFrame) -> pd.DataFrame:
    """An open band is drawn as wide as a usual one."""
    ends = panel[["from", "to"]].astype(float)
    if shared.is_size(panel["view"].iloc[0]):
        ends = SIZES_FROM + np.log10(ends.where(ends > 0))
    ends = ends.where(np.isfinite)
    edges = np.unique(ends.stack().dropna())
    usual = np.median(np.diff(edges))
    return panel.assign(**ends.fillna({"from": edges[0] - usual, "to": edges[-1] + usual}))


def _drawn_bins(view: Shown, names: list[str]) -> pd.DataFrame:
    """The cluster bins along each of those directions that has enough of them to draw."""
    rows = shared.in_panels(view.results.ratio_bins.dropna(subset="ratio"), "view", names)
    panels = [_to_scale(panel) for _, panel in rows.groupby("view") if len(panel) > 2]
    return pd.concat(panels or [rows[:0]])


def _stepped(rows: pd.DataFrame, lines: dict[str, str], scales: Any) -> p9.ggplot:
    """`lines` labels the columns to draw. The first is the experience, from `lower` to `upper`."""
    colours = [BLUE, ORANGE, GREY][: len(lines)]
    return (
        p9.ggplot(shared.as_steps(rows.melt(["panel", "from", "to"], list(lines))))
        + p9.geom_rect(
            p9.aes(xmin="from", xmax="to", ymin="lower", ymax="upper"), rows, fill=BLUE, alpha=0.16
        )
        + p9.geom_path(p9.aes("x", "value", color="variable"), size=0.6)
        + p9.scale_color_manual(colours, limits=list(lines), labels=lines, name=" ")
        + p9.scale_x_continuous(labels=lambda marks: list(map(_mark, marks)), name="")
        + p9.facet_wrap("panel", scales=scales, nrow=1)
        + look(2.2, legend_position="top", legend_box_spacing=0.015, panel_spacing=0.025)
    )


@section.figure("ratio-bins", of="basis")
def ratios_in_bins(fit: BasisFit, view: Shown) -> p9.ggplot | None:
    """Along each driver that has an order, or else along the main factor. Three at most."""
    names = [name for name in fit.driven_by if name in set(view.results.ratio_bins["view"])]
    if (rows := _drawn_bins(view, names[:3] or view.results.pictures.factors[:1])).empty:
        return None
    lines = {"ratio": shared.BINS_LINE}
    if len(view.results.adjustments):
        lines["proposed_ratio"] = "Proposed"
    return _stepped(rows, lines, "free_x") + _ratio_axis(rows, "Actual over expected")


@section.figure("proposal", of="proposal")
def rates_in_bins(proposal: Proposal, view: Shown) -> p9.ggplot | None:
    """The same bins as rates, along each factor that the proposed basis goes by."""
    keys = [key.replace("issue_age", "age") for key in proposal.keys]
    rows = _drawn_bins(view, [name for name in shared.FACTOR_NAMES if name in keys] or ["duration"])
    if proposal.action == KEEP or (rows := rows[rows["actual"] > 0]).empty:
        return None
    rows = rows.assign(lower=rows["lower"] * rows["current"], upper=rows["upper"] * rows["current"])
    lines = {"actual": shared.BINS_LINE, "proposed": "Proposed basis"}
    if view.results.basis:
        lines["current"] = "Current basis"
    is_wide = rows["proposed"].max() > WIDE * rows["proposed"].min()
    return _stepped(rows, lines, "free") + rate_axis(shared.MEASURES[proposal.measure], is_wide)


def _views(fit: BasisFit, view: Shown) -> pd.DataFrame:
    """The rows of each view, with its `title`, their `level` in words, and its `place` among the misses."""
    rows = fit.actual_expected.query(f"kind != '{WHOLE}'")
    titles = rows["view"].map(title_of) + np.where(rows["kind"] == EXPERT, ", expert’s bands", "")
    place = rows["view"].map(lambda name: [*fit.missed_in, name].index(name))
    levels = [
        shared.plain(row["label"]) if row["kind"] == BY else band(view, row["view"], row["from"], row["to"])
        for row in rows.to_dict("records")
    ]
    return rows.assign(title=titles, level=list(map(opening, levels)), place=place)


@section.figure("actual-expected", of="basis")
def chart(fit: BasisFit, view: Shown) -> p9.ggplot | None:
    """The views that miss come first. Of a factor with many levels, the largest and those that miss."""
    rows = _views(fit, view).query(f"kind != '{EXPERT}' and ratio >= 0")
    rank = rows.sort_values(["misfit", "expected"], ascending=False).groupby("title").cumcount().sort_index()
    rows = rows[((rows["kind"] != BY) | (rank < MOST_LEVELS)) & rows.duplicated("title", keep=False)]
    titles = rows.sort_values("place", kind="stable")["title"].unique()[:MOST_PANELS]
    if (rows := rows[rows["title"].isin(titles)]).empty:
        return None
    rows = rows.assign(
        title=pd.Categorical(rows["title"], titles), row=pd.Categorical(rows.index, rows.index[::-1])
    )
    by_amount = rows.assign(**{name: rows[f"amount_{name}"] for name in ("ratio", "lower", "upper")})
    points = pd.concat([rows.assign(by="By count"), by_amount.assign(by="By amount")]).dropna(subset="ratio")
    across = 2 if len(titles) == 4 else min(len(titles), 3)
    height = 0.8 + np.ceil(len(titles) / across) * (0.45 + 0.15 * rows.groupby("title").size().max())
    return (
        p9.ggplot(points, p9.aes("row", "ratio", ymin="lower", ymax="upper", color="by"))
        + _ratio_axis(points, "Actual over expected, with 95% interval", marks=3)
        + p9.geom_hline(yintercept=fit.whole(JUDGED)["ratio"], color=INK, size=0.4, linetype="dashed")
        + p9.geom_pointrange(position=p9.position_dodge(0.6), size=0.5, fatten=2)
        + p9.scale_color_manual({"By count": BLUE, "By amount": ORANGE}, breaks=lambda by: by[::-1], name=" ")
        + p9.scale_x_discrete(labels=lambda drawn: [_short(rows["level"][row]) for row in drawn], name="")
        + p9.facet_wrap("title", ncol=across, scales="free_y")
        + p9.coord_flip()
        + look(height, legend_position="top", panel_spacing=0.025)
    )


@section.table("actual-expected", "Actual against expected", of="actual_expected", page_rows=70)
def by_view(table: Table, view: Shown) -> None:
    assert view.results.basis
    table.rows = rows = _views(view.results.basis, view)
    table.add("View", "title", "group")
    table.add("Level", "level")
    add_keys(table, rows[["from", "to"]])
    table.add("Actual", "claims", "whole")
    table.add("Expected", "expected", "tenth" if rows["expected"].median() < 100 else "whole")
    table.add("Ratio", "ratio", "whole percent")
    table.add("Low", "lower", "whole percent")
    table.add("High", "upper", "whole percent")
    table.add("By amount", "amount_ratio", "whole percent")
    table.add("Low by amount", "amount_lower", "whole percent")
    table.add("High by amount", "amount_upper", "whole percent")
    table.shaded = rows["misfit"].eq(True)
    table.priority = "the views that miss, then the rest", rows["place"]


@section.text("stationary", of="stationary")
def stationary(levels: Stationary, view: Shown) -> Said:
    drivers = view.results.proposal.drivers
    useful = listing(name_of(name) for name in view.settings.by if name in drivers)
    idle = listing((name_of(name) for name in view.settings.by if name not in drivers), "or")
    beyond = ("the basis" if view.results.basis else "the base table") + when(drivers, " and its factors")
    rest = when(idle, f"Beyond {beyond}, nothing goes by {idle}.")
    return Text(f"The proposal adjusts for {useful}.", rest) if useful else Text(rest)


@section.table("terms", "Terms of the model", of="terms")
def terms(table: Table, view: Shown) -> None:
    table.add("By", table.rows["driver"].map(title_of))
    table.add("Shape", table.rows["kind"].map(opening))
    table.add("Probability", "probability", "whole percent")


@section.text("periods")
def set_aside(results: BinningResults, view: Shown) -> Said:
    """A point for each reason."""
    points, usual = [], "expected" if results.basis else "the usual level"
    if results.basis and shown(judged := results.basis.whole(JUDGED)["ratio"]):
        rest = "elsewhere" if results.unusual_periods["left_out"].all() else "overall"
        usual += f", against {percent(judged)} {rest}"
    for reason, rows in results.unusual_periods.groupby("reason", sort=False):
        dates = listing(map(months, rows["from"], rows["to"]))
        last = spelled(round(12 * (rows["to"] - rows["from"]).sum()), "month").removeprefix("one ")
        leads = {
            LATE: f"Claims for the last {last} look incomplete.",
            FALL: f"Claims fell in {dates}.",
            RISE: f"Claims rose in {dates}.",
            UNEXPOSED: f"Claims in {dates} have almost no exposure.",
            ONE_OFF: f"{dates} {'was a one-off' if len(rows) == 1 else 'were one-offs'}.",
            BY_THE_STUDY: f"The study leaves out {dates}.",
        }
        quoted = rows["ratio"].notna().all() and reason != UNEXPOSED
        level = when(quoted, f"were {listing(map(percent, rows['ratio']))} of {usual}, and")
        fate = "set aside" if rows["left_out"].all() else "kept in by the study’s own list of periods"
        points.append(Text(leads[str(reason)], sentences("Claims then", level, f"are {fate}."), "bullet"))
    if results.periods and results.periods.swing:
        body = f"They are typically {results.periods.swing:.0%} from their usual level, as next year may be. "
        body += "The proposal does not follow the swings."
        points.append(Text("Claims swing up and down over time.", body, "bullet"))
    if results.survivors:
        oldest, age = results.doubtful_ages.iloc[0], results.survivors.doubtful_age
        body = f"Some deaths may be unreported, so ages from {age:g} are set aside."
        if shown(oldest.get("ratio")):
            body = f"From age {oldest['from']:g}, claims are {percent(oldest['ratio'])} of {usual}. {body}"
        points.append(Text("Too few die at the greatest ages to be believed.", body, "bullet"))
    return points


@section.figure("months", of="periods")
def through_time(found: Periods, view: Shown) -> p9.ggplot | None:
    marked, points = found.unusual_periods, found.months.dropna(subset="ratio")
    end = min([np.inf, *marked["from"][marked["reason"] == UNEXPOSED]])
    points = points[np.isfinite(points["to"] - points["from"]) & (points["to"] <= end)]
    if (marked.empty and not found.swing) or len(points) < 3:
        return None
    marked = marked[["from", "to"]].clip(points["from"].min(), points["to"].max())
    return (
        p9.ggplot(points.assign(x=(points["from"] + points["to"]) / 2))
        + p9.geom_rect(
            p9.aes(xmin="from", xmax="to", ymin=-np.inf, ymax=np.inf), marked, fill=ORANGE, alpha=0.2
        )
        + _ratio_axis(points, "Actual over expected" if view.results.basis else "Actual over usual")
        + p9.geom_pointrange(
            p9.aes("x", "ratio", ymin="lower", ymax="upper"), color=BLUE, size=0.35, fatten=2
        )
        + p9.scale_x_continuous(labels=plain_years, name="Calendar time")
        + look(1.9)
    )
