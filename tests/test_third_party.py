"""Reference values on data that nobody here wrote. The studies are the worked examples in docs/examples."""

import pandas as pd
import pytest
import yaml

import analysis
from tests.helpers import HEALTH, ROOT, refusal, write_study


def study(tmp_path, data, name, change=None):
    settings = yaml.safe_load((ROOT / "docs/examples" / f"{name}.yml").read_text())
    if change:
        change(settings)
    (write_study(tmp_path, settings) / "data").symlink_to(data / name)
    return tmp_path


def assert_synpuf_reference(results):
    assert results.clusters["members"].tolist() == [86, 347, 67]
    assert results.clusters["next_mean"].tolist() == pytest.approx([752.84, 6528.64, 15517.67], abs=0.005)
    assert (results.summary["encounters"], results.summary["total_allowed"]) == (17_571, 2_951_390)
    assert results.k_selection.set_index("k").loc[3].tolist() == pytest.approx([1217.37, 0.448], abs=0.005)


@pytest.mark.parametrize("order", [1, 2])
def test_prepared_synpuf_in_any_row_order(tmp_path, third_party, order):
    names = {"encounters.parquet": "encounters.csv.gz", "members.csv": "members.csv"}
    files = {
        ours: pd.read_csv(third_party / "synpuf" / name, dtype=str).sample(frac=1, random_state=order)
        for ours, name in names.items()
    }
    write_study(tmp_path, {"archetypes": HEALTH | {"year": 2008, "k": 3}}, files)
    assert_synpuf_reference(analysis.archetype_report(tmp_path).results)


def test_raw_synpuf_with_its_months_of_cover(tmp_path, third_party):
    report = analysis.archetype_report(study(tmp_path, third_party, "synpuf"))
    assert_synpuf_reference(report.results)
    found = report.finding("found")
    assert "Of the 86 Healthy members, 50 had no cover" in found
    assert "1,579 a covered year, against 753 a head" in found
    assert "descriptive only" in found
    assert report.results.prediction.query("basis == 'member'")["r2"][:2].tolist() == pytest.approx(
        [0.13, 0.23], abs=0.02
    )
    assert report.results.clusters["stability"].tolist() == pytest.approx([0.97, 0.83, 0.73], abs=0.08)


def test_tuva_claim_lines(tmp_path, third_party):
    results = analysis.archetype_report(study(tmp_path, third_party, "tuva")).results
    assert (results.summary["encounters"], results.summary["total_allowed"]) == (3684, 700_611.48)
    assert (results.features["mean"][:4] * 100).tolist() == pytest.approx([9, 225, 611, 2839])
    assert results.clusters["member_months"].sum() == 820
    assert results.clusters["uncovered_cost"].sum() / 700_611.48 == pytest.approx(0.13, abs=0.005)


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


def test_annuity_census_matches_the_published_study(tmp_path, third_party):
    results = analysis.binning_report(study(tmp_path, third_party, "annuity_census")).results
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


def test_us_lapse_matches_and_its_first_month_stands_out(tmp_path, third_party):
    results = analysis.binning_report(study(tmp_path, third_party, "us_lapse")).results
    assert_as_expected(results, third_party / "us_lapse/expected.csv")
    top = results.features.iloc[0]
    assert (top["direction"], top["duration_from"]) == ("high", 0)
    assert top["duration_to"] < 0.1


def test_fr_disability_shows_its_three_year_spike(tmp_path, third_party):
    results = analysis.binning_report(study(tmp_path, third_party, "fr_disability")).results
    assert (results.summary["claims"], len(results.excluded)) == (14_731, 32)
    assert results.summary["exposure"] == pytest.approx(39_844.08, abs=0.005)
    top = results.features.iloc[0]
    assert top["direction"] == "high"
    assert top["duration_from"] < 1095 / 365.25 < top["duration_to"] < top["duration_from"] + 0.1
