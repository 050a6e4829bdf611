"""Real local Spark gives what the default engine gives."""

import pandas as pd
import pytest

import analysis
from analysis.inputs.encounters import spark
from analysis.simulate.health import simulate_health
from tests.helpers import HEALTH, archetypes_of, refusal, write_study

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def untidy():
    """Lines, a reversal, an unknown member, a blank category, other spellings and local times."""
    encounters, members, _ = simulate_health(600, seed=9)
    encounters = encounters.astype({"service_category": "str"})
    extras = [
        encounters[:50].assign(allowed=1.25),
        encounters[50:60].assign(allowed=-encounters["allowed"][50:60]),
        encounters[:1].assign(encounter_id="stranger", member_id="nobody"),
        encounters[:1].assign(encounter_id="blank", service_category=None),
        encounters[:1].assign(encounter_id="shouted", service_category=" LAB"),
    ]
    encounters = pd.concat([encounters, *extras], ignore_index=True)
    late = (encounters["service_date"] + pd.Timedelta(hours=23)).dt.tz_localize("America/Chicago")
    return encounters.assign(service_date=late), members


def test_parquet_on_spark_gives_the_same_results(tmp_path, untidy):
    source = {"path": "encounters.parquet", "line_amounts": "sum", "on_invalid": "exclude"}
    local, remote = (
        archetypes_of(tmp_path / engine, *untidy, encounters=source, engine=engine)
        for engine in ("duckdb", "spark")
    )
    # Spark has no row numbers.
    assert {name for name, _ in local.record["results"].items() ^ remote.record["results"].items()} == {
        "excluded.csv"
    }
    assert remote.results.excluded["value"].tolist() == ["nobody", ""]


def test_a_table_is_read_validated_and_watched_for_changes(tmp_path, untidy):
    encounters, members = untidy[0].drop_duplicates("encounter_id")[:-3], untidy[1]
    encounters = encounters.assign(service_date=encounters["service_date"].dt.strftime("%d/%m/%Y")).rename(
        columns={"allowed": "paid `$`"}
    )
    source = {"columns": {"allowed": "paid `$`"}}
    local = archetypes_of(
        tmp_path / "local", encounters, members, encounters=source | {"path": "encounters.parquet"}
    )
    folder = write_study(
        tmp_path,
        {"archetypes": HEALTH | {"encounters": source | {"table": "claims"}, "engine": "spark"}},
        {"members.csv": members},
    )
    spark.session().createDataFrame(encounters).createOrReplaceTempView("claims")
    assert analysis.archetype_report(folder).record["results"] == local.record["results"]
    assert analysis.analyse(folder) == []
    spark.session().createDataFrame(
        encounters.assign(member_id=encounters["member_id"].mask(encounters.index == 0, "nobody"))
    ).createOrReplaceTempView("claims")
    assert "'nobody'" in refusal(analysis.analyse, folder)
