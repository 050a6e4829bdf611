"""The graduated rate: how close it comes, what it stores, and how it bears odd books."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from analysis.bins import tuning
from analysis.bins.heaps import find_heaps, unheaped
from analysis.experience.graduation.book import Book
from analysis.experience.graduation.graduate import Graduation, held_out
from analysis.experience.graduation.rate_model import Levels, RateModel, SharpTerm
from analysis.store.earlier import upgraded_model
from benchmarks.forces import ARTICLE, FEATURES, RATES, Shape, graduated, joined, typical_error

pytestmark = pytest.mark.usefixtures("one_thread")
LAPSES = Shape(
    lambda a, d, c: 0.08 * np.exp(0.02 * (45 - a)) * (1 + np.exp(-d)), 0.25, 8000, (25, 60), (0, 10)
)


def level(rate, policies=5000):
    return Shape(lambda a, d, c: rate + 0 * a, rate, policies)


def rates(model, points):
    return model.predict(pd.DataFrame(points))["graduated"].to_numpy()


@pytest.fixture(scope="module")
def smokers():
    spells, groups = joined(
        {"No": level(0.1, 9000).simulate(1), "Yes": level(0.2, 3000).simulate(2)}, "smoker"
    )
    return graduated(spells, groups=groups)


@pytest.mark.parametrize(
    ("name", "most"),
    [("Shock lapse", 4), ("Retirement ages", 5), ("Epidemic among the old", 5), ("Strong interaction", 7)],
)
def test_the_rate_is_close_to_the_truth_and_inside_its_interval(name, most):
    shape, errors, covered, widths = RATES[name], [], [], []
    for seed in range(500, 503):
        spells = shape.simulate(seed)
        points, true = shape.moments(spells, 5000)
        fitted = graduated(spells, shape.factors).model.predict(points)
        errors.append(typical_error(true, fitted["graduated"].to_numpy()))
        covered.append(((fitted["graduated_lower"] < true) & (true < fitted["graduated_upper"])).mean())
        widths.append(np.median(fitted["graduated_upper"] / fitted["graduated"]))
    assert np.mean(errors) < most
    assert np.mean(covered) > 0.85
    assert np.mean(widths) < 1 + 2 * most / 100


def test_the_sums_by_row_and_cell_equal_those_of_a_full_design_matrix():
    shape = RATES["Epidemic among the old"]
    graduation = graduated(replace(shape, policies=8000).simulate(0), shape.factors)
    fit = graduation.along[1].fit
    design = fit.cells.design([*graduation.book.penalties, *fit.terms])
    matrix = (design.by_row[:, None] * design.by_cell).reshape(fit.expected.size, -1)
    assert fit.terms
    assert design.information(fit.expected) == pytest.approx(
        matrix.T * fit.expected.ravel() @ matrix, abs=1e-6
    )


def test_a_flat_book_gets_its_crude_rate_and_an_interval_no_narrower_than_poisson():
    spells = level(0.15, 20_000).simulate(3)
    claims, points = spells.claim.sum(), pd.DataFrame({"age": [46.0], "duration": [5.4]})
    (fitted,) = graduated(spells).model.predict(points).itertuples()
    assert fitted.graduated == pytest.approx(claims / (spells.stop - spells.start).sum(), rel=1e-3)
    assert np.log(fitted.graduated_upper / fitted.graduated) / (1.96 / claims**0.5) == pytest.approx(
        1.5, abs=0.5
    )


def test_the_stored_model_is_plain_numbers_and_gives_the_same_rates():
    spells, groups = joined(
        {"A": ARTICLE.simulate(0), "B": FEATURES["A step at duration 5.5"].simulate(1)}, "plan"
    )
    model = graduated(spells, groups=groups).model
    points = ARTICLE.moments(spells, 500)[0].assign(plan=["A", "B"] * 250)
    stored = RateModel.from_json(json.loads(json.dumps(model.to_json(), allow_nan=False)))
    assert len(model.terms) >= 3
    pd.testing.assert_frame_equal(stored.predict(points), model.predict(points))


def test_a_bell_and_a_decay_of_format_2_keep_their_outlines():
    shapes = [["bell", 5.0, 0.4, 3.0], ["decay", 2.0, 0.5, 3.0]]
    terms = [{"factor": "duration", "scope": {}, "shape": s, "rivals": [], "price": 1.0} for s in shapes]
    upgraded = upgraded_model("binning", {"graduation": {"terms": terms}}, 2)["graduation"]["terms"]
    bell, decay = (TypeAdapter(SharpTerm).validate_python(term) for term in upgraded)
    at = np.linspace(2.1, 6, 9)
    assert 3 ** bell.along("duration", at) == pytest.approx(1 + 2 * np.exp(-(((at - 5) / 0.4) ** 2)))
    assert 3 ** decay.along("duration", at) == pytest.approx(1 + 2 * np.exp(-(at - 2) / 0.5))


def test_a_by_factor_has_its_own_rates_and_is_averaged_where_it_is_not_given(smokers):
    points = pd.DataFrame({"age": 45.0, "duration": 4.1, "smoker": ["No", "Yes"]})
    no, yes = rates(smokers.model, points)
    assert (no, yes) == pytest.approx((0.1, 0.2), rel=0.08)
    assert rates(smokers.model, points.drop(columns="smoker")) == pytest.approx(
        0.75 * no + 0.25 * yes, rel=0.01
    )
    mixed = rates(smokers.model, points.assign(smoker=["Maybe", "Yes"]))
    assert mixed == pytest.approx([0.75 * no + 0.25 * yes, yes], rel=0.01)


def test_among_many_by_factors_one_with_many_levels_gets_relativities_and_noise_gets_none():
    true = np.linspace(0.08, 0.24, 16)
    spells, groups = joined({f"R{n}": level(rate, 2000).simulate(n) for n, rate in enumerate(true)}, "region")
    random = np.random.default_rng(99)
    noise = {f"noise{n}": pd.Categorical(random.choice(list("abcde"), len(spells))) for n in range(19)}
    model = graduated(spells, groups=groups.assign(**noise)).model
    points = pd.DataFrame({"age": 45.0, "duration": 5.0, "region": [f"R{n}" for n in range(16)]})
    assert rates(model, points) == pytest.approx(true, rel=0.13)
    # A region has about 700 claims, and the doubt of its own relativity.
    assert (model.predict(points).eval("graduated_upper / graduated") > 1.05).all()
    assert [name for name, each in model.by.items() if set(each.relativities) != {1}] == ["region"]


def test_a_life_with_two_policies_counts_once():
    spells, points = level(0.15).simulate(0), pd.DataFrame({"duration": [4.5, 6.5]})
    twice, ranges = spells.take(np.arange(len(spells)).repeat(2)), {"duration": (4.0, 7.0)}
    groups = pd.DataFrame(index=range(len(twice)))
    book = Book(twice, find_heaps(twice), groups, ranges, np.full(len(twice), 0.5), 0, 11)
    once = graduated(spells, ("duration",)).model.predict(points)
    pd.testing.assert_frame_equal(Graduation(book, 0.05).model.predict(points), once, rtol=1e-3)


def test_a_rate_that_goes_by_month_of_issue_is_followed():
    by_month = np.random.default_rng(0).lognormal(0, 0.5, 12 * 7).clip(max=3)

    def force(age, duration, calendar):
        return 0.08 * by_month[((calendar - duration - 2012) * 12 + 0.1).astype(int)]

    shape = Shape(force, 0.25, 20_000, durations=(0, 6))
    spells = shape.simulate(0)
    points, true = shape.moments(spells, 5000)
    model = RateModel.from_json(json.loads(json.dumps(graduated(spells).model.to_json())))
    assert typical_error(true, rates(model, points)) < typical_error(true, 0 * true + true.mean()) / 3
    assert graduated(RATES["Shock lapse"].simulate(1)).model.vintages is None
    # A study's own factor may have that name too.
    own = replace(model, by={"vintage": Levels(["Old"], [0], [2.0], [0.0])})
    assert rates(own, points.assign(vintage="Old")) == pytest.approx(2 * rates(model, points))


def test_no_fold_is_scored_by_a_fit_that_saw_it():
    """Only the first fold has a trend, so a fit to the others has nothing to offer it."""
    rising, flat = FEATURES["Rising 9% a year of age"].simulate(0), level(0.1, 20_000).simulate(1)
    spells, _ = joined({"rising": rising, "flat": flat}, "part")
    fold = np.where(np.arange(len(spells)) < len(rising), 0, 1 + np.arange(len(spells)) % 2)
    graduation = graduated(spells)
    assert held_out(graduation, spells, fold, 3)[0] < 100
    assert held_out(graduation, spells, np.arange(len(spells)) % 3, 3).sum() > 200


def one_moment(spells):
    return replace(spells, stop=np.where(spells.claim, 5.0, spells.stop))


ODD_BOOKS = {
    "one policy": lambda s: s.claims.take(np.arange(1)),
    "one claim": lambda s: replace(s, claim=np.arange(len(s)) == s.claim.argmax()),
    "a dozen policies": lambda s: s.take(np.arange(12)),
    "every policy claims": lambda s: s.claims,
    "all claims at one moment": one_moment,
    "claims with no exposure": lambda s: replace(s, start=np.where(s.claim, s.stop, s.start)),
    "claims at entry": lambda s: replace(s, stop=np.where(s.claim, s.start, s.stop)),
    "one age and one issue date": lambda s: replace(s, origin={f: 0 * v + v[0] for f, v in s.origin.items()}),
    "whole years only": lambda s: replace(s, stop=np.ceil(s.stop)),
    "a few days of exposure": lambda s: replace(s, stop=4 + (s.stop - 4) / 200),
    "a century": lambda s: replace(s, start=0 * s.start, stop=(s.stop - 4) * 40),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_BOOKS)
def test_an_odd_book_gets_finite_rates_and_every_table(name):
    spells = ODD_BOOKS[name](level(0.15, 2000).simulate(0))
    graduation = graduated(spells)
    fitted = graduation.model.predict(ARTICLE.moments(spells, 200)[0])
    assert np.isfinite(fitted.to_numpy()).all()
    assert (fitted["graduated_lower"] < fitted["graduated"]).all()
    assert graduation.fit.expected.sum() == pytest.approx(spells.claim.sum())
    assert len(graduation.trends) == graduation.curves["factor"].nunique() == 3
    assert len(graduation.features) <= 1
    assert np.isfinite(held_out(graduation, spells, spells.folds(5, 0), 5)).all()


def test_claims_on_anniversaries_alone_give_each_year_its_rate():
    shocked = Shape(lambda a, d, c: np.where((d > 2) & (d <= 3), 0.9, 0.1), 0.9, 20_000, durations=(0, 5))
    spells = replace(shocked, issue_years=(2010, 2013)).simulate(0)
    graduation = graduated(replace(spells, stop=np.ceil(spells.stop)), ("duration",))
    by_year = rates(graduation.model, {"duration": np.arange(5) + 0.5})
    assert by_year == pytest.approx([0.095, 0.095, 0.593, 0.095, 0.095], rel=0.06)
    assert graduation.candidates[["factor", "duration_from"]].to_numpy().tolist() == [["duration", 2]]


def test_heaped_dates_do_not_lure_the_search_for_bins():
    spells = LAPSES.simulate(0)
    annual = np.random.default_rng(1).random(len(spells)) < 0.4
    heaped = replace(spells, stop=np.where(annual, np.ceil(spells.stop), np.ceil(spells.stop * 12) / 12))
    factors = ["age", "duration"]
    choice = tuning.choose(unheaped(heaped, find_heaps(heaped), factors, 0), factors, None, None, 0)
    assert choice.weights["age"] > 0
    assert choice.count < 60
