"""What the archetype report's own sections show, and what they must not."""

import pandas as pd
import pytest

from analysis.exhibits.archetypes.shared import palette
from tests.archetype_books import extra_encounters, fitted, grouped_book, published_words, usual_model
from tests.papers import paper_of


def cells(report, name):
    return pd.DataFrame({column.label: column.shown() for column in report.make("tbl", name).columns})


@pytest.fixture(scope="module")
def rare():
    """Eight members have a service and a sex of their own, and k is high enough to make them a group."""
    encounters, members = grouped_book(600, 2)
    few = members["member_id"][:8]
    encounters = pd.concat([encounters, extra_encounters([*few, *few], "Zebra Clinic", 90_000.0)])
    members = members.assign(sex=members["sex"].mask(members.index < 8, "Zebra"))
    return fitted(encounters, members, members[["member_id"]].assign(archetype=members["sex"]), k=4).report()


@pytest.fixture(scope="module")
def usual():
    return usual_model().report()


@pytest.fixture(scope="module")
def small():
    """In euros, and with a service that is recorded once a member."""
    encounters, members = grouped_book(120, 4)
    yearly = extra_encounters(members["member_id"][:60], "Dental", 200.0)
    return fitted(pd.concat([encounters, yearly]), members, currency="€").report()


def test_a_rare_service_sex_or_answer_is_named_nowhere(rare):
    assert 8 in rare.results.clusters["members"].tolist()
    assert "Zebra Clinic" in rare.results.features["feature"].tolist()
    words = published_words(rare)
    assert "Zebra" not in words and "One service with under 11 users is not shown" in words


def test_shares_are_of_the_whole_book_when_a_group_is_withheld(rare):
    table, exact = cells(rare, "cost-share"), rare.results.clusters
    assert exact["cost_share"][exact["members"] == 8].item() > 0.15
    shown = table["Share of cost"][exact["members"] > 8].str.rstrip("%").astype(float) / 100
    assert shown.tolist() == pytest.approx(exact["cost_share"][shown.index].tolist(), abs=0.01)
    assert set(table[exact["members"] == 8].iloc[0][1:]) == {"*"}


@pytest.mark.parametrize("picture", ["heatmap", "radar"])
def test_no_picture_draws_a_cell_that_rests_on_few_members(rare, picture):
    thin = rare.results.profiles.query("0 < users < 11 or members < 11")
    drawn = rare.plot(picture).data.dropna()
    assert (thin["members"] > 11).any() and len(drawn) > 12
    assert drawn.merge(thin, on=["archetype", "feature"]).empty


def test_an_archetype_keeps_its_colour_when_k_or_its_name_changes(usual):
    before = palette(usual.view)
    after = palette(fitted(*grouped_book(), k=6, names={"Heavy-Use": "Complex"}).report().view)
    assert (after["Complex"], after["Chronic-Maintenance"]) == (
        before["Heavy-Use"],
        before["Chronic-Maintenance"],
    )
    assert len(set(after.values())) == 6


def test_a_service_recorded_as_a_yearly_total_is_a_stated_limit(small, usual):
    assert "No member has Dental twice" in paper_of(small)
    assert "twice in the year" not in paper_of(usual)


def test_money_carries_the_currency(small):
    assert "to €" in small.finding("services") and "Mean cost, 2024 (€)" in cells(small, "cost-share")


def test_the_services_that_a_sentence_names_are_the_highest_in_the_heatmap(usual):
    report = usual
    drawn = report.plot("heatmap").data.query("archetype == 'Heavy-Use'").set_index("feature")["z"][:-2]
    sentence = report.finding("groups").splitlines()[-1]
    named = [feature for feature in drawn.index if feature in sentence]
    assert len(named) == 3 and drawn[named].min() >= drawn.drop(named).max()


def test_an_archetypes_mean_cost_has_one_value_in_the_report(small):
    means = cells(small, "cost-share").set_index("Archetype")["Mean cost, 2024 (€)"]
    profiles = cells(small, "profiles").iloc[-2, 1:]
    assert len(profiles) > 1 and profiles.tolist() == means[profiles.index].tolist()


def test_the_steps_of_the_price_add_up_to_page_ones_figure(usual):
    capped, tail, base, trend, projected = (value for value, _ in usual.make("tbl", "price").columns[1].cells)
    assert (capped + tail, base + trend) == pytest.approx((base, projected), rel=0.01)
    assert f"Expect claims of {projected:,g} a member month" in usual.finding("advice")


@pytest.mark.parametrize("which", ["usual", "small"])
def test_the_price_starts_from_the_cost_that_the_services_add_up_to(which, request):
    report = request.getfixturevalue(which)
    assert cells(report, "price").iloc[0, 1] == cells(report, "services").iloc[-1, -1]
