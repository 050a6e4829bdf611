"""Runs the cells of a document that only shows parts, in this process.

Jupyter would give the same Markdown, but its kernel takes seconds to start and to load the libraries again.
"""

import ast
import re
import warnings
from typing import Any

from analysis.errors import StudyError
from analysis.exhibits.job import Job

_CELL = re.compile(r"^```\{python\}\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# A statement that only opens a report or shows a part, once its text arguments are taken out.
_PLAIN = re.compile(r"import analysis|\w+ = analysis\.\w+_report\(\)|\w+\.(show|links|overview)\(\)")
# Inline code, other kinds of cell, quoted cells, includes, and options for running the code.
_NEEDS_QUARTO = re.compile(r"`\{[a-z]|````|\{\{< *(include|embed)|^(execute|jupyter|engine):", re.MULTILINE)


def only_shows_parts(document: str) -> bool:
    """Any other code might print the title, or read a file, so Quarto runs such a document every time."""
    cells = "\n".join(_CELL.findall(document))
    if _NEEDS_QUARTO.search(_CELL.sub("", document)) or re.search(r"^# ?\|", cells, re.MULTILINE):
        return False
    try:
        code = ast.parse(cells)
    except SyntaxError:
        return False
    for call in (node for node in ast.walk(code) if isinstance(node, ast.Call)):
        call.args = [given for given in call.args if not isinstance(given, ast.Constant)]
        call.keywords = [given for given in call.keywords if not isinstance(given.value, ast.Constant)]
    return all(_PLAIN.fullmatch(ast.unparse(statement)) for statement in code.body)


def run_cells(document: str, file: str, job: Job) -> str:
    """The document, with each cell replaced by what it shows."""
    import matplotlib.style

    names: dict[str, Any] = {}

    def output(cell: re.Match[str]) -> str:
        shown = None
        try:
            for statement in ast.parse(cell[1]).body:
                run = eval if isinstance(statement, ast.Expr) else exec
                shown = run(ast.unparse(statement), names)
        except StudyError:
            raise
        except Exception as error:
            problem = f"{type(error).__name__}: {error!s:.300}"
            raise StudyError(f"{file} could not be run at\n{cell[1].strip()}\n{problem}") from error
        return f"\n{shown.text}\n" if shown else ""

    # As in a fresh kernel, whatever the caller's own settings are.
    with job.as_current(), matplotlib.style.context("default"), warnings.catch_warnings(action="ignore"):
        return _CELL.sub(output, document)
