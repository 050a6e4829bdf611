"""The next year's figures, by hand and on books whose truth is known."""

import numpy as np
import pytest

import analysis
from analysis.archetypes.forecast.next_year import pricing_table
from analysis.archetypes.forecast.relativities import Outcome, relativities
from analysis.simulate.health import simulate_health


def a_head(cost):
    return Outcome(np.asarray(cost, float), np.ones(len(cost)))


def test_groups_that_move_apart_are_not_said_to_drift_together():
    encounters, members, truth = simulate_health(1000, seed=4)
    heavy = encounters["member_id"].isin(truth.query("archetype == 'Heavy-Use'")["member_id"])
    encounters.loc[heavy & (encounters["service_date"] >= "2025"), "allowed"] *= 50
    report = analysis.Archetypes(year=2024).fit(encounters, members).report()
    assert "did not drift" in report.finding("next-year")


def test_relativities_and_persistence_by_hand():
    """The book's mean is 100, then 200. The second group goes from 3 times it to 2 times it."""
    this, later = a_head([50] * 4 + [300]), a_head([150] * 4 + [400])
    row = pricing_table(this, later, np.array([0, 0, 0, 0, 1]), 2, cap=200).iloc[1]
    figures = row[["this_relativity", "relativity", "persists", "capped_relativity"]]
    assert figures.tolist() == pytest.approx([3, 2, 0.5, 1.25])


def test_the_relativity_interval_covers_the_truth_about_95_times_in_100():
    random, hits = np.random.default_rng(0), []
    for _ in range(400):
        labels = (random.random(2000) < 0.2).astype(int)
        row = relativities(a_head(random.gamma(0.8, np.array([1, 4])[labels])), labels, 2).iloc[1]
        hits.append(row["lower"] < 4 / 1.6 < row["upper"])
    assert np.mean(hits) == pytest.approx(0.95, abs=0.03)
