"""The shape of a study's results: one frozen answer for each question that its report asks."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar, get_args, get_type_hints

import pandas as pd

from analysis.json_files import plain
from schemas.roles import Count, Private, Public, Role, Table


@dataclass(frozen=True)
class Answer:
    """Every field is `Annotated` with a role. A frame is stored as NAME.csv, and the rest in summary.json."""

    # The key of summary.json that holds its figures, if they are not at the top.
    stored_under: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        for name in roles_of(type(self)):
            object.__setattr__(self, name, _as_stored(getattr(self, name)))


def _as_stored(value: Any) -> Any:
    """So that results are the same whether fitted or loaded."""
    if isinstance(value, pd.DataFrame):
        labels = value.select_dtypes("category").columns
        return value.astype(dict.fromkeys(labels, "str")).reset_index(drop=True)
    return plain(value, keep_nan=True)


def roles_of(answer: type[Answer]) -> dict[str, Role]:
    hints = get_type_hints(answer, include_extras=True)
    roles = {each.name: getattr(hints[each.name], "__metadata__", [None])[0] for each in fields(answer)}
    if bare := [name for name, role in roles.items() if not isinstance(role, Role)]:
        raise TypeError(f"{answer.__name__}.{bare[0]} has no role: write Annotated[its type, its role]")
    return roles


@dataclass(frozen=True, kw_only=True)
class Results:
    """A field for each answer. `results.NAME` is also the table stored as NAME.csv."""

    model: dict[str, Any]

    @classmethod
    def questions(cls) -> dict[str, type[Answer]]:
        # A question that can go unanswered is typed `X | None`.
        kinds = {name: (*get_args(hint), hint)[0] for name, hint in get_type_hints(cls).items()}
        return {name: kind for name, kind in kinds.items() if issubclass(kind, Answer)}

    @property
    def summary(self) -> dict[str, Any]:
        """summary.json. The figures of a question with no answer are None."""
        summary: dict[str, Any] = {}
        for question, kind in self.questions().items():
            answer = getattr(self, question)
            names = [name for name, role in roles_of(kind).items() if not isinstance(role, Table)]
            figures = {name: getattr(answer, name, None) for name in names}
            summary |= {kind.stored_under: answer and figures} if kind.stored_under else figures
        return summary

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables of a question with no answer have no rows."""
        return {
            name: getattr(answer, name) if (answer := getattr(self, question)) else _no_rows(role)
            for question, kind in self.questions().items()
            for name, role in roles_of(kind).items()
            if isinstance(role, Table)
        }

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or hasattr(type(self), name) or name not in (tables := self.tables):
            raise AttributeError(f"{type(self).__name__} has no answer or table '{name}'")
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]


def _no_rows(table: Table) -> pd.DataFrame:
    return pd.DataFrame(columns=list(table.columns))


def reconciliation_of(quantity: Role) -> Table:
    """A line of few people is withheld, however many rows they have, and so is the total of the lines."""
    columns = {
        "line": Public("What became of them"),
        "fewest_people": Count(
            "Its people; for Read, those of the smallest line in which some have several rows"
        ),
        "people": Count("The members or policies whose rows they are", of="fewest_people"),
        "rows": Count("Rows", of="people"),
        "quantity": replace(quantity, of="people"),
    }
    return Table("What became of the rows that were read", columns)


Excluded = Annotated[
    pd.DataFrame,
    Table(
        "Each fault in a row that was excluded",
        {name: Private(f"The {name}") for name in ("file", "row", "column", "reason", "value")},
        shown="never",
    ),
]
