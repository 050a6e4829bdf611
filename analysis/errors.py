"""The one error that users see."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
