"""The claims that a basis expects."""

import numpy as np
import pandas as pd
import pytest

from analysis.bins.scope import Scope
from analysis.experience.walk import Walk
from analysis.inputs.study import load_study
from analysis.simulate.lives import simulate_lives
from tests.helpers import experience_of, write_study

DURATIONS = "issue_age,entry_duration,exit_duration,status\n"


def book_under(folder, policies, basis, files=None, reading=None, **settings):
    write_study(folder, {}, {"basis.csv": basis} | (files or {}))
    settings = {"basis": {"path": "basis.csv"} | (reading or {})} | settings
    return Walk(Scope(experience_of(folder, policies, **settings), load_study(folder).binning, 11))


def sums(walk, cuts=None, segment=None):
    """Of what the basis covers, by segment and band."""
    walked = walk.through(walk.scope.experience.basis, cuts or {}, segment)
    keys = [each[walked.covered] for each in (walked.segment, *walked.bands.values())]
    return walked.sums[walked.covered].groupby(keys).sum()


def expected(*arguments, **settings):
    return sums(book_under(*arguments, **settings))["expected"].item()


@pytest.mark.parametrize(
    ("policies", "basis", "claims"),
    [
        ("40,0,1.25,Lapsed", "duration,q\n0,0.5\n1,0.6", 0.5 + 0.6),
        ("40,0,1.25,Lapsed", "duration,rate\n0,0.5\n1,0.6", 0.5 + 0.25 * 0.6),
        ("40,0.5,1,Lapsed\n40,0,0.5,Active", "duration,q\n0,0.6", 0.6),
        ("60,0,0.75,Lapsed", "age,q\n59.5,0.01\n60.5,0.02\n61.5,0.03", 0.5 * 0.01 + 0.02),
        ("60.25,0,0.5,Lapsed", "age,q\n60,0.1\n61,0.2", 0.75 * 0.1),
        ("40,0,2.5,Lapsed", "duration,q\n0,0.1\n5,0.2", 3 * 0.1),
        ("40,0,7.5,Lapsed", "duration,q\n0,0.1\n5,0.2", 5 * 0.1 + 3 * 0.2),
        ("40,0,0.25,Lapsed", "duration,q\n0,0.19\n0.5,0.5", 0.1),
        ("40,0,1.25,Lapsed", "duration,q\n0,0.19\n1.5,0.5", 0.19 + 0.1),
        ("40,0,0,Lapsed\n40,0,1,Active", "duration,q\n0,0.1", 0.2),
        ("40.7,0,2,Lapsed", "issue_age,policy_year,q\n40,1,0.1\n40,2,0.2\n41,1,0.1\n41,2,0.1", 0.3),
    ],
    ids=[
        "q runs to the year's end",
        "a force stops at the claim",
        "parts of a year",
        "age nearest birthday",
        "a year of age",
        "a wide band",
        "the open band",
        "a short band",
        "a band's odd half year",
        "no exposure",
        "by issue age",
    ],
)
def test_expected_claims_by_hand(tmp_path, policies, basis, claims):
    assert expected(tmp_path, DURATIONS + policies, basis) == pytest.approx(claims)


def test_amounts_and_variances_by_hand(tmp_path):
    policies = "exit_duration,status,amount\n0.5,Lapsed,100\n2,Active,10\n"
    table = sums(book_under(tmp_path, policies, "duration,q\n0,0.1\n1,0.5"), {"duration": np.array([1.0])})
    assert table.drop(columns=["lives", "expected_lives", "claimants"]).to_dict("list") == {
        "spells": [2, 1],
        "claims": [1, 0],
        "exposure": [1.5, 1],
        "initial_exposure": [2, 1],
        "expected": pytest.approx([0.2, 0.5]),
        "variance": pytest.approx([0.18, 0.25]),
        "claim_amount": [100, 0],
        "expected_amount": pytest.approx([11, 5]),
        "amount_variance": pytest.approx([0.09 * 10_100, 25]),
    }


def test_a_true_q_is_met_however_the_claims_fall_within_the_year(tmp_path):
    for timing in (0.01, 0.5, 1):
        policies = DURATIONS + f"40,0,{timing},Lapsed\n" * 60 + "40,0,1,Active\n" * 40
        assert expected(tmp_path, policies, "duration,q\n0,0.6") == pytest.approx(60)


def test_a_part_year_runs_none_of_the_risk_of_an_anniversary_that_it_does_not_reach(tmp_path):
    """Of 1,000 policies, 200 lapse evenly over the year and 400 at its end. Another 1,000 are half way."""
    stops = np.concatenate(
        [(np.arange(200) + 0.5) / 200, [1] * 800, (np.arange(100) + 0.5) / 200, [0.5] * 900]
    )
    status = np.repeat(["Lapsed", "Active", "Lapsed", "Active"], [600, 400, 100, 900])
    policies = pd.DataFrame({"exit_duration": stops, "status": status})
    totals = sums(book_under(tmp_path, policies, "duration,q\n0,0.6"))
    assert totals.expected.item() == pytest.approx(700, rel=0.015)
    assert totals.expected.item() == pytest.approx(0.6 * totals.initial_exposure.item())


def test_a_part_year_has_run_the_risk_of_a_shock_that_opens_the_year(tmp_path):
    """Half lapse as their grace period ends, in the second month. Half the policies are only 3 months in."""
    lapses = (1 + (np.arange(1000) + 0.5) / 1000) / 12
    policies = pd.DataFrame(
        {"exit_duration": [*lapses, *[0.25, 1] * 500], "status": np.repeat(["Lapsed", "Active"], 1000)}
    )
    assert expected(tmp_path, policies, "duration,q\n0,0.5") == pytest.approx(1000, rel=0.01)


def test_an_anniversary_s_risk_falls_in_the_month_of_its_lapses(tmp_path):
    rows = (
        "issue_date,exit_date,status\n"
        + "2021-03-01,2022-03-01,Lapsed\n" * 300
        + "2021-03-01,,Active\n" * 300
    )
    book = book_under(tmp_path, rows, "duration,q\n0,0.5\n1,0", end="2022-12-31")
    totals = sums(book, {"calendar": 2022 + np.array([59, 90]) / 365})
    assert totals.claims.tolist() == [0, 300, 0]
    assert totals.expected.tolist() == pytest.approx([0, 300, 0], abs=1)


def test_a_force_in_three_factors_with_improvement_matches_a_count_in_small_steps(tmp_path):
    random = np.random.default_rng(0)
    sides = {"sex": ["F", "M"], "age": [40, 52.5, 60], "duration": [0, 0.3, 2, 7], "calendar": [2000, 2016.5]}
    basis = pd.MultiIndex.from_product(sides.values(), names=list(sides)).to_frame(index=False)
    rates = random.uniform(0, 1, (2, 3, 4, 2))
    policies = simulate_lives(60).assign(issue_age=random.uniform(35, 60, 60))
    settings = {
        "by": "sex",
        "end": "2024-12-31",
        "claim": "Lapse",
        "improvement": {"base_year": 2015, "rate": 0.1},
    }
    book = book_under(
        tmp_path, policies, basis.assign(rate=rates.ravel()), None, {"as_given": True}, **settings
    )
    spells, steps = book.scope.spells, (np.arange(20_000) + 0.5) / 20_000
    at = {f: origin[:, None] + spells.stop[:, None] * steps for f, origin in spells.origin.items()}
    bands = [np.searchsorted(sides[factor], at[factor]) - 1 for factor in ("age", "duration", "calendar")]
    force = rates[(book.scope.experience.groups["sex"].cat.codes.to_numpy()[:, None], *bands)] * 0.9 ** (
        at["calendar"] // 1 - 2015
    )
    each = force * (bands[0] >= 0) * spells.stop[:, None] / len(steps)
    by_spell = sums(book, segment=np.arange(len(spells)))["expected"].reindex(
        range(len(spells)), fill_value=0
    )
    assert by_spell.to_numpy() == pytest.approx(each.sum(axis=1), abs=2e-3)
    cuts = {"calendar": np.array([2019.2]), "age": np.array([55.0])}
    cell = 2 * (at["calendar"] > 2019.2) + (at["age"] > 55)
    assert sums(book, cuts)["expected"].tolist() == pytest.approx(
        np.bincount(cell.ravel(), each.ravel()), rel=1e-3
    )
    assert book.by_row(book.scope.experience.basis)["expected"].sum() == pytest.approx(each.sum(), rel=1e-3)


def test_experience_that_the_basis_lacks_is_counted_apart(tmp_path):
    policies = DURATIONS + "30,0,1.5,Lapsed\n39,0,2.5,Lapsed\n50,0,3,Active"
    book = book_under(tmp_path, policies, "age,duration,rate\n40,0,0.1\n40,2,0.1\n50,0,0.1")
    walked = book.through(book.scope.experience.basis, {})
    assert walked.sums[~walked.covered][["claims", "exposure"]].sum().tolist() == [1, 1.5 + 1 + 1]


def test_a_table_that_starts_with_the_study_covers_the_slivers_that_leap_years_make(tmp_path):
    policies = simulate_lives(300)
    period = {"claim": "Lapse", "start": "2018-01-01", "end": "2024-12-31"}
    book = book_under(tmp_path, policies, "calendar,rate\n2018,0.05", None, {"as_given": True}, **period)
    spells = book.scope.spells
    assert (spells.origin["calendar"] + spells.start < 2018).any()
    assert book.through(book.scope.experience.basis, {}).covered.all()
