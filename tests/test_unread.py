"""A column that would change the answer is used or asked about; one that only looks so is left alone."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import book_of, experience_of, refusal, write_study

ROWS = np.arange(200)
ISSUES = pd.date_range("2020-01-13", periods=200)
POLICIES = pd.DataFrame({"policy_id": ROWS, "issue_date": ISSUES, "status": ["Death", *["Active"] * 4] * 40})
POLICIES["exit_date"] = (POLICIES["issue_date"] + pd.Timedelta(days=400)).where(ROWS % 5 == 0)
CLAIMS = pd.DataFrame({"encounter_id": ROWS // 2, "member_id": "A", "service_category": "Lab"})
CLAIMS = CLAIMS.assign(service_date=pd.Timestamp("2024-01-02") + pd.to_timedelta(ROWS // 2 * 3, "D"))
CLAIMS["allowed"], TENTH = 10 + ROWS % 2, ROWS % 20 < 2


def policies_with(folder, columns, source=None, **settings):
    write_study(folder, {}, {"t.csv": "duration,q\n0,0.1"})
    settings |= {"claim": "Death", "end": "2022-12-31", "basis": "t.csv"}
    return experience_of(folder, POLICIES.assign(**columns), source, **settings)


@pytest.mark.parametrize(
    ("name", "values", "ours"),
    [
        ("Weight", ROWS % 3 + 1, "count"),
        ("Number of lives insured", ROWS % 3 + 1, "count"),
        ("SSN", ROWS // 2, "life_id"),
        ("Extra mortality %", TENTH * 50, "multiple"),
        ("Migration date", ISSUES + pd.Timedelta(days=90), "entry_date"),
        # Our own names, for something else.
        ("count", ROWS + 1, "count"),
        ("count", (ROWS % 5 == 0) * 1, "count"),
    ],
)
def test_a_policy_column_is_asked_about_until_it_is_ignored(tmp_path, name, values, ours):
    assert f"ignore: [{ours}]" in refusal(policies_with, tmp_path, {name: values})
    assert policies_with(tmp_path, {name: values}, {"ignore": ours}).spells["life"].nunique() == 200


def test_columns_that_only_resemble_ours_stop_nothing(tmp_path):
    columns = {"n": ROWS, "weight": 60 + ROWS % 30, "frequency": [1, 12] * 100, "life_no": ROWS % 2}
    assert len(policies_with(tmp_path, columns | {"rating": ROWS % 5 + 1}).spells) == 200


def test_a_stand_in_for_a_life_s_id_joins_nobody(tmp_path):
    lives = np.where(ROWS < 120, 0, ROWS // 2)
    assert policies_with(tmp_path, {"life_id": lives}).spells["life"].nunique() == 120 + 40


def test_policy_ids_that_lost_their_zeros_stop_the_run(tmp_path):
    ids = [f"{row // 2 + 1:0{row % 2 * 6}}" for row in ROWS]
    assert '"000001", are also there' in refusal(policies_with, tmp_path, {"policy_id": ids})


def test_a_bare_year_of_issue_stands_for_its_middle(tmp_path):
    policies = "issue_date,exit_date,status\n2021,2021-03-01,Lapsed\n2021,2022-07-01,Lapsed"
    spells = experience_of(tmp_path, policies, {"date_format": {"issue_date": "%Y"}}).spells
    assert sorted(spells["stop"]) == pytest.approx([31 / 365, 1])


def test_cells_of_lives_and_deaths_are_called_grouped(tmp_path):
    assert "grouped" in refusal(experience_of, tmp_path, "Age,Lives,Deaths\n40,100,1")


def test_several_codes_can_mean_not_scored(tmp_path):
    members = pd.DataFrame({"member_id": list("ABCDEFGH"), "risk_score": [-1, 0, 0.9, 1, 1.1, 1.2, 1.3, 999]})
    scores = book_of(tmp_path, CLAIMS[::2], members).members.table["risk_score"]
    assert scores.dropna().tolist() == [0.9, 1, 1.1, 1.2, 1.3]


def test_a_lapse_with_no_date_is_not_in_force(tmp_path):
    status = POLICIES["status"].mask(ROWS % 5 == 1, "Lapsed")
    assert "has left (Lapsed) in 40 rows" in refusal(policies_with, tmp_path, {"status": status})


def test_births_that_stand_for_a_year_or_a_blank_are_not_taken_as_days(tmp_path):
    births = np.where(ROWS == 0, "1970-01-13", "1970-01-01")
    ages = policies_with(tmp_path, {"birth_date": births}, factors=["age"]).numbers["issue_age"]
    assert sorted(ages)[0] == pytest.approx(49.54, abs=0.01) and (ages == 50).any()
    assert "stand-in" in refusal(policies_with, tmp_path, {"birth_date": "1900-01-01"}, factors=["age"])


@pytest.mark.parametrize(
    ("values", "answer", "cost"),
    [
        (np.where(TENTH, "DENIED", "Paid"), {"where_not": {"Status": "denied"}}, 90 * 21),
        (np.where(TENTH, "Y", "N"), {"negate": {"Reversal flag": "Y"}}, 80 * 21),
        (np.where(TENTH, "JPY", "USD"), {"where": {"Currency": "*"}}, 100 * 21),
        (ROWS % 2 * TENTH, {"columns": {"version": "Claim version"}}, 100 * 21 - 100),
    ],
)
def test_a_claim_column_is_asked_about_until_the_study_names_it(tmp_path, values, answer, cost):
    ((setting, named),) = answer.items()
    claims = CLAIMS.assign(**{named.get("version") or min(named): values})
    assert f"{setting}: {{" in refusal(book_of, tmp_path, claims, line_amounts="sum")
    assert book_of(tmp_path, claims, line_amounts="sum", **answer).this_year.cost.sum() == cost


def test_a_line_number_by_another_name_is_asked_about_only_if_it_repeats(tmp_path):
    claims = CLAIMS.assign(**{"Line #": ROWS % 2, "line_id": 7, "claim_type": "Professional"})
    assert book_of(tmp_path, claims, line_amounts="sum").this_year.cost.sum() == 2100
    twice = pd.concat([claims, claims[:2]])
    assert '{line_number: "Line #"}' in refusal(book_of, tmp_path, twice, line_amounts="sum")


@pytest.mark.parametrize(
    ("members", "ours"),
    [
        ("member_id,term_date\nA,\nB,\nC,2024-03-31", "enrolment_end"),
        ("member_id,eff_date\nA,2020-01-01\nB,2020-01-01\nC,2024-07-01", "enrolment_start"),
        ("member_id,member_months\nA,12\nB,3", "months_covered"),
        ("member_id,eff_date,term_date\nA,2019-01-01,9999-12-31\nB,2020-01-01,2026-06-30", ""),
    ],
)
def test_cover_is_not_assumed_where_the_member_file_states_it(tmp_path, members, ours):
    if ours:
        assert f"ignore: [{ours}]" in refusal(book_of, tmp_path, CLAIMS[::2], members)
    else:
        assert book_of(tmp_path, CLAIMS[::2], members).members.cover_from == "assumed"
