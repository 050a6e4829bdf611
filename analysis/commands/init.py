"""Starts a study."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from analysis.errors import StudyError, failure
from analysis.exhibits.sources import SHIPPED, document_files
from analysis.files import hash_file
from analysis.inputs.study import open_questions
from analysis.site.preview import keep_fresh
from schemas.json_schema import study_schema

TEMPLATE = Path(__file__).with_name("study.yml")
SCHEMA_FILE = "study.schema.json"
_IGNORED = "data/\n_results/\n_site/\n.riskreport/\n.quarto/\nreports/figures/\n"


def init(
    folder: str | Path,
    example: bool = False,
    reports: bool = False,
    from_files: str | Path | Iterable[str | Path] = (),
) -> list[str]:
    """Writes study.yml in `folder`: a commented one, the `example`'s, or a draft `from_files` of your own.

    `reports` adds editable documents. Only the JSON Schema is ever overwritten.
    Returns the questions that a draft leaves open.

    >>> analysis.init("another-study")
    []
    """
    folder = Path(folder).resolve()
    extracts = [from_files] if isinstance(from_files, str | Path) else list(from_files)
    if example and extracts:
        raise StudyError("Start from the example or from your own files, not both.")
    files = {name: path.read_bytes() for name, path in document_files(SHIPPED).items()} if reports else {}
    new_study = example or bool(extracts) or not (reports and (folder / "study.yml").exists())
    wanted = [*files, *["study.yml"] * new_study, *["data/example"] * example]
    if present := [name for name in wanted if (folder / name).exists()]:
        raise StudyError(f"{folder} already has {', '.join(present)}, and init does not overwrite.")
    try:
        # Paths that lead out of the study can be followed only once its folder exists.
        folder.mkdir(parents=True, exist_ok=True)
        text = _settings(folder, example, extracts) if new_study else ""
        files |= {"study.yml": text.encode()} if new_study else {}
        files |= {} if (folder / ".gitignore").exists() else {".gitignore": _IGNORED.encode()}
        files[SCHEMA_FILE] = json.dumps(study_schema(_help_text()), indent=1).encode()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        if example:
            _add_example(folder)
        if reports:
            # So that even a first preview knows which inputs to watch.
            keep_fresh(folder)
    except OSError as error:
        raise StudyError(f"{folder} cannot be written: {failure(error)}") from None
    return open_questions(text)


def _settings(folder: Path, example: bool, extracts: list[str | Path]) -> str:
    if extracts:
        from analysis.inputs.draft.study import draft_study

        text = draft_study(folder, extracts)
    else:
        text = (SHIPPED / "study.yml" if example else TEMPLATE).read_text("utf-8")
    return f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}"


def _help_text() -> dict[str, str]:
    """The template's remark beside each setting."""
    return dict(re.findall(r"^ *(?:# )?(\w+):.*?  # (.+)$", TEMPLATE.read_text("utf-8"), re.MULTILINE))


def _add_example(folder: Path) -> None:
    from analysis.simulate.example import RECORD, write_example

    written = write_example(folder / RECORD.parent)
    (folder / RECORD).write_text(json.dumps([hash_file(path) for path in written], indent=1), "utf-8")
