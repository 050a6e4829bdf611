"""Makes a study's outputs again from its inputs, and compares. A hash alone can be edited with its file."""

import re
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from analysis.audit.archive import check_contents, is_archive, unpack
from analysis.audit.manifests import Comparison, Output, outputs_of
from analysis.audit.verdict import Verdict, leaves
from analysis.errors import StudyError, gather
from analysis.exhibits.document import StudyReport
from analysis.exhibits.edition import IDENTITY, Record
from analysis.exhibits.overview import Job
from analysis.exhibits.sources import PICTURE_TYPES, own_documents
from analysis.inputs.study import load_study
from analysis.json_files import read_json, read_json_or_nothing
from analysis.progress import step
from analysis.site.build import Build
from analysis.site.history import published_record
from analysis.site.publish import EDITIONS
from analysis.site.quarto import find_quarto
from analysis.site.render import ALSO_IN_RESULTS
from analysis.store.hashing import files_in
from analysis.store.refresh import MANIFEST, RECORD, manifest_of, model_of, read_stamped, write_results
from analysis.store.stamp import changed_values, flatten, versions
from analysis.store.workspace import PICTURES, RESULTS, SITE
from schemas.settings import Study

_WITHOUT_CODE = (*PICTURE_TYPES, ".css")


def verify(
    folder: str | Path = ".",
    manifest: str | Path | None = None,
    *,
    edition: str | None = None,
    run_documents: bool = False,
) -> Verdict:
    """Makes the outputs of a study's `folder`, or of an archive, again from its inputs, and compares.

    `manifest` is a published edition's manifest.json, to check in place of the study's own outputs.
    With `edition`, any other id is refused. `run_documents` lets the code in an archive's own documents run.
    The verdict has `passed`, `differences`, `unchecked` and `notes`. Nothing is written to the study.

    >>> analysis.verify().passed
    True
    """
    given = Path(folder).resolve()
    with tempfile.TemporaryDirectory(prefix="riskreport-", ignore_cleanup_errors=True) as scratch:
        archived = unpack(given, Path(scratch, "archive")) if is_archive(given) else None
        folder, study = (archived.folder, archived.study) if archived else (given, load_study(given))
        if edition and not (manifest or archived):
            manifest = _published(folder, edition)
        audit = _Audit(folder, study, Path(scratch), may_run=run_documents or not archived)
        try:
            own = outputs_of(folder) if archived or not manifest else {}
            outputs = list(own.values())
            if manifest:
                outputs.append(audit.open_published(Path(manifest).resolve()))
            audit.verdict.edition = _edition_of(outputs, edition)
            if archived:
                check_contents(audit.verdict, archived, own)
            audit.check_records(outputs, own)
        except (KeyError, TypeError, AttributeError) as error:
            raise StudyError(f"A manifest is damaged, or is not riskreport's ({error!r:.80}).") from error
        for output in outputs:
            audit.make_again(output)
        return audit.verdict


def _published(folder: Path, edition: str) -> Path | None:
    """Where the study published that edition. Failing that, its own outputs must be the ones."""
    record = published_record(folder, edition) if re.fullmatch(r"\w+", edition) else None
    homes = (Path(site, EDITIONS, edition) for site in [*(record["sites"] if record else []), Path.cwd()])
    return next((home for home in homes if read_json_or_nothing(home / MANIFEST)), None)


def _edition_of(outputs: list[Output], wanted: str | None) -> str | None:
    if not outputs:
        raise StudyError("There is nothing to verify yet. Run riskreport render, or give a --manifest.")
    found = [str(output.manifest["edition"]) for output in outputs if output.is_edition]
    if wanted and set(found) != {wanted}:
        other = next((f"edition {each}" for each in found if each != wanted), "no edition")
        raise StudyError(
            f"This holds {other}, and not edition {wanted}. Verify that edition's own archive, "
            "or give its manifest.json with --manifest."
        )
    return next(iter(found), None)


class _Audit(Comparison):
    def __init__(self, folder: Path, study: Study, scratch: Path, may_run: bool) -> None:
        super().__init__(folder, study)
        self.scratch, self.may_run = scratch, may_run
        self.software = versions() | versions(for_pages=True)

    def check_records(self, outputs: list[Output], own: dict[str, Output]) -> None:
        for output in outputs:
            self.check(output)
        if RESULTS not in own:
            return
        results = own[RESULTS].manifest
        if "edition" in results and SITE not in own:
            self.verdict.differ(f"{SITE} has no manifest to check its pages by. Run riskreport render")
        elif own[RESULTS].is_from_this_release:
            # This manifest only gathers what other files record.
            records = {name: read_json(own[RESULTS].home / name / RECORD) for name in results["inputs"]}
            due = manifest_of(records)
            due |= {key: own[SITE].manifest[key] for key in ALSO_IN_RESULTS if "edition" in results}
            self._compare_manifests(own[RESULTS], due, but=["format", PICTURES])

    def _compare_manifests(self, output: Output, fresh: Record, but: Iterable[str]) -> None:
        was, now = (leaves(each | dict.fromkeys(but)) for each in (output.manifest, fresh))
        self.verdict.compare(f"{output.prefix}{MANIFEST}", was, now)

    def make_again(self, output: Output) -> None:
        if not output.is_from_this_release:
            self.verdict.leave_unchecked(
                f"any figure or word. riskreport {output.release} made this, and you have "
                f"{self.software['riskreport']}, so only its inputs, its settings and its files' hashes "
                f"were compared. To make it again, install riskreport=={output.release}"
            )
            return
        if any(self.identity["code"].get(name) != code for name, code in output.manifest["code"].items()):
            self.verdict.note("the code changed, though its version number did not")
        if output.is_edition:
            self._edition_again(output)
        else:
            self._results_again(output)
        recorded = output.manifest["versions"]
        self.verdict.note(*changed_values("version of", recorded, self._software_for(output)))

    def _software_for(self, output: Output) -> Record:
        recorded = output.manifest["versions"]
        # Quarto is looked for only when there are pages to make.
        return {name: ({"quarto": recorded.get("quarto")} | self.software).get(name) for name in recorded}

    @cached_property
    def _results(self) -> Path:
        def recompute(report: str) -> None:
            model, stamp = model_of(self.folder, self.study, report), self.stamps[report]
            write_results(model, read_stamped(model, stamp), stamp, self.scratch / RESULTS / report)

        gather(recompute, self.study.reports)
        return self.scratch / RESULTS

    def _job(self, output: Output) -> Job:
        edition, is_exact = output.manifest.get("edition", ""), "restricted" in output.manifest
        return Job(str(self.folder), str(self._results), edition, is_exact, output.manifest["versions"])

    def _results_again(self, output: Output) -> None:
        for name in self.study.reports:
            records = [read_json_or_nothing(home / name / RECORD) for home in (output.home, self._results)]
            was, now = (leaves(sorted(record.get("rows", {}).values())) for record in records)
            self.verdict.compare(f"{name}: the rows of its inputs", was, now)
            if PICTURES in output.manifest:
                report = StudyReport(name, self.folder, self.study, self._job(output))
                report.save_private_pictures(self._results / PICTURES / name)
        self._compare_folder(output, self._results, but=[f"{name}/{RECORD}" for name in self.study.reports])

    def _edition_again(self, output: Output) -> None:
        for name in self.study.reports:
            fresh = StudyReport(name, self.folder, self.study, self._job(output)).figures({})
            recorded = {key: output.manifest["figures"].get(name, {}).get(key) for key in fresh}
            self.verdict.compare(f"{name} figure", flatten(recorded), flatten(fresh))
        # The pages take longest, and could add nothing to a failure.
        if self.verdict.differences:
            return
        unchecked = "the pages and tables, beyond their hashes and headline figures"
        with_code = [name for name in own_documents(self.folder) if not name.endswith(_WITHOUT_CODE)]
        if with_code and not self.may_run:
            self.verdict.leave_unchecked(
                f"{unchecked}. Making them again would run the code in the archive's own "
                f"{', '.join(with_code)} on this machine. Read them, then add --run-documents"
            )
            return
        try:
            quarto = find_quarto()
        except StudyError as error:
            self.verdict.leave_unchecked(f"{unchecked}. {str(error).rstrip('.')}")
            return
        self.software["quarto"] = quarto.version
        build, site = Build(self.study, self._job(output), quarto), Path(tempfile.mkdtemp(dir=self.scratch))
        with build.rendering(self.study.reports, site):
            step("Making the pages again, to compare them")
        fresh = build.write_manifest(site, self.identity)
        self._compare_manifests(output, fresh, but=["format", "files", *IDENTITY])
        self._compare_folder(output, site, but=[MANIFEST])

    def _compare_folder(self, output: Output, remade: Path, but: list[str]) -> None:
        fresh, listed = files_in(remade), output.hashes
        same_software = self._software_for(output) == output.manifest["versions"]
        for name in sorted((fresh.keys() | listed.keys()) - set(but)):
            place = output.prefix + name
            if name in fresh and name in listed:
                self.verdict.compare_files(place, output.home / name, fresh[name], same_software)
            else:
                self.verdict.differ(f"{place} {'is missing' if name in fresh else 'was added'}")
