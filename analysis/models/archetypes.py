"""Member archetypes as a model."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.archetypes.preparation import refuse_too_few
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book, read_book
from analysis.inputs.encounters.members import member_schema
from analysis.inputs.files.reader import open_parts
from analysis.inputs.study import checked
from analysis.models.model import Assignment, Data, Model
from analysis.parallel import single_threaded
from analysis.progress import step
from schemas.archetypes import ArchetypeSettings
from schemas.member_tables import ENCOUNTERS
from schemas.source import Source

# `check` only reads, so the statistical libraries load in the methods that need them.
if TYPE_CHECKING:
    from analysis.archetypes.fitting import Fitted
    from analysis.rating.study import ArchetypeResults


class Archetypes(Model["ArchetypeResults"]):
    """Risk groups in health encounters. It tests them on the next year, and prices the year after.

    Parameters
    ----------
    year
        The profile year, or the first day of any twelve months.
    **settings
        Any other `archetypes` setting of study.yml, such as `k`, `by` or `trend`.

    Examples
    --------
    >>> model = analysis.Archetypes(year=2024, k=3).fit("encounters.parquet", "members.csv")
    >>> model.results.clusters["archetype"].tolist()
    ['Healthy', 'Chronic-Maintenance', 'Heavy-Use']
    """

    kind, needs = "archetypes", ("encounters", "members")
    _grouped: "Fitted | None" = None

    def fit(self, encounters: Data, members: Data, truth: Data | None = None) -> Self:
        """Finds the archetypes, the rating table and the price.

        Parameters
        ----------
        encounters, members
            Each a data frame, a path, a long form as in study.yml, or a list of these.
        truth
            An answer key, with each member's true `archetype`.

        Examples
        --------
        >>> model = analysis.Archetypes(year=2024, k=3, trend=0.05).fit("encounters.parquet", "members.csv")
        >>> round(model.results.price.projected_rate / model.results.price.base_rate, 2)
        1.05
        """
        return self._fit(encounters=encounters, members=members, truth=truth)

    def read(self) -> Book:
        step("Reading members and encounters")
        book = read_book(self.folder, self.settings)
        refuse_too_few(book, self.settings)
        # Only clustering can tell whether the study renames an archetype that is not there.
        self._grouped = self._group(book) if self.settings.names else None
        return book

    def _group(self, book: Book) -> "Fitted":
        from analysis.archetypes.fitting import group_members

        step("Clustering members")
        with single_threaded():
            return group_members(book, self.settings, self.study.min_cell)

    def cautions(self, inputs: Book) -> list[str]:
        repeats = (
            f"encounters: line_amounts: sum added {inputs.summed_repeats:,.2f} from amounts that every line "
            "of a claim repeats. If those are claim totals, use line_amounts: once."
        )
        return super().cautions(inputs) + [repeats] * bool(inputs.summed_repeats)

    def _analyse(self, inputs: Book) -> "ArchetypeResults":
        from analysis.rating.study import study_archetypes

        grouped, self._grouped = self._grouped, None
        return study_archetypes(
            grouped if grouped and grouped.capped.as_read is inputs else self._group(inputs)
        )

    def predict(
        self, encounters: Data | None = None, members: Data | None = None, year: int | str | None = None
    ) -> pd.DataFrame:
        """Each member's archetype, tier, relativity and price for the year after `year`.

        Parameters
        ----------
        encounters, members, year
            The data and the twelve months to score. What is not given is as it was for `fit`.

        Examples
        --------
        >>> model = analysis.Archetypes(year=2024, k=3).fit("encounters.parquet", "members.csv")
        >>> list(model.predict(year=2025))[:4]
        ['member_id', 'archetype', 'tier', 'relativity']
        """
        return self.assign(encounters, members, year).table

    def assign(
        self, encounters: Data | None = None, members: Data | None = None, year: int | str | None = None
    ) -> Assignment:
        """As `predict` for these `encounters`, `members` and `year`, with notes on what is new in the data.

        Examples
        --------
        >>> model = analysis.Archetypes(year=2024, k=3).fit("encounters.parquet", "members.csv")
        >>> model.assign(year=2025).notes[-1]
        'Prices are for a year of cover in 2026.'
        """
        from analysis.rating.scoring import score

        settings = self._settings_for(encounters, members, year or self.results.model["year"])
        book = read_book(self.folder, settings, history=False)
        table, notes = score(self.results.model, book, settings)
        return Assignment(table, self.cautions(book) + notes)

    def _settings_for(
        self, encounters: Data | None, members: Data | None, year: int | str
    ) -> ArchetypeSettings:
        given: dict[str, Any] = {"year": year, "truth": None}
        if encounters is not None:
            sources = self._sources(encounters, self.settings.encounters, ENCOUNTERS)
            # The study's last day of payment says nothing of another extract.
            given |= {"encounters": sources, "engine": "duckdb", "paid_through": None}
        if members is None:
            return checked(ArchetypeSettings, dict(self.settings) | given, "assign")

        def with_members(by: list[str]) -> ArchetypeSettings:
            sources = self._sources(members, self.settings.members, member_schema(by))
            return checked(
                ArchetypeSettings, dict(self.settings) | given | {"members": sources, "by": by}, "assign"
            )

        # New members need not state the study's segments.
        with suppress(StudyError):
            settings = with_members(self.settings.by)
            open_parts(self.folder, settings.members, member_schema(settings.by))
            return settings
        return with_members([])

    def _sources(self, data: Data, sources: list[Source], schema: DataFrameSchema) -> Any:
        """New data is read by the study's entries whose columns it has, or else by our own names."""
        if isinstance(data, dict | list):
            return data
        origin = {"path": str(Path(data).absolute())} if isinstance(data, str | Path) else {"frame": data}
        by_file: dict[str | int, list[Source]] = {}
        for source in sources:
            with suppress(StudyError):
                moved = source.model_copy(update={"path": None, "frame": None, "table": None} | origin)
                open_parts(self.folder, [moved], schema)
                by_file.setdefault(source.path or id(source.frame), []).append(moved)
        if len({repr(entries) for entries in by_file.values()}) > 1:
            raise StudyError(
                f"The new {schema.name} fit several of the entries in study.yml. List the new files there, "
                "and give only --year."
            )
        return next(iter(by_file.values()), origin)
