"""Runs on shared drives and locked-down machines, and what the user is told when something breaks."""

import errno
import itertools
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import analysis
from analysis import cli
from analysis.caches import find_a_home
from analysis.files import hash_folder
from analysis.site.build import Page
from analysis.store.workspace import open_workspace, swap_in
from tests.helpers import ROOT, refusal
from tests.sites import copy_of_stubbed, edit_manifest, edit_settings, lapse, write_a_stub_page

OUTPUTS = ("_results", "_site")


@pytest.fixture
def study(tmp_path_factory, monkeypatch):
    folder = copy_of_stubbed(tmp_path_factory, monkeypatch)
    lapse(folder, 20)
    return folder


def outputs(study):
    return [hash_folder(study / name) for name in OUTPUTS]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_outputs_keep_their_folders_and_permissions(study):
    modes = {"_results": 0o700, "_site": 0o2750, "_results/binning/bins.csv": 0o600}
    for name, bits in modes.items():
        (study / name).chmod(bits)
    before, places = outputs(study), [(study / name).stat().st_ino for name in OUTPUTS]
    analysis.render(study)
    assert outputs(study)[0] != before[0]
    assert {name: mode(study / name) for name in modes} == modes
    assert [(study / name).stat().st_ino for name in OUTPUTS] == places


def test_the_outputs_may_be_links_to_another_disk_that_holds_other_things(study, tmp_path, monkeypatch):
    for name in OUTPUTS:
        (study / name).symlink_to(shutil.move(study / name, tmp_path / name))
        (tmp_path / name / "theirs.txt").write_text("theirs")
    move = Path.replace

    def within_one_disk(path, target):
        if path.resolve().is_relative_to(tmp_path) != target.resolve().is_relative_to(tmp_path):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return move(path, target)

    monkeypatch.setattr(Path, "replace", within_one_disk)
    assert analysis.render(study) and not analysis.render(study)
    assert all((study / name).is_symlink() and (study / name / "theirs.txt").exists() for name in OUTPUTS)
    shutil.rmtree(tmp_path / "_site")
    assert "which is not there" in refusal(analysis.render, study)


def test_a_removed_picture_is_drawn_again_and_exact_reports_alone_verify(tmp_path_factory, monkeypatch):
    study = copy_of_stubbed(tmp_path_factory, monkeypatch)
    (picture := study / "_results/pictures/binning/claims.png").unlink()
    analysis.render(study)
    assert picture.exists()
    for name in OUTPUTS:
        shutil.rmtree(study / name)
    analysis.render(study, exact=True)
    assert not (study / "_site").exists() and analysis.verify(study).passed


def test_a_file_that_excel_holds_open_is_named_and_nothing_changes(study, monkeypatch):
    before, move = outputs(study), Path.replace

    def as_on_windows(path, target):
        if study / "_site/tables.xlsx" in (path, target):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        return move(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert "tables.xlsx cannot be replaced. Close any program" in refusal(analysis.render, study)
        assert outputs(study) == before and not list(study.rglob(".riskreport-*"))
    assert "binning" in analysis.render(study)


@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "Ctrl-C"])
def test_a_swap_that_dies_at_any_move_ends_in_all_the_old_files_or_all_the_new(
    tmp_path, monkeypatch, is_killed
):
    old = {
        "_results/a.csv": "old",
        "_results/gone/b.csv": "old",
        "_site/c.html": "old",
        "_site/d.html": "same",
    }
    new = {
        "_results/a.csv": "new",
        "_results/added/e.csv": "new",
        "_site/c.html": "new",
        "_site/d.html": "same",
    }
    move, endings = Path.replace, []

    def lay_out(folder, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def move_or_die(path, target):
        if (moves := next(counter)) == last or (moves > last and is_killed):
            raise KeyboardInterrupt
        return move(path, target)

    for last in range(8):
        folder, counter = tmp_path / str(last), itertools.count()
        lay_out(folder, old)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", move_or_die)
            with open_workspace(folder) as stage:
                lay_out(stage, new)
                swap_in(stage, folder, ["_results/gone"])
        if is_killed:
            with open_workspace(folder):
                pass
        left = [path for path in folder.glob("_*/**/*") if not (path.is_dir() and any(path.iterdir()))]
        endings.append({path.relative_to(folder).as_posix(): path.read_text() for path in left})
    assert endings == [old] * 5 + [new] * 3


def test_commentary_that_is_edited_during_a_render_stops_it(study, monkeypatch):
    def render_and_edit(*arguments):
        (study / "notes.md").write_text("Second thoughts.")
        return write_a_stub_page(*arguments)

    before = outputs(study)
    monkeypatch.setattr(Page, "render", render_and_edit)
    assert "changed during the run" in refusal(analysis.render, study) and outputs(study) == before


def test_a_manifest_cannot_have_a_file_outside_the_site_removed(study):
    edit_manifest(study / "_site", lambda manifest: manifest["files"].update({"../notes.md": "0"}))
    analysis.render(study)
    assert (study / "notes.md").exists()


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs to act as two users")
def test_a_second_user_takes_the_lock_and_replaces_the_outputs_in_a_shared_folder():
    def run_as(user, folder):
        os.seteuid(user)
        try:
            with open_workspace(folder) as stage:
                (stage / "_results/binning").mkdir(parents=True)
                (stage / "_results/binning/bins.csv").write_text(str(user))
                swap_in(stage, folder, ["_results/binning"])
        finally:
            os.seteuid(0)
        return (folder / "_results/binning/bins.csv").read_text()

    with tempfile.TemporaryDirectory() as shared:
        Path(shared).chmod(0o2770)
        assert [run_as(user, Path(shared)) for user in (1001, 1002, 1001)] == ["1001", "1002", "1001"]


def test_with_no_home_folder_the_caches_go_to_a_private_one(tmp_path):
    bare = {
        name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL", "NUMBA"))
    }
    code = "import analysis, matplotlib, numba.misc.appdirs as n; "
    code += "print(matplotlib.get_cachedir(), n.user_cache_dir())"
    environment = bare | {"HOME": str(tmp_path / "none"), "TMPDIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    (spare,) = tmp_path.iterdir()
    assert mode(spare) == 0o700 and not run.stderr
    assert [Path(folder).is_relative_to(spare) for folder in run.stdout.split()] == [True, True]


def test_with_a_home_folder_the_environment_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    before = dict(os.environ)
    find_a_home()
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (PermissionError(errno.EACCES, "Permission denied", "_site"), "_site cannot be used: permission is"),
        (OSError(errno.ENOSPC, "No space left on device"), "A file cannot be used: No space left on device."),
        (
            OSError(errno.EROFS, "Read-only file system", "lock"),
            "lock cannot be used: Read-only file",
        ),
        (MemoryError(), "not enough memory"),
        (RuntimeError("deep in a library"), "RuntimeError: deep in a library"),
    ],
)
def test_any_failure_ends_in_words_and_exit_code_1(monkeypatch, error, advice):
    def fail():
        raise error

    monkeypatch.setattr(cli, "app", fail)
    monkeypatch.setattr(cli, "_prepare_the_process", lambda: None)
    with pytest.raises(SystemExit) as ending:
        cli.main()
    assert (
        advice in ending.value.code
        and "Errno" not in ending.value.code
        and "Traceback" not in ending.value.code
    )


def test_check_finds_a_missing_commentary_and_a_logo_that_is_no_picture(study):
    edit_settings(study, lambda settings: settings.update(logo="policies.csv"))
    (study / "notes.md").unlink()
    message = refusal(analysis.check, study)
    assert "policies.csv must be one of .png" in message and "there is no file 'notes.md'" in message
