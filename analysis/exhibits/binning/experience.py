"""What is the experience, and what can this study not tell?"""

from typing import Any

from analysis.bins.totals import OLDEST_PLAUSIBLE, Checks, Totals
from analysis.exhibits.binning.earlier import Column, Section, Table, reconciliation_table
from analysis.exhibits.binning.words import (
    FACTOR_NAMES,
    BinningView,
    band,
    figures,
    money,
    name_of,
    plain,
    year_columns,
)
from analysis.exhibits.disclosure import OTHER
from analysis.exhibits.text import Text, counted, listing, opening, percent, rate, shown, some, spelled, when
from analysis.experience.study import BinningResults
from analysis.experience.views import JUDGED

section = Section("totals")
MOST_NAMED = 12
_RELATIVITY = {"Relativity": "relativity", "Low": "lower", "High": "upper"}


def overall(totals: Totals) -> Text:
    body = f"That is {counted(totals.claims, 'claim')} on {counted(totals.exposure, 'year')} of exposure."
    return Text(f"The overall rate is {rate(totals.rate)} a year.", body)


@section.text("experience")
def finding(totals: Totals, view: BinningView) -> list[Text]:
    return [overall(totals)]


@section.facts("totals")
def total_facts(totals: Totals, view: BinningView) -> dict[str, Any]:
    checks = view.results.checks
    others, bare = list(checks.other_statuses["status"].dropna()), checks.claims_without_exposure
    names = [name for name in others if name != OTHER] + ["rarer ones"] * (OTHER in others)
    return {
        "policies": f"{totals.policies:,}",
        "lower": rate(totals.lower),
        "upper": rate(totals.upper),
        "q": when(shown(totals.q) and totals.q <= 1, rate(totals.q)),
        "amount_rate": totals.amount_rate if shown(totals.amount_rate) else None,
        "cap": money(totals.cap, view) if totals.cap else None,
        "uncapped": money(totals.uncapped_amount, view) if shown(totals.uncapped_amount) else None,
        "claim_statuses": listing(view.settings.claim, "or"),
        "other_statuses": when(len(names) <= MOST_NAMED, listing(names)),
        "claims_without_exposure": when(some(bare), view.count(bare, "claim")),
    }


@section.table("years")
def years(totals: Totals, view: BinningView) -> Table:
    table = totals.years
    columns = [
        *year_columns(table, totals.rate_year),
        *figures(table, "claims", "exposure", "rate", "initial_exposure", "q", "amount_rate"),
    ]
    note = when((table["q"] > 1).any(), "Where claims outnumber initial exposure, there is no probability.")
    return Table("Experience by year", columns, note, page_rows=30, withheld=table["withheld"])


@section.table("by-levels")
def by_levels(totals: Totals, view: BinningView) -> Table | None:
    if (table := view.results.by_levels).empty:
        return None
    columns = [
        Column("Factor", table["by"].map(name_of).map(opening)),
        Column("Level", table["level"].map(plain).map(opening)),
        *figures(table, "claims", "rate", "q", "amount_rate"),
        *(Column(label, table[name], "ratio") for label, name in _RELATIVITY.items()),
    ]
    return Table("Other factors, by level", columns, page_rows=16, withheld=table["withheld"])


@section.table("by-years")
def by_years(totals: Totals, view: BinningView) -> Table | None:
    if (table := view.results.by_years).empty:
        return None
    columns = [
        Column("Factor", table["by"].map(name_of).map(opening)),
        Column("Level", table["level"].map(plain).map(opening)),
        *year_columns(table, totals.rate_year),
        *figures(table, "claims", "exposure", "rate", "initial_exposure", "q"),
    ]
    return Table("Other factors, by year", columns, page_rows=32, withheld=table["withheld"])


@section.table("reconciliation")
def reconciliation(totals: Totals, view: BinningView) -> Table:
    return reconciliation_table(view.results, "Claims", "whole")


limitations = Section()


def exit_day(checks: Checks) -> Text | None:
    if not shown(checks.due_date_share):
        return None
    return Text(
        "A claim on a due date counts in the period just ended.",
        f"About {percent(checks.due_date_share or 0)} of claims fall on an anniversary or a due date, so the "
        "day of exit is not exposed.",
    )


def blurred_ages(checks: Checks) -> Text | None:
    body = "A feature or step in age may be up to a year out, and sharper than it looks."
    return Text("Ages at issue are in whole years.", body) if checks.whole_ages else None


def outside(results: BinningResults, view: BinningView) -> Text | None:
    if not (fit := results.basis) or not fit.has_gaps:
        return None
    share = percent(fit.share_outside) if fit.share_outside else "under 0.1%"
    claims = view.count(fit.claims_outside, "claim") if some(fit.claims_outside) else "no claims"
    return Text(
        f"The basis has no rate for {share} of the exposure.", f"That part, with {claims}, is not judged."
    )


def _wider_by_amount(results: BinningResults) -> str:
    """How many times as wide as the interval by count, where that is worth saying."""
    if results.totals.amount_rate is None or not results.basis:
        return ""
    judged = results.basis.whole(JUDGED)
    wider = (judged["amount_upper"] - judged["amount_lower"]) / (judged["upper"] - judged["lower"])
    return when(shown(wider) and wider >= 1.5, f"{wider:.1f}")


def vanished(checks: Checks, view: BinningView) -> Text | None:
    lead = "Some policies are in force in one snapshot and missing from the next."
    body = f"Exposure ends there, with no claim, for {view.count(checks.vanished, 'record')}."
    return Text(lead, body) if some(checks.vanished) else None


@limitations.facts("limits")
def limits(results: BinningResults, view: BinningView) -> dict[str, Any]:
    totals, checks, ranges = results.totals, results.checks, results.pictures.ranges
    credible = int((results.bins["credibility"] >= 1).sum())
    return {
        "margin": percent((totals.upper - totals.lower) / 2 / totals.rate),
        "credible_bins": f"{spelled(credible, 'bin')} reach"
        if credible > 1
        else f"{spelled(credible)} bin reaches",
        "reach": listing(f"{FACTOR_NAMES[factor]} {band(*ends, factor)}" for factor, ends in ranges.items()),
        "outside_the_basis": outside(results, view),
        "lives_from": checks.lives_from,
        "variance_ratio": f"{totals.variance_ratio:g}",
        "has_several": totals.variance_ratio > 1,
        "has_dates": bool(results.periods),
        "no_unusual_period": results.unusual_periods.empty,
        "has_amounts": totals.amount_rate is not None,
        "wider_by_amount": _wider_by_amount(results),
        "traits": listing(name_of(name) for name in view.settings.by),
        "oldest_plausible": OLDEST_PLAUSIBLE,
        "implausible_ages": when(
            some(checks.implausible_ages), view.count(checks.implausible_ages, "record")
        ),
        "exit_day": exit_day(checks),
        "blurred_ages": blurred_ages(checks),
        "vanished": vanished(checks, view),
    }
