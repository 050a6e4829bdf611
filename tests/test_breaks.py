"""A break in the extract is named and gets no price, and a sound extract is left alone."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.health_books import run_out_of, settled_of
from benchmarks.plans import BREAKS, SERVICES, repriced, rows_of, simulate_plan
from benchmarks.random_plans import random_study
from tests.archetype_books import fitted, forecast_of
from tests.papers import paper_of

NAMED = {
    "a feed stops": {"Prescriptions"},
    "a feed starts": {"Day case"},
    "a service is renamed": {"Prescriptions", "Drugs"},
    "admissions have a gap": {"Admission"},
    "amounts turn to cents": {"Tests"},
    "amounts go blank": {"Admission"},
    "an employer's claims stop": {"Employer 0"},
}


@pytest.fixture(scope="module")
def plan():
    return simulate_plan(3000, seed=1)


@pytest.fixture(scope="module")
def model(plan):
    return fitted(plan.encounters, plan.members, by=["employer"])


def found(encounters, plan, **settings):
    return {each.name for each in settled_of(encounters, plan.members, by=["employer"], **settings).unsettled}


@pytest.mark.parametrize("kind", BREAKS)
def test_each_break_is_put_down_to_what_broke(plan, kind):
    assert found(BREAKS[kind](plan), plan) == NAMED.get(kind, {"All services"})


def test_its_months_and_size_are_given(plan):
    doubled = repriced(plan, rows_of(plan, "Prescriptions", "2025-03-01", "2025-08-31"), 2)
    (row,) = run_out_of(doubled, plan.members).breaks.itertuples()
    assert (row.measure, row.first_month, row.last_month) == ("unit cost", "2025-03-01", "2025-08-01")
    assert row.ratio == pytest.approx(2, rel=0.1)


def test_a_service_with_no_amounts_at_all_is_a_break(plan):
    assert found(repriced(plan, rows_of(plan, "Admission", "2024-01-01"), 0), plan) == {"Admission"}


def test_season_inflation_a_small_service_and_one_members_death_are_not_breaks(plan):
    claims = plan.encounters
    summer = claims["service_date"].dt.month.between(5, 8) & (claims["service_category"] == "Prescriptions")
    nursed = claims["member_id"] == claims.query("service_category == 'Home nursing'")["member_id"].iloc[0]
    extracts = [
        claims[~summer],
        repriced(plan, rows_of(plan, None, "2025-01-01"), 1.25),
        claims[~rows_of(plan, "Counselling", "2025-10-01")],
        claims[~(nursed & rows_of(plan, None, "2024-09-01"))],
    ]
    assert [found(each, plan) for each in extracts] == [set()] * 4


def test_a_feed_that_stops_and_run_out_do_not_hide_each_other(plan):
    claims = BREAKS["a feed stops"](plan)
    paid = claims["service_date"] + pd.to_timedelta(np.random.default_rng(0).gamma(2, 6, len(claims)), "D")
    settled = settled_of(claims[paid < "2026"], plan.members)
    assert [each.name for each in settled.unsettled] == ["Prescriptions"]
    assert settled.table.months[settled.unsettled[0].months][0] == pd.Timestamp("2025-07-01")
    assert settled.shortfall.incomplete.any()


def test_a_slow_start_to_the_data_is_made_up_and_does_not_inflate_the_trend(plan):
    slow = plan.encounters[~rows_of(plan, None, "2024-01-01", "2024-02-29", 0.6)]
    whole, settled = (settled_of(claims, plan.members) for claims in (plan.encounters, slow))
    assert not settled.unsettled and [each.name for each in settled.breaks] == ["All services"]
    assert settled.table.growth()[0] == pytest.approx(whole.table.growth()[0], abs=0.03)


def test_page_one_names_the_break_and_nothing_is_priced(plan):
    model = fitted(BREAKS["a feed stops"](plan), plan.members)
    paper = paper_of(model.report())
    assert model.results.summary["price_on"] is None and model.results.run_out.incomplete_months == 0
    assert "Prescriptions has no encounters in July 2025 to December 2025" in model.report().finding("alerts")
    assert "Do not price on this study" in paper and "prices" not in paper.tables
    assert not {"price", "relativity"} & set(model.predict(year=2025))


def test_categories_settle_a_rename(plan):
    assert not found(
        BREAKS["a service is renamed"](plan),
        plan,
        categories={name: name for name in SERVICES.index} | {"Prescriptions": ["Drugs", "Prescriptions"]},
    )


def test_an_accepted_break_is_priced_as_it_now_stands(plan):
    """As if the service had never been covered."""
    accepted = forecast_of(BREAKS["a feed stops"](plan), plan.members, accept_breaks="prescriptions")
    never = forecast_of(plan.encounters[~rows_of(plan, "Prescriptions", "2024-01-01")], plan.members)
    assert accepted.price.base_rate == pytest.approx(never.price.base_rate, rel=0.01)
    assert accepted.price.trend == pytest.approx(never.price.trend, abs=0.01)
    assert not accepted.formula["term"].str.contains("Prescriptions").any()


def test_with_an_accepted_break_the_studys_own_members_get_the_rows_that_it_printed():
    """Judged afresh, against the seasons that the study stored, this extract is restated in another way."""
    encounters, members, settings = random_study(5048)
    model = fitted(encounters, members, **settings)
    assert model.results.breaks["accepted"].tolist() == [True]
    printed = model.results.rating.set_index("tier")["members"]
    assert model.predict()["tier"].value_counts().to_dict() == printed.to_dict()


@pytest.mark.parametrize("first", ["2025-01-01", "2025-07-01"])
def test_a_break_in_the_year_that_is_scored_stops_the_prices_too(plan, model, first):
    assigned = model.assign(plan.encounters[~rows_of(plan, "Prescriptions", first)], year=2025)
    assert assigned.table["price"].isna().all() and "break in Prescriptions" in " ".join(assigned.notes)
    assert np.isfinite(model.predict(plan.encounters[:-1], year=2025)["price"]).all()


def test_a_service_renamed_since_the_study_stops_the_prices(plan, model):
    assert model.predict(BREAKS["a service is renamed"](plan), year=2025)["price"].isna().all()


def test_a_season_that_the_study_saw_is_no_break_in_the_year_that_is_scored(plan):
    claims = plan.encounters
    summer = claims["service_date"].dt.month.between(5, 8) & (claims["service_category"] == "Prescriptions")
    model = fitted(claims[~summer], plan.members)
    assert model.predict(claims[~summer][1:-1], year=2025)["price"].notna().all()
