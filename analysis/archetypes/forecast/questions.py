"""Asks each question about the next year."""

from dataclasses import dataclass

from analysis.archetypes.forecast.care import Care, choose_target
from analysis.archetypes.forecast.contest import Contest, hold_contest
from analysis.archetypes.forecast.moves import Moves, follow_members
from analysis.archetypes.forecast.next_year import Horizon, NextYear, check_horizon, check_next_year
from analysis.archetypes.grouping import Grouping
from analysis.results import Results


@dataclass(frozen=True, kw_only=True)
class ForecastResults(Results):
    horizon: Horizon
    care: Care
    next_year: NextYear | None = None
    moves: Moves | None = None
    contest: Contest | None = None


def look_ahead(grouping: Grouping) -> ForecastResults:
    horizon, care = check_horizon(grouping), choose_target(grouping)
    if not horizon.has_next_year:
        return ForecastResults(model={}, horizon=horizon, care=care)
    next_year = check_next_year(grouping, horizon)
    return ForecastResults(
        model={},
        horizon=horizon,
        care=care,
        next_year=next_year,
        moves=follow_members(grouping) if horizon.whole_years else None,
        contest=hold_contest(grouping, next_year),
    )
