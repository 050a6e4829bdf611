"""What is the experience?"""

from typing import Any

from analysis.binning.totals import Totals
from analysis.exhibits.binning.words import BinningView, figures, year_columns
from analysis.exhibits.common_sections import reconciliation_table
from analysis.exhibits.pooling import OTHER
from analysis.exhibits.section import Section
from analysis.exhibits.table import Table
from analysis.exhibits.text import Text, listing, rate, shown, some, when

section = Section("totals")
MOST_NAMED = 12


def overall(totals: Totals) -> Text:
    body = f"That is {totals.claims:,} claims on {totals.exposure:,.0f} years of exposure."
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


@section.table("reconciliation")
def reconciliation(totals: Totals, view: BinningView) -> Table:
    return reconciliation_table(view.results, "Claims", "whole")
