"""Brings _site up to date, redoing only what is stale."""

from pathlib import Path

from analysis.errors import StudyError
from analysis.exhibits.edition import edition_id, identity
from analysis.exhibits.overview import Job
from analysis.inputs.study import load_study
from analysis.json_files import read_json, read_json_or_nothing, write_json
from analysis.kinds import KINDS
from analysis.progress import say
from analysis.site.quarto import find_quarto
from analysis.store.hashing import altered, hash_folder
from analysis.store.refresh import MANIFEST, Refresh
from analysis.store.stamp import versions
from analysis.store.workspace import EXACT, PICTURES, RESULTS, SITE, open_workspace
from schemas.settings import Study

_REASONS = {
    "fingerprints": "the data changed",
    "settings": "a setting changed",
    "presentation": "the title or sign-off changed",
    "documents": "a document, the commentary or the logo changed",
    "release": "riskreport was upgraded",
    "code": "the code changed",
    "versions": "a library or Quarto changed",
}
ALSO_IN_RESULTS = ("edition", "editions", "presentation", "versions", "figures")
# Plain Quarto writes these to _site, and no manifest lists them.
_LEFT_BY_QUARTO = ["reports/figures", "reports/index.html", "site_libs", "search.json"]
_LEFT_BY_QUARTO += [f"reports/{name}_files" for name in KINDS]


class SiteState:
    """What an edition would be made from now, against what `site` records."""

    def __init__(self, folder: Path, study: Study, site: Path, quarto_version: str | None = None) -> None:
        self.refresh, self.site = Refresh(folder, study), site
        self.records = {report: stamp.record() for report, stamp in self.refresh.stamps.items()}
        self.identity = identity(folder, study, self.records)
        self.recorded = read_json_or_nothing(site / MANIFEST)
        quarto_version = quarto_version or self.recorded.get("versions", {}).get("quarto")
        self.versions = versions() | versions(for_pages=True) | {"quarto": str(quarto_version)}

    def reasons(self) -> list[str]:
        """Why the site is stale. Empty if it is not."""
        if "files" not in self.recorded:
            return ["there are no pages yet"]
        now = self.identity | {"versions": self.versions}
        reasons = [line for lines in self.refresh.stale.values() for line in lines]
        reasons = reasons or [words for key, words in _REASONS.items() if self.recorded.get(key) != now[key]]
        if not reasons and self.recorded.get("edition") != edition_id(now):
            return [_REASONS["settings"]]
        return reasons or [
            f"{file} was edited or removed" for file in altered(self.site, self.recorded["files"])
        ]

    def require_current(self) -> None:
        if reasons := self.reasons():
            raise StudyError(
                f"{SITE} is stale or missing ({'; '.join(reasons[:3])}). Run riskreport render first."
            )


def render(folder: str | Path = ".", *, exact: bool = False) -> list[str]:
    """Analyses what is stale in the study in `folder`, then writes `_site/`.

    With `exact`, it writes unrounded reports to `_results/exact/` instead.
    Returns the pages that were rendered: all of them, or none if nothing has changed.

    >>> analysis.render()
    ['archetypes', 'binning', 'index']
    """
    folder = Path(folder).resolve()
    study, output = load_study(folder), f"{RESULTS}/{EXACT}" if exact else SITE
    with open_workspace(folder) as workspace:
        quarto, results = find_quarto(), workspace.stage / RESULTS
        state = SiteState(folder, study, folder / output, quarto.version)
        complete = state.refresh.is_current and (exact or _pictures_are_intact(folder / RESULTS))
        if not (reasons := state.reasons()) and complete:
            say(f"Nothing has changed: {output} is up to date.")
            return []
        if reasons and not state.refresh.stale:
            say(f"Updating {output}: {'; '.join(reasons[:3])}.")
        job = Job(str(folder), str(results), edition_id(state.identity), exact, state.versions)
        # Imported here, so that a study with nothing to do returns at once.
        from analysis.site.build import Build

        build = Build(study, job, quarto)
        with build.rendering(state.refresh.stage(results), workspace.stage / output):
            for report in [] if exact else build.reports.values():
                report.save_private_pictures(results / PICTURES / report.name)
        manifest = build.write_manifest(workspace.stage / output, state.identity)
        if load_study(folder) != study or identity(folder, study, state.records) != state.identity:
            raise StudyError("study.yml or a document changed during the run. Run again.")
        replaced = {RESULTS: [*state.refresh.replaced, *([] if exact else [PICTURES])]}
        if exact or read_json_or_nothing(folder / RESULTS / EXACT / MANIFEST).get("edition") != job.edition:
            replaced[RESULTS].append(EXACT)
        if not exact:
            replaced[SITE] = [*state.recorded.get("files", []), *_LEFT_BY_QUARTO]
            shown = {key: manifest[key] for key in ALSO_IN_RESULTS}
            shown[PICTURES] = {name: hash_folder(results / PICTURES / name) for name in study.reports}
            write_json(results / MANIFEST, read_json(results / MANIFEST) | shown)
        elif state.refresh.is_current:
            (results / MANIFEST).unlink()
        workspace.commit(replaced)
    say(f"Wrote {folder / output / 'index.html'}")
    return build.pages


def _pictures_are_intact(results: Path) -> bool:
    """The pictures of single people are still as they were drawn."""
    recorded = read_json_or_nothing(results / MANIFEST).get(PICTURES, {})
    return bool(recorded) and not any(altered(results / PICTURES / n, files) for n, files in recorded.items())
