"""What format 1 stored must open in every later release. Never regenerate tests/format1."""

import shutil

import pandas as pd
import pytest

import analysis
from analysis.site.catalogue import describe_changes, index_page
from analysis.store.compute import load_results
from analysis.store.hashing import FORMAT, altered, read_json
from tests.helpers import ROOT, refusal

FIXTURE = ROOT / "tests/format1"


@pytest.fixture
def study(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "study")
    (folder / "results").rename(folder / "_results")
    return folder


def test_the_results_open_whole():
    assert altered(FIXTURE / "results", read_json(FIXTURE / "results/manifest.json")["results"]) == []
    archetypes, binning = (
        load_results(name, FIXTURE / "results" / name) for name in ("archetypes", "binning")
    )
    assert (
        archetypes.clusters["members"].sum() == len(archetypes.labels) == archetypes.summary["members"] == 120
    )
    assert binning.bins["claims"].sum() == (pd.read_csv(FIXTURE / "policies.csv")["status"] == "Lapsed").sum()


def test_the_models_score(study):
    stored = pd.read_csv(study / "_results/archetypes/labels.csv")
    assert analysis.assign_members(study).table.to_numpy().tolist() == stored.to_numpy().tolist()
    bins = pd.read_csv(study / "_results/binning/bins.csv")
    middles = pd.DataFrame({"duration": (bins["duration_from"] + bins["duration_to"]) / 2})
    assert analysis.assign_bins(study, points=middles).table["rate"].tolist() == pytest.approx(
        bins["rate"].tolist()
    )


def test_the_published_edition_is_listed_and_its_manifest_is_read(study):
    editions = read_json(study / "published/editions.json")["editions"]
    path = study / "published/editions" / editions[0]["edition"] / "manifest.json"
    assert editions[0]["edition"] in index_page(editions)
    assert describe_changes(read_json(path), read_json(path)) == [
        "Member archetypes: unchanged.",
        "Cluster binning: unchanged.",
    ]
    differences = " ".join(analysis.verify(study, path).differences)
    assert "input" not in differences and "Headlines" not in differences


def test_a_newer_format_is_refused_by_name(study):
    (study / "_results/binning/model.json").write_text(f'{{"format": {FORMAT + 1}}}')
    assert "newer riskreport" in refusal(analysis.assign_bins, study, points=pd.DataFrame({"duration": [5]}))
