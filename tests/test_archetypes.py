"""The archetype method, against the plain recipe and the lesson's figures."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import StandardScaler

import analysis
from analysis.archetypes import fitting, grouping
from analysis.archetypes.fitting import apply_overrides, name_groups, silhouettes
from analysis.inputs.encounters.book import NEXT_YEAR
from analysis.inputs.ledger import READ, USED
from analysis.statistics import elbow
from tests.archetype_books import few_repeats, fitted, grouped_book, usual_model
from tests.helpers import HEADER, HEALTH, ROOT, archetypes_of, book_of, refusal, write_study
from tests.papers import paper_of


def plain_profiles(encounters, members, capped=True):
    year = encounters[encounters["service_date"].dt.year == 2024]
    if capped:
        sixth = year.groupby("member_id")["allowed"].max().nlargest(6).min()
        year = year.assign(allowed=year["allowed"].clip(upper=sixth))
    table = pd.crosstab(year["member_id"], year["service_category"].astype(str))
    table["cost"] = year.groupby("member_id")["allowed"].sum()
    table["cost"] = table["cost"].clip(upper=table["cost"].nlargest(6).min() if capped else None)
    table["months"] = year["service_date"].dt.month.groupby(year["member_id"]).nunique()
    return table.reindex(members["member_id"], fill_value=0)


def plain_points(table):
    step = table["cost"][table["cost"] > 0].median() / 2000
    return StandardScaler().fit_transform(np.log1p(table.assign(cost=table["cost"] / step)))


@pytest.fixture(scope="module")
def book():
    return grouped_book()


@pytest.mark.parametrize("sample", [grouping.STARTS, 600], ids=["whole", "sampled starts"])
def test_profiles_and_labels_match_the_plain_recipe(book, sample, monkeypatch):
    for module in (fitting, grouping):
        monkeypatch.setattr(module, "STARTS", sample)
    results, table = fitted(*book, every_k=True).results, plain_profiles(*book)
    points, labels = plain_points(table), results.labels["archetype"].to_numpy()
    model = KMeans(3, n_init=10, random_state=0).fit(points)
    assert results.features[["mean", "median", "maximum"]].to_numpy() == pytest.approx(
        table.agg(["mean", "median", "max"]).T.to_numpy()
    )
    assert adjusted_rand_score(model.labels_, labels) > 0.99
    chosen = results.k_selection.set_index("k").loc[3]
    assert chosen["inertia"] == pytest.approx(model.inertia_, rel=1e-3)
    assert chosen["silhouette"] == pytest.approx(silhouette_score(points, labels), abs=1e-4)


def test_each_archetypes_figures_match_a_plain_group_by(book):
    results, table = usual_model().results, plain_profiles(*book)
    names, labels = results.clusters["archetype"], results.labels["archetype"].to_numpy()
    cost = (
        plain_profiles(*book, capped=False)["cost"]
        .groupby(labels)
        .agg(["size", "sum", "mean", "median", "max"])
        .loc[names]
    )
    own = results.clusters[["members", "total_allowed", "mean_allowed", "median", "largest"]]
    assert own.to_numpy() == pytest.approx(cost.to_numpy())
    assert cost["mean"].is_monotonic_increasing
    assert list(results.profiles["mean"]) == pytest.approx(
        table.groupby(labels).mean().loc[names].stack().tolist()
    )
    centres = pd.DataFrame(plain_points(table)).groupby(labels).mean().loc[names]
    assert list(results.profiles["z"]) == pytest.approx(centres.stack().tolist(), abs=0.02)
    assert list(results.profiles["users"]) == (table > 0).groupby(labels).sum().loc[names].stack().tolist()


def test_groups_run_by_mean_cost_and_not_by_total():
    """With k = 5 the costliest groups are small, so the two orders differ."""
    clusters = fitted(*grouped_book(600, 2), k=5).results.clusters
    assert clusters["mean_allowed"].is_monotonic_increasing
    assert not clusters["total_allowed"].is_monotonic_increasing


def test_the_principal_components_hold_the_variance_that_they_claim(book):
    results, points = usual_model().results, plain_points(plain_profiles(*book))
    variances = np.linalg.eigvalsh(np.cov(points.T))[::-1]
    assert list(results.components[["first", "second"]].var()) == pytest.approx(list(variances[:2]))
    assert results.projection.first_share == pytest.approx(variances[0] / variances.sum())
    assert results.component_density["members"].sum() == len(points)


def test_the_silhouettes_match_scikit_learns():
    points = np.random.default_rng(0).gamma(2, 1, (1700, 4))
    labelings = [points.argmax(axis=1), np.append(np.zeros(1699, int), 1)]
    wanted = [silhouette_score(points, labels) for labels in labelings]
    assert silhouettes(points, labelings) == pytest.approx(wanted, abs=1e-5)


def test_the_currencys_unit_changes_no_label_and_no_verdict(book):
    usual, other = (
        usual_model().results,
        fitted(book[0].assign(allowed=book[0]["allowed"] / 1000), book[1]).results,
    )
    assert other.labels.equals(usual.labels)
    assert other.choices.equals(usual.choices)
    assert list(other.overlaps["scatter_ratio"]) == pytest.approx(
        list(usual.overlaps["scatter_ratio"]), abs=0.005
    )
    assert other.advice == usual.advice


def test_any_twelve_months_give_what_a_calendar_year_does(book):
    moved = book[0].assign(service_date=book[0]["service_date"] + pd.DateOffset(months=6))
    model = fitted(moved, book[1], year="2024-07-01")
    assert model.results.labels.equals(usual_model().results.labels)
    assert (model.results.summary["first_day"], model.results.summary["last_day"]) == (
        "2024-07-01",
        "2026-06-30",
    )
    assert model.predict(year="2025-07-01")["archetype"].equals(usual_model().predict(year=2025)["archetype"])


def test_the_example_lands_near_the_lesson(tmp_path):
    shutil.copytree(ROOT / "data/example", tmp_path / "data/example")
    write_study(tmp_path, {"archetypes": yaml.safe_load((ROOT / "study.yml").read_text())["archetypes"]})
    report = analysis.archetype_report(tmp_path)
    results, by_k = report.results, report.results.k_selection.set_index("k")
    assert results.clusters["archetype"].tolist() == ["Healthy", "Chronic-Maintenance", "Heavy-Use"]
    assert results.clusters["members"].tolist() == pytest.approx([4868, 2501, 631], rel=0.05)
    assert results.clusters["next_mean"].tolist() == pytest.approx([3812, 15894, 47062], rel=0.15)
    assert results.clusters["cost_share"].iloc[-1] == pytest.approx(0.6, abs=0.03)
    assert by_k["inertia"][[2, 3, 4]].tolist() == pytest.approx([47844, 37097, 33628], rel=0.05)
    assert by_k["silhouette"][[2, 3, 4]].tolist() == pytest.approx([0.408, 0.393, 0.21], abs=0.03)
    assert results.summary["ari"] >= 0.9
    assert results.agreement.set_index("preparation")["ari"]["Raw values"] < 0.3
    assert results.summary["structure_found"]
    assert "The two measures disagree" in paper_of(report)
    assert "simulated" in report.finding("alerts")
    assert "Every archetype is real and stable" in report.finding("certainty")
    assert "The choices matter little" in report.finding("choices")
    assert "An underwriter can apply" in report.finding("rules")
    assert np.trace(results.confusion["members"].to_numpy().reshape(3, 3)) > 0.95 * 8000


def test_the_elbow_rule_gives_three_on_the_lessons_curve():
    assert elbow(range(1, 11), [80000, 47844, 37097, 33628, 31000, 29000, 27500, 26200, 25000, 24000]) == 3


def test_row_order_changes_nothing(book):
    shuffled = fitted(*(table.sample(frac=1, random_state=1) for table in book)).results
    assert shuffled.model == usual_model().results.model
    for name, table in usual_model().results.tables.items():
        pd.testing.assert_frame_equal(shuffled.tables[name], table, check_exact=True)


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
    lines = books[0].ledgers["encounters"].quantity
    outside = sum(amount for line, amount in lines.items() if line not in (READ, USED, NEXT_YEAR)) / 1e6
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


def test_names_follow_the_profiles():
    z = np.array([[-0.3, -0.6, -0.6, -0.7], [0, 1, 0.6, 0.9], [2, 1.2, 1.8, 1], [1.4, -0.5, 0.2, -0.3]])
    names = name_groups(z, np.array([4, 11, 12, 5]), ["Emergency", "Pharmacy", "Cost", "Months"])
    assert names == ["Healthy", "Chronic-Maintenance", "Heavy-Use", "High Emergency"]


@few_repeats()
def test_names_can_be_overridden_and_check_finds_a_stale_override(tmp_path, book):
    assert fitted(*book, names={"healthy": "Low use"}).results.clusters["archetype"][0] == "Low use"
    files = {"encounters.parquet": book[0], "members.csv": book[1]}
    write_study(tmp_path, {"archetypes": HEALTH | {"names": {"Fit": "Low use"}}}, files)
    assert "This data gives: Healthy" in refusal(analysis.check, tmp_path)
    assert "Choose another" in refusal(apply_overrides, ["Healthy"], {"Healthy": "short history"})


def test_a_negative_total_counts_in_cost_but_not_in_the_profile(book):
    refunded = book[0]["member_id"] == book[0]["member_id"][0]
    encounters = book[0].assign(allowed=book[0]["allowed"].mask(refunded, -5))
    results = fitted(encounters, book[1]).results
    assert results.summary["members_with_negative_total"] == 1
    assert results.clusters["total_allowed"].sum() == pytest.approx(
        encounters.query("service_date < '2025'")["allowed"].sum()
    )


def test_with_no_next_year_nothing_is_priced(book):
    model = fitted(book[0].query("service_date < '2025'"), book[1])
    assert "Do not price on this study" in model.report().finding("advice")
    assert "Nothing here is tested" in paper_of(model.report())
    assert model.results.clusters["next_mean"].isna().all()
    assert model.results.summary["last_day"] == "2024-12-31"
    assert list(model.predict()) == ["member_id", "archetype"]


@pytest.mark.parametrize(
    ("kept", "words"),
    [
        (
            "service_date < '2025-07-01'",
            "2025 is only partly there. Encounters are missing for July to December",
        ),
        (
            "service_date >= '2024-04-01'",
            "2024 is only partly there. Encounters are missing for January to March",
        ),
    ],
)
def test_part_of_a_year_is_said_first_and_makes_the_advice_provisional(book, kept, words):
    report = fitted(book[0].query(kept), book[1]).report()
    assert words in report.finding("alerts")
    assert "provisional, since it rests on part of a year" in report.finding("advice")
    assert report.plot("drift") is None
    assert report.results.pricing["persists"].isna().all() and report.results.transitions.empty


@few_repeats()
def test_the_stored_model_returns_own_labels_and_reports_what_is_new(tmp_path, book):
    results = archetypes_of(tmp_path, *book, k=3).results
    same = analysis.assign_members(tmp_path, encounters=book[0], members=tmp_path / "members.csv", year=2024)
    assert same.table[["member_id", "archetype"]].to_numpy().tolist() == results.labels.to_numpy().tolist()
    rated = same.table.groupby("tier")["relativity"].agg(["size", "max"]).loc[results.rating["tier"]]
    assert rated.to_numpy() == pytest.approx(results.rating[["members", "relativity"]].to_numpy())
    assert [note.split()[0] for note in same.notes] == ["Steady", "Prices"]
    renamed = book[0].assign(
        service_category=book[0]["service_category"].cat.rename_categories({"Pharmacy": "Drugs"})
    )
    notes = " ".join(analysis.assign_members(tmp_path, encounters=renamed, year=2025).notes)
    assert "Unknown category Drugs" in notes and "Drift: Pharmacy" in notes


def test_the_stability_index_of_the_shares_by_hand(book):
    results = usual_model().results
    even = results.labels.groupby("archetype").head(100)[["member_id"]]
    index = sum((1 / 3 - share) * np.log(1 / 3 / share) for share in results.clusters["member_share"])
    notes = " ".join(usual_model().assign(book[0].merge(even), even).notes)
    assert f"Drift in the shares (stability index {index:.2f})" in notes


def test_new_frames_are_read_as_the_fitted_ones_were(book):
    theirs = book[0].rename(columns={"allowed": "paid"})
    model = analysis.Archetypes(year=2024, k=3, encounters={"columns": {"allowed": "paid"}})
    with few_repeats():
        model.fit(theirs, book[1])
    wanted = usual_model().predict(year=2025)
    assert model.predict(theirs.copy(), book[1], 2025).equals(wanted)
    assert model.predict(book[0], year=2025).equals(wanted)
