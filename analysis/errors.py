"""The one error that users see, and any other failure in words that an analyst can act on."""

import os
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
UNTOUCHED = "The last complete outputs are untouched."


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


def failure(error: OSError) -> str:
    """What the system refused, in words."""
    if isinstance(error, PermissionError):
        return "permission is denied. Close any program that holds it open, or ask for access."
    return f"{(os.strerror(error.errno) if error.errno else str(error)).rstrip('.'):.200}."


def explain(error: Exception) -> str:
    # A traceback can quote a member's record, so it is shown only on request.
    if os.environ.get("RISKREPORT_TRACEBACK"):
        return "".join(traceback.format_exception(error))
    if isinstance(error, StudyError):
        return str(error)
    if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
        return f"There is not enough memory for this study. {UNTOUCHED}"
    if isinstance(error, OSError) and error.errno:
        return f"{error.filename2 or error.filename or 'A file'} cannot be used: {failure(error)} {UNTOUCHED}"
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if "analysis" in frame.filename]
    where = f" in {Path(places[-1].filename).name}, line {places[-1].lineno}" if places else ""
    return (
        f"riskreport stopped on a fault that it has no advice for{where}: {type(error).__name__}: "
        f"{error!s:.300}\n{UNTOUCHED} Set RISKREPORT_TRACEBACK=1 for the details to put in a bug report."
    )
