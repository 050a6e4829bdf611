"""The two models, fitted on data frames as a notebook would."""

import re
import subprocess
import sys
import tempfile
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest
import yaml

import analysis
from analysis.exhibits.parts import Report
from analysis.results import roles_of
from schemas.roles import Table
from tests.helpers import ROOT, assert_same_results, few_bins, refusal, small_study
from tests.sites import work_each_study_out_once

INPUTS = ("encounters", "members", "truth", "policies", "basis")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        work_each_study_out_once(patch, tmp_path_factory.getbasetemp() / "results")
        analysis.analyse(folder := small_study(tmp_path_factory.mktemp("study")))
    return folder


def fitted(model, name, folder):
    settings = yaml.safe_load((folder / "study.yml").read_text())[name]
    paths = {key: folder / settings.pop(key) for key in INPUTS if key in settings}
    frames = {k: pd.read_parquet(p) if p.suffix == ".parquet" else pd.read_csv(p) for k, p in paths.items()}
    before = {key: frame.copy() for key, frame in frames.items()}
    model = model(**settings).fit(**frames)
    assert all(frames[key].equals(before[key]) for key in frames)
    return model, frames


@pytest.fixture(scope="module")
def groups(study):
    return fitted(analysis.Archetypes, "archetypes", study)


@pytest.fixture(scope="module")
def lapses(study):
    return fitted(analysis.ClusterBins, "binning", study)


@pytest.fixture(scope="module")
def bins():
    """The example's."""
    return fitted(analysis.ClusterBins, "binning", ROOT)


def test_frames_give_the_commands_results_and_words(study, groups, lapses):
    for (model, _), stored in ((groups, analysis.archetype_report), (lapses, analysis.binning_report)):
        report = stored(study)
        assert_same_results(model.results, report.results)
        assert model.report().finding("found") == report.finding("found")


def test_predict_gives_what_assign_writes(study, groups, lapses, bins):
    model, frames = groups
    later = model.predict(frames["encounters"], frames["members"], year=2025)
    pd.testing.assert_frame_equal(later, analysis.assign_members(study, year=2025).table)
    assert model.predict()["archetype"].tolist() == model.results.labels["archetype"].tolist()
    assert later["archetype"].tolist() != model.results.labels["archetype"].tolist()
    points = pd.DataFrame({"age": [40, 40], "duration": [5.3, 5.7]})
    pd.testing.assert_frame_equal(lapses[0].predict(points), analysis.assign_bins(study, points=points).table)
    rates = bins[0].predict(points)
    assert rates["rate"][0] > 3 * rates["rate"][1]


@few_bins()
def test_a_frame_is_validated_as_a_file_is_and_never_written_out(bins, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    policies = bins[1]["policies"][:400].rename(columns={"status": "state"})
    model = analysis.ClusterBins(claim="Lapsed", bins=2, policies={"columns": {"status": "state"}})
    assert model.fit(policies).results.summary["claims"] == (policies["state"] == "Lapsed").sum()
    assert "amount" in refusal(model.fit, policies.assign(amount=-1))
    assert "Call fit first" in refusal(lambda: model.results)


@pytest.mark.parametrize(
    "form", [pa.table, lambda frame: [frame[:200], frame[200:]], lambda frame: {"frame": frame}]
)
@few_bins()
def test_the_constructors_filter_applies_to_data_in_any_form(bins, form):
    policies = bins[1]["policies"][:400]
    model = analysis.ClusterBins(claim="Lapsed", bins=2, policies={"where": {"channel": "Direct"}})
    assert model.fit(form(policies)).results.summary["policies"] == (policies["channel"] == "Direct").sum()


def test_a_mistaken_setting_is_refused_by_the_constructor():
    assert "Did you mean 'claim'?" in refusal(analysis.ClusterBins, claim="Lapsed", claims="Lapsed")
    assert "year" in refusal(analysis.Archetypes, k=3)


def test_a_notebook_shows_page_one(groups, bins):
    for model, _ in (groups, bins):
        page = model._repr_html_()
        assert "What to do" in page and ("<table" in page or "<img" in page) and "<script" not in page
    assert analysis.Archetypes(year=2024)._repr_html_() is None


@few_bins()
def test_a_notebook_says_what_its_figures_leave_out(bins):
    basis = pd.DataFrame({"duration": [4.05], "rate": [0.15]})
    model = analysis.ClusterBins(claim="Lapsed", bins=4).fit(bins[1]["policies"][:1500], basis=basis)
    page = model._repr_html_()
    assert "amount is capped at" in page and "The basis has no rate for 2" in page
    assert "missing from the next" not in page and "read the full report’s cautions" in page
    results = replace(model.results, checks=replace(model.results.checks, vanished=20))
    assert "for 20 records" in Report("binning", model.study, results)._repr_html_()


def test_page_one_says_why_the_year_ahead_moves_otherwise_than_the_years_studied(bins):
    advice, judged = bins[0].report().finding("advice"), bins[0].results.basis.whole("judged")
    said = re.search(r"studied it would have been \+(\d+)%, as the factors go by duration", advice)
    # The page works it from the site's rounded figures.
    assert 1 + int(said[1]) / 100 == pytest.approx(judged["proposed_expected"] / judged["expected"], abs=0.01)


def test_the_public_names_are_listed_and_cost_nothing_to_import():
    assert {"Archetypes", "ClusterBins", "StudyError", "render"} <= set(dir(analysis))
    assert all(getattr(analysis, name) for name in dir(analysis))
    code = "import sys, analysis.cli; print({'pandas', 'numpy', 'sklearn', 'plotnine'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_column_of_the_results_is_declared(groups, bins):

    for model, _ in (groups, bins):
        for question in model.results.questions().values():
            for name, role in roles_of(question).items():
                if isinstance(role, Table) and not role.others:
                    assert set(model.results.tables[name]) <= set(role.columns), name


def test_a_part_that_has_gone_names_its_successor(bins, monkeypatch):
    report = bins[0].report()
    monkeypatch.setattr(Report, "layout", replace(report.layout, replaced={"tbl-old": "How many bins?"}))
    assert re.search("'tbl-old' has gone.*“How many bins[?]”.*move it aside", refusal(report.table, "old"))
    assert "Did you mean 'league'?" in refusal(report.table, "leage")
