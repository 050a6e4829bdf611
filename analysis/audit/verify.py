"""Makes a study's outputs again from its inputs, and compares. A hash alone can be edited with its file."""

import math
import re
import tempfile
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import pandas as pd
from bs4 import BeautifulSoup
from pypdf import PdfReader
from python_calamine import CalamineWorkbook
from xlsxwriter.utility import xl_rowcol_to_cell

from analysis.audit.archive import check_contents, is_archive, unpack
from analysis.audit.manifests import Comparison, Output, Verdict, outputs_of
from analysis.errors import StudyError
from analysis.exhibits.document import StudyReport
from analysis.exhibits.edition import IDENTITY, Job
from analysis.exhibits.sources import PICTURE_TYPES, own_documents
from analysis.files import MANIFEST, files_in, flatten, hash_file, read_json, read_json_or_nothing
from analysis.inputs.study import load_study
from analysis.site.build import build
from analysis.site.history import published_record
from analysis.site.publish import EDITIONS, LATEST
from analysis.site.quarto import find_quarto
from analysis.site.templates import as_latest
from analysis.store.refresh import Record, changed_values, differing, versions
from analysis.store.workspace import PICTURES, RESULTS, SITE
from schemas.settings import Study

RELATIVE, ABSOLUTE = 1e-7, 1e-9
_MOST_NAMED, _WORDS_QUOTED = 12, 8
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
        folder, study, packed = (
            unpack(given, Path(scratch, "archive")) if is_archive(given) else (given, load_study(given), [])
        )
        if edition and not (manifest or packed):
            manifest = _published(folder, edition)
        audit = _Audit(folder, study, Path(scratch), may_run=run_documents or not packed)
        verdict = audit.verdict
        try:
            own = outputs_of(folder) if packed or not manifest else {}
            outputs = list(own.values())
            if manifest:
                outputs.append(_open_published(verdict, Path(manifest).resolve()))
            verdict.edition = _edition_of(outputs, edition)
            if packed:
                check_contents(audit, packed, own)
            for output in outputs:
                audit.check(output)
        except (KeyError, TypeError, AttributeError) as error:
            raise StudyError(f"A manifest is damaged, or is not riskreport's ({error!r:.80}).") from error
        # The results name the edition that was last rendered from them.
        rendered, shown = (own[name].edition if name in own else None for name in (RESULTS, SITE))
        if rendered and rendered != shown:
            verdict.differences.append(f"{SITE} has no manifest of edition {rendered}. Run riskreport render")
        for output in outputs:
            audit.make_again(output)
    # The outputs share their inputs, so each would repeat what the others say.
    for lines in (verdict.differences, verdict.unchecked, verdict.notes):
        lines[:] = dict.fromkeys(lines)
    return verdict


def _published(folder: Path, edition: str) -> Path | None:
    """Where the study published that edition. Failing that, its own outputs must be the ones."""
    record = published_record(folder, edition) if re.fullmatch(r"\w+", edition) else None
    homes = (Path(site, EDITIONS, edition) for site in [*(record["sites"] if record else []), Path.cwd()])
    return next((home for home in homes if read_json_or_nothing(home / MANIFEST)), None)


def _open_published(verdict: Verdict, path: Path) -> Output:
    """`latest/` is a copy of an edition with its outward links changed, so it stands for that edition."""
    given = Output(path / MANIFEST if path.is_dir() else path)
    home = given.home.with_name(EDITIONS) / str(given.edition)
    if given.home.name != LATEST or not home.is_dir():
        return given
    due = {name: as_latest(name, file.read_bytes()) for name, file in files_in(home).items()}
    copies = {name: file.read_bytes() for name, file in files_in(given.home).items()}
    verdict.differences += [f"{LATEST}/{n} was edited or removed" for n in due if copies.get(n) != due[n]]
    verdict.notes += [f"{LATEST}/{n} is in no manifest, and was not checked" for n in copies if n not in due]
    return Output(home / MANIFEST)


def _edition_of(outputs: list[Output], wanted: str | None) -> str | None:
    if not outputs:
        raise StudyError("There is nothing to verify yet. Run riskreport render, or give a --manifest.")
    found = [str(output.edition) for output in outputs if output.is_edition]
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

    @cached_property
    def _results(self) -> Path:
        self.write_results(self.scratch / RESULTS, self.study.reports)
        return self.scratch / RESULTS

    def make_again(self, output: Output) -> None:
        manifest = output.manifest
        if not output.is_from_this_release:
            self.verdict.unchecked.append(
                f"any figure or word. riskreport {output.release} made this, and you have "
                f"{versions()['riskreport']}, so only its inputs, its settings and its files' hashes "
                f"were compared. To make it again, install riskreport=={output.release}"
            )
            return
        if not manifest["code"].items() <= self.identity["code"].items():
            self.verdict.notes.append("the code changed, though its version number did not")
        self.verdict.notes += _other_software(output)
        is_exact = "restricted" in manifest
        job = Job(str(self.folder), str(self._results), output.edition or "", is_exact, manifest["versions"])
        reports = [StudyReport(name, self.folder, self.study, job) for name in self.study.reports]
        if output.is_edition:
            self._edition_again(output, reports, job)
        else:
            for report in reports if PICTURES in manifest else []:
                report.save_private_pictures(self._results / PICTURES / report.name)
            checked = ["settings", "code", "versions", "results", "edition", PICTURES]
            self._compare(output, self._results, checked, _other_software(output))

    def _edition_again(self, output: Output, reports: list[StudyReport], job: Job) -> None:
        for report in reports:
            fresh = report.figures({})
            recorded = {key: output.manifest["figures"].get(report.name, {}).get(key) for key in fresh}
            compare_values(self.verdict, f"{report.name} figure", flatten(recorded), flatten(fresh))
        # The pages take longest, and could add nothing to a failure.
        if self.verdict.differences:
            return
        unchecked = "the pages and tables, beyond their hashes and headline figures"
        with_code = [name for name in own_documents(self.folder) if not name.endswith(_WITHOUT_CODE)]
        if with_code and not self.may_run:
            self.verdict.unchecked.append(
                f"{unchecked}. Making them again would run the code in the archive's own "
                f"{', '.join(with_code)} on this machine. Read them, then add --run-documents"
            )
            return
        try:
            quarto = find_quarto()
        except StudyError as error:
            self.verdict.unchecked.append(f"{unchecked}. {str(error).rstrip('.')}")
            return
        site = Path(tempfile.mkdtemp(dir=self.scratch))
        other_software = _other_software(output, quarto=quarto.version)
        self.verdict.notes += other_software
        build(self.study, job, quarto, self.identity, site)
        self._compare(output, site, ["files", *IDENTITY], other_software)

    def _compare(self, output: Output, remade: Path, checked: list[str], other_software: list[str]) -> None:
        """Its manifest, but for the keys that are `checked` in other ways, and then each of its files."""
        manifests = [output.manifest, read_json(remade / MANIFEST)]
        if not output.is_edition:
            manifests = [each | {"inputs": _rows_read(each)} for each in manifests]
        was, now = (flatten(each | dict.fromkeys(checked), whole_lists=False) for each in manifests)
        compare_values(self.verdict, f"{output.prefix}{MANIFEST}", was, now)
        fresh = files_in(remade)
        for name in sorted((fresh.keys() | output.hashes.keys()) - {MANIFEST}):
            place = output.prefix + name
            if name in fresh and name in output.hashes:
                compare_files(self.verdict, place, output.home / name, fresh[name], not other_software)
            else:
                self.verdict.differences.append(f"{place} {'is missing' if name in fresh else 'was added'}")


def _other_software(output: Output, **more: str) -> list[str]:
    recorded = output.manifest["versions"]
    return changed_values("version of", recorded, recorded | versions() | more)


def _rows_read(manifest: Record) -> Record:
    """In the order of the files' hashes, which moving them does not change."""
    return {
        name: [{"rows": item.get("rows")} for item in sorted(items, key=lambda item: item["sha256"])]
        for name, items in manifest["inputs"].items()
    }


def compare_values(verdict: Verdict, place: str, recorded: Record, fresh: Record) -> None:
    wrong, rounded = [], 0
    for name, was, now in differing(recorded, fresh, "absent"):
        kinds = {type(was), type(now)}
        if not kinds <= {int, float}:
            wrong.append(f"{place}, {name}: recorded {was}, recomputed {now}")
        elif float in kinds and math.isclose(was, now, rel_tol=RELATIVE, abs_tol=ABSOLUTE):
            rounded += 1
        else:
            wrong.append(f"{place}, {name}: recorded {was:.10g}, recomputed {now:.10g} ({now - was:+.4g})")
    verdict.differences += wrong[:_MOST_NAMED]
    if len(wrong) > _MOST_NAMED:
        verdict.differences.append(f"{place}: {len(wrong) - _MOST_NAMED:,} more values differ")
    if rounded:
        verdict.notes.append(f"{place}: {rounded:,} values differ only by rounding, within {RELATIVE:g}")


def compare_files(verdict: Verdict, name: str, stored: Path, fresh: Path, same_software: bool) -> None:
    """Bytes first. Where they differ: the values of a result, or the words of a page."""
    if not stored.is_file() or hash_file(stored) == hash_file(fresh):
        return
    try:
        values, words = _values(stored, fresh), [_words(stored), _words(fresh)]
    # Each library has errors of its own for a damaged file.
    except Exception:
        verdict.differences.append(f"{name} cannot be read")
        return
    if values[0] != values[1]:
        compare_values(verdict, name, *values)
    elif words[0] != words[1]:
        parting = next(at for at, (was, now) in enumerate(zip_longest(*words)) if was != now)
        said, expected = (" ".join(each[max(parting - 2, 0) :][:_WORDS_QUOTED]) for each in words)
        verdict.differences.append(f'{name} says "{said}", where the inputs give "{expected}"')
    elif same_software:
        verdict.differences.append(f"{name} is not the file that the inputs give")
    # A Parquet file names the version that wrote it, and has nothing but its values to check.
    elif stored.suffix != ".parquet":
        verdict.unchecked.append(
            f"the look of {name}. Its words and figures match, but other software draws it otherwise. "
            "Install the recorded versions"
        )


def _values(*paths: Path) -> list[Record]:
    """Of two results: every value of JSON files and workbooks, or the cells in which tables differ."""
    suffix = paths[0].suffix
    if suffix == ".csv":
        tables = [pd.read_csv(path, keep_default_na=False, na_values="", low_memory=False) for path in paths]
    elif suffix == ".parquet":
        tables = [pd.read_parquet(path) for path in paths]
    elif suffix == ".xlsx":
        return [_cells(path) for path in paths]
    else:
        return [flatten(read_json(path), whole_lists=False) if suffix == ".json" else {} for path in paths]
    shapes = [{"rows": len(table), "columns": list(table)} for table in tables]
    if shapes[0] != shapes[1]:
        return shapes
    cells = [table.astype(object).fillna("").to_numpy() for table in tables]
    rows, columns = (cells[0] != cells[1]).nonzero()
    names = [f"{tables[0].columns[column]} in row {row + 2}" for row, column in zip(rows, columns)]
    return [dict(zip(names, each[rows, columns])) for each in cells]


def _cells(workbook: Path) -> Record:
    with CalamineWorkbook.from_path(workbook) as book:
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    return {
        f"sheet {name}, cell {xl_rowcol_to_cell(row, column)}": value
        for name, sheet in sheets.items()
        for row, values in enumerate(sheet.to_python())
        for column, value in enumerate(values)
    }


def _words(path: Path) -> list[str]:
    """What a reader would read. A picture has none."""
    if path.suffix == ".html":
        return BeautifulSoup(path.read_text("utf-8"), "html.parser").get_text(" ").split()
    if path.suffix == ".pdf":
        return " ".join(page.extract_text() for page in PdfReader(path).pages).split()
    return []
