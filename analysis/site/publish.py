"""Adds the rendered site to a static site of editions."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.exhibits.edition import HEADLINES, identity, is_sources
from analysis.exhibits.text import listing
from analysis.files import MANIFEST, files_in, read_json, read_json_or_nothing, write_json
from analysis.inputs.study import load_study
from analysis.progress import say
from analysis.site.history import objection, published_record, remember, sketches_of
from analysis.site.render import why_stale
from analysis.site.templates import TITLES, as_latest, render_template
from analysis.store.earlier import GIVEN_AWAY
from analysis.store.refresh import Record, StudyState, differing, versions
from analysis.store.workspace import PRIVATE, RESULTS, SITE, open_workspace, swap_in

CATALOGUE, EDITIONS, LATEST = "editions.json", "editions", "latest"
_MARKS = (b'<meta name="generator" content="riskreport">', b"Written by riskreport.")
_NEW_RELEASE = "A new release of riskreport made this edition."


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
            f"Publish to a folder of its own: not inside {SITE} or {RESULTS}, nor one with the data."
        )
    with open_workspace(folder):
        state = StudyState(folder, study)
        manifest = _current_manifest(state)
        with open_workspace(target) as stage:
            site, edition = _Site(folder, target, stage), manifest["edition"]
            record = published_record(folder, edition)
            if not record:
                people = {report: sketches_of(report, state.read(report)[1]) for report in study.reports}
                record = {"edition": edition, "sites": [], "reports": state.records, "people": people}
                is_guarded = study.min_cell > 1 and not allow_small_change
                if is_guarded and (reason := objection(state, people, manifest, site.latest)):
                    say(f"Edition {edition} was held back: {reason}")
                    say("It will go out once more have changed. To publish it now, add --allow-small-change.")
                    site.drop_what_was_taken_down()
                    return None
            site.require_room(manifest)
            # First, so that no edition can be public without the study knowing of it.
            remember(folder, record, target)
            return site.add(manifest)


def _current_manifest(state: StudyState) -> Record:
    site = state.folder / SITE
    manifest = read_json_or_nothing(site / MANIFEST)
    # Publishing needs no Quarto, so the recorded one will do.
    software = {"versions": manifest.get("versions", {}) | versions()}
    if reasons := why_stale(state, site, identity(state.folder, state.study, state.records) | software):
        raise StudyError(
            f"{SITE} is stale or missing ({'; '.join(reasons[:3])}). Run riskreport render first."
        )
    if "restricted" in manifest:
        raise StudyError(f"{SITE} holds the exact reports, which are never published. Empty it, and render.")
    return manifest


class _Site:
    """The site at `root`, to which the study in `folder` publishes by way of `stage`."""

    def __init__(self, folder: Path, root: Path, stage: Path) -> None:
        self.folder, self.root, self.stage = folder, root, stage
        listed = read_json(root / CATALOGUE)["editions"] if (root / CATALOGUE).exists() else []
        # An edition is taken down by deleting its folder. What the next one says of its figures goes too.
        there = [(root / EDITIONS / entry["edition"] / MANIFEST).is_file() for entry in listed]
        self.editions = [
            entry if after_one_there else entry | {"changes": ["The edition before this one was taken down."]}
            for entry, is_there, after_one_there in zip(listed, there, [True, *there])
            if is_there
        ]
        self._taken_down, self.latest, formats = not all(there), None, {}
        for entry in self.editions:
            self.latest = read_json(root / EDITIONS / entry["edition"] / MANIFEST)
            formats[entry["edition"]] = self.latest["format"]
        for number, shown in GIVEN_AWAY.items():
            if names := [name for name in formats if formats[name] == number]:
                say(
                    f"Still on the site from riskreport 0.{number}: {', '.join(names)}. Each shows {shown}. "
                    f"To take one down, delete its folder in {root / EDITIONS} and publish again."
                )
        # latest/ is a copy of an edition, manifest and all.
        copied = read_json_or_nothing(root / LATEST / MANIFEST).get("files")
        self._copied = [f"{LATEST}/{name}" for name in (MANIFEST, *copied)] if copied else []

    def _is_ours(self, name: str) -> bool:
        return name in self._copied or any(mark in (self.root / name).read_bytes() for mark in _MARKS)

    def require_room(self, manifest: Record) -> None:
        for name in ["index.html", "editions.css", *(f"{LATEST}/{file}" for file in manifest["files"])]:
            if (self.root / name).exists() and not self._is_ours(name):
                raise StudyError(f"{self.root / name} was not written by riskreport. Choose another folder.")
        home = self.root / EDITIONS / manifest["edition"]
        if home.exists() and not (home / MANIFEST).is_file():
            raise StudyError(f"{home} exists and is not an edition. Move it, or choose another folder.")
        if home.exists() and read_json(home / MANIFEST)["figures"] != manifest["figures"]:
            raise StudyError(
                f"Edition {home.name} is published already, and other library versions now give it other "
                "figures. Change something that readers see, such as the date, to make a new edition."
            )

    def add(self, manifest: Record) -> Path:
        edition, message = manifest["edition"], f"Edition {manifest['edition']} is already the latest."
        if not self.latest or self.latest["edition"] != edition:
            entry = {
                "edition": edition,
                "published": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
                "title": manifest["presentation"]["title"],
                "reports": manifest["editions"],
                "pdfs": [name for name in manifest["editions"] if f"reports/{name}.pdf" in manifest["files"]],
                "changes": describe_changes(self.latest, manifest),
            }
            self.editions.append(entry)
            message = f"Published edition {edition}: {self.root / 'index.html'}"
        self._write(edition)
        say(message)
        return self.root / EDITIONS / edition

    def drop_what_was_taken_down(self) -> None:
        if self.latest and self._taken_down:
            self._write(self.latest["edition"])

    def _write(self, edition: str) -> None:
        """The edition, its copy in `latest/`, the index, and the stylesheet for old editions."""
        home = self.root / EDITIONS / edition
        source, written = home if home.exists() else self.folder / SITE, {}
        for name in [*read_json(source / MANIFEST)["files"], MANIFEST]:
            written[f"{EDITIONS}/{edition}/{name}"] = (source / name).read_bytes()
            written[f"{LATEST}/{name}"] = as_latest(name, (source / name).read_bytes())
        for name in (f"{LATEST}/{name}" for name in files_in(self.root / LATEST) if name.endswith(".html")):
            if name not in written and self._is_ours(name):
                address = f"{'../' * name.count('/')}index.html"
                written[name] = render_template(self.folder, "redirect.html", address=address).encode()
        written["index.html"] = render_template(self.folder, "editions.html", editions=self.editions).encode()
        superseded = sorted({entry["edition"] for entry in self.editions} - {edition})
        written["editions.css"] = render_template(self.folder, "editions.css", superseded=superseded).encode()
        for name, content in written.items():
            (self.stage / name).parent.mkdir(parents=True, exist_ok=True)
            (self.stage / name).write_bytes(content)
        write_json(self.stage / CATALOGUE, {"editions": self.editions})
        swap_in(self.stage, self.root, self._copied)


def describe_changes(before: Record | None, now: Record) -> list[str]:
    """From two published manifests, so it can say no more than the editions themselves."""
    if before is None:
        return ["This is the first edition."]
    # An earlier format published figures that are now kept off the site, and they must not be repeated.
    if before["format"] < now["format"]:
        return [f"{_NEW_RELEASE} Its figures are not compared with earlier ones."]
    lines = [line for report in before["editions"] | now["editions"] for line in _report(before, now, report)]
    for name, was, new in differing(before["presentation"], now["presentation"]):
        lines.append(_before_and_after(f"The {name.replace('_', ' ')}", was, new, "not given"))
    for name, _, _ in differing(before["documents"], now["documents"]):
        lines.append(f"The {'commentary' if name.endswith('.commentary') else 'wording or layout'} changed.")
    if before["release"] != now["release"]:
        lines.append(_NEW_RELEASE)
    return list(dict.fromkeys(lines))


def _report(before: Record, now: Record, report: str) -> list[str]:
    """The verdicts and figures that moved, then what moved them."""
    title = TITLES[report]
    if report not in now["editions"].keys() & before["editions"].keys():
        return [f"{title}: {'new' if report in now['editions'] else 'no longer published'}."]
    was, new = before["figures"][report], now["figures"][report]
    moves = [_before_and_after(*move, "not shown") for move in differing(was[HEADLINES], new[HEADLINES])]
    if not moves and was != new:
        moves = ["The verdicts and headline figures are the same, though some details moved."]
    data_changed, causes = before["fingerprints"][report] != now["fingerprints"][report], []
    for name, old, fresh in differing(before["settings"][report], now["settings"][report]):
        if is_sources(old) or is_sources(fresh):
            data_changed = True
        else:
            # A year or a seed has no comma for its thousands.
            values = [str(value) if isinstance(value, int) else value for value in (old, fresh)]
            causes.append(_before_and_after(f"The setting “{name}”", values[0], values[1], "the default"))
    if data_changed:
        causes.append("The data, or the part of it that is used, changed.")
    return [f"{title}. {line}" for line in moves + causes] or [f"{title}: unchanged."]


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
