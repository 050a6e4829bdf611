"""What a published site gives away, and which editions are held back."""

import hashlib
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.files import files_in, hash_folder
from analysis.inputs.study import load_study
from analysis.progress import showing
from analysis.simulate.health import simulate_health
from analysis.simulate.policies import simulate_policies
from analysis.site.history import HISTORY, people_apart, published_record, sketch_of, sketches_of, too_close
from analysis.site.publish import describe_changes
from analysis.store.refresh import model_of
from tests.formats import earlier_site, earlier_study
from tests.helpers import book_of, experience_of, refusal
from tests.sites import (
    SECRET,
    copy_of_rendered,
    copy_of_stubbed,
    edit_manifest,
    edit_settings,
    edit_text,
    lapse,
    manifest_of,
    rehash,
    short_study,
    skip_the_pages,
    text_of,
)

BOOK = simulate_policies(300, 3)
IN_FORCE = BOOK.index[BOOK["status"] != "Lapsed"]


@pytest.fixture
def study(tmp_path_factory, monkeypatch):
    return copy_of_stubbed(tmp_path_factory, monkeypatch)


@pytest.fixture
def night(study, tmp_path):
    """Runs the nightly job. The first edition is out already."""

    def run(**options):
        analysis.render(study)
        return analysis.publish(study, to=tmp_path / "site", **options)

    assert run()
    return run


def changes(site):
    return " ".join(json.loads((site / "editions.json").read_text())["editions"][-1]["changes"])


def test_a_site_has_no_exact_count_filter_value_or_files_name_nor_a_hash_to_test_a_guess(tmp_path_factory):
    study = copy_of_rendered(tmp_path_factory)
    everything = " ".join(map(text_of, files_in(study / "_site").values()))
    private = [*files_in(study / "_results").values(), study / "policies.csv", study / "study.yml"]
    assert len(private) > 20
    for path in private:
        assert hashlib.sha256(path.read_bytes()).hexdigest()[:12] not in everything, path
    assert not re.search(f"{SECRET}|policies.csv|notes.md", everything)
    for name in ("manifest.json", "reports/binning.html", "reports/binning.pdf"):
        assert not re.search(r"(?<![\w.-])1,?00[34]\b", text_of(study / "_site" / name)), name
    source = manifest_of(study / "_site")["settings"]["binning"]["policies"][0]
    assert source["where_not"] == {"holder": "(withheld)"}


def test_the_list_of_changes_has_no_exact_count_nor_what_a_filter_names(study, night, tmp_path):
    before = analysis.binning_report(study).results.summary["claims"]
    edit_settings(study, lambda s: s["binning"]["policies"]["where_not"].update(channel="Direct"))
    assert night()
    after, said = analysis.binning_report(study).results.summary["claims"], changes(tmp_path / "site")
    assert before % 5 or after % 5
    assert f"Claims: was {round(before / 5) * 5}, now {round(after / 5) * 5}." in said
    assert "the part of it that is used, changed" in said
    assert not [path for path in files_in(tmp_path / "site").values() if "Direct" in text_of(path)]


def test_a_drift_of_a_few_people_waits_until_enough_have_changed_on_any_site(study, night, tmp_path, capsys):
    before, first = hash_folder(tmp_path / "site"), (study / "policies.csv").read_bytes()
    lapse(study, 10)
    with showing():
        assert night() is None
    assert "held back" in (said := capsys.readouterr().out) and "fewer than 11 people" in said
    assert hash_folder(tmp_path / "site") == before
    lapse(study, 10)
    assert night()
    (study / "policies.csv").write_bytes(first)
    lapse(study, 1)
    assert night() is None
    assert analysis.publish(study, to=tmp_path / "another") is None
    assert night(allow_small_change=True)
    edit_settings(study, lambda settings: settings.update(title="The same data"))
    assert night()


def policies_held_back(folder, before, after, source=None, **settings):
    """Who the two books differ in too few of, if anyone."""
    was = sketches_of("binning", experience_of(folder, before))
    now = sketches_of("binning", experience_of(folder, after, source, **settings))
    return (too_close(now, {"earlier": was}, 11) or [None])[-1]


def with_claims(policies, rows):
    return policies.assign(status=policies["status"].mask(policies.index.isin(rows), "Lapsed"))


def test_a_filter_that_drops_one_more_person_is_held_back(tmp_path):
    assert policies_held_back(tmp_path, BOOK, BOOK, {"where_not": {"policy_id": "P0000007"}}) == "people"


def test_new_ids_a_new_order_and_new_settings_do_not_hide_one_new_claim(tmp_path):
    after = with_claims(BOOK, IN_FORCE[:1])[::-1].assign(policy_id=lambda book: "X" + book["policy_id"])
    assert policies_held_back(tmp_path, BOOK, after, by="channel") == "people"


def test_twelve_new_policies_do_not_hide_one_new_claim(tmp_path):
    before = BOOK.drop(IN_FORCE[-12:])
    assert policies_held_back(tmp_path, before, BOOK) is None
    assert policies_held_back(tmp_path, before, with_claims(BOOK, IN_FORCE[:1])) == "claimants"
    assert policies_held_back(tmp_path, before, with_claims(BOOK, IN_FORCE[:11])) is None


def test_corrected_dates_of_other_claims_do_not_hide_the_size_of_a_new_one(tmp_path):
    after = with_claims(BOOK, IN_FORCE[:1])
    after.loc[after["status"] == "Lapsed", "exit_duration"] += 0.01
    assert policies_held_back(tmp_path, BOOK, after) == "claimants"


def test_one_life_with_twelve_policies_is_one_person(tmp_path):
    book = BOOK.assign(life_id=BOOK["policy_id"].mask(BOOK.index.isin(IN_FORCE[:12]), "One life"))
    assert policies_held_back(tmp_path, book, with_claims(book, IN_FORCE[:12])) == "people"
    assert policies_held_back(tmp_path, book.drop(IN_FORCE[:12]), book) == "people"


def test_moving_the_end_by_a_night_changes_only_the_policy_that_left(tmp_path):
    rows = "".join(f"P{day},2020-01-{day:02},,In force\n" for day in range(1, 29))
    rows = f"policy_id,issue_date,exit_date,status\n{rows}A,2020-02-01,2022-05-01,Lapsed\n"
    nights = {"2024-06-29": "B,2020-03-01,,In force", "2024-06-30": "B,2020-03-01,2024-06-30,Lapsed"}
    was, now = (
        sketches_of("binning", experience_of(tmp_path, rows + nights[end], end=end)) for end in nights
    )
    assert {people_apart(was[name], now[name]) for name in was} == {1}


def test_one_members_claims_are_hidden_neither_by_new_members_nor_by_another_years_claims(tmp_path):
    encounters, members, _ = simulate_health(300, seed=3)
    is_later = encounters["service_date"] >= "2025-12-01"
    hers = encounters[:30].assign(
        member_id=members["member_id"][0], encounter_id=lambda e: "X" + e["encounter_id"]
    )
    joined = pd.concat([members, pd.DataFrame({"member_id": list("ABCDEFGHIJKL")})])

    def sketched(claims, people):
        return sketches_of("archetypes", book_of(tmp_path, pd.concat(claims), people))

    earlier = {"first": sketched([encounters[~is_later]], members)}
    assert too_close(sketched([encounters[~is_later], hers], members), earlier, 11) == ("first", "people")
    assert too_close(sketched([encounters[~is_later], hers], joined), earlier, 11) == ("first", "claimants")
    assert too_close(sketched([encounters], members), earlier, 11) is None
    assert too_close(late := sketched([encounters, hers], members), earlier, 11) == ("first", "claimants")
    # Once her claims have been let through, they hold nothing more back.
    assert too_close(sketched([encounters, hers], joined), earlier | {"second": late}, 11) is None


def test_a_study_that_has_lost_its_memory_holds_back_unless_the_counts_show_enough_change(study, night):
    shutil.rmtree(study / HISTORY)
    lapse(study, 1)
    assert night() is None
    lapse(study, 19)
    assert night()


def test_min_cell_0_holds_nothing_back(tmp_path, monkeypatch):
    skip_the_pages(monkeypatch)
    study = short_study(tmp_path / "study", 300, min_cell=0)
    for _ in range(2):
        lapse(study, 1)
        analysis.render(study)
        assert analysis.publish(study, to=tmp_path / "site")


@pytest.mark.parametrize("size", [300, 200_000])
def test_the_sketch_counts_the_people_who_differ(size):
    people = pd.DataFrame({"cost": np.random.default_rng(size).integers(0, 500, size).astype(float)})
    changed = people.assign(cost=people["cost"].mask(people.index < 7, 1000 + people.index.to_numpy()))
    whole = sketch_of(people)
    others = [people[::-1], people[1:], people[10:], changed]
    assert [people_apart(whole, sketch_of(other)) for other in others] == [0, 1, 10, 7]
    assert people_apart(whole, sketch_of(people + 0.5)) > size / 2


def test_what_changed_gives_each_verdict_figure_and_setting_before_and_after(study):
    before, now = manifest_of(study / "_site"), manifest_of(study / "_site")
    assert describe_changes(before, now) == ["Cluster binning: unchanged."]
    many = {f"Factor {at}": 1 + at / 100 for at in range(20)}
    before["figures"]["binning"]["Headlines"] = dict.fromkeys(many, 1.5) | {"Advice": "keep", "Scale": 1.1}
    now["figures"]["binning"]["Headlines"] = many | {"Advice": "reshape"}
    before["settings"]["binning"]["bins"] = None
    now["documents"]["binning.commentary"] = "another"
    assert describe_changes(before, now)[19:] == [
        "Cluster binning. Factor 19: was 1.5, now 1.19.",
        "Cluster binning. Advice: was keep, now reshape.",
        "Cluster binning. Scale: was 1.1, now not shown.",
        "Cluster binning. The setting “bins”: was the default, now 4.",
        "The commentary changed.",
    ]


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


def test_a_published_edition_is_never_replaced_by_one_that_other_software_made(study, tmp_path):
    edition = analysis.publish(study, to=tmp_path)
    before = hash_folder(edition)
    edit_text(study / "_site/reports/binning.svg", "60", "61")
    rehash(study / "_site", "reports/binning.svg")
    assert analysis.publish(study, to=tmp_path) == edition and hash_folder(edition) == before
    edit_manifest(study / "_site", lambda manifest: manifest["figures"]["binning"].update(loads={}))
    assert "published already" in refusal(analysis.publish, study, to=tmp_path)


def test_a_stale_site_is_refused(study, tmp_path):
    (study / "notes.md").write_text("Second thoughts.")
    assert "the commentary or the logo changed" in refusal(analysis.publish, study, to=tmp_path)
    lapse(study, 20)
    assert "input policies.csv changed" in refusal(analysis.publish, study, to=tmp_path)


def test_an_edition_that_is_taken_down_leaves_the_index_with_its_figures(study, night, tmp_path):
    first = next((tmp_path / "site/editions").iterdir())
    lapse(study, 20)
    night()
    assert "Claims: was" in text_of(tmp_path / "site/index.html")
    shutil.rmtree(first)
    night()
    index = text_of(tmp_path / "site/index.html")
    assert first.name not in index and "Claims: was" not in index and "was taken down" in index


@pytest.mark.parametrize(("stored_format", "warning"), [(1, "exact figures"), (2, "the largest claims")])
def test_an_earlier_releases_edition_stays_whole_is_warned_of_and_is_not_quoted(
    stored_format, warning, tmp_path, monkeypatch, capsys
):
    skip_the_pages(monkeypatch)
    study = earlier_site(stored_format, tmp_path)
    shutil.rmtree(study / "reports", ignore_errors=True)
    edit_settings(study, lambda settings: settings.pop("archetypes"))
    site = shutil.move(study / "published", tmp_path / "site")
    (old,) = (site / "editions").iterdir()
    before = hash_folder(old)
    analysis.render(study)
    with showing():
        assert analysis.publish(study, to=site)
    assert re.search(f"Still on the site .*{old.name}.*{warning}", capsys.readouterr().out)
    index = text_of(site / "index.html")
    assert hash_folder(old) == before and f"{old.name}, superseded" in index and ": was" not in index
    assert "../../index.html" in text_of(site / "latest/reports/archetypes.html")
    assert manifest_of(site / "latest")["edition"] in text_of(site / "latest/reports/binning.html")


def test_the_people_that_format_2_remembered_are_still_recognised(tmp_path):
    study = earlier_study(2, tmp_path)
    remembered = published_record(study, manifest_of(study / "_site")["edition"])["people"]
    for report, sketches in remembered.items():
        now = sketches_of(report, model_of(study, load_study(study), report).read())
        assert [people_apart(sketch, now[name]) for name, sketch in sketches.items()] == [0, 0]
