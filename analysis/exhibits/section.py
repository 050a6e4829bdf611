"""A section lists its verdicts, facts, tables and plots. A layout lists a report's sections."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from analysis.errors import StudyError
from analysis.exhibits.text import Finding, Text
from analysis.exhibits.view import View
from schemas.fields import did_you_mean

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
        """For a function that states a verdict, as a list of Text."""
        return self._lister("text", name)

    def facts(self, name: str) -> Callable[[Maker], Maker]:
        """For one that returns a dict of the values that a document quotes, or asks about."""
        return self._lister("facts", name)

    def table(self, name: str) -> Callable[[Maker], Maker]:
        """For one that returns a Table, or None."""
        return self._lister("tbl", name)

    def figure(self, name: str) -> Callable[[Maker], Maker]:
        """For one that returns a ggplot, or None."""
        return self._lister("fig", name)

    def make(self, kind: str, name: str, view: View[Any]) -> Any:
        view = view.for_sentences if kind in ("text", "facts") else view
        answer = getattr(view.results, self.question) if self.question else view.results
        if answer is None:
            return [] if kind == "text" else None
        return self.parts[kind, name](answer, view)


class Facts:
    """Named values for a document to quote. It is false, and each is blank, if the study has no answer."""

    def __init__(self, name: str, values: dict[str, Any] | None) -> None:
        self._name, self._values = name, values or {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._values and name not in self._values:
            raise StudyError(f"The facts '{self._name}' have no '{name}'. {did_you_mean(name, self._values)}")
        value = self._values.get(name)
        return Finding.of([value]) if isinstance(value, Text) else value

    def __bool__(self) -> bool:
        return bool(self._values)

    def __dir__(self) -> list[str]:
        return list(self._values)

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self._values.items())


@dataclass(frozen=True)
class Layout:
    sections: list[Section]
    # Page one's parts, as `show` names them. A fitted model shows them in a notebook.
    page_one: list[str]
    # The few figures that a list of changes between editions names.
    headlines: Callable[[View[Any]], dict[str, Any]]
    # Figures that draw single members or claims where the view allows it.
    private_pictures: list[str] = field(default_factory=list)
    # Parts that have gone, as `show` named them, and the heading in the shipped document that replaces each.
    replaced: dict[str, str] = field(default_factory=dict)
