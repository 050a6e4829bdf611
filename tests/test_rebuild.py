"""Results follow the content of their sources, and survive failed, killed and simultaneous runs."""

import os
import resource
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

import analysis
from analysis import cli
from analysis.files import hash_folder
from analysis.inputs.study import load_study
from analysis.models.bins import ClusterBins
from analysis.progress import showing
from analysis.site import render as watch
from analysis.store import refresh
from analysis.store.refresh import StudyState
from tests.helpers import COMMAND, refusal, riskreport, small_study
from tests.sites import edit_manifest, edit_settings, edit_text, work_each_study_out_once


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    folder = small_study(tmp_path_factory.mktemp("analysed"))
    with pytest.MonkeyPatch.context() as patch:
        work_each_study_out_once(patch, tmp_path_factory.getbasetemp() / "results")
        assert analysis.analyse(folder) == ["archetypes", "binning"]
    return folder


@pytest.fixture
def study(analysed, tmp_path, tmp_path_factory, monkeypatch):
    work_each_study_out_once(monkeypatch, tmp_path_factory.getbasetemp() / "results")
    return shutil.copytree(analysed, tmp_path / "study")


def drop_last_policy(study):
    path = study / "policies.csv"
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))
    os.utime(path, ns=times)


def test_a_touched_file_or_a_new_title_recomputes_nothing(study):
    (study / "policies.csv").touch()
    edit_settings(study, lambda settings: settings.update(title="Another"))
    assert analysis.analyse(study) == []


def test_new_policies_with_an_old_timestamp_redo_only_binning(study, capsys):
    drop_last_policy(study)
    with showing():
        assert analysis.analyse(study) == ["binning"]
    assert "Analysing binning: input policies.csv changed" in capsys.readouterr().out


def test_a_setting_a_version_code_or_an_edited_result_makes_it_stale(study, monkeypatch):
    def stale():
        return list(StudyState(study, load_study(study)).stale)

    versions = refresh.versions()
    with monkeypatch.context() as patch:
        patch.setattr(refresh, "code_hash", lambda: "new")
        assert stale() == ["archetypes", "binning"]
    with monkeypatch.context() as patch:
        patch.setattr(refresh, "versions", lambda: versions | {"numpy": "0"})
        assert stale() == ["archetypes", "binning"]
    edit_settings(study, lambda settings: settings["binning"].update(bins=5))
    assert stale() == ["binning"]
    (study / "_results/archetypes/labels.csv").write_text("edited")
    assert stale() == ["archetypes", "binning"]


def test_categories_in_another_order_are_stale_since_the_first_match_wins(study):
    def state_with(*names):
        categories = {name: "Lab" if name == "Lab" else "*" for name in names}
        edit_settings(study, lambda settings: settings["archetypes"].update(categories=categories))
        return StudyState(study, load_study(study))

    settings = state_with("Lab", "Other").records["archetypes"]["settings"]
    edit_manifest(study / "_results", lambda manifest: manifest["settings"].update(archetypes=settings))
    assert not state_with("Lab", "Other").stale
    assert state_with("Other", "Lab").stale == {"archetypes": ["the settings were rearranged"]}


def test_a_removed_section_takes_its_results_with_it(study):
    edit_settings(study, lambda settings: settings.pop("archetypes"))
    analysis.analyse(study)
    assert sorted(path.name for path in (study / "_results").iterdir()) == ["binning", "manifest.json"]


def test_bad_input_in_both_reports_is_listed_at_once_and_touches_nothing(study):
    before = hash_folder(study / "_results")
    for name, row in (
        ("members.csv", "M0000001,never,F\n"),
        ("policies.csv", "P,2015-01-01,old,4,5,Lapsed,Direct,1\n"),
    ):
        with (study / name).open("a") as file:
            file.write(row)
    (study / "policies.csv").write_text(
        (study / "policies.csv").read_text() + "Q,2015-01-01,40,4,3,Lapsed,Direct,1\n"
    )
    assert "3 problems" in refusal(analysis.analyse, study)
    assert hash_folder(study / "_results") == before
    assert CliRunner().invoke(cli.app, ["analyse", "--nonsense"]).exit_code == 2


def test_a_full_disk_leaves_the_last_results_and_the_next_run_recovers(study):
    before, limits = hash_folder(study / "_results"), resource.getrlimit(resource.RLIMIT_FSIZE)
    drop_last_policy(study)
    analysis.analyse(shutil.copytree(study, study.with_name("with room")))
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            analysis.analyse(study)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert hash_folder(study / "_results") == before
    assert analysis.analyse(study) == ["binning"]


def test_a_killed_run_leaves_the_last_results_and_the_next_run_recovers(study):
    before = hash_folder(study / "_results")
    drop_last_policy(study)
    with subprocess.Popen([COMMAND, "analyse", study], stdout=subprocess.PIPE, text=True) as run:
        assert any(line.startswith("Analysing binning") for line in run.stdout)
        run.kill()
    assert hash_folder(study / "_results") == before
    assert analysis.analyse(study) == ["binning"] and not list(study.glob(".riskreport/stage-*"))


def test_two_runs_at_once_take_turns(study):
    drop_last_policy(study)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(analysis.analyse, [study, study])) == [[], ["binning"]]


@pytest.mark.parametrize("changes_back", [False, True])
def test_a_file_that_changes_while_it_is_read_is_not_recorded(study, monkeypatch, changes_back):
    drop_last_policy(study)
    read, content = ClusterBins.read, (study / "policies.csv").read_bytes()

    def read_during_a_copy(*arguments):
        drop_last_policy(study)
        inputs = read(*arguments)
        if changes_back:
            (study / "policies.csv").write_bytes(content)
        return inputs

    monkeypatch.setattr(ClusterBins, "read", read_during_a_copy)
    assert "changed while it was being read" in refusal(analysis.analyse, study)


def test_watch_waits_for_a_copy_and_outlives_any_failure(study, monkeypatch):
    seen, stop, content = [], threading.Event(), (study / "policies.csv").read_text()

    def render(folder, exact):
        seen.append((folder / "policies.csv").read_text())
        if len(seen) == 1:
            raise RuntimeError("deep in a library")

    def wait_for(count):
        deadline = time.monotonic() + 60
        while len(seen) < count and time.monotonic() < deadline:
            time.sleep(0.05)

    monkeypatch.setattr(watch, "render", render)
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.1)
    watcher = threading.Thread(target=watch.watch, args=(study, stop))
    (study / "policies.csv").write_text("nonsense")
    watcher.start()
    wait_for(1)
    for end in [*range(1000, len(content), len(content) // 30), None]:
        (study / "policies.csv").write_text(content[:end])
        time.sleep(0.1)
    wait_for(2)
    stop.set()
    watcher.join()
    assert seen == ["nonsense", content]


def test_verify_passes_from_elsewhere_on_other_threads_zone_and_locale(study):
    elsewhere = {
        "TZ": "Pacific/Auckland",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "OMP_NUM_THREADS": "3",
        "OPENBLAS_NUM_THREADS": "1",
    }
    one_core = (
        (lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
        if hasattr(os, "sched_setaffinity")
        else None
    )
    run = riskreport("verify", study, cwd="/", env=os.environ | elsewhere, preexec_fn=one_core)
    assert run.returncode == 0 and run.stdout.startswith("Verified")


def test_verify_names_an_input_a_setting_and_an_edited_result(study):
    edit_text(study / "_results/archetypes/summary.json", '"members": 400', '"members": 410')
    drop_last_policy(study)
    edit_settings(study, lambda settings: settings["binning"].update(bins=5))
    verdict = analysis.verify(study)
    assert verdict.exit_status == 1
    assert {
        "binning: input policies.csv changed",
        "binning: setting bins was 4 and is 5",
        "_results/archetypes/summary.json was edited or removed",
        "_results/archetypes/summary.json, members: recorded 410, recomputed 400 (-10)",
    } <= set(verdict.differences)


def test_init_never_overwrites_and_its_settings_are_valid(tmp_path):
    analysis.init(tmp_path)
    assert "data/policies.csv: no such file" in refusal(analysis.check, tmp_path)
    assert "does not overwrite" in refusal(analysis.init, tmp_path, example=True)
    analysis.init(tmp_path, reports=True)
    assert (tmp_path / "reports/binning.qmd").is_file()
