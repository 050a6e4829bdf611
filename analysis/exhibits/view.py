"""All that a section can reach. Nothing in it has missed the disclosure step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from analysis.exhibits.disclosure import disclose, guarded
from analysis.exhibits.text import counted, is_missing
from analysis.results import Results
from schemas.settings import Study
from schemas.source import Source

Shown = TypeVar("Shown", bound=Results, covariant=True)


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
        return replace(self, results=guarded(self.results))

    def count(self, number: float, noun: str) -> str:
        """A disclosed count in words."""
        return f"fewer than {self.min_cell} {noun}s" if is_missing(number) else counted(number, noun)


def _public_study(study: Study) -> Study:
    """A filter or a file's name can name a person, and a source can hold the data itself."""
    sections = {}
    for report in study.reports:
        sources = {
            name: [Source(path="withheld")] * len(each) for name, each in study.sources(report).items()
        }
        sections[report] = getattr(study, report).model_copy(update=sources | {"commentary": None})
    return study.model_copy(update=sections)
