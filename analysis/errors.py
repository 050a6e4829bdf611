"""The one error that users see, and any other failure in words that an analyst can act on."""

import errno
import os
import re
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
UNTOUCHED = "The last complete outputs are untouched."
_REMEDIES = {
    (errno.EACCES, errno.EPERM): "permission is denied. Close any program that uses it, or ask for access",
    (errno.ENOSPC, errno.EDQUOT, errno.EFBIG): "there is no room for it. Free some disk space, and run again",
    (errno.EROFS,): "its disk is read-only. Copy the study to a folder that you can write to",
    (errno.ENOTDIR, errno.EEXIST): "a file stands where a folder is needed. Move it, or choose another name",
    (errno.EISDIR,): "a folder stands where a file is needed. Move it, or choose another name",
}


class StudyError(Exception):
    """Something the analyst can mend. `problems` lists every one that was found, each with its remedy.

    >>> try:
    ...     analysis.Archetypes(year="last")
    ... except analysis.StudyError as error:
    ...     len(error.problems)
    1
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return f"{len(self.problems)} problems:\n" + "\n".join(f"- {p}" for p in self.problems)


class Problems:
    """Collects the errors of several `with` blocks, so that the analyst gets them all at once."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, StudyError):
            self.found += error.problems
        return isinstance(error, StudyError)

    def stop(self, *more: str) -> None:
        if self.found or more:
            raise StudyError(*dict.fromkeys([*self.found, *more]))


def gather(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map`, except that it carries on past a StudyError and then raises all the problems together."""
    results, problems = [], Problems()
    for item in items:
        with problems:
            results.append(work(item))
    problems.stop()
    return results


def explain(error: Exception) -> str:
    # A traceback can quote a member's record, so it is shown only on request.
    if os.environ.get("RISKREPORT_TRACEBACK"):
        return "".join(traceback.format_exception(error))
    if isinstance(error, StudyError):
        return str(error)
    if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
        return f"There is not enough memory for this study. {UNTOUCHED}"
    if isinstance(error, OSError) and error.errno:
        known = (words for codes, words in _REMEDIES.items() if error.errno in codes)
        file = str(error.filename2 or error.filename or "A file")
        # A run's own stage is gone by now, so the folder that held it is named.
        place = re.sub(r"(?<=\.riskreport)[/\\]stage-.*", "", file)
        return f"{place} cannot be used: {next(known, os.strerror(error.errno).lower())}. {UNTOUCHED}"
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if "analysis" in frame.filename]
    where = f" in {Path(places[-1].filename).name}, line {places[-1].lineno}" if places else ""
    return (
        f"riskreport stopped on a fault that it has no advice for{where}: {type(error).__name__}: "
        f"{error!s:.300}\n{UNTOUCHED} Set RISKREPORT_TRACEBACK=1 for the details to put in a bug report."
    )
