"""Writes docs/results.md from the result types: python -m docs.dictionary"""

from pathlib import Path
from pkgutil import resolve_name

from analysis.kinds import KINDS
from analysis.results import roles_of
from analysis.store.tables import PARQUET_TABLES
from schemas import roles
from schemas.roles import Role, Table

PAGE = Path(__file__).with_name("results.md")
OPENING = """# Result files

Each report has a folder in `_results/`. Its values are exact, so it stays with you.
In Python, `results.NAME` is `NAME.csv`, and `results.summary` is `summary.json`.
A question that the study cannot answer leaves its tables empty and its figures null.
A column for a factor, an amount or a basis is there only if the study has one.

The last column says what the site may show: see [Privacy](publishing.md#privacy).
`make docs` writes this page from the result types.
"""
# The first that fits.
ON_THE_SITE = {
    roles.Private: "never",
    roles.Uncapped: "never",
    roles.Public: "as is",
    roles.Label: "pooled if rare",
    roles.Count: "to 5",
    roles.Amount: "3 figures",
    roles.Worked: "reworked",
    roles.Estimate: "coarse",
}


def _rows(columns: dict[str, Role], heading: str, shown: bool = True) -> list[str]:
    """Columns that mean the same share a row."""
    names: dict[tuple[str, str], list[str]] = {}
    for name, role in columns.items():
        fate = next(words for kind, words in ON_THE_SITE.items() if isinstance(role, kind))
        names.setdefault((role.meaning, fate if shown else "never"), []).append(f"`{name}`")
    rows = [f"| {', '.join(same)} | {meaning} | {fate} |" for (meaning, fate), same in names.items()]
    return [f"| {heading} | Meaning | On the site |", "|---|---|---|", *rows, ""]


def dictionary() -> str:
    lines = [OPENING]
    for report, kind in KINDS.items():
        figures, tables = {}, {}
        for answer in resolve_name(kind.results).questions().values():
            for name, role in roles_of(answer).items():
                if isinstance(role, Table):
                    tables[name] = role
                else:
                    figures[".".join(filter(None, [answer.stored_under, name]))] = role
        lines += [f"## {kind.title}\n", f"### {report}/summary.json\n", *_rows(figures, "Key")]
        for name, table in sorted(tables.items()):
            columns = table.columns | ({"(others)": table.others} if table.others else {})
            lines += [
                f"### {report}/{name}.{'parquet' if name in PARQUET_TABLES else 'csv'}\n",
                f"{table.meaning}.\n",
            ]
            lines += _rows(columns, "Column", table.shown == "always")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(dictionary(), "utf-8")
