"""Dates, each with its value worked by hand."""

import pytest

import analysis
from analysis.binning.grid import grid_table, unit_edges
from analysis.binning.spells import Spells
from tests.helpers import binning_of, experience_of, refusal

HEADER = "issue_date,exit_date,status\n"
# Policy year: (claims, exposure).
CASES = {
    "issue on 29 February": ("2020-02-29,2021-02-28,Lapsed", {}, {0: (0, 1), 1: (1, 1 / 365)}),
    "the leap anniversary returns": ("2020-02-29,2024-02-28,Lapsed", {"start": "2023-02-28"}, {3: (1, 1)}),
    "issue on day 29": ("2019-03-29,2019-04-28,Lapsed", {}, {0: (1, 31 / 366)}),
    "issue on day 30": ("2021-11-30,2022-02-28,Lapsed", {}, {0: (1, 91 / 365)}),
    "issue on day 31": ("2021-01-31,2022-01-30,Lapsed", {}, {0: (1, 1)}),
    "study ends on 29 February": (
        "2019-03-01,,\n2020-02-29,2020-02-29,Lapsed",
        {"end": "2020-02-29"},
        {0: (1, 1 + 1 / 365)},
    ),
    "study ends the day before an anniversary": (
        "2020-07-01,2021-07-01,Lapsed\n2021-06-30,2021-06-30,Lapsed",
        {"end": "2021-06-30"},
        {0: (1, 1 + 1 / 365)},
    ),
    "study starts mid policy year": (
        "2018-07-01,2021-07-10,Lapsed",
        {"start": "2021-01-01"},
        {2: (0, 181 / 365), 3: (1, 10 / 365)},
    ),
    "death on an anniversary": ("2020-07-01,2021-07-01,Lapsed", {}, {0: (0, 1), 1: (1, 1 / 365)}),
    "lapse on an anniversary": ("2020-07-01,2021-07-01,Lapsed", {"exit_day": "not-exposed"}, {0: (1, 1)}),
    "claim on the last day": ("2021-01-01,2021-12-31,Lapsed", {"end": "2021-12-31"}, {0: (1, 1)}),
    "claim with no exposure": (
        "2021-01-01,2021-01-01,Lapsed\n2021-01-01,2021-01-11,Active",
        {"exit_day": "not-exposed"},
        {0: (1, 10 / 365)},
    ),
    "exit before the study": (
        "2019-01-01,2020-12-31,Lapsed\n2021-01-01,2021-01-01,Lapsed",
        {"start": "2021-01-01"},
        {0: (1, 1 / 365)},
    ),
    "a stand-in for no exit": (
        "2021-01-01,9999-12-31,Active\n2021-01-01,2021-12-31,Lapsed",
        {"end": "2021-12-31"},
        {0: (1, 2)},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_exposure_by_hand(tmp_path, case):
    rows, settings, expected = CASES[case]
    spells = Spells.from_frame(experience_of(tmp_path, HEADER + rows, **settings).spells)
    table = grid_table(spells, {"duration": unit_edges(spells, "duration")}, "duration")
    assert table["duration"].tolist() == list(expected)
    assert table["claims"].tolist() == [claims for claims, _ in expected.values()]
    assert table["exposure"].tolist() == pytest.approx([years for _, years in expected.values()])


def test_three_policies_by_hand(tmp_path):
    """Claims at 1 and 2.5 split duration at 1.75. Below it lie 1 + 1.75 + 1.25 years; above, 0.75 + 1.25."""
    policies = "entry_duration,exit_duration,status,amount\n0,1,Lapsed,10\n0,2.5,Lapsed,20\n0.5,3,Active,30\n"
    results = binning_of(tmp_path, policies, factors="duration", bins=2, expert={"duration": [0, 2]}).results
    assert results.bins[["claims", "exposure", "rate"]].to_numpy().tolist() == [[1, 4, 0.25], [1, 2, 0.5]]
    assert results.bins["amount_rate"].tolist() == pytest.approx([10 / 82.5, 20 / 52.5])
    assert results.bins.loc[0, ["lower", "upper"]].tolist() == pytest.approx(
        [0.0253178 / 4, 5.571643 / 4], rel=1e-5
    )
    assert results.unit_bins[["claims", "exposure", "initial_exposure"]].to_numpy().tolist() == [
        [1, 2.5, 2.5],
        [0, 2, 2],
        [1, 1.5, 2],
    ]
    assert results.expert_bins["exposure"].tolist() == [4.5, 1.5]


def test_a_lone_claim_with_no_exposure_is_kept_and_has_no_infinite_rate(tmp_path):
    policies = "entry_duration,exit_duration,status\n0,1,Lapsed\n5.5,5.5,Lapsed\n"
    results = binning_of(tmp_path, policies, factors="duration", bins=2).results
    assert results.bins[["claims", "rate"]].to_numpy().tolist() == [[2, 2]]
    assert results.unit_bins["claims"].tolist() == [1, 1]
    assert results.unit_bins["rate"].isna().tolist() == [False, True]


def test_age_and_calendar_end_at_their_values_on_the_exit_date(tmp_path):
    policies = "birth_date,issue_date,exit_date,status\n1980-07-01,2020-01-01,2020-12-31,Lapsed\n"
    spell = experience_of(tmp_path, policies, factors=["age", "calendar"]).spells.iloc[0]
    assert (spell[["age", "calendar"]] + spell["stop"]).tolist() == pytest.approx([40 + 184 / 365, 2021])


@pytest.mark.parametrize(
    ("policies", "settings", "words"),
    [
        (
            HEADER + "2020-01-01,2021-01-01,Surrender\n2020-01-01,2021-01-01,Death",
            {},
            "Death (1), Surrender (1)",
        ),
        (HEADER + "2020-01-01,,Active\n2020-01-01,2021-01-01,Lapsed", {}, "binning.end"),
        (HEADER + "2020-01-01,,Lapsed", {"end": "2021-01-01"}, "blank for a claim"),
        (HEADER + "2020-01-01,2019-01-01,Active\n2020-01-01,2021-01-01,Lapsed", {}, "before issue_date"),
        (HEADER + "2020-01-01,2022-01-01,Lapsed", {"end": "2021-01-01"}, "no claim falls"),
        (HEADER + "2020-01-01,2022-01-01,Lapsed", {"factors": "age"}, "issue_age"),
        ("policy_id,exit_duration,status\n1,2,Active\n1,3,Lapsed", {}, "overlaps"),
        ("policy_id,entry_duration,exit_duration,status\n1,0,2,Lapsed\n1,2,3,Lapsed", {}, "last row only"),
        (HEADER + "2020-01-01,2021-01-01,\n2020-01-01,2021-01-01,Lapsed", {}, "status: the value is blank"),
        ("exit_duration,status\n900,Lapsed", {}, "duration_unit"),
    ],
)
def test_bad_policies_are_named(tmp_path, policies, settings, words):
    assert words in refusal(experience_of, tmp_path, policies, **settings)


def test_rows_of_one_policy_stay_in_one_fold(tmp_path):
    rows = "".join(f"{n},0,1,Active,no\n{n},1,2,Lapsed,yes\n" for n in range(50))
    experience = experience_of(
        tmp_path, "policy_id,entry_duration,exit_duration,status,paid\n" + rows, by="paid"
    )
    folds = Spells.from_frame(experience.spells).folds(5, 0)
    assert (folds[::2] == folds[1::2]).all()
    assert len(set(folds)) == 5
    assert analysis.binning_report(tmp_path).results.by_levels["claims"].tolist() == [0, 50]


def test_a_last_status_that_starts_with_total_is_a_policy_and_a_totals_row_is_not(tmp_path):
    policies = "status;exit_duration\nLapsed;1,250\nTotal disability;2,500\nTotal;3,750\n"
    assert sorted(experience_of(tmp_path, policies).spells["stop"]) == [1.25, 2.5]
