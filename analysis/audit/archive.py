"""One private file that holds an edition and all that it was made from."""

import json
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from analysis.errors import StudyError
from analysis.exhibits.front import Front
from analysis.exhibits.sources import own_documents
from analysis.inputs.files.paths import find_files
from analysis.inputs.study import load_study
from analysis.simulate.example import RECORD as SIMULATED
from analysis.site.render import SiteState
from analysis.site.templates import render_template
from analysis.store.hashing import FORMAT, files_in, read_json
from analysis.store.refresh import MANIFEST
from analysis.store.stamp import confirm_unchanged
from analysis.store.workspace import RESULTS, SITE, open_workspace
from schemas.settings import Study

_INDEX, _STUDY, _OUTSIDE = "archive.json", "study", "outside"
# Libraries that only some inputs need.
_EXTRAS = ("pyspark", "deltalake", "pyreadstat")


def _packed(folder: Path, path: Path) -> str:
    """Where a file goes in the archive. Those outside the study keep their whole path."""
    if path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts:
        return f"{_STUDY}/{path.relative_to(folder).as_posix()}"
    whole = Path(os.path.normpath(path))
    return "/".join([_OUTSIDE, "".join(filter(str.isalnum, whole.anchor)) or "root", *whole.parts[1:]])


def _expanded(written: str) -> Path:
    return Path(written.replace("\\", "/")).expanduser()


def _written_paths(study: Study) -> list[str]:
    sources = [
        source for report in study.reports for each in study.sources(report).values() for source in each
    ]
    if tables := [source.table for source in sources if source.table]:
        raise StudyError(
            f"The table {tables[0]} cannot be archived. Export it as Parquet, and give its path."
        )
    commentaries = [getattr(study, report).commentary for report in study.reports]
    return [path for path in [*(source.path for source in sources), study.logo, *commentaries] if path]


def _contents(folder: Path, study: Study, state: SiteState) -> dict[str, Path]:
    sources = [
        source for report in study.reports for each in study.sources(report).values() for source in each
    ]
    paths = [folder / "study.yml", *(path for source in sources for path in find_files(folder, source))]
    paths += [*own_documents(folder).values(), *Front(folder, study).files.values()]
    paths += [folder / SIMULATED] * (folder / SIMULATED).is_file()
    paths += [folder / SITE / name for name in [*state.recorded["files"], MANIFEST]]
    return {_packed(folder, path): path for path in [*paths, *files_in(folder / RESULTS).values()]}


def installed_versions() -> list[str]:
    """riskreport and all that it depends on, as pip takes them."""
    found: dict[str, str] = {}
    waiting, seen = [Requirement(name) for name in ("riskreport", *_EXTRAS)], set()
    while waiting:
        wanted = waiting.pop()
        if (key := (canonicalize_name(wanted.name), *sorted(wanted.extras))) not in seen:
            seen.add(key)
            with suppress(PackageNotFoundError):
                package = distribution(wanted.name)
                found[key[0]] = package.version
                for each in map(Requirement, package.requires or []):
                    if not each.marker or any(
                        each.marker.evaluate({"extra": e}) for e in ["", *wanted.extras]
                    ):
                        waiting.append(each)
    return [f"{name}=={version}" for name, version in sorted(found.items())]


def _edition_in(path: Path) -> str | None:
    with suppress(OSError, KeyError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as existing:
        return str(json.loads(existing.read(_INDEX))["edition"])
    return None


def archive(folder: str | Path = ".", *, to: str | Path) -> Path:
    """Saves the edition in `_site/` with its inputs, settings, documents, exact results and versions."""
    folder, target = Path(folder).resolve(), Path(to).resolve()
    study = load_study(folder)
    if target.suffix.lower() != ".zip":
        raise StudyError(f"{to}: the archive must be a .zip file.")
    if target.is_relative_to((folder / SITE).resolve()) or any(
        (p / "editions.json").exists() for p in target.parents
    ):
        raise StudyError(f"{to} is on a site, and an archive holds the data itself. Choose a private folder.")
    places = {path: _packed(folder, folder / _expanded(path)) for path in _written_paths(study)}
    with open_workspace(folder):
        state = SiteState(folder, study, folder / SITE)
        state.require_current()
        edition = state.recorded["edition"]
        if target.exists() and _edition_in(target) != edition:
            raise StudyError(f"{to} exists, and is not an archive of edition {edition}. Choose another name.")
        texts = {
            _INDEX: json.dumps({"format": FORMAT, "edition": edition, "paths": places}, indent=1),
            "requirements.txt": "\n".join([*installed_versions(), ""]),
            "README.txt": render_template(None, "archive.txt", **state.recorded),
        }
        target.parent.mkdir(parents=True, exist_ok=True)
        # mkstemp lets only its owner read the file.
        handle, part = tempfile.mkstemp(".part", dir=target.parent)
        try:
            with (
                os.fdopen(handle, "wb") as file,
                zipfile.ZipFile(
                    file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
                ) as packed,
            ):
                for name, text in texts.items():
                    packed.writestr(name, text)
                for name, path in _contents(folder, study, state).items():
                    packed.write(path, name)
            for report, stamp in state.refresh.stamps.items():
                confirm_unchanged(stamp, folder, study, report)
            Path(part).replace(target)
        finally:
            Path(part).unlink(missing_ok=True)
    return target


def unpack(path: Path, target: Path) -> tuple[Path, Study]:
    """Returns the study's folder, and its settings with every path leading to the archive's own copy."""
    try:
        with zipfile.ZipFile(path) as packed:
            packed.getinfo(_INDEX)
            if (size := sum(item.file_size for item in packed.infolist())) > shutil.disk_usage(
                target.parent
            ).free:
                raise StudyError(
                    f"{path} unpacks to {size:,} bytes, which do not fit in {target.parent.parent}."
                )
            packed.extractall(target)
    except FileNotFoundError:
        raise StudyError(f"{path}: no such file.") from None
    except (KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise StudyError(f"{path} is damaged, or was not written by riskreport archive.") from None
    folder, places = target / _STUDY, read_json(target / _INDEX)["paths"]

    def moved(written: str | None) -> str | None:
        place = Path(os.path.normpath(target / places.get(written, f"{_STUDY}/{written}")))
        if not place.is_relative_to(target):
            raise StudyError(f"{path} does not hold {written}, which its study.yml names.")
        return written and os.path.relpath(place, folder)

    study, sections = load_study(folder), {}
    for report in study.reports:
        sources = {
            name: [source.model_copy(update={"path": moved(source.path)}) for source in each]
            for name, each in study.sources(report).items()
        }
        settings = getattr(study, report)
        sections[report] = settings.model_copy(update=sources | {"commentary": moved(settings.commentary)})
    return folder, study.model_copy(update=sections | {"logo": moved(study.logo)})
