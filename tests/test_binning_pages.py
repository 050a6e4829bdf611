"""What the binning report's pages may show, and that their words agree with their pictures."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.bins.columns import blurred
from analysis.exhibits.binning.proposal import by_driver, impact
from analysis.exhibits.binning.shared import band
from analysis.simulate.policies import simulate_policies
from tests.papers import paper_of

pytestmark = pytest.mark.usefixtures("with_few_bins")
FLAT = pd.DataFrame({"duration": [4], "rate": [0.15]})


def report_of(policies, basis=None, **settings):
    return analysis.ClusterBins(claim="Lapsed", **settings).fit(policies, basis).report()


def cells_of(table):
    return {column.label: column.shown() for column in table.columns}


@pytest.fixture(scope="module")
def untidy():
    """One policy has a status of its own and one a channel of its own; one claim dwarfs the rest."""
    book = simulate_policies(900, 4)
    book.loc[0, "status"], book.loc[1, "channel"] = "Disputed by Mr Quill", "Quill and Sons"
    book.loc[book["status"].eq("Lapsed").idxmax(), "amount"] = 3e7
    return report_of(book, FLAT, by="channel", weights="equal", bins=40)


def test_rare_labels_are_on_no_page(untidy):
    words = [paper_of(untidy).words]
    words += [str(cells_of(table)) for table in untidy.tables().values()]
    assert "Quill" in str(untidy.results.other_statuses) + str(untidy.results.by_levels)
    assert "Quill" not in str(words)
    assert "In force and rarer ones" in paper_of(untidy)


def test_two_features_in_one_year_quote_that_year_s_rate_alike():
    shown = report_of(simulate_policies(5000, 0), bins=4, weights="equal").view.results
    assert shown.features["claims"].max() > 5 * shown.features["claims"].min()
    year = shown.years.set_index("from")["rate"][5]
    assert shown.features["unit_rate"].tolist() == pytest.approx([year, year], abs=0.0011)


def test_a_map_does_not_tell_no_claims_from_a_few(untidy):
    exact = untidy.results
    drawn = untidy.plot("rate-maps").data
    unit = drawn["rate"][drawn["method"].astype(str).str.startswith("Unit")].to_numpy()
    claims = exact.unit_bins["claims"].to_numpy()[exact.rate_map["unit_row"]]
    assert (claims == 0).any() and np.isnan(unit[claims < 11]).all()
    assert not (untidy.plot("claims").data["claims"] == 0).any()


def test_one_life_with_many_policies_is_still_too_few_to_show():
    book = simulate_policies(900, 4).assign(life_id=range(900)).drop(columns="policy_id")
    many = book[book["status"] == "Lapsed"][:1].assign(channel="Private bank")
    others = book[book["status"] != "Lapsed"][:40].assign(channel="Private bank")
    book = pd.concat([book, *[many] * 15, others], ignore_index=True).reset_index(names="policy_id")
    report = report_of(book, FLAT, by="channel", bins=4, weights="equal")
    for name, column in (("by_levels", "level"), ("actual_expected", "label")):
        exact, shown = (each.tables[name].set_index(column) for each in (report.results, report.view.results))
        assert exact.loc["Private bank", "claims"] == 15
        assert np.isnan(shown.loc["Private bank", "claims"])


def test_pictures_draw_no_rate_of_a_small_bin(untidy):
    exact, shown = untidy.results, untidy.view.results
    small = np.flatnonzero(exact.bins["claims"] < 11)
    drawn = untidy.plot("rate-maps").data
    tuned = drawn["rate"][drawn["method"].astype(str).str.startswith("Clusters")].to_numpy()
    over_small = np.isin(exact.rate_map["tuned_row"], small)
    assert over_small.any()
    assert np.isnan(tuned[over_small]).all()
    assert not np.isnan(tuned[~over_small]).any()
    assert exact.profiles["claims"].between(1, 10).any()
    for name in ("profile", "other-profiles", "sensitivity"):
        steps = untidy.plot(name).data
        assert ((steps["claims"] % 5 == 0) | (steps["claims"] == 11)).all()
        assert steps["rate"].to_numpy() == pytest.approx(steps["claims"] / steps["exposure"], rel=0.005)
    assert untidy.plot("cells") is None
    assert shown.claim_points.empty


def test_the_map_does_not_outline_thin_experience():
    results = report_of(simulate_policies(400, 4), bins=2).results
    assert (results.unit_bins["spells"] < 11).any()
    assert results.unit_bins["spells"][results.rate_map["unit_row"]].min() >= 11


def test_a_place_is_shown_only_as_finely_as_many_claims_share_it():
    claims = np.concatenate([np.full(11, 2.9981), np.linspace(5, 6, 101), [8.3137]])
    assert blurred(np.array([2.9981, 5.5163, 8.3137]), claims, 11).tolist() == [2.998, 5.5, 8]


def test_every_edge_of_a_bin_on_the_page_is_shared_by_many_claims():
    book = simulate_policies(900, 4)
    claims = book["exit_duration"][book["status"] == "Lapsed"].to_numpy()
    report = report_of(book, factors="duration", bins=12)
    exact, shown = report.results.bins["duration_to"], report.view.results.bins["duration_to_rounded"]
    assert "duration_to" not in report.view.results.bins
    # At this density, eleven claims take over a fortnight.
    assert np.diff(np.sort(claims)[::10]).min() > 0.02
    assert shown.to_numpy() * 20 == pytest.approx((shown * 20).round())
    assert shown.to_numpy() == pytest.approx(exact, abs=0.25)


def test_bins_beyond_the_bulk_of_the_book_have_labels_of_their_own():
    random = np.random.default_rng(0)
    durations = np.append(random.exponential(0.2, 100_000).clip(max=2), random.uniform(5, 15, 90))
    book = pd.DataFrame({"exit_duration": durations})
    book["status"] = np.where((durations > 2) | (random.random(len(book)) < 0.002), "Lapsed", "In force")
    places = cells_of(report_of(book, factors="duration", bins=8).make("tbl", "bins"))["Where"]
    assert len(set(places)) == 8
    assert places[-1].endswith("and over")


def test_thin_years_are_pooled_rather_than_withheld():
    book = simulate_policies(1500, 2)
    book.loc[:24, ["exit_duration", "status"]] = [(7.5 + at % 5, "Lapsed") for at in range(25)]
    years = cells_of(report_of(book, bins=3).make("tbl", "years"))
    assert years["Duration"][-1].endswith("and over")
    assert len(years["Duration"]) < 7
    assert "*" not in years["Claims"]


def test_the_counts_of_bins_in_the_text_are_those_of_the_picture(untidy):
    assert list(untidy.plot("sensitivity").data["kind"].cat.categories) == ["20 bins", "40 bins", "80 bins"]
    assert "The study sets 40 bins" in paper_of(untidy)
    assert "20, 40 and 80 bins" in paper_of(untidy)


def test_a_feature_is_marked_where_the_text_puts_it():
    book = simulate_policies(6000, 1, lambda a, d, c: 0.1 + 0.5 * (abs(d - 5.3) < 0.1), ceiling=0.6)
    report = report_of(book, FLAT.assign(rate=0.1), bins=20)
    layers = [layer.geom.data for layer in report.plot("profile").layers]
    marks = next(data for data in layers if data is not None and "name" in data)
    assert marks[["name", "x"]].to_numpy().tolist() == [["Spike", pytest.approx(5.3, abs=0.03)]]
    band = report.results.actual_expected.query("view == 'duration'").nlargest(1, "ratio").iloc[0]
    assert band[["from", "to", "ratio"]].tolist() == pytest.approx([5.2, 5.4, 6], rel=0.1)
    assert band["misfit"]
    assert "Find the cause of the spike at duration 5." in report.finding("advice")


def test_the_limits_follow_the_data(untidy):
    bare = report_of(simulate_policies(600, 1).drop(columns=["issue_date", "amount"]), bins=2)
    assert "The data has no dates" in paper_of(bare)
    assert "no amounts" in paper_of(bare)
    assert "No month looks incomplete" in paper_of(untidy)
    assert "no amounts" not in paper_of(untidy)


def test_durations_keep_their_own_labels_beside_a_panel_of_sizes():
    book = simulate_policies(5000, 1, lambda a, d, c: np.where(d > 5.5, 0.3, 0.1), ceiling=0.3)
    is_large = book["amount"] > book["amount"].median()
    book.loc[is_large & (book.index % 3 > 0), "status"] = "In force"
    plot = report_of(book, FLAT, bins=4, weights="equal").plot("ratio-bins")
    label = plot.scales.get_scales("x").labels
    middles = plot.data.groupby("panel", observed=True)["x"].median()
    assert label([4.5, 5.0]) == ["4.5", "5"] and 4 < middles["Duration (years)"] < 7
    assert 10_000 <= int(label([middles["Size"]])[0].replace("k", "000")) <= 50_000


def test_an_exact_report_withholds_nothing():
    paper = paper_of(report_of(simulate_policies(400, 4), factors="duration", bins=4, min_cell=0))
    assert {"claims", "cells", "rate-maps"} <= set(paper.plots)
    assert not any(plot.labels.caption for plot in paper.plots.values())
    assert not any(table.full_note().endswith("too few people.") for table in paper.tables.values())


@pytest.mark.parametrize(
    ("direction", "low", "high", "words"),
    [
        ("age", -np.inf, 30, "under 30"),
        ("duration", 5.25, np.inf, "5.25 and over"),
        ("calendar", 2020, 2023, "2020 to 2022"),
        ("calendar", 2020.25, 2020.5, "April 2020 to June 2020"),
        ("issue_year", -np.inf, 2019, "before 2019"),
        ("size", 0, 12_550, "under 12,550"),
        ("size", 500_000, 2.5e6, "500,000 to 2.5 million"),
    ],
)
def test_a_band_is_named_by_what_it_holds(untidy, direction, low, high, words):
    assert band(untidy.view, direction, low, high) == words


@pytest.mark.parametrize(
    ("amount", "words"),
    [(6_204_000, "6.20 million"), (2e6, "2 million"), (15.04e6, "15 million"), (4.5, "4.50")],
)
def test_money_keeps_a_last_figure_of_zero_after_the_point(untidy, amount, words):
    assert untidy.view.money(amount) == words


def test_a_years_claims_go_from_the_current_basis_to_the_proposed():
    report = report_of(simulate_policies(900, 4), FLAT.assign(rate=0.08), bins=2, weights="equal")
    year = report.view.results.proposed_impact.iloc[0]
    assert year["proposed_claims"] > 1.5 * year["current_claims"]
    current, proposed = year[["current_amount", "proposed_amount"]] / 1e6
    assert f"amount from {current:.2f} million to {proposed:.2f} million (+" in report.finding("advice")


def test_a_long_label_with_no_spaces_keeps_its_start_in_a_picture():
    book = simulate_policies(600, 1).replace({"Direct": "DIRECT_TO_CONSUMER_ONLINE_ONLY"})
    plot = report_of(book, FLAT, by="channel", bins=2, weights="equal").plot("actual-expected")
    assert "DIRECT_TO_CONSUME…" in plot.scales.get_scales("x").labels(plot.data["row"].unique())


def test_page_one_claims_no_more_of_a_factor_than_that_it_is_weighted():
    book = simulate_policies(3000, 1, lambda a, d, c: np.where(d > 5.5, 0.3, 0.1), ceiling=0.3)
    report = report_of(book, FLAT, bins=2, weights="equal")
    assert report.results.advice.advice == "reshape"
    assert report.finding("certainty").endswith("%. Each factor is weighted by its credibility.")


def test_a_table_by_years_is_whole_on_the_page_or_left_to_the_workbook(untidy):
    book = simulate_policies(3000, 4).assign(office=[f"Office {at % 12}" for at in range(3000)])
    many = report_of(book, by="office", bins=2, weights="equal")
    assert len(many.tables()["by-years"]) > many.tables()["by-years"].page_rows
    assert many.table("by-years") and many.table("by-years", in_part=False) is None
    assert "by-years" in paper_of(untidy).tables and "by-years" not in paper_of(many).tables


def test_equal_factors_are_not_said_to_run_from_one_to_the_other(untidy):
    rows = pd.DataFrame({"driver": "channel", "channel_level": ["A", "B"], "factor": 0.56})
    (said,) = by_driver(replace(untidy.results.proposal, adjustments=rows), untidy.view)
    assert said.body == "The factor is 0.56 (channel A and channel B)."


def test_a_year_unlike_the_study_is_explained_by_a_list_of_the_drivers(untidy):
    year = pd.DataFrame({"policies": [500], "current_claims": 50.0, "proposed_claims": 150.0})
    drivers = ["duration", "calendar", "age"]
    proposal = replace(untidy.results.proposal, action="reshape", drivers=drivers, proposed_impact=year)
    assert impact(proposal, untidy.view).endswith("factors go by duration, calendar year and age.")
