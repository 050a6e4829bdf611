"""Any pandera check that an owner adds to a schema gives a proper message."""

from copy import deepcopy

import pytest
from pandera.pandas import Check, Column

from analysis.inputs.encounters import book
from analysis.inputs.files import formats
from schemas.member_tables import ENCOUNTERS
from tests.claims import fates, read, rows
from tests.helpers import refusal
from tests.sources import rows_of

# In two frames, and in batches of two, so that the rows with an amount of 7 never meet.
CLAIMS = rows(*({"encounter_id": str(n), "allowed": amount} for n, amount in enumerate([7, 1, 2, 900, 3, 7])))
CLAIMS["version"] = [1, None, None, 2, 3, 4]
FILES = [CLAIMS[:4], CLAIMS[4:]]


@pytest.fixture
def schema(monkeypatch):
    edited = deepcopy(ENCOUNTERS)
    monkeypatch.setattr(book, "ENCOUNTERS", edited)
    monkeypatch.setattr(formats, "BATCH_ROWS", 2)
    return edited


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (Check.lt(100), "column allowed: the value fails the check less_than(100) in 1 row: row 4 ('900')"),
        (Check(lambda amounts: amounts < 100), "the value fails a check in the schema in 1 row: row 4"),
        (
            Check(lambda amount: amount < 100, element_wise=True, name="small"),
            "fails the check small in 1 row",
        ),
        (Check(lambda amounts: amounts < 3, error="is big", n_failure_cases=1), "is big in 2 rows"),
        (Check(lambda amounts: ~amounts.duplicated()), "(data frame 2), column allowed"),
        (Check(lambda amounts: amounts.sum() < 915, name="budget"), "as a whole, it fails the check budget"),
        (Check(lambda amounts: amounts.nope), "could not be run: AttributeError"),
        (Check(lambda groups: groups["Lab"].max() < 100, groupby="service_category"), "as a whole"),
    ],
)
def test_a_check_on_a_column(schema, check, words):
    schema.columns["allowed"].checks.append(check)
    assert words in refusal(read, FILES, line_amounts="sum")


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (Check(lambda table: table["allowed"] < 100), "the row fails a check in the schema, in 1 row: row 4"),
        (Check(lambda row: row["allowed"] < 100, element_wise=True), "in 1 row: row 4"),
        (Check(lambda table: table != 900), "in 1 row: row 4"),
        (
            Check(lambda table: len(table) > 6, error="is too short"),
            "encounters: taken as a whole, it is too short.",
        ),
        (Check(lambda table: table.groupby("member_id").size() < 6), "as a whole"),
        (Check(lambda table: table["copay"] > 0), "could not be run: KeyError"),
    ],
)
def test_a_check_on_the_table(schema, tmp_path, check, words):
    schema.checks.append(check)
    assert words in refusal(read, FILES, line_amounts="sum")
    assert words in refusal(rows_of, tmp_path, FILES, schema)


def test_a_check_that_holds_for_the_whole_input_passes_though_no_batch_would(schema):
    schema.checks.append(Check(lambda table: len(table) == 6))
    schema.columns["version"].unique = True
    assert fates(read(FILES))["Used"] == (6, 920)


@pytest.mark.parametrize("together", [False, True])
def test_uniqueness_is_judged_across_batches_and_files(schema, together):
    if together:
        schema.unique = ["member_id", "allowed"]
    else:
        schema.columns["allowed"].unique = True
    message = refusal(read, FILES)
    assert "row 1" in message and "row 2" in message
    assert ("has the same member_id and allowed as another" if together else "is not unique") in message
    assert fates(read(FILES, on_invalid="exclude"))["Used"] == (4, 906)


def test_a_column_that_does_not_say_how_to_read_it_is_named(schema):
    schema.columns["copay"] = Column(float, name="copay")
    assert "build copay with column(kind)" in refusal(read, FILES)
