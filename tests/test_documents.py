"""An actuary rewords, cuts and adds to a paper by editing only its document."""

import html
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import analysis
from analysis.exhibits.document import BLANK, as_markdown
from analysis.exhibits.parts import Facts, Report, split_label
from analysis.exhibits.table import Table, table_of
from analysis.exhibits.text import when
from analysis.exhibits.workbook import chapter_of
from analysis.files import files_in, hash_folder
from analysis.simulate.policies import simulate_policies
from analysis.site.build import Page
from tests.full_site import CHANNEL, full_site
from tests.helpers import ROOT, few_bins, refusal
from tests.papers import paper_of
from tests.sites import FRONT, copy_of_stubbed, manifest_of, text_of, write_a_stub_page


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    return full_site(tmp_path_factory)


def words_of(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", text_of(path))).split())


@pytest.mark.parametrize("kind", ["html", "pdf"])
def test_an_explanation_is_reworded_a_section_dropped_and_values_quoted_safely(edited, kind):
    path = edited / f"_site/reports/binning.{kind}"
    words = words_of(path) if kind == "html" else text_of(path)
    assert "Busy regions get narrow bins" in words and "Which binning is best" not in words
    assert f"The first channel is {CHANNEL}, of 12,345." in words
    assert "Data for Cluster binning." in words
    assert not re.search(r"Never\.|\{python\}|:::|\[\]|\.when", words)
    numbers = [int(number) for number in re.findall(r"Table\s(\d+)[.:]", words)]
    assert sorted(numbers) == list(range(1, len(numbers) + 1))
    assert re.search(r"Figure\s\d+[.:]\s*Shown too", words)
    assert re.search(r"Figure\s\d+[.:]\s*The crude rate in each year", words)


def test_what_a_document_takes_from_the_results_is_disclosed(edited):
    assert analysis.binning_report(edited).results.summary["policies"] == 1503
    assert "rests on 1,505 policies" in words_of(edited / "_site/reports/binning.html")
    assert not [name for name in files_in(edited / "_site") if name.endswith(".csv")]
    assert "<script" not in text_of(edited / "_site/reports/binning.html")
    assert 'alt="What it shows."' in text_of(edited / "_site/reports/binning.html")


def test_an_added_table_reaches_the_workbook_and_the_manifest(edited):
    manifest, book = manifest_of(edited / "_site"), openpyxl.load_workbook(edited / "_site/tables.xlsx")
    assert manifest["added"] == {"binning": ["claims-by-year", "typed", "shown"]}
    assert manifest["figures"]["binning"]["typed"] == {"007, Load": 0.125}
    number = re.search(r"Table (\d+): Claims in each year", words_of(edited / "_site/reports/binning.html"))[
        1
    ]
    rows = list(book[f"B{number} Claims in each year"].iter_rows(min_row=3, values_only=True))
    years = analysis.binning_report(edited).view.results.years
    assert rows[0] == ("From", "Claims", "Rate")
    assert [row[1] for row in rows[1 : len(years) + 1]] == years["claims"].tolist()
    dropped = [sheet for sheet in book if "Not on the page" in sheet["A2"].value]
    assert all(sheet.title.startswith("Bx") for sheet in dropped)


def test_a_broken_document_changes_nothing_and_says_where(tmp_path_factory, monkeypatch):
    renders = {"binning": Page.render, "index": write_a_stub_page}
    study = copy_of_stubbed(tmp_path_factory, monkeypatch)
    before = hash_folder(study / "_site")
    mistake = refusal(lambda: analysis.binning_report(study).facts("totals").intervl)
    assert "'interval'" in mistake
    # The kernel takes seconds to load a report, so this one only raises the same error.
    cell = f"```{{python}}\nimport analysis\n\nraise analysis.StudyError({mistake!r})\n```\n"
    (study / "reports/binning.qmd").write_text(FRONT + cell)
    monkeypatch.setattr(Page, "render", lambda page, *rest: renders[page.name](page, *rest))
    assert refusal(analysis.render, study) == f"reports/binning.qmd: {mistake}"
    assert hash_folder(study / "_site") == before


@pytest.mark.parametrize("name", ["archetypes", "binning"])
def test_each_part_that_a_released_document_shows_is_there_or_has_a_successor(name):
    model = analysis.Archetypes(year=2024) if name == "archetypes" else analysis.ClusterBins(claim="Lapsed")
    report = Report(name, model.study, None)
    headings = "".join(re.findall(r"(?m)^#+ .*", "".join(map(text_of, ROOT.glob("reports/*.qmd")))))
    for label in (ROOT / f"tests/released_parts/{name}.txt").read_text().split():
        kind, part = split_label(label)
        shown = [*report.part_names(kind), "masthead", "commentary"]
        assert part in shown or report.layout.replaced[label] in headings, label


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.float64(0.123456), "0.123"),
        (-1234567.8, "−1,234,568"),
        (2024, "2024"),
        (2024.0, "2024"),
        (1000, "1,000"),
        (np.int64(5230), "5,230"),
        (np.True_, "yes"),
        (pd.NA, "(withheld)"),
        (f"{pd.NA:.1%}", "(withheld)"),
        (["a", 2.5], "a and 2.50"),
        (pd.Timestamp("2024-03-01"), "1 March 2024"),
        (None, BLANK),
        (Facts("some", {"a": 1}), "yes"),
        (Facts("none", None), "no"),
    ],
)
def test_an_inline_value_is_formatted_by_default(value, words):
    assert html.unescape(as_markdown(value)) == words


def test_an_inline_label_holds_no_markup():
    written = as_markdown("$a$ <b> @fig-x `c` [d](e)")
    assert html.unescape(written) == "$a$ <b> @fig-x `c` [d](e)" and not set(written) & set("$<>@`[]()")


def test_a_frame_is_shown_with_its_index_and_its_withheld_cells():
    frame = pd.DataFrame({"year": [2023, 2024], "mean_cost": [12345.6, None], "withheld": [False, True]})
    table = table_of(frame.set_axis(["A", "B"]))
    assert {column.label: column.shown() for column in table.columns} == {
        "": ["A", "B"],
        "Year": ["2023", "2024"],
        "Mean cost": ["12,346", "*"],
    }


def test_a_rate_has_three_figures_whatever_else_is_in_its_column():
    table = table_of(pd.DataFrame({"rate": [49.1, 1.2, 0.0123, 0.000456, 0]}))
    assert table.columns[0].shown() == ["49.1", "1.20", "0.0123", "0.000456", "0"]
    cells = BeautifulSoup(table.gt().as_raw_html(), "html.parser").select("tbody td")
    assert {len(cell.get_text().partition(".")[2]) for cell in cells[:-1]} == {6}


def test_a_long_table_shows_the_rows_that_matter_with_their_group_and_shading():
    rows = pd.DataFrame({"by": list("aabb"), "cost": [1, 1234.5, 56.78, None], "withheld": [False] * 4})
    table = Table("Costs", rows, page_rows=3, priority=("the last", [3, 2, 1, 0]), shaded=rows["cost"] > 100)
    table.add("By", "by", "group")
    table.add("Cost", "cost", "figure")
    table.add("Key", "by", on_page=False)
    cells = BeautifulSoup(table.gt().as_raw_html(), "html.parser").select("tbody td")
    assert [cell.get_text() for cell in cells] == ["a", "1,230", "b", "56.8", "", "–"]
    assert ["background" in cell.get("style", "") for cell in cells] == [True] * 2 + [False] * 4
    assert table.figures()["a, Cost (row 2)"] == 1230 and table.figures()["b, Key"] == "b"


def test_a_table_of_the_authors_under_one_of_our_names_does_not_pass_for_ours():
    ours = {"years": table_of(pd.DataFrame({"a": ["x"], "b": [1]}))}
    head, body = "<tr><th>A</th><th>C</th></tr>", "<tr><td>x</td><td>−1,200.5</td></tr>"
    table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    page = f'<div id="tbl-years"><figcaption>Table 3: Theirs.</figcaption>{table}</div>'
    chapter = chapter_of("Paper", "B", ours, page)
    assert chapter.captions == {"years-added": (3, "Theirs.")}
    assert chapter.tables["years-added"].figures() == {"x, C": -1200.5}


@few_bins()
def test_no_sentence_can_branch_on_a_withheld_value():
    book = simulate_policies(900, 4)
    book.loc[:2, ["exit_duration", "status"]] = 4.0, "Lapsed"
    report = analysis.ClusterBins(claim="Lapsed", bins=40, weights="equal").fit(book).report()
    shown = report.view.for_sentences.results
    assert report.results.summary["claims_without_exposure"] == 3
    thin = next(row for row in shown.bins.itertuples() if row.withheld)
    for withheld in (shown.summary["claims_without_exposure"], thin.claims, thin.rate > 0.1):
        with pytest.raises(TypeError):
            bool(withheld)
    with pytest.raises(TypeError):
        when(float("nan"), "Untrue.")
    paper = paper_of(report)
    assert "fewer than 11 claims with no exposure" in paper and "snapshot" not in paper


def test_results_stay_exact_in_a_working_paper_outside_the_study(edited, monkeypatch, tmp_path):
    for project, policies in ((tmp_path, 1503), (edited, 1505)):
        monkeypatch.setenv("QUARTO_PROJECT_DIR", str(project))
        assert analysis.binning_report(edited).results.summary["policies"] == policies
