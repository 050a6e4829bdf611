"""Reads study.yml and finds the files that it names."""

import os
import re
import unicodedata
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from analysis.errors import StudyError
from analysis.inputs.files.paths import BACKSLASH_ADVICE, find_encoding, find_files, readable
from schemas.fields import QUESTION, Section, did_you_mean
from schemas.settings import Study

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
Settings = TypeVar("Settings", bound=Section)


class _TextLoader(yaml.SafeLoader):
    """Keeps scalars as typed: YAML would turn the status `No` into false and the code `011` into 9."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        node: Any = super().compose_node(parent, index)
        pairs, seen = node.value if isinstance(node, yaml.MappingNode) else [], set()
        for key in (key for key, _ in pairs if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                line = key.start_mark.line + 1
                raise StudyError(f"study.yml, line {line}: '{key.value}' is set twice. Keep one.")
            seen.add(key.value)
        # An alias counts at its full size each time, which stops a small file from expanding without end.
        children = node.value if isinstance(node, yaml.SequenceNode) else chain(*pairs)
        node.size = 1 + sum(getattr(child, "size", MAX_VALUES) for child in children)
        if node.size > MAX_VALUES:
            raise StudyError(f"study.yml expands to more than {MAX_VALUES:,} values, which is the limit.")
        return node


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(~|null|)$"), ["~", "n", ""])
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def read_text(path: Path) -> str:
    """A small file that a person typed."""
    with readable(path.name), path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise StudyError(f"{path.name} is larger than {MAX_BYTES:,} bytes, which is the limit.")
    text = data.decode(find_encoding(data, path.name)).removeprefix("\ufeff")
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))


def open_questions(text: str) -> list[str]:
    """The settings of a drafted study.yml that still wait for an answer."""
    asked = re.compile(rf" *(\w+): +{re.escape(QUESTION)} *(#.*)?")
    lines = [(at, found[1]) for at, found in enumerate(map(asked.fullmatch, text.splitlines()), 1) if found]
    return [f"study.yml, line {at}: {name} needs an answer in place of {QUESTION}" for at, name in lines]


def load_study(folder: Path) -> Study:
    if not os.path.exists(folder / "study.yml"):  # noqa: PTH110  (Path.exists raises if access is denied)
        raise StudyError(f"There is no study.yml in {folder}. Start one with: riskreport init DIR")
    text = read_text(folder / "study.yml")
    if questions := open_questions(text):
        raise StudyError(*questions)
    try:
        given = yaml.load(text, _TextLoader)
    except RecursionError:
        raise StudyError("study.yml is nested too deeply to be read.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", None) or error)
        advice = "Indent with spaces, and put quotes round text that holds : # * or %."
        raise StudyError(
            f"study.yml{f', line {mark.line + 1},' if mark else ''} is not valid YAML: {problem}. "
            + (BACKSLASH_ADVICE if "escape" in problem else advice)
        ) from None
    if not isinstance(given, dict):
        raise StudyError("study.yml holds no settings. 'riskreport init DIR' writes a commented one.")
    return checked(Study, given, "study.yml")


def checked(model: type[Settings], given: dict[str, Any], where: str) -> Settings:
    """Settings from study.yml or from Python, or a StudyError that names every mistake in them."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise StudyError(*dict.fromkeys(_describe(model, found, where) for found in error.errors())) from None


def _describe(model: type[Section], error: Any, where: str) -> str:
    keys = [key for key in error["loc"] if isinstance(key, str) and "[" not in key]
    place = f"{where}, {'.'.join(keys)}" if keys else where
    if error["type"] == "extra_forbidden":
        return f"{place}: there is no such setting. {did_you_mean(keys[-1], model.names_under(keys[:-1]))}"
    if error["type"] == "missing":
        return f"{place}: this setting is needed."
    if error["type"] == "value_error":
        return f"{place}: {error['ctx']['error']}."
    words = {"k": " (or auto)", "bins": " (or auto)", "weights": " (or auto, or equal)"}
    message = re.sub(r"dictionary( or instance of \w+)?", "set of 'name: value' settings", error["msg"])
    return f"{place}: {message}{words.get(keys[-1], '') if keys else ''}; found {error['input']!r:.60}."


def source_files(folder: Path) -> list[Path]:
    """The files to watch: study.yml, and as many of its inputs as can be found just now."""
    paths = [folder / "study.yml"]
    with suppress(StudyError, OSError):
        study = load_study(folder)
        for sources in (sources for report in study.reports for sources in study.sources(report).values()):
            for source in sources:
                with suppress(StudyError):
                    paths += find_files(folder, source)
    return paths
