"""The way that the binning report's sections still declare their parts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.exhibits import section, table
from analysis.exhibits.common_sections import reconcile


class Section(section.Section):
    def __init__(self, question: str = "") -> None:
        super().__init__()
        self.question = question

    def _lister(self, kind: str, name: str, of: str) -> Callable[..., Any]:
        listed = super()._lister(kind, name, self.question)
        return lambda make: (listed(make), make)[1]

    def table(self, name: str) -> Any:  # type: ignore[override]
        return self._lister("tbl", name, "")

    def text(self, name: str) -> Any:  # type: ignore[override]
        return self._lister("text", name, "")


@dataclass
class Column:
    label: str
    values: Any
    format: Any = "text"
    only: Any = None


class Table(table.Table):
    def __init__(
        self,
        title: str,
        columns: list[Column],
        note: str = "",
        marked: Any = (),
        page_rows: int = 45,
        priority: Any = None,
        withheld: Any = False,
    ) -> None:
        rows = pd.DataFrame({"withheld": np.broadcast_to(withheld, len(columns[0].values))})
        super().__init__(title, rows, page_rows, priority, rows.index.isin([row for row, _ in marked]), note)
        for at, each in enumerate(columns):
            if each.only != "page":
                group = at > 0 and columns[at - 1].only == "page"
                self.add(
                    each.label, each.values, "group" if group else each.format, False, group or not each.only
                )


def reconciliation_table(results: Any, quantity: str, form: str) -> Any:
    made = table.Table("Reconciliation", results.reconciliation)
    reconcile(made, quantity, form)
    return made
