"""Runs the archetype study: asks each question of the grouped members."""

from dataclasses import asdict, replace

from analysis.archetypes.advice import advise, gather_verdicts
from analysis.archetypes.answer_key import compare_with_key
from analysis.archetypes.choices import compare_preparations
from analysis.archetypes.components import project
from analysis.archetypes.demography import describe_people
from analysis.archetypes.fitting import Fitted
from analysis.archetypes.groups import describe_groups
from analysis.archetypes.membership import account_for_rows, count_members
from analysis.archetypes.results import ArchetypeResults
from analysis.archetypes.rules import write_rules
from analysis.archetypes.stability import check_stability
from analysis.archetypes.structure import check_structure
from analysis.progress import step
from analysis.rating.questions import look_ahead
from analysis.rating.run_out import settle


def study_archetypes(fitted: Fitted) -> ArchetypeResults:
    grouping = fitted.grouping
    step("Testing the groups")
    structure, stability, rules = check_structure(grouping), check_stability(grouping), write_rules(grouping)
    real, stable = structure.structure_found, stability.stable
    step("Checking the next year")
    settled = settle(grouping.book, grouping.settings)
    forecast = look_ahead(grouping, settled, sound=real and stable)
    forecast = replace(forecast, model=asdict(grouping.model) | forecast.model)
    return ArchetypeResults(
        **vars(forecast),
        membership=count_members(grouping),
        reading=account_for_rows(grouping.book),
        selection=fitted.selection,
        groups=describe_groups(grouping, fitted.earned, stability, settled),
        demography=describe_people(grouping),
        structure=structure,
        stability=stability,
        projection=project(grouping),
        sensitivity=compare_preparations(grouping),
        plain_rules=rules,
        answer_key=compare_with_key(grouping),
        advice=advise(gather_verdicts(real, stable, rules.rules_usable, forecast)),
    )
