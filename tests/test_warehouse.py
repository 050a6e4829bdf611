"""Tables as warehouses write them give their live rows, once, or a message that names the cause."""

import io
import pickle
import shutil
import sys
import uuid
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandera.pandas import DataFrameSchema

from analysis.inputs.files import formats
from analysis.inputs.files.paths import find_files
from schemas.source import Source
from schemas.tables import column
from tests.helpers import refusal
from tests.sources import parts_of, rows_of

SCHEMA = DataFrameSchema(
    {
        "id": column("id", required=False),
        "day": column("date", required=False, blank=True),
        "until": column("date", required=False, blank=True, ends=True),
        "kind": column("label", required=False, blank=True),
        "amount": column("money", required=False),
    },
    name="things",
)


def write(path, options=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options or {})


def read(folder, name, given="t", **source):
    values = rows_of(folder, {"path": given} | source if source else given, SCHEMA).frame[name]
    return [None if pd.isna(v) else v.date().isoformat() if name in ("day", "until") else v for v in values]


def test_a_folder_is_read_as_its_writer_means_it(tmp_path):
    table = tmp_path / "Pricing [2024]" / "t"
    write(table / "kind=a%2Fb" / "part-0.parquet", amount=[1.0])
    write(table / "kind=007" / "000000_0", amount=[2.0])
    write(table / "kind=007" / "part-1.parquet", other=pa.array([], pa.int8()))
    write(table / "_temporary" / "0" / "part-0.parquet", amount=[100.0])
    write(tmp_path / "elsewhere" / "part-0.parquet", amount=[4.0])
    (table / "kind=__HIVE_DEFAULT_PARTITION__").symlink_to(tmp_path / "elsewhere")
    (table / "loop").symlink_to(table)
    (table / "_SUCCESS").touch()
    (table / "README.md").write_text("Notes")
    for given in ("Pricing [2024]/t", f"{table}/kind=*", f"{table}/kind=*/*", "Pricing [2024]*/t"):
        found = dict(zip(read(tmp_path, "kind", given), read(tmp_path, "amount", given)))
        assert found == {"a/b": 1, "007": 2, None: 4}, given
    assert read(table.parent, "amount", "t", where={"kind": "007"}) == [2]
    (table / "loop").unlink()
    assert sorted(read(table.parent, "amount", "t/**/*.parquet")) == [1, 4]


def test_a_folder_of_text_parts_may_have_empty_ones(tmp_path):
    (tmp_path / "t" / "kind=a").mkdir(parents=True)
    for number, text in enumerate(["amount\n1\n\n2\n", "amount\n", ""]):
        (tmp_path / "t" / "kind=a" / f"part-{number}.csv").write_text(text)
    assert (read(tmp_path, "amount"), read(tmp_path, "kind")) == ([1, 2], ["a", "a"])
    (tmp_path / "t" / "kind=a" / "march.csv").write_text("amount\n")
    assert "march.csv has a header but no rows" in refusal(read, tmp_path, "amount")


def test_the_files_of_one_export_are_one_part_and_a_later_load_is_another(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "PARQUET_ROWS", 1)
    first, second = uuid.UUID(int=1), uuid.UUID(int=2)
    for number, day in enumerate(["01/02/2024", "01/03/2024", "13/03/2024"]):
        name = f"part-0000{number}-{first}-c000.parquet"
        write(tmp_path / "t" / name, {"row_group_size": 1}, day=[day] * 2, kind=[str(number)] * 2)
    write(tmp_path / "t" / f"part-00000-{second}-c000.parquet", day=["2024-05-01"], kind=["x"])
    export, later = pickle.loads(pickle.dumps(parts_of(tmp_path, "t", SCHEMA)))
    rows = [
        cells["_row"].to_pylist()
        for file in export.files
        for piece in file.split()
        for cells in piece.batches({0: "date"})
    ]
    assert (rows, later.files[0].rows) == ([[1], [2], [3], [4], [5], [6]], 1)
    assert read(tmp_path, "day")[::2] == ["2024-02-01", "2024-03-01", "2024-03-13", "2024-05-01"]
    assert read(tmp_path, "kind") == list("001122x")


def test_a_second_load_cannot_hide_among_numbered_files(tmp_path):
    for load in (1, 2):
        write(tmp_path / "t" / f"load={load}" / "data_0.parquet", id=range(11))
    assert len(parts_of(tmp_path, "t", SCHEMA)) == 2
    write(tmp_path / "t" / "load=2" / "data_1.parquet", id=range(11))
    assert "data_1.parquet is a copy of" in refusal(read, tmp_path, "id")


def test_a_delta_table_gives_its_live_rows_and_goes_stale_with_its_log(tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    made, table = tmp_path / "made", tmp_path / "Pricing [2024]" / "t"
    rows = pa.table({"Amount": [1.0, 2, 4], "kind": ["a b", "a b", None]})
    options = {"partition_by": ["kind"], "configuration": {"delta.columnMapping.mode": "name"}}
    deltalake.write_deltalake(made, rows, **options)
    shutil.copytree(made, table)
    before = find_files(table.parent, Source(path="t"))
    deltalake.DeltaTable(made).delete('"Amount" = 1')
    shutil.copytree(made, table, dirs_exist_ok=True)
    assert dict(zip(read(table.parent, "kind"), read(table.parent, "amount"))) == {"a b": 2, None: 4}
    assert sorted(read(table.parent, "amount")) == [2, 4]

    after = find_files(table.parent, Source(path="t"))
    assert {path.suffix for path in set(after) - set(before)} == {".json", ".parquet"}
    assert [path.suffix for path in set(before) - set(after)] == [".parquet"]
    assert "is a Delta table" in refusal(read, table.parent, "amount", "t/*/*.parquet")
    after[-1 if after[-1].suffix == ".parquet" else 0].unlink()
    assert "lacks its file" in refusal(find_files, table.parent, Source(path="t"))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "delta extra" in refusal(read, table.parent, "amount")


def test_an_iceberg_folder_is_refused_by_name(tmp_path):
    write(tmp_path / "t" / "data" / "a.parquet", amount=[1.0])
    (tmp_path / "t" / "metadata").mkdir()
    (tmp_path / "t" / "metadata" / "v1.metadata.json").touch()
    for given in ("t", "t/data", "t/data/*.parquet"):
        assert "an Iceberg table" in refusal(read, tmp_path, "amount", given)


ONE = "00000000-0000-0000-0000-0000000000ab"
STORED = [
    ("id", pa.array([uuid.UUID(ONE).bytes], pa.binary(16)), [ONE]),
    ("id", pa.array([Decimal(123), Decimal(0), Decimal(10)], pa.decimal128(38, 10)), ["123", "0", "10"]),
    ("id", pa.array([Decimal(10**20)], pa.decimal128(38, 0)), [str(10**20)]),
    ("id", pa.array([b"007"]), ["007"]),
    ("id", pa.array(["007"], pa.string_view()), ["007"]),
    ("id", pa.array(["007"]).dictionary_encode(), ["007"]),
    ("id", pa.array([2**64 - 1], pa.uint64()), [str(2**64 - 1)]),
    ("kind", pa.array([True, None]), ["true", None]),
    ("kind", pa.array([b"a", None], pa.large_binary()), ["a", None]),
    ("kind", pa.array([Decimal("1.50"), Decimal(2)]), ["1.50", "2"]),
    ("kind", pa.nulls(1), [None]),
    ("day", pa.nulls(1), [None]),
    ("day", pa.array([Decimal("20240102.0")]), ["2024-01-02"]),
    ("day", pa.array([datetime(1950, 1, 2, 12)], pa.timestamp("ns")), ["1950-01-02"]),
    ("day", pa.array([date(9999, 12, 31)], pa.date64()), ["9999-12-31"]),
    ("amount", pa.array([1234.56], pa.float32()), [1234.56]),
    ("amount", pa.array([1.5], pa.float16()), [1.5]),
    ("amount", pa.array([Decimal("-12.25")], pa.decimal256(50, 4)), [-12.25]),
    ("amount", pa.array(["1,234.50"], pa.large_string()), [1234.5]),
]


@pytest.mark.parametrize(("name", "stored", "expected"), STORED, ids=[str(case[1].type) for case in STORED])
def test_a_stored_type_is_read_through_a_filter(tmp_path, name, stored, expected):
    flag = pa.array(["no"] + ["yes"] * len(stored), pa.string_view())
    write(tmp_path / "t", **{name: pa.concat_arrays([stored[:1], stored])}, flag=flag)
    assert read(tmp_path, name, where={"flag": "yes"}) == expected


def test_duckdb_types_are_read(tmp_path):
    query = (
        f"SELECT '{ONE}'::UUID id, 'a'::ENUM('a') kind, 5::HUGEINT amount, '2024-01-02'::TIMESTAMPTZ AS day"
    )
    duckdb.connect().execute("SET TimeZone = 'UTC'").sql(query).write_parquet(str(tmp_path / "t"))
    found = [read(tmp_path, name)[0] for name in ("id", "kind", "amount", "day")]
    assert found == [ONE, "a", 5, "2024-01-02"]


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("kind", pa.array([["a"]])),
        ("kind", pa.array([{"a": 1}])),
        ("amount", pa.array([1], pa.duration("s"))),
        ("id", pa.array([b"\xff\xfe"])),
        ("id", pa.array([2.0**60])),
    ],
)
def test_a_type_that_is_no_plain_value_is_refused_by_column(tmp_path, name, stored):
    write(tmp_path / "t", **{name: stored})
    assert refusal(read, tmp_path, name).startswith(f"t, column {name}: ")


@pytest.mark.parametrize("int96", [False, True])
def test_midnight_in_paris_is_not_taken_for_the_day_before(tmp_path, int96):
    def stored(*times):
        days = pa.array([datetime(*time, tzinfo=UTC) for time in times], pa.timestamp("us", "UTC"))
        write(tmp_path / "t", {"use_deprecated_int96_timestamps": int96, "store_schema": False}, day=days)

    stored((2023, 12, 31, 23), (2024, 6, 30, 22), (9999, 12, 31, 23, 59, 59))
    assert "Set time_zone" in refusal(read, tmp_path, "day")
    assert read(tmp_path, "day", time_zone="europe/paris") == ["2024-01-01", "2024-07-01", "9999-12-31"]
    assert read(tmp_path, "day", time_zone="UTC") == ["2023-12-31", "2024-06-30", "9999-12-31"]
    stored((2024, 1, 1), (1950, 1, 2, 5), (2024, 1, 3, 14, 7), (9999, 12, 31))
    assert read(tmp_path, "day") == ["2024-01-01", "1950-01-02", "2024-01-03", "9999-12-31"]


def test_time_zone_also_moves_text_that_states_its_offset(tmp_path):
    (tmp_path / "t").write_text("day\n2023-12-31 23:00:00 UTC\n2024-06-30T22:00:00Z\n2024-03-01 23:30\n")
    assert read(tmp_path, "day", time_zone="Europe/Paris") == ["2024-01-01", "2024-07-01", "2024-03-01"]


def test_a_sas_file_is_read(tmp_path, monkeypatch):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = pd.DataFrame({"ID": [7.0, 8], "DAY": [date(2024, 1, 2), None], "UNTIL": [23377.0, -1]})
    pyreadstat.write_xport(table, tmp_path / "t")
    assert "excel, sas or unix" in refusal(read, tmp_path, "until")
    found = [read(tmp_path, name, date_format="sas") for name in ("id", "day", "until")]
    assert found == [["7", "8"], ["2024-01-02", None], ["2024-01-02", "1959-12-31"]]
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "sas extra" in refusal(read, tmp_path, "id")
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes()[:-50])
    assert "cut off" in refusal(read, tmp_path, "id")


@pytest.mark.parametrize(
    ("saved", "setting"),
    [("utf-8", None), ("cp1252", None), ("latin_1", "latin_1"), ("mac_roman", "mac_roman")],
)
def test_sas_text_is_decoded_as_a_text_file_is(tmp_path, saved, setting):
    pytest.importorskip("pyreadstat").write_xport(pd.DataFrame({"KIND": ["Caf##", "Lab"]}), tmp_path / "t")
    (tmp_path / "t").write_bytes(
        (tmp_path / "t").read_bytes().replace(b"Caf##", "Café".encode(saved).ljust(5))
    )
    assert read(tmp_path, "kind", encoding=setting) == ["Café", "Lab"]


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def test_a_zip_gives_the_one_file_that_fits(tmp_path):
    files = {
        "x/a.csv": "kind\nCafé\n".encode("cp1252"),
        "__MACOSX/._a.csv": "\0",
        "guide.pdf": "%PDF",
        "n.txt": "Hi",
    }
    (tmp_path / "t").write_bytes(zipped(files))
    assert read(tmp_path, "kind") == ["Café"]
    (tmp_path / "t").write_bytes(zipped(files | {"b.csv": "kind\nLab\n"}))
    assert "file x/a.csv or file b.csv. Set sheet" in refusal(read, tmp_path, "kind")
    assert read(tmp_path, "kind", sheet="b.csv") == ["Lab"]


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_feather(path),
        lambda table, path: table.to_json(path, orient="records"),
        lambda table, path: table.to_html(path),
        lambda table, path: table.to_stata(path),
        lambda table, path: table.to_pickle(path),
        lambda table, path: table.to_csv(path, compression="xz"),
        lambda table, path: table.to_csv(path, compression="tar"),
        lambda table, path: table.to_csv(path, encoding="utf-16-le"),
        lambda table, path: table.to_csv(path, encoding="utf-32"),
        lambda table, path: duckdb.connect(path).close(),
        lambda table, path: path.write_bytes(zipped({"a.parquet": table.to_parquet()})),
        lambda table, path: path.write_bytes(zipped({"a.zip": zipped({"a.csv": table.to_csv()})})),
    ],
)
def test_another_format_is_refused_with_those_that_would_do(tmp_path, save):
    save(pd.DataFrame({"kind": ["a"]}), tmp_path / "t")
    assert "save it as CSV in UTF-8, Parquet or .xlsx" in refusal(read, tmp_path, "kind")


def test_a_cut_zip_and_a_dead_link_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes(zipped({"a.csv": "kind\na\n"})[:-9])
    (tmp_path / "link").symlink_to("gone")
    assert "cannot be read" in refusal(read, tmp_path, "kind", "cut")
    assert "a link to one that has gone" in refusal(read, tmp_path, "kind", "link")


def test_rows_matched_twice_count_once_or_stop(tmp_path):
    (tmp_path / "a.csv").write_text("kind,amount,tax\nx,1,10\ny,2,20\n")
    (tmp_path / "b.csv").write_text("kind,amount,tax\nx,4,40\n")
    (tmp_path / "link.csv").symlink_to("a.csv")
    only_x = {"path": "a.csv", "where": {"kind": "x"}}
    assert read(tmp_path, "amount", ["a.csv", "*.csv"]) == [1, 2, 4]
    assert read(tmp_path, "amount", [only_x, "?.csv"]) == [1, 2, 4]
    assert read(tmp_path, "amount", [only_x, {"path": "a.csv", "columns": {"amount": "tax"}}]) == [1, 10, 20]
    assert "same rows twice" in refusal(read, tmp_path, "amount", [only_x, {"path": "a.csv", "decimal": "."}])
    shutil.copy(tmp_path / "b.csv", tmp_path / "b (1).csv")
    assert "b.csv is a copy of b (1).csv" in refusal(read, tmp_path, "amount", "*.csv")


def test_files_of_one_name_outside_the_study_are_counted_apart(tmp_path):
    write(tmp_path / "2023" / "t", amount=[1.0])
    write(tmp_path / "2024" / "t", amount=[2.0, 4.0])
    (tmp_path / "study").mkdir()
    ledger = rows_of(tmp_path / "study", ["../2023/t", "../2024/t"], SCHEMA).ledger
    assert ledger.file_rows() == {"t": 1, "t (2)": 2}


def test_negate_flips_the_rows_that_it_names(tmp_path):
    (tmp_path / "t").write_text("amount,adj\n1,0\n2,1\n4,\n8,1.0\n")
    assert read(tmp_path, "amount", negate={"adj": 1}) == [1, -2, 4, -8]
    assert "which negate names" in refusal(read, tmp_path, "amount", negate={"type": 1})


@pytest.mark.parametrize(
    ("form", "text", "first", "last"),
    [("%Y", "2024", "2024-01-01", "2024-12-31"), ("%Y%m", "202402", "2024-02-01", "2024-02-29")],
)
def test_a_year_or_month_that_ends_cover_runs_to_its_last_day(tmp_path, form, text, first, last):
    (tmp_path / "t").write_text(f"day,until\n{text},{text}\n{text},2024-03-05\n")
    assert read(tmp_path, "day", date_format=form) == [first, first]
    assert read(tmp_path, "until", date_format=form) == [last, "2024-03-05"]
