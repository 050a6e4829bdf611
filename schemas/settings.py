"""The model of study.yml."""

from typing import Self

from pydantic import Field, model_validator

from schemas.archetypes import ArchetypeSettings
from schemas.binning import BinningSettings
from schemas.fields import Day, Strict
from schemas.source import Source


class Study(Strict):
    title: str = Field(default="Risk study", max_length=200)
    purpose: str | None = None
    preparer: str | None = None
    reviewer: str | None = None
    data_reliance: str | None = None
    date: Day | None = None
    audience: str | None = Field(default=None, max_length=200)
    currency: str | None = Field(default=None, max_length=8)
    logo: str | None = None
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
        return [name for name, section in self if isinstance(section, Strict)]

    def sources(self, report: str) -> dict[str, list[Source]]:
        """A report's inputs by name."""
        lists = {name: value for name, value in getattr(self, report) if value and isinstance(value, list)}
        return {name: value for name, value in lists.items() if isinstance(value[0], Source)}
