"""Page one of the binning report."""

from typing import Any

from analysis.binning.results import BinningResults
from analysis.report.binning import basis, experience, features, methods, stationary
from analysis.report.binning.words import BinningView, region
from analysis.report.common_sections import data_alerts
from analysis.report.section import Section
from analysis.report.text import Text, bullets, listing

section = Section()


def headlines(view: BinningView) -> dict[str, Any]:
    results, totals = view.results, view.results.totals
    listed = [f"{row.direction} at {region(view, row)}" for row in results.features.itertuples()]
    return {
        "Claims": totals.claims,
        "Years of exposure": totals.exposure,
        "Claim rate": totals.rate,
        "Bins": results.count.bins,
        "Features": "; ".join(listed) or "none",
    } | ({"Actual over expected": results.basis.ratio} if results.basis else {})


@section.text("alerts")
def alerts(results: BinningResults, view: BinningView) -> list[Text]:
    return data_alerts(view)


@section.text("found")
def found(results: BinningResults, view: BinningView) -> list[Text]:
    points = [
        *features.verdicts(results.standouts, view),
        experience.overall(results.totals),
        basis.verdict(results.basis, view) if results.basis else None,
        stationary.verdict(results.stationary) if results.stationary else None,
    ]
    return bullets("What we found", points)


@section.text("advice")
def advice(results: BinningResults, view: BinningView) -> list[Text]:
    fit, actions = results.basis, []
    if where := listing(region(view, row) for row in results.features[:2].itertuples()):
        actions = [
            Text(f"Find the cause at {where}.", "If it will recur, give it its own band in the basis.")
        ]
    if fit:
        actions.append(basis.advice(fit))
    elif not where:
        actions.append(Text("Keep to a simple shape.", "This experience gives no reason for narrow bands."))
    caution = Text(
        "Do not use a single bin’s rate as an assumption.",
        "The rates are crude: weigh each by its interval and credibility.",
    )
    certainty = [features.testing(results.standouts), methods.verdict(results.comparison, view)]
    return (
        bullets("How sure we are", certainty)
        + bullets("What to do", actions)
        + bullets("What not to do", [caution])
    )


@section.text("in-brief")
def in_brief(results: BinningResults, view: BinningView) -> list[Text]:
    return alerts(results, view) + found(results, view)[1:]
