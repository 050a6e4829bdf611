"""One run at a time. It builds aside, so that a failed or killed run leaves the last good outputs whole."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.progress import say
from analysis.store.swap import finish_swap, make_folder, swap_in

RESULTS, SITE, PRIVATE = "_results", "_site", ".riskreport"
# Within _results.
PICTURES, EXACT = "pictures", "exact"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    # Laid out like the study's folder.
    stage: Path

    def commit(self, replaced: dict[str, list[str]]) -> None:
        """For each output, the files and folders in it that go unless the stage has them too."""
        swap_in(self.stage, self.folder, replaced, _journal(self.folder))


def _journal(folder: Path) -> Path:
    return folder / PRIVATE / "swap.json"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    # The file holds nothing, and a colleague must be able to take it too.
    lock = FileLock(path, mode=0o666)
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
    make_folder(folder / PRIVATE)
    with locked(folder / PRIVATE / "lock"):
        finish_swap(folder, _journal(folder))
        for left_over in (folder / PRIVATE).glob("stage-*"):
            shutil.rmtree(left_over, ignore_errors=True)
        # Closed to others, whatever _results allows. Its own name keeps a killed run's processes out.
        with tempfile.TemporaryDirectory("", "stage-", folder / PRIVATE, ignore_cleanup_errors=True) as stage:
            yield Workspace(folder, Path(stage))
