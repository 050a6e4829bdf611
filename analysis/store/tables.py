"""Saves results as CSV, Parquet and JSON files, and loads them back unchanged."""

from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

import pandas as pd

from analysis.files import FORMAT, read_json, write_json
from analysis.kinds import KINDS
from analysis.results import Answer, Results, read_csv, roles_of, write_csv
from analysis.store.earlier import upgraded_model
from schemas.roles import Table

# These can have millions of rows.
PARQUET_TABLES = {"cells"}


def save(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True)
    write_json(folder / "summary.json", results.summary)
    write_json(folder / "model.json", results.model)
    kinds = {name: _write_table(table, folder, name) for name, table in results.tables.items()}
    answered = [name for name in results.questions() if getattr(results, name)]
    write_json(folder / "columns.json", {"tables": kinds, "answered": answered})


def _write_table(table: pd.DataFrame, folder: Path, name: str) -> Any:
    if name not in PARQUET_TABLES:
        return write_csv(table, folder / f"{name}.csv")
    table.to_parquet(folder / f"{name}.parquet", index=False)
    return "parquet"


class Stored:
    """A report's files as they were written, in any format. `stored.NAME` is the table of that name."""

    def __init__(self, report: str, folder: Path) -> None:
        self.report, self.folder = report, folder

    @cached_property
    def _index(self) -> dict[str, Any]:
        return read_json(self.folder / "columns.json")

    @cached_property
    def summary(self) -> dict[str, Any]:
        return {name: v for name, v in read_json(self.folder / "summary.json").items() if name != "format"}

    @cached_property
    def model(self) -> dict[str, Any]:
        model = read_json(self.folder / "model.json")
        stored_format = model.pop("format")
        return upgraded_model(self.report, model, stored_format)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: self.__getattr__(name) for name in self._index["tables"]}

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name not in self._index["tables"]:
            raise AttributeError(f"The stored {self.report} results have no table '{name}'")
        if self._index["tables"][name] == "parquet":
            return pd.read_parquet(self.folder / f"{name}.parquet")
        return read_csv(self.folder / f"{name}.csv", self._index["tables"][name])


def load_results(report: str, folder: Path) -> Any:
    """Today's format loads as `Results`. An earlier one answered other questions, so it stays as `Stored`."""
    stored, index = Stored(report, folder), read_json(folder / "columns.json")
    if index["format"] < FORMAT:
        return stored
    kind: type[Results] = resolve_name(KINDS[report].results)
    answers: dict[str, Any] = {
        name: _answer(question, stored) if name in index["answered"] else None
        for name, question in kind.questions().items()
    }
    return kind(model=stored.model, **answers)


def _answer(question: type[Answer], stored: Stored) -> Answer:
    figures = stored.summary[question.stored_under] if question.stored_under else stored.summary
    values = {
        name: stored.tables[name] if isinstance(role, Table) else figures[name]
        for name, role in roles_of(question).items()
    }
    # JSON has no NaN.
    numbers = [name for name, kind in get_type_hints(question).items() if kind is float]
    return question(**values | {name: float("nan") for name in numbers if values[name] is None})
