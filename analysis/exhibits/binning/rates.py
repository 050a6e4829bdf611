"""What is the experience? Its totals and their limits, and the features, trends and steps of its rate."""

from typing import Any

import pandas as pd

from analysis.bins.totals import OLDEST_PLAUSIBLE, Totals
from analysis.exhibits.binning import shared
from analysis.exhibits.binning.shared import FACTOR_NAMES, Shown, add_keys, add_rates, band, plain
from analysis.exhibits.disclosure import OTHER
from analysis.exhibits.section import Section
from analysis.exhibits.table import Table
from analysis.exhibits.text import MONTHS, Said, Text, listing, opening, percent, rate, shown, spelled, when
from analysis.experience.features import Standouts
from analysis.experience.study import BinningResults

section = Section()
KINDS = {"high": "spike", "low": "dip"}
MOST_STATUSES, MOST_STEPS = 12, 4


@section.text("experience", of="totals")
def overall(totals: Totals, view: Shown) -> Said:
    body = (
        f"That is {view.count(totals.claims, 'claim')} on {view.count(totals.exposure, 'year')} of exposure."
    )
    return Text(f"The overall rate is {rate(totals.rate)} a year.", body)


@section.facts("totals", of="totals")
def total_facts(totals: Totals, view: Shown) -> dict[str, Any]:
    others = list(view.results.other_statuses["status"].dropna())
    names = [name for name in others if name != OTHER] + ["rarer ones"] * (OTHER in others)
    return {
        "policies": f"{totals.policies:,}",
        "interval": f"{rate(totals.lower)} to {rate(totals.upper)}",
        "q": when(shown(totals.q) and totals.q <= 1, rate(totals.q)),
        "amount_rate": totals.amount_rate if shown(totals.amount_rate) else None,
        "cap": view.money(totals.cap) if totals.cap else None,
        "uncapped": view.money(totals.uncapped_amount, 6) if shown(totals.uncapped_amount) else None,
        "claim_statuses": listing(view.settings.claim, "or"),
        "other_statuses": when(len(names) <= MOST_STATUSES, listing(names)),
        "claims_without_exposure": view.count_if_any(view.results.checks.claims_without_exposure, "claim"),
    }


@section.text("cap", of="totals")
def cap(totals: Totals, view: Shown) -> Said:
    body = "No figure here, and nothing proposed, depends on how much more the largest hold."
    return Text(f"Each life’s amount is capped at {view.money(totals.cap)}.", body) if totals.cap else None


@section.text("vanished")
def vanished(results: BinningResults, view: Shown) -> Said:
    lead = "Some policies are in force in one snapshot and missing from the next."
    records = view.count_if_any(results.checks.vanished, "record")
    return Text(lead, f"Exposure ends there, with no claim, for {records}.") if records else None


@section.facts("limits")
def limits(results: BinningResults, view: Shown) -> dict[str, Any]:
    totals, checks, ranges = results.totals, results.checks, results.pictures.ranges
    credible = int((results.bins["credibility"] >= 1).sum())
    return {
        "margin": percent((totals.upper - totals.lower) / 2 / totals.rate),
        "credible_bins": f"{spelled(credible)} {'bins reach' if credible > 1 else 'bin reaches'}",
        "reach": [f"{FACTOR_NAMES[factor]} {band(view, factor, *ends)}" for factor, ends in ranges.items()],
        "variance_ratio": when(totals.variance_ratio > 1, f"{totals.variance_ratio:g}"),
        "has_dates": bool(results.periods),
        "heaped": shared.factor_list(results.standouts.heaped),
        "has_amounts": totals.amount_rate is not None,
        "traits": listing(map(shared.name_of, view.settings.by)),
        "oldest_plausible": OLDEST_PLAUSIBLE,
        "implausible_ages": view.count_if_any(checks.implausible_ages, "record"),
        "feature_in_age": "age" in set(results.features["factor"]),
        "on_due_dates": percent(checks.due_date_share or 0) if shown(checks.due_date_share) else "",
    }


def _add_years(table: Table, view: Shown) -> None:
    rows, factor = table.rows, view.results.totals.rate_year
    bands = [opening(band(view, factor, low, high)) for low, high in zip(rows["from"], rows["to"])]
    table.add(opening(FACTOR_NAMES[factor]), bands)
    add_keys(table, rows[["from", "to"]])
    add_rates(table, "claims", "exposure", "rate", "initial_exposure", "q")
    if (rows["q"] > 1).any():
        table.note = "Where claims outnumber initial exposure, there is no probability."


def _add_levels(table: Table) -> None:
    table.add("Factor", table.rows["by"].map(shared.title_of), "group")
    table.add("Level", table.rows["level"].map(plain).map(opening))


@section.table("years", "Experience by year", of="years", page_rows=30)
def years(table: Table, view: Shown) -> None:
    _add_years(table, view)
    add_rates(table, "amount_rate")


@section.table("by-levels", "Other factors, by level", of="by_levels", page_rows=16)
def by_levels(table: Table, view: Shown) -> None:
    _add_levels(table)
    add_rates(table, "claims", "rate", "q", "amount_rate")
    table.add("Relativity", "relativity", "ratio")
    table.add("Low", "lower", "ratio")
    table.add("High", "upper", "ratio")


@section.table("by-years", "Other factors, by year", of="by_years", page_rows=32)
def by_years(table: Table, view: Shown) -> None:
    _add_levels(table)
    _add_years(table, view)


def _part_of_year(row: Any) -> str:
    start, end = row.recurs_from, row.recurs_to
    length = (end - start) % 1
    first, last = (int(12 * at) % 12 for at in (start + min(length, 0.08) / 2, end - min(length, 0.08) / 2))
    if row.factor == "calendar":
        return f"{MONTHS[first]}{when(first != last, f' to {MONTHS[last]}')} of each year"
    if length < 0.1 and (min(start, 1 - start, end, 1 - end) < 0.02 or start > end):
        return "each policy anniversary"
    months = f"month {first + 1}" if first == last else f"months {first + 1} to {last + 1}"
    return f"{months} of each policy year"


def _span(view: Shown, factor: str, low: float, high: float) -> str:
    """To as many places as its width needs. Dates need no name."""
    if factor == "calendar":
        return shared.months(low, high)
    places = 3 if 0 < high - low < 0.03 else 1 if factor == "age" and high - low > 0.3 else 2
    return f"{factor} {band(view, factor, round(low, places), round(high, places))}"


def _place(view: Shown, row: Any) -> str:
    """A feature in words: where it is along its own factor, and what else it is confined to."""
    ranges, parts = view.results.standouts.graduated_ranges, []
    for factor in sorted(ranges, key=lambda factor: factor != row.factor):
        low, high = getattr(row, f"{factor}_from"), getattr(row, f"{factor}_to")
        if factor == row.factor and row.recurs:
            parts.append(_part_of_year(row))
        elif factor == row.factor or low > ranges[factor][0] + 1e-6 or high < ranges[factor][1] - 1e-6:
            parts.append(_span(view, factor, low, high))
    # A segment's name is withheld with its claims.
    segment = row.segment if isinstance(row.segment, str) else "in one segment"
    return listing(parts) + when(row.in_segment, f" ({plain(segment)})")


def _kind(row: Any) -> str:
    return when(row.recurs, "recurring ") + KINDS[row.direction]


def short_names(rows: pd.DataFrame, view: Shown) -> list[str]:
    return [f"{KINDS[row.direction]} at {_place(view, row)}" for row in rows.itertuples()]


def described(view: Shown, row: Any) -> Text:
    here, around = rate(row.rate), rate(row.surrounding_rate)
    if pd.isna([row.claims, row.rate, row.surrounding_rate]).any():
        body = f"It holds fewer than {view.min_cell} claims, so its figures are withheld."
    elif row.recurs:
        body = f"The rate is {here} then, and {around} in the rest of the year."
    else:
        excess = f"{abs(row.excess_claims):,.0f} {'more' if row.direction == 'high' else 'fewer'} claims"
        body = f"The rate is {here} where its surroundings imply {around}: {excess}."
        if shown(row.unit_rate) and row.unit_claims != row.claims:
            body += f" Whole years show {rate(row.unit_rate)} there."
    return Text(f"A {_kind(row)} at {_place(view, row)}.", body, "bullet")


@section.text("features", of="standouts")
def finding(found: Standouts, view: Shown) -> Said:
    count, steps = len(found.features), found.steps.dropna(subset="ratio").sort_values("chance")
    lead = f"{opening(spelled(count, 'feature'))} stand{when(count == 1, 's')} out."
    jumps = listing(
        f"{'up' if row.ratio > 1 else 'down'} by {percent(abs(row.ratio - 1))} at "
        + _span(view, str(row.factor), row.at, row.at)
        + when(isinstance(row.segment, str) and row.segment, f" ({plain(row.segment)})")
        for row in steps[:MOST_STEPS].itertuples()
    )
    return Text(lead if count else "No spike or dip holds up.", when(jumps, f"The rate steps {jumps}."))


@section.table("features", "Features", of="features")
def features(table: Table, view: Shown) -> None:
    table.add("Where", [opening(_place(view, row)) for row in table.rows.itertuples()])
    table.add("Kind", [opening(_kind(row)) for row in table.rows.itertuples()])
    add_rates(table, "claims", "rate", "lower", "upper")
    table.add("Around it", "surrounding_rate", "rate")
    table.add("Excess claims", "excess_claims", "signed")
    table.add("Whole years show", "unit_rate", "rate")
    if view.results.basis:
        table.add("In the basis", table.rows["in_basis"].astype(bool))
    ends = [f"{factor}_{end}" for factor in view.results.standouts.graduated_ranges for end in ("from", "to")]
    add_keys(table, table.rows.filter(["factor", *ends, "segment"]))
