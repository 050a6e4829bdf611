"""The proposed basis, on books whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.simulate import lives
from analysis.simulate.policies import simulate_policies, spike_and_dip
from benchmarks.offices import Office, look_up
from tests.papers import paper_of

pytestmark = pytest.mark.usefixtures("one_thread", "with_few_bins")
QUICK = {"bins": 2, "weights": "equal"}
DEATHS = QUICK | {"claim": "Death", "start": "2018-01-01", "end": lives.END, "by": "sex"}


def lapses(policies, basis=None, **settings):
    as_given = None if basis is None else {"frame": basis, "as_given": True}
    return analysis.ClusterBins(claim="Lapsed", **QUICK, **settings).fit(policies, as_given)


def flat(rate):
    return lambda age, duration, calendar: np.full(len(age), rate)


@pytest.fixture(scope="module")
def reshaped():
    office = Office(
        0, 30_000, {"size when young": 0.8, "drift": -0.05, "one plan": 0.3}, ["several policies"]
    )
    return office, office.fit()


def test_the_proposed_basis_is_exactly_the_current_one_times_the_printed_factors(reshaped):
    results = reshaped[1].results
    table, times = results.proposed_basis, 1.0
    for row in results.adjustments.to_dict("records"):
        inside = pd.Series(True, table.index)
        for name, value in pd.Series(row).dropna().items():
            key, _, end = name.rpartition("_")
            tests = {"from": pd.Series.ge, "to": pd.Series.lt, "level": pd.Series.eq}
            inside &= tests[end](table[key], value) if key else True
        times *= np.where(inside, row["factor"], 1)
    assert {"size", "calendar", "plan"} <= set(results.proposal.drivers) and len(results.adjustments) <= 40
    assert table["q"].to_numpy() == pytest.approx((table["current_q"] * times).clip(upper=1), rel=1e-9)
    printed = paper_of(reshaped[1].report()).tables["adjustments"]
    assert next(each for each in printed.columns if each.label == "Factor").shown() == [
        f"{factor:.2f}" for factor in results.adjustments["factor"]
    ]


def test_the_proposal_is_near_the_truth_and_is_kept_when_it_is_read_back(reshaped):
    office, proposed = reshaped[0], reshaped[1].results.proposed_basis
    unchanged, oracle = office.error(office.table_force(office.in_force)), office.error(office.oracle())
    assert office.error(look_up(proposed, office.in_force)) < min(3 * oracle, 0.6 * unchanged)
    again = analysis.ClusterBins(**office.settings, **QUICK).fit(office.policies, proposed).results
    assert again.advice.advice == "keep"
    assert again.proposed_impact["current_claims"][0] == pytest.approx(
        reshaped[1].results.proposed_impact["proposed_claims"][0]
    )


def test_proposed_mortality_does_not_fall_in_old_age():
    office = Office(0, 20_000, {"middle ages": 1.5})
    table = office.fit(factors="age").results.proposed_basis
    assert (table["q"] / table["current_q"]).max() > 3
    assert (
        table.query("age >= 69")
        .groupby(list(table.columns.drop(["age", "q", "current_q"])))["q"]
        .diff()
        .min()
        >= 0
    )


def test_a_rescaled_q_is_at_most_1_and_the_year_ahead_is_worked_by_policy():
    policies = pd.DataFrame({"exit_duration": [0.5] * 304 + [1] * 696, "amount": 10})
    policies["status"] = ["Lapsed"] * 304 + ["In force"] * 696
    basis = pd.DataFrame({"policy_year": [1, 2, 3], "q": [0.2, 0.4, 0.9]})
    results = lapses(policies, basis, factors="duration").results
    assert results.proposed_basis["q"].tolist() == pytest.approx([0.278, 0.556, 1])
    assert results.proposed_impact.iloc[0].tolist() == pytest.approx([696, 278.4, 386.976, 2784, 3869.76])


def test_a_year_under_a_force_cannot_expect_more_claims_than_policies():
    policies = pd.DataFrame({"exit_duration": 1, "status": ["Lapsed", "In force"]})
    results = lapses(policies, pd.DataFrame({"duration": [0], "rate": 3}), factors="duration").results
    assert results.proposed_impact["current_claims"][0] == pytest.approx(1 - np.exp(-3))


def test_a_new_band_comes_only_where_a_finding_calls_for_it():
    basis = pd.DataFrame({"duration": [4, 5, 6], "rate": 0.15})
    model = lapses(simulate_policies(8000, 1), basis, by="channel")
    table = model.results.proposed_basis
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


def test_twelve_claims_against_a_published_select_table_have_a_whole_paper():
    pymort = pytest.importorskip("pymort")
    book = lives.simulate_lives(400, 1).query("exit_date.isna() or exit_date >= '2018'")
    book = book.drop(book.index[book["status"] == "Death"][12:])
    tables = Path(pymort.__file__).parent / "table_xml"
    vbt = [
        {"path": str(tables / f"t{n}.xml"), "constants": {"sex": sex}}
        for sex, n in (("F", 3273), ("M", 3252))
    ]
    model = analysis.ClusterBins(**DEATHS).fit(book, vbt)
    paper = paper_of(model.report())
    assert (model.results.totals.claims, paper.impossible()) == (12, [])
    assert paper.draw()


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


def test_a_select_table_of_forces_is_split_within_a_year_as_its_factors_are():
    select = pd.MultiIndex.from_product([range(18, 66), range(2)], names=["issue_age", "duration"])
    basis = pd.concat([select.to_frame(index=False), pd.DataFrame({"age": range(18, 90)})]).assign(rate=0.15)
    results = lapses(simulate_policies(8000, 1), basis).results
    factors = results.adjustments.query("driver == 'duration'")[1:]
    rates = results.proposed_basis.query("issue_age == 40").set_index("duration")["rate"]
    assert (factors["duration_from"] % 1).any()
    wanted = 0.15 * results.advice.scale * factors["factor"]
    assert rates[factors["duration_from"]].tolist() == pytest.approx(wanted.tolist())


def test_a_band_of_issue_ages_takes_the_factor_of_its_middle():
    def force(age, duration, calendar):
        return 0.1 * np.exp(0.03 * (age - 45))

    select = pd.MultiIndex.from_product([range(15, 70, 10), range(8)], names=["issue_age", "duration"])
    results = lapses(simulate_policies(8000, 1, force), select.to_frame(index=False).assign(rate=0.1)).results
    factors = results.adjustments.query("driver == 'age' and age_from <= 45 < age_to")["factor"]
    rate = results.proposed_basis.query("issue_age == 35 and duration == 5")["rate"]
    assert rate.tolist() == pytest.approx((0.1 * results.advice.scale * factors).tolist())
    assert rate.item() == pytest.approx(0.1, rel=0.07)


def test_a_select_table_that_has_only_drifted_is_rescaled_to_the_latest_year():
    grids = [{"frame": lives.select_grid(sex), "constants": {"sex": sex}, "per": 1000} for sex in "FM"]
    book = lives.simulate_lives(40_000, 1, lambda year: np.exp(0.06 * (year["calendar"] - 2021).clip(-3)))
    model = analysis.ClusterBins(**DEATHS).fit(book, grids)
    advice = model.results.advice
    assert (advice.advice, advice.scale) == ("rescale", pytest.approx(np.exp(0.06 * 3.5), rel=0.08))
    assert (
        model.report().finding("advice").startswith(f"Rescale the basis by {advice.scale:.2f}, to the latest")
    )


def test_a_select_table_that_the_rate_has_drifted_down_to_is_kept():
    grids = [{"frame": lives.select_grid(sex), "constants": {"sex": sex}, "per": 1000} for sex in "FM"]
    book = lives.simulate_lives(40_000, 1, lambda year: np.exp(0.1 * (2024.5 - year["calendar"]).clip(0, 7)))
    model = analysis.ClusterBins(**DEATHS, materiality=0.15, leave_out="none").fit(book, grids)
    assert model.results.basis.judged_ratio > 1.25
    assert (model.results.advice.advice, len(model.results.adjustments)) == ("keep", 0)
    assert "the latest year’s level is within 15%" in model.report().finding("advice")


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
    model = lapses(simulate_policies(4000, 1, flat(0.15)), basis)
    assert model.results.proposed_basis["rate"].tolist() == pytest.approx([0.15] * 3, rel=0.15)
    assert "no rate, or a false zero, for 33% of the exposure" in model.report().finding("outside")
    assert model.report().finding("advice").startswith("Replace the basis’s rates of zero.")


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


@pytest.mark.parametrize("day", [90, 59], ids=["rounded up", "rounded down"])
def test_a_factor_from_part_way_through_a_year_reaches_the_file(day):
    def force(age, duration, calendar):
        return np.where(calendar > 2019 + day / 365, 0.28, 0.14)

    results = lapses(
        simulate_policies(15_000, 1, force), pd.DataFrame({"duration": [4], "rate": 0.14})
    ).results
    factors, table = results.adjustments.query("driver == 'calendar'"), results.proposed_basis
    level = results.advice.scale
    assert round(2019 + day / 365, 4) in set(factors["calendar_from"])
    assert table["rate"].tolist() == pytest.approx((0.14 * level * factors["factor"]).tolist())


def test_with_no_basis_a_rate_that_has_fallen_is_proposed_at_its_new_level():
    def force(age, duration, calendar):
        return np.where(calendar > 2021, 0.1, 0.25)

    model = lapses(simulate_policies(15_000, 1, force))
    assert model.results.summary["rate"] > 0.16
    assert model.results.proposed_basis["q"].to_numpy() == pytest.approx(1 - np.exp(-0.1), rel=0.12)
    assert "at the latest year’s level" in model.report().finding("found")


def test_with_no_basis_the_slope_by_age_is_fitted_again_beside_the_factors():
    """New policies are on younger lives, so their heavier claims flatten the graduated rate."""
    offices = [Office(seed, 8000, {"new terms": 0.45}) for seed in range(4)]
    proposals = [office.fit(has_basis=False).results.proposed_basis for office in offices]
    errors = [office.error(look_up(table, office.in_force)) for office, table in zip(offices, proposals)]
    assert np.mean(errors) < 12.5


def test_a_few_stray_ages_do_not_stretch_the_picture():
    policies = simulate_policies(15_000, 1, lambda age, duration, calendar: 0.004 * age)
    usual = lapses(policies).report().plot("proposal").data["x"]
    policies.loc[:5, "issue_age"] = [0.5, 1, 7, 101, 108, 112]
    stretched = lapses(policies).report().plot("proposal").data["x"]
    assert usual.min() <= stretched.min() and stretched.max() <= usual.max()


def test_a_table_of_forces_moves_to_the_new_level_too():
    def force(age, duration, calendar):
        return np.where(calendar > 2021, 0.1, 0.2) * np.where((duration > 5) & (duration < 5.05), 50, 1)

    table = lapses(simulate_policies(15_000, 1, force, ceiling=10)).results.proposed_basis
    assert table["rate"].iloc[[0, -1]].tolist() == pytest.approx([0.1, 0.1], rel=0.2)


def test_with_no_basis_a_short_shock_in_one_product_does_not_take_every_policy():
    def force(age, duration, calendar):
        return np.where((duration > 5) & (duration < 5.2), 2.5, 0.1)

    shocked = simulate_policies(1000, 1, force, ceiling=2.5).assign(product="A")
    book = pd.concat([shocked, simulate_policies(9000, 2, flat(0.1)).assign(product="B")])
    table = lapses(book.drop(columns="policy_id"), by="product").results.proposed_basis
    points = pd.DataFrame({"product": ["A", "B"], "duration": 5.1})
    assert look_up(table, points) == pytest.approx([2.5, 0.1], rel=0.25)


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


def test_the_worked_example_is_reshaped_and_its_proposal_is_then_kept(tmp_path):
    lives.write_study(tmp_path)
    summary, study = (
        analysis.binning_report(tmp_path).results.summary,
        (tmp_path / "study.yml").read_text("utf-8"),
    )
    assert (summary["advice"], summary["basis"]["driven_by"]) == ("reshape", ["age"])
    (tmp_path / "_results/binning/proposed_basis.csv").rename(tmp_path / "data/proposed_basis.csv")
    (tmp_path / "study.yml").write_text(study[: study.index("  basis:")] + "  basis: data/proposed_basis.csv")
    assert analysis.binning_report(tmp_path).results.summary["advice"] == "keep"


@pytest.mark.parametrize("basis", [{"duration": [0], "rate": 0.1}, {"age": [0], "q": 0.1}])
def test_lapses_on_anniversaries_make_no_shape_against_a_basis_that_does_not_go_by_policy_year(basis):
    random = np.random.default_rng(0)
    issued = pd.Series(pd.date_range("2012-01-01", "2014-12-31")).sample(6000, replace=True, random_state=0)
    issued = issued[issued.dt.day < 29].reset_index(drop=True)
    years = {"year": issued.dt.year + random.geometric(0.1, len(issued)), "month": issued.dt.month}
    left = pd.to_datetime(years | {"day": issued.dt.day}).where(lambda day: day < "2021")
    policies = pd.DataFrame(
        {"issue_date": issued, "exit_date": left, "issue_age": random.uniform(30, 60, len(left))}
    )
    policies["status"] = np.where(left.isna(), "In force", "Lapsed")
    results = lapses(policies, pd.DataFrame(basis), end="2020-12-31").results
    assert (results.advice.advice, len(results.unusual_periods)) == ("keep", 0)
    assert results.basis.ratio == pytest.approx(1, abs=0.04)


def test_a_select_table_s_factors_go_by_its_own_ages_though_ages_at_issue_are_exact():
    """A life is on average half a year older than the table takes it to be."""

    def force(age, duration, calendar):
        return 0.3 * np.exp(0.1 * (age - 72))

    select = pd.MultiIndex.from_product([range(18, 66), range(8)], names=["issue_age", "duration"])
    policies = simulate_policies(12_000, 1, force)
    first = lapses(policies, select.to_frame(index=False).assign(rate=0.06)).results
    again = lapses(policies, first.proposed_basis).results
    assert "age" in first.proposal.drivers
    assert again.basis.expected == pytest.approx(first.basis.whole("all")["proposed_expected"], rel=1e-6)
