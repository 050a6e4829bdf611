"""Runs the archetype study: the lesson's questions, then the next year's, and what to do."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from analysis.archetypes import checks
from analysis.archetypes import groups as book
from analysis.archetypes.fitting import Fitted, Selection
from analysis.archetypes.structure import Structure, check_structure
from analysis.parallel import side_by_side
from analysis.progress import step
from analysis.rating import breaks, score, services, table, uses
from analysis.rating import next_year as later
from analysis.rating.price import Price, Rating, build_table, describe_table, project_price
from analysis.rating.scoring import StoredRating
from analysis.results import Answer, Results
from schemas.roles import Public


@dataclass(frozen=True)
class Advice(Answer):
    stored_under = "advice"

    groups_are: Annotated[str, Public("kinds of member; unsettled, if real but unstable; or slices")]
    table: Annotated[str | None, Public("What to price on: archetypes, tiers or one rate; null for nothing")]
    provisional: Annotated[bool, Public("That rests on part of a year, or failed a back-test")]
    care_list: Annotated[str | None, Public("The list for care management; null for none")]
    by_hand: Annotated[bool, Public("An underwriter may sort members by the rules")]


@dataclass(frozen=True, kw_only=True)
class ArchetypeResults(Results):
    run_out: breaks.RunOut
    service_use: services.ServiceUse
    horizon: later.Horizon
    by_segment: uses.Segments | None
    next_year: later.NextYear | None = None
    moves: later.Moves | None = None
    contest: score.Contest | None = None
    table_choice: Rating | None = None
    price: Price | None = None
    table_check: table.Fairness | None = None
    care_lists: uses.CareLists | None = None
    history_check: table.BackTests | None = None
    membership: book.Membership
    reading: book.Reading
    selection: Selection
    groups: book.Groups
    structure: Structure
    projection: book.Projection
    sensitivity: checks.Sensitivity
    plain_rules: checks.PlainRules
    answer_key: checks.AnswerKey | None
    advice: Advice


def study_archetypes(fitted: Fitted) -> ArchetypeResults:
    grouping, capped = fitted.grouping, fitted.capped
    step("Testing the groups")
    structure, rules = check_structure(grouping, fitted.judged), checks.write_rules(grouping)
    step("Checking the next year")
    follow = later.FollowUp(grouping, breaks.settle(capped, grouping.settings))
    sound, columns = structure.sound_archetypes, later.next_columns(follow)
    columns["profile_name"] = fitted.earned + grouping.names[grouping.k :]
    columns["stability"] = structure.overlaps["stability"]
    answers = side_by_side(
        forecast=lambda: look_ahead(follow, [grouping.names.index(name) for name in sound]),
        sensitivity=lambda: checks.compare_preparations(grouping),
        groups=lambda: book.describe_groups(grouping, capped.as_read, columns),
        membership=lambda: book.count_members(grouping, capped.as_read),
        reading=lambda: book.account_for_rows(capped.book),
        projection=lambda: book.project(grouping),
        answer_key=lambda: checks.compare_with_key(grouping),
    )
    answers |= answers.pop("forecast") | {"selection": fitted.selection, "structure": structure}
    rating, lists, earlier = map(answers.get, ["table_choice", "care_lists", "history_check"])
    firm = follow.horizon.whole_years and (earlier is None or earlier.held_every_year)
    advice = Advice(
        groups_are="kinds of member" if sound else "unsettled" if structure.structure_found else "slices",
        table=None if not rating else rating.price_on if rating.rating_r2 > 0 else table.ONE_RATE,
        provisional=rating is not None and not firm,
        care_list=lists.best_list if lists else None,
        by_hand=len(sound) == grouping.k and rules.rules_usable,
    )
    return ArchetypeResults(**answers, plain_rules=rules, advice=advice)


def look_ahead(follow: later.FollowUp, sound: list[int]) -> dict[str, Any]:
    """The answers on the next year, as far as the data allows. `sound` archetypes are real and stable."""
    grouping, settled, trial, rated = follow.grouping, follow.settled, None, None
    found: dict[str, Any] = {
        "model": asdict(grouping.model) | {"caps": settled.capped.caps},
        "run_out": breaks.describe_run_out(settled),
        "service_use": services.describe_services(grouping.book, settled.table, grouping.min_cell),
        "horizon": follow.horizon,
    }
    if follow.horizon.has_next_year and not settled.unsettled:
        found["next_year"] = later.check_next_year(follow)
        found["moves"] = later.follow_members(follow) if follow.horizon.whole_years else None
        year = settled.whole(grouping.book.this_year)
        trial = score.Trial.of(grouping, grouping.labels, year, follow.later)
    if trial:
        # The archetypes were found before an accepted break changed what a profile holds.
        sound = [] if settled.breaks else sound
        found["contest"] = contest = score.hold_contest(trial, follow.basis)
        found["price"] = price = project_price(follow)
        choice = table.choose(trial, contest, sound, grouping.min_cell)
        rated = build_table(follow, year, trial, choice)
        stored = StoredRating.of(rated.table, price, settled)
        found["model"]["price"] = asdict(stored)
        found["table_choice"] = describe_table(follow, trial, choice, rated, found["next_year"], price)
        found["table_check"] = table.check_fairness(grouping, trial, choice, rated.table.rows)
        found["care_lists"] = uses.compare_lists(follow, trial, rated, sound, stored)
        found["history_check"] = table.back_test(follow, sound, contest, choice)
    return found | {"by_segment": uses.describe_segments(follow, rated)}
