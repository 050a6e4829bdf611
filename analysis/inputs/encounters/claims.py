"""A batch of claim lines while the rules are applied: whose claim each is, and which still stand."""

import numpy as np
import pandas as pd

from analysis.inputs.ledger import UNITS, Ledger
from analysis.inputs.rows import reject_rows
from analysis.inputs.values.plan import Plan
from schemas.fields import fold


def changes(values: pd.Series) -> np.ndarray:
    """Which values differ from the one above. The first does."""
    array = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    return np.append(True, array[1:] != array[:-1])[: len(values)]


class Claims:
    """The lines of one key must stand together. Most claims need no rule, so each rule picks out its own."""

    def __init__(self, lines: pd.DataFrame, plans: list[Plan], ledger: Ledger) -> None:
        self.lines, self.plans, self.ledger = lines.reset_index(drop=True), plans, ledger
        self.units, self.part = lines["units"].to_numpy(), lines["part"].to_numpy()
        self.follows = ~changes(lines["key"])
        self.claim = np.cumsum(~self.follows) - 1
        self.count = len(lines) - np.count_nonzero(self.follows)
        self.standing = np.ones(len(lines), bool)
        # Lines that were valid, and that a reversal or a later version undid.
        self.undone = np.zeros(len(lines), bool)

    def under(self, line_amounts: str | None) -> np.ndarray:
        """Which lines are read with this setting."""
        return np.array([plan.source.line_amounts == line_amounts for plan in self.plans]).take(self.part)

    def varies(self, column: str) -> np.ndarray:
        """Flags a line of every claim that has two values in this column."""
        return self.follows & changes(self.lines[column])

    def any(self, flags: np.ndarray) -> np.ndarray:
        """Which lines belong to a claim that has a flagged line."""
        flagged = np.zeros(self.count, bool)
        flagged[self.claim[flags]] = True
        return flagged[self.claim] if flagged.any() else np.zeros(len(flags), bool)

    def having(self, flags: np.ndarray) -> pd.DataFrame:
        """The standing lines of those claims. `kind` is the category, whatever its spelling."""
        rows = np.flatnonzero(self.any(flags) & self.standing)
        lines = self.lines.take(rows)
        codes, labels = pd.factorize(lines["service_category"])
        kinds = np.unique([fold(label) for label in labels], return_inverse=True)[1]
        return lines.assign(claim=self.claim[rows], kind=kinds[codes], size=np.abs(self.units[rows]))

    def renumber(self, rows: pd.Index, claims: np.ndarray) -> None:
        self.claim[rows] = self.count + claims
        self.count += claims.max() + 1

    def undo(self, rows: pd.Index, fate: str) -> None:
        self.ledger.count(fate, self.units[rows])
        self.standing[rows], self.undone[rows] = False, True

    def reject(self, lines: pd.DataFrame, column: str, reason: str) -> None:
        lines = lines.assign(allowed=(lines["units"] / UNITS).where(lines["units"] != 0))
        reject_rows(self.ledger, self.plans, lines, column, reason)
        self.standing[lines.index] = False
