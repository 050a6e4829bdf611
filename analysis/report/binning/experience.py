"""What is the experience?"""

from analysis.binning.totals import OLDEST_PLAUSIBLE, Totals
from analysis.report.binning.words import BinningView, figures, year_column
from analysis.report.common_sections import reconciliation_table
from analysis.report.section import Section
from analysis.report.table import Table
from analysis.report.text import MONTHS, Text, listing, rate, sentences, when

section = Section("totals")


def overall(totals: Totals) -> Text:
    body = (
        f"That is {totals.claims:,} claims on {totals.exposure:,.0f} years of exposure, "
        f"with a 95% interval of {rate(totals.lower)} to {rate(totals.upper)}."
    )
    by_amount = totals.amount_rate and f"By amount it is {rate(totals.amount_rate)}."
    return Text(f"The overall rate is {rate(totals.rate)} a year.", sentences(body, by_amount))


@section.text("experience")
def finding(totals: Totals, view: BinningView) -> list[Text]:
    checks, limits = view.results.checks, {"from": view.settings.start, "to": view.settings.end}
    window = " ".join(f"{word} {d.day} {MONTHS[d.month - 1]} {d.year}" for word, d in limits.items() if d)
    others, bare, old = checks.other_statuses, checks.claims_without_exposure, checks.implausible_ages
    body = sentences(
        f"The study covers {totals.policies:,} policies{when(window, ', ')}{window}.",
        f"A claim is an exit with the status {listing(view.settings.claim, 'or')}.",
        0 < len(others) <= 12 and f"The other statuses found, which are not claims: {listing(others)}.",
        totals.q <= 1 and f"On initial exposure, the annual probability is {rate(totals.q)}.",
        bare and f"The totals include {view.count(bare, 'claim')} with no exposure.",
        old
        and f"Check the dates of birth: the age is over {OLDEST_PLAUSIBLE} in {view.count(old, 'record')}.",
    )
    return [overall(totals), Text(body=body)]


@section.table("years")
def years(totals: Totals, view: BinningView) -> Table:
    table = totals.years.dropna(subset=totals.rate_year)
    columns = [
        year_column(table, totals.rate_year),
        *figures(table, "claims", "exposure", "rate", "initial_exposure", "q", "amount_rate"),
    ]
    note = sentences(
        "Initial exposure runs each claim on to the end of its year.",
        (table["q"] > 1).any() and "Where claims outnumber it, there is no probability.",
        len(table) < len(totals.years) and "Years that few policies reach are left out.",
    )
    return Table("Experience by year", columns, note, page_rows=30, withheld=table["withheld"])


@section.table("reconciliation")
def reconciliation(totals: Totals, view: BinningView) -> Table:
    return reconciliation_table(view.results, "Claims", "whole")
