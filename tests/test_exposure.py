"""Dates, each with its value worked by hand."""

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.bins.grid import grid_table, unit_edges
from analysis.bins.spells import Spells
from tests.helpers import binning_of, experience_of, refusal, write_study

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


def by_year(experience, factor):
    spells = Spells.from_frame(experience.spells)
    return grid_table(spells, {factor: unit_edges(spells, factor)}, factor).set_index(factor)


def dated_book(size=600, seed=0):
    random = np.random.default_rng(seed)

    def days(low, high):
        return pd.to_timedelta(random.integers(low, high, size), "D")

    issued = pd.Timestamp("2012-01-01") + days(0, 2000)
    born, left = issued - days(7000, 20_000), issued + days(1, 4000)
    status = random.choice(["Lapsed", "Death"], size)
    return pd.DataFrame({"birth_date": born, "issue_date": issued, "exit_date": left, "status": status})


@pytest.mark.parametrize("exit_day", ["exposed", "not-exposed"])
@pytest.mark.parametrize("day", ["12-31", "01-01"])
def test_a_claim_falls_in_the_calendar_year_of_its_date(tmp_path, day, exit_day):
    book = dated_book().assign(status="Lapsed")
    book["exit_date"] = pd.to_datetime([f"{2018 + row % 5}-{day}" for row in book.index])
    window = {"start": "2018-01-01", "end": "2022-12-31", "exit_day": exit_day}
    years = by_year(experience_of(tmp_path, book, factors="calendar", **window), "calendar")
    assert years["claims"].to_dict() == dict.fromkeys(range(2018, 2023), 120)


@pytest.mark.parametrize("exit_day", ["exposed", "not-exposed"])
@pytest.mark.parametrize(("days_after", "age"), [(0, 70), (-1, 69)])
def test_a_claim_falls_in_the_year_of_age_of_its_date(tmp_path, days_after, age, exit_day):
    book = (
        dated_book().assign(status="Lapsed").query("birth_date.dt.day_of_year != issue_date.dt.day_of_year")
    )
    book["exit_date"] = book["birth_date"] + pd.DateOffset(years=70) + pd.Timedelta(days=days_after)
    ages = by_year(experience_of(tmp_path, book, factors="age", exit_day=exit_day), "age")
    assert ages.query("claims > 0")["claims"].to_dict() == {age: len(book)}


def test_exposure_in_each_calendar_year_is_a_count_of_its_days(tmp_path):
    book = dated_book()
    years = by_year(
        experience_of(tmp_path, book, factors="calendar", start="2015-01-01", end="2020-12-31"), "calendar"
    )
    assert years.index.tolist() == list(range(2015, 2021))
    for year, exposure in years["exposure"].items():
        days = pd.date_range(f"{year}-01-01", f"{year}-12-31").to_numpy()[:, None]
        covered = (book["issue_date"].to_numpy() <= days) & (days <= book["exit_date"].to_numpy())
        # A policy's first year can be out by a day, either way.
        assert exposure * len(days) == pytest.approx(covered.sum(), abs=covered.any(axis=0).sum() / 4)


def due_in(months, status="Lapsed", days_after=0):
    book = dated_book(len(months)).assign(status=status)
    due = [issued + pd.DateOffset(months=count) for issued, count in zip(book["issue_date"], months)]
    return book.assign(exit_date=pd.to_datetime(due) + pd.Timedelta(days=days_after))


def test_lapses_on_anniversaries_fall_in_the_year_just_ended(tmp_path):
    experience = experience_of(tmp_path, due_in([24] * 30))
    assert (experience.exit_day, experience.due_date_share) == ("not-exposed", 1)
    assert by_year(experience, "duration")[["claims", "q"]].to_numpy().tolist() == [[0, 0], [30, 1]]


@pytest.mark.parametrize(
    ("book", "settings", "exit_day"),
    [
        (lambda: due_in(range(1, 60)), {}, "not-exposed"),
        (lambda: pd.concat([dated_book(), due_in([36] * 15)]), {}, "not-exposed"),
        (dated_book, {}, "exposed"),
        (lambda: due_in([24] * 30, days_after=-1), {}, "exposed"),
        (lambda: due_in([24] * 30), {"exit_day": "exposed"}, "exposed"),
        (lambda: due_in(range(1, 60), "Death"), {"claim": "Death"}, "exposed"),
        (
            lambda: pd.concat([dated_book().assign(status="Ill"), due_in([24] * 90)]),
            {"claim": "Ill"},
            "exposed",
        ),
    ],
    ids=["monthly", "one shock", "any day", "the eve", "as set", "deaths by month", "other exits heap"],
)
def test_only_claims_that_heap_on_due_dates_move_the_exit_day(tmp_path, book, settings, exit_day):
    assert experience_of(tmp_path, book(), {"ignore": "policy_id"}, **settings).exit_day == exit_day


def snapshots(book, years=range(2015, 2021)):
    """Each has the policies that were in force at some time in its year."""
    for year in years:
        last = pd.Timestamp(year, 12, 31)
        seen = book[(book["issue_date"] <= last) & (book["exit_date"].dt.year >= year)]
        stays = seen["exit_date"] > last
        yield seen.assign(
            exit_date=seen["exit_date"].mask(stays),
            status=seen["status"].mask(stays, "Active"),
            snapshot_date=last,
        )


def test_the_latest_snapshot_stands(tmp_path):
    book = dated_book().rename_axis("policy_id").reset_index()
    stacked = experience_of(tmp_path, pd.concat(snapshots(book)).sample(frac=1), start="2015-01-01")
    plain = experience_of(tmp_path, book, start="2015-01-01", end="2020-12-31")
    pd.testing.assert_frame_equal(stacked.spells, plain.spells)
    lines = stacked.ledgers["policies"].reconciliation(1).set_index("line")["rows"]
    assert lines["Read"] == lines["Replaced by a later snapshot"] + len(plain.spells)
    assert stacked.vanished == 0


def test_a_policy_that_vanishes_is_exposed_to_its_last_snapshot_and_one_reinstated_has_no_claim(tmp_path):
    rows = """policy_id,snapshot_date,issue_date,exit_date,status
        gone,2020-12-31,2020-01-01,,Active
        back,2020-12-31,2020-01-01,2020-06-30,Lapsed
        back,2021-12-31,2020-01-01,,Active
        left,2021-12-31,2021-01-01,2021-12-31,Lapsed"""
    experience = experience_of(tmp_path, rows, end="2023-12-31")
    found = experience.spells[["stop", "claim", "in_force"]].to_numpy().tolist()
    assert (found, experience.vanished) == ([[2, False, True], [1, False, False], [1, True, False]], 1)
    rows += "\nearly,2020-12-31,2020-01-01,2020-03-01,Lapsed"
    assert experience_of(tmp_path, rows, end="2020-12-31").vanished == 0


def test_snapshots_say_nothing_of_the_time_before_them(tmp_path):
    book = dated_book().rename_axis("policy_id").reset_index()
    assert "no exit before 2018-01-0" in refusal(
        experience_of, tmp_path, pd.concat(snapshots(book, [2018, 2019]))
    )


@pytest.mark.parametrize(
    ("id_column", "dated", "apart", "factors"),
    [
        ("Ref", True, False, "duration"),
        ("PolNo", False, False, "duration"),
        ("Ref", False, True, "duration"),
        ("Ref", False, False, "age"),
    ],
)
def test_snapshots_with_no_known_id_are_never_counted_again(tmp_path, id_column, dated, apart, factors):
    years = [
        each if dated else each.drop(columns="snapshot_date")
        for each in snapshots(dated_book().rename_axis(id_column).reset_index())
    ]
    files = {f"p{at}.csv": each for at, each in enumerate(years if apart else [pd.concat(years)])}
    settings = {"policies": "p*.csv", "claim": "Lapsed", "end": "2020-12-31", "factors": factors}
    assert "policy_id" in refusal(analysis.check, write_study(tmp_path, {"binning": settings}, files))


def test_one_snapshot_needs_no_id_and_ends_the_study(tmp_path):
    rows = "snapshot_date," + HEADER + "2021-12,2020-01-01,,Active\n2021-12,2021-01-01,2021-12-31,Lapsed"
    by_month = {"date_format": {"snapshot_date": "%Y-%m"}}
    assert sorted(experience_of(tmp_path, rows, by_month).spells["stop"]) == [1, 2]


def test_files_of_different_policies_need_no_id(tmp_path):
    book = dated_book(4000)
    book["issue_date"] = book["issue_date"].dt.to_period("M").dt.start_time
    write_study(tmp_path, {}, {"p2.csv": book[2000:]})
    assert len(experience_of(tmp_path, book[:2000], {"path": "p*.csv"}).spells) == 4000


def test_a_policy_is_in_force_only_if_it_is_seen_to_the_end(tmp_path):
    rows = "issue_date,exit_duration,status\n2020-01-01,0.5,Lapsed\n2020-01-01,1,In force\n"
    rows += "2020-01-01,1.99,In force\n2020-01-01,3,Lapsed"
    spells = experience_of(tmp_path, rows, end="2021-12-31").spells.sort_values("stop")
    assert spells["in_force"].tolist() == [False, False, True, True]


def test_whole_year_ages_are_noticed(tmp_path):
    rows = "issue_age,exit_duration,status\n40,1,Lapsed\n{},2,Active"
    assert [experience_of(tmp_path, rows.format(age), factors="age").whole_ages for age in (41, 41.3)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("given", "periods"),
    [
        (2020, [(2020, 2021)]),
        (["2019", "2021-07"], [(2019, 2020), (2021 + 181 / 365, 2021 + 212 / 365)]),
        (["2019-01-01", "2020-12-31"], [(2019, 2021)]),
        ([["2019", "2020"]], [(2019, 2021)]),
        ({"from": "2019-01", "to": "2019-12-31"}, [(2019, 2020)]),
        ("2019 to 2020", [(2019, 2021)]),
        ("none", []),
    ],
)
def test_leave_out_takes_years_months_and_days(tmp_path, given, periods):
    assert np.array(experience_of(tmp_path, dated_book(), leave_out=given).left_out) == pytest.approx(
        np.array(periods)
    )


def test_leaving_out_a_year_takes_its_claims_and_exposure_and_no_others(tmp_path):
    book = dated_book()
    book.loc[:19, "exit_date"], book.loc[20:39, "exit_date"] = (
        pd.Timestamp("2018-12-31"),
        pd.Timestamp("2019-12-31"),
    )
    experience = experience_of(tmp_path, book, factors="calendar", leave_out=2019)
    kept = Spells.from_frame(experience.spells).without("calendar", experience.left_out)[0]
    others = by_year(experience, "calendar").drop(2019)
    assert (kept.claim.sum(), (kept.stop - kept.start).sum()) == pytest.approx(
        others[["claims", "exposure"]].sum().tolist()
    )


def test_moving_the_end_by_a_night_changes_only_those_who_left(tmp_path):
    book = dated_book()
    book.loc[:2, "exit_date"] = pd.Timestamp("2020-03-01")
    book = book.assign(status=book["status"].mask(book.index < 3, "Lapsed"))
    before, after = (
        experience_of(tmp_path, book, factors="age", end=end).people()[1]
        for end in ("2020-02-29", "2020-03-01")
    )
    assert (before.merge(after, "left", indicator=True)["_merge"] == "left_only").sum() == 3
