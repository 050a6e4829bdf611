"""What earlier releases stored must open in every later one. Never regenerate tests/format1 or tests/format2.

Their editions are verified in test_audit, and published over in test_publish.
"""

import json

import pandas as pd
import pytest

import analysis
from analysis.files import FORMAT, altered, read_json
from analysis.inputs.study import load_study
from analysis.store.refresh import StudyState
from analysis.store.tables import load_results
from tests.formats import earlier_study
from tests.helpers import refusal


@pytest.fixture(scope="module", params=[1, 2])
def study(request, tmp_path_factory):
    return earlier_study(request.param, tmp_path_factory.mktemp("earlier"))


def test_the_fixture_is_as_it_was_stored(study):
    assert altered(study / "_results", read_json(study / "_results/manifest.json")["results"]) == []


def test_the_settings_open(study):
    assert load_study(study).reports == ["archetypes", "binning"]


@pytest.mark.parametrize("report", ["archetypes", "binning"])
def test_the_results_open_whole(study, report):
    folder = study / "_results" / report
    results = load_results(report, folder)
    assert set(results.tables) == {path.stem for path in folder.glob("*.csv")}
    for path in folder.glob("*.csv"):
        stored = pd.read_csv(path, dtype={"member_id": str})
        loaded = getattr(results, path.stem)
        assert (list(loaded), len(loaded)) == (list(stored), len(stored)), path.name
        numbers = stored.select_dtypes("number").dropna(axis=1, how="all")
        pd.testing.assert_frame_equal(loaded[numbers.columns].astype(float), numbers.astype(float))
    summary = json.loads((folder / "summary.json").read_text())
    assert results.summary | {"format": summary["format"]} == summary


def test_the_models_of_format_1_score_as_they_did(tmp_path):
    study = earlier_study(1, tmp_path)
    stored = pd.read_csv(study / "_results/archetypes/labels.csv")
    assert (
        analysis.assign_members(study).table[list(stored)].to_numpy().tolist() == stored.to_numpy().tolist()
    )
    bins = pd.read_csv(study / "_results/binning/bins.csv")
    middles = pd.DataFrame({"duration": (bins["duration_from"] + bins["duration_to"]) / 2})
    assert analysis.assign_bins(study, points=middles).table["rate"].tolist() == pytest.approx(
        bins["rate"].tolist()
    )


def test_the_models_of_format_2_score_as_they_did_from_their_own_files_alone(tmp_path):
    study = earlier_study(2, tmp_path)
    for path in study.glob("_results/*/*.*"):
        if path.name not in ("model.json", "columns.json", "sites.csv"):
            path.unlink()
    assigned = {
        "members.csv": analysis.assign_members(study),
        "members_2025.csv": analysis.assign_members(study, year=2025),
        "points.csv": analysis.assign_bins(study, points=study / "points.csv"),
    }
    for name, assignment in assigned.items():
        assignment.save(tmp_path / name)
        then = pd.read_csv(study / "assigned" / name)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name)[list(then)], then, rtol=1e-9, obj=name)


def test_an_upgrade_is_given_as_the_one_reason_why_the_results_are_stale(study):
    reasons = StudyState(study, load_study(study)).stale["binning"]
    assert reasons in (["riskreport 0.1.0 made the results"], ["riskreport 0.2.0 made the results"])


def test_a_newer_format_is_refused_by_name(tmp_path):
    study = earlier_study(1, tmp_path)
    (study / "_results/binning/model.json").write_text(f'{{"format": {FORMAT + 1}}}')
    assert "newer riskreport" in refusal(analysis.assign_bins, study, points=pd.DataFrame({"duration": [5]}))
