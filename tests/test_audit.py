"""An auditor's checks: what must verify, and the tamperings that must not."""

import html
import re
import shlex
import shutil
import zipfile
from dataclasses import replace
from importlib.metadata import version

import pandas as pd
import pytest

import analysis
from analysis.audit import verify as verifying
from analysis.exhibits.document import StudyReport
from analysis.exhibits.table import Table
from analysis.site.history import HISTORY
from tests.helpers import ROOT, refusal, riskreport
from tests.sites import (
    PICTURE,
    copy_of_rendered,
    edit_manifest,
    edit_settings,
    edit_text,
    lapse,
    manifest_of,
    rehash,
    skip_the_pages,
    text_of,
)

PAGE = "reports/binning.html"


@pytest.fixture
def study(tmp_path_factory):
    return copy_of_rendered(tmp_path_factory)


@pytest.fixture
def edition(study, tmp_path):
    return analysis.publish(study, to=tmp_path / "site")


def differences(study, edition):
    return analysis.verify(study, edition / "manifest.json").differences


def test_the_commands_in_the_appendix_work_as_printed_and_there_is_one_id(study, edition):
    page = html.unescape(text_of(edition / PAGE))
    assert set(re.findall(r"[Ee]dition[ -]([0-9a-f]{12})", page + text_of(edition / "tables.xlsx"))) == {
        edition.name
    }
    assert analysis.binning_report(study).edition == edition.name
    commands = re.search(r"<code>(riskreport .*?)</code>", page, re.DOTALL)[1].splitlines()
    assert len(commands) == 3
    for command in commands:
        run = riskreport(*shlex.split(command)[1:], cwd=study)
        assert run.returncode == 0 and "Note" not in run.stdout, run.stdout + run.stderr


def test_an_archive_verifies_when_the_study_and_its_outside_files_are_gone(study, tmp_path, monkeypatch):
    skip_the_pages(monkeypatch)
    (warehouse := tmp_path / "warehouse/region=North").mkdir(parents=True)
    shutil.move(study / "policies.csv", warehouse)
    shutil.move(study / "notes.md", study.parent)
    edit_settings(study, lambda s: s["binning"]["policies"].update(path=f"{warehouse.parent}/*/*.csv"))
    edit_settings(study, lambda s: s["binning"].update(commentary="../notes.md", by="region"))
    assert "Run riskreport render first" in refusal(analysis.archive, study, to=tmp_path / "audit.zip")
    analysis.render(study)
    path = analysis.archive(study, to=tmp_path / "audit.zip")
    shutil.rmtree(study.parent)
    shutil.rmtree(warehouse.parent)
    assert analysis.verify(path) == verifying.Verdict()
    assert path.stat().st_mode & 0o077 == 0
    with zipfile.ZipFile(path) as packed:
        pins = packed.read("requirements.txt").decode().split()
        assert {f"{name}=={version(name)}" for name in ("riskreport", "numpy", "llvmlite")} <= set(pins)
        assert {"study/reports/binning.qmd", "study/_results/binning/bins.csv"} <= set(packed.namelist())
        with zipfile.ZipFile(tmp_path / "edited.zip", "w") as edited:
            for name in packed.namelist():
                content = packed.read(name)
                edited.writestr(
                    name, content.replace(b"In force", b"Lapsed", 1) if "region=" in name else content
                )
    assert (
        "input region=North/policies.csv changed" in analysis.verify(tmp_path / "edited.zip").differences[0]
    )


def test_an_archive_holds_a_delta_tables_live_rows(study, tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    skip_the_pages(monkeypatch)
    policies = pd.read_csv(study / "policies.csv")
    for rows in (policies[:500], policies):
        deltalake.write_deltalake(tmp_path / "lake", rows, mode="overwrite", partition_by="channel")
    edit_settings(study, lambda s: s["binning"]["policies"].update(path=str(tmp_path / "lake")))
    analysis.render(study)
    path = analysis.archive(study, to=tmp_path / "audit.zip")
    shutil.rmtree(tmp_path / "lake")
    assert analysis.verify(path) == verifying.Verdict()


def test_an_archive_never_replaces_another_file_nor_goes_on_a_site(study, edition, tmp_path):
    (tmp_path / "last-year.zip").write_text("theirs")
    assert "Choose another name" in refusal(analysis.archive, study, to=tmp_path / "last-year.zip")
    assert "damaged" in refusal(analysis.verify, tmp_path / "last-year.zip")
    for place in (edition, study / "_site"):
        assert "private folder" in refusal(analysis.archive, study, to=place / "audit.zip")


def test_a_document_that_says_50_in_place_of_5_fails(study, edition):
    edit_text(study / "reports/binning.qmd", "5%", "50%")
    assert differences(study, edition) == ["reports/binning.qmd changed"]


def test_deleting_every_page_fails_even_with_their_hashes(study, edition):
    for name in manifest_of(edition)["files"]:
        (edition / name).unlink()
    assert differences(study, edition) == ["the edition's pages are missing: none is beside its manifest"]
    edit_manifest(edition, lambda manifest: manifest["files"].clear())
    assert differences(study, edition)
    shutil.rmtree(study / "_site")
    assert not analysis.verify(study).passed


def test_a_page_or_a_picture_edited_along_with_its_hash_fails(study, edition):
    picture = "reports/figures/binning/profile.svg"
    edit_text(edition / PAGE, "margin of 5%", "margin of 50%")
    (edition / picture).write_text(PICTURE)
    for name in (PAGE, picture):
        rehash(edition, name)
    page, drawn = differences(study, edition)
    assert re.fullmatch(f'{PAGE} says "margin of 50%.*", where the inputs give "margin of 5%.*"', page)
    assert drawn == f"{picture} is not the file that the inputs give"


def test_a_reversed_verdict_on_page_one_fails_whatever_versions_the_manifest_claims(study, edition):
    edit_text(edition / PAGE, "<strong>Do not ", "<strong>Do ")
    for name, value in ((PAGE, version("numpy")), ("manifest.json", version("numpy"))):
        edit_text(edition / name, value, "1.0")
    rehash(edition, PAGE)
    verdict = analysis.verify(study, edition)
    assert any(line.startswith(f"{PAGE} says") and "Do not" in line for line in verdict.differences)
    assert "numpy was 1.0" in verdict.notes[0]


def test_passing_an_edition_off_as_another_releases_fails(study, edition):
    edit_manifest(edition, lambda manifest: manifest["versions"].update(riskreport="0.1.9"))
    assert differences(study, edition) == [
        "the manifest was edited: its id does not follow from the rest of it"
    ]


def test_an_edited_page_and_figure_are_named_and_rounding_is_allowed(study, edition):
    def change(manifest):
        headlines = manifest["figures"]["binning"]["Headlines"]
        headlines.update(
            {"Claim rate": headlines["Claim rate"] * (1 + 1e-12), "Claims": headlines["Claims"] + 5}
        )

    edit_manifest(edition, change)
    (edition / PAGE).write_text("edited")
    (edition / "extra.html").write_text("added")
    verdict = analysis.verify(study, edition)
    assert verdict.differences[:2] == [
        f"the published file {PAGE} was edited or removed",
        "the file extra.html was added",
    ]
    assert re.fullmatch(
        r"binning figure, Headlines.Claims: recorded \d+, recomputed \d+ \(-5\)", *verdict.differences[2:]
    )
    assert "only by rounding" in verdict.notes[0]


def test_the_copy_under_latest_is_checked_too(study, edition):
    edit_text(edition.parents[1] / "latest" / PAGE, "5%", "50%")
    assert differences(study, edition.parents[1] / "latest") == [f"latest/{PAGE} was edited or removed"]


def test_a_changed_input_or_filter_fails_with_or_without_the_studys_memory(study, edition):
    edit_settings(study, lambda s: s["binning"]["policies"]["where_not"].update(holder="Nobody"))
    assert "where_not.holder was" in differences(study, edition)[0]
    lapse(study, 1)
    assert "binning: input policies.csv changed" in differences(study, edition)
    shutil.rmtree(study / HISTORY)
    assert differences(study, edition)[0] == "binning: input policies.csv changed, or a filter did"


def test_a_later_release_says_so_first_and_minds_figures_and_verdicts_but_not_headings(
    study, edition, monkeypatch
):
    made_by, tables = manifest_of(edition)["release"], StudyReport.tables
    later = verifying.versions() | {"riskreport": "9.0"}
    monkeypatch.setattr(verifying, "versions", lambda for_pages=False: later)

    def reworded(report):
        return {
            name: Table(
                "New title", [replace(column, label=f"New {column.label}") for column in table.columns]
            )
            for name, table in tables(report).items()
        }

    monkeypatch.setattr(StudyReport, "tables", reworded)
    verdict = analysis.verify(study, edition)
    assert verdict.passed and len(verdict.notes) == 1 and f"install riskreport=={made_by}" in verdict.notes[0]

    def change(manifest):
        figures = manifest["figures"]["binning"]
        figures["bins"][next(key for key in figures["bins"] if key.endswith(", Claims"))] += 5
        name = next(name for name, value in figures["Verdicts"].items() if isinstance(value, bool))
        figures["Verdicts"][name] ^= True

    edit_manifest(edition, change)
    assert [line.split(",")[1].split(".")[0] for line in differences(study, edition)] == [
        " Verdicts",
        " bins",
    ]


def test_an_edition_of_format_1_is_checked_against_its_inputs_and_exact_figures(tmp_path):
    study = shutil.copytree(ROOT / "tests/format1", tmp_path / "study")
    edition = next((study / "published/editions").iterdir())
    verdict = analysis.verify(study, edition)
    assert "install riskreport==0.1.0" in verdict.notes[0]
    # The fixture keeps the manifest alone.
    assert verdict.differences == ["the edition's pages are missing: none is beside its manifest"]
    rehashed = {"files": manifest_of(edition)["files"] | {PAGE: "0" * 64}}
    edit_manifest(edition, lambda manifest: manifest.update(rehashed))
    assert "the manifest was edited" in differences(study, edition)[1]
    lapse(study, 1)
    found = " ".join(differences(study, edition))
    assert "input policies.csv changed" in found and "Headlines.Claims: recorded" in found
