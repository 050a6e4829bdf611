"""The two years by name."""

from analysis.exhibits.view import View
from analysis.inputs.encounters.period import Period
from analysis.rating.questions import ForecastResults

ForecastView = View[ForecastResults]


def year_name(period: Period) -> str:
    """Short enough to head a column: 2024, or 2023/24."""
    first, last = period.start.year, period.last_day.year
    return str(first) if first == last else f"{first}/{last % 100:02}"


def years(view: ForecastView) -> tuple[str, str]:
    period = Period.of(view.settings.year)
    return year_name(period), year_name(period.next)
