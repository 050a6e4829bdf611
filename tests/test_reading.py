"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import io
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from analysis.inputs.files import formats
from analysis.inputs.files import saved as readers
from analysis.inputs.files.paths import find_files
from analysis.inputs.study import load_study
from schemas.member_tables import MEMBERS
from tests.helpers import HEADER, book_of, refusal, write_study
from tests.sources import rows_of

CLEAN = HEADER + "1,A,2024-01-31,Café,1234.5\n2,A,2024-03-04,Lab,-12\n3,B,2024-12-31,Lab,7\n"


def assert_as_clean(rows):
    read = rows.frame
    assert read["service_category"].tolist() == ["Café", "Lab", "Lab"]
    assert read["allowed"].groupby(read["member_id"]).sum().tolist() == [1222.5, 7]
    assert read["service_date"].dt.strftime("%F").tolist() == ["2024-01-31", "2024-03-04", "2024-12-31"]


def saved(folder, content, name="e.csv", **source):
    return rows_of(write_study(folder, {}, {name: content}), {"path": name} | source)


def with_values(dates=("2024-01-31", "2024-03-04", "2024-12-31"), amounts=("1234.5", "-12", "7")):
    rows = zip("123", "AAB", dates, ["Café", "Lab", "Lab"], amounts)
    return HEADER + "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def zipped(text):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("e.csv", text)
    return data.getvalue()


FORMS = {
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in ";\t|"},
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Claims extract, January run\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n,,,,\n  \n2") + "\n\n",
    "totals": CLEAN + "Total,,,,1229.5\n",
    "footnote": CLEAN + "\nSource: the claims system\n",
    "header repeated": CLEAN.replace("\n3", "\n" + HEADER + "3"),
    "header in words": CLEAN.replace(
        HEADER, "Encounter ID,MemberId, SERVICE DATE ,service-category,Allowed\n"
    ),
    "line break in the header": CLEAN.replace("service_date", '"Service\r\ndate"'),
    "line break in a title": '"Claims\nextract"\n' + CLEAN,
    "long field": CLEAN.replace("\n", ",\n").replace("1234.5,", "1234.5," + "x" * 1_000_000),
    "zip": zipped(CLEAN),
    "bzip2": bz2.compress(CLEAN.encode()),
    "trailing separators": HEADER + CLEAN.removeprefix(HEADER).replace("\n", ",\n"),
    "accent as its own character": CLEAN.replace("é", "e\u0301"),
    "spaces": CLEAN.replace(",", " , "),
    "space before quotes": with_values(amounts=("1,234.50", "-12", "7")).replace('","', '", "'),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_file(tmp_path, form):
    assert_as_clean(saved(tmp_path, FORMS[form]))


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y%m%d",
        "%d%b%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%m/%d/%y %I:%M %p",
        "%FT22:30:00-05:00",
        "excel",
    ],
)
def test_a_date_format_is_found_from_the_column(tmp_path, form):
    days = [date(2024, 1, 31), date(2024, 3, 4), date(2024, 12, 31)]
    dates = [
        (day - date(1899, 12, 30)).days if form == "excel" else day.strftime(form).upper() for day in days
    ]
    assert_as_clean(saved(tmp_path, with_values(dates)))


@pytest.mark.parametrize(
    "amounts", [("$1,234.50", "(12.00)", "$7"), ("1.234,50", "-12,00", "7"), ("1 234,5 €", "12-", "7e0")]
)
def test_amounts_read_as_written(tmp_path, amounts):
    assert_as_clean(saved(tmp_path, with_values(amounts=amounts)))


def test_dates_that_read_two_ways_stop_until_date_format_is_set(tmp_path):
    text = with_values(["03/04/2024"] * 3)
    assert "3 April 2024 or 4 March 2024" in refusal(book_of, tmp_path, text)
    assert "date_format" in refusal(book_of, tmp_path, text)
    assert book_of(tmp_path, text, date_format="%d/%m/%Y").this_year.daily["2024-04-03"] == 3


def test_mixed_date_orders_stop_even_when_invalid_rows_are_excluded(tmp_path):
    rows = [f"{n},A,{day},Lab,1\n" for n, day in enumerate(["13/01/2024", "14/01/2024", "01/15/2024"])]
    assert "mixes day-first and month-first" in refusal(
        book_of, tmp_path, HEADER + "".join(rows), on_invalid="exclude"
    )


def test_an_amount_that_reads_two_ways_stops_until_decimal_is_set(tmp_path):
    text = with_values(amounts=("1.234", "12", "7"))
    assert "Set decimal" in refusal(book_of, tmp_path, text)
    assert book_of(tmp_path, text, decimal=",").this_year.cost[0] == 1246


def test_a_two_digit_birth_year_is_not_guessed(tmp_path):
    assert "century" in refusal(book_of, tmp_path, CLEAN, "member_id,birth_date\nA,11/25/48\nB,1/2/03\n")


def test_what_comes_after_many_plain_rows_is_still_read(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "BATCH_ROWS", 1000)
    rows = "".join(f"{n},A,01/02/2024,Lab,10\n" for n in range(60_000))
    book = book_of(tmp_path, (HEADER + rows + '#x,B,25/02/2024,"Café",10.75\n').encode("cp1252"))
    assert book.this_year.cost.tolist() == [600_000, 10.75]
    assert book.categories == ["Café", "Lab"]
    assert book.this_year.daily["2024-02-01"] == 60_000


def test_ids_stay_text(tmp_path):
    ids = ["000123", "123", "123E4", "NA"]
    rows = "".join(f"{n},{member},2024-01-31,Lab,{n}\n" for n, member in enumerate(ids, 1))
    book = book_of(tmp_path, HEADER + rows, "member_id\n" + "\n".join(ids))
    assert dict(zip(book.members.table["member_id"], book.this_year.cost)) == dict(zip(ids, [1, 2, 3, 4]))


@pytest.mark.parametrize(("name", "kind"), [("e.parquet", int), ("e.parquet", float), ("e.xlsx", int)])
def test_an_integer_id_meets_the_same_id_as_text(tmp_path, name, kind):
    table = pd.read_csv(io.StringIO(CLEAN), parse_dates=["service_date"]).assign(
        member_id=[kind(n) for n in (7, 7, 8)]
    )
    assert book_of(tmp_path, table, "member_id\n7\n8\n", name).this_year.cost.tolist() == [1222.5, 7]


def test_a_parquet_time_keeps_its_own_date(tmp_path):
    table = pd.read_csv(io.StringIO(CLEAN))
    table["service_date"] = pd.to_datetime(table["service_date"] + " 22:30").dt.tz_localize(
        "America/New_York"
    )
    assert_as_clean(saved(tmp_path, table, name="e.parquet"))


def test_a_workbook_table_is_found_among_sheets_and_under_a_title(tmp_path):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        rows = [
            ["Extract"],
            [],
            HEADER.strip().split(","),
            [1, "000123", date(2024, 3, 4), "Lab", 1.234],
            [2, "x", date(2024, 3, 4), "Lab", 1],
        ]
        for at, row in enumerate([*rows, ["Total", None, None, None, 2.234]], 2):
            sheet.write_row(at, 1, row)
    assert "row 7 ('x')" in refusal(book_of, tmp_path, data.getvalue(), "member_id\n000123\n", "e.xlsx")
    assert book_of(tmp_path, data.getvalue(), "member_id\n000123\nx\n", "e.xlsx").this_year.cost.tolist() == [
        1.234,
        1,
    ]


def sheets(hidden=(), **rows_by_title):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        for title, rows in rows_by_title.items():
            sheet = book.add_worksheet(title)
            sheet.hide() if title in hidden else sheet.activate()
            for at, row in enumerate(rows):
                for place, cell in enumerate(row):
                    if cell.startswith("#"):
                        sheet.write_formula(at, place, "=NA()", None, cell)
                    else:
                        sheet.write(at, place, cell)
    return data.getvalue()


def test_a_hidden_sheet_never_wins_and_two_that_fit_are_asked_about(tmp_path):
    def read(source, hidden=(), **rows):
        (tmp_path / "m.xlsx").write_bytes(sheets(hidden, **rows))
        return rows_of(tmp_path, {"path": "m.xlsx"} | source, MEMBERS).ledger.file_rows()

    old, new = [["member_id", "sex"], ["A", "F"]], [["member_id"], ["A"], ["B"]]
    assert read({}, ["Old"], Old=old, New=new) == {"m.xlsx, sheet New": 2}
    assert read({"sheet": "Old"}, ["Old"], Old=old, New=new) == {"m.xlsx, sheet Old": 1}
    assert "sheet Old or sheet New. Set sheet" in refusal(read, {}, Old=old, New=new)
    assert "hidden sheet Old" in refusal(read, {}, ["Old"], Old=old, Notes=[["Read me"]])


@pytest.mark.parametrize("name", ["member_id", "sex", "death_date", "plan"])
@pytest.mark.parametrize("saved_as", ["xlsx", "csv"])
def test_an_error_cell_is_invalid_and_never_blank(tmp_path, name, saved_as):
    row = {"member_id": "A", "sex": "F", "death_date": "2024-01-31", "plan": "x"}
    rows = [list(row), list((row | {name: "#VALUE!"}).values()), list(row.values())]
    text = "\n".join(map(",".join, rows))
    (tmp_path / "m").write_bytes(sheets(Data=rows) if saved_as == "xlsx" else text.encode())
    message = refusal(rows_of, tmp_path, {"path": "m", "where": {"plan": "x"}}, MEMBERS)
    assert name in message and "1 row: row 2" in message


def test_a_formula_that_was_never_calculated_is_no_blank(tmp_path):
    book = openpyxl.Workbook()
    book.active["C6"] = "=1"
    sheet = book.create_sheet("Data")
    for row in [[], ["member_id", "death_date"], ["A", "2024-01-31"], ["B", "=C3"], ["C"], ["D"]]:
        sheet.append([None, *row])
    book.save(tmp_path / "m.xlsx")
    assert "never calculated in 1 row: row 4" in refusal(rows_of, tmp_path, "m.xlsx", MEMBERS)


def test_a_formula_saved_as_zero_for_excel_to_calculate_is_no_zero(tmp_path):
    rows = [["member_id", "risk_score"], ["A", "=1+1"], ["B", "3"], ["Total", "=SUM(B2:B3)"]]
    (tmp_path / "m").write_bytes(sheets(Data=rows))
    assert "never calculated in 1 row: row 2" in refusal(rows_of, tmp_path, "m", MEMBERS)
    with (
        zipfile.ZipFile(io.BytesIO(sheets(Data=rows))) as made,
        zipfile.ZipFile(tmp_path / "m", "w") as saved,
    ):
        for name in made.namelist():
            saved.writestr(name, made.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert rows_of(tmp_path, "m", MEMBERS).frame["risk_score"].tolist() == [0, 3]


@pytest.mark.parametrize("source", [{}, {"date_format": "excel"}])
def test_a_workbook_that_counts_days_from_1904_says_so(tmp_path, source):
    with xlsxwriter.Workbook(
        tmp_path / "m", {"date_1904": True, "default_date_format": "dd/mm/yyyy"}
    ) as book:
        sheet, start = book.add_worksheet(), date(1904, 1, 1)
        days = [date(1950, 3, 4), date(2024, 1, 31)]
        sheet.write_row(0, 0, ["member_id", "birth_date", "enrolment_start", "enrolment_end"])
        sheet.write_row(1, 0, ["A", *((day - start).days for day in days), days[1]])
    row = rows_of(tmp_path, {"path": "m"} | source, MEMBERS).frame.iloc[0]
    assert [row[name].date() for name in ("birth_date", "enrolment_start", "enrolment_end")] == [
        *days,
        days[1],
    ]


def test_births_in_days_from_1960_do_not_pass_for_old_dates_in_excel(tmp_path):
    (tmp_path / "m").write_text("member_id,birth_date,enrolment_start\nA,13112,2024-01-31\n")
    assert "date_format" in refusal(rows_of, tmp_path, "m", MEMBERS)


@pytest.mark.parametrize("label", ["≥65", "DÉCÈS", "é", "Ü"])
def test_valid_utf8_is_utf8_whatever_it_says_of_encodings(tmp_path, label):
    text = f"title: {label}\nbinning: {{claim: a, policies: {{path: p.csv, encoding: cp1252}}}}"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert load_study(write_study(tmp_path, {}, {"study.yml": text.encode(encoding)})).title == label
    assert book_of(tmp_path, CLEAN.replace("Café", label)).categories in (["Lab", label], [label, "Lab"])


def test_a_windows_path_works_everywhere(tmp_path):
    write_study(tmp_path, {}, {"data/e.csv": CLEAN})
    assert len(rows_of(tmp_path, "data\\e.csv").frame) == 3


def test_a_file_name_is_not_a_pattern(tmp_path):
    (tmp_path / "a1.csv").write_text(HEADER + "9,A,2024-01-01,Lab,1\n")
    assert_as_clean(saved(tmp_path, CLEAN, name="a[1].csv"))


def test_categories_that_differ_in_case_or_spaces_are_one(tmp_path):
    book = book_of(tmp_path, CLEAN + "4,B,2024-12-31, LAB ,0\n")
    assert book.categories == ["Café", "Lab"]
    assert book.this_year.counts[1].tolist() == [1, 2]


def test_every_problem_is_listed_with_file_column_row_and_example(tmp_path, monkeypatch):
    monkeypatch.setenv("PANDERA_VALIDATION_ENABLED", "False")
    text = "Title\n" + CLEAN + "\n4,A,2024-02-30,Lab,abc\n5,A\n6,Z,2024-01-01,Lab,1\n7,A,2024-01-01,,inf\n"
    lines = refusal(book_of, tmp_path, text, "member_id\nA\nB\nB\n").splitlines()
    expected = [
        ("e.csv", "service_date", "row 7 ('2024-02-30')"),
        ("e.csv", "allowed", "row 7 ('abc')"),
        ("e.csv", "fewer than the header", "row 8"),
        ("e.csv", "member_id", "row 9 ('Z')"),
        ("e.csv", "service_category", "blank", "row 10"),
        ("e.csv", "allowed", "row 10 ('inf')"),
        ("m.csv", "member_id", "twice", "row 4 ('B')"),
    ]
    assert lines[0] == "6 problems:"
    assert all(any(all(word in line for word in words) for line in lines) for words in expected)


def test_an_unclosed_quote_cannot_swallow_rows(tmp_path):
    text = HEADER.replace("\n", ",note\n") + '1,A,2024-01-31,Lab,1,"5 inch\n2,A,2024-01-31,Lab,1,x\n'
    assert "row 2: a quote is opened and not closed" in refusal(book_of, tmp_path, text)


def test_a_billed_amount_is_never_offered_as_the_cost(tmp_path):
    text = CLEAN.replace("allowed", "BILLED_AMT")
    assert "allowed: YOUR_COLUMN" in refusal(book_of, tmp_path, text)


def test_unknown_headers_get_a_columns_block_that_works(tmp_path):
    text = CLEAN.replace(HEADER, "claim_id,patient_id,date_of_service,claim_type,paid_amount\n")
    block = refusal(book_of, tmp_path, text).partition("columns:\n")[2]
    assert_as_clean(
        saved(tmp_path, text, columns=dict(line.strip().split(": ") for line in block.splitlines()))
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (HEADER.strip(), "no rows"),
        (b"PAR1 cut off", "cannot be read"),
        (gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        (HEADER + "x" * 3_000_000, "limit"),
        (HEADER.replace("\n", ",c" * 3000 + "\n") + "1\n", "limit"),
    ],
    ids=range(7),
)
def test_an_unusable_file_is_refused_clearly(tmp_path, content, words):
    assert words in refusal(book_of, tmp_path, content)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "MAX_UNPACKED", 1000)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.writestr("xl/worksheets/sheet1.xml", " " * 2000)
    assert "limit" in refusal(book_of, tmp_path, data.getvalue(), name="e.xlsx")


def find_policies(folder):
    return find_files(folder, load_study(folder).binning.policies[0])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("titel: x\nbinning: {policies: p.csv, claim: a}", "Did you mean 'title'?"),
        ("binning: {policies: {path: p.csv, on_invlid: stop}, claim: a}", "Did you mean 'on_invalid'?"),
        ("binning: {policies: p.csv, claim: a, end: 03/04/2024}", "year-month-day"),
        ("binning: {policies: p.csv, claim: a, bins: many}", "or auto"),
        ("binning: {policies: p.csv, claim: a, by: [[a, b]]}", "list the factors singly"),
        ("title: a\ntitle: b", "set twice"),
        ("title: a", "add an archetypes section"),
        ("binning:\n\tclaim: a", "line 2"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)),
            "expands",
        ),
        ("binning: {policies: p.csv, claim: a}", "p.csv: no such file"),
        (r'binning: {policies: "C:\Users\p.csv", claim: a}', "backslash"),
        (r'binning: {policies: "data\new.csv", claim: a}', "backslash"),
        ("binning: {policies: {path: p.csv, time_zone: Paris}, claim: a}", "Europe/Paris"),
    ],
    ids=range(14),
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, words):
    assert words in refusal(find_policies, write_study(tmp_path, {}, {"study.yml": text}))


def test_settings_keep_codes_as_typed(tmp_path):
    files = {"study.yml": "binning: {policies: p.csv, claim: [No, 011]}"}
    assert load_study(write_study(tmp_path, {}, files)).binning.claim == ["No", "011"]


def far_cell():
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER.strip().split(","))
        sheet.write("XFD1048576", 1)
    return data.getvalue()


@pytest.mark.parametrize(
    "make", [far_cell, lambda: gzip.compress(b"x" * 2_000_000) * 5000], ids=["stray cell", "10 GB line"]
)
def test_input_past_a_limit_is_refused_before_it_is_read(tmp_path, monkeypatch, make):
    monkeypatch.setattr(readers, "CalamineWorkbook", None)
    (tmp_path / "big").write_bytes(make())
    assert "which is the limit" in refusal(rows_of, tmp_path, "big")
