"""Is any period unusual?"""

import pandas as pd
import plotnine as p9

from analysis.binning import unusual
from analysis.binning.actual_expected import ALL, JUDGED
from analysis.binning.periods import BY_THE_STUDY, Periods
from analysis.binning.unusual import LATE, ONE_OFF, UNEXPOSED
from analysis.exhibits.binning.features import short_names
from analysis.exhibits.binning.words import BOUNDS, BinningView, months, ratio_axis, ratio_columns
from analysis.exhibits.section import Section
from analysis.exhibits.style import BLUE, GREY, ORANGE, Figure, look, plain_years
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, sentences, spelled, when

section = Section("periods")
REASONS = {
    LATE: "reported late",
    UNEXPOSED: "almost no exposure",
    ONE_OFF: "one-off",
    BY_THE_STUDY: "left out by the study",
}


def _usual(view: BinningView) -> str:
    return "expected" if view.results.basis else "the usual level"


def _features_within(one_offs: pd.DataFrame, view: BinningView) -> str:
    """A feature's dates are where it has half its effect, so one event can have two sets of dates."""
    found = view.results.features
    dated = found[(found["factor"] == "calendar") & ~found["recurs"].astype(bool)]
    overlaps = [
        ((one_offs["from"] < last) & (first < one_offs["to"])).any()
        for first, last in zip(dated["calendar_from"], dated["calendar_to"])
    ]
    names = [f"the {name}" for name in short_names(dated.loc[overlaps], view)]
    return when(names, f"They include {listing(names)}.")


def verdicts(periods: Periods, view: BinningView) -> list[Text]:
    """A point for each reason that a period is unusual."""
    points = []
    for reason, rows in periods.unusual_periods.groupby("reason", sort=False):
        dates, one = listing(months(*ends) for ends in zip(rows["from"], rows["to"])), len(rows) == 1
        last = spelled(periods.incomplete_months, "month").removeprefix("one ")
        leads = {
            LATE: f"Claims for the last {last} look incomplete.",
            UNEXPOSED: f"Claims in {dates} have almost no exposure.",
            ONE_OFF: f"{dates} {'was a one-off' if one else 'were one-offs'}.",
            BY_THE_STUDY: f"The study leaves out {dates}.",
        }
        ratios = when(
            rows["ratio"].notna().all() and reason != UNEXPOSED, listing(map(percent, rows["ratio"]))
        )
        level = (
            ratios
            and f"Claims{f' in {dates}' if reason == LATE else ' then'} were {ratios} of {_usual(view)}."
        )
        if not rows["left_out"].all():
            fate = "The study’s own list of periods keeps them in."
        else:
            fate = f"They are kept out of the {'advice' if view.results.basis else 'proposed basis'}."
        points.append(
            Text(
                leads[str(reason)], sentences(level, fate, reason == ONE_OFF and _features_within(rows, view))
            )
        )
    return points


@section.text("periods")
def finding(periods: Periods, view: BinningView) -> list[Text]:
    """With nothing unusual, the statement of limits says so."""
    if periods.unusual_periods.empty:
        return []
    reasons = set(periods.unusual_periods["reason"])
    body = sentences(
        LATE in reasons
        and "Claims that tail off at the very end of a study have usually not been reported yet.",
        UNEXPOSED in reasons
        and "Claims run on after the policies in force were last seen: check the study’s end.",
        ONE_OFF in reasons and "A one-off is a run of months that stands apart from the rest, and has ended.",
        view.settings.leave_out is None
        and "To decide otherwise, list the periods under leave_out in the study.",
    )
    return [Text(body="Is any period unusual?", style="section"), *verdicts(periods, view), Text(body=body)]


@section.figure("months")
def chart(periods: Periods, view: BinningView) -> Figure | None:
    points, marked = periods.months.dropna(subset="ratio"), periods.unusual_periods
    points = points[(points["to"] - points["from"]) < float("inf")]
    for start in marked["from"][marked["reason"] == UNEXPOSED]:
        points, marked = points[points["to"] <= start], marked[marked["from"] < start]
    if marked.empty or len(points) < 3:
        return None
    marked = marked.assign(
        **{end: marked[end].clip(points["from"].min(), points["to"].max()) for end in ("from", "to")}
    )
    stretch = p9.aes(xmin="from", xmax="to", ymin=-float("inf"), ymax=float("inf"))
    plot = (
        p9.ggplot(points.assign(middle=(points["from"] + points["to"]) / 2))
        + p9.geom_rect(stretch, marked, fill=ORANGE, alpha=0.2)
        + p9.geom_hline(yintercept=1, color=GREY, size=0.4)
        + p9.geom_pointrange(
            p9.aes("middle", "ratio", ymin="lower", ymax="upper"), color=BLUE, size=0.35, fatten=2
        )
        + p9.scale_x_continuous(labels=plain_years)
        + p9.scale_y_continuous(**ratio_axis(points, 5))
        + p9.labs(x="Calendar time", y="Actual over expected" if view.results.basis else "Actual over usual")
        + look(1.9)
    )
    dates = listing(months(*ends) for ends in zip(marked["from"], marked["to"]))
    return Figure(
        plot, f"Claims against {_usual(view)} through time, with {dates} shaded.", f"Shaded: {dates}."
    )


@section.table("periods")
def both_ways(periods: Periods, view: BinningView) -> Table | None:
    if (rows := periods.unusual_periods).empty:
        return None
    names = [f"{months(row['from'], row['to'])} ({REASONS[row['reason']]})" for _, row in rows.iterrows()]
    rows = rows.assign(
        **{name: rows[name].mask(rows["reason"] == UNEXPOSED) for name in ("ratio", "lower", "upper")}
    )
    if (fit := view.results.basis) and rows["left_out"].any():
        rows = pd.DataFrame([fit.whole(ALL), *(row for _, row in rows.iterrows()), fit.whole(JUDGED)])
        names = ["The whole study", *names, "The periods judged"]
    columns = [Column("Period", list(map(opening, names))), *ratio_columns(rows)]
    return Table("Unusual periods", columns, BOUNDS, withheld=rows["withheld"])


@section.text("periods-method")
def method(periods: Periods, view: BinningView) -> list[Text]:
    body = sentences(
        "Monthly claims are set against those expected, allowing for a steady trend and for their scatter.",
        f"A month is incomplete if a curve of reporting delays saves {unusual.PRICE[LATE]} of deviance",
        f"and has under {unusual.COMPLETE:.0%} of that month’s claims known.",
        f"A one-off saves {unusual.PRICE[ONE_OFF]}, differs by {unusual.NOTABLE - 1:.0%},",
        f"lasts {unusual.LONGEST} months at most, and is over {unusual.SEEN_TO_END} months before the end.",
    )
    return [Text("Unusual periods.", body)]
