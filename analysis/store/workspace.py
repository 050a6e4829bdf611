"""One run at a time. It builds aside, so that a failed or killed run leaves the last good outputs whole."""

import json
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.errors import StudyError
from analysis.progress import say
from analysis.store.hashing import SCRATCH, files_in, hash_file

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


# Inside each output, since a rename cannot cross to another disk.
_NEW, _OLD = f"{SCRATCH}new", f"{SCRATCH}old"
# For each output, the files to put in place and the files to remove.
Plan = dict[str, tuple[list[str], list[str]]]


def make_folder(path: Path, like: Path | None = None) -> None:
    """Whoever may write to the folder above may write to this one, unless it is to be as closed as `like`."""
    if path.is_symlink() and not path.exists():
        raise StudyError(f"{path} is a link to {path.readlink()}, which is not there. Mount or create it.")
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        above = path.parent.stat().st_mode
        # Anyone may write to a folder such as /tmp, but not to what others make there.
        if above & 0o022 and not above & stat.S_ISVTX:
            with suppress(OSError):
                path.chmod(path.stat().st_mode | above & 0o077)
    if like:
        with suppress(OSError):
            shutil.copymode(like, path)


def swap_in(stage: Path, folder: Path, replaced: dict[str, list[str]], journal: Path) -> None:
    try:
        plan = {name: _copy_beside(stage / name, folder / name, ours) for name, ours in replaced.items()}
        with _uninterrupted():
            journal.with_suffix(".part").write_text(json.dumps(plan), "utf-8")
            journal.with_suffix(".part").replace(journal)
            try:
                _move_aside(folder, plan)
            except StudyError:
                journal.unlink()
                raise
            finish_swap(folder, journal)
    finally:
        for name in [] if journal.exists() else replaced:
            _tidy(folder / name)


def _copy_beside(staged: Path, output: Path, ours: Iterable[str]) -> tuple[list[str], list[str]]:
    """All that can fill the disk happens here, before any file is replaced."""
    make_folder(output)
    _tidy(output)
    new = files_in(staged)
    put = [name for name, path in new.items() if not _same(path, output / name)]
    for name in put:
        make_folder((output / _NEW / name).parent)
        make_folder((output / name).parent)
        shutil.copyfile(new[name], output / _NEW / name)
        with suppress(OSError):
            shutil.copymode(output / name, output / _NEW / name)
    # `ours` comes partly from a manifest, which must not be able to name a file elsewhere.
    inside = [output / name for name in ours if not {"..", Path(name).anchor} & set(Path(name).parts)]
    old = {file for path in inside for file in [path, *files_in(path).values()] if file.is_file()}
    return put, sorted({file.relative_to(output).as_posix() for file in old} - set(new))


def _same(new: Path, old: Path) -> bool:
    try:
        return hash_file(new) == hash_file(old)
    except OSError:
        return False


def _move_aside(folder: Path, plan: Plan) -> None:
    """Windows will not move a file that Excel has open. Then those already moved go back."""
    moved: list[tuple[Path, Path]] = []
    for name, (put, gone) in plan.items():
        output = folder / name
        waiting = [file for file in put if (output / _NEW / file).exists()]
        for file in (file for file in waiting + gone if (output / file).exists()):
            try:
                make_folder((output / _OLD / file).parent)
                (output / file).replace(output / _OLD / file)
            except OSError:
                for aside, home in moved:
                    aside.replace(home)
                raise StudyError(
                    f"{output / file} cannot be replaced. Close any program that has it open, or ask for "
                    "permission to write to its folder, and run again. Nothing was changed."
                ) from None
            moved.append((output / _OLD / file, output / file))


def finish_swap(folder: Path, journal: Path) -> None:
    """Once there is a journal the new files are complete, and whoever finds it finishes the swap."""
    if not journal.exists():
        return
    plan: Plan = json.loads(journal.read_text("utf-8"))
    _move_aside(folder, plan)
    for name, (put, gone) in plan.items():
        output = folder / name
        for file in (file for file in put if (output / _NEW / file).exists()):
            (output / _NEW / file).replace(output / file)
        for emptied in sorted({parent for file in gone for parent in Path(file).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (output / emptied).rmdir()
        _tidy(output)
    journal.unlink()


def _tidy(output: Path) -> None:
    for name in (_NEW, _OLD):
        shutil.rmtree(output / name, ignore_errors=True)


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
