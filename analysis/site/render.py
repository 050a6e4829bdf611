"""Brings _site up to date, once or whenever its sources change."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

from analysis.errors import StudyError, explain
from analysis.exhibits.edition import Job, edition_id, identity
from analysis.exhibits.sources import Front, document_files
from analysis.files import MANIFEST, altered, hash_folder, read_json, read_json_or_nothing, write_json
from analysis.inputs.study import load_study, source_files
from analysis.kinds import KINDS
from analysis.progress import say, step
from analysis.site.quarto import find_quarto
from analysis.store.refresh import Record, StudyState, versions
from analysis.store.workspace import EXACT, PICTURES, RESULTS, SITE, open_workspace, swap_in

_REASONS = {
    "fingerprints": "the data changed",
    "settings": "a setting changed",
    "presentation": "the title or sign-off changed",
    "documents": "a document, the commentary or the logo changed",
    "release": "riskreport was upgraded",
    "code": "the code changed",
    "versions": "a library or Quarto changed",
}
# Plain Quarto writes these to _site, and no manifest lists them.
_LEFT_BY_QUARTO = ["reports/figures", "reports/index.html", "site_libs", "search.json"]
_LEFT_BY_QUARTO += [f"reports/{name}_files" for name in KINDS]
# A file that is being copied must be still for the second of these.
POLL_SECONDS, SETTLE_SECONDS = 0.5, 2.0


def why_stale(state: StudyState, site: Path, due: Record) -> list[str]:
    """Empty if the pages in `site` are up to date. `due` is today's identity, with the software."""
    recorded = read_json_or_nothing(site / MANIFEST)
    if "files" not in recorded:
        return ["there are no pages yet"]
    reasons = list(dict.fromkeys(line for lines in state.stale.values() for line in lines))
    reasons = reasons or [words for key, words in _REASONS.items() if recorded.get(key) != due[key]]
    if not reasons and recorded.get("edition") != edition_id(due):
        return [_REASONS["settings"]]
    return reasons or altered(site, recorded["files"])


def render(folder: str | Path = ".", *, exact: bool = False) -> list[str]:
    """Analyses what is stale in the study in `folder`, then writes `_site/`.

    With `exact`, it writes unrounded reports to `_results/exact/` instead.
    Returns the pages that were rendered: all of them, or none if nothing has changed.

    >>> analysis.render()
    ['archetypes', 'binning', 'index']
    """
    folder = Path(folder).resolve()
    study, output = load_study(folder), f"{RESULTS}/{EXACT}" if exact else SITE
    with open_workspace(folder) as stage:
        quarto, state = find_quarto(), StudyState(folder, study)
        made_from, software = identity(folder, study, state.records), versions() | {"quarto": quarto.version}
        reasons = why_stale(state, folder / output, made_from | {"versions": software})
        if not (reasons or state.outdated) and (exact or _has_its_pictures(folder / RESULTS)):
            say(f"Nothing has changed: {output} is up to date.")
            return []
        if reasons and not state.stale:
            say(f"Updating {output}: {'; '.join(reasons[:3])}.")
        results, edition = state.renew(stage), edition_id(made_from)
        # Imported here, so that a study with nothing to do returns at once.
        from analysis.site.build import build

        job, pictures = Job(str(folder), str(results), edition, exact, software), stage / RESULTS / PICTURES
        pages = build(study, job, quarto, made_from, stage / output, None if exact else pictures)
        if load_study(folder) != study or identity(folder, study, state.records) != made_from:
            raise StudyError("study.yml or a document changed during the run. Run again.")
        outdated = list(state.outdated)
        if exact or read_json_or_nothing(folder / RESULTS / EXACT / MANIFEST).get("edition") != edition:
            outdated.append(f"{RESULTS}/{EXACT}")
        if not exact:
            drawn = {name: hash_folder(pictures / name) for name in study.reports}
            manifest = read_json(results / MANIFEST) | {"edition": edition, PICTURES: drawn}
            write_json(stage / RESULTS / MANIFEST, manifest)
            old_pages = [*read_json_or_nothing(folder / SITE / MANIFEST).get("files", []), *_LEFT_BY_QUARTO]
            outdated += [f"{RESULTS}/{PICTURES}", *(f"{SITE}/{name}" for name in old_pages)]
        swap_in(stage, folder, outdated)
    say(f"Wrote {folder / output / 'index.html'}")
    return pages


def _has_its_pictures(results: Path) -> bool:
    """The pictures of single people are still as they were drawn."""
    recorded = read_json(results / MANIFEST).get(PICTURES, {})
    return bool(recorded) and not any(altered(results / PICTURES / n, files) for n, files in recorded.items())


def _snapshot(folder: Path) -> dict[Path, tuple[int, int, int]]:
    """Polled, because network shares send no change events."""
    found, paths = {}, [folder / "study.yml"]
    # Whatever cannot be listed now, the render will report.
    with suppress(Exception):
        paths += source_files(folder)
        paths += document_files(folder).values()
        paths += Front(folder, load_study(folder)).files.values()
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            found[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return found


def watch(folder: str | Path = ".", stop: Event | None = None, *, exact: bool = False) -> None:
    """Renders the study in `folder` whenever a source changes, until it is interrupted or `stop` is set.

    Bad input is reported, and the last good site stays. `exact` is as for `render`.

    >>> import threading
    >>> stop = threading.Event()
    >>> threading.Timer(0.1, stop.set).start()
    >>> analysis.watch(stop=stop)
    """
    folder, stop = Path(folder).resolve(), stop or Event()
    built, seen, still_since = None, _snapshot(folder), time.monotonic()
    while not stop.wait(POLL_SECONDS):
        if (now := _snapshot(folder)) != seen:
            seen, still_since = now, time.monotonic()
        elif now != built and time.monotonic() - still_since >= SETTLE_SECONDS:
            built = now
            try:
                render(folder, exact=exact)
            except Exception as error:
                print(explain(error), file=sys.stderr, flush=True)
            step("Waiting")
            say("Watching for changes. Press Ctrl-C to stop.")
