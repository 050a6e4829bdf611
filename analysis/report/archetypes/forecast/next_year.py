"""What each archetype cost a year later."""

import pandas as pd
import plotnine as p9

from analysis.archetypes.forecast.next_year import on_basis
from analysis.archetypes.forecast.questions import ForecastResults
from analysis.archetypes.forecast.relativities import A_HEAD, BY_COVER
from analysis.report.archetypes.forecast.years import ForecastView, years
from analysis.report.archetypes.shared import colours
from analysis.report.section import Section
from analysis.report.style import GREY, Figure, look
from analysis.report.table import Column, Table
from analysis.report.text import Text, percent, when

section = Section()


def outlook(view: ForecastView) -> Text:
    (year, following), answer = years(view), view.results.next_year
    if answer is None:
        return Text(
            f"There is too little {following} data to test the archetypes against the next year’s cost."
        )
    top = answer.leading.set_index("archetype").loc[view.results.care.costliest]
    if not top.relativity >= 0:
        return Text(f"The costliest archetype’s {following} cost rests on too few members to show.")
    unit, whole = when(answer.basis == BY_COVER, " a covered year"), view.results.horizon.whole_years
    lead = f"In {following}, {top.name} cost {top.relativity:.2f} times the average{unit}."
    body = f"The 95% interval is {top.lower:.2f} to {top.upper:.2f}."
    if not whole:
        body += " With a year incomplete, how much of its excess persists cannot be measured."
    elif top.persists > 0:
        gap = "the gap widened" if top.persists > 1 else f"{percent(top.persists)} of its excess persisted"
        body += f" In {year} it was {top.this_relativity:.2f} times, so {gap}."
    return Text(lead, body)


def _in_both_years(results: ForecastResults) -> pd.DataFrame:
    both = on_basis(results.pricing).dropna(subset=["this_relativity", "relativity"])
    return both if results.horizon.whole_years else both[:0]


@section.text("next-year")
def next_year(results: ForecastResults, view: ForecastView) -> list[Text]:
    if len(both := _in_both_years(results)) < 2:
        return [outlook(view)]
    (year, following), low, high = years(view), both.iloc[0], both.iloc[-1]
    ranges = (
        f"Relativities ran from {low.this_relativity:.2f} to {high.this_relativity:.2f} in {year}, "
        f"and from {low.relativity:.2f} to {high.relativity:.2f} in {following}."
    )
    if not high.relativity - low.relativity < high.this_relativity - low.this_relativity:
        unusual = "That is unusual, so check the data before relying on it."
        return [outlook(view), Text("The groups did not drift toward the middle.", f"{ranges} {unusual}")]
    meaning = (
        "Some heavy users recover and some light users fall ill. A price set on the first year would "
        "overcharge the costliest group and undercharge the cheapest."
    )
    return [outlook(view), Text("The groups drift toward the middle.", f"{ranges} {meaning}")]


@section.figure("drift")
def drift(results: ForecastResults, view: ForecastView) -> Figure | None:
    if (both := _in_both_years(results)).empty:
        return None
    points = both.melt(["archetype"], ["this_relativity", "relativity"])
    plot = (
        p9.ggplot(points, p9.aes("variable", "value", color="archetype", group="archetype"))
        + p9.geom_hline(yintercept=1, color=GREY, linetype="dashed")
        + p9.geom_line(size=1)
        + p9.geom_linerange(p9.aes(x=2, y="lower", ymin="lower", ymax="upper"), both, show_legend=False)
        + p9.geom_point(size=2.2)
        + colours(view)
        + p9.scale_x_discrete(limits=["this_relativity", "relativity"], labels=years(view), expand=(0, 0.2))
        + p9.expand_limits(y=0)
        + p9.labs(x="", y="Cost over the book’s average")
        + look(2.7)
    )
    top = both.iloc[-1]
    change = f"{top.archetype} goes from {top.this_relativity:.1f} to {top.relativity:.1f} times the average."
    return Figure(plot, f"Each archetype’s cost relative to the book in both years. {change}")


@section.table("relativities")
def relativities(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.next_year):
        return None
    (year, following), rows, by_cover = years(view), answer.leading, answer.basis == BY_COVER
    labels = {"this_relativity": year, "relativity": following, "lower": "Low", "upper": "High"}
    labels |= {"capped_relativity": "Capped", "capped_lower": "Capped low", "capped_upper": "Capped high"}
    columns = [
        Column("Archetype", rows["archetype"]),
        *(Column(label, rows[name], "ratio") for name, label in labels.items()),
        Column("Excess that persists", rows["persists"], "whole percent"),
        *[Column(f"{following}, a head", on_basis(answer.pricing, A_HEAD)["relativity"], "ratio")] * by_cover,
    ]
    note = (
        f"Cost {'under cover, a covered year,' if by_cover else 'a head'} over the book’s in the same year, "
        f"so net of trend. Low and high bound a 95% interval. The cap is {answer.cap:,.0f} a member."
    )
    return Table("Relativities", columns, note, [(at, 2) for at in rows.index], withheld=rows["withheld"])


@section.table("next-year")
def cost(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.next_year):
        return None
    (year, following), rows = years(view), results.clusters
    money = {
        f"Mean, {year}": rows["mean_allowed"],
        f"Mean, {following}": rows["next_mean"],
        f"Mean, {following} so far": rows.get("next_mean_so_far"),
        f"Median, {following}": rows["next_median"],
    }
    if answer.basis == BY_COVER:
        money[f"A covered year, {following}"] = 12 * rows["next_cost_per_member_month"]
    columns = [Column(label, values, "whole") for label, values in money.items() if values is not None]
    note = "Means and medians count every listed member, and one with no encounters as zero."
    names = Column("Archetype", rows["archetype"])
    return Table("Next year’s cost", [names, *columns], note, withheld=rows["withheld"])
