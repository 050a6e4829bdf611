"""What each figure of a result is. A role gives its meaning, and decides what the public may see of it.

A figure rests on the counts named in `of`, and is withheld with them. By default that is every count
beside it. `analysis.exhibits.disclosure` applies the rules.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import pandas as pd

Names = str | tuple[str, ...]
# For `of`: a figure that rests on the whole book.
BOOK: tuple[str, ...] = ()


def as_names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class Role:
    meaning: str
    _: KW_ONLY
    of: Names | None = None

    @property
    def rests_on(self) -> list[str]:
        return as_names(self.of or BOOK)


class Private(Role):
    """Stays with the analyst."""


class Uncapped(Role):
    """Depends on how large the largest people's amounts are. Only an exact report has it."""


class Public(Role):
    """Says nothing of any person: a setting, a threshold, a verdict, a name of our own making."""


class Label(Role):
    """Text from the data, such as a status. Labels with too few people are pooled as "Other"."""


@dataclass(frozen=True, kw_only=True)
class Count(Role):
    """People or claims."""

    # What it is a part of. A small remainder is as telling as a small count.
    out_of: str | None = None
    # One person can count in several bands, so pooled bands take the largest, not the sum.
    overlaps: bool = False


class Amount(Role):
    """A sum that no one person can dominate, such as expected claims."""


@dataclass(frozen=True, kw_only=True)
class Exposure(Amount):
    # What one person adds in a year: 1 year, or 12 months.
    person: float = 1


class Money(Amount):
    """A sum of amounts that were capped first, so that it does not depend on the largest people's."""


@dataclass(frozen=True)
class Worked(Role):
    """A rate, share or interval that `formula` works out from the columns before it."""

    formula: Callable[[pd.DataFrame], Any]


def ratio(meaning: str, top: str, bottom: str) -> Worked:
    return Worked(meaning, lambda rows: rows[top] / rows[bottom].where(rows[bottom] > 1e-9))


def share(meaning: str, column: str) -> Worked:
    return Worked(meaning, lambda rows: rows[column] / (rows[column].sum() or float("nan")))


@dataclass(frozen=True, kw_only=True)
class Estimate(Role):
    """A statistic that cannot be worked from the other columns. It is shown too coarsely to count people."""

    # A Worked column that it moves with and is withheld with, as an interval does with its rate.
    follows: str | None = None
    # The finest step to show, such as a month for a date.
    step: float = 0


@dataclass(frozen=True)
class Table(Role):
    """A frame. A column that is not listed is never shown, and a listed one may be absent."""

    columns: dict[str, Role]
    _: KW_ONLY
    # "individuals" rows are single people, whom only an exact or a simulated report may draw.
    shown: Literal["always", "individuals", "never"] = "always"
    # The role of columns that the study names, such as its `by` factors.
    others: Role | None = None
    # Columns that split the frame into separate tables.
    within: Names = ()
    # Further columns that tell rows apart, beside the labels and the band.
    keys: Names = ()
    # The columns of a band's two edges. Thin bands are pooled with their neighbours.
    band: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        counted = self.of is not None or any(isinstance(role, Count) for role in self.columns.values())
        for name, role in self.columns.items():
            needs_count = isinstance(role, Amount | Estimate | Label) and self.shown == "always"
            if needs_count and not counted and role.of is None:
                raise TypeError(f"{name} needs a Count beside it, or of=BOOK if it rests on everyone")

    @property
    def parts(self) -> list[str]:
        return as_names(self.within)

    def worked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows` with the Worked columns added, but for those whose inputs are absent."""
        for name, role in self.columns.items():
            if isinstance(role, Worked):
                try:
                    rows = rows.assign(**{name: role.formula(rows)})
                except KeyError as absent:
                    if absent.args[0] not in self.columns:
                        raise
        return rows
