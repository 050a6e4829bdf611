"""The manual's commands and code run as printed, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from dataclasses import make_dataclass, replace
from pathlib import Path

import pandas as pd
import pytest

from analysis.archetypes.fitting import group_members
from analysis.exhibits.disclosure import disclose
from analysis.results import Results
from docs.dictionary import PAGE, dictionary
from tests.helpers import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def test_the_tutorial_ends_in_a_verified_edition(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment, study = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}, tmp_path / "pricing/study.yml"
    for language, text in blocks("tutorial.md"):
        if language == "sh":
            subprocess.run(["bash", "-ec", text], cwd=tmp_path, env=environment, check=True)
        for old, new in re.findall(r"^-(.*)\n\+(.*)", text, re.MULTILINE):
            assert old in study.read_text()
            study.write_text(study.read_text().replace(old, new))
    assert "2024 pricing review" in (tmp_path / "intranet/latest/reports/binning.html").read_text()
    assert {"archetype", "tier", "relativity"} <= set(pd.read_csv(tmp_path / "rated.csv"))
    assert (tmp_path / "pricing/_results/binning/proposed_basis.csv").is_file()
    assert (tmp_path / "pricing/_results/exact/index.html").is_file()


def test_the_python_page_runs_and_its_new_section_is_disclosed(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {"__name__": __name__}
    for language, code in blocks("python.md"):
        if language == "python":
            exec(code, names)
    model = names["groups"]
    grouping = group_members(model.read(), model.settings, 11).grouping
    exact = names["measure_concentration"](grouping)
    kind = make_dataclass("More", [("concentration", type(exact))], bases=(Results,), frozen=True)
    view = replace(names["report"].view, results=disclose(kind(exact, model={}), 11))
    (text,) = names["section"].make("text", "concentration", view)
    assert exact.costly_members > 100
    assert f"In all, {5 * round(exact.costly_members / 5)} members cost over 50,000" in text.body


def test_the_dictionary_of_results_is_current():
    assert PAGE.read_text("utf-8") == dictionary(), "Run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor
