"""What a published site gives away, and which editions are held back."""

import hashlib
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.simulate.health import simulate_health
from analysis.site.history import HISTORY, people_apart, sketch_of
from analysis.store.hashing import files_in, hash_folder
from tests.helpers import HEALTH, ROOT, experience_of, refusal, riskreport, write_study
from tests.sites import (
    SECRET,
    copy_of_rendered,
    edit_settings,
    lapse,
    manifest_of,
    short_study,
    skip_the_pages,
    text_of,
)


@pytest.fixture
def study(tmp_path_factory):
    return copy_of_rendered(tmp_path_factory)


@pytest.fixture
def night(study, tmp_path, monkeypatch):
    """Runs the nightly job. The first edition is out already."""
    skip_the_pages(monkeypatch)

    def run(**options):
        analysis.render(study)
        return analysis.publish(study, to=tmp_path / "site", **options)

    assert run()
    return run


def changes(site):
    return " ".join(json.loads((site / "editions.json").read_text())["editions"][-1]["changes"])


def test_no_hash_on_the_site_can_confirm_a_guess_at_a_result_or_an_input(study):
    everything = " ".join(map(text_of, files_in(study / "_site").values()))
    private = [*files_in(study / "_results").values(), study / "policies.csv", study / "study.yml"]
    assert len(private) > 20
    for path in private:
        assert hashlib.sha256(path.read_bytes()).hexdigest()[:12] not in everything, path
    assert "results" not in manifest_of(study / "_site")


def test_the_site_shows_that_there_is_a_filter_but_not_whom_it_names(study, night, tmp_path):
    source = manifest_of(study / "_site")["settings"]["binning"]["policies"][0]
    assert source["where_not"] == {"holder": "(withheld)"}
    edit_settings(study, lambda s: s["binning"]["policies"]["where_not"].update(channel="Direct"))
    assert night()
    assert "the part of it that is used, changed" in changes(tmp_path / "site")
    for path in files_in(tmp_path / "site").values():
        assert not re.search(f"{SECRET}|Direct", text_of(path)), path


def test_exact_counts_are_nowhere_on_the_site_nor_in_its_list_of_changes(study, night, tmp_path):
    before = analysis.binning_report(study).results.summary["claims"]
    lapse(study, 11 + ((before + 11) % 5 == 0))
    assert night()
    after = analysis.binning_report(study).results.summary["claims"]
    said = changes(tmp_path / "site")
    assert f"Claims went from {round(before / 5) * 5} to {round(after / 5) * 5}." in said
    assert str(after) not in said
    for name in ("manifest.json", "reports/binning.html", "reports/binning.pdf"):
        words = text_of(min((tmp_path / "site/editions").iterdir(), key=lambda p: p.stat().st_mtime) / name)
        assert not re.search(r"(?<![\w.])1,?00[34]\b", words), name


def test_a_drift_of_one_person_a_night_waits_until_enough_have_changed(study, night, tmp_path):
    before = hash_folder(tmp_path / "site")
    lapse(study, 1)
    assert night() is None
    run = riskreport("publish", study, "--to", tmp_path / "site")
    assert run.returncode == 0 and "held back" in run.stdout and "fewer than 11 people" in run.stdout
    lapse(study, 9)
    assert night() is None
    assert hash_folder(tmp_path / "site") == before
    lapse(study, 1)
    assert night()
    lapse(study, 1)
    assert night() is None
    assert night(allow_small_change=True)
    edit_settings(study, lambda settings: settings.update(title="The same data"))
    assert night()


def test_data_that_comes_back_near_an_older_edition_is_held_back_on_any_site(study, night, tmp_path):
    first = (study / "policies.csv").read_bytes()
    lapse(study, 40)
    assert night()
    (study / "policies.csv").write_bytes(first)
    lapse(study, 2)
    assert night() is None
    assert analysis.publish(study, to=tmp_path / "another") is None


def test_a_filter_that_drops_one_more_person_is_held_back(study, night):
    edit_settings(study, lambda s: s["binning"]["policies"]["where_not"].update(policy_id="P0000007"))
    assert night() is None


def test_new_ids_a_new_order_and_new_settings_do_not_hide_one_new_claim(study, night):
    policies = pd.read_csv(study / "policies.csv", dtype=str)[::-1]
    policies.assign(policy_id="X" + policies["policy_id"]).to_csv(study / "policies.csv", index=False)
    edit_settings(study, lambda settings: settings["binning"].update(by="channel", bins=3))
    lapse(study, 1)
    assert night() is None


def test_one_members_new_claims_are_held_back_however_many(tmp_path, monkeypatch):
    skip_the_pages(monkeypatch)
    encounters, members, _ = simulate_health(300, seed=3)
    files = {"encounters.parquet": encounters, "members.csv": members}
    study = write_study(tmp_path / "study", {"archetypes": HEALTH | {"k": 2}}, files)
    analysis.render(study)
    assert analysis.publish(study, to=tmp_path / "site")
    more = encounters[:30].assign(member_id=members["member_id"][0], encounter_id=lambda e: -1 - e.index)
    both = pd.concat([encounters, more]).astype({"encounter_id": str, "member_id": str})
    both.to_parquet(study / "encounters.parquet")
    analysis.render(study)
    assert analysis.publish(study, to=tmp_path / "site") is None


def test_moving_the_end_by_a_night_changes_only_the_policy_that_left(tmp_path):
    rows = "".join(f"P{day},2020-01-{day:02},,In force\n" for day in range(1, 29))
    rows = f"policy_id,issue_date,exit_date,status\n{rows}A,2020-02-01,2022-05-01,Lapsed\n"
    nights = {"2024-06-29": "B,2020-03-01,,In force", "2024-06-30": "B,2020-03-01,2024-06-30,Lapsed"}
    sketches = [
        sketch_of(experience_of(tmp_path, rows + row, end=end).people()) for end, row in nights.items()
    ]
    assert people_apart(*sketches) == [1, 1]


def test_a_study_that_has_lost_its_memory_holds_back_unless_the_counts_show_enough_change(study, night):
    shutil.rmtree(study / HISTORY)
    lapse(study, 1)
    assert night() is None
    lapse(study, 30)
    assert night()


def test_min_cell_0_holds_nothing_back(tmp_path, monkeypatch):
    skip_the_pages(monkeypatch)
    study = short_study(tmp_path / "study", 300, min_cell=0)
    for _ in range(2):
        lapse(study, 1)
        analysis.render(study)
        assert analysis.publish(study, to=tmp_path / "site")


@pytest.mark.parametrize("size", [300, 20_000, 1_000_000])
def test_the_sketch_counts_the_people_who_differ(size):
    people = pd.DataFrame({"cost": np.random.default_rng(size).integers(0, 500, size).astype(float)})
    changed = people.assign(cost=people["cost"].mask(people.index < 7, 1000 + people.index.to_numpy()))
    whole = sketch_of([people])
    others = [people[::-1], people[1:], people[10:], changed]
    assert [people_apart(whole, sketch_of([other])) for other in others] == [[0], [1], [10], [7]]
    assert people_apart(whole, sketch_of([people + 0.5]))[0] > size / 2


def test_a_changed_setting_is_described_in_a_readers_words(study, night, tmp_path):
    edit_settings(study, lambda settings: settings["binning"].pop("bins"))
    (study / "notes.md").write_text("Second thoughts.")
    assert night()
    said = changes(tmp_path / "site")
    assert "The number of bins is now chosen from the data; it was 4. The commentary changed." in said
    assert "None" not in said


def test_publish_leaves_what_it_did_not_write(study, tmp_path):
    for name in ("index.html", "latest/tables.xlsx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("theirs")
        assert "not written by riskreport" in refusal(analysis.publish, study, to=tmp_path)
        assert (tmp_path / name).read_text() == "theirs"
        (tmp_path / name).unlink()
    for place in (study, study.parent, study / "_results/exact"):
        assert "folder of its own" in refusal(analysis.publish, study, to=place)


def test_stray_files_neither_block_an_edition_nor_go_into_it(study, tmp_path):
    rendered = hash_folder(study / "_site")
    for name in (".DS_Store", "reports/Thumbs.db", "~$tables.xlsx", "members.csv"):
        (study / "_site" / name).write_text("stray")
    (study / "reports/.DS_Store").write_text("stray")
    edition = analysis.publish(study, to=tmp_path)
    assert {path.relative_to(edition).as_posix() for path in edition.rglob("*") if path.is_file()} == set(
        rendered
    )


def test_a_stale_site_is_refused(study, tmp_path):
    (study / "notes.md").write_text("Second thoughts.")
    assert "the commentary or the logo changed" in refusal(analysis.publish, study, to=tmp_path)
    lapse(study, 20)
    assert "input policies.csv changed" in refusal(analysis.publish, study, to=tmp_path)


def test_an_edition_that_is_taken_down_leaves_the_index_with_its_figures(study, night, tmp_path):
    first = next((tmp_path / "site/editions").iterdir())
    lapse(study, 40)
    night()
    assert "Claims went from" in text_of(tmp_path / "site/index.html")
    shutil.rmtree(first)
    night()
    index = text_of(tmp_path / "site/index.html")
    assert first.name not in index and "went from" not in index and "was taken down" in index


def test_an_edition_of_format_1_stays_listed_and_unaltered_and_is_not_quoted(tmp_path, monkeypatch):
    skip_the_pages(monkeypatch)
    study = shutil.copytree(ROOT / "tests/format1", tmp_path / "study")
    site = shutil.move(study / "published", tmp_path / "site")
    old = next((site / "editions").iterdir())
    before = hash_folder(old)
    analysis.render(study)
    assert analysis.publish(study, to=site)
    index = text_of(site / "index.html")
    assert hash_folder(old) == before and f"{old.name}, superseded" in index and "913,778" not in index
