"""Rebuilds the site whenever its sources change."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

from analysis.commands.failures import explain
from analysis.exhibits.front import Front
from analysis.exhibits.sources import document_files
from analysis.inputs.study import load_study, source_files
from analysis.progress import say, step
from analysis.site.render import render

POLL_SECONDS = 0.5
# A file that is being copied must be still for this long.
SETTLE_SECONDS = 2.0


def _front_files(folder: Path) -> list[Path]:
    return list(Front(folder, load_study(folder)).files.values())


def _snapshot(folder: Path) -> dict[Path, tuple[int, int, int]]:
    """Polled, because network shares send no change events."""
    found, paths = {}, [folder / "study.yml"]
    # Whatever cannot be listed now, the render will report.
    for listed in (source_files, lambda study: document_files(study).values(), _front_files):
        with suppress(Exception):
            paths += listed(folder)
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
