"""Real local Spark gives what the default engine gives."""

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.inputs.encounters.spark import session
from analysis.simulate.health import simulate_health
from tests.claims import adjusted_book, fates, read, rows
from tests.helpers import HEALTH, archetypes_of, refusal, write_study

pytestmark = pytest.mark.spark


def as_table(frame, name="claims"):
    session().createDataFrame(frame).createOrReplaceTempView(name)
    return {"table": name}


def assert_same(local, remote):
    for ours, theirs in zip(*([*book.earlier, book.this_year, book.next_year] for book in (local, remote))):
        pd.testing.assert_frame_equal(ours.largest, theirs.largest)
        np.testing.assert_equal(
            *(vars(y) | {"daily": y.daily.to_numpy(), "largest": 0} for y in (ours, theirs))
        )
    pd.testing.assert_frame_equal(local.payments, remote.payments)
    assert (local.categories, local.last_day, fates(local)) == (
        remote.categories,
        remote.last_day,
        fates(remote),
    )


@pytest.mark.parametrize("form", ["parquet", "table"])
def test_adjusted_claims_give_the_same_book(tmp_path, monkeypatch, form):
    monkeypatch.setattr("analysis.inputs.encounters.spark._STRETCH", 7)
    _, lines, members = adjusted_book(1500, seed=2)
    untidy = [
        lines[:1].assign(
            encounter_id="stranger", member_id="nobody", service_date=pd.Timestamp("2025-05-01")
        ),
        lines[:1].assign(encounter_id="blank", service_category=None),
        lines[:1].assign(encounter_id="shouted", service_category=" LAB"),
        lines[5:9].assign(allowed=None),
    ]
    lines = pd.concat([lines, *untidy]).astype({"allowed": float}).sample(frac=1, random_state=0)
    lines = lines.assign(allowed=lines["allowed"].abs(), void=(lines["allowed"] < 0).astype(int))
    lines.to_parquet(tmp_path / "lines.parquet", index=False)
    file = {"path": str(tmp_path / "lines.parquet")}
    reading = {"line_amounts": "sum", "on_invalid": "exclude", "negate": {"void": 1}}
    local = read(file | reading, members, year=2025)
    remote = read(
        (file if form == "parquet" else as_table(lines)) | reading, members, year=2025, engine="spark"
    )
    assert_same(local, remote)
    assert len(local.earlier) == 1 and {"Reversed in full", "Replaced by a later version"} < set(
        fates(remote)
    )
    excluded = [book.ledgers["encounters"].excluded_rows() for book in (local, remote)]
    assert (
        excluded[0].equals(excluded[1]) if form == "parquet" else set(excluded[1]["value"]) == {"nobody", ""}
    )


def test_midnight_in_paris_is_the_same_day_on_both_engines(tmp_path):
    midnight = pd.Timestamp("2024-01-01", tz="Europe/Paris")
    table = as_table(rows(10, service_date=midnight), "paris")
    session().table("paris").write.parquet(str(tmp_path / "paris"))
    folder = {"path": str(tmp_path / "paris")}
    session().conf.set("spark.sql.session.timeZone", "America/Chicago")
    try:
        for source, engine in ((folder, "local"), (folder, "spark"), (table, "spark")):
            assert "time_zone" in refusal(read, source, engine=engine)
            book = read(source | {"time_zone": "Europe/Paris"}, engine=engine)
            assert book.this_year.daily["2024-01-01"] == 1
    finally:
        session().conf.set("spark.sql.session.timeZone", "UTC")


def test_a_date_format_is_not_settled_by_one_row():
    paid = [
        {"encounter_id": str(n), "allowed": 1, "paid_date": day} for n, day in enumerate([None, 20240301.0])
    ]
    book = read(as_table(rows(*paid), "numbers"), engine="spark")
    assert str(book.paid_through) == "2024-03-01"


def test_spark_s_errors_come_in_a_line():
    as_table(rows(10), "fine")
    broken = session().table("fine").selectExpr("* except (allowed)", "allowed / (allowed - 10) as allowed")
    broken.createOrReplaceTempView("broken")
    for name, words in (
        ("broken", "DIVIDE_BY_ZERO"),
        ("absent", "no table absent"),
        ("a b;", "could not open"),
    ):
        message = refusal(read, {"table": name}, engine="spark")
        assert words in message and "\n" not in message


def test_a_table_is_read_validated_and_watched_for_changes(tmp_path):
    encounters, members, _ = simulate_health(600, seed=9)
    encounters = encounters.astype({"service_category": "str"}).rename(columns={"allowed": "paid `$`"})
    encounters["service_date"] = encounters["service_date"].dt.strftime("%d/%m/%Y")
    source = {"columns": {"allowed": "paid `$`"}}
    local = archetypes_of(
        tmp_path / "local", encounters, members, encounters=source | {"path": "encounters.parquet"}
    )
    settings = HEALTH | {"encounters": source | as_table(encounters), "engine": "spark"}
    folder = write_study(tmp_path, {"archetypes": settings}, {"members.csv": members})
    assert analysis.archetype_report(folder).record["results"] == local.record["results"]
    assert analysis.analyse(folder) == []
    as_table(encounters.assign(member_id=encounters["member_id"].mask(encounters.index == 0, "nobody")))
    assert "'nobody'" in refusal(analysis.analyse, folder)
