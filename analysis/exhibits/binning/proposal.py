"""What should the basis be? The factors to adopt, and what they do."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.exhibits.binning.earlier import Column, Section, Table
from analysis.exhibits.binning.words import AXIS_LABELS, BinningView, band, money, name_of, plain
from analysis.exhibits.disclosure import OTHER
from analysis.exhibits.style import BLUE, GREY, ORANGE, look, plain_numbers, plain_years
from analysis.exhibits.text import Text, listing, opening, percent, rate, sentences, shown, spelled, when
from analysis.experience.proposal import Proposal
from analysis.experience.review import KEEP, NEW, RESCALE, RESHAPE
from analysis.statistics import poisson_interval

section = Section("proposal")
# Rates that span this multiple are drawn on a log scale.
WIDE = 15
# The workbook holds a proposed basis of up to so many rows. A base table is printed in columns of so many.
MOST_IN_WORKBOOK, ROWS_A_COLUMN = 60_000, 25
_MEASURES = {"q": "Annual probability", "rate": "Claims a year"}
_LEADS = {
    KEEP: "We propose no change.",
    RESCALE: "We propose the current basis, with every rate scaled alike.",
    RESHAPE: "We propose a basis with a new shape.",
    NEW: "We propose a graduated table.",
}


def where(row: dict[Any, Any], view: BinningView, named: bool = True) -> str:
    """The policies that a row of the factors is for."""
    parts = []
    for column, value in row.items():
        key, _, end = column.rpartition("_")
        if end in ("level", "from") and not pd.isna(value):
            words = plain(value) if end == "level" else band(value, row[f"{key}_to"], key, view)
            parts.append(when(named, f"{name_of('size' if key == 'amount' else key)} ") + words)
    return ", ".join(parts) or "all policies"


def _signed(share: float) -> str:
    return "under 1%" if abs(share) < 0.005 else f"{share:+.0%}".replace("-", "\N{MINUS SIGN}")


def _claims(number: float) -> str:
    return f"{number:,.0f}" if number >= 20 else f"{number:.1f}"


def movement(proposal: Proposal) -> str:
    low, high = _signed(proposal.lowest_factor - 1), _signed(proposal.highest_factor - 1)
    low, high = (end.replace("under 1%", "nothing") for end in (low, high))
    return when(proposal.drivers, f"The rates move by between {low} and {high}.")


def impact(proposal: Proposal, view: BinningView) -> str:
    year: dict[Any, Any] = next(iter(proposal.proposed_impact.to_dict("records")), {})
    if not shown(claims := year.get("proposed_claims", 0)):
        return ""
    whom, amount = f"the {year['policies']:,.0f} policies in force", year.get("proposed_amount")
    if proposal.action in (KEEP, NEW) or not shown(before := year["current_claims"]):
        by_amount = f", or {money(amount, view)} by amount" if shown(amount) else ""
        return f"It expects {_claims(claims)} claims in a year on {whom}{by_amount}."
    words = f"A year’s expected claims on {whom} go from {_claims(before)} to {_claims(claims)}"
    by_amount = f", and {_signed(amount / year['current_amount'] - 1)} by amount" if shown(amount) else ""
    return f"{words} ({_signed(claims / before - 1)}{by_amount})."


def by_driver(proposal: Proposal, view: BinningView) -> list[Text]:
    """A point for each set of factors, the one that ranges most widely first."""
    points = []
    for driver, table in proposal.adjustments.query("driver != 'all'").groupby("driver", sort=False):
        rows, names = (
            table.sort_values("factor", kind="stable").to_dict("records"),
            str(driver).split(" and "),
        )
        low, high = (f"{row['factor']:.2f} for {where(row, view)}" for row in (rows[0], rows[-1]))
        body = f"The factor is {low}." if len(rows) == 1 else f"The factors run from {low} to {high}."
        lead = f"{opening(listing(map(name_of, names)))} {'matters' if len(names) == 1 else 'act together'}."
        points.append((max(rows[-1]["factor"], 1) / min(rows[0]["factor"], 1), Text(lead, body)))
    return [text for _, text in sorted(points, key=lambda point: -point[0])]


def own_rates(proposal: Proposal, view: BinningView) -> Text | None:
    """What is proposed other than by factors."""
    table, bands = proposal.base_rates, view.results.proposed_bands
    if proposal.action != NEW:
        lead = f"The basis has {spelled(len(table), 'rate')} of zero where there are claims."
        return Text(lead, "They cannot be true, and take the book’s own experience.") if len(table) else None
    key, rates = table.columns[0], table[proposal.measure]
    places = _base_bands(table)
    low, high = (
        f"{rate(rates[at])} at {name_of(key)} {places[at]}" for at in (rates.idxmin(), rates.idxmax())
    )
    lead = f"The base table runs from {low} to {high}." if rates.max() > 1.1 * rates.min() else ""
    own = bands[bands["view"] == key].dropna(subset="actual")
    if not proposal.at_recent_level or own.empty:
        return Text(lead) if lead else None
    most = own.loc[(own["proposed_expected"] - own["claims"]).abs().idxmax()]
    share = percent(own["proposed_expected"].sum() / own["claims"].sum())
    body = (
        f"The rate has drifted, so the proposal is at the latest year’s level, {share} of the study’s. "
        f"At {name_of(key)} {band(most['from'], most['to'], key)} it is {rate(most['proposed'])}, "
        f"against a crude {rate(most['actual'])}."
    )
    return Text(lead, body)


def _base_bands(table: pd.DataFrame) -> list[str]:
    key = table.columns[0]
    edges = [table[key].iloc[0] if key == "duration" else -np.inf, *table[key][1:], np.inf]
    return [band(low, high, key) for low, high in zip(edges, edges[1:])]


@section.text("proposal")
def finding(proposal: Proposal, view: BinningView) -> list[Text]:
    moves = when(proposal.action == RESHAPE, movement(proposal))
    return [Text(_LEADS[proposal.action], sentences(moves, impact(proposal, view)))]


@section.facts("proposal")
def proposal_facts(proposal: Proposal, view: BinningView) -> dict[str, Any]:
    improvement = view.settings.improvement
    return {
        "action": proposal.action,
        "has_factors": len(proposal.adjustments) > 0,
        "at_recent_level": proposal.at_recent_level,
        "base_year": improvement and improvement.base_year,
        "is_select": "issue_age" in proposal.keys and "age" in proposal.drivers,
        "rates": f"{len(proposal.proposed_basis):,}",
        "in_workbook": len(proposal.proposed_basis) <= MOST_IN_WORKBOOK,
    }


@section.table("adjustments")
def adjustments(proposal: Proposal, view: BinningView) -> Table | None:
    if (table := proposal.adjustments).empty:
        return None
    drivers = [opening(listing(map(name_of, each.split(" and ")))) for each in table["driver"]]
    rows = [where(row, view, " and " in row["driver"]) for row in table.to_dict("records")]
    first = ~table["driver"].duplicated()
    columns = [
        Column("By", np.where(first, drivers, "").tolist(), only="page"),
        Column("By", drivers, only="workbook"),
        Column("For", list(map(opening, rows))),
        Column(
            "Factor", table["factor"], ["ratio" if each >= 0.1 else "as read" for each in table["factor"]]
        ),
        Column("Credibility", table["credibility"], "whole percent"),
        *_as_they_are(table.drop(columns=["driver", "factor", "credibility"]), "workbook"),
    ]
    return Table("Factors to adopt", columns, page_rows=len(table))


def _as_they_are(table: pd.DataFrame, only: Any = None) -> list[Column]:
    return [
        Column(
            opening(str(name).replace("_", " ")),
            values,
            "as read" if values.dtype.kind == "f" else "text",
            only,
        )
        for name, values in table.drop(columns="withheld").items()
    ]


@section.table("base-rates")
def base_rates(proposal: Proposal, view: BinningView) -> Table | None:
    table = proposal.base_rates
    if proposal.action != NEW:
        return Table("Rates in place of zero", _as_they_are(table)) if len(table) else None
    places, rates, columns = _base_bands(table), list(table[proposal.measure]), list[Column]()
    length = -(-len(table) // min(-(-len(table) // ROWS_A_COLUMN), 3))
    for at in range(0, len(table), length):
        blanks = [""] * max(at + length - len(table), 0)
        columns += [
            Column(opening(name_of(table.columns[0])), [*map(opening, places[at : at + length]), *blanks]),
            Column(_MEASURES[proposal.measure], [*rates[at : at + length], *blanks], "as read"),
        ]
    return Table("Base table", columns, page_rows=length)


@section.table("proposed-basis")
def proposed_basis(proposal: Proposal, view: BinningView) -> Table | None:
    """For the workbook. Levels too rare to name have no factor, so one set of rows serves them all."""
    if len(table := proposal.proposed_basis) > MOST_IN_WORKBOOK:
        return None
    for key in (key for key in proposal.splits if table.get(key, pd.Series(0.0)).dtype.kind != "f"):
        named = [
            *view.results.by_levels.query("by == @key")["level"],
            *proposal.adjustments.get(f"{key}_level", []),
        ]
        table = table.assign(**{key: table[key].where(table[key].isin(named), OTHER)}).drop_duplicates()
    return Table("The proposed basis, whole", _as_they_are(table))


@section.table("proposal")
def compared(proposal: Proposal, view: BinningView) -> Table | None:
    if proposal.action == KEEP or (rows := view.results.proposed_bands).empty:
        return None
    places = [
        plain(row["level"]) if pd.isna(row["from"]) else band(row["from"], row["to"], row["view"], view)
        for row in rows.to_dict("records")
    ]
    views = rows["view"].map(name_of).map(opening)
    columns = [
        Column("By", views.mask(views.duplicated(), ""), only="page"),
        Column("By", views, only="workbook"),
        Column("For", list(map(opening, places))),
        *(Column(opening(end), rows[end], "fine", only="workbook") for end in ("from", "to")),
        Column("Claims", rows["claims"], "whole"),
        *(
            Column(opening(name), rows[name], "rate")
            for name in ("actual", "current", "proposed")
            if name in rows
        ),
        *([Column("Change", rows["change"], "whole percent")] if proposal.action == RESHAPE else []),
    ]
    note = f"{_MEASURES[proposal.measure]}."
    return Table("Crude against proposed", columns, note, page_rows=45, withheld=rows["withheld"])


@section.table("impact")
def a_year_of_claims(proposal: Proposal, view: BinningView) -> Table | None:
    year = proposal.proposed_impact
    if proposal.action in (KEEP, NEW) or not (year.get("current_claims", pd.Series()) > 0).any():
        return None
    names = {
        key: name
        for key, name in (("claims", "By count"), ("amount", "By amount"))
        if f"current_{key}" in year
    }
    current, proposed = (
        year[[f"{side}_{key}" for key in names]].iloc[0].to_numpy() for side in ("current", "proposed")
    )
    formats = ["tenth" if value < 20 else "whole" for value in current]
    columns = [
        Column("Expected claims", list(names.values())),
        Column("Current", current, formats),
        Column("Proposed", proposed, formats),
        Column("Change", proposed / np.where(current > 0, current, np.nan) - 1, "whole percent"),
    ]
    return Table("A year’s expected claims", columns, withheld=True)


@section.figure("proposal")
def picture(proposal: Proposal, view: BinningView) -> p9.ggplot | None:
    rows, ranges = view.results.proposed_curves, view.results.standouts.graduated_ranges
    rows = rows[rows["view"].isin(ranges) & (rows["proposed"] > 0)]
    for end, side in (("from", 0), ("to", 1)):
        limits = rows["view"].map(lambda factor, side=side: ranges[factor][side]).astype(float)
        rows = rows.assign(**{end: (np.maximum, np.minimum)[side](rows[end].astype(float), limits)})
    rows = rows[rows["from"] < rows["to"]]
    if proposal.action == KEEP or (rows := rows[rows.duplicated("view", keep=False)]).empty:
        return None
    rows = rows.assign(
        panel=pd.Categorical(rows["view"], rows["view"].unique()).rename_categories(AXIS_LABELS)
    )
    ratio = view.results.totals.variance_ratio
    rows["low"], rows["high"] = poisson_interval(rows["claims"] / ratio, rows["exposure"] / ratio)
    colours = {"current": ORANGE, "proposed": BLUE} if "current" in rows else {"proposed": BLUE}
    lines = rows.melt(["panel", "from", "to"], list(colours), "basis", "rate").query("rate > 0")
    lines = pd.concat([lines.assign(x=lines["from"]), lines.assign(x=lines["to"])]).sort_index(kind="stable")
    is_wide = lines["rate"].max() > WIDE * lines["rate"].min()
    actual = rows.assign(x=(rows["from"] + rows["to"]) / 2).query("actual > 0")
    scale = p9.scale_y_continuous(labels=plain_numbers, limits=lambda ends: (0, ends[1]))
    return (
        p9.ggplot(lines, p9.aes("x"))
        + (
            p9.geom_linerange(p9.aes(ymin="low", ymax="high"), actual, color=GREY, size=0.3)
            if len(actual)
            else None
        )
        + (p9.geom_point(p9.aes(y="actual"), actual, color=GREY, size=0.8) if len(actual) else None)
        + p9.geom_path(p9.aes(y="rate", color="basis"), size=0.7)
        + p9.scale_color_manual(
            values=colours, labels=lambda sides: [f"{opening(str(s))} basis" for s in sides], name=" "
        )
        + p9.scale_x_continuous(labels=plain_years)
        + (p9.scale_y_log10(labels=plain_numbers) if is_wide else scale)
        + p9.labs(x="", y=_MEASURES[proposal.measure] + when(is_wide, " (log scale)"))
        + p9.facet_wrap("panel", scales="free", nrow=1)
        + look(2.6, legend_position="top", legend_box_spacing=0.015)
    )
