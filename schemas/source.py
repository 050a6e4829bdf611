"""One input of a study, and how to read it."""

import os
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from schemas.fields import AnyCase, Strict, Texts, as_list


def _is_frame(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def _long_form(item: Any) -> Any:
    if isinstance(item, str | os.PathLike):
        return {"path": item}
    return {"frame": item} if _is_frame(item) else item


def as_sources(value: Any) -> Any:
    return [_long_form(item) for item in as_list(value)]


def path_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _known_zone(name: str) -> str:
    zones = {zone.lower(): zone for zone in ["UTC", *available_timezones()]}
    if name.lower() not in zones:
        raise ValueError(f"the time zone '{name}' is unknown; write it like Europe/Paris or UTC")
    return zones[name.lower()]


class Source(Strict):
    """A file, folder or glob, a data frame, or a Spark table, and how to read it."""

    path: Annotated[str | None, BeforeValidator(path_text)] = None
    frame: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    table: str | None = None
    columns: dict[str, Texts] = {}
    constants: dict[str, str] = {}
    ignore: Annotated[list[str], BeforeValidator(as_list)] = []
    where: dict[str, Texts] = {}
    where_not: dict[str, Texts] = {}
    negate: dict[str, Texts] = {}
    categories: dict[str, Texts] = {}
    sheet: str | None = None
    date_format: str | dict[str, str] | None = None
    two_digit_years_from: int | None = Field(default=None, ge=1850, le=2050)
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    duration_unit: Annotated[Literal["years", "quarters", "months", "days"], AnyCase] = "years"
    line_amounts: Annotated[Literal["sum", "once"], AnyCase] | None = None
    on_invalid: Annotated[Literal["stop", "exclude"], AnyCase] = "stop"

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.frame is not None and not _is_frame(self.frame):
            raise ValueError("frame takes a pandas, Polars or Arrow table, from Python; for a file, set path")
        if bool(self.path) + bool(self.table) + (self.frame is not None) != 1:
            raise ValueError("give a path (or, with engine: spark, a table)")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"the encoding '{self.encoding}' is unknown; try utf-8 or cp1252") from None
        return self

    def theirs(self, ours: str) -> list[str]:
        """The names under which the file has one of our columns."""
        return self.columns.get(ours, [ours])

    def format_of(self, ours: str) -> str | None:
        """The date_format that is set for one of our columns."""
        return self.date_format.get(ours) if isinstance(self.date_format, dict) else self.date_format

    @property
    def named_columns(self) -> set[str]:
        """Those of our columns that the settings mention."""
        dated = self.date_format if isinstance(self.date_format, dict) else ()
        return {*self.columns, *self.constants, *self.ignore, *dated}


Sources = Annotated[list[Source], BeforeValidator(as_sources), Field(min_length=1)]
