"""Each verdict going the other way from the example's, and the figures behind them."""

import numpy as np
import pandas as pd
import pytest

from analysis.archetypes.pricing import pricing_table, relativities
from analysis.simulate.health import simulate_encounters, simulate_health, with_ids
from tests.helpers import archetypes_of

VISITS, PRICES = (
    np.array([3.3, 12.7, 1.8, 3, 0.6, 0.4, 0.1, 0.2]),
    np.array([190, 150, 320, 100, 750, 2000, 22000, 5200]),
)
SIZE = 3000
RISKS = {
    "same rates": lambda random: np.ones(SIZE),
    "gamma": lambda random: random.gamma(1, 1, SIZE),
    "lognormal": lambda random: random.lognormal(-0.5, 1, SIZE),
    "uniform": lambda random: random.uniform(0.1, 2, SIZE),
}


def without_groups(folder, risk, k=3):
    random = np.random.default_rng(5)
    rates = RISKS[risk](random)[:, None] * VISITS
    years = [simulate_encounters(rates, PRICES, year, random) for year in (2024, 2025)]
    return archetypes_of(folder, *with_ids(pd.concat(years, ignore_index=True), SIZE), k=k)


@pytest.mark.parametrize("risk", RISKS)
def test_a_book_with_no_groups_says_so_first(tmp_path, risk):
    report = without_groups(tmp_path, risk)
    assert report.results.summary["structure_found"] is False
    assert report.finding("alerts").startswith("No real groups were found.")


def test_on_noise_every_other_verdict_is_unfavourable(tmp_path):
    report = without_groups(tmp_path, "same rates", k=9)
    assert "descriptive only" in report.finding("found")
    assert "not stable" in report.finding("are-they-real")
    assert "The choices matter." in report.finding("choices")
    assert "not reliable" in report.finding("rules")


def test_groups_that_move_apart_are_not_said_to_drift_together(tmp_path):
    encounters, members, truth = simulate_health(1000, seed=4)
    heavy = encounters["member_id"].isin(truth.query("archetype == 'Heavy-Use'")["member_id"])
    encounters.loc[heavy & (encounters["service_date"] >= "2025"), "allowed"] *= 50
    assert "did not drift" in archetypes_of(tmp_path, encounters, members).finding("next-year")


def test_members_without_cover_are_not_taken_for_healthy(tmp_path):
    encounters, members, _ = simulate_health(1000, seed=4)
    absent = pd.DataFrame({"member_id": [f"X{n}" for n in range(200)], "months_covered": 0})
    years = pd.concat(
        table.assign(year=year)
        for table in (members[["member_id"]].assign(months_covered=12), absent)
        for year in (2024, 2025)
    )
    report = archetypes_of(tmp_path, encounters, years, k=3)
    healthy = report.results.clusters.iloc[0]
    assert "200 had no cover in 2024" in report.finding("found")
    assert healthy["next_cost_per_member_month"] == pytest.approx(
        healthy["next_total_allowed"] / (12 * (healthy["members"] - 200))
    )
    assert report.results.movement.set_index("movement")["members"].to_dict() == {
        "Stayed": 1000,
        "Joined": 0,
        "Left": 0,
        "Died": 0,
        "Never covered": 200,
    }


def test_joiners_leavers_and_deaths_are_told_apart(tmp_path):
    encounters, members, _ = simulate_health(300, seed=4)
    members = members.assign(enrolment_start="2020-01-01", enrolment_end=None, death_date=None)
    (
        members.loc[:9, "enrolment_start"],
        members.loc[10:29, "enrolment_end"],
        members.loc[30:59, "death_date"],
    ) = "2024-07-01", "2025-03-31", "2025-01-15"
    results = archetypes_of(tmp_path, encounters, members, k=3).results
    assert results.movement["members"].tolist() == [240, 10, 20, 30, 0]
    assert results.movement["next_member_months"].tolist() == [2880, 120, 60, 30, 0]
    assert results.history.groupby("history")["members"].sum()["Short history"] == 10


def test_relativities_and_persistence_by_hand():
    """The book's mean is 100, then 200. The second group goes from 3 times it to 2 times it."""
    cost = np.array([[50, 150]] * 4 + [[300, 400]], float)
    table = pricing_table(cost, np.ones((5, 2)), np.array([0, 0, 0, 0, 1]), ["a", "b"], cap=200)
    assert table[["this_relativity", "relativity", "persists", "capped_relativity"]].iloc[
        1
    ].tolist() == pytest.approx([3, 2, 0.5, 1.25])


def test_the_relativity_interval_covers_the_truth_about_95_times_in_100():
    random, hits = np.random.default_rng(0), []
    for _ in range(400):
        labels = (random.random(2000) < 0.2).astype(int)
        row = relativities(random.gamma(0.8, np.array([1, 4])[labels]), np.ones(2000), labels, 2).iloc[1]
        hits.append(row["lower"] < 4 / 1.6 < row["upper"])
    assert np.mean(hits) == pytest.approx(0.95, abs=0.03)
