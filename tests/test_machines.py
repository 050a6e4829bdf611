"""What the package leaves on a machine, or takes away from it."""

import os
import pickle
import subprocess
import sys

import pytest

import analysis
from analysis.caches import find_a_home
from analysis.simulate.policies import simulate_policies
from tests.archetype_books import fitted, grouped_book
from tests.helpers import ROOT, refusal


@pytest.mark.parametrize("in_the_way", [".cache", ".cache/numba"])
def test_an_unusable_cache_folder_is_replaced_by_a_private_one(tmp_path, monkeypatch, in_the_way):
    home, spare = tmp_path / "home", tmp_path / "spare"
    (home / in_the_way).parent.mkdir(parents=True)
    (home / in_the_way).write_text("A file, where a folder should be.")
    spare.mkdir()
    monkeypatch.setattr(os, "environ", {"HOME": str(home)})
    monkeypatch.setattr("tempfile.tempdir", str(spare))
    find_a_home()
    assert set(os.environ) == {"HOME", "XDG_CACHE_HOME"}
    assert os.environ["XDG_CACHE_HOME"].startswith(str(spare))


def test_the_command_keeps_quiet_about_matplotlibs_list_of_fonts():
    code = "from analysis import cli; cli._prepare_the_process(); import logging; "
    code += "logging.getLogger('matplotlib.font_manager').warning('Building the font cache')"
    assert not subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True).stderr


def test_a_pickled_model_has_no_input_row_and_still_predicts():
    encounters, members = grouped_book(301, 4)
    encounters = encounters.assign(encounter_id="Claim " + encounters["encounter_id"].astype(str))
    model = fitted(encounters, members)
    saved = pickle.dumps(model)
    assert b"Claim " not in saved
    assert pickle.loads(saved).predict(encounters, members).equals(model.predict())
    assert "not saved with a model" in refusal(pickle.loads(saved).predict)
    policies = simulate_policies(400, 1).assign(holder="Quillfeather")
    assert b"Quillfeather" not in pickle.dumps(analysis.ClusterBins(claim="Lapsed", bins=2).fit(policies))
