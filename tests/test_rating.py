"""The rating table and its price, the stored model, the care-management list, back-tests and renewals."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.rating.next_year import Outcome
from analysis.rating.table import FULL_PRECISION, blend, cut_rows
from analysis.rating.uses import BY_ARCHETYPE, BY_COST, BY_SCORE, renewals
from analysis.simulate.health import simulate_health
from benchmarks.health_books import paid_by, smooth_book, with_cover
from benchmarks.plans import ridge_prices, simulate_plan
from tests.archetype_books import few_repeats, fitted, forecast_of, grouped_book, usual_model
from tests.papers import paper_of


@pytest.fixture(scope="module")
def book():
    encounters, members = with_cover(*smooth_book(4000, seed=5), part_year=0.15, joiners=0.05, leavers=0.1)
    members["employer"] = np.array(["Mill", "Bank", "Dock", "Farm"])[np.arange(4000) % 4]
    members.loc[:42, "employer"] = ["Quill & Sons"] * 3 + ["Forge"] * 40
    at_the_dock = encounters["member_id"].isin(members.query("employer == 'Dock'")["member_id"])
    dearer = np.where(at_the_dock, 1.4, 1) * np.where(encounters["service_date"] >= "2025", 1.08, 1)
    return encounters.assign(allowed=encounters["allowed"] * dearer), members


@pytest.fixture(scope="module")
def model(book):
    return fitted(*book, by=["employer"], trend=0.1, care_capacity=90)


@pytest.fixture(scope="module")
def rated(model, book):
    """Each member as `predict` rates them, with their next year worked out afresh."""
    encounters, members = book
    table = model.predict().merge(members)
    later = encounters[encounters["service_date"] >= "2025"].groupby("member_id")["allowed"].sum()
    first = table["enrolment_start"].clip(lower=pd.Timestamp("2025-01-01")).dt.month
    months = (table["enrolment_end"].dt.month - first + 1) * (table["enrolment_end"] >= "2025")
    return table.assign(cost=table["member_id"].map(later).fillna(0), years=months / 12)


@pytest.fixture(scope="module")
def plan():
    plan = simulate_plan(9000, seed=2)
    return plan, plan.fit(k=8, trend=plan.trend)


def test_the_table_is_what_predict_applies_and_it_charges_the_books_cost(model, rated):
    table, summary = model.results.rating.set_index("tier"), model.results.summary
    assert summary["price_on"] == "tiers" and 4 <= len(table) <= 13
    assert rated["tier"].value_counts().to_dict() == table["members"].to_dict()
    charged = (rated["relativity"] * rated["years"]).groupby(rated["tier"]).sum()
    totals = rated.groupby("tier")[["cost", "years"]].sum().loc[table.index]
    assert (charged / totals["years"])[table.index].tolist() == pytest.approx(
        table["relativity"].tolist(), rel=1e-5
    )
    assert rated["price"] @ rated["years"] == pytest.approx(summary["rated_cost"])
    assert summary["rated_cost"] == pytest.approx(rated["cost"].sum(), rel=0.02)
    assert table["actual"].iloc[0] == pytest.approx(
        (totals["cost"] / totals["years"]).iloc[0] / summary["base_rate"]
    )
    assert table["relativity"].drop("Short history").is_monotonic_increasing


def test_an_interval_is_that_of_the_rows_own_cost_and_has_one_value(model):
    results = model.results
    assert results.rating.eval("lower < actual < upper").all()
    for shown in (results, model.report().view.results):
        short, same = shown.rating.iloc[-1], shown.pricing.iloc[-1]
        assert short[["actual", "lower", "upper"]].tolist() == same[["relativity", "lower", "upper"]].tolist()


def test_the_pooling_charge_is_the_cost_above_the_pooling_level(model, rated):
    summary = model.results.summary
    below = rated["cost"].clip(upper=summary["cap"]).sum()
    assert summary["pooling_charge"] == pytest.approx(1 - below / summary["rated_cost"], abs=0.002)


def test_pooled_relativities_are_balanced_and_flatter_at_the_top(model, rated):
    table = model.results.rating.set_index("tier")
    totals = rated.groupby("tier")[["years"]].sum().loc[table.index]
    assert np.average(table["capped_relativity"], weights=totals["years"]) == pytest.approx(1)
    dearest = table["relativity"].idxmax()
    assert table["capped_relativity"][dearest] < 0.95 * table["relativity"][dearest]


def test_short_histories_that_cost_more_than_their_ages_say_pay_more(book, rated):
    encounters, members = book
    short = encounters["member_id"].isin(rated.query("tier == 'Short history'")["member_id"])
    dearer = encounters["allowed"] * np.where(short & (encounters["service_date"] >= "2025"), 1.6, 1)
    row = forecast_of(encounters.assign(allowed=dearer), members).rating.iloc[-1]
    assert 1.3 < row["relativity"] <= row["actual"]


def test_growth_in_everyones_use_does_not_leak_into_relativities():
    encounters, members = smooth_book(2000, seed=6)
    fewer = (encounters["service_date"] < "2025") & (np.arange(len(encounters)) % 12 == 0)
    steady, grown = (fitted(each, members).predict(year=2025) for each in (encounters, encounters[~fewer]))
    assert grown["relativity"].mean() == pytest.approx(steady["relativity"].mean(), abs=0.02)


def test_the_price_is_the_base_rate_at_the_studys_trend(model):
    summary, later = model.results.summary, model.predict(year=2025)
    assert summary["projected_rate"] == pytest.approx(1.1 * summary["base_rate"])
    assert summary["base_rate_lower"] < summary["base_rate"] < summary["base_rate_upper"]
    assert summary["trend_lower"] < 0.08 < summary["trend_upper"]
    assert later["price"].tolist() == pytest.approx(
        (later["relativity"] * summary["projected_rate"]).tolist()
    )
    assert later["still_covered"].sum() == summary["projected_members"] < 3700
    assert "the study’s trend of +10.0%" in model.report().finding("advice")
    assert "confirm it" in usual_model().report().finding("advice")


def test_the_exhibit_of_services_by_hand(model, book, rated):
    row = model.results.services.set_index(["year", "service"]).loc["2025", "Lab"]
    claims = book[0].query("service_date >= '2025' and service_category == 'Lab'")["allowed"]
    years = rated["years"].sum()
    assert row["use_per_1000"] == pytest.approx(1000 * len(claims) / years)
    assert row[["unit_cost", "cost_per_member_month"]].tolist() == pytest.approx(
        [claims.mean(), claims.sum() / years / 12], rel=0.01
    )


def test_inflation_does_not_leak_into_relativities(model, book):
    encounters, members = book
    dearer = encounters["allowed"] * np.where(encounters["service_date"] >= "2025", 1.25, 1)
    inflated = fitted(encounters.assign(allowed=dearer), members)
    usual, other = model.predict(year=2025), inflated.predict(year=2025)
    assert other["archetype"].equals(usual["archetype"])
    assert other["relativity"].mean() == pytest.approx(usual["relativity"].mean(), rel=0.005)
    assert (other["score"] / usual["score"]).dropna().tolist() == pytest.approx(
        [1.25] * usual["score"].count(), rel=0.02
    )


def test_the_printed_score_gives_the_tier(model, book, rated):
    member = rated[rated["months_covered"] == 10].iloc[0]
    own = book[0].query("member_id == @member.member_id and service_date < '2025'")
    age, printed = 2024 - member["birth_date"].year, model.report().view.results
    sex = {"F": "Female", "M": "Male"}[member["sex"]]
    values = {"Every member": 1, sex: 1, f"{sex}, aged 20 to 44": 20 <= age <= 44}
    values |= {f"Aged {step} or over": 1 for step in range(age + 1)}
    by_service = (
        own.groupby("service_category")["allowed"].agg(["size", "sum"]).rename("{}, each encounter".format)
    )
    formula = printed.formula.set_index("term")
    score = (formula["coefficient"] * pd.concat([pd.Series(values), 1.2 * by_service["size"]])).sum()
    score += (formula["of_cost"] * 1.2 * by_service["sum"]).sum()
    assert member["score"] == pytest.approx(score)
    assert member["tier"] == printed.rating.query("score_from <= @score")["tier"].iloc[-1]


def test_the_stored_model_is_plain_numbers_and_holds_no_encounter(model, book):
    stored = model.results.model["price"]
    assert json.loads(json.dumps(stored, allow_nan=False)) == stored
    assert len(pickle.dumps(model)) < len(pickle.dumps(book[0])) / 10


@pytest.mark.parametrize("year", [2024, 2025])
def test_one_member_scores_as_they_do_within_the_book(year):
    encounters, members = with_cover(*smooth_book(800, seed=3), part_year=0.2)
    encounters = paid_by(encounters, "2025-12-31")
    model = fitted(encounters, members)
    everyone = model.predict(year=year).set_index("member_id")
    claims = encounters[encounters["service_date"].dt.year == year].groupby("member_id")["allowed"].sum()
    short, idle = everyone["months_covered"].idxmin(), everyone.index.difference(claims.index)[0]
    for one in (claims.idxmax(), claims.idxmin(), short, idle):
        alone = model.predict(*(table[table["member_id"] == one] for table in (encounters, members)), year)
        pd.testing.assert_frame_equal(alone.set_index("member_id"), everyone.loc[[one]], check_dtype=False)


def test_run_out_in_the_year_being_rated_does_not_lower_the_price(model):
    encounters, members = smooth_book(3000, seed=6, years=[2024])
    whole, short = (
        model.predict(e, members)["score"].mean() for e in (encounters, paid_by(encounters, "2024-12-31"))
    )
    assert short == pytest.approx(whole, rel=0.025)


def test_members_who_lack_what_the_score_needs_get_no_tier(model, book):
    assigned = model.assign(book[0], book[1].drop(columns="birth_date"))
    assert assigned.table["price"].isna().all() and assigned.table["archetype"].notna().all()
    assert any("no birth_date" in note for note in assigned.notes)


def test_the_currency_and_the_pooling_level_change_no_relativity(model, book):
    results = forecast_of(book[0].assign(allowed=book[0]["allowed"] * 1000), book[1], large_claim_cap=500_000)
    assert results.rating["members"].tolist() == model.results.rating["members"].tolist()
    assert results.rating["relativity"].tolist() == pytest.approx(model.results.rating["relativity"].tolist())
    assert results.price.pooling_charge > 0.8


def test_credibility_by_hand():
    """The scores expect 200 of both groups. Each member is 100 off, so the precision is 17 x (200 / 100)²."""
    groups = np.repeat([0, 1], 17)
    rates = blend(groups, 2, np.ones(34), Outcome(np.repeat([100.0, 300], 17), np.ones(34)))
    assert rates[1] == pytest.approx(200 + 100 * (68 / FULL_PRECISION) ** 0.5)


def test_a_tier_that_costs_less_than_the_one_below_is_joined_to_it():
    scores, cost = np.repeat([1.0, 2, 3], 1000), np.repeat([100.0, 300, 280], 1000)
    assert cut_rows([], np.zeros(3000), scores, Outcome(cost, np.ones(3000)), 11).edges == [1.5]


def test_tiers_that_are_nearly_equal_are_joined():
    scores = np.repeat([1.0, 2, 2.2], 1000)
    assert cut_rows([], np.zeros(3000), scores, Outcome(100 * scores, np.ones(3000)), 11).edges == [1.5]


@pytest.mark.parametrize(("members", "edges"), [(20, []), (2000, [1.2])])
def test_tiers_are_apart_only_if_there_are_enough_members_to_tell(members, edges):
    """One member in five has all the cost, so with 20 a tier, a step of 40% is within a standard error."""
    scores = np.repeat([1.0, 1.4], members)
    outcome = Outcome(scores * np.resize([500, 0, 0, 0, 0], 2 * members), np.ones(2 * members))
    assert cut_rows([], np.zeros(2 * members), scores, outcome, 11).edges == edges


def test_a_few_dear_members_in_the_top_tier_pay_a_multiple_of_the_rest_of_it():
    """Three members are too few for a tier, so they share one with eight others, in the ratio of scores."""
    scores = np.repeat([1.0, 20, 100], [500, 8, 3])
    outcome, labels = Outcome(scores * np.repeat([1, 2, 1.4], [500, 8, 3]), np.ones(511)), np.zeros(511)
    rows = cut_rows([], labels, scores, outcome, 11)
    cheap, dear, dearest = rows.rates(labels, scores, outcome)
    assert dearest / dear == pytest.approx(5) and 500 * cheap + 8 * dear + 3 * dearest == pytest.approx(1240)


def test_good_archetypes_are_rows_only_if_they_are_sound():
    every, one, none = (forecast_of(*grouped_book(3000, 2), sound) for sound in ([0, 1, 2], [0], []))
    assert every.table_choice.price_on == "archetypes" and len(every.rating) == 3
    assert (one.table_choice.price_on, one.table_choice.archetype_rows) == ("tiers", ["Healthy"])
    assert none.table_choice.archetype_rows == [] and none.care_lists.best_list != BY_ARCHETYPE


def test_sound_archetypes_that_the_score_can_split_are_not_rows():
    assert len(forecast_of(*smooth_book(), [0, 1, 2]).table_choice.archetype_rows) < 2


def test_on_a_plan_the_prices_follow_true_cost_and_births_are_a_load(plan):
    plan, model = plan
    rated = model.predict(year=2025).astype({"member_id": int}).merge(plan.members).sort_values("member_id")
    assert "Infusion" in model.results.table_choice.archetype_rows
    assert plan.followed(rated["price"].to_numpy()) > plan.followed(ridge_prices(plan)) - 0.02
    assert rated["price"].sum() == pytest.approx(rated["true_cost"].sum(), rel=0.07)
    infants = rated.query("age < 0")
    assert model.results.table_choice.birth_load > 0.005
    assert infants["price"].sum() < 1.5 * infants["true_cost"].sum()


def test_short_histories_are_priced_by_age_as_the_paper_prints(plan):
    plan, model = plan
    joiners = pd.DataFrame({"member_id": ["a", "b"], "birth_date": ["2015-06-01", "1965-06-01"], "sex": "M"})
    rated = model.predict(plan.encounters[:0], joiners.assign(enrolment_start="2025-11-01"), 2025)
    printed = model.results.age_sex.set_index(["sex", "age"])["relativity"]["Male"]
    assert rated["relativity"].tolist() == pytest.approx(printed[["2 to 19", "55 and over"]].tolist())
    assert rated["relativity"][1] > 2 * rated["relativity"][0]


def test_the_fairness_exhibit_finds_what_the_table_misses():
    """The young cost more next year, which one rate for each archetype cannot know."""
    encounters, members = grouped_book(3000, 2)
    young = members["member_id"][members["birth_date"] > "1980"]
    dearer = encounters["member_id"].isin(young) & (encounters["service_date"] >= "2025")
    results = forecast_of(
        encounters.assign(allowed=encounters["allowed"] * np.where(dearer, 1.3, 0.9)), members, [0, 1, 2]
    )
    ages = results.fairness.query("by == 'Age'").set_index("group")
    assert set(results.fairness["by"]) == {"Row", "Age", "Archetype", "Service used"}
    assert ages["ratio"]["20 to 44"] > 1 > ages["ratio"]["45 to 64"] and ages["exposed"].sum() == 3000


@pytest.mark.parametrize(
    "book", [smooth_book(1500, lasting=0), simulate_health(35, seed=1)[:2]], ids=["luck", "tiny"]
)
def test_a_table_that_does_not_beat_one_rate_is_never_recommended(book):
    model = fitted(*book, k=2)
    assert model.predict()["relativity"].tolist() == pytest.approx([1] * len(book[1]))
    assert model.results.summary["rating_r2"] == 0 and "Charge one rate for all" in paper_of(model.report())


def test_the_care_list_has_the_studys_capacity_and_all_are_still_covered(model, book, rated):
    results, later = model.results, model.predict(year=2025).set_index("member_id")
    lists = results.lists.set_index("list")
    assert lists["exposed"].tolist() == [90] * 3 and usual_model().results.care_lists.care_capacity == 30
    stayed = rated[(rated["years"] > 0) & (rated["months_covered"] >= 9)]
    prior = book[0].query("service_date < '2025'").groupby("member_id")["allowed"].sum()
    dearest = stayed.assign(prior=stayed["member_id"].map(prior)).nlargest(90, "prior")
    assert lists["cost"][BY_COST] == pytest.approx(dearest["cost"].sum(), rel=0.1)
    assert results.care_lists.best_list == BY_SCORE == lists["capped_relativity"].idxmax()
    highest = later[later["still_covered"]].nlargest(90, "score")
    assert len(set(results.care_list["member_id"]) & set(highest.index)) >= 88
    assert later["still_covered"][results.care_list["member_id"]].tolist() == [True] * 90


def test_a_rare_service_or_a_raw_code_is_not_in_the_score():
    encounters, members = smooth_book(600)
    members["sex"] = members["sex"].map({"F": "2", "M": "1"}).mask(members.index < 5, "X")
    services = encounters["service_category"].astype(str).mask(encounters.index < 5, "Transplant")
    terms = forecast_of(
        encounters.assign(service_category=services), members, sexes={"Women": 2, "Men": 1}
    ).formula["term"]
    assert "Pharmacy, each encounter" in set(terms) and {"Women", "Men"} & set(terms)
    assert not terms.str.contains("Transplant|X|code").any()


def test_each_segment_is_renewed_by_its_credibility(model, rated):
    table = model.results.segments.set_index("level")
    totals = (
        rated.assign(charged=rated["relativity"] * rated["years"]).groupby("employer").sum(numeric_only=True)
    )
    assert table["predicted"].to_dict() == pytest.approx((totals["charged"] / totals["years"]).to_dict())
    assert table["credibility"]["Dock"] > 0.7 > 0.1 > table["credibility"]["Quill & Sons"]
    assert 1.1 < table["renewal"]["Dock"] < (table["capped_relativity"] / table["capped_predicted"])["Dock"]
    assert np.average(
        table["renewal"], weights=table["capped_predicted"] * totals["years"][table.index]
    ) == pytest.approx(1)
    assert set(table.index) - set(model.results.large_segments["level"]) == {"Forge", "Quill & Sons"}
    report = model.report()
    assert "(Dock)" in report.finding("segments") and "Quill" not in str(report.figures())


def test_segments_that_differ_only_by_chance_get_little_credibility():
    random, levels = np.random.default_rng(0), np.arange(20_000) % 100
    chance = random.exponential(size=20_000)
    alike = renewals(levels, 100, chance, np.ones(20_000))
    apart = renewals(levels, 100, chance * random.lognormal(0, 0.2, 100)[levels], np.ones(20_000))
    # 200 members with a variance of 1, against a variance of 0.04 between the segments.
    assert alike["credibility"].max() < 0.2 and apart["credibility"].mean() == pytest.approx(8 / 9, abs=0.04)


def test_each_earlier_pair_of_years_is_a_back_test():
    """2022 is another book's, so it says nothing of 2023."""
    encounters, members = smooth_book(1500, years=(2023, 2024, 2025))
    stranger = smooth_book(1500, seed=9, years=[2022])[0].assign(
        encounter_id=lambda t: "X" + t["encounter_id"]
    )
    # A score that was worked out after 2023, and so knows its cost.
    known = encounters[encounters["service_date"].dt.year == 2023].groupby("member_id")["allowed"].sum()
    members["risk_score"] = members["member_id"].map(known)
    model = fitted(pd.concat([stranger, encounters]), members)
    tests = model.results.back_tests[["year", "price_on", "held"]].to_numpy().tolist()
    assert tests == [["2022", "one rate", False], ["2023", "tiers", True]]
    paper = paper_of(model.report())
    assert "did not hold in one of two back-tests" in paper and "provisional, since a back-test" in paper


@pytest.mark.parametrize(
    ("name", "year", "least"),
    [("meps", 2013, 0.205), ("rand_hie", 1976, 0.043), ("rand_hie", 1977, 0.085), ("synpuf", 2008, 0.305)],
)
@few_repeats()
def test_the_tables_held_out_r2_on_third_party_books(third_party, name, year, least):
    files = (next((third_party / name).glob(f"{table}.*")) for table in ("encounters", "members"))
    assert analysis.Archetypes(year=year, k=3).fit(*files).results.summary["uncapped_r2"] >= least
