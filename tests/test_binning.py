"""What the binning study finds, and what it must not."""

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.bins.choice import winner
from analysis.bins.tuning import fold_scores
from analysis.simulate.policies import simulate_policies
from analysis.statistics import credibility
from tests.helpers import binning_of, few_bins, refusal


def flat(age, duration, calendar):
    return 0.15 + 0 * age


def basis(*rates, column="rate"):
    return {"basis.csv": pd.DataFrame({"duration": [4, 5, 6], column: rates})}


@pytest.fixture(scope="module")
def article(tmp_path_factory):
    return binning_of(
        tmp_path_factory.mktemp("article"),
        simulate_policies(seed=50),
        basis(0.15, 0.15, 0.15),
        basis="basis.csv",
    )


def test_a_factor_that_does_not_matter_fades_out(article):
    assert article.results.summary["weights"] == {"age": 0, "duration": 1}
    assert (article.results.summary["winner"], article.results.summary["graduation_wins"]) == ("tuned", True)
    assert "A spike at duration" in article.finding("found")
    assert (
        article.results.features.set_index("direction").loc["high", ["duration_from", "duration_to"]] - 5.3
    ).prod() < 0


def test_a_yearly_basis_fits_its_own_cells_and_misses_the_spike(article):
    results = article.results
    years = results.cells.groupby(results.cells["duration"] // 1)[["claims", "expected"]].sum()
    assert years["claims"].to_numpy() == pytest.approx(years["expected"], rel=0.15)
    assert results.ratio_bins.query("view == 'duration'")["ratio"].max() > 1.5
    assert "no longer fits" in article.finding("basis")


def test_on_a_flat_book_the_plain_method_wins_and_the_basis_needs_only_rescaling(tmp_path):
    report = binning_of(
        tmp_path, simulate_policies(seed=1, force=flat), basis(0.1, 0.1, 0.1, column="q"), basis="basis.csv"
    )
    assert report.results.cells.groupby("duration")["expected"].sum().tolist() == pytest.approx(
        (0.1 * report.results.years["initial_exposure"]).tolist()
    )
    assert "The plainer method wins" in report.finding("methods")
    assert "rescale it by 1." in report.finding("advice")
    assert (tmp_path / "_results/binning/features.csv").read_text().count("\n") == 1


@few_bins()
def test_a_smooth_rise_is_a_trend(tmp_path):
    report = binning_of(tmp_path, simulate_policies(seed=2, force=lambda a, d, c: 0.002 * 1.09**a, ceiling=1))
    assert report.results.trends.set_index("factor").loc["age", ["shape", "smooth"]].tolist() == [
        "rises",
        True,
    ]
    assert report.results.features.empty
    assert report.results.summary["weights"]["age"] > 0


@few_bins()
def test_a_factor_that_the_basis_already_fits_is_no_driver(tmp_path):
    book = pd.concat(
        [
            simulate_policies(2500, 1, flat).assign(smoker="N"),
            simulate_policies(2500, 2, lambda a, d, c: 0.3 + 0 * a).assign(smoker="Y"),
        ]
    )
    files = {"basis.csv": "duration,smoker,rate\n0,n,0.15\n0,y,0.3\n"}
    results = binning_of(
        tmp_path,
        book.drop(columns="policy_id"),
        files,
        by=["channel", "smoker", {"amount": [20000]}],
        basis="basis.csv",
        bins=1,
        weights={"age": 0, "duration": 1},
    ).results
    assert not results.proposal.drivers
    assert results.by_levels.query("by == 'smoker'")["relativity"].tolist() == pytest.approx(
        [0.7, 1.4], abs=0.1
    )
    assert results.by_levels.query("by == 'amount'")["level"].tolist() == ["Under 20,000", "20,000 and over"]
    assert results.summary["basis"]["ratio"] == pytest.approx(1, abs=0.06)
    assert results.summary["basis"]["shape_fits"]


@pytest.mark.parametrize("with_ids", [True, False])
@few_bins()
def test_row_order_changes_nothing(tmp_path, with_ids):
    book = simulate_policies(300).drop(columns=[] if with_ids else ["policy_id"])
    first, second = (
        binning_of(tmp_path / str(n), book.sample(frac=1, random_state=n), by="channel").record["results"]
        for n in (1, 2)
    )
    assert first == second


@few_bins()
def test_the_stored_model_gives_each_claim_its_own_bin(tmp_path):
    book = simulate_policies(1500)
    bins = binning_of(tmp_path, book, weights={"age": 0.1, "duration": 1}, bins=17).results.bins
    claims = book[book["status"] == "Lapsed"]
    points = pd.DataFrame(
        {
            "Ref": "007",
            "Age": claims["issue_age"] + claims["exit_duration"],
            "duration": claims["exit_duration"],
        }
    )
    points.to_csv(tmp_path / "points.csv", index=False)
    for given in (points, tmp_path / "points.csv"):
        table = analysis.assign_bins(tmp_path, points=given).table
        assert table.groupby("bin").size().tolist() == bins["claims"].tolist()
        assert table.groupby("bin")["rate"].first().tolist() == bins["rate"].tolist()
        assert (len(bins), set(table["Ref"])) == (17, {"007"})
    assert (
        "outside the experience" in analysis.assign_bins(tmp_path, points=points.assign(duration=30)).notes[0]
    )
    assert "no column age" in refusal(analysis.assign_bins, tmp_path, points=points[["duration"]])


def test_credibility_is_the_square_root_of_claims_over_the_standard(article):
    assert credibility([0, 270.5, 1082, 5000]).tolist() == [0, 0.5, 1, 1]
    bins = article.results.bins
    assert (bins["credibility"] ** 2 * 1082).tolist() == pytest.approx(bins["claims"].tolist())


def test_a_bin_s_probability_is_that_of_a_year_at_its_rate(article):
    bins = article.results.bins
    assert (1 - bins["probability"]).tolist() == pytest.approx(np.exp(-bins["rate"]).tolist())


@few_bins()
def test_a_spike_within_the_year_has_no_say_on_its_q():
    book, table = simulate_policies(seed=50), pd.DataFrame({"duration": [4], "q": [0.14]})
    results = analysis.ClusterBins(claim="Lapsed", factors="duration", bins=20).fit(book, table).results
    assert results.bins["rate"].max() > 1.8 * 0.15
    assert results.summary["advice"] == "keep"
    assert results.features["in_basis"].all()


@pytest.mark.parametrize(
    ("saved", "best"),
    [
        ([0, 50, 60, 100], "tuned"),
        ([0, 95, 60, 100], "expert"),
        ([0, 50, 120, 100], "unit"),
        ([0, 1, 2, 8], "flat"),
    ],
)
def test_a_plainer_method_wins_if_it_is_as_good_to_within_chance(saved, best):
    league = pd.DataFrame({"method": ["flat", "expert", "unit", "tuned"], "deviance_saved": saved})
    assert winner(league.assign(gap_error=[10, 10, 10, 0])) == best


def test_a_fold_is_scored_by_rates_from_the_other_folds():
    # The folds disagree about which bin is high, so neither's rates help the other.
    claims, exposure = np.array([[90, 10], [10, 90]]), np.full((2, 2), 1000)
    assert (fold_scores(claims, exposure) < -100).all()
    assert (fold_scores(np.array([[90, 10], [90, 10]]), exposure) > 50).all()


@few_bins()
def test_predict_gives_the_graduated_rate_of_each_point_s_segment():
    book = pd.concat(
        [
            simulate_policies(2500, 1, flat).assign(smoker="N", amount=5000),
            simulate_policies(2500, 2, lambda a, d, c: 0.3 + 0 * a).assign(smoker="Y", amount=50_000),
        ]
    ).drop(columns="policy_id")
    points = pd.DataFrame(
        {"age": 40, "duration": 5.0, "smoker": ["y", "N", "?"], "amount": [20_000, 100, None]}
    )
    for by in ("smoker", {"amount": [20_000]}):
        model = analysis.ClusterBins(claim="Lapsed", by=by, bins=1, weights={"age": 0, "duration": 1}).fit(
            book
        )
        found = model.assign(points)
        table = found.table
        assert table["graduated"].tolist() == pytest.approx([0.3, 0.15, 0.22], rel=0.1)
        assert (
            (table["graduated_lower"] < table["graduated"]) & (table["graduated"] < table["graduated_upper"])
        ).all()
        assert "take its average" in found.notes[0]
    without_age = model.assign(points[["duration"]])
    assert list(without_age.table) == ["duration", "bin", "rate"]
    assert "have no age" in without_age.notes[0]


@few_bins()
def test_predict_keeps_the_index_of_a_frame():
    model = analysis.ClusterBins(claim="Lapsed", factors="duration", bins=3).fit(simulate_policies(600))
    points = pd.DataFrame({"duration": [4.1, 6.9, 5.5]}).sort_values("duration")
    points["bin"] = model.predict(points)["bin"]
    assert points["bin"].tolist() == [1, 2, 3]


@few_bins()
def test_a_relativity_is_net_of_where_a_level_s_policies_are():
    book = simulate_policies(4000, 3, lambda a, d, c: 0.05 + 0.25 * (a > 45))
    book["band"] = np.where(book["issue_age"] > 40, "Old", "Young")
    results = (
        analysis.ClusterBins(claim="Lapsed", by="band", bins=30, weights={"age": 1, "duration": 0})
        .fit(book)
        .results
    )
    levels = results.by_levels.set_index("level")
    assert levels.loc["Old", "rate"] > 4 * levels.loc["Young", "rate"]
    assert levels["relativity"].tolist() == pytest.approx([1, 1], abs=0.1)
    assert "band" not in results.proposal.drivers
