"""The parts that every report carries: its alerts on the data, its reconciliation and its audit trail."""

from typing import Any

from analysis.exhibits.disclosure import COUNT_STEP
from analysis.exhibits.section import Section, View
from analysis.exhibits.table import Table
from analysis.exhibits.text import Text, percent
from analysis.files import flatten
from analysis.results import Results

section = Section()
REPLACED = dict.fromkeys(["reconciled", "audit"], "Appendix: audit")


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
    edition = view.record.get("edition", "")
    file, named = f"edition-{edition}.zip", f"--edition {edition}"
    commands = [f"verify {named}", f"archive {named} --to {file}", f"verify {file} {named}"]
    return {
        "id": edition,
        "fingerprint": view.record.get("fingerprint", "")[:16],
        "commands": Text(body="\n".join(f"riskreport {command}" for command in commands), style="command"),
        "rounded": view.min_cell > 1,
        "min_cell": view.min_cell,
        "step": COUNT_STEP,
    }


@section.table("reconciliation", "Reconciliation", of="reconciliation")
def reconciliation(table: Table, view: View[Any]) -> None:
    table.add("", table.rows["line"].str.replace("_", " "))
    table.add("Rows", "rows", "whole")
    if view.name == "binning":
        table.add("Claims", "quantity", "whole")
    else:
        table.add(view.in_money("Allowed amount"), "quantity", "ratio" if view.min_cell <= 1 else "whole")
    table.shaded = table.rows.index == table.rows.index[-1]


@section.table("inputs", "Inputs", page_rows=20)
def inputs(table: Table, view: View[Any]) -> None:
    files = view.record.get("inputs", [])
    roles = [item["input"].replace("truth", "answer key").replace("_", " ").capitalize() for item in files]
    table.rows = table.rows.assign(role=roles, withheld=False)
    table.add("Input", "role")
    table.add("File", [item["file"] for item in files])
    table.add("Rows", [item.get("rows") for item in files], "whole")
    table.add("SHA-256 begins", [item.get("sha256", "")[:16] or None for item in files])


@section.table("software", "Settings and software")
def software(table: Table, view: View[Any]) -> None:
    if not view.record:
        return
    settings = view.settings.model_dump(mode="json", exclude={*view.study.sources(view.name), "categories"})
    if isinstance(by := settings.get("by"), dict) and not any(by.values()):
        settings["by"] = list(by)
    stated = {
        name: "auto" if value is None else value
        for name, value in (settings | {"min_cell": view.min_cell}).items()
        if value or name in ("k", "bins", "weights", "seed", "min_cell")
    }
    settings = "; ".join(
        f"{name.replace('_', ' ').replace('.', ', ')}: {_words(value)}"
        for name, value in flatten(stated).items()
    )
    versions = ", ".join(f"{name} {version}" for name, version in view.record["versions"].items())
    table.add("Item", ["Edition", "Settings", "Versions"])
    table.add("Recorded", [view.record["edition"], settings[:1200], versions])


def _words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    return f"{value:.10g}" if isinstance(value, float) else "yes" if value is None else str(value)
