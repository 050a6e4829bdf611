"""What format 1 stored must open in every later release. Never regenerate tests/format1.

Its published edition is opened in test_publish and test_audit.
"""

import json
import shutil

import pandas as pd
import pytest

import analysis
from analysis.store.hashing import FORMAT, altered, plain, read_json
from analysis.store.tables import load_results
from tests.helpers import ROOT, refusal

FIXTURE = ROOT / "tests/format1"


@pytest.fixture
def study(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "study")
    (folder / "results").rename(folder / "_results")
    return folder


def test_the_fixture_is_as_it_was_stored():
    assert altered(FIXTURE / "results", read_json(FIXTURE / "results/manifest.json")["results"]) == []


@pytest.mark.parametrize("report", ["archetypes", "binning"])
def test_the_results_open_whole(report):
    folder = FIXTURE / "results" / report
    results = load_results(report, folder)
    for path in folder.glob("*.csv"):
        stored = pd.read_csv(path, dtype={"member_id": str})
        loaded = getattr(results, path.stem)
        assert (list(loaded), len(loaded)) == (list(stored), len(stored)), path.name
        numbers = stored.select_dtypes("number").dropna(axis=1, how="all")
        assert loaded[numbers.columns].to_numpy(float) == pytest.approx(numbers.to_numpy(float), nan_ok=True)
    for name, loaded in (("summary", results.summary), ("model", results.model)):
        stored = json.loads((folder / f"{name}.json").read_text())
        assert {key: plain(loaded[key]) for key in stored if key != "format"} | {"format": 1} == stored


def test_a_question_newer_than_the_results_has_no_answer():
    results = load_results("archetypes", FIXTURE / "results/archetypes")
    assert results.projection is None and results.component_centres.empty


def test_the_models_score(study):
    stored = pd.read_csv(study / "_results/archetypes/labels.csv")
    assert analysis.assign_members(study).table.to_numpy().tolist() == stored.to_numpy().tolist()
    bins = pd.read_csv(study / "_results/binning/bins.csv")
    middles = pd.DataFrame({"duration": (bins["duration_from"] + bins["duration_to"]) / 2})
    assert analysis.assign_bins(study, points=middles).table["rate"].tolist() == pytest.approx(
        bins["rate"].tolist()
    )


def test_a_newer_format_is_refused_by_name(study):
    (study / "_results/binning/model.json").write_text(f'{{"format": {FORMAT + 1}}}')
    assert "newer riskreport" in refusal(analysis.assign_bins, study, points=pd.DataFrame({"duration": [5]}))
