"""Small studies for the tests."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import yaml

import analysis
from analysis.bins import choice, tuning
from analysis.files import plain
from analysis.inputs.encounters.book import read_book
from analysis.inputs.policies.experience import read_experience
from analysis.inputs.study import load_study
from analysis.simulate.health import simulate_health
from analysis.simulate.policies import simulate_policies

ROOT = Path(__file__).resolve().parents[1]
COMMAND = str(Path(sys.executable).with_name("riskreport"))
HEADER = "encounter_id,member_id,service_date,service_category,allowed\n"
HEALTH = {"year": 2024, "encounters": "encounters.parquet", "members": "members.csv"}
LAPSES = {"policies": "policies.csv", "claim": "Lapsed"}


def write_study(folder, settings, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.yml").write_text(yaml.safe_dump(settings, sort_keys=False), "utf-8")
    for name, content in (files or {}).items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        if not isinstance(content, pd.DataFrame):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".parquet":
            content.to_parquet(path, index=False)
        elif path.suffix == ".xlsx":
            content.to_excel(path, index=False)
        else:
            content.to_csv(path, index=False)
    return folder


def book_of(folder, encounters, members="member_id\nA\nB\n", name="e.csv", **source):
    settings = {"year": 2024, "encounters": {"path": name} | source, "members": "m.csv"}
    write_study(folder, {"archetypes": settings}, {name: encounters, "m.csv": members})
    return read_book(folder, load_study(folder).archetypes)


def experience_of(folder, policies, source=None, **settings):
    section = {"policies": {"path": "p.csv"} | (source or {}), "claim": "Lapsed", "factors": ["duration"]}
    write_study(folder, {"binning": section | settings}, {"p.csv": policies})
    return read_experience(folder, load_study(folder).binning)


def archetypes_of(folder, encounters, members, /, **settings):
    files = {"encounters.parquet": encounters, "members.csv": members}
    return analysis.archetype_report(write_study(folder, {"archetypes": HEALTH | settings}, files))


def binning_of(folder, policies, files=None, **settings):
    files = {"policies.csv": policies} | (files or {})
    return analysis.binning_report(write_study(folder, {"binning": LAPSES | settings}, files))


def small_study(folder, **settings):
    encounters, members, _ = simulate_health(400, seed=3)
    files = {
        "encounters.parquet": encounters,
        "members.csv": members,
        "policies.csv": simulate_policies(600, 3),
    }
    return write_study(
        folder, {"archetypes": HEALTH | {"k": 3}, "binning": LAPSES | {"bins": 4}} | settings, files
    )


@contextmanager
def few_bins():
    """Choosing and comparing bins is half of a fit. The graduation and the review do not depend on it."""
    with (
        mock.patch.multiple(tuning, MOST_BINS=2, FOLDS=2, SAMPLED_CLAIMS=1000, SAMPLED_OTHERS=1000),
        mock.patch.object(choice, "FOLDS", 2),
    ):
        yield


def refusal(call, *arguments, **options):
    with pytest.raises(analysis.StudyError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def riskreport(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def as_on_a_terminal():
    """A background job, such as CI, hands its children an ignored Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def assert_same_results(first, second):
    assert first.tables.keys() == second.tables.keys()
    for name, table in first.tables.items():
        assert len(table) == len(second.tables[name]), name
        if len(table):
            ours, theirs = (
                each.astype(object).where(each.notna(), None) for each in (table, second.tables[name])
            )
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True, obj=name)
    assert plain(first.summary) == plain(second.summary)
    assert plain(first.model) == plain(second.model)
