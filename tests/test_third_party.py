"""Reference values on data that nobody here wrote. The studies are the worked examples in docs/examples."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml

import analysis
from analysis.inputs.ledger import Ledger
from analysis.inputs.study import load_study
from analysis.store.refresh import model_of
from tests.helpers import HEALTH, ROOT, refusal, write_study

pytestmark = pytest.mark.usefixtures("with_few_bins")


def study(tmp_path, data, name, change=None):
    settings = yaml.safe_load((ROOT / "docs/examples" / f"{name}.yml").read_text())
    if change:
        change(settings)
    (write_study(tmp_path, settings) / "data").symlink_to(data / name)
    return tmp_path


@pytest.fixture(scope="module")
def report_of(tmp_path_factory, third_party):
    @cache
    def report(name):
        folder = study(tmp_path_factory.mktemp(name), third_party, name)
        return (analysis.binning_report if load_study(folder).binning else analysis.archetype_report)(folder)

    return report


def assert_same_inputs(ours, theirs):
    if isinstance(ours, Ledger):
        # The rest names the files.
        assert (ours.rows, ours.quantity) == (theirs.rows, theirs.quantity)
        assert len(ours.excluded_rows()) == len(theirs.excluded_rows())
    elif isinstance(ours, pd.DataFrame | pd.Series | pd.Index | pd.Categorical):
        assert ours.equals(theirs)
    elif isinstance(ours, dict):
        assert_same_inputs(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same_inputs(*pair)
    elif hasattr(ours, "__dict__"):
        assert_same_inputs(vars(ours), vars(theirs))
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", [path.stem for path in sorted(ROOT.glob("docs/examples/*.yml"))])
def test_frames_give_a_model_the_same_inputs_as_files(name, third_party, tmp_path, monkeypatch):
    stored = load_study(study(tmp_path, third_party, name))
    (report,) = stored.reports
    settings = yaml.safe_load((tmp_path / "study.yml").read_text())[report]

    # As text, or pandas would drop the zeros that SynPUF's ids start with.
    @cache
    def read(path):
        file = tmp_path / path
        return pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file, dtype=str)

    def as_frame(source):
        return source.model_dump(exclude_unset=True, exclude={"path"}) | {"frame": read(source.path)}

    frames = {key: list(map(as_frame, each)) for key, each in stored.sources(report).items()}
    of_files = model_of(tmp_path, stored, report)
    model = type(of_files)(**{key: value for key, value in settings.items() if key not in frames})
    monkeypatch.setattr(model, "learn", lambda inputs: inputs)
    assert_same_inputs(model.fit(**frames), of_files.read())


def assert_synpuf_reference(results):
    assert results.clusters["members"].tolist() == [86, 347, 67]
    assert results.clusters["next_mean"].tolist() == pytest.approx([752.84, 6528.64, 15517.67], abs=0.005)
    assert (results.summary["encounters"], results.summary["total_allowed"]) == (17_571, 2_951_390)
    assert results.k_selection.set_index("k")["silhouette"][3] == pytest.approx(0.448, abs=0.005)


def inertia_of(encounters, labels, cost_unit):
    """Of the lesson's profiles, worked in plain pandas."""
    rows = encounters[encounters["service_date"].str.startswith("2008")]
    member = rows["member_id"]
    profiles = pd.crosstab(member, rows["service_category"])
    cost = rows["allowed"].astype(float).groupby(member).sum()
    profiles["cost"] = cost.clip(lower=0) / (cost_unit or cost[cost > 0].median() / 2000)
    profiles["months"] = rows["service_date"].str[:7].groupby(member).nunique()
    logs = np.log1p(profiles.reindex(labels["member_id"], fill_value=0))
    points = (logs - logs.mean()) / logs.std(ddof=0)
    return ((points - points.groupby(labels["archetype"].to_numpy()).transform("mean")) ** 2).sum().sum()


def test_prepared_synpuf_in_a_shuffled_order(tmp_path, third_party):
    names = {"encounters.parquet": "encounters.csv.gz", "members.csv": "members.csv"}
    files = {
        ours: pd.read_csv(third_party / "synpuf" / name, dtype=str).sample(frac=1, random_state=1)
        for ours, name in names.items()
    }
    files["members.csv"] = files["members.csv"].drop(columns="death_date")
    write_study(tmp_path, {"archetypes": HEALTH | {"year": 2008, "k": 3}}, files)
    results, encounters = analysis.archetype_report(tmp_path).results, files["encounters.parquet"]
    assert_synpuf_reference(results)
    # The reference logs dollars. The same groups have that inertia, and ours but for the cap.
    assert inertia_of(encounters, results.labels, 1) == pytest.approx(1217.37, abs=0.005)
    inertia = results.k_selection.set_index("k")["inertia"][3]
    assert inertia == pytest.approx(inertia_of(encounters, results.labels, None), rel=0.001)


def test_raw_synpuf_sets_short_histories_aside(report_of, third_party):
    people = pd.read_csv(third_party / "synpuf/bene.csv.gz").query("BENE_YEAR == 2008")
    short = (people["BENE_SMI_CVRAGE_TOT_MONS"] < 9).sum()
    clusters = report_of("synpuf").results.clusters.set_index("archetype")
    assert clusters["members"]["Short history"] >= short > 50
    ratios = clusters["next_cost_per_year"].to_numpy() / report_of("synpuf").results.pricing["relativity"]
    assert ratios.to_numpy() == pytest.approx(ratios[0])
    assert clusters[["members", "total_allowed"]].sum().tolist() == pytest.approx([500, 2_951_390])


def test_raw_synpuf_with_everyone_clustered(tmp_path, third_party):
    folder = study(tmp_path, third_party, "synpuf", lambda s: s["archetypes"].update(min_months=0))
    report = analysis.archetype_report(folder)
    assert_synpuf_reference(report.results)
    healthy = report.results.history.set_index(["archetype", "history"])["members"]["Healthy"]
    assert healthy["No cover"] == 50
    assert report.results.prediction["r2"][0] < report.results.prediction["r2"][1]
    assert report.results.clusters["stability"].tolist() == pytest.approx([0.97, 0.83, 0.73], abs=0.08)


def test_tuva_claim_lines(report_of):
    results = report_of("tuva").results
    assert (results.summary["encounters"], results.summary["total_allowed"]) == (3684, 700_611.48)
    assert (results.features["mean"][:4] * 100).tolist() == pytest.approx([9, 225, 611, 2839])
    # The spans touch 820 months, of which 14 are after a death.
    assert results.clusters["member_months"].sum() == 806
    uncovered = results.clusters["uncovered_cost"].sum() / results.groups.capped_total
    assert uncovered == pytest.approx(0.13, abs=0.03)


def test_tuva_stops_until_told_how_lines_add_up(tmp_path, third_party):
    folder = study(
        tmp_path, third_party, "tuva", lambda s: s["archetypes"]["encounters"][0].pop("line_amounts")
    )
    assert "line_amounts" in refusal(analysis.check, folder)


def assert_as_expected(results, path):
    expected = pd.read_csv(path)
    assert results.years[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)
    assert results.unit_bins.groupby("duration")["exposure"].sum().tolist() == pytest.approx(
        expected["exposure"].tolist()
    )


def test_annuity_census_matches_the_published_study(report_of, third_party):
    results = report_of("annuity_census").results
    assert_as_expected(results, third_party / "annuity_census/expected.csv")
    first_five = results.by_years.query("by == 'inc_guar' and duration < 5")
    assert first_five["claims"].tolist() == [56, 92, 67, 123, 97, 46, 68, 57, 45, 67]
    assert first_five["initial_exposure"].round().tolist() == [
        7720,
        7103,
        6447,
        5799,
        5106,
        11532,
        10612,
        9650,
        8737,
        7810,
    ]


def test_us_lapse_matches_and_its_first_month_stands_out(report_of, third_party):
    results = report_of("us_lapse").results
    assert_as_expected(results, third_party / "us_lapse/expected.csv")
    top = results.features.iloc[0]
    assert (top["direction"], top["duration_from"]) == ("high", 0)
    assert top["duration_to"] < 0.1


def test_fr_disability_shows_its_three_year_spike(report_of):
    results = report_of("fr_disability").results
    assert (results.summary["claims"], len(results.excluded)) == (14_731, 32)
    assert results.summary["exposure"] == pytest.approx(39_844.08, abs=0.005)
    top = results.features.iloc[0]
    assert top["direction"] == "high"
    assert top["duration_from"] < 1095 / 365.25 < top["duration_to"] < top["duration_from"] + 0.1


def test_fr_disability_s_proposal_does_not_take_its_doubtful_fall(report_of):
    report = report_of("fr_disability")
    results = report.results
    assert results.periods.fall_in_doubt and report.finding("advice").startswith("Find out why")
    assert not {"calendar", "issue_year"} & set(results.proposal.keys)
    by_duration = results.ratio_bins.query("view == 'duration'")
    assert by_duration["proposed_expected"].sum() == pytest.approx(by_duration["claims"].sum(), rel=0.1)


def test_us_lapse_s_high_early_years_are_no_one_off(report_of):
    one_offs = report_of("us_lapse").results.unusual_periods.query("reason == 'one-off'")
    assert (one_offs["from"] // 1).tolist() == [2009]


def test_annuity_census_withholds_only_its_small_rows(report_of):
    report = report_of("annuity_census")
    exact, shown = report.results.by_years, report.view.results.by_years
    small = (exact["claims"].between(1, 10) | (exact["spells"] < 11)).sum()
    assert 0 < small < 10 and len(shown) >= len(exact) - 2 * small
    assert shown["claims"].isna().sum() <= small
