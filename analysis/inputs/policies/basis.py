"""The current assumption table."""

from pathlib import Path

import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import Ledger
from analysis.inputs.rows import Rows
from schemas.binning import FACTORS
from schemas.policy_tables import BASIS
from schemas.source import Source
from schemas.tables import column

MAX_CELLS = 2_000_000


def read_basis(folder: Path, sources: list[Source], by: list[str]) -> tuple[pd.DataFrame, Ledger]:
    levels = {name: column("label", required=False) for name in by if name not in BASIS.columns}
    rows = Rows(open_parts(folder, sources, BASIS.add_columns(levels)))
    name, columns = rows.plans[0].name, list(rows.plans[0].positions)
    values = [value for value in ("q", "rate") if value in columns]
    keys = [key for key in columns if key not in values]
    if len(values) != 1 or not set(keys) & set(FACTORS):
        raise StudyError(
            f"{name} needs a column for at least one of {', '.join(FACTORS)} (each band's lower edge), and "
            f"either q or rate. Its header is: {', '.join(rows.plans[0].header)!s:.600}. "
            "Map them under columns."
        )
    rows.frame = rows.frame.sort_values(columns, ignore_index=True)
    twice = "is listed twice. If the basis varies by another column, name it under by."
    rows.drop(rows.repeats(keys), keys[0], twice)
    if rows.frame[keys].nunique().astype(float).prod() > MAX_CELLS:
        raise StudyError(f"{name} spans more than {MAX_CELLS:,} cells, which is the limit.")
    if rows.frame.empty:
        raise StudyError(*rows.ledger.messages() or [f"{name} has no valid rows."])
    return rows.frame[columns], rows.ledger
