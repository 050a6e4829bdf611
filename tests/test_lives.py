"""What a row of the policies stands for: a life, several policies, a rating and a year of issue."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import experience_of, refusal, write_study

AGES = {"factors": ["age", "duration"], "end": "2024-12-31", "claim": "Death"}


def days(numbers):
    return pd.Timestamp("2000-01-01") + pd.to_timedelta(numbers, "D")


def strangers(size=3000):
    random = np.random.default_rng(1)
    issued, left = random.integers(0, 5000, size), random.integers(5000, 14_000, size)
    return pd.DataFrame(
        {
            "birth_date": days(issued - random.integers(9000, 22_000, size)),
            "issue_date": days(issued),
            "exit_date": days(left).where(left < 9000),
            "status": np.where(left < 9000, "Death", "Active"),
        }
    )


def test_policies_with_one_life_id_are_one_life(tmp_path):
    rows = "policy_id,life_id,exit_duration,status\nA,x,1,Lapsed\nB,,1,Lapsed\nC,x,2,Active\nD,,1,Lapsed"
    found = experience_of(tmp_path, rows)
    assert (found.spells["life"].tolist(), found.lives_from) == ([0, 1, 0, 2], "life_id")


def test_records_of_one_person_are_joined_whatever_their_order(tmp_path):
    people = strangers()
    later = people[:400].assign(issue_date=lambda rows: rows["issue_date"].clip(lower=days(4000)))
    book = pd.concat([people, later[later["status"] == "Death"], people[400:700]])
    first, second = (experience_of(tmp_path, rows, **AGES) for rows in (book, book[::-1]))
    assert (first.spells["life"].nunique(), first.lives_from) == (len(people), "matched")
    assert first.spells.equals(second.spells)


def test_strangers_whose_dates_differ_by_opposite_amounts_stay_apart(tmp_path):
    people = strangers(8000).drop(columns="birth_date").assign(issue_age=lambda rows: 30 + rows.index % 30)
    dead, day = people[people["status"] == "Death"], pd.Timedelta(days=1)
    others = dead[60:65].assign(issue_date=dead["issue_date"] + day, exit_date=dead["exit_date"] - day)
    found = experience_of(tmp_path, pd.concat([people, dead[:60], others]), **AGES).spells
    assert found["life"][found["claim"]].nunique() == len(dead) + len(others)


def year_start(dates):
    return dates.dt.to_period("Y").dt.start_time


HEAPED = {
    "dates to the year": lambda rows: rows.assign(
        **{c: year_start(rows[c]) for c in rows.filter(like="date")}
    ),
    "whole ages, sold on one day": lambda rows: rows.assign(
        issue_age=np.where(rows.index % 2, 65, 40 + rows.index % 30), issue_date=days(0)
    ).drop(columns="birth_date"),
    "all leave at one age": lambda rows: rows.assign(
        birth_date=(rows["exit_date"] - pd.DateOffset(years=65)).fillna(rows["birth_date"])
    ),
}


@pytest.mark.parametrize("heap", HEAPED)
def test_strangers_whose_dates_heap_stay_apart(tmp_path, heap):
    found = experience_of(tmp_path, HEAPED[heap](strangers()), **AGES)
    assert (found.spells["life"].is_unique, found.lives_from) == (True, "policies")


def test_a_counted_row_is_that_many_lives(tmp_path):
    rows = "policy_id,exit_duration,status,count\nA,1,Lapsed,3\nB,2,Active,2\nC,1,Lapsed,0"
    found = experience_of(tmp_path, rows)
    assert (found.spells["claim"].sum(), found.spells["stop"].sum()) == (3, 7)
    assert found.spells["life"].tolist() == found.spells["policy"].tolist() == [0, 1, 2, 3, 4]
    assert found.ledgers["policies"].reconciliation(1).iloc[-1, :3].tolist() == ["Used", 2, 3]
    assert "limit" in refusal(experience_of, tmp_path, rows.replace(",3", ",10000000"))


def test_a_blank_multiple_is_1_and_a_percentage_is_refused(tmp_path):
    write_study(tmp_path, {}, {"t.csv": "duration,q\n0,0.5"})
    rows = "policy_id,exit_duration,status,multiple\nA,1,Lapsed,1.5\nB,2,Active,\n"
    assert experience_of(tmp_path, rows, basis="t.csv").spells["multiple"].tolist() == [1.5, 1]
    assert "as 1.5" in refusal(experience_of, tmp_path, rows.replace("1.5", "150"), basis="t.csv")


def test_a_basis_can_go_by_year_of_issue(tmp_path):
    write_study(tmp_path, {}, {"t.csv": "issue_year,duration,q\n1900,0,0.2\n2019,0,0.4"})
    rows = "policy_id,issue_date,exit_date,status\n"
    rows += "A,2018-12-31,2020-06-30,Lapsed\nB,2019-01-01,2020-06-30,Lapsed"
    found = experience_of(tmp_path, rows, basis="t.csv")
    assert found.basis.rates[found.basis.segment_of(found.groups, found.numbers), 1].tolist() == [0.2, 0.4]


@pytest.mark.parametrize(
    ("heading", "values", "ours"),
    [
        ("policy_count", (1, 14), "count"),
        ("No. of lives", (2, 2), "count"),
        ("Client No", ("x", "x"), "life_id"),
        ("Mortality rating", ("100%", "175%"), "multiple"),
    ],
)
def test_an_unread_column_that_would_change_the_answer_is_asked_about(tmp_path, heading, values, ours):
    write_study(tmp_path, {}, {"t.csv": "duration,q\n0,0.5"})
    rows = f"exit_duration,status,{heading}\n1,Lapsed,{{}}\n2,Active,{{}}"
    assert f"{{{ours}: {heading}}}" in refusal(experience_of, tmp_path, rows.format(*values), basis="t.csv")
    assert len(experience_of(tmp_path, rows.format(*values), {"ignore": [ours]}, basis="t.csv").spells) == 2
    assert len(experience_of(tmp_path, rows.format(1, ""), basis="t.csv").spells) == 2


def test_grouped_cells_are_named_as_such(tmp_path):
    assert "grouped cells" in refusal(experience_of, tmp_path, "Age,Exposed to risk,Lapses\n50,355.4,2")


@pytest.mark.parametrize(
    ("written", "form", "age"),
    [
        ("1950", "%Y", 49.67),
        ("1950-01", "%Y-%m", 50.13),
        ("1950-01-01", None, 49.67),
        ("1950-01-01", "%Y-%m-%d", 50.17),
    ],
)
def test_a_birth_with_no_day_is_in_the_middle_of_its_period(tmp_path, written, form, age):
    rows = "birth_date,issue_date,exit_date,status\n" + f"{written},2000-03-01,2001-02-28,Death\n" * 100
    found = experience_of(tmp_path, rows, {"date_format": form and {"birth_date": form}}, **AGES)
    assert (found.spells["age"][0], found.whole_ages) == (pytest.approx(age, abs=0.01), age < 50)
