"""The proposed basis, on books whose truth is known."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.binning.proposal import propose
from analysis.binning.proposal.bands import credible
from analysis.simulate import lives
from analysis.simulate.policies import simulate_policies, spike_and_dip
from benchmarks.proposal import KINDS, errors, fit, is_kept
from tests.helpers import ROOT, experience_of, write_study

QUICK = {"bins": 2, "weights": "equal"}
DEATHS = QUICK | {"claim": "Death", "start": "2018-01-01", "end": lives.END, "by": "sex"}
AGES = pd.MultiIndex.from_product([["F", "M"], range(10, 111)], names=["sex", "age"]).to_frame(index=False)


def lapses(policies, basis=None, **settings):
    return analysis.ClusterBins(claim="Lapsed", **QUICK, **settings).fit(policies, basis)


def flat(rate):
    return lambda age, duration, calendar: np.full(len(age), rate)


@pytest.mark.parametrize("kind", KINDS)
def test_the_proposal_is_kept_on_a_fresh_book_and_is_closest_to_the_truth(kind):
    proposed = fit(KINDS[kind], 0, KINDS[kind].basis).proposed_basis
    # Even the true basis is refused by chance on about one book in twenty.
    assert any(is_kept(KINDS[kind], seed, proposed) for seed in (0, 1))
    found = errors(KINDS[kind], 0, proposed)
    assert found["proposed"] < min(found["crude"], found.get("rescaled", np.inf))


def test_keep_proposes_the_same_rates_and_rescale_scales_them_all(tmp_path):
    policies = "exit_duration,status,amount\n0.5,Lapsed,5\n0.5,Active,100\n1,Active,10\n1.2,Death,7\n"
    write_study(tmp_path, {}, {"b.csv": "policy_year,q\n1,0.2\n2,0.4\n3,0.9\n4,1"})
    experience = experience_of(tmp_path, policies, basis="b.csv")
    assert propose(experience, [], "keep", 1.0, None).proposed_basis["q"].tolist() == [0.2, 0.4, 0.9, 1]
    assert propose(experience, [], "rescale", 1.5, None).proposed_basis["q"].tolist() == [0.3, 0.6, 1, 1]
    halved = propose(experience, [], "rescale", 0.5, None)
    assert halved.proposed_basis.to_dict("list") == {
        "policy_year": [1, 2, 3, 4],
        "q": [0.1, 0.2, 0.45, 1],
        "current_q": [0.2, 0.4, 0.9, 1],
    }
    # One policy in force has half of each of the first two years ahead of it, and the other all the second.
    year = halved.proposed_impact.iloc[0]
    assert year.drop("largest").tolist() == pytest.approx([2, 0.7, 0.35, 34, 17])


def test_a_year_under_a_force_cannot_expect_more_claims_than_policies(tmp_path):
    write_study(tmp_path, {}, {"b.csv": "duration,rate\n0,3"})
    experience = experience_of(tmp_path, "exit_duration,status\n1,Lapsed\n1,In force", basis="b.csv")
    assert propose(experience, [], "keep", 1.0, None).proposed_impact["current_claims"][0] == pytest.approx(
        1 - np.exp(-3)
    )


def test_a_new_band_comes_only_where_a_finding_calls_for_it():
    basis = pd.DataFrame({"duration": [4, 5, 6], "rate": 0.15})
    model = lapses(simulate_policies(8000, 1), basis, by="channel")
    table, shown = model.results.proposed_basis, model.report().make("tbl", "proposal")
    assert {text for column in shown.columns if column.label == "Current" for text in column.shown()} == {
        "0.150"
    }
    assert list(table) == ["duration", "rate", "current_rate"]
    added = table["duration"][~table["duration"].isin([4, 5, 6])]
    assert len(added) > 1
    assert added.between(4.9, 6.1).all()
    assert table["rate"].max() > 0.24 > 0.06 > table["rate"].min()


def test_an_annual_q_is_split_by_whole_years_only():
    def force(age, duration, calendar):
        return np.where(duration > 6, 0.3, spike_and_dip()(age, duration, calendar))

    table = lapses(
        simulate_policies(8000, 1, force), pd.DataFrame({"duration": [4], "q": 0.14})
    ).results.proposed_basis
    assert table["duration"].tolist() == [4, 6]
    assert table["q"].tolist() == pytest.approx(1 - np.exp([-0.15, -0.3]), rel=0.08)


def test_the_proposal_leans_on_the_current_basis_where_there_is_no_experience():
    basis = AGES.assign(q=lives.table_q(AGES["age"], 9, AGES["sex"] == "F").clip(max=1))
    men = lives.simulate_lives(30_000, 1, lambda year: lives.steeper_than_table(year) ** 2).query(
        "sex == 'M'"
    )
    results = analysis.ClusterBins(**DEATHS).fit(men, basis).results
    table = results.proposed_basis.assign(change=lambda rows: rows["q"] / rows["current_q"])
    assert results.summary["advice"] == "reshape"
    assert table.query("sex == 'F' or age < 24 or age > 105")["change"].to_numpy() == pytest.approx(
        1, abs=1e-5
    )
    assert table.query("sex == 'M' and age == 82")["change"].iloc[-1] > 1.25


def test_a_change_counts_for_half_when_it_equals_its_standard_error():
    changes = np.array([0.2, -0.2, 0.2, 0])
    assert credible(changes, np.array([0.2, 0.2, 0.02, 0])) == pytest.approx([0.1, -0.1, 0.198, 0], abs=1e-4)


def test_a_graduated_table_gives_q_and_not_the_force():
    table = lapses(simulate_policies(10_000, 1, flat(0.3))).results.proposed_basis
    assert table["q"].tolist() == pytest.approx([1 - np.exp(-0.3)] * 3, rel=0.05)


def test_selection_that_outlasts_the_table_s_makes_the_select_period_longer():
    grids = [{"frame": lives.select_grid(sex), "constants": {"sex": sex}, "per": 1000} for sex in "FM"]
    book = lives.simulate_lives(40_000, 1, lambda year: np.where(year["duration"] < 8, 0.6, 1.1))
    table = analysis.ClusterBins(**DEATHS).fit(book, grids).results.proposed_basis
    seventh = table.query("sex == 'M' and issue_age == 65 and policy_year == 7").iloc[0]
    assert seventh["current_q"] == pytest.approx(lives.table_q(71, 6, False), rel=1e-4)
    assert seventh["q"] / seventh["current_q"] == pytest.approx(0.6, abs=0.12)
    assert table["issue_age"].isna().sum() == 2 * len(grids[0]["frame"])


def test_one_mistyped_rate_is_mended_and_its_neighbours_are_left():
    true = pd.MultiIndex.from_product(
        [["Adviser", "Direct"], range(22, 73, 5), [4, 5, 6]], names=["channel", "age", "duration"]
    )
    basis = true.to_frame(index=False).assign(rate=0.15)
    basis.loc[16, "rate"] = 0.015
    table = lapses(simulate_policies(20_000, 1, flat(0.15)), basis, by="channel").results.proposed_basis
    assert table["rate"].to_numpy() == pytest.approx(0.15, rel=0.25)


def test_a_rate_of_nothing_that_has_claims_takes_its_own_experience():
    basis = pd.DataFrame({"duration": [4, 5, 6], "rate": [0.15, 0, 0.15]})
    table = lapses(simulate_policies(4000, 1, flat(0.15)), basis).results.proposed_basis
    assert table["rate"].tolist() == pytest.approx([0.15] * 3, rel=0.15)


def test_a_period_that_is_left_out_has_no_part_in_the_proposal():
    def force(age, duration, calendar):
        return np.where(calendar // 1 == 2020, 0.3, 0.1)

    policies = simulate_policies(10_000, 1, force)
    for basis in (None, pd.DataFrame({"duration": [4], "q": 0.2})):
        table = lapses(policies, basis, leave_out=2020).results.proposed_basis
        assert table["q"].to_numpy() == pytest.approx(1 - np.exp(-0.1), rel=0.1)


def test_after_a_lasting_change_the_proposal_is_at_the_new_level():
    def force(age, duration, calendar):
        return np.where(calendar > 2021, 0.22, 0.14)

    table = lapses(
        simulate_policies(15_000, 1, force), pd.DataFrame({"duration": [4], "rate": 0.14})
    ).results.proposed_basis
    assert table["rate"].iloc[[0, -1]].tolist() == pytest.approx([0.14, 0.22], rel=0.1)


def test_with_no_basis_a_rate_that_has_fallen_is_proposed_at_its_new_level():
    def force(age, duration, calendar):
        return np.where(calendar > 2021, 0.1, 0.25)

    model = lapses(simulate_policies(15_000, 1, force))
    assert model.results.summary["rate"] > 0.16
    assert model.results.proposed_basis["q"].to_numpy() == pytest.approx(1 - np.exp(-0.1), rel=0.12)
    assert "at their latest level" in model.report().finding("advice")


def test_a_few_stray_ages_do_not_stretch_the_table_on_the_page():
    policies = simulate_policies(15_000, 1, lambda age, duration, calendar: 0.004 * age)
    usual = lapses(policies).results.proposed_bands
    policies.loc[:5, "issue_age"] = [0.5, 1, 7, 101, 108, 112]
    stretched = lapses(policies).results.proposed_bands
    assert stretched["from"].tolist() == usual["from"].tolist()
    assert stretched["claims"].sum() == usual["claims"].sum()


def test_a_table_of_forces_moves_to_the_new_level_too():
    def force(age, duration, calendar):
        return np.where(calendar > 2021, 0.1, 0.2) * np.where((duration > 5) & (duration < 5.05), 50, 1)

    table = lapses(simulate_policies(15_000, 1, force, ceiling=10)).results.proposed_basis
    assert table["rate"].iloc[[0, -1]].tolist() == pytest.approx([0.1, 0.1], rel=0.2)


def test_with_no_basis_a_shock_on_the_anniversary_is_its_year_s_q():
    random = np.random.default_rng(0)
    year = np.argmax(random.random((20_000, 6)) < [0.1, 0.1, 0.6, 0.1, 0.1, 1], axis=1)
    issued = pd.to_datetime("2010-01-01") + pd.to_timedelta(random.integers(0, 1000, len(year)), "D")
    issued = pd.Series(issued[issued.day < 29])
    year = year[: len(issued)]
    left = pd.to_datetime(
        {"year": issued.dt.year + np.minimum(year + 1, 5), "month": issued.dt.month, "day": issued.dt.day}
    )
    policies = pd.DataFrame(
        {"issue_date": issued, "exit_date": left, "status": np.where(year < 5, "Lapsed", "Matured")}
    )
    table = lapses(policies, factors="duration", leave_out="none").results.proposed_basis
    assert table["duration"].tolist() == [0, 1, 2, 3, 4]
    assert table["q"].tolist() == pytest.approx([0.1, 0.1, 0.6, 0.1, 0.1], rel=0.1)


def test_the_worked_example_runs_as_its_page_says(tmp_path):
    subprocess.run([sys.executable, "-m", "analysis.simulate.lives", tmp_path], check=True)
    page, study = (ROOT / "docs/basis.md").read_text("utf-8"), (tmp_path / "study.yml").read_text("utf-8")
    assert study in page
    assert (tmp_path / "data/male.csv").read_text("utf-8").splitlines()[16] in page
    report = analysis.binning_report(tmp_path)
    assert report.results.summary["advice"] == "reshape"
    assert report.results.summary["basis"]["ratio"] == pytest.approx(1.1, abs=0.03)
    assert "expected claims on the 36," in report.finding("proposal")

    (tmp_path / "_results/binning/proposed_basis.csv").rename(tmp_path / "data/proposed_basis.csv")
    (tmp_path / "study.yml").write_text(study[: study.index("  basis:")] + "  basis: data/proposed_basis.csv")
    assert analysis.binning_report(tmp_path).results.summary["advice"] == "keep"
