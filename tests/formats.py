"""Studies of simulated data, as releases 0.1.0 and 0.2.0 left them."""

import shutil

from tests.helpers import ROOT


def earlier_study(stored_format, parent):
    """A copy with its `_results`, and its site of editions in `published`."""
    study = shutil.copytree(ROOT / f"tests/format{stored_format}", parent / "study")
    if stored_format == 1:
        (study / "results").rename(study / "_results")
    else:
        shutil.unpack_archive(study / "written.tar.xz", study, filter="data")
    return study


def earlier_site(stored_format, parent):
    """The same, with every page of `_site` and `published`.

    tests/format1 has no pages, so release 0.1.0 (commit 0a10ebc) rendered and published that study again.
    """
    if stored_format > 1:
        return earlier_study(stored_format, parent)
    outputs = shutil.ignore_patterns("results", "published")
    study = shutil.copytree(ROOT / "tests/format1", parent / "study", ignore=outputs)
    shutil.unpack_archive(ROOT / "tests/format1_rendered.tar.xz", study, filter="data")
    return study
