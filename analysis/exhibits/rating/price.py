"""The price for next year, the services and months behind it, and the rating table that shares it out."""

from textwrap import fill
from typing import Any

import pandas as pd
import plotnine as p9

from analysis.archetypes.grouping import SHORT_HISTORY
from analysis.exhibits.archetypes.shared import Shown, grid, times, years
from analysis.exhibits.section import Section
from analysis.exhibits.style import BLUE, footnote, look, plain_numbers
from analysis.exhibits.table import EVERY_ROW, Table
from analysis.exhibits.text import MONTHS, Said, Text, listing, opening, percent, shown, spelled, when
from analysis.rating.breaks import NO_AMOUNTS, USE
from analysis.rating.price import Price, Rating
from analysis.rating.score import COMBINED
from analysis.rating.services import ALL
from analysis.rating.study import ArchetypeResults
from analysis.rating.table import ON_ARCHETYPES, ONE_RATE
from analysis.statistics import significant

section = Section()
MOST_NAMED, MOST_PANELS = 3, 8


def _months(*days: str) -> str:
    return " to ".join(f"{MONTHS[int(day[5:7]) - 1]} {day[:4]}" for day in dict.fromkeys(days))


def _change(share: float) -> str:
    return f"{share:+z.1%}".replace("-", "\N{MINUS SIGN}")


def _why_no_price(results: ArchetypeResults, year: str) -> str:
    if not results.horizon.has_next_year:
        data = "too little" if results.horizon.next_year_begun else "no"
        return f"There is {data} {year} data to test on. Extract two years in a row, and profile the first."
    if results.run_out.broken:
        return (
            "Mend the extract first. A renamed service can be joined up under “categories”, a segment left "
            "out with “where_not”, and a real change named under “accept_breaks”."
        )
    return f"Too few members have both a profile and cover in {year}."


@section.text("price")
def projection(results: ArchetypeResults, view: Shown) -> Said:
    _, following, priced = years(view)
    if not (price := results.price):
        return Text("Do not price on this study.", _why_no_price(results, following))
    interval = f"95% interval {_change(price.trend_lower)} to {_change(price.trend_upper)}"
    body = f"That assumes the trend observed, {_change(price.trend)} ({interval}): confirm it."
    if price.trend_is_set:
        observed = f"{_change(price.observed_trend)} was observed ({interval})"
        body = f"That is at the study’s trend of {_change(price.trend)}; {observed}."
    if results.advice.provisional:
        why = "a back-test disagreed" if results.horizon.whole_years else "it rests on part of a year"
        body += f" Treat it as provisional, since {why}."
    monthly, total = view.money(price.projected_monthly), view.money(price.projected_cost)
    return Text(f"Expect claims of {monthly} a member month in {priced}, or {total} in all.", body)


@section.facts("price", of="price")
def price_facts(price: Price, view: Shown) -> dict[str, Any]:
    summary = view.results.summary
    shares = {name: summary[name] for name in ("tail_allowance", "birth_load", "pooling_charge")}
    return {name: when(shown(share), percent(share)) for name, share in shares.items()} | {
        "members": view.count(price.projected_members, "member"),
        "base_rate": view.money(price.base_rate),
        "interval": f"{view.money(price.base_rate_lower)} to {view.money(price.base_rate_upper)}",
        "pooling_level": view.money(summary["cap"]),
    }


@section.table("price", "Price")
def build_up(table: Table, view: Shown) -> None:
    if not (price := view.results.price):
        return
    _, following, priced = years(view)
    # It starts from the very figure that the table of services prints.
    capped = significant(_by_service(view.results.services).loc[ALL].iloc[-1]).item()
    base, outside = significant(price.base_monthly).item(), view.results.membership.cover_from != "assumed"
    steps = {
        f"Capped cost in {following}, allowing for run-out": capped,
        "Allowance for cost above the caps" + when(outside, ", less cost outside cover"): base - capped,
        "Base rate": base,
        f"Trend, at {_change(price.trend)}": base * price.trend,
        f"Projected for {priced}": price.projected_monthly,
    }
    table.add("Step", list(steps))
    table.add(view.in_money("A member month"), list(steps.values()), "figure")
    table.shaded = [step.startswith("Projected") for step in steps]


def _break_in_words(row: Any) -> str:
    name = opening(row.service) + when(pd.notna(row.by), " (a segment)")
    months, what = _months(row.first_month, row.last_month), "encounters" if row.measure == USE else "amounts"
    if row.measure == NO_AMOUNTS:
        return f"{name} has encounters but no amounts."
    if pd.isna(row.ratio):
        return f"{name} has {what} only in {months}."
    if row.ratio == 0:
        return f"{name} has no {what} in {months}."
    return f"{name}: {row.measure} in {months} is {row.ratio:,.2f} times that of the other months."


def alerts(view: Shown) -> list[Text]:
    answer, found = view.results.run_out, []
    for accepted, rows in answer.breaks.groupby("accepted"):
        lead = "A break is priced as it now stands."
        if not accepted:
            lead = "The data has a break, so there is no price."
        elif not view.settings.accept_breaks:
            lead = "The data starts slowly, so its first months are restated at the later level."
        words = " ".join(map(_break_in_words, rows.head(MOST_NAMED).itertuples()))
        more = when(len(rows) > MOST_NAMED, f" There are {spelled(len(rows))} in all.")
        found.append(Text(lead, words + more))
    if answer.incomplete_months:
        months, effect = answer.incomplete["month"], answer.run_out_effect
        they = "that month is" if len(months) == 1 else "those months are"
        done = "completed by chain ladder" if answer.completed else "left out of cost and cover"
        lead = f"Claims for {_months(months.iloc[0], months.iloc[-1])} are not all in, so {they} {done}."
        verb = "raises" if shown(effect) else "lowers"
        moved = f"That {verb} cost a member month by {percent(abs(effect))}."
        found.append(Text(lead, when(shown(abs(effect)), moved)))
    return found


@section.text("run-out")
def months_verdict(results: ArchetypeResults, view: Shown) -> Said:
    return alerts(view) or Text("The months show no break, and no run-out.")


@section.table("breaks", "Breaks", of="breaks")
def breaks(table: Table, view: Shown) -> None:
    table.add("Service or segment", "service")
    table.add("In", table.rows["measure"].map(opening))
    table.add("Months", list(map(_months, table.rows["first_month"], table.rows["last_month"])))
    table.add("Over the other months", "ratio", "ratio")
    table.add("Of a year’s cost", "effect", "whole percent")
    table.add("Accepted", "accepted")


@section.table("run-out", "Run-out", of="incomplete")
def run_out(table: Table, view: Shown) -> None:
    table.add("Month of service", table.rows["month"].map(_months))
    table.add("Share of its cost in the data", "known", "whole percent")


def _by_service(services: pd.DataFrame) -> pd.DataFrame:
    """A row a service, costliest first and the total last. Columns are by figure, and then year."""
    figures = ["use_per_1000", "unit_cost", "cost_per_member_month"]
    rows = services.assign(year=pd.factorize(services["year"])[0], service=services["service"].map(opening))
    wide = rows.astype(dict.fromkeys(figures, float)).pivot(index="service", columns="year", values=figures)
    order = wide["cost_per_member_month"].sum(axis=1).drop(ALL).sort_values(ascending=False, kind="stable")
    return wide.loc[[*order.index, ALL]]


@section.text("services", of="services")
def services_verdict(services: pd.DataFrame, view: Shown) -> Said:
    cost = _by_service(services)["cost_per_member_month"].dropna()
    if len(cost) < 2 or ALL not in cost.index or not cost.loc[ALL].min() > 0:
        return None
    total, each = cost.loc[ALL], cost.drop(ALL)
    largest = f"{each.index[0]} costs most, at {percent(each.iloc[0, -1] / total.iloc[-1])} of the total."
    if len(total) == 1:
        return Text(f"Capped cost was {view.money(total[0])} a member month in {years(view)[0]}.", largest)
    moves = (each[1] - each[0]).abs().nlargest(2)
    lead = f"Capped cost went from {view.money(total[0])} to {view.money(total[1])} a member month."
    return Text(lead, largest + when(moves.any(), f" {listing(moves.index[moves > 0])} moved it most."))


@section.table("services", "Services", of="services", page_rows=EVERY_ROW)
def services(table: Table, view: Shown) -> None:
    labels = {"use_per_1000": "Use for each 1,000", "unit_cost": view.in_money("Unit cost")}
    labels["cost_per_member_month"] = view.in_money("A member month")
    wide = _by_service(table.rows)
    table.rows = wide.set_axis([f"{labels[name]}, {years(view)[year]}" for name, year in wide], axis=1)
    table.add_each("figure", "Service")
    table.shaded = wide.index == ALL


@section.figure("months", of="service_months")
def by_month(rows: pd.DataFrame, view: Shown) -> p9.ggplot | None:
    """The whole book, any service with a break, and then the costliest."""
    rows = rows.assign(month=pd.to_datetime(rows["month"]), service=rows["service"].map(opening))
    months, broken = sorted(rows["month"].unique()), set(map(opening, view.results.breaks["service"]))
    known = rows.groupby("service")["cost_per_member_month"].count() > len(months) / 3
    names = [name for name in _by_service(view.results.services).index if known[name]]
    names = sorted(names, key=lambda name: (name != ALL, name not in broken))[:MOST_PANELS]
    if not names or len(months) < 2:
        return None
    rows = rows[rows["service"].isin(names)].dropna(subset="cost_per_member_month")
    rows["service"] = pd.Categorical(rows["service"], names).rename_categories(lambda name: fill(name, 19))
    across, firsts = 3 if len(names) in (5, 6) else min(len(names), 4), months[::12]
    return (
        p9.ggplot(rows, p9.aes("month", "cost_per_member_month"))
        + p9.geom_col(fill=BLUE, width=24)
        + p9.facet_wrap("service", ncol=across, scales="free_y")
        + p9.scale_x_date(breaks=firsts, labels=[f"{MONTHS[day.month - 1][:3]} {day.year}" for day in firsts])
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="", y=view.in_money("A member month"))
        + look(0.6 + 1.05 * -(-len(names) // across), axis_text_x=p9.element_text(ha="left"))
        + footnote(
            len(names) < len(known) and "These are the costliest services that have enough users to show.",
            len(rows) < len(names) * len(months) and "A month with few users, or no data, is left out.",
        )
    )


@section.text("rating", of="table_choice")
def rating(answer: Rating, view: Shown) -> Said:
    if view.results.advice.table == ONE_RATE:
        body = f"No table foresees members’ {years(view)[1]} cost better than that."
        return Text("Charge one rate for all.", body)
    rows, own = answer.rating[answer.rating["tier"] != SHORT_HISTORY], answer.archetype_rows
    scores = view.results.prediction.set_index("model")["r2"]
    if answer.price_on == ON_ARCHETYPES:
        what = f"the {spelled(len(own), 'archetype')}"
        against = f"{scores[view.results.summary['best_existing']]:z.3f} for their best rival"
    else:
        tiers = spelled(len(rows) - len(own), "tier") + when(answer.scored_by, " of a score")
        tiers += when(answer.scored_by == COMBINED, " that includes the risk score in use")
        what = f"{listing(own)}, and on {tiers} for the other members" if own else tiers
        against = f"{scores.iloc[0]:z.3f} for the archetypes alone"
    lowest, highest = times(rows["relativity"].min()), times(rows["relativity"].max())
    body = f"On held-out members the table’s R² is {answer.rating_r2:.3f}, against {against}."
    return Text(f"Price on {what}, at {lowest} to {highest} times the average.", body)


@section.facts("table", of="table_choice")
def table_facts(answer: Rating, view: Shown) -> dict[str, Any]:
    return {
        "has_rows": view.results.advice.table != ONE_RATE,
        "has_tiers": bool(answer.rating["score_from"].notna().any()),
        "by_age": len(answer.age_sex) > 1,
    }


@section.table("prices", "Prices", of="rating")
def prices(table: Table, view: Shown) -> None:
    table.add("Row", "tier")
    table.add("Members", "members", "whole")
    table.add("Relativity", "relativity", "figure")
    table.add(view.in_money("A month"), "monthly_price", "figure")


@section.table("rating", "Rating table", of="rating")
def rating_table(table: Table, view: Shown) -> None:
    table.add("Row", "tier")
    table.add("Relativity", "relativity", "figure", shaded=True)
    table.add(view.in_money("Score from"), "score_from", "figure")
    table.add("Members", "members", "whole")
    table.add_interval("Own cost", "actual")
    table.add("If pooled", "capped_relativity", "figure")


@section.table("formula", "Score", of="formula", page_rows=EVERY_ROW)
def formula(table: Table, view: Shown) -> None:
    if view.results.rating["score_from"].notna().any():
        table.add("Term", table.rows["term"].map(opening))
        table.add(view.in_money("Adds"), "coefficient", "as read")
        table.add("And this share of its cost", "of_cost", "percent")


@section.table("short-histories", "Short histories", of="age_sex")
def short_histories(table: Table, view: Shown) -> None:
    if len(table.rows) > 1:
        table.rows = grid(table.rows, "sex", "age", "relativity").assign(withheld=False)
        table.add_each("figure", "Sex")


@section.text("fairness", of="fairness")
def fairness_verdict(checks: pd.DataFrame, view: Shown) -> Said:
    if len(rows := checks.dropna(subset="ratio")) < 2:
        return None
    wrong = rows[rows["mispriced"].eq(True)]
    kinds = {"Row": "in {}", "Archetype": "in {}", "Age": "in the age band {}", "Service used": "who used {}"}
    named = listing(
        f"those {kinds[row.by].format(row.group)} cost {row.ratio:.2f} times their price"
        for row in wrong.drop_duplicates("group").nlargest(MOST_NAMED, "exposed").itertuples()
    )
    many = f"{spelled(len(wrong))} find{when(len(wrong) == 1, 's')}" if named else "none finds"
    lead = f"Of {len(rows):,} checks, {many} a price that is out by a tenth, beyond chance."
    return Text(lead, when(named, f"{opening(named)}."))


@section.table("fairness", "Fairness", of="fairness", page_rows=EVERY_ROW)
def fairness(table: Table, view: Shown) -> None:
    table.rows = table.rows.dropna(subset="ratio")
    table.add("By", "by", "group")
    table.add("Members in question", "group")
    table.add("Members", "exposed", "whole")
    table.add_interval("Actual over predicted", "ratio", shaded=table.rows["mispriced"].eq(True))
