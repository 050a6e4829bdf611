"""The archetype method, against the plain recipe and the lesson's figures."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import StandardScaler

import analysis
from analysis.archetypes import clustering
from analysis.archetypes.naming import name_groups
from analysis.arithmetic import elbow
from analysis.simulate.health import simulate_health
from tests.helpers import HEADER, ROOT, archetypes_of, book_of, refusal


def plain_profiles(encounters, members):
    year = encounters[encounters["service_date"].dt.year == 2024]
    table = pd.crosstab(year["member_id"], year["service_category"].astype(str))
    table["cost"] = year.groupby("member_id")["allowed"].sum()
    table["months"] = year["service_date"].dt.month.groupby(year["member_id"]).nunique()
    return table.reindex(members["member_id"], fill_value=0)


@pytest.fixture(scope="module")
def book():
    return simulate_health(1500, seed=11)[:2]


@pytest.mark.parametrize("sample", [clustering.SAMPLE, 600], ids=["whole", "sampled starts"])
def test_profiles_and_labels_match_the_plain_recipe(tmp_path, book, sample, monkeypatch):
    monkeypatch.setattr(clustering, "SAMPLE", sample)
    results, table = archetypes_of(tmp_path, *book, k=3).results, plain_profiles(*book)
    points = StandardScaler().fit_transform(np.log1p(table))
    model = KMeans(3, n_init=10, random_state=0).fit(points)
    assert results.features[["mean", "median", "maximum"]].to_numpy() == pytest.approx(
        table.agg(["mean", "median", "max"]).T.to_numpy()
    )
    assert adjusted_rand_score(model.labels_, results.labels["archetype"]) > 0.99
    chosen = results.k_selection.set_index("k").loc[3]
    assert chosen["inertia"] == pytest.approx(model.inertia_, rel=1e-3)
    assert chosen["silhouette"] == pytest.approx(
        silhouette_score(points, results.labels["archetype"]), abs=1e-4
    )


def test_the_example_lands_near_the_lesson(tmp_path):
    shutil.copytree(ROOT / "data/example", tmp_path / "data/example")
    shutil.copy(ROOT / "study.yml", tmp_path)
    report = analysis.archetype_report(tmp_path)
    results, by_k = report.results, report.results.k_selection.set_index("k")
    assert results.clusters["archetype"].tolist() == ["Healthy", "Chronic-Maintenance", "Heavy-Use"]
    assert results.clusters["members"].tolist() == pytest.approx([4868, 2501, 631], rel=0.05)
    assert results.clusters["next_mean"].tolist() == pytest.approx([3812, 15894, 47062], rel=0.15)
    assert results.clusters["cost_share"].iloc[-1] == pytest.approx(0.6, abs=0.03)
    assert by_k["inertia"][[2, 3, 4]].tolist() == pytest.approx([47844, 37097, 33628], rel=0.05)
    assert by_k["silhouette"][[2, 3, 4]].tolist() == pytest.approx([0.408, 0.393, 0.21], abs=0.03)
    assert results.summary["ari"] >= 0.9
    assert results.agreement.set_index(["first", "second"])["ari"]["Raw values", "Answer key"] < 0.3
    assert results.summary["structure_found"]
    assert "The two measures disagree" in report.finding("how-many")
    assert "simulated" in report.finding("alerts")
    for verdict in ("Every archetype is stable", "The choices matter little", "Where rating is allowed"):
        assert verdict in report.finding("advice")
    assert "An underwriter can apply them" in report.finding("rules")
    assert "drift toward the middle" in report.finding("next-year")


def test_the_elbow_rule_gives_three_on_the_lessons_curve():
    assert elbow(range(1, 11), [80000, 47844, 37097, 33628, 31000, 29000, 27500, 26200, 25000, 24000]) == 3


def test_row_order_changes_nothing(tmp_path, book):
    first, second = (
        archetypes_of(tmp_path / str(n), *(t.sample(frac=1, random_state=n) for t in book)) for n in (1, 2)
    )
    assert first.record["results"] == second.record["results"]
    assert "simulated" not in first.finding("alerts")


rows = st.tuples(
    st.integers(0, 5),
    st.dates(pd.Timestamp("2023-11-01").date(), pd.Timestamp("2026-02-01").date()),
    st.sampled_from(["Lab", "LAB", "Rx"]),
    st.integers(-9999, 99999),
)


@settings(max_examples=15)
@given(st.lists(rows, max_size=25), st.randoms())
def test_money_is_conserved_in_any_row_order(tmp_path_factory, drawn, random):
    lines = [f"{n},{'AB'[n % 2]},{day},{category},{cents / 100}\n" for n, day, category, cents in drawn] + [
        "x,A,2024-01-01,Rx,5000\n"
    ]
    books = [
        book_of(tmp_path_factory.mktemp("order"), HEADER + "".join(order), line_amounts="sum")
        for order in (lines, random.sample(lines, len(lines)))
    ]
    assert books[0].categories == books[1].categories
    first, second = (each.this_year for each in books)
    assert (first.counts == second.counts).all() and (first.cost == second.cost).all()
    outside = books[0].ledgers["encounters"].quantity["Outside the period"] / 1e6
    assert first.cost.sum() + books[0].next_year.cost.sum() + outside == pytest.approx(
        sum(row[3] for row in drawn) / 100 + 5000, abs=1e-6
    )


@given(st.integers(2, 20), st.integers(1, 6), st.integers(0, 1000))
def test_names_are_distinct_for_any_k_and_categories(k, categories, seed):
    random = np.random.default_rng(seed)
    z, months = (
        random.normal(0, 1, (k, categories + 2)),
        random.uniform(0, 12, k),
    )
    assert len(set(name_groups(z, months, [f"Service {n}" for n in range(categories + 2)]))) == k


def test_names_can_be_overridden_and_a_stale_override_stops(tmp_path, book):
    assert (
        archetypes_of(tmp_path, *book, names={"healthy": "Low use"}).results.clusters["archetype"][0]
        == "Low use"
    )
    assert "This data gives: Healthy" in refusal(archetypes_of, tmp_path, *book, names={"Fit": "Low use"})


def test_a_negative_total_counts_in_cost_but_not_in_the_profile(tmp_path, book):
    encounters = book[0].assign(
        allowed=book[0]["allowed"].mask(book[0]["member_id"] == book[0]["member_id"][0], -5)
    )
    results = archetypes_of(tmp_path, encounters, book[1]).results
    assert results.summary["members_with_negative_total"] == 1
    assert results.clusters["total_allowed"].sum() == pytest.approx(
        encounters.query("service_date < '2025'")["allowed"].sum()
    )


def test_with_no_next_year_one_sentence_says_so(tmp_path, book):
    report = archetypes_of(tmp_path, book[0].query("service_date < '2025'"), book[1])
    assert (
        report.finding("next-year")
        == "There is too little 2025 data to test the archetypes against the next year’s cost."
    )
    assert report.plot("drift") is None
    assert report.results.clusters["next_mean"].isna().all()


@pytest.mark.parametrize(
    ("kept", "words"),
    [
        (
            "service_date < '2025-07-01'",
            "2025 is only partly there. Encounters are missing for July to December",
        ),
        ("service_date < '2025-12-15'", "2025 is only partly there"),
        ("service_date >= '2024-04-01'", "2024 is only partly there"),
    ],
)
def test_part_of_a_year_never_passes_as_regression_to_the_mean(tmp_path, book, kept, words):
    report = archetypes_of(tmp_path, book[0].query(kept), book[1])
    assert words in report.finding("alerts")
    assert "drift" not in report.finding("next-year")
    assert report.results.pricing["persists"].isna().all()


def test_the_stored_model_returns_own_labels_and_reports_what_is_new(tmp_path, book):
    labels = archetypes_of(tmp_path, *book).results.labels
    same = analysis.assign_members(tmp_path, encounters=book[0], members=tmp_path / "members.csv", year=2024)
    assert same.table.to_numpy().tolist() == labels.to_numpy().tolist()
    assert [note.split()[0] for note in same.notes] == ["Steady"]
    renamed = book[0].assign(
        service_category=book[0]["service_category"].cat.rename_categories({"Pharmacy": "Drugs"})
    )
    notes = " ".join(analysis.assign_members(tmp_path, encounters=renamed, year=2025).notes)
    assert "Unknown category Drugs" in notes and "Drift: Pharmacy" in notes
