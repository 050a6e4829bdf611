"""Runs the archetype study: the lesson's questions, then the next year's, and what to do."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np

from analysis.archetypes.capping import Capped
from analysis.archetypes.checks import (
    AnswerKey,
    PlainRules,
    Sensitivity,
    compare_preparations,
    compare_with_key,
    write_rules,
)
from analysis.archetypes.fitting import Fitted, Selection
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import (
    Demography,
    Groups,
    Membership,
    Projection,
    Reading,
    account_for_rows,
    count_members,
    describe_groups,
    describe_people,
    project,
)
from analysis.archetypes.structure import MATERIAL, Structure, check_structure
from analysis.parallel import fit_each
from analysis.progress import step
from analysis.rating.breaks import RunOut, Settled, describe_run_out, settle
from analysis.rating.next_year import (
    Horizon,
    Moves,
    NextYear,
    Outcome,
    check_horizon,
    check_next_year,
    follow_members,
    next_columns,
)
from analysis.rating.price import Price, Rating, RatingTable, build_rating, project_price
from analysis.rating.score import Contest, Trial, hold_contest
from analysis.rating.scoring import StoredRating
from analysis.rating.services import Scales, ServiceUse, describe_services
from analysis.rating.table import ONE_RATE, BackTests, Fairness, back_test, check_fairness, choose
from analysis.rating.uses import CareLists, Priced, Segments, compare_lists, describe_segments
from analysis.results import Answer, Results
from analysis.statistics import divide
from schemas.fields import fold
from schemas.roles import Public

KINDS, UNSETTLED, SLICES = "kinds of member", "unsettled", "slices"


@dataclass(frozen=True)
class Advice(Answer):
    stored_under = "advice"

    groups_are: Annotated[
        str, Public("kinds of member, if some are; unsettled, if real but unstable; or slices")
    ]
    table: Annotated[str | None, Public("What to price on: archetypes, tiers or one rate; null for nothing")]
    provisional: Annotated[bool, Public("That rests on part of a year, or failed a back-test")]
    care_list: Annotated[str | None, Public("The list for care management; null for none")]
    by_hand: Annotated[bool, Public("An underwriter may sort members by the rules")]


@dataclass(frozen=True, kw_only=True)
class ForecastResults(Results):
    run_out: RunOut
    service_use: ServiceUse
    horizon: Horizon
    by_segment: Segments | None
    next_year: NextYear | None = None
    moves: Moves | None = None
    contest: Contest | None = None
    table_choice: Rating | None = None
    price: Price | None = None
    table_check: Fairness | None = None
    care_lists: CareLists | None = None
    history_check: BackTests | None = None


@dataclass(frozen=True, kw_only=True)
class ArchetypeResults(ForecastResults):
    membership: Membership
    reading: Reading
    selection: Selection
    groups: Groups
    structure: Structure
    projection: Projection
    sensitivity: Sensitivity
    plain_rules: PlainRules
    answer_key: AnswerKey | None
    demography: Demography | None
    advice: Advice


def study_archetypes(fitted: Fitted, capped: Capped) -> ArchetypeResults:
    grouping = fitted.grouping
    step("Testing the groups")
    structure, rules = check_structure(grouping, fitted.judged), write_rules(grouping)
    step("Checking the next year")
    settled, sound = settle(capped.book, grouping.settings), structure.sound_archetypes
    later = next_columns(grouping, settled, capped, check_horizon(grouping, settled))
    # None of these needs another, so they run side by side.
    questions: dict[str, Callable[[], Any]] = {
        "forecast": lambda: look_ahead(grouping, capped, settled, list(map(grouping.names.index, sound))),
        "sensitivity": lambda: compare_preparations(grouping),
        "groups": lambda: describe_groups(grouping, capped, fitted.earned, structure, later),
        "membership": lambda: count_members(grouping, capped.as_read),
        "demography": lambda: describe_people(grouping),
        "projection": lambda: project(grouping),
        "answer_key": lambda: compare_with_key(grouping),
    }
    answers = dict(zip(questions, fit_each(lambda ask: ask(), questions.values())))
    forecast = answers.pop("forecast")
    return ArchetypeResults(
        **vars(forecast),
        **answers,
        reading=account_for_rows(capped.book),
        selection=fitted.selection,
        structure=structure,
        plain_rules=rules,
        advice=advise(structure, rules.rules_usable, forecast),
    )


def advise(structure: Structure, rules_usable: bool, forecast: ForecastResults) -> Advice:
    rating, lists, earlier = forecast.table_choice, forecast.care_lists, forecast.history_check
    sound = structure.sound_archetypes
    firm = forecast.horizon.whole_years and (earlier is None or earlier.held_every_year)
    return Advice(
        groups_are=KINDS if sound else UNSETTLED if structure.structure_found else SLICES,
        table=None if not rating else rating.price_on if rating.rating_r2 > 0 else ONE_RATE,
        provisional=rating is not None and not firm,
        care_list=lists.best_list if lists else None,
        by_hand=len(sound) == len(structure.overlaps) and rules_usable,
    )


def look_ahead(grouping: Grouping, capped: Capped, settled: Settled, sound: list[int]) -> ForecastResults:
    """`sound` has the archetypes that are real and stable. An unsettled break stops it at the exhibit."""
    book, horizon = capped.book, check_horizon(grouping, settled)
    found: dict[str, Any] = {
        "model": asdict(grouping.model) | {"caps": asdict(capped.caps[book.this_year.period])},
        "run_out": describe_run_out(settled, book, capped.tail_loads),
        "service_use": describe_services(book, settled.table, grouping.min_cell),
        "horizon": horizon,
        "by_segment": describe_segments(grouping, None),
    }
    if horizon.has_next_year and not settled.unsettled:
        found["next_year"] = check_next_year(grouping, settled, capped, horizon)
        if horizon.whole_years:
            in_cost, in_use = settled.table.growth()
            ones, following = np.ones(len(book.categories)), settled.whole(book.next_year)
            found["moves"] = follow_members(grouping, Scales(ones, ones * in_use / in_cost).apply(following))
        # The archetypes were found before an accepted break changed what a profile holds.
        found = _price(found, grouping, capped, settled, [] if settled.accepted else sound)
    return ForecastResults(**found)


def _price(
    found: dict[str, Any], grouping: Grouping, capped: Capped, settled: Settled, sound: list[int]
) -> dict[str, Any]:
    """Adds the contest and all that follows from it, if enough members stayed."""
    book, next_year, following = capped.book, found["next_year"], settled.book.next_year
    year, basis = settled.whole(book.this_year), next_year.basis
    later = Outcome.of(following, basis, capped.tail_loads[following.period])
    if not (trial := Trial.of(grouping, grouping.labels, year, later)):
        return found
    contest = hold_contest(trial, basis)
    choice = choose(trial, contest.prediction, sound, grouping.min_cell)
    true_loads = np.nan_to_num(divide(capped.as_read.next_year.cost, book.next_year.cost), nan=1)
    price = project_price(grouping, settled, capped, later, next_year)
    true_cost = Outcome.of(following, basis, true_loads).cost
    rated = build_rating(grouping, year, trial, choice, later, true_cost, next_year, price)
    stored = _stored(rated.table, price, grouping, settled)
    latest = settled.whole(book.next_year) if found["horizon"].whole_years else year
    return found | {
        "model": found["model"] | {"price": asdict(stored)},
        "contest": contest,
        "table_choice": rated.answer,
        "price": price,
        "table_check": check_fairness(grouping, trial, choice, rated.table.rows),
        "care_lists": compare_lists(grouping, trial, rated, later, next_year.cap, sound, stored, latest),
        "history_check": back_test(grouping, capped, basis, sound, contest, choice),
        "by_segment": describe_segments(grouping, Priced(rated, later, next_year.cap)),
    }


def _stored(table: RatingTable, price: Price, grouping: Grouping, settled: Settled) -> StoredRating:
    book, (in_cost, in_use) = grouping.book, settled.table.growth()
    scales = {
        period.label: dict(zip(map(fold, book.categories), np.column_stack([each.use, each.cost]).tolist()))
        for period, each in settled.scales.items()
    }
    cost, used = settled.table.cost.sum(axis=1), (book.next_year.counts > 0).mean(axis=1).tolist()
    users = {
        name: share
        for name, share, spent in zip(book.categories, used, cost)
        if spent >= MATERIAL * cost.sum()
    }
    seasons = dict(zip(map(fold, book.categories), settled.table.seasons().tolist()))
    growth = in_cost / in_use, in_use
    return StoredRating(
        table, price.base_rate, price.trend, *growth, scales, seasons, users, len(grouping.labels)
    )
