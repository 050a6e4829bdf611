"""Asks each question about the next year."""

from dataclasses import asdict, dataclass, replace

from analysis.archetypes.grouping import Grouping
from analysis.rating.back_tests import BackTests, back_test
from analysis.rating.care import Care, CareLists, choose_target, compare_lists
from analysis.rating.contest import Contest, hold_contest
from analysis.rating.formula import Scales
from analysis.rating.moves import Moves, follow_members
from analysis.rating.next_year import Horizon, NextYear, check_horizon, check_next_year, on_basis
from analysis.rating.outcome import Outcome
from analysis.rating.rating import Rating, build_rating, choose
from analysis.rating.run_out import RunOut, Settled
from analysis.rating.segments import Segments, describe_segments
from analysis.rating.trial import Trial
from analysis.results import Results


@dataclass(frozen=True, kw_only=True)
class ForecastResults(Results):
    run_out: RunOut
    horizon: Horizon
    care: Care
    next_year: NextYear | None = None
    moves: Moves | None = None
    contest: Contest | None = None
    table_choice: Rating | None = None
    care_lists: CareLists | None = None
    history_check: BackTests | None = None
    by_segment: Segments | None = None


def look_ahead(grouping: Grouping, settled: Settled, sound: bool) -> ForecastResults:
    """`sound` says that the archetypes are real and stable."""
    found = ForecastResults(
        model={},
        run_out=settled.run_out,
        horizon=check_horizon(grouping, settled),
        care=choose_target(grouping),
        by_segment=describe_segments(grouping, None),
    )
    if not found.horizon.has_next_year:
        return found
    next_year = check_next_year(replace(grouping, book=settled.book), found.horizon)
    grouping = replace(grouping, book=settled.scaled_up)
    moves = follow_members(grouping) if found.horizon.whole_years else None
    return _price(replace(found, next_year=next_year, moves=moves), next_year, grouping, settled, sound)


def _price(
    found: ForecastResults, next_year: NextYear, grouping: Grouping, settled: Settled, sound: bool
) -> ForecastResults:
    """Adds the contest and all that follows from it, if enough members stayed."""
    year, basis, cap = grouping.book.this_year, next_year.basis, next_year.cap
    scales = Scales.of(year, grouping.book.members.table)
    outcomes = {
        each: Outcome.of(settled.book.next_year, each) for each in next_year.pricing["basis"].unique()
    }
    tried = {
        each: Trial.of(grouping, grouping.labels, scales, year, later) for each, later in outcomes.items()
    }
    trials = {each: trial for each, trial in tried.items() if trial}
    if basis not in trials:
        return found
    contest, trial, later = (
        hold_contest(trials, grouping.names[: grouping.k]),
        trials[basis],
        outcomes[basis],
    )
    choice = choose(trial, on_basis(contest.prediction), sound, grouping.min_cell)
    rated = build_rating(grouping, trial, scales, later, cap, choice, sound)
    return replace(
        found,
        model={"rating": asdict(rated.model)},
        contest=contest,
        table_choice=rated.answer,
        care_lists=compare_lists(grouping, found.care, trial, rated, later),
        history_check=back_test(grouping, next_year, contest, rated.answer),
        by_segment=describe_segments(grouping, (rated, later)),
    )
