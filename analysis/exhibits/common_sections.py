"""The parts that every report carries: its masthead, its reconciliation and its audit trail."""

from typing import Any

from analysis.exhibits import front
from analysis.exhibits.disclosure import COUNT_STEP
from analysis.exhibits.section import Section, View
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, percent
from analysis.files import flatten
from analysis.results import Results

section = Section()
REPLACED = dict.fromkeys(["reconciled", "audit"], "Appendix: audit")


def period_of(results: Results) -> front.Period:
    return results.summary.get("first_day"), results.summary.get("last_day")


@section.text("masthead")
def masthead(results: Results, view: View[Any]) -> list[Text]:
    return front.masthead(view.study, period_of(results), view.edition)


@section.text("commentary")
def commentary(results: Results, view: View[Any]) -> list[Text]:
    """Holds the place. The words are in a file of the study's, which `show` reads."""
    return []


def data_alerts(view: View[Any]) -> list[Text]:
    body = "It shows how the report works, and says nothing about any real book."
    alerts = [Text("The data is simulated.", body, "alert")] * view.simulated
    lines = view.results.reconciliation
    if len(excluded := lines["rows"][lines["line"].str.startswith("Excluded")]):
        rows = excluded.sum()
        many = f"{rows:,.0f} invalid rows ({percent(rows / lines['rows'][1:].sum())} of those read)"
        least = "At least " * excluded.hasnans
        lead = f"{least + many if rows else 'A few invalid rows'} were excluded."
        alerts.append(Text(lead, "The reconciliation gives the reasons.", "alert"))
    return alerts


@section.facts("edition")
def edition(results: Results, view: View[Any]) -> dict[str, Any]:
    file, named = f"edition-{view.edition}.zip", f"--edition {view.edition}"
    commands = [f"verify {named}", f"archive {named} --to {file}", f"verify {file} {named}"]
    return {
        "id": view.edition,
        "fingerprint": view.record.get("fingerprint", "")[:16],
        "commands": Text(body="\n".join(f"riskreport {command}" for command in commands), style="command"),
        "rounded": view.min_cell > 1,
        "min_cell": view.min_cell,
        "step": COUNT_STEP,
    }


def reconciliation_table(results: Results, quantity: str, form: str) -> Table:
    lines = results.reconciliation
    columns = [
        Column("", lines["line"].str.replace("_", " ")),
        Column("Rows", lines["rows"], "whole"),
        Column(quantity, lines["quantity"], form),
    ]
    last = [(len(lines) - 1, at) for at in range(len(columns))]
    return Table("Reconciliation", columns, marked=last, withheld=lines["withheld"])


@section.table("inputs")
def inputs(results: Results, view: View[Any]) -> Table | None:
    if not (files := view.record.get("inputs")):
        return None
    roles = [item["input"].replace("truth", "answer key").replace("_", " ").capitalize() for item in files]
    columns = [
        Column("Input", roles),
        Column("File", [item["file"] for item in files]),
        Column("Rows", [item.get("rows") for item in files], "whole"),
        Column("SHA-256 begins", [item.get("sha256", "")[:16] or None for item in files]),
    ]
    return Table("Inputs", columns, page_rows=20)


@section.table("software")
def software(results: Results, view: View[Any]) -> Table | None:
    if not view.record:
        return None
    settings = view.settings.model_dump(mode="json", exclude={*view.study.sources(view.name), "categories"})
    stated = {
        name: "auto" if value is None else value
        for name, value in (settings | {"min_cell": view.min_cell}).items()
        if value or name in ("k", "bins", "weights", "seed", "min_cell")
    }
    libraries = view.record["versions"]
    rows = {
        "Edition": view.edition,
        "Settings": "; ".join(
            f"{name.replace('_', ' ').replace('.', ', ')}: {_words(value)}"
            for name, value in flatten(stated).items()
        ),
        "Versions": ", ".join(f"{name} {version}" for name, version in libraries.items()),
    }
    columns = [Column("Item", list(rows)), Column("Recorded", [text[:1200] for text in rows.values()])]
    return Table("Settings and software", columns)


def _words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    return f"{value:.10g}" if isinstance(value, float) else "yes" if value is None else str(value)
