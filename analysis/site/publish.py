"""Adds the rendered site to a static site of editions."""

import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.inputs.study import load_study
from analysis.progress import say
from analysis.site.catalogue import MARK, describe_changes, index_page, redirect_page
from analysis.site.render import SiteState
from analysis.store.hashing import read_json, write_json
from analysis.store.refresh import MANIFEST
from analysis.store.workspace import RESULTS, SITE, locked, open_workspace

CATALOGUE, EDITIONS, LATEST = "editions.json", "editions", "latest"


def publish(folder: str | Path = ".", *, to: str | Path) -> Path:
    """Returns the edition's folder. Publishing the same edition again changes nothing."""
    folder, target = Path(folder).resolve(), Path(to).resolve()
    study = load_study(folder)
    if folder.is_relative_to(target) or any(target.is_relative_to(folder / name) for name in (SITE, RESULTS)):
        raise StudyError(
            "Publish to a folder of its own: not one that holds the study's data, "
            f"nor inside {SITE} or {RESULTS}."
        )
    with open_workspace(folder):
        state = SiteState(folder, study, None)
        if not state.is_current:
            reasons = [line for lines in state.refresh.stale.values() for line in lines] or list(
                state.stale.values()
            )
            reasons += [f"{name} was edited or added" for name in state.edited + state.strays]
            raise StudyError(
                f"{SITE} is stale or missing ({'; '.join(reasons[:3])}). Run riskreport render first."
            )
        target.mkdir(parents=True, exist_ok=True)
        with locked(target / ".riskreport.lock"):
            return _add_edition(state.site, state.recorded, target)


def _add_edition(site: Path, manifest: dict[str, Any], target: Path) -> Path:
    editions = read_json(target / CATALOGUE)["editions"] if (target / CATALOGUE).exists() else []
    pages = ["index.html", *(f"reports/{report}.html" for report in manifest["editions"])]
    retired = {f"reports/{report}.html" for edition in editions for report in edition["reports"]} - set(pages)
    for path in [target / "index.html", *(target / LATEST / page for page in pages)]:
        if path.exists() and MARK.encode() not in path.read_bytes():
            raise StudyError(
                f"{path} was not written by riskreport, and publishing would replace it. "
                "Choose another folder."
            )
    home = target / EDITIONS / manifest["edition"]
    if not home.exists():
        partial = home.with_name(f".riskreport-{home.name}")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(site, partial)
        partial.rename(home)
    elif not (home / MANIFEST).is_file():
        raise StudyError(f"{home} exists and is not an edition. Move it, or choose another folder.")
    if editions and editions[-1]["edition"] == home.name:
        say(f"Edition {home.name} is already the latest.")
    else:
        before = target / EDITIONS / editions[-1]["edition"] / MANIFEST if editions else None
        editions.append(
            {
                "edition": home.name,
                "published": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
                "title": manifest["presentation"]["title"],
                "reports": manifest["editions"],
                "changes": describe_changes(
                    read_json(before) if before and before.is_file() else None, manifest
                ),
            }
        )
        write_json(target / ".riskreport.part", {"editions": editions})
        (target / ".riskreport.part").replace(target / CATALOGUE)
        say(f"Published edition {home.name}: {target / 'index.html'}")
    written = {
        f"{LATEST}/{page}": redirect_page(f"{'../' * (page.count('/') + 1)}{EDITIONS}/{home.name}/{page}")
        for page in pages
    }
    written |= {f"{LATEST}/{page}": redirect_page("../../index.html") for page in retired}
    for name, text in (written | {"index.html": index_page(editions)}).items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / ".riskreport.part").write_text(text, "utf-8")
        (target / ".riskreport.part").replace(target / name)
    return home
