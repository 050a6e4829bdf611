"""Pandera schemas of the binning study's inputs."""

import pandas as pd
from pandera.pandas import Check, Column, DataFrameSchema

from schemas.binning import FACTORS
from schemas.tables import MAX_AMOUNT, between, column, not_before


def _status_is_known(table: pd.DataFrame) -> pd.Series:
    return table["status"].notna() | (table["exit_date"].isna() if "exit_date" in table else False)


POLICIES = DataFrameSchema(
    {
        "policy_id": column("id", required=False),
        "status": column("label", blank=True),
        "issue_date": column("date", required=False),
        "entry_date": column("date", required=False, blank=True),
        "exit_date": column("date", required=False, blank=True),
        "birth_date": column("date", required=False),
        "issue_age": column("number", between(0, 150), required=False),
        "entry_duration": column("number", between(0, 60_000), required=False, blank=True),
        "exit_duration": column("number", between(0, 60_000), required=False),
        "amount": column("money", between(0, MAX_AMOUNT), required=False),
    },
    checks=[
        Check(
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

BASIS = DataFrameSchema(
    _FACTOR_COLUMNS
    | {
        "q": column("number", between(0, 1), required=False),
        "rate": column("number", between(0, 1000), required=False),
    },
    name="basis",
)

POINTS = DataFrameSchema(_FACTOR_COLUMNS, name="points")
