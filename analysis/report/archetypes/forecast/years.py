"""The two years by name."""

from analysis.archetypes.forecast.questions import ForecastResults
from analysis.inputs.encounters.period import Period
from analysis.report.view import View

ForecastView = View[ForecastResults]


def years(view: ForecastView) -> tuple[str, str]:
    period = Period.of(view.settings.year)
    return period.label, period.next.label
