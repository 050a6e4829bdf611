"""Each line says what became of its rows, and none gives away one person's."""

import pandas as pd
import pytest

from analysis.exhibits.disclosure import disclose_table
from analysis.inputs.encounters.lines import FURTHER_LINES, REPEATED_TOTALS
from analysis.inputs.ledger import UNITS
from analysis.results import reconciliation_of
from schemas.roles import Uncapped
from tests.claims import fates, read, rows, steady
from tests.helpers import experience_of

MEMBERS = pd.DataFrame({"member_id": [f"M{n}" for n in range(40)]})
CLAIMS = steady(members=MEMBERS["member_id"], each_day=2)
TABLE = reconciliation_of(Uncapped("Allowed"))


def shown(book):
    return disclose_table(book.ledgers["encounters"].reconciliation(UNITS), TABLE, 11).set_index("line")


@pytest.mark.parametrize(
    ("source", "members"),
    [
        ({"where_not": {"member_id": "M7"}}, MEMBERS),
        ({"on_invalid": "exclude"}, MEMBERS.drop(7)),
        ({}, {"frame": MEMBERS, "where_not": {"member_id": "M7"}}),
    ],
    ids=["not selected", "excluded", "out of scope"],
)
def test_one_persons_many_rows_are_withheld_and_so_is_the_total(source, members):
    book = read({"frame": CLAIMS} | source, members)
    exact, lines = book.ledgers["encounters"].reconciliation(UNITS), shown(book)
    assert exact[["rows", "people"]].to_numpy().tolist() == [[732, 40], [19, 1], [0, 0], [713, 39]]
    assert lines["rows"].dropna().to_dict() == {"Outside the period": 0, "Used": 715}
    assert lines["quantity"].isna().all()


def test_lines_of_many_people_are_shown():
    lines = shown(read({"frame": CLAIMS, "where_not": {"member_id": ["M1*", "M2*"]}}, MEMBERS))
    assert lines["rows"].tolist() == [730, 400, 0, 330]


def test_rows_that_another_entry_takes_do_not_hide_one_person():
    source = {"frame": CLAIMS, "where_not": {"member_id": "M7"}}
    entries = [source | {"where": {"service_category": name}} for name in ("Ward", "Lab")]
    lines = read(entries, MEMBERS).ledgers["encounters"].reconciliation(UNITS)
    assert lines[["rows", "people"]].to_numpy()[1].tolist() == [19, 1]


def test_a_policys_snapshots_are_one_person(tmp_path):
    text = "policy_id,status,exit_duration,snapshot_date\n" + "".join(
        f"{policy},{status},{years},202{years}-12-31\n"
        for policy, status, years in [(1, "Active", 1), (1, "Active", 2), (1, "Lapsed", 3), (2, "Active", 3)]
    )
    lines = experience_of(tmp_path, text).ledgers["policies"].reconciliation(1)
    assert lines[["rows", "people"]].to_numpy().tolist() == [[4, 2], [2, 1], [0, 0], [2, 2]]


@pytest.mark.parametrize(
    ("rule", "line", "money"), [("sum", FURTHER_LINES, 0), ("once", REPEATED_TOTALS, 60)]
)
def test_further_lines_say_whether_their_money_counts(rule, line, money):
    assert fates(read(rows(30, 30, 30), line_amounts=rule)) == {
        "Read": (3, 90),
        line: (2, money),
        "Used": (1, 90 - money),
    }
