"""What to do, given the verdicts. Page one prints this, so it cannot advise what the evidence rejects."""

from dataclasses import dataclass
from typing import Annotated

from analysis.rating.back_tests import table_kind
from analysis.rating.care import BY_ARCHETYPE
from analysis.rating.questions import ForecastResults
from analysis.rating.rating import ON_ARCHETYPES
from analysis.results import Answer
from schemas.roles import Public

KINDS, UNSETTLED, SLICES = "kinds of member", "unsettled", "slices"


@dataclass(frozen=True)
class Verdicts:
    real: bool
    stable: bool
    rules_usable: bool
    # The contest's winner: archetypes, tiers or one rate. None with no next year to test on.
    best_table: str | None
    best_list: str | None
    whole_years: bool
    # In every back-test. None if there was none.
    held: bool | None


@dataclass(frozen=True)
class Advice(Answer):
    stored_under = "advice"

    groups_are: Annotated[str, Public("kinds of member; unsettled, if real but unstable; or slices")]
    table: Annotated[str | None, Public("What to price on: archetypes, tiers or one rate; null for nothing")]
    provisional: Annotated[bool, Public("That rests on part of a year, or failed a back-test")]
    care_list: Annotated[str | None, Public("The list for care management; null for none")]
    by_hand: Annotated[bool, Public("An underwriter may sort members by the rules")]


def advise(verdicts: Verdicts) -> Advice:
    sound = verdicts.real and verdicts.stable
    table = verdicts.best_table if sound or verdicts.best_table != ON_ARCHETYPES else None
    return Advice(
        groups_are=KINDS if sound else UNSETTLED if verdicts.real else SLICES,
        table=table,
        provisional=table is not None and (verdicts.held is False or not verdicts.whole_years),
        care_list=verdicts.best_list if sound or verdicts.best_list != BY_ARCHETYPE else None,
        by_hand=sound and verdicts.rules_usable,
    )


def gather_verdicts(real: bool, stable: bool, rules_usable: bool, forecast: ForecastResults) -> Verdicts:
    rating, lists, earlier = forecast.table_choice, forecast.care_lists, forecast.history_check
    return Verdicts(
        real,
        stable,
        rules_usable,
        best_table=table_kind(rating.price_on, rating.scored_by) if rating else None,
        best_list=lists.best_list if lists else None,
        whole_years=forecast.horizon.whole_years,
        held=earlier.held_every_year if earlier else None,
    )
