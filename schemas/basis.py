"""The settings of a published table of rates, and of its improvement."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from schemas.fields import AnyCase, Strict
from schemas.source import Source, Sources

GridKey = Literal["age", "issue_age", "duration", "policy_year", "calendar", "issue_year", "amount"]


class TableSource(Source):
    """A published table of rates."""

    # The rates are for this many lives: 1000 for a table printed per mille.
    per: float = Field(default=1, ge=1, le=1e6)
    # The birthday that its ages count from. An XTbML file says which.
    birthday: Annotated[Literal["last", "nearest", "next"], AnyCase] | None = None
    # What its duration column calls the first policy year.
    durations_from: int | None = Field(default=None, ge=0, le=1)
    # The key across the top of a grid, where that is not the policy year.
    across: Annotated[GridKey, AnyCase] | None = None
    # The table is meant, though it looks wrong or is several times out.
    as_given: bool = False


# Given in the same short forms as any source.
TableSources = Annotated[list[TableSource], get_args(Sources)[1], Field(min_length=1)]


class Improvement(Strict):
    """The basis holds in `base_year`, and falls each year by `rate`, or by `improvement_scale`."""

    base_year: int = Field(ge=1900, le=2200)
    rate: float | None = Field(default=None, ge=-0.2, le=0.2)
