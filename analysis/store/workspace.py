"""One run at a time. It builds aside, so that a failed or killed run leaves the last good outputs whole."""

import filecmp
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.errors import StudyError
from analysis.files import SCRATCH, files_in, read_json, write_json
from analysis.progress import say

RESULTS, SITE, PRIVATE = "_results", "_site", ".riskreport"
# Within _results.
PICTURES, EXACT = "pictures", "exact"
# Lists the files that a swap touches, and says whether all the new ones are ready.
_JOURNAL = f"{PRIVATE}/journal.json"


def locked(path: Path) -> AbstractContextManager[object]:
    # The file holds nothing, and a colleague must be able to take it too.
    lock = FileLock(path, mode=0o666)
    try:
        return lock.acquire(timeout=0)
    except Timeout:
        say("Waiting for another run to finish.")
        return lock.acquire()


def make_folder(path: Path) -> None:
    """Whoever may write to the folder above may write to this one."""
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


@contextmanager
def open_workspace(folder: Path) -> Iterator[Path]:
    """Waits its turn to write to `folder`, and gives a stage on which to lay out the new files."""
    private = folder / PRIVATE
    make_folder(private)
    with locked(private / "lock"):
        _settle(folder)
        for left_over in private.glob("stage-*"):
            shutil.rmtree(left_over, ignore_errors=True)
        # Closed to others, whatever _results allows. Its own name keeps a killed run's processes out.
        with tempfile.TemporaryDirectory(prefix="stage-", dir=private, ignore_cleanup_errors=True) as stage:
            try:
                yield Path(stage)
            finally:
                _settle(folder)


def swap_in(stage: Path, folder: Path, outdated: Iterable[str]) -> None:
    """Puts all the stage's files in `folder`, or none. The `outdated` files and folders go with them."""
    new = files_in(stage)
    _, different, absent = filecmp.cmpfiles(stage, folder, new, shallow=False)
    changed = different + absent
    # These come partly from a manifest, which must not be able to name a file elsewhere.
    places = [folder / name for name in outdated if ".." not in Path(name).parts]
    old = {file for place in places for file in [place, *files_in(place).values()] if file.is_file()}
    touched = changed + sorted({file.relative_to(folder).as_posix() for file in old} - set(new))
    write_json(folder / _JOURNAL, {"files": touched, "ready": False})
    # All that can fill the disk comes before any file is moved.
    for name in changed:
        make_folder((folder / name).parent)
        shutil.copyfile(new[name], _beside(folder / name, "new"))
        with suppress(OSError):
            shutil.copymode(folder / name, _beside(folder / name, "new"))
    for path in filter(Path.is_file, (folder / name for name in touched)):
        try:
            path.replace(_beside(path, "old"))
        # Windows will not move a file that Excel has open.
        except OSError:
            raise StudyError(
                f"{path} cannot be replaced. Close any program that has it open, or ask for "
                "permission to write to its folder, and run again. Nothing was changed."
            ) from None
    write_json(folder / _JOURNAL, {"files": touched, "ready": True})
    _settle(folder)


def _settle(folder: Path) -> None:
    """Ends a swap, however its run ended. The new files stay if all were ready, or else the old ones do."""
    if not (folder / _JOURNAL).exists():
        return
    journal = read_json(folder / _JOURNAL)
    kept, dropped = ("new", "old") if journal["ready"] else ("old", "new")
    for name in journal["files"]:
        if _beside(folder / name, kept).exists():
            _beside(folder / name, kept).replace(folder / name)
        with suppress(OSError):
            _beside(folder / name, dropped).unlink(missing_ok=True)
            # A folder within an output goes once it is empty.
            for parent in Path(name).parents[:-2]:
                (folder / parent).rmdir()
    (folder / _JOURNAL).unlink()


def _beside(path: Path, age: str) -> Path:
    """In the same folder, since a rename cannot cross to another disk."""
    return path.with_name(f"{SCRATCH}{age}-{path.name}")
