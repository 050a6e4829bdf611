"""Recomputes a study from its inputs, and compares with what was recorded."""

import re
import tempfile
from pathlib import Path

from analysis.audit import edition as editions
from analysis.audit import provenance
from analysis.audit.archive import unpack
from analysis.audit.verdict import Verdict, check_results
from analysis.errors import StudyError, gather
from analysis.exhibits.document import StudyReport
from analysis.exhibits.edition import IDENTITY, Record, identity
from analysis.exhibits.job import Job
from analysis.inputs.study import load_study
from analysis.progress import step
from analysis.site.build import Build
from analysis.site.history import published_record
from analysis.site.publish import EDITIONS, LATEST
from analysis.site.quarto import find_quarto
from analysis.store.compute import RECORD, model_of, read_stamped, write_results
from analysis.store.hashing import read_json, read_json_or_nothing
from analysis.store.refresh import MANIFEST
from analysis.store.stamp import take_stamp, versions
from analysis.store.workspace import RESULTS, SITE
from schemas.settings import Study

# What format 1 did where study.yml was silent.
_FORMAT_1_DEFAULTS = {"exit_day": "exposed", "min_months": 0}


def verify(
    folder: str | Path = ".", manifest: str | Path | None = None, *, edition: str | None = None
) -> Verdict:
    """Checks a study's outputs, an archive, or the edition with this manifest or id. It writes nothing."""
    folder = Path(folder).resolve()
    with tempfile.TemporaryDirectory(prefix="riskreport-", ignore_cleanup_errors=True) as scratch:
        if folder.is_file() or (folder.suffix == ".zip" and not folder.exists()):
            folder, study = unpack(folder, Path(scratch, "archive"))
            paths = [folder / name / MANIFEST for name in (RESULTS, SITE)]
        else:
            study = load_study(folder)
            paths = [path for name in (RESULTS, SITE) if (path := folder / name / MANIFEST).is_file()]
            if not manifest and _lost_its_pages(folder):
                return Verdict(
                    [f"{SITE} has no manifest, so its pages cannot be checked. Run riskreport render"]
                )
        if manifest or edition:
            given = Path(manifest).resolve() if manifest else _find(folder, str(edition))
            paths = [given / MANIFEST if given.is_dir() else given]
        if not paths:
            raise StudyError(
                "There is nothing to verify yet. Run riskreport render, or give a published --manifest."
            )
        return _Audit(folder, study, {path: _read_manifest(path) for path in paths}, Path(scratch)).run()


def _lost_its_pages(folder: Path) -> bool:
    rendered = "edition" in read_json_or_nothing(folder / RESULTS / MANIFEST)
    return rendered and not (folder / SITE / MANIFEST).is_file()


def _find(folder: Path, edition: str) -> Path:
    """As published, if the study has published it; or else in _site."""
    record = published_record(folder, edition) if re.fullmatch(r"\w+", edition) else None
    sites = [*(record["sites"] if record else []), Path.cwd()]
    for home in [*(Path(site, EDITIONS, edition) for site in sites), folder / SITE]:
        if read_json_or_nothing(home / MANIFEST).get("edition") == edition:
            return home
    raise StudyError(
        f"Edition {edition} is not in {SITE}, nor on a site that this study published it to. "
        "Give its manifest.json with --manifest, or verify its archive."
    )


def _read_manifest(path: Path) -> Record:
    manifest = read_json(path)
    needs = ["inputs", "settings", "code", "versions"]
    needs += ["files", "edition", "figures", "presentation"] if "results" not in manifest else []
    needs += IDENTITY if "results" not in manifest else []
    if not set(needs) <= set(manifest):
        raise StudyError(f"{path} is not a riskreport manifest.")
    if "restricted" in manifest:
        raise StudyError(f"{path} belongs to the exact reports. Verify the study, or a published edition.")
    return manifest


def _is_this_release(manifest: Record) -> bool:
    return manifest["format"] > 1 and _release(manifest) == versions()["riskreport"]


def _release(manifest: Record) -> str:
    return str(manifest["versions"].get("riskreport"))


def _as_in_format_1(study: Study) -> Study:
    sections = {}
    for report in study.reports:
        settings = getattr(study, report)
        unset = type(settings).model_fields.keys() - settings.model_fields_set
        sections[report] = settings.model_copy(
            update={n: v for n, v in _FORMAT_1_DEFAULTS.items() if n in unset}
        )
    return study.model_copy(update=sections)


class _Audit:
    def __init__(self, folder: Path, study: Study, manifests: dict[Path, Record], scratch: Path) -> None:
        self.folder, self.manifests, self.scratch, self.verdict = folder, manifests, scratch, Verdict()
        is_old = all(manifest["format"] == 1 for manifest in manifests.values())
        self.study, self.fresh = _as_in_format_1(study) if is_old else study, scratch / RESULTS
        self.software = versions() | versions(for_pages=True)

    def run(self) -> Verdict:
        for release in (_release(each) for each in self.manifests.values() if not _is_this_release(each)):
            self.verdict.note(
                f"This was made by riskreport {release}, and you have {self.software['riskreport']}. To "
                f"reproduce it in full, install riskreport=={release}. Its figures are compared by their "
                "keys, and may differ where a method has changed. "
                "Its pages are checked only by their hashes"
            )
        try:
            self.records = dict(zip(self.study.reports, gather(self._recompute, self.study.reports)))
        except StudyError as error:
            raise StudyError(*(f"{note}." for note in self.verdict.notes), *error.problems) from None
        for path, manifest in self.manifests.items():
            try:
                self._check(path.parent, manifest)
            except (KeyError, TypeError, AttributeError) as error:
                raise StudyError(
                    f"{path} is damaged, or was not written by riskreport ({error!r:.80})."
                ) from error
        for path, manifest in self.manifests.items():
            if self.verdict.passed and "files" in manifest and _is_this_release(manifest):
                self._remake(self._home(path.parent, manifest), manifest)
        return self.verdict

    def _recompute(self, report: str) -> Record:
        model, stamp = model_of(self.folder, self.study, report), take_stamp(self.folder, self.study, report)
        write_results(model, read_stamped(model, stamp), stamp, self.fresh / report)
        return read_json(self.fresh / report / RECORD)

    def _job(self, manifest: Record) -> Job:
        """Format 1 published its figures unrounded."""
        exact = manifest["format"] == 1
        return Job(str(self.folder), str(self.fresh), manifest["edition"], exact, manifest["versions"])

    @staticmethod
    def _home(place: Path, manifest: Record) -> Path:
        home = place.with_name(EDITIONS) / manifest["edition"]
        return home if place.name == LATEST and home.is_dir() else place

    def _check(self, place: Path, manifest: Record) -> None:
        verdict, same = self.verdict, _is_this_release(manifest)
        reports = [name for name in self.study.reports if name in manifest["inputs"]]
        if list(manifest["inputs"]) != self.study.reports:
            covered, stated = " and ".join(manifest["inputs"]), " and ".join(self.study.reports)
            verdict.differ(f"the record covers {covered}, and study.yml {stated}")
        now = identity(self.folder, self.study, self.records)
        if same:
            for name, was in manifest["versions"].items():
                if self.software.get(name, was) != was:
                    verdict.note(f"version of {name} was {was} and is {self.software[name]}")
            if any(now["code"].get(name, code) != code for name, code in manifest["code"].items()):
                verdict.note("the code changed, though its version number did not")
        for name in reports:
            self._check_sources(manifest, now, name)
        if "files" not in manifest:
            for name in reports:
                check_results(verdict, name, manifest["results"], place, self.fresh, same)
            return
        provenance.check_front(verdict, manifest, now, same)
        editions.check_files(verdict, manifest, home := self._home(place, manifest))
        if home != place:
            editions.check_latest(verdict, manifest, home)
        for name in reports:
            report = StudyReport(name, self.folder, self.study, self._job(manifest))
            editions.check_figures(verdict, manifest, report, same)

    def _check_sources(self, manifest: Record, now: Record, report: str) -> None:
        record = self.records[report]
        if "fingerprints" not in manifest:
            recorded = {key: manifest[key][report] for key in ("inputs", "settings", "code")}
            provenance.check_record(self.verdict, report, recorded | {"versions": {}}, record)
            return
        # The study's own memory of the edition can say which file it was.
        if remembered := published_record(self.folder, manifest["edition"]):
            provenance.check_record(self.verdict, report, remembered["reports"][report], record)
        provenance.check_public(self.verdict, report, manifest, now, record)

    def _remake(self, home: Path, manifest: Record) -> None:
        quarto, remade = find_quarto(), self.scratch / SITE
        build = Build(self.study, self._job(manifest), quarto)
        with build.rendering(self.study.reports, remade):
            step("Remaking the pages, to compare them")
        software = self.software | {"quarto": quarto.version}
        if (was := manifest["versions"].get("quarto")) != quarto.version:
            self.verdict.note(f"version of quarto was {was} and is {quarto.version}")
        editions.check_remade(self.verdict, manifest, home, remade, software == manifest["versions"])
