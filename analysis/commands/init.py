"""Starts a study."""

import json
import shutil
from pathlib import Path

from analysis.errors import StudyError
from analysis.report.sources import SHIPPED, document_files
from analysis.simulate.example import RECORD, write_example
from analysis.store.hashing import hash_file


def init(folder: str | Path, example: bool = False, reports: bool = False) -> None:
    """Writes study.yml, with simulated data or editable documents if asked. It never overwrites a file."""
    folder = Path(folder)
    files = document_files(SHIPPED) if reports else {}
    if example or not (reports and (folder / "study.yml").exists()):
        files["study.yml"] = SHIPPED / "study.yml" if example else Path(__file__).with_name("study.yml")
    if present := [name for name in [*files, *["data/example"] * example] if (folder / name).exists()]:
        raise StudyError(f"{folder} already has {', '.join(present)}, and init does not overwrite.")
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(
            "data/\n_results/\n_site/\n.riskreport/\n.quarto/\nreports/figures/\n", "utf-8"
        )
    if example:
        written = write_example(folder / RECORD.parent)
        (folder / RECORD).write_text(json.dumps([hash_file(path) for path in written], indent=1), "utf-8")
