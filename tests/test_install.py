"""Installed outside the checkout, the product gives all four documents."""

import subprocess
import sys
import zipfile

import pytest
from pypdf import PdfReader

from tests.helpers import ROOT

pytestmark = pytest.mark.install


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_and_render_from_a_fresh_environment(tmp_path, origin):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
        (requirement,) = tmp_path.glob("*.whl")
        with zipfile.ZipFile(requirement) as wheel:
            assert not [name for name in wheel.namelist() if name.endswith((".csv", ".parquet", ".svg"))]
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--quiet", "-c", ROOT / "requirements.txt", requirement)
    run("env/bin/riskreport", "init", "s", "--example")
    run("env/bin/riskreport", "render", "s")
    for report in ("archetypes", "binning"):
        assert "The data is simulated" in (tmp_path / f"s/_site/reports/{report}.html").read_text()
        assert (
            "The data is simulated"
            in PdfReader(tmp_path / f"s/_site/reports/{report}.pdf").pages[0].extract_text()
        )
