"""The model of study.yml."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

FACTORS = ("age", "duration", "calendar")
MAX_BINS = 2000
MAX_K = 20


def fold(text: str) -> str:
    """The form in which labels are compared: case, spacing, a full stop and Unicode spelling aside."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(fold(word), options, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(options)}."


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_sources(value: Any) -> Any:
    return [{"path": item} if isinstance(item, str) else item for item in _as_list(value)]


def _auto_as_none(value: Any) -> Any:
    return None if _keyword(value) == "auto" else value


def _plain_date(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    readings = set()
    for form in ("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y"):
        with suppress(ValueError):
            readings.add(datetime.strptime(re.sub("[-/.]", " ", value), form).date())
    if len(readings) != 1 or len(value) < 8:
        raise ValueError(f"write the date '{value}' as year-month-day, such as 2024-12-31")
    return readings.pop()


def _keyword(value: Any) -> Any:
    return fold(value) if isinstance(value, str) else value


def _rising(edges: list[float]) -> list[float]:
    if any(low >= high for low, high in zip(edges, edges[1:])):
        raise ValueError("break points must rise")
    return edges


def _as_groupings(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    pairs = [item if isinstance(item, dict) else {item: None} for item in _as_list(value)]
    return {name: edges for pair in pairs for name, edges in pair.items()}


AnyCase = BeforeValidator(_keyword)
Factor = Annotated[Literal["age", "duration", "calendar"], AnyCase]
Texts = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
Day = Annotated[date, BeforeValidator(_plain_date)]
Edges = Annotated[list[float], Field(min_length=1, max_length=200), AfterValidator(_rising)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: Any) -> Any:
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


class Strict(Section):
    model_config = ConfigDict(extra="forbid")


class Source(Strict):
    """One file or glob (or, on Spark, a table) and how to read it."""

    path: str | None = None
    table: str | None = None
    columns: dict[str, Texts] = {}
    constants: dict[str, str] = {}
    ignore: Annotated[list[str], BeforeValidator(_as_list)] = []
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


class ArchetypeSettings(Strict):
    year: int = Field(ge=1900, le=2198)
    k: Annotated[Annotated[int, Field(ge=2, le=MAX_K)] | None, BeforeValidator(_auto_as_none)] = None
    encounters: Sources
    members: Sources
    truth: Sources | None = None
    categories: dict[str, Texts] = {}
    names: dict[str, Annotated[str, Field(min_length=1, max_length=60)]] = {}
    large_claim_cap: float | None = Field(default=None, gt=0)
    engine: Annotated[Literal["duckdb", "spark"], AnyCase] = "duckdb"
    seed: int = Field(default=0, ge=0, lt=2**31)


class BinningSettings(Strict):
    policies: Sources
    claim: Texts
    start: Day | None = None
    end: Day | None = None
    factors: Annotated[list[Factor], BeforeValidator(_as_list), Field(min_length=1)] = ["age", "duration"]
    bins: Annotated[Annotated[int, Field(ge=1, le=MAX_BINS)] | None, BeforeValidator(_auto_as_none)] = None
    weights: Annotated[
        dict[Factor, Annotated[float, Field(ge=0, le=1e6)]] | None, BeforeValidator(_auto_as_none)
    ] = None
    expert: dict[Factor, Edges] = {}
    exit_day: Annotated[Literal["exposed", "not-exposed"], AnyCase] = "exposed"
    by: Annotated[dict[str, Edges | None], BeforeValidator(_as_groupings), Field(max_length=20)] = {}
    basis: Sources | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="before")
    @classmethod
    def _spell_out_equal_weights(cls, given: Any) -> Any:
        if isinstance(given, dict) and _keyword(given.get("weights")) == "equal":
            factors = _as_list(given.get("factors") or cls.model_fields["factors"].default)
            return given | {"weights": {factor: 1 for factor in map(_keyword, factors) if factor in FACTORS}}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.factors)) < len(self.factors):
            raise ValueError("factors lists a factor twice")
        if self.start and self.end and self.start > self.end:
            raise ValueError("start is after end")
        if self.weights is not None and set(self.weights) != set(self.factors):
            raise ValueError(f"weights needs one number for each factor: {', '.join(self.factors)}")
        if self.weights is not None and not any(self.weights.values()):
            raise ValueError("at least one of the weights must be above zero")
        if strays := set(self.expert) - set(self.factors):
            raise ValueError(f"expert names {', '.join(sorted(strays))}, which is not in factors")
        return self


class Study(Strict):
    title: str = Field(default="Risk study", max_length=200)
    purpose: str | None = None
    preparer: str | None = None
    reviewer: str | None = None
    data_reliance: str | None = None
    min_cell: int = Field(default=11, ge=0)
    archetypes: ArchetypeSettings | None = None
    binning: BinningSettings | None = None

    @model_validator(mode="after")
    def _has_a_report(self) -> Self:
        if not self.reports:
            raise ValueError("add an archetypes section, a binning section, or both")
        return self

    @property
    def reports(self) -> list[str]:
        return [name for name in ("archetypes", "binning") if getattr(self, name)]

    def sources(self, report: str) -> dict[str, list[Source]]:
        """A report's inputs by name."""
        names = ("encounters", "members", "truth", "policies", "basis")
        found = {name: getattr(getattr(self, report), name, None) for name in names}
        return {name: sources for name, sources in found.items() if sources}
