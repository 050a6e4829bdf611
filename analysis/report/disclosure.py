"""Which cells a published table must withhold."""

from typing import Any

import numpy as np


def is_small(counts: Any, min_cell: int) -> Any:
    return (counts > 0) & (counts < min_cell)


def withhold(counts: Any, min_cell: int, already: Any = False) -> np.ndarray:
    """Small counts, and enough others that the totals do not give them back.

    A list has a known total. A table has known row and column totals.
    """
    table = np.atleast_2d(np.asarray(counts, float))
    hidden = is_small(table, min_cell) | np.reshape(
        already, (-1, 1) if np.ndim(counts) == 2 and np.ndim(already) == 1 else np.shape(already)
    )
    rows, columns = np.indices(table.shape).reshape(2, -1)
    lines = np.eye(len(table), dtype=bool)[:, rows]
    if np.ndim(counts) == 2:
        lines = np.vstack([lines, np.eye(table.shape[1], dtype=bool)[:, columns]])
    values, hidden = table.ravel(), hidden.ravel()
    while (options := _next_to_hide(values, hidden, lines, min_cell)).any():
        # Best is a cell whose other line is protected already; then the smallest that is not zero.
        opens_a_line = (~(lines & hidden).any(axis=1)) @ lines
        order = np.lexsort([values, opens_a_line, values == 0])
        hidden[order[options[order]][0]] = True
    return np.asarray(hidden.reshape(np.shape(counts)))


def _next_to_hide(values: np.ndarray, hidden: np.ndarray, lines: np.ndarray, min_cell: int) -> np.ndarray:
    """The visible cells that share a line with a leak."""
    equations = lines[:, hidden].astype(float)
    # A cell can be solved for exactly when its unit vector lies in the span of the totals' equations.
    solved = np.isclose(np.einsum("ij,ji->i", np.linalg.pinv(equations), equations), 1)
    leaks = (equations[:, solved] > 0).any(axis=1) | is_small(equations @ values[hidden], min_cell)
    for line in lines[leaks]:
        if (line & ~hidden).any():
            return np.asarray(line & ~hidden)
    return np.zeros_like(hidden)
