"""A section lists its verdicts, facts, tables and plots, each made from a view of disclosed results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from analysis.exhibits.table import Table
from analysis.exhibits.text import WITHHELD, counted, is_missing, some
from analysis.results import Answer, Results, roles_of
from analysis.statistics import significant
from schemas.settings import Study

Disclosed = TypeVar("Disclosed", bound=Results, covariant=True)


@dataclass(frozen=True)
class View(Generic[Disclosed]):
    name: str
    results: Disclosed
    # Of its inputs, it keeps only how many there are.
    study: Study
    # Pictures may draw single members or claims.
    individuals: bool
    # `edition`, `inputs`, `fingerprint` and `versions`, as published. Empty for a model outside a study.
    record: dict[str, Any]
    # Some of the inputs are the example's.
    simulated: bool

    @property
    def settings(self) -> Any:
        """This report's section of study.yml."""
        return getattr(self.study, self.name)

    @property
    def min_cell(self) -> int:
        return self.study.min_cell

    @cached_property
    def for_sentences(self) -> "View[Disclosed]":
        """The same, with pandas' NA in place of NaN, so that to branch on a withheld value raises an error.

        NaN passes for true in an `if`, and makes any comparison false. NA refuses to decide either.
        """
        answers = {name: getattr(self.results, name) for name in self.results.questions()}
        guarded: dict[str, Any] = {name: answer and _guarded(answer) for name, answer in answers.items()}
        return replace(self, results=replace(self.results, **guarded))

    def count(self, number: float, noun: str) -> str:
        """A disclosed count in words."""
        return f"fewer than {self.min_cell} {noun}s" if is_missing(number) else counted(number, noun)

    def count_if_any(self, number: float, noun: str) -> str:
        return self.count(number, noun) if some(number) else ""

    def money(self, amount: Any, figures: int = 3) -> str:
        """To three figures, so that the exact copy adopts what the published one does."""
        if is_missing(amount):
            return WITHHELD
        sign, amount = self.study.currency or "", significant(amount, figures).item()
        size, word = (1e9, " billion") if amount >= 1e9 else (1e6, " million") if amount >= 1e6 else (1, "")
        # Cents, and the third figure of a few million, are printed even if they end in zero.
        is_padded = amount % size and amount < 10 * size and (size == 1 or figures == 3)
        return f"{sign}{' ' * sign[-1:].isalpha()}{amount / size:{'.2f' if is_padded else ',.10g'}}{word}"

    def in_money(self, label: str) -> str:
        return f"{label} ({self.study.currency})" if self.study.currency else label


def _guarded(answer: Answer) -> Answer:
    def guard(value: Any) -> Any:
        if not isinstance(value, pd.DataFrame):
            return pd.NA if isinstance(value, float) and np.isnan(value) else value
        with_gaps = value.loc[:, value.isna().any()]
        numbers = dict.fromkeys(with_gaps.select_dtypes("number"), "Float64")
        return value.assign(**dict(with_gaps.convert_dtypes().astype(numbers).items()))

    return replace(answer, **{name: guard(getattr(answer, name)) for name in roles_of(type(answer))})


Part = Callable[[View[Any]], Any]
Lister = Callable[[Callable[..., Any]], Part]


class Section:
    """Each part is made from the answer or table of the results that `of` names, or else from them all.

    Where the study has no such answer, or the table no rows, the part is None and the document leaves it out.
    Once it is listed, a part takes only the view, so one finding can quote another.
    """

    def __init__(self) -> None:
        self.parts: dict[tuple[str, str], Part] = {}

    def _lister(self, kind: str, name: str, of: str) -> Lister:
        def add(make: Callable[..., Any]) -> Part:
            def part(view: View[Any]) -> Any:
                source = getattr(view.results, of) if of else view.results
                is_absent = source.empty if isinstance(source, pd.DataFrame) else source is None
                return None if is_absent else make(source, view)

            self.parts[kind, name] = part
            return part

        return add

    def text(self, name: str, of: str = "") -> Lister:
        """For a function that states a verdict."""
        return self._lister("text", name, of)

    def facts(self, name: str, of: str = "") -> Lister:
        """For one that returns a dict of the values that a document quotes, or asks about."""
        return self._lister("facts", name, of)

    def figure(self, name: str, of: str = "") -> Lister:
        """For one that returns a ggplot, or None."""
        return self._lister("fig", name, of)

    def table(self, name: str, title: str, of: str = "", page_rows: int = 45) -> Lister:
        """For one that adds the columns to a Table whose rows are `of`. With none, there is no table."""

        def add(fill: Callable[..., None]) -> Part:
            def make(rows: Any, view: View[Any]) -> Table | None:
                table = Table(title, rows if of else pd.DataFrame(), page_rows)
                fill(table, view)
                return table or None

            return self._lister("tbl", name, of)(make)

        return add


@dataclass(frozen=True)
class Layout:
    sections: list[Section]
    # Page one's parts, as `show` names them. A fitted model shows them in a notebook.
    page_one: list[str]
    # The few figures that a list of changes between editions names.
    headlines: Callable[[View[Any]], dict[str, Any]]
    # Figures that draw single members or claims where the view allows it.
    private_pictures: list[str]
    # Parts that have gone, as `show` named them, and the heading in the shipped document that replaces each.
    replaced: dict[str, str]


def constants_of(*modules: ModuleType) -> dict[str, str]:
    """Each named constant, for a method appendix to quote: STABLE is `stable`, and `stable_percent`."""
    found: dict[str, str] = {}
    for module in modules:
        for name, value in vars(module).items():
            if name.isupper() and isinstance(value, int | float):
                found |= {name.lower(): f"{value:,.10g}", f"{name.lower()}_percent": f"{100 * value:g}%"}
    return found
