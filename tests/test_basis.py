"""A basis as it is published, and the claims that it expects."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from analysis.binning.bins import Cells
from analysis.binning.expected import Expected
from analysis.simulate.lives import simulate_lives
from benchmarks import review_books
from benchmarks.advice import scope_of
from tests.helpers import experience_of, write_study

DURATIONS = "issue_age,entry_duration,exit_duration,status\n"


def book_under(folder, policies, basis, files=None, reading=None, **settings):
    write_study(folder, {}, {"basis.csv": basis} | (files or {}))
    settings = {"basis": {"path": "basis.csv"} | (reading or {})} | settings
    return Expected.of(experience_of(folder, policies, **settings))


def expected(*arguments, **settings):
    return book_under(*arguments, **settings).tabulate({}).expected.item()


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


def test_expected_claims_are_the_same_in_chunks(monkeypatch):
    book = Expected.of(scope_of(review_books.lives(0, 3000)).experience)
    cuts = {"age": np.arange(50.0, 90, 5), "calendar": np.arange(2018.0, 2024)}
    whole = book.tabulate(cuts)
    monkeypatch.setattr("analysis.binning.grid._CHUNK", 700)
    assert np.array(book.tabulate(cuts)) == pytest.approx(np.array(whole))


def test_amounts_and_variances_by_hand(tmp_path):
    policies = "exit_duration,status,amount\n0.5,Lapsed,10\n2,Active,100\n"
    book = book_under(tmp_path, policies, "duration,q\n0,0.1\n1,0.5")
    assert book.table({"duration": np.array([0, 1])}).set_index("duration").to_dict("list") == {
        "claims": [1, 0],
        "exposure": [1.5, 1],
        "initial_exposure": [2, 1],
        "expected": pytest.approx([0.2, 0.5]),
        "variance": pytest.approx([0.18, 0.25]),
        "claim_amount": [10, 0],
        "largest_claim": [10, 0],
        "expected_amount": pytest.approx([11, 50]),
        "amount_variance": pytest.approx([0.09 * 10_100, 2500]),
    }
    assert book.by_spell["expected"].sort_values().tolist() == pytest.approx([0.1, 0.6])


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
    totals = book_under(
        tmp_path, pd.DataFrame({"exit_duration": stops, "status": status}), "duration,q\n0,0.6"
    ).tabulate({})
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
    totals = book.tabulate({"calendar": 2022 + np.array([59, 90]) / 365})
    assert totals.claims.ravel().tolist() == [0, 300, 0]
    assert totals.expected.ravel() == pytest.approx([0, 300, 0], abs=1)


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
    spells, steps = book.spells, (np.arange(20_000) + 0.5) / 20_000
    at = {f: origin[:, None] + spells.stop[:, None] * steps for f, origin in spells.origin.items()}
    bands = [np.searchsorted(sides[factor], at[factor]) - 1 for factor in ("age", "duration", "calendar")]
    force = rates[(book.groups["sex"].cat.codes.to_numpy()[:, None], *bands)] * 0.9 ** (
        at["calendar"] // 1 - 2015
    )
    each = force * (bands[0] >= 0) * spells.stop[:, None] / len(steps)
    assert book.by_spell["expected"].to_numpy() == pytest.approx(each.sum(axis=1), abs=2e-3)
    cuts = {"calendar": np.array([2019.2]), "age": np.array([55.0])}
    cell = 2 * (at["calendar"] > 2019.2) + (at["age"] > 55)
    assert book.tabulate(cuts).expected.ravel() == pytest.approx(
        np.bincount(cell.ravel(), each.ravel()), rel=1e-3
    )
    assert book.coverage().exposure_outside == pytest.approx(
        ((bands[0] < 0).mean(axis=1) * spells.stop).sum(), rel=1e-3
    )
    assert book.by_cell()["expected"].sum() == pytest.approx(each.sum(), rel=1e-3)


def test_expected_claims_by_cluster_site_add_up(tmp_path):
    book = book_under(tmp_path, DURATIONS + "40,0,1,Lapsed\n40,0,2.5,Lapsed", "duration,rate\n0,0.1\n2,0.4")
    claims, found = book.by_site(Cells(book.spells, {"duration": 1}))
    assert (claims.tolist(), found.tolist()) == ([1, 1], pytest.approx([0.275, 0.025 + 0.2]))


def test_experience_that_the_basis_lacks_is_counted_apart(tmp_path):
    policies = DURATIONS + "30,0,1.5,Lapsed\n39,0,2.5,Lapsed\n50,0,3,Active"
    book = book_under(tmp_path, policies, "age,duration,rate\n40,0,0.1\n40,2,0.1\n50,0,0.1")
    assert book.coverage() == (1, 1.5 + 1 + 1)
    assert (book.tabulate({}).claims.item(), book.covered().spells.claim.sum()) == (1, 1)


def test_memory_does_not_grow_with_policies_times_bands(tmp_path):
    stops = np.random.default_rng(0).uniform(0, 10, 8000)
    policies = pd.DataFrame({"exit_duration": stops, "status": np.where(stops < 5, "Lapsed", "Active")})
    peaks = []
    for bands in (130, 520):
        book = book_under(
            tmp_path, policies, pd.DataFrame({"duration": np.arange(bands) * 10 / bands, "rate": 0.1})
        )
        cells = Cells(book.spells, {"duration": 1})
        book.by_cell()
        tracemalloc.start()
        assert book.by_site(cells)[1].sum() == pytest.approx(0.1 * stops.sum())
        assert book.by_cell()["expected"].sum() == pytest.approx(0.1 * stops.sum())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
