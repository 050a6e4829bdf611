"""One private file that holds an edition and all that it was made from."""

import json
import os
import re
import shutil
import tempfile
import zlib
from collections import Counter
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from analysis.audit.manifests import Comparison, Output, outputs_of
from analysis.errors import StudyError
from analysis.exhibits.sources import Front, own_documents
from analysis.files import MANIFEST, SCRATCH, files_in, read_json
from analysis.inputs.files.paths import find_files
from analysis.inputs.study import load_study
from analysis.progress import say
from analysis.simulate.example import RECORD as SIMULATED
from analysis.site.history import published_record
from analysis.site.publish import CATALOGUE
from analysis.site.templates import render_template
from analysis.store.refresh import versions
from analysis.store.workspace import RESULTS, SITE, open_workspace
from schemas.settings import Study
from schemas.source import Source

_INDEX, _README, _REQUIREMENTS = "archive.json", "README.txt", "requirements.txt"
_STUDY, _OUTSIDE = "study", "outside"


def archive(folder: str | Path = ".", *, to: str | Path, edition: str | None = None) -> Path:
    """Saves the edition in the study's `folder`, with all that it was made from, in the .zip file `to`.

    With `edition`, any other id is refused. The file holds people's records, so only its owner can read it.

    >>> pages = analysis.render()
    >>> analysis.archive(to="audit.zip").name
    'audit.zip'
    """
    folder, target = Path(folder).resolve(), Path(to).resolve()
    study = load_study(folder)
    if target.suffix.lower() != ".zip":
        raise StudyError(f"{to}: the archive must be a .zip file.")
    if any(above == (folder / SITE).resolve() or (above / CATALOGUE).exists() for above in target.parents):
        raise StudyError(f"{to} is on a site, and an archive holds the data itself. Choose a private folder.")
    commentaries = [getattr(study, report).commentary for report in study.reports]
    written = filter(None, [*(source.path for source in _sources(study)), study.logo, *commentaries])
    places = {path: _place(folder, folder / Path(path.replace("\\", "/")).expanduser()) for path in written}
    # A file that is named after a published edition must hold that one.
    named = (name for name in re.findall(r"[0-9a-f]{12}", target.name) if published_record(folder, name))
    with open_workspace(folder):
        outputs, now = outputs_of(folder), Comparison(folder, study)
        held = _current_edition(now, outputs, edition or next(named, None))
        if target.exists() and _edition_in(target) != held:
            raise StudyError(f"{to} exists, and is not an archive of edition {held}. Choose another name.")
        # The release that made the edition must be able to open it.
        index = {"format": outputs[SITE].manifest["format"], "edition": held, "paths": places}
        texts = {_INDEX: json.dumps(index, indent=1)} | _instructions(outputs[SITE])
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=target.parent) as scratch:
            (unfinished := Path(scratch, target.name)).touch(0o600)
            with ZipFile(unfinished, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as packed:
                for name, text in texts.items():
                    packed.writestr(name, text)
                for name, path in {_place(folder, path): path for path in _contents(now, outputs)}.items():
                    packed.write(path, name)
            for report in study.reports:
                now.confirm_unchanged(report)
            unfinished.replace(target)
    say(f"Wrote edition {held} to {target}. It holds the data itself, so keep it private.")
    return target


def _current_edition(now: Comparison, outputs: dict[str, Output], wanted: str | None) -> str:
    if not {RESULTS, SITE} <= set(outputs):
        raise StudyError("There is no edition to archive yet. Run riskreport render first.")
    held = str(outputs[SITE].edition)
    if wanted not in (None, held):
        raise StudyError(
            f"{SITE} holds edition {held}, and not edition {wanted}. To archive that one, restore its "
            "inputs, settings and documents, and run riskreport render with its release."
        )
    for output in outputs.values():
        now.check(output)
    if outputs[RESULTS].edition != held:
        now.verdict.differences.append(f"{RESULTS} was written after it")
    if reasons := "; ".join([*dict.fromkeys(now.verdict.differences)][:3]):
        raise StudyError(f"Edition {held} is stale ({reasons}). Run riskreport render first.")
    return held


def _edition_in(path: Path) -> str | None:
    with suppress(OSError, KeyError, ValueError, BadZipFile), ZipFile(path) as existing:
        return str(json.loads(existing.read(_INDEX))["edition"])
    return None


def _place(folder: Path, path: Path) -> str:
    """Where a file goes in the archive. Those outside the study keep their whole path."""
    if path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts:
        return f"{_STUDY}/{path.relative_to(folder).as_posix()}"
    whole = Path(os.path.normpath(path))
    return "/".join([_OUTSIDE, "".join(filter(str.isalnum, whole.anchor)) or "root", *whole.parts[1:]])


def _sources(study: Study) -> list[Source]:
    sources = [source for name in study.reports for each in study.sources(name).values() for source in each]
    if table := next((source.table for source in sources if source.table), None):
        raise StudyError(f"The table {table} cannot be archived. Export it as Parquet, and give its path.")
    return sources


def _contents(now: Comparison, outputs: dict[str, Output]) -> list[Path]:
    """Each is either something that the edition is made from, or is listed by a manifest."""
    folder = now.folder
    paths = [folder / "study.yml", *own_documents(folder).values(), *Front(folder, now.study).files.values()]
    paths += [path for source in _sources(now.study) for path in find_files(folder, source)]
    if (folder / SIMULATED).is_file():
        paths.append(folder / SIMULATED)
    # Earlier releases kept files there that no manifest lists.
    if not outputs[SITE].is_from_this_release:
        paths += files_in(folder / RESULTS).values()
    return paths + [output.home / name for output in outputs.values() for name in (*output.hashes, MANIFEST)]


def _instructions(site: Output) -> dict[str, str]:
    others = ("python", "system", "quarto")
    pins = {name: version for name, version in site.manifest["versions"].items() if name not in others}
    installed = {each.name.lower().replace("_", "-"): each.version for each in distributions() if each.name}
    # Once anything has been upgraded, only the versions in the manifest are known.
    if pins.items() <= versions().items():
        pins = installed | pins
    requirements = "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))
    return {_README: render_template(None, "archive.txt", **site.manifest), _REQUIREMENTS: requirements}


def is_archive(path: Path) -> bool:
    """A .zip file, or the folder that one was unzipped to, or the study in that."""
    if not path.is_dir():
        return path.is_file() or path.suffix == ".zip"
    return (path / _INDEX).is_file() or (path.name == _STUDY and path.with_name(_INDEX).is_file())


def unpack(path: Path, scratch: Path) -> tuple[Path, Study, list[str]]:
    """The study's folder; its settings, with every path led to the archive's copy; all the files' names."""
    if path.is_dir():
        root = path if (path / _INDEX).is_file() else path.parent
        names = list(files_in(root))
    else:
        root, names = scratch, _unzip(path, scratch)
    folder, places = root / _STUDY, read_json(root / _INDEX).get("paths", {})

    def moved(written: str | None) -> str | None:
        place = Path(os.path.normpath(root / places.get(written, f"{_STUDY}/{written}")))
        if not place.is_relative_to(root):
            raise StudyError(f"{path} does not hold {written}, which its study.yml names.")
        return written and os.path.relpath(place, folder)

    study, sections = load_study(folder), {}
    _sources(study)
    for report in study.reports:
        settings = getattr(study, report)
        changes: dict[str, object] = {"commentary": moved(settings.commentary)}
        for name, sources in study.sources(report).items():
            changes[name] = [source.model_copy(update={"path": moved(source.path)}) for source in sources]
        sections[report] = settings.model_copy(update=changes)
    return folder, study.model_copy(update=sections | {"logo": moved(study.logo)}), names


def _unzip(path: Path, target: Path) -> list[str]:
    try:
        with ZipFile(path) as packed:
            packed.getinfo(_INDEX)
            files = [item for item in packed.infolist() if not item.is_dir()]
            if (size := sum(item.file_size for item in files)) > shutil.disk_usage(target.parent).free:
                raise StudyError(f"{path} unpacks to {size:,} bytes, too many for {target.parents[1]}.")
            packed.extractall(target)
    except FileNotFoundError:
        raise StudyError(f"{path}: no such file.") from None
    except (KeyError, EOFError, BadZipFile, zlib.error):
        raise StudyError(f"{path} is damaged, or was not written by riskreport archive.") from None
    return [item.filename for item in files]


def check_contents(now: Comparison, names: list[str], outputs: dict[str, Output]) -> None:
    """Of an archive with files of these `names`, whatever the other checks will not reach."""
    root, differences = now.folder.parent, now.verdict.differences
    if not {RESULTS, SITE} <= set(outputs):
        differences.append(f"the archive lacks the manifest of {RESULTS} or of {SITE}")
        return
    site, due = outputs[SITE], {_INDEX, _README, _REQUIREMENTS}
    due |= {Path(os.path.relpath(path, root)).as_posix() for path in _contents(now, outputs)}
    # A viewer may show either of two files with one name.
    added = [name for name, copies in Counter(names).items() if copies > 1 or name not in due]
    differences += [f"{name} was added to the archive" for name in added]
    if (stated := read_json(root / _INDEX)["edition"]) != site.edition:
        differences.append(f"{_INDEX} names edition {stated}")
    for name, text in _instructions(site).items():
        if (root / name).is_file() and (root / name).read_bytes() == text.encode():
            continue
        if name == _README and site.is_from_this_release:
            differences.append(f"{name} was edited or removed")
        else:
            now.verdict.notes.append(f"{name} was not checked: it is not what this installation would write")
