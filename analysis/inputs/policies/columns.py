"""Which columns of the policies are read, and which unread ones must be asked about."""

import re
from functools import partial
from pathlib import Path

import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.files.formats import key
from analysis.inputs.files.part import Part
from analysis.inputs.files.reader import open_parts
from analysis.inputs.values.text import as_text
from schemas.aliases import KIN
from schemas.binning import FACTORS, BinningSettings
from schemas.policy_tables import POLICIES
from schemas.tables import column

_WORKING = {"row", "units", "part", "start", "stop", "opens", "closes", "exit", "claim", "policy", "in_force"}
_RESERVED = {*POLICIES.columns, *FACTORS, "q", "rate", *_WORKING} - {"amount", "multiple"}
_GROUPED = re.compile(r"(?i)Its header is: .*(expos|\betr\b|(life|person|policy).?years|at.risk)")
# An unread column is asked about if it would bear on this share of the rows.
MATERIAL_SHARE = 0.02
_MEANINGS = {
    "policy_id": "rows are the same policy, as in yearly snapshots (then map snapshot_date too)",
    "life_id": "several policies are on one life, and claim together",
    "count": "a row stands for that many policies",
    "multiple": "policies are rated, with 1.5 for 150% of the basis",
}


def open_policies(folder: Path, settings: BinningSettings, keys: set[str]) -> list[Part]:
    """`keys` are the factors and the basis's keys."""
    if taken := set(settings.by) & _RESERVED:
        raise StudyError(
            f"study.yml, binning.by: '{min(taken)}' cannot be a stationary factor. "
            "Map it to another name under columns."
        )
    try:
        return open_parts(folder, settings.policies, _schema(settings), partial(_needs, settings, keys))
    except StudyError as error:
        if not _GROUPED.search(str(error)):
            raise
        raise StudyError(
            "policies: the file seems to hold grouped cells of exposure and claims. Cluster bins need a row "
            "for each policy, with when it entered and left; like policies may share a row, with a count.",
            *error.problems,
        ) from None


def _needs(settings: BinningSettings, keys: set[str], present: set[str]) -> tuple[set[str], set[str]]:
    """The columns that a file must have, and those to read."""
    by_durations = "exit_duration" in present and not {"exit_date", "issue_date"} <= present
    required = {"exit_duration"} if by_durations else {"issue_date", "exit_date"}
    unused = {"entry_date", "exit_date"} if by_durations else {"entry_duration", "exit_duration"}
    # An entry given the other way must not be passed over: it would add exposure that was never seen.
    entry = {"entry_date", "entry_duration"}
    unused -= entry if len(entry & present) == 1 else set()
    if keys & {"age", "issue_age"}:
        exact = "birth_date" in present and ("issue_date" in present or "issue_age" not in present)
        required |= {"birth_date", "issue_date"} if exact else {"issue_age"}
        # The age that the office wrote the policy at is the one that its select table goes by.
        required |= {"issue_age"} & keys & present
    dated = settings.start or settings.end or settings.leave_out or settings.improvement
    if dated or "calendar" in keys or "issue_year" in keys - present or "entry_date" in present - unused:
        required.add("issue_date")
    required |= {"amount", "multiple"} & keys
    unused |= set() if settings.basis else {"multiple"}
    return required, (present - unused - {"birth_date", "issue_age"}) | required


def _schema(settings: BinningSettings) -> DataFrameSchema:
    extra = {name: column("number" if edges else "label", blank=True) for name, edges in settings.by.items()}
    return POLICIES.add_columns({name: extra[name] for name in extra if name not in POLICIES.columns})


def ask_about_unread(parts: list[Part], frame: pd.DataFrame, settings: BinningSettings) -> None:
    """A column that is named like one of ours, and would change the answer, must be mapped or ignored."""
    for ours, meaning in _MEANINGS.items():
        if ours in frame or (ours == "multiple" and not settings.basis):
            continue
        found: dict[str, list[pd.Series]] = {}
        for part in (part for part in parts if ours not in part.plan.source.ignore):
            read = part.plan.columns_read()
            for at, name in enumerate(part.plan.header):
                if at not in read and re.fullmatch(KIN[ours], key(name)):
                    batches = map(part.plan.selected, part.batches(read | {at: "id"}))
                    found.setdefault(key(name), []).extend(
                        as_text(cells[str(at)]).to_pandas().rename(name.strip()) for cells in batches
                    )
        for pieces in found.values():
            if _rows_affected(ours, pd.concat(pieces).dropna(), frame) > MATERIAL_SHARE * len(frame):
                raise StudyError(
                    f"policies: the column {pieces[0].name} suggests that {meaning}. If so, set columns: "
                    f"{{{ours}: {pieces[0].name}}} beside the path. If not, set ignore: [{ours}]."
                )


def _rows_affected(ours: str, values: pd.Series, frame: pd.DataFrame) -> float:
    if ours.endswith("_id"):
        # Rows of one policy share a life anyway.
        return float(
            values.duplicated().sum() - (frame["policy_id"].duplicated().sum() if "policy_id" in frame else 0)
        )
    numbers = pd.to_numeric(values.str.replace("[%,]", "", regex=True), "coerce").dropna()
    return float((numbers - 1).abs().sum() if ours == "count" else (~numbers.isin([0, 1, 100])).sum())
