"""All that a section can reach. Nothing in it has missed the disclosure step."""

from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any, Generic, TypeVar

from analysis.exhibits.disclosure import disclose
from analysis.exhibits.text import when
from analysis.results import Results
from schemas.settings import Study
from schemas.source import Source

Shown = TypeVar("Shown", bound=Results, covariant=True)
Exact = TypeVar("Exact", bound=Results)


@dataclass(frozen=True)
class View(Generic[Shown]):
    name: str
    results: Shown
    # Its inputs are reduced to their file names.
    study: Study
    # `inputs`, `fingerprint` and `versions`, as published. Empty for a model fitted outside a study.
    record: dict[str, Any]
    edition: str
    # Some of the inputs are the example's.
    simulated: bool
    # Pictures may draw single members or claims.
    individuals: bool

    @property
    def settings(self) -> Any:
        """This report's section of study.yml."""
        return getattr(self.study, self.name)

    @property
    def min_cell(self) -> int:
        return self.study.min_cell

    def count(self, number: float, noun: str) -> str:
        """A disclosed count in words."""
        if number != number:
            return f"fewer than {self.min_cell} {noun}s"
        return f"{number:,.0f} {noun}{when(number != 1, 's')}"


def public_view(
    name: str,
    results: Exact,
    study: Study,
    record: dict[str, Any],
    edition: str,
    simulated: bool,
    individuals: bool,
) -> View[Exact]:
    individuals = individuals or study.min_cell <= 1
    shown = disclose(results, study.min_cell, individuals)
    return View(name, shown, _public_study(study), record, edition, simulated, individuals)


def _public_study(study: Study) -> Study:
    """A filter can name a person, and a source can hold the data itself."""

    def named(source: Source) -> Source:
        return Source(path=PureWindowsPath(source.path or source.table or "data frame").name)

    sections = {}
    for report in study.reports:
        sources = {name: list(map(named, each)) for name, each in study.sources(report).items()}
        sections[report] = getattr(study, report).model_copy(update=sources)
    return study.model_copy(update=sections)
