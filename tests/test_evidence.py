"""Relativities and the contest of predictors, by hand and on books whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from analysis.rating.next_year import Outcome, relativities, with_capped
from analysis.rating.score import (
    ARCHETYPES,
    REGRESSION,
    Regression,
    Trial,
    explained,
    judge_contest,
    line_within,
)
from benchmarks.health_books import smooth_book, with_cover
from benchmarks.rating import SKEWED, interval_coverage
from tests.archetype_books import few_repeats, forecast_of, grouped, usual_model


def a_head(cost):
    return Outcome(np.asarray(cost, float), np.ones(len(cost)))


@pytest.fixture(scope="module")
@few_repeats()
def trial():
    encounters, members = smooth_book(1200)
    grouping = grouped(encounters, members.rename(columns={"true_risk": "risk_score"})).grouping
    later = a_head(grouping.book.next_year.cost)
    return Trial.of(grouping, grouping.labels, grouping.book.this_year, later)


def test_relativities_by_hand():
    """The book's mean is 200, or 160 when capped at 200. The second group costs 400."""
    row = with_capped(a_head([150] * 4 + [400]), np.array([0, 0, 0, 0, 1]), 2, cap=200).iloc[1]
    assert row[["relativity", "capped_relativity"]].tolist() == pytest.approx([2, 1.25])


def test_the_share_of_an_excess_that_persists():
    """From 3 times the book's cost to 2 times it would be a half."""
    model = usual_model()
    top = model.results.pricing.iloc[-1]
    assert 0 < top["persists"] < 1
    assert 1 + top["persists"] * (top["this_relativity"] - 1) == pytest.approx(top["relativity"])
    assert "Excess that persists" in str(model.report().figures())


def test_each_year_has_its_own_base():
    results = usual_model().results
    found, clusters = results.pricing["this_relativity"], results.clusters
    assert np.average(found, weights=clusters["members"]) == pytest.approx(1)
    assert found[1] / found[0] == pytest.approx(clusters["capped_mean"][1] / clusters["capped_mean"][0])


@pytest.mark.parametrize("costs", SKEWED)
def test_intervals_cover_skewed_costs_in_groups_of_60(costs):
    assert interval_coverage(costs, 60, books=150, seed=0) >= 0.93


def test_in_a_large_group_the_interval_is_the_usual_one():
    """Two halves with a coefficient of variation of 1: the standard error is the square root of 1 / n."""
    row = relativities(a_head(np.random.default_rng(0).exponential(size=200_000)), np.arange(200_000) % 2, 2)
    assert (row["upper"] - row["lower"])[0] == pytest.approx(2 * 1.96 / 200_000**0.5, rel=0.05)


def test_a_group_with_no_claims_could_have_had_a_few():
    """None were seen, so up to 3.7 were to be expected, against the 100 of the other half."""
    table = relativities(a_head(np.repeat([0, 0, 500], [1000, 900, 100])), np.repeat([0, 1], 1000), 2)
    assert table[["lower", "upper"]].iloc[0].tolist() == pytest.approx([0, 2 * 3.7 / 103.7], abs=0.002)
    assert table["lower"][1] < table["relativity"][1] == pytest.approx(table["upper"][1])


def test_no_forecast_learns_from_the_fold_that_it_is_judged_on(trial):
    held = trial.fold == 3
    scrambled = Outcome(
        np.where(held, 50 * trial.outcome.cost[::-1], trial.outcome.cost), trial.outcome.years
    )
    other = replace(trial, outcome=scrambled)
    fits = [(name, line_within(trial.bands.get(name, 0 * trial.labels))) for name in trial.scores]
    fits += [(REGRESSION, line_within(trial.labels))]
    for name, fit in fits:
        before, after = trial.held_out(name, fit), other.held_out(name, fit)
        assert after[held] == pytest.approx(before[held], rel=1e-3), name
        assert after[~held].sum() > 2 * before[~held].sum(), name


def test_r2_by_hand():
    """At 200 a year for all, the squared errors a year are 10,000, 2 x 10,000 and 0."""
    small = Outcome(np.array([100.0, 200, 200]), np.array([1, 0.5, 1]))
    assert explained(small, np.array([100, 150, 200])).sum() == pytest.approx(1 - 5_000 / 30_000)


def contest(**changed):
    rows = {
        "model": [ARCHETYPES, "Bands", REGRESSION],
        "r2": [0.1, 0.2, 0.15],
        "capped_r2": [0.3, 0.2, 0.25],
        "r2_with_archetypes": [np.nan, 0.25, 0.17],
        "gain": [np.nan, 0.05, 0.02],
        "gain_error": [np.nan, 0.01, 0.005],
    }
    return judge_contest(pd.DataFrame(rows | changed))


def test_archetypes_add_only_if_they_improve_on_every_rival_beyond_chance():
    assert contest().adds_prediction
    assert not contest(gain_error=[np.nan, 0.01, 0.015]).adds_prediction
    assert not contest(gain=[np.nan, 0.05, 0.004], gain_error=[np.nan, 0.01, 0.0001]).adds_prediction
    assert contest().best_existing == REGRESSION


def test_with_no_groups_the_regression_wins_and_archetypes_add_nothing():
    results = forecast_of(*with_cover(*smooth_book(seed=1), part_year=0.1, joiners=0.05))
    r2 = results.prediction.set_index("model")["r2"]
    assert (results.contest.best_existing, results.contest.adds_prediction) == (REGRESSION, False)
    assert r2[REGRESSION] > 1.2 * r2[ARCHETYPES] > 0


def test_a_good_risk_score_is_the_rival_to_beat():
    encounters, members = smooth_book(spread=0.6, lasting=0.5)
    members = members.rename(columns={"true_risk": "risk_score"})
    members.loc[::50, "risk_score"] = np.nan
    assert "risk score" in forecast_of(encounters, members).contest.best_existing.lower()


def test_leavers_are_not_a_year_of_zero_cost():
    """Most of the riskier half leave. Had they stayed, their archetype would have cost the same a year."""
    encounters, members = smooth_book(6000)
    risky = members["true_risk"] > members["true_risk"].median()
    halves = [
        with_cover(encounters[encounters["member_id"].isin(half["member_id"])], half, leavers=share)
        for half, share in ((members[risky], 0.8), (members[~risky], 0))
    ]
    stayed, left = forecast_of(encounters, members), forecast_of(*map(pd.concat, zip(*halves)))

    def spread(table):
        return table["capped_relativity"].iloc[2] / table["capped_relativity"].iloc[0]

    assert spread(left.pricing) == pytest.approx(spread(stayed.pricing), rel=0.12)
    exposure = pd.concat(half[1] for half in halves)["enrolment_end"]
    cost = sum(half[0].query("service_date >= '2025'")["allowed"].sum() for half in halves)
    years = ((exposure.dt.year == 2025) * exposure.dt.month).sum() / 12
    assert left.price.base_rate == pytest.approx(cost / years, rel=0.02)


def test_cost_outside_cover_is_not_priced():
    encounters, members = smooth_book(600)
    members = members.assign(enrolment_start="2024-01-01", enrolment_end="2025-12-31")
    members.loc[:29, "enrolment_end"] = "2025-06-30"
    lapsed = encounters["member_id"].isin(members["member_id"][:30]) & (
        encounters["service_date"] >= "2025-07"
    )
    price, without = (forecast_of(claims, members).price for claims in (encounters, encounters[~lapsed]))
    assert price.base_rate == pytest.approx(without.base_rate, rel=0.005)
    assert price.base_rate == pytest.approx(price.rated_cost / 585)


def test_the_regression_weighs_members_by_their_exposure():
    """Where the term is 1, a tenth of the exposure cost 1,000 a year and the rest 200: 280 in all."""
    terms = pd.DataFrame({("cost", "Lab"): np.repeat([0.0, 100, 100], 20_000)})
    outcome = Outcome(np.repeat([100.0, 180, 100], 20_000), np.repeat([1, 0.9, 0.1], 20_000))
    score = Regression(terms, outcome).score()
    assert (score.constant, score.terms[0].weight) == pytest.approx((100, 1.8), rel=0.01)


def test_no_service_lowers_a_score_though_age_may():
    used, older = np.tile([0.0, 0, 1, 1], 500), np.tile([0.0, 1], 1000)
    terms = pd.DataFrame({("use", "Screening"): used, ("birth_date", "65"): older})
    weights = [
        term.weight for term in Regression(terms, a_head(1000 - 400 * used - 300 * older)).score().terms
    ]
    assert weights == pytest.approx([0, -300], abs=5)


def test_the_costliest_archetype_is_given_in_both_years():
    report = usual_model().report()
    top = report.view.results.pricing.iloc[-1]
    assert top["this_relativity"] > top["relativity"] > 1
    words = (
        f"Heavy-Use cost {top['relativity']:.2f} times",
        f"In 2024 it was {top['this_relativity']:.2f} times",
    )
    assert all(each in report.finding("next-year") for each in words)
