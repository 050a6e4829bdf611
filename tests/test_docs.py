"""The manual's commands and code run as printed, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from docs.dictionary import PAGE, dictionary
from tests.archetype_books import few_repeats
from tests.helpers import ROOT, few_bins, small_study

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
# An older processor rounds otherwise. Where these names are unknown, they are ignored.
AUDITORS_PROCESSOR = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3"}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.end_to_end
def test_the_tutorial_ends_in_a_verified_edition(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment, study = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}, tmp_path / "pricing/study.yml"
    for language, text in blocks("tutorial.md"):
        if language == "sh":
            machine = AUDITORS_PROCESSOR if "riskreport verify" in text else {}
            subprocess.run(["bash", "-ec", text], cwd=tmp_path, env=environment | machine, check=True)
        for old, new in re.findall(r"^-(.*)\n\+(.*)", text, re.MULTILINE):
            assert old in study.read_text()
            study.write_text(study.read_text().replace(old, new))
    assert "2024 pricing review" in (tmp_path / "intranet/latest/reports/binning.html").read_text()
    assert {"archetype", "tier", "relativity"} <= set(pd.read_csv(tmp_path / "rated.csv"))
    assert (tmp_path / "pricing/_results/binning/proposed_basis.csv").is_file()
    assert (tmp_path / "pricing/_results/exact/index.html").is_file()


@few_bins()
@few_repeats()
def test_the_python_page_runs(tmp_path, monkeypatch):
    """On small books, under the names of the example's files."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "data/example/basis.csv", small_study(tmp_path / "data/example"))
    names = {}
    for language, code in blocks("python.md"):
        if language == "python":
            exec(code, names)
    assert names["groups"].results.summary["k"] == 3 and names["report"].finding("next-year")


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
