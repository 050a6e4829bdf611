"""Adds the rendered site to a static site of editions."""

import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.exhibits.edition import HEADLINES, Record, is_sources
from analysis.exhibits.text import listing
from analysis.inputs.study import load_study
from analysis.json_files import read_json, write_json
from analysis.progress import say
from analysis.site.history import History
from analysis.site.render import SiteState
from analysis.site.templates import TITLES, as_latest, render_template
from analysis.store.earlier import GIVEN_AWAY
from analysis.store.hashing import SCRATCH, files_in
from analysis.store.refresh import MANIFEST
from analysis.store.workspace import (
    PRIVATE,
    RESULTS,
    SITE,
    finish_swap,
    locked,
    make_folder,
    open_workspace,
    swap_in,
)

CATALOGUE, EDITIONS, LATEST = "editions.json", "editions", "latest"
_MARKS = (b'<meta name="generator" content="riskreport">', b"Written by riskreport.")


def publish(folder: str | Path = ".", *, to: str | Path, allow_small_change: bool = False) -> Path | None:
    """Adds the edition in the study's `folder` to the static site `to`. Doing so again changes nothing.

    Returns the edition's folder, or None if it was held back because only a few people's data has changed.
    `allow_small_change` publishes it even then.

    >>> pages = analysis.render()
    >>> analysis.publish(to="../intranet").parent.name
    'editions'
    """
    folder, target = Path(folder).resolve(), Path(to).resolve()
    study = load_study(folder)
    outputs = [(folder / name).resolve() for name in (SITE, RESULTS, PRIVATE)]
    if any(path.is_relative_to(target) or target.is_relative_to(path) for path in outputs):
        raise StudyError(
            f"Publish to a folder of its own: not one that holds the study's data, "
            f"nor inside {SITE} or {RESULTS}."
        )
    with open_workspace(folder):
        state = SiteState(folder, study, folder / SITE)
        state.require_current()
        if "restricted" in state.recorded:
            raise StudyError(
                f"{SITE} holds the exact reports, which are never published. Empty it, and render."
            )
        make_folder(target)
        with locked(target / ".riskreport.lock"):
            site, history = _Site(folder, target), History(folder, state)
            site.warn_of_earlier_formats()
            if not allow_small_change and (objection := history.objection(site.latest)):
                say(
                    f"Edition {state.recorded['edition']} was held back: {objection}\n"
                    "It will go out once more have changed. To publish it now, add --allow-small-change."
                )
                site.drop_what_was_taken_down()
                return None
            site.require_room(state.recorded)
            # First, so that no edition can be public without the study knowing of it.
            history.remember(target)
            return site.add(state.site, state.recorded)


class _Site:
    def __init__(self, folder: Path, root: Path) -> None:
        self.folder, self.root, self._journal = folder, root, root / f"{SCRATCH}swap.json"
        finish_swap(root, self._journal)
        listed = read_json(root / CATALOGUE)["editions"] if (root / CATALOGUE).exists() else []
        # An edition is taken down by deleting its folder. What the next one says of its figures goes too.
        there = [(root / EDITIONS / entry["edition"] / MANIFEST).is_file() for entry in listed]
        self.editions = [
            entry if after_one_there else entry | {"changes": ["The edition before this one was taken down."]}
            for entry, is_there, after_one_there in zip(listed, there, [True, *there])
            if is_there
        ]
        self._taken_down = not all(there)
        last = self.editions and root / EDITIONS / self.editions[-1]["edition"] / MANIFEST
        self.latest = read_json(last) if last else None
        # latest/ is a copy of an edition, manifest and all.
        copied = read_json(root / LATEST / MANIFEST) if (root / LATEST / MANIFEST).is_file() else {}
        self._copied = [MANIFEST, *copied["files"]] if "files" in copied else []

    def warn_of_earlier_formats(self) -> None:
        homes = dict.fromkeys(self.root / EDITIONS / entry["edition"] for entry in self.editions)
        formats = {home: read_json(home / MANIFEST)["format"] for home in homes}
        for number, shown in GIVEN_AWAY.items():
            if names := [home.name for home in homes if formats[home] == number]:
                say(
                    f"Still on the site from riskreport 0.{number}: {', '.join(names)}. Each shows {shown}. "
                    f"To take one down, delete its folder in {self.root / EDITIONS} and publish again."
                )

    def _is_ours(self, name: str) -> bool:
        if name.startswith(f"{LATEST}/") and name.removeprefix(f"{LATEST}/") in self._copied:
            return True
        return any(mark in (self.root / name).read_bytes() for mark in _MARKS)

    def require_room(self, manifest: Record) -> None:
        for name in ["index.html", "editions.css", *(f"{LATEST}/{file}" for file in manifest["files"])]:
            if (self.root / name).exists() and not self._is_ours(name):
                raise StudyError(
                    f"{self.root / name} was not written by riskreport, and publishing would replace it. "
                    "Choose another folder."
                )
        home = self.root / EDITIONS / manifest["edition"]
        if home.exists() and not (home / MANIFEST).is_file():
            raise StudyError(f"{home} exists and is not an edition. Move it, or choose another folder.")
        if home.exists() and read_json(home / MANIFEST)["figures"] != manifest["figures"]:
            raise StudyError(
                f"Edition {home.name} is published already, and other library versions now give it other "
                "figures. Change something that readers see, such as the date, to make a new edition."
            )

    def add(self, site: Path, manifest: Record) -> Path:
        home, names = self.root / EDITIONS / manifest["edition"], [*manifest["files"], MANIFEST]
        if not home.exists():
            partial = home.with_name(f"{SCRATCH}{home.name}")
            shutil.rmtree(partial, ignore_errors=True)
            for name in names:
                make_folder((partial / name).parent)
                shutil.copyfile(site / name, partial / name)
            partial.rename(home)
        is_new = not self.latest or self.latest["edition"] != home.name
        if is_new:
            self.editions.append(
                {
                    "edition": home.name,
                    "published": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
                    "title": manifest["presentation"]["title"],
                    "reports": manifest["editions"],
                    "pdfs": [name for name in manifest["editions"] if f"reports/{name}.pdf" in names],
                    "changes": describe_changes(self.latest, manifest),
                }
            )
        self._write_top(home)
        index = self.root / "index.html"
        say(
            f"Published edition {home.name}: {index}"
            if is_new
            else f"Edition {home.name} is already the latest."
        )
        return home

    def drop_what_was_taken_down(self) -> None:
        if self.latest and self._taken_down:
            self._write_top(self.root / EDITIONS / self.latest["edition"])

    def _write_top(self, home: Path) -> None:
        """The index, the stylesheet that tells each edition whether it is the latest, and `latest/`."""
        names = [*read_json(home / MANIFEST)["files"], MANIFEST]
        written = {f"{LATEST}/{name}": as_latest(name, (home / name).read_bytes()) for name in names}
        for name in (f"{LATEST}/{name}" for name in files_in(self.root / LATEST) if name.endswith(".html")):
            if name not in written and self._is_ours(name):
                address = f"{'../' * name.count('/')}index.html"
                written[name] = render_template(self.folder, "redirect.html", address=address).encode()
        written["index.html"] = render_template(self.folder, "editions.html", editions=self.editions).encode()
        superseded = sorted({entry["edition"] for entry in self.editions} - {home.name})
        written["editions.css"] = render_template(self.folder, "editions.css", superseded=superseded).encode()
        with tempfile.TemporaryDirectory() as stage:
            for name, content in written.items():
                Path(stage, name).parent.mkdir(parents=True, exist_ok=True)
                Path(stage, name).write_bytes(content)
            write_json(Path(stage, CATALOGUE), {"editions": self.editions})
            swap_in(
                Path(stage), self.root, {".": [f"{LATEST}/{name}" for name in self._copied]}, self._journal
            )


_NEW_RELEASE = "A new release of riskreport made this edition."


def describe_changes(before: Record | None, now: Record) -> list[str]:
    """From two published manifests, so it can say no more than the editions themselves."""
    if before is None:
        return ["This is the first edition."]
    # An earlier format published figures that are now kept off the site, and they must not be repeated.
    if before["format"] < now["format"]:
        return [f"{_NEW_RELEASE} Its figures are not compared with earlier ones."]
    lines = [line for report in before["editions"] | now["editions"] for line in _report(before, now, report)]
    lines += [
        _before_and_after(f"The {name.replace('_', ' ')}", was, new, "not given")
        for name, was, new in _differing(before["presentation"], now["presentation"])
    ]
    documents = [name for name, _, _ in _differing(before["documents"], now["documents"])]
    if any(name.endswith(".commentary") for name in documents):
        lines.append("The commentary changed.")
    if any(not name.endswith(".commentary") for name in documents):
        lines.append("The wording or layout changed.")
    return lines + [_NEW_RELEASE] * (before["release"] != now["release"])


def _report(before: Record, now: Record, report: str) -> list[str]:
    """The verdicts and figures that moved, then what moved them."""
    title = TITLES[report]
    if report not in now["editions"]:
        return [f"{title}: no longer published."]
    if report not in before["editions"]:
        return [f"{title}: new."]
    was, new = before["figures"][report], now["figures"][report]
    moves = [_before_and_after(*move, "not shown") for move in _differing(was[HEADLINES], new[HEADLINES])]
    if not moves and was != new:
        moves = ["The verdicts and headline figures are the same, though some details moved."]
    data_changed, causes = before["fingerprints"][report] != now["fingerprints"][report], []
    for name, old, fresh in _differing(before["settings"][report], now["settings"][report]):
        if is_sources(old) or is_sources(fresh):
            data_changed = True
        else:
            # A year or a seed has no comma for its thousands.
            values = [str(value) if isinstance(value, int) else value for value in (old, fresh)]
            causes.append(_before_and_after(f"The setting “{name}”", values[0], values[1], "the default"))
    causes += ["The data, or the part of it that is used, changed."] * data_changed
    return [f"{title}. {line}" for line in moves + causes] or [f"{title}: unchanged."]


def _differing(was: Record, now: Record) -> list[tuple[str, Any, Any]]:
    return [(name, was.get(name), now.get(name)) for name in now | was if was.get(name) != now.get(name)]


def _before_and_after(name: str, was: Any, now: Any, absent: str) -> str:
    return f"{name}: was {_shown(was) or absent}, now {_shown(now) or absent}."


def _shown(value: Any) -> str:
    if value in (None, [], {}):
        return ""
    if isinstance(value, dict):
        return listing(name if item is None else f"{name} ({_shown(item)})" for name, item in value.items())
    if isinstance(value, list):
        return listing(map(_shown, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.10g}" if isinstance(value, int | float) else str(value)
