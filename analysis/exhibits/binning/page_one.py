"""Page one of the binning report: what to do, what was found, and how sure it is."""

from typing import Any

from analysis.binning.actual_expected import ALL, JUDGED
from analysis.binning.advice import RESCALE, RESHAPE, WORTH_CHANGING, Advice
from analysis.binning.basis import BINS, CELLS, BasisFit
from analysis.binning.results import BinningResults
from analysis.exhibits.binning import (
    basis,
    experience,
    features,
    limits,
    methods,
    periods,
    proposal,
    stationary,
)
from analysis.exhibits.binning.actual_expected import view_name
from analysis.exhibits.binning.words import BinningView
from analysis.exhibits.common_sections import data_alerts
from analysis.exhibits.section import Section
from analysis.exhibits.text import (
    Text,
    as_bullets,
    listing,
    percent,
    sentences,
    shown,
    when,
)

section = Section()
# A basis that lacks this share of the exposure needs extending. One this many times out may be misread.
MUCH_OUTSIDE, FAR_OUT = 0.05, 3


def headlines(view: BinningView) -> dict[str, Any]:
    results, totals = view.results, view.results.totals
    found = {
        "Claims": totals.claims,
        "Years of exposure": totals.exposure,
        "Claim rate": totals.rate,
        "Bins": results.count.bins,
        "Features": "; ".join(features.short_names(results.features, view)) or "none",
    }
    if results.basis and results.advice:
        found |= {"Actual over expected": results.basis.whole(ALL)["ratio"], "Advice": results.advice.advice}
    return found


@section.text("alerts")
def alerts(results: BinningResults, view: BinningView) -> list[Text]:
    return data_alerts(view)


def _why_keep(advice: Advice, fit: BasisFit) -> str:
    if advice.beyond_chance:
        return f"Claims are within {WORTH_CHANGING:.0%} of expected, which is too little to matter."
    if not basis.is_vague(fit):
        return "Claims differ from expected by no more than chance."
    return "There are too few claims to show it wrong, or to confirm it."


def _on_the_basis(results: BinningResults, view: BinningView) -> Text:
    fit, advice = results.basis, results.advice
    impact = str(results.proposal and proposal.impact(results.proposal, view) or "")
    if not fit or not advice:
        recent = when(results.proposal and results.proposal.at_recent_level, ", at their latest level")
        lead = f"{'If the fall is real, take' if _on_a_fall(results) else 'Take'} the graduated rates"
        lead += f" as the basis{recent}."
        return Text(lead, sentences("The study gives no current one.", impact))
    judged = fit.whole(JUDGED)
    if advice.advice == RESHAPE:
        along = listing([view_name(name) for name in fit.driven_by if name not in (BINS, CELLS)][:3])
        return Text(
            f"Reshape the basis{when(along, f' by {along}')}.", impact or "Rescaling would not mend it."
        )
    if advice.advice == RESCALE:
        scale = when(shown(judged["ratio"]), f" by {judged['ratio']:.2f}")
        return Text(f"Keep the shape of the basis, and rescale it{scale}.", impact)
    return Text("Keep the basis as it is.", _why_keep(advice, fit))


def _on_a_fall(results: BinningResults) -> list[Text]:
    if not results.periods or not results.periods.fall_in_doubt:
        return []
    fall = results.periods.latest_fall
    body = sentences(
        f"The last twelve months that count are about {percent(fall)} below the twelve before, "
        "which is also how claims look when they are slow to be reported or settled."
        if shown(fall)
        else "They are slow to be reported, so the months that count may be incomplete too.",
        "The proposed basis takes the fall to be real, so do not adopt it until you know.",
    )
    return [Text("First find out why claims have fallen.", body)]


def _on_its_reach(fit: BasisFit | None, view: BinningView) -> list[Text]:
    if not fit:
        return []
    judged, points = fit.whole(JUDGED), []
    if judged["lower"] > FAR_OUT or judged["upper"] < 1 / FAR_OUT:
        points.append(
            Text("First check the basis’s units.", "It is too far out to be a table for this book.")
        )
    if fit.share_outside >= MUCH_OUTSIDE:
        points.append(Text("Extend the basis.", str(basis.outside(fit, view)).replace("The basis", "It", 1)))
    return points


def _on_the_features(results: BinningResults, view: BinningView) -> Text | None:
    rows, fit = results.features, results.basis
    if rows.empty:
        return None
    if (new := rows[~rows["in_basis"]]).empty:
        subject, them = ("The feature needs", "it") if len(rows) == 1 else ("The features need", "them")
        whole_years = when(fit and fit.measure == "q", ", over whole years")
        return Text(f"{subject} no action.", f"The basis already allows for {them}{whole_years}.")
    if (new := new[~new["recurs"]]).empty:
        return None
    lead = f"Find the cause of {listing(f'the {name}' for name in features.short_names(new[:2], view))}."
    return Text(lead, when(fit and fit.shape_fits, "Change the basis only if it will recur."))


@section.text("advice")
def advice(results: BinningResults, view: BinningView) -> list[Text]:
    caution = Text(
        "Do not take a single bin’s rate as an assumption.", "It is crude evidence, not a graduated rate."
    )
    return as_bullets(
        [
            *_on_a_fall(results),
            _on_the_basis(results, view),
            *_on_its_reach(results.basis, view),
            _on_the_features(results, view),
            caution,
        ],
    )


@section.text("found")
def found(results: BinningResults, view: BinningView) -> list[Text]:
    points = [
        basis.verdict(results.basis, view) if results.basis else None,
        *(periods.verdicts(results.periods, view) if results.periods else []),
        *features.verdicts(results.standouts, view),
        stationary.verdict(results.stationary, brief=True) if results.stationary else None,
        experience.overall(results.totals),
    ]
    return as_bullets(points)


@section.text("certainty")
def certainty(results: BinningResults, view: BinningView) -> list[Text]:
    in_age = "age" in {*results.features["factor"], *results.steps["factor"]}
    points = [
        basis.sureness(results.basis) if results.basis else None,
        basis.outside(results.basis, view)
        if results.basis and results.basis.share_outside < MUCH_OUTSIDE
        else None,
        limits.exit_day(results.checks),
        limits.vanished(results.checks, view),
        limits.blurred_ages(results.checks) if in_age else None,
        features.testing(results.standouts) if len(results.features) else None,
        methods.verdict(results.comparison, view, brief=True),
    ]
    return as_bullets(points)


@section.text("in-brief")
def in_brief(results: BinningResults, view: BinningView) -> list[Text]:
    actions = as_bullets([*_on_a_fall(results), _on_the_basis(results, view)])
    return [*alerts(results, view), *actions, *found(results, view)]
