"""Studies of simulated data, as releases 0.1.0 and 0.2.0 left them."""

import shutil
import tarfile

from tests.helpers import ROOT


def earlier_study(stored_format, parent):
    """A copy with its `_results`, and its site of editions in `published`."""
    study = shutil.copytree(ROOT / f"tests/format{stored_format}", parent / "study")
    if stored_format == 1:
        (study / "results").rename(study / "_results")
    else:
        with tarfile.open(study / "written.tar.xz") as written:
            written.extractall(study, filter="data")
    return study
