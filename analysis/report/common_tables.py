"""Tables that both reports carry."""

from analysis.report.edition import public_settings
from analysis.report.table import Column, Table
from analysis.report.view import View
from analysis.store.stamp import flatten, versions


def reconciliation(view: View) -> Table:
    lines, hidden = view.results.reconciliation, view.hidden_lines
    return Table(
        "Reconciliation",
        [
            Column("", lines["line"].str.replace("_", " ")),
            Column("Rows", lines["rows"], "whole", hidden),
            Column(view.quantity[0], lines["quantity"], view.quantity[1], hidden),
        ],
        "The lines below the first add up to it.",
        [(len(lines) - 1, column) for column in range(3)],
    )


def inputs(view: View) -> Table:
    files = view.public_inputs()
    return Table(
        "Inputs",
        [
            Column("Input", [item["input"].capitalize().replace("Truth", "Answer key") for item in files]),
            Column("File", [item["file"] for item in files]),
            Column(
                "Rows", [item["rows"] for item in files], "whole", [item["rows"] is None for item in files]
            ),
            Column("SHA-256 begins", [item["sha256"][:16] for item in files]),
        ],
        page_rows=20,
    )


def software(view: View) -> Table:
    libraries = view.record["versions"] | versions(for_pages=True)
    settings = {
        name: value
        for name, value in public_settings(view.record["settings"]).items()
        if name not in view.study.sources(view.name)
    }
    stated = {
        name: "auto" if value is None else value
        for name, value in settings.items()
        if value or name in ("k", "bins", "weights", "seed", "min_cell")
    }
    words = [
        f"{name.replace('_', ' ').replace('.', ', ')}: {_words(value)}"
        for name, value in flatten(stated).items()
    ]
    rows = {
        "Edition": view.edition,
        "Settings": "; ".join(words),
        "Analysis code": view.record["code"][:16],
        "Versions": ", ".join(f"{name} {version}" for name, version in libraries.items()),
    }
    return Table(
        "Settings and software",
        [Column("Item", list(rows)), Column("Recorded", [text[:1200] for text in rows.values()])],
    )


def _words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    return f"{value:.10g}" if isinstance(value, float) else "yes" if value is None else str(value)
