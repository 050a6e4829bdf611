"""How one file's cells become our columns, and which of its rows the study wants."""

from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.files.formats import FAULT, flat
from analysis.inputs.values.dates import DateFormat
from analysis.inputs.values.text import (
    NumberFormat,
    as_labels,
    as_text,
    error_cells,
    matcher,
    refuse_lost_zeros,
)
from schemas.source import Source


class Rule(NamedTuple):
    """The cell at a position is one of some codes, or (if not `wanted`) is none of them."""

    at: int
    codes: list[str]
    wanted: bool = True


@dataclass(frozen=True)
class Plan:
    """Cells are named by their position in the header."""

    name: str
    entry: int
    source: Source
    schema: DataFrameSchema
    header: list[str]
    positions: dict[str, list[int]]
    filters: list[Rule]
    negate: list[Rule] = field(default_factory=list)
    # Entries that read the same cells of this file before. Their rows are not read again.
    earlier: list["Plan"] = field(default_factory=list)
    # Each entry's filters for this file, if this is the first of them.
    every_filter: list[list[Rule]] = field(default_factory=list)
    # The same for the files of one export.
    load: int = 0
    # The `row`, `column` and `reason` of each failed check, where the whole input was checked at once.
    failures: pd.DataFrame | None = None
    formats: dict[int, DateFormat | NumberFormat] = field(default_factory=dict)

    def kind(self, column: str) -> str:
        return str(self.schema.columns[column].metadata["kind"])

    def spots(self, *kinds: str) -> dict[int, str]:
        """Our column at each position that is of one of these kinds."""
        return {at: ours for ours, ats in self.positions.items() if self.kind(ours) in kinds for at in ats}

    def columns_read(self) -> dict[int, str]:
        """The kind of each position that is needed."""
        rules = chain(self.filters, self.negate, *self.every_filter, *(plan.filters for plan in self.earlier))
        kinds = {rule.at: "filter" for rule in rules}
        # A cell that serves twice is read for the use that asks more of it.
        for kind in ("label", "id", "date", "number", "money"):
            kinds |= {at: kind for at in self.spots(kind) if at >= 0}
        return dict(sorted(kinds.items()))

    def reads_like(self, other: "Plan") -> bool:
        apart = {"path", "where", "where_not"}
        return self.source.model_dump(exclude=apart) == other.source.model_dump(exclude=apart)

    def selected(self, cells: pa.Table) -> pa.Table:
        """The rows that the study wants. One that an error cell leaves undecided stays, with a fault."""
        if not (self.filters or self.negate or self.earlier):
            return cells
        self._refuse_lost_zeros(cells)
        keep = _holds(cells, self.filters)
        for plan in self.earlier:
            taken = keep & _holds(cells, plan.filters)
            if taken.any() and not self.reads_like(plan):
                raise StudyError(
                    f"{self.name}: entries {plan.entry + 1} and {self.entry + 1} of {self.schema.name} in "
                    "study.yml would count the same rows twice. Keep them apart with path or where."
                )
            keep &= ~taken
        cells = cells if keep.all() else cells.filter(keep)
        for rule in (*self.filters, *self.negate):
            if (wrong := error_cells(as_labels(flat(cells[str(rule.at)])))).any():
                fault = f"has a spreadsheet error under {self.header[rule.at].strip()}"
                faults = pc.if_else(wrong, fault, cells[FAULT])
                cells = cells.set_column(cells.column_names.index(FAULT), FAULT, faults)
        return cells

    def _refuse_lost_zeros(self, cells: pa.Table) -> None:
        rules = [*self.negate, *chain(*self.every_filter)]
        for at in {rule.at for rule in rules}:
            named = [code for rule in rules if rule.at == at for code in rule.codes]
            values = as_labels(flat(cells[str(at)])).categories
            refuse_lost_zeros(f"{self.name}, column {self.header[at].strip()}", values, named)

    def unselected(self, cells: pa.Table) -> pa.Table:
        """The rows that no entry of the study wants."""
        if not (self.every_filter and all(self.every_filter)):
            return cells[:0]
        return cells.filter(~np.any([_holds(cells, rules) for rules in self.every_filter], axis=0))

    def signs(self, cells: pa.Table) -> np.ndarray:
        """-1 for the rows that `negate` names, else 1."""
        return np.where(_holds(cells, self.negate), -1.0, 1.0)

    def raw(self, cells: pa.Table, column: str) -> pa.Array:
        """A column's constant, its cells as stored, or the text of its several cells joined."""
        if column in self.source.constants:
            return pa.repeat(self.source.constants[column], len(cells))
        parts = [flat(cells[str(at)]) for at in self.positions[column]]
        return pc.binary_join_element_wise(*map(as_text, parts), " | ") if len(parts) > 1 else parts[0]


def _holds(cells: pa.Table, rules: list[Rule]) -> np.ndarray:
    """The rows that break none of the rules."""
    holds = np.ones(len(cells), bool)
    for at, codes, wanted in rules:
        labels, test = as_labels(flat(cells[str(at)])), matcher(codes)
        # A blank has code -1, so it comes last.
        matches = np.array([test(value) for value in [*labels.categories, ""]])[labels.codes]
        holds &= (matches == wanted) | error_cells(labels)
    return holds
