"""The review of a basis: the cells, the model, what is set aside, and the advice."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.bins.scope import Scope
from analysis.experience.cells import Cells, Direction
from analysis.experience.model import Family, Model, Term, shared_out
from analysis.experience.screening import _read_periods, screen
from analysis.experience.study import review_basis
from analysis.experience.walk import Walk
from benchmarks.offices import Office
from tests.helpers import ROOT
from tests.papers import paper_of

pytestmark = pytest.mark.usefixtures("one_thread", "with_few_bins")


def review(office, **settings):
    """The steps that the advice rests on, without the bins or the graduation."""
    model = analysis.ClusterBins(**office.settings | settings)
    model.study = model._study({"policies": office.policies, "basis": office.basis})
    walk = Walk(Scope(model.read(), model.settings, 11))
    basis = walk.scope.experience.basis
    return review_basis(walk, basis, screen(walk, basis), {}, False)


@pytest.mark.parametrize(
    ("truth", "troubles", "claim", "advice", "drivers"),
    [
        ({}, ["several policies"], "Death", "keep", []),
        ({}, ["several policies", "no life id", "late", "epidemic"], "Death", "keep", []),
        ({}, ["unreported", "whole ages"], "Death", "keep", []),
        ({}, ["due dates"], "Lapse", "keep", []),
        ({"level": -0.2}, ["epidemic"], "Death", "rescale", []),
        ({"one plan": 0.4}, [], "Death", "reshape", ["plan"]),
        ({"new terms": 0.5}, ["late"], "Death", "reshape", ["issue_year"]),
        ({"drift": -0.05}, [], "Death", "reshape", ["calendar"]),
        ({"one plan early": 0.8}, ["due dates"], "Lapse", "reshape", ["duration", "plan"]),
    ],
)
def test_each_office_gets_its_advice_and_no_echo_is_a_driver(truth, troubles, claim, advice, drivers):
    adopted = review(Office(0, 20_000, truth, troubles, claim)).adopted
    assert (adopted.advice.advice, sorted(adopted.drivers)) == (advice, drivers)


def test_the_year_of_issue_may_be_a_by_factor_of_the_study_s_own():
    office = Office(0, 10_000, {"new terms": 0.6})
    office.policies["issue_year"] = np.where(office.policies["issue_date"] < "2014", "Old", "New")
    adopted = review(office, by=["sex", "issue_year"]).adopted
    assert adopted.drivers == ["issue_year"] and adopted.blocks[1].table()[0]["issue_year_level"] == "New"


def by_hand(measure):
    """Ten policies for a year: six claim after three months, for 100 each; four stay, for 50 each."""
    policies = pd.DataFrame({"exit_duration": [0.25] * 6 + [1] * 4, "amount": [100] * 6 + [50] * 4})
    policies["status"] = ["Lapsed"] * 6 + ["In force"] * 4
    model = analysis.ClusterBins(claim="Lapsed", factors="duration")
    return model.fit(policies, pd.DataFrame({"duration": [0], measure: 0.5})).results.basis


def test_q_meets_initial_exposure_and_has_a_narrower_interval_than_a_rate():
    q, rate = by_hand("q"), by_hand("rate")
    assert (q.expected, rate.expected) == pytest.approx((0.5 * 10, 0.5 * 5.5))
    assert (q.amount_ratio, rate.amount_ratio) == pytest.approx((600 / 400, 600 / 175))
    # The exact limits are 2.202 and 13.059 for six claims, and 6.201 and 20.962 for twelve.
    assert (rate.lower, rate.upper) == pytest.approx((2.202 / 2.75, 13.059 / 2.75), rel=1e-3)
    assert (q.lower, q.upper) == pytest.approx((6.201 / 10, 20.962 / 10), rel=1e-3)


def one_year(claims, policies=10_000, **columns):
    status = np.where(np.arange(policies) < claims, "Died", "In force")
    return pd.DataFrame({"exit_duration": 1.0, "status": status, **columns})


def advice_on(policies, q, **settings):
    model = analysis.ClusterBins(claim="Died", factors="duration", bins=1, **settings)
    return model.fit(policies, pd.DataFrame({"duration": [0], "q": q})).results


@pytest.mark.parametrize(
    ("claims", "q", "settings", "advice", "scale", "credibility"),
    [
        (304, 0.02, {}, "rescale", 1.39, 0.75),
        (216, 0.02, {}, "keep", 1, 0.68),
        (1070, 0.1, {}, "keep", 1, 0.91),
        (5200, 0.5, {}, "keep", 1, 0.98),
        (5200, 0.5, {"materiality": 0.03}, "rescale", 1.04, 0.98),
        (300, 0.026, {"false_alarm": 0.001}, "keep", 1, 0.75),
    ],
    ids=["thin", "within chance", "near a small fault", "immaterial", "material", "a stricter test"],
)
def test_the_level_moves_by_its_credibility_if_it_matters(claims, q, settings, advice, scale, credibility):
    results = advice_on(one_year(claims), q, **settings)
    assert [results.summary[name] for name in ("advice", "scale", "credibility")] == [
        advice,
        scale,
        credibility,
    ]
    assert results.proposed_basis["q"].tolist() == pytest.approx([q * scale])


def test_the_example_in_the_manual_is_as_it_says():
    plans = pd.concat([one_year(200).assign(plan="A"), one_year(60, 1500).assign(plan="B")])
    results, page = advice_on(plans, 0.02, by="plan"), (ROOT / "docs/review.md").read_text("utf-8")
    assert results.adjustments[["plan_level", "factor"]].to_numpy().tolist() == [["B", 1.95]]
    assert results.adjustments["credibility"].tolist() == [0.97] and results.terms["probability"][0] > 0.99
    assert "= 0.97" in page and "or 1.95" in page


def test_a_life_with_three_policies_tells_no_more_than_a_life_with_one():
    lives = one_year(300, life_id=range(10_000))
    one, three = advice_on(lives, 0.02), advice_on(pd.concat([lives] * 3), 0.02)
    assert (three.summary["variance_ratio"], three.summary["claims"]) == (3, 900)
    assert (three.basis.lower, three.totals.upper) == pytest.approx((one.basis.lower, one.totals.upper))
    assert three.advice == one.advice


def test_a_policy_s_multiple_is_part_of_what_is_expected():
    results = advice_on(one_year(300, multiple=[2, 1] * 5000), 0.02)
    assert (results.basis.expected, results.advice.advice) == (pytest.approx(300), "keep")


def cells_of(claims, expected, names="ab"):
    bands = dict(zip(names, np.indices(claims.shape).reshape(len(names), -1)))
    directions = {name: Direction(name, name, np.arange(size)) for name, size in zip(names, claims.shape)}
    sums = pd.DataFrame({"lives": claims.ravel(), "expected_lives": expected.ravel()}, dtype=float)
    return Cells(directions, bands, np.ones(claims.size, bool), sums)


def test_the_model_is_a_poisson_regression():
    expected = np.full((2, 2), 1e4)
    model = Model(cells_of(expected * np.outer([1, 2], [1.5, 4.5]), expected), 5)
    fit = model.fit([Term("step", {name: np.array([0.0, 1])}) for name in "ab"])
    assert np.exp(fit.coefficients) == pytest.approx([1.5, 2, 3], rel=1e-4)


def test_an_effect_in_most_of_the_book_is_one_term_and_not_two_that_cancel():
    line, expected = np.linspace(-1, 1, 9)[None], np.outer(np.ones(9), [100, 400])
    model = Model(cells_of(expected * np.exp(0.5 * line.T * [0, 1]), expected), 5)
    families = [Family("all", "trend", "a", line), Family("all", "trend", "a", line, "b", np.eye(2)[:1])]
    fit = model.search(lambda _: (shared_out(0.05, {"all": 1}, families), []))
    assert [term.parts["b"].tolist() for term in fit.terms] == [[0, 1]]
    assert fit.coefficients == pytest.approx([0, 0.5], abs=0.01)


def test_picking_the_best_of_many_terms_keeps_to_the_false_alarm_rate():
    random, expected = np.random.default_rng(0), np.full((30, 1), 40.0)
    shapes = {"step": np.triu(np.ones((30, 30)))[1:], "spike": np.eye(30)}
    families = shared_out(0.1, {"all": 1}, [Family("all", kind, "a", each) for kind, each in shapes.items()])
    models = (Model(cells_of(random.poisson(expected), expected), 5) for _ in range(400))
    assert 0.02 < np.mean([bool(model.search(lambda _: (families, [])).terms) for model in models]) < 0.12


@pytest.fixture(scope="module")
def troubled():
    office = Office(1, 20_000, {}, ["late", "epidemic", "unreported"])
    return office, office.fit()


def test_what_cannot_be_true_or_will_not_last_is_named_and_never_becomes_a_rate(troubled):
    results, paper = troubled[1].results, paper_of(troubled[1].report())
    assert (results.advice.advice, len(results.adjustments)) == ("keep", 0)
    assert results.unusual_periods["reason"].tolist() == ["one-off", "late"]
    assert results.unusual_periods.loc[0, ["from", "to"]].tolist() == pytest.approx([2020.25, 2021], abs=0.2)
    assert 3 <= results.periods.incomplete_months <= 12
    assert results.cells.query("judged")["age"].max() < results.survivors.doubtful_age < 100
    assert f"Check that those aged {results.survivors.doubtful_age:g} and over are still alive" in paper
    assert results.doubtful_ages["ratio"][0] < 0.5
    assert f"of expected, against {results.basis.judged_ratio:.0%} elsewhere" in paper
    assert "was a one-off" in paper and "look incomplete" in paper and paper.impossible() == []


def test_faulty_data_does_not_drag_down_the_graduated_rate(troubled):
    office, model = troubled
    points = pd.DataFrame({"age": [75.5, 75.5], "duration": 9, "sex": "M", "calendar": [2023, 2024.95]})
    assert model.predict(points)["graduated"].tolist() == pytest.approx(office.table_force(points), rel=0.12)


def test_any_actual_over_expected_can_be_worked_again_from_the_cells(troubled):
    office, model = troubled
    cells, views = model.results.cells, model.results.actual_expected
    assert cells["claims"].sum() == model.results.totals.claims
    columns = ["claims", "expected", "claim_amount", "expected_amount"]
    sums = views.groupby("view")[columns].sum()
    for view in ("all", "calendar"):
        assert sums.loc[view].tolist() == pytest.approx(cells[columns].sum().tolist())
    for view in ("judged", "age", "duration", "issue_year", "size", "sex", "plan"):
        assert sums.loc[view].tolist() == pytest.approx(cells.query("judged")[columns].sum().tolist())
    deaths = office.policies.query("status == 'Death' and exit_date >= '2017' and plan == 'Term'")
    by_year = cells.query("plan == 'Term'").groupby("issue_year")["claims"].sum()
    assert by_year[by_year > 0].to_dict() == deaths["issue_date"].dt.year.value_counts().to_dict()


def test_the_actuary_can_decide_what_is_left_out(troubled):
    nothing, stated = review(troubled[0], leave_out="none"), review(troubled[0], leave_out=[2020, 2023])
    assert nothing.review.screening.set_aside()["calendar"] == []
    assert "one-off" in set(nothing.review.screening.periods.unusual_periods["reason"])
    assert stated.review.screening.set_aside()["calendar"] == [(2020, 2021), (2023, 2024)]
    assert set(stated.review.cells.lower_edges("calendar") // 1) == {2017, 2018, 2019, 2021, 2022, 2024}


@pytest.mark.parametrize("delay", [None, 1.5], ids=["a recent step", "a long delay"])
def test_a_fall_that_could_be_a_delay_is_not_adopted(delay):
    office, random = Office(2, 30_000), np.random.default_rng(0)
    lives = office.lives
    lost = (lives["left"] > 2023.8) & (random.random(len(lives)) < 0.35)
    lost = lives["left"] + random.exponential(delay, len(lives)) > 2025 if delay else lost
    slow = replace(office)
    vars(slow)["lives"] = lives.assign(left=lives["left"].mask(lost & lives["claimed"], 2099))
    found = review(slow)
    assert found.review.screening.periods.fall_in_doubt
    assert found.adopted.advice.advice == "keep"


def test_a_fall_that_the_study_keeps_in_is_adopted_as_one_step():
    office, random = Office(2, 30_000, claim="Lapse"), np.random.default_rng(0)
    lives = office.lives
    lost = lives["claimed"] & (lives["left"] > 2023.67) & (random.random(len(lives)) < 0.45)
    vars(office)["lives"] = lives.assign(left=lives["left"].mask(lost, 2099))
    model = office.fit(leave_out="none")
    factors, paper = model.results.adjustments, paper_of(model.report())
    assert model.results.proposal.drivers == ["calendar"]
    (fall,) = model.results.unusual_periods["ratio"]
    assert factors["factor"].tolist() == pytest.approx([1, fall, fall], abs=0.01)
    assert factors["calendar_to"][0] == pytest.approx(2023.67, abs=0.01)
    assert "If the fall is real, reshape the basis by calendar year." in paper
    assert "% overall, and are kept in" in paper and not paper.impossible()


@pytest.mark.parametrize("end", ["2020-06-30", "2020-12-31"])
def test_an_epidemic_that_has_yet_to_end_is_not_adopted(end):
    model = Office(0, 30_000, {}, ["epidemic"]).fit(end=end)
    paper = paper_of(model.report())
    assert model.results.unusual_periods["reason"].tolist() == ["rise"]
    assert model.results.proposal.action == "keep" and not model.results.periods.fall_in_doubt
    assert model.report().finding("advice").startswith("Find out why claims have risen.")
    assert "Claims rose in" in paper and not paper.impossible()


def test_a_rise_that_the_study_keeps_in_moves_next_year_s_claims_as_much():
    model = Office(0, 30_000, {}, ["epidemic"]).fit(end="2020-12-31", leave_out="none")
    (year,) = model.results.proposed_impact.to_dict("records")
    factor = model.results.proposal.highest_factor
    assert factor == pytest.approx(1.6, rel=0.1)
    assert year["proposed_claims"] / year["current_claims"] == pytest.approx(factor, rel=0.02)
    assert f"The rates move by +{factor - 1:.0%} from now on." in model.report().finding("advice")


@pytest.mark.parametrize("sold", [(2013.5, 2024), (2014, 2015), (2010, 2011), (2009, 2013)])
def test_policies_that_reach_a_shock_together_make_no_unusual_period(sold):
    """The basis lacks the shock of the eleventh year."""
    office, random = Office(0, 20_000, claim="Lapse"), np.random.default_rng(0)
    issued = random.uniform(*sold, office.size)
    shock = 10 + random.exponential(4, office.size)
    stay = np.minimum(random.exponential(20, office.size), np.where(shock < 11, shock, 99))
    vars(office)["lives"] = office.lives.assign(issued=issued, left=issued + stay, claimed=True)
    flat = pd.DataFrame({"duration": range(30), "q": -np.expm1(-0.05)})
    found = review(SimpleNamespace(settings=office.settings, policies=office.policies, basis=flat))
    assert found.review.screening.periods.unusual_periods.empty
    assert found.adopted.drivers == ["duration"]
    assert found.adopted.blocks[1].factors.max() == pytest.approx(5.3, rel=0.15)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("times", [2.5, 0.25])
def test_a_block_that_was_lately_bought_is_a_factor_and_no_rise_or_fall(times, seed):
    office = Office(seed, 30_000, {"one plan": np.log(times)}, claim="Lapse")
    policies, bought = office.policies, pd.Timestamp("2023-07-01")
    is_bought = (policies["plan"] == "Term") & (policies["issue_date"] < bought)
    policies = policies.assign(entry_date=policies["issue_date"].mask(is_bought, bought))
    vars(office)["policies"] = policies[~(policies["exit_date"] < policies["entry_date"])]
    found = review(office)
    assert found.review.screening.periods.unusual_periods.empty and found.adopted.drivers == ["plan"]


def test_a_busy_season_is_not_taken_for_duration_or_year_of_issue():
    """The first quarter mostly comes before the anniversary, so those two could mimic it between them."""
    office, random = Office(2, 60_000, {"one plan": 0.4}, claim="Lapse"), np.random.default_rng(0)
    lives = office.lives
    spared = lives["claimed"] & (lives["left"] % 1 > 0.25) & (random.random(len(lives)) < 0.5)
    vars(office)["lives"] = lives.assign(claimed=lives["claimed"] & ~spared)
    found = review(office)
    cells = found.review.cells.frame()
    sides = cells.groupby(cells["calendar"] > cells["issue_year"] + cells["duration"]).sum(numeric_only=True)
    plain, modelled = sides["claims"] / sides["expected"], sides["lives"] / sides["expected_lives"]
    assert plain[True] > 1.25 * plain[False] and modelled[True] == pytest.approx(modelled[False], rel=0.07)
    assert found.adopted.drivers == ["plan"]


def swinging(seed, trend=0.0, shock=1.0):
    """Lapses go 30% above and below the basis every four years. A `shock` is in the spring of 2021."""

    class Swinging(Office):
        def true_force(self, at):
            now = at["calendar"].to_numpy()
            wave = 0.3 * np.sin(np.pi / 2 * (now + seed)) + trend * (now.clip(2017) - 2021)
            return self.table_force(at) * np.exp(wave) * np.where(abs(now - 2021.375) < 0.125, shock, 1)

    return Swinging(seed, 30_000, claim="Lapse")


@pytest.mark.parametrize("seed", range(4), ids=["ends rising", "ends high", "ends falling", "ends low"])
def test_swings_are_no_one_offs_and_the_latest_is_not_adopted(seed):
    found = review(swinging(seed))
    periods = found.review.screening.periods
    assert periods.unusual_periods.empty and periods.swing == pytest.approx(0.3 / 2**0.5, abs=0.05)
    assert "calendar" not in found.adopted.drivers and abs(found.adopted.advice.scale - 1) < 0.06
    # Its 3,600 claims would otherwise have a credibility of 0.97.
    assert found.adopted.advice.credibility < 0.7


def test_a_level_that_swings_round_a_wrong_basis_is_moved_by_its_credibility():
    office = swinging(0)
    low = SimpleNamespace(settings=office.settings, policies=office.policies, basis=office.basis)
    low.basis["q"] /= 1.2
    advice = review(low).adopted.advice
    assert advice.advice == "rescale" and advice.scale == pytest.approx(
        1 + 0.2 * advice.credibility, abs=0.03
    )


def test_a_shock_and_a_drift_still_stand_out_from_swings():
    model = swinging(1, trend=0.2, shock=3).fit()
    results, paper = model.results, paper_of(model.report())
    assert results.unusual_periods[["from", "to"]].to_numpy() == pytest.approx(
        np.array([[2021.25, 2021.5]]), abs=0.1
    )
    assert results.proposal.drivers == ["calendar"] and results.periods.swing
    assert "Claims swing up and down" in paper and not paper.impossible()


def test_a_level_that_a_small_fault_could_explain_is_kept_and_says_why():
    model = analysis.ClusterBins(claim="Died", factors="duration", bins=1)
    report = model.fit(one_year(1070), pd.DataFrame({"duration": [0], "q": 0.1})).report()
    assert report.results.advice.beyond_chance and "may be only 2.5% out" in report.finding("advice")


def test_a_decline_before_a_doubtful_fall_is_not_adopted_either():
    office, random = Office(2, 30_000, {"drift": -0.06}), np.random.default_rng(0)
    lives = office.lives
    lost = lives["claimed"] & (lives["left"] > 2023.8) & (random.random(len(lives)) < 0.45)
    vars(office)["lives"] = lives.assign(left=lives["left"].mask(lost, 2099))
    found = review(office)
    assert found.review.screening.doubts_a_fall and "calendar" in found.review.found.terms[0].parts
    assert found.adopted.drivers == [] and found.adopted.advice.scale >= 1


@pytest.mark.parametrize(("earlier", "is_one_off"), [(100, True), (200, False)], ids=["a peak", "a slope"])
def test_a_high_stretch_on_a_slope_is_no_one_off(earlier, is_one_off):
    months = 2018 + np.arange(61) / 12
    sums = pd.DataFrame({"claims": np.repeat([earlier, 150, 100], [24, 12, 24]), "expected": 100})
    high = Term("one-off", {"calendar": np.repeat([0.0, 1, 0], [24, 12, 24])})
    found, _ = _read_periods([(high, np.log(1.5))], months, sums, 0.05)
    assert found == ([(2020, 2021, "one-off")] if is_one_off else [])


def test_claims_that_outlast_the_exposure_are_set_apart():
    policies = Office(3, 8000).policies
    stay = policies["status"] == "In force"
    policies = policies.assign(exit_date=policies["exit_date"].mask(stay, "2024-06-30"))
    policies = policies[policies["exit_date"] > policies["issue_date"]]
    office = Office(3, 8000)
    vars(office)["policies"] = policies
    assert "unexposed" in set(review(office).review.screening.periods.unusual_periods["reason"])


def test_experience_outside_the_basis_and_the_exit_day_are_on_page_one():
    office = Office(2, 4000, troubles=["due dates"], claim="Lapse")
    model = analysis.ClusterBins(
        **office.settings, bins=4, weights="equal", expert={"duration": [0, 4.9, 10]}
    )
    report = model.fit(office.policies, office.basis.query("duration >= 2")).report()
    exposure = report.results.years["exposure"]
    assert f"no rate for {exposure[:2].sum() / exposure.sum():.0%} of the exposure" in report.finding(
        "advice"
    )
    assert "A claim on a due date counts in the period just ended" in paper_of(report)
    # An expert's band never cuts the year of a q.
    assert report.results.actual_expected.query("kind == 'expert'")["to"].tolist()[:2] == [5, 10]


def test_nothing_published_or_adopted_depends_on_the_largest_claim():
    office = Office(4, 5000, {"size": 0.7}, ["several policies"])
    claims = office.policies.query("status == 'Death' and exit_date >= '2017'")
    largest = office.policies.index == claims["amount"].idxmax()
    books = [
        office.policies.assign(amount=office.policies["amount"] * np.where(largest, times, 1))
        for times in (1, 5)
    ]
    before, after = (
        analysis.ClusterBins(**office.settings, bins=6).fit(book, office.basis).report() for book in books
    )
    assert "size" in before.results.proposal.drivers
    assert after.results.totals.uncapped_amount > before.results.totals.uncapped_amount
    assert paper_of(before).words == paper_of(after).words
    assert "Each life’s amount is capped at" in paper_of(after)
    for name, table in before.view.results.tables.items():
        pd.testing.assert_frame_equal(table, after.view.results.tables[name], obj=name)
