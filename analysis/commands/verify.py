"""Recomputes a study from its inputs, and compares with what was recorded."""

import math
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from analysis.csv_files import read_csv
from analysis.errors import StudyError, gather
from analysis.inputs.study import load_study
from analysis.report.document import StudyReport
from analysis.report.edition import presentation, public_settings
from analysis.store.compute import RECORD, model_of, read_stamped, write_results
from analysis.store.hashing import altered, files_in, hash_file, plain, read_json
from analysis.store.refresh import MANIFEST
from analysis.store.stamp import changes, flatten, take_stamp, versions
from analysis.store.workspace import RESULTS, SITE
from schemas.settings import Study

RELATIVE, ABSOLUTE = 1e-7, 1e-9
_MOST_NAMED = 12


@dataclass
class Verdict:
    differences: list[str] = field(default_factory=list)
    # Other versions, and rounding within the tolerance. They do not fail the check.
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.differences

    def compare(self, place: str, recorded: dict[str, Any], fresh: dict[str, Any]) -> None:
        wrong, rounded = [], 0
        for name in recorded | fresh:
            was, now = recorded.get(name, "absent"), fresh.get(name, "absent")
            if was == now:
                continue
            if not all(isinstance(value, int | float) for value in (was, now)):
                wrong.append(f"{place}, {name}: recorded {was}, recomputed {now}")
            elif math.isclose(was, now, rel_tol=RELATIVE, abs_tol=ABSOLUTE):
                rounded += 1
            else:
                wrong.append(
                    f"{place}, {name}: recorded {was:.10g}, recomputed {now:.10g} ({now - was:+.4g})"
                )
        self.differences += wrong[:_MOST_NAMED] + [
            f"{place}: {len(wrong) - _MOST_NAMED:,} more values differ"
        ] * (len(wrong) > _MOST_NAMED)
        if rounded:
            self.notes.append(
                f"{place}: {rounded:,} values differ only by rounding, within {RELATIVE:g} of their size"
            )


def _differing_cells(recorded: Path, fresh: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    if fresh.suffix == ".json":
        return _leaves(read_json(recorded)), _leaves(read_json(fresh))
    kinds = read_json(fresh.parent / "columns.json")["tables"][fresh.stem]
    was, now = read_csv(recorded, kinds), read_csv(fresh, kinds)
    if len(was) != len(now):
        return {"rows": len(was)}, {"rows": len(now)}
    rows, columns = np.nonzero(((was != now) & ~(was.isna() & now.isna())).to_numpy())
    names = [f"{was.columns[column]} in row {row + 2}" for row, column in zip(rows, columns)]
    return tuple(dict(zip(names, table.to_numpy(object)[rows, columns])) for table in (was, now))  # type: ignore[return-value]


def _leaves(value: Any) -> dict[str, Any]:
    def numbered(item: Any) -> Any:
        if isinstance(item, list):
            item = {str(at + 1): each for at, each in enumerate(item)}
        return {key: numbered(each) for key, each in item.items()} if isinstance(item, dict) else item

    return flatten(numbered(value))


def _check_results(verdict: Verdict, report: str, hashes: dict[str, str], stored: Path, fresh: Path) -> None:
    own = {name: known for name, known in hashes.items() if name.startswith(f"{report}/")}
    verdict.differences += [
        f"{RESULTS}/{name} was edited or removed after it was written" for name in altered(stored, own)
    ]
    for name, path in files_in(fresh / report).items():
        kept = stored / report / name
        if name != RECORD and f"{report}/{name}" not in own:
            verdict.notes.append(f"{RESULTS}/{report}/{name} was not recorded")
        if name != RECORD and kept.is_file() and hash_file(kept) != hash_file(path):
            try:
                verdict.compare(f"{report}/{name}", *_differing_cells(kept, path))
            except (StudyError, ValueError):
                verdict.differences.append(
                    f"{report}/{name} has other columns or types than the recomputed one"
                )


def _check_site(verdict: Verdict, site: Path, manifest: dict[str, Any]) -> None:
    if not any((site / name).exists() for name in manifest["files"]):
        verdict.notes.append("The pages are not beside the manifest, so they were not checked")
        return
    verdict.differences += [
        f"the published file {name} was edited or removed" for name in altered(site, manifest["files"])
    ]


def _check_provenance(
    verdict: Verdict, manifest: dict[str, Any], report: str, record: dict[str, Any]
) -> None:
    recorded = {key: manifest[key][report] for key in ("inputs", "settings", "code")} | {
        "versions": manifest["versions"]
    }
    libraries = {
        name: value
        for name, value in (versions(for_pages=True) | versions()).items()
        if name in manifest["versions"]
    }
    # A published manifest holds no paths, and an auditor's copy may be kept anywhere.
    sides = [
        side
        | {
            "settings": public_settings(side["settings"]),
            "inputs": [item | {"file": Path(item["file"]).name} for item in side["inputs"]],
        }
        for side in (recorded, record)
    ]
    found = changes(sides[0], sides[1] | {"versions": manifest["versions"] | libraries})
    verdict.differences += [f"{report}: {line}" for line in found["inputs"] + found["settings"]]
    verdict.notes += [
        line for line in found["versions"] + found["code"] + found["order"] if line not in verdict.notes
    ]


def _recompute(folder: Path, study: Study, target: Path) -> None:
    def recompute(report: str) -> None:
        model, stamp = model_of(folder, study, report), take_stamp(folder, study, report)
        write_results(model, read_stamped(model, stamp), stamp, target / report)

    gather(recompute, study.reports)


def verify(folder: str | Path = ".", manifest: str | Path | None = None) -> Verdict:
    """Checks `_results/` and `_site/`, or else the edition whose manifest is given. It writes nothing."""
    folder, verdict = Path(folder).resolve(), Verdict()
    study = load_study(folder)
    if manifest is None and not (folder / RESULTS / MANIFEST).is_file():
        raise StudyError(
            "There is nothing to verify yet. Run riskreport render, or give a published --manifest."
        )
    paths = (
        [Path(manifest)]
        if manifest
        else [p for name in (RESULTS, SITE) if (p := folder / name / MANIFEST).is_file()]
    )
    records = [read_json(path) for path in paths]
    for path, record in zip(paths, records):
        if not {"inputs", "settings", "code", "versions", "results"} <= set(record):
            raise StudyError(f"{path} is not a riskreport manifest.")
    with tempfile.TemporaryDirectory() as scratch:
        fresh = Path(scratch)
        _recompute(folder, study, fresh)
        if list(records[0]["inputs"]) != study.reports:
            verdict.differences.append(
                f"the record covers {' and '.join(records[0]['inputs'])}, "
                f"and study.yml {' and '.join(study.reports)}"
            )
        for report in (name for name in study.reports if name in records[0]["inputs"]):
            _check_provenance(verdict, records[0], report, read_json(fresh / report / RECORD))
        for path, record in zip(paths, records):
            is_site, current = "files" in record, record["results"] == records[0]["results"]
            if is_site:
                _check_site(verdict, path.parent, record)
            if not current:
                verdict.differences.append(
                    f"{SITE} was rendered from other results than those in {RESULTS}. Run riskreport render"
                )
            elif is_site:
                verdict.compare("setting", record["presentation"], presentation(study))
            for report in (name for name in study.reports if name in record["inputs"] and current):
                if is_site:
                    figures = plain(StudyReport(report, folder, study, fresh).figures())
                    verdict.compare(f"{report} figure", flatten(record["figures"][report]), flatten(figures))
                else:
                    _check_results(verdict, report, record["results"], path.parent, fresh)
    return verdict
