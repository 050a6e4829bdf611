"""The archetypes section of study.yml."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from schemas.fields import Day, Strict, Texts, as_list, auto_as_none, keyword
from schemas.source import Sources

MAX_K = 20
FIRST_YEAR, LAST_YEAR = 1900, 2198


def _year_or_first_day(value: Any) -> int | date:
    if re.fullmatch(r"\d{4}(\.0)?", text := str(value).strip()):
        text = f"{text[:4]}-01"
    try:
        given = value if isinstance(value, date) else text
        day = TypeAdapter(Day).validate_python(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else given)
    except ValidationError:
        day = None
    # Later days are not in every month, and are more likely the last day of a year than its first.
    if day is None or day.day > 28 or not FIRST_YEAR <= day.year <= LAST_YEAR:
        raise ValueError(
            f"give a year such as 2024, or the first day of twelve months such as 2023-07-01, not '{value}'"
        )
    return day.year if (day.month, day.day) == (1, 1) else day


def _engine(value: Any) -> Any:
    """Studies also call the default engine duckdb."""
    return "local" if keyword(value) == "duckdb" else keyword(value)


class ArchetypeSettings(Strict):
    year: Annotated[int | date, BeforeValidator(_year_or_first_day)]
    k: Annotated[Annotated[int, Field(ge=2, le=MAX_K)] | None, BeforeValidator(auto_as_none)] = None
    encounters: Sources
    members: Sources
    truth: Sources | None = None
    categories: dict[str, Texts] = {}
    names: dict[str, Annotated[str, Field(min_length=1, max_length=60)]] = {}
    min_months: float = Field(default=9, ge=0, le=12)
    paid_through: Day | None = None
    by: Annotated[list[str], BeforeValidator(as_list), Field(max_length=20)] = []
    large_claim_cap: float | None = Field(default=None, gt=0)
    trend: float | None = Field(default=None, gt=-0.5, lt=1)
    care_capacity: int | None = Field(default=None, ge=1)
    accept_breaks: Annotated[list[str], BeforeValidator(as_list)] = []
    sexes: dict[str, Texts] = {}
    commentary: str | None = Field(default=None, exclude=True)
    engine: Annotated[Literal["local", "spark"], BeforeValidator(_engine)] = "local"
    seed: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        start = date(self.year, 1, 1) if isinstance(self.year, int) else self.year
        if self.paid_through and self.paid_through < start:
            raise ValueError(f"paid_through is before the year begins, on {start}")
        if len(set(self.by)) < len(self.by):
            raise ValueError("by names a column twice")
        return self
