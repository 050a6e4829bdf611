"""An auditor's checks: what must verify, and the tamperings that must not."""

import html
import re
import shlex
import shutil
import zipfile
from importlib.metadata import version

import pandas as pd
import pytest
from typer.testing import CliRunner

import analysis
from analysis import cli
from analysis.audit import verify as verifying
from analysis.audit.manifests import Verdict
from analysis.exhibits.edition import edition_id
from analysis.files import hash_file
from analysis.progress import showing
from analysis.site.build import Page
from analysis.site.history import HISTORY
from tests.formats import earlier_site
from tests.helpers import refusal
from tests.sites import (
    PICTURE,
    copy_of_rendered,
    copy_of_stubbed,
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
def study(tmp_path_factory, monkeypatch):
    return copy_of_stubbed(tmp_path_factory, monkeypatch)


@pytest.fixture
def edition(study, tmp_path):
    return analysis.publish(study, to=tmp_path / "site")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """An archive with the exact reports in it."""
    with pytest.MonkeyPatch.context() as patch:
        study = copy_of_stubbed(tmp_path_factory, patch)
        analysis.render(study, exact=True)
        return analysis.archive(study, to=study.parent / "audit.zip")


@pytest.fixture
def unzipped(original, study, tmp_path):
    shutil.unpack_archive(original, tmp_path / "unzipped")
    return tmp_path / "unzipped"


def verify_zipped(folder):
    return analysis.verify(shutil.make_archive(folder.with_name("edited"), "zip", folder), run_documents=True)


def differences(study, edition):
    return analysis.verify(study, edition / "manifest.json").differences


def command(line):
    with showing():
        return CliRunner().invoke(cli.app, shlex.split(line)[1:])


def test_the_commands_in_the_appendix_handle_their_own_edition_and_no_other(tmp_path_factory, monkeypatch):
    study = copy_of_rendered(tmp_path_factory)
    monkeypatch.chdir(study)
    page, edition = html.unescape(text_of(study / "_site" / PAGE)), manifest_of(study / "_site")["edition"]
    printed = page + text_of(study / "_site/tables.xlsx")
    assert set(re.findall(r"[Ee]dition[ -]([0-9a-f]{12})", printed)) == {edition}
    assert analysis.binning_report(study).edition == edition
    _, save, check = re.findall(r"riskreport (?:archive|verify) [^<\n]*", page)
    # The archive is rendered in another folder, and every byte must be the same.
    for line in (save, f"{check} --run-documents"):
        run = command(line)
        assert run.exit_code == 0 and f"edition {edition}" in run.output, run.output
        assert "Note" not in run.output
    skip_the_pages(monkeypatch)
    edit_settings(study, lambda settings: settings.update(title="A later edition"))
    analysis.render(study)
    (zipped,) = study.glob("*.zip")
    zipped.unlink()
    assert f"and not edition {edition}" in str(command(save).exception) and not zipped.exists()
    analysis.archive(study, to=study / "later.zip").rename(zipped)
    assert f"and not edition {edition}" in str(command(check).exception)


def test_a_file_named_after_a_superseded_edition_is_refused_the_later_one(study, edition, tmp_path):
    edit_settings(study, lambda settings: settings.update(title="A later edition"))
    analysis.render(study)
    assert "and not edition" in refusal(analysis.archive, study, to=tmp_path / f"edition-{edition.name}.zip")
    assert analysis.verify(study, edition=manifest_of(study / "_site")["edition"]).passed
    verdict = analysis.verify(study, edition=edition.name)
    assert verdict.edition == edition.name
    assert verdict.differences == ["setting title was Term lapses and is A later edition"]


def test_an_untouched_archive_verifies_with_nothing_left_out(original, unzipped):
    with zipfile.ZipFile(original) as packed:
        pins = packed.read("requirements.txt").decode().split()
        assert f"study/_results/exact/{PAGE}" in packed.namelist()
    assert {f"{name}=={version(name)}" for name in ("riskreport", "numpy", "pydantic-core")} <= set(pins)
    assert original.stat().st_mode & 0o077 == 0
    assert verify_zipped(unzipped) == Verdict(edition=manifest_of(unzipped / "study/_site")["edition"])


def test_an_archives_own_documents_are_named_and_not_run_without_the_flag(original, unzipped, monkeypatch):
    monkeypatch.setattr(Page, "render", lambda *_: pytest.fail("A document was run"))
    for given in (original, unzipped / "study"):
        run = command(f"riskreport verify {given}")
        assert run.exit_code == 3 and "Verified" not in run.output
        assert re.search("own reports/binning.qmd, reports/index.qmd on.*--run-documents", run.output)


def test_an_archive_verifies_unasked_with_our_documents_when_its_outside_files_are_gone(study, tmp_path):
    shutil.rmtree(study / "reports")
    analysis.init(study, reports=True)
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
    assert analysis.verify(path).passed
    shutil.unpack_archive(path, tmp_path / "unzipped")
    edit_text(next((tmp_path / "unzipped/outside").rglob("policies.csv")), "Adviser", "Agent")
    assert "input region=North/policies.csv changed" in verify_zipped(tmp_path / "unzipped").differences[0]


def test_an_archive_holds_a_delta_tables_live_rows(study, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    policies = pd.read_csv(study / "policies.csv")
    for rows in (policies[:500], policies):
        deltalake.write_deltalake(tmp_path / "lake", rows, mode="overwrite", partition_by="channel")
    edit_settings(study, lambda s: s["binning"]["policies"].update(path=str(tmp_path / "lake")))
    analysis.render(study)
    path = analysis.archive(study, to=tmp_path / "audit.zip")
    shutil.rmtree(tmp_path / "lake")
    assert analysis.verify(path, run_documents=True).passed


def test_an_archive_never_replaces_another_file_nor_goes_on_a_site(study, edition, tmp_path):
    (tmp_path / "last-year.zip").write_text("theirs")
    assert "Choose another name" in refusal(analysis.archive, study, to=tmp_path / "last-year.zip")
    assert "damaged" in refusal(analysis.verify, tmp_path / "last-year.zip")
    for place in (edition, study / "_site"):
        assert "private folder" in refusal(analysis.archive, study, to=place / "audit.zip")


def test_the_committees_exact_copy_edited_along_with_its_hash_fails(unzipped):
    exact = unzipped / "study/_results/exact"
    edit_text(exact / PAGE, "margin of 5%", "margin of 50%")
    rehash(exact, PAGE)
    (found,) = verify_zipped(unzipped).differences
    assert re.fullmatch(f'_results/exact/{PAGE} says "margin of 50%.*", where .* "margin of 5%.*"', found)


def test_whatever_is_added_to_an_archive_or_edited_in_it_is_named(unzipped):
    added = [
        "memo.pdf",
        "study/_results/exact/more.html",
        "study/_site/._x.html",
        "study/_site/reports/x.html",
    ]
    for name in added:
        (unzipped / name).write_text("Cut the rates.")
    edit_text(unzipped / "README.txt", "riskreport verify", "echo")
    edit_text(unzipped / "requirements.txt", "numpy==", "nunpy==")
    edit_manifest(
        unzipped / "study/_results", lambda manifest: manifest["inputs"]["binning"][0].update(rows=9)
    )
    path = shutil.make_archive(unzipped.with_name("edited"), "zip", unzipped)
    with zipfile.ZipFile(path, "a") as packed, pytest.warns(UserWarning, match="Duplicate"):
        packed.write(unzipped / "study/_site" / PAGE, f"study/_site/{PAGE}")
    verdict = analysis.verify(path, run_documents=True)
    assert set(verdict.differences) == {
        *(f"{name} was added to the archive" for name in [*added, f"study/_site/{PAGE}"]),
        "README.txt was edited or removed",
        "_results/manifest.json, inputs.binning.1.rows: recorded 9, recomputed 1004 (+995)",
    }
    assert verdict.notes[0].startswith("requirements.txt was not checked")


def test_results_edited_or_added_along_with_every_hash_of_them_fail(unzipped):
    results = unzipped / "study/_results"
    edit_text(results / "binning/bins.csv", "claims", "deaths")
    (results / "binning/extra.csv").write_text("rate\n0.5\n")
    (results / "pictures/binning/claims.png").write_bytes(b"another picture")
    hashes = {name: hash_file(results / "binning" / name) for name in ("bins.csv", "extra.csv")}

    def change(manifest):
        manifest["results"] |= {f"binning/{name}": known for name, known in hashes.items()}
        manifest["pictures"]["binning"]["claims.png"] = hash_file(results / "pictures/binning/claims.png")

    edit_manifest(results, change)
    table, added, picture = verify_zipped(unzipped).differences
    assert table.startswith("_results/binning/bins.csv, columns: recorded") and "extra.csv was added" in added
    assert picture == "_results/pictures/binning/claims.png is not the file that the inputs give"


def test_a_reversed_verdict_passed_off_as_another_releases_is_never_verified(study, edition):
    edit_text(edition / PAGE, "margin of 5%", "margin of 50%")
    rehash(edition, PAGE)
    edit_manifest(edition, lambda manifest: manifest["versions"].update(riskreport="0.2.9"))
    assert differences(study, edition) == [
        "the manifest was edited: its id does not follow from the rest of it"
    ]
    forged = edition_id(manifest_of(edition) | {"release": "0.2.9"})
    edit_manifest(edition, lambda manifest: manifest.update(release="0.2.9", edition=forged))
    run = command(f"riskreport verify '{study}' --manifest {edition.rename(edition.with_name(forged))}")
    assert run.exit_code == 3 and "Verified" not in run.output and "install riskreport==0.2.9" in run.output


def test_a_page_or_a_picture_edited_along_with_its_hash_fails_whatever_versions_are_claimed(study, edition):
    picture = "reports/binning.svg"
    (edition / picture).write_text(PICTURE.replace("60", "90"))
    rehash(edition, picture)
    assert differences(study, edition) == [f"{picture} is not the file that the inputs give"]
    edit_manifest(edition, lambda manifest: manifest["versions"].update(numpy="1.0"))
    verdict = analysis.verify(study, edition)
    assert (
        not verdict.passed and picture in " ".join(verdict.unchecked) and "numpy was 1.0" in verdict.notes[0]
    )
    edit_text(edition / PAGE, "margin of 5%", "margin of 50%")
    rehash(edition, PAGE)
    assert differences(study, edition)[0].startswith(f'{PAGE} says "margin of 50%')


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_with_other_software_a_tables_values_decide(suffix, tmp_path):
    def compared(rate):
        for name, value, compression in (("stored", rate, "gzip"), ("fresh", 0.25, None)):
            table, path = (
                pd.DataFrame({"sex": ["F", None], "rate": [0.5, value]}),
                tmp_path / f"{name}{suffix}",
            )
            if suffix == ".csv":
                table.to_csv(path)
            else:
                table.to_parquet(path, compression=compression)
        verdict = Verdict()
        verifying.compare_files(verdict, "cells", path.with_stem("stored"), path, same_software=False)
        return verdict

    assert compared(0.25) == Verdict()
    assert compared(0.25 + 1e-12).passed and not compared(0.25 + 1e-7).passed
    assert compared(0.3).differences == ["cells, rate in row 3: recorded 0.3, recomputed 0.25 (-0.05)"]


def test_a_workbooks_cells_may_differ_only_by_another_processors_rounding(tmp_path):
    def compared(rate, label="F"):
        for name, row in (("stored", [label, rate]), ("fresh", ["F", 0.25])):
            pd.DataFrame([row], columns=["sex", "rate"]).to_excel(tmp_path / f"{name}.xlsx", index=False)
        verdict = Verdict()
        verifying.compare_files(verdict, "tables", tmp_path / "stored.xlsx", tmp_path / "fresh.xlsx", True)
        return verdict.differences

    assert compared(0.25 + 1e-12) == []
    assert compared(0.3) == ["tables, sheet Sheet1, cell B2: recorded 0.3, recomputed 0.25 (-0.05)"]
    assert compared(0.25 + 1e-12, "M") == ["tables, sheet Sheet1, cell A2: recorded M, recomputed F"]


def test_with_no_quarto_the_pages_are_named_as_unchecked(study, monkeypatch):
    def none():
        raise analysis.StudyError("Install Quarto.")

    monkeypatch.setattr(verifying, "find_quarto", none)
    (study / "_site/theirs.txt").write_text("theirs")
    verdict = analysis.verify(study)
    assert verdict.exit_status == 3 and verdict.unchecked[0].endswith("Install Quarto")
    assert verdict.notes == ["_site/theirs.txt is in no manifest, and was not checked"]


def test_a_document_that_says_50_in_place_of_5_fails(study, edition):
    edit_text(study / "reports/binning.qmd", "5%", "50%")
    assert differences(study, edition) == ["reports/binning.qmd changed"]


def test_deleting_every_page_fails_even_with_their_hashes(study, edition):
    for name in manifest_of(edition)["files"]:
        (edition / name).unlink()
    edit_manifest(edition, lambda manifest: manifest["files"].clear())
    assert differences(study, edition) == ["the edition's pages are missing: none is beside its manifest"]
    shutil.rmtree(study / "_site")
    assert analysis.verify(study).differences[0].startswith("_site has no manifest")


def test_an_edited_page_and_headline_are_named_and_rounding_is_allowed(study, edition):
    def change(manifest):
        headlines = manifest["figures"]["binning"]["Headlines"]
        headlines.update(
            {"Claim rate": headlines["Claim rate"] * (1 + 1e-12), "Claims": headlines["Claims"] + 5}
        )

    edit_manifest(edition, change)
    (edition / PAGE).write_text("edited")
    (edition / "extra.html").write_text("added")
    verdict = analysis.verify(study, edition)
    edited, added, figure = verdict.differences
    assert (added, edited) == ("the file extra.html was added", f"{PAGE} was edited or removed")
    assert re.fullmatch(r"binning figure, Headlines.Claims: recorded \d+, recomputed \d+ \(-5\)", figure)
    assert "only by rounding" in verdict.notes[0]


def test_a_cell_of_our_table_or_of_the_authors_edited_in_the_manifest_fails(study, edition):
    def change(manifest):
        manifest["figures"]["binning"]["bins"]["1, Claims"] = 1
        manifest["figures"]["binning"]["loads"]["Term, Load"] = 1.5

    edit_manifest(edition, change)
    ours, theirs = differences(study, edition)
    assert ours.startswith("manifest.json, figures.binning.bins.1, Claims: recorded 1,")
    assert theirs == "manifest.json, figures.binning.loads.Term, Load: recorded 1.5, recomputed 1.25 (-0.25)"


def test_the_copy_under_latest_is_checked_too(study, edition):
    edit_text(edition.parents[1] / "latest" / PAGE, "5%", "50%")
    assert differences(study, edition.parents[1] / "latest") == [f"latest/{PAGE} was edited or removed"]


def test_a_changed_input_or_filter_fails_with_or_without_the_studys_memory(study, edition):
    edit_settings(study, lambda s: s["binning"]["policies"]["where_not"].update(holder="Nobody"))
    lapse(study, 1)
    changed, filtered = differences(study, edition)[:2]
    assert changed == "binning: input policies.csv changed" and "where_not.holder was" in filtered
    shutil.rmtree(study / HISTORY)
    assert differences(study, edition)[0] == "binning: input policies.csv changed, or a filter did"


@pytest.mark.parametrize("stored_format", [1, 2])
def test_an_earlier_releases_study_has_no_differences_until_it_is_changed(stored_format, tmp_path):
    study = earlier_site(stored_format, tmp_path)
    (edition,) = (study / "published/editions").iterdir()
    archived = analysis.archive(study, to=tmp_path / "old.zip")
    with zipfile.ZipFile(archived) as packed:
        assert f"riskreport==0.{stored_format}.0" in packed.read("requirements.txt").decode()
        assert "study/_results/binning/record.json" in packed.namelist()
    for verdict in (analysis.verify(study), analysis.verify(archived), analysis.verify(study, edition)):
        assert verdict.differences == [] and verdict.exit_status == 3
        assert [f"install riskreport==0.{stored_format}.0" in line for line in verdict.unchecked] == [True]
    shutil.rmtree(study / HISTORY, ignore_errors=True)
    lapse(study, 1)
    edit_settings(study, lambda settings: settings["archetypes"].update(k=4))
    (edition / "index.html").write_text("Edited")
    if stored_format == 1:
        rehash(edition, "index.html")
    setting, data, page = differences(study, edition)
    assert setting == "archetypes: setting k was 3 and is 4" and "policies.csv" in data and "edited" in page
