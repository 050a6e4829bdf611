"""Member archetypes as a model."""

from typing import Any, Self

from analysis.archetypes.study import find_archetypes
from analysis.inputs.encounters.book import Book, read_book
from analysis.models.model import Data, Model
from analysis.progress import step
from analysis.results import Results


class Archetypes(Model[Any]):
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

    def _analyse(self, inputs: Book) -> Any:
        found = dict(vars(find_archetypes(inputs, self.settings, self.study.min_cell)))
        return Results(model=found.pop("model"), earlier=found.pop("summary") | found)
