"""Claims that are not all in: found, then completed or left out."""

import numpy as np
import pandas as pd
import pytest

from analysis.rating.services import share_paid
from benchmarks.health_books import paid_by, read, run_out_of, settled_of, smooth_book, with_cover
from tests.archetype_books import fitted, forecast_of

# The largest amounts are capped, and an allowance for the tail stands in for what is taken off.
TAIL = 0.015


@pytest.fixture(scope="module")
def book():
    return smooth_book(6000, seed=1)


def a_member_month(book, year):
    encounters, members = book
    return encounters["allowed"][encounters["service_date"].dt.year == year].sum() / len(members) / 12


def test_the_ladder_by_hand():
    """Every month pays 50, 30 and 20, and the last two are still young."""
    triangle = np.tile([50.0, 30, 20, 0], (7, 1))
    triangle[-1, 1:] = triangle[-2, 2:] = 0
    assert share_paid(triangle, np.arange(7)[::-1]) == pytest.approx([1, 1, 1, 1, 1, 0.8, 0.5])


@pytest.mark.parametrize("cut", ["2025-12-31", "2026-01-12", "2026-02-28"])
def test_paid_dates_complete_the_next_year(book, cut):
    found = run_out_of(paid_by(book[0], cut), book[1])
    assert found.completed and found.incomplete_months >= 2 and not found.broken
    assert found.next_cost_per_member_month == pytest.approx(a_member_month(book, 2025), rel=0.025)


def test_one_misdated_payment_does_not_hide_the_run_out(book):
    encounters = paid_by(book[0], "2025-12-31").reset_index(drop=True)
    encounters.loc[0, "paid_date"] = pd.Timestamp("2027-03-01")
    found = run_out_of(encounters, book[1])
    assert found.next_cost_per_member_month == pytest.approx(a_member_month(book, 2025), rel=0.025)


def test_unpaid_cost_goes_to_the_users_of_slowly_paid_services(book):
    encounters, members = book
    later = encounters[encounters["service_date"].dt.year == 2025]
    admitted = members["member_id"].isin(later.query("service_category == 'Inpatient'")["member_id"])
    truth = later["allowed"][later["member_id"].isin(members["member_id"][~admitted])].sum()
    cost = settled_of(paid_by(encounters, "2025-12-31"), members).years[1].cost
    assert cost[~admitted].sum() == pytest.approx(truth, rel=0.025)


def test_a_leaver_gets_none_of_the_unpaid_cost(book):
    encounters, members = with_cover(*book, leavers=0.3)
    raw = read(paid := paid_by(encounters, "2025-12-31"), members)[0]
    added = settled_of(paid, members).years[1].cost / np.maximum(raw.next_year.cost, 1) - 1
    claimed, early = raw.next_year.cost > 1, members["enrolment_end"] < "2025-04-01"
    assert added[claimed & early].mean() < 0.005 < 0.05 < added[claimed & ~early].mean()


@pytest.mark.parametrize("paid_dates", ["none", "copies of the service dates"])
def test_without_paid_dates_the_last_months_are_left_out(book, paid_dates):
    encounters = paid_by(book[0], "2025-12-31").drop(columns="paid_date")
    if paid_dates != "none":
        encounters["paid_date"] = encounters["service_date"]
    results = forecast_of(encounters, book[1])
    left_out = results.run_out.incomplete_months
    assert not results.run_out.completed and 3 <= left_out <= 6 and results.breaks.empty
    kept = encounters["service_date"].between("2025-01-01", f"2025-{13 - left_out}-01", inclusive="left")
    expected = encounters["allowed"][kept].sum() / 6000 / (12 - left_out)
    assert results.run_out.next_cost_per_member_month == pytest.approx(expected, rel=TAIL)
    assert results.price.base_rate == pytest.approx(12 * results.run_out.next_cost_per_member_month)
    assert expected == pytest.approx(a_member_month(book, 2025), rel=0.05)


def test_a_stated_last_day_of_payment_leaves_out_the_months_too_near_it(book):
    assert run_out_of(*book, paid_through="2026-01-31").incomplete_months == 2
    assert run_out_of(*book, paid_through="2026-03-31").incomplete_months == 0


@pytest.mark.parametrize("dated", [True, False])
def test_the_profile_year_is_allowed_for_when_it_is_the_last(book, dated):
    encounters = paid_by(book[0], "2024-12-31")
    found = run_out_of(encounters if dated else encounters.drop(columns="paid_date"), book[1])
    assert found.completed == dated and found.run_out_effect > 0.06
    assert found.cost_per_member_month == pytest.approx(a_member_month(book, 2024), rel=0.04)


@pytest.mark.parametrize("size", [150, 1500])
def test_complete_books_are_left_alone(size):
    for seed in range(2):
        encounters, members = with_cover(*smooth_book(size, seed), seed, joiners=0.1, leavers=0.4)
        assert run_out_of(encounters, members).incomplete_months == 0
        paid = paid_by(encounters, "2026-12-31")
        assert run_out_of(paid, members, paid_through="2026-12-31").incomplete_months == 0


def test_a_steady_fall_in_use_is_not_run_out(book):
    encounters, members = book
    gone = (encounters["service_date"] - pd.Timestamp("2025-01-01")).dt.days / 365 * 0.3
    staying = np.random.default_rng(0).random(len(encounters)) > gone
    assert run_out_of(encounters[staying], members).incomplete_months == 0


def test_a_paid_through_that_the_data_belies_does_not_hide_the_run_out(book):
    found = run_out_of(paid_by(book[0], "2025-12-31"), book[1], paid_through="2027-06-30")
    assert found.next_cost_per_member_month == pytest.approx(a_member_month(book, 2025), rel=0.05)


def test_a_month_that_the_extract_stops_inside_is_not_run_out(book):
    encounters, members = book
    results = forecast_of(encounters[encounters["service_date"] < "2025-09-26"], members)
    assert (results.run_out.incomplete_months, results.horizon.next_months) == (0, 8)
    cost = encounters["allowed"][encounters["service_date"].between("2025-01-01", "2025-08-31")].sum()
    assert results.run_out.next_cost_per_member_month == pytest.approx(cost / 6000 / 8, rel=TAIL)


@pytest.mark.parametrize("unit", ["Y", "Q", "M"])
def test_coarse_service_dates_leave_the_year_whole(book, unit):
    encounters = book[0].assign(service_date=book[0]["service_date"].dt.to_period(unit).dt.start_time)
    found = run_out_of(encounters, book[1])
    assert found.incomplete_months == 0
    assert found.next_cost_per_member_month == pytest.approx(a_member_month(book, 2025), rel=TAIL)


def test_a_month_with_next_to_nothing_paid_is_completed_from_the_average(book):
    """A large claim that happened to be paid at once must not be multiplied up."""
    encounters = paid_by(book[0], "2025-12-31").reset_index(drop=True)
    stay = encounters.query("service_category == 'Inpatient' and service_date >= '2025-12-01'").index[0]
    encounters.loc[stay, "allowed"] += 500_000
    found = run_out_of(encounters, book[1])
    assert found.next_cost_per_member_month == pytest.approx(a_member_month(book, 2025), rel=0.025)


def test_a_quiet_december_in_both_years_is_a_season(book):
    encounters, members = book
    holiday = (encounters["service_date"].dt.month == 12) & (np.arange(len(encounters)) % 4 == 0)
    assert run_out_of(encounters[~holiday], members).incomplete_months == 0


def test_run_out_does_not_move_members_to_lighter_archetypes(book):
    def heaviest(encounters):
        moves = forecast_of(encounters, book[1]).transitions
        return moves["members"][moves["next_archetype"] == moves["archetype"].iloc[-1]].sum()

    # No scaling brings back a member's only admission, so these groups differ in everyday use.
    everyday = book[0].query("service_category not in ['Inpatient', 'Emergency']")
    assert heaviest(paid_by(everyday, "2025-12-31")) == pytest.approx(heaviest(everyday), rel=0.04)


@pytest.mark.parametrize(("dated", "words"), [(True, "completed by chain ladder"), (False, "left out")])
def test_page_one_says_which_was_done(dated, words):
    encounters, members = smooth_book(1000, seed=2)
    encounters = paid_by(encounters, "2025-12-31")
    model = fitted(encounters if dated else encounters.drop(columns="paid_date"), members)
    report = model.report()
    assert f"to December 2025 are not all in, so those months are {words}" in report.finding("alerts")
    assert model.results.clusters["next_mean"].notna().all() == dated
