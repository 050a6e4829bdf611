"""Member archetypes as a model."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.archetypes.drift import drift_notes
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import MemberModel
from analysis.archetypes.results import ArchetypeResults
from analysis.archetypes.study import find_archetypes
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book, read_book
from analysis.inputs.files.reader import open_parts
from analysis.inputs.study import checked
from analysis.models.model import Assignment, Data, Model
from analysis.progress import step
from schemas.member_tables import ENCOUNTERS, MEMBERS
from schemas.source import Source


class Archetypes(Model[ArchetypeResults]):
    """Risk groups in health encounters. The arguments are the `archetypes` settings of study.yml."""

    kind, needs = "archetypes", ("encounters", "members")

    def fit(self, encounters: Data, members: Data, truth: Data | None = None) -> Self:
        return self._fit(encounters=encounters, members=members, truth=truth)

    def read(self) -> Book:
        step("Reading members and encounters")
        return read_book(self.folder, self.settings)

    def cautions(self, inputs: Book) -> list[str]:
        repeats = (
            f"encounters: line_amounts: sum added {inputs.summed_repeats:,.2f} from amounts that every line "
            "of a claim repeats. If those are claim totals, use line_amounts: once."
        )
        return super().cautions(inputs) + [repeats] * bool(inputs.summed_repeats)

    def _analyse(self, inputs: Book) -> ArchetypeResults:
        return find_archetypes(inputs, self.settings, self.study.min_cell)

    def predict(
        self, encounters: Data | None = None, members: Data | None = None, year: int | str | None = None
    ) -> pd.DataFrame:
        """Each member's archetype, without refitting. What is not given is as it was for `fit`."""
        return self.assign(encounters, members, year).table

    def assign(
        self, encounters: Data | None = None, members: Data | None = None, year: int | str | None = None
    ) -> Assignment:
        """`predict`, with notes on what is new in the data."""
        model = MemberModel.from_dict(self.results.model)
        given: dict[str, Any] = {"year": year or model.year, "truth": None}
        if encounters is not None:
            given["encounters"] = self._sources(encounters, self.settings.encounters, ENCOUNTERS)
            given["engine"] = "duckdb"
        if members is not None:
            given["members"] = self._sources(members, self.settings.members, MEMBERS)
        settings = checked(type(self.settings), dict(self.settings) | given, "assign")
        book = read_book(self.folder, settings)
        profiles = model.profiles(book.this_year, book.categories)
        grouping = Grouping(book, settings, self.study.min_cell, model, profiles, model.assign(profiles))
        table = book.members.table[["member_id"]].assign(archetype=np.array(grouping.names)[grouping.labels])
        if book.members.cover_from != "assumed":
            table["months_covered"] = book.this_year.months_covered
        return Assignment(table.reset_index(drop=True), self.cautions(book) + drift_notes(grouping))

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
