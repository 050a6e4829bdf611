"""The kinds of value that study.yml holds."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# Stands in a drafted study.yml for an answer that only the analyst can give.
QUESTION = "???"


def fold(text: str) -> str:
    """The form in which labels are compared: case, spacing, a full stop and Unicode spelling aside."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(fold(word), options, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(options)}."


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def auto_as_none(value: Any) -> Any:
    return None if keyword(value) == "auto" else value


def plain_date(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    readings = set()
    for form in ("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y"):
        with suppress(ValueError):
            readings.add(datetime.strptime(re.sub("[-/.]", " ", value), form).date())
    if len(readings) != 1 or len(value) < 8:
        raise ValueError(f"write the date '{value}' as year-month-day, such as 2024-12-31")
    return readings.pop()


def keyword(value: Any) -> Any:
    return fold(value) if isinstance(value, str) else value


AnyCase = BeforeValidator(keyword)
Texts = Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
Day = Annotated[date, BeforeValidator(plain_date)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: Any) -> Any:
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given

    @classmethod
    def names_under(cls, keys: list[str]) -> list[str]:
        """The settings that may be written here, or in the section that `keys` lead to."""
        if keys and (inner := _section_in(cls.model_fields[keys[0]].annotation)):
            return inner.names_under(keys[1:])
        return [name for name, field in cls.model_fields.items() if not field.exclude]


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


class Strict(Section):
    model_config = ConfigDict(extra="forbid")
