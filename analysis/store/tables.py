"""Saves results as CSV and JSON files, and loads them back unchanged."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from analysis.csv_files import read_csv, write_csv
from analysis.kinds import KINDS
from analysis.results import Answer, Results, roles_of
from analysis.store.hashing import read_json, write_json
from schemas.roles import Table


def save(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True)
    write_json(folder / "summary.json", results.summary)
    write_json(folder / "model.json", results.model)
    kinds = {name: write_csv(table, folder / f"{name}.csv") for name, table in results.tables.items()}
    answered = [name for name in results.questions() if getattr(results, name)]
    write_json(folder / "columns.json", {"tables": kinds, "answered": answered})


def load_results(report: str, folder: Path) -> Results:
    """A question that is newer than the stored results has no answer. All that is stored stays in reach."""
    kind: type[Results] = resolve_name(KINDS[report].results)
    index, summary, model = (read_json(folder / f"{name}.json") for name in ("columns", "summary", "model"))
    del summary["format"], model["format"]
    tables = {name: read_csv(folder / f"{name}.csv", kinds) for name, kinds in index["tables"].items()}
    # Format 1 did not list its questions, so each is answered if all its figures are there.
    answered = index.get("answered", kind.questions())
    answers = {
        name: _answer(question, summary, tables) if name in answered else None
        for name, question in kind.questions().items()
    }
    return kind(model=model, stored_figures=summary, stored_tables=tables, **answers)


def _answer(question: type[Answer], summary: dict[str, Any], tables: dict[str, Any]) -> Answer | None:
    figures = (summary.get(question.stored_under) or {}) if question.stored_under else summary
    homes = {
        name: tables if isinstance(role, Table) else figures for name, role in roles_of(question).items()
    }
    values = {name: home[name] for name, home in homes.items() if name in home}
    if len(values) < len(homes):
        return None
    # JSON has no NaN.
    numbers = [name for name, kind in get_type_hints(question).items() if kind is float]
    return question(**values | {name: float("nan") for name in numbers if values[name] is None})
