"""No small count is shown, and none can be worked out from the totals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import analysis
from analysis.report.disclosure import withhold
from analysis.report.table import WITHHELD
from analysis.simulate.health import simulate_health
from analysis.simulate.policies import simulate_policies
from tests.helpers import HEALTH, LAPSES, write_study


def test_one_small_cell_takes_the_next_smallest_with_it():
    assert withhold([500, 3, 40, 0], 11).tolist() == [False, True, True, False]
    assert withhold([500, 3, 4, 40], 11).tolist() == [False, True, True, True]
    assert not withhold([500, 11, 0], 11).any()


@given(arrays(int, st.tuples(st.integers(2, 5), st.integers(2, 5)), elements=st.integers(0, 40)))
def test_no_withheld_cell_follows_from_row_and_column_totals(counts):
    hidden = withhold(counts, 11)
    assert hidden[(counts > 0) & (counts < 11)].all()
    rows, columns = np.nonzero(hidden)
    totals = np.vstack([np.eye(5)[rows].T, np.eye(5)[columns].T])
    for cell in np.eye(len(rows)):
        assert np.linalg.matrix_rank(np.vstack([totals, cell])) > np.linalg.matrix_rank(totals)


COUNTS = ("Members", "Claims", "Actual", "Rows", "Members who move")


@pytest.mark.parametrize(
    ("members", "k", "policies", "factors"),
    [
        (14, 2, 45, ["calendar"]),
        (60, 7, 150, ["age", "duration", "calendar"]),
        (300, 12, 500, ["age", "calendar"]),
    ],
)
def test_every_part_of_a_thin_study_is_made_and_shows_no_small_count(
    tmp_path, monkeypatch, members, k, policies, factors
):
    encounters, people, truth = simulate_health(members, seed=members)
    people["death_date"] = np.where(people.index < 3, "2025-02-01", None)
    files = {
        "encounters.parquet": encounters,
        "members.csv": people,
        "truth.csv": truth,
        "policies.csv": simulate_policies(policies, policies),
        "basis.csv": pd.DataFrame({"age": [30, 40, 70], "q": 0.1}),
    }
    binning = LAPSES | {"factors": factors, "bins": 9, "by": ["channel", "amount"], "basis": "basis.csv"}
    write_study(tmp_path, {"archetypes": HEALTH | {"k": k, "truth": "truth.csv"}, "binning": binning}, files)
    monkeypatch.chdir(tmp_path)
    for report in (analysis.archetype_report(), analysis.binning_report()):
        columns = [
            column
            for table in report.tables().values()
            if table.title != "Inputs"
            for column in table.columns
        ]
        counts = [
            v
            for column in columns
            if column.label in (*COUNTS, *getattr(report.view, "names", []))
            for v, kind in column.cells()
            if kind == "whole"
        ]
        assert WITHHELD in counts
        assert not [value for value in counts if isinstance(value, int) and 0 < value < 11]
        text = " ".join(report.finding(name) for name in report.part_names("text"))
        assert not {"nan", "None", "inf", "False"} & set(
            text.replace(".", " ").replace(",", " ").replace("%", " ").split()
        )
        drawn = [report.show(f"fig-{name}").text for name in report.part_names("fig")]
        assert any(drawn)
