"""Pandera schemas of the binning study's inputs."""

import pandas as pd
from pandera.pandas import Check, Column, DataFrameSchema

from schemas.binning import FACTORS
from schemas.tables import MAX_AMOUNT, between, column, not_before, row_check, whole

# The most that the column `count` may add up to.
MAX_POLICIES = 10_000_000
_IS_A_MULTIPLE = Check.in_range(
    0.1,
    20,
    error="is not between 0.1 and 20. Write 150% of the basis as 1.5, and a standard life as 1 or a blank. "
    "If the column means something else, set ignore: [multiple].",
)


def _status_is_known(table: pd.DataFrame) -> pd.Series:
    return table["status"].notna() | (table["exit_date"].isna() if "exit_date" in table else False)


POLICIES = DataFrameSchema(
    {
        "policy_id": column("id", required=False),
        "life_id": column("id", required=False, blank=True),
        "status": column("label", blank=True),
        "issue_date": column("date", required=False),
        "entry_date": column("date", required=False, blank=True),
        "exit_date": column("date", required=False, blank=True),
        "snapshot_date": column("date", required=False, ends=True),
        "birth_date": column("date", required=False),
        "issue_age": column("number", between(0, 150), required=False),
        "entry_duration": column("number", between(0, 60_000), required=False, blank=True),
        "exit_duration": column("number", between(0, 60_000), required=False),
        "amount": column("money", between(0, MAX_AMOUNT), required=False),
        "count": column("number", between(0, MAX_POLICIES), whole(), required=False),
        "multiple": column("number", _IS_A_MULTIPLE, required=False, blank=True),
    },
    checks=[
        row_check(
            _status_is_known,
            name="status",
            error="is blank. Only a policy with no exit date may have no status.",
            ignore_na=False,
        ),
        not_before("issue_date", "birth_date"),
        not_before("entry_date", "issue_date"),
        not_before("exit_date", "issue_date"),
        not_before("exit_date", "entry_date"),
        not_before("exit_duration", "entry_duration"),
    ],
    name="policies",
)

_FACTOR_COLUMNS: dict[str, Column] = {
    factor: column("number", between(0, 3000), required=False) for factor in FACTORS
}

_ALSO = {
    "age": "att(ained)?age(band|group)?|age(band|group)",
    "issue_age": "(iss|issue|entry)age(band|group|policyyear|duration)?|ageat(issue|entry)",
    "calendar": "calendaryear",
}

# A row of ultimate rates has no issue age, and a select row needs no age, so these can be blank.
TABLE_KEYS: dict[str, Column] = {
    **{
        key: column("number", between(0, 3000), required=False, blank=True, also=_ALSO.get(key, ""))
        for key in (*FACTORS, "issue_age")
    },
    "policy_year": column(
        "number",
        Check.ge(1, error="is below 1. Policy years count from 1; a column that counts from 0 is duration."),
        required=False,
        blank=True,
    ),
}

# Rates are checked once they are divided by the source's `per`.
_RATE = column("number", required=False)
_YEAR = column("number", between(0, 3000), required=False, blank=True, also="(calendar)?year")
BASIS = DataFrameSchema(
    TABLE_KEYS | {"q": column("number", required=False, also="qx"), "rate": _RATE}, name="basis"
)
SCALE = DataFrameSchema(
    {"age": TABLE_KEYS["age"], "calendar": _YEAR, "rate": _RATE}, name="improvement_scale"
)

POINTS = DataFrameSchema(_FACTOR_COLUMNS, name="points")
