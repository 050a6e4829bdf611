"""Any twelve months, cover, months with no data, earlier years, payments and segments."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from analysis.inputs.encounters.period import Period
from tests.claims import OTHER, fates, read, rows, steady, table
from tests.helpers import refusal

SPANS = "member_id,enrolment_start,enrolment_end"
TWO_YEARS = steady(last="2025-12-31")


@pytest.mark.parametrize(
    ("year", "label", "end"),
    [
        (2024, "2024", date(2025, 1, 1)),
        ("2023-07-01", "July 2023 to June 2024", date(2024, 7, 1)),
        (date(2023, 4, 6), "6 April 2023 to 5 April 2024", date(2024, 4, 6)),
    ],
)
def test_a_period_has_a_label_and_neighbours(year, label, end):
    period = Period.of(year)
    assert (period.label, period.next.start, period.next.previous) == (label, end, period)
    assert Period.of(period.setting) == period


@pytest.mark.parametrize(
    "year", ["2023-07-01", "2023-07", date(2023, 7, 1), pd.Timestamp("2023-07-01"), 20230701]
)
def test_the_year_may_start_in_july(year):
    days = {
        "2023-06-30": 1,
        "2023-07-01": 2,
        "2024-06-30": 4,
        "2024-07-01": 8,
        "2025-06-30": 16,
        "2025-07-01": 32,
    }
    book = read(
        rows(*({"encounter_id": d, "service_date": d, "allowed": n} for d, n in days.items())), year=year
    )
    assert book.this_year.monthly_cost[0].tolist() == [2, *[0] * 10, 4]
    assert (book.next_year.cost[0], fates(book)["Outside the period"]) == (24, (2, 33))


@pytest.mark.parametrize("year", ["2024-12-31", 24, 2024.5, "last", True, 1850])
def test_a_year_that_is_neither_is_refused(year):
    assert "first day of twelve months" in refusal(read, TWO_YEARS, year=year)


@pytest.mark.parametrize(
    ("members", "year", "months"),
    [
        ("member_id\nA\nB", 2024, (12, 12)),
        ("member_id,death_date\nA,2025-03-02\nB,", 2024, (12, 3)),
        ("member_id,year,months_covered\nA,2024,0\nA,2025,7\nB,2024,12\nB,2025,12", 2024, (0, 7)),
        ("member_id,year,months_covered\nA,2024,5\nB,2024,12", 2024, (5, 12)),
        ("member_id,year,months_covered,death_date\nA,2024,12,2024-03-10\nB,2024,12,", 2024, (3, 0)),
        ("member_id,year,months_covered\nA,2024,6\nA,2025,12\nB,2024,12", "2024-07-01", (9, 6)),
        (f"{SPANS}\nA,2024-02-29,2024-04-01\nA,2024-04-01,2024-05-31\nB,2020-01-01,", 2024, (4, 0)),
        (f"{SPANS}\nA,2024-04-06,2024-06-05\nB,2020-01-01,", "2024-04-06", (2, 0)),
        (f"{SPANS},death_date\nA,2024-01-01,2099-12-31,2024-03-10\nB,2020-01-01,,", 2024, (3, 0)),
    ],
)
def test_months_of_cover(members, year, months):
    book = read(TWO_YEARS, members, year=year)
    assert (book.this_year.months_enrolled[0], book.next_year.months_enrolled[0]) == months


@pytest.mark.parametrize(
    ("form", "span", "months"), [("%Y", "2020,2024", 12), ("%Y-%m", "2024-02,2024-02", 1)]
)
def test_cover_to_a_year_or_month_runs_to_its_end(form, span, months):
    members = {"frame": table(f"{SPANS}\nA,{span}\nB,{span}"), "date_format": form}
    assert read(TWO_YEARS, members).this_year.months_covered[0] == months


def test_cost_outside_cover_is_told_apart():
    year = read(TWO_YEARS, f"{SPANS}\nA,2024-02-01,\nB,2020-01-01,").this_year
    assert (year.cost[0], year.uncovered_cost.tolist(), year.missing_months) == (7320, [620, 0], [])


@pytest.mark.parametrize(
    ("claims", "missing"),
    [
        (steady("2024-07-01"), [1, 2, 3, 4, 5, 6]),
        (steady(last="2024-12-15"), [12]),
        (steady(last="2024-09-14"), [9, 10, 11, 12]),
        (pd.concat([steady(last="2024-04-30"), steady("2024-06-01")]), [5]),
        (pd.concat([steady(last="2024-09-30")[::50], steady("2024-10-01")]), [*range(1, 10)]),
        (steady().assign(service_date=lambda t: t["service_date"].dt.to_period("Q").dt.start_time), []),
        (steady().assign(service_date=lambda t: t["service_date"].dt.to_period("M").dt.start_time), []),
        (steady().assign(service_date="2024-01-01"), []),
        (steady()[::120], []),
    ],
)
def test_months_with_no_data_are_not_cover(claims, missing):
    year = read(claims).this_year
    assert (year.missing_months, year.months_covered[0]) == (missing, 12 - len(missing))
    assert (year.months_enrolled[0], year.covered[0].sum()) == (12, year.months_of_data)


@pytest.mark.parametrize(("stated", "kept"), [((12, 6), [6, 3]), ((6, 2), [6, 2])])
def test_months_stated_for_a_year_are_cut_once_to_a_half_year_of_data(stated, kept):
    members = "member_id,year,months_covered\nA,2024,{}\nB,2024,{}".format(*stated)
    assert read(steady(last="2024-06-30"), members).this_year.months_covered.tolist() == kept


def test_a_month_with_few_members_is_not_missing():
    joiners = [f"J{n}" for n in range(18)]
    members = "\n".join([SPANS, "A,2024-01-01,", "B,2024-01-01,", *(f"{j},2024-04-01," for j in joiners)])
    claims = pd.concat([steady(), steady("2024-04-01", members=joiners, each_day=36)])
    assert read(claims, members).this_year.missing_months == []


def test_strays_make_neither_a_next_year_nor_a_last_day():
    book = read(pd.concat([steady(), steady("2025-02-01", "2025-12-31")[::120]]))
    assert (book.next_year.months_of_data, book.last_day) == (0, date(2024, 12, 31))
    assert read(steady(last="2026-03-10")).last_day == date(2026, 3, 10)


def test_earlier_years_are_kept_while_they_are_whole():
    claims, members = steady("2021-07-01"), f"{SPANS}\nA,2020-01-01,\nB,2023-04-01,"
    strangers = steady("2022-01-02", "2022-01-02", members="Z").assign(service_category="Gone")
    book = read(pd.concat([claims, strangers]), members)
    assert [(year.period.label, year.cost[0], year.months_covered[1]) for year in book.earlier] == [
        ("2022", 7300, 0),
        ("2023", 7300, 9),
    ]
    assert fates(book)["Used for earlier years' checks"] == (2920, 29200)
    assert fates(book)["Outside the period"] == (740, 7400)
    assert read(claims, members, history=False).earlier == []
    assert read(rows(10, {"encounter_id": "2", "service_date": "2023-11-01", "allowed": 1})).earlier == []


def test_no_earlier_year_is_used_across_a_gap_in_the_profile_year():
    assert read(pd.concat([steady("2023-01-01", "2024-02-29"), steady("2024-05-01")])).earlier == []


def test_codes_of_earlier_years_never_stop_the_run():
    claims = steady("2022-01-01")
    codes = {2022: claims["encounter_id"], 2023: "Retired"}
    for year, code in codes.items():
        claims["service_category"] = claims["service_category"].mask(
            claims["service_date"].dt.year == year, code
        )
    for settings, years in (({}, 1), ({"categories": {"Lab": "L*"}}, 2)):
        book = read(claims, **settings)
        assert (book.categories, len(book.earlier), book.earlier[-1].cost.sum()) == (["Lab"], years, 14600)


def paid(day, amount, **more):
    return {"paid_date": day, "allowed": amount} | more


def payments(book):
    days = book.payments["paid_date"].dt.strftime("%m-%d").fillna("unknown")
    return dict(zip(days, book.payments["allowed"]))


@pytest.mark.parametrize(
    ("lines", "rule", "expected"),
    [
        ([paid("2024-02-10", 30), paid("2024-03-10", 20)], "sum", {"02-10": 30, "03-10": 20}),
        ([paid("2024-02-10", 30), paid("2024-03-10", 30)], "once", {"02-10": 30}),
        ([paid("2024-02-10", 30), paid("2024-03-10", -30), paid("2024-03-10", 25)], None, {"02-10": 25}),
        ([paid("2024-02-10", 30, version=1), paid("2024-03-10", 25, version=2)], None, {"02-10": 25}),
        (
            [paid("2024-02-10", 30), paid("9999-12-31", 7, encounter_id="2")],
            None,
            {"02-10": 30, "unknown": 7},
        ),
    ],
)
def test_payments_add_up_to_cost_by_day_paid(lines, rule, expected):
    book = read(rows(*lines), line_amounts=rule)
    assert payments(book) == expected
    assert book.payments[["category", "service_month"]].drop_duplicates().to_numpy().tolist() == [
        ["Lab", pd.Timestamp("2024-01-01")]
    ]


def test_paid_through_gives_the_book_as_it_stood():
    claims = rows(paid("2024-02-10", 30, version=1), paid("2024-02-11", 25, version=2))
    book = read(claims, paid_through="2024-02-10")
    assert (book.this_year.cost[0], fates(book)["Paid after paid_through"]) == (30, (1, 25))
    assert "before the year begins" in refusal(read, claims, paid_through="2023-12-31")


def test_the_last_day_of_payment_ignores_a_misdated_row():
    claims = steady().assign(paid_date=lambda t: t["service_date"].mask(t.index == 5, "2042-01-01"))
    assert read(claims).paid_through == date(2024, 12, 31)
    assert (read(steady()).payments, read(claims.assign(paid_date=None)).paid_through) == (None, None)


def test_members_that_a_filter_removes_take_their_encounters_with_them():
    members = {"frame": table("member_id,plan,birth_date\nA,HMO,\nB,PPO,never"), "where": {"plan": "HMO"}}
    truth = table("member_id,archetype\nA,x\nB,y")
    book = read(rows(10, OTHER), members, truth=truth)
    assert fates(book)["Of members that the study does not select"] == (1, 5000)
    assert (book.this_year.cost.tolist(), list(book.truth)) == ([10], ["x"])
    assert "is not a listed member" in refusal(read, rows(10, OTHER | {"member_id": "Z"}), members)


def test_score_and_segments_are_those_of_the_profile_year():
    members = "member_id,year,risk_score,employer\nA,2023,1,Old\nA,2024,2,Acme\nA,2025,3,New\n"
    members += "B,2025,4,Late\nC,2024,,"
    found = read(rows(10), members, by="employer").members
    assert np.array_equal(found.table["risk_score"], [2, np.nan, np.nan], equal_nan=True)
    assert found.segments["employer"].tolist() == ["Acme", "Late", "Not stated"]
    assert "has no column region" in refusal(read, rows(10), members, by="region")
    assert "cannot be a segment" in refusal(read, rows(10), members, by="year")


def test_people_change_only_where_their_data_does():
    before, after = (
        read(rows(amount, OTHER), "member_id,sex\nA,F\nB,M", by="sex").people() for amount in (1, 2)
    )
    assert [(old != new).any(axis=1).tolist() for old, new in zip(before, after)] == [[True, False]] * 2
    assert before[0].equals(read(rows(1, OTHER), categories={"All": "*"}).people()[0])
