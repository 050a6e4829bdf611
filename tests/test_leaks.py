"""Each test tries to get a person back from what a report publishes, and must fail to."""

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.exhibits.table import WITHHELD
from analysis.inputs.encounters.members import FILTERED_OUT
from analysis.simulate.policies import simulate_policies
from tests.archetype_books import extra_encounters, fitted, grouped_book, published_words, usual_model

pytestmark = pytest.mark.usefixtures("with_few_bins")


def numbers(report):
    """Every number in a table's cell or behind a picture."""
    found = [
        value
        for table in report.tables().values()
        for column in table.columns
        for value, _ in column.cells
        if isinstance(value, int | float)
    ]
    for name in report.part_names("fig"):
        if plot := report.plot(name):
            for frame in [plot.data, *(layer.geom.data for layer in plot.layers)]:
                if isinstance(frame, pd.DataFrame):
                    found += np.unique(frame.select_dtypes("number").to_numpy(float)).tolist()
    return np.array(found, float)


def shows(report, value):
    return bool(np.isclose(numbers(report), value, rtol=1e-7, atol=0).any())


def lapses(policies, /, **settings):
    return analysis.ClusterBins(**{"claim": "Lapsed", "factors": "duration"} | settings).fit(policies)


def with_claims(size, claims):
    """A book in which each product has exactly these claims."""
    policies = simulate_policies(size, seed=5).assign(status="In force")
    policies["product"] = np.resize(list(claims), size)
    for product, count in claims.items():
        policies.loc[policies.index[policies["product"] == product][:count], "status"] = "Lapsed"
    return policies


def test_two_editions_do_not_give_the_one_claim_between_them():
    encounters, members = grouped_book()
    claim = extra_encounters(members["member_id"][:1], "Inpatient", 8123.45)
    before, after = usual_model(), fitted(pd.concat([encounters, claim]), members)
    totals = [model.results.summary["total_allowed"] for model in (before, after)]
    assert totals[1] - totals[0] == pytest.approx(8123.45)
    was, now = (
        pd.json_normalize(model.report().figures()).select_dtypes("number") for model in (before, after)
    )
    moved = (now - was).abs().to_numpy()
    assert moved.size > 100 and not np.isclose(moved, 8123.45, rtol=0.01).any()


def test_no_place_of_a_claim_is_published_to_the_day():
    policies = simulate_policies(20_000, seed=2)
    report = lapses(policies, factors=["duration", "calendar"], bins=40, weights="equal").report()
    places = report.results.claim_points[["duration", "calendar"]].to_numpy().ravel()
    # Whole hundredths are on every grid.
    places = places[~np.isclose(places, places.round(2), rtol=0, atol=1e-5)]
    assert len(places) > 1000 and not np.isin(places.round(6), numbers(report).round(6)).any()


def test_the_total_less_the_other_rows_does_not_give_a_small_one():
    def published(small):
        view = lapses(with_claims(900, {"A": 26, "B": 13, "C": small}), by=["product"]).report().view
        levels = view.results.by_levels.set_index("level")["claims"]
        assert np.isnan(levels["C"])
        return view.results.summary["claims"], levels["A"], levels["B"]

    assert published(9) == published(10) == (50, 25, 15)


def test_the_few_who_did_not_claim_cannot_be_counted():
    policies = simulate_policies(1000, seed=5).assign(entry_duration=0.0)
    first = policies.index < 800
    policies["exit_duration"] = np.where(first, 0.5, np.where(policies.index < 997, 1.5, 2.0))
    policies["status"] = np.where(policies.index < 997, "Lapsed", "In force")
    model = lapses(policies)
    assert model.results.years[["claims", "initial_exposure"]].to_numpy()[1].tolist() == [197, 200]
    shown = (report := model.report()).view.results.years
    assert shown[["claims", "q"]].iloc[1].isna().all() and shown["claims"][0] == 800
    assert not shows(report, 197 / 200)


@pytest.mark.parametrize("size", [300, 3000])
def test_no_picture_draws_the_rate_of_a_few_claims(size):
    model = lapses(simulate_policies(size, seed=size), factors=["age", "duration"], bins=size // 20)
    thin = pd.concat([model.results.bins, model.results.unit_bins, model.results.profiles])
    thin = thin[thin["claims"].between(1, 10) & (thin["exposure"].fillna(0.5) % 1 != 0)]
    assert len(thin) > 20 and not np.isin(thin["rate"].round(9), numbers(model.report()).round(9)).any()


@pytest.mark.parametrize("size", [300, 1500])
def test_a_service_that_one_member_used_is_neither_named_nor_drawn(size):
    encounters, members = grouped_book(size)
    rare = extra_encounters(members["member_id"][:1], "Leprosy clinic", 250.0)
    model = fitted(pd.concat([encounters, rare]), members)
    assert "Leprosy clinic" in model.results.model["categories"]
    assert "leprosy" not in published_words(report := model.report()).lower()
    profiles = report.view.results.profiles
    assert profiles["z"][model.results.profiles["users"].between(1, 10)].isna().all()


def test_a_status_or_level_that_one_policy_has_is_not_printed_nor_is_a_filter():
    policies = simulate_policies(2000, seed=4).assign(holder="Anyone")
    policies.loc[0, ["status", "channel"]] = ["Convicted", "Palace"]
    policies.loc[1, "holder"] = "Filtered Name"
    model = lapses(policies, by=["channel"], policies={"where_not": {"holder": "Filtered Name"}})
    assert "Palace" in set(model.results.by_levels["level"]) and model.results.summary["policies"] == 1999
    everything = published_words(report := model.report()) + repr(report.view)
    assert "Adviser" in everything
    assert not [word for word in ("Convicted", "Palace", "Filtered Name") if word in everything]


def test_the_reconciliation_does_not_price_a_member_who_was_filtered_out():
    encounters, members = grouped_book(300)
    busiest = encounters["member_id"].value_counts().idxmax()
    model = analysis.Archetypes(year=2024, k=3, members={"where_not": {"member_id": busiest}})
    model.fit(encounters, members)
    exact, shown = (
        results.reconciliation.set_index("line")["quantity"]
        for results in (model.results, model.report().view.results)
    )
    assert exact[FILTERED_OUT] > 0 and shown.isna().all()


def test_a_median_is_no_members_cost():
    encounters, members = grouped_book(301, 4)
    model = fitted(encounters, members)
    cost = encounters[encounters["service_date"].dt.year == 2024].groupby("member_id")["allowed"].sum()
    assert np.isclose(cost, model.results.features.set_index("feature")["median"]["Total allowed"]).any()
    assert not np.isin(cost[cost % 1 > 0].round(2), numbers(report := model.report()).round(2)).any()
    assert not set(report.view.results.clusters["median"].round(2)) & set(cost.round(2))


def test_a_claimant_who_is_half_of_a_groups_cost_cannot_be_sized():
    encounters, members = grouped_book()
    usual = usual_model().results
    member = usual.labels.query("archetype == 'Healthy'")["member_id"][:1]
    rest = usual.clusters["next_total_allowed"][0]

    def rows(cost):
        claim = extra_encounters(member, "Inpatient", cost, "2025-06-15")
        shown = fitted(pd.concat([encounters, claim]), members).report().view.results
        return shown.clusters, shown.pricing

    for first, second in zip(smaller := rows(rest), rows(1.6 * rest)):
        pd.testing.assert_frame_equal(first, second)
    assert smaller[1]["capped_relativity"].notna().all()


def test_twenty_factors_leave_no_table_mostly_withheld():
    policies, random = simulate_policies(3000, seed=8), np.random.default_rng(8)
    names = [f"factor_{number}" for number in range(20)]
    policies[names] = random.choice(list("ABCDEF"), (3000, 20), p=[0.6, 0.3, 0.08, 0.012, 0.006, 0.002])
    for name, table in lapses(policies, by=names, bins=10).report().tables().items():
        cells = [value for column in table.columns if not column.is_text for value, _ in column.cells]
        assert cells.count(WITHHELD) <= len(cells) / 3, name
