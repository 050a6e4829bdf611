"""Page one never advises what its own evidence rejects, whatever the verdicts."""

from dataclasses import replace
from itertools import product

import pytest

from analysis.archetypes.advice import Verdicts, advise, gather_verdicts
from analysis.rating.care import BY_ARCHETYPE, BY_COST, BY_SCORE
from analysis.rating.trial import REGRESSION
from tests.archetype_books import usual_model

YES_NO = (True, False)
TABLES, LISTS = ("archetypes", "tiers", "one rate", None), (BY_ARCHETYPE, BY_COST, BY_SCORE, None)
EVERY_CASE = [
    Verdicts(*case) for case in product(YES_NO, YES_NO, YES_NO, TABLES, LISTS, YES_NO, (*YES_NO, None))
]


def test_groups_that_failed_a_test_are_never_priced_on_targeted_or_applied_by_hand():
    for verdicts in EVERY_CASE:
        advice, sound = advise(verdicts), verdicts.real and verdicts.stable
        assert (advice.table == "archetypes") == (sound and verdicts.best_table == "archetypes")
        assert (advice.care_list == BY_ARCHETYPE) == (sound and verdicts.best_list == BY_ARCHETYPE)
        assert advice.by_hand == (sound and verdicts.rules_usable)
        assert (advice.groups_are == "kinds of member") == sound
        assert (advice.groups_are == "slices") == (not verdicts.real)


def test_any_other_winner_is_advised_and_weak_evidence_makes_it_provisional():
    for verdicts in EVERY_CASE:
        advice = advise(verdicts)
        assert advice.table == verdicts.best_table or verdicts.best_table == "archetypes"
        assert advice.care_list == verdicts.best_list or verdicts.best_list == BY_ARCHETYPE
        firm = verdicts.whole_years and verdicts.held in (True, None)
        assert advice.provisional == (advice.table is not None and not firm)


@pytest.fixture(scope="module")
def report():
    return usual_model().report()


def page_one(report, real, stable, table, best_list):
    """The advice of a real study whose verdicts are replaced."""
    results = report.view.results
    rating = {
        "price_on": "archetypes" if table == "archetypes" else "tiers",
        "scored_by": None if table == "one rate" else REGRESSION,
        "archetypes_sound": real and stable,
    }
    results = replace(
        results,
        structure=replace(results.structure, structure_found=real),
        stability=replace(
            results.stability, stable=stable, overlaps=results.overlaps.assign(is_stable=stable)
        ),
        table_choice=table and replace(results.table_choice, **rating),
        care_lists=replace(results.care_lists, best_list=best_list),
    )
    view = replace(
        report.view, results=replace(results, advice=advise(gather_verdicts(real, stable, True, results)))
    )
    headings = [column.label for column in report.make("tbl", "cost-share", view).columns]
    texts = [text for part in ("alerts", "advice", "certainty") for text in report.make("text", part, view)]
    return " ".join([*map(str, texts), *headings])


@pytest.mark.parametrize(("real", "stable"), list(product(YES_NO, YES_NO)))
def test_page_one_prints_that_advice(report, real, stable):
    for table, best_list in product(TABLES, LISTS):
        words, sound = page_one(report, real, stable, table, best_list), real and stable
        on_archetypes = sound and table == "archetypes"
        assert ("Price on the three archetypes" in words) == ("Relativity" in words) == on_archetypes
        assert ("Charge one rate" in words) == (table == "one rate")
        assert (" tiers " in words) == (table == "tiers")
        assert ("Do not price on this study" in words) == (
            table in (None, "archetypes") and not on_archetypes
        )
        assert ("members in Heavy-Use" in words) == (sound and best_list == BY_ARCHETYPE)
        assert ("The groups are real" in words) == real == ("No real groups" not in words)
        assert ("is stable" in words) == stable == ("not stable" not in words)
        assert ("Do not treat the clusters" in words or "Do not price on the archetypes" in words) != sound
