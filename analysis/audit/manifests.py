"""Whether a study and its outputs are as their manifests record. Any release's can be checked this far."""

from dataclasses import dataclass, field
from pathlib import Path

from analysis.errors import StudyError
from analysis.exhibits.edition import (
    edition_id,
    has_same_data,
    identity,
    public_settings,
    short_name,
    without_folders,
)
from analysis.files import FORMAT, MANIFEST, altered, files_in, flatten, read_json
from analysis.site.history import published_record
from analysis.site.publish import EDITIONS
from analysis.store.earlier import FORMAT_1_WITHHELD, earlier_id
from analysis.store.refresh import Record, StudyState, changed_files, changed_values, versions
from analysis.store.workspace import EXACT, PICTURES, RESULTS, SITE
from schemas.settings import Study


@dataclass
class Verdict:
    differences: list[str] = field(default_factory=list)
    # What could not be made again, with the remedy.
    unchecked: list[str] = field(default_factory=list)
    # Other versions, rounding, and files that are no part of the edition. They do not fail the check.
    notes: list[str] = field(default_factory=list)
    edition: str | None = None

    @property
    def passed(self) -> bool:
        return not (self.differences or self.unchecked)

    @property
    def exit_status(self) -> int:
        return 1 if self.differences else 3 if self.unchecked else 0

    def __str__(self) -> str:
        subject = f"edition {self.edition}" if self.edition else "_results"
        endings = {
            0: f"Verified: {subject} was made again from its inputs, and matches.",
            1: f"Not verified: {subject} differs.",
            3: f"Not verified: no difference was found, but {subject} could not be made again in full.",
        }
        found = {"Note": self.notes, "Differs": self.differences, "Not checked": self.unchecked}
        lines = [f"{heading}: {line}." for heading, each in found.items() for line in each]
        return "\n".join([*lines, endings[self.exit_status]])


class Output:
    """A folder with a manifest: the results, an edition, or its exact copy. Messages call it `prefix`."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        self.home, self.prefix, manifest = path.parent, prefix, read_json(path)
        self.manifest, self.is_edition = manifest, "files" in manifest
        contents = ("files", "edition", "figures") if self.is_edition else ("results",)
        if not {"inputs", "settings", "code", "versions", *contents} <= set(manifest):
            raise StudyError(f"{path} is not a riskreport manifest.")
        self.edition, self.release = manifest.get("edition"), manifest["versions"].get("riskreport")
        self.is_from_this_release = (manifest["format"], self.release) == (FORMAT, versions()["riskreport"])
        self.hashes = dict(manifest[contents[0]])
        for report, pictures in manifest.get(PICTURES, {}).items():
            self.hashes |= {f"{PICTURES}/{report}/{name}": known for name, known in pictures.items()}


def outputs_of(folder: Path) -> dict[str, Output]:
    names = [name for name in (RESULTS, SITE, f"{RESULTS}/{EXACT}") if (folder / name / MANIFEST).is_file()]
    return {name: Output(folder / name / MANIFEST, f"{name}/") for name in names}


class Comparison(StudyState):
    """A study as it stands, to hold against manifests. What differs is added to its `verdict`."""

    def __init__(self, folder: Path, study: Study) -> None:
        super().__init__(folder, study)
        self.identity, self.verdict = identity(folder, study, self.records), Verdict()

    def check(self, output: Output) -> None:
        covered, differences = list(output.manifest["inputs"]), self.verdict.differences
        for report in dict.fromkeys([*self.study.reports, *covered]):
            if report in covered and report in self.study.reports:
                differences += [f"{report}: {line}" for line in self._changed_sources(output, report)]
            else:
                differences.append(f"study.yml's {report} {'is gone' if report in covered else 'is new'}")
        if output.is_edition:
            differences += self._changed_identity(output)
        found = set(files_in(output.home))
        if output.is_edition and not found & set(output.hashes):
            differences.append("the edition's pages are missing: none is beside its manifest")
            return
        differences += [output.prefix + line for line in altered(output.home, output.hashes)]
        # The exact reports are an output of their own.
        exact = {name for name in found if name.startswith(f"{EXACT}/") and f"{EXACT}/{MANIFEST}" in found}
        for name in sorted(found - exact - {*output.hashes, MANIFEST}):
            if output.home.parent.name == EDITIONS:
                differences.append(f"the file {name} was added")
            else:
                self.verdict.notes.append(f"{output.prefix}{name} is in no manifest, and was not checked")

    def _changed_sources(self, output: Output, report: str) -> list[str]:
        manifest, record = output.manifest, self.records[report]
        was = {key: manifest[key][report] for key in ("inputs", "settings")}
        if "fingerprints" not in manifest:
            return self._changes(output, report, was, record)
        # A published manifest has one fingerprint for all the files. The study's memory can say which it was.
        remembered = published_record(self.folder, str(output.edition))
        lines = self._changes(output, report, remembered["reports"][report], record) if remembered else []
        if not lines and not has_same_data(manifest, report, record):
            files = " or ".join(dict.fromkeys(short_name(item["file"]) for item in record["inputs"]))
            lines = [f"input {files} changed, or a filter did"]
        public = ({"inputs": [], "settings": public_settings(each["settings"])} for each in (was, record))
        return lines + self._changes(output, report, *public)

    def _changes(self, output: Output, report: str, *records: Record) -> list[str]:
        """Between two records, but for folders: an auditor's copy of the inputs may be kept anywhere."""
        files = [[(short_name(item["file"]), item["sha256"]) for item in each["inputs"]] for each in records]
        was, now = (flatten(without_folders(each["settings"])) for each in records)
        # Another release has other defaults, so only what study.yml states is compared.
        stated = flatten(getattr(self.study, report).model_dump(mode="json", exclude_unset=True))
        names = was | now if output.is_from_this_release else [*stated, "min_cell"]
        # The engines give the same results.
        names = [name for name in names if name != "engine" and was.get(name) != FORMAT_1_WITHHELD]
        settings = changed_values("setting", {n: was.get(n) for n in names}, {n: now.get(n) for n in names})
        return [f"input {line}" for line in changed_files(*files)] + settings

    def _changed_identity(self, output: Output) -> list[str]:
        manifest = output.manifest
        stated, current = manifest["presentation"], self.identity["presentation"]
        lines = changed_values("setting", stated, {name: current.get(name) for name in stated})
        was, now = manifest.get("documents", {}), self.identity["documents"]
        # A copy of the documents that another release shipped looks like the study's own.
        now = {name: known for name, known in now.items() if name in was or output.is_from_this_release}
        lines += changed_files(was.items(), now.items())
        if output.edition != (earlier_id(manifest) or edition_id(manifest | {"release": output.release})):
            lines.append("the manifest was edited: its id does not follow from the rest of it")
        if output.home.parent.name == EDITIONS and output.home.name != output.edition:
            lines.append(f"the folder {output.home.name} holds edition {output.edition}")
        return lines
