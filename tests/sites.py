"""Small sites for the tests. A render is slow, so they share one."""

import html
import json
import os
import shutil
import zipfile

import pandas as pd
import yaml
from filelock import FileLock
from pypdf import PdfReader

import analysis
from analysis.exhibits.document import StudyReport
from analysis.exhibits.sources import COMMENTARY_MARK
from analysis.files import hash_file, hash_value
from analysis.simulate.policies import simulate_policies
from analysis.site.build import Page
from analysis.store import refresh
from analysis.store.refresh import fit_and_save
from tests.helpers import LAPSES, write_study

SECRET = "Quillfeather"
FRONT = "---\ntitle: Cluster binning\nformat:\n  html: default\n  typst:\n"
FRONT += "    template-partials: [theme/typst-show.typ, theme/page.typ]\n---\n\n"
PARTS = ["masthead", "found", "fig-profile", "advice", "commentary", "tbl-years", "tbl-bins"]
PAPER = FRONT + "```{python}\nimport analysis\n\nreport = analysis.binning_report()\n```\n\n"
PAPER += "We allow a margin of 5%.\n\n## Findings\n\n"
PAPER += "".join(f'```{{python}}\nreport.show("{part}", "A caption.")\n```\n\n' for part in PARTS)
PAPER += '{{< pagebreak >}}\n\n## Software\n\n```{python}\nreport.show("tbl-software", "Software.")\n```\n'
PAPER += '\n`{python} report.facts("edition").commands`\n'
PICTURE = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="60" height="20"><rect width="60" height="20"/></svg>'
)
OWN_TABLE = '<div id="tbl-loads"><figcaption>Table 1: Loads</figcaption><table>'
OWN_TABLE += "<thead><tr><th>Plan</th><th>Load</th></tr></thead>"
OWN_TABLE += "<tbody><tr><td>Term</td><td>1.25</td></tr></tbody></table></div>"
_RECORDS, _VIEWS, _view_of = {}, {}, StudyReport._view


def short_study(folder, policies=1003, **settings):
    """One report in a short document of the study's own, with a filter that names someone."""
    book = simulate_policies(policies + 1, 3).assign(holder="Someone")
    book.loc[policies, "holder"] = SECRET
    source = {"path": "policies.csv", "where_not": {"holder": SECRET}}
    section = LAPSES | {"policies": source, "factors": "duration", "bins": 4, "commentary": "notes.md"}
    files = {
        "policies.csv": book,
        "notes.md": "Lapses look *steady*.",
        "brand/logo.svg": PICTURE,
        "brand/team (2024) chart.svg": PICTURE,
        "reports/binning.qmd": PAPER,
        "reports/index.qmd": "---\ntitle: Overview\n---\n\n![Our team](<../brand/team (2024) chart.svg>)\n",
    }
    return write_study(
        folder, {"title": "Term lapses", "logo": "brand/logo.svg", "binning": section} | settings, files
    )


def rendered_once(tmp_path_factory, name, make_study, pages=("binning", "index")):
    """The first of pytest's workers to ask renders it. No test may change it."""
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    folder = home / "Pricing [2024]"
    with FileLock(home.with_suffix(".lock")):
        if not (folder / "_site").exists():
            assert analysis.render(make_study(folder)) == list(pages)
    return folder


def _copy_of(folder, tmp_path_factory):
    return shutil.copytree(folder, tmp_path_factory.mktemp("copy") / folder.name)


def copy_of_rendered(tmp_path_factory):
    return _copy_of(rendered_once(tmp_path_factory, "short", short_study), tmp_path_factory)


def write_a_stub_page(page, job, quarto):
    """It repeats its document, so it changes when a real page would."""
    path = (page.site / page.place).with_suffix(".html")
    path.parent.mkdir(parents=True, exist_ok=True)
    words = html.escape(f"{page.text} {job.edition} {job.exact}")
    path.write_text(f"<head><title>Page</title></head><body>{words}{OWN_TABLE}</body>", "utf-8")
    path.with_suffix(".svg").write_text(PICTURE)
    return COMMENTARY_MARK


def write_a_stub_picture(report, folder):
    folder.mkdir(parents=True)
    (folder / "claims.png").write_text(report.name)


def skip_the_pages(monkeypatch):
    """For tests of what surrounds the pages."""
    monkeypatch.setattr(Page, "render", write_a_stub_page)
    monkeypatch.setattr(StudyReport, "save_private_pictures", write_a_stub_picture)


def work_each_study_out_once(monkeypatch, kept):
    """Results and their disclosed view follow from the record, so tests of what surrounds them share both."""

    def fit_once(model, inputs, record, target):
        if (results := kept / hash_value(record) / target.name) not in _RECORDS:
            _RECORDS[results] = fit_and_save(model, inputs, record, results)
        shutil.copytree(results, target)
        return _RECORDS[results]

    def view_once(report, individuals):
        key = repr(
            (report.record, report.study, report.edition, report.job and report.job.versions, individuals)
        )
        if key not in _VIEWS:
            _VIEWS[key] = _view_of(report, individuals)
        return _VIEWS[key]

    monkeypatch.setattr(refresh, "fit_and_save", fit_once)
    monkeypatch.setattr(StudyReport, "_view", view_once)


def copy_of_stubbed(tmp_path_factory, monkeypatch):
    """The short study with stubs for pages, which it goes on using."""
    skip_the_pages(monkeypatch)
    work_each_study_out_once(monkeypatch, tmp_path_factory.getbasetemp() / "results")
    return _copy_of(rendered_once(tmp_path_factory, "stubbed", short_study), tmp_path_factory)


def edit_settings(study, change):
    settings = yaml.safe_load((study / "study.yml").read_text())
    change(settings)
    (study / "study.yml").write_text(yaml.safe_dump(settings, sort_keys=False))


def edit_text(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def edit_manifest(site, change):
    manifest = manifest_of(site)
    change(manifest)
    (site / "manifest.json").write_text(json.dumps(manifest))


def rehash(site, name):
    edit_manifest(site, lambda manifest: manifest["files"].update({name: hash_file(site / name)}))


def lapse(study, people):
    """The first few policies that are in force become claims."""
    policies = pd.read_csv(study / "policies.csv", dtype=str)
    policies.loc[policies.index[policies["status"] != "Lapsed"][:people], "status"] = "Lapsed"
    policies.to_csv(study / "policies.csv", index=False)


def manifest_of(site):
    return json.loads((site / "manifest.json").read_text("utf-8"))


def text_of(path):
    if path.suffix == ".pdf":
        return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return " ".join(book.read(name).decode() for name in book.namelist())
    return path.read_bytes().decode("utf-8", "ignore")
