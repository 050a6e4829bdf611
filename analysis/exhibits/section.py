"""A section lists its verdicts, facts, tables and plots, each made from a view of disclosed results."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.exhibits.disclosure import disclose
from analysis.exhibits.text import Finding, Text, counted, is_missing
from analysis.results import Answer, Results, roles_of
from schemas.fields import did_you_mean
from schemas.settings import Study
from schemas.source import Source

Shown = TypeVar("Shown", bound=Results, covariant=True)
Maker = TypeVar("Maker", bound=Callable[..., Any])


@dataclass(frozen=True)
class View(Generic[Shown]):
    name: str
    results: Shown
    # Of its inputs, it keeps only how many there are.
    study: Study
    # `inputs`, `fingerprint` and `versions`, as published. Empty for a model fitted outside a study.
    record: dict[str, Any]
    edition: str
    # Some of the inputs are the example's.
    simulated: bool
    # Pictures may draw single members or claims.
    individuals: bool

    @staticmethod
    def of(
        name: str,
        results: Results,
        study: Study,
        individuals: bool,
        record: dict[str, Any] | None = None,
        edition: str = "",
        simulated: bool = False,
    ) -> "View[Any]":
        individuals = individuals or study.min_cell <= 1
        shown = disclose(results, study.min_cell, individuals)
        return View(name, shown, _public_study(study), record or {}, edition, simulated, individuals)

    @property
    def settings(self) -> Any:
        """This report's section of study.yml."""
        return getattr(self.study, self.name)

    @property
    def min_cell(self) -> int:
        return self.study.min_cell

    @cached_property
    def for_sentences(self) -> "View[Shown]":
        """The same, except that to branch on a withheld value raises an error."""
        return replace(self, results=_guarded(self.results))

    def count(self, number: float, noun: str) -> str:
        """A disclosed count in words."""
        return f"fewer than {self.min_cell} {noun}s" if is_missing(number) else counted(number, noun)


def _guarded(results: Any) -> Any:
    """Disclosed results for sentences, with pandas' NA in place of NaN.

    NaN passes for true in an `if`, and makes any comparison false. NA refuses to decide either.
    """

    def guard(value: Any) -> Any:
        if not isinstance(value, pd.DataFrame):
            return pd.NA if isinstance(value, float) and np.isnan(value) else value
        with_gaps = value.loc[:, value.isna().any()]
        numbers = dict.fromkeys(with_gaps.select_dtypes("number"), "Float64")
        return value.assign(**dict(with_gaps.convert_dtypes().astype(numbers).items()))

    def guard_all(answer: Answer) -> Answer:
        return replace(answer, **{name: guard(getattr(answer, name)) for name in roles_of(type(answer))})

    answers = {name: getattr(results, name) for name in results.questions()}
    safe: dict[str, Any] = {name: answer and guard_all(answer) for name, answer in answers.items()}
    return replace(results, **safe)


def _public_study(study: Study) -> Study:
    """A filter or a file's name can name a person, and a source can hold the data itself."""
    sections = {}
    for report in study.reports:
        sources = {
            name: [Source(path="withheld")] * len(each) for name, each in study.sources(report).items()
        }
        sections[report] = getattr(study, report).model_copy(update=sources | {"commentary": None})
    return study.model_copy(update=sections)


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
