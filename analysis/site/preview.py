"""Keeps `quarto preview` from showing stale numbers."""

import json
import shutil
from pathlib import Path

from analysis.exhibits.sources import CONFIG
from analysis.inputs.study import source_files

# _quarto.yml includes this. Quarto watches any file that its settings name, and does not copy it to the site.
WATCH_LIST = ".riskreport/watched.yml"


def keep_fresh(folder: Path) -> None:
    # A preview reuses a document's last output unless the document changed, even with freeze off.
    shutil.rmtree(folder / ".quarto" / "_freeze", ignore_errors=True)
    watched, unseen = folder / WATCH_LIST, (folder / WATCH_LIST).with_suffix(".unseen")
    watched.parent.mkdir(exist_ok=True)
    # A first preview read its settings before this list existed. Its next render makes it reread them.
    if not watched.exists():
        unseen.touch()
    elif unseen.exists():
        unseen.unlink()
        (folder / CONFIG).touch()
    watched.write_text(json.dumps({"riskreport-sources": list(map(str, source_files(folder)))}), "utf-8")
