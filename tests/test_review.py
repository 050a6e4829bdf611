"""The review of a basis: actual against expected, unusual periods, and the advice."""

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.binning.actual_expected import _with_amount_ratios, mark_misfits
from analysis.binning.advice import advise
from analysis.binning.basis import _slopes_by_size
from analysis.binning.unusual import Series, drift, find_patterns, latest_fall
from benchmarks.advice import review
from benchmarks.review_books import KINDS, Book, force_of_death, lapses, lives, pandemic, steeper


@pytest.mark.parametrize(
    ("shape_fits", "ratio", "lower", "upper", "advice", "scale"),
    [
        (True, 1.00, 0.97, 1.03, "keep", 1),
        (True, 1.20, 0.95, 1.50, "keep", 1),
        (True, 0.80, 0.60, 1.02, "keep", 1),
        (True, 1.04, 1.03, 1.05, "keep", 1),
        (True, 0.96, 0.95, 0.97, "keep", 1),
        (True, 1.06, 1.01, 1.11, "rescale", 1.06),
        (True, 0.90, 0.85, 0.95, "rescale", 0.9),
        (False, 1.00, 0.97, 1.03, "reshape", 1),
        (False, 1.20, 1.10, 1.30, "reshape", 1.2),
    ],
)
def test_the_advice_follows_from_the_verdicts(shape_fits, ratio, lower, upper, advice, scale):
    given = advise(shape_fits, ratio, lower, upper)
    assert (given.advice, given.scale) == (advice, scale)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_book_gets_its_advice(kind):
    right, simulate = KINDS[kind]
    assert review(simulate(0)).advice.advice == right


def by_hand(measure):
    """Ten policies for a year: six claim after three months, for 100 each; four stay, for 400 each."""
    policies = pd.DataFrame({"exit_duration": [0.25] * 6 + [1] * 4, "amount": [100] * 6 + [400] * 4})
    policies["status"] = ["Lapsed"] * 6 + ["In force"] * 4
    basis = pd.DataFrame({"duration": [0], measure: 0.5})
    return review(Book(policies, basis, {"claim": "Lapsed", "factors": ["duration"]})).fit


def test_q_meets_initial_exposure_and_a_rate_meets_central():
    q, rate = by_hand("q"), by_hand("rate")
    assert (q.expected, rate.expected) == pytest.approx((0.5 * 10, 0.5 * 5.5))
    assert (q.amount_ratio, rate.amount_ratio) == pytest.approx((600 / 1100, 600 / 875))


def test_an_interval_is_poisson_for_a_rate_and_narrower_for_a_high_q():
    # The exact limits are 2.202 and 13.059 for six claims, and 6.201 and 20.962 for twelve.
    q, rate = by_hand("q"), by_hand("rate")
    assert (rate.lower, rate.upper) == pytest.approx((2.202 / 2.75, 13.059 / 2.75), rel=1e-3)
    assert (q.lower, q.upper) == pytest.approx((6.201 / 10, 20.962 / 10), rel=1e-3)


@pytest.mark.parametrize(("claims", "spread"), [(20, 1.0), (100, 1.5), (1000, 1.2), (50, 2.0)])
def test_intervals_by_amount_cover_the_truth_when_sizes_are_skewed(claims, spread):
    random = np.random.default_rng(0)
    amount, q = random.lognormal(11, spread, 20_000), claims / 20_000
    paid = [amount[random.random(len(amount)) < 1.2 * q] for _ in range(1000)]
    rows = pd.DataFrame({"claim_amount": map(np.sum, paid), "claim_squares": [each @ each for each in paid]})
    rows = _with_amount_ratios(
        rows.assign(expected_amount=q * amount.sum(), amount_variance=q * amount @ amount)
    )
    assert ((rows["amount_lower"] < 1.2) & (rows["amount_upper"] > 1.2)).mean() >= 0.94
    # Not by being vague: it is under a third wider than the spread of the ratio itself calls for.
    spread_of_ratio = np.sqrt(1.2 * amount @ amount / q) / amount.sum()
    assert (rows["amount_upper"] - rows["amount_lower"]).median() < 4 / 3 * 2 * 1.96 * spread_of_ratio


@pytest.mark.parametrize(
    ("claims", "expected", "misses"),
    [
        (1300, 1000, True),
        (700, 1000, True),
        # Within chance; beyond it but near the level; and far from it with next to nothing at stake.
        (520, 480, False),
        (53_000, 50_000, False),
        (40, 10, False),
    ],
)
def test_a_band_misses_only_if_it_is_far_off_beyond_chance_and_matters(claims, expected, misses):
    # The other bands are all 20% heavy, which is a matter of level.
    table = pd.DataFrame({"claims": [1.2 * claims, *[12_000] * 4], "expected": [expected, *[10_000] * 4]})
    assert mark_misfits(table)["misfit"].tolist() == [misses, *[False] * 4]


def test_a_table_of_many_cells_has_no_miss_by_chance():
    random = np.random.default_rng(0)
    tables = (pd.DataFrame({"claims": random.poisson(25, 50), "expected": 25.0}) for _ in range(200))
    assert sum(mark_misfits(table)["misfit"].any() for table in tables) <= 2


def test_a_gentle_slope_is_found_as_a_whole_though_no_band_misses():
    found = review(lives(0, 80_000, lambda life: np.interp(life["age"], [55, 90], [0.87, 1.1])))
    tables = found.fit.actual_expected, found.fit.basis_cells, found.fit.basis_bands
    assert not any(table["misfit"].any() for table in tables)
    assert (found.advice.advice, found.fit.driven_by) == ("reshape", ["age"])


@pytest.mark.parametrize(("ratios", "slopes"), [((0.94, 1.0, 1.08), True), ((1.2, 1.2, 1.2), False)])
def test_a_slope_by_size_counts_though_no_one_band_misses(ratios, slopes):
    bands = pd.DataFrame({"expected": 5000.0, "variance": 5000.0, "claims": 5000 * np.array(ratios)})
    bands["expected_amount"] = bands["expected"] * [1e4, 1e5, 1e6]
    assert not mark_misfits(bands)["misfit"].any()
    assert _slopes_by_size(bands) is slopes


def monthly(effect, months=84, claims=100, seed=0):
    expected, month = np.full(months, float(claims)), np.arange(months)
    return Series(np.random.default_rng(seed).poisson(expected * effect(month)).astype(float), expected)


@pytest.mark.parametrize(
    ("effect", "found", "recent"),
    [
        (lambda m: 1, [], 1),
        (lambda m: m < 82, [("late", 82, 84)], 1),
        (lambda m: 1 + ((m >= 30) & (m < 36)), [("one-off", 30, 36)], 1),
        (
            lambda m: (1 + (m == 20) + (m == 50)) * (m < 83),
            [("one-off", 20, 21), ("one-off", 50, 51), ("late", 83, 84)],
            1,
        ),
        (lambda m: 1 + 0.25 * np.cos(m * np.pi / 6), [], 1),
        (lambda m: 1 + 2 * (m % 12 == 0), [], 1),
        (lambda m: 1 + 0.4 * (m >= 66), [], 1.4 / (1 + 0.4 * 18 / 84)),
        (lambda m: 1 - 0.3 * (m >= 72), [], 0.7 / (1 - 0.3 / 7)),
        (lambda m: 0.96 ** (m / 12), [], 0.96**3),
    ],
    ids=[
        "flat",
        "cut off",
        "one-off",
        "all three",
        "winters",
        "Januaries",
        "step up",
        "step down",
        "improving",
    ],
)
def test_what_passes_is_told_from_what_recurs_or_lasts(effect, found, recent):
    series = monthly(effect, claims=400)
    patterns = find_patterns(series)
    assert [(each.kind, each.first, each.last) for each in patterns] == found
    for each in patterns:
        series = series.without(slice(each.first, each.last))
    assert drift(series) == pytest.approx(recent, abs=0.03)


@pytest.mark.parametrize(
    ("effect", "claims", "fall"),
    [
        (lambda m: 0.7 ** (m / 12), 10_000, 0.3),
        (lambda m: 1 - 0.4 * (m >= 72), 1000, 0.4),
        (lambda m: 0.96 ** (m / 12), 10_000, 0),
        (lambda m: 1 - 0.4 * (m >= 40), 1000, 0),
        (lambda m: 1 + 0.4 * (m >= 72), 1000, 0),
        (lambda m: 1 - 0.3 * (m >= 72), 2, 0),
    ],
    ids=["steep", "recent step", "gentle", "old step", "rise", "too few claims"],
)
def test_only_a_steep_fall_in_the_last_year_counts(effect, claims, fall):
    assert latest_fall(monthly(effect, claims=claims)) == pytest.approx(fall, abs=0.03)


@pytest.mark.parametrize("has_basis", [True, False])
@pytest.mark.parametrize(
    ("troubles", "in_doubt"),
    [
        ({"delay_days": 700}, True),
        ({"times": lambda life: 0.75 ** (life["date"] - 2020).clip(0)}, True),
        ({"times": lambda life: 0.96 ** (life["date"] - 2017)}, False),
    ],
    ids=["long delay", "steep fall", "improvement"],
)
def test_a_fall_that_could_be_a_delay_is_not_to_be_adopted_yet(troubles, in_doubt, has_basis):
    book = lives(0, **troubles)
    model = analysis.ClusterBins(**book.settings, bins=2, weights="equal")
    report = model.fit(book.policies, book.basis if has_basis else None).report()
    assert model.results.periods.drift < 0.95
    for part in ("advice", "in-brief"):
        assert ("do not adopt it until you know" in report.finding(part)) is in_doubt


def test_claims_that_outlast_the_exposure_are_set_apart_but_a_run_off_is_not():
    level = monthly(lambda m: 1)
    dwindling = np.where(np.arange(84) < 81, 1, 0.01)
    (found,) = find_patterns(Series(level.claims, level.expected * dwindling))
    assert (found.kind, found.first, found.last) == ("unexposed", 81, 84)
    assert find_patterns(Series(np.round(level.claims * dwindling), level.expected * dwindling)) == []


def test_a_stair_between_two_levels_is_no_one_off():
    assert find_patterns(monthly(lambda m: np.select([m < 30, m < 42], [2, 1.4], 1), claims=1000)) == []


def test_four_high_years_are_an_earlier_level_and_not_two_one_offs():
    def level(month):
        return np.select([month < 6, month < 28, month < 52], [1, 2.4, 1.7], 1)

    assert find_patterns(monthly(level, months=180, claims=200)) == []


def test_level_books_seldom_have_an_unusual_period():
    assert sum(bool(find_patterns(monthly(lambda m: 1, seed=seed))) for seed in range(60)) <= 3


def test_the_months_kept_after_a_long_delay_are_nearly_complete():
    (late,) = find_patterns(monthly(lambda m: 1 - np.exp((m - 83.5) / 3), claims=1000))
    # The delay leaves 5% unknown after nine months.
    assert late.kind == "late"
    assert 7 <= late.last - late.first <= 11


@pytest.fixture(scope="module")
def troubled():
    """A true basis, with a pandemic and late reports."""
    book = lives(3, 40_000, pandemic, delay_days=90)
    return book, analysis.ClusterBins(**book.settings, bins=8).fit(book.policies, book.basis)


def test_unusual_periods_are_shown_and_kept_out_of_the_advice(troubled):
    results, report = troubled[1].results, troubled[1].report()
    summary = results.summary
    assert (summary["advice"], summary["scale"]) == ("keep", 1)
    assert 3 <= summary["incomplete_months"] <= 12
    assert summary["basis"]["judged_ratio"] == pytest.approx(1, abs=0.035)
    assert summary["basis"]["ratio"] > summary["basis"]["judged_ratio"] + 0.02
    assert "April 2020 to March 2021 was a one-off" in report.finding("found")
    assert "They include the spike at " in report.finding("found")
    assert "Counting the periods left out, they would be 10" in report.finding("found")
    assert "Keep the basis as it is" in report.finding("advice")
    dated = results.features.query("factor == 'calendar'")
    assert dated[["direction", "in_basis"]].to_numpy().tolist() == [["high", False]]


def test_late_reports_do_not_drag_down_the_graduated_rate(troubled):
    points = pd.DataFrame({"age": 75.5, "duration": 5, "sex": "M", "calendar": [2023, 2024.95]})
    assert troubled[1].predict(points)["graduated"].tolist() == pytest.approx(
        [float(force_of_death(75.5, True))] * 2, rel=0.1
    )


def test_every_view_adds_up_to_the_experience_that_it_judges(troubled):
    book, model = troubled
    sums = model.results.actual_expected.groupby("view")[
        ["claims", "expected", "claim_amount", "expected_amount"]
    ].sum()
    deaths = book.policies[book.policies["status"] == "Died"]
    assert sums.loc["all", ["claims", "claim_amount"]].tolist() == pytest.approx(
        [len(deaths), deaths["amount"].sum()]
    )
    assert sums.loc["calendar"].tolist() == pytest.approx(sums.loc["all"].tolist())
    for view in ("age", "duration", "size", "sex", "smoker"):
        assert sums.loc[view].tolist() == pytest.approx(sums.loc["judged"].tolist())
    apart = model.results.unusual_periods[["claims", "expected"]].sum()
    assert (sums.loc["all"] - sums.loc["judged"])[apart.index].tolist() == pytest.approx(
        apart.tolist(), rel=1e-4
    )


def test_the_actuary_can_decide_what_is_left_out():
    book = lives(3, 40_000, lambda life: 1 + (abs(life["date"] - 2020.5) < 0.5))
    everything, stated = review(book, leave_out=[]), review(book, leave_out=[2020, 2023])
    assert (everything.left_out, everything.advice.advice) == ([], "rescale")
    assert stated.left_out == [(2020, 2021), (2023, 2024)]
    assert stated.fit.judged_ratio == pytest.approx(1, abs=0.05)
    died = book.policies["exit_date"][book.policies["status"] == "Died"]
    assert stated.fit.whole("judged")["claims"] == (~died.dt.year.isin([2020, 2023])).sum()


def test_experience_outside_the_basis_and_the_exit_day_are_on_page_one():
    book = lapses(2, 6000)
    report = (
        analysis.ClusterBins(**book.settings, bins=4)
        .fit(book.policies, book.basis.query("duration >= 2"))
        .report()
    )
    exposure = report.results.years["exposure"]
    assert f"no rate for {exposure[:2].sum() / exposure.sum():.0%} of the exposure" in report.finding(
        "advice"
    )
    assert "A claim on a due date counts in the period just ended" in report.finding("certainty")
    assert report.table("basis-bins") is None


def test_expert_bands_never_cut_the_year_of_a_q():
    rows = review(lapses(2, 6000), expert={"duration": [0, 4.9, 10], "age": [30, 42.5]}).fit.actual_expected
    edges = rows[rows["kind"] == "expert"].groupby("view")["from"].agg(list)
    assert (edges["duration"], edges["age"]) == ([0, 5, 10], [25, 30, 42.5])


def test_the_advice_names_the_factor_at_fault_and_not_its_echo():
    book = lives(0, 100_000, steeper)
    report = analysis.ClusterBins(**book.settings, bins=4).fit(book.policies, book.basis).report()
    assert report.results.basis.missed_in == ["age", "duration"]
    assert "Reshape the basis by age." in report.finding("advice")
    assert "By age, the ratio is 7" in report.finding("found")
