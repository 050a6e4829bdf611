"""The checks on the groups, each made to go both ways."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from analysis.archetypes.checks import compare_preparations, count_movers, judge_rules, write_rules
from analysis.archetypes.structure import (
    check_structure,
    correlated_services,
    one_range_of_risk,
    place_members,
    stability,
)
from analysis.simulate.health import simulate_encounters, with_ids
from benchmarks.no_groups import FLAWS, PRICES, RISKS, VISITS, smooth_book, with_flaw
from benchmarks.plans import simulate_plan
from tests.archetype_books import few_repeats, grouped, grouped_book, usual_model


@few_repeats()
def grouping_of(encounters, members, k):
    return grouped(encounters, members, k=k).grouping


def structure_of(encounters, members, k):
    fitted = grouped(encounters, members, k=k)
    return check_structure(fitted.grouping, fitted.judged)


def test_one_population_is_not_called_groups():
    scatter = []
    for risk, flaw in zip([*RISKS, "uniform"], FLAWS[::-1]):
        random = np.random.default_rng(5)
        fitted = grouped(*with_flaw(*smooth_book(risk, 2000, random), flaw, random), k="auto")
        k = fitted.selection.k
        assert not fitted.judged["is_real"].any() and k == fitted.selection.elbow_k, (risk, flaw)
        scatter.append(np.average(fitted.judged["scatter_ratio"], weights=fitted.grouping.total()[:k]))
    # One book's ratio has a standard deviation of up to 0.02, so their mean is the sharper test.
    assert np.mean(scatter) == pytest.approx(1, abs=0.02)


def test_true_groups_are_found_among_joiners_and_short_histories():
    book = with_flaw(*grouped_book(), "all three", np.random.default_rng(0))
    assert structure_of(*book, k=3).structure_found


def test_groups_that_differ_only_in_how_much_they_use_are_found_by_their_gaps():
    random = np.random.default_rng(3)
    risk = random.choice([0.4, 1.5, 5], (3000, 1), p=[0.6, 0.3, 0.1]) * random.gamma(20, 0.05, (3000, 1))
    book = with_ids(simulate_encounters(risk * VISITS, PRICES, 2024, random), 3000)
    found = structure_of(*book, k=3)
    assert found.structure_found


def test_auto_goes_past_the_elbow_to_groups_that_are_named_and_judged_one_by_one():
    plan = simulate_plan(10_000, seed=3)
    fitted = grouped(plan.encounters, plan.members, k="auto")
    found = check_structure(fitted.grouping, fitted.judged)
    assert fitted.selection.k > fitted.selection.elbow_k + 2 and found.structure_found
    assert {"Infusion", "Radiotherapy"} <= set(found.sound_archetypes)
    assert not found.overlaps["is_real"][:2].any()


def test_books_with_no_groups_are_the_same_however_a_processor_rounds(monkeypatch):
    """An auditor's machine differs in the last digit. One other count would change all later draws."""
    random = np.random.default_rng(1)
    counts = random.poisson(random.choice([0.4, 1.5, 9], (4000, 1), p=[0.6, 0.3, 0.1]) * VISITS)

    def drawn():
        return [kind(counts, 0)(20_000, np.random.default_rng(2)) for kind in kinds]

    kinds, exact = (correlated_services, one_range_of_risk), special.gammaln
    here = drawn()
    monkeypatch.setattr(special, "gammaln", lambda values: np.nextafter(exact(values), 0))
    assert np.array_equal(here, drawn())


def test_borderline_members_by_hand():
    """The boundary is at 5, and a member is borderline within three tenths of the way back to a centre."""
    placed = place_members(np.array([[0.0], [3.4], [3.6], [6.4], [6.6], [30]]), np.array([[0.0], [10]]))
    assert placed["borderline"].tolist() == [False, False, True, True, False, False]


def test_the_simulated_services_move_together_about_as_the_books_do():
    """Two in five members never use one service, which one level of risk would overlook."""
    random = np.random.default_rng(0)
    users = np.where(random.random((4000, 1)) < 0.4, [1, 1, 0, 1], [1, 1, 3, 1])
    counts = random.poisson(random.lognormal(0, 0.6, (4000, 1)) * random.gamma(2, 2, (4000, 4)) * users)

    def togetherness(table):
        return np.linalg.eigvalsh(np.corrcoef(np.log1p(table).T))[-1]

    for kind in (correlated_services, one_range_of_risk):
        drawn = kind(counts.astype(float), 0)(20_000, random)
        assert togetherness(drawn) == pytest.approx(togetherness(counts), rel=0.12)
        assert drawn.mean(axis=0) == pytest.approx(counts.mean(axis=0), rel=0.15)


@pytest.mark.parametrize(
    ("risk", "size", "k", "seed"),
    [("gamma", 80, 3, 1), ("same rates", 40, 3, 15), ("lognormal", 100, 5, 28), ("same rates", 100, 5, 67)],
)
def test_luck_in_a_small_book_is_not_a_group(risk, size, k, seed):
    """In all but the first, k-means finds a knot of 20 or 30 members that is a third tighter than usual."""
    assert not grouped(*smooth_book(risk, size, np.random.default_rng(seed)), k=k).judged["is_real"].any()


def test_a_few_members_with_a_service_of_their_own_are_a_group():
    plan = simulate_plan(2000, seed=503)
    fitted = grouped(plan.encounters, plan.members, k=6)
    infusion = fitted.grouping.names.index("Infusion")
    assert fitted.grouping.total()[infusion] < 20 and fitted.judged["is_real"][infusion]


def test_on_noise_every_other_check_fails():
    grouping = grouping_of(*smooth_book("same rates", 1000, np.random.default_rng(5)), k=9)
    assert stability(grouping).min() < 0.75
    assert compare_preparations(grouping).choices_matter
    assert not write_rules(grouping).rules_usable


@pytest.fixture(scope="module")
def three_blobs():
    """Groups of 100, 200 and 300 members that no resample could confuse."""
    grouping, labels = grouping_of(*grouped_book(600, 2), k=3), np.repeat([0, 1, 2], [100, 200, 300])
    profiles = np.random.default_rng(0).poisson(np.array([30, 1000, 30_000])[labels, None], (600, 10))
    return replace(grouping, profiles=profiles.astype(float), labels=labels)


def test_stability_is_the_jaccard_overlap(three_blobs):
    """Moving 50 of the second blob into the first group leaves overlaps of 100/150 and 150/200."""
    found = stability(replace(three_blobs, labels=np.repeat([0, 1, 2], [150, 150, 300])))
    assert found.tolist() == pytest.approx([2 / 3, 0.75, 1], abs=0.02)


def test_movers_are_counted_once_the_groups_are_paired():
    assert count_movers(np.array([0, 0, 0, 1, 1]), np.array([1, 1, 0, 0, 0]), 2) == 1


def test_raw_values_do_not_count_as_a_reasonable_choice():
    found = usual_model().results.sensitivity
    assert found.choices["share_moved"][0] > 0.25 and not found.choices_matter


@pytest.mark.parametrize(
    ("pairs", "passes"),
    [
        ([[80, 20], [0, 100]], [True, True]),
        ([[79, 21], [0, 900]], [False, True]),
        ([[20, 0], [30, 900]], [False, True]),
        ([[10, 0], [0, 100]], [False, True]),
        ([[0, 12], [0, 900]], [False, True]),
    ],
    ids=["just enough", "too few found", "too often wrong", "too few tried", "no rule"],
)
def test_each_archetypes_rules_must_pass(pairs, passes):
    actual, ruled = np.divmod(np.repeat(np.arange(4), np.ravel(pairs)), 2)
    assert judge_rules(actual, ruled, 2)["passes"].tolist() == passes


def test_rules_that_miss_one_small_archetype_are_not_usable(three_blobs):
    labels = np.where(np.arange(600) % 50 == 0, 0, np.maximum(three_blobs.labels, 1))
    found = write_rules(replace(three_blobs, labels=labels))
    assert found.rule_agreement > 0.9 and not found.rules_usable


def test_rules_are_judged_on_members_that_they_have_not_seen(three_blobs):
    """A tree could fit these labels, but nothing can predict them."""
    random = np.random.default_rng(0)
    noise = [replace(three_blobs, labels=random.integers(0, 3, 600), min_cell=0) for _ in range(12)]
    assert np.mean([write_rules(each).rule_agreement for each in noise]) == pytest.approx(1 / 3, abs=0.03)


def follows(profiles, features, rule):
    """Reads a printed rule as an underwriter would."""
    holds = np.ones(len(profiles), bool)
    for phrase in rule.split("; "):
        name = max((name for name in features if phrase.startswith(name)), key=len)
        value, words = profiles[:, features.index(name)], phrase.removeprefix(name).replace(",", "").split()
        numbers = [float(word) for word in words if word[0].isdigit()]
        above = value > numbers[0] if "over" in words else value >= numbers[0] * ("up" not in words)
        holds &= above & (value <= numbers[-1] if "to" in words or len(words) == 1 else True)
    return holds


def test_the_printed_rules_give_each_member_one_archetype_as_often_as_claimed():
    grouping = grouping_of(*grouped_book(), k=3)
    found = write_rules(grouping)
    holds = np.array([follows(grouping.profiles, grouping.features, rule) for rule in found.rules["rule"]])
    assert (holds.sum(axis=0) == 1).all()
    ruled = found.rules["archetype"].to_numpy()[holds.argmax(axis=0)]
    agreement = (ruled == np.array(grouping.names)[grouping.labels]).mean()
    assert agreement == pytest.approx(found.rule_agreement, abs=0.03) and found.rules_usable
