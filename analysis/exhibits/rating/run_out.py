"""Claims that are not yet all in, and what was done about them."""

import pandas as pd

from analysis.exhibits.rating.words import money
from analysis.exhibits.rating.years import ForecastView, years
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import MONTHS, Text, percent, sentences, shown, spelled
from analysis.rating.run_out import RunOut

section = Section("run_out")


def _months(answer: RunOut) -> list[str]:
    return [f"{MONTHS[day.month - 1]} {day.year}" for day in pd.to_datetime(answer.incomplete["month"])]


def alert(view: ForecastView) -> Text | None:
    if not (answer := view.results.run_out).incomplete_months:
        return None
    months, costs = _months(answer), [answer.cost_per_member_month, answer.next_cost_per_member_month]
    which = months[0] if len(months) == 1 else f"{months[0]} to {months[-1]}"
    they = "that month is" if len(months) == 1 else "those months are"
    done = "completed by chain ladder" if answer.completed else "left out of cost and cover"
    change = f"{percent(abs(answer.run_out_effect))} {'more' if shown(answer.run_out_effect) else 'less'}"
    effects = [
        f"That puts {year} at {money(view, cost)} a member month, {change} than the data shows as it stands."
        for year, cost in zip(years(view), costs)
        if shown(cost)
    ]
    used = view.results.horizon.next_months
    rests = 0 < used < 12 and f"It rests on {spelled(used, 'month')}."
    return Text(
        f"Claims for {which} are not all in, so {they} {done}.", sentences(*effects[-1:], rests), "alert"
    )


@section.text("run-out")
def run_out(answer: RunOut, view: ForecastView) -> list[Text]:
    if not answer.incomplete_months:
        return []
    how = (
        "Each service has its own ladder, and its unpaid cost is shared among the members who use it."
        if answer.completed
        else "With a paid date for each claim they would be completed instead, and no season would be lost."
    )
    share = (
        f"{percent(answer.incomplete['known'].iloc[-1])} of the cost of {_months(answer)[-1]} is in the data."
    )
    return [
        Text(
            f"The data ends with {spelled(answer.incomplete_months, 'incomplete month')}.",
            f"About {share} {how}",
        )
    ]


@section.table("run-out")
def table(answer: RunOut, view: ForecastView) -> Table | None:
    if not answer.incomplete_months:
        return None
    columns = [
        Column("Month of service", _months(answer)),
        Column("Share of its cost in the data", answer.incomplete["known"], "whole percent"),
    ]
    note = (
        "Estimated from earlier months’ payments."
        if answer.completed
        else "Estimated from earlier months’ encounters. Chance can hide a shortfall, so a month that looks "
        "whole may be left out too."
    )
    return Table("Run-out", columns, note)
