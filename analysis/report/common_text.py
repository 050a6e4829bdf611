"""Text that both reports carry."""

from analysis.report.text import Text, percent, sentences, when
from analysis.report.view import View


def masthead(view: View) -> list[Text]:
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
        Text(body=sentences(*stated, f"Edition {view.edition}."), style="note"),
    ]


def data_alerts(view: View) -> list[Text]:
    alerts = []
    if view.simulated:
        alerts.append(
            Text(
                "The data is simulated.",
                "It shows how the report works, and says nothing about any real book.",
                "alert",
            )
        )
    lines = view.results.reconciliation
    excluded = lines["line"].str.startswith("Excluded")
    if rows := lines["rows"][excluded].sum():
        shown = not view.hidden_lines[excluded].any()
        share = when(not view.hidden_lines.any(), f" ({percent(rows / lines['rows'][0])} of those read)")
        many = view.count(rows, "invalid row") if shown else "Some invalid rows"
        alerts.append(
            Text(
                f"{many}{share} {'was' if shown and rows == 1 else 'were'} excluded.",
                "The reconciliation gives the reasons.",
                "alert",
            )
        )
    return alerts


def reconciled(view: View) -> list[Text]:
    rows, hidden = view.results.reconciliation["rows"], view.hidden_lines
    lead = (
        "Every row read is accounted for."
        if hidden.any()
        else f"All {rows[0]:,} rows read are accounted for, and {rows.iloc[-1]:,} were used."
    )
    rule = when(
        view.min_cell > 1,
        f"This report shows no count from 1 to {view.min_cell - 1} and no figure that rests on one.",
    )
    return [Text(lead, rule)]


def audit(view: View) -> list[Text]:
    return [
        Text(
            f"This is edition {view.edition}.",
            "The id follows from the inputs, settings, code and document, "
            "so the same ones always give the same id. "
            "To reproduce it, put the files below beside the study’s settings and run these commands there. "
            "The first recomputes everything and compares it with the manifest published with this report.",
        ),
        Text(body="riskreport verify --manifest EDITION/manifest.json\nriskreport render", style="command"),
    ]
