"""The price for next year, the exhibit of services behind it, and what is wrong with the months."""

from textwrap import fill
from typing import Any

import pandas as pd
import plotnine as p9

from analysis.exhibits.archetypes.shared import Shown, amounts, figures, in_money, money, years
from analysis.exhibits.section import Section
from analysis.exhibits.style import BLUE, footnote, look, plain_numbers
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import (
    MONTHS,
    Text,
    is_missing,
    listing,
    opening,
    percent,
    sentences,
    shown,
    spelled,
    when,
)
from analysis.rating.breaks import NO_AMOUNTS, USE
from analysis.rating.services import ALL
from analysis.rating.study import ArchetypeResults
from analysis.statistics import significant

section = Section()
MOST_NAMED, MOST_PANELS = 3, 8


def _month(day: str) -> str:
    return f"{MONTHS[int(day[5:7]) - 1]} {day[:4]}"


def _months(first: str, last: str) -> str:
    return _month(first) if first == last else f"{_month(first)} to {_month(last)}"


def _change(share: float) -> str:
    return f"{share:+z.1%}".replace("-", "\N{MINUS SIGN}")


def _why_no_price(view: Shown) -> str:
    horizon, following = view.results.horizon, years(view)[1]
    if not horizon.has_next_year:
        data = "too little" if horizon.next_year_begun else "no"
        return (
            f"There is {data} {following} data to test on. Extract two years in a row, and profile the first."
        )
    if view.results.run_out.broken:
        return (
            "Mend the extract first. A renamed service can be joined up under “categories”, a segment left "
            "out with “where_not”, and a real change named under “accept_breaks”."
        )
    return f"Too few members have both a profile and cover in {following}."


def verdict(view: Shown) -> Text:
    results, priced = view.results, years(view)[2]
    if not (price := results.price):
        return Text("Do not price on this study.", _why_no_price(view))
    interval = f"95% interval {_change(price.trend_lower)} to {_change(price.trend_upper)}"
    trend = f"That assumes the trend observed, {_change(price.trend)} ({interval}): confirm it."
    if price.trend_is_set:
        observed = f"{_change(price.observed_trend)} was observed ({interval})"
        trend = f"That is at the study’s trend of {_change(price.trend)}; {observed}."
    why = "a back-test disagreed" if results.horizon.whole_years else "it rests on part of a year"
    return Text(
        f"Expect claims of {money(view, price.projected_monthly)} a member month in {priced}, "
        f"or {money(view, price.projected_cost)} in all.",
        sentences(trend, results.advice.provisional and f"Treat it as provisional, since {why}."),
    )


@section.text("price")
def price_verdict(results: ArchetypeResults, view: Shown) -> list[Text]:
    return [verdict(view)]


@section.facts("price")
def price_facts(results: ArchetypeResults, view: Shown) -> dict[str, Any] | None:
    if not (price := results.price) or not results.next_year or not results.table_choice:
        return None
    pooled, births = price.pooling_charge, results.table_choice.birth_load
    return {
        "members": view.count(price.projected_members, "member"),
        "base_rate": money(view, price.base_rate),
        "interval": f"{money(view, price.base_rate_lower)} to {money(view, price.base_rate_upper)}",
        "tail": percent(price.tail_allowance) if shown(price.tail_allowance) else "",
        "births": percent(births) if shown(births) else "",
        "pooling_level": money(view, results.next_year.cap),
        "pooling_charge": percent(pooled) if shown(pooled) else "",
    }


@section.table("price")
def build_up(results: ArchetypeResults, view: Shown) -> Table | None:
    if not (price := results.price):
        return None
    _, following, priced = years(view)
    base = significant(price.base_rate).item() / 12
    tail = significant(price.tail_allowance, 2).item() * base
    steps = {
        f"Capped cost under cover in {following}, allowing for run-out": base - tail,
        "Allowance for cost above the caps": tail,
        "Base rate": base,
        f"Trend, at {_change(price.trend)}": base * price.trend,
        f"Projected for {priced}": price.projected_monthly,
    }
    columns = [Column("Step", list(steps)), amounts(view, "A member month", list(steps.values()))]
    return Table("Price", columns, marked=[(4, 0), (4, 1)])


def _break_in_words(row: Any) -> str:
    name, months = (
        f"{opening(row.service)}{when(row.segment, ' (a segment)')}",
        _months(row.first_month, row.last_month),
    )
    if row.measure == NO_AMOUNTS:
        return f"{name} has encounters but no amounts."
    what = "encounters" if row.measure == USE else "amounts"
    if is_missing(row.ratio):
        return f"{name} has {what} only in {months}."
    if row.ratio == 0:
        return f"{name} has no {what} in {months}."
    return f"{name}: {row.measure} in {months} is {row.ratio:,.2f} times that of the other months."


def alerts(view: Shown) -> list[Text]:
    answer, found = view.results.run_out, []
    breaks = answer.breaks.assign(segment=answer.breaks["by"].notna())
    leads = {
        False: "The data has a break, so there is no price.",
        True: "A break is priced as it now stands.",
    }
    if not view.settings.accept_breaks:
        leads[True] = "The data starts slowly, so its first months are restated at the later level."
    for accepted, rows in breaks.groupby("accepted"):
        words = [_break_in_words(row) for row in rows.head(MOST_NAMED).itertuples()]
        more = len(rows) > MOST_NAMED and f"There are {spelled(len(rows))} in all."
        found.append(Text(leads[bool(accepted)], sentences(*words, more)))
    if answer.incomplete_months:
        months, effect = answer.incomplete["month"], answer.run_out_effect
        they = "that month is" if len(months) == 1 else "those months are"
        done = "completed by chain ladder" if answer.completed else "left out of cost and cover"
        moved = (
            shown(abs(effect))
            and f"That {'raises' if effect > 0 else 'lowers'} cost a member month by {percent(abs(effect))}."
        )
        lead = f"Claims for {_months(months.iloc[0], months.iloc[-1])} are not all in, so {they} {done}."
        found.append(Text(lead, sentences(moved)))
    return found


@section.text("run-out")
def months_verdict(results: ArchetypeResults, view: Shown) -> list[Text]:
    return alerts(view) or [Text("The months show no break, and no run-out.")]


@section.table("breaks")
def breaks(results: ArchetypeResults, view: Shown) -> Table | None:
    if (rows := results.breaks).empty:
        return None
    columns = [
        Column("Service or segment", rows["service"]),
        Column("In", rows["measure"].str.capitalize()),
        Column("Months", list(map(_months, rows["first_month"], rows["last_month"]))),
        Column("Over the other months", rows["ratio"], "ratio"),
        Column("Of a year’s cost", rows["effect"], "whole percent"),
        Column("Accepted", rows["accepted"].map({True: "Yes", False: "No"})),
    ]
    return Table("Breaks", columns)


@section.table("run-out")
def run_out(results: ArchetypeResults, view: Shown) -> Table | None:
    if (rows := results.incomplete).empty:
        return None
    known = Column("Share of its cost in the data", rows["known"], "whole percent")
    return Table("Run-out", [Column("Month of service", rows["month"].map(_month)), known])


def _by_service(results: ArchetypeResults) -> pd.DataFrame:
    """A row a service, costliest first and the total last. Columns are by figure, and then year."""
    rows, figures = results.services, ["use_per_1000", "unit_cost", "cost_per_member_month"]
    rows = rows.assign(year=pd.factorize(rows["year"])[0], service=rows["service"].map(opening)).astype(
        dict.fromkeys(figures, float)
    )
    wide = rows.pivot(index="service", columns="year", values=figures)
    order = wide[figures[-1]].sum(axis=1).drop(ALL).sort_values(ascending=False, kind="stable")
    return wide.loc[[*order.index, ALL]]


@section.text("services")
def services_verdict(results: ArchetypeResults, view: Shown) -> list[Text]:
    cost = _by_service(results)["cost_per_member_month"].dropna()
    if len(cost) < 2 or ALL not in cost.index or not cost.loc[ALL].min() > 0:
        return []
    total, each = cost.loc[ALL], cost.drop(ALL)
    largest = f"{each.index[0]} costs most, at {percent(each.iloc[0, -1] / total.iloc[-1])} of the total."
    if len(total) == 1:
        return [Text(f"Capped cost was {money(view, total[0])} a member month in {years(view)[0]}.", largest)]
    moves = (each[1] - each[0]).abs().nlargest(2)
    lead = f"Capped cost went from {money(view, total[0])} to {money(view, total[1])} a member month."
    return [
        Text(lead, sentences(largest, moves.any() and f"{listing(moves.index[moves > 0])} moved it most."))
    ]


@section.table("services")
def services(results: ArchetypeResults, view: Shown) -> Table:
    wide = _by_service(results)
    labels = {"use_per_1000": "Use for each 1,000", "unit_cost": in_money(view, "Unit cost")}
    labels["cost_per_member_month"] = in_money(view, "A member month")
    columns = [Column("Service", wide.index)]
    columns += [figures(f"{labels[name]}, {years(view)[year]}", wide[name, year]) for name, year in wide]
    total = [(len(wide) - 1, at) for at in range(len(columns))]
    return Table("Services", columns, marked=total, page_rows=len(wide), withheld=wide.isna().any(axis=1))


@section.figure("months")
def by_month(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    rows = results.service_months
    rows = rows.assign(month=pd.to_datetime(rows["month"]), service=rows["service"].map(opening))
    known = rows.groupby("service")["cost_per_member_month"].count() > rows["month"].nunique() / 3
    broken, ranked = (
        set(map(opening, results.breaks["service"])),
        [name for name in _by_service(results).index if known[name]],
    )
    names = sorted(ranked, key=lambda name: (name != ALL, name not in broken))[:MOST_PANELS]
    if not names or rows["month"].nunique() < 2:
        return None
    rows = rows[rows["service"].isin(names)].dropna(subset="cost_per_member_month")
    rows["service"] = pd.Categorical(rows["service"], names).rename_categories(lambda name: fill(name, 24))
    firsts = sorted(rows["month"].unique())[::12]
    across = 3 if len(names) in (5, 6) else min(len(names), 4)
    note = sentences(
        len(names) < len(known) and "These are the costliest services that have enough users to show.",
        len(rows) < len(names) * rows["month"].nunique()
        and "A month with few users, or no data, is left out.",
    )
    return (
        p9.ggplot(rows, p9.aes("month", "cost_per_member_month"))
        + p9.geom_col(fill=BLUE, width=24)
        + p9.facet_wrap("service", ncol=across, scales="free_y")
        + p9.scale_x_date(breaks=firsts, labels=[f"{MONTHS[day.month - 1][:3]} {day.year}" for day in firsts])
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="", y=in_money(view, "A member month"))
        + look(0.6 + 1.05 * -(-len(names) // across), axis_text_x=p9.element_text(ha="left"))
        + footnote(note)
    )
