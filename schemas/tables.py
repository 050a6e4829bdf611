"""What the pandera schemas of the inputs are built from. They see parsed values.

A check's `error` is the reason that the analyst reads. A column's `kind` tells the reader how to parse it.
pandera's own checks of a value, and a `row_check`, run on one batch at a time. Any other check, and `unique`,
sees the whole input as one frame, which must then fit in memory.
"""

from collections.abc import Callable
from typing import Any, Literal

import pandas as pd
from pandera.pandas import Check, Column

Kind = Literal["id", "label", "date", "money", "number"]
MAX_AMOUNT = 1e11
ROW_BY_ROW = "Judges each row alone"
# In these columns, 1.234 and 1,234 are both fractions.
NEVER_THOUSANDS = {
    "issue_age",
    "entry_duration",
    "exit_duration",
    "months_covered",
    "age",
    "duration",
    "q",
    "rate",
    "risk_score",
    "version",
}
_DTYPES: dict[Kind, Any] = {
    "id": "str",
    "label": "category",
    "date": "datetime64[s]",
    "money": "float64",
    "number": "float64",
}


def column(
    kind: Kind, *checks: Check, required: bool = True, blank: bool = False, ends: bool = False, also: str = ""
) -> Column:
    """`ends` marks a date that ends cover: given as a year or a month, it means that period's last day.

    `also` is a pattern of other headers that are surely this column, in lower case and with no spaces.
    """
    if kind == "date":
        first, last = pd.Timestamp("1600-01-01"), pd.Timestamp("9999-12-31")
        checks += (Check.in_range(first, last, error="is not a plausible date"),)
    metadata = {"kind": kind, "ends": ends, "also": also}
    return Column(_DTYPES[kind], list(checks), nullable=blank, required=required, metadata=metadata)


def between(low: float, high: float) -> Check:
    return Check.in_range(low, high, error=f"is not between {low:,.0f} and {high:,.0f}")


def row_check(test: Callable[[Any], Any], **options: Any) -> Check:
    """A check whose verdict on a row does not depend on the other rows."""
    return Check(test, description=ROW_BY_ROW, **options)


def whole() -> Check:
    return row_check(lambda values: values % 1 == 0, error="is not a whole number")


def not_before(later: str, earlier: str) -> Check:
    def in_order(table: pd.DataFrame) -> pd.Series | bool:
        return ~(table[later] < table[earlier]) if {later, earlier} <= set(table) else True

    return row_check(in_order, name=later, error=f"is before {earlier}", ignore_na=False)
