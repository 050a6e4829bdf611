"""The average over the sets of terms that could explain the claims."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

from analysis.experience.averaging import Averaging
from analysis.experience.model import Family, Model, Term, shared_out
from tests.test_review import cells_of

LINE, STEPS = np.linspace(-1, 1, 8)[None], np.triu(np.ones((8, 8)))[1:]
FAMILIES = shared_out(
    0.05, {"all": 1}, [Family("all", "step", "a", STEPS), Family("all", "trend", "b", LINE)]
)


def averaging(claims, expected, terms=(), families=FAMILIES, has_basis=True):
    model = Model(cells_of(claims, expected), 5)
    return Averaging(model, model.fit(list(terms)), families, has_basis)


def test_it_is_the_average_over_every_set_of_terms():
    expected = np.full((8, 8), 6.0)
    truth = np.exp(0.3 * STEPS[4][:, None] + 0.15 * LINE)
    found = averaging(np.random.default_rng(0).poisson(expected * truth), expected)
    evidence, effects = [], []
    for chosen in (list(each) for size in range(10) for each in combinations(range(9), size)):
        prior = np.diag(1 / found.variance[chosen])
        precision, effect = found.information[np.ix_(chosen, chosen)] + prior, np.zeros(9)
        effect[chosen] = np.linalg.solve(precision, found.score[chosen])
        occam = np.linalg.slogdet(prior)[1] - np.linalg.slogdet(precision)[1]
        evidence.append((effect @ found.score + occam) / 2 + found.log_odds[chosen].sum())
        effects.append(effect)
    chance, _, averaged = found._sets(np.arange(9))
    assert chance @ averaged == pytest.approx(softmax(evidence) @ effects, abs=0.002)


def test_a_step_whose_place_is_in_doubt_is_spread_over_the_likely_places():
    """Band 4 has next to no exposure, so the rate could as well rise before it as after."""
    expected = np.outer([25, 25, 25, 25, 0.01, 25, 25, 25], np.ones(8))
    _, *steps = averaging(expected * (1 + 0.6 * STEPS[4][:, None]), expected).weighed(0.05, 14)
    effect = sum(each.effect * each.term.parts["a"] for each in steps)
    assert effect[5] - effect[4] == pytest.approx(effect[4] - effect[3], abs=0.01)
    assert np.exp(effect[5] - effect[3]) == pytest.approx(1.6, abs=0.1)


def test_the_total_is_right_when_a_large_term_has_to_be_left_out():
    expected = np.full((8, 8), 50.0)
    claims = expected * (1 + 9 * STEPS[6][:, None])
    (level,) = averaging(claims, expected, [Term("step", {"a": STEPS[6]})], has_basis=False).weighed(0.05, 0)
    assert np.exp(level.effect) == pytest.approx(claims.sum() / expected.sum(), rel=1e-3)


def test_no_set_has_trends_in_three_directions_that_could_cancel():
    """Each direction is given a real trend, so only the rule keeps the third out."""
    names, expected = ["duration", "calendar", "issue_year"], np.full((8, 8, 8), 20.0)
    claims = expected * np.exp(0.3 * LINE[0][np.indices(expected.shape)].sum(axis=0))
    model = Model(cells_of(claims, expected, names), 5)
    families = shared_out(0.05, {"all": 1}, [Family("all", "trend", name, LINE) for name in names])
    _, member, _ = Averaging(model, model.fit([]), families, True)._sets(np.arange(4))
    assert member[:, 1:].sum(axis=1).max() == 2


def test_all_the_terms_together_keep_to_the_false_alarm_rate():
    random, expected = np.random.default_rng(0), np.full((8, 8), 6.0)
    p_values = [averaging(random.poisson(1.3 * expected), expected).p_value() for _ in range(400)]
    assert 0.02 < np.mean(np.array(p_values) < 0.05) < 0.09


def test_two_effects_that_cancel_are_found_together():
    """Most cells with a high `a` have a high `b`, so neither direction shows much by itself."""
    expected = 5 + 400 * np.eye(8)
    model = Model(cells_of(expected * np.exp(0.25 * (LINE.T - LINE)), expected), 5)
    families = shared_out(0.05, {"all": 1}, [Family("all", "trend", name, LINE) for name in "ab"])
    fit = model.search(lambda _: (families, []))
    found = Averaging(model, fit, families, True)
    assert not fit.terms and found.p_value() < 0.05
    effects = {name: each.effect for each in found.weighed(0.05, 14) for name in each.term.parts}
    assert effects["a"] > 0.15 and effects["b"] < -0.15
