"""Who is clustered, who is counted, and who is in each archetype."""

import numpy as np
import pandas as pd
import pytest

from tests.archetype_books import extra_encounters, fitted, grouped_book, usual_model
from tests.helpers import refusal
from tests.papers import paper_of


@pytest.fixture(scope="module")
def with_joiners():
    """The usual book, with 100 members who have eight months of cover and 200 who join a year later."""
    encounters, members = grouped_book()
    ids = [f"X{number:03}" for number in range(300)]
    late = pd.DataFrame({"member_id": ids, "enrolment_start": ["2024-05-01"] * 100 + ["2025-01-01"] * 200})
    claims = [extra_encounters(ids[:100], "Lab", 80.0), extra_encounters(ids, "Imaging", 900.0, "2025-03-03")]
    return pd.concat([encounters, *claims]), pd.concat([members.assign(enrolment_start="2020-01-01"), late])


def test_short_histories_move_no_archetype_and_totals_still_reconcile(with_joiners):
    model, usual = fitted(*with_joiners), usual_model().results
    results, short = model.results, model.results.clusters.iloc[-1]
    assert results.model["centres"] == usual.model["centres"]
    assert list(results.overlaps["scatter_ratio"]) == pytest.approx(
        list(usual.overlaps["scatter_ratio"]), abs=0.005
    )
    assert list(short[["archetype", "members", "total_allowed", "member_months"]]) == [
        "Short history",
        300,
        8000,
        800,
    ]
    assert results.clusters["total_allowed"].sum() == pytest.approx(results.summary["total_allowed"])
    assert results.history.query("archetype == 'Short history'")["members"].tolist() == [0, 100, 200]
    assert "In 2024, 300 members had under 9 months of cover" in paper_of(model.report())
    assert "17% have a short history" in paper_of(model.report())
    assert model.predict()["archetype"].tolist() == results.labels["archetype"].tolist()
    assert "Short history" not in set(model.predict(year=2025)["archetype"])


@pytest.mark.parametrize(("min_months", "short"), [(8, 200), (0, 0)])
def test_a_member_with_exactly_min_months_is_clustered(with_joiners, min_months, short):
    model = fitted(*with_joiners, min_months=min_months)
    assert model.results.summary["short_histories"] == short
    assert (model.predict()["archetype"] == "Short history").sum() == short


def test_the_answer_key_is_compared_only_where_it_and_an_archetype_are_known(with_joiners):
    own = usual_model().results.labels
    key = pd.concat([own[::2], pd.DataFrame({"member_id": ["X000", "X200"], "archetype": "Heavy-Use"})])
    results = fitted(*with_joiners, key).results
    assert results.summary["ari"] == 1 and results.confusion["members"].sum() == 750


def test_a_book_of_short_histories_is_refused_with_the_setting_to_change():
    encounters, members = grouped_book(300, 4)
    assert "lower min_months" in refusal(fitted, encounters, members.assign(enrolment_start="2024-07-01"))


def test_half_a_year_of_data_is_half_a_year_of_cover():
    encounters, members = grouped_book()
    half = encounters.query("service_date >= '2024-07-01'")
    report = fitted(half, members).report()
    assert "cost in six months of 2024" in report.finding("found")
    results = report.results
    assert (results.clusters["member_months"].sum(), results.summary["short_histories"]) == (6 * 1500, 0)
    assert results.summary["first_day"] == "2024-07-01"
    assert "latest twelve months" in refusal(usual_model().predict, half)


def test_the_datas_period_takes_in_earlier_years():
    summary = fitted(*grouped_book(300, 4), year=2025).results.summary
    assert (summary["first_day"], summary["last_day"]) == ("2024-01-01", "2025-12-31")


def test_joiners_leavers_and_deaths_are_told_apart():
    encounters, members = grouped_book(300, 4)
    members = members.assign(enrolment_start="2020-01-01", enrolment_end=None, death_date=None)
    members.loc[:9, "enrolment_start"] = "2024-07-01"
    members.loc[10:29, "enrolment_end"] = "2025-03-31"
    members.loc[30:59, "death_date"] = "2025-01-15"
    members.loc[60:64, "death_date"] = "2026-01-01"
    results = (model := fitted(encounters, members)).results
    assert results.movement["members"].tolist() == [240, 10, 20, 30, 0]
    assert results.movement["next_member_months"].tolist() == [2880, 120, 60, 30, 0]
    assert results.history.groupby("history")["members"].sum()["Part year"] == 10
    assert "17% left or died" in paper_of(model.report())
    assert results.clusters["next_member_months"].sum() == 250 * 12 + 20 * 3 + 30


def test_mean_age_by_hand():
    """On 1 January 2024, someone born on 1 January 1959 is 65, and someone born a day later is 64."""
    encounters, members = grouped_book(300, 4)
    born = np.resize(["1959-01-01", "1959-01-02", None], 300)
    model = fitted(encounters, members.assign(birth_date=born))
    ages = model.results.labels.assign(age=np.resize([65, 64, np.nan], 300)).groupby("archetype")["age"]
    means = model.results.clusters.set_index("archetype")["mean_age"]
    assert means.to_dict() == pytest.approx(ages.mean().to_dict())
    assert "Ages are not known" not in paper_of(model.report())
    assert "Ages are not known" in paper_of(fitted(encounters, members[["member_id"]]).report())


def test_age_and_sex_mix_by_hand():
    encounters, members = grouped_book(300, 4)
    born, sex = np.resize(["1959-01-01", "1959-01-02", None], 300), np.resize(["F", "F", "M", None], 300)
    results = fitted(encounters, members.assign(birth_date=born, sex=sex)).results
    by_band = results.age_mix.groupby("age")["members"].sum()
    assert by_band[by_band > 0].to_dict() == {"45 to 64": 100, "65 to 79": 100}
    people = results.labels.assign(sex=pd.Series(sex).map({"F": "Female", "M": "Male"}))
    counts = results.sex_mix.set_index(["archetype", "sex"])["members"].to_dict()
    assert counts == people.groupby(["archetype", "sex"]).size().to_dict()
    assert fitted(encounters, members[["member_id"]]).report().table("age-and-sex") is None


def test_moves_are_those_of_the_stored_model():
    model = usual_model()
    moves = model.results.transitions.set_index(["archetype", "next_archetype"])["members"]
    years = [model.predict(year=year)["archetype"].astype(str) for year in (2024, 2025)]
    assert moves[moves > 0].to_dict() == years[0].groupby(years).size().to_dict()
    assert "in the same archetype a year later" in paper_of(model.report())


def test_segments_have_their_mix_of_archetypes_with_no_rating_table():
    encounters, members = grouped_book()
    employer = np.resize(["Mill", "Bank"], len(members)).astype(object)
    employer[:3] = "Quill"
    model = fitted(
        encounters.query("service_date < '2025'"), members.assign(employer=employer), by=["employer"]
    )
    found = model.results.segments.set_index("level").filter(like="in ")
    counts = pd.crosstab(employer, model.results.labels["archetype"]).add_prefix("in ")
    assert found.to_dict() == counts.to_dict()
    report = model.report()
    assert report.table("segments") is None and not report.finding("segments")
    shown = {column.label: column.shown() for column in report.make("tbl", "segment-mix").columns}
    assert sorted(shown["Segment"]) == ["Bank", "Mill"] and set(model.results.clusters["archetype"]) < set(
        shown
    )
