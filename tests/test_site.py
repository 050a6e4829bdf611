"""Real renders of a study whose every text is hostile: pages, privacy, editions and a browser's view."""

import html
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urldefrag
from urllib.request import urlopen

import openpyxl
import pandas as pd
import pytest
from pypdf import PdfReader

import analysis
from analysis.simulate.health import simulate_health
from analysis.simulate.policies import simulate_policies
from analysis.site import quarto
from analysis.site.preview import WATCH_LIST
from analysis.store.hashing import files_in, hash_folder
from tests.helpers import COMMAND, HEALTH, LAPSES, ROOT, as_on_a_terminal, refusal, write_study

HOSTILE = [
    "<script>",
    "$a$",
    "@fig-x",
    "#panic()",
    "{{< env HOME >}}",
    "\"q\" 'r' \\ `s`",
    "=1+1",
    "*b* // [c] $\\x$",
]
TITLE = " ".join(HOSTILE)
FILE = "<script> $a$ @fig-x #panic() {{< env HOME >}} '=1+1.csv"
LARGEST = 7_654_321


def hostile_study(folder):
    encounters, members, _ = simulate_health(900, seed=8)
    encounters["service_category"] = encounters["service_category"].cat.rename_categories(HOSTILE)
    encounters.loc[0, "allowed"] = LARGEST
    policies = simulate_policies(3000, 8).replace({"Adviser": "=1+1", "Direct": "<script>$a$"})
    members_source = {"path": str(folder / FILE), "where_not": {"member_id": "M0009999"}}
    archetypes = HEALTH | {
        "members": members_source,
        "k": 3,
        "names": {"Healthy": '$a$ <b> @fig-x "', "Heavy-Use": "=1+1 #panic()"},
    }
    settings = {
        "title": TITLE,
        "preparer": TITLE,
        "archetypes": archetypes,
        "binning": LAPSES | {"by": "channel"},
    }
    return write_study(
        folder, settings, {"encounters.parquet": encounters, FILE: members, "policies.csv": policies}
    )


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = hostile_study(tmp_path_factory.mktemp("rendered"))
    assert analysis.render(folder) == ["archetypes", "binning", "index"]
    return folder


@pytest.fixture
def study(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "study")


def text_of(path):
    if path.suffix == ".pdf":
        return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return " ".join(book.read(name).decode() for name in book.namelist())
    return path.read_bytes().decode("utf-8", "ignore")


def test_a_second_render_does_nothing(rendered):
    assert analysis.render(rendered) == []


@pytest.mark.parametrize("name", ["archetypes.html", "archetypes.pdf"])
def test_users_text_stays_text(rendered, name):
    text = text_of(rendered / "_site/reports" / name)
    if name.endswith("html"):
        text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"(?s)<script.*?</script>", "", text)))
    squeezed = "".join(text.split())
    for hostile in [TITLE, FILE, '$a$ <b> @fig-x "', "=1+1 #panic()"]:
        assert "".join(hostile.split()) in squeezed
    assert all(squeezed.count("".join(hostile.split())) >= 4 for hostile in HOSTILE)


def test_the_workbook_has_numbers_as_numbers_and_no_formula(rendered):
    book = openpyxl.load_workbook(rendered / "_site/tables.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert "=1+1" in [cell.value for cell in cells]
    assert "f" not in {cell.data_type for cell in cells}
    assert sum(book["A1 Members and cost"][f"B{row}"].value for row in (4, 5, 6)) == 900
    titles = {sheet["A1"].value for sheet in book}
    assert all(
        table.title in titles
        for open_ in (analysis.archetype_report, analysis.binning_report)
        for table in open_(rendered).tables().values()
    )
    assert '"\'=1+1"' in (rendered / "_results/archetypes/features.csv").read_text()


def test_the_site_identifies_nobody(rendered):
    largest = pd.read_csv(rendered / "_results/archetypes/features.csv")["maximum"].max()
    assert largest > LARGEST
    paths = "|".join(re.escape(f"{path}/") for path in (rendered, ROOT, Path.home()))
    secrets = rf"\b[MP]000\d{{4}}\b|{largest:,.0f}|{int(largest)}|{paths}"
    files = files_in(rendered / "_site")
    assert not [name for name, path in files.items() if re.search(secrets, text_of(path))]
    assert not [name for name in files if name.endswith((".csv", ".parquet", ".yml", "cells.svg"))]
    assert {"archetypes/components.png", "binning/cells.png", "binning/claims.png"} <= set(
        files_in(rendered / "_results/pictures")
    )


def test_each_report_shows_its_edition_and_reads_cleanly(rendered):
    for report, edition in json.loads((rendered / "_site/manifest.json").read_text())["editions"].items():
        path = rendered / f"_site/reports/{report}.pdf"
        first_page = PdfReader(path).pages[0].extract_text()
        assert edition in first_page and "What not to do" in first_page
        assert not re.search(r"\b(nan|None|np\.\w+|inf)\b", text_of(path))


def test_the_same_inputs_give_the_same_bytes_in_another_folder(rendered, study):
    for name in ("_site", "_results"):
        shutil.rmtree(study / name)
    analysis.render(study)
    assert hash_folder(study / "_site") == hash_folder(rendered / "_site")
    assert hash_folder(study / "_results") == hash_folder(rendered / "_results")


def test_edited_prose_redoes_one_page_and_a_broken_one_changes_nothing(study):
    analysis.init(study, reports=True)
    document, bins = study / "reports/binning.qmd", study / "_results/binning/bins.csv"
    before, written = hash_folder(study), bins.stat().st_mtime_ns
    document.write_text("```{python}\nraise ValueError('broken cell')\n```\n")
    assert "broken cell" in refusal(analysis.render, study)
    assert {name for name, _ in hash_folder(study).items() ^ before.items()} == {"reports/binning.qmd"}
    document.write_text("Our own words. [Data](../policies.csv)\n")
    assert analysis.render(study) == ["binning"]
    assert "Our own words." in text_of(study / "_site/reports/binning.html")
    assert bins.stat().st_mtime_ns == written
    assert not (study / "_site/policies.csv").exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_render_that_is_stopped_leaves_site_and_results_as_they_were(study, number):
    before = [hash_folder(study / name) for name in ("_site", "_results")]
    pd.read_csv(study / "policies.csv")[:900].to_csv(study / "policies.csv", index=False)
    with subprocess.Popen(
        [COMMAND, "render", study], stdout=subprocess.PIPE, text=True, preexec_fn=as_on_a_terminal
    ) as run:
        assert any(line.startswith("Rendering index") for line in run.stdout)
        run.send_signal(number)
    assert run.returncode == (130 if number == signal.SIGINT else -number)
    assert [hash_folder(study / name) for name in ("_site", "_results")] == before
    if number == signal.SIGKILL:
        assert analysis.render(study) == ["binning", "index"]
        assert analysis.verify(study).passed


def test_plain_quarto_render_and_preview_never_show_stale_numbers(study):
    def keep_policies(count):
        pd.read_csv(study / "policies.csv")[:count].to_csv(study / "policies.csv", index=False)

    analysis.init(study, reports=True)
    found = quarto.find_quarto()
    there = {"cwd": study, "env": os.environ | found.environment | {"QUARTO_PYTHON": sys.executable}}
    keep_policies(2345)
    subprocess.run([found.program, "render", "reports/binning.qmd", "--to", "html"], check=True, **there)
    assert "2,345 policies" in text_of(study / "_site/reports/binning.html")

    (study / WATCH_LIST).unlink()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [found.program, "preview", "--no-browser", "--host", "127.0.0.1", "--port", str(port)]
    keep_policies(2000)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, **there
    ) as preview:
        try:
            assert any("Listening on" in line for line in preview.stderr)
            page = partial(urlopen, f"http://127.0.0.1:{port}/reports/binning.html", timeout=300)
            assert b"2,000 policies" in page().read()
            keep_policies(1500)
            assert b"1,500 policies" in page().read()
        finally:
            os.killpg(preview.pid, signal.SIGKILL)


def test_a_quarto_path_that_does_not_work_says_how_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("QUARTO_PATH", str(tmp_path / "nothing"))
    assert "quarto.org" in refusal(quarto.find_quarto)


def test_verify_catches_an_edited_page_and_an_edited_figure_but_allows_rounding(study, tmp_path):
    edition = analysis.publish(study, to=tmp_path / "site")
    manifest = json.loads((edition / "manifest.json").read_text())
    manifest["figures"]["binning"]["Headlines"]["Claim rate"] *= 1 + 1e-12
    manifest["figures"]["archetypes"]["Headlines"]["Members"] += 1
    manifest["versions"]["numpy"] = "1.0"
    (edition / "manifest.json").write_text(json.dumps(manifest))
    (edition / "reports/binning.html").write_text("edited")
    verdict = analysis.verify(study, edition / "manifest.json")
    assert verdict.differences == [
        "the published file reports/binning.html was edited or removed",
        "archetypes figure, Headlines.Members: recorded 901, recomputed 900 (-1)",
    ]
    assert "numpy was 1.0" in verdict.notes[0] and "only by rounding" in verdict.notes[1]


def test_publish_leaves_what_it_did_not_write(rendered, tmp_path):
    (tmp_path / "index.html").write_text("theirs")
    assert "not written by riskreport" in refusal(analysis.publish, rendered, to=tmp_path)
    assert (tmp_path / "index.html").read_text() == "theirs"
    assert "folder of its own" in refusal(analysis.publish, rendered, to=rendered)


@pytest.fixture(scope="module")
def published(rendered, tmp_path_factory):
    """Two editions, below a sub-path."""
    study = shutil.copytree(rendered, tmp_path_factory.mktemp("second") / "study")
    site = tmp_path_factory.mktemp("intranet") / "pricing"
    site.mkdir()
    (site / "notes.txt").write_text("theirs")
    first = analysis.publish(study, to=site)
    pd.read_csv(study / "policies.csv")[:2500].to_csv(study / "policies.csv", index=False)
    assert "input policies.csv changed" in refusal(analysis.publish, study, to=site)
    assert analysis.render(study) == ["binning", "index"]
    assert analysis.publish(study, to=site) == analysis.publish(study, to=site) != first
    return site, first


def test_a_new_edition_says_what_changed_and_alters_no_earlier_one(rendered, published):
    site, first = published
    assert hash_folder(first) == hash_folder(rendered / "_site")
    assert (site / "notes.txt").read_text() == "theirs"
    index = text_of(site / "index.html")
    assert index.count("<section>") == 2
    assert all(
        words in index
        for words in ("input policies.csv changed", "Member archetypes: unchanged", "Claims: from ")
    )


@pytest.mark.parametrize("served", [True, False], ids=["sub-path", "file system"])
def test_the_published_site_works_in_a_browser(published, served):
    from playwright.sync_api import sync_playwright

    browser_path = (
        os.environ.get("RISKREPORT_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    if not browser_path and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    site, faults = published[0], []
    with (
        ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)
        ) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root = f"http://127.0.0.1:{server.server_port}/pricing/" if served else f"{site.as_uri()}/"
        page = playwright.chromium.launch(executable_path=browser_path).new_page(
            viewport={"width": 360, "height": 700}
        )
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.on(
            "request",
            lambda request: request.url.startswith((root, "data:", "blob:")) or faults.append(request.url),
        )
        waiting, visited = [f"{root}index.html"], set()
        while waiting:
            visited.add(address := waiting.pop())
            page.goto(address)
            page.wait_for_url(lambda url: "/latest/" not in url)
            assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth"), address
            assert page.evaluate("[...document.images].every(image => image.alt && image.naturalWidth)"), (
                address
            )
            for link in page.evaluate("[...document.links].map(link => link.href)"):
                target = urldefrag(link).url
                assert target.startswith(root) and (site / target.removeprefix(root)).is_file(), (
                    address,
                    link,
                )
                if target.endswith(".html") and target not in {*visited, *waiting}:
                    waiting.append(target)
        server.shutdown()
    assert (len(visited), faults) == (8, [])
