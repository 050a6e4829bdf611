"""Brings _site up to date, rendering only the pages that are stale."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from analysis.errors import StudyError
from analysis.inputs.study import load_study
from analysis.parallel import WORKERS
from analysis.progress import say, step
from analysis.report.edition import page_sources, presentation, public_settings
from analysis.site.pages import page_names, render_page
from analysis.site.quarto import Quarto, find_quarto
from analysis.store.hashing import (
    altered,
    files_in,
    hash_folder,
    hash_value,
    read_json,
    read_json_or_nothing,
    write_json,
)
from analysis.store.refresh import MANIFEST, Refresh
from analysis.store.stamp import versions
from analysis.store.workspace import RESULTS, SITE, open_workspace
from schemas.settings import Study

WORKBOOK, PICTURES = "tables.xlsx", "pictures"
_REASONS = {
    "analysis": "its results changed",
    "presentation": "the title or sign-off changed",
    "documents": "its document changed",
    "code": "the code changed",
    "versions": "a library or Quarto changed",
}


class SiteState:
    """What the pages would be made from now, against what `_site` records."""

    def __init__(self, folder: Path, study: Study, quarto_version: str | None) -> None:
        self.refresh, self.site = Refresh(folder, study), folder / SITE
        self.recorded = read_json_or_nothing(self.site / MANIFEST)
        quarto_version = quarto_version or self.recorded.get("versions", {}).get("quarto")
        self.versions = versions() | versions(for_pages=True) | {"quarto": quarto_version}
        records = {report: stamp.record() for report, stamp in self.refresh.stamps.items()}
        self.sources = {
            name: page_sources(folder, study, name, records) | {"versions": hash_value(self.versions)}
            for name in page_names(folder, study)
        }
        known = self.recorded.get("files", {})
        self.edited = altered(self.site, known)
        self.strays = [name for name in files_in(self.site) if name not in known and name != MANIFEST]
        self.stale = {name: reason for name in self.sources if (reason := self._why_stale(name))}

    def _why_stale(self, name: str) -> str | None:
        page = self.recorded.get("pages", {}).get(name)
        if page is None:
            return "there is no page yet"
        if edited := set(page["files"]) & set(self.edited):
            return f"{min(edited)} was edited or removed"
        return next(
            (_REASONS[key] for key, value in self.sources[name].items() if page["sources"].get(key) != value),
            None,
        )

    @property
    def is_current(self) -> bool:
        return not (self.stale or self.edited or self.strays) and list(self.recorded["pages"]) == list(
            self.sources
        )


def render(folder: str | Path = ".") -> list[str]:
    """Analyses what is stale, then writes `_site/`. Returns the pages that were rendered."""
    folder = Path(folder).resolve()
    study = load_study(folder)
    with open_workspace(folder) as workspace:
        quarto = find_quarto()
        state = SiteState(folder, study, quarto.version)
        if state.is_current and state.refresh.is_current and (folder / RESULTS / PICTURES).is_dir():
            say("Nothing has changed: _site is up to date.")
            return []
        _build(folder, study, state, quarto, workspace.stage)
        if load_study(folder) != study or any(
            page_sources(folder, study, name, {})["documents"] != sources["documents"]
            for name, sources in state.sources.items()
        ):
            raise StudyError("study.yml or a document changed during the run. Run again.")
        workspace.commit()
    say(f"Wrote {folder / SITE / 'index.html'}")
    return list(state.stale)


def _build(folder: Path, study: Study, state: SiteState, quarto: Quarto, stage: Path) -> None:
    from analysis.report.document import StudyReport
    from analysis.report.workbook import write_workbook

    results, site = stage / RESULTS, stage / SITE
    reports = {name: StudyReport(name, folder, study, results) for name in study.reports}
    jobs, figures, inputs, pages = {}, {}, {}, {}
    with ThreadPoolExecutor(max(WORKERS, 3)) as pool, quarto:
        for name in chain(state.refresh.stage(results), (n for n in state.sources if n not in reports)):
            if name in reports:
                figures[name], inputs[name] = reports[name].figures(), reports[name].view.record["inputs"]
            if name in state.stale:
                say(f"Rendering {name}: {state.stale[name]}.")
                jobs[name] = pool.submit(render_page, quarto, folder, name, results, stage / name)
        step("Rendering")
        site.mkdir()
        write_workbook(site / WORKBOOK, list(reports.values()))
        for name, report in reports.items():
            if name not in state.stale and (folder / RESULTS / PICTURES / name).is_dir():
                shutil.copytree(folder / RESULTS / PICTURES / name, results / PICTURES / name)
            else:
                report.save_private_pictures(results / PICTURES / name)
        for name, sources in state.sources.items():
            made = jobs[name].result() if name in jobs else state.site
            files = list(files_in(made)) if name in jobs else state.recorded["pages"][name]["files"]
            for file in files:
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(made / file, site / file)
            pages[name] = {"sources": sources, "files": files}
    manifest = read_json(results / MANIFEST) | {
        "edition": hash_value(hash_folder(site))[:12],
        "editions": {name: report.edition for name, report in reports.items()},
        "presentation": presentation(study),
        "versions": state.versions,
        "figures": figures,
    }
    write_json(results / MANIFEST, manifest)
    settings = {name: public_settings(settings) for name, settings in manifest["settings"].items()}
    public = {"inputs": inputs, "settings": settings, "pages": pages, "files": hash_folder(site)}
    write_json(site / MANIFEST, manifest | public)
