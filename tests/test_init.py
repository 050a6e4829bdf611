"""A drafted study.yml holds what the extracts settle and asks the rest; editors can check any study.yml."""

import json
import re

import jsonschema
import pandas as pd
import pytest
import yaml

import analysis
from analysis.commands.init import TEMPLATE
from analysis.inputs.study import load_study
from tests.helpers import ROOT, refusal

MONTHS = pd.date_range("2022-11-15", "2025-02-15", freq=pd.DateOffset(months=1))
CLAIMS = pd.DataFrame(
    {
        "ClaimNumber": range(len(MONTHS)),
        "MBR_NO": ["007", "008"] * (len(MONTHS) // 2),
        "Date of Service": MONTHS.strftime("%d/%m/%Y"),
        "svc_type": ["Lab", "Ward"] * (len(MONTHS) // 2),
        "ALLOWED_AMT": 12.5,
    }
)
PEOPLE = pd.DataFrame({"Patient ID": ["007", "008", "009"], "DOB": "1960-01-31", "Gender": ["F", "M", "F"]})
CENSUS = pd.DataFrame(
    {
        "Contract No": [1, 2, 3],
        "Policy Status": ["Lapsed", "In force", "No\nclaim: yes"],
        "Inception Date": "2020-01-31",
        "Term Dt": ["2022-05-31", None, "2023-01-31"],
        "Age": [40, 50, 60],
    }
)


def draft(tmp_path, **tables):
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    questions = analysis.init(tmp_path / "study", from_files=[tmp_path / f"{name}.csv" for name in tables])
    text = (tmp_path / "study" / "study.yml").read_text("utf-8")
    return [question.split()[3] for question in questions], text


def answer(tmp_path, **answers):
    path = tmp_path / "study" / "study.yml"
    path.write_text(re.sub(r"(\w+): \?\?\?", lambda m: f"{m[1]}: {answers[m[1]]}", path.read_text()))
    return analysis.check(path.parent)


def test_plain_extracts_need_no_editing(tmp_path):
    asked, text = draft(tmp_path, b=PEOPLE, claims_1=CLAIMS[:9], claims_2=CLAIMS[9:])
    settings = load_study(tmp_path / "study").archetypes
    assert (asked, settings.year, [s.path for s in settings.encounters]) == ([], 2023, ["../claims_*.csv"])
    ours = ["encounter_id", "member_id", "service_date", "service_category", "allowed"]
    assert settings.encounters[0].columns == {name: [theirs] for name, theirs in zip(ours, CLAIMS)}
    assert "Lab (14), Ward (14)" in text
    assert "claims_2.csv: 19 rows" in analysis.check(tmp_path / "study")


def test_what_a_census_does_not_settle_is_asked_and_blocks_a_run(tmp_path):
    asked, text = draft(tmp_path, p=CENSUS, notes=pd.DataFrame({"a": [1], "b": [2]}))
    assert asked == ["issue_age", "claim", "end"]
    assert "Lapsed (1)" in text and "2023-01-31" in text and "Not placed: ../notes.csv" in text
    assert "claim needs an answer" in refusal(analysis.check, tmp_path / "study")
    assert "p.csv: 3 rows" in answer(tmp_path, issue_age="Age", claim="Lapsed", end="2023-12-31")


def test_two_amounts_repeated_ids_and_two_readings_of_a_date_are_never_guessed(tmp_path):
    claims = CLAIMS.assign(BILLED_AMT=20, ClaimNumber=CLAIMS.index // 4 * 2 + CLAIMS.index % 2)
    claims = claims.rename(columns={"ALLOWED_AMT": "PAID_AMT"})
    claims["Date of Service"] = MONTHS.strftime("03/%m/%Y")
    asked, text = draft(tmp_path, e=claims, m=PEOPLE)
    assert asked == ["year", "allowed", "date_format", "line_amounts"]
    assert "It may be: PAID_AMT, BILLED_AMT" in text
    answers = {"year": 2023, "allowed": "PAID_AMT", "date_format": "day-first", "line_amounts": "once"}
    assert "e.csv: 28 rows" in answer(tmp_path, **answers)


BOOK = pd.DataFrame(
    {"Policy No": range(60), "Issue Date": pd.date_range("2015-01-13", periods=60, freq="17D")}
)
BOOK["Status"] = ["Active", "Lapsed", "Death"] * 20
EXITS = (BOOK["Issue Date"] + pd.to_timedelta(40 + 11 * BOOK.index, "D")).mask(BOOK["Status"] == "Active")
EXPIRIES = BOOK["Issue Date"] + pd.DateOffset(years=10)
UNPRICED = CLAIMS.drop(columns="ALLOWED_AMT")
DOUBTFUL = {
    "an excess": (
        UNPRICED.assign(**{"Excess Amount": 5, "Settled": 80, "Invoiced": 85}),
        "allowed",
        "Settled",
    ),
    "a billed amount": (UNPRICED.assign(BILLED_AMT=250, PLAN_PAY=100), "allowed", "PLAN_PAY"),
    "allowed as a flag": (UNPRICED.assign(Allowed=1, Cost=99), "allowed", "Cost"),
    "a visit's number": (
        CLAIMS.rename(columns={"ClaimNumber": "Ref"}).assign(VisitNo=1),
        "encounter_id",
        "Ref",
    ),
    "two ids of a member": (CLAIMS.assign(PatientID=CLAIMS.index), "member_id", "PatientID"),
    "a term": (BOOK.assign(**{"Policy Duration Years": 20, "Off Date": EXITS}), "exit_date", "Off Date"),
    "a term and no date": (BOOK.assign(Duration=20), "exit_duration", "Duration"),
    "an expiry": (BOOK.assign(TERM_DT=EXPIRIES, STATUS_DT=EXITS), "exit_date", "STATUS_DT"),
    "an expiry alone": (BOOK.assign(Status=["A", "L"] * 30, TERM_DT=EXPIRIES), "exit_date", "TERM_DT"),
    "no date for deaths": (
        BOOK.assign(EXIT_DT=EXITS.mask(BOOK["Status"] == "Death")),
        "exit_date",
        "EXIT_DT",
    ),
    "a renewal": (
        BOOK.rename(columns={"Issue Date": "Orig"}).assign(EFF_DT=BOOK["Issue Date"], ExitDate=EXITS),
        "issue_date",
        "Orig",
    ),
    "a status and a reason": (BOOK.assign(ExitDate=EXITS, TermReason="x"), "status", "TermReason"),
    "an end of cover": (
        PEOPLE.assign(EFF_DT="2020-01-31", DISENROLL_DT="2024-05-31"),
        "enrolment_end",
        "DISEN",
    ),
    "allowed under paid": (CLAIMS.assign(PAID_AMT=80), "allowed", "PAID_AMT"),
    "a kind of transaction": (CLAIMS.assign(svc_type="Original"), "service_category", "svc_type"),
    "a count of a life's policies": (BOOK.assign(ExitDate=EXITS, PolicyCount=2), "count", "PolicyCount"),
    "a maturity": (
        BOOK.assign(Status="A", TERM_DT=BOOK["Issue Date"] + pd.to_timedelta(BOOK.index + 7000, "D")),
        "exit_date",
        "TERM_DT",
    ),
    "a premium": (BOOK.assign(ExitDate=EXITS, Amount=30, Cover=9000), "amount", "Cover"),
    "one birthday": (BOOK.assign(ExitDate=EXITS, DOB="1900-01-01"), "birth_date", "DOB"),
    "a planned end": (
        PEOPLE.assign(CoverStart="2020-01-31", CoverEnd="2025-12-31", Left=["2024-05-31", None, None]),
        "enrolment_end",
        "Left",
    ),
    "a family's id": (PEOPLE.assign(**{"Patient ID": 1, "DOB": MONTHS[:3]}), "member_id", "Patient ID"),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_a_column_whose_values_do_not_bear_its_name_out_is_asked_for(tmp_path, kind):
    extract, ours, option = DOUBTFUL[kind]
    asked, text = draft(tmp_path, e=extract)
    assert ours in asked and option in text[: text.index(f"{ours}: ???")].rpartition("Which column")[2]


@pytest.mark.parametrize(
    ("name", "asked"), [("EXIT_DT", ["claim"]), ("TERM_DT", ["exit_date", "claim", "end"])]
)
def test_where_every_policy_has_ended_only_the_name_tells_an_exit_from_an_expiry(tmp_path, name, asked):
    book = BOOK.assign(Status=["Matured", "Lapsed"] * 30, **{name: EXITS.fillna(EXPIRIES)})
    assert draft(tmp_path, p=book)[0] == asked


def test_the_dates_and_amounts_that_are_left_over_are_listed(tmp_path):
    asked, text = draft(tmp_path, p=BOOK.assign(ExitDate=EXITS, Expiry=EXPIRIES, Premium=12.5))
    assert asked == ["claim", "end"]
    assert "Unused dates: Expiry." in text and "Unused amounts: Premium." in text


def test_each_sheet_of_a_workbook_is_placed(tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        CLAIMS.to_excel(book, sheet_name="Claims", index=False)
        PEOPLE.to_excel(book, sheet_name="People", index=False)
    assert analysis.init(tmp_path, from_files=tmp_path / "all.xlsx") == []
    assert "all.xlsx, sheet People: 3 rows" in analysis.check(tmp_path)


@pytest.mark.parametrize("given", ["extracts", "extracts/*"])
def test_a_folder_of_several_inputs_is_sorted_out(tmp_path, given):
    census = CENSUS.set_axis(["POLNO", "STAT", "ISSDT", "TRMDT", "ISSAGE"], axis=1)
    grid = pd.DataFrame({"Issue age": [40], "1": 0.01, "2": 0.02})
    CLAIMS.to_parquet(tmp_path / "claims", partition_cols=["svc_type"])
    (tmp_path / "extracts").mkdir()
    (tmp_path / "claims").rename(tmp_path / "extracts" / "claims.parquet")
    for name, table in {"a": PEOPLE, "b": census, "c": grid}.items():
        table.to_csv(tmp_path / "extracts" / f"{name}.csv", index=False)
    analysis.init(tmp_path, from_files=[tmp_path / given])
    text = (tmp_path / "study.yml").read_text()
    placed = dict(re.findall(r"(\w+):\n +path: extracts/(.+)", text))
    assert placed == {
        "encounters": "claims.parquet",
        "members": "a.csv",
        "policies": "b.csv",
        "basis": "c.csv",
    }
    assert re.findall(r"(\w+): \?", text) == ["claim", "end"]


def test_a_missing_extract_is_named_and_nothing_is_written(tmp_path):
    assert "e.csv: no such file" in refusal(analysis.init, tmp_path, from_files=[tmp_path / "e.csv"])
    assert not any(tmp_path.iterdir())


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    """Whether an editor accepts some YAML, in which it takes dates for text."""
    folder = tmp_path_factory.mktemp("study")
    analysis.init(folder)
    name = re.match(r"# yaml-language-server: \$schema=(.+)", (folder / "study.yml").read_text())[1]
    schema = json.loads((folder / name).read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    checker = jsonschema.Draft202012Validator(schema)
    return lambda text: checker.is_valid(json.loads(json.dumps(yaml.safe_load(text), default=str)))


def in_full(template):
    """The template with every setting switched on."""
    return re.sub(r"(?m)^( *)# (?=[a-z_]+:( |$))", r"\1", template)


@pytest.mark.parametrize(
    "text",
    [
        *(path.read_text("utf-8") for path in [ROOT / "study.yml", *(ROOT / "docs/examples").iterdir()]),
        in_full(TEMPLATE.read_text("utf-8")),
        "title: 2024\nbinning: {policies: [a.csv, {path: b.csv}], claim: [No, 11], factors: Duration}",
        "binning: {policies: a, claim: a, weights: Equal, by: [a, {b: [1, 2]}], bins: , leave_out: 2020}",
        "archetypes: {year: 2023-07-01, k: auto, encounters: {path: a, where: {b: 1}}, members: b}",
    ],
    ids=lambda text: text[:20],
)
def test_an_editor_accepts_what_a_run_accepts(tmp_path, editor, text):
    (tmp_path / "study.yml").write_text(text, "utf-8")
    assert load_study(tmp_path).reports
    assert editor(text)


@pytest.mark.parametrize(
    "settings",
    [
        "policies: a",
        "policies: a, claim: '???'",
        "policies: a, claim: a, bin: 3",
        "policies: a, claim: a, bins: many",
        "policies: a, claim: a, factors: [height]",
        "policies: a, claim: a, end: soon",
        "policies: {path: a, on_invalid: skip}, claim: a",
        "policies: {frame: a}, claim: a",
    ],
)
def test_an_editor_marks_a_mistake(editor, settings):
    assert not editor(f"binning: {{{settings}}}")
