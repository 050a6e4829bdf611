"""Rebuilds the site whenever its sources change."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

from analysis.errors import StudyError
from analysis.inputs.study import source_files
from analysis.progress import say, step
from analysis.report.sources import document_files
from analysis.site.render import render

POLL_SECONDS = 0.5
# A file that is being copied must be still for this long.
SETTLE_SECONDS = 2.0


def _snapshot(folder: Path) -> dict[Path, tuple[int, int, int]]:
    """Polled, because network shares send no change events."""
    found = {}
    for path in [*source_files(folder), *document_files(folder).values()]:
        with suppress(OSError):
            status = path.stat()
            found[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return found


def watch(folder: str | Path = ".", stop: Event | None = None) -> None:
    """Runs until interrupted, or until `stop` is set. Bad input is reported, and the last good site stays."""
    folder, stop = Path(folder).resolve(), stop or Event()
    built, seen, still_since = None, _snapshot(folder), time.monotonic()
    while not stop.wait(POLL_SECONDS):
        if (now := _snapshot(folder)) != seen:
            seen, still_since = now, time.monotonic()
        elif now != built and time.monotonic() - still_since >= SETTLE_SECONDS:
            built = now
            try:
                render(folder)
            except (StudyError, OSError) as error:
                print(error, file=sys.stderr, flush=True)
            step("Waiting")
            say("Watching for changes. Press Ctrl-C to stop.")
