"""Data frames in memory: pandas, or anything that Arrow can take."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.inputs.files.formats import BATCH_ROWS, TableFile, cell_text, typed_batch
from analysis.inputs.files.stored_types import flat

# What pandas calls a column of Python objects that are all of one kind.
_UNIFORM = {"string", "bytes", "date", "integer", "floating", "decimal", "boolean", "empty"}


class InMemory(TableFile):
    """A table whose columns are fetched whole, once each."""

    typed_by_hand = False

    def __init__(self, header: list[str]) -> None:
        self.header = header
        self.held: dict[int, pa.Array] = {}

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        raise NotImplementedError

    def batches(self, columns: dict[int, str]) -> Iterator[pa.Table]:
        if lacking := {at: kind for at, kind in columns.items() if at not in self.held}:
            self.held |= self.fetch(lacking)
        for done in range(0, len(self.held[min(columns)]), BATCH_ROWS):
            # Copied, since a slice keeps the text of the whole column, and each batch would search it all.
            cells = {at: pa.concat_arrays([flat(self.held[at].slice(done, BATCH_ROWS))]) for at in columns}
            yield typed_batch(cells, columns, done)


class Frame(InMemory):
    def __init__(self, frame: Any) -> None:
        if isinstance(frame, pd.DataFrame):
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            self.frame = frame.reset_index(named) if named else frame
            super().__init__([str(name) for name in self.frame.columns])
        else:
            self.frame = pa.table(frame)
            super().__init__(self.frame.column_names)

    def fetch(self, columns: dict[int, str]) -> dict[int, pa.Array]:
        if isinstance(self.frame, pa.Table):
            return {at: self.frame[at] for at in columns}
        return {at: to_arrow(self.frame.iloc[:, at], kind) for at, kind in columns.items()}

    def never_negative(self, at: int) -> bool:
        values = self.fetch({at: "money"})[at]
        is_number = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
        return is_number and (pc.min(values.cast(pa.float64(), safe=False)).as_py() or 0) >= 0


def to_arrow(values: pd.Series | pd.Index, kind: str) -> pa.Array:
    """Values of one type keep it. A mixture is read as text, as the cells of a workbook are."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, categories = values.array.codes, flat(to_arrow(values.array.categories, kind))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)
    found = pd.api.types.infer_dtype(values)
    if found in _UNIFORM or (values.dtype != object and found not in ("period", "interval")):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(values, pa.date32() if found == "date" else None, from_pandas=True)
    cells = zip(values, values.isna())
    return pa.array(["" if blank else cell_text(cell, kind) for cell, blank in cells], pa.string())
