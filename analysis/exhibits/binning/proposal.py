"""What should the basis be? The factors to adopt, and what they do."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.exhibits.binning import shared
from analysis.exhibits.binning.shared import Shown, add_keys, band, name_of, title_of
from analysis.exhibits.disclosure import OTHER
from analysis.exhibits.section import Section
from analysis.exhibits.table import EVERY_ROW, Table
from analysis.exhibits.text import (
    Said,
    Text,
    listing,
    opening,
    percent,
    rate,
    sentences,
    shown,
    spelled,
    when,
)
from analysis.experience.proposal import Proposal
from analysis.experience.review import KEEP, NEW, RESCALE, RESHAPE
from analysis.experience.views import JUDGED

section = Section()
# The workbook holds a proposed basis of up to so many rows. A base table is printed in columns of so many.
MOST_IN_WORKBOOK, ROWS_A_COLUMN = 60_000, 25


def where(row: dict[Any, Any], view: Shown, named: bool = True) -> str:
    """The policies that a row of the factors is for."""
    parts = []
    for column, value in row.items():
        key, _, end = column.rpartition("_")
        if end in ("level", "from") and not pd.isna(value):
            words = shared.plain(value) if end == "level" else band(view, key, value, row[f"{key}_to"])
            parts.append(when(named, f"{name_of('size' if key == 'amount' else key)} ") + words)
    return ", ".join(parts) or "all policies"


def _signed(factor: float, slight: str = "under 1%") -> str:
    return slight if abs(factor - 1) < 0.005 else f"{factor - 1:+.0%}".replace("-", "\N{MINUS SIGN}")


def _factor(factor: float) -> str:
    """As the table prints it."""
    return f"{factor:.2f}" if factor >= 0.1 else f"{factor:g}"


def _claims(number: float) -> str:
    return f"{number:,.0f}" if number >= 20 else f"{number:.1f}"


def impact(proposal: Proposal, view: Shown) -> str:
    year: dict[Any, Any] = next(iter(proposal.proposed_impact.to_dict("records")), {})
    if not shown(claims := year.get("proposed_claims", 0)):
        return ""
    whom, amount = f"the {year['policies']:,.0f} policies in force", year.get("proposed_amount")
    if proposal.action in (KEEP, NEW) or not shown(before := year["current_claims"]):
        by_amount = f", or {view.money(amount)} by amount" if shown(amount) else ""
        return f"It expects {_claims(claims)} claims in a year on {whom}{by_amount}."
    words = f"A year’s expected claims on {whom} go from {_claims(before)} to {_claims(claims)}"
    words += f" ({_signed(claims / before)})"
    if shown(amount) and shown(was := year["current_amount"]):
        words += (
            f", and their amount from {view.money(was)} to {view.money(amount)} ({_signed(amount / was)})"
        )
    # Actual against expected leads a reader to expect the change over the years studied.
    past = view.results.basis.whole(JUDGED)["proposed_ratio"] if view.results.basis else 0
    if proposal.drivers and shown(past) and abs(claims / before - past) > view.settings.materiality:
        drivers = listing(map(name_of, proposal.drivers))
        words += f". In the years studied it would have been {_signed(past)}, as the factors go by {drivers}"
    return f"{words}."


def by_driver(proposal: Proposal, view: Shown) -> list[Text]:
    """A point for each set of factors, the one that ranges most widely first."""
    points = []
    for driver, table in proposal.adjustments.query("driver != 'all'").groupby("driver", sort=False):
        rows = table.sort_values("factor", kind="stable").to_dict("records")
        low, high = (f"{_factor(row['factor'])} ({where(row, view)})" for row in (rows[0], rows[-1]))
        lead = f"{title_of(str(driver))} {'act together' if ' and ' in str(driver) else 'matters'}."
        body = f"The factors run from {low} to {high}."
        if rows[0]["factor"] == rows[-1]["factor"]:
            places = listing(where(row, view) for row in rows)
            body = f"The factor is {_factor(rows[0]['factor'])} ({places})."
        points.append((max(rows[-1]["factor"], 1) / min(rows[0]["factor"], 1), Text(lead, body)))
    return [text for _, text in sorted(points, key=lambda point: -point[0])]


def _base_bands(table: pd.DataFrame, view: Shown) -> list[str]:
    key = table.columns[0]
    edges = [table[key].iloc[0] if key == "duration" else -np.inf, *table[key][1:], np.inf]
    return [band(view, key, low, high) for low, high in zip(edges, edges[1:])]


def own_rates(proposal: Proposal, view: Shown) -> Text | None:
    """What is proposed other than by factors."""
    table, bands = proposal.base_rates, view.results.ratio_bins
    if proposal.action != NEW:
        lead = f"The basis has {spelled(len(table), 'rate')} of zero where there are claims."
        return Text(lead, "Zero cannot be true, so the book’s own rate replaces it.") if len(table) else None
    key, rates, places = table.columns[0], table[proposal.measure], _base_bands(table, view)
    low, high = (
        f"{rate(rates[at])} ({name_of(key)} {places[at]})" for at in (rates.idxmin(), rates.idxmax())
    )
    lead = when(rates.max() > 1.1 * rates.min(), f"The base table runs from {low} to {high}.")
    own = bands[bands["view"] == key].dropna(subset="actual")
    if not proposal.at_recent_level or own.empty:
        return Text(lead) if lead else None
    most = own.loc[own["claims"].idxmax()]
    share = percent(own["proposed_expected"].sum() / own["claims"].sum())
    body = (
        f"The rate has drifted, so the proposal is at the latest year’s level, {share} of the study’s. "
        f"At {name_of(key)} {band(view, key, most['from'], most['to'])} it is {rate(most['proposed'])}, "
        f"against a crude {rate(most['actual'])}."
    )
    return Text(lead, body)


@section.text("proposal", of="proposal")
def finding(proposal: Proposal, view: Shown) -> Said:
    fit, advice, effect = view.results.basis, view.results.advice, impact(proposal, view)
    if not fit or not advice:
        base = proposal.base_rates.columns[0]
        drivers = listing(name_of(name) for name in proposal.drivers if name != base)
        factors = when(drivers, f", with factors for {drivers}")
        return Text(f"Adopt the graduated table by {name_of(base)}{factors}.", effect)
    if advice.advice == RESHAPE and not proposal.drivers:
        return Text("Replace the basis’s rates of zero.", effect)
    if advice.advice == RESHAPE:
        low, high = _signed(proposal.lowest_factor, "nothing"), _signed(proposal.highest_factor, "nothing")
        lead = f"Reshape the basis by {listing(map(name_of, proposal.drivers))}."
        moves = f"between {low} and {high}" if low != high else f"{low} from now on"
        level = when(advice.scale != 1, f", which includes a factor of {advice.scale:.2f} for all policies")
        return Text(lead, sentences(f"The rates move by {moves}{level}.", effect))
    if advice.advice == RESCALE and proposal.at_recent_level:
        return Text(f"Rescale the basis by {advice.scale:.2f}, to the latest year’s level.", effect)
    if advice.advice == RESCALE:
        return Text(f"Keep the shape of the basis, and rescale it by {advice.scale:.2f}.", effect)
    materiality = view.settings.materiality
    why, margin = "Claims differ from expected by no more than chance.", f"{materiality:.0%}"
    if proposal.at_recent_level:
        why = f"The rate has drifted, but the latest year’s level is within {margin} of the basis’s."
    elif advice.beyond_chance and round(abs(advice.blended_ratio - 1), 2) <= materiality:
        why = f"Weighted by its credibility, the level is within {margin} of the basis’s."
    elif advice.beyond_chance:
        why = f"The level may be only {percent(materiality / 2)} out, as faults in the data could make it."
    elif fit.is_vague:
        why = "There are too few claims to show it wrong, or to confirm it."
    return Text("Keep the basis as it is.", sentences(why, effect))


@section.facts("proposal", of="proposal")
def proposal_facts(proposal: Proposal, view: Shown) -> dict[str, Any]:
    return {
        "has_impact": bool(impact(proposal, view)),
        "base_year": view.settings.improvement and view.settings.improvement.base_year,
        "is_select": "issue_age" in proposal.keys and "age" in proposal.drivers,
        "rates": f"{len(proposal.proposed_basis):,}",
        "in_workbook": len(proposal.proposed_basis) <= MOST_IN_WORKBOOK,
    }


@section.table("adjustments", "Factors to adopt", of="adjustments", page_rows=EVERY_ROW)
def adjustments(table: Table, view: Shown) -> None:
    rows = table.rows
    table.add("By", rows["driver"].map(title_of), "group")
    table.add("For", [opening(where(row, view, " and " in row["driver"])) for row in rows.to_dict("records")])
    table.add("Factor", "factor", np.where(rows["factor"] >= 0.1, "ratio", "as read"))
    table.add("Credibility", "credibility", "whole percent")
    add_keys(table, rows.drop(columns=["driver", "factor", "credibility"]))


@section.table("base-rates", "Base table", of="base_rates", page_rows=EVERY_ROW)
def base_rates(table: Table, view: Shown) -> None:
    rows, proposal = table.rows, view.results.proposal
    if proposal.action != NEW:
        table.title, table.page_rows = "Rates in place of zero", 45
        add_keys(table, rows, on_page=True)
        return
    # Up to three pairs of columns, side by side.
    length = int(np.ceil(len(rows) / min(np.ceil(len(rows) / ROWS_A_COLUMN), 3)))
    table.rows, blanks = rows[:length], [""] * length
    places, rates = [*map(opening, _base_bands(rows, view)), *blanks], [*rows[proposal.measure], *blanks]
    for at in range(0, len(rows), length):
        # A later band is set to the right, or it would run into the rate before it.
        table.add(title_of(rows.columns[0]), places[at : at + length], "as read" if at else "text")
        own = rates[at : at + length]
        forms = ["as read" if float(each or 1) < 1e-4 else "rate" for each in own]
        table.add(shared.MEASURES[proposal.measure], own, forms)


@section.table("proposed-basis", "The proposed basis, whole", of="proposed_basis")
def proposed_basis(table: Table, view: Shown) -> None:
    """For the workbook. Levels too rare to name have no factor, so one set of rows serves them all."""
    if len(rows := table.rows) > MOST_IN_WORKBOOK:
        return
    levels, factors = view.results.by_levels, view.results.adjustments
    for key in rows.filter(view.results.proposal.splits).select_dtypes(exclude="floating"):
        named = [*levels["level"][levels["by"] == key], *factors.get(f"{key}_level", [])]
        rows = rows.assign(**{str(key): rows[key].where(rows[key].isin(named), OTHER)}).drop_duplicates()
    table.rows = rows
    add_keys(table, rows, on_page=True)
