"""A report's results as the public may see them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from analysis.report.disclosure import is_small
from analysis.report.text import when
from schemas.settings import Study


@dataclass(frozen=True)
class View:
    results: Any
    study: Study
    record: dict[str, Any]
    edition: str
    # Some of the inputs are the example's.
    simulated: bool
    # Pictures may draw single members or claims.
    individuals: bool
    name: ClassVar[str]
    private_pictures: ClassVar[list[str]]
    # What the reconciliation follows beside rows: its label and format.
    quantity: ClassVar[tuple[str, str]]

    @property
    def summary(self) -> dict[str, Any]:
        return dict(self.results.summary)

    @property
    def min_cell(self) -> int:
        return self.study.min_cell

    def small(self, counts: Any) -> Any:
        return is_small(counts, self.min_cell)

    def count(self, number: float, noun: str) -> str:
        if self.small(number):
            return f"fewer than {self.min_cell} {noun}s"
        return f"{number:,.0f} {noun}{when(number != 1, 's')}"

    def grid(self, table: pd.DataFrame, rows: str, columns: str, values: str = "members") -> pd.DataFrame:
        wide = table.pivot(index=rows, columns=columns, values=values)
        return wide.reindex(index=table[rows].unique(), columns=table[columns].unique())

    def headlines(self) -> dict[str, Any]:
        """The few figures that a list of changes between editions names."""
        raise NotImplementedError

    @cached_property
    def hidden_lines(self) -> np.ndarray:
        """A small line of the reconciliation is withheld with the total, which would give it back."""
        rows = self.results.reconciliation["rows"].to_numpy()
        hidden = self.small(rows) | self.small_quantities()
        hidden[0] |= hidden.any()
        return np.asarray(hidden)

    def small_quantities(self) -> Any:
        return False

    def public_inputs(self) -> list[dict[str, Any]]:
        """Row counts are left out where, beside the counts used, they would give back a small one."""
        revealing = {
            "encounters": self.hidden_lines.any(),
            "policies": self.hidden_lines.any(),
            "basis": False,
        }
        inputs = []
        for item in self.record["inputs"]:
            rows = self.record["rows"].get(item["file"], 0)
            near = self.small(abs(rows - self.summary.get("members", 0))) or self.small(
                self.summary.get("excluded_member_rows", 0)
            )
            hidden = revealing.get(item["input"], near) or (item["input"] != "basis" and self.small(rows))
            inputs.append(item | {"rows": None if hidden else rows})
        return [item for at, item in enumerate(inputs) if item not in inputs[:at]]
