"""Files of encounters: duplicates, several sources and categories."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from analysis.inputs.encounters.book import read_book
from analysis.inputs.encounters.spark import whole_groups
from analysis.inputs.ledger import UNITS
from analysis.inputs.study import load_study
from tests.claims import read, rows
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


def coded(*codes):
    return rows(*({"encounter_id": code, "service_category": code, "allowed": 1} for code in codes))


@pytest.mark.parametrize(
    ("codes", "settings"),
    [
        (["0111", "111"], {}),
        (["0111", "0131"], {"categories": {"Inpatient": "11*", "Other": "*"}}),
        (["450"], {"categories": {"Emergency": "0450", "Other": "*"}}),
        (["0111", "111"], {"where": {"service_category": "11*"}}),
        (["01", "2"], {"negate": {"service_category": 1}}),
    ],
)
def test_a_leading_zero_that_would_change_the_answer_is_asked_about(codes, settings):
    assert "leading zero" in refusal(read, {"frame": coded(*codes)} | settings)


def test_the_study_settles_what_a_leading_zero_means():
    def counts(**categories):
        book = read(coded("0111", "111", "0131", "131"), categories=categories)
        return dict(zip(book.categories, book.this_year.counts[:, 0]))

    assert counts(Inpatient=["11*", "011*"], Other="*") == {"Inpatient": 2, "Other": 2}
    assert counts(Inpatient="11*", Other=["0*", "*"]) == {"Inpatient": 1, "Other": 3}


@pytest.mark.parametrize(
    ("scores", "blanks"),
    [
        ([0, 0, 0.41, 0.45, 0.52, 2.3], 2),
        ([-999, 0, 1, 2], 1),
        ([0, 0, 1, 2, 5], 0),
        ([-1.9, -0.2, 0, 0.1], 0),
    ],
    ids=["not scored", "a code", "a count", "standardised"],
)
def test_a_score_that_means_not_scored_is_blank(scores, blanks):
    members = pd.DataFrame({"member_id": list("ABCDEF")[: len(scores)], "risk_score": scores})
    assert read(rows(1), members).members.table["risk_score"].isna().sum() == blanks


JOB = "3b9e71c4-52ad-4f08-9c6e-a1d7f0428b35"


@pytest.mark.parametrize(
    ("name", "is_one_export"),
    [
        (f"part-0000#-tid-517-{JOB}-1#-1-c000.snappy.parquet", True),
        (f"part-0000#-{JOB}-c000.csv", True),
        (f"data_{JOB}_0_#_0.csv", True),
        ("claims000#_part_00.parquet", True),
        ("claims-00000000000#.csv", True),
        (f"20240102_101500_00042_ab3de_{JOB[:-1]}#", True),
        (f"part-00000-{JOB[:-1]}#-c000.parquet", False),
        ("data_#.csv", False),
        ("data_0#.parquet", False),
        ("data_0_#_0.csv", True),
    ],
)
def test_equal_lines_in_two_parts_of_one_export_are_no_copies(tmp_path, name, is_one_export):
    for number in "01":
        lines = rows(30, {"encounter_id": f"other {number}", "allowed": 1})
        (lines.to_csv if name.endswith("csv") else lines.to_parquet)(tmp_path / name.replace("#", number))
    book = read({"path": str(tmp_path), "line_amounts": "sum", "on_invalid": "exclude"})
    assert book.this_year.cost[0] == (62 if is_one_export else 32)
