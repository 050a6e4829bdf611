"""Member archetypes as a model."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.archetypes.drift import drift_notes
from analysis.archetypes.fitting import Fitted, group_members, refuse_too_few
from analysis.archetypes.forecast.rating_model import RatingModel
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import MemberModel
from analysis.archetypes.results import ArchetypeResults
from analysis.archetypes.study import study_archetypes
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book, read_book
from analysis.inputs.files.reader import open_parts
from analysis.inputs.study import checked
from analysis.models.model import Assignment, Data, Model
from analysis.parallel import single_threaded
from analysis.progress import step
from schemas.archetypes import ArchetypeSettings
from schemas.member_tables import ENCOUNTERS, MEMBERS
from schemas.source import Source


class Archetypes(Model[ArchetypeResults]):
    """Risk groups in health encounters. The arguments are the `archetypes` settings of study.yml."""

    kind, needs = "archetypes", ("encounters", "members")
    _grouped: Fitted | None = None

    def fit(self, encounters: Data, members: Data, truth: Data | None = None) -> Self:
        return self._fit(encounters=encounters, members=members, truth=truth)

    def read(self) -> Book:
        step("Reading members and encounters")
        book = read_book(self.folder, self.settings)
        refuse_too_few(book, self.settings)
        # Only clustering can tell whether the study renames an archetype that is not there.
        self._grouped = self._group(book) if self.settings.names else None
        return book

    def _group(self, book: Book) -> Fitted:
        step("Clustering members")
        with single_threaded():
            return group_members(book, self.settings, self.study.min_cell)

    def cautions(self, inputs: Book) -> list[str]:
        repeats = (
            f"encounters: line_amounts: sum added {inputs.summed_repeats:,.2f} from amounts that every line "
            "of a claim repeats. If those are claim totals, use line_amounts: once."
        )
        return super().cautions(inputs) + [repeats] * bool(inputs.summed_repeats)

    def _analyse(self, inputs: Book) -> ArchetypeResults:
        grouped, self._grouped = self._grouped, None
        return study_archetypes(
            grouped if grouped and grouped.grouping.book is inputs else self._group(inputs)
        )

    def predict(
        self, encounters: Data | None = None, members: Data | None = None, year: int | str | None = None
    ) -> pd.DataFrame:
        """Each member's archetype, tier and relativity. What is not given is as it was for `fit`."""
        return self.assign(encounters, members, year).table

    def assign(
        self, encounters: Data | None = None, members: Data | None = None, year: int | str | None = None
    ) -> Assignment:
        """`predict`, with notes on what is new in the data."""
        stored = self.results.model
        model = MemberModel.from_dict(stored)
        settings = self._settings_for(encounters, members, year or model.year)
        book = read_book(self.folder, settings, history=False)
        profiles, months = model.profiles(book.this_year, book.categories), book.this_year.months_covered
        grouping = Grouping(
            book, settings, self.study.min_cell, model, profiles, model.assign(profiles, months)
        )
        if not grouping.clustered.any():
            raise StudyError(
                f"No member has {model.min_months:g} months of cover with data in "
                f"{book.this_year.period.label}. Give year as the first day of the latest twelve months with "
                "data, such as 2024-07-01."
            )
        ids, notes = book.members.table["member_id"].array, self.cautions(book) + drift_notes(grouping)
        table = pd.DataFrame({"member_id": ids, "archetype": np.array(grouping.names)[grouping.labels]})
        if book.members.cover_from != "assumed":
            table["months_covered"] = months
        if "rating" not in stored:
            return Assignment(table, [*notes, "The model has no rating table, so there are no tiers."])
        rated, rating_notes = RatingModel.from_dict(stored["rating"]).rate(book, settings, grouping.labels)
        return Assignment(table.join(rated), notes + rating_notes)

    def _settings_for(
        self, encounters: Data | None, members: Data | None, year: int | str
    ) -> ArchetypeSettings:
        given: dict[str, Any] = {"year": year, "truth": None, "by": []}
        if encounters is not None:
            sources = self._sources(encounters, self.settings.encounters, ENCOUNTERS)
            # The study's last day of payment says nothing of another extract.
            given |= {"encounters": sources, "engine": "duckdb", "paid_through": None}
        if members is not None:
            given["members"] = self._sources(members, self.settings.members, MEMBERS)
        return checked(ArchetypeSettings, dict(self.settings) | given, "assign")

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
