"""The rating table and its stored model, the care-management lists, back-tests and segments."""

import json

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.exhibits.disclosure import disclose
from analysis.rating.care import BY_ARCHETYPE, BY_COST, BY_SCORE
from analysis.rating.next_year import on_basis
from analysis.rating.outcome import Outcome
from analysis.rating.rating_model import RatingModel
from analysis.rating.tiers import cut_tiers, tier_rates
from analysis.simulate.health import simulate_encounters, simulate_health, with_ids
from benchmarks.health_books import forecast_of, paid_by, smooth_book, with_cover


@pytest.fixture(scope="module")
def book():
    encounters, members = with_cover(*smooth_book(5000, seed=5), part_year=0.15, joiners=0.05, leavers=0.1)
    members["employer"] = np.array(["Mill", "Bank", "Dock", "Farm"])[np.arange(5000) % 4]
    members.loc[:42, "employer"] = ["Quill & Sons"] * 3 + ["Forge"] * 40
    at_the_dock = encounters["member_id"].isin(members.query("employer == 'Dock'")["member_id"])
    dearer = at_the_dock & (encounters["service_date"] >= "2025")
    return encounters.assign(allowed=encounters["allowed"] * np.where(dearer, 1.6, 1)), members


@pytest.fixture(scope="module")
def model(book):
    return analysis.Archetypes(year=2024, k=3, by=["employer"]).fit(*book)


@pytest.fixture(scope="module")
def rated(model, book):
    """Each member as `predict` rates them, with their next year worked out afresh."""
    encounters, members = book
    table = model.predict().merge(members)
    later = encounters[encounters["service_date"] >= "2025"].groupby("member_id")["allowed"].sum()
    first = table["enrolment_start"].clip(lower=pd.Timestamp("2025-01-01")).dt.month
    months = (table["enrolment_end"].dt.month - first + 1) * (table["enrolment_end"] >= "2025")
    return table.assign(cost=table["member_id"].map(later).fillna(0), years=months / 12)


def test_the_table_is_what_predict_applies_and_it_charges_the_books_cost(model, rated):
    table, summary = model.results.rating.set_index("tier"), model.results.summary
    assert summary["price_on"] == "tiers" and 4 <= len(table) <= 12
    assert rated["tier"].value_counts().to_dict() == table["members"].to_dict()
    assert rated["relativity"].tolist() == table["relativity"][rated["tier"]].tolist()
    assert summary["base_rate"] * rated["relativity"] @ rated["years"] == pytest.approx(rated["cost"].sum())
    totals = rated.groupby("tier")[["cost", "years"]].sum().loc[table.index]
    assert table["actual"].tolist() == pytest.approx(totals["cost"] / totals["years"] / summary["base_rate"])
    assert table["relativity"].drop("Short history").is_monotonic_increasing
    assert table["relativity"].between(table["lower"], table["upper"]).all()


def test_the_pooling_charge_is_the_cost_above_the_cap(model, rated):
    summary, capped = model.results.summary, model.results.rating.set_index("tier")["capped_relativity"]
    excess = (rated["cost"] - summary["cap"]).clip(lower=0).sum()
    assert summary["pooling_charge"] == pytest.approx(excess / rated["cost"].sum())
    assert np.average(rated["tier"].map(capped), weights=rated["years"]) == pytest.approx(1)
    kept = rated.assign(cost=rated["cost"].clip(upper=summary["cap"]))[["cost", "years"]]
    short, everyone = kept[rated["tier"] == "Short history"].sum(), kept.sum()
    assert capped["Short history"] == pytest.approx((short / everyone)["cost"] / (short / everyone)["years"])


def test_short_histories_have_their_own_cost(model, rated):
    row, short = model.results.rating.iloc[-1], rated[rated["months_covered"] < 9]
    assert (row["tier"], row["members"]) == ("Short history", len(short))
    assert row["relativity"] == pytest.approx(
        short["cost"].sum() / short["years"].sum() / model.results.summary["base_rate"]
    )


def test_the_printed_formula_gives_the_score_and_the_tier(model, book, rated):
    member = rated[rated["months_covered"] == 10].iloc[0]
    own = book[0].query("member_id == @member.member_id and service_date < '2025'")
    age = (pd.Timestamp("2025-01-01") - member["birth_date"]).days // 365.25
    unit = model.results.model["rating"]["scales"]["cost_unit"]
    values = {
        "Constant": 1,
        f"ln(1 + cost / {unit:,.0f})": np.log1p(1.2 * own["allowed"].sum() / unit),
        **{
            f"ln(1 + {name} encounters)": np.log1p(1.2 * n)
            for name, n in own["service_category"].value_counts().items()
        },
        "Share of months with an encounter": own["service_date"].dt.month.nunique() / 10,
        "Decades of age over 40": (age - 40) / 10,
        "Decades of age over 40, squared": ((age - 40) / 10) ** 2,
        "Sex is F": member["sex"] == "F",
        "Sex is M": member["sex"] == "M",
    }
    printed = model.report().view.results
    score = np.exp(sum(values[row.term] * row.coefficient for row in printed.formula.itertuples()))
    assert member["score"] == pytest.approx(score)
    assert printed.formula["coefficient"].round(3).equals(printed.formula["coefficient"])
    assert member["tier"] == printed.rating.query("score_from <= @score")["tier"].iloc[-1]


def test_the_stored_model_is_plain_numbers(model):
    stored = model.results.model["rating"]
    assert RatingModel.from_dict(json.loads(json.dumps(stored, allow_nan=False))) == RatingModel.from_dict(
        stored
    )


def test_the_table_prices_a_fresh_book(model):
    encounters, members = smooth_book(5000, seed=6)
    tiers = model.predict(encounters, members).merge(members)
    true = tiers.groupby("tier")["true_risk"].mean() / tiers["true_risk"].mean()
    assert tiers.groupby("tier")["relativity"].mean().tolist() == pytest.approx(true.tolist(), rel=0.25)


def test_run_out_in_the_year_being_rated_does_not_lower_the_price(model):
    encounters, members = smooth_book(3000, seed=6, years=[2024])
    whole, short = (
        model.predict(e, members)["score"].mean() for e in (encounters, paid_by(encounters, "2024-12-31"))
    )
    assert short == pytest.approx(whole, rel=0.025)


def test_members_who_lack_what_the_score_needs_get_no_tier(model, book):
    assigned = model.assign(book[0], book[1].drop(columns="birth_date"))
    assert assigned.table["relativity"].isna().all() and assigned.table["archetype"].notna().all()
    assert any("no birth_date" in note for note in assigned.notes)


def test_the_currency_changes_no_tier(model, book):
    results = forecast_of(book[0].assign(allowed=book[0]["allowed"] * 1000), book[1])
    assert results.rating["members"].tolist() == model.results.rating["members"].tolist()
    assert results.rating["relativity"].tolist() == pytest.approx(model.results.rating["relativity"].tolist())


def test_the_pooling_level_changes_only_the_capped_figures(model, book):
    results = forecast_of(*book, large_claim_cap=500)
    assert results.rating["relativity"].tolist() == pytest.approx(model.results.rating["relativity"].tolist())
    assert results.table_choice.pooling_charge > 0.8


def test_credibility_by_hand():
    """The small tier's 250 years get half credibility. Its score says 250, and it cost 400."""
    scores, cost = np.repeat([1.0, 2], [1000, 250]), np.repeat([87.5, 400], [1000, 250])
    rates = tier_rates(scores, Outcome(cost, np.ones(1250)), np.array([1.5]))
    assert rates[1] / rates[0] == pytest.approx(325 / 87.5)


def test_a_tier_that_costs_less_than_the_one_below_is_joined_to_it():
    scores, cost = np.repeat([1.0, 2, 3], 1000), np.repeat([100.0, 300, 280], 1000)
    assert cut_tiers(scores, Outcome(cost, np.ones(3000)), 11).tolist() == [1.5]


def test_good_archetypes_are_the_table_only_if_they_are_sound():
    encounters, members, _ = simulate_health(3000, seed=2)
    sound, unsound = (forecast_of(encounters, members, verdict) for verdict in (True, False))
    assert (sound.table_choice.price_on, unsound.table_choice.price_on) == ("archetypes", "tiers")
    assert sound.rating["relativity"].tolist() == pytest.approx(sound.pricing["relativity"].tolist())
    assert sound.table_choice.rating_r2 == sound.prediction["r2"][0]
    assert unsound.care_lists.best_list != BY_ARCHETYPE


def test_sound_archetypes_that_forecast_poorly_are_not_the_table():
    results = forecast_of(*smooth_book(), sound=True)
    assert results.table_choice.price_on == "tiers"
    r2 = results.prediction.set_index("model")["r2"]
    assert r2["Archetypes"] < results.table_choice.rating_r2 < r2["Regression"]


def test_when_nothing_lasts_there_is_one_rate_and_no_list():
    model = analysis.Archetypes(year=2024, k=3).fit(*smooth_book(1500, lasting=0))
    assert model.results.rating["relativity"].tolist() == pytest.approx([1])
    assert "Charge one rate for all" in model.report().finding("advice")
    assert "No care-management list stands out" in model.report().finding("advice")


@pytest.mark.parametrize(("size", "words"), [(20, "too few members"), (30, "Charge one rate for all")])
def test_a_tiny_book_gets_no_tiers(size, words):
    report = analysis.Archetypes(year=2024, k=2).fit(*simulate_health(size, seed=1)[:2]).report()
    assert words in report.finding("rating") and report.figures()


def test_care_lists_are_of_one_size_and_the_best_is_recommended(model, book, rated):
    lists = model.results.lists.set_index("list")
    stayed = rated[(rated["years"] > 0) & (rated["months_covered"] >= 9)]
    size = (stayed["archetype"] == model.results.care.costliest).sum()
    assert lists["exposed"].tolist() == [size] * 3
    prior = book[0].query("service_date < '2025'").groupby("member_id")["allowed"].sum()
    dearest = stayed.assign(prior=stayed["member_id"].map(prior)).nlargest(size, "prior")
    assert lists["cost"][BY_COST] == pytest.approx(dearest["cost"].sum())
    assert model.results.care_lists.best_list == BY_SCORE == lists["capped_relativity"].idxmax()
    assert "The list is" in model.report().finding("care-management")


def test_a_score_fitted_to_noise_does_not_pick_a_costly_list():
    """With many services and few members, a fit to everyone would find next year's claimants by chance."""
    random = np.random.default_rng(0)
    rates = np.column_stack([random.gamma(4, 3, 300), np.ones((300, 50))])
    years = [simulate_encounters(rates, np.full(51, 10.0), year, random) for year in (2024, 2025)]
    years[1]["allowed"] *= (random.lognormal(0, 0.4, 300) * rates[:, 0] ** 0.5)[years[1]["member"]]
    encounters, members = with_ids(pd.concat(years, ignore_index=True), 300)
    model = analysis.Archetypes(year=2024, k=3).fit(encounters, members)
    listed = model.results.lists.set_index("list").loc[BY_SCORE]
    cost = encounters.query("service_date >= '2025'").groupby("member_id")["allowed"].sum()
    fitted = model.predict().nlargest(listed["exposed"], "score")["member_id"]
    assert listed["cost"] < 0.98 * cost[fitted].sum()


def test_a_rare_service_or_sex_is_not_in_the_formula():
    encounters, members = smooth_book(600)
    members.loc[:4, "sex"] = "X"
    services = encounters["service_category"].astype(str).mask(encounters.index < 5, "Transplant")
    terms = " ".join(forecast_of(encounters.assign(service_category=services), members).formula["term"])
    assert "Pharmacy" in terms and "Transplant" not in terms and "Sex is X" not in terms


def test_segments_set_actual_against_predicted(model, rated):
    table = model.results.segments.set_index("level")
    totals = (
        rated.assign(charged=rated["relativity"] * rated["years"]).groupby("employer").sum(numeric_only=True)
    )
    totals = totals.loc[table.index]
    assert table["predicted"].tolist() == pytest.approx(totals["charged"] / totals["years"])
    assert table["cost"].tolist() == pytest.approx(totals["cost"])
    assert table["differs"]["Dock"] and table["relativity"]["Dock"] > 1.15 * table["predicted"]["Dock"]
    assert table["in Short history"].sum() == (rated["months_covered"] < 9).sum()
    small = model.results.large_segments.set_index("level").loc["Smaller ones"]
    assert small[["members", "cost"]].tolist() == pytest.approx(
        [43, totals["cost"][["Forge", "Quill & Sons"]].sum()]
    )
    report = model.report()
    assert "Dock (" in report.finding("segments") and "Quill" not in str(report.figures())


def test_each_earlier_pair_of_years_is_a_back_test():
    """2022 is another book's, so it says nothing of 2023."""
    encounters, members = smooth_book(2000, years=(2023, 2024, 2025))
    stranger = smooth_book(2000, seed=9, years=[2022])[0].assign(
        encounter_id=lambda t: "X" + t["encounter_id"]
    )
    # A score that was worked out after 2023, and so knows its cost.
    known = encounters[encounters["service_date"].dt.year == 2023].groupby("member_id")["allowed"].sum()
    members["risk_score"] = members["member_id"].map(known)
    model = analysis.Archetypes(year=2024, k=3).fit(pd.concat([stranger, encounters]), members)
    tests = model.results.back_tests
    assert tests[["year", "price_on", "held"]].to_numpy().tolist() == [
        ["2022", "one rate", False],
        ["2023", "tiers", True],
    ]
    assert "did not hold in one of two back-tests" in model.report().finding("back-tests")


def test_a_dominant_claimant_leaves_only_capped_figures():
    encounters, members, _ = simulate_health(1000, seed=4)
    encounters.loc[encounters.index[-1], "allowed"] = 2e7
    model = analysis.Archetypes(year=2024, k=3).fit(encounters, members)
    shown = model.report().view.results
    for table in (shown.rating, shown.pricing):
        assert table[["cost", "relativity", "lower", "upper"]].isna().all(axis=None)
        assert table["capped_relativity"].notna().all()
    assert on_basis(model.results.prediction)["capped_r2"].max() > 0.1
    assert np.isnan([shown.table_choice.pooling_charge, shown.table_choice.base_rate]).all()
    tiers = disclose(forecast_of(encounters, members), 11).rating
    assert tiers[["tier_relativity", "actual"]].isna().all(axis=None)
    assert "with large claims capped" in model.report().finding("next-year")
    assert "times the average capped cost" in model.report().finding("rating")


@pytest.mark.parametrize(("name", "year"), [("rand_hie", 1976), ("rand_hie", 1977), ("synpuf", 2008)])
def test_on_third_party_books_the_table_keeps_most_of_the_regressions_r2(third_party, name, year):
    members = next((third_party / name).glob("members.csv*"))
    model = analysis.Archetypes(year=year, k=3).fit(third_party / name / "encounters.csv.gz", members)
    r2, kept = on_basis(model.results.prediction).set_index("model")["r2"], model.results.summary["rating_r2"]
    assert kept >= 0.85 * r2["Regression"] and kept >= 1.5 * r2["Archetypes"]
    assert not model.results.contest.adds_prediction
