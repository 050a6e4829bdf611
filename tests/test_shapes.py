"""Files of encounters: duplicates, several sources and categories."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from analysis.inputs.encounters.book import read_book
from analysis.inputs.encounters.spark import whole_groups
from analysis.inputs.ledger import UNITS
from analysis.inputs.study import load_study
from tests.helpers import HEADER, book_of, refusal, write_study


def lines(*amounts, encounter="1", member="A"):
    return "".join(f"{encounter},{member},2024-01-31,Lab,{amount}\n" for amount in amounts)


OTHER = lines(5, encounter="9", member="B")


def test_a_file_of_lines_is_not_excluded_away(tmp_path):
    text = HEADER + "".join(lines(10, 20, encounter=n) for n in range(20)) + lines(1, encounter="x")
    assert "line_amounts" in refusal(book_of, tmp_path, text, on_invalid="exclude")


def test_exclude_keeps_one_copy_and_rows_that_only_look_alike(tmp_path):
    text = (
        HEADER
        + lines(30, 30)
        + lines(30, encounter="2")
        + lines(7, encounter="3", member="Z")
        + "4,Z,2019-01-01,Lab,2\n"
    )
    book = book_of(tmp_path, text, on_invalid="exclude")
    assert book.this_year.cost[0] == 60
    assert book.ledgers["encounters"].excluded_rows()[["row", "column"]].to_numpy().tolist() == [
        [3, "encounter_id"],
        [5, "member_id"],
    ]
    assert book.ledgers["encounters"].reconciliation(UNITS)["quantity"].tolist() == [99, 30, 7, 2, 60]


def test_an_id_is_not_split_between_batches():
    tables = [pa.table({"key": list(ids)}) for ids in ("aab", "bb", "bc")]
    frames = whole_groups(tables, "key", tables[0].schema)
    assert ["".join(frame["key"]) for frame in frames] == ["aa", "bbbb", "c"]


def several(folder, sources, files):
    write_study(
        folder,
        {"archetypes": {"year": 2024, "encounters": sources, "members": "m.csv"}},
        files | {"m.csv": "member_id\nA\nB\n"},
    )
    return read_book(folder, load_study(folder).archetypes)


def test_files_with_their_own_columns_and_their_own_numbering(tmp_path):
    drugs = {
        "path": "rx.csv",
        "columns": {
            "encounter_id": "n",
            "member_id": "who",
            "service_date": "day",
            "allowed": ["plan", "copay"],
        },
        "constants": {"service_category": "Pharmacy"},
    }
    files = {
        "e.csv": HEADER + lines(10),
        "rx.csv": "n,who,day,plan,copay\n1,A,20240131,4,1.5\n2,B,20240201,3,\n",
    }
    book = several(tmp_path, ["e.csv", drugs], files)
    assert (book.categories, book.this_year.cost.tolist()) == (["Lab", "Pharmacy"], [15.5, 3])


def test_overlapping_extracts_are_not_counted_twice(tmp_path):
    files = dict.fromkeys(["e1.csv", "e2.csv"], HEADER + lines(10, 20))
    assert "repeats an earlier row" in refusal(
        several, tmp_path, {"path": "e*.csv", "line_amounts": "sum"}, files
    )


def test_codes_map_to_categories_and_hundreds_point_to_the_mapping(tmp_path):
    text = HEADER + "".join(f"{code},A,2024-01-31,{code},1\n" for code in range(100, 400))
    assert "categories" in refusal(book_of, tmp_path, text)
    assert "matches none of the categories" in refusal(
        book_of, tmp_path, text, categories={"Inpatient": "11*"}
    )
    book = book_of(tmp_path, text, categories={"Inpatient": ["11*", "200"], "Other": "*"})
    assert dict(zip(book.categories, book.this_year.counts[:, 0])) == {"Inpatient": 11, "Other": 289}


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_labels_read_alike_however_parquet_stores_them(tmp_path, kind):
    table = {
        "encounter_id": ["1", "2", "3"],
        "member_id": ["A", "A", "B"],
        "service_date": ["2024-01-31"] * 3,
        "service_category": pa.array(["Lab", " Lab ", "Pharmacy"], kind),
        "allowed": [1.0, 2.0, 4.0],
    }
    pq.write_table(pa.table(table), tmp_path / "stored.parquet")
    book = book_of(tmp_path, HEADER + OTHER, path="stored.parquet")
    assert (book.categories, book.this_year.counts[:, :2].tolist()) == (["Lab", "Pharmacy"], [[2, 0], [0, 1]])
