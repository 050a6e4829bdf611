"""The binning report's page one, and the list of its sections."""

from typing import Any

import pandas as pd

from analysis.exhibits import common_sections
from analysis.exhibits.binning import basis, bins, proposal, rates
from analysis.exhibits.binning.shared import Shown, name_of
from analysis.exhibits.section import Layout, Section
from analysis.exhibits.text import Said, Text, as_bullets, listing, percent, shown
from analysis.experience.review import KEEP
from analysis.experience.screening import RISE
from analysis.experience.study import BinningResults
from analysis.experience.views import ALL, JUDGED

section = Section()
# A basis that lacks this share of the exposure needs extending.
MUCH_OUTSIDE = 0.05
MOST_DRIVERS = 4
# What page one's figures leave out.
CAUTIONS = ["cap", "outside", "vanished"]


@section.text("alerts")
def alerts(results: BinningResults, view: Shown) -> Said:
    return common_sections.data_alerts(view)


def _with_any_doubt(change: Text, results: BinningResults, view: Shown) -> list[Text]:
    """A fall in doubt comes first where the proposal rests on it."""
    if not (results.periods and results.periods.fall_in_doubt):
        return [change]
    lead, doubt = "Find out why claims have fallen.", "A long delay in reporting would look the same."
    if view.settings.leave_out is None:
        ask = Text(lead, f"{doubt} The proposal takes neither the fall nor any decline before it.")
        return [change, ask] if results.proposal.action == KEEP else [ask, change]
    why = "The study’s own list of periods keeps it in, so do not adopt the proposal until you know."
    then = Text(f"If the fall is real, {change.lead[0].lower()}{change.lead[1:]}", change.body)
    return [Text(lead, f"{doubt} {why}"), then]


def _actions(results: BinningResults, view: Shown) -> list[Text]:
    points = _with_any_doubt(proposal.finding(view), results, view)
    if RISE in set(results.unusual_periods.query("left_out")["reason"]):
        why = "It is too soon to tell a lasting change from a one-off, so the proposal does not take it."
        points.insert(0, Text("Find out why claims have risen.", why))
    if results.survivors:
        points.append(
            Text(f"Check that those aged {results.survivors.doubtful_age:g} and over are still alive.")
        )
    if (fit := results.basis) and fit.share_outside >= MUCH_OUTSIDE and results.base_rates.empty:
        points.append(
            Text("Extend the basis.", f"It has no rate for {percent(fit.share_outside)} of the exposure.")
        )
    return as_bullets(points)


def _new_features(results: BinningResults) -> pd.DataFrame:
    """Not those that the basis has, nor an event in the past, which is among the periods."""
    rows = results.features
    return rows[~rows["in_basis"].astype(bool) & (rows["factor"] != "calendar")]


@section.text("advice")
def advice(results: BinningResults, view: Shown) -> Said:
    new = _new_features(results)
    causes = listing(f"the {name}" for name in rates.short_names(new[~new["recurs"].astype(bool)][:2], view))
    return [
        *_actions(results, view),
        Text(f"Find the cause of {causes}.", style="bullet") if causes else None,
    ]


@section.text("found")
def found(results: BinningResults, view: Shown) -> Said:
    points = [
        basis.verdict(view) or rates.overall(view),
        proposal.own_rates(results.proposal, view),
        *(rates.described(view, row) for row in _new_features(results)[:2].itertuples()),
        *proposal.by_driver(results.proposal, view)[:MOST_DRIVERS],
        *basis.set_aside(view),
    ]
    return as_bullets(points)


@section.text("certainty")
def certainty(results: BinningResults, view: Shown) -> Said:
    fit, advice = results.basis, results.advice
    if not fit or not advice:
        return bins.winner(view)
    if not shown((judged := fit.whole(JUDGED))["ratio"]):
        return None
    margin = percent((judged["upper"] - judged["lower"]) / 2 / judged["ratio"])
    body = "Each factor is weighted by its credibility."
    if fit.shape_fits:
        body = f"Its credibility is {advice.credibility:.0%}. "
        body += f"Blended with the basis by that weight, it is {advice.blended_ratio:.0%}."
    level = "level of the years studied" if results.periods and results.periods.swing else "level"
    return Text(f"The {level} is known to within {margin}.", body)


@section.text("in-brief")
def in_brief(results: BinningResults, view: Shown) -> Said:
    return [*alerts(view), *_actions(results, view), *found(view)]


def headlines(view: Shown) -> dict[str, Any]:
    results, totals, rows = view.results, view.results.totals, view.results.adjustments
    found: dict[str, Any] = {"Advice": results.proposal.action.replace("new", "adopt a new table")}
    found["Drivers"] = listing(map(name_of, results.proposal.drivers)) or "none"
    if results.periods:
        found["A fall in doubt"] = "yes" if results.periods.fall_in_doubt else "no"
    found["Features"] = "; ".join(rates.short_names(results.features, view)) or "none"
    found |= {f"Factor for {proposal.where(row, view)}": row["factor"] for row in rows.to_dict("records")}
    if results.basis:
        found["Actual over expected"] = results.basis.whole(ALL)["ratio"]
    counts = {"Claims": totals.claims, "Years of exposure": totals.exposure, "Claim rate": totals.rate}
    return found | counts | {"Bins": results.count.bins}


LAYOUT = Layout(
    sections=[section, *(each.section for each in (proposal, basis, rates, bins, common_sections))],
    page_one=["alerts", "advice", "found", "fig-ratio-bins", "fig-profile", "certainty", *CAUTIONS],
    headlines=headlines,
    private_pictures=["claims", "cells", "rate-maps"],
    replaced=common_sections.REPLACED
    | dict.fromkeys(["samples", "features-method", "periods-method", "basis-method"], "Appendix: method")
    | dict.fromkeys(["tbl-views", "tbl-basis-bins", "tbl-basis-cells"], "Does the basis still fit?")
    | dict.fromkeys(["tbl-impact", "tbl-proposal"], "What should the basis be?")
    | {"tbl-by-ranking": "Do other factors matter?", "tbl-periods": "What is set aside?"}
    | {"tbl-candidates": "What stands out in the rate?", "limits": "What are the limits of this study?"}
    | {"construction": "How are the bins built?", "bin-count": "How many bins?"},
)
