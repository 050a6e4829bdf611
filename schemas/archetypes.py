"""The archetypes section of study.yml."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from schemas.fields import AnyCase, Strict, Texts, auto_as_none
from schemas.source import Sources

MAX_K = 20


class ArchetypeSettings(Strict):
    year: int = Field(ge=1900, le=2198)
    k: Annotated[Annotated[int, Field(ge=2, le=MAX_K)] | None, BeforeValidator(auto_as_none)] = None
    encounters: Sources
    members: Sources
    truth: Sources | None = None
    categories: dict[str, Texts] = {}
    names: dict[str, Annotated[str, Field(min_length=1, max_length=60)]] = {}
    large_claim_cap: float | None = Field(default=None, gt=0)
    engine: Annotated[Literal["duckdb", "spark"], AnyCase] = "duckdb"
    seed: int = Field(default=0, ge=0, lt=2**31)
