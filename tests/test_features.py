"""Which features are listed, which are not, and what is said of them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.experience.graduation.reading import _holm
from benchmarks.forces import ARTICLE, FEATURES, Shape, between, features_listed, graduated, joined

pytestmark = pytest.mark.usefixtures("one_thread", "with_few_bins")


def report_of(spells, groups=None, **settings):
    issued = pd.Timestamp("2000-01-01") + pd.to_timedelta(
        ((spells.origin["calendar"] - 2000) * 365.25).round(), "D"
    )
    columns = {"issue_date": issued, "issue_age": spells.origin["age"], "entry_duration": spells.start}
    columns |= {"exit_duration": spells.stop, "status": np.where(spells.claim, "Lapsed", "In force")}
    policies = pd.DataFrame(columns).join(pd.DataFrame() if groups is None else groups)
    settings |= {"claim": "Lapsed", "bins": 8, "weights": {"age": 0, "duration": 1}}
    return analysis.ClusterBins(**settings).fit(policies).report()


@pytest.mark.parametrize("name", [name for name in FEATURES if "100,000" not in name])
def test_what_is_there_is_listed_and_no_more(name):
    assert features_listed(name, 500)["exactly right"]


def test_a_test_that_clearly_held_does_not_count_against_the_others():
    assert _holm([0.03, 1e-9, 0.02]) == pytest.approx([0.04, 3e-9, 0.04])


def test_a_p_value_allows_for_both_halves_and_all_three_factors(monkeypatch):
    monkeypatch.setattr("analysis.experience.graduation.reading.ndtr", lambda z: 0.001)
    (step,) = graduated(FEATURES["A step at duration 5.5"].simulate(0)).steps.itertuples()
    assert step.chance == pytest.approx(0.006)


def bump(duration):
    return 0.15 * between(duration, 5.15, 5.45)


def test_a_spike_that_only_the_finding_half_has_is_not_listed():
    spiked, flat = (
        Shape(lambda a, d, c: 0.15 + 3 * bump(d), 0.6).simulate(0),
        FEATURES["Flat rate"].simulate(0),
    )
    for searching in (0, 1):
        here = spiked.folds(2, 0) == searching
        spells = replace(
            spiked,
            stop=np.where(here, spiked.stop, flat.stop),
            claim=np.where(here, spiked.claim, flat.claim),
        )
        graduation = graduated(spells)
        assert graduation.candidates["verdict"].tolist() == ["Not confirmed on other lives"]
        assert graduation.features.empty


def test_a_feature_is_measured_against_the_rate_without_it():
    spells = Shape(lambda a, d, c: 0.15 + bump(d), policies=40_000).simulate(0)
    (feature,) = graduated(spells).features.itertuples()
    low, high = feature.duration_from, feature.duration_to
    assert (low, high) == pytest.approx((5.15, 5.45), abs=0.015)
    assert feature.claims == between(spells.claims.stop, low, high).sum()
    assert feature.exposure == pytest.approx((spells.stop.clip(low, high) - low).sum())
    assert feature.unit_claims == between(spells.claims.stop, 5, 6).sum()
    assert (feature.surrounding_rate, feature.claims / feature.exposure) == pytest.approx(
        (0.15, 0.3), rel=0.05
    )
    assert feature.excess_claims == pytest.approx(
        feature.claims - feature.surrounding_rate * feature.exposure
    )
    assert (feature.segment, feature.recurs) == ("", False)


def test_a_spike_among_the_young_alone_gets_an_age_range():
    spells = Shape(lambda a, d, c: 0.15 + bump(d) * (a < 40), policies=40_000).simulate(0)
    (feature,) = graduated(spells).features.itertuples()
    assert (feature.factor, feature.age_to) == ("duration", pytest.approx(40, abs=1.5))


def test_a_spike_that_stopped_gets_its_dates():
    spells = Shape(lambda a, d, c: 0.15 + bump(d) * (c < 2020.5), policies=40_000).simulate(0)
    (feature,) = graduated(spells).features.itertuples()
    assert feature.factor == "duration"
    assert feature.calendar_to == pytest.approx(2020.5, abs=0.3)


def test_an_epidemic_among_the_old_is_a_spike_in_time_and_no_step_in_age():
    shape = Shape(lambda a, d, c: 0.1 + 2 * between(c, 2020.25, 2020.5) * (a > 55), 2.1, 8000)
    graduation = graduated(shape.simulate(0))
    (feature,) = graduation.features.itertuples()
    assert (feature.factor, feature.age_from) == ("calendar", pytest.approx(55, abs=0.5))
    assert graduation.steps.empty


def test_a_step_is_called_a_step():
    report = report_of(FEATURES["A step at duration 5.5"].simulate(0))
    (step,) = report.results.steps.itertuples()
    assert (step.factor, step.at, step.ratio) == (
        "duration",
        pytest.approx(5.5, abs=0.05),
        pytest.approx(2, rel=0.15),
    )
    assert "No spike or dip holds up. The rate steps up by" in report.finding("features")
    assert "at duration 5." in report.finding("features")


def test_the_plain_between_two_spikes_is_no_dip():
    twin = Shape(lambda a, d, c: 0.1 + 0.3 * (between(d, 5, 5.25) | between(d, 5.75, 6)), 0.4)
    assert graduated(twin.simulate(0)).features["direction"].tolist() == ["high", "high"]


def test_a_shock_in_a_small_product_is_found_and_named():
    shocked = FEATURES["Lapses that level off before a shock, 20,000 policies"]
    plain = replace(shocked, force=lambda a, d, c: shocked.force(a, np.minimum(d, 8), c), policies=9700)
    spells, groups = joined(
        {"T10": replace(shocked, policies=300).simulate(0), "T20": plain.simulate(1)}, "product"
    )
    report = report_of(spells, groups, by="product")
    (feature,) = report.results.features.itertuples()
    assert (feature.direction, feature.segment, feature.duration_from) == ("high", "product: T10", 9)
    assert "(product: T10)" in report.finding("found")


def test_a_one_month_event_is_found_unasked_and_is_not_said_to_last():
    event = Shape(lambda a, d, c: 0.1 + 0.4 * between(c, 2020.25, 2020 + 4 / 12), 0.5, 8000)
    report = report_of(event.simulate(0))
    assert "April 2020 was a one-off" in report.finding("found")
    assert "April 2020" in report.make("tbl", "features").columns[0].shown()


def test_lapses_on_anniversaries_are_one_recurring_pattern():
    spells = Shape(lambda a, d, c: 0.08 + 0 * a, 0.08, 15_000, durations=(0, 15)).simulate(0)
    annual = np.random.default_rng(1).random(len(spells)) < 0.4
    for others in (spells.stop, np.ceil(spells.stop * 12) / 12):
        found = graduated(replace(spells, stop=np.where(annual, np.ceil(spells.stop), others))).features
        assert found[["direction", "recurs"]].to_numpy().tolist() == [["high", True]]
        assert found["recurs_to"][0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("high", "words"),
    [
        (lambda d, c: between(c % 1, 2 / 12, 3 / 12), "March of each year"),
        (lambda d, c: between(d % 1, 3 / 12, 6 / 12), "Months 4 to 6 of each policy year"),
    ],
)
def test_a_pattern_of_whole_months_is_named_by_those_months(high, words):
    spells = Shape(lambda a, d, c: 0.1 + 0.2 * high(d, c), 0.31, 15_000, durations=(0, 10)).simulate(0)
    assert report_of(spells).make("tbl", "features").columns[0].shown() == [words]


def test_whole_ages_and_whole_months_make_no_false_features():
    spells = replace(ARTICLE, policies=100_000).simulate(0)
    rounded = replace(
        spells, origin=spells.origin | {"age": spells.origin["age"] // 1}, stop=np.ceil(spells.stop * 12) / 12
    )
    found = graduated(rounded).features
    assert sorted(found["factor"] + " " + found["direction"]) == ["duration high", "duration low"]


def test_a_trend_that_the_crude_rate_reverses_is_net_of_the_other_factor():
    """Age and duration rise together here, and duration's rise outweighs age's fall."""
    shape = Shape(lambda a, d, c: 0.01 * np.exp(0.3 * d - 0.07 * (a - 40)), 0.12, 15_000, (40, 46), (0, 10))
    trends = graduated(shape.simulate(0)).trends.set_index("factor")
    assert trends["shape"][["age", "duration"]].tolist() == ["falls", "rises"]


def test_a_spike_of_few_claims_is_not_drawn_on_the_public_curve():
    spells = Shape(lambda a, d, c: 0.001 + 0 * a, 0.001, 3000).simulate(0)
    few = np.arange(len(spells)) < 9
    spiked = replace(
        spells,
        stop=np.where(few, np.linspace(5.01, 5.02, len(spells)), spells.stop),
        claim=spells.claim | few,
    )
    report = report_of(spiked)
    exact, shown = (r.curves.query("factor == 'duration'") for r in (report.results, report.view.results))
    assert exact["graduated"].max() > 5 * shown["graduated"].max()
