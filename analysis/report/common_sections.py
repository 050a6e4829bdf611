"""The parts that every report carries: its masthead, its reconciliation and its audit trail."""

from typing import Any

from analysis.report.disclosure import COUNT_STEP
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, percent, sentences, when
from analysis.report.view import View
from analysis.results import Results
from analysis.store.stamp import flatten, versions

section = Section()


@section.text("masthead")
def masthead(results: Results, view: View[Any]) -> list[Text]:
    study = view.study
    facts = {
        "Purpose": study.purpose,
        "Prepared by": study.preparer,
        "Reviewed by": study.reviewer,
        "Data reliance": study.data_reliance,
    }
    stated = [f"{label}: {value.rstrip('.')}." for label, value in facts.items() if value]
    return [
        Text(body=study.title, style="title"),
        Text(body=sentences(*stated, view.edition and f"Edition {view.edition}."), style="note"),
    ]


@section.text("commentary")
def commentary(results: Results, view: View[Any]) -> list[Text]:
    return []


def data_alerts(view: View[Any]) -> list[Text]:
    body = "It shows how the report works, and says nothing about any real book."
    alerts = [Text("The data is simulated.", body, "alert")] * view.simulated
    lines = view.results.reconciliation
    if len(excluded := lines["rows"][lines["line"].str.startswith("Excluded")]):
        rows = excluded.sum()
        many = f"{rows:,.0f} invalid rows ({percent(rows / lines['rows'][0])} of those read)"
        lead = f"{many if rows else 'A few invalid rows'} were excluded."
        alerts.append(Text(lead, "The reconciliation gives the reasons.", "alert"))
    return alerts


@section.text("reconciled")
def reconciled(results: Results, view: View[Any]) -> list[Text]:
    rule = (
        f"Counts below {view.min_cell} are withheld, and the rest are rounded to {COUNT_STEP}. Money and "
        "exposure have three significant figures, so parts may not add up to their totals."
    )
    return [Text("Every row read is accounted for.", when(view.min_cell > 1, rule))]


def reconciliation_table(results: Results, quantity: str, form: str) -> Table:
    lines = results.reconciliation
    columns = [
        Column("", lines["line"].str.replace("_", " ")),
        Column("Rows", lines["rows"], "whole"),
        Column(quantity, lines["quantity"], form),
    ]
    note, last = "The lines below the first add up to it.", [(len(lines) - 1, at) for at in range(3)]
    return Table("Reconciliation", columns, note, last, withheld=lines["withheld"])


@section.text("audit")
def audit(results: Results, view: View[Any]) -> list[Text]:
    body = (
        "The id follows from the inputs, settings, code and document, so the same ones always give the same "
        "id. To reproduce it, put the files below beside the study’s settings and run these commands there. "
        "The first recomputes everything and compares it with the manifest published with this report."
    )
    command = "riskreport verify --manifest EDITION/manifest.json\nriskreport render"
    return [Text(f"This is edition {view.edition}.", body), Text(body=command, style="command")] * bool(
        view.record
    )


@section.table("inputs")
def inputs(results: Results, view: View[Any]) -> Table | None:
    if not (files := view.record.get("inputs")):
        return None
    columns = [
        Column("Input", [item["input"].capitalize().replace("Truth", "Answer key") for item in files]),
        Column("File", [item["file"] for item in files]),
        Column("Rows", [item["rows"] for item in files], "whole"),
        Column("SHA-256 begins", [item["sha256"][:16] for item in files]),
    ]
    return Table("Inputs", columns, page_rows=20, withheld=True)


@section.table("software")
def software(results: Results, view: View[Any]) -> Table | None:
    if not view.record:
        return None
    settings = view.settings.model_dump(mode="json", exclude=set(view.study.sources(view.name)))
    stated = {
        name: "auto" if value is None else value
        for name, value in (settings | {"min_cell": view.min_cell}).items()
        if value or name in ("k", "bins", "weights", "seed", "min_cell")
    }
    libraries = view.record["versions"] | versions(for_pages=True)
    rows = {
        "Edition": view.edition,
        "Settings": "; ".join(
            f"{name.replace('_', ' ').replace('.', ', ')}: {_words(value)}"
            for name, value in flatten(stated).items()
        ),
        "Analysis code": view.record["code"][:16],
        "Versions": ", ".join(f"{name} {version}" for name, version in libraries.items()),
    }
    columns = [Column("Item", list(rows)), Column("Recorded", [text[:1200] for text in rows.values()])]
    return Table("Settings and software", columns)


def _words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    return f"{value:.10g}" if isinstance(value, float) else "yes" if value is None else str(value)
