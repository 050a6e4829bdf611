"""The binning section of study.yml."""

import calendar
import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from schemas.basis import Improvement, TableSources
from schemas.fields import AnyCase, Day, Strict, Texts, as_list, auto_as_none, keyword
from schemas.source import Sources

FACTORS = ("age", "duration", "calendar")
MAX_BINS = 2000
FALSE_ALARM = 0.05


def _rising(edges: list[float]) -> list[float]:
    if any(low >= high for low, high in zip(edges, edges[1:])):
        raise ValueError("break points must rise")
    return edges


def _as_groupings(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if any(isinstance(item, list) for item in as_list(value)):
        raise ValueError("list the factors singly, such as [smoker, {fund: [10000, 50000]}]")
    pairs = [item if isinstance(item, dict) else {item: None} for item in as_list(value)]
    return {name: edges for pair in pairs for name, edges in pair.items()}


def _as_period(value: Any) -> Any:
    """A year, a month, `[first, last]` or `{from: first, to: last}`, as its first and last days."""
    if isinstance(value, dict):
        ends: list[Any] = [value.get("from"), value.get("to")] if len(value) == 2 else []
    else:
        ends = list(value) if isinstance(value, list | tuple) else str(value).split(" to ")
    if len(ends) not in (1, 2) or None in ends:
        raise ValueError("give each period as a year, a month such as 2020-04, or [first day, last day]")
    return _whole_period(ends[0])[0], _whole_period(ends[-1])[1]


def _whole_period(value: Any) -> tuple[Any, Any]:
    if not (found := re.fullmatch(r"(\d{4})(?:-(\d\d?))?", str(value).strip())):
        return value, value
    year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
    return date(year, first, 1), date(year, last, calendar.monthrange(year, last)[1])


def _as_periods(value: Any) -> Any:
    if keyword(value) in ("auto", "none"):
        return None if keyword(value) == "auto" else []
    periods = as_list(value)
    # Two bare dates are one period. They would otherwise leave out just two days.
    days = [item for item in periods if isinstance(item, date | str) and 7 < len(str(item)) < 12]
    return [periods] if len(days) == len(periods) == 2 else periods


def _in_order(period: tuple[date, date]) -> tuple[date, date]:
    if period[0] > period[1]:
        raise ValueError(f"the period from {period[0]} ends before it starts")
    return period


Period = Annotated[tuple[Day, Day], BeforeValidator(_as_period), AfterValidator(_in_order)]
Factor = Annotated[Literal["age", "duration", "calendar"], AnyCase]
Edges = Annotated[list[float], Field(min_length=1, max_length=200), AfterValidator(_rising)]


class BinningSettings(Strict):
    policies: Sources
    claim: Texts
    start: Day | None = None
    end: Day | None = None
    factors: Annotated[list[Factor], BeforeValidator(as_list), Field(min_length=1)] = ["age", "duration"]
    bins: Annotated[Annotated[int, Field(ge=1, le=MAX_BINS)] | None, BeforeValidator(auto_as_none)] = None
    weights: Annotated[
        dict[Factor, Annotated[float, Field(ge=0, le=1e6)]] | None, BeforeValidator(auto_as_none)
    ] = None
    expert: dict[Factor, Edges] = {}
    exit_day: Annotated[Literal["auto", "exposed", "not-exposed"], AnyCase] = "auto"
    by: Annotated[dict[str, Edges | None], BeforeValidator(_as_groupings), Field(max_length=20)] = {}
    basis: TableSources | None = None
    improvement: Improvement | None = None
    improvement_scale: TableSources | None = None
    # None looks for one-off periods and late reporting. An empty list leaves nothing out.
    leave_out: Annotated[
        Annotated[list[Period], Field(max_length=50)] | None, BeforeValidator(_as_periods)
    ] = None
    # A smaller difference from the basis is not worth a change.
    materiality: float = Field(default=0.05, ge=0.001, le=0.5)
    # The chance, in each search, of a finding that is not there.
    false_alarm: float = Field(default=FALSE_ALARM, ge=0.0001, le=0.2)
    commentary: str | None = Field(default=None, exclude=True)
    seed: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="before")
    @classmethod
    def _spell_out_equal_weights(cls, given: Any) -> Any:
        if isinstance(given, dict) and keyword(given.get("weights")) == "equal":
            factors = as_list(given.get("factors") or cls.model_fields["factors"].default)
            return given | {"weights": {factor: 1 for factor in map(keyword, factors) if factor in FACTORS}}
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
        if self.improvement_scale and not self.improvement:
            raise ValueError("improvement_scale needs the basis's year: improvement: {base_year: 2015}")
        if self.improvement and (self.improvement.rate is None) == (self.improvement_scale is None):
            raise ValueError("give either improvement's rate, such as 0.01, or an improvement_scale")
        return self
