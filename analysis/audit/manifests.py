"""Whether a study and its outputs are as their manifests record. Any release's can be checked this far."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from analysis.audit.verdict import Verdict
from analysis.errors import StudyError
from analysis.exhibits.edition import (
    Record,
    edition_id,
    has_same_data,
    identity,
    public_settings,
    short_name,
    without_folders,
)
from analysis.exhibits.text import listing
from analysis.json_files import FORMAT, read_json
from analysis.site.history import published_record
from analysis.site.publish import EDITIONS, LATEST
from analysis.site.templates import as_latest
from analysis.store.earlier import FORMAT_1_WITHHELD, format_1_id
from analysis.store.hashing import altered, files_in
from analysis.store.refresh import MANIFEST, RECORD
from analysis.store.stamp import changed_files, changed_values, flatten, take_stamps, versions
from analysis.store.workspace import EXACT, PICTURES, RESULTS, SITE
from schemas.settings import Study


@dataclass(frozen=True)
class Output:
    """A folder with a manifest: the results, an edition, or its exact copy."""

    home: Path
    manifest: Record
    # Opens the names of its files in a message.
    prefix: str = ""

    @classmethod
    def at(cls, path: Path, prefix: str = "") -> Self:
        manifest = read_json(path)
        contents = ("files", "edition", "figures") if "files" in manifest else ("results",)
        if not all(key in manifest for key in ("inputs", "settings", "code", "versions", *contents)):
            raise StudyError(f"{path} is not a riskreport manifest.")
        return cls(path.parent, manifest, prefix)

    @property
    def is_edition(self) -> bool:
        return "files" in self.manifest

    @property
    def release(self) -> str:
        return str(self.manifest["versions"].get("riskreport"))

    @property
    def is_from_this_release(self) -> bool:
        return (self.manifest["format"], self.release) == (FORMAT, versions()["riskreport"])

    @property
    def hashes(self) -> dict[str, str]:
        if self.is_edition:
            return dict(self.manifest["files"])
        hashes = dict(self.manifest["results"])
        for report, pictures in self.manifest.get(PICTURES, {}).items():
            hashes |= {f"{PICTURES}/{report}/{name}": known for name, known in pictures.items()}
        return hashes

    @property
    def names(self) -> list[str]:
        records = [] if self.is_edition else [f"{report}/{RECORD}" for report in self.manifest["inputs"]]
        return [*self.hashes, *records, MANIFEST]


def outputs_of(folder: Path) -> dict[str, Output]:
    names = [name for name in (RESULTS, SITE, f"{RESULTS}/{EXACT}") if (folder / name / MANIFEST).is_file()]
    return {name: Output.at(folder / name / MANIFEST, f"{name}/") for name in names}


class Comparison:
    """A study as it stands, to hold against manifests."""

    def __init__(self, folder: Path, study: Study) -> None:
        self.folder, self.study, self.verdict = folder, study, Verdict()
        self.stamps = take_stamps(folder, study)
        self.records = {report: stamp.record() for report, stamp in self.stamps.items()}
        self.identity = identity(folder, study, self.records)

    def check(self, output: Output) -> None:
        covered = list(output.manifest["inputs"])
        for report in sorted({*covered} ^ {*self.study.reports}):
            self.verdict.differ(f"study.yml's {report} {'is gone' if report in covered else 'is new'}")
        for report in (report for report in self.study.reports if report in covered):
            self.verdict.differ(*(f"{report}: {line}" for line in self._changed_sources(output, report)))
        if output.is_edition:
            self._check_identity(output)
        self._check_files(output)

    def _changed_sources(self, output: Output, report: str) -> list[str]:
        manifest, record = output.manifest, self.records[report]
        if "fingerprints" not in manifest:
            recorded = {key: manifest[key][report] for key in ("inputs", "settings")}
            return self._changes(output, report, recorded)
        # A published manifest has one fingerprint for all the files. The study's memory can say which it was.
        remembered = published_record(self.folder, str(manifest["edition"]))
        lines = self._changes(output, report, remembered["reports"][report]) if remembered else []
        if not lines and not has_same_data(manifest, report, record):
            files = listing(dict.fromkeys(short_name(item["file"]) for item in record["inputs"]), "or")
            lines = [f"input {files} changed, or a filter did"]
        was, now = (public_settings(each) for each in (manifest["settings"][report], record["settings"]))
        return lines + self._changed_settings(output, report, was, now)

    def _changes(self, output: Output, report: str, recorded: Record) -> list[str]:
        """An auditor's copy of the inputs may be kept anywhere."""
        both = (recorded, self.records[report])
        files = [[(short_name(item["file"]), item["sha256"]) for item in each["inputs"]] for each in both]
        was, now = (without_folders(each["settings"]) for each in both)
        inputs = [f"input {line}" for line in changed_files(*files)]
        return inputs + self._changed_settings(output, report, was, now)

    def _changed_settings(self, output: Output, report: str, recorded: Record, current: Record) -> list[str]:
        was, now = flatten(recorded), flatten(current)
        # Another release has other defaults, so only what study.yml states is compared.
        stated = flatten(getattr(self.study, report).model_dump(mode="json", exclude_unset=True))
        names = was | now if output.is_from_this_release else [*stated, "min_cell"]
        # The engines give the same results.
        names = [name for name in names if name != "engine" and was.get(name) != FORMAT_1_WITHHELD]
        return changed_values("setting", {n: was.get(n) for n in names}, {n: now.get(n) for n in names})

    def _check_identity(self, output: Output) -> None:
        manifest = output.manifest
        stated, current = manifest["presentation"], self.identity["presentation"]
        self.verdict.differ(*changed_values("setting", stated, {name: current.get(name) for name in stated}))
        was, now = manifest.get("documents", {}), self.identity["documents"]
        # A copy of the documents that another release shipped looks like the study's own.
        now = {name: known for name, known in now.items() if name in was or output.is_from_this_release}
        self.verdict.differ(*changed_files(was.items(), now.items()))
        is_format_1 = manifest["format"] == 1
        due = format_1_id(manifest) if is_format_1 else edition_id(manifest | {"release": output.release})
        if manifest["edition"] != due:
            self.verdict.differ("the manifest was edited: its id does not follow from the rest of it")
        if output.home.parent.name == EDITIONS and output.home.name != manifest["edition"]:
            self.verdict.differ(f"the folder {output.home.name} holds edition {manifest['edition']}")

    def _check_files(self, output: Output) -> None:
        found = set(files_in(output.home))
        if output.is_edition and not found & set(output.hashes):
            self.verdict.differ("the edition's pages are missing: none is beside its manifest")
            return
        edited = altered(output.home, output.hashes)
        self.verdict.differ(*(f"{output.prefix}{name} was edited or removed" for name in edited))
        # The exact reports are an output of their own.
        exact = {name for name in found if name.startswith(f"{EXACT}/") and f"{EXACT}/{MANIFEST}" in found}
        for name in sorted(found - exact - set(output.names)):
            if output.home.parent.name == EDITIONS:
                self.verdict.differ(f"the file {name} was added")
            else:
                self.verdict.note(f"{output.prefix}{name} is in no manifest, and was not checked")

    def open_published(self, path: Path) -> Output:
        """`latest/` is a copy of an edition with its outward links changed, so it stands for that edition."""
        given = Output.at(path / MANIFEST if path.is_dir() else path)
        home = given.home.with_name(EDITIONS) / str(given.manifest.get("edition"))
        if given.home.name != LATEST or not home.is_dir():
            return given
        due = {name: as_latest(name, file.read_bytes()) for name, file in files_in(home).items()}
        copies = {name: file.read_bytes() for name, file in files_in(given.home).items()}
        self.verdict.differ(*(f"{LATEST}/{n} was edited or removed" for n in due if copies.get(n) != due[n]))
        for name in sorted(copies.keys() - due.keys()):
            self.verdict.note(f"{LATEST}/{name} is in no manifest, and was not checked")
        return Output.at(home / MANIFEST)
