"""The verdicts of the binning report's page one: what to do, what was found, and how sure it is."""

from typing import Any

from analysis.exhibits.binning import basis, bins, experience, features, proposal
from analysis.exhibits.binning.earlier import Section
from analysis.exhibits.binning.words import BinningView, money, name_of
from analysis.exhibits.common_sections import data_alerts
from analysis.exhibits.text import Text, as_bullets, listing, percent, sentences, shown, when
from analysis.experience.review import KEEP, RESCALE, RESHAPE, Advice
from analysis.experience.study import BinningResults
from analysis.experience.views import ALL, JUDGED, BasisFit

section = Section()
# A basis that lacks this share of the exposure needs extending.
MUCH_OUTSIDE = 0.05
MOST_DRIVERS = 4


def headlines(view: BinningView) -> dict[str, Any]:
    results, totals, rows = view.results, view.results.totals, view.results.adjustments
    found: dict[str, Any] = {"Advice": results.proposal.action.replace("new", "adopt a new table")}
    found["Drivers"] = listing(map(name_of, results.proposal.drivers)) or "none"
    if results.periods:
        found["A fall in doubt"] = "yes" if results.periods.fall_in_doubt else "no"
    found["Features"] = "; ".join(features.short_names(results.features, view)) or "none"
    found |= {f"Factor for {proposal.where(row, view)}": row["factor"] for row in rows.to_dict("records")}
    if results.basis:
        found["Actual over expected"] = results.basis.whole(ALL)["ratio"]
    counts = {"Claims": totals.claims, "Years of exposure": totals.exposure, "Claim rate": totals.rate}
    return found | counts | {"Bins": results.count.bins}


@section.text("alerts")
def alerts(results: BinningResults, view: BinningView) -> list[Text]:
    return data_alerts(view)


def _why_keep(advice: Advice, fit: BasisFit, view: BinningView) -> str:
    if advice.beyond_chance:
        return (
            f"Weighed by its credibility, the level is within {view.settings.materiality:.0%} of the basis’s."
        )
    if fit.is_vague:
        return "There are too few claims to show it wrong, or to confirm it."
    return "Claims differ from expected by no more than chance."


def _on_the_basis(results: BinningResults, view: BinningView) -> Text:
    fit, advice, adopted = results.basis, results.advice, results.proposal
    drivers, impact = listing(map(name_of, adopted.drivers)), proposal.impact(adopted, view)
    if not fit or not advice:
        base = results.base_rates.columns[0]
        drivers = listing(name_of(name) for name in adopted.drivers if name != base)
        lead = f"Adopt the graduated table by {name_of(base)}"
        return Text(lead + when(drivers, f", with factors for {drivers}") + ".", impact)
    if advice.advice == RESHAPE:
        lead = f"Reshape the basis by {drivers}." if drivers else "Replace the basis’s rates of zero."
        return Text(lead, sentences(proposal.movement(adopted), impact))
    if advice.advice == RESCALE and adopted.at_recent_level:
        return Text(f"Rescale the basis by {advice.scale:.2f}, to the latest year’s level.", impact)
    if advice.advice == RESCALE:
        return Text(f"Keep the shape of the basis, and rescale it by {advice.scale:.2f}.", impact)
    return Text("Keep the basis as it is.", _why_keep(advice, fit, view))


def _actions(results: BinningResults, view: BinningView) -> list[Text]:
    """A fall in doubt comes first where the proposal rests on it."""
    change, points = _on_the_basis(results, view), _on_the_data(results, view)
    if not (results.periods and results.periods.fall_in_doubt):
        return [change, *points]
    lead, doubt = "Find out why claims have fallen.", "A long delay in reporting would look the same."
    if view.settings.leave_out is None:
        ask = Text(lead, f"{doubt} The proposal takes neither the fall nor any decline before it.")
        return [change, ask, *points] if results.proposal.action == KEEP else [ask, change, *points]
    why = "The study’s own list of periods keeps it in, so do not adopt the proposal until you know."
    then = Text(f"If the fall is real, {change.lead[0].lower()}{change.lead[1:]}", change.body)
    return [Text(lead, f"{doubt} {why}"), then, *points]


def _on_the_data(results: BinningResults, view: BinningView) -> list[Text]:
    points, fit = [], results.basis
    if results.survivors:
        age = results.survivors.doubtful_age
        points.append(Text(f"Check that those aged {age:g} and over are still alive."))
    if fit and fit.share_outside >= MUCH_OUTSIDE and results.base_rates.empty:
        points.append(
            Text("Extend the basis.", str(experience.outside(results, view)).replace("The basis", "It", 1))
        )
    return points


def _on_the_features(results: BinningResults, view: BinningView) -> Text | None:
    rows = results.features
    if (new := rows[~rows["in_basis"].astype(bool) & ~rows["recurs"].astype(bool)]).empty:
        return None
    # An event in the past is among the findings, and calls for no action.
    if (new := new[new["factor"] != "calendar"]).empty:
        return None
    return Text(
        f"Find the cause of {listing(f'the {name}' for name in features.short_names(new[:2], view))}."
    )


@section.text("advice")
def advice(results: BinningResults, view: BinningView) -> list[Text]:
    return as_bullets([*_actions(results, view), _on_the_features(results, view)])


@section.text("found")
def found(results: BinningResults, view: BinningView) -> list[Text]:
    rows = results.features
    new = rows[~rows["in_basis"].astype(bool) & (rows["factor"] != "calendar")]
    points = [
        basis.verdict(results.basis, view) if results.basis else experience.overall(results.totals),
        proposal.own_rates(results.proposal, view),
        *(features.described(view, row) for row in new[:2].itertuples()),
        *proposal.by_driver(results.proposal, view)[:MOST_DRIVERS],
        *basis.set_aside(results, view),
    ]
    return as_bullets(points)


def _sureness(fit: BasisFit, advice: Advice) -> Text | None:
    if not shown((judged := fit.whole(JUDGED))["ratio"]):
        return None
    lead = (
        f"The level is known to within {percent((judged['upper'] - judged['lower']) / 2 / judged['ratio'])}."
    )
    if not fit.shape_fits:
        return Text(lead, "Each factor is beyond chance, and is weighed by its credibility.")
    blend = f"Blended with the basis by that weight, it is {advice.blended_ratio:.0%}."
    return Text(lead, f"Its credibility is {advice.credibility:.0%}. {blend}")


@section.text("certainty")
def certainty(results: BinningResults, view: BinningView) -> list[Text]:
    fit, totals = results.basis, results.totals
    several = f"Every test and interval allows for the variance ratio of {totals.variance_ratio:g}."
    capped = "No figure here, and nothing proposed, depends on how much more the largest hold."
    points = [
        _sureness(fit, results.advice)
        if fit and results.advice
        else bins.verdict(results.comparison, view, True),
        Text("Some lives hold several policies.", several) if totals.variance_ratio > 1 else None,
        Text(f"Each life’s amount is capped at {money(totals.cap, view)}.", capped) if totals.cap else None,
        experience.outside(results, view) if fit and fit.share_outside < MUCH_OUTSIDE else None,
        experience.exit_day(results.checks),
        experience.vanished(results.checks, view),
        experience.blurred_ages(results.checks) if "age" in set(results.features["factor"]) else None,
    ]
    return as_bullets(points)


@section.text("in-brief")
def in_brief(results: BinningResults, view: BinningView) -> list[Text]:
    actions = as_bullets(_actions(results, view))
    return [*alerts(results, view), *actions, *found(results, view)]
