"""What this study cannot tell, drawn from its own data."""

from typing import Any

from analysis.binning.actual_expected import JUDGED
from analysis.binning.results import BinningResults
from analysis.binning.totals import OLDEST_PLAUSIBLE, Checks
from analysis.exhibits.binning import basis
from analysis.exhibits.binning.words import FACTOR_NAMES, BinningView, band
from analysis.exhibits.section import Section
from analysis.exhibits.text import Text, listing, percent, shown, some, spelled, when

section = Section()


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


@section.facts("limits")
def limits(results: BinningResults, view: BinningView) -> dict[str, Any]:
    totals, checks, ranges = results.totals, results.checks, results.pictures.ranges
    credible = int((results.bins["credibility"] >= 1).sum())
    return {
        "margin": percent((totals.upper - totals.lower) / 2 / totals.rate),
        "credible_bins": f"{spelled(credible, 'bin')} reach"
        if credible > 1
        else f"{spelled(credible)} bin reaches",
        "reach": listing(f"{FACTOR_NAMES[factor]} {band(*ends, factor)}" for factor, ends in ranges.items()),
        "outside_the_basis": basis.outside(results.basis, view) if results.basis else None,
        "has_dates": bool(results.periods),
        "no_unusual_period": results.unusual_periods.empty,
        "has_amounts": totals.amount_rate is not None,
        "wider_by_amount": _wider_by_amount(results),
        "traits": listing(name.replace("_", " ") for name in view.settings.by),
        "oldest_plausible": OLDEST_PLAUSIBLE,
        "implausible_ages": when(
            some(checks.implausible_ages), view.count(checks.implausible_ages, "record")
        ),
        "exit_day": exit_day(checks),
        "blurred_ages": blurred_ages(checks),
        "vanished": vanished(checks, view),
    }
