"""What each archetype cost a year later."""

import pandas as pd
import plotnine as p9

from analysis.archetypes.model import SHORT_HISTORY
from analysis.exhibits.archetypes.shared import colours, legend_height
from analysis.exhibits.rating.words import (
    interval_note,
    money_format,
    relativity_columns,
    shown_prefix,
    why_untested,
)
from analysis.exhibits.rating.years import ForecastView, years
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, Figure, look
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, is_missing, listing, percent, sentences, shown, when
from analysis.rating.next_year import on_basis
from analysis.rating.outcome import A_HEAD, BY_COVER
from analysis.rating.questions import ForecastResults
from analysis.rating.relativities import ENDS

section = Section()
_CAPPED_ENDS = [("lower", "low"), ("upper", "high")]


def outlook(view: ForecastView) -> Text:
    (year, following), answer, horizon = years(view), view.results.next_year, view.results.horizon
    if answer is None:
        return Text(f"The archetypes are untested as a forecast, as {why_untested(view)}.")
    top, prefix = (
        answer.leading.set_index("archetype").loc[view.results.care.costliest],
        shown_prefix(answer.leading),
    )
    relativity, lower, upper = top[[prefix + end for end in ENDS]]
    if is_missing(relativity):
        return Text(f"The costliest archetype’s {following} cost rests on too few members to show.")
    unit = when(answer.basis == BY_COVER, " a covered year") + when(prefix, ", with large claims capped")
    lead = f"In {following}, {top.name} cost {relativity:.2f} times the average{unit}."
    body = f"The 95% interval is {lower:.2f} to {upper:.2f}."
    if not horizon.whole_years:
        body += " With a year incomplete, how much of its excess persists cannot be measured."
    elif shown(top.this_relativity - 1) and relativity > 1 and not prefix:
        kept = (
            f"{percent(top.persists)} of its excess persisted"
            if shown(1 - top.persists)
            else "none of it wore off"
        )
        body += (
            f" In {year} it was {top.this_relativity:.2f} times{when(shown(top.persists), f', so {kept}')}."
        )
    return Text(lead, body)


def _in_both_years(results: ForecastResults) -> pd.DataFrame:
    """The archetypes' relativities, capped in both years if either year's must be."""
    if not results.next_year or not results.horizon.whole_years:
        return pd.DataFrame()
    rows, names = results.next_year.leading, ["this_relativity", *ENDS]
    rows = rows[rows["archetype"] != SHORT_HISTORY]
    capped = rows[names].isna().all().any()
    figures = {name: rows[f"capped_{name}" if capped else name] for name in names}
    return rows.assign(**figures, capped=capped).dropna(subset=["this_relativity", "relativity"])


def _drift(both: pd.DataFrame, view: ForecastView) -> Text:
    """Worked from the points that the picture draws, so that the two agree."""
    (year, following), before, after = years(view), both["this_relativity"], both["relativity"]
    closer = (after - 1).abs() < (before - 1).abs()
    which = "Capped relativities" if both["capped"].any() else "Relativities"
    ranges = (
        f"{which} ran from {before.min():.2f} to {before.max():.2f} in {year}, "
        f"and from {after.min():.2f} to {after.max():.2f} in {following}."
    )
    if not closer[[before.idxmin(), before.idxmax()]].all():
        stayed = listing(both["archetype"][~closer])
        return Text(f"{stayed} did not drift toward the middle.", ranges)
    exceptions = [
        f"{row.archetype} went from {row.this_relativity:.2f} to {row.relativity:.2f}"
        for row in both[~closer].itertuples()
    ]
    return Text(
        f"The {'cheapest and costliest groups' if exceptions else 'groups'} drift toward the middle.",
        sentences(
            ranges,
            bool(exceptions) and f"Between them, {listing(exceptions)}.",
            "Some heavy users recover and some light users fall ill. A price set on the first year would "
            "overcharge the costliest group and undercharge the cheapest.",
        ),
    )


@section.text("next-year")
def next_year(results: ForecastResults, view: ForecastView) -> list[Text]:
    both = _in_both_years(results)
    return [outlook(view), _drift(both, view)] if len(both) > 1 else [outlook(view)]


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
        + p9.labs(x="", y=f"{'Capped cost' if both['capped'].any() else 'Cost'} over the book’s average")
        + look(2.7 + legend_height(view))
    )
    top = both.iloc[-1]
    change = f"{top.archetype} goes from {top.this_relativity:.1f} to {top.relativity:.1f} times the average."
    missing = len(both) < results.summary["k"]
    note = sentences(
        bool(both["capped"].any()) and "Large claims are capped.",
        missing and "An archetype that rests on too few members is left out.",
    )
    return Figure(plot, f"Each archetype’s cost relative to the book in both years. {change}", note)


@section.table("relativities")
def relativities(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.next_year):
        return None
    (year, following), rows, by_cover = years(view), answer.leading, answer.basis == BY_COVER
    prefix, short = shown_prefix(rows), rows["archetype"] == SHORT_HISTORY
    columns = [
        Column("Archetype", rows["archetype"]),
        Column(year + when(prefix, ", capped"), rows[f"{prefix}this_relativity"].mask(short), "ratio"),
        *relativity_columns(rows, following),
        *(
            Column(f"Capped {end}", rows[f"capped_{name}"], "ratio", only="workbook")
            for name, end in _CAPPED_ENDS
        ),
        Column("Excess that persists", rows["persists"].where(rows["persists"] >= 0), "whole percent"),
        *[Column(f"{following}, a head", on_basis(answer.pricing, A_HEAD)["relativity"], "ratio")] * by_cover,
    ]
    note = (
        f"Cost {'under cover, a covered year,' if by_cover else 'a head'} over the book’s in the same year, "
        f"so net of trend. {interval_note(view, rows)} No excess is shown for a group that began near "
        "the average, or crossed it."
    )
    return Table("Relativities", columns, note, [(at, 2) for at in rows.index], withheld=rows["withheld"])


@section.table("next-year")
def cost(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.next_year):
        return None
    (year, following), rows = years(view), results.clusters
    months = 12 - len(results.summary["missing_months"][0])
    amounts = {
        f"Mean, {when(months < 12, f'{months} months of ')}{year}": rows["mean_allowed"],
        f"Mean, {following}": rows["next_mean"],
        f"Mean, {results.horizon.next_months} months of {following}": rows["next_mean_so_far"],
        f"Median, {following}": rows["next_median"],
    }
    if answer.basis == BY_COVER or rows["next_mean"].isna().all():
        amounts[f"A covered year, {following}"] = rows["next_cost_per_year"]
    columns = [Column(label, values, money_format(pd.concat(amounts))) for label, values in amounts.items()]
    note = "Means and medians count every listed member, and one with no encounters as zero."
    names = Column("Archetype", rows["archetype"])
    return Table("Next year’s cost", [names, *columns], note, withheld=rows["withheld"])
