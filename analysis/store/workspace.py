"""Builds outputs aside and swaps them in, so that a failed or killed run leaves the last good ones whole."""

import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.progress import say

RESULTS, SITE = "_results", "_site"


@contextmanager
def _uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Workspace:
    """A run writes to `stage`. One rename marks it complete; whoever finds it so finishes the swap."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.private = folder, folder / ".riskreport"
        # Its own name, so that a process left over from a killed run cannot write into it.
        self.stage, self._complete = self.private / f"stage-{uuid.uuid4().hex[:8]}", self.private / "complete"

    def commit(self) -> None:
        with _uninterrupted():
            self.stage.rename(self._complete)
            self._swap()

    def _swap(self) -> None:
        for name in (RESULTS, SITE):
            new, current = self._complete / name, self.folder / name
            if new.exists():
                if current.exists():
                    shutil.rmtree(self._complete / f"old{name}", ignore_errors=True)
                    current.rename(self._complete / f"old{name}")
                new.rename(current)
        shutil.rmtree(self._complete, ignore_errors=True)

    def clear(self) -> None:
        self._swap()
        for left_over in self.private.glob("stage-*"):
            shutil.rmtree(left_over, ignore_errors=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say("Waiting for another run to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def open_workspace(folder: Path) -> Iterator[Workspace]:
    """One run at a time."""
    workspace = Workspace(folder)
    workspace.private.mkdir(exist_ok=True)
    with locked(workspace.private / "lock"):
        workspace.clear()
        workspace.stage.mkdir()
        try:
            yield workspace
        finally:
            shutil.rmtree(workspace.stage, ignore_errors=True)
