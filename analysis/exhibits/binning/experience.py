"""What is the experience?"""

from analysis.binning.totals import Totals
from analysis.exhibits.binning.limits import exit_day
from analysis.exhibits.binning.words import BinningView, figures, year_columns
from analysis.exhibits.common_sections import reconciliation_table
from analysis.exhibits.pooling import OTHER
from analysis.exhibits.section import Section
from analysis.exhibits.table import Table
from analysis.exhibits.text import Text, listing, rate, sentences

section = Section("totals")


def overall(totals: Totals) -> Text:
    body = f"That is {totals.claims:,} claims on {totals.exposure:,.0f} years of exposure."
    return Text(f"The overall rate is {rate(totals.rate)} a year.", body)


@section.text("experience")
def finding(totals: Totals, view: BinningView) -> list[Text]:
    checks, lead = view.results.checks, overall(totals)
    others, bare = checks.other_statuses["status"], checks.claims_without_exposure
    names = [name for name in others if name != OTHER] + ["rarer ones"] * (OTHER in set(others))
    figures = sentences(
        lead.body,
        f"Its 95% interval is {rate(totals.lower)} to {rate(totals.upper)}.",
        totals.q <= 1 and f"On initial exposure, the annual probability is {rate(totals.q)}.",
        (totals.amount_rate or 0) > 0 and f"By amount the rate is {rate(totals.amount_rate or 0)}.",
    )
    scope = sentences(
        f"The study covers {totals.policies:,} policies.",
        f"A claim is an exit with the status {listing(view.settings.claim, 'or')}.",
        0 < len(names) <= 12 and f"The other statuses, which are not claims: {listing(names)}.",
        bare and f"The totals include {view.count(bare, 'claim')} with no exposure.",
        str(exit_day(checks) or ""),
    )
    return [Text(lead.lead, figures), Text(body=scope)]


@section.table("years")
def years(totals: Totals, view: BinningView) -> Table:
    table = totals.years
    columns = [
        *year_columns(table, totals.rate_year),
        *figures(table, "claims", "exposure", "rate", "initial_exposure", "q", "amount_rate"),
    ]
    note = sentences(
        "Initial exposure runs each claim on to the end of its year.",
        (table["q"] > 1).any() and "Where claims outnumber it, there is no probability.",
    )
    return Table("Experience by year", columns, note, page_rows=30, withheld=table["withheld"])


@section.table("reconciliation")
def reconciliation(totals: Totals, view: BinningView) -> Table:
    return reconciliation_table(view.results, "Claims", "whole")
