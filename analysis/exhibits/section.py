"""A section lists its words, tables and plots. A layout lists a report's sections."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from analysis.exhibits.view import View

Maker = TypeVar("Maker", bound=Callable[..., Any])


@dataclass(frozen=True)
class Section:
    """Each part takes the disclosed answer to `question`, and the view. With no answer, it is left out.

    Without a question, parts take the disclosed results whole.
    """

    question: str | None = None
    # By kind and name.
    parts: dict[tuple[str, str], Callable[..., Any]] = field(default_factory=dict)

    def _lister(self, kind: str, name: str) -> Callable[[Maker], Maker]:
        def add(make: Maker) -> Maker:
            self.parts[kind, name] = make
            return make

        return add

    def text(self, name: str) -> Callable[[Maker], Maker]:
        """For a function that returns a list of Text."""
        return self._lister("text", name)

    def table(self, name: str) -> Callable[[Maker], Maker]:
        """For one that returns a Table, or None."""
        return self._lister("tbl", name)

    def figure(self, name: str) -> Callable[[Maker], Maker]:
        """For one that returns a Figure, or None."""
        return self._lister("fig", name)

    def make(self, kind: str, name: str, view: View[Any]) -> Any:
        answer = getattr(view.results, self.question) if self.question else view.results
        if answer is None:
            return [] if kind == "text" else None
        return self.parts[kind, name](answer, view)


@dataclass(frozen=True)
class Layout:
    sections: list[Section]
    # Page one's parts, as `show` names them. A fitted model shows them in a notebook.
    page_one: list[str]
    # The few figures that a list of changes between editions names.
    headlines: Callable[[View[Any]], dict[str, Any]]
    # Figures that draw single members or claims where the view allows it.
    private_pictures: list[str] = field(default_factory=list)
    # Parts that have gone, and the part that replaces each, as `show` names them.
    replaced: dict[str, str] = field(default_factory=dict)
