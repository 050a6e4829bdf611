"""Pandera schemas for every input. They see parsed values, one batch at a time.

A check's `error` is the reason that the analyst reads. A column's `kind` tells the reader how to parse it.
"""

from typing import Any, Literal

import pandas as pd
from pandera.pandas import Check, Column, DataFrameSchema

from schemas.settings import FACTORS

Kind = Literal["id", "label", "date", "money", "number"]
MAX_AMOUNT = 1e11
_DTYPES: dict[Kind, Any] = {
    "id": "str",
    "label": "category",
    "date": "datetime64[s]",
    "money": "float64",
    "number": "float64",
}


def column(kind: Kind, *checks: Check, required: bool = True, blank: bool = False) -> Column:
    if kind == "date":
        first, last = pd.Timestamp("1600-01-01"), pd.Timestamp("9999-12-31")
        checks += (Check.in_range(first, last, error="is not a plausible date"),)
    return Column(_DTYPES[kind], list(checks), nullable=blank, required=required, metadata={"kind": kind})


def _between(low: float, high: float) -> Check:
    return Check.in_range(low, high, error=f"is not between {low:,.0f} and {high:,.0f}")


def _whole() -> Check:
    return Check(lambda values: values % 1 == 0, error="is not a whole number")


def _not_before(later: str, earlier: str) -> Check:
    def in_order(table: pd.DataFrame) -> pd.Series | bool:
        return ~(table[later] < table[earlier]) if {later, earlier} <= set(table) else True

    return Check(in_order, name=later, error=f"is before {earlier}", ignore_na=False)


def _status_is_known(table: pd.DataFrame) -> pd.Series:
    return table["status"].notna() | (table["exit_date"].isna() if "exit_date" in table else False)


ENCOUNTERS = DataFrameSchema(
    {
        "encounter_id": column("id"),
        "member_id": column("id"),
        "service_date": column("date"),
        "service_category": column("label"),
        "allowed": column("money", _between(-MAX_AMOUNT, MAX_AMOUNT)),
    },
    name="encounters",
)

MEMBERS = DataFrameSchema(
    {
        "member_id": column("id"),
        "birth_date": column("date", required=False, blank=True),
        "sex": column("label", required=False, blank=True),
        "death_date": column("date", required=False, blank=True),
        "enrolment_start": column("date", required=False),
        "enrolment_end": column("date", required=False, blank=True),
        "year": column(
            "number", _whole(), Check.in_range(1900, 2200, error="is not a calendar year"), required=False
        ),
        "months_covered": column("number", _between(0, 12), required=False),
    },
    checks=[_not_before("enrolment_end", "enrolment_start"), _not_before("death_date", "birth_date")],
    name="members",
)

TRUTH = DataFrameSchema({"member_id": column("id"), "archetype": column("label")}, name="truth")

POLICIES = DataFrameSchema(
    {
        "policy_id": column("id", required=False),
        "status": column("label", blank=True),
        "issue_date": column("date", required=False),
        "entry_date": column("date", required=False, blank=True),
        "exit_date": column("date", required=False, blank=True),
        "birth_date": column("date", required=False),
        "issue_age": column("number", _between(0, 150), required=False),
        "entry_duration": column("number", _between(0, 60_000), required=False, blank=True),
        "exit_duration": column("number", _between(0, 60_000), required=False),
        "amount": column("money", _between(0, MAX_AMOUNT), required=False),
    },
    checks=[
        Check(
            _status_is_known,
            name="status",
            error="is blank. Only a policy with no exit date may have no status.",
            ignore_na=False,
        ),
        _not_before("issue_date", "birth_date"),
        _not_before("entry_date", "issue_date"),
        _not_before("exit_date", "issue_date"),
        _not_before("exit_date", "entry_date"),
        _not_before("exit_duration", "entry_duration"),
    ],
    name="policies",
)

_FACTOR_COLUMNS: dict[str, Column] = {
    factor: column("number", _between(0, 3000), required=False) for factor in FACTORS
}

BASIS = DataFrameSchema(
    _FACTOR_COLUMNS
    | {
        "q": column("number", _between(0, 1), required=False),
        "rate": column("number", _between(0, 1000), required=False),
    },
    name="basis",
)

POINTS = DataFrameSchema(_FACTOR_COLUMNS, name="points")
