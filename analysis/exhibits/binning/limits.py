"""What this study cannot tell, drawn from its own data."""

from analysis.binning.actual_expected import JUDGED
from analysis.binning.poisson import FULL_CREDIBILITY
from analysis.binning.results import BinningResults
from analysis.binning.totals import OLDEST_PLAUSIBLE, Checks
from analysis.exhibits.binning import basis
from analysis.exhibits.binning.words import FACTOR_NAMES, BinningView, band
from analysis.exhibits.section import Section
from analysis.exhibits.text import Text, listing, percent, sentences, spelled, when

section = Section()


def exit_day(checks: Checks) -> Text | None:
    if not checks.due_date_share:
        return None
    return Text(
        "A claim on a due date counts in the period just ended.",
        f"About {percent(checks.due_date_share)} of claims fall on an anniversary or a due date, so the "
        "day of exit is not exposed.",
    )


def blurred_ages(checks: Checks) -> Text | None:
    body = "A feature or step in age may be up to a year out, and sharper than it looks."
    return Text("Ages at issue are in whole years.", body) if checks.whole_ages else None


def _precision(results: BinningResults) -> Text:
    totals = results.totals
    margin = (totals.upper - totals.lower) / 2 / totals.rate
    credible = int((results.bins["credibility"] >= 1).sum())
    return Text(
        f"The overall rate is known to within {percent(margin)}, and any part of the book less well.",
        f"A rate needs {FULL_CREDIBILITY:,} claims for full credibility, which "
        f"{spelled(credible, 'bin') if credible else 'no bin'} reach{when(credible < 2, 'es')}.",
    )


def _periods(results: BinningResults) -> Text:
    if not results.periods:
        return Text("The data has no dates.", "Late reporting, one-off periods and drift cannot be checked.")
    clean = "No month looks incomplete, and no period stands out as a one-off."
    body = sentences(
        results.unusual_periods.empty and clean, "Nothing here allows for change after the study ends."
    )
    return Text("The study looks back.", body)


def _amounts(results: BinningResults) -> Text | None:
    if results.totals.amount_rate is None:
        return Text(
            "Every claim counts alike.", "The data has no amounts, so large policies may differ unseen."
        )
    if not results.basis or not (judged := results.basis.whole(JUDGED))["amount_ratio"] > 0:
        return None
    wider = (judged["amount_upper"] - judged["amount_lower"]) / (judged["upper"] - judged["lower"])
    body = f"The interval by amount is {wider:.1f} times as wide as that by count."
    return Text("Large claims make amounts less certain.", body) if wider >= 1.5 else None


def _other_factors(view: BinningView) -> Text:
    tested = listing(name.replace("_", " ") for name in view.settings.by)
    lead = f"Of the policies’ own traits, the study tests only {tested}."
    return Text(
        lead if tested else "The study tests no trait of the policies, such as product.",
        "A change in the mix of others could pass for a trend.",
    )


def vanished(checks: Checks, view: BinningView) -> Text | None:
    lead = "Some policies are in force in one snapshot and missing from the next."
    body = f"Exposure ends there, with no claim, for {view.count(checks.vanished, 'record')}."
    return Text(lead, body) if checks.vanished else None


def _implausible_ages(checks: Checks, view: BinningView) -> Text | None:
    body = f"The age is over {OLDEST_PLAUSIBLE} in {view.count(checks.implausible_ages, 'record')}."
    return Text("Some dates of birth look wrong.", body) if checks.implausible_ages else None


@section.text("limits")
def limits(results: BinningResults, view: BinningView) -> list[Text]:
    ranges = results.pictures.ranges
    reach = listing(f"{FACTOR_NAMES[factor]} {band(*ends, factor)}" for factor, ends in ranges.items())
    points = [
        _precision(results),
        Text(f"Nearly all the experience is at {reach}.", "It says little of rates beyond."),
        basis.outside(results.basis, view) if results.basis else None,
        _periods(results),
        _amounts(results),
        blurred_ages(results.checks),
        _other_factors(view),
        Text(
            "Policies are taken to claim independently.", "If people hold several, intervals are too narrow."
        ),
        _implausible_ages(results.checks, view),
        vanished(results.checks, view),
    ]
    return [Text(point.lead, point.body, "bullet") for point in points if point]
