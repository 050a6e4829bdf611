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
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import urldefrag
from urllib.request import urlopen

import numpy as np
import openpyxl
import pandas as pd
import plotnine as p9
import pytest
from pypdf import PdfReader

import analysis
from analysis.exhibits.disclosure import COUNT_STEP
from analysis.exhibits.edition import Job
from analysis.exhibits.style import WIDTH, families, look, save_plot
from analysis.files import files_in, hash_folder
from analysis.site import quarto
from analysis.site.build import Page
from analysis.site.preview import WATCH_LIST, keep_fresh
from analysis.site.templates import RESTRICTED
from tests.full_site import HOSTILE, LARGEST, TITLE, full_site
from tests.helpers import COMMAND, ROOT, as_on_a_terminal, refusal
from tests.sites import (
    FRONT,
    PICTURE,
    copy_of_rendered,
    copy_of_stubbed,
    lapse,
    manifest_of,
    text_of,
    write_a_stub_page,
)


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    return full_site(tmp_path_factory)


@pytest.fixture
def study(tmp_path_factory):
    return copy_of_rendered(tmp_path_factory)


def test_a_second_render_does_nothing(rendered):
    assert analysis.render(rendered) == []


@pytest.mark.parametrize("name", ["archetypes.html", "archetypes.pdf"])
def test_users_text_stays_text(rendered, name):
    text = text_of(rendered / "_site/reports" / name)
    if name.endswith("html"):
        text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"(?s)<script.*?</script>", "", text)))
    squeezed = "".join(text.split())
    for hostile in [
        TITLE,
        '$a$ <b> @fig-x "',
        "=1+1 #panic()",
        "$5 to $8, says @ann <b>&lt; {{< env HOME >}}",
    ]:
        assert "".join(hostile.split()) in squeezed
    assert all(squeezed.count("".join(hostile.split())) >= 4 for hostile in HOSTILE)


def test_the_workbook_has_numbers_as_numbers_and_no_formula(rendered):
    book = openpyxl.load_workbook(rendered / "_site/tables.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert "=1+1" in [cell.value for cell in cells]
    assert "f" not in {cell.data_type for cell in cells}
    page = text_of(rendered / "_site/reports/archetypes.html")
    number = re.search(r'id="tbl-cost-share-caption[^>]*>\s*Table&nbsp;(\d+)', page)[1]
    sheet = book[f"A{number} Members and cost"]
    assert f"Table {number}." in sheet["A2"].value
    assert sum(sheet[f"B{row}"].value for row in (4, 5, 6)) == pytest.approx(600, abs=10)
    assert all(cell.value for sheet in book.worksheets[1:] for cell in sheet[3])
    titles = {sheet["A1"].value for sheet in book}
    assert all(
        table.title in titles
        for open_ in (analysis.archetype_report, analysis.binning_report)
        for table in open_(rendered).tables().values()
    )
    assert '"\'=1+1"' in (rendered / "_results/archetypes/features.csv").read_text()


def test_the_site_identifies_nobody(rendered):
    encounters = pd.read_parquet(rendered / "encounters.parquet")
    largest = encounters.groupby(["member_id", encounters["service_date"].dt.year])["allowed"].sum().max()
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
        assert f"Counts are rounded to {COUNT_STEP}" in " ".join(first_page.split())
        assert edition in first_page and "What to do" in first_page and "How sure we are" in first_page
        assert not re.search(r"\b(nan|None|np\.\w+|inf)\b", text_of(path))


def test_exact_reports_are_marked_and_never_published(tmp_path_factory, tmp_path, monkeypatch):
    """The test of a long paper looks for the mark in a PDF."""
    study, shown = copy_of_stubbed(tmp_path_factory, monkeypatch), []
    public, exact = hash_folder(study / "_site"), study / "_results/exact"

    def as_a_kernel_would(page, job, quarto):
        if page.name == "binning":
            with mock.patch.dict(os.environ, job.as_environment(page.root / "job.json")):
                report = analysis.binning_report()
                shown.extend([report.show("masthead").text, report.results.summary["claims"]])
        return write_a_stub_page(page, job, quarto)

    monkeypatch.setattr(Page, "render", as_a_kernel_would)
    analysis.render(study, exact=True)
    assert analysis.render(study, exact=True) == [] and hash_folder(study / "_site") == public
    assert ['site-restricted">Restricted' in text_of(path) for path in exact.rglob("*.html")] == [True] * 2
    book = openpyxl.load_workbook(exact / "tables.xlsx")
    assert all(sheet["A2"].value.startswith("Restricted") for sheet in book)
    claims = analysis.binning_report(study).results.summary["claims"]
    assert manifest_of(exact)["figures"]["binning"]["Headlines"]["Claims"] == claims
    assert claims % 5 and shown[1] == claims and "rounded" not in shown[0]
    shutil.rmtree(study / "_site")
    shutil.copytree(exact, study / "_site")
    assert "never published" in refusal(analysis.publish, study, to=tmp_path)
    lapse(study, 1)
    analysis.analyse(study)
    assert not exact.exists()


def test_ctrl_c_leaves_site_and_results_as_they_were(study):
    before = [hash_folder(study / name) for name in ("_site", "_results")]
    lapse(study, 20)
    options = {"preexec_fn": as_on_a_terminal, "process_group": 0, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([COMMAND, "render", study], **options) as run:
        assert any(line.startswith("Rendering binning") for line in run.stdout)
        os.killpg(run.pid, signal.SIGINT)
    assert run.returncode == 130
    assert [hash_folder(study / name) for name in ("_site", "_results")] == before


@pytest.mark.end_to_end
def test_plain_quarto_render_and_preview_never_show_stale_numbers(study):
    def keep_policies(count):
        pd.read_csv(study / "policies.csv")[:count].to_csv(study / "policies.csv", index=False)

    study = study.rename(study.with_name("plain"))
    paper = FRONT + "```{python}\nimport analysis\n\nreport = analysis.binning_report()\n"
    paper += "report.links()\n```\n\n`{python} report.facts('totals').policies` policies\n"
    shutil.rmtree(study / "reports")
    analysis.init(study, reports=True)
    (study / "reports/archetypes.qmd").unlink()
    (study / "reports/index.qmd").write_text("---\ntitle: Overview\n---\n")
    (study / "reports/binning.qmd").write_text(paper)
    found = quarto.find_quarto()
    there = {"cwd": study, "env": os.environ | {"QUARTO_PYTHON": sys.executable}}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [found.program, "preview", "--no-browser", "--host", "127.0.0.1", "--port", str(port)]
    keep_policies(800)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, **there
    ) as preview:
        try:
            assert any("Listening on" in line for line in preview.stderr)
            page = partial(urlopen, f"http://127.0.0.1:{port}/reports/binning.html", timeout=300)
            assert b"800 policies" in page().read()
            keep_policies(700)
            assert b"700 policies" in page().read()
        finally:
            os.killpg(preview.pid, signal.SIGKILL)
    keep_policies(645)
    subprocess.run([found.program, "render", "reports/binning.qmd", "--to", "typst"], check=True, **there)
    assert "645 policies" in text_of(study / "_site/reports/binning.pdf")


def test_a_preview_that_began_with_no_list_of_inputs_is_made_to_reread_its_settings(study):
    (study / "_quarto.yml").touch()
    os.utime(study / "_quarto.yml", (0, 0))
    keep_fresh(study)
    keep_fresh(study)
    assert "policies.csv" in (study / WATCH_LIST).read_text() and (study / "_quarto.yml").stat().st_mtime > 0


def test_a_long_exact_paper_has_full_marked_pages_and_numbers_its_floating_figures(study, tmp_path):
    heights, text = np.random.default_rng(1).integers(15, 42, 45), FRONT
    for at, height in enumerate(heights, 1):
        (study / f"reports/{at}.svg").write_text(PICTURE.replace('"20"', f'"{height}"'))
        text += f"## Part {at}\n\n{'Some words. ' * 45}\n\n"
        text += f"![Picture {at}.]({at}.svg){{#fig-{at} width=100%}}\n\n"
    (study / "reports/long.qmd").write_text(text.replace("  html: default\n", ""))
    Page(study, "long", tmp_path).render(Job(str(study), "", "", True, {}), quarto.find_quarto())
    pages = [page.extract_text() for page in PdfReader(tmp_path / "_site/reports/long.pdf").pages]
    assert all(RESTRICTED in page for page in pages)
    pages = [page.replace(RESTRICTED, "") for page in pages]
    captions = re.findall(r"Figure (\d+)\.\s*Picture (\d+)", " ".join(pages))
    assert captions == [(str(at), str(at)) for at in range(1, 46)]
    assert [page.split()[-1] for page in pages] == [str(at + 1) for at in range(len(pages))]
    # In centimetres: the pictures, and 3.6 for each one's heading, words and caption, on pages of 26.1.
    assert sum(heights * 17.2 / 60 + 3.6) / (len(pages) * 26.1) > 0.8


def test_a_quarto_path_that_does_not_work_says_how_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("QUARTO_PATH", str(tmp_path / "nothing"))
    assert "quarto.org" in refusal(quarto.find_quarto)


@pytest.mark.parametrize("label", ["住院门诊", "がいらい", "ผู้ป่วยใน"])
def test_plots_draw_other_scripts_with_an_installed_font(label, tmp_path):
    code = f"{ord(label[0]):x}"
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", f":charset={code}"]):
        pytest.skip("No installed font has this script")
    plot = p9.ggplot(pd.DataFrame({"a": [label]}), p9.aes("a", "a", label="a")) + p9.geom_text() + look(1)
    save_plot(plot, tmp_path / "plot.svg")
    assert "LastResort" not in (tmp_path / "plot.svg").read_text()


def test_labels_keep_the_main_font_when_there_are_as_many_of_them_as_fonts(tmp_path):
    labels = pd.DataFrame({"a": list("abcdefg")[: len(families())]})
    plot = p9.ggplot(labels, p9.aes("a", "a")) + p9.geom_point() + p9.facet_wrap("a") + look(2)
    save_plot(plot, tmp_path / "plot.svg")
    fonts = set(re.findall(r'id="([A-Za-z]+)[\w-]*-[0-9a-f]+" d=', (tmp_path / "plot.svg").read_text()))
    assert fonts == {"DejaVuSans"}


@pytest.fixture(scope="module")
def published(rendered, tmp_path_factory):
    """Two editions below a sub-path: the short study's, then this one's."""
    site = tmp_path_factory.mktemp("intranet") / "pricing"
    site.mkdir()
    (site / "notes.txt").write_text("theirs")
    first = analysis.publish(copy_of_rendered(tmp_path_factory), to=site)
    assert (second := analysis.publish(rendered, to=site)) == analysis.publish(rendered, to=site) != first
    return site, first, second


def test_a_new_edition_says_what_changed_and_alters_no_earlier_one(study, published):
    site, first, second = published
    assert hash_folder(first) == hash_folder(study / "_site")
    assert (site / "notes.txt").read_text() == "theirs"
    assert (site / "latest/reports/binning.pdf").read_bytes() == (second / "reports/binning.pdf").read_bytes()
    assert PdfReader(first / "reports/binning.pdf").metadata.title == "Cluster binning · Term lapses"
    index = text_of(site / "index.html")
    assert index.count("<section>") == 2 and "<script>" not in index
    assert "The title: was Term lapses, now" in index and "Member archetypes: new" in index


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = os.environ.get("RISKREPORT_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def served(published):
    handler = partial(SimpleHTTPRequestHandler, directory=published[0].parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/pricing/"
        server.shutdown()


def opened(browser, address, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(address)
    return page


@pytest.mark.parametrize(
    ("is_served", "width"), [(True, 1280), (False, 390)], ids=["sub-path", "file system"]
)
def test_every_page_and_link_works_in_a_browser(published, browser, served, is_served, width):
    site, first, _ = published
    root, faults = served if is_served else f"{site.as_uri()}/", []
    page = opened(browser, "about:blank", width)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("requestfailed", lambda request: faults.append(request.url))
    page.on("request", lambda request: request.url.startswith((root, "data:")) or faults.append(request.url))
    waiting, visited = [f"{root}index.html"], set()
    while waiting:
        visited.add(address := waiting.pop())
        page.goto(address)
        assert page.url == address
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth"), address
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)"), address
        for link in page.evaluate("[...document.links].map(link => link.href)"):
            # The edited paper links to an input, which must not be there.
            if (target := urldefrag(link).url).endswith("/policies.csv"):
                continue
            assert target.startswith(root) and (site / target.removeprefix(root)).is_file(), (address, link)
            if target.endswith(".html") and target not in {*visited, *waiting}:
                waiting.append(target)
        if address != f"{root}index.html":
            for name in ("All editions", "Workbook", "Manifest", "Overview"):
                assert page.get_by_role("link", name=name, exact=True).is_visible(), (address, name)
            is_old = first.name in address
            assert page.get_by_text("This is not the latest edition").is_visible() == is_old, address
            assert page.title().endswith("Term lapses" if is_old else TITLE)
    assert (len(visited), faults) == (1 + 2 + 4 + 4, [])


@pytest.mark.parametrize("width", [390, 1280])
def test_section_links_show_at_every_width_and_their_addresses_last(published, browser, served, width):
    page = opened(browser, f"{served}editions/{published[1].name}/reports/binning.html", width)
    page.get_by_role("link", name="Open the latest").click()
    page.wait_for_load_state()
    assert page.evaluate("[...document.images].every(image => image.alt)")
    links = page.locator("#TOC a").all()
    assert len(links) > 5 and all(0 <= link.bounding_box()["y"] < 800 for link in links)
    assert all(0 <= link.bounding_box()["x"] < width for link in links)
    section = links[3].get_attribute("href")
    links[3].click()
    page.reload()
    assert page.url == f"{served}latest/reports/binning.html{section}"
    assert abs(page.locator(section).bounding_box()["y"]) < 60
    assert page.locator("#TOC" if width == 1280 else ".site-back").bounding_box()["y"] > 0


def on_a_phone(browser, address):
    page = browser.new_page(viewport={"width": 390, "height": 800}, is_mobile=True)
    page.goto(address)
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def test_on_a_phone_a_chart_can_be_read_and_opens_larger(browser, served):
    page = on_a_phone(browser, f"{served}latest/reports/binning.html")
    chart = page.locator("figure img").first

    def label_pixels():
        """The smallest labels are 7.5 points high, in a chart that is WIDTH inches wide."""
        return 7.5 * chart.bounding_box()["width"] / (WIDTH * 72) * page.evaluate("visualViewport.scale")

    assert (on_the_page := label_pixels()) >= 10
    chart.click(position={"x": 50, "y": 50})
    assert label_pixels() > 1.4 * on_the_page
    page.get_by_role("link", name="Close").click()
    assert label_pixels() == on_the_page and 0 <= chart.bounding_box()["y"] < 200
    # A theme that was copied from 0.2.0 has no rule for that link.
    page.evaluate("document.querySelectorAll('style').forEach(style => style.remove())")
    assert page.locator(".site-close").count() and not page.locator(".site-close").first.is_visible()


@pytest.mark.parametrize("name", ["archetypes", "binning"])
def test_on_a_phone_wide_tables_say_so_and_keep_the_columns_that_name_their_rows(browser, served, name):
    page = on_a_phone(browser, f"{served}latest/reports/{name}.html")
    describe = """box => {
        const cells = [...box.querySelector("tbody tr").cells];
        const figures = cells.findIndex((cell, at) => at && cell.matches(".gt_right"));
        const labels = cells.slice(0, Math.min(figures, 3)).slice(-2);
        cells[0].scrollIntoView({block: "center"});
        box.scrollLeft = 2000;
        const isSeen = cell => {
            const {x, y, width, height} = cell.getBoundingClientRect();
            return [x + 2, x + width - 2].every(at => cell == document.elementFromPoint(at, y + height / 2));
        };
        const seen = labels.every(isSeen), hinted = getComputedStyle(box, "::before").display != "none";
        return [box.scrollLeft > 0, hinted, seen];
    }"""
    tables = {tuple(box.evaluate(describe)) for box in page.locator(".report-scroll").all()}
    assert tables == {(True, True, True), (False, False, True)}


def test_a_link_into_the_middle_of_a_superseded_edition_shows_the_notice(published, browser, served):
    page = on_a_phone(browser, address := f"{served}editions/{published[1].name}/reports/binning.html")
    section = page.locator("#TOC a").first.get_attribute("href")
    page = on_a_phone(browser, address + section)
    notice = page.locator(".site-superseded").bounding_box()
    assert page.evaluate("scrollY") > 200 and notice["y"] == 0
    assert page.locator(section).bounding_box()["y"] >= notice["height"]


def test_downloads_name_the_study_and_a_printed_page_has_no_menus_or_cut_tables(published, browser, served):
    page = opened(browser, f"{served}editions/{published[1].name}/reports/binning.html", 720)
    for link, name in (("PDF", "Cluster binning - {}.pdf"), ("Workbook", "Tables - {}.xlsx")):
        with page.expect_download() as download:
            page.get_by_role("link", name=link, exact=True).click()
        assert download.value.suggested_filename == f"Term lapses - {name.format(published[1].name)}"
    page.goto(f"{served}latest/reports/binning.html")
    assert page.get_by_role("link", name="workbook", exact=True).count()
    page.emulate_media(media="print")
    assert not any(page.locator(menu).is_visible() for menu in ("#TOC", ".site-bar", ".site-back"))
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
