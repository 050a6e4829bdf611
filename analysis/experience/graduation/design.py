"""Claims and exposure in narrow cells along one factor, with a row for each band of the others.

Every column of the model is a function of the row times a function of the cell. So the sums that a
regression needs come from small matrix products, and no design matrix is ever built.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Protocol, Self

import numpy as np

from analysis.experience.graduation.axes import Axis
from analysis.experience.graduation.terms import LEVEL, Block, Extent, Functions, within


class Sharp(Protocol):
    """A single column, such as a term."""

    @property
    def height(self) -> float: ...

    def along(self, factor: str, at: np.ndarray) -> np.ndarray: ...


Part = Block | Sharp


class Design(NamedTuple):
    by_row: np.ndarray
    by_cell: np.ndarray
    # Columns with the same number have the same function of the cell. -1 marks those alike in every row.
    twins: np.ndarray

    def log_rate(self, coefficients: np.ndarray) -> np.ndarray:
        return np.asarray((self.by_row * coefficients) @ self.by_cell.T)

    def loads(self, values: np.ndarray) -> np.ndarray:
        """Each column times `values`, summed over the rows: cells by columns."""
        return np.asarray(values.T @ self.by_row * self.by_cell)

    def information(self, expected: np.ndarray) -> np.ndarray:
        """X'WX."""
        plain, mixed = np.flatnonzero(self.twins < 0), np.flatnonzero(self.twins >= 0)
        result = np.empty((len(self.twins),) * 2)
        result[plain] = self.by_cell[:, plain].T @ self.loads(expected)
        result[:, plain] = result[plain].T
        _, first, twin = np.unique(self.twins[mixed], return_index=True, return_inverse=True)
        distinct, by_row = self.by_cell[:, mixed[first]], self.by_row[:, mixed]
        for number in range(len(first)):
            sums, own = expected @ (distinct * distinct[:, [number]]), twin == number
            result[mixed[own, None], mixed] = by_row[:, own].T @ (sums[:, twin] * by_row)
        return result


class NarrowCells:
    def __init__(
        self,
        axis: Axis,
        functions: Functions,
        places: dict[str, np.ndarray],
        shares: dict[str, np.ndarray],
        marks: dict[str, np.ndarray],
        claims: np.ndarray,
        exposure: np.ndarray,
    ) -> None:
        """`shares` says how each row's exposure is spread over the `places` of each other factor.

        `marks` are where those factors were cut.
        `claims` and `exposure` are by part of the policies, row and cell.
        """
        self.axis, self.places, self.shares, self.marks = axis, places, shares, marks
        self._parts = claims, exposure
        self.claims, self.exposure = claims.sum(axis=0), exposure.sum(axis=0)
        self._in_cells = functions[axis.factor].at(axis.middle)
        self._in_rows = {name: share @ functions[name].at(places[name]) for name, share in shares.items()}
        self._designs: dict[Part, Design] = {}

    def of(self, parts: list[int]) -> Self:
        """The same cells, for some of the policies."""
        fewer = copy(self)
        fewer.claims, fewer.exposure = (values[parts].sum(axis=0) for values in self._parts)
        return fewer

    def rows_in(self, scope: Extent) -> np.ndarray:
        inside = np.ones(len(self.claims))
        for name in self.shares:
            if name in scope:
                inside = inside * (self.shares[name] @ within(self.places[name], *scope[name]))
        return inside

    def design(self, parts: Sequence[Part]) -> Design:
        for part in parts:
            if part not in self._designs:
                self._designs[part] = self._of_block(part) if isinstance(part, Block) else self._of_term(part)
        return Design(*(np.concatenate(each, axis=-1) for each in zip(*map(self._designs.get, parts))))

    def _of_block(self, block: Block) -> Design:
        own = np.array(block.functions.get(self.axis.factor, [LEVEL] * len(block.sizes)))
        others = [
            self._in_rows[name][:, each] for name, each in block.functions.items() if name in self.shares
        ]
        by_row = np.prod([np.ones((len(self.claims), len(own))), *others], axis=0)
        return Design(by_row, self._in_cells[:, own], own if others else np.full(len(own), -1))

    def _of_term(self, term: Sharp) -> Design:
        others = [share @ term.along(name, self.places[name]) for name, share in self.shares.items()]
        by_row = np.prod([np.ones(len(self.claims)), *others], axis=0)
        by_cell = term.along(self.axis.factor, self.axis.middle)
        unique = self._in_cells.shape[1] + len(self._designs)
        twin = -1 if np.allclose(by_row, 1) else LEVEL if (by_cell == 1).all() else unique
        return Design(by_row[:, None], by_cell[:, None], np.array([twin]))
