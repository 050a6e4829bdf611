"""A data frame gives what the file that it was read from gives."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pydantic import ValidationError

from schemas.member_tables import ENCOUNTERS
from schemas.source import Source
from tests.helpers import HEADER, refusal
from tests.sources import rows_of

TEXT = HEADER + "1,7,2024-01-31,Café,1234.5\n2,7,2024-03-04,Lab,-1.234\n3,8,2024-12-31,Lab,7\n"
NEW_YORK = timezone(timedelta(hours=-5))


def read(given):
    return rows_of(Path(), given).frame[[name for name, kind in ENCOUNTERS.columns.items() if kind.required]]


def objects(*values):
    return pd.Series(values, dtype=object)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "e.csv").write_text(TEXT, "utf-8")
    return tmp_path / "e.csv"


FORMS = {
    "as read": lambda t: t,
    "named index": lambda t: t.set_index(["encounter_id", "member_id"]),
    "index that repeats a column": lambda t: t.set_index("member_id", drop=False),
    "float ids": lambda t: t.astype({"member_id": float, "encounter_id": "Int64"}),
    "categoricals": lambda t: t.astype("category"),
    "objects": lambda t: t.astype(object),
    "timestamps": lambda t: t.assign(service_date=pd.to_datetime(t["service_date"]).astype("category")),
    "date objects": lambda t: t.assign(service_date=pd.to_datetime(t["service_date"]).dt.date),
    "periods": lambda t: t.assign(service_date=pd.to_datetime(t["service_date"]).dt.to_period("D")),
    "mixed objects": lambda t: t.assign(
        member_id=objects(7, "7", 8.0),
        service_date=objects(date(2024, 1, 31), "2024-03-04", datetime(2024, 12, 31, 22, tzinfo=NEW_YORK)),
        allowed=objects("$1,234.50", -1.234, Decimal(7)),
    ),
    "a column that Arrow cannot take": lambda t: t.assign(notes=[{1}, object(), 2]),
    "arrow": lambda t: pa.table(t),
    "polars": lambda t: pytest.importorskip("polars").from_pandas(t.astype({"service_category": "category"})),
    "two frames": lambda t: [t[:1], t[1:]],
    "long form": lambda t: {"frame": t.rename(columns={"allowed": 4}), "columns": {"allowed": "4"}},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_reads_as_its_file(path, form):
    pd.testing.assert_frame_equal(read(FORMS[form](pd.read_csv(path))), read(path))


def test_a_frame_is_validated_and_named_in_messages(path):
    table = pd.read_csv(path)
    message = refusal(read, table.assign(member_id=[7, None, 8]))
    assert message.startswith("encounters (data frame), column member_id: the value is blank in 1 row: row 2")
    assert "'columns': {'allowed': 'paid_amount'}" in refusal(
        read, table.rename(columns={"allowed": "paid_amount"})
    )
    assert "no rows" in refusal(read, table[:0])


def test_a_frame_stays_out_of_the_stored_settings(path):
    assert "frame" not in Source(frame=pd.read_csv(path)).model_dump()
    assert "frame" not in Source.model_json_schema()["properties"]
    with pytest.raises(ValidationError, match="for a file, set path"):
        Source(frame="e.csv")
