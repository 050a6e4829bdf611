"""One input of a study, and how to read it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from schemas.fields import AnyCase, Strict, Texts, as_list


def _as_sources(value: Any) -> Any:
    return [{"path": item} if isinstance(item, str) else item for item in as_list(value)]


class Source(Strict):
    """One file or glob (or, on Spark, a table) and how to read it."""

    path: str | None = None
    table: str | None = None
    columns: dict[str, Texts] = {}
    constants: dict[str, str] = {}
    ignore: Annotated[list[str], BeforeValidator(as_list)] = []
    where: dict[str, Texts] = {}
    where_not: dict[str, Texts] = {}
    categories: dict[str, Texts] = {}
    sheet: str | None = None
    date_format: str | dict[str, str] | None = None
    two_digit_years_from: int | None = Field(default=None, ge=1850, le=2050)
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    duration_unit: Annotated[Literal["years", "quarters", "months", "days"], AnyCase] = "years"
    line_amounts: Annotated[Literal["sum", "once"], AnyCase] | None = None
    on_invalid: Annotated[Literal["stop", "exclude"], AnyCase] = "stop"

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.path) == bool(self.table):
            raise ValueError("give a path (or, with engine: spark, a table)")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"the encoding '{self.encoding}' is unknown; try utf-8 or cp1252") from None
        return self


Sources = Annotated[list[Source], BeforeValidator(_as_sources), Field(min_length=1)]
